"""Reading one stored object, in as few requests as its layout allows."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

import msgspec
import xxhash
import zstandard

from uimeta.columns import Table
from uimeta.model.kinds import Rows
from uimeta.snapshot.cache import RecordCache
from uimeta.snapshot.chunks import rows_between
from uimeta.snapshot.container import TAIL_BYTES, Extent, Reference, decode_manifest, payload_of, read_trailer
from uimeta.snapshot.errors import CorruptSnapshot, SnapshotGone
from uimeta.snapshot.paths import object_path
from uimeta.snapshot.rows import Encoded, RowBatch, array_decoder, decode_batches, value_decoder
from uimeta.storage import NotFound, Store

# A scan may stop after a page of rows, so its first request reads less far ahead than its later ones.
_FIRST_READ_AHEAD_BYTES = 512 << 10
_READ_AHEAD_BYTES = 8 << 20
_MAX_TABLE_READ_BYTES = 64 << 20
# Bigger batches hold few, big rows, which are decoded one by one as they are asked for.
_MAX_DECODED_BATCH_BYTES = 1 << 20
_FIRST, _LAST = attrgetter("first"), attrgetter("last")


class Segment:
    """One object of a snapshot. Constructing it reads the tail; every later read is checked against the manifest."""

    def __init__(self, store: Store, cache: RecordCache, directory: str, sequence: int, size: int) -> None:
        self._store = store
        self._cache = cache
        self.directory = directory
        self._path = object_path(directory, sequence)
        self.url = store.url_of(self._path)
        with self._reading():
            tail = store.read_tail(self._path, TAIL_BYTES)
            trailer = read_trailer(tail, self.url)
            if len(tail) < trailer.manifest_bytes <= size:
                tail = store.read_tail(self._path, trailer.manifest_bytes)
        self.manifest = decode_manifest(tail, size, self.url)
        self.reference = Reference(sequence, size, trailer.checksum)
        self.size_in_memory = 4096 + 12 * trailer.manifest_bytes
        self._tail_offset = size - len(tail)
        self._key = f"{self.url}#{trailer.checksum}"
        self._remember("tail", 0, tail, len(tail))

    def extents(self, name: str, first: int, last: int) -> list[Extent]:
        section = self.manifest.sections.get(name)
        if section is None:
            return []
        extents = section.extents
        if section.indirect and first <= extents[0].last and last >= extents[0].first:
            extents = self._index(extents[0])
        return extents[bisect_left(extents, first, key=_LAST) : bisect_right(extents, last, key=_FIRST)]

    def find(self, name: str, key: int) -> Encoded | None:
        for extent in self.extents(name, key, key):
            return self._batch(name, extent, Fetcher(self, [extent])).find(key)
        return None

    def rows(self, name: str, first: int, last: int) -> Iterator[tuple[int, Encoded]]:
        extents = self.extents(name, first, last)
        fetcher = Fetcher(self, extents)
        for extent in extents:
            batch = self._batch(name, extent, fetcher)
            within = batch.positions(first, last)
            yield from zip(batch.keys[within], batch.values[within], strict=True)

    def values(self, kind: Rows[Any], first: int, last: int, reverse: bool) -> Iterator[tuple[int, Any]]:
        """Yield keys with their decoded values. The value of a deleted row is None."""
        step = -1 if reverse else 1
        extents = self.extents(kind.name, first, last)[::step]
        fetcher = Fetcher(self, extents)
        for extent in extents:
            batch = self._batch(kind.name, extent, fetcher)
            within = batch.positions(first, last)
            keys = batch.keys[within][::step]
            # Whoever starts at the end mostly stops after a few rows.
            if reverse or batch.size_bytes > _MAX_DECODED_BATCH_BYTES or 4 * len(keys) < len(batch.keys):
                yield from zip(keys, map(value_decoder(kind.type).decode, batch.values[within][::step]), strict=True)
                continue
            values = self._recall(kind, extent.offset)
            if values is None:
                values = array_decoder(kind.type).decode(batch.as_array())
                size_bytes = 6 * batch.size_bytes + 200 * len(values)
                # A scan that is longer than the cache would drop each batch before the next scan came to it.
                if size_bytes * len(extents) <= self._cache.max_bytes:
                    self._remember(kind, extent.offset, values, size_bytes)
            yield from zip(keys, values[within], strict=True)

    def tables(self, name: str, first: int, last: int) -> Iterator[Table]:
        extents = self.extents(name, first, last)
        fetcher = Fetcher(self, extents, _MAX_TABLE_READ_BYTES)
        for extent in extents:
            if first <= extent.first and extent.last <= last:
                # Its columns are unpacked for this reader alone: those of a huge stage would flush the cache.
                yield Table.decode(fetcher.payload(extent))
                continue
            shared = self._recall("table", extent.offset)
            if shared is None:
                shared = Table.decode(fetcher.payload(extent))
                self._remember("table", extent.offset, shared, shared.nbytes)
            yield rows_between(shared, first, last)

    def verify(self) -> None:
        """Check every byte of the object, reading it from the store whatever is cached."""
        body = xxhash.xxh3_64()
        remaining = self.manifest.body_bytes
        with self._reading(), self._store.open(self._path) as stream:
            while remaining and (data := stream.read(min(remaining, _READ_AHEAD_BYTES))):
                body.update(data)
                remaining -= len(data)
            tail = stream.read()
        if body.intdigest() != self.manifest.body_checksum:
            raise CorruptSnapshot(self.url, "its records fail their checksum")
        decode_manifest(tail, self.manifest.body_bytes + len(tail), self.url)

    def _index(self, extent: Extent) -> list[Extent]:
        extents: list[Extent] | None = self._recall("index", extent.offset)
        if extents is None:
            content = zstandard.decompress(Fetcher(self, [extent]).payload(extent))
            extents = msgspec.msgpack.decode(content, type=list[Extent])
            self._remember("index", extent.offset, extents, 240 * len(extents))
        return extents

    def _batch(self, name: str, extent: Extent, fetcher: "Fetcher") -> RowBatch:
        batches: dict[str, RowBatch] | None = self._recall("batches", extent.offset)
        if batches is None:
            batches = decode_batches(fetcher.payload(extent))
            size = sum(batch.size_bytes + 100 * len(batch.keys) for batch in batches.values())
            self._remember("batches", extent.offset, batches, size)
        return batches[name]

    def cached_record(self, extent: Extent) -> bytes | None:
        record: bytes | None = self._recall("record", extent.offset)
        if record is None and extent.offset >= self._tail_offset and (tail := self._recall("tail", 0)):
            record = tail[extent.offset - self._tail_offset : extent.end - self._tail_offset]
            # Bytes that were damaged on the way here get another chance from the store.
            return record if xxhash.xxh3_64_intdigest(record) == extent.checksum else None
        return record

    def read_records(self, extents: list[Extent]) -> dict[int, bytes]:
        """Read neighbouring records in one request, and return the intact ones by their offsets."""
        start, stop = min(extent.offset for extent in extents), max(extent.end for extent in extents)
        with self._reading():
            data = self._store.read(self._path, start, stop - start)
        records = {}
        for extent in extents:
            record = data[extent.offset - start : extent.end - start]
            if xxhash.xxh3_64_intdigest(record) == extent.checksum:
                records[extent.offset] = record
                self._remember("record", extent.offset, record, len(record))
        return records

    def _recall(self, form: object, offset: int) -> Any:
        return self._cache.get((self._key, form, offset))

    def _remember(self, form: object, offset: int, value: object, size_bytes: int) -> None:
        self._cache.put((self._key, form, offset), value, size_bytes)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except NotFound:
            raise SnapshotGone(f"snapshot {self.url} was replaced or removed while being read; try again") from None


class Fetcher:
    """A reader of the payloads of neighbouring records. When it fetches one, it also fetches those that follow."""

    def __init__(self, segment: Segment, extents: list[Extent], read_bytes: int = _FIRST_READ_AHEAD_BYTES) -> None:
        self._segment = segment
        self._extents = extents
        self._read_bytes = read_bytes
        self._fetched: dict[int, bytes] = {}

    def payload(self, extent: Extent) -> bytes:
        record = self._fetched.get(extent.offset) or self._segment.cached_record(extent)
        if record is None:
            ahead = self._extents[self._extents.index(extent) :]
            self._fetched = self._segment.read_records(
                [other for other in ahead if abs(other.offset - extent.offset) < self._read_bytes]
            )
            self._read_bytes = max(self._read_bytes, _READ_AHEAD_BYTES)
            if (record := self._fetched.get(extent.offset)) is None:
                raise CorruptSnapshot(self._segment.url, f"the record at byte {extent.offset} fails its checksum")
        return payload_of(record)
