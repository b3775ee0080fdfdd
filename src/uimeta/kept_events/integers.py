"""Arrays of 64-bit integers as bytes. All arithmetic wraps around, so every difference can be undone."""

import numpy as np
from numpy.typing import NDArray

from uimeta.columns import Ints

_MAX_VARINT_BYTES = 10


def _zigzag(values: Ints) -> NDArray[np.uint64]:
    return ((values << 1) ^ (values >> 63)).view(np.uint64)


def _unzigzag(values: NDArray[np.uint64]) -> Ints:
    return (values >> np.uint64(1)).view(np.int64) ^ -(values.view(np.int64) & 1)


def to_planes(values: Ints) -> list[bytes]:
    """Return the first byte of every value, then the second, and so on, for as many bytes as the widest needs."""
    unsigned = _zigzag(values).astype("<u8", copy=False)
    width = (int(unsigned.max(initial=0)).bit_length() + 7) // 8
    return [plane.tobytes() for plane in unsigned.view(np.uint8).reshape(-1, 8).T[:width]]


def from_planes(data: bytes | memoryview, count: int, width: int) -> Ints:
    wide = np.zeros((count, 8), np.uint8)
    wide[:, :width] = np.frombuffer(data, np.uint8).reshape(width, count).T
    return _unzigzag(wide.view("<u8")[:, 0])


def to_varints(values: Ints) -> bytes:
    """Return each value in turn, in seven bits to a byte. A repeated run of values is then a repeated run of bytes."""
    unsigned = _zigzag(values)
    lengths = np.ones(len(values), np.int64)
    longer = np.flatnonzero(unsigned > 127)
    rest = unsigned[longer]
    levels = []
    while len(longer):
        rest = rest >> np.uint64(7)
        lengths[longer] += 1
        levels.append((longer, rest))
        more = rest > 127
        longer, rest = longer[more], rest[more]
    ends = lengths.cumsum()
    starts = ends - lengths
    output = np.empty(lengths.sum(), np.uint8)
    output[starts] = unsigned.astype(np.uint8) | 128
    for level, (longer, rest) in enumerate(levels, 1):
        output[starts[longer] + level] = rest.astype(np.uint8) | 128
    output[ends - 1] &= 127
    return output.tobytes()


def from_varints(data: bytes | memoryview, count: int) -> Ints:
    raw = np.frombuffer(data, np.uint8)
    if np.count_nonzero(raw < 128) != count:
        raise ValueError("it has the wrong number of integers")
    ends = np.flatnonzero(raw < 128)
    lengths = np.diff(ends, prepend=-1)
    values = raw[ends].astype(np.uint64)
    longer = np.flatnonzero(lengths > 1)
    for level in range(1, _MAX_VARINT_BYTES):
        values[longer] = values[longer] << np.uint64(7) | raw[ends[longer] - level] & 127
        longer = longer[lengths[longer] > level + 1]
    return _unzigzag(values)


class KeyGroups:
    """The values of a sequence that have equal keys. Each value can be told as a step from the last in its group."""

    def __init__(self, keys: NDArray[np.integer]) -> None:
        self._order = np.argsort(keys, kind="stable")
        ordered = keys[self._order]
        self._firsts = np.flatnonzero(np.concatenate([[len(keys) > 0], ordered[1:] != ordered[:-1]]))

    def steps(self, values: Ints) -> Ints:
        ordered = values[self._order]
        steps = np.diff(ordered, prepend=0)
        steps[self._firsts] = ordered[self._firsts]
        return self._unsorted(steps)

    def sums(self, steps: Ints) -> Ints:
        """Return the values whose steps these are."""
        ordered = steps[self._order]
        if len(self._firsts) > 1:
            ordered[self._firsts[1:]] -= np.add.reduceat(ordered, self._firsts)[:-1]
        return self._unsorted(ordered.cumsum())

    def _unsorted(self, ordered: Ints) -> Ints:
        values = np.empty_like(ordered)
        values[self._order] = ordered
        return values
