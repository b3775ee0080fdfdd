"""Chooses the snapshots and kept events that a policy removes, and removes them for good."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from uimeta.catalog import CatalogEntry
from uimeta.errors import UimetaError
from uimeta.eventlog import UnreadableLog
from uimeta.ingest.head import LogHead
from uimeta.kept_events import CorruptEvents, KeptEvents
from uimeta.model.application import Attempt
from uimeta.model.attempt_id import AttemptId
from uimeta.repository import Repository
from uimeta.repository.abandoned import delete_abandoned_files
from uimeta.retention.actions import MustKeep, PruneAction, PrunePolicy, PruneStep
from uimeta.retention.ages import age_ms, last_active_ms
from uimeta.retention.copies import CopyFinder
from uimeta.retention.exclusion import ALIVE_MS, announcing, is_under_way
from uimeta.retention.survey import survey
from uimeta.snapshot import (
    GRACE_MS,
    SNAPSHOT_UNREADABLE,
    CorruptSnapshot,
    Head,
    Header,
    LostRace,
    NewerSnapshot,
    SnapshotGone,
)
from uimeta.snapshot.marks import Mark, MarkKind, run_started_at
from uimeta.storage import Entry, StoreError, narrowest

_THREADS = 16
_BATCH_ATTEMPTS = 1000


class _Summary(NamedTuple):
    """As little of a catalog row as pruning needs, since it holds one for every attempt."""

    tombstone_row: CatalogEntry
    sequence: int
    stored_bytes: int
    completed: bool
    active_ms: int

    @classmethod
    def of(cls, row: CatalogEntry, head: Head) -> "_Summary":
        active_ms = last_active_ms(row, head.entry.modified_ms)
        return cls(row.as_tombstone(row.sequence), row.sequence, row.stored_bytes, row.attempt.completed, active_ms)


class _OnlyCopy(MustKeep):
    pass


class SnapshotPruner:
    """Reads the store when it is made, and changes nothing before `run`."""

    def __init__(self, repository: Repository, policy: PrunePolicy, copies: CopyFinder) -> None:
        self._repository, self._policy, self._copies = repository, policy, copies
        self._snapshots = repository.snapshots
        # The store has the last word on what exists. The catalog only saves reading each snapshot.
        self.heads = {head.id: head for head in self._snapshots.all_heads()}
        self._summaries = {
            head.id: _Summary.of(row, head)
            for row in repository.catalog.entries()
            if (head := self.heads.get(row.attempt.id))
        }
        if unknown := policy.ids - {name for attempt in self.heads for name in (attempt.app_id, str(attempt))}:
            place = repository.settings.snapshots
            raise UimetaError(f"there is no snapshot of {min(unknown)} in {place}; nothing was pruned")
        self._of_unknown_age: list[PruneAction] = []
        self._removed: set[AttemptId] = set()
        self.to_remove = {head.id: head for head in self._selected()}

    def run(self) -> Iterator[PruneAction]:
        yield from self._of_unknown_age
        with ThreadPoolExecutor(_THREADS) as threads:
            waiting = iter(self.to_remove.values())
            while batch := list(islice(waiting, _BATCH_ATTEMPTS)):
                results = list(threads.map(self._remove, batch))
                yield from (action for action, _ in results)
                yield from self._unlist((tombstone, head) for head, (_, tombstone) in zip(batch, results, strict=True))
            contents = survey(self._snapshots, self.heads.values())
            expired = filter(self._has_expired_events, contents.with_events)
            yield from filter(None, threads.map(self._delete_events, expired))
            if not self._policy.dry_run:
                # An interrupted run may have left tombstones without their rows, or with the objects beneath them.
                crowded = (head for head in contents.with_garbage if head.id not in self._removed)
                yield from filter(None, threads.map(self._collect, crowded))
                yield from filter(None, threads.map(self._delete_if_old, contents.lone_reports))
                yield from self._unlist((head, head) for head in self.heads.values() if self._lacks_its_row(head))
                yield from self._erase_rows()

    def _selected(self) -> Iterator[Head]:
        policy, aged = self._policy, []
        for head in (head for head in self.heads.values() if not head.tombstone):
            if policy.names(head.id):
                self._summarize(head)
                yield head
            elif (policy.max_age_ms, policy.max_count) != (None, None) and (summary := self._summarize(head)):
                aged.append((summary, head))
        aged.sort(key=lambda pair: pair[0].active_ms, reverse=True)
        completed = 0
        for summary, head in aged:
            completed += summary.completed
            too_many = summary.completed and policy.max_count is not None and completed > policy.max_count
            if too_many or self._is_older(summary, policy.max_age_ms):
                yield head

    def _is_older(self, summary: _Summary, limit_ms: int | None) -> bool:
        if limit_ms is None or age_ms(summary.active_ms) <= limit_ms:
            return False
        if summary.completed:
            return True
        # A log that no follower reads may have gone on long after its snapshot.
        row = summary.tombstone_row
        log = self._copies.log_at(row.source)
        # HDFS dates an open file by its creation, so the time of such a change is unknown.
        if log and log.fingerprint != row.source_fingerprint and log.modified_ms == row.source_modified_ms:
            return False
        return age_ms(max(summary.active_ms, log.modified_ms if log else 0)) > max(limit_ms, ALIVE_MS)

    def _summarize(self, head: Head) -> _Summary | None:
        summary = self._summaries.get(head.id)
        if summary is None or summary.sequence != head.sequence:
            try:
                row = CatalogEntry.from_snapshot(self._snapshots.load(head))
            except SNAPSHOT_UNREADABLE as error:
                if not self._policy.names(head.id):
                    self._of_unknown_age.append(
                        PruneAction(PruneStep.KEEP, str(head.id), f"its age is unknown: {error}")
                    )
                return None
            summary = self._summaries[head.id] = _Summary.of(row, head)
        return summary

    def _remove(self, head: Head) -> tuple[PruneAction, Head | None]:
        """Return what was done, and the tombstone if one was written."""
        summary = self._summaries.get(head.id)
        try:
            risk, _ = self._clear(head, MarkKind.REMOVED)
            events_bytes = sum(events.stored_bytes() for events in self._kept_events(head))
            tombstone = None if self._policy.dry_run else self._snapshots.tombstone(head)
        except (MustKeep, UimetaError) as error:
            return _not_done(str(head.id), error), None
        if tombstone:
            self._removed.add(head.id)
            # The next run collects what this one cannot.
            with suppress(StoreError):
                self._empty_beneath(tombstone)
        size_bytes = events_bytes + (summary.stored_bytes if summary else 0)
        return PruneAction(PruneStep.REMOVE_SNAPSHOT, str(head.id), risk, size_bytes, bool(risk)), tombstone

    def _has_expired_events(self, head: Head) -> bool:
        limit_ms, policy = self._policy.max_events_age_ms, self._policy
        if (
            limit_ms is None
            or head.tombstone
            or head.id in self._removed
            or (policy.dry_run and head.id in self.to_remove)
        ):
            return False
        summary = self._summarize(head)
        return summary is not None and self._is_older(summary, limit_ms)

    def _delete_events(self, head: Head) -> PruneAction:
        try:
            snapshot = self._snapshots.load(head)
            self._risk(head, snapshot.header, log_is_going=False)
            # The events are all that a damaged snapshot could be repaired from.
            snapshot.verify()
            risk, own = self._clear(head, MarkKind.DELETING_EVENTS)
            events = KeptEvents.of_snapshot(self._snapshots, snapshot.header)
            size_bytes = events.stored_bytes()
            if not self._policy.dry_run:
                events.delete()
                self._snapshots.marks_beside(head).delete(*own)
        except (MustKeep, UimetaError) as error:
            return _not_done(f"the kept events of {head.id}", error)
        return PruneAction(PruneStep.DELETE_EVENTS, str(head.id), risk, size_bytes, bool(risk))

    def _kept_events(self, head: Head) -> list[KeptEvents]:
        return KeptEvents.of_every_run(self._snapshots, head.directory)

    def _clear(self, head: Head, kind: MarkKind) -> tuple[str, list[Mark]]:
        """Write the mark that announces a removal, or raise `MustKeep`. Return what `_risk` does, and the mark."""
        summary, header = self._summaries.get(head.id), None
        with suppress(*SNAPSHOT_UNREADABLE):
            header = self._snapshots.load(head).header
        start_ms = summary.tombstone_row.attempt.start_ms if summary else -1
        run = header.identity if header else run_started_at(start_ms)
        # Asking before the mark too spares a store of only copies two writes for each, on every run.
        self._risk(head, header, log_is_going=False)
        with announcing(self._snapshots, head, kind, run, self._policy.dry_run) as (own, others):
            return self._risk(head, header, is_under_way(MarkKind.DELETING_LOG, others)), own

    def _risk(self, head: Head, header: Header | None, log_is_going: bool) -> str:
        """Return why the store holds the run's only copy, if it does. Without leave to remove that, raise instead."""
        summary = self._summaries.get(head.id)
        reason = self._copies.why_only_copy(head, summary.tombstone_row if summary else None, header, log_is_going)
        if reason and not self._policy.even_if_only_copy:
            raise _OnlyCopy(f"{reason}; give --even-if-only-copy to remove it")
        return reason

    def _empty_beneath(self, tombstone: Head) -> int:
        """Delete what a removed run has left in its directory, and return how many bytes that was."""
        marks = self._snapshots.marks_beside(tombstone)
        found = marks.find(*MarkKind)
        # Another run with these ids may be arriving, so only what belongs to a removed one goes.
        removed_runs = {mark.run for mark in found if mark.kind is MarkKind.REMOVED}
        leftovers = [kept for kept in self._kept_events(tombstone) if self._was_removed(kept, tombstone, removed_runs)]
        # The run may have been restored since it was listed, and a prune may rely on these events to delete its log.
        run = min(removed_runs, default=run_started_at(-1))
        own = [marks.add(MarkKind.DELETING_EVENTS, run, tombstone.sequence + 1)] if leftovers else []
        try:
            if self._snapshots.latest(tombstone) != tombstone:
                return 0
            freed = sum(events.stored_bytes() for events in leftovers)
            for events in leftovers:
                events.delete()
        finally:
            marks.delete(*own)
        marks.delete(*(mark for mark in found if mark.run in removed_runs and _is_obsolete(mark)))
        return freed + sum(file.size for file in self._snapshots.collect_garbage(tombstone, grace_ms=0))

    def _was_removed(self, events: KeptEvents, tombstone: Head, removed_runs: Iterable[str]) -> bool:
        if events.directory in (
            KeptEvents.of_run(self._snapshots, tombstone.id, run).directory for run in removed_runs
        ):
            return True
        # Damage may have hidden the removed snapshot's identity.
        with suppress(UnreadableLog, CorruptEvents):
            if log := events.open():
                run = LogHead.of(log)
                return self._snapshots.was_removed(tombstone, run.identity, run.start_ms)
        return False

    def _delete_if_old(self, report: Entry) -> PruneAction | None:
        """Delete an outcome report that has waited for its log for longer than runs are kept."""
        if self._policy.max_age_ms is None or age_ms(report.modified_ms) <= max(self._policy.max_age_ms, ALIVE_MS):
            return None
        url = self._snapshots.store.url_of(report.path)
        try:
            self._snapshots.store.delete(report.path)
        except StoreError as error:
            return _not_done(url, error)
        return PruneAction(PruneStep.COLLECT, url, size_bytes=report.size)

    def _lacks_its_row(self, head: Head) -> bool:
        summary = self._summaries.get(head.id)
        return head.tombstone and summary is not None and summary.sequence < head.sequence

    def _unlist(self, removed: Iterable[tuple[Head | None, Head]]) -> Iterator[PruneAction]:
        """Add the catalog rows of tombstones. Each comes with the head whose readers may see its row."""
        rows, accesses = [], []
        for tombstone, head in removed:
            if tombstone:
                summary = self._summaries.get(head.id)
                ids = Attempt(app_id=head.app_id, attempt_id=head.attempt_id)
                row = summary.tombstone_row if summary else CatalogEntry(attempt=ids, sequence=0)
                rows.append(row.as_tombstone(tombstone.sequence))
                accesses.append(head.entry.access)
        try:
            self._repository.publish(rows, narrowest(accesses))
        except StoreError as error:
            yield _catalog_failure(error)

    def _erase_rows(self) -> Iterator[PruneAction]:
        try:
            delete_abandoned_files(self._repository.store, self._repository.settings.tenant)
            self._repository.catalog.compact()
            self._repository.reader.fleet().erase_removed()
        except StoreError as error:
            yield _catalog_failure(error)

    def _collect(self, head: Head) -> PruneAction | None:
        try:
            if head.tombstone:
                freed = self._empty_beneath(head)
            else:
                # Older objects are all that a repair could fall back on, if the head turned out damaged.
                self._snapshots.load(head).verify()
                freed = sum(file.size for file in self._snapshots.collect_garbage(head, GRACE_MS))
        except SnapshotGone:
            return None
        except (CorruptSnapshot, NewerSnapshot) as error:
            return PruneAction(PruneStep.KEEP, str(head.id), str(error))
        except UimetaError as error:
            return PruneAction(PruneStep.FAIL, str(head.id), str(error))
        return PruneAction(PruneStep.COLLECT, str(head.id), size_bytes=freed) if freed else None


def _is_obsolete(mark: Mark) -> bool:
    """Return whether a removed run's mark may go. A slow prune's still counts if the run is restored."""
    if mark.kind in (MarkKind.DELETING_LOG, MarkKind.DELETING_EVENTS):
        return not is_under_way(mark.kind, [mark])
    return mark.kind is not MarkKind.REMOVED


def _not_done(target: str, error: MustKeep | UimetaError) -> PruneAction:
    if isinstance(error, LostRace | SnapshotGone):
        return PruneAction(PruneStep.KEEP, target, "its snapshot has just changed")
    step = PruneStep.KEEP if isinstance(error, MustKeep) else PruneStep.FAIL
    return PruneAction(step, target, str(error), only_copy=isinstance(error, _OnlyCopy))


def _catalog_failure(error: StoreError) -> PruneAction:
    """A full disk must not stop the removals that free it."""
    return PruneAction(PruneStep.FAIL, "the catalog", f"{error}; the next prune with --yes brings it up to date")
