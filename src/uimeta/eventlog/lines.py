"""Gathers a part's decoded chunks into blocks of complete lines, each with the cursor just after it."""

import msgspec

from uimeta.eventlog.chunks import PLAIN, Chunk

MAX_LINE_BYTES = 256 << 20


class Cursor(msgspec.Struct, frozen=True):
    """A place between two lines of a log. The default is its start."""

    part: int = 0
    # The part's file name and codec are set once reading of it has begun.
    name: str = ""
    codec: str = ""
    # The codec's frame starts at `offset` in the file, and `skip` decoded bytes from there on lie behind.
    offset: int = 0
    skip: int = 0
    # This many decoded bytes of the part lie behind.
    decoded: int = 0
    # The next Databricks part must carry this number.
    next_rollover: int = 0
    # Each pair is the first and last number of a run of parts that was missing on the way here.
    missed: tuple[tuple[int, int], ...] = ()

    def at_start_of(self, part: int, name: str = "") -> "Cursor":
        return Cursor(part, name, next_rollover=self.next_rollover, missed=self.missed)

    def having_missed(self, first: int, last: int) -> "Cursor":
        return msgspec.structs.replace(self, missed=(*self.missed, (first, last)))


class Block(msgspec.Struct, frozen=True):
    """Complete lines, all ended by a newline. A block is empty if only the cursor has moved."""

    data: bytes
    cursor: Cursor


class LineBuffer:
    def __init__(self, start: Cursor) -> None:
        self.start = start
        self.complete_bytes = 0
        self._complete: list[bytes | memoryview] = []
        self._open: list[bytes | memoryview] = []
        self._open_bytes = 0
        # These positions are (offset, skip, decoded) after the last complete line, and after the last byte.
        self._line_end = self._end = (start.offset, start.skip, start.decoded)

    @property
    def too_long(self) -> bool:
        """Whether the open line is past the limit. The bytes of such a line are dropped."""
        return self._open_bytes > MAX_LINE_BYTES

    def add(self, chunk: Chunk) -> None:
        data, offset, skip = chunk.data, chunk.offset, chunk.skip
        decoded = self._end[2]
        self._end = (offset, skip + len(data), decoded + len(data))
        line_end = data.rfind(b"\n") + 1
        if line_end:
            self._open.append(memoryview(data)[:line_end])
            self._open_bytes += line_end
            self._close((offset, skip + line_end, decoded + line_end))
        if line_end < len(data):
            self._open.append(data[line_end:])
            self._open_bytes += len(data) - line_end
            if self.too_long:
                self._open.clear()
        elif not self._open_bytes:
            self._line_end = self._end

    def end_line(self) -> None:
        """Close the open line where it stands, because what follows does not continue it."""
        if self.too_long:
            self._open_bytes = 0
        if self._open_bytes:
            self._open.append(b"\n")
        self._close(self._end)

    def _close(self, position: tuple[int, int, int]) -> None:
        self._complete += self._open
        self.complete_bytes += self._open_bytes
        self._open, self._open_bytes = [], 0
        self._line_end = position

    def take_lines(self) -> Block:
        data = b"".join(self._complete)
        self._complete, self.complete_bytes = [], 0
        return Block(data, self._cursor(*self._line_end))

    def open_line(self) -> Block:
        return Block(b"".join(self._open), self._cursor(*(self._end if self._open else self._line_end)))

    def _cursor(self, offset: int, skip: int, decoded: int) -> Cursor:
        if self.start.codec == PLAIN:
            offset, skip = offset + skip, 0
        return msgspec.structs.replace(self.start, offset=offset, skip=skip, decoded=decoded)
