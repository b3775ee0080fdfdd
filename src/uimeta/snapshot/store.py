"""The store protocol: finding, committing and removing an attempt's snapshots, with create-only puts alone."""

import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import BinaryIO, cast

from uimeta.model.attempt_id import AttemptId
from uimeta.snapshot import paths
from uimeta.snapshot.cache import RecordCache
from uimeta.snapshot.container import TOMBSTONE, Header, Reference
from uimeta.snapshot.draft import Draft
from uimeta.snapshot.errors import (
    SNAPSHOT_UNREADABLE,
    CorruptSnapshot,
    LostRace,
    SnapshotGone,
    SnapshotRemoved,
    WouldLoseEvents,
)
from uimeta.snapshot.layout import APPS, LayoutStore
from uimeta.snapshot.marks import MarkKind, Marks, run_started_at
from uimeta.snapshot.outcomes import OutcomeFiles, StoredReport, is_outcome_report
from uimeta.snapshot.reader import Snapshot
from uimeta.snapshot.scratch import MEMORY_BYTES
from uimeta.snapshot.segment import Segment
from uimeta.snapshot.succession import check_successor, has_only_grown
from uimeta.snapshot.writer import unmerged_segments, write_object
from uimeta.storage import Access, AlreadyExists, Entry, NotFound, Store, StoreError

# A reader may go on using a manifest for this long after a newer one has been committed.
GRACE_MS = 5 * 60_000


@dataclass(frozen=True)
class Head:
    """An attempt's newest object. If no header can be read, an id that is too long for a path is its hashed name."""

    app_id: str
    attempt_id: str | None
    sequence: int
    entry: Entry
    tombstone: bool = False
    # These are the application's outcome reports and, if there are any, the heads of its other attempts.
    report_files: tuple[Entry, ...] = field(default=(), compare=False)
    other_attempts: "tuple[Head, ...]" = field(default=(), compare=False)
    # The listing that found them began at this time.
    listed_ns: int = field(default=0, compare=False)

    @property
    def id(self) -> AttemptId:
        return AttemptId(self.app_id, self.attempt_id)

    @property
    def directory(self) -> str:
        return self.entry.path.rpartition("/")[0]


class SnapshotStore:
    """One tenant's snapshots. Thread-safe. Unless it is given a cache to share, it has one of its own.

    `listed_start_ms` gives the start of the run that a tombstone replaced, if the catalog knows it.
    """

    def __init__(
        self,
        store: Store,
        tenant: str | None = None,
        cache: RecordCache | None = None,
        listed_start_ms: Callable[[Head], int | None] | None = None,
    ) -> None:
        self._listed_start_ms = listed_start_ms
        self.store: Store = LayoutStore(store, tenant)
        self.tenant = tenant
        self.cache = cache or RecordCache()
        self.outcome_files = OutcomeFiles(self.store, self.cache)
        self._root = f"{paths.tenant_prefix(tenant)}{APPS}/"

    def directory(self, app_id: str, attempt_id: str | None) -> str:
        return self._root + paths.attempt_directory(app_id, attempt_id)

    def heads(self, app_id: str) -> list[Head]:
        """Return the head of each of an application's attempts, tombstones included."""
        return list(self._heads(self._root + paths.encode_name(app_id)))

    def all_heads(self) -> Iterator[Head]:
        return self._heads(self._root)

    def all_files(self) -> Iterator[Entry]:
        """Yield every file in the attempts' directories: snapshot objects, marks and kept events."""
        return self.store.list(self._root)

    def head(self, app_id: str, attempt_id: str | None) -> Head | None:
        return next(self._heads(self.directory(app_id, attempt_id)), None)

    def latest(self, head: Head) -> Head | None:
        """Return the attempt's head as it is now. The ids of a tombstone or a damaged head may be hashed names."""
        return next(self._heads(head.directory), None)

    def open(self, app_id: str, attempt_id: str | None) -> Snapshot | None:
        """Return the attempt's newest snapshot, or None if it has none or was removed."""
        while (head := self.head(app_id, attempt_id)) and not head.tombstone:
            try:
                return self.load(head)
            except SnapshotGone:
                if head == self.head(app_id, attempt_id):
                    raise
        return None

    def load(self, head: Head) -> Snapshot:
        if head.tombstone:
            raise SnapshotRemoved(head.app_id)
        segment = self._segment(head.directory, head.sequence, head.entry.size, head.entry.version)
        open_segment = partial(self._referenced_segment, segment)
        return Snapshot(segment, open_segment, head.listed_ns, head.report_files, partial(self._reports_about, head))

    def newest_intact(self, head: Head) -> Snapshot | None:
        """Return the attempt's newest snapshot that has no damage. It is older than the head if the head is damaged."""
        for candidate in map(self._described, self._objects(head.directory)):
            if candidate.tombstone:
                break
            with suppress(CorruptSnapshot, SnapshotGone):
                snapshot = self.load(candidate)
                snapshot.verify()
                return snapshot
        return None

    def commit(
        self,
        draft: Draft,
        header: Header,
        access: Access | None = None,
        final: bool = False,
        replaced: Snapshot | None = None,
    ) -> Snapshot:
        """Make the draft the attempt's head. `final` merges everything into one object, which is quickest to read.

        A draft with a base extends it, and the base must still be the head. One without takes the place of
        `replaced`, but of no other intact snapshot, which may have patterns or a driver's exit that the draft lacks.
        """
        directory = self.directory(header.attempt.app_id, header.attempt.attempt_id)
        head = next(self._heads(directory), None)
        if draft.base and not (head and self.load(head).references == draft.base.references):
            raise self._lost_race(directory)
        if head:
            self._check_replacement(head, header)
            if not draft.base and self._is_unseen(head, replaced):
                raise self._lost_race(directory)
        references = draft.base.references if draft.base else []
        unmerged = 0 if final else unmerged_segments(references)
        created = self._write(directory, head, draft, header, access, unmerged)
        snapshot = self.load(created)
        draft.restart_from(snapshot)
        if unmerged < len(references):
            # The commit stands even if this fails, and the next merge tries again.
            with suppress(StoreError):
                self.collect_garbage(created)
        return snapshot

    def replace(self, snapshot: Snapshot, draft: Draft, header: Header) -> Snapshot:
        """Put a draft without a base in the place of `snapshot`, which must be the head, and erase that at once."""
        directory = self.directory(header.attempt.app_id, header.attempt.attempt_id)
        head = next(self._heads(directory), None)
        if not (head and self.load(head).references == snapshot.references):
            raise self._lost_race(directory)
        created = self._write(directory, head, draft, header, head.entry.access, unmerged=0)
        self.collect_garbage(created, grace_ms=0)
        return self.load(created)

    def tombstone(self, head: Head) -> Head:
        """Remove a snapshot for good, unless its head has moved. Its bytes go when its garbage is collected.

        The caller first writes a `REMOVED` mark with the next sequence, which says what run the tombstone is for.
        """
        if head.tombstone:
            return head
        reports = []
        with suppress(*SNAPSHOT_UNREADABLE):
            reports = self.load(head).reports if head.report_files else []
        try:
            tombstone = self._create(head.directory, head, TOMBSTONE, None)
        except StoreError:
            if not self._is_marked_removed(head.directory, head.sequence + 1):
                raise
            # A full disk still takes an empty file, and removing snapshots is the way to free it.
            tombstone = self._create(head.directory, head, b"", None)
        self.outcome_files.delete(reports)
        return tombstone

    def restore(self, tombstone: Head, content: BinaryIO, access: Access | None) -> Head:
        """Put a snapshot of one object on top of a tombstone, since only a higher sequence outranks its row."""
        return self._create(tombstone.directory, tombstone, content, access)

    def marks(self, app_id: str, attempt_id: str | None) -> Marks:
        return Marks(self.store, self.directory(app_id, attempt_id))

    def marks_beside(self, head: Head) -> Marks:
        return Marks(self.store, head.directory)

    def was_removed(self, head: Head, identity: str, start_ms: int) -> bool:
        """Return whether this run's snapshot was removed on purpose. The head is a tombstone, or is another run's.

        A tombstone without a mark is for the run that the catalog lists, or for any run if the catalog has lost that.
        """
        marks = self.marks_beside(head).find(MarkKind.REMOVED)
        runs = {mark.run for mark in marks}
        if head.tombstone and all(mark.sequence != head.sequence for mark in marks):
            if (listed_ms := self._listed_start_ms(head) if self._listed_start_ms else None) is None:
                return True
            runs.add(run_started_at(listed_ms))
        return not runs.isdisjoint((identity, run_started_at(start_ms)))

    def _is_marked_removed(self, directory: str, sequence: int) -> bool:
        return any(mark.sequence == sequence for mark in Marks(self.store, directory).find(MarkKind.REMOVED))

    def _pass_tombstone(self, head: Head, header: Header) -> None:
        if self.was_removed(head, header.identity, header.attempt.start_ms):
            raise SnapshotRemoved(head.app_id)
        # The new run's row is about to replace the one that says which run was removed.
        unmarked = not self._is_marked_removed(head.directory, head.sequence)
        if unmarked and self._listed_start_ms and (listed_ms := self._listed_start_ms(head)) is not None:
            self.marks_beside(head).add(MarkKind.REMOVED, run_started_at(listed_ms), head.sequence)

    def collect_garbage(self, head: Head, grace_ms: int = GRACE_MS) -> list[Entry]:
        """Delete the attempt's objects that no head has referred to for the grace period, and return them."""
        objects = list(self._objects(head.directory))
        cutoff_ms = time.time() * 1000 - grace_ms
        # Every later head refers only to this one's objects, or to newer ones.
        settled = next((found for found in objects if not grace_ms or found.entry.modified_ms <= cutoff_ms), None)
        if settled is None or settled is objects[-1]:
            return []
        needed = set()
        if not (settled := self._described(settled)).tombstone:
            try:
                needed = {reference.sequence for reference in self.load(settled).references}
            except SNAPSHOT_UNREADABLE:
                return []
        garbage = [old.entry for old in objects if old.sequence < settled.sequence and old.sequence not in needed]
        for entry in garbage:
            self.store.delete(entry.path)
        return garbage

    def _is_unseen(self, head: Head, seen: Snapshot | None) -> bool:
        """Return whether the head is an intact snapshot that a writer who started from `seen` does not know of."""
        with suppress(CorruptSnapshot, SnapshotRemoved):
            current = self.load(head)
            # A long replay would never overtake a follower if each of that one's commits counted.
            if not (seen and (seen.sequence == current.sequence or has_only_grown(seen, current))):
                current.verify()
                return True
        return False

    def _check_replacement(self, head: Head, header: Header) -> None:
        if head.tombstone:
            return self._pass_tombstone(head, header)
        try:
            current = self.load(head)
        except CorruptSnapshot:
            pass
        else:
            with suppress(WouldLoseEvents):
                return check_successor(current, header)
        # Only a snapshot that can be read in full is owed protection from one that lacks some of its events.
        if intact := self.newest_intact(head):
            check_successor(intact, header)
        return None

    def _write(
        self, directory: str, previous: Head | None, draft: Draft, header: Header, access: Access | None, unmerged: int
    ) -> Head:
        with tempfile.SpooledTemporaryFile(MEMORY_BYTES) as output:
            write_object(output, draft, header, unmerged)
            output.seek(0)
            return self._create(directory, previous, cast(BinaryIO, output), access)

    def _create(self, directory: str, previous: Head | None, data: bytes | BinaryIO, access: Access | None) -> Head:
        sequence = previous.sequence + 1 if previous else 1
        try:
            self.store.create(paths.object_path(directory, sequence), data, access)
        except AlreadyExists:
            raise self._lost_race(directory) from None
        # The number may have been free only because it was used and collected long ago.
        head = next(self._heads(directory), None)
        if head is None or head.sequence != sequence:
            raise self._lost_race(directory)
        return head

    def _lost_race(self, directory: str) -> LostRace:
        return LostRace(f"another writer changed {self.store.url_of(directory)} first; open it again and retry")

    def _objects(self, prefix: str) -> Iterator[Head]:
        """Yield every object under the prefix, by attempt and newest first, described from its path alone."""
        # Not every store lists in order.
        return self._objects_among(sorted(self.store.list(prefix), key=attrgetter("path")))

    def _objects_among(self, entries: Iterable[Entry]) -> Iterator[Head]:
        for entry in entries:
            if parsed := paths.parse_object_path(entry.path.removeprefix(self._root)):
                app_name, attempt_name, sequence = parsed
                yield Head(
                    paths.decode_name(app_name), attempt_name and paths.decode_name(attempt_name), sequence, entry
                )

    def _heads(self, prefix: str) -> Iterator[Head]:
        # A report that names no attempt lies beside the directories of the attempts, so all of them are listed.
        parent, _, name = prefix.rpartition("/")
        is_attempt = name.startswith("attempt") and f"{parent}/" != self._root
        listed_ns = time.time_ns()
        entries = sorted(self.store.list(parent if is_attempt else prefix), key=attrgetter("path"))
        for _, group in groupby(entries, lambda entry: entry.path.removeprefix(self._root).partition("/")[0]):
            files = list(group)
            heads = [next(objects) for _, objects in groupby(self._objects_among(files), attrgetter("directory"))]
            reports = tuple(filter(is_outcome_report, files))
            for head in heads:
                if not is_attempt or head.directory == prefix:
                    others = tuple(other for other in heads if reports and other is not head)
                    yield self._described(
                        replace(head, report_files=reports, other_attempts=others, listed_ns=listed_ns)
                    )

    def _reports_about(self, head: Head, header: Header) -> list[StoredReport]:
        """A report that names no attempt is about the last one that had started when it was made, or else the first."""
        unnamed = f"{head.directory.rpartition('/')[0]}/attempt"
        files = [entry for entry in head.report_files if entry.path.rpartition("/")[0] in (head.directory, unnamed)]
        found = [stored for stored in self.outcome_files.read(files) if stored.report.run in ("", header.identity)]
        if head.attempt_id is None or all(stored.directory != unnamed for stored in found):
            return found
        starts = [own := (header.attempt.start_ms, head.directory)]
        for other in head.other_attempts:
            with suppress(*SNAPSHOT_UNREADABLE, SnapshotRemoved):
                starts.append((self.load(self._described(other)).header.attempt.start_ms, other.directory))

        def is_ours(report_ms: int) -> bool:
            return own == max((start for start in starts if start[0] <= report_ms), default=min(starts))

        return [stored for stored in found if stored.directory != unnamed or is_ours(stored.report.reported_ms)]

    def _described(self, head: Head) -> Head:
        with suppress(NotFound, *SNAPSHOT_UNREADABLE):
            if head.entry.size == len(TOMBSTONE):
                return replace(head, tombstone=self.store.read(head.entry.path) == TOMBSTONE)
            if not head.entry.size:
                return replace(head, tombstone=self._is_marked_removed(head.directory, head.sequence))
            if paths.is_hashed(head.directory.removeprefix(self._root)):
                attempt = self.load(head).header.attempt
                return replace(head, app_id=attempt.app_id, attempt_id=attempt.attempt_id)
        return head

    def _segment(self, directory: str, sequence: int, size: int, version: str) -> Segment:
        key = (self.store.url, directory, sequence, version)
        segment: Segment | None = self.cache.get(key)
        if segment is None:
            segment = Segment(self.store, self.cache, directory, sequence, size)
            self.cache.put(key, segment, segment.size_in_memory)
            self.cache.put((self.store.url, directory, segment.reference), segment, segment.size_in_memory)
        return segment

    def _referenced_segment(self, head: Segment, reference: Reference) -> Segment:
        segment: Segment | None = self.cache.get((self.store.url, head.directory, reference))
        if segment is not None:
            return segment
        try:
            segment = self._segment(head.directory, reference.sequence, reference.size, str(reference.checksum))
        except SnapshotGone:
            newest = next(self._objects(head.directory), None)
            if newest is None or newest.sequence != head.reference.sequence:
                raise
            raise CorruptSnapshot(head.url, f"its segment {reference.sequence} is missing") from None
        if segment.reference != reference:
            raise CorruptSnapshot(head.url, f"{segment.url} is not the segment that it was written on top of")
        return segment
