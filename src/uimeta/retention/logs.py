"""Deletes old logs, each only once whatever replaces it has been proved to hold it."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from posixpath import basename, dirname, join

from msgspec.structs import replace

from uimeta.errors import UimetaError
from uimeta.eventlog import EventLog, UnreadableLog, open_log
from uimeta.eventlog.archive import Archive
from uimeta.eventlog.layouts import is_rolling_directory
from uimeta.eventlog.log import IN_PROGRESS
from uimeta.ingest.head import LogHead
from uimeta.ingest.patterns import with_stored_patterns
from uimeta.kept_events import EventsNotKept, KeptEvents
from uimeta.model.application import OutcomeSource
from uimeta.model.attempt_id import AttemptId
from uimeta.processes import in_processes
from uimeta.repository import Repository
from uimeta.retention.actions import MustKeep, PruneAction, PrunePolicy, PruneStep
from uimeta.retention.ages import age_ms, last_active_ms
from uimeta.retention.archive import archive, archive_name
from uimeta.retention.exclusion import ALIVE_MS, announcing, is_under_way
from uimeta.retention.places import lies_within
from uimeta.retention.replayed import replayed
from uimeta.retention.verification import Verdict, compare, skipped_in
from uimeta.settings import Settings
from uimeta.snapshot import CorruptSnapshot, Head, Snapshot, SnapshotGone
from uimeta.snapshot.entry import CatalogEntry
from uimeta.snapshot.marks import MarkKind
from uimeta.storage import Entry, Store, StoreError, open_parent, open_store
from uimeta.views.redacted import redaction_problems

_SNAPSHOT_CHANGED = "its snapshot changed while it was being verified"
_SNAPSHOT_GOES = "its snapshot is being removed, so this will be the only copy; give --archive-to"
_EVENTS_KEPT = "its events are kept beside its snapshot, with secrets masked; masked values cannot be recovered"
_EVENTS_LOST = "its events are not kept, so this leaves its snapshot as the only copy"


@dataclass(frozen=True)
class _ClearedLog:
    """A log that may be deleted, as it was before it was verified, and the head that it was compared with."""

    log: EventLog
    identity: str
    stored: Head
    archive_url: str | None
    snapshot_bytes: int
    # The objects of the kept events that were compared with the log.
    kept_objects: list[Entry]


def prune_logs(
    repository: Repository, policy: PrunePolicy, logs: Sequence[EventLog], to_remove: Container[AttemptId], jobs: int
) -> Iterator[PruneAction]:
    """Delete the logs that the policy selects. `to_remove` holds the attempts whose snapshots are about to go."""
    # On a disk that is nearly full, the small logs make room for the events of the large ones.
    old = sorted((log for log in logs if _is_old(log.modified_ms, policy)), key=attrgetter("size"))
    for result in in_processes(partial(_clear, repository.settings, policy), old, jobs, _failed):
        if isinstance(result, PruneAction):
            yield result
        elif result:
            try:
                if result.stored.id in to_remove and not policy.archive_to:
                    raise MustKeep(_SNAPSHOT_GOES)
                yield _delete(repository, policy, result)
            except MustKeep as reason:
                yield PruneAction(PruneStep.KEEP, result.log.url, str(reason))
            except UimetaError as error:
                yield _failed(result.log, str(error))


def _failed(log: EventLog, reason: str) -> PruneAction:
    return PruneAction(PruneStep.FAIL, log.url, reason)


def _is_old(time_ms: int, policy: PrunePolicy) -> bool:
    return policy.min_log_age_ms is not None and age_ms(time_ms) >= policy.min_log_age_ms


def _clear(settings: Settings, policy: PrunePolicy, log: EventLog) -> _ClearedLog | PruneAction | None:
    """Verify a log, and archive it or keep its events. Return None for a log that the policy does not select."""
    repository, archive_url, kept_objects = Repository(settings), None, []
    try:
        head = LogHead.of(log)
        attempt = head.id
        if policy.ids and not policy.names(attempt):
            return None
        if log.in_progress:
            _require_dead_driver(repository, policy, log, attempt, "it is marked as in progress")
        _files_to_delete(log, settings)
        events = KeptEvents.of_run(repository.snapshots, attempt, head.identity)
        stored, row = _verify(repository, policy, log, head, events)
        # A removed run has no snapshot for its events to lie beside.
        if policy.keep_events and row.stored_bytes and not policy.dry_run:
            header = repository.snapshots.load(stored).header
            kept_objects = _keep_events(events, log, with_stored_patterns(settings, header))
        if policy.archive_to:
            store = open_store(policy.archive_to, settings.storage_options)
            if lies_within(archive_url := store.url_of(archive_name(attempt)), settings.logs):
                raise MustKeep(f"its archive {archive_url} would lie within LOGS")
            if not policy.dry_run:
                archive(log, attempt, store)
    except SnapshotGone:
        return PruneAction(PruneStep.KEEP, log.url, _SNAPSHOT_CHANGED)
    except (MustKeep, EventsNotKept, UnreadableLog) as reason:
        return PruneAction(PruneStep.KEEP, log.url, reason.reason if isinstance(reason, UnreadableLog) else str(reason))
    return _ClearedLog(log, head.identity, stored, archive_url, row.stored_bytes, kept_objects)


def _verify(
    repository: Repository, policy: PrunePolicy, log: EventLog, head: LogHead, events: KeptEvents
) -> tuple[Head, CatalogEntry]:
    """Return the head that the log was compared with and the run's row, or raise `MustKeep`."""
    stored = repository.snapshots.head(*head.id)
    verdict, why = compare(repository, log, head, stored)
    # This is what an interrupted deletion leaves of a rolling log.
    is_remnant = verdict is Verdict.FULLER and not (policy.archive_to or events.shortcomings() or events.compare(log))
    may_be_cut = verdict is Verdict.LOG_DAMAGED and log.in_progress
    if stored and (verdict is Verdict.VERIFIED or is_remnant or may_be_cut):
        row = _row_if_complete(repository.snapshots.load(stored), log)
    elif stored and verdict is Verdict.REMOVED and policy.archive_to:
        row = replace(_row_if_complete(replayed(repository.settings, log, head), log), stored_bytes=0)
    else:
        raise MustKeep(f"{why}, so this is the only copy; give --archive-to" if verdict is Verdict.REMOVED else why)
    if not row.attempt.completed:
        _require_dead_driver(repository, policy, log, stored.id, "its application has not logged its end")
    if not _is_old(last_active_ms(row, stored.entry.modified_ms), policy):
        raise MustKeep("its application ended too recently")
    return stored, row


def _require_dead_driver(
    repository: Repository, policy: PrunePolicy, log: EventLog, attempt: AttemptId, reason: str
) -> None:
    """Raise `MustKeep` unless the driver of an unfinished log is gone. An idle notebook leaves the same bytes."""
    stored, snapshot = repository.snapshots.head(*attempt), None
    with suppress(CorruptSnapshot):
        snapshot = repository.snapshots.load(stored) if stored and not stored.tombstone else None
    if not (policy.even_if_unfinished or (snapshot and snapshot.attempt.outcome_source is not OutcomeSource.LOG)):
        raise MustKeep(f"{reason}; if its driver is dead, say so with `uimeta outcome`, or give --even-if-unfinished")
    # A scheduler may report a failure while the driver goes on, and HDFS dates an open file by its creation.
    if age_ms(max(log.modified_ms, snapshot.attempt.last_event_ms if snapshot else 0)) < ALIVE_MS:
        raise MustKeep(f"{reason}, and it has not been silent for a day")


def _keep_events(events: KeptEvents, log: EventLog, settings: Settings) -> list[Entry]:
    try:
        return events.keep_and_compare(log, settings.redaction_patterns)
    except StoreError as error:
        advice = "If the store is full, remove old snapshots first, or give --archive-to"
        raise StoreError(f"its events could not be kept: {error}. {advice}") from error


def _row_if_complete(snapshot: Snapshot, log: EventLog) -> CatalogEntry:
    if problem := skipped_in(snapshot, log.in_progress) or " ".join(redaction_problems(snapshot)):
        raise MustKeep(problem)
    return CatalogEntry.from_snapshot(snapshot)


def _delete(repository: Repository, policy: PrunePolicy, cleared: _ClearedLog) -> PruneAction:
    log, stored, settings, snapshots = cleared.log, cleared.stored, repository.settings, repository.snapshots
    store, paths = _files_to_delete(log, settings)
    with announcing(snapshots, stored, MarkKind.DELETING_LOG, cleared.identity, policy.dry_run) as (own, others):
        if not cleared.archive_url and any(
            mark.kind is MarkKind.REMOVED and mark.sequence > stored.sequence for mark in others
        ):
            raise MustKeep(_SNAPSHOT_GOES)
        if snapshots.latest(stored) != stored:
            raise MustKeep(_SNAPSHOT_CHANGED)
        if cleared.kept_objects and (
            is_under_way(MarkKind.DELETING_EVENTS, others)
            or KeptEvents.of_run(snapshots, stored.id, cleared.identity).entries() != cleared.kept_objects
        ):
            raise MustKeep("its kept events are being deleted or rewritten")
        if open_log(log.url, settings.storage_options).fingerprint != log.fingerprint:
            raise MustKeep("it changed while it was being verified")
    log_bytes = log.stored_bytes
    if not policy.dry_run:
        marks = snapshots.marks_beside(stored)
        if cleared.archive_url and not stored.tombstone:
            # On a full disk the log goes all the same. Its snapshot then counts as an only copy without --archive-to.
            with suppress(StoreError):
                marks.add(MarkKind.ARCHIVED, cleared.identity, text=cleared.archive_url, access=log.access)
        _delete_files(log, store, paths)
        # From here on, the absence of the log protects the snapshot.
        marks.delete(*own)
    if cleared.archive_url:
        return PruneAction(PruneStep.ARCHIVE_LOG, log.url, size_bytes=log_bytes)
    stored_bytes = None if policy.dry_run else cleared.snapshot_bytes + sum(file.size for file in cleared.kept_objects)
    message = _EVENTS_KEPT if policy.keep_events else _EVENTS_LOST
    return PruneAction(PruneStep.DELETE_LOG, log.url, message, log_bytes, replaced_by_bytes=stored_bytes)


def _delete_files(log: EventLog, store: Store, paths: list[str]) -> None:
    for path in paths:
        # A store also removes the directories that a deletion empties, up to its own root.
        parent, name = open_parent(store.url_of(path), store.options)
        parent.delete(name)
    if is_rolling_directory(log.url) and not isinstance(log.source, Archive):
        parent, name = open_parent(log.url, store.options)
        parent.remove_directory(name)


def _files_to_delete(log: EventLog, settings: Settings) -> tuple[Store, list[str]]:
    """Return a log's files in the order of their deletion, or raise `MustKeep`.

    The status file goes before the parts, so that Spark ignores what a crash leaves. The first part goes last, so
    that we still know whose log it is.
    """
    paths = [file.path for file in reversed(log.files)]
    if isinstance(log.source, Archive):
        if {member.path for member in log.source.members()} != set(paths):
            raise MustKeep("its zip holds other files too")
        store, paths = log.source.store, [log.source.file.path]
    else:
        store = log.source
        if log.layout == "rolling" and is_rolling_directory(log.url):
            paths = _stale_status_files(store, paths) + paths
    for url in map(store.url_of, paths):
        if not lies_within(url, settings.logs):
            raise MustKeep(f"{url} lies outside LOGS, or is a link to a file that does")
    # Hadoop keeps a checksum beside each file on local disk.
    checksums = [join(dirname(path), f".{basename(path)}.crc") for path in paths if store.is_local]
    return store, [path for path in checksums if lies_within(store.url_of(path), settings.logs)] + paths


def _stale_status_files(store: Store, paths: list[str]) -> list[str]:
    """Return the in-progress status file that a mirror has left in a finished log's directory, if there is one.

    Raises `MustKeep` if the directory has data that replay does not read, such as the parts that a compaction has left.
    """
    others = [file for file in store.list(dirname(paths[0])) if file.path not in paths]
    for file in others:
        if file.size and not basename(file.path).startswith("."):
            raise MustKeep(f"its directory also holds {basename(file.path)}, which is not verified")
    return [file.path for file in others if not file.size and file.path.removesuffix(IN_PROGRESS) in paths]
