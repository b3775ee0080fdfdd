"""Writing a draft, alone or merged with stored segments, as one object."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import IO, NamedTuple

import msgspec
import xxhash
import zstandard

from uimeta.snapshot.chunks import repack
from uimeta.snapshot.container import (
    MAGIC,
    Extent,
    Header,
    Reference,
    Section,
    SnapshotManifest,
    encode_manifest,
    frame,
)
from uimeta.snapshot.draft import Draft
from uimeta.snapshot.rows import (
    MAX_KEY,
    MIN_KEY,
    ZSTD_LEVEL,
    Encoded,
    Record,
    RowBatch,
    batched,
    encode_batches,
    is_deleted,
    newest_rows,
    with_records,
)
from uimeta.snapshot.scratch import Scratch, ScratchSpan, writing_temporary_file
from uimeta.snapshot.segment import Fetcher

# Segments merge once those after one of them hold this many times its bytes. A higher ratio writes each byte fewer
# times, and leaves a reader of a running application more objects to open.
_MERGE_RATIO = 7
# Kinds with fewer bytes than this share one record, where they compress together.
_MAX_SHARED_BYTES = 32 << 10
_MAX_DIRECT_EXTENTS = 256


def unmerged_segments(references: list[Reference]) -> int:
    """Return how many of the oldest objects the next commit leaves alone. It merges the rest into its own."""
    newer_bytes = sum(reference.size for reference in references)
    for position, reference in enumerate(references):
        newer_bytes -= reference.size
        if newer_bytes >= _MERGE_RATIO * reference.size:
            return position
    return len(references)


class _Record(NamedTuple):
    span: ScratchSpan
    # These are the first and last key of each kind in the record.
    keys: dict[str, tuple[int, int]]


@dataclass
class _Body:
    """An object's records.

    They wait in scratch space until all their sizes are known, since sizes decide their order.
    """

    scratch: Scratch = field(default_factory=Scratch)
    records: dict[str, list[_Record]] = field(default_factory=lambda: defaultdict(list))
    shared: dict[str, RowBatch] = field(default_factory=dict)
    chunked: set[str] = field(default_factory=set)

    def add(self, name: str, payload: bytes, keys: dict[str, tuple[int, int]]) -> None:
        self.records[name].append(_Record(self.scratch.add(frame(name, payload)), keys))

    def add_batches(self, name: str, batches: dict[str, RowBatch]) -> None:
        keys = {kind: (batch.keys[0], batch.keys[-1]) for kind, batch in batches.items()}
        self.add(name, encode_batches(batches), keys)

    def add_rows(self, name: str, rows: Iterator[tuple[int, Encoded]]) -> None:
        batches = batched(rows)
        first, second = next(batches, None), next(batches, None)
        if first and not second and first.size_bytes < _MAX_SHARED_BYTES:
            self.shared[name] = first
            return
        all_batches = chain(filter(None, (first, second)), batches)
        self.add_records(name, (record for _, record in with_records(name, all_batches)))

    def add_records(self, name: str, records: Iterator[Record]) -> None:
        for record in records:
            self.add(name, record.payload, {name: (record.first, record.last)})

    def in_order(self) -> list[_Record]:
        """Return the records by kind, with the smallest kinds last, where a reader's first request reaches them."""
        by_size = sorted(self.records.values(), key=lambda records: -sum(record.span.length for record in records))
        return [record for records in by_size for record in records]


def write_object(output: IO[bytes], draft: Draft, header: Header, unmerged: int) -> None:
    """Write the draft's changes merged with all but the oldest `unmerged` objects of its base."""
    base = draft.base
    references = base.references if base else []
    merged = [base.segment(reference) for reference in references[unmerged:]] if base else []
    counts = Counter(base.counts if base else {})
    row_layers = {name: [rows] for name, rows in draft.changed_rows(counts).items()}
    chunks = draft.appended_chunks(counts)
    for segment in reversed(merged):
        for name, section in segment.manifest.sections.items():
            if section.chunked:
                extents = segment.extents(name, MIN_KEY, MAX_KEY)
                fetcher = Fetcher(segment, extents)
                chunks[name] = [*(partial(fetcher.payload, extent) for extent in extents), *chunks.get(name, ())]
            else:
                row_layers.setdefault(name, []).append(segment.rows(name, MIN_KEY, MAX_KEY))

    body = _Body()
    for name, layers in sorted(row_layers.items()):
        rows = newest_rows(layers)
        # A deletion is kept only while an older object may hold the row.
        body.add_rows(name, rows if unmerged else (row for row in rows if not is_deleted(row[1])))
    for name, records in sorted(draft.ready_records(counts).items()):
        body.add_records(name, records)
    for name, payloads in sorted(chunks.items()):
        body.chunked.add(name)
        body.add_records(name, repack(payloads))
    if body.shared:
        body.add_batches("shared", body.shared)
    with writing_temporary_file():
        sections, body_checksum = _write_body(output, body)
        output.write(
            encode_manifest(
                SnapshotManifest(header, dict(+counts), references[:unmerged], sections, output.tell(), body_checksum)
            )
        )
        output.flush()


def _write_body(output: IO[bytes], body: _Body) -> tuple[dict[str, Section], int]:
    checksum = xxhash.xxh3_64()

    def write(record: bytes) -> tuple[int, int, int]:
        checksum.update(record)
        return output.tell(), output.write(record), xxhash.xxh3_64_intdigest(record)

    write(MAGIC)
    sections: dict[str, Section] = {}
    for record in body.in_order():
        location = write(body.scratch.read(record.span))
        for name, keys in record.keys.items():
            sections.setdefault(name, Section([], name in body.chunked)).extents.append(Extent(*keys, *location))
    for section in sections.values():
        if len(extents := section.extents) > _MAX_DIRECT_EXTENTS:
            location = write(frame("index", zstandard.compress(msgspec.msgpack.encode(extents), ZSTD_LEVEL)))
            section.extents, section.indirect = [Extent(extents[0].first, extents[-1].last, *location)], True
    return sections, checksum.intdigest()
