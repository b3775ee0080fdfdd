"""Collects the values that tasks report for SQL metrics, and reduces them to what a plan shows."""

import struct
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import chain, compress

import msgspec

from uimeta.model.sql import MetricValue, Spread
from uimeta.replay.batch import Longs
from uimeta.replay.counts import as_long
from uimeta.replay.indices import Indices, add_one, holds

_SEQUENCE, _INDEX, _TASK_ID, _FIRST_VALUE = range(4)
_pack_reporter = struct.Struct(f"{_FIRST_VALUE}q").pack


class StageMetrics(msgspec.Struct):
    execution_id: int
    stage_id: int
    attempt_id: int
    num_tasks: int
    # The values of a task index stand once it has succeeded.
    succeeded: Indices = {}
    # Most tasks of a stage report the same accumulators. For each such set of ids, this holds a row per task, end to
    # end: the report's sequence number, the task's index and id, and the values. Adding one is then a single copy.
    reports: dict[tuple[int, ...], Longs] = {}
    count: int = 0
    successes: int = 0

    def update(
        self, index: int, task_id: int, succeeded: bool, ids: tuple[int, ...], values: Longs, known_ids: set[int] | None
    ) -> None:
        if index >= self.num_tasks or holds(self.succeeded, index):
            return
        if (rows := self.reports.get(ids)) is None:
            if known_ids is not None and not known_ids.issuperset(ids):
                known = [key in known_ids for key in ids]
                ids, values = tuple(compress(ids, known)), array("q", compress(values, known))
            rows = self.reports.setdefault(ids, array("q"))
        rows.frombytes(_pack_reporter(self.count, index, task_id))
        rows += values
        self.count += 1
        if succeeded:
            add_one(self.succeeded, index)
            self.successes += 1


class _Reports(msgspec.Struct, gc=False):
    """One of a stage's sets of reports."""

    stage: StageMetrics
    rows: Longs
    width: int

    def column(self, position: int) -> Longs:
        return self.rows[position :: self.width]

    def task(self, report: int) -> tuple[int, int, int]:
        return self.stage.stage_id, self.stage.attempt_id, self.rows[report * self.width + _TASK_ID]


# A column is an accumulator's position in a set of reports.
_Column = tuple[_Reports, int]


def aggregate(
    types: dict[int, str], stages: Iterable[StageMetrics], driver_updates: Iterable[tuple[int, int]]
) -> dict[int, MetricValue]:
    """The value of each of these accumulators for which anything was reported."""
    from_tasks: dict[int, list[_Column]] = {}
    for stage in stages:
        for ids, rows in stage.reports.items():
            reports = _Reports(stage, rows, _FIRST_VALUE + len(ids))
            for position, accumulator_id in enumerate(ids, _FIRST_VALUE):
                from_tasks.setdefault(accumulator_id, []).append((reports, position))
    from_driver: dict[int, list[int]] = {}
    for accumulator_id, value in driver_updates:
        from_driver.setdefault(accumulator_id, []).append(value)
    return {
        key: _reduce(types[key], from_tasks.get(key, ()), from_driver.get(key, ()))
        for key in from_tasks | from_driver
        if key in types
    }


def _reduce(metric_type: str, columns: Sequence[_Column], from_driver: Sequence[int]) -> MetricValue:
    stage_ids: tuple[int, ...]
    if not columns:
        usual, values, slots, stage_ids = False, list(from_driver), len(from_driver), ()
    # Most often there is one stage, in which each task index reported once.
    elif usual := len(columns) == 1 and not from_driver and (stage := columns[0][0].stage).count == stage.successes:
        reports, position = columns[0]
        values, slots, stage_ids = reports.rows[position :: reports.width].tolist(), stage.num_tasks, (stage.stage_id,)
    else:
        values, slots, stage_ids = _gathered(columns, from_driver)
    if metric_type == "sum":
        return MetricValue(as_long(sum(values)), stage_ids)
    ranked = sorted(values)
    # A metric that a task never set is negative, or zero if it is an average. One that it did not report is zero.
    zeros, least_set = (0, 1) if metric_type == "average" else (slots - len(values), 0)
    if ranked[0] < least_set:
        del ranked[: bisect_left(ranked, least_set)]
    if (count := zeros + len(ranked)) <= 1:
        return MetricValue(sum(ranked), stage_ids)
    max_at = reports.task(values.index(max(values))) if usual else _max_at(columns, from_driver)
    median = ranked[count // 2 - zeros] if count // 2 >= zeros else 0
    spread = Spread(0 if zeros else ranked[0], median, ranked[-1] if ranked else 0, max_at)
    return MetricValue(as_long(sum(ranked)), stage_ids, spread)


def _gathered(columns: Sequence[_Column], from_driver: Sequence[int]) -> tuple[list[int], int, tuple[int, ...]]:
    """The driver's values and each task index's last one, how many there would be if all had reported, and where."""
    values, slots, stage_ids = list(from_driver), len(from_driver), []
    by_stage: dict[int, list[_Column]] = {}
    for column in columns:
        by_stage.setdefault(column[0].stage.stage_id, []).append(column)
    for of_stage in by_stage.values():
        stage = of_stage[0][0].stage
        slots += stage.num_tasks
        stage_ids.append(stage.stage_id)
        if stage.count == stage.successes:
            for reports, position in of_stage:
                values += reports.column(position)
        else:
            rows = (
                zip(*map(reports.column, (_SEQUENCE, _INDEX, position)), strict=True) for reports, position in of_stage
            )
            values += {index: value for _, index, value in sorted(chain.from_iterable(rows))}.values()
    return values, slots, tuple(sorted(stage_ids))


def _max_at(columns: Sequence[_Column], from_driver: Sequence[int]) -> tuple[int, int, int] | None:
    """The first task to report the largest value, even if it failed and the value was overwritten."""
    candidates = []
    stage_order: dict[int, int] = {}
    for reports, position in columns:
        values = reports.column(position)
        report = values.index(largest := max(values))
        order = stage_order.setdefault(reports.stage.stage_id, len(stage_order))
        candidates.append((-largest, order, reports.rows[report * reports.width + _SEQUENCE], reports.task(report)))
    first = min(candidates, default=None)
    return first[-1] if first and all(value <= -first[0] for value in from_driver) else None
