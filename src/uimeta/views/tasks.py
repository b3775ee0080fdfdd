"""Tasks as columns: the stored ones, and those derived from them."""

from collections.abc import Callable, Sequence
from functools import cached_property

import msgspec
import numpy as np

from uimeta.columns import Ints, Mask, Table
from uimeta.model.metrics import NO_METRICS, TASK_METRICS, Accumulator
from uimeta.model.tasks import TASK_NUMBERS, TASK_TEXTS, RunningTask

_decode_accumulators = msgspec.json.Decoder(list[Accumulator]).decode


class Tasks:
    """Finished and running tasks. Index it by a name from `TASK_NUMBERS`, `TASK_METRICS` or `DERIVED`.

    A running task's metrics are zero, unless a heartbeat has reported some.
    """

    def __init__(self, table: Table, reported_ids: Sequence[int] = ()) -> None:
        self.table = table
        # A heartbeat has reported the metrics of the running tasks with these ids.
        self._reported_ids = reported_ids

    @classmethod
    def of(cls, finished: Table, running: Sequence[RunningTask], as_of_ms: int) -> "Tasks":
        """One row for each task id, in the order of the ids."""
        if not (running or len(finished)):
            return cls(_NO_TASKS)
        table = Table.concat([finished, _running_table(running, as_of_ms)]) if running else finished
        task_ids = table["task_id"]
        if not (task_ids[1:] > task_ids[:-1]).all():
            order = np.argsort(task_ids, kind="stable")
            ordered = task_ids[order]
            table = table.take(order[np.append(ordered[1:] != ordered[:-1], True)])
        return cls(table, [task.task_id for task in running if task.metrics])

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, name: str) -> Ints:
        return DERIVED[name](self) if name in DERIVED else self.table[name]

    def lists(self, names: Sequence[str]) -> dict[str, list[int]]:
        found = self.table.lists([name for name in names if name not in DERIVED])
        return found | {name: self[name].tolist() for name in DERIVED.keys() & names}

    def texts(self, name: str) -> list[str]:
        return self.table.texts(name)

    def take(self, rows: Ints | Mask | slice) -> "Tasks":
        return Tasks(self.table.take(rows), self._reported_ids)

    def where(self, name: str, matches: Callable[[str], bool]) -> Mask:
        """Return which tasks match on a text column. Each distinct text is tested once."""
        return np.array([matches(label) for label in self._labels(name)], np.bool_)[self.table[name]]

    def ranks(self, name: str, key: Callable[[str], str] = str) -> Ints:
        """Return numbers that sort as the text column does."""
        keys = [key(label) for label in self._labels(name)]
        rank = {text: position for position, text in enumerate(sorted(set(keys)))}
        return np.array([rank[text] for text in keys], np.int64)[self.table[name]]

    @cached_property
    def succeeded(self) -> Mask:
        return self.where("status", "SUCCESS".__eq__)

    @cached_property
    def all_succeeded(self) -> bool:
        return bool(self.succeeded.all())

    @cached_property
    def finished(self) -> Mask:
        return self.where("reason", bool)

    @cached_property
    def has_metrics(self) -> Mask:
        return self.finished | np.isin(self["task_id"], self._reported_ids) if self._reported_ids else self.finished

    def _labels(self, name: str) -> list[str]:
        """The column's distinct texts. Small stages share a record, so some may belong to other stages."""
        return self.table.labels[name]


def accumulators_of(text: str) -> list[Accumulator]:
    return _decode_accumulators(text) if text else []


def _getting_result_ms(tasks: Tasks) -> Ints:
    if tasks.table.constant("result_fetch_ms") == 0:
        return tasks["result_fetch_ms"]
    fetch_ms, duration_ms = tasks["result_fetch_ms"], tasks["duration_ms"]
    return np.where((fetch_ms > 0) & (duration_ms > 0), tasks["launch_ms"] + duration_ms - fetch_ms, 0)


def _scheduler_delay_ms(tasks: Tasks) -> Ints:
    explained_ms = tasks["run_ms"] + tasks["deserialize_ms"] + tasks["serialize_ms"] + tasks["getting_result_ms"]
    return np.where(tasks.finished, np.maximum(0, tasks["duration_ms"] - explained_ms), 0)


DERIVED: dict[str, Callable[[Tasks], Ints]] = {
    "finish_ms": lambda tasks: tasks["launch_ms"] + tasks["duration_ms"],
    "getting_result_ms": _getting_result_ms,
    "scheduler_delay_ms": _scheduler_delay_ms,
    "shuffle_read_bytes": lambda tasks: tasks["local_bytes"] + tasks["remote_bytes"],
    "shuffle_read_blocks": lambda tasks: tasks["local_blocks"] + tasks["remote_blocks"],
}


def _running_table(tasks: Sequence[RunningTask], as_of_ms: int) -> Table:
    zeros = np.zeros(len(tasks), np.int64)
    columns = dict.fromkeys((*TASK_NUMBERS, *TASK_METRICS, *TASK_TEXTS), zeros)
    labels = {name: [""] for name in TASK_TEXTS}
    for name in columns.keys() & RunningTask.__struct_fields__:
        values = [getattr(task, name) for task in tasks]
        if name in TASK_TEXTS:
            labels[name] = sorted(set(values))
            values = list(map({text: code for code, text in enumerate(labels[name])}.get, values))
        columns[name] = np.array(values, np.int64)
    if any(task.metrics for task in tasks):
        reported = np.array([msgspec.structs.astuple(task.metrics or NO_METRICS) for task in tasks], np.int64)
        columns |= zip(TASK_METRICS, np.ascontiguousarray(reported.T), strict=True)
    columns["duration_ms"] = np.maximum(0, as_of_ms - columns["launch_ms"])
    columns["status"], labels["status"] = (columns["result_fetch_ms"] != 0).astype(np.int64), ["RUNNING", "GET RESULT"]
    return Table(columns, labels)


_NO_TASKS = _running_table([], 0)
