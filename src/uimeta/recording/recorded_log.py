"""Records one application's log, and decides which of its files the store can stand in for."""

import time
from contextlib import suppress
from dataclasses import replace

from uimeta.eventlog import EventLog, Part
from uimeta.events.core import DriverExit, EnvironmentUpdate
from uimeta.ingest.head import LogHead, NotStartedYet
from uimeta.ingest.tail import Tail
from uimeta.kept_events import EventsNotKept, KeptEvents
from uimeta.model.environment import DAMAGE
from uimeta.recording.driver.launch import warn
from uimeta.recording.driver.spool import SpoolError
from uimeta.recording.drivers import DriverEnding
from uimeta.redaction import Redactor
from uimeta.repository import Repository
from uimeta.snapshot import Snapshot, WouldLoseEvents
from uimeta.snapshot.entry import CatalogEntry
from uimeta.snapshot.marks import MarkKind
from uimeta.snapshot.succession import coverage_of
from uimeta.text import counted
from uimeta.views.redacted import redaction_problems

# Prune takes a recording for alive for a day after each sign of life.
_SIGN_OF_LIFE_SECONDS = 3600
# A backlog is stored in short turns, since a recorder gives up on a store that takes too long over one.
_PARTS_PER_TURN = 2


class RecordedLog:
    """A log whose application has started. It writes to the store, and never touches the log's files.

    `is_spooled` says that those files will be deleted, so that their kept events must be read back first.
    """

    def __init__(
        self, repository: Repository, log: EventLog, head: LogHead, keep_events: bool, is_spooled: bool
    ) -> None:
        self.log = log
        self.head = head
        self.tail = Tail(repository.settings, repository.snapshots)
        # Why no more of the log's files may be deleted. Once there is a reason, it stays.
        self.reason_to_stay: str | None = None
        self._repository, self._snapshots = repository, repository.snapshots
        self._attempt = head.id
        self._marks = self._snapshots.marks(*self._attempt)
        self._events = KeptEvents.of_run(self._snapshots, self._attempt, head.identity) if keep_events else None
        self._patterns = repository.settings.redaction_patterns
        self._is_spooled = is_spooled
        self._closed_parts_kept = 0
        self._unpublished: CatalogEntry | None = None
        self._sign_of_life_due = 0.0

    def require_earlier_events(self) -> None:
        """Refuse a store that lacks the parts which were deleted from the spool."""
        if self._snapshots.head(*self._attempt) is None:
            raise SpoolError(
                f"the earlier events of {self.head.app_id} went to another store than {self._snapshots.store.url}. "
                f"Name that one as --snapshots; if it is lost, `uimeta convert {self.log.source.url}` keeps the rest"
            )

    def advance(self) -> None:
        """Replay the log's new lines for one short turn, and commit them if it is time to."""
        if time.time() >= self._sign_of_life_due:
            earlier = self._marks.find(MarkKind.RECORDING)
            self._marks.add(MarkKind.RECORDING, self.head.identity)
            self._marks.delete(*earlier)
            self._sign_of_life_due = time.time() + _SIGN_OF_LIFE_SECONDS
        # The snapshot stays open until the driver has ended. A fuller one is from a recorder that got that far.
        with suppress(NotStartedYet, WouldLoseEvents):
            self.tail.advance(replace(self.log, in_progress=True))
        self._publish()
        if self._events and not self._is_spooled and len(closed := self.log.parts[:-1]) > self._closed_parts_kept:
            self._events.keep(self.log, self._patterns, closed)
            self._closed_parts_kept = len(closed)

    @property
    def is_behind(self) -> bool:
        """Whether there is more to do at once."""
        return self.tail.catching_up or bool(self._passed_parts)

    @property
    def _passed_parts(self) -> list[Part]:
        """The spool's parts that a commit has passed, apart from the first, which says whose log this is."""
        if self.reason_to_stay or not self._is_spooled:
            return []
        return [part for part in self.log.parts[1:] if part.number < self.tail.first_needed_part]

    def store_passed_parts(self) -> list[Part]:
        """Keep the events of the next few passed parts, and return those that may now be deleted."""
        if not (parts := self._passed_parts[:_PARTS_PER_TURN]):
            return []
        if self._events:
            # Without the first part, no one could read the others.
            self._events.keep(self.log, self._patterns, self.log.parts[:1])
        self._store(self._snapshot(), self.log, parts, growing=True)
        return [] if self.reason_to_stay else parts

    def finish(self, ending: DriverEnding) -> bool:
        """Store all that is left. Return whether the log has ended, so that no one will have to go on with it."""
        try:
            logged_end = self.tail.read_rest(self.log)
            may_grow = ending.unsure and not logged_end
            died = ending.died or not (logged_end or ending.alive)
            self.tail.end(self._exit_event(ending) if died or ending.status is not None else None, may_grow=may_grow)
            snapshot = self._snapshot()
        except WouldLoseEvents as error:
            # An earlier recorder has made the last commit, unless the spool has events that it did not see.
            if not (snapshot := self._snapshot()).header.attempt.completed:
                raise
            self._unpublished, may_grow, died = CatalogEntry.from_snapshot(snapshot), ending.unsure, False
            logged_end = not self.log.in_progress
            if not _covers(snapshot, self.log):
                self.reason_to_stay = f"the store lacks some of its events ({error})"
        self._publish()
        ended = replace(self.log, in_progress=not logged_end)
        if self._is_spooled:
            self._store(snapshot, ended, list(ended.parts), growing=may_grow)
        elif self._events:
            self._events.keep(ended, self._patterns, ended.parts)
        if died:
            warn(f"the driver of {self.head.app_id} ended without closing its log; all that it had flushed is recorded")
        if self._events and not self.reason_to_stay and (unread := _unread(snapshot, growing=not logged_end)):
            warn(f"in the log of {self.head.app_id}, {unread}. The snapshot lacks that, but the kept events have it")
        return not may_grow

    def collect_garbage(self) -> None:
        """Delete the replaced segments at once. A reader that still wants one opens the snapshot again."""
        if newest := self._snapshots.head(*self._attempt):
            self._snapshots.collect_garbage(newest, grace_ms=0)

    def _exit_event(self, ending: DriverEnding) -> DriverExit:
        event = DriverExit(status=ending.status, time_ms=ending.time_ms or self.log.modified_ms)
        if exception := ending.exception:
            environment = self.head.environment or EnvironmentUpdate()
            redactor = Redactor(self._patterns).for_application(environment.spark_properties)
            event.error, event.error_is_from_spark = exception.as_cause(redactor), exception.from_spark
        return event

    def _store(self, snapshot: Snapshot, log: EventLog, parts: list[Part], growing: bool) -> None:
        """Keep the events of these parts, and note any reason why their files must stay all the same."""
        reason = " ".join(redaction_problems(snapshot)).removesuffix(".")
        if snapshot.header.second_run:
            reason = f"another run's log starts {snapshot.header.second_run}"
        if self._events:
            try:
                self._events.keep_and_compare(log, self._patterns, parts)
            except EventsNotKept as error:
                reason = reason or str(error)
        else:
            reason = reason or _unread(snapshot, growing)
        self.reason_to_stay = self.reason_to_stay or reason or None

    def _snapshot(self) -> Snapshot:
        if (snapshot := self._snapshots.open(*self._attempt)) and snapshot.header.identity == self.head.identity:
            return snapshot
        raise SpoolError(f"the snapshot of {self.head.app_id} has gone from {self._snapshots.store.url}")

    def _publish(self) -> None:
        if row := self.tail.take_row() or self._unpublished:
            self._unpublished = row
            self._repository.publish([row], self.log.access)
            self._unpublished = None


def _unread(snapshot: Snapshot, growing: bool) -> str:
    """Return what replay could not read."""
    if not ((damage := snapshot.get(DAMAGE)) and (first := damage.first_loss(growing))):
        return ""
    count = counted(damage.count, "line or part", "lines or parts")
    return f"{count} could not be read, first {first.where} ({first.reason})"


def _covers(snapshot: Snapshot, log: EventLog) -> bool:
    """Return whether the snapshot was made from all that the log's files hold now."""
    coverage = coverage_of(snapshot.header)
    if not coverage.exact:
        return log.parts[-1].file.modified_ms <= snapshot.header.source_modified_ms
    for part in log.parts:
        read = coverage.part(part.number)
        # A closed part may have been compressed since it was read, and then has another name.
        if read is None or (part.name == read.name and part.file.size > read.file_size):
            return False
    return True
