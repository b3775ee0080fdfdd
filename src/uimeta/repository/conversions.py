"""One tenant's conversions: those under way, and what came of the recent ones."""

import logging
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import TypeVar

from cachetools import TTLCache

from uimeta.errors import UimetaError
from uimeta.eventlog import EventLog
from uimeta.ingest.convert import Refresh, Report, Status, convert, report_of
from uimeta.repository.errors import Converting
from uimeta.repository.publishing import Publisher, Runner, run_here
from uimeta.repository.workers import ConversionTask, Workers, convert_alone
from uimeta.settings import Settings
from uimeta.snapshot import Head, SnapshotStore

T = TypeVar("T")

# A listing of an application's snapshots, or the result of a conversion, is taken to be current for this long.
FRESH_SECONDS = 0.5
# A log that changed nothing is left alone only this long. A failure can have a cause that passes, such as a full disk.
_NO_EFFECT_SECONDS = 600
_REMEMBERED = 10_000

logger = logging.getLogger(__name__)

# This holds the conversions that the current question has waited for, by their logs' keys.
_awaited: ContextVar[Mapping[str, ConversionTask]] = ContextVar("awaited", default=MappingProxyType({}))


class Conversions:
    """Converts and publishes logs, in `workers` if there are any. Thread-safe."""

    def __init__(
        self, settings: Settings, snapshots: SnapshotStore, publisher: Publisher, workers: Workers | None
    ) -> None:
        self.workers = workers
        # A follower in this process keeps the logs with these keys current.
        self.followed: set[str] = set()
        self._settings = settings
        self._snapshots = snapshots
        self._publisher = publisher
        self._lock = threading.Lock()
        self._tasks: dict[str, ConversionTask] = {}
        # Only the tasks with these keys count towards the limit, which a backlog's batches would otherwise fill.
        self._asked_for: set[str] = set()
        self._heads: TTLCache[Hashable, list[Head]] = TTLCache(_REMEMBERED, FRESH_SECONDS)
        self._just_ended: TTLCache[Hashable, ConversionTask] = TTLCache(_REMEMBERED, FRESH_SECONDS)
        # The logs with these keys and fingerprints would fail again, or have nothing to add to their snapshot.
        self._without_effect: TTLCache[Hashable, Report] = TTLCache(_REMEMBERED, _NO_EFFECT_SECONDS)

    def start(self, log: EventLog, refresh: Refresh = Refresh.REPLAY) -> ConversionTask:
        """Starts to bring a log's snapshot and rows up to date, once however many ask.

        Without workers, the task is done when this returns.
        """
        if self.workers is None:
            report = convert(self._settings, self._snapshots, log, refresh=refresh)
            return ConversionTask.ended(log, self._finish([log], [report], run_here)[0])
        with self._lock:
            self._asked_for.add(log.key)
            return self._submit([log], refresh)[0]

    def convert_alone(self, log: EventLog, refresh: Refresh, on_progress: Callable[[int], None]) -> Report:
        """Converts and publishes a log with every core, in a process that has nothing else to do."""
        report = convert_alone(self._settings, self._snapshots.store, log, refresh, on_progress)
        return self._finish([log], [report], run_here)[0]

    def start_batch(self, logs: Sequence[EventLog], refresh: Refresh) -> list[ConversionTask]:
        """Does as `start` does for some logs of a backlog, which one worker converts and which are published as one."""
        with self._lock:
            return self._submit(logs, refresh)

    def _submit(self, logs: Sequence[EventLog], refresh: Refresh) -> list[ConversionTask]:
        assert self.workers
        if new := [log for log in logs if log.key not in self._tasks]:
            tasks = self.workers.submit(
                self._settings,
                self._snapshots.store,
                new,
                refresh,
                lambda reports, process: self._finish(new, reports, process.start),
            )
            self._tasks |= {task.log.key: task for task in tasks}
        return [self._tasks[log.key] for log in logs]

    def would_exceed(self, max_tasks: int, log: EventLog) -> bool:
        return len(self._asked_for) >= max_tasks and log.key not in self._tasks

    def awaited_report(self, log: EventLog) -> Report | None:
        """The report of the conversion that the current question has waited for, and whose snapshot it has seen."""
        task = _awaited.get().get(log.key)
        return task.report.result() if task else None

    def just_ended(self, log: EventLog) -> ConversionTask | None:
        """A conversion that is too recent to repeat. It may have ended after the current question listed the heads."""
        with self._lock:
            return self._just_ended.get(log.key)

    def report_without_effect(self, log: EventLog) -> Report | None:
        """The report of a recent try at this very log, if that failed or was skipped."""
        with self._lock:
            return self._without_effect.get((log.key, log.fingerprint))

    def recent_failure(self, log: EventLog) -> Report | None:
        """The report of a recent try at this very log, if no snapshot could be made of it."""
        report = self.report_without_effect(log)
        return report if report and report.status is Status.FAILED and not report.entry else None

    def heads(self, app_id: str) -> list[Head]:
        """The heads of an application's attempts, from a listing that is newer than any conversion here."""
        with self._lock:
            cache = self._heads
            heads = cache.get(app_id)
        if heads is None and (heads := self._snapshots.heads(app_id)):
            with self._lock:
                cache[app_id] = heads
        return heads or []

    def forget_heads(self) -> None:
        """Replaces the cache, so that a listing which is under way is forgotten too."""
        self._heads = TTLCache(_REMEMBERED, FRESH_SECONDS)

    def _finish(self, logs: Sequence[EventLog], reports: list[Report], run: Runner) -> list[Report]:
        reports = self._publish(list(zip(logs, reports, strict=True)), run)
        self.forget_heads()
        with self._lock:
            for log, report in zip(logs, reports, strict=True):
                self._tasks.pop(log.key, None)
                self._asked_for.discard(log.key)
                self._just_ended[log.key] = ConversionTask.ended(log, report)
                if report.status in (Status.FAILED, Status.CONFLICT, Status.SKIPPED):
                    self._without_effect[log.key, log.fingerprint] = report
        for report in reports:
            if report.message:
                logger.info("%s", report.message)
        return reports

    def _publish(self, results: list[tuple[EventLog, Report]], run: Runner) -> list[Report]:
        """Publishes the conversions and returns their reports, in which a row that is missing is an error."""
        try:
            self._publisher.publish_converted(results, run)
        except UimetaError as error:
            if len(results) == 1:
                return [report_of(report.url, error) for _, report in results]
            # The trouble may be one run's alone, such as an outcome report that cannot be read.
            return [self._publish([result], run)[0] for result in results]
        return [report for _, report in results]


@contextmanager
def having_awaited(tasks: list[ConversionTask]) -> Iterator[None]:
    """Makes these finished tasks count as current while a question is asked again after `Converting`.

    Otherwise a question about a growing log in a slow store would find it stale every time, and never be answered.
    """
    token = _awaited.set({task.log.key: task for task in tasks})
    try:
        yield
    finally:
        _awaited.reset(token)


def waiting_for_conversions(work: Callable[[], T]) -> T:
    """Returns the result of work that uses a reader. The work is done again after each conversion that it needs."""
    awaited: list[ConversionTask] = []
    while True:
        try:
            with having_awaited(awaited):
                return work()
        except Converting as converting:
            wait([task.report for task in converting.tasks])
            awaited += converting.tasks
