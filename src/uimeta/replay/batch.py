"""A run of decoded lines, with its task events as columns."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from uimeta.columns import Ints
from uimeta.events.base import Event
from uimeta.model.metrics import EXECUTOR_METRICS, TASK_METRICS
from uimeta.model.tasks import TASK_NUMBERS, TASK_TEXTS, RunningTask
from uimeta.replay.predecoded import PredecodedEvent

if TYPE_CHECKING:
    Longs = array[int]
else:
    Longs = array

T = TypeVar("T")

LONGS = range(-(2**63), 2**63)

# These give the layout of a row of `TaskEnds.numbers`.
COLUMNS = (*TASK_NUMBERS, *TASK_METRICS)
METRICS = slice(len(TASK_NUMBERS), len(COLUMNS))
PEAKS = slice(len(COLUMNS), len(COLUMNS) + len(EXECUTOR_METRICS))
WIDTH = PEAKS.stop

# These are the values of `EventBatch.order`.
OTHER_EVENT, TASK_START, TASK_END = range(3)


class Result(IntEnum):
    """What a task end counts as."""

    SUCCEEDED = 0
    FAILED = 1
    KILLED = 2
    # A task that had succeeded ends a second time, since its output was lost with its executor.
    RESUBMITTED = 3


@dataclass
class Coded(Generic[T]):
    """A column with few distinct values. Each row has the position of its value among them."""

    codes: Sequence[int] = ()
    values: Sequence[T] = ()

    def __getitem__(self, row: int) -> T:
        return self.values[self.codes[row]]


@dataclass
class TaskStarts:
    task_ids: Sequence[int] = ()
    indices: Sequence[int] = ()
    attempts: Sequence[int] = ()
    partition_ids: Sequence[int] = ()
    launches_ms: Sequence[int] = ()
    result_fetches_ms: Sequence[int] = ()
    # A place is a stage key, whether the task is speculative, its executor, its host and its locality.
    places: Coded[tuple[int, bool, str, str, str]] = field(default_factory=Coded)

    def running_task(self, row: int) -> RunningTask:
        key, speculative, executor_id, host, locality = self.places[row]
        return RunningTask(
            key,
            self.task_ids[row],
            self.indices[row],
            self.attempts[row],
            self.partition_ids[row],
            self.launches_ms[row],
            self.result_fetches_ms[row],
            speculative,
            executor_id,
            host,
            locality,
        )


@dataclass
class TaskEnds:
    keys: Sequence[int] = ()
    task_ids: Sequence[int] = ()
    indices: Sequence[int] = ()
    durations_ms: Sequence[int] = ()
    finishes_ms: Sequence[int] = ()
    # A kind is a stage key, an executor, whether the task is speculative, and its result.
    kinds: Coded[tuple[int, str, bool, Result]] = field(default_factory=Coded)
    # These are the values of `TASK_TEXTS`.
    texts: Coded[tuple[str, ...]] = field(default_factory=Coded)
    # A task reports the SQL metrics with these accumulator ids. Their values start at its offset in `sql_values`.
    sql_ids: Coded[tuple[int, ...]] = field(default_factory=Coded)
    sql_offsets: Sequence[int] = ()
    sql_values: Longs = field(default_factory=lambda: array("q"))
    numbers: Ints = field(default_factory=lambda: np.empty((0, WIDTH), np.int64))

    def error(self, row: int) -> str:
        return self.texts[row][TASK_TEXTS.index("error")]


@dataclass
class EventBatch:
    # This says which list each event is in, in the order of the log.
    order: bytearray = field(default_factory=bytearray)
    events: list[Event | PredecodedEvent] = field(default_factory=list)
    event_lines: list[int] = field(default_factory=list)
    starts: TaskStarts = field(default_factory=TaskStarts)
    ends: TaskEnds = field(default_factory=TaskEnds)
    # This has the `event_key` of each line.
    keys: list[bytes | None] = field(default_factory=list)
    # This many lines are events, known or not.
    readable_lines: int = 0
    # This has the position of each line that could not be read, and why.
    damaged: list[tuple[int, str]] = field(default_factory=list)

    @property
    def lines(self) -> int:
        return len(self.keys)
