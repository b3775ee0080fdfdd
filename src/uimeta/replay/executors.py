"""Follows executors, resource profiles and other processes."""

import math
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation

import msgspec
from msgspec.structs import astuple, replace

from uimeta.events.core import ApplicationStart, EnvironmentUpdate, ResourceProfileAdded
from uimeta.events.executors import (
    BlockManagerAdded,
    Exclusion,
    ExecutorAdded,
    ExecutorHeartbeat,
    ExecutorRemoved,
    MiscellaneousProcessAdded,
    Readmission,
    StageExecutorMetrics,
)
from uimeta.model.environment import RESOURCE_PROFILES, ExecutorResource, ResourceProfile
from uimeta.model.executors import DRIVER, EXECUTORS, PROCESSES, Executor, Process, StorageMemory
from uimeta.model.jobs import TaskCounts
from uimeta.model.metrics import NO_METRICS
from uimeta.model.stray_times import StrayTimes
from uimeta.replay.counts import as_long, shown
from uimeta.replay.pending_metrics import PendingMetrics, raise_peaks
from uimeta.replay.tracker import Context, Tracker


class ExecutorsState(msgspec.Struct):
    live: dict[str, Executor] = {}
    # These were removed, but an open stage may still report their peaks.
    dead: dict[str, Executor] = {}
    keys: dict[str, int] = {}
    task_cpus: Decimal = Decimal(1)
    removed_core_ms: int = 0


class ExecutorTracker(Tracker[ExecutorsState]):
    state_type = ExecutorsState

    def __init__(self, context: Context, state: ExecutorsState, pending_metrics: PendingMetrics) -> None:
        super().__init__(context, state)
        self.pending_metrics = pending_metrics

    def on_environment(self, event: EnvironmentUpdate) -> None:
        self.state.task_cpus = _cpus(event.spark_properties.get("spark.task.cpus")) or self.state.task_cpus

    def on_application_start(self, event: ApplicationStart) -> None:
        if event.driver_logs is not None and (driver := self.state.live.get(DRIVER)):
            driver.logs = self._redacted(event.driver_logs)
            driver.attributes = self._redacted(event.driver_attributes or {})

    def on_resource_profile(self, event: ResourceProfileAdded) -> None:
        text = self.context.redactor.text
        executor_resources = {
            name: ExecutorResource(
                request.resource_name, request.amount, text(request.discovery_script), request.vendor
            )
            for name, request in event.executor_resource_requests.items()
        }
        task_resources = {name: request.amount for name, request in event.task_resource_requests.items()}
        self.sink.put(RESOURCE_PROFILES, event.id, ResourceProfile(event.id, executor_resources, task_resources))

    def on_added(self, event: ExecutorAdded) -> None:
        info = event.executor_info
        profile = self.sink.get(RESOURCE_PROFILES, info.resource_profile_id)
        task_cpus = _cpus(profile.task_resources.get("cpus") if profile else None) or self.state.task_cpus
        executor = self._live(event.executor_id, event.time_ms)
        executor.host = info.host
        executor.cores = info.total_cores
        executor.max_tasks = as_long(int(info.total_cores / task_cpus))
        executor.resource_profile_id = info.resource_profile_id
        executor.resources = {name: resource.addresses for name, resource in info.resources.items()}
        executor.logs = self._redacted(info.log_urls)
        executor.attributes = self._redacted(info.attributes)

    def on_block_manager(self, event: BlockManagerAdded) -> None:
        executor = self._live(event.manager.executor_id, event.time_ms)
        executor.host_port = event.manager.host_port
        executor.max_memory_bytes = event.maximum_memory
        if event.maximum_onheap_memory is not None:
            executor.storage_memory = StorageMemory(event.maximum_onheap_memory, event.maximum_offheap_memory)

    def on_removed(self, event: ExecutorRemoved) -> None:
        if executor := self.state.live.pop(event.executor_id, None):
            executor.remove_ms = event.time_ms
            executor.remove_reason = self.context.redact(event.removed_reason)
            core_ms = _core_ms(executor, executor.add_ms, event.time_ms)
            self.state.removed_core_ms = as_long(self.state.removed_core_ms + core_ms)
            self._write(executor)
            self.state.dead[executor.id] = executor

    def on_exclusion(self, event: Exclusion) -> None:
        for executor in self.named_by(event):
            if event.stage_id is None:
                executor.excluded = not isinstance(event, Readmission)
            else:
                executor.excluded_in_stages = sorted({*executor.excluded_in_stages, event.stage_id})

    def on_stage_peaks(self, event: StageExecutorMetrics) -> None:
        peaks = astuple(event.executor_metrics)
        if executor := self.state.live.get(event.executor_id):
            raise_peaks(executor, peaks)
        elif (executor := self.state.dead.get(event.executor_id)) and raise_peaks(executor, peaks):
            self._write(executor)

    def on_heartbeat(self, event: ExecutorHeartbeat) -> None:
        if executor := self.state.live.get(event.executor_id):
            for peaks in event.peaks:
                raise_peaks(executor, astuple(peaks.executor_metrics))

    def on_process(self, event: MiscellaneousProcessAdded) -> None:
        processes = {process.id: process for process in self.sink.get(PROCESSES) or []}
        add_ms = processes[event.process_id].add_ms if event.process_id in processes else event.time_ms
        info = event.info
        logs = self._redacted(info.log_url_info)
        processes[event.process_id] = Process(event.process_id, info.host_port, info.cores, add_ms, logs)
        self.sink.put(PROCESSES, 0, list(processes.values()))

    def named_by(self, event: Exclusion) -> list[Executor]:
        if event.executor_id is not None:
            return [executor] if (executor := self.state.live.get(event.executor_id)) else []
        return [
            executor
            for executor in self.state.live.values()
            if executor.id != DRIVER and executor.host_name == event.host_id
        ]

    def readmit_to_stage(self, stage_id: int, executor_ids: Iterable[str]) -> None:
        for executor in filter(None, map(self.state.live.get, executor_ids)):
            executor.excluded_in_stages = [other_id for other_id in executor.excluded_in_stages if other_id != stage_id]

    def forget_dead(self, open_stage_submissions_ms: Iterable[int]) -> None:
        """Forget the removed executors that were gone before every open stage began. There must be a removed one."""
        first_removal_ms, earliest_ms = next(iter(self.state.dead.values())).remove_ms or 0, math.inf
        for submission_ms in open_stage_submissions_ms:
            # A stage that never closes keeps them all, and must not cost a look at each of them every time.
            if submission_ms < first_removal_ms:
                return
            earliest_ms = min(earliest_ms, submission_ms)
        self.state.dead = {
            key: executor for key, executor in self.state.dead.items() if earliest_ms < (executor.remove_ms or 0)
        }

    def core_ms_held(self, until_ms: int, strays: StrayTimes | None) -> int:
        """The core time of all executors so far. It must be asked for after `publish`."""
        if strays is None:
            live = (_core_ms(executor, executor.add_ms, until_ms) for executor in self.state.live.values())
            return as_long(self.state.removed_core_ms + sum(live))
        spans = (
            (executor, strays.beginning(executor.add_ms), strays.ending(executor.remove_ms or until_ms))
            for executor in self.sink.scan(EXECUTORS)
        )
        return as_long(sum(_core_ms(*span) for span in spans))

    def publish(self) -> None:
        for executor in self.state.live.values():
            self._write(executor)

    def _live(self, executor_id: str, add_ms: int) -> Executor:
        if (executor := self.state.live.get(executor_id)) is None:
            executor = Executor(id=executor_id, add_ms=add_ms, tasks=TaskCounts(), metrics=NO_METRICS)
            self.state.live[executor_id] = executor
            self.shared.totals.executors += executor_id != DRIVER and executor_id not in self.state.keys
            self.state.keys.setdefault(executor_id, len(self.state.keys))
        return executor

    def _write(self, executor: Executor) -> None:
        self.pending_metrics.flush([executor])
        row = replace(executor, tasks=shown(executor.tasks), rdd_blocks=max(0, executor.rdd_blocks))
        self.sink.put(EXECUTORS, self.state.keys[executor.id], row)

    def _redacted(self, texts: dict[str, str]) -> dict[str, str]:
        return {name: self.context.redactor.text(text) for name, text in texts.items()}


def _cpus(amount: str | float | None) -> Decimal | None:
    with suppress(InvalidOperation):
        if Decimal("1e-9") <= (cpus := Decimal(str(amount))) < 2**31:
            return cpus
    return None


def _core_ms(executor: Executor, from_ms: int, until_ms: int) -> int:
    return executor.cores * max(0, until_ms - from_ms) if from_ms > 0 else 0
