"""A stored snapshot, as views read it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from uimeta.columns import Table
from uimeta.model.application import Attempt
from uimeta.model.attempt_id import AttemptId
from uimeta.model.kinds import Chunks, Rows
from uimeta.model.outcome_report import with_reports
from uimeta.snapshot.container import Header, Reference
from uimeta.snapshot.errors import CorruptSnapshot
from uimeta.snapshot.outcomes import StoredReport
from uimeta.snapshot.rows import MAX_KEY, MIN_KEY, Encoded, is_deleted, newest_rows, value_decoder
from uimeta.snapshot.segment import Segment
from uimeta.storage import Entry

T = TypeVar("T")

# This is replay's open state at the header's cursor. A log that is over has none.
CHECKPOINT = Rows("checkpoint", bytes)


def key_bounds(first: int | None, last: int | None) -> tuple[int, int]:
    return MIN_KEY if first is None else first, MAX_KEY if last is None else last


class Snapshot:
    """An attempt as one manifest describes it, whatever is committed later. Immutable and thread-safe.

    Scanned values and tables are shared between readers: never change them.
    """

    def __init__(
        self,
        head: Segment,
        open_segment: Callable[[Reference], Segment],
        listed_ns: int,
        report_files: Sequence[Entry],
        read_reports: Callable[[Header], list[StoredReport]],
    ) -> None:
        self.listed_ns = listed_ns
        # These outcome reports were there when it was listed. Some may be about another attempt.
        self.report_files = tuple(entry.path for entry in report_files)
        self._read_reports = read_reports
        self.header = head.manifest.header
        self.counts = head.manifest.counts
        self.url = head.url
        self.sequence = head.reference.sequence
        # The snapshot is made of these objects, the oldest first.
        self.references = [*head.manifest.earlier, head.reference]
        self.stored_bytes = sum(reference.size for reference in self.references)
        self._open_segment = open_segment
        self._segments = {head.reference.sequence: head}

    @property
    def id(self) -> AttemptId:
        return self.header.attempt.id

    @cached_property
    def reports(self) -> list[StoredReport]:
        """The outcome reports that are about this attempt, the earliest first."""
        return self._read_reports(self.header)

    @cached_property
    def attempt(self) -> Attempt:
        """The attempt as people are shown it. `header.attempt` has only what its log and its recorder said."""
        reports = [stored.report for stored in self.reports]
        return with_reports(self.header.attempt, reports) if reports else self.header.attempt

    @property
    def is_final(self) -> bool:
        """Whether its log was over when it was written, so that only a repair or a removal can change it."""
        return not self.has(CHECKPOINT)

    def count(self, kind: Rows[Any] | Chunks) -> int:
        """Return the number of rows of a kind. The manifest holds it, so nothing is read."""
        return self.counts.get(kind.name, 0)

    def has(self, kind: Rows[Any] | Chunks) -> bool:
        return kind.name in self.counts

    def get(self, kind: Rows[T], key: int = 0) -> T | None:
        encoded = self.find(kind.name, key)
        return None if encoded is None else self.decode(kind, encoded)

    def scan(
        self, kind: Rows[T], first: int | None = None, last: int | None = None, *, reverse: bool = False
    ) -> Iterator[T]:
        return (value for _, value in self.items(kind, first, last, reverse=reverse))

    def items(
        self, kind: Rows[T], first: int | None = None, last: int | None = None, *, reverse: bool = False
    ) -> Iterator[tuple[int, T]]:
        """Yield the keys and values within the bounds, both included. Records are read only as they are reached."""
        layers = [segment.values(kind, *key_bounds(first, last), reverse) for segment in self.segments(kind.name)]
        try:
            yield from (row for row in newest_rows(layers, reverse) if row[1] is not None)
        except msgspec.ValidationError as error:
            raise self._misfit(kind, error) from error

    def encoded_items(self, kind: Rows[Any]) -> Iterator[tuple[int, Encoded]]:
        """Yield all keys with their values as they are stored."""
        layers = [segment.rows(kind.name, *key_bounds(None, None)) for segment in self.segments(kind.name)]
        return (row for row in newest_rows(layers) if not is_deleted(row[1]))

    def table(self, kind: Chunks, key: int | None = None) -> Table:
        oldest_first = reversed(list(self.segments(kind.name)))
        parts = (table for segment in oldest_first for table in segment.tables(kind.name, *key_bounds(key, key)))
        return Table.concat(filter(len, parts))

    def verify(self) -> None:
        """Read every stored byte again, and raise CorruptSnapshot if any is wrong."""
        for reference in self.references:
            self.segment(reference).verify()

    def find(self, name: str, key: int) -> Encoded | None:
        for segment in self.segments(name):
            if (encoded := segment.find(name, key)) is not None:
                return None if is_deleted(encoded) else encoded
        return None

    def decode(self, kind: Rows[T], encoded: Encoded) -> T | None:
        try:
            value: T | None = value_decoder(kind.type).decode(encoded)
        except msgspec.ValidationError as error:
            raise self._misfit(kind, error) from error
        return value

    def segments(self, name: str) -> Iterator[Segment]:
        """Yield the objects that hold records of a kind, newest first."""
        if name in self.counts:
            for reference in reversed(self.references):
                if name in (segment := self.segment(reference)).manifest.sections:
                    yield segment

    def segment(self, reference: Reference) -> Segment:
        segment = self._segments.get(reference.sequence)
        if segment is None:
            segment = self._segments[reference.sequence] = self._open_segment(reference)
        return segment

    def _misfit(self, kind: Rows[Any], error: msgspec.ValidationError) -> CorruptSnapshot:
        return CorruptSnapshot(
            self.url, f"its {kind.name}, from replay version {self.header.replay_version}, do not decode ({error})"
        )
