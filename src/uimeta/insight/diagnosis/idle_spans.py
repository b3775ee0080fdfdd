"""The spans of time in which an executor ran no task, and how much of them dynamic allocation would save."""

from collections.abc import Mapping

import numpy as np

from uimeta.columns import Mask
from uimeta.insight.diagnosis.groups import Groups
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.views.settings import EffectiveSettings
from uimeta.views.steps import Steps

# By default, dynamic allocation releases an executor that has been idle for so long.
IDLE_TIMEOUT_MS = 60_000


class IdleSpans:
    """All executors' spans of idleness. Each array has a value for each span."""

    def __init__(self, run: RunColumns) -> None:
        capacity = run.capacity
        positions = {executor.id: position for position, executor in enumerate(capacity.executors)}
        owners = np.array([positions.get(label, -1) for label in run.tasks.table.labels["executor_id"]], np.int64)
        owners = owners[run.tasks["executor_id"]]
        known, everyone = owners >= 0, np.arange(len(capacity.executors))
        # Executors' lives are laid end to end on one clock, each with an instant of work at its two ends.
        origin_ms, lives_ms = capacity.added_ms.min(), (capacity.added_ms, capacity.removed_ms)
        lap_ms = max(capacity.removed_ms.max(), run.task_finish_ms.max(initial=0)) - origin_ms + 1
        shifts_ms = np.concatenate([everyone, everyone, owners[known]]) * lap_ms - origin_ms
        starts_ms = np.concatenate([*lives_ms, np.maximum(run.tasks["launch_ms"][known], origin_ms)])
        ends_ms = np.concatenate([*lives_ms, np.maximum(run.task_finish_ms[known], origin_ms)])
        work = Steps.of(starts_ms + shifts_ms, ends_ms + shifts_ms)
        owner = np.clip(work.times_ms // lap_ms, 0, len(everyone) - 1).astype(np.int64)
        clock_ms = work.times_ms - owner * lap_ms + origin_ms
        is_idle = (work.levels < 0.5) & (capacity.added_ms[owner] <= clock_ms) & (clock_ms < capacity.removed_ms[owner])
        owner, clock_ms = owner[is_idle], clock_ms[is_idle]

        def after_one_of(tasks: Mask) -> Mask:
            first_ms = Groups(owners, len(everyone)).min(run.task_finish_ms, tasks & known)
            later: Mask = first_ms[owner] <= clock_ms
            return later

        self._lengths_ms = work.lengths_ms[is_idle]
        self._cores = np.array([executor.cores for executor in capacity.executors])[owner]
        self._holds_shuffle = after_one_of(run.tasks["shuffle_write_bytes"] > 0)
        self._holds_cache = after_one_of(run.stages["has_persisted_rdd"][run.by_stage.ids] > 0)
        self.longest_ms = float(self._lengths_ms.max(initial=0))

    def released_core_ms(self, settings: EffectiveSettings, changes: Mapping[str, str]) -> float:
        """Return the core time that these changes of settings would save. Advice in words gets the default timeout."""
        timeouts_ms = np.full(len(self._lengths_ms), float(IDLE_TIMEOUT_MS))
        if changes:
            after = settings.with_values(changes)
            holders = {
                "shuffleTracking.timeout": self._holds_shuffle & after.tracks_shuffles,
                "cachedExecutorIdleTimeout": self._holds_cache,
            }
            for name, holds in holders.items():
                timeout_ms = after.amount(f"spark.dynamicAllocation.{name}")
                timeouts_ms[holds] = np.maximum(timeouts_ms[holds], np.inf if timeout_ms is None else timeout_ms)
        return float(np.maximum(self._lengths_ms - timeouts_ms, 0) @ self._cores)
