"""Keeps a log as one zstd file, under the name that Spark would give it, so that a History Server can open it."""

import hashlib
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, cast

import zstandard

from uimeta.errors import UimetaError
from uimeta.eventlog import EventLog, LogReader, open_log
from uimeta.eventlog.expected import spark_log_name
from uimeta.model.attempt_id import AttemptId
from uimeta.storage import Access, AlreadyExists, Store

_ZSTD_LEVEL = 6
_MAX_NAME_CHARACTERS = 240
# Logs hold secrets, and an object store does not say who may read one.
_PRIVATE = Access(0o600)


class ArchiveFailed(UimetaError):
    pass


def archive_name(attempt: AttemptId) -> str:
    return f"{file_name_of(attempt)}.zstd"


def file_name_of(attempt: AttemptId) -> str:
    """Return the name that Spark gives an attempt's log. Ids come from the log, so only plain characters are used."""
    return re.sub(r"[^a-z0-9_-]", "_", spark_log_name(*attempt))[:_MAX_NAME_CHARACTERS]


def archive(log: EventLog, attempt: AttemptId, store: Store) -> None:
    """Write the archive, and return only once it has been read back with every byte of the log's lines."""
    name, digest = archive_name(attempt), hashlib.sha256()
    with tempfile.TemporaryFile() as packed:
        with zstandard.ZstdCompressor(_ZSTD_LEVEL, write_checksum=True).stream_writer(packed, closefd=False) as writer:
            for data in _decoded(log):
                digest.update(data)
                writer.write(data)
        packed.seek(0)
        # An interrupted run may have left the same copy.
        with suppress(AlreadyExists):
            store.create(name, cast(BinaryIO, packed), log.access or _PRIVATE)

    url = store.url_of(name)
    copy, copy_digest = open_log(url, store.options), hashlib.sha256()
    # Mounts and host names can give one file two URLs.
    if {(file.size, file.modified_ms) for file in copy.files} & {(file.size, file.modified_ms) for file in log.files}:
        raise ArchiveFailed(f"{url} may be the log itself under another name; archive to another place")
    for data in _decoded(copy):
        copy_digest.update(data)
    if copy_digest.digest() != digest.digest() or store.read(name, 0, 4) != zstandard.FRAME_HEADER:
        raise ArchiveFailed(f"{url} exists and is not a zstd copy of this log; move it away")


def _decoded(log: EventLog) -> Iterator[bytes]:
    reader = LogReader(log)
    yield from reader.whole_text()
    if reader.gaps:
        raise ArchiveFailed(f"{log.url} is damaged: {reader.gaps[0].reason}")
