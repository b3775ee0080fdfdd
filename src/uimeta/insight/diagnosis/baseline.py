"""How each task's time and data compare with those of the other tasks of its stage."""

from functools import cached_property

import numpy as np

from uimeta.columns import Floats, Ints, Mask
from uimeta.insight.diagnosis.groups import Groups
from uimeta.insight.diagnosis.run import RunColumns

# Beyond this, a slow first task is not put down to warming up.
_MAX_WARM_UP_MS = 15_000
# Time grows more slowly or faster than data, so a task's input is large once its ratio to the median
# reaches this power of its time's ratio.
_DATA_EXPONENT = 0.4
_MIN_DATA_RATIO = 2


class TaskBaseline:
    """What each task should have taken, going by its stage. Every array has a value for each task."""

    def __init__(self, run: RunColumns) -> None:
        self._run = run
        # Garbage collection has a finding of its own, and deserialization is slow for an executor's first tasks.
        self.work_ms = np.maximum(run.task_ms - run.tasks["gc_ms"] - run.tasks["deserialize_ms"], 0)
        self.median_ms = self._median(self.work_ms)

    def has_outliers(self, by_ms: float) -> bool:
        """Return whether a task took twice the median and so much more. If none did, a rule need look no closer."""
        return bool((self.work_ms >= np.maximum(2 * self.median_ms, self.median_ms + by_ms)).any())

    @cached_property
    def expected_ms(self) -> Floats:
        """The median, or more for the first tasks of a stage on an executor, which are compared with their like."""
        run, stages = self._run, self._run.by_stage
        first_wave = run.in_first_wave(stages.split(run.tasks["executor_id"]))
        peers = Groups(stages.ids * 3 + np.where(run.task_is_cold, 2, first_wave), stages.size * 3)
        first_ms = peers.median(self.work_ms, run.task_is_eligible & (first_wave | run.task_is_cold))[peers.ids]
        return self.median_ms + np.clip(first_ms - self.median_ms, 0, _MAX_WARM_UP_MS)

    @cached_property
    def measures(self) -> dict[str, Ints]:
        run = self._run
        return {
            "records read": run.task_read_records,
            "bytes read": run.task_read_bytes,
            "records written": run.tasks["shuffle_write_records"] + run.tasks["output_records"],
        }

    @cached_property
    def typical(self) -> dict[str, Floats]:
        return {name: self._median(values) for name, values in self.measures.items()}

    @cached_property
    def ratios(self) -> dict[str, Floats]:
        return {name: values / np.maximum(self.typical[name], 1) for name, values in self.measures.items()}

    @cached_property
    def has_large_input(self) -> Mask:
        """The tasks whose data would explain their time."""
        needed = np.maximum(_MIN_DATA_RATIO, (self.work_ms / np.maximum(self.median_ms, 1)) ** _DATA_EXPONENT)
        large: Mask = self._run.task_is_eligible & (np.maximum.reduce(list(self.ratios.values())) >= needed)
        return large

    def slower(self, times: float, by_ms: float) -> Mask:
        """Return the tasks that took so many times what was expected, and at least so much more."""
        return (self.work_ms >= times * self.expected_ms) & (self.work_ms >= self.expected_ms + by_ms)

    def _median(self, values: Ints) -> Floats:
        return self._run.per_task(self._run.by_stage.median(values, self._run.task_is_eligible))
