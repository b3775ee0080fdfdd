"""Reads a log's parts in order, from its start or from where an earlier reader stopped."""

import re
import sys
from collections.abc import Iterator
from functools import partial
from typing import IO

import msgspec
from msgspec.structs import replace

from uimeta.eventlog import lines
from uimeta.eventlog.archive import ZIP_ERRORS, Archive
from uimeta.eventlog.chunks import MAGIC_BYTES, Chunk, FrameDamage, detect_codec, foreign_format, read_chunks
from uimeta.eventlog.errors import UnreadableLog
from uimeta.eventlog.layouts import NEWEST_ROLLOVER
from uimeta.eventlog.lines import Block, Cursor, LineBuffer
from uimeta.eventlog.log import COMPACT, EventLog, Part
from uimeta.eventlog.window import ByteWindow

_BLOCK_BYTES = 4 << 20
MAX_HEAD_BYTES = 32 << 20
# Compressed input may decode to FREE_EXPANSION_BYTES plus MAX_EXPANSION times its own size.
MAX_EXPANSION = 2000
FREE_EXPANSION_BYTES = 512 << 20
# Short lines take far longer than their bytes. While input expands more than is usual, its lines are counted too.
USUAL_EXPANSION = 100
FREE_EXPANSION_LINES = 500_000

_ROLLOVER_NUMBER = re.compile(rb'"Rollover Number"\s*:\s*([0-9]{1,9})')


class Gap(msgspec.Struct, frozen=True):
    """A loss below the level of lines, such as a damaged frame or a missing part. `part` is a file's name."""

    part: str
    reason: str


class LogReader:
    """An iterator over a log's complete lines, in blocks. It can be used only once.

    While a block is being handled, `gaps` holds those before its cursor. Damage at the very end lies after every
    cursor, so the next reader reports an equal Gap again. After the last block, `tail` is a last line that has no
    newline yet: whoever uses it resumes from `cursor_after_tail`, and otherwise from `cursor`.

    With `max_bytes` it stops once it has decoded that much, and its cursors are then of no use.
    """

    def __init__(
        self,
        log: EventLog,
        cursor: Cursor | None = None,
        *,
        block_bytes: int = _BLOCK_BYTES,
        max_bytes: int = sys.maxsize,
    ) -> None:
        self.log = log
        self.cursor = self.cursor_after_tail = cursor or Cursor()
        # The latest block, or the tail, came from this part.
        self.part = log.parts[0]
        self.tail = b""
        self.gaps: list[Gap] = []
        self.bytes_read = 0
        self._block_bytes = block_bytes
        self._max_bytes = max_bytes
        self._bytes_decoded = self._dense_lines = 0
        self._zip_error: Exception | None = None

    def __iter__(self) -> Iterator[Block]:
        for block in self._blocks():
            if block.data or block.cursor != self.cursor:
                self.cursor = block.cursor
                yield block
        if not self.tail:
            self.cursor_after_tail = self.cursor

    def whole_text(self) -> Iterator[bytes]:
        """Yield all of the text, with its last line even if that has not ended. There is always a block."""
        yield from (block.data for block in self)
        yield self.tail

    def _blocks(self) -> Iterator[Block]:
        parts = [part for part in self.log.parts if part.number >= self.cursor.part]
        if self.log.layout != "rolling" and not parts and self.cursor.name == self.log.parts[-1].name:
            # The newest Databricks part is numbered after the others, and they have been deleted.
            parts = [Part(self.cursor.part, self.log.parts[-1].file)]
        for part in parts:
            if start := self._start_in(part):
                self.part = part
                yield from self._read_part(part, start, last=part is parts[-1])

    def _start_in(self, part: Part) -> Cursor | None:
        cursor = self.cursor
        start = cursor.at_start_of(part.number, part.name)
        if (cursor.part, cursor.name) == (part.number, part.name):
            return cursor
        if self.log.layout == "rolling":
            if part.name.endswith(COMPACT):
                # It repeats some of what lies behind any cursor, and nothing tells which.
                if cursor.part > 1 or cursor.decoded:
                    return None
                return start
            if part.number > (first := max(cursor.part, 1)):
                missing = f"part {first} is" if part.number == first + 1 else f"parts {first} to {part.number - 1} are"
                self.gaps.append(Gap(part.name, f"{missing} missing before it"))
                return start.having_missed(first, part.number - 1)
        # A part that was compressed or unpacked since the cursor was made still has the same decoded bytes.
        return replace(start, skip=cursor.decoded, decoded=cursor.decoded)

    def _read_part(self, part: Part, start: Cursor, *, last: bool) -> Iterator[Block]:
        with self.log.open(part.file, start.offset) as stream:
            window = ByteWindow(partial(self._read, stream), start.offset)
            if not start.offset:
                start = replace(start, codec=detect_codec(window.peek(MAGIC_BYTES)))
                if last and len(window.peek(MAGIC_BYTES)) < MAGIC_BYTES and self.log.in_progress:
                    return
            buffer = LineBuffer(start)
            chunks = read_chunks(window, start.codec, growing=last and self.log.in_progress)
            yield from self._gather(part, self._checked(part, self._bounded(chunks, window), buffer), buffer, last=last)
        if last:
            tail = buffer.open_line()
            self.tail, self.cursor_after_tail = tail.data, tail.cursor
        else:
            buffer.end_line()
            yield Block(buffer.take_lines().data, buffer.start.at_start_of(part.number + 1))

    def _gather(
        self, part: Part, chunks: Iterator[Chunk | FrameDamage], buffer: LineBuffer, *, last: bool
    ) -> Iterator[Block]:
        too_long = Gap(part.name, f"a line is longer than {lines.MAX_LINE_BYTES >> 20} MB")
        # These are held back until the cursor is past them.
        gaps: list[Gap] = []
        for chunk in chunks:
            if isinstance(chunk, FrameDamage):
                gaps.append(Gap(part.name, chunk.reason))
                continue
            if buffer.too_long and (newline := chunk.data.find(b"\n")) >= 0:
                buffer.add(Chunk(chunk.data[:newline], chunk.offset, chunk.skip))
                chunk = Chunk(chunk.data[newline:], chunk.offset, chunk.skip + newline)
                gaps.append(too_long)
            if gaps:
                buffer.end_line()
                buffer.add(replace(chunk, data=b""))
                self.gaps += gaps
                gaps = []
            buffer.add(chunk)
            if buffer.complete_bytes >= self._block_bytes:
                yield buffer.take_lines()
        if last:
            yield buffer.take_lines()
        self.gaps += [*gaps, too_long] if buffer.too_long else gaps

    def _checked(
        self, part: Part, chunks: Iterator[Chunk | FrameDamage], buffer: LineBuffer
    ) -> Iterator[Chunk | FrameDamage]:
        """Yield the chunks after the cursor, and refuse a file that is not a log."""
        behind = buffer.start.skip
        first = not buffer.start.decoded
        for chunk in chunks:
            if isinstance(chunk, Chunk):
                if behind:
                    passed = min(behind, len(chunk.data))
                    behind -= passed
                    if behind:
                        continue
                    chunk = Chunk(chunk.data[passed:], chunk.offset, chunk.skip + passed)
                if first and chunk.data:
                    first = False
                    self._check_start(part, chunk.data, buffer)
            yield chunk
        if self._zip_error:
            yield FrameDamage(f"the zip is damaged ({self._zip_error})")
            self._zip_error = None

    def _check_start(self, part: Part, data: bytes, buffer: LineBuffer) -> None:
        if reason := foreign_format(data):
            raise UnreadableLog(self.log.source.url_of(part.file.path), reason)
        if self.log.layout != "rolling" and (header := _ROLLOVER_NUMBER.search(data, 0, 512)):
            number, expected = int(header[1]), buffer.start.next_rollover
            if number > expected:
                self.gaps.append(Gap(part.name, f"it is rollover number {number}, and number {expected} is missing"))
                # Behind the newest file, a part that is put back looks like that file after its next rollover.
                newest = part.name == NEWEST_ROLLOVER
                missed = (part.number + 1, sys.maxsize) if newest else (self.cursor.part, part.number - 1)
                buffer.start = buffer.start.having_missed(*missed)
            buffer.start = replace(buffer.start, next_rollover=number + 1)

    def _bounded(self, chunks: Iterator[Chunk | FrameDamage], window: ByteWindow) -> Iterator[Chunk | FrameDamage]:
        for chunk in chunks:
            if self._bytes_decoded >= self._max_bytes:
                return
            if isinstance(chunk, Chunk):
                self._limit_expansion(chunk.data, self.bytes_read - window.ahead)
            yield chunk

    def _limit_expansion(self, data: bytes | memoryview, used_bytes: int) -> None:
        self._bytes_decoded += len(data)
        source = self.log.source
        stored = min(used_bytes, source.file.size) if isinstance(source, Archive) else used_bytes
        if self._bytes_decoded > USUAL_EXPANSION * stored:
            self._dense_lines += bytes(data).count(b"\n")
        if self._bytes_decoded > FREE_EXPANSION_BYTES + MAX_EXPANSION * stored:
            excess = f"more than {MAX_EXPANSION:,} times"
        elif self._dense_lines > FREE_EXPANSION_LINES + stored:
            excess = "to more lines than it has bytes"
        else:
            return
        raise UnreadableLog(self.log.url, f"it expands {excess}; if it is a real log, decompress it first")

    def _read(self, stream: IO[bytes]) -> bytes:
        if self._zip_error:
            return b""
        try:
            data = stream.read(max(self._block_bytes // 4, 1))
        except ZIP_ERRORS as error:
            self._zip_error = error
            return b""
        self.bytes_read += len(data)
        return data


def has_restored_part(log: EventLog, cursor: Cursor | None) -> bool:
    """Return whether a part that was missing on the way to the cursor has been put back."""
    missed = cursor.missed if cursor and not log.compacted else ()
    return any(first <= part.number <= last for first, last in missed for part in log.parts)


def read_head(log: EventLog) -> bytes:
    """Return the log's first lines, which include the application's start if that lies within MAX_HEAD_BYTES."""
    reader = LogReader(log, block_bytes=64 << 10, max_bytes=MAX_HEAD_BYTES)
    head = bytearray()
    for block in reader:
        head += block.data
        no_log = len(head) > 1 << 20 and b'"Event"' not in head
        if b'"SparkListenerApplicationStart"' in block.data or no_log:
            break
    return bytes(head + reader.tail)
