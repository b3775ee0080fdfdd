"""An application as columns of tasks and of stages, and what a change to its tasks would do to the clock."""

from functools import cached_property

import numpy as np

from uimeta.columns import Floats, Ints, Mask
from uimeta.insight.capacity import Capacity
from uimeta.insight.diagnosis.groups import Groups
from uimeta.model.stages import ATTEMPTS_PER_STAGE, Stage
from uimeta.views.application import Application
from uimeta.views.plans import PlanOperator, plans_of_stage
from uimeta.views.settings import EffectiveSettings
from uimeta.views.steps import Steps
from uimeta.views.summaries.work_index import rows_of, work_index

# The driver launches a slot's next task a moment before it records the end of the last.
_HANDOVER_MS = 200


class RunColumns:
    """One attempt's tasks and stages as arrays.

    An array whose name starts with `task_` has a value for each row of `tasks`. One that starts with `stage_` has a
    value for each row of `stages`, the stage attempts that ran tasks. `by_stage` reduces the first kind to the second,
    and `per_task` goes the other way. Rules name a stage by its row, not by its id.
    """

    def __init__(self, app: Application) -> None:
        self.app = app
        self.settings = EffectiveSettings.of(app)
        self.duration_ms = app.attempt.duration_ms
        self.capacity = Capacity(app)
        self.work_index = work_index(app)
        tasks, known = app.all_tasks(), self.work_index.stages
        orphans = rows_of(tasks["key"], known["key"]) < 0
        self.tasks = tasks = tasks.take(~orphans) if orphans.any() else tasks
        keys, rows = np.unique(tasks["key"], return_inverse=True)
        self.stages = stages = known.take(rows_of(keys, known["key"]))
        self.stage_ids, self.stage_attempt_ids = np.divmod(keys, ATTEMPTS_PER_STAGE)
        self.by_stage = Groups(rows, len(keys))
        self.task_ms: Ints = np.maximum(tasks["duration_ms"], 0)
        self.task_finish_ms: Ints = tasks["launch_ms"] + self.task_ms

        succeeded = tasks.succeeded
        self.stage_task_counts = self.by_stage.sum(succeeded)
        # These stages can be examined: they completed, and the log has all their tasks.
        self.stage_is_complete: Mask = (stages["complete"] > 0) & (self.stage_task_counts >= stages["num_tasks"])
        # These tasks did those stages' work.
        self.task_is_eligible: Mask = succeeded & self.stage_is_complete[rows]
        self.stage_task_ms = self.by_stage.sum(self.task_ms * self.task_is_eligible)
        # Late tasks of an earlier attempt can complete a later one, so only first attempts prove that events are lost.
        first_complete = (known["complete"] > 0) & (known["key"] % ATTEMPTS_PER_STAGE == 0)
        self.stages_missing_tasks = int((first_complete & (known["started_tasks"] < known["num_tasks"])).sum())
        # Before Spark 3, a job without partitions took an id and left no event.
        job_ids = self.work_index.jobs["id"]
        lacks_jobs = int(job_ids.max(initial=-1)) >= len(job_ids) and self.settings.version >= (3, 0)
        self.is_partial = app.attempt.partial or self.stages_missing_tasks > 0 or lacks_jobs

        self.stage_start_ms = self.by_stage.min(tasks["launch_ms"], np.ones(len(tasks), np.bool_))
        # A stage does not wait for the tasks that it kills.
        completion_ms = np.where(stages["completion_ms"], stages["completion_ms"], np.inf)
        self.stage_end_ms = np.maximum(
            np.minimum(self.by_stage.max(self.task_finish_ms), completion_ms), self.stage_start_ms
        )
        self.stage_span_ms = self.stage_end_ms - self.stage_start_ms
        self.active_stages = Steps.of(self.stage_start_ms, self.stage_end_ms)
        # For this long, at least one stage ran.
        self.busy_ms = float(self.active_stages.lengths_ms[self.active_stages.levels > 0].sum())

        # So many tasks could run at once during each stage. Old logs name no executors, but their tasks tell.
        used = self.by_stage.sum(self.task_ms) / np.maximum(self.stage_span_ms, 1)
        held, self.stage_peak_slots = self.capacity.stage_slots(keys, self.stage_start_ms, self.stage_end_ms)
        self.stage_slots = np.where(held >= 1, held, np.maximum(used, 1))

    def stage(self, row: int) -> Stage:
        return self.work_index.stage(self.stages["key"][row])

    def stage_operators(self, row: int) -> list[PlanOperator]:
        """Return the SQL operators that a stage ran, in the order in which rows flow through them."""
        return [operator for part in plans_of_stage(self.app, self.stage(row)) for operator in part.operators]

    def per_task(self, values: Floats) -> Floats:
        """Return, for each task, the value of its stage."""
        return values[self.by_stage.ids]

    def tasks_of(self, row: int) -> Mask:
        """Return the eligible tasks of one stage."""
        return self.task_is_eligible & np.equal(self.by_stage.ids, row)

    def rows_of(self, stage_ids: list[int]) -> list[int]:
        """Return the rows of those of these stages that are complete."""
        return [self._complete_rows[stage_id] for stage_id in stage_ids if stage_id in self._complete_rows]

    def stage_saving_ms(self, removed_ms: Floats) -> Floats:
        """Return, for each stage, the run time saved if each task were shorter by so much."""
        if not removed_ms.any():
            return np.zeros(len(self.stages))
        left_ms = self.task_ms * (self.task_is_eligible | (removed_ms > 0)) - removed_ms
        shortest_ms = np.maximum(self.by_stage.sum(left_ms) / self.stage_slots, self.by_stage.max(left_ms))
        room_ms = np.maximum(self.stage_span_ms - shortest_ms, 0)
        from_tail_ms = self.stage_share_ms(np.minimum(self.by_stage.max(removed_ms), room_ms))
        return from_tail_ms.clip(np.minimum(self.by_stage.sum(removed_ms) / self.stage_slots, room_ms))

    def stage_share_ms(self, last_ms: Floats) -> Floats:
        """Return each stage's share of its last milliseconds. Stages that run side by side share time equally."""
        return self._share_of_each_stage.area(self.stage_end_ms - last_ms, self.stage_end_ms)

    @cached_property
    def _share_of_each_stage(self) -> Steps:
        return Steps(self.active_stages.times_ms, 1 / np.maximum(self.active_stages.levels, 1))

    @cached_property
    def stage_execution_ids(self) -> Ints:
        """The query of each stage, or -1."""
        return self.work_index.execution_ids(self.stages)

    @cached_property
    def task_is_cold(self) -> Mask:
        """The tasks that began before any had finished on their executor. They load classes and start Python."""
        return self.in_first_wave(Groups.by(self.tasks["executor_id"]))

    def in_first_wave(self, groups: Groups) -> Mask:
        """Return the tasks that began before any of their group had finished."""
        first_finish_ms = groups.min(self.task_finish_ms, np.ones(len(self.tasks), np.bool_))
        return self.tasks["launch_ms"] < first_finish_ms[groups.ids] - _HANDOVER_MS

    @cached_property
    def task_read_bytes(self) -> Ints:
        return self.tasks["input_bytes"] + self.tasks["shuffle_read_bytes"]

    @cached_property
    def task_read_records(self) -> Ints:
        return self.tasks["input_records"] + self.tasks["shuffle_read_records"]

    @cached_property
    def _complete_rows(self) -> dict[int, int]:
        return dict(
            zip(
                self.stage_ids[self.stage_is_complete].tolist(),
                np.flatnonzero(self.stage_is_complete).tolist(),
                strict=True,
            )
        )
