"""One run's kept events in a store: keeping, comparing, opening and deleting them, with create-only puts alone."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from posixpath import basename
from typing import BinaryIO, cast

from msgspec.structs import replace

from uimeta.eventlog import EventLog, Part, read_head
from uimeta.kept_events.container import KeptPart, Origin, PartFooter, write_footer, write_pieces
from uimeta.kept_events.errors import CorruptEvents, EventsNotKept
from uimeta.kept_events.layout import DIRECTORY_PREFIX, KeptEventLog, PartKey, fullest, parse_object_name
from uimeta.kept_events.masking import MaskedText
from uimeta.model.attempt_id import AttemptId
from uimeta.snapshot import Header, LostRace, SnapshotStore
from uimeta.snapshot.paths import encode_name
from uimeta.snapshot.scratch import MEMORY_BYTES
from uimeta.storage import Access, AlreadyExists, Entry, NotFound, Store
from uimeta.storage.stream import open_stream
from uimeta.versions import combined_patterns, rules_name

# The objects of one part by their version. The highest counts, and the others are about to be deleted.
_Versions = dict[int, Entry]
_MAX_RACES = 5


def closed_parts(log: EventLog) -> Sequence[Part]:
    """Return the parts that Spark has finished."""
    return log.parts[:-1] if log.in_progress else log.parts


class KeptEvents:
    """The kept events of one run, which need not have any yet. Each file of its log is one object.

    Every call lists the store afresh. An instance remembers the footers that it has read, so a follower should keep it.
    """

    def __init__(self, store: Store, directory: str) -> None:
        self.store = store
        self.directory = directory
        self._loaded: dict[Entry, KeptPart] = {}

    @classmethod
    def of_run(cls, snapshots: SnapshotStore, attempt: AttemptId, identity: str) -> "KeptEvents":
        return cls(snapshots.store, f"{snapshots.directory(*attempt)}/{DIRECTORY_PREFIX}{encode_name(identity)}")

    @classmethod
    def of_snapshot(cls, snapshots: SnapshotStore, header: Header) -> "KeptEvents":
        return cls.of_run(snapshots, header.attempt.id, header.identity)

    @classmethod
    def of_every_run(cls, snapshots: SnapshotStore, attempt_directory: str) -> list["KeptEvents"]:
        """Return those under an attempt's directory, also of runs whose snapshot is gone or cannot be read."""
        directories = snapshots.store.list_dir(attempt_directory).directories
        return [cls(snapshots.store, path) for path in directories if basename(path).startswith(DIRECTORY_PREFIX)]

    @property
    def url(self) -> str:
        return self.store.url_of(self.directory)

    def entries(self) -> list[Entry]:
        """Return the stored objects in the order of their parts. This takes one listing."""
        return _in_order(self._listed())

    def stored_bytes(self) -> int:
        return sum(entry.size for entry in self.entries())

    def open(self) -> KeptEventLog | None:
        """Return the events as a log, or None if there are none. Damage raises CorruptEvents, here or when read."""
        parts = self._parts()
        keys = fullest(parts)
        return KeptEventLog.of(self.store, self.directory, {key: parts[key] for key in keys}) if keys else None

    def shortcomings(self) -> list[str]:
        """Return why the events are not the whole of a finished log, judging by footers alone."""
        if (log := self.open()) is None:
            return ["no events were kept"]
        reasons = log.losses
        first = log.parts[0].number if log.compacted else 1
        if log.layout == "rolling" and log.parts[-1].number - first >= len(log.parts):
            reasons.append("some parts of the log were not kept")
        if log.in_progress or not all(part.footer.origin.closed for part in log.objects.values()):
            reasons.append("the log had not ended when its events were kept")
        return reasons

    def verify(self) -> None:
        """Unpack everything, and raise CorruptEvents if any byte is wrong."""
        for part in self._parts().values():
            _read_through(part)

    def keep(self, log: EventLog, patterns: Sequence[str], parts: Iterable[Part] | None = None) -> None:
        """Keep these parts of the log, or else its closed parts, unless they are kept as they now are.

        A part that has grown replaces its object. No object is replaced by one that holds less or masks less.
        """
        listed, head = self._listed(), cache(partial(read_head, log))
        for part in closed_parts(log) if parts is None else parts:
            for versions in self._tries(PartKey.of(log, part), listed):
                current = self._readable(versions)
                if current and _is_current(current.footer.origin, log, part):
                    break
                if self._keep_part(log, part, head(), patterns, versions, current):
                    break

    def compare(self, log: EventLog, parts: Iterable[Part] | None = None) -> list[str]:
        """Read these parts, or else all, from the log and back from the store, and return why they differ."""
        listed, head = self._listed(), read_head(log)
        chosen = log.parts if parts is None else parts
        return [reason for part in chosen if (reason := self._difference(log, part, head, listed))]

    def keep_and_compare(
        self, log: EventLog, patterns: Sequence[str], parts: Iterable[Part] | None = None
    ) -> list[Entry]:
        """Make sure that the store holds these parts, or else all, so that they may be deleted.

        Raises EventsNotKept unless each was read back and compared, every frame decoded, and no rule masked everything.
        Returns `entries` as they were when they were compared.
        """
        chosen = list(log.parts if parts is None else parts)
        self.keep(log, patterns, chosen)
        listed, head = self._listed(), read_head(log)
        for part in chosen:
            if self._difference(log, part, head, listed):
                # The object may be damaged, or masked by the rules of another release.
                versions = listed.get(key := PartKey.of(log, part), {})
                self._keep_part(log, part, head, patterns, versions, self._readable(versions))
                listed[key] = self._listed().get(key, {})
                if reason := self._difference(log, part, head, listed):
                    raise EventsNotKept(f"the kept events cannot replace {log.url}: {reason}")
        return _in_order(listed)

    def redact_again(self, patterns: Sequence[str]) -> int:
        """Rewrite the objects that today's rules have not masked yet, and return how many.

        Raises EventsNotKept rather than store a part in which a rule masked everything, as no other copy may be left.
        """
        listed, rewritten = self._listed(), 0
        # It is read before any part is rewritten, while it still has the secrets to learn.
        head = cache(lambda: read_head(log) if (log := self.open()) else b"")
        for key in list(listed):
            for versions in self._tries(key, listed):
                # An object that has vanished was replaced or deleted by another writer.
                with suppress(NotFound):
                    if not versions or _is_masked_by(self._load(versions).footer, patterns):
                        break
                    if self._redact_part(key, versions, head(), patterns):
                        rewritten += 1
                        break
        return rewritten

    def delete(self) -> None:
        """Delete every object. The last goes first, so that what a crash leaves is not taken for a finished log."""
        for entry in reversed(self.entries()):
            self.store.delete(entry.path)
        self.store.remove_directory(self.directory)

    def _keep_part(
        self,
        log: EventLog,
        part: Part,
        head: bytes,
        patterns: Sequence[str],
        versions: _Versions,
        current: KeptPart | None,
    ) -> bool:
        """Return False if another writer took the next version first."""
        combined = _combined(current.footer if current else None, patterns)
        text = MaskedText(log, part, head, combined)
        with _scratch_file() as output:
            pieces = write_pieces(output, text)
            origin = _origin(log, part, text.decoded_bytes)
            footer = PartFooter(
                origin=origin, rules=rules_name(combined), patterns=combined, losses=text.losses, pieces=pieces
            )
            if current and _adds_nothing(footer, current.footer) and _is_intact(current):
                return True
            write_footer(output, footer)
            return self._create(PartKey.of(log, part), versions, output, log.access)

    def _redact_part(self, key: PartKey, versions: _Versions, head: bytes, patterns: Sequence[str]) -> bool:
        """Return False if another writer took the next version first."""
        part = self._load(versions)
        alone = KeptEventLog.of(self.store, self.directory, {key: part})
        text = MaskedText(alone, alone.parts[0], head, combined := _combined(part.footer, patterns))
        with _scratch_file() as output:
            pieces = write_pieces(output, text)
            if text.losses:
                raise EventsNotKept(f"the kept events {self.url} were not masked again: {text.losses[0]}")
            write_footer(output, replace(part.footer, rules=rules_name(combined), patterns=combined, pieces=pieces))
            return self._create(key, versions, output, part.entry.access)

    def _tries(self, key: PartKey, listed: dict[PartKey, _Versions]) -> Iterator[_Versions]:
        """Yield a part's versions, and again after each lost race: the winner may have read or masked less."""
        for _ in range(_MAX_RACES):
            # An interrupted writer has left the older ones, which may hold secrets that the newest masks.
            if len(versions := listed.get(key, {})) > 1:
                self._settle(key)
            yield versions
            # The winner has probably written the caller's next parts too.
            listed.clear()
            listed |= self._listed()
        raise LostRace(f"other writers kept changing the kept events {self.url}; try again")

    def _create(self, key: PartKey, versions: _Versions, output: BinaryIO, access: Access | None) -> bool:
        output.seek(0)
        try:
            self.store.create(f"{self.directory}/{key.object_name(max(versions, default=0) + 1)}", output, access)
        except AlreadyExists:
            return False
        if versions:
            self._settle(key)
        return True

    def _settle(self, key: PartKey) -> None:
        """Delete a part's older versions, once the newest has been read back."""
        versions = self._listed().get(key, {})
        if (newest := self._readable(versions)) and _is_intact(newest):
            for version in sorted(versions)[:-1]:
                self.store.delete(versions[version].path)

    def _difference(self, log: EventLog, part: Part, head: bytes, listed: dict[PartKey, _Versions]) -> str | None:
        if not (versions := listed.get(PartKey.of(log, part))):
            return f"{part.name} was not kept"
        try:
            kept = self._load(versions)
            text = MaskedText(log, part, head, kept.footer.patterns)
            with open_stream(kept.text()) as stream:
                if any(stream.read(len(block)) != block for block in text) or stream.read(1):
                    return f"{part.name} differs from its kept copy"
        except CorruptEvents as error:
            return str(error)
        return next(iter(text.losses), None)

    def _listed(self) -> dict[PartKey, _Versions]:
        listed: dict[PartKey, _Versions] = {}
        for entry in self.store.list_dir(self.directory).files:
            if parsed := parse_object_name(basename(entry.path)):
                listed.setdefault(parsed[0], {})[parsed[1]] = entry
        return listed

    def _parts(self) -> dict[PartKey, KeptPart]:
        return {key: self._load(versions) for key, versions in self._listed().items()}

    def _load(self, versions: _Versions) -> KeptPart:
        entry = versions[max(versions)]
        if entry not in self._loaded:
            self._loaded[entry] = KeptPart.load(self.store, entry)
        return self._loaded[entry]

    def _readable(self, versions: _Versions) -> KeptPart | None:
        """Return the newest version, unless it is damaged or another writer has just replaced it."""
        with suppress(CorruptEvents, NotFound):
            return self._load(versions) if versions else None
        return None


def _in_order(listed: dict[PartKey, _Versions]) -> list[Entry]:
    return [entry for _, versions in sorted(listed.items()) for entry in versions.values()]


def _scratch_file() -> BinaryIO:
    return cast(BinaryIO, tempfile.SpooledTemporaryFile(MEMORY_BYTES))


def _origin(log: EventLog, part: Part, decoded_bytes: int) -> Origin:
    last = part == log.parts[-1]
    return Origin(
        log_name=log.name,
        location=log.location,
        file_name=basename(part.file.path),
        status_name=basename(log.status_file.path) if log.status_file else None,
        stored_bytes=part.file.size,
        decoded_bytes=decoded_bytes,
        modified_ms=part.file.modified_ms,
        closed=not (last and log.in_progress),
        ends_log=last and not log.in_progress,
    )


def _is_current(origin: Origin, log: EventLog, part: Part) -> bool:
    same_file = (origin.stored_bytes, origin.modified_ms) == (part.file.size, part.file.modified_ms)
    return same_file and (origin.closed or (log.in_progress and part == log.parts[-1]))


def _adds_nothing(new: PartFooter, old: PartFooter) -> bool:
    """Return whether the old object is as good as the new one, or better."""
    new_rank, old_rank = ((each.origin.decoded_bytes, not each.losses, each.origin.closed) for each in (new, old))
    return new == old or new_rank < old_rank


def _combined(footer: PartFooter | None, patterns: Sequence[str]) -> tuple[str, ...]:
    """Return the patterns, with those that masked the object before: a command that lacks one must not unmask it."""
    return combined_patterns(footer.patterns if footer else (), patterns)


def _is_masked_by(footer: PartFooter, patterns: Sequence[str]) -> bool:
    return footer.rules == rules_name(_combined(footer, patterns))


def _read_through(part: KeptPart) -> None:
    for _ in part.text():
        pass


def _is_intact(part: KeptPart) -> bool:
    try:
        _read_through(part)
    except (CorruptEvents, NotFound):
        return False
    return True
