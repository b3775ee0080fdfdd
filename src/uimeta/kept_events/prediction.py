"""Chooses the recipe of each column, by trying them on a sample. Any choice unpacks; a good one is smaller."""

import numpy as np

from uimeta.columns import Floats, Ints, ranges
from uimeta.kept_events.table import FROM_PREVIOUS, MAX_TERMS, NO_STEPS, Recipe, TaskTable, Term

_SAMPLE_ROWS = 64
# A column with fewer rows cannot repay the search.
_MIN_ROWS = 8
# A term must save this many bits a row in the sample, or the saving may be chance.
_MIN_SAVING = 0.15
# Steps double the noise in a column, which a small sample may not show.
_STEP_PENALTY = 0.4


def choose_recipe(table: TaskTable, cells: Ints, keys: list[int], update: int | None) -> Recipe:
    """Return a recipe for the table's next column, without its center and width.

    `keys` are the columns worth taking steps by. `update` is the column of which this one should be the running sum.
    """
    column = len(table.values)
    values = cells[table.cells[column]]
    if update is not None:
        recipe = Recipe(keys[0] if keys else FROM_PREVIOUS, [Term(update)])
        if np.count_nonzero(table.residuals(recipe, values)) * 4 <= len(values):
            return recipe
    if len(values) < _MIN_ROWS:
        return Recipe()
    # The golden ratio spreads the sample without falling into step with a pattern in the rows.
    sample = (np.arange(1, _SAMPLE_ROWS + 1) * 0.6180339887 % 1 * len(values)).astype(np.int64)
    if len(values) <= _SAMPLE_ROWS:
        sample = np.arange(len(values))
    terms, candidates = _candidates(table, cells, table.rows[column][sample])
    if len(copies := np.flatnonzero((candidates == values[sample]).all(axis=1))):
        recipe = Recipe(NO_STEPS, [terms[copies[0]]])
        if np.count_nonzero(table.residuals(recipe, values)) * 50 <= len(values):
            return recipe
    choices = []
    for steps in (NO_STEPS, FROM_PREVIOUS, *keys):
        target = table.steps(steps, values)[sample]
        if steps == NO_STEPS or update is not None:
            choices.append(_with_terms(steps, target, terms, candidates))
        else:
            choices.append((float(_bits(target[None])[0]) + _STEP_PENALTY, Recipe(steps)))
    return min(choices, key=lambda choice: choice[0])[1]


def _candidates(table: TaskTable, cells: Ints, rows: Ints) -> tuple[list[Term], Ints]:
    """Return the terms that could predict these rows, and a matrix of their values with one line for each term."""
    starts = table.start_rows[rows]
    both = np.concatenate([rows, starts])
    lengths = np.where(both >= 0, table.row_lengths[both], 0)
    found = ranges(table.row_offsets[both], lengths)
    places = np.repeat(np.arange(len(both)), lengths)
    earlier = table.cell_columns[found] < len(table.values)
    found, places = found[earlier], places[earlier]
    codes = table.cell_columns[found].astype(np.int64) * 2 + (places >= len(rows))
    present = np.bincount(codes) > 0
    matrix = np.zeros((np.count_nonzero(present), len(rows)), np.int64)
    matrix[(present.cumsum() - 1)[codes], places % len(rows)] = cells[found]
    return [Term(code >> 1, bool(code & 1)) for code in np.flatnonzero(present).tolist()], matrix


def _with_terms(steps: int, target: Ints, terms: list[Term], candidates: Ints) -> tuple[float, Recipe]:
    """Add the best term for as long as one helps, and return the bits that a row then takes."""
    recipe, bits = Recipe(steps, []), float(_bits(target[None])[0])
    while terms and bits and len(recipe.terms) < MAX_TERMS:
        costs = _bits(target - candidates)
        best = int(costs.argmin())
        if costs[best] > bits - _MIN_SAVING:
            break
        recipe.terms.append(terms[best])
        target, bits = target - candidates[best], float(costs[best])
    return bits, recipe


def _bits(residuals: Ints) -> Floats:
    """Return an estimate, for each line of the matrix, of the bits that one of its values takes."""
    middle = residuals.shape[1] // 2
    centers = np.partition(residuals, middle, axis=1)[:, middle, None]
    bits: Floats = np.log2(np.abs((residuals - centers).astype(np.float32)) * 2 + 1).mean(axis=1)
    return bits
