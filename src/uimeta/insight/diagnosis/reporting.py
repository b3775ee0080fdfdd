"""Decides which savings are worth a finding, and builds the findings that are about stages."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from uimeta.columns import Floats, Ints
from uimeta.insight.changes import Remedy
from uimeta.insight.diagnosis.result import Finding, FindingKind
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.insight.user_code import line_of_stage
from uimeta.model.failures import root_cause
from uimeta.text import HOUR_MS, shorten
from uimeta.views import links
from uimeta.views.settings import EffectiveSettings
from uimeta.views.task_ranks import quantile_positions

MAX_LISTED = 100
# A stage still has to start its tasks, and to do what the fix leaves.
MAX_REMOVED_SHARE = 0.9
# A saving must exceed these milliseconds, plus this share of the time in which stages ran. The first decides in short
# runs and the second in long ones. Timings alone are noisy, so faults that Spark also counts need less.
_TIMED, _COUNTED = (1500, 0.05), (200, 0.03)
_FLOORS = {
    FindingKind.SKEW: (700, 0.05),
    FindingKind.LARGE_PARTITIONS: (700, 0.05),
    FindingKind.LOW_PARALLELISM: (1000, 0.05),
    FindingKind.MISSED_BROADCAST: (500, 0.05),
    FindingKind.GC: (800, 0.05),
    FindingKind.SPILL: _COUNTED,
    FindingKind.SMALL_FILES: _COUNTED,
    FindingKind.EXPLODING_JOIN: _COUNTED,
    FindingKind.RETRIES: _COUNTED,
    FindingKind.NESTED_LOOP_JOIN: _COUNTED,
    FindingKind.OVERSIZED_BROADCAST: _COUNTED,
    FindingKind.PYTHON_UDF: _COUNTED,
    FindingKind.FULL_SCAN: _COUNTED,
    FindingKind.REPEATED_SCAN: _COUNTED,
    FindingKind.SCHEMA_INFERENCE: _COUNTED,
    FindingKind.JDBC_SINGLE_CONNECTION: _COUNTED,
    FindingKind.TABLE_REWRITE: _COUNTED,
    FindingKind.UNUSED_CACHE: _COUNTED,
    FindingKind.EVICTED: _COUNTED,
}
# A session that is mostly idle gains nothing from a few seconds.
_SHARE_OF_DURATION = 0.005
# The numbers of tasks and of rows prove these faults, so this share is enough in a run too short for their floors.
_SHOWN_BY_COUNTS, _LARGE_SHARE = (FindingKind.TINY_TASKS, FindingKind.SKEW), 0.2


@dataclass
class Explanation:
    """What a rule says about one stage. `stage_finding` adds the saving and the link."""

    title: str
    evidence: str
    # A plain sentence stands for a remedy that changes no setting.
    change: Remedy | str
    plan_node: int | None = None
    host: str | None = None
    # These filter the stage's task table. If they are given, the link leads to those tasks and not to the plan.
    task_filters: tuple[str, ...] = ()
    # It is given where the evidence is in neither the stage nor its own query.
    link: str | None = None


Explain = Callable[[int, EffectiveSettings], Explanation]


def floor_ms(run: RunColumns, kind: FindingKind) -> float:
    """Return the least saving for which a finding of this kind is reported."""
    fixed_ms, share = _FLOORS.get(kind, _TIMED)
    least_ms = fixed_ms + share * run.busy_ms + _SHARE_OF_DURATION * run.duration_ms
    return min(least_ms, max(_LARGE_SHARE * run.duration_ms, _COUNTED[0])) if kind in _SHOWN_BY_COUNTS else least_ms


def stage_findings(
    run: RunColumns,
    kind: FindingKind,
    saving_ms: Floats,
    explain: Explain,
    weights: Floats | float = 1,
    origins: Mapping[int, Hashable] = {},
) -> list[Finding]:
    """Return a finding for the stages from each place in the code, and one for those that only matter together.

    Places that need the same settings share a finding. `weights` say how many stages each stands for, where only a
    sample was examined. `origins` tells places apart by row, where a stage's call site is not what matters.
    """
    floor, weighted_ms = floor_ms(run, kind), saving_ms * weights
    if weighted_ms.sum() < floor:
        return []
    by_origin, sites = defaultdict(list), run.stages["site"].tolist()
    for row in np.flatnonzero(saving_ms >= 1).tolist():
        by_origin[origins.get(row) or sites[row]].append(row)
    minor = [row for rows in by_origin.values() if weighted_ms[rows].sum() < floor for row in rows]
    groups = (rows for rows in (*by_origin.values(), minor) if weighted_ms[rows].sum() >= floor)
    by_fix: dict[Hashable, tuple[list[int], Finding]] = {}
    for rows in groups:
        finding = stage_finding(run, kind, rows, saving_ms, explain, weights)
        if (fix := tuple(finding.settings.items()) or rows[0]) in by_fix:
            rows = by_fix[fix][0] + rows
            finding = stage_finding(run, kind, rows, saving_ms, explain, weights)
        by_fix[fix] = rows, finding
    return [finding for _, finding in by_fix.values()]


def stage_finding(
    run: RunColumns,
    kind: FindingKind,
    rows: list[int],
    saving_ms: Floats,
    explain: Explain,
    weights: Floats | float = 1,
) -> Finding:
    """Return one finding for all these stages. The one with the largest saving gives the evidence."""
    rows = np.array(rows)[np.argsort(-saving_ms[rows], kind="stable")].tolist()
    stage, own_weights = run.stage(rows[0]), np.broadcast_to(weights, saving_ms.shape)[rows]
    saved_ms = saving_ms[rows] * own_weights
    settings = EffectiveSettings.of(run.app, stage)
    explanation = explain(rows[0], settings)
    remedy = Remedy(explanation.change) if isinstance(explanation.change, str) else explanation.change
    stage_ids = list(dict.fromkeys(run.stage_ids[rows].tolist()))
    evidence, link = explanation.evidence, links.stage(stage.id, stage.attempt_id)
    if own_weights.max() > 1:
        evidence += f" The saving covers about {own_weights.sum():,.0f} stages, going by a sample of them."
    elif len(stage_ids) > 1:
        evidence += f" The saving covers {len(stage_ids):,} stages."
    if explanation.task_filters:
        link = links.tasks(stage.id, stage.attempt_id, *explanation.task_filters)
    elif explanation.plan_node is not None and settings.execution_id is not None:
        link = links.operator(settings.execution_id, explanation.plan_node)
    # Every core that is held is held for that much less.
    cores = run.capacity.cores.mean(run.stage_start_ms[rows], run.stage_end_ms[rows])
    return Finding(
        kind=kind,
        stage=stage.id,
        saving_seconds=seconds(saved_ms.sum()),
        saving_core_hours=hours(saved_ms @ cores),
        title=explanation.title,
        evidence=evidence,
        change=remedy.sentence,
        settings=remedy.settings,
        changes=remedy.changes,
        link=explanation.link or link,
        stages=stage_ids[:MAX_LISTED],
        execution=settings.execution_id,
        plan_node=explanation.plan_node,
        host=explanation.host,
        code=line_of_stage(stage),
    )


def shown_median(run: RunColumns, row: int, values: Ints) -> int:
    """Return the median of a stage's tasks as its page shows it. Spark takes the upper of two middle values."""
    own = np.sort(values[run.tasks_of(row)])
    return int(own[quantile_positions([0.5], len(own))[0]])


def seconds(ms: float | np.floating) -> float:
    return round(float(ms) / 1000, 2)


def removed_shares(run: RunColumns, removed_ms: Floats) -> Floats:
    """Return the share of each stage that goes away with so much of its tasks' time."""
    return np.minimum(removed_ms / np.maximum(run.stage_task_ms, 1), MAX_REMOVED_SHARE)


def hours(ms: float | np.floating) -> float:
    return round(float(ms) / HOUR_MS, 5)


def quoted(error: str) -> str:
    return f'"{shorten(root_cause(error))}"'
