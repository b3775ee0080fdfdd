"""Follows SQL executions."""

from collections.abc import Mapping
from itertools import groupby

import msgspec

from uimeta.events.core import JobEnd
from uimeta.events.executors import ExecutorHeartbeat
from uimeta.events.sql import AdaptiveMetricsUpdate, DriverUpdates, ExecutionEnd, ExecutionStart
from uimeta.model.environment import Skipped
from uimeta.model.jobs import JobStatus
from uimeta.model.scala_order import scala_order
from uimeta.model.sql import EXECUTIONS, METRIC_VALUES, PLANS, Execution, Plan
from uimeta.model.stages import ATTEMPTS_PER_STAGE
from uimeta.model.tasks import RunningTask
from uimeta.replay.batch import LONGS, EventBatch, Result
from uimeta.replay.heartbeats import sql_metrics
from uimeta.replay.plans import metric_types
from uimeta.replay.predecoded import JobStarted, PlanChanged, StageStarted
from uimeta.replay.sql_metrics import StageMetrics, aggregate
from uimeta.replay.tracker import Context, Tracker

_MAX_RESTING = 64
_SUCCEEDED = Result.SUCCEEDED


class OpenExecution(msgspec.Struct):
    row: Execution
    # These are of every plan so far, since tasks that a superseded plan started still report its metrics.
    accumulator_ids: set[int] = set()
    # These are of the latest plan.
    metric_types: dict[int, str] = {}
    driver_updates: list[tuple[int, int]] = []
    # It has gained these since it was opened. The stages are in the order in which its jobs named them.
    job_ids: list[int] = []
    stage_ids: dict[int, None] = {}
    # It stays open until it and each of its jobs have ended.
    ends: int = 0
    # Its metrics stand as they were at its end.
    frozen: bool = False
    reopened: bool = False


class SqlState(msgspec.Struct):
    open: dict[int, OpenExecution] = {}
    # The keys are stage ids, since only the latest attempt counts.
    stages: dict[int, StageMetrics] = {}
    # These give the open executions by job id, and those that still need a stage's metrics by stage id.
    by_job: dict[int, int] = {}
    by_stage: dict[int, set[int]] = {}
    # For each execution whose latest plan cannot be read, this says why.
    unreadable_plans: dict[int, str] = {}


class SqlTracker(Tracker[SqlState]):
    state_type = SqlState

    def __init__(self, context: Context, state: SqlState, running_tasks: Mapping[int, RunningTask]) -> None:
        super().__init__(context, state)
        self._running_tasks = running_tasks
        # These closed early or after a late job. They are not written yet, as thousands of jobs may reopen them.
        self._resting: dict[int, OpenExecution] = {}

    def on_plan(self, event: PlanChanged) -> None:
        execution, text = self._open(event.execution_id), self.context.redactor.text
        execution.accumulator_ids.update(event.accumulator_ids, event.metric_types)
        execution.metric_types = event.metric_types
        self.state.unreadable_plans.pop(event.execution_id, None)
        if event.plan:
            self.context.put_packed(PLANS, event.execution_id, event.plan, lambda plan: plan.redacted(text))
        elif event.problem:
            self.state.unreadable_plans[event.execution_id] = text(event.problem)
            self.sink.put(PLANS, event.execution_id, Plan())

    def on_start(self, event: ExecutionStart) -> None:
        row = self._open(event.execution_id).row
        self.shared.totals.executions += 1
        row.root_id = row.id if event.root_execution_id is None else event.root_execution_id
        row.query_id = event.query_id
        row.description = self.context.redact(event.description)
        row.details = self.context.redact(event.details)
        row.submission_ms = event.time_ms
        configs = {key: value or "" for key, value in (event.modified_configs or {}).items()}
        row.modified_configs = self.context.redactor.properties(configs)

    def on_more_metrics(self, event: AdaptiveMetricsUpdate) -> None:
        self._open(event.execution_id).accumulator_ids |= {metric.accumulator_id for metric in event.sql_plan_metrics}

    def on_driver_updates(self, event: DriverUpdates) -> None:
        if execution := self.state.open.get(event.execution_id):
            execution.driver_updates += [update for update in event.accum_updates if update[1] in LONGS]

    def on_end(self, event: ExecutionEnd) -> None:
        if execution := self.state.open.get(event.execution_id):
            execution.row.completion_ms = event.time_ms
            execution.row.error = self.context.redact(event.error_message)
            self._write_metrics(execution)
            execution.frozen = True
            self._forget_stages_of(execution)
            self._count_end(execution)

    def on_job_start(self, event: JobStarted) -> None:
        if (execution_id := event.execution_id) is None:
            return
        execution = self.state.open.get(execution_id) or self._reopen(execution_id) or self._open(execution_id)
        for stage in event.stages:
            if execution.accumulator_ids:
                self.state.stages[stage.id] = StageMetrics(execution_id, stage.id, 0, stage.num_tasks)
            self.state.by_stage.setdefault(stage.id, set()).add(execution_id)
            execution.stage_ids[stage.id] = None
            execution.row.stage_ids.append(stage.id)
        self.state.by_job[event.job_id] = execution_id
        execution.job_ids.append(event.job_id)
        execution.row.jobs[event.job_id] = JobStatus.RUNNING
        self._close_if_done(execution)

    def on_job_end(self, event: JobEnd) -> None:
        if (execution_id := self.state.by_job.get(event.job_id)) is not None:
            execution = self.state.open[execution_id]
            execution.row.jobs[event.job_id] = JobStatus.SUCCEEDED if event.succeeded else JobStatus.FAILED
            self._count_end(execution)

    def on_stage(self, event: StageStarted) -> None:
        info = event.stage
        if (stage := self.state.stages.get(info.id)) and stage.attempt_id != info.attempt_id:
            self.state.stages[info.id] = StageMetrics(stage.execution_id, info.id, info.attempt_id, stage.num_tasks)

    def follow(self, batch: EventBatch, end_rows: range) -> None:
        """Take the metrics of tasks between whose ends the log has only task events."""
        ends, columns, values = batch.ends, batch.ends.columns, batch.ends.sql_values
        kinds, indices, task_ids = columns.kinds, columns.indices, columns.task_ids
        id_sets, offsets = columns.sql_ids, columns.sql_offsets
        for key, rows in groupby(end_rows, columns.keys.__getitem__):
            stage_id, attempt_id = divmod(key, ATTEMPTS_PER_STAGE)
            if (stage := self.state.stages.get(stage_id)) and stage.attempt_id == attempt_id:
                known_ids, update = self._known_ids(stage), stage.update
                for row in rows:
                    ids, first = ends.sql_ids[id_sets[row]], offsets[row]
                    succeeded = ends.kinds[kinds[row]][-1] is _SUCCEEDED
                    update(indices[row], task_ids[row], succeeded, ids, values[first : first + len(ids)], known_ids)

    def on_heartbeat(self, event: ExecutorHeartbeat) -> None:
        for report in event.tasks:
            stage, task = self.state.stages.get(report.stage_id), self._running_tasks.get(report.task_id)
            if stage and task and stage.attempt_id == report.stage_attempt_id:
                stage.update(task.index, task.task_id, False, *sql_metrics(report), self._known_ids(stage))

    def publish(self) -> None:
        while self._resting:
            self._write_row(self._resting.popitem()[1].row)
        for execution in self.state.open.values():
            self._write_metrics(execution)
            self._write_row(execution.row)

    def skipped_plans(self) -> list[Skipped]:
        return [Skipped(f"the plan of query {key}", why) for key, why in sorted(self.state.unreadable_plans.items())]

    def _known_ids(self, stage: StageMetrics) -> set[int] | None:
        return owner.accumulator_ids if (owner := self.state.open.get(stage.execution_id)) else None

    def _open(self, execution_id: int) -> OpenExecution:
        if (execution := self.state.open.get(execution_id)) is None:
            self._resting.pop(execution_id, None)
            execution = self.state.open[execution_id] = OpenExecution(Execution(execution_id))
        return execution

    def _reopen(self, execution_id: int) -> OpenExecution | None:
        """Open an ended execution again, since a job can start after its end, as when a result is fetched lazily."""
        if resting := self._resting.pop(execution_id, None):
            row, ids, types, frozen = resting.row, resting.accumulator_ids, resting.metric_types, resting.frozen
        elif stored := self.sink.get(EXECUTIONS, execution_id):
            row, types = stored, metric_types(self.sink.get(PLANS, execution_id))
            ids, frozen = set(types), self.sink.get(METRIC_VALUES, execution_id) is not None
        else:
            return None
        # Spark forgets the error here, and judges the execution by its jobs from then on.
        row.error = None
        execution = OpenExecution(row, ids, types, ends=len(row.jobs) + 1, frozen=frozen, reopened=True)
        return self.state.open.setdefault(execution_id, execution)

    def _count_end(self, execution: OpenExecution) -> None:
        execution.ends += 1
        self._close_if_done(execution)

    def _close_if_done(self, execution: OpenExecution) -> None:
        row = execution.row
        if execution.ends <= len(row.jobs):
            return
        # A doubled job end can close an execution before its own end, and Spark then has no metrics for it.
        if not execution.frozen:
            self.sink.delete(METRIC_VALUES, row.id)
        self._forget_stages_of(execution)
        for job_id in execution.job_ids:
            if self.state.by_job.get(job_id) == row.id:
                del self.state.by_job[job_id]
        del self.state.open[row.id]
        if execution.frozen and not execution.reopened:
            self._write_row(row)
            return
        self._resting[row.id] = execution
        if len(self._resting) > _MAX_RESTING:
            self._write_row(self._resting.pop(next(iter(self._resting))).row)

    def _forget_stages_of(self, execution: OpenExecution) -> None:
        for stage_id in execution.stage_ids:
            users = self.state.by_stage[stage_id]
            users.discard(execution.row.id)
            if not users:
                del self.state.by_stage[stage_id]
                self.state.stages.pop(stage_id, None)
        execution.stage_ids = {}

    def _write_row(self, row: Execution) -> None:
        row.stage_ids = sorted(set(row.stage_ids))
        self.sink.put(EXECUTIONS, row.id, row)

    def _write_metrics(self, execution: OpenExecution) -> None:
        if not execution.frozen:
            # Where stages tie for a metric's maximum, Spark names the first in this order.
            stages = filter(None, map(self.state.stages.get, scala_order(execution.stage_ids)))
            values = aggregate(execution.metric_types, stages, execution.driver_updates)
            self.sink.put(METRIC_VALUES, execution.row.id, values)
