"""The executors, cores and task slots that an application held over time."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from uimeta.columns import Floats, Ints
from uimeta.model.executors import Executor
from uimeta.model.metrics import EXECUTOR_METRICS
from uimeta.model.stages import STAGES
from uimeta.views.application import Application
from uimeta.views.settings import EffectiveSettings
from uimeta.views.steps import Steps
from uimeta.views.tasks import Tasks

_TASK_RESOURCE = re.compile(r"spark\.task\.resource\.(.+)\.amount")


class Capacity:
    """What an application could run at each moment. Diagnosis, comparison and sizing all ask this."""

    def __init__(self, app: Application) -> None:
        self._app, self._settings = app, EffectiveSettings.of(app)
        self._needs = _task_needs(app, self._settings)
        # These are the executors that could run tasks. The next three arrays have a value for each of them.
        self.executors = executors = [executor for executor in app.executors() if executor.cores > 0]
        self.added_ms = np.array([executor.add_ms for executor in executors], np.float64)
        self.removed_ms = np.array([executor.remove_ms or app.end_ms for executor in executors], np.float64)
        self.executor_slots = np.array([self._fit(each, each.resource_profile_id) for each in executors], np.int64)

        self.slots = Steps.of(self.added_ms, self.removed_ms, self.executor_slots)
        self.cores = Steps.of(self.added_ms, self.removed_ms, np.array([executor.cores for executor in executors]))
        self.peak_slots = int(self.slots.levels.max())
        self.slot_ms = float(self.slots.levels @ self.slots.lengths_ms)
        self.core_ms = float(self.cores.levels @ self.cores.lengths_ms)
        self.first_ms = min((executor.add_ms for executor in executors), default=app.attempt.start_ms)

        # In local mode the driver runs the tasks, and what can be varied is its number of threads.
        self.is_local = [executor.id for executor in executors] == ["driver"]
        # With resource profiles, some stages need other slots than the rest.
        self.has_profiles = len(self._needs) > 1 or any(executor.resource_profile_id for executor in executors)
        sizes = Counter(zip((executor.cores for executor in executors), self.executor_slots.tolist(), strict=True))
        self.is_mixed = len(sizes) > 1
        cores, slots = sizes.most_common(1)[0][0] if sizes else (1, 1)
        # This is the size of the commonest executor, or of one thread in local mode.
        self.usual_cores, self.usual_slots = (max(cores // slots, 1), 1) if self.is_local else (cores, slots)

    @cached_property
    def peak_executors(self) -> int:
        return int(Steps.of(self.added_ms, self.removed_ms).levels.max())

    def peaks(self, metric: str) -> list[int]:
        """Return each sampled executor's peak of one of `EXECUTOR_METRICS`, or one zero if none was sampled."""
        position = EXECUTOR_METRICS.index(metric)
        return [executor.peaks[position] for executor in self.executors if executor.peaks] or [0]

    def used_heap_bytes(self, tasks: Tasks, settings: EffectiveSettings) -> float:
        """Return the most heap that an executor is known to have needed.

        The heap is only sampled, but what tasks and caches took of it is counted, and has to fit into Spark's part.
        """
        task_bytes = 0 if settings.off_heap_bytes else int(tasks["peak_execution_bytes"].max(initial=0))
        managed_bytes = max(*self.peaks("OnHeapUnifiedMemory"), task_bytes * self.usual_slots)
        return max(*self.peaks("JVMHeapMemory"), managed_bytes / settings.managed_fraction)

    def mean_slots(self, starts_ms: ArrayLike, ends_ms: ArrayLike) -> Floats:
        """Return, for each span of time, the slots that were held on average."""
        return _mean(self.slots, starts_ms, ends_ms)

    def stage_slots(self, keys: Ints, starts_ms: Floats, ends_ms: Floats) -> tuple[Floats, Floats]:
        """Return, for each stage, the slots for its tasks: their mean while it ran, and the most at any time."""
        means, peaks = self.mean_slots(starts_ms, ends_ms), np.full(len(keys), float(self.peak_slots))
        if self.has_profiles:
            profile_of = {stage.key: stage.resource_profile_id for stage in self._app.source.scan(STAGES)}
            profile_ids = np.array([profile_of[key] for key in keys.tolist()])
            for profile_id in set(profile_ids.tolist()):
                own, slots = profile_ids == profile_id, self._slots_for(profile_id)
                means[own], peaks[own] = _mean(slots, starts_ms[own], ends_ms[own]), slots.levels.max()
        return means, peaks

    def _slots_for(self, profile_id: int) -> Steps:
        """Return the slots for the tasks of a profile. One without executors of its own uses the default ones."""
        host_id = profile_id if any(each.resource_profile_id == profile_id for each in self.executors) else 0
        slots = [self._fit(each, profile_id) * (each.resource_profile_id == host_id) for each in self.executors]
        return Steps.of(self.added_ms, self.removed_ms, np.array(slots))

    def _fit(self, executor: Executor, profile_id: int) -> int:
        """Return how many tasks of a profile fit on an executor. The scarcest resource decides, such as its GPUs."""
        needs = self._needs.get(profile_id, self._needs[0])
        is_guest = profile_id != executor.resource_profile_id and needs.get("cpus", 0) >= 1
        limits = [int(executor.cores // needs["cpus"]) if is_guest else executor.max_tasks]
        for name, need in needs.items():
            units = len(executor.resources.get(name, ()))
            if not units and not self._settings.is_local and not executor.resource_profile_id:
                units = int(self._settings.number(f"spark.executor.resource.{name}.amount"))
            if units and name != "cpus" and 1e-9 < need < 2**31:
                # A task cannot take its fraction from two GPUs.
                limits.append(units * int(1 / need) if need < 1 else int(units / need))
        return max(min(limits), 1)


def _task_needs(app: Application, settings: EffectiveSettings) -> dict[int, Mapping[str, float]]:
    """Return what a task needs, by the id of its resource profile. Before Spark 3.1 only the settings say so."""
    names = (match[1] for key in settings.values if (match := _TASK_RESOURCE.fullmatch(key)))
    default = {name: settings.number(f"spark.task.resource.{name}.amount") for name in names}
    return {0: default, **{profile.id: profile.task_resources for profile in app.resource_profiles()}}


def _mean(slots: Steps, starts_ms: ArrayLike, ends_ms: ArrayLike) -> Floats:
    starts = np.asarray(starts_ms, np.float64)
    return slots.mean(starts, np.maximum(np.asarray(ends_ms, np.float64), starts + 1))
