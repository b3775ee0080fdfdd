"""Records of keyed rows: how they are batched, encoded and merged."""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate, chain, groupby, islice, pairwise
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar

import msgspec
import zstandard
from msgspec import Raw

from uimeta.processes import reading_ahead

V = TypeVar("V")

MIN_KEY, MAX_KEY = -(2**63), 2**63 - 1
# A row whose value is nil hides the rows that older segments have under its key.
DELETED = msgspec.msgpack.encode(None)
Encoded = bytes | Raw
ZSTD_LEVEL = 6
# The higher level finds what rows have in common. On one row, such as an environment, it triples the time for 7%.
_ZSTD_LEVEL_FOR_ONE_ROW = 3

# Small rows fill a batch by size. Big ones, such as plans, resemble each other, so a batch waits for many of them.
_BATCH_BYTES = 256 << 10
_MAX_BATCH_BYTES = 8 << 20
_MIN_BATCH_ROWS = 64
_MAX_BATCH_ROWS = 4096

_KEY = itemgetter(0)
_RECORD = msgspec.msgpack.Decoder(dict[str, tuple[list[int], Raw]])
_VALUES = msgspec.msgpack.Decoder(list[Raw])


class RowBatch(NamedTuple):
    """Rows of one kind, in key order."""

    keys: list[int]
    values: Sequence[Encoded]
    size_bytes: int

    def positions(self, first: int, last: int) -> slice:
        return slice(bisect_left(self.keys, first), bisect_right(self.keys, last))

    def find(self, key: int) -> Encoded | None:
        position = bisect_left(self.keys, key)
        return self.values[position] if position < len(self.keys) and self.keys[position] == key else None

    def as_array(self) -> bytes:
        """Return the values as one msgpack array."""
        return b"".join([b"\xdd", len(self.values).to_bytes(4, "big"), *self.values])


class Record(NamedTuple):
    """An encoded batch or table, whose rows are sorted by key."""

    first: int
    last: int
    payload: bytes


def is_deleted(value: Encoded) -> bool:
    return len(value) == len(DELETED) and bytes(value) == DELETED


def value_decoder(value_type: Any) -> msgspec.msgpack.Decoder[Any]:
    return _decoder(value_type, many=False)


def array_decoder(value_type: Any) -> msgspec.msgpack.Decoder[list[Any]]:
    return _decoder(value_type, many=True)


@cache
def _decoder(value_type: Any, many: bool) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(list[value_type | None] if many else value_type | None)


def batched(rows: Iterable[tuple[int, Encoded]]) -> Iterator[RowBatch]:
    keys: list[int] = []
    values: list[Encoded] = []
    size = 0
    for key, value in rows:
        keys.append(key)
        values.append(value)
        size += len(value)
        if len(keys) >= (_MAX_BATCH_ROWS if size < _BATCH_BYTES else _MIN_BATCH_ROWS) or size >= _MAX_BATCH_BYTES:
            yield RowBatch(keys, values, size)
            keys, values, size = [], [], 0
    if keys:
        yield RowBatch(keys, values, size)


def encode_batches(batches: Mapping[str, RowBatch]) -> bytes:
    content = {
        name: ([high - low for low, high in pairwise([0, *batch.keys])], list(map(Raw, batch.values)))
        for name, batch in batches.items()
    }
    is_one_row = sum(len(batch.keys) for batch in batches.values()) == 1
    return zstandard.compress(msgspec.msgpack.encode(content), _ZSTD_LEVEL_FOR_ONE_ROW if is_one_row else ZSTD_LEVEL)


def with_records(name: str, batches: Iterable[RowBatch]) -> Iterator[tuple[RowBatch, Record]]:
    """Yield each of a kind's batches with its record. Two are compressed at a time, as zstd releases the GIL."""

    def with_record(batch: RowBatch) -> tuple[RowBatch, Record]:
        return batch, Record(batch.keys[0], batch.keys[-1], encode_batches({name: batch}))

    first = list(islice(rest := iter(batches), 2))
    if len(first) < 2:
        return map(with_record, first)
    return reading_ahead(with_record, chain(first, rest), count=1)


def decode_batches(payload: bytes) -> dict[str, RowBatch]:
    return {
        name: RowBatch(list(accumulate(steps)), _VALUES.decode(values), len(values))
        for name, (steps, values) in _RECORD.decode(zstandard.decompress(payload)).items()
    }


def newest_rows(layers: Sequence[Iterator[tuple[int, V]]], reverse: bool = False) -> Iterator[tuple[int, V]]:
    """Merge sorted layers, given newest first, keeping the newest row of each key."""
    if len(layers) == 1:
        return layers[0]
    return (next(rows) for _, rows in groupby(heapq.merge(*layers, key=_KEY, reverse=reverse), _KEY))
