"""Rows that are held as an Arrow table. Import this only when it is needed, since it loads pyarrow."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uimeta.columns import Ints, Mask
from uimeta.server.ui.tables.export import ColumnValues
from uimeta.server.ui.tables.selection import Filter, Selection
from uimeta.server.ui.tables.sources import RowSource

Row = dict[str, Any]

_ROWS_PER_PIECE = 16_384


class ArrowRows(RowSource[Row]):
    """Gives each row as a dict. A column's `field` names its values in the table, and only texts are searched.

    If `rows` is given, only those are ever shown. `also_searched` names further texts that cells show.
    """

    def __init__(self, table: pa.Table, rows: Ints | None = None, also_searched: Sequence[str] = ()) -> None:
        self._shown = np.zeros(len(table), np.bool_)
        self._shown[slice(None) if rows is None else rows] = True
        self._also_searched = also_searched
        self._table = table

    def select(self, selection: Selection[Row], start: int, stop: int | None) -> tuple[int, Iterable[Row]]:
        rows = self._matching(selection)
        return len(rows), (row for piece in _pieces(self._table, rows[start:stop]) for row in piece.to_pylist())

    def exported(self, selection: Selection[Row]) -> Iterator[ColumnValues]:
        table = self._table.select([column.field for column in selection.columns])
        return ([values.to_pylist() for values in piece.columns] for piece in _pieces(table, self._matching(selection)))

    def _matching(self, selection: Selection[Row]) -> Ints:
        table, matches = self._table, self._shown.copy()
        texts = [*(column.field for column in selection.shown if column.kind.parse is None), *self._also_searched]
        for condition in selection.filters:
            matches &= self._meeting(condition)
        for word in selection.words:
            matches &= reduce(np.logical_or, (self._containing(field, word) for field in texts), matches & False)
        rows = np.flatnonzero(matches)
        if sort := selection.sort:
            keys = table[sort.field] if sort.kind.parse else pc.utf8_lower(table[sort.field])
            order = pc.array_sort_indices(
                keys.filter(matches), order="descending" if selection.descending else "ascending"
            )
            rows = rows[order.to_numpy()]
        return rows

    def _containing(self, field: str, word: str) -> Mask:
        found = pc.match_substring(self._table[field], word, ignore_case=True)
        return np.asarray(found.fill_null(False).to_numpy(), np.bool_)

    def _meeting(self, condition: Filter[Row]) -> Mask:
        field = condition.column.field
        values = self._table[field]
        if not isinstance(condition.low, str):
            return np.asarray(condition.compare(np.asarray(values.to_numpy(), np.float64)), np.bool_)
        # Each distinct value is tested once, without the markup that would need the rest of its row.
        plain, distinct = replace(condition, column=replace(condition.column, cell=None)), pc.unique(values)
        verdicts = np.array([plain.matches({field: value}) for value in distinct.to_pylist()], np.bool_)
        return verdicts[np.asarray(pc.index_in(values, distinct).to_numpy(), np.int64)]


def _pieces(table: pa.Table, rows: Ints) -> Iterator[pa.Table]:
    return (table.take(rows[at : at + _ROWS_PER_PIECE]) for at in range(0, len(rows), _ROWS_PER_PIECE))
