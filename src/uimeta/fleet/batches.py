"""Gathers small pieces of rows into batches of a useful size."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def gathered(pieces: Iterable[T], rows_in: Callable[[T], int], min_rows: int) -> Iterator[list[T]]:
    """Yield the pieces in order, in lists that each have at least `min_rows` rows, apart from the last."""
    held, rows = [], 0
    for piece in pieces:
        held.append(piece)
        if (rows := rows + rows_in(piece)) >= min_rows:
            yield held
            held, rows = [], 0
    if held:
        yield held
