"""The numbers of a piece's task lines, as columns. A column is stored as what its recipe fails to predict."""

from bisect import bisect_left
from typing import Annotated

import msgspec
import numpy as np
from numpy.typing import NDArray

from uimeta.columns import Ints, offsets
from uimeta.kept_events.integers import KeyGroups

MAX_COLUMNS = 1 << 16
MAX_TERMS = 4
MAX_LINK = 1 << 14
# The values of `Recipe.steps` that name no column.
NO_STEPS = -2
FROM_PREVIOUS = -1

_Int64 = Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)]


class Term(msgspec.Struct, array_like=True, frozen=True):
    """Another column's value, in the same row or in that of the task's start. It is 0 where the row has none."""

    column: Annotated[int, msgspec.Meta(ge=0)]
    at_start: bool = False


class Recipe(msgspec.Struct, array_like=True):
    """How a column is predicted: its value, or its step, is `center` plus the terms plus a residual."""

    # NO_STEPS, FROM_PREVIOUS, or a column: each step is then from the last row that is equal in that column.
    steps: Annotated[int, msgspec.Meta(ge=NO_STEPS)] = NO_STEPS
    terms: Annotated[list[Term], msgspec.Meta(max_length=MAX_TERMS)] = []
    center: _Int64 = 0
    # The bytes in each residual.
    width: Annotated[int, msgspec.Meta(ge=0, le=8)] = 0


class TaskTable:
    """A sparse table. Its cells lie row after row, and `cell_columns` gives the column of each.

    `values` starts empty and gains one column at a time, since a recipe refers only to the columns before its own.
    """

    def __init__(self, cell_columns: NDArray[np.uint16], row_lengths: Ints, start_rows: Ints, columns: int) -> None:
        self.cell_columns = cell_columns
        self.row_lengths = row_lengths
        self.row_offsets = offsets(row_lengths)
        # For each row, the row of its task's start, or -1.
        self.start_rows = start_rows
        self.values: list[Ints] = []
        order = np.argsort(cell_columns, kind="stable")
        bounds = np.bincount(cell_columns, minlength=columns).cumsum()
        self.cells: list[Ints] = np.split(order, bounds)[:columns]
        self.rows: list[Ints] = np.split(np.repeat(np.arange(len(row_lengths)), row_lengths)[order], bounds)[:columns]

    def residuals(self, recipe: Recipe, values: Ints) -> Ints:
        """Return what the recipe leaves of the next column."""
        return self.steps(recipe.steps, values) - self._predicted(recipe)

    def restored(self, recipe: Recipe, residuals: Ints) -> Ints:
        """Return the next column, given what the recipe left of it."""
        steps = residuals + self._predicted(recipe)
        if recipe.steps < 0:
            return steps if recipe.steps == NO_STEPS else steps.cumsum()
        return KeyGroups(self._term(Term(recipe.steps))).sums(steps)

    def steps(self, kind: int, values: Ints) -> Ints:
        if kind < 0:
            return values if kind == NO_STEPS else np.diff(values, prepend=0)
        return KeyGroups(self._term(Term(kind))).steps(values)

    def _predicted(self, recipe: Recipe) -> Ints:
        return sum(map(self._term, recipe.terms), np.full(len(self.rows[len(self.values)]), recipe.center))

    def _term(self, term: Term) -> Ints:
        rows, values, their_rows = self.rows[len(self.values)], self.values[term.column], self.rows[term.column]
        if term.at_start:
            rows = self.start_rows[rows]
        if not np.array_equal(rows, their_rows):
            found = np.minimum(np.searchsorted(their_rows, rows), len(their_rows) - 1)
            values = np.where(their_rows[found] == rows, values[found], 0)
        return values


def link_tasks(is_end: list[bool], task_ids: list[int]) -> Ints:
    """Return the link of each end: its start is that many back among the starts without an end, or 0 if it has none."""
    running: list[int] = []
    start_of: dict[int, int] = {}
    links = []
    for row, (ends, task_id) in enumerate(zip(is_end, task_ids, strict=True)):
        if not ends:
            running.append(row)
            start_of[task_id] = row
        elif task_id in start_of and (link := len(running) - bisect_left(running, start_of.pop(task_id))) <= MAX_LINK:
            del running[-link]
            links.append(link)
        else:
            links.append(0)
    return np.array(links, np.int64)


def start_rows(is_end: list[bool], links: Ints) -> Ints:
    """Return the row of each row's start, or -1."""
    if links.min(initial=0) < 0 or links.max(initial=0) > MAX_LINK:
        raise ValueError("a link is out of range")
    running: list[int] = []
    found = [-1] * len(is_end)
    remaining = iter(links.tolist())
    for row, ends in enumerate(is_end):
        if not ends:
            running.append(row)
        elif link := next(remaining):
            found[row] = running.pop(-link)
    return np.array(found, np.int64)
