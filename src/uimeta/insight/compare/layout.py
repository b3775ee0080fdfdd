"""A run's queries, jobs and stages as columns, each with its share of the clock."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from uimeta.columns import Floats, Ints, Table
from uimeta.insight.capacity import Capacity
from uimeta.insight.compare.stage_work import work_of_stages
from uimeta.model.stages import ATTEMPTS_PER_STAGE
from uimeta.views.application import Application
from uimeta.views.summaries.work_index import rows_of, work_index

_MAX_GROUPS = 500


class RunLayout:
    """One run as columns.

    `queries` has a row for each execution, followed by one for each job outside any. `stages` has a row for each
    stage's main attempt.
    """

    def __init__(self, app: Application) -> None:
        self.app, self.work_index = app, work_index(app)
        jobs, executions, stages = self.work_index.jobs, self.work_index.executions, self.work_index.stages
        query_of_job = rows_of(jobs["owner_id"], executions["id"])
        alone = query_of_job < 0
        query_of_job[alone] = len(executions) + np.arange(alone.sum())
        self.queries, self.executions = Table.concat([executions, jobs.take(alone)]), len(executions)
        self.starts_ms = np.where(self.queries["submission_ms"], self.queries["submission_ms"], app.end_ms)

        ran = stages.take((stages["submission_ms"] != 0) & (stages["started_tasks"] > 0) & (stages["job_id"] >= 0))
        spans = self._spans(ran["submission_ms"], ran["completion_ms"])
        clock_ms, self.driver_ms = _split_clock(spans, self._spans(self.starts_ms, self.queries["completion_ms"]))
        _, firsts, stage_of_attempt = np.unique(
            ran["key"] // ATTEMPTS_PER_STAGE, return_index=True, return_inverse=True
        )
        mains = np.lexsort((-ran["completed_indices"], stage_of_attempt))[firsts]
        self.stages = ran.take(mains)
        total_ms = np.bincount(stage_of_attempt, clock_ms)
        slots, _ = Capacity(app).stage_slots(self.stages["key"], spans[mains, 0], spans[mains, 1])
        work = work_of_stages(app.all_tasks(), self.stages["key"])
        # Each row has a stage's slots, its main attempt's time, that of its others, and the fields of `StageWork`.
        self.stage_values = np.column_stack([slots, clock_ms[mains], total_ms - clock_ms[mains], work])

        owners = query_of_job[rows_of(self.stages["job_id"], jobs["id"])]
        self.total_ms = self.driver_ms + np.bincount(owners, total_ms, len(self.queries))
        self._by_owner, self._stage_counts = (
            np.argsort(owners, kind="stable"),
            np.bincount(owners, None, len(self.queries)),
        )
        self._first_stages = self._stage_counts.cumsum() - self._stage_counts

    def stage_rows(self, queries: Ints) -> Ints:
        """Return the stages of some queries that have equally many, with a row for each query."""
        rows: Ints = self._by_owner[self._first_stages[queries, None] + np.arange(self._stage_counts[queries[0]])]
        return rows

    def groups_of_like_queries(self) -> list[Ints]:
        """Return groups of queries that have the same words, and the same number of RDDs in each stage.

        If that leaves too many groups, the cheaper ones need only have equally many stages.
        """
        rdds = self.stages["rdds"][self._by_owner].tolist()
        columns = self.queries["failed"], self.queries["wording"], self._first_stages, self._stage_counts
        alike: dict[tuple[Hashable, ...], list[int]] = defaultdict(list)
        for row, (failed, wording, first, count) in enumerate(
            zip(*(column.tolist() for column in columns), strict=True)
        ):
            alike[row < self.executions, failed, count, wording, *rdds[first : first + count]].append(row)
        total_ms = self.total_ms.tolist()
        ranked = sorted(alike, key=lambda key: -sum(map(total_ms.__getitem__, alike[key])))
        for key in ranked[_MAX_GROUPS:]:
            alike[key[:3]] += alike.pop(key)
        return [np.array(rows) for rows in alike.values()]

    def _spans(self, starts_ms: Ints, ends_ms: Ints) -> Floats:
        attempt = self.app.attempt
        spans = np.column_stack([starts_ms, np.where(ends_ms, ends_ms, self.app.end_ms)]).astype(np.float64)
        return np.maximum.accumulate(spans.clip(attempt.start_ms, attempt.start_ms + attempt.duration_ms), axis=1)


def _split_clock(stages: Floats, queries: Floats) -> tuple[Floats, Floats]:
    """Return each stage's and query's share of the clock. A query gets only the moments in which no stage ran."""
    edges = np.unique(np.concatenate([stages, queries]))
    left_ms, shares = np.diff(edges), []
    for spans in (stages, queries):
        starts, ends = edges.searchsorted(spans.T)
        under_way = (np.bincount(starts, minlength=len(edges)) - np.bincount(ends, minlength=len(edges))).cumsum()[:-1]
        each_ms = np.append(0, (left_ms / np.maximum(under_way, 1)).cumsum())
        shares.append(each_ms[ends] - each_ms[starts])
        left_ms = np.where(under_way > 0, 0, left_ms)
    return shares[0], shares[1]
