"""What lists need to know about a snapshot. The catalog stores one as each of its rows."""

import msgspec

from uimeta.model.application import Attempt, Outcome
from uimeta.snapshot.reader import Snapshot

# A row with outcome reports is dated from their listing, and this much later for each. It thus beats a row of the
# same snapshot that was made from an earlier listing and added after it, as happens when a run ends.
_REPORT_LEAD_NS = 3600 * 10**9
# A preview lists a run that has no snapshot yet, so the row of any snapshot or tombstone beats it.
PREVIEW_SEQUENCE = 0


class CatalogEntry(msgspec.Struct, array_like=True, kw_only=True):
    """An attempt's summary, its log and its snapshot. The highest sequence wins, and then the latest added."""

    attempt: Attempt
    source: str = ""
    source_location: str = ""
    source_fingerprint: str = ""
    source_modified_ms: int = 0
    sequence: int
    stored_bytes: int = 0
    tombstoned: bool = False
    # `Catalog.add` raises it to the present.
    added_ns: int = 0

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot) -> "CatalogEntry":
        header, reports = snapshot.header, len(snapshot.report_files)
        return cls(
            attempt=snapshot.attempt,
            source=header.source,
            source_location=header.source_location,
            source_fingerprint=header.source_fingerprint,
            source_modified_ms=header.source_modified_ms,
            sequence=snapshot.sequence,
            stored_bytes=snapshot.stored_bytes,
            added_ns=snapshot.listed_ns + reports * _REPORT_LEAD_NS if reports else 0,
        )

    def as_tombstone(self, sequence: int) -> "CatalogEntry":
        """Return the row of a removed attempt, which holds only what stops its log from being converted again."""
        ids = Attempt(app_id=self.attempt.app_id, attempt_id=self.attempt.attempt_id, start_ms=self.attempt.start_ms)
        return msgspec.structs.replace(self, attempt=ids, sequence=sequence, stored_bytes=0, tombstoned=True)

    @property
    def is_preview(self) -> bool:
        """Whether its log is still to be converted. Its outcome and its totals are then not known."""
        return self.sequence == PREVIEW_SEQUENCE

    @property
    def last_activity_ms(self) -> int:
        return max(self.attempt.last_event_ms, self.source_modified_ms)

    @property
    def duration_ms(self) -> int:
        return self.attempt.duration_ms

    def outcome(self, silent_before_ms: int) -> Outcome:
        silent = self.attempt.outcome is Outcome.RUNNING and self.last_activity_ms < silent_before_ms
        return Outcome.SILENT if silent else self.attempt.outcome
