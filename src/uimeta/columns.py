"""Tables of 64-bit integer columns, and their compact encoding. A text column holds codes into a list of labels."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

# Up to this many rows, a plain list is as small as byte planes, and quicker to write and to read.
_MAX_LISTED_ROWS = 64
# From this many rows, a byte plane repays a zstd frame of its own, with its own entropy table.
_MIN_FRAMED_ROWS = 256
_SAMPLE_ROWS = 512
# Beyond this many rows, those of a constant column share one number.
_MIN_SHARED_ROWS = 4096


class _Planes(msgspec.Struct):
    """Unsigned residuals, least significant byte first: offsets from `base`, or zigzag steps that start from it."""

    base: int
    delta: bool
    planes: list[bytes]


# A column is stored as a constant, the name of an equal column, the values themselves, or planes.
_Packed = int | str | list[int] | _Planes


class _Encoded(msgspec.Struct, array_like=True):
    length: int
    names: list[str]
    columns: list[_Packed]
    labels: dict[int, list[str]]


class _PerThread(threading.local):
    """A decompressor for each thread.

    Making a decompressor takes longer than decompressing a plane, and threads cannot share one.
    """

    def __init__(self) -> None:
        self.decompress = zstandard.ZstdDecompressor().decompress


_zstd = _PerThread()
_DECODER = msgspec.msgpack.Decoder(_Encoded)


class _Block:
    """The columns of one encoded table. Each is unpacked when it is first read."""

    def __init__(self, length: int, packed: dict[str, _Packed]) -> None:
        self.length = length
        self.packed = packed
        self._unpacked: dict[str, Ints] = {}

    def constant(self, name: str) -> int | None:
        packed = self.packed.get(name, 0)
        return packed if isinstance(packed, int) else None

    def read(self, name: str, rows: Ints | None) -> Ints:
        packed = self.packed.get(name, 0)
        if isinstance(packed, str):
            return self.read(packed, rows)
        if isinstance(packed, int):
            constant = np.empty(self.length if rows is None else len(rows), np.int64)
            constant.fill(packed)
            return constant
        values = self._unpacked.get(name)
        if values is None:
            values = _unpack(packed, self.length)
            values.flags.writeable = False
            self._unpacked[name] = values
        return values if rows is None else values[rows]


class _Part(NamedTuple):
    """Some rows of a block. `recodes` turn the block's codes into those of the table that holds the part."""

    block: _Block
    rows: Ints | None
    recodes: dict[str, Ints]

    @property
    def length(self) -> int:
        return self.block.length if self.rows is None else len(self.rows)

    def read(self, name: str) -> Ints:
        values = self.block.read(name, self.rows)
        recode = self.recodes.get(name)
        return values if recode is None else recode[values]


class Table:
    """Named columns of one length. Treat the arrays and labels as read-only: tables share them.

    A decoded table, and whatever is taken or concatenated from such tables, computes a column only when it is read.
    """

    def __init__(self, columns: Mapping[str, Ints], labels: Mapping[str, list[str]] = MappingProxyType({})) -> None:
        self._columns = {name: np.asarray(values, np.int64) for name, values in columns.items()}
        lengths = set(map(len, self._columns.values()))
        if len(lengths) > 1:
            raise ValueError(f"columns differ in length: {sorted(lengths)}")
        self._length = lengths.pop() if lengths else 0
        self._names = dict.fromkeys(columns)
        self.labels = labels
        # A lazy table is its parts end to end, rearranged by `_order`.
        self._parts: list[_Part] = []
        self._order: Ints | None = None

    @classmethod
    def _lazy(
        cls, names: dict[str, None], labels: Mapping[str, list[str]], parts: list[_Part], order: Ints | None = None
    ) -> "Table":
        table = cls({}, labels)
        table._names, table._parts, table._order = names, parts, order
        table._length = sum(part.length for part in parts)
        return table

    def __len__(self) -> int:
        return self._length

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Ints:
        values = self._columns.get(name)
        if values is None:
            if name not in self._names:
                raise KeyError(name)
            if self._length > _MIN_SHARED_ROWS and (constant := self.constant(name)) is not None:
                return np.broadcast_to(np.int64(constant), self._length)
            pieces = [part.read(name) for part in self._parts]
            values = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
            self._columns[name] = values = values if self._order is None else values[self._order]
        return values

    def constant(self, name: str) -> int | None:
        """The one value of a column of numbers, if that is how it was stored."""
        if name in self.labels or name not in self._names or not self._parts:
            return None
        value = self._parts[0].block.constant(name)
        return (
            value if len(self._parts) == 1 or all(part.block.constant(name) == value for part in self._parts) else None
        )

    @property
    def names(self) -> list[str]:
        return list(self._names)

    @property
    def nbytes(self) -> int:
        """The approximate memory that the table holds once every column has been read."""
        texts = sum(64 * len(labels) + sum(map(len, labels)) for labels in self.labels.values())
        shared = sum(self.constant(name) is not None for name in self._names) if self._length > _MIN_SHARED_ROWS else 0
        return 8 * self._length * (len(self._names) - shared) + 128 * len(self._names) + texts

    def lists(self, names: Iterable[str]) -> dict[str, list[int]]:
        """Return several columns of numbers as lists.

        For a few rows, this takes much less time than reading them one by one.
        """
        if len(self._parts) != 1 or self._order is not None:
            return {name: self[name].tolist() for name in names}
        block, rows, _ = self._parts[0]
        packed, length = block.packed, self._length
        return {
            name: [each] * length if isinstance(each := packed.get(name, 0), int) else block.read(name, rows).tolist()
            for name in names
        }

    def texts(self, name: str) -> list[str]:
        return list(map(self.labels[name].__getitem__, self[name].tolist()))

    def take(self, rows: Ints | Mask | Sequence[int] | slice) -> "Table":
        """The rows at these indices, in this slice, or where this mask is true. Codes keep their labels."""
        if not isinstance(rows, slice | np.ndarray):
            rows = np.array(rows, np.int64)
        if not self._parts:
            return Table({name: values[rows] for name, values in self._columns.items()}, self.labels)
        positions = (np.arange(self._length) if self._order is None else self._order)[rows]
        if len(self._parts) == 1 or not len(positions):
            return Table._lazy(self._names, self.labels, [_narrow(self._parts[0], positions)])

        # Hand each part its own rows, so that a part with none is never unpacked.
        bounds = np.cumsum([0, *(part.length for part in self._parts)])
        ascending = np.argsort(positions)
        positions = positions[ascending]
        cuts = np.searchsorted(positions, bounds).tolist()
        parts = [
            _narrow(part, positions[start:stop] - offset)
            for part, offset, start, stop in zip(self._parts, bounds, cuts, cuts[1:], strict=False)
            if start < stop
        ]
        order = np.empty_like(ascending)
        order[ascending] = np.arange(len(order))
        return Table._lazy(self._names, self.labels, parts, order)

    @staticmethod
    def concat(tables: Iterable["Table"]) -> "Table":
        """The tables end to end. A column that one of them lacks is zeros there, or empty text."""
        tables = list(tables)
        if len(tables) == 1:
            return tables[0]
        names: dict[str, None] = {}
        for table in tables:
            names.update(table._names)
        labels, recodes = _merge_labels(tables)
        if not tables or not all(table._parts for table in tables):
            columns = {}
            for name in names:
                pieces = [table[name] if name in table else np.zeros(len(table), np.int64) for table in tables]
                if name in labels:
                    pieces = [r[name][piece] if name in r else piece for piece, r in zip(pieces, recodes, strict=True)]
                columns[name] = np.concatenate(pieces)
            return Table(columns, labels)

        parts = []
        for table, outer in zip(tables, recodes, strict=True):
            for block, rows, inner in table._parts:
                both = {name: outer[name][inner[name]] for name in inner.keys() & outer.keys()}
                parts.append(_Part(block, rows, inner | outer | both))
        if all(table._order is None for table in tables):
            return Table._lazy(names, labels, parts)
        offsets = np.cumsum([0, *map(len, tables[:-1])])
        orders = [np.arange(len(table)) if table._order is None else table._order for table in tables]
        return Table._lazy(names, labels, parts, np.concatenate(list(map(np.add, orders, offsets))))

    def encode(self) -> bytes:
        compressor = zstandard.ZstdCompressor(level=1)
        encoded = _Encoded(self._length, self.names, [], {})
        first_names: dict[bytes, str] = {}
        for position, name in enumerate(self._names):
            values = self[name]
            if name in self.labels:
                # A table that was taken from another still has all of its labels.
                used, values = np.unique(values, return_inverse=True)
                encoded.labels[position] = [self.labels[name][code] for code in used.tolist()]
            content = values.tobytes()
            if content == content[:8] * self._length:
                encoded.columns.append(int(values[0]) if self._length else 0)
            elif (first_name := first_names.setdefault(content, name)) != name:
                encoded.columns.append(first_name)
            else:
                encoded.columns.append(_pack(values, compressor))
        return zstandard.compress(msgspec.msgpack.encode(encoded), 3)

    @staticmethod
    def decode(data: bytes) -> "Table":
        encoded = _DECODER.decode(_zstd.decompress(data))
        block = _Block(encoded.length, dict(zip(encoded.names, encoded.columns, strict=True)))
        labels = {encoded.names[position]: texts for position, texts in encoded.labels.items()}
        return Table._lazy(dict.fromkeys(encoded.names), labels, [_Part(block, None, {})])


def offsets(lengths: Ints) -> Ints:
    """Return where each run starts, when runs of these lengths lie end to end."""
    return np.cumsum(lengths, dtype=np.int64) - lengths


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """Return `range(start, start + length)` for each pair, end to end."""
    return np.repeat(starts - offsets(lengths), lengths) + np.arange(lengths.sum())


def _narrow(part: _Part, positions: Ints) -> _Part:
    return _Part(part.block, positions if part.rows is None else part.rows[positions], part.recodes)


def _merge_labels(tables: list[Table]) -> tuple[dict[str, list[str]], list[dict[str, Ints]]]:
    """The merged labels, and for each table the arrays that turn its codes into merged ones, where they differ."""
    merged = {}
    recodes: list[dict[str, Ints]] = [{} for _ in tables]
    for name in dict.fromkeys(name for table in tables for name in table.labels):
        own_labels = [table.labels.get(name, [""]) for table in tables]
        if all(labels == own_labels[0] for labels in own_labels):
            merged[name] = own_labels[0]
            continue
        codes: dict[str, int] = {}
        for labels, recode in zip(own_labels, recodes, strict=True):
            recode[name] = np.array([codes.setdefault(label, len(codes)) for label in labels], np.int64)
        merged[name] = list(codes)
    return merged, recodes


def _pack(values: Ints, compressor: zstandard.ZstdCompressor) -> list[int] | _Planes:
    if len(values) <= _MAX_LISTED_ROWS:
        listed: list[int] = values.tolist()
        return listed
    # The arithmetic wraps around, in both directions, so the whole 64-bit range survives.
    delta = _moves_in_small_steps(values)
    if delta:
        base = values[0]
        steps = np.diff(values, prepend=base)
        residuals = (steps << 1) ^ (steps >> 63)
    else:
        base = values.min()
        residuals = values - base
    width = (int(residuals.view(np.uint64).max()).bit_length() + 7) // 8
    octets = residuals.astype("<i8", copy=False).view(np.uint8)
    planes = [octets[index::8].tobytes() for index in range(width)]
    if len(values) >= _MIN_FRAMED_ROWS:
        planes = [compressor.compress(plane) for plane in planes]
    return _Planes(int(base), delta, planes)


def _moves_in_small_steps(values: Ints) -> bool:
    """Whether differences between neighbours would take fewer bits than the values, going by a sample."""
    stride = len(values) // _SAMPLE_ROWS + 1
    sample = values[:-1:stride].astype(np.float64)
    steps = values[1::stride] - sample
    median = np.partition(sample, len(sample) // 2)[len(sample) // 2]
    return bool(np.log2(np.abs(steps) + 1).sum() < np.log2(np.abs(sample - median) + 1).sum() - len(sample))


def _unpack(packed: list[int] | _Planes, length: int) -> Ints:
    if isinstance(packed, list):
        return np.array(packed, np.int64)
    octets = np.zeros(8 * length, np.uint8)
    for index, plane in enumerate(packed.planes):
        octets[index::8] = np.frombuffer(_zstd.decompress(plane) if length >= _MIN_FRAMED_ROWS else plane, np.uint8)
    values: Ints = octets.view("<i8").astype(np.int64, copy=False)
    if packed.delta:
        values = np.cumsum((values.view(np.uint64) >> np.uint64(1)).view(np.int64) ^ -(values & 1))
    values += packed.base
    return values
