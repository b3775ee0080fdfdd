"""Changes to a snapshot that are not yet committed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple, TypeVar

import msgspec

from uimeta.columns import Table
from uimeta.model.kinds import Chunks, Rows
from uimeta.snapshot.cache import RecordCache
from uimeta.snapshot.chunks import pack, rows_between
from uimeta.snapshot.reader import Snapshot, key_bounds
from uimeta.snapshot.rows import (
    DELETED,
    Encoded,
    Record,
    batched,
    decode_batches,
    is_deleted,
    newest_rows,
    value_decoder,
    with_records,
)
from uimeta.snapshot.scratch import Scratch, ScratchSpan

T = TypeVar("T")

_MAX_ROW_BYTES_IN_MEMORY = 16 << 20
_MAX_TABLE_BYTES_IN_MEMORY = 8 << 20
# A spill leaves a kind's last batch in memory if it is smaller than this, so that it can fill up.
_MAX_UNSPILLED_BYTES = 384 << 10
_SPILL_CACHE_BYTES = 24 << 20
_ROW_OVERHEAD_BYTES = 40


class _SpilledChunk(NamedTuple):
    first: int
    last: int
    span: ScratchSpan


class Draft:
    """Changes laid over a base snapshot. A commit empties the draft and makes its result the new base.

    A failed commit leaves the draft as it was. Not thread-safe.
    """

    def __init__(self, base: Snapshot | None = None) -> None:
        self._encode = msgspec.msgpack.Encoder().encode
        self.restart_from(base)

    def restart_from(self, base: Snapshot | None) -> None:
        """Forget every change."""
        self.base = base
        # By kind and key, this has the encoded value or the spilled batch that holds it.
        self._rows: dict[str, dict[int, bytes | ScratchSpan]] = defaultdict(dict)
        self._unspilled: dict[str, list[int]] = defaultdict(list)
        self._row_bytes = 0
        # By kind, this has the number of rows in each spilled batch that holds no deletion.
        self._spilled_rows: dict[str, dict[ScratchSpan, int]] = defaultdict(dict)
        self._tables: dict[str, list[Table]] = defaultdict(list)
        self._table_bytes = 0
        self._chunks: dict[str, list[_SpilledChunk]] = defaultdict(list)
        self._appended: Counter[str] = Counter()
        self._scratch = Scratch()
        self._spilled_batches = RecordCache(_SPILL_CACHE_BYTES)

    def put(self, kind: Rows[T], key: int, value: T) -> None:
        self.put_encoded(kind, key, self._encode(value))

    def put_encoded(self, kind: Rows[T], key: int, encoded: bytes) -> None:
        rows = self._rows[kind.name]
        previous = rows.get(key)
        rows[key] = encoded
        if isinstance(previous, bytes):
            self._row_bytes += len(encoded) - len(previous)
        else:
            self._row_bytes += len(encoded) + _ROW_OVERHEAD_BYTES
            self._unspilled[kind.name].append(key)
        if self._row_bytes > _MAX_ROW_BYTES_IN_MEMORY:
            self._spill_rows()

    def delete(self, kind: Rows[T], key: int) -> None:
        self.put_encoded(kind, key, DELETED)

    def append(self, kind: Chunks, table: Table) -> None:
        if len(table):
            # This makes a copy, since the caller may reuse its arrays and labels.
            labels = {name: list(texts) for name, texts in table.labels.items()}
            self._tables[kind.name].append(Table({name: table[name].copy() for name in table.names}, labels))
            self._appended[kind.name] += len(table)
            self._table_bytes += table.nbytes
            if self._table_bytes > _MAX_TABLE_BYTES_IN_MEMORY:
                self._spill_tables()

    def get(self, kind: Rows[T], key: int = 0) -> T | None:
        held = self._rows[kind.name].get(key)
        if held is None:
            return None if self.base is None else self.base.get(kind, key)
        encoded = held if isinstance(held, bytes) else self._spilled(kind.name, held)[key]
        value: T | None = value_decoder(kind.type).decode(encoded)
        return value

    def scan(self, kind: Rows[T], first: int | None = None, last: int | None = None) -> Iterator[T]:
        bounds = key_bounds(first, last)
        stored = [segment.rows(kind.name, *bounds) for segment in self.base.segments(kind.name)] if self.base else []
        decode = partial(self.base.decode, kind) if self.base else value_decoder(kind.type).decode
        for _, encoded in newest_rows([self._own_rows(kind.name, *bounds), *stored]):
            if (value := decode(encoded)) is not None:
                yield value

    def table(self, kind: Chunks, key: int | None = None) -> Table:
        first, last = key_bounds(key, key)
        parts = [self.base.table(kind, key)] if self.base else []
        for chunk in self._chunks.get(kind.name, ()):
            if chunk.first <= last and first <= chunk.last:
                parts.append(rows_between(Table.decode(self._scratch.read(chunk.span)), first, last))
        for table in self._tables.get(kind.name, ()):
            if (wanted := (first <= table["key"]) & (table["key"] <= last)).any():
                parts.append(table.take(wanted))
        found = Table.concat(filter(len, parts))
        return Table({name: found[name].copy() for name in found.names}, found.labels)

    def changed_rows(self, counts: Counter[str]) -> dict[str, Iterator[tuple[int, Encoded]]]:
        """Return, by kind, the rows that differ from the base's, in key order. Reading them updates `counts`."""
        names = [name for name, rows in self._rows.items() if rows and (self.base or name not in self._spilled_rows)]
        return {name: self._changes(name, counts) for name in names}

    def ready_records(self, counts: Counter[str]) -> dict[str, Iterator[Record]]:
        """Return records for the kinds that `changed_rows` leaves out.

        Without a base, spilled batches can be reused.
        """
        return {} if self.base else {name: self._records(name, counts) for name in self._spilled_rows}

    def appended_chunks(self, counts: Counter[str]) -> dict[str, list[Callable[[], bytes]]]:
        """Return, by kind, readers of the appended chunks, oldest first. Their rows are added to `counts`."""
        self._spill_tables()
        counts.update(self._appended)
        return {
            name: [partial(self._scratch.read, chunk.span) for chunk in chunks] for name, chunks in self._chunks.items()
        }

    def _changes(self, name: str, counts: Counter[str]) -> Iterator[tuple[int, Encoded]]:
        for key, encoded in self._own_rows(name, *key_bounds(None, None)):
            stored = self.base.find(name, key) if self.base else None
            if stored is None:
                if not is_deleted(encoded):
                    counts[name] += 1
                    yield key, encoded
            elif bytes(stored) != bytes(encoded):
                counts[name] -= is_deleted(encoded)
                yield key, encoded

    def _records(self, name: str, counts: Counter[str]) -> Iterator[Record]:
        rows, sizes = self._rows[name], self._spilled_rows[name]
        loose: list[int] = []

        def rebatched() -> Iterator[Record]:
            kept = (row for row in self._encoded(name, loose) if not is_deleted(row[1]))
            for batch, record in with_records(name, batched(kept)):
                counts[name] += len(batch.keys)
                yield record
            loose.clear()

        for held, group in groupby(sorted(rows), rows.__getitem__):
            keys = list(group)
            if isinstance(held, ScratchSpan) and len(keys) == sizes.get(held):
                yield from rebatched()
                counts[name] += len(keys)
                yield Record(keys[0], keys[-1], self._scratch.read(held))
            else:
                loose += keys
        yield from rebatched()

    def _own_rows(self, name: str, first: int, last: int) -> Iterator[tuple[int, Encoded]]:
        rows = self._rows[name]
        keys = range(first, last + 1) if last - first < len(rows) else sorted(rows)
        return self._encoded(name, [key for key in keys if first <= key <= last and key in rows])

    def _encoded(self, name: str, keys: list[int]) -> Iterator[tuple[int, Encoded]]:
        rows, span, spilled = self._rows[name], None, {}
        for key in keys:
            if isinstance(held := rows[key], bytes):
                yield key, held
                continue
            if held is not span:
                span, spilled = held, self._spilled(name, held)
            yield key, spilled[key]

    def _spilled(self, name: str, span: ScratchSpan) -> dict[int, Encoded]:
        rows: dict[int, Encoded] | None = self._spilled_batches.get(span)
        if rows is None:
            batch = decode_batches(self._scratch.read(span))[name]
            rows = dict(zip(batch.keys, batch.values, strict=True))
            self._spilled_batches.put(span, rows, batch.size_bytes + 150 * len(rows))
        return rows

    def _spill_rows(self) -> None:
        row_bytes = 0
        for name, keys in self._unspilled.items():
            batches = list(batched(self._encoded(name, sorted(keys))))
            keys.clear()
            if batches and batches[-1].size_bytes < _MAX_UNSPILLED_BYTES:
                keys += batches[-1].keys
                row_bytes += batches.pop().size_bytes + _ROW_OVERHEAD_BYTES * len(keys)
            for batch, record in with_records(name, batches):
                span = self._scratch.add(record.payload)
                self._rows[name].update(dict.fromkeys(batch.keys, span))
                if DELETED not in batch.values:
                    self._spilled_rows[name][span] = len(batch.keys)
        self._row_bytes = row_bytes

    def _spill_tables(self) -> None:
        for name in list(self._tables):
            chunks = pack(Table.concat(self._tables[name]))
            self._chunks[name] += [_SpilledChunk(first, last, self._scratch.add(data)) for first, last, data in chunks]
            del self._tables[name]
        self._table_bytes = 0
