"""Look-ahead over a forward-only stream, for parsing frames."""

import re
from collections.abc import Callable


class Cut(Exception):
    """The file ends inside a frame."""


class ByteWindow:
    """A buffer of the bytes from `offset` on that have been read but not yet passed."""

    def __init__(self, read: Callable[[], bytes], offset: int) -> None:
        self.offset = offset
        self._read = read
        self._buffer = memoryview(b"")

    @property
    def ahead(self) -> int:
        return len(self._buffer)

    def peek(self, size: int) -> memoryview:
        """Return the next `size` bytes, or as many as there are."""
        if len(self._buffer) < size:
            pieces = [self._buffer] if self._buffer else []
            missing = size - len(self._buffer)
            while missing > 0 and (piece := self._read()):
                pieces.append(memoryview(piece))
                missing -= len(piece)
            self._buffer = pieces[0] if len(pieces) == 1 else memoryview(b"".join(pieces))
        return self._buffer[:size]

    def need(self, size: int) -> memoryview:
        if len(self._buffer) < size and len(self.peek(size)) < size:
            raise Cut
        return self._buffer[:size]

    def advance(self, size: int) -> None:
        self._buffer = self._buffer[size:]
        self.offset += size

    def take(self) -> bytes:
        """Return the next bytes, however many there are. They are not copied once the look-ahead is used up."""
        data = bytes(self._buffer) or self._read()
        self.advance(len(data))
        return data

    def advance_to(self, marker: re.Pattern[bytes]) -> bool:
        """Move to the next match of a pattern of at most 16 bytes, if there is one."""
        while not (match := marker.search(self._buffer)):
            self.advance(max(len(self._buffer) - 16, 0))
            buffered = len(self._buffer)
            if len(self.peek(buffered + 1)) == buffered:
                return False
        self.advance(match.start())
        return True
