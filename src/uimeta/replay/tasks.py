"""The ordered pass over tasks: it attributes each to its stage, jobs and executor."""

from collections import defaultdict

import msgspec
from msgspec.structs import replace

from uimeta.events.executors import ExecutorHeartbeat
from uimeta.model.executors import Executor
from uimeta.model.jobs import Job, TaskCounts
from uimeta.model.metrics import NO_METRICS
from uimeta.model.stages import STAGE_EXECUTORS, STAGES, Stage, StageExecutor, StageStatus
from uimeta.model.tasks import RUNNING_TASKS, RunningTask
from uimeta.replay.batch import TASK_START, EventBatch, Result
from uimeta.replay.counts import as_long, count_ends, count_starts
from uimeta.replay.heartbeats import task_metrics
from uimeta.replay.indices import add_all, indices_of
from uimeta.replay.pending_metrics import plus
from uimeta.replay.stages import OpenStage, StageTracker
from uimeta.replay.task_table import TaskTableWriter
from uimeta.replay.tracker import Context, Tracker

_ENDED = (StageStatus.COMPLETE, StageStatus.FAILED)
_ACTIVE = StageStatus.ACTIVE

# Launch times are gathered by the code of their place.
_Starts = defaultdict[int, list[int]]
# Rows are gathered by the code of their kind, and whether the start was seen.
_Ends = dict[tuple[int, bool], list[int]]


class TasksState(msgspec.Struct):
    running: dict[int, RunningTask] = {}
    # Running tasks were last published under these stage keys.
    published_keys: set[int] = set()


class TaskTracker(Tracker[TasksState]):
    state_type = TasksState

    def __init__(self, context: Context, state: TasksState, stages: StageTracker) -> None:
        super().__init__(context, state)
        self.stages = stages
        self.pending_metrics = stages.pending_metrics
        self._open_stages = stages.state.open
        self._jobs = stages.jobs.state.jobs
        self._executors = stages.executors.state.live
        # Only these rows of the batch, whose start was seen, enter the task table.
        self._rows: list[int] = []
        self._batch = EventBatch()
        self._table = TaskTableWriter(context)

    def begin(self, batch: EventBatch) -> None:
        self._batch, self.pending_metrics.numbers = batch, batch.ends.numbers

    def follow(self, steps: bytearray, first_start: int, end_rows: range) -> None:
        """Follow task events between which the log has no other. `steps` is their part of the batch's `order`."""
        all_starts, all_ends, running = self._batch.starts.columns, self._batch.ends.columns, self.state.running
        start_ids, launches_ms, places = all_starts.task_ids, all_starts.launches_ms, all_starts.places
        end_ids, finishes_ms, kinds = all_ends.task_ids, all_ends.finishes_ms, all_ends.kinds
        start, row = first_start, end_rows.start
        # Most tasks end within these steps. Until then, the row of its start stands for a task.
        just_started: dict[int, int] = {}
        times_ms: list[int] = []
        # While a stage is active, the order of its task events changes nothing, so like ones are counted together.
        starts: _Starts = defaultdict(list)
        ends: _Ends = {}
        for step in steps:
            if step == TASK_START:
                just_started[start_ids[start]] = start
                times_ms.append(launch_ms := launches_ms[start])
                starts[places[start]].append(launch_ms)
                start += 1
                continue
            task_id = end_ids[row]
            if started := (running.pop(task_id, None) is not None) | (just_started.pop(task_id, None) is not None):
                times_ms.append(finishes_ms[row])
                self._rows.append(row)
            else:
                # A resubmitted task ends a second time, with the time of its first end.
                self.shared.follow_times(times_ms)
                self.shared.advance_time(finishes_ms[row])
                times_ms.clear()
            if (rows := ends.get(group := (kinds[row], started))) is not None:
                rows.append(row)
            else:
                ends[group] = [row]
                # This end could close its stage.
                if (stage := self._open_stages.get(all_ends.keys[row])) and stage.row.status is not _ACTIVE:
                    self._count(starts, ends)
            row += 1
        self.shared.follow_times(times_ms)
        for task_id, start in just_started.items():
            running[task_id] = self._batch.starts.running_task(start)
        self._count(starts, ends)

    def on_heartbeat(self, event: ExecutorHeartbeat) -> None:
        for report in event.tasks:
            if task := self.state.running.get(report.task_id):
                self.state.running[report.task_id] = replace(task, metrics=task_metrics(report))

    def _count(self, starts: _Starts, ends: _Ends) -> None:
        """Count the tasks that have gathered, and forget them."""
        places, kinds = self._batch.starts.places, self._batch.ends.kinds
        for code, launches_ms in starts.items():
            key, speculative, executor_id, _, locality = places[code]
            self._count_starts(key, executor_id, speculative, locality, launches_ms)
        for (code, started), rows in ends.items():
            self._count_ends(*kinds[code], started, rows)
        starts.clear()
        ends.clear()

    def _count_starts(
        self, key: int, executor_id: str, speculative: bool, locality: str, launches_ms: list[int]
    ) -> None:
        count, first_ms = len(launches_ms), min(launches_ms)
        if executor := self._executors.get(executor_id):
            count_starts(executor.tasks, count)
        if (stage := self._open_stages.get(key)) is None:
            return
        row = stage.row
        count_starts(row.tasks, count)
        if speculative:
            count_starts(stage.speculative, count)
        if row.first_launch_ms is None or first_ms < row.first_launch_ms:
            row.first_launch_ms = first_ms
        row.localities[locality] = row.localities.get(locality, 0) + count
        stage.active_by_executor[executor_id] = stage.active_by_executor.get(executor_id, 0) + count
        for serial in stage.jobs:
            count_starts(self._jobs[serial].row.tasks, count)

    def _count_ends(
        self, key: int, executor_id: str, speculative: bool, result: Result, started: bool, rows: list[int]
    ) -> None:
        resubmitted = result is Result.RESUBMITTED
        task_ms = 0 if resubmitted else sum(map(self._batch.ends.columns.durations_ms.__getitem__, rows))
        self.shared.partial |= not (started or resubmitted)
        self.shared.totals.failed_tasks += len(rows) if started and result is Result.FAILED else 0
        if executor := self._executors.get(executor_id):
            self._add_tasks(executor, result, rows, task_ms, with_metrics=not resubmitted)
        if (stage := self._open_stages.get(key)) is None:
            return
        self._add_tasks(stage.executor(executor_id), result, rows, task_ms, with_metrics=started)
        active = stage.active_by_executor.get(executor_id, 0) - (0 if resubmitted else len(rows))
        stage.active_by_executor[executor_id] = active
        if active == 0:
            self.stages.show_executor(stage, executor_id)
        if speculative:
            count_ends(stage.speculative, result, len(rows))
        self._count_results(stage, result, rows)

    def _add_tasks(
        self, owner: Executor | StageExecutor, result: Result, rows: list[int], task_ms: int, with_metrics: bool
    ) -> None:
        count_ends(owner.tasks, result, len(rows))
        owner.task_ms = as_long(owner.task_ms + task_ms)
        if with_metrics:
            self.pending_metrics.rows[owner] += rows
        else:
            self.pending_metrics.count_peaks_only(owner, rows)

    def _count_results(self, stage: OpenStage, result: Result, rows: list[int]) -> None:
        ends, jobs = self._batch.ends, [self._jobs[serial] for serial in stage.jobs]
        owners: list[Stage | Job] = [stage.row, *[job.row for job in jobs]]
        for owner in owners:
            count_ends(owner.tasks, result, len(rows))
            for row in rows if result is Result.KILLED else ():
                reason = self.context.redactor.text(ends.error(row))
                owner.kill_reasons[reason] = owner.kill_reasons.get(reason, 0) + 1
        if result is Result.SUCCEEDED:
            indices = indices_of(map(ends.columns.indices.__getitem__, rows))
            add_all(stage.succeeded, indices)
            for job in jobs:
                add_all(job.succeeded.setdefault(stage.row.id, {}), indices)
        if stage.row.tasks.active == 0 and stage.row.status in _ENDED:
            # This is the only thing that moves the counts of a job that has ended.
            for job in jobs:
                self.stages.jobs.write(job)
            self.stages.close(stage)

    def finish(self) -> None:
        """Write the tasks that ended in this batch, once they have been counted."""
        batch, self._batch = self._batch, EventBatch()
        self.pending_metrics.carry()
        self.stages.jobs.forget_all_but(serial for stage in self._open_stages.values() for serial in stage.jobs)
        if rows := self._rows:
            self._rows = []
            self._table.add(batch.ends, rows)

    def publish(self) -> None:
        self._table.flush()
        by_stage = defaultdict(list)
        for task in self.state.running.values():
            by_stage[task.key].append(task)
        for key in self.state.published_keys - by_stage.keys():
            self.sink.delete(RUNNING_TASKS, key)
        for key, tasks in by_stage.items():
            self.sink.put(RUNNING_TASKS, key, tasks)
            if key in self._open_stages and any(task.metrics for task in tasks):
                self._add_running_metrics(key, tasks)
        self.state.published_keys = set(by_stage)

    def _add_running_metrics(self, key: int, tasks: list[RunningTask]) -> None:
        """Add what heartbeats have reported to the rows that `StageTracker` has just published."""
        stage, summaries = self.sink.get(STAGES, key), self.sink.get(STAGE_EXECUTORS, key) or {}
        assert stage is not None
        for task in tasks:
            if task.metrics:
                stage.metrics = plus(stage.metrics, task.metrics)
                summary = summaries.setdefault(task.executor_id, StageExecutor(TaskCounts(), NO_METRICS))
                summary.metrics = plus(summary.metrics, task.metrics)
        self.sink.put(STAGES, key, stage)
        self.sink.put(STAGE_EXECUTORS, key, summaries)
