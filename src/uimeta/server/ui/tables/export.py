"""A table as CSV."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from uimeta.columns import Ints
from uimeta.server.ui.formats import TIME, date, is_date
from uimeta.server.ui.tables.columns import Column

# These are some rows, as the values of each column.
ColumnValues = Sequence[list[Any] | Ints]

_FORMULA_STARTS = ("=", "+", "-", "@", *"\uff1d\uff0b\uff0d\uff20")


def _cell(value: object) -> bytes:
    """Return a cell, with an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, int | float | np.number):
        return str(value).encode()
    text = "" if value is None else str(value)
    if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith(("\t", "\r", "\n")):
        text = f"'{text}"
    # Texts are quoted, so that a spreadsheet which splits at semicolons finds no new cell inside one.
    return b'"%s"' % text.encode(errors="replace").replace(b'"', b'""')


@lru_cache(maxsize=1024)
def _second(ms: int) -> bytes:
    return date(ms).encode()


def _time_cell(ms: float | None) -> bytes:
    if ms is None or not is_date(ms):
        return _cell(None)
    fraction = int(ms) % 1000
    return b'"%s.%03d"' % (_second(int(ms) - fraction), fraction)


def _cells(column: Column[Any], values: list[Any] | Ints) -> Iterable[bytes]:
    """Return a column's cells. Each distinct value is written once, unless all can be written in one call."""
    listed = values if isinstance(values, list) else values.tolist()
    if listed is not values and column.kind is not TIME:
        return msgspec.json.encode(listed)[1:-1].split(b",")
    write = _time_cell if column.kind is TIME else _cell
    return map({value: write(value) for value in set(listed)}.__getitem__, listed)


def csv_pieces(columns: Sequence[Column[Any]], pieces: Iterable[ColumnValues]) -> Iterator[bytes]:
    titles = (f"{column.title} ({column.kind.unit})" if column.kind.unit else column.title for column in columns)
    yield b",".join(map(_cell, titles)) + b"\r\n"
    for piece in pieces:
        yield b"\r\n".join([*map(b",".join, zip(*map(_cells, columns, piece), strict=True)), b""])
