"""Runs conversions in worker processes, so that no log can block or bring down the process that asks."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from ctypes import c_int64
from dataclasses import dataclass, field
from functools import partial

from uimeta.catalog import Catalog
from uimeta.errors import describe_fault
from uimeta.eventlog import EventLog
from uimeta.extras import hide_pandas
from uimeta.heap import keep_tidy
from uimeta.ingest.convert import Refresh, Report, Status, convert
from uimeta.ingest.decoding import prepare_for_replay
from uimeta.processes import ProcessDied, ProcessPool, WorkerProcess, report_progress, spare_cores, usable_cores
from uimeta.replay.engine import decode
from uimeta.repository.batching import for_each_log, text_bytes
from uimeta.repository.removals import listed_start_ms
from uimeta.settings import Settings
from uimeta.snapshot import SnapshotStore
from uimeta.storage import Store

# After a log with this much text, a worker is replaced, which gives its memory back.
_LARGE_LOG_BYTES = 160 << 20


@dataclass(eq=False)
class ConversionTask:
    """One log's conversion, which is waiting, under way or done."""

    log: EventLog
    report: "Future[Report]" = field(default_factory=Future)
    bytes_read: c_int64 = field(default_factory=c_int64)

    @classmethod
    def ended(cls, log: EventLog, report: Report) -> "ConversionTask":
        task = cls(log)
        task.report.set_result(report)
        return task

    @property
    def fraction_done(self) -> float:
        return 1 if self.report.done() else min(1, self.bytes_read.value / (self.log.size or 1))


class Workers:
    """The conversion processes that all tenants share. Each of the `limit` takes one batch of logs at a time."""

    def __init__(self, limit: int) -> None:
        self.pool = ProcessPool(limit, _prepare)
        self._lock = threading.Lock()
        self._unfinished = 0

    def warm_up(self) -> None:
        """Starts one worker and builds this process's decoders, so that the first log waits for neither."""
        self.pool.warm_up()
        decode(b"")

    def submit(
        self,
        settings: Settings,
        store: Store,
        logs: Sequence[EventLog],
        refresh: Refresh,
        when_done: Callable[[list[Report], WorkerProcess], list[Report]],
    ) -> list[ConversionTask]:
        """Queues a batch of conversions. `when_done` is called on another thread, and returns the tasks' reports."""
        tasks = [ConversionTask(log) for log in logs]

        def run(process: WorkerProcess) -> list[Report]:
            if len(tasks) == 1:
                tasks[0].bytes_read = process.progress
            process.reusable = all(text_bytes(log) < _LARGE_LOG_BYTES for log in logs)
            helpers = max(0, usable_cores() // self._unfinished - 1)
            reports = _convert_in(process, settings, store, logs, refresh, helpers)
            with self._lock:
                self._unfinished -= 1
            return when_done(reports, process)

        with self._lock:
            self._unfinished += 1
        self.pool.submit(run).add_done_callback(partial(_hand_out, tasks))
        return tasks

    def close(self) -> None:
        """Abandons all work. A commit is atomic, so nothing is left half done."""
        self.pool.close()


def _prepare() -> None:
    hide_pandas()
    prepare_for_replay()
    keep_tidy()


def _hand_out(tasks: list[ConversionTask], batch: "Future[list[Report]]") -> None:
    for number, task in enumerate(tasks):
        if batch.cancelled():
            task.report.cancel()
        if not task.report.set_running_or_notify_cancel():
            continue
        if error := batch.exception():
            task.report.set_exception(error)
        else:
            task.report.set_result(batch.result()[number])


def _convert_in(
    process: WorkerProcess, settings: Settings, store: Store, logs: Sequence[EventLog], refresh: Refresh, helpers: int
) -> list[Report]:
    try:
        return process.call(convert_logs, settings, store, logs, refresh, helpers if len(logs) == 1 else 0)
    except ProcessDied:
        if len(logs) == 1:
            return [_death_report(logs[0])]
    except Exception as error:
        return [_fault_report(log, error) for log in logs]
    # Each log gets a try of its own, so that the one which kills a process costs no other its snapshot.
    reports = []
    for log in logs:
        process.restart_if_dead()
        reports += _convert_in(process, settings, store, [log], refresh, 0)
    return reports


def convert_alone(
    settings: Settings, store: Store, log: EventLog, refresh: Refresh, on_progress: Callable[[int], None]
) -> Report:
    """Makes the calling process the worker for one log."""
    prepare_for_replay()
    try:
        return convert_logs(settings, store, [log], refresh, spare_cores(), on_progress)[0]
    except (BrokenProcessPool, MemoryError):
        return _death_report(log)


def convert_logs(
    settings: Settings,
    store: Store,
    logs: Sequence[EventLog],
    refresh: Refresh,
    helpers: int = 0,
    on_progress: Callable[[int], None] = report_progress,
) -> list[Report]:
    """Converts logs in a worker or on an executor. A fault of ours is reported, since only here is its place known."""
    snapshots = SnapshotStore(store, settings.tenant, None, partial(listed_start_ms, Catalog(store, settings.tenant)))

    def report_of(log: EventLog) -> Report:
        try:
            return convert(settings, snapshots, log, refresh=refresh, helpers=helpers, on_progress=on_progress)
        except (BrokenProcessPool, MemoryError):
            raise
        except Exception as error:
            return _fault_report(log, error)

    return for_each_log(report_of, logs, store)


def _death_report(log: EventLog) -> Report:
    return Report(log.url, Status.UNAVAILABLE, f"cannot convert {log.url}: {ProcessDied()}")


def _fault_report(log: EventLog, error: Exception) -> Report:
    return Report(log.url, Status.FAILED, f"cannot convert {log.url}: {describe_fault(error)}")
