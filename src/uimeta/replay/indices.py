"""Sets of task indices, as words of 64 bits by their position.

They take far less memory than a `set` for the tasks of a real stage, and none for the gap below one huge index.
"""

from collections.abc import Iterable

Indices = dict[int, int]

_BITS = [1 << position for position in range(64)]


def indices_of(numbers: Iterable[int]) -> Indices:
    indices: Indices = {}
    for number in numbers:
        add_one(indices, number)
    return indices


def holds(indices: Indices, number: int) -> int:
    return indices.get(number >> 6, 0) & _BITS[number & 63]


def add_one(indices: Indices, number: int) -> None:
    indices[number >> 6] = indices.get(number >> 6, 0) | _BITS[number & 63]


def add_all(indices: Indices, more: Indices) -> None:
    for position, word in more.items():
        indices[position] = indices.get(position, 0) | word


def size_of(indices: Indices) -> int:
    return sum(map(int.bit_count, indices.values()))
