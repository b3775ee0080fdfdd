"""Records which events of a log have been read, part by part, so that two readings can be compared.

A part's digest is made from the types of its events and the ids of its tasks. It is therefore the same for every copy
of the part, whatever the copy's codec or spacing, and whatever has been masked in it.
"""

import re
from collections.abc import Collection, Sequence

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from uimeta.eventlog.layouts import NEWEST_ROLLOVER
from uimeta.eventlog.log import COMPACT, IN_PROGRESS, EventLog, Part

_EVENT_TYPE = re.compile(rb'"Event"\s*:\s*"([^"]{0,200})')
_TASK_END = b"SparkListenerTaskEnd"
_TASK_ID = re.compile(rb'Task ID"\s*:\s*"?([0-9]{1,20})')
_DIGEST_MODULUS = 2**64


def event_key(line: bytes) -> bytes | None:
    """Return a line's event type, followed by the task's id if it ends a task, or None if it names no event."""
    key = match[1] if (match := _EVENT_TYPE.search(line)) else None
    return _TASK_END + task[1] if key == _TASK_END and (task := _TASK_ID.search(line)) else key


def task_end_key(task_id: int) -> bytes:
    """Return the `event_key` of a line that is known to end this task."""
    return b"%b%d" % (_TASK_END, task_id)


class PartCoverage(msgspec.Struct, array_like=True, frozen=True):
    """How much of one part has been read."""

    number: int
    name: str = ""
    events: int = 0
    # This sums the hashes of the events' keys, so the digests of several parts add up to that of their joined text.
    digest: int = 0
    # This counts how often something in the part, or a missing part just before it, could not be read.
    unread: int = 0
    # These are the file's size and version in the listing from which it was last read.
    file_size: int = 0
    file_version: str = ""

    @property
    def is_compact(self) -> bool:
        return self.name.endswith(COMPACT)

    def may_have_more(self, part: Part) -> bool:
        """Return whether the listing suggests that the file now holds events which this reading did not get."""
        rewritten = part.file.version != self.file_version
        return part.name != self.name or part.file.size > self.file_size or (rewritten and self.unread > 0)


class Coverage(msgspec.Struct, array_like=True, frozen=True):
    """Which events of a log a reading covers. The default covers none."""

    layout: str = "single"
    parts: tuple[PartCoverage, ...] = ()
    events: int = 0
    unread: int = 0
    # Of a snapshot from before coverage was stored, only its totals and its parts' numbers are known.
    exact: bool = True

    def part(self, number: int) -> PartCoverage | None:
        return next((part for part in reversed(self.parts) if part.number == number), None)

    def missing_from(self, log: EventLog) -> str | None:
        """Return which covered part the log no longer has, if any. This needs only the log's listing."""
        return self._missing_among(log.layout, [PartCoverage(part.number, part.name) for part in log.parts])

    def lost_from(self, log: EventLog) -> bool:
        """Return whether the listing suggests that the log no longer holds all that was read, as a stale copy does."""
        sizes = {part.name: part.file.size for part in log.parts}
        sizes |= {name.removesuffix(IN_PROGRESS): size for name, size in sizes.items()}
        has_shrunk = any(sizes.get(part.name, part.file_size) < part.file_size for part in self.parts)
        return has_shrunk or self.missing_from(log) is not None

    def shortfall(self, earlier: "Coverage") -> str | None:
        """Return what an earlier reading of the same run covers and this one does not, going by their counts."""
        if missing := earlier._missing_among(self.layout, self.parts):
            return missing
        if self.layout == earlier.layout == "rolling" and self.exact:
            now = {part.number: part for part in self.parts}
            for before in earlier.parts:
                if not (part := now.get(before.number)) or part.is_compact != before.is_compact:
                    continue
                if part.events < before.events:
                    return f"part {part.number} gives {part.events:,} events instead of {before.events:,}"
        if self.events < earlier.events:
            return f"it gives {self.events:,} events instead of {earlier.events:,}"
        return None

    def _missing_among(self, layout: str, parts: Sequence[PartCoverage]) -> str | None:
        if layout != self.layout or layout not in ("rolling", "rollover"):
            return None
        present = {part.number: part for part in parts}
        # Databricks' newest file gets another number when it rolls over.
        for before in self.parts if layout == "rolling" else self.parts[:-1]:
            part = present.get(before.number)
            if part is None or (part.is_compact and not before.is_compact):
                compacted = bool(parts) and parts[0].is_compact and before.number <= parts[0].number
                return f"part {before.number} {'has been compacted' if compacted else 'is missing'}"
            if before.is_compact and not part.is_compact:
                # The parts that were compacted are back. They replace the compact file once they are all there, closed.
                numbers = range(1, before.number + 2)
                if (lost := next((number for number in numbers if number not in present), None)) is not None:
                    return f"part {lost} is missing"
        return None


class CoverageTally:
    """Builds the coverage of a reading from its blocks, starting from `start`.

    With `earlier`, it also compares digests as it passes the points where that earlier reading ended. This tells a
    part that has only grown from one that has lost events and gained others.
    """

    def __init__(self, start: Coverage | None = None, earlier: Coverage | None = None) -> None:
        start = start or Coverage()
        self._exact = start.exact
        self._parts = list(start.parts)
        self._total = PartCoverage(0, events=start.events, unread=start.unread)
        self._earlier = earlier or Coverage()
        self._change: str | None = None

    def add(
        self, log: EventLog, part: Part, keys: Sequence[bytes | None], damaged: Collection[int] = (), gaps: int = 0
    ) -> None:
        """Count a block of `part`. `damaged` numbers its unreadable lines from 1, and `gaps` came before its lines."""
        if not (self._parts and self._continues(log, part)):
            self._parts.append(PartCoverage(part.number))
        listed = {"name": part.name, "file_size": part.file.size, "file_version": part.file.version}
        self._parts[-1] = replace(self._parts[-1], number=part.number, **listed)
        self.add_unread(gaps)
        start = 0
        for line in sorted(damaged):
            self._add_events(log, keys[start : line - 1])
            self.add_unread(1)
            start = line
        self._add_events(log, keys[start:])

    def add_unread(self, count: int) -> None:
        """Count further losses in the latest part."""
        if count:
            self._parts[-1] = replace(self._parts[-1], unread=self._parts[-1].unread + count)
            self._total = replace(self._total, unread=self._total.unread + count)

    def coverage(self, log: EventLog) -> Coverage:
        return Coverage(log.layout, tuple(self._parts), self._total.events, self._total.unread, self._exact)

    def shortfall(self, log: EventLog) -> str | None:
        """Return what the earlier reading covers and this one, so far, does not."""
        return self.coverage(log).shortfall(self._earlier) or self._change

    def _continues(self, log: EventLog, part: Part) -> bool:
        latest = self._parts[-1]
        if log.layout == "rolling":
            return latest.number == part.number
        # A single file, or Databricks' newest one, may have been renamed by a rollover since it was last read.
        return part.name == latest.name or (log.layout == "rollover" and latest.name == NEWEST_ROLLOVER)

    def _add_events(self, log: EventLog, keys: Sequence[bytes | None]) -> None:
        hashes = list(map(xxh3_64_intdigest, filter(None, keys)))
        earlier, part = self._earlier, self._parts[-1]
        if log.layout == earlier.layout == "rolling" and earlier.exact:
            before = earlier.part(part.number)
            if before and before.is_compact == part.is_compact and _has_changed(part, hashes, before):
                self._change = f"part {part.number} has changed, not grown"
        elif self._total.events < earlier.events <= self._total.events + len(hashes):
            digest = sum(before.digest for before in earlier.parts) % _DIGEST_MODULUS
            unread = earlier.unread + sum(before.is_compact for before in earlier.parts)
            if earlier.exact:
                changed = _has_changed(self._total, hashes, PartCoverage(0, "", earlier.events, digest, unread))
            else:
                changed = self._total.unread > 0 and not unread
            if changed:
                self._change = f"its first {earlier.events:,} events have changed"
        added = len(hashes), sum(hashes)
        self._parts[-1], self._total = _extended(part, *added), _extended(self._total, *added)


def _extended(part: PartCoverage, events: int, digest: int) -> PartCoverage:
    return replace(part, events=part.events + events, digest=(part.digest + digest) % _DIGEST_MODULUS)


def _has_changed(so_far: PartCoverage, hashes: Sequence[int], before: PartCoverage) -> bool:
    """Return whether `hashes` reach the point where `before` ended, with other events than it had.

    Other events are expected where `before` had damage that is now repaired, and that does not count as a change.
    """
    wanted = before.events - so_far.events
    if not 0 < wanted <= len(hashes):
        return False
    return _extended(so_far, wanted, sum(hashes[:wanted])).digest != before.digest and so_far.unread >= before.unread
