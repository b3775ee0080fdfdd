"""A piece: up to 64 MB of any text, packed so that it unpacks alone. docs/kept-events-format.md specifies it."""

from collections.abc import Iterable, Iterator
from itertools import compress, pairwise
from typing import Annotated

import msgspec
import numpy as np
import xxhash
import zstandard

from uimeta.columns import Ints, Mask
from uimeta.kept_events import sections
from uimeta.kept_events.integers import KeyGroups, from_planes
from uimeta.kept_events.table import MAX_COLUMNS, Recipe, TaskTable, start_rows
from uimeta.kept_events.task_lines import MAX_TASK_SLOTS, PackedTasks, is_task_template, pack_tasks
from uimeta.kept_events.templates import MAX_DIGITS, SEPARATOR, SLOT, Slots, as_format, split

# These bound what a piece may take to unpack, whatever its bytes say.
MAX_TEXT_BYTES = 64 << 20
MAX_NUMBERS = 4 << 20
MAX_LINES = 1 << 19
MAX_FRAGMENTS = 1 << 20

# Text is taken apart and put together in slices that fit the processor's cache.
_SLICE_BYTES = 256 << 10
# With fewer, a table of tasks saves a few kilobytes, and choosing its recipes takes several times as long as the rest.
_MIN_TASK_LINES = 256

_Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_LINES)]


class _Piece(msgspec.Struct, array_like=True):
    size: Annotated[int, msgspec.Meta(ge=0, le=MAX_TEXT_BYTES)]
    checksum: bytes
    lines: _Count
    start_templates: _Count
    task_templates: _Count
    fragment_count: Annotated[int, msgspec.Meta(ge=1, le=MAX_FRAGMENTS)]
    # The sections.
    fragments: bytes
    fragment_order: bytes
    order: bytes
    stream: bytes
    slot_columns: bytes
    links: bytes
    recipes: bytes
    residuals: bytes


_RECIPES = msgspec.msgpack.Decoder(Annotated[list[Recipe], msgspec.Meta(max_length=MAX_COLUMNS)])
_MAX_RECIPE_BYTES = 128


def pack(blocks: Iterable[bytes]) -> Iterator[tuple[bytes, int]]:
    """Yield the pieces of a text, each with the size of its share. Blocks of whole lines pack best, but any will do."""
    draft = _Draft()
    for block in blocks:
        start = 0
        while start < len(block):
            end = block.rfind(b"\n", start, start + _SLICE_BYTES) + 1 or start + _SLICE_BYTES
            draft.add(block[start:end])
            start = end
            if draft.is_full:
                yield draft.packed(), draft.size
                draft = _Draft()
    if draft.size:
        yield draft.packed(), draft.size


class _Draft:
    """The lines of a piece so far, as templates and numbers."""

    def __init__(self) -> None:
        self.size = self._numbers = 0
        self._checksum = xxhash.xxh3_128()
        self._templates: dict[bytes, int] = {}
        self._order: list[int] = []
        self._values: list[Ints] = []

    @property
    def is_full(self) -> bool:
        """Whether one more slice could break a limit."""
        room = min(MAX_TEXT_BYTES - self.size, MAX_NUMBERS - self._numbers, MAX_LINES - len(self._order))
        return room < _SLICE_BYTES

    def add(self, text: bytes) -> None:
        lines, values = split(text)
        known = self._templates
        self._order += [known.setdefault(line, len(known)) for line in lines]
        self._values.append(values)
        self._checksum.update(text)
        self._numbers += len(values)
        self.size += len(text)

    def packed(self) -> bytes:
        templates, order, values = list(self._templates), np.array(self._order), np.concatenate(self._values)
        self._values.clear()
        slots = Slots(templates)
        for_tasks = np.array(list(map(is_task_template, templates))) & (slots.counts <= MAX_TASK_SLOTS)
        tasks = _tasks(templates, slots, for_tasks, order, values)
        if tasks is None:
            for_tasks[:] = False
            tasks = PackedTasks([], 0, order[:0], order[:0], order[:0], [], [])
        in_table = for_tasks[order]
        steps = _contexts(slots, order[~in_table]).steps(values[np.repeat(~in_table, slots.counts[order])])
        del slots, values
        order[in_table], order[~in_table] = tasks.order, _ranks(~for_tasks)[order[~in_table]] + len(tasks.templates)
        piece = _Piece(
            self.size,
            self._checksum.digest(),
            len(order),
            tasks.start_templates,
            len(tasks.templates),
            *sections.compress_fragments(
                SEPARATOR.join([*tasks.templates, *compress(templates, ~for_tasks)]), MAX_FRAGMENTS, self.size
            ),
            sections.compress_integers(order, self.size),
            sections.compress_integers(steps, self.size),
            sections.compress_integers(np.diff(tasks.slot_columns, prepend=0), self.size),
            sections.compress_integers(tasks.links, self.size),
            sections.compress([msgspec.msgpack.encode(tasks.recipes)], self.size),
            sections.compress(tasks.planes, self.size),
        )
        return msgspec.msgpack.encode(piece)


def _tasks(templates: list[bytes], slots: Slots, for_tasks: Mask, order: Ints, values: Ints) -> PackedTasks | None:
    in_table = for_tasks[order]
    if np.count_nonzero(in_table) < _MIN_TASK_LINES:
        return None
    cells = values[np.repeat(in_table, slots.counts[order])]
    return pack_tasks(list(compress(templates, for_tasks)), _ranks(for_tasks)[order[in_table]], cells)


def _ranks(chosen: Mask) -> Ints:
    """Return each chosen item's place among the chosen."""
    return np.cumsum(chosen, dtype=np.int64) - 1


def _contexts(slots: Slots, order: Ints) -> KeyGroups:
    return KeyGroups(slots.contexts()[slots.of_lines(order)])


def unpack(data: bytes) -> list[bytes]:
    """Return a piece's text in slices. Raises ValueError unless the text has the size and checksum that were stored."""
    try:
        return _unpack(msgspec.msgpack.decode(data, type=_Piece))
    except (msgspec.DecodeError, zstandard.ZstdError, IndexError, RecursionError) as error:
        raise ValueError(str(error)) from error


def _unpack(piece: _Piece) -> list[bytes]:
    # An escaped byte takes two in a template.
    max_bytes = 2 * piece.size + piece.lines
    joined = sections.expand_fragments(piece.fragment_count, piece.fragments, piece.fragment_order, max_bytes)
    templates = joined.split(SEPARATOR, piece.lines)
    if np.count_nonzero(np.frombuffer(joined, np.uint8) == SLOT[0]) > MAX_NUMBERS:
        raise ValueError("its templates have too many slots")
    del joined
    order = sections.expand_integers(piece.order, piece.lines)
    if order.min(initial=0) < 0:
        raise ValueError("a line has no template")
    slots = Slots(templates)
    lengths, sizes = slots.counts[order], slots.template_sizes[order]
    if lengths.sum() > MAX_NUMBERS or sizes.sum() > max_bytes:
        raise ValueError("its lines are longer than its text")
    in_table = order < piece.task_templates
    is_cell = np.repeat(in_table, lengths)
    values = np.empty(len(is_cell), np.int64)
    values[is_cell] = _cells(piece, slots, order[in_table])
    steps = sections.expand_integers(piece.stream, int(lengths[~in_table].sum()))
    values[~is_cell] = _contexts(slots, order[~in_table]).sums(steps)
    del slots
    if values.min(initial=0) < 0 or values.max(initial=0) >= 10**MAX_DIGITS:
        raise ValueError("a number is out of range")

    formats = list(map(as_format, templates))
    cuts = [0, *(np.flatnonzero(np.diff(sizes.cumsum() // _SLICE_BYTES)) + 1).tolist(), len(order)]
    bounds = np.concatenate([[0], lengths.cumsum()])
    slices, checksum = [], xxhash.xxh3_128()
    for first, last in pairwise(cuts):
        form = b"".join(map(formats.__getitem__, order[first:last].tolist()))
        slices.append(form % tuple(values[bounds[first] : bounds[last]].tolist()))
        checksum.update(slices[-1])
    if (sum(map(len, slices)), checksum.digest()) != (piece.size, piece.checksum):
        raise ValueError("its text has the wrong checksum")
    return slices


def _cells(piece: _Piece, slots: Slots, order: Ints) -> Ints:
    """Return the numbers of the task lines, row after row."""
    recipes = _RECIPES.decode(sections.expand(piece.recipes, MAX_COLUMNS * _MAX_RECIPE_BYTES))
    task_slots = int(slots.counts[: piece.task_templates].sum())
    slot_columns = sections.expand_integers(piece.slot_columns, task_slots).cumsum()
    if slot_columns.min(initial=0) < 0 or slot_columns.max(initial=-1) >= len(recipes):
        raise ValueError("a slot has no column")
    is_end = order >= piece.start_templates
    starts = start_rows(is_end.tolist(), sections.expand_integers(piece.links, int(is_end.sum())))
    cell_columns = slot_columns.astype(np.uint16)[slots.of_lines(order)]
    table = TaskTable(cell_columns, slots.counts[order], starts, len(recipes))
    residuals = memoryview(sections.expand(piece.residuals, 8 * len(cell_columns)))
    cells = np.empty(len(cell_columns), np.int64)
    for recipe, places in zip(recipes, table.cells, strict=True):
        size = len(places) * recipe.width
        table.values.append(table.restored(recipe, from_planes(residuals[:size], len(places), recipe.width)))
        cells[places], residuals = table.values[-1], residuals[size:]
    return cells
