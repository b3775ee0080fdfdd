"""Where a table's rows come from."""

import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import UTC, tzinfo
from functools import cache, partial
from itertools import count, islice
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from uimeta.columns import Ints, Mask
from uimeta.server.ui.formats import TIME, is_date
from uimeta.server.ui.tables.columns import Column
from uimeta.server.ui.tables.export import ColumnValues
from uimeta.server.ui.tables.selection import Filter, Selection, natural_order
from uimeta.views.application import Application
from uimeta.views.time_search import where_time_shows

R = TypeVar("R")
L = TypeVar("L")

# For more rows than this, reading all is quicker than fetching each.
_MAX_FETCHED_ROWS = 500
_EXPORTED_ROWS_AT_ONCE = 2000


class _ColumnTexts(NamedTuple):
    # They are in lower case.
    distinct: list[str]
    codes: NDArray[np.int32]

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + sum(map(sys.getsizeof, self.distinct))


class RowSource(ABC, Generic[R]):
    takes_filters = True

    @abstractmethod
    def select(self, selection: Selection[R], start: int, stop: int | None) -> tuple[int, Iterable[R]]:
        """Return how many rows match, and those from `start` up to `stop`."""

    def exported(self, selection: Selection[R]) -> Iterator[ColumnValues]:
        """Return the values of all rows that match, in pieces that are never empty."""
        rows = iter(self.select(selection, 0, None)[1])
        pieces = iter(lambda: list(islice(rows, _EXPORTED_ROWS_AT_ONCE)), [])
        return ([list(map(column.value, piece)) for column in selection.columns] for piece in pieces)


class ListRows(RowSource[R]):
    """Rows that are objects. They are searched and sorted a column at a time."""

    def __init__(self, load: Callable[[], Sequence[R]]) -> None:
        self._rows = cache(load)

    def select(self, selection: Selection[R], start: int, stop: int | None) -> tuple[int, Iterable[R]]:
        matches = np.ones(self._count(), np.bool_)
        for condition in selection.filters:
            matches &= self._learned((str(condition), condition.zone), partial(self._meeting, condition))
        for word in selection.words:
            columns = (column for column in selection.shown if column.may_show(word))
            matches &= np.any([self._showing(column, word, selection.zone) for column in columns], axis=0)
        positions = np.flatnonzero(matches)
        if column := selection.sort:
            descending = selection.descending
            order = self._learned((column.title, descending), partial(self._order, column, descending))
            positions = order[matches[order]]
        return len(positions), self._at(positions[start:stop].tolist())

    def _count(self) -> int:
        return len(self._rows())

    def _at(self, positions: list[int]) -> list[R]:
        return list(map(self._rows().__getitem__, positions))

    def _learned(self, key: Hashable, learn: Callable[[], L]) -> L:
        """Return something that takes all rows to find out."""
        return learn()

    def _meeting(self, condition: Filter[R]) -> Mask:
        return np.fromiter(map(condition.matches, self._rows()), np.bool_)

    def _showing(self, column: Column[R], word: str, zone: tzinfo) -> Mask:
        if column.kind is TIME:
            return where_time_shows(self._learned(column.title, partial(self._times_ms, column)), zone, word)
        texts = self._learned(column.title, partial(self._texts, column))
        return np.fromiter([word in text for text in texts.distinct], np.bool_)[texts.codes]

    def _times_ms(self, column: Column[R]) -> Ints:
        return np.array([ms if is_date(ms) else 0 for ms in map(column.value, self._rows())], np.int64)

    def _texts(self, column: Column[R]) -> _ColumnTexts:
        """Return what a column shows. Without markup, each distinct value is written only once."""
        read = partial(column.shown_text, zone=UTC) if column.cell else column.value
        codes: defaultdict[Any, int] = defaultdict(count().__next__)
        of_rows = np.fromiter(map(codes.__getitem__, map(read, self._rows())), np.int32)
        return _ColumnTexts([text.lower() for text in (codes if column.cell else map(column.write, codes))], of_rows)

    def _order(self, column: Column[R], descending: bool) -> Ints:
        """Return the positions of all rows in sorted order. Those without a value come last."""
        keys = list(map(column.value, self._rows()))
        if not column.kind.parse:
            keys = [None if key is None else natural_order(str(key)) for key in keys]
        known = sorted((at for at, key in enumerate(keys) if key is not None), key=keys.__getitem__, reverse=descending)
        return np.array(known + [at for at, key in enumerate(keys) if key is None], np.int64)


class SnapshotRows(ListRows[R]):
    """Many rows of a snapshot. What a search or a sort learns is remembered, so the next reads only its own page.

    `name` tells this table from all others of the attempt, and `fetch` reads the row with a key.
    """

    def __init__(
        self,
        app: Application,
        name: Hashable,
        load: Callable[[], Sequence[R]],
        key_of: Callable[[R], int],
        fetch: Callable[[int], R | None],
    ) -> None:
        super().__init__(load)
        self._app, self._name, self._key_of, self._fetch = app, name, key_of, fetch

    def _count(self) -> int:
        return len(self._keys())

    def _at(self, positions: list[int]) -> list[R]:
        if self._rows.cache_info().currsize or len(positions) > _MAX_FETCHED_ROWS:
            return super()._at(positions)
        return list(filter(None, map(self._fetch, self._keys()[positions].tolist())))

    def _keys(self) -> Ints:
        return self._learned(None, lambda: np.fromiter(map(self._key_of, self._rows()), np.int64))

    def _learned(self, key: Hashable, learn: Callable[[], L]) -> L:
        # Unfinished work reads differently once the application has gone silent.
        learned: L = self._app.remember((self._name, self._app.outcome, key), learn, attrgetter("nbytes"))
        return learned


class NewestFirst(RowSource[R]):
    """Rows of which the `newest` are at hand, so that a table's first page never loads the rest.

    If `backwards` reads the rows from the newest on, later pages read only as far as they need.
    """

    def __init__(
        self,
        count: int,
        newest: Sequence[R],
        everything: RowSource[R],
        backwards: Callable[[], Iterable[R]] | None = None,
    ) -> None:
        self._count, self._newest = count, newest
        self._everything, self._backwards = everything, backwards

    def select(self, selection: Selection[R], start: int, stop: int | None) -> tuple[int, Iterable[R]]:
        end = self._count if stop is None else min(stop, self._count)
        if selection.is_default and (end <= len(self._newest) or start >= end):
            return self._count, self._newest[start:end]
        if selection.is_default and self._backwards:
            return self._count, islice(self._backwards(), start, end)
        return self._everything.select(selection, start, stop)
