"""The process that polls running logs and holds their replays, for any number of tenants."""

import math
import queue
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import NamedTuple

from uimeta.catalog import CatalogEntry
from uimeta.errors import UimetaError, describe_fault
from uimeta.eventlog import EventLog, UnreadableLog, open_log
from uimeta.eventlog.polling import RETRY_SECONDS, poll_seconds
from uimeta.heap import keep_tidy
from uimeta.ingest.convert import Status, report_of
from uimeta.ingest.head import NotStartedYet
from uimeta.ingest.tail import Tail
from uimeta.processes import start_child
from uimeta.repository import Repository
from uimeta.settings import Settings
from uimeta.snapshot import LostRace, RecordCache, SnapshotStore
from uimeta.storage import Access, NotFound

# They mostly wait for stores.
_THREADS = 16
_TICK_SECONDS = 0.05
_CACHE_BYTES = 32 << 20
# Most of what it holds is soon replaced, or of a log that has ended.
_CACHE_SECONDS = 120.0
# A log that cannot be converted as it stands rests this long.
_REFUSED_SECONDS = 60.0
# A second lost race within this time shows that another follower has the log.
_RIVAL_SECONDS = 60.0
# For this long, readers may go on using the segments that a final snapshot has replaced.
_SWEEP_SECONDS = 60.0


class Watch(NamedTuple):
    """A request to follow a log. `fingerprint` is the one at which the catalog has it."""

    repository: int
    settings: Settings
    key: str
    url: str
    fingerprint: str | None


class LogUpdate(NamedTuple):
    repository: int
    key: str
    row: CatalogEntry | None = None
    access: Access | None = None
    error_message: str = ""
    # The log is no longer watched.
    done: bool = False
    # This is the log as it was when it ended.
    ended_log: EventLog | None = None


class StatusUpdate(NamedTuple):
    updates: list[LogUpdate]
    # This tells for each repository since when its most delayed log has been behind.
    behind_since: dict[int, float]


@dataclass(eq=False)
class _Watched:
    watch: Watch
    store: SnapshotStore
    tail: Tail
    due: float = field(default_factory=time.time)
    noticed_at: float = field(default_factory=time.time)
    behind_since: float | None = None
    lost_race_at: float = -math.inf
    # A row that is still due once the log has gone takes the permissions with which that was last listed.
    access: Access | None = None


def watch_logs(watches: Connection, status: Connection) -> None:
    """Runs until the parent ends."""
    start_child(keep_tidy)
    _Watcher().run(watches, status)


class _Watcher:
    def __init__(self) -> None:
        self._cache = RecordCache(_CACHE_BYTES, _CACHE_SECONDS)
        self._logs: set[_Watched] = set()
        self._busy: set[_Watched] = set()
        self._new: queue.SimpleQueue[Watch] = queue.SimpleQueue()
        self._polled: queue.SimpleQueue[tuple[_Watched, LogUpdate]] = queue.SimpleQueue()
        self._sweeps: deque[tuple[float, SnapshotStore, CatalogEntry]] = deque()

    def run(self, watches: Connection, status: Connection) -> None:
        # Receiving has its own thread, so that neither process can block the other by a full pipe.
        threading.Thread(target=self._receive, args=(watches,), daemon=True).start()
        threads = ThreadPoolExecutor(_THREADS, "watch")
        told_at = 0.0
        while True:
            updates, now = self._collect(), time.time()
            for watched in sorted((log for log in self._logs - self._busy if log.due <= now), key=lambda w: w.due):
                self._busy.add(watched)
                threads.submit(self._poll, watched)
            while self._sweeps and self._sweeps[0][0] <= now:
                threads.submit(_sweep, *self._sweeps.popleft()[1:])
            if updates or now - told_at >= 1:
                told_at = now
                status.send(StatusUpdate(updates, self._behind_since()))
            time.sleep(_TICK_SECONDS)

    def _receive(self, watches: Connection) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._new.put(watches.recv())

    def _collect(self) -> list[LogUpdate]:
        while not self._new.empty():
            watch = self._new.get()
            settings = watch.settings
            store = Repository(settings, self._cache).snapshots
            self._logs.add(_Watched(watch, store, Tail(settings, store, watch.fingerprint)))
        updates = []
        while not self._polled.empty():
            watched, update = self._polled.get()
            self._busy.discard(watched)
            if update.done:
                self._logs.discard(watched)
                if update.row:
                    self._sweeps.append((time.time() + _SWEEP_SECONDS, watched.store, update.row))
            if update.row or update.error_message or update.done:
                updates.append(update)
        return updates

    def _behind_since(self) -> dict[int, float]:
        times = [(log.behind_since or log.due, log.watch.repository) for log in self._logs]
        return {repository: since for since, repository in sorted(times, reverse=True)}

    def _poll(self, watched: _Watched) -> None:
        watch = watched.watch
        update = LogUpdate(watch.repository, watch.key)
        try:
            update = _advance(watched, update, len(self._logs))
        except UimetaError as error:
            update = _put_off(watched, update, error, len(self._logs))
        except Exception as error:
            # A fault of ours with one log must not stop the others.
            watched.due = time.time() + _REFUSED_SECONDS
            update = update._replace(error_message=f"cannot follow {watch.url}: {describe_fault(error)}")
        self._polled.put((watched, update))


def _advance(watched: _Watched, update: LogUpdate, logs: int) -> LogUpdate:
    watch, tail = watched.watch, watched.tail
    started, cpu_started = time.time(), time.thread_time()
    try:
        log = open_log(watch.url, watch.settings.storage_options)
    except UnreadableLog:
        # A rolling log on an object store, before its first part is closed.
        watched.due = time.time() + poll_seconds(watch.url, started - watched.noticed_at, logs)
        return update
    watched.access = log.access
    tail.advance(log)
    if tail.uncommitted or tail.catching_up:
        watched.behind_since = watched.behind_since or watched.due
    else:
        watched.behind_since = None
    silent_seconds = 0.0 if watched.behind_since else started - max(log.modified_ms / 1000, tail.grew_at)
    # A zstd frame can only be decoded from its start, so each look at a long open one costs more.
    cost_seconds = min(time.thread_time() - cpu_started, RETRY_SECONDS)
    rest_seconds = max(poll_seconds(watch.url, silent_seconds, logs), cost_seconds)
    watched.due = time.time() + (0 if tail.catching_up else rest_seconds)
    # Spark never adds to a single file that has lost its mark.
    done = tail.done or (log.layout == "single" and not log.in_progress and not watched.behind_since)
    row = tail.take_row(at_once=done)
    return update._replace(row=row, access=log.access, done=done, ended_log=log if done else None)


def _put_off(watched: _Watched, update: LogUpdate, error: UimetaError, logs: int) -> LogUpdate:
    url, now = watched.watch.url, time.time()
    rest_seconds = poll_seconds(url, now - watched.noticed_at, logs)
    if isinstance(error, NotStartedYet):
        watched.due = now + rest_seconds
        return update
    if report_of(url, error).status is Status.UNAVAILABLE:
        watched.behind_since = watched.behind_since or watched.due
        watched.due = now + RETRY_SECONDS
        if not isinstance(error, LostRace):
            return update._replace(error_message=str(error))
        # The winner may be a request that opened a new run, and that will not go on. Only a rival follower does.
        if now - watched.lost_race_at > _RIVAL_SECONDS:
            watched.due = now
        watched.lost_race_at = now
        return update
    watched.due, watched.behind_since = now + max(_REFUSED_SECONDS, rest_seconds), None
    done = not _is_running(watched.watch)
    error_message = "" if done and isinstance(error, NotFound) else str(error)
    row = watched.tail.take_row(at_once=True)
    return update._replace(row=row, access=watched.access, error_message=error_message, done=done)


def _is_running(watch: Watch) -> bool:
    try:
        return open_log(watch.url, watch.settings.storage_options).in_progress
    except UimetaError as error:
        return not isinstance(error, NotFound)


def _sweep(store: SnapshotStore, row: CatalogEntry) -> None:
    # What is left behind costs only room, and `uimeta prune` finds it.
    with suppress(UimetaError):
        if head := store.head(row.attempt.app_id, row.attempt.attempt_id):
            store.collect_garbage(head, grace_ms=int(_SWEEP_SECONDS * 500))
