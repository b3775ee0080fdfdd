"""Turns a batch's task events into columns. This is the hot path of a conversion.

It works on one column at a time, since `map` and `zip` then loop over the tasks without running any Python.
"""

import struct
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec.structs import astuple

from uimeta.columns import Ints
from uimeta.events.tasks import (
    ExecutorMetrics,
    TaskEnd,
    TaskEndAccumulables,
    TaskInfo,
    TaskMetrics,
    TaskStart,
)
from uimeta.model.stages import stage_key
from uimeta.replay.accumulators import SQL_METADATA, user_accumulators
from uimeta.replay.batch import LONGS, WIDTH, Coded, Longs, Result, TaskEnds, TaskStarts
from uimeta.replay.end_reasons import message_of, result_of

Value = TypeVar("Value", bound=Hashable)

_NO_METRICS, _NO_PEAKS = TaskMetrics(), ExecutorMetrics()
_SUCCEEDED = Result.SUCCEEDED


def task_starts(events: Sequence[TaskStart]) -> TaskStarts:
    if not events:
        return TaskStarts()
    task = _fields([event.task_info for event in events])
    places = zip(_keys(events), task["speculative"], task["executor_id"], task["host"], task["locality"], strict=True)
    return TaskStarts(
        task["task_id"],
        task["index"],
        task["attempt"],
        task["partition_id"],
        task["launch_time"],
        task["getting_result_time"],
        _coded(places),
    )


def task_ends(events: Sequence[TaskEnd], lines: Sequence[bytes]) -> TaskEnds:
    """Return the columns of these events, which were decoded from these lines."""
    if not events:
        return TaskEnds()
    infos, reasons = [event.task_info for event in events], [event.task_end_reason for event in events]
    task, keys, results = _fields(infos), _keys(events), list(map(result_of, reasons))
    durations_ms = [info.finish_time and info.finish_time - info.launch_time for info in infos]
    numbers = (
        keys,
        *(task[name] for name in ("task_id", "index", "attempt", "partition_id", "launch_time", "getting_result_time")),
        durations_ms,
        task["speculative"],
        *_metric_columns([event.task_metrics or _NO_METRICS for event in events], _NO_METRICS),
        *_metric_columns([event.task_executor_metrics or _NO_PEAKS for event in events], _NO_PEAKS),
    )
    sql_ids, sql_offsets, sql_values, accumulators = _accumulables(infos, lines)
    texts = (
        task["executor_id"],
        task["host"],
        list(map(_status, infos)),
        task["locality"],
        [reason.reason for reason in reasons],
        ["" if result is _SUCCEEDED else message_of(reason) for result, reason in zip(results, reasons, strict=True)],
        accumulators,
    )
    return TaskEnds(
        keys,
        task["task_id"],
        task["index"],
        durations_ms,
        task["finish_time"],
        _coded(zip(keys, task["executor_id"], task["speculative"], results, strict=True)),
        _coded(zip(*texts, strict=True)),
        _coded(sql_ids),
        sql_offsets,
        sql_values,
        _matrix(numbers, len(events)),
    )


def long_or_zero(value: object) -> int:
    with suppress(msgspec.ValidationError):
        if (number := msgspec.convert(value, int, strict=False)) in LONGS:
            return number
    return 0


def _fields(infos: Sequence[TaskInfo]) -> dict[str, tuple[Any, ...]]:
    return dict(zip(TaskInfo.__struct_fields__, zip(*map(astuple, infos), strict=True), strict=True))


def _keys(events: Sequence[TaskStart | TaskEnd]) -> list[int]:
    return [stage_key(event.stage_id, event.stage_attempt_id) for event in events]


def _coded(values: Iterable[Value]) -> Coded[Value]:
    positions: dict[Value, int] = defaultdict(count().__next__)
    codes = list(map(positions.__getitem__, values))
    return Coded(codes, list(positions))


def _metric_columns(structs: Sequence[Any], zeros: Any) -> Iterator[Sequence[int]]:
    """Yield a column for each number in the structs, nested ones included. A column of zeros may be empty."""
    defaults = astuple(zeros)
    # Whole groups of metrics are zero for most tasks.
    all_zero = all(map(zeros.__eq__, structs))
    columns = [()] * len(defaults) if all_zero else zip(*map(astuple, structs), strict=True)
    for column, default in zip(columns, defaults, strict=True):
        if isinstance(default, int):
            yield column
        else:
            yield from _metric_columns(column, default)


def _matrix(columns: Sequence[Sequence[int]], rows: int) -> Ints:
    matrix = np.zeros((rows, WIDTH), np.int64)
    for position, column in enumerate(columns):
        if any(column):
            matrix[:, position] = np.frombuffer(_packed(column), np.int64)
    return matrix


def _packed(numbers: Sequence[int]) -> bytes:
    # This is three times as quick as filling an array from the list.
    return struct.Struct(f"{len(numbers)}q").pack(*numbers)


def _accumulables(
    infos: Sequence[TaskInfo], lines: Sequence[bytes]
) -> tuple[list[tuple[int, ...]], list[int], Longs, list[str]]:
    """Return each task's SQL metric ids, where its values start, all the values, and its own accumulators as JSON."""
    all_ids, offsets, own = [], [], []
    values: list[object] = []
    for info, line in zip(infos, lines, strict=True):
        ids, has_own = [], False
        offsets.append(len(values))
        for accumulable in info.accumulables:
            if accumulable.metadata is None or accumulable.metadata != SQL_METADATA:
                if not accumulable.internal:
                    has_own = True
            elif accumulable.update is not None:
                ids.append(accumulable.id)
                values.append(accumulable.update)
        all_ids.append(tuple(ids))
        own.append(_accumulators_json(line) if has_own else "")
    return all_ids, offsets, _longs(values), own


def _longs(values: list[object]) -> Longs:
    try:
        return array("q", _packed(msgspec.convert(values, list[int], strict=False)))
    except (msgspec.ValidationError, struct.error):
        return array("q", map(long_or_zero, values))


def _status(task: TaskInfo) -> str:
    if not task.finish_time:
        return "RUNNING"
    return "FAILED" if task.failed else "KILLED" if task.killed else "SUCCESS"


def _accumulators_json(line: bytes) -> str:
    valid_text = str(line, "utf-8", "replace")
    try:
        accumulables = msgspec.json.decode(valid_text, type=TaskEndAccumulables).info.accumulables
    except (msgspec.DecodeError, RecursionError):
        return ""
    return msgspec.json.encode(user_accumulators(accumulables)).decode()
