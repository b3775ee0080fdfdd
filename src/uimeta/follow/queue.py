"""The queue of finished logs on their way to the conversion workers."""

import heapq
import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial

from uimeta.errors import describe_error
from uimeta.eventlog import EventLog
from uimeta.eventlog.polling import RETRY_SECONDS
from uimeta.ingest.convert import Refresh, Report, Status
from uimeta.repository import Repository
from uimeta.repository.batching import BatchLimits
from uimeta.repository.previews import start_previews

_LARGE_LOG_BYTES = 8 << 20
_MAX_RETRY_SECONDS = 600.0
# Fewer logs than this are converted so soon that previews would gain nothing.
_MIN_BACKLOG_LOGS = 50
# Whoever opens a log waits for a batch to end, so one takes only a fraction of a second.
_CONVERSION_BATCH = BatchLimits(16, 8 << 20)
_PREVIEW_BATCH = BatchLimits(256, math.inf)


class _Step(IntEnum):
    """What a log waits for, the most urgent first. The last three are a backlog's."""

    CONVERT = 0
    PREVIEW = 1
    CONVERT_UNLISTED = 2
    CONVERT_LISTED = 3


@dataclass(order=True)
class _Waiting:
    step: _Step
    # The newest comes first.
    rank: int
    repository: Repository = field(compare=False)
    log: EventLog = field(compare=False)
    failures: int = field(compare=False, default=0)

    @property
    def is_large(self) -> bool:
        return self.step is not _Step.PREVIEW and self.log.size > _LARGE_LOG_BYTES


def is_backlog(logs: Sequence[EventLog]) -> bool:
    """Whether these logs take so long to convert that their runs are listed first."""
    return len(logs) >= _MIN_BACKLOG_LOGS or sum(log.size > _LARGE_LOG_BYTES for log in logs) > 1


class ConversionQueue:
    """Converts the newest log first. Large logs leave a worker free for small ones, and store failures are retried."""

    def __init__(self, at_once: int, when_done: Callable[[Repository, EventLog, Report], None]) -> None:
        self._at_once = at_once
        self._when_done = when_done
        self._changed = threading.Condition()
        # The logs of one heap can share a batch: they have the same repository and step, and are all large or not.
        self._heaps: dict[tuple[Repository, _Step, bool], list[_Waiting]] = defaultdict(list)
        self._retries: list[tuple[float, _Waiting]] = []
        # Each batch that a worker has holds its logs until they are done.
        self._batches: list[dict[str, _Waiting]] = []
        # This has, by repository and key and the oldest first, when each log was noticed and how it was last seen.
        self._pending: dict[Repository, dict[str, tuple[float, EventLog]]] = defaultdict(dict)
        self._backlog_logs = Counter[Repository]()
        self._stopped = False

    def add(self, repository: Repository, logs: Sequence[EventLog]) -> None:
        self._add(repository, logs, [_Step.CONVERT] * len(logs))

    def add_backlog(self, repository: Repository, logs: Sequence[EventLog], are_listed: Sequence[bool]) -> None:
        """Adds logs that wait behind those of `add`. Their runs are all listed before any of them is converted."""
        self._add(repository, logs, [_Step.CONVERT_LISTED if listed else _Step.PREVIEW for listed in are_listed])

    def _add(self, repository: Repository, logs: Sequence[EventLog], steps: Sequence[_Step]) -> None:
        with self._changed:
            pending = self._pending[repository]
            for log, step in zip(logs, steps, strict=True):
                if log.key not in pending:
                    self._queue(_Waiting(step, -log.modified_ms, repository, log))
                    self._backlog_logs[repository] += step is not _Step.CONVERT
                pending[log.key] = (pending[log.key][0] if log.key in pending else time.time(), log)
            self._changed.notify()

    def waiting(self, repository: Repository) -> tuple[int, float]:
        """How many logs are not converted yet, and when the first of them was noticed."""
        with self._changed:
            pending = self._pending[repository]
            return len(pending), next((noticed for noticed, _ in pending.values()), math.inf)

    def holds(self, repository: Repository, key: str) -> bool:
        with self._changed:
            return key in self._pending[repository]

    def has_backlog(self, repository: Repository) -> bool:
        """Whether any log of a backlog has yet to have its first try."""
        return self._backlog_logs[repository] > 0

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify()

    def run(self) -> None:
        with self._changed:
            while not self._stopped:
                while self._retries and self._retries[0][0] <= time.monotonic():
                    self._queue(heapq.heappop(self._retries)[1])
                if batch := self._next_batch():
                    self._start(batch)
                else:
                    self._changed.wait(1 if self._retries else None)

    def _queue(self, waiting: _Waiting) -> None:
        heapq.heappush(self._heaps[waiting.repository, waiting.step, waiting.is_large], waiting)

    def _next_batch(self) -> list[_Waiting]:
        if len(self._batches) >= self._at_once:
            return []
        large = sum(waiting.is_large for batch in self._batches for waiting in batch.values())
        kinds = [kind for kind in self._heaps if not kind[2] or large < max(1, self._at_once - 1)]
        if not kinds:
            return []
        repository, step, is_large = kind = min(kinds, key=lambda kind: self._heaps[kind][0])
        heap, taken = self._heaps[kind], list[_Waiting]()

        def next_logs() -> Iterator[EventLog]:
            while True:
                taken.append(waiting := heapq.heappop(heap))
                _, waiting.log = self._pending[repository][waiting.log.key]
                yield waiting.log

        limits = _PREVIEW_BATCH if step is _Step.PREVIEW else _CONVERSION_BATCH
        length = limits.length(next_logs(), 1 if is_large else len(heap), self._at_once)
        for waiting in taken[length:]:
            heapq.heappush(heap, waiting)
        if not heap:
            del self._heaps[kind]
        return taken[:length]

    def _start(self, batch: list[_Waiting]) -> None:
        repository, logs = batch[0].repository, [waiting.log for waiting in batch]
        self._batches.append(unfinished := {waiting.log.key: waiting for waiting in batch})
        if batch[0].step is _Step.PREVIEW:
            start_previews(repository, logs).add_done_callback(partial(self._previewed, unfinished))
            return
        for task in repository.conversions.start_batch(logs, Refresh.NONE):
            task.report.add_done_callback(partial(self._converted, unfinished, task.log))

    def _previewed(self, batch: dict[str, _Waiting], listed: "Future[set[str]]") -> None:
        if listed.cancelled():
            return
        with self._changed:
            urls = set() if listed.exception() else listed.result()
            for key in list(batch):
                waiting = self._take_out(batch, key)
                waiting.step = _Step.CONVERT_LISTED if waiting.log.url in urls else _Step.CONVERT_UNLISTED
                self._queue(waiting)

    def _converted(self, batch: dict[str, _Waiting], converted: EventLog, result: "Future[Report]") -> None:
        if result.cancelled():
            return
        if error := result.exception():
            report = Report(converted.url, Status.FAILED, f"cannot convert {converted.url}: {describe_error(error)}")
        else:
            report = result.result()
        with self._changed:
            waiting = self._take_out(batch, converted.key)
            pending, was_backlog = self._pending[waiting.repository], waiting.step is not _Step.CONVERT
            waiting.step = _Step.CONVERT
            if report.status is Status.UNAVAILABLE:
                rest_seconds = min(RETRY_SECONDS * 1.5 ** min(waiting.failures, 20), _MAX_RETRY_SECONDS)
                waiting.failures += 1
                heapq.heappush(self._retries, (time.monotonic() + rest_seconds, waiting))
            elif pending[converted.key][1].fingerprint != converted.fingerprint:
                self._queue(waiting)
            else:
                del pending[converted.key]
            self._backlog_logs[waiting.repository] -= was_backlog
        self._when_done(waiting.repository, converted, report)

    def _take_out(self, batch: dict[str, _Waiting], key: str) -> _Waiting:
        waiting = batch.pop(key)
        if not batch:
            self._batches.remove(batch)
            self._changed.notify()
        return waiting
