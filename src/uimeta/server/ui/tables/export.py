"""A table as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from uimeta.columns import Ints
from uimeta.server.ui.formats import TIME, date, is_date
from uimeta.server.ui.tables.columns import Column

# These are some rows, as the values of each column.
ColumnValues = Sequence[list[Any] | Ints]

_FORMULA_STARTS = ("=", "+", "-", "@", *"\uff1d\uff0b\uff0d\uff20")
# Many rows fall into the same second.
_second = lru_cache(maxsize=1024)(date)


def _inert(value: object) -> object:
    """Return the value, with an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(value, str) and (
        value.lstrip().startswith(_FORMULA_STARTS) or value.startswith(("\t", "\r", "\n"))
    )
    return f"'{value}" if risky else value


def _time(ms: float | None) -> str | None:
    if ms is None or not is_date(ms):
        return None
    fraction = int(ms) % 1000
    return f"{_second(int(ms) - fraction)}.{fraction:03}"


def _cells(column: Column[Any], values: list[Any] | Ints) -> Iterable[object]:
    """Return a column's cells. Numbers stay as they are, and each distinct time or text is written once."""
    listed: list[Any] = values if isinstance(values, list) else values.tolist()
    if column.kind.parse and column.kind is not TIME:
        return listed
    write = _time if column.kind is TIME else _inert
    return map({value: write(value) for value in set(listed)}.__getitem__, listed)


def _encoded(lines: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    # Texts are quoted, so that a spreadsheet which splits at semicolons finds no new cell inside one.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(lines)
    return text.getvalue().encode(errors="replace")


def csv_pieces(columns: Sequence[Column[Any]], pieces: Iterable[ColumnValues]) -> Iterator[bytes]:
    titles = (f"{column.title} ({column.kind.unit})" if column.kind.unit else column.title for column in columns)
    yield _encoded([map(_inert, titles)])
    for piece in pieces:
        yield _encoded(zip(*map(_cells, columns, piece), strict=True))
