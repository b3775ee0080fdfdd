"""How much was going on over time, in a fixed number of bins however many things there were."""

from collections.abc import Iterable

import numpy as np

from uimeta.columns import Floats, Ints
from uimeta.model.application import Attempt
from uimeta.model.kinds import Row
from uimeta.views.tasks import Tasks

BINS = 120
# The parts of a task's duration are drawn in this order.
PHASES = (
    "Scheduler delay",
    "Task deserialization time",
    "Shuffle read fetch wait time",
    "Computing",
    "Shuffle write time",
    "Result serialization time",
    "Getting result time",
)


class Window(Row):
    start_ms: int
    end_ms: int

    @classmethod
    def of(cls, attempt: Attempt) -> "Window":
        return cls(attempt.start_ms, max(attempt.start_ms, attempt.until_ms))

    @property
    def bin_ms(self) -> float:
        return max(self.end_ms - self.start_ms, 1) / BINS

    @property
    def edges_ms(self) -> list[float]:
        return [self.start_ms + index * self.bin_ms for index in range(BINS + 1)]

    def overlaps(self, start_ms: int, end_ms: int) -> bool:
        return start_ms <= self.end_ms and max(start_ms, end_ms) >= self.start_ms

    def passed(self, times_ms: Ints, weights: Ints | None = None) -> Floats:
        """Return for each bin how many of the times have passed, on average over its length."""
        positions = np.clip((times_ms - self.start_ms) / self.bin_ms, 0, BINS)
        bins = positions.astype(np.int64)
        waited = positions - bins if weights is None else (positions - bins) * weights
        passed: Floats = np.bincount(bins, weights, BINS + 1).cumsum() - np.bincount(bins, waited, BINS + 1)
        return passed[:BINS]

    def under_way(self, spans: Iterable[tuple[int, int, int]]) -> list[float]:
        """Return for each bin the mean total weight of the spans that were under way.

        A span has a start, an end and a weight.
        """
        starts, ends, weights = np.array(list(spans), np.int64).reshape(-1, 3).T
        return rounded(self.passed(starts, weights) - self.passed(np.maximum(starts, ends), weights))


def rounded(values: Floats) -> list[float]:
    listed: list[float] = np.maximum(values, 0).round(2).tolist()
    return listed


def phases_ms(tasks: Tasks) -> list[Ints]:
    """The length of each of `PHASES`. They add up to no more than the task's duration."""
    fetch_ms, write_ms = tasks["fetch_wait_ms"], tasks["shuffle_write_ns"] // 1_000_000
    before = [tasks["scheduler_delay_ms"], tasks["deserialize_ms"], fetch_ms]
    after = [write_ms, tasks["serialize_ms"], tasks["getting_result_ms"]]
    left_ms = np.maximum(tasks["duration_ms"], 0)
    fitted = []
    for length_ms in (*before, *after):
        fitted.append(np.minimum(np.maximum(length_ms, 0), left_ms))
        left_ms = left_ms - fitted[-1]
    return [*fitted[: len(before)], left_ms, *fitted[len(before) :]]


def tasks_by_phase(tasks: Tasks, lengths_ms: list[Ints], window: Window) -> list[list[float]]:
    """Return the mean number of tasks in each phase, for each bin."""
    at_ms = tasks["launch_ms"]
    entered = window.passed(at_ms)
    series = []
    for length_ms in lengths_ms:
        at_ms = at_ms + length_ms
        left = window.passed(at_ms) if length_ms.any() else entered
        series.append(rounded(entered - left))
        entered = left
    return series
