"""The catalog's files in a store. Each is immutable, and its name holds its row count and its checksum."""

import re
import uuid
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np
import zstandard
from numpy.typing import ArrayLike, NDArray
from xxhash import xxh3_64_hexdigest

from uimeta.errors import UimetaError
from uimeta.snapshot.entry import CatalogEntry
from uimeta.snapshot.paths import tenant_prefix
from uimeta.storage import Access, NotFound, Store, StoreError

# New rows go here as msgpack, which costs a writer no Parquet library. It lists before the months, so that a row
# which moves to a month during a listing is seen in at least one of the two places.
JOURNAL = "journal"
# Runs that are still to be converted are listed here, in Parquet under a suffix that release 0.1.0 passes over.
PREVIEWS = "previews"

_SUFFIXES = {JOURNAL: "zst", PREVIEWS: "preview"}
_PATH = re.compile(
    r"(?P<partition>[^/]+)/[0-9a-f]+-(?P<rows>[0-9]+)-(?P<checksum>[0-9a-f]{16})\.(?:parquet|zst|preview)"
)
_LAST_MONTH = np.datetime64("9999-12", "ms").astype(np.int64)
_ENTRIES = msgspec.msgpack.Decoder(list[CatalogEntry])


class DamagedCatalogFile(UimetaError):
    pass


# A file that another writer has merged, or that we may not read, is left to others.
UNREADABLE = (NotFound, StoreError, DamagedCatalogFile)


class CatalogFile(NamedTuple):
    path: str
    partition: str
    rows: int
    checksum: str
    access: Access | None


class CatalogFiles:
    """Lists, reads, writes and deletes the files of one tenant's catalog."""

    def __init__(self, store: Store, tenant: str | None) -> None:
        self._store = store
        self._root = f"{tenant_prefix(tenant)}catalog/v1/"

    def listed(self, partition: str = "") -> list[CatalogFile]:
        return [
            CatalogFile(entry.path, match["partition"], int(match["rows"]), match["checksum"], entry.access)
            for entry in self._store.list(self._root + partition)
            if (match := _PATH.fullmatch(entry.path.removeprefix(self._root)))
        ]

    def read(self, file: CatalogFile) -> bytes:
        data = self._store.read(file.path)
        if xxh3_64_hexdigest(data) != file.checksum:
            raise DamagedCatalogFile(
                f"catalog file {self._store.url_of(file.path)} is damaged, so up to {file.rows} attempts may be "
                "missing from lists; rebuild the catalog"
            )
        return data

    def write(self, partition: str, rows: int, data: bytes, access: Access | None) -> None:
        name = f"{uuid.uuid4().hex}-{rows}-{xxh3_64_hexdigest(data)}.{_SUFFIXES.get(partition, 'parquet')}"
        self._store.create(f"{self._root}{partition}/{name}", data, access)

    def delete(self, files: Iterable[CatalogFile]) -> None:
        for file in files:
            self._store.delete(file.path)


def month_partitions(starts_ms: ArrayLike) -> NDArray[np.str_]:
    """Returns the partition for each start time, such as `month=2026-03`."""
    months = np.asarray(starts_ms, np.int64).clip(0, _LAST_MONTH).astype("datetime64[ms]").astype("datetime64[M]")
    return np.char.add("month=", months.astype("U7"))


def encode_journal(entries: list[CatalogEntry]) -> bytes:
    return zstandard.compress(msgspec.msgpack.encode(entries))


def decode_journal(data: bytes) -> list[CatalogEntry]:
    return _ENTRIES.decode(zstandard.decompress(data))
