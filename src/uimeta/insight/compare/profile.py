"""A run as comparison sees it: queries and stages, each with its shape and its share of the clock."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from uimeta.columns import Ints
from uimeta.insight.compare.layout import RunLayout
from uimeta.insight.compare.names import normalised, without_dates_and_ids
from uimeta.insight.compare.stage_work import StageWork
from uimeta.model.rdd_graph import Cluster, rdd_graph
from uimeta.model.stages import Stage
from uimeta.views.application import Application
from uimeta.views.plans import MetricMeaning, OperatorRole, PlanOperator, read_plan, role_of

_NUMBER = re.compile(r"\d+")
_MAX_DETAIL_LENGTH = 300
_USE_FILES = (OperatorRole.SCAN, OperatorRole.WRITE)

Shape = tuple[str, ...]


@dataclass(eq=False)
class StageProfile:
    """All attempts of a stage. `main` is the one that did most of its work."""

    main: Stage
    work: StageWork
    slots: float
    clock_ms: float
    other_attempts_ms: float
    shape: Shape = ()
    detail: Shape = ()
    # In a stage of a query, the operators of its shape gave these rows.
    rows: tuple[int, ...] = ()
    files_read: int = 0
    files_written: int = 0

    @property
    def name(self) -> str:
        """Its operators if it ran for a query, as a query's stages all have one call site, or else its call site."""
        return " > ".join(reversed(self.shape))[:300] if self.rows else self.main.name

    @property
    def total_ms(self) -> float:
        return self.clock_ms + self.other_attempts_ms


@dataclass(eq=False)
class QueryProfile:
    """A SQL execution, or a job outside any, which comparison treats as a query of its own.

    In a very long run one profile stands for many like queries, and holds their mean times and amounts.
    """

    kind: Literal["query", "job"]
    id: int
    description: str
    failed: bool
    start_ms: int
    times: int
    stages: list[StageProfile]
    # For this time it ran no stage, but planned, listed files and committed.
    driver_ms: float
    shape: Shape = ()
    detail: Shape = ()
    scans: list[PlanOperator] = field(default_factory=list)

    @property
    def label(self) -> str:
        return normalised(self.description)

    @property
    def total_ms(self) -> float:
        return self.driver_ms + sum(stage.total_ms for stage in self.stages)


class RunProfile:
    """The queries of one run, and the time outside them."""

    def __init__(self, layout: RunLayout, folded: bool) -> None:
        groups = layout.groups_of_like_queries() if folded else np.arange(len(layout.queries))[:, None]
        # Equal queries are paired in this order.
        self.queries = sorted(
            (_query(layout, rows) for rows in groups), key=lambda query: (-query.times, query.start_ms)
        )
        attempt = layout.app.attempt
        self.duration_ms = attempt.duration_ms
        self.outside_ms = self.duration_ms - float(layout.total_ms.sum())
        self.startup_ms = max(int(layout.starts_ms.min()) - attempt.start_ms, 0) if self.queries else self.duration_ms


def _query(layout: RunLayout, rows: Ints) -> QueryProfile:
    """Return one profile for these like queries. The one of median length gives the names and the plan."""
    position = np.argsort(layout.total_ms[rows])[len(rows) // 2]
    row, stage_rows = rows[position], layout.stage_rows(rows)
    keys, means = layout.stages["key"][stage_rows[position]], layout.stage_values[stage_rows].mean(axis=0)
    stages = [
        StageProfile(layout.work_index.stage(key), StageWork(*work), slots, clock_ms, other_ms)
        for key, (slots, clock_ms, other_ms, *work) in zip(keys.tolist(), means.tolist(), strict=True)
    ]
    query_id, failed, start_ms = (
        int(layout.queries["id"][row]),
        bool(layout.queries["failed"][row]),
        int(layout.starts_ms[row]),
    )
    driver_ms = float(layout.driver_ms[rows].mean())
    if row < layout.executions:
        description = layout.work_index.execution(query_id).description or ""
        query = QueryProfile("query", query_id, description, failed, start_ms, len(rows), stages, driver_ms)
        _add_operators(layout.app, query)
    else:
        job = layout.work_index.job(query_id)
        query = QueryProfile("job", query_id, job.label, failed, start_ms, len(rows), stages, driver_ms)
        _add_operations(layout.app, query)
    return query


def _add_operations(app: Application, job: QueryProfile) -> None:
    for stage in job.stages:
        stage.shape, stage.detail = _rdd_shape(app, stage), (normalised(stage.main.name),)
    job.shape = tuple(name for stage in job.stages for name in stage.shape)
    job.detail = tuple(name for stage in job.stages for name in stage.detail)


def _add_operators(app: Application, query: QueryProfile) -> None:
    # Each plan is needed once, and holding a thousand of them would only keep the garbage collector busy.
    read = read_plan(app.plan(query.id), app.metric_values(query.id))
    # Wrappers come and go with code generation and adaptive execution, while the plan stays the same.
    plan = [operator for operator in read if operator.role is not OperatorRole.WRAPPER]
    query.shape, query.detail = _shape_and_detail(plan)
    query.scans = [operator for operator in plan if operator.role is OperatorRole.SCAN]
    by_stage = defaultdict(list)
    for operator in plan:
        for stage_id in operator.stage_ids:
            by_stage[stage_id].append(operator)
    for stage in query.stages:
        if ran := by_stage[stage.main.id]:
            stage.shape, stage.detail = _shape_and_detail(ran)
            # One query's rows say nothing of the mean of many.
            stage.rows = tuple(
                (query.times == 1) * (operator.total(MetricMeaning.OUTPUT_ROWS) or 0) for operator in ran
            )
            for operator in (operator for operator in ran if operator.role in _USE_FILES):
                stage.files_read += operator.total(MetricMeaning.FILES_READ) or 0
                stage.files_written += operator.total(MetricMeaning.FILES_WRITTEN) or 0
        else:
            stage.shape = _rdd_shape(app, stage)


def _rdd_shape(app: Application, stage: StageProfile) -> Shape:
    return _operations(rdd_graph(app.lineage(stage.main.id)).root)


def operator_changes(run: QueryProfile, baseline: QueryProfile) -> tuple[list[str], list[str]]:
    """Return the operators that the run has more of, and fewer of."""
    ours, theirs = Counter(run.shape), Counter(baseline.shape)
    return list(ours - theirs), list(theirs - ours)


def _shape_and_detail(plan: list[PlanOperator]) -> tuple[Shape, Shape]:
    details = (normalised(operator.description[:_MAX_DETAIL_LENGTH]) for operator in plan)
    return tuple(without_dates_and_ids(operator.name) for operator in plan), tuple(details)


def _operations(cluster: Cluster) -> Shape:
    own = [_NUMBER.sub("", cluster.name)] if cluster.name else []
    inner = [name for child in cluster.clusters for name in _operations(child)]
    return tuple(name for name in own + inner if role_of(name) is not OperatorRole.WRAPPER)
