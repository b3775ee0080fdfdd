"""Arranges the numbers of task lines in columns, by what Spark calls them. Only packing needs to know that."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uimeta.columns import Ints, Mask, offsets, ranges
from uimeta.kept_events.integers import to_planes
from uimeta.kept_events.prediction import choose_recipe
from uimeta.kept_events.table import MAX_COLUMNS, Recipe, TaskTable, link_tasks, start_rows
from uimeta.kept_events.templates import SLOT

MAX_TASK_SLOTS = 4000

_TASK_LINE = re.compile(rb'\{"Event":"SparkListenerTask(?:Start|(End))","Stage ID":\0')
_TASK_ID = b'"Task ID":' + SLOT
# The tasks of a stage this large get columns of their own, and so recipes that suit what the stage does.
_LARGE_STAGE_ROWS = 1000
_ACCUMULABLE_START = b'{"ID":'
_POOLED = -1
_STARTS = -2


class _Name(NamedTuple):
    """What a slot holds: a field, of an accumulable or else of the task."""

    accumulable: bytes
    field: bytes
    # How many accumulables of that name came before, and how many such fields.
    repeats: tuple[int, int] = (0, 0)


def is_task_template(template: bytes) -> bool:
    return bool(_TASK_LINE.match(template)) and _TASK_ID in template


@dataclass
class PackedTasks:
    """The task lines of a piece. The templates of starts come first, and have constants in place of some slots."""

    templates: list[bytes]
    start_templates: int
    # The template of each row.
    order: Ints
    # The column of each slot of each template.
    slot_columns: Ints
    links: Ints
    recipes: list[Recipe]
    planes: list[bytes]


def pack_tasks(templates: list[bytes], order: Ints, cells: Ints) -> PackedTasks | None:
    """Return the packed task lines, or None if they need too many columns.

    `order` gives each row's template, and `cells` the rows' numbers.
    """
    lengths = np.array([template.count(SLOT) for template in templates], np.int64)[order]
    row_offsets = offsets(lengths)
    is_end = np.array([template.startswith(b"End", 27) for template in templates], bool)[order]
    id_slots = np.array([template.count(SLOT, 0, template.find(_TASK_ID)) for template in templates], np.int64)
    links = link_tasks(is_end.tolist(), cells[row_offsets + id_slots[order]].tolist())

    groups = _groups(cells[row_offsets], is_end)
    variants, order = np.unique((groups - _STARTS) * len(templates) + order, return_inverse=True)
    sources = [(code // len(templates) + _STARTS, templates[code % len(templates)]) for code in variants.tolist()]
    names = _Names()
    slots = [names.columns_of(template, group) for group, template in sources]
    if len(names.columns) > MAX_COLUMNS:
        return None
    slot_offsets = offsets(np.array(list(map(len, slots)), np.int64))
    slot_columns = np.concatenate([np.zeros(0, np.int64), *slots])
    cell_columns = slot_columns[ranges(slot_offsets[order], lengths)]

    constants = np.zeros(len(names.columns), np.int64)
    constants[cell_columns] = cells
    varies = np.zeros(len(constants), bool)
    varies[cell_columns[cells != constants[cell_columns]]] = True
    needed = varies[cell_columns]
    cells, cell_columns = cells[needed], cell_columns[needed]
    fillings = [
        SLOT if vary else b"%d" % value for vary, value in zip(varies.tolist(), constants.tolist(), strict=True)
    ]
    filled = [
        template.replace(b"%", b"%%").replace(SLOT, b"%s") % tuple(map(fillings.__getitem__, columns.tolist()))
        for (_, template), columns in zip(sources, slots, strict=True)
    ]

    # Starts predict ends, and a metric, which every task has, predicts its accumulable, which only some have.
    described = list(names.columns)
    counts = np.bincount(cell_columns, minlength=len(described)).tolist()
    ranked = sorted(np.flatnonzero(varies).tolist(), key=lambda column: (described[column][0], -counts[column]))
    numbers = np.zeros(len(described), np.uint16)
    numbers[ranked] = np.arange(len(ranked))
    lengths = np.array([template.count(SLOT) for template in filled], np.int64)[order]
    table = TaskTable(numbers[cell_columns], lengths, start_rows(is_end.tolist(), links), len(ranked))
    recipes, planes = _pack_columns(table, cells, [described[column] for column in ranked])
    start_templates = sum(group == _STARTS for group, _ in sources)
    slot_columns = numbers[slot_columns[varies[slot_columns]]].astype(np.int64)
    return PackedTasks(filled, start_templates, order, slot_columns, links, recipes, planes)


def _groups(stage_ids: Ints, is_end: Mask) -> Ints:
    """Return which set of columns each row uses: _STARTS, _POOLED or the number of a large stage."""
    _, stages, counts = np.unique(stage_ids[is_end], return_inverse=True, return_counts=True)
    groups = np.full(len(stage_ids), _STARTS)
    groups[is_end] = np.where(counts[stages] >= _LARGE_STAGE_ROWS, stages, _POOLED)
    return groups


def _pack_columns(table: TaskTable, cells: Ints, names: list[tuple[int, _Name]]) -> tuple[list[Recipe], list[bytes]]:
    earlier: dict[tuple[int, _Name], int] = {}
    recipes, planes = [], []
    for column, (group, name) in enumerate(names):
        keys, update = [_Name(b"", b"Stage ID"), _Name(b"", b"Executor ID")], None
        if name.field == b"Value":
            keys, update = [name._replace(field=b"ID")], earlier.get((group, name._replace(field=b"Update")))
        recipe = choose_recipe(table, cells, [earlier[group, key] for key in keys if (group, key) in earlier], update)
        values = cells[table.cells[column]]
        residuals = table.residuals(recipe, values)
        recipe.center = int(np.partition(residuals, len(residuals) // 2)[len(residuals) // 2])
        planes += (own := to_planes(residuals - recipe.center))
        recipe.width = len(own)
        recipes.append(recipe)
        table.values.append(values)
        earlier[group, name] = column
    return recipes, planes


class _Names:
    """Numbers the columns as they are met. Templates differ mostly in which accumulables they have."""

    def __init__(self) -> None:
        self.columns: dict[tuple[int, _Name], int] = {}
        self._known: dict[tuple[int, bytes, int], list[int]] = {}

    def columns_of(self, template: bytes, group: int) -> Ints:
        head, *accumulables = template.split(_ACCUMULABLE_START)
        columns = list(self._of_fragment(group, head, b"", 0))
        seen: dict[bytes, int] = {}
        for fragment in accumulables:
            name = fragment[: fragment.find(b'","')]
            seen[name] = seen.get(name, -1) + 1
            columns += self._of_fragment(group, fragment, name, seen[name])
        return np.array(columns, np.int64)

    def _of_fragment(self, group: int, fragment: bytes, accumulable: bytes, namesakes: int) -> list[int]:
        key = (group, fragment, namesakes)
        if key not in self._known:
            seen: Counter[bytes] = Counter()
            columns = self._known[key] = []
            for before in (_ACCUMULABLE_START * bool(accumulable) + fragment).split(SLOT)[:-1]:
                # The task's own metrics follow the last accumulable.
                if b"]" in before:
                    accumulable, namesakes = b"", 0
                name = _Name(accumulable, field := _field(before), (namesakes, seen[field]))
                seen[field] += 1
                columns.append(self.columns.setdefault((group, name), len(self.columns)))
        return self._known[key]


def _field(before: bytes) -> bytes:
    """Return the last key in the text before a slot, or the text's end if the slot is not the first after a key."""
    end = before.rfind(b'":')
    return before[before.rfind(b'"', 0, end) + 1 : end] if end >= 0 else before[-4:]
