"""The text of one file of a log as it is kept: decoded, and with its secrets masked."""

import sys
from collections.abc import Iterator, Sequence

from uimeta.eventlog import Cursor, EventLog, LogReader, Part
from uimeta.redaction import LogRedactor


class MaskedText:
    """Iterate once, for blocks of lines. `head` is the start of the whole log, which holds the application's rules."""

    def __init__(self, log: EventLog, part: Part, head: bytes, patterns: Sequence[str]) -> None:
        # A Databricks part that is read alone must not be taken for one whose predecessors are missing.
        self._reader = LogReader(log.alone(part), Cursor(next_rollover=sys.maxsize))
        self._redactor = LogRedactor(patterns, head)
        self.decoded_bytes = 0

    def __iter__(self) -> Iterator[bytes]:
        return map(self._masked, self._reader.whole_text())

    def _masked(self, text: bytes) -> bytes:
        self.decoded_bytes += len(text)
        return self._redactor.redact(text)

    @property
    def losses(self) -> tuple[str, ...]:
        """Why the text that has been read lacks more of the file than secrets."""
        gaps = [f"in {gap.part}, {gap.reason}" for gap in self._reader.gaps]
        return (*gaps, *self._redactor.problems)
