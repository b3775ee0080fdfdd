"""The zip of an application's event logs, redacted as it streams."""

import io
import time
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from uimeta.eventlog import EventLog, LogReader, Part, read_head
from uimeta.eventlog.chunks import PLAIN
from uimeta.eventlog.encoders import codec_named_by, encode
from uimeta.redaction import LogRedactor

# Java before 23 cannot stream a small entry that has 64-bit sizes, so only entries that may need them get them.
_SMALL_ENTRY_BYTES = 1 << 30
_FIRST_ZIP_DATE = (1980, 1, 1, 0, 0, 0)


def zip_logs(logs: Iterable[tuple[EventLog, Sequence[str]]]) -> Iterator[bytes]:
    """Return a zip of the logs in pieces. Each log comes with the operator's redaction patterns for it.

    Its entries are named as by the History Server, and encoded as their names say. Each log's head is read before this
    returns, so that a log which has gone fails before any reply has begun.
    """
    return _zipped([(log, LogRedactor(patterns, read_head(log))) for log, patterns in logs])


class _Pipe(io.RawIOBase):
    """A buffer that holds what zipfile has written until it is sent."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._pieces.append(data)
        return len(data)

    def drain(self) -> bytes:
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def _zipped(logs: Iterable[tuple[EventLog, LogRedactor]]) -> Iterator[bytes]:
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for log, redactor in logs:
            if log.layout != "single":
                archive.mkdir(_inside_zip(log.name), 0o700)
            for part in log.parts:
                yield from (pipe.drain() for _ in _write_part(archive, log, part, redactor))
            if log.status_file:
                archive.writestr(_entry(log.download_path(log.status_file), log.modified_ms), b"")
    yield pipe.drain()


def _write_part(archive: zipfile.ZipFile, log: EventLog, part: Part, redactor: LogRedactor) -> Iterator[None]:
    """Write one part of a log to the zip, and yield after each block so that it can be sent."""
    reader = LogReader(log.alone(part))
    blocks = map(redactor.redact, reader.whole_text())
    first = next(blocks)
    codec = codec_named_by(part.name)
    may_be_large = part.file.size > _SMALL_ENTRY_BYTES or reader.cursor.codec not in ("", PLAIN, codec)
    with archive.open(
        _entry(log.download_path(part.file), part.file.modified_ms), "w", force_zip64=may_be_large
    ) as out:
        for data in encode(chain([first], blocks), codec):
            out.write(data)
            yield


def _entry(path: str, modified_ms: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(_inside_zip(path), max(time.gmtime(modified_ms // 1000)[:6], _FIRST_ZIP_DATE))
    # Even what is compressed already: Java cannot stream a stored entry whose size comes after it.
    entry.compress_type = zipfile.ZIP_DEFLATED
    return entry


def _inside_zip(path: str) -> str:
    """A log that came in a zip may have any name, and must not unpack outside the folder that it is unzipped in."""
    return "/".join(name if name.strip(".") else "_" for name in path.replace("\\", "_").split("/"))
