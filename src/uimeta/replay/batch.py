"""A run of decoded lines, with its task events as rows of numbers."""

from array import array
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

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


class StartColumns(NamedTuple):
    task_ids: list[int]
    launches_ms: list[int]
    # These are positions in `TaskStarts.places`.
    places: list[int]
    indices: list[int]
    attempts: list[int]
    partition_ids: list[int]
    result_fetches_ms: list[int]


class EndColumns(NamedTuple):
    finishes_ms: list[int]
    # These three are positions in the lists that `TaskEnds` has under the same names.
    kinds: list[int]
    texts: list[int]
    sql_ids: list[int]
    # The values of a task's SQL metrics start here in `TaskEnds.sql_values`.
    sql_offsets: list[int]
    # These are also in `TaskEnds.numbers`.
    keys: list[int]
    task_ids: list[int]
    indices: list[int]
    durations_ms: list[int]


_FROM_NUMBERS = list(map(COLUMNS.index, ("key", "task_id", "index", "duration_ms")))
START_WIDTH, END_WIDTH = len(StartColumns._fields), len(EndColumns._fields) - len(_FROM_NUMBERS)


@dataclass
class TaskStarts:
    """A batch's task starts. Between processes, a matrix travels much faster than an object for each task."""

    rows: Ints = field(default_factory=lambda: np.empty((0, START_WIDTH), np.int64))
    # A place is a stage key, whether the task is speculative, its executor, its host and its locality.
    places: list[tuple[int, bool, str, str, str]] = field(default_factory=list)

    @cached_property
    def columns(self) -> StartColumns:
        return StartColumns(*self.rows.T.tolist())

    def running_task(self, row: int) -> RunningTask:
        starts = self.columns
        key, speculative, executor_id, host, locality = self.places[starts.places[row]]
        return RunningTask(
            key,
            starts.task_ids[row],
            starts.indices[row],
            starts.attempts[row],
            starts.partition_ids[row],
            starts.launches_ms[row],
            starts.result_fetches_ms[row],
            speculative,
            executor_id,
            host,
            locality,
        )


@dataclass
class TaskEnds:
    """A batch's task ends. Each has a row in `numbers`, for the task table, and one in `links`, for replay alone."""

    numbers: Ints = field(default_factory=lambda: np.empty((0, WIDTH), np.int64))
    links: Ints = field(default_factory=lambda: np.empty((0, END_WIDTH), np.int64))
    # A kind is a stage key, an executor, whether the task is speculative, and its result.
    kinds: list[tuple[int, str, bool, Result]] = field(default_factory=list)
    # These are the distinct values of `TASK_TEXTS`.
    texts: list[tuple[str, ...]] = field(default_factory=list)
    # These are the distinct sets of accumulator ids that tasks reported, and all their values end to end.
    sql_ids: list[tuple[int, ...]] = field(default_factory=list)
    sql_values: Longs = field(default_factory=lambda: array("q"))

    @cached_property
    def columns(self) -> EndColumns:
        return EndColumns(*self.links.T.tolist(), *self.numbers[:, _FROM_NUMBERS].T.tolist())

    def error(self, row: int) -> str:
        return self.texts[self.columns.texts[row]][TASK_TEXTS.index("error")]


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
