"""Brings one log's snapshot up to date, and reports what that took."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum

from uimeta.errors import UimetaError
from uimeta.eventlog import EventLog, open_log
from uimeta.eventlog.locations import LogLocations
from uimeta.ingest.conversion import Conversion
from uimeta.ingest.head import LogHead, NotStartedYet
from uimeta.ingest.patterns import for_reading_log
from uimeta.ingest.resuming import is_from
from uimeta.ingest.rewriting import has_other_rules
from uimeta.kept_events import EventsNotKept, KeptEventLog, KeptEvents
from uimeta.model.environment import DAMAGE, Damage
from uimeta.settings import Settings
from uimeta.snapshot import (
    CorruptSnapshot,
    IdentityConflict,
    LostRace,
    Snapshot,
    SnapshotGone,
    SnapshotRemoved,
    SnapshotStore,
    WouldLoseEvents,
)
from uimeta.snapshot.entry import CatalogEntry
from uimeta.snapshot.succession import coverage_of
from uimeta.storage import NotFound, StoreError
from uimeta.versions import REPLAY_VERSION

_MAX_RACES = 5


class Refresh(IntEnum):
    """Which snapshots are replayed again although their logs have not changed."""

    NONE = 0
    # This takes those that an older replay version wrote.
    REPLAY = 1
    # Also those that were made under other redaction rules or indexed properties, as `convert --refresh` asks.
    RULES = 2


class Status(StrEnum):
    CONVERTED = "converted"
    UP_TO_DATE = "up to date"
    # The snapshot in the store is the better one, or was removed on purpose, or the application has not started.
    SKIPPED = "skipped"
    CONFLICT = "conflict"
    FAILED = "failed"
    # A store or a worker failed, so another try may succeed.
    UNAVAILABLE = "unavailable"

    @property
    def is_failure(self) -> bool:
        return self in (Status.FAILED, Status.CONFLICT, Status.UNAVAILABLE)


@dataclass(frozen=True)
class Report:
    url: str
    status: Status
    message: str = ""
    # Both are given where the snapshot now stands for this log.
    entry: CatalogEntry | None = None
    damage: Damage | None = None
    # This is the size of the log's kept events, where they were asked for and lack nothing but secrets.
    kept_bytes: int | None = None

    @classmethod
    def of(cls, snapshot: Snapshot, status: Status, message: str = "") -> "Report":
        header = snapshot.header
        if header.second_run:
            status = Status.FAILED
            message = (
                f"{header.source} holds the logs of several runs, joined together. Only the first, "
                f"{header.attempt.app_id}, was read; split the file {header.second_run} to convert the rest"
            )
        return cls(header.source, status, message, CatalogEntry.from_snapshot(snapshot), snapshot.get(DAMAGE))


def convert(
    settings: Settings,
    store: SnapshotStore,
    log: EventLog,
    *,
    refresh: Refresh = Refresh.NONE,
    helpers: int = 0,
    on_progress: Callable[[int], None] | None = None,
) -> Report:
    """Bring the log's snapshot up to date, and return a report. Errors are reported, not raised."""
    try:
        head = LogHead.of(log)
        report = _convert(settings, store, log, head, refresh, helpers, on_progress)
    except UimetaError as error:
        return report_of(log.url, error)
    stands_for_log = report.status in (Status.CONVERTED, Status.UP_TO_DATE)
    if settings.keep_events and stands_for_log and not isinstance(log, KeptEventLog):
        return _with_kept_events(report, store, log, head, settings)
    return report


def _with_kept_events(report: Report, store: SnapshotStore, log: EventLog, head: LogHead, settings: Settings) -> Report:
    """Keep the log's events, and add their size to its report, or why they are not all kept."""
    events = KeptEvents.of_run(store, head.id, head.identity)
    try:
        if snapshot := store.open(*head.id):
            settings = for_reading_log(settings, snapshot.header, log)
        events.keep(log, settings.redaction_patterns, log.parts)
        if (kept := events.open()) and kept.losses:
            raise EventsNotKept(f"the kept events cannot replace {log.url}: {kept.losses[0]}")
        return replace(report, kept_bytes=events.stored_bytes())
    except UimetaError as error:
        return replace(report, status=report_of(log.url, error).status, message=str(error))


def report_of(url: str, error: UimetaError) -> Report:
    if isinstance(error, WouldLoseEvents | SnapshotRemoved | NotStartedYet):
        return Report(url, Status.SKIPPED, str(error))
    if isinstance(error, StoreError | LostRace | SnapshotGone) and not isinstance(error, NotFound):
        return Report(url, Status.UNAVAILABLE, str(error))
    return Report(url, Status.CONFLICT if isinstance(error, IdentityConflict) else Status.FAILED, str(error))


def _convert(
    settings: Settings,
    store: SnapshotStore,
    log: EventLog,
    head: LogHead,
    refresh: Refresh,
    helpers: int,
    on_progress: Callable[[int], None] | None,
) -> Report:
    for _ in range(_MAX_RACES):
        current = intact_snapshot(store, head)
        outdated = bool(current and is_outdated(current, settings, refresh))
        if current and current.header.identity != head.identity:
            raise IdentityConflict(log.url, current.header.source, head.app_id)
        if current and current.is_final and log.in_progress:
            # The log may have ended since it was listed.
            with suppress(UimetaError):
                log = open_log(log.url, settings.storage_options)
        if current and not outdated and current.header.source_fingerprint == log.fingerprint and is_from(current, log):
            return Report.of(current, Status.UP_TO_DATE)
        conversion = Conversion(settings, store, log, head, current)
        conversion.read(log, helpers, on_progress)
        message = ""
        if current and not is_from(current, log):
            other = current.header.source
            same_events = conversion.coverage.events == coverage_of(current.header).events
            if same_events and not outdated and _is_served(other, settings):
                return Report(log.url, Status.SKIPPED, f"{log.url} is a copy of {other}, whose snapshot is kept")
            message = f"the snapshot now comes from {log.url} instead of {other}, a log of the same run"
        base = conversion.draft.base
        if base and base.header.source_fingerprint == log.fingerprint and base.header.cursor == conversion.cursor:
            # The log has lost events, so the snapshot could only be continued, and there was nothing to add.
            reason = f"{log.url} lacks events that its snapshot has, so it was not replayed from its start"
            if current and base.sequence != current.sequence:
                return Report.of(base, Status.CONVERTED, f"{reason}; the snapshot itself was redacted")
            return Report(log.url, Status.SKIPPED, reason)
        try:
            return Report.of(conversion.commit(), Status.CONVERTED, message)
        except LostRace:
            log = open_log(log.url, settings.storage_options)
    raise LostRace(f"other writers kept changing the snapshot of {log.url}; try again")


def is_outdated(snapshot: Snapshot, settings: Settings, refresh: Refresh) -> bool:
    """Return whether `refresh` asks for this snapshot to be replayed again."""
    header = snapshot.header
    if refresh >= Refresh.REPLAY and header.replay_version < REPLAY_VERSION:
        return True
    if refresh < Refresh.RULES or header.replay_version > REPLAY_VERSION:
        return False
    return header.rewritten or has_other_rules(snapshot, settings)


def intact_snapshot(store: SnapshotStore, head: LogHead) -> Snapshot | None:
    """Return the attempt's snapshot, or None if it is absent or damaged. Raises SnapshotRemoved if it was pruned."""
    if (newest := store.head(*head.id)) is None:
        return None
    try:
        if snapshot := None if newest.tombstone else store.load(newest):
            snapshot.verify()
    except CorruptSnapshot:
        return None
    is_own = snapshot is not None and snapshot.header.identity == head.identity
    if not is_own and store.was_removed(newest, head.identity, head.start_ms):
        raise SnapshotRemoved(head.app_id)
    return snapshot


def _is_served(url: str, settings: Settings) -> bool:
    """Return whether a log still exists, and its run is shown under these settings."""
    if settings.only_own_logs and not LogLocations(settings.logs, settings.storage_options).hold(url):
        return False
    try:
        open_log(url, settings.storage_options)
    except UimetaError:
        return False
    return True
