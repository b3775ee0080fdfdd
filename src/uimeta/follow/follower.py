"""Keeps repositories current: finished logs go to the conversion workers, and running ones to the watcher."""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from types import TracebackType
from typing import NamedTuple

from uimeta.catalog import CatalogEntry
from uimeta.errors import UimetaError, describe_fault
from uimeta.eventlog import EventLog, Unreadable
from uimeta.eventlog.archive import Archive
from uimeta.eventlog.discovery import Discovery
from uimeta.eventlog.locations import LogLocations
from uimeta.eventlog.polling import FULL_LISTING_SECONDS, RETRY_SECONDS, listing_seconds
from uimeta.follow.queue import ConversionQueue, is_backlog
from uimeta.follow.shard import Shard
from uimeta.follow.warning_log import WarningLog
from uimeta.follow.watcher import StatusUpdate, Watch, watch_logs
from uimeta.ingest.convert import Report, Status
from uimeta.processes import SPAWN
from uimeta.repository import Repository
from uimeta.storage import Access
from uimeta.views.application import silent_before_ms

# Listing takes at most one part in this many of the time.
_LISTING_COST_RATIO = 5
_ROWS_SECONDS = 0.2
# After this long, a preview of another follower's log is taken to be abandoned.
_FOREIGN_PREVIEW_NS = 24 * 3600 * 10**9

logger = logging.getLogger(__name__)


class FollowerProgress(NamedTuple):
    # This is false until every location has been listed once, and the other figures may be too low until then.
    listed: bool
    # These count the finished logs that are still to be read, and the logs that are being polled.
    waiting_logs: int
    running_logs: int
    # The oldest change that is not yet in the store was noticed this long ago, or a listing began to fail then.
    lag_seconds: float


@dataclass(eq=False)
class _Followed:
    number: int
    repository: Repository
    unlisted: set[str]
    watches: dict[str, Watch] = field(default_factory=dict)
    rows: list[tuple[CatalogEntry, Access | None]] = field(default_factory=list)
    # The logs with these keys gave the catalog no row. Each is skipped until its fingerprint changes.
    skipped_logs: dict[str, str] = field(default_factory=dict)
    # The events of these logs are known to be kept, which the catalog does not say.
    kept_logs: dict[str, str] = field(default_factory=dict)
    # Its keys are the locations, and "" for the watcher.
    behind_since: dict[str, float] = field(default_factory=dict)
    # While this is set, the catalog may hold previews that are to be dropped once the backlog is through.
    may_have_previews: bool = False

    def forget_all_but(self, found: list[EventLog | Unreadable], location: str) -> None:
        present = {log.key for log in found if isinstance(log, EventLog)}
        for fingerprints in (self.skipped_logs, self.kept_logs):
            for key in fingerprints.copy().keys() - present:
                if key.startswith(f"{location}/"):
                    fingerprints.pop(key, None)

    def lacks_kept_events(self, log: EventLog) -> bool:
        return self.repository.settings.keep_events and self.kept_logs.get(log.key) != log.fingerprint


class Follower:
    """Follows the repositories' logs in the background while it is entered. It keeps `at_once` workers busy."""

    def __init__(self, repositories: Sequence[Repository], at_once: int, shard: Shard | None = None) -> None:
        self._followed = {
            repository: _Followed(number, repository, set(repository.settings.logs))
            for number, repository in enumerate(repositories)
        }
        self._shard = shard or Shard()
        self._queue = ConversionQueue(at_once, self._converted)
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._to_watcher: Connection | None = None
        self._warnings = WarningLog(logger)
        self._threads: list[threading.Thread] = []
        self._watcher_thread = threading.Thread(target=self._keep_watcher, name="watcher", daemon=True)

    def __enter__(self) -> "Follower":
        # A bad URL is refused here, before anything has started.
        work: list[Callable[[], None]] = [
            partial(self._keep_listing, followed, location, Discovery(location, repository.settings.storage_options))
            for repository, followed in self._followed.items()
            for location in set(repository.settings.logs)
        ]
        work += [partial(self._keep_cataloguing, followed) for followed in self._followed.values()]
        self._watcher_thread.start()
        for target in (*work, self._queue.run):
            self._threads.append(thread := threading.Thread(target=target, name="follower", daemon=True))
            thread.start()
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        """Stops at once. A commit is atomic, so work can be abandoned at any point."""
        self._stopped.set()
        self._queue.stop()
        self._watcher_thread.join()
        for repository in self._followed:
            repository.conversions.followed.clear()

    @property
    def is_alive(self) -> bool:
        """Whether all its threads still run. They outlast the failures of stores, so only a restart mends this."""
        return all(thread.is_alive() for thread in (self._watcher_thread, *self._threads))

    def progress(self) -> dict[str | None, FollowerProgress]:
        """How far it is with the logs of each tenant. It costs no request."""
        return {repository.settings.tenant: self._progress(followed) for repository, followed in self._followed.items()}

    def _progress(self, followed: _Followed) -> FollowerProgress:
        now = time.time()
        waiting, waiting_since = self._queue.waiting(followed.repository)
        since = min(now, waiting_since, *followed.behind_since.copy().values())
        return FollowerProgress(not followed.unlisted, waiting, len(followed.watches), now - since)

    def _keep_listing(self, followed: _Followed, location: str, discovery: Discovery) -> None:
        # Only the full listing shows a change inside a rolling log that had ended, or a catalog that has lost rows.
        full_listing_due = 0.0
        while not self._stopped.is_set():
            started = time.time()
            try:
                if started >= full_listing_due:
                    self._take_in(followed, found := discovery.everything())
                    followed.forget_all_but(found, discovery.url)
                    # Only the previews of a location that has been listed are dropped, so this comes first.
                    followed.unlisted.discard(location)
                    followed.may_have_previews = True
                    full_listing_due, started = started + FULL_LISTING_SECONDS, time.time()
                else:
                    found = discovery.changes(lambda key: key not in followed.watches)
                    # Should this fail, only a full listing brings these logs up again.
                    full_listing_due, resumed = 0.0, full_listing_due
                    self._take_in(followed, found)
                    full_listing_due = resumed
                followed.behind_since.pop(location, None)
                rest_seconds = listing_seconds(discovery.url, discovery.names)
            except Exception as error:
                fault = f"cannot list {location}: {describe_fault(error)}"
                self._warn(str(error) if isinstance(error, UimetaError) else fault)
                followed.behind_since.setdefault(location, started)
                rest_seconds = RETRY_SECONDS
            self._stopped.wait(max(rest_seconds, min(_LISTING_COST_RATIO * (time.time() - started), 60)))

    def _take_in(self, followed: _Followed, found: list[EventLog | Unreadable]) -> None:
        logs = {}
        for log in found:
            key = log.key if isinstance(log, EventLog) else log.url
            if key in followed.watches or not self._shard.holds(key):
                continue
            if isinstance(log, EventLog):
                logs[key] = log
            elif log.in_progress:
                self._watch(followed, key, log.url)
            else:
                self._warn(str(log))
        if not logs:
            return
        repository, finished, silent_ms = followed.repository, [], silent_before_ms()
        for log, known in zip(logs.values(), repository.publisher.is_catalogued(list(logs.values())), strict=True):
            # The logs of drivers that died long ago wait their turn in the backlog, and are watched after that.
            if log.in_progress and not isinstance(log.source, Archive) and (known or log.modified_ms > silent_ms):
                self._watch(followed, log.key, log.url, log.fingerprint if known else None)
            elif followed.skipped_logs.get(log.key) != log.fingerprint and (
                not known or followed.lacks_kept_events(log)
            ):
                finished.append(log)
        if is_backlog(finished):
            self._queue.add_backlog(repository, finished, repository.publisher.is_catalogued(finished, True))
            followed.may_have_previews = True
        else:
            self._queue.add(repository, finished)

    def _converted(self, repository: Repository, log: EventLog, report: Report) -> None:
        if report.status.is_failure:
            self._warn(report.message)
        if report.status is Status.UNAVAILABLE:
            return
        if report.entry is None:
            self._followed[repository].skipped_logs[log.key] = log.fingerprint
            self._followed[repository].may_have_previews = True
        elif report.kept_bytes:
            self._followed[repository].kept_logs[log.key] = log.fingerprint
        # A directory without Spark's mark can still grow: one that is being copied, or Databricks'.
        unfinished = not report.entry.attempt.completed if report.entry else report.status is Status.FAILED
        may_grow = log.in_progress or (unfinished and log.layout != "single")
        if may_grow and not isinstance(log.source, Archive):
            self._watch(self._followed[repository], log.key, log.url, log.fingerprint)

    def _watch(self, followed: _Followed, key: str, url: str, fingerprint: str | None = None) -> None:
        with self._lock:
            if key not in followed.watches:
                watch = followed.watches[key] = Watch(
                    followed.number, followed.repository.settings, key, url, fingerprint
                )
                followed.repository.conversions.followed.add(key)
                self._send(watch)

    def _send(self, watch: Watch) -> None:
        # A watcher that has died is given every watch when it starts again.
        with suppress(OSError):
            if self._to_watcher:
                self._to_watcher.send(watch)

    def _keep_watcher(self) -> None:
        while not self._stopped.is_set():
            (watches, to_watcher), (from_watcher, status) = SPAWN.Pipe(duplex=False), SPAWN.Pipe(duplex=False)
            process = SPAWN.Process(target=watch_logs, args=(watches, status), name="watcher", daemon=True)
            with from_watcher, suppress(EOFError, OSError):
                with watches, status:
                    process.start()
                with self._lock:
                    self._to_watcher = to_watcher
                    for watch in [watch for followed in self._followed.values() for watch in followed.watches.values()]:
                        self._send(watch)
                while not self._stopped.is_set():
                    if from_watcher.poll(0.2):
                        self._hear(from_watcher.recv())
            if process.pid:
                process.kill()
                process.join()
            if not self._stopped.wait(1):
                self._warn("the process that follows running logs died, and starts again; it may be out of memory")

    def _hear(self, status: StatusUpdate) -> None:
        numbered = list(self._followed.values())
        for update in status.updates:
            followed = numbered[update.repository]
            with self._lock:
                if update.row:
                    followed.rows.append((update.row, update.access))
                if update.done:
                    del followed.watches[update.key]
                    followed.repository.conversions.followed.discard(update.key)
            # Packing a large log would hold up the watcher, so a conversion worker does it.
            if update.ended_log and followed.lacks_kept_events(update.ended_log):
                self._queue.add(followed.repository, [update.ended_log])
            if update.error_message:
                self._warn(update.error_message)
        for followed in numbered:
            followed.behind_since[""] = status.behind_since.get(followed.number, math.inf)

    def _keep_cataloguing(self, followed: _Followed) -> None:
        """Publishes the rows of running applications in batches, so that many share a file."""
        while not self._stopped.wait(_ROWS_SECONDS):
            with self._lock:
                rows, followed.rows = followed.rows, []
            by_access = defaultdict(list)
            for row, access in rows:
                by_access[access].append(row)
            try:
                for access, entries in by_access.items():
                    followed.repository.publish(entries, access)
                rows = []
                self._drop_previews(followed)
            except UimetaError as error:
                self._warn(str(error))
                with self._lock:
                    followed.rows[:0] = rows
                self._stopped.wait(RETRY_SECONDS)

    def _drop_previews(self, followed: _Followed) -> None:
        """Takes the logs that failed to convert, or that have gone, off the list once the backlog is through."""
        repository = followed.repository
        if not followed.may_have_previews or self._queue.has_backlog(repository):
            return
        followed.may_have_previews = False
        locations = LogLocations(set(repository.settings.logs) - followed.unlisted, repository.settings.storage_options)

        def is_kept(source: str, added_ns: int) -> bool:
            if self._shard.holds(source) and locations.hold(source):
                return self._queue.holds(repository, source)
            return added_ns > time.time_ns() - _FOREIGN_PREVIEW_NS

        try:
            repository.catalog.drop_previews(is_kept)
        except UimetaError:
            followed.may_have_previews = True
            raise

    def _warn(self, message: str) -> None:
        if not self._stopped.is_set():
            self._warnings.warn(message)
