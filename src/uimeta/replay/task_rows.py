"""Turns a batch's task events into rows of numbers. This is the hot path of a conversion."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from uimeta.columns import Ints
from uimeta.events.tasks import (
    ExecutorMetrics,
    PushMetrics,
    ShuffleReadMetrics,
    TaskEnd,
    TaskEndAccumulables,
    TaskMetrics,
    TaskStart,
)
from uimeta.model.stages import stage_key
from uimeta.replay.accumulators import SQL_METADATA, user_accumulators
from uimeta.replay.batch import END_WIDTH, LONGS, START_WIDTH, WIDTH, Longs, Result, TaskEnds, TaskStarts
from uimeta.replay.end_reasons import message_of, result_of

_NO_METRICS, _NO_READ, _NO_PUSH, _NO_PEAKS = TaskMetrics(), ShuffleReadMetrics(), PushMetrics(), ExecutorMetrics()
_pack_push, _pack_peaks = (struct.Struct(f"{len(astuple(zeros))}q").pack for zeros in (_NO_PUSH, _NO_PEAKS))
# Whole groups of metrics are zero for most tasks. They are given as empty bytes, which are padded with zeros.
_READ = struct.Struct(f"8q{8 * len(astuple(_NO_PUSH))}s")
_pack_numbers = struct.Struct(f"19q{_READ.size}s7q{8 * len(astuple(_NO_PEAKS))}s").pack
_SUCCEEDED = Result.SUCCEEDED


def _codes() -> defaultdict[Any, int]:
    """Return a map that numbers its keys in the order in which they are first asked for."""
    return defaultdict(count().__next__)


class StartRows:
    def __init__(self) -> None:
        self._rows: list[int] = []
        self._places = _codes()

    def add(self, event: TaskStart) -> None:
        task = event.task_info
        place = event.stage_id, event.stage_attempt_id, task.speculative, task.executor_id, task.host, task.locality
        self._rows += (
            task.task_id,
            task.launch_time,
            self._places[place],
            task.index,
            task.attempt,
            task.partition_id,
            task.getting_result_time,
        )

    def finish(self) -> TaskStarts:
        places = [
            (stage_key(stage_id, attempt_id), speculative, executor_id, host, locality)
            for stage_id, attempt_id, speculative, executor_id, host, locality in self._places
        ]
        return TaskStarts(_matrix(_packed(self._rows), START_WIDTH), places)


class EndRows:
    def __init__(self) -> None:
        self._numbers: list[bytes] = []
        self._links: list[int] = []
        self._kinds, self._texts, self._sql_ids = _codes(), _codes(), _codes()
        self._sql_values: list[object] = []

    def add(self, event: TaskEnd, line: bytes) -> None:
        task, reason = event.task_info, event.task_end_reason
        key = stage_key(event.stage_id, event.stage_attempt_id)
        metrics = event.task_metrics or _NO_METRICS
        read, written, peaks = metrics.shuffle_read_metrics, metrics.shuffle_write_metrics, event.task_executor_metrics
        self._numbers.append(
            _pack_numbers(
                key,
                task.task_id,
                task.index,
                task.attempt,
                task.partition_id,
                task.launch_time,
                task.getting_result_time,
                task.finish_time and task.finish_time - task.launch_time,
                task.speculative,
                metrics.executor_deserialize_time,
                metrics.executor_deserialize_cpu_time,
                metrics.executor_run_time,
                metrics.executor_cpu_time,
                metrics.peak_execution_memory,
                metrics.result_size,
                metrics.jvm_gc_time,
                metrics.result_serialization_time,
                metrics.memory_bytes_spilled,
                metrics.disk_bytes_spilled,
                b"" if read == _NO_READ else _packed_read(read),
                written.shuffle_bytes_written,
                written.shuffle_write_time,
                written.shuffle_records_written,
                metrics.input_metrics.bytes_read,
                metrics.input_metrics.records_read,
                metrics.output_metrics.bytes_written,
                metrics.output_metrics.records_written,
                b"" if peaks is None or peaks == _NO_PEAKS else _pack_peaks(*astuple(peaks)),
            )
        )

        ids, values, has_own = [], self._sql_values, False
        first_value = len(values)
        for accumulable in task.accumulables:
            if accumulable.metadata is None or accumulable.metadata != SQL_METADATA:
                if not accumulable.internal:
                    has_own = True
            elif accumulable.update is not None:
                ids.append(accumulable.id)
                values.append(accumulable.update)

        result = result_of(reason)
        texts = (
            task.executor_id,
            task.host,
            "RUNNING" if not task.finish_time else "FAILED" if task.failed else "KILLED" if task.killed else "SUCCESS",
            task.locality,
            reason.reason,
            "" if result is _SUCCEEDED else message_of(reason),
            _accumulators_json(line) if has_own else "",
        )
        kind = self._kinds[key, task.executor_id, task.speculative, result]
        self._links += (task.finish_time, kind, self._texts[texts], self._sql_ids[tuple(ids)], first_value)

    def finish(self) -> TaskEnds:
        return TaskEnds(
            _matrix(b"".join(self._numbers), WIDTH),
            _matrix(_packed(self._links), END_WIDTH),
            list(self._kinds),
            list(self._texts),
            list(self._sql_ids),
            _longs(self._sql_values),
        )


def long_or_zero(value: object) -> int:
    with suppress(msgspec.ValidationError):
        if (number := msgspec.convert(value, int, strict=False)) in LONGS:
            return number
    return 0


def _packed_read(read: ShuffleReadMetrics) -> bytes:
    push = read.push_based_shuffle
    return _READ.pack(
        read.remote_blocks_fetched,
        read.local_blocks_fetched,
        read.fetch_wait_time,
        read.remote_bytes_read,
        read.remote_bytes_read_to_disk,
        read.local_bytes_read,
        read.total_records_read,
        read.remote_requests_duration,
        b"" if push == _NO_PUSH else _pack_push(*astuple(push)),
    )


def _packed(numbers: Sequence[int]) -> bytes:
    # This is three times as quick as filling an array from the list.
    return struct.Struct(f"{len(numbers)}q").pack(*numbers)


def _matrix(packed: bytes, width: int) -> Ints:
    return np.frombuffer(packed, np.int64).reshape(-1, width)


def _longs(values: list[object]) -> Longs:
    try:
        return array("q", _packed(msgspec.convert(values, list[int], strict=False)))
    except (msgspec.ValidationError, struct.error):
        return array("q", map(long_or_zero, values))


def _accumulators_json(line: bytes) -> str:
    valid_text = str(line, "utf-8", "replace")
    try:
        accumulables = msgspec.json.decode(valid_text, type=TaskEndAccumulables).info.accumulables
    except (msgspec.DecodeError, RecursionError):
        return ""
    return msgspec.json.encode(user_accumulators(accumulables)).decode()
