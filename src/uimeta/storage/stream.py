"""Readable files over what a store delivers: a sequence of byte strings, or ranges on request."""

import io
from collections.abc import Generator
from typing import TYPE_CHECKING, BinaryIO

from uimeta.storage.base import Store

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


def open_stream(pieces: Generator[memoryview, None, None]) -> BinaryIO:
    """Return a stream of the pieces. The first is fetched at once, so that an absent file fails here."""
    return io.BufferedReader(_Stream(pieces))


class _Stream(io.RawIOBase):
    def __init__(self, pieces: Generator[memoryview, None, None]) -> None:
        self._pieces = pieces
        self._piece = next(pieces, None)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        while self._piece is not None and not self._piece:
            self._piece = next(self._pieces, None)
        if self._piece is None:
            return 0
        view = memoryview(buffer)
        size = min(len(view), len(self._piece))
        view[:size] = self._piece[:size]
        self._piece = self._piece[size:]
        return size

    def close(self) -> None:
        self._pieces.close()
        super().close()


class RangedFile(io.RawIOBase):
    """A seekable view of a stored file, which makes a request for each read. Its last `tail_bytes` are read once."""

    def __init__(self, store: Store, path: str, size: int, tail_bytes: int = 0) -> None:
        self._store, self._path, self._size = store, path, size
        self._tail = store.read_tail(path, tail_bytes) if tail_bytes else b""
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError("it points before its own start")
        self._position = position
        return position

    def read(self, size: int = -1, /) -> bytes:
        left = max(self._size - self._position, 0)
        length = left if size < 0 else min(size, left)
        if (in_tail := len(self._tail) - left) >= 0:
            data = self._tail[in_tail : in_tail + length]
        else:
            data = self._store.read(self._path, self._position, length)
        self._position += len(data)
        return data

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        view = memoryview(buffer)
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)
