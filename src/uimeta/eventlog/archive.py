"""Zip files, such as the History Server's download button gives, read in place in any store."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import IO

from uimeta.eventlog.errors import UnreadableLog
from uimeta.storage import Entry, Store
from uimeta.storage.stream import RangedFile

SEPARATOR = "!/"
MAGIC = b"PK\x03\x04"
# zipfile raises these for damaged, encrypted or unsupported content.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)


@dataclass(frozen=True)
class Archive:
    store: Store
    file: Entry

    @property
    def url(self) -> str:
        return self.store.url_of(self.file.path)

    def url_of(self, path: str) -> str:
        return self.url + SEPARATOR + path if path else self.url

    def members(self) -> list[Entry]:
        """Return the zip's files, sorted. They take their time and permissions from the zip itself."""
        with self._zip() as archive:
            sizes = {info.filename: info.file_size for info in archive.infolist() if not info.filename.endswith("/")}
        file = self.file
        return [Entry(path, sizes[path], file.modified_ms, file.version, file.access) for path in sorted(sizes)]

    @cached_property
    def packed_sizes(self) -> dict[str, int]:
        """The room that each file takes in the zip."""
        with self._zip() as archive:
            return {info.filename: info.compress_size for info in archive.infolist()}

    def open(self, path: str, offset: int = 0) -> IO[bytes]:
        with self._zip() as archive:
            info = archive.getinfo(path)
            # zipfile puts no bound on what one read of the other methods expands to.
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or info.flag_bits & 1:
                raise UnreadableLog(self.url_of(path), "it is encrypted or not packed with deflate; unzip it first")
            member = archive.open(info)
            member.seek(offset)
            return member

    @contextmanager
    def _zip(self) -> Iterator[zipfile.ZipFile]:
        file = RangedFile(self.store, self.file.path, self.file.size)
        try:
            with zipfile.ZipFile(io.BufferedReader(file, 1 << 20)) as archive:
                yield archive
        except (*ZIP_ERRORS, KeyError, OSError) as error:
            raise UnreadableLog(self.url, f"the zip is damaged or incomplete ({error}); download it again") from error
