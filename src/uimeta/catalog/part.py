"""One catalog file in memory: the columns that searches and lists read, and the others in blocks."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from uimeta.catalog.blocks import CompressedBlocks
from uimeta.catalog.query import AclUser
from uimeta.catalog.schema import SCHEMA
from uimeta.columns import Ints, Mask, ranges
from uimeta.views.cost import core_hours, memory_gib_hours

_LOWER_CASE = np.frombuffer(bytes(range(256)).lower(), np.uint8)

_NUMBERS = (
    *("app_hash", "attempt_hash", "source_hash", "sequence", "added_ns", "tombstoned", "completed"),
    *("start_ms", "end_ms", "duration_ms", "last_activity_ms", "source_modified_ms", "stored_bytes"),
)
# The exit code is among these texts because it has few values and can be null.
_IN_MEMORY_TEXTS = ("app_id", "attempt_id", "name", "user", "outcome", "spark_version", "exit_code", "source_location")
# Searches treat a null in these as empty, so the blocks hold their true values too.
_OPTIONAL_TEXTS = ("queue", "namespace", "cause")
_BLOCK_SCHEMA = pa.schema([field for field in SCHEMA if field.name not in _NUMBERS + _IN_MEMORY_TEXTS])


class TextColumn:
    """A column as codes into its distinct values. In a column of lists, `owners` gives each value's row."""

    def __init__(self, values: Any, rows: int, owners: Any = None) -> None:
        encoded = values.dictionary_encode(null_encoding="encode")
        self.labels = encoded.dictionary
        self.codes = encoded.indices.to_numpy().astype(np.min_scalar_type(len(self.labels)))
        self._rows = rows
        self._owners = None if owners is None else owners.to_numpy().astype(np.min_scalar_type(rows))

    @cached_property
    def ranks(self) -> NDArray[np.int32]:
        """The place of each label in alphabetical order, whatever its case."""
        return np.array(pc.rank(pc.utf8_lower(self.labels), tiebreaker="dense"), np.int32)

    def among(self, wanted: Collection[str], any_case: bool = False) -> Mask:
        """Returns which values are one of these."""
        labels, values = self.labels, pa.array(wanted, pa.string())
        if any_case:
            labels, values = pc.utf8_lower(labels), pc.utf8_lower(values)
        matched: Mask = np.array(pc.is_in(labels, values), np.bool_)[self.codes]
        return matched

    def containing(self, word: str, only: Mask | bool = True) -> Mask:
        """Returns which rows hold the word, in any case. `only` marks the values that count."""
        if word.isascii():
            matched = _containing_ascii(self.labels, word.lower().encode())
        else:
            matched = np.array(pc.match_substring(self.labels, word, ignore_case=True), np.bool_)
        return self.rows(matched.take(self.codes) & only) if matched.any() else np.zeros(self._rows, np.bool_)

    def rows(self, values: Mask) -> Mask:
        """Returns the rows that have one of the marked values."""
        if self._owners is None:
            return values
        rows = np.zeros(self._rows, np.bool_)
        rows[self._owners[values]] = True
        return rows


class CatalogPart:
    """The rows of one catalog file, in the form in which searches and lists read them."""

    def __init__(self, table: pa.Table) -> None:
        self.length = len(table)
        columns: dict[str, Any] = {name: table[name].combine_chunks() for name in SCHEMA.names}
        # These are copies, which leave Arrow's allocator free to reuse all that reading the file took.
        self.numbers = {name: columns[name].to_numpy(zero_copy_only=False).copy() for name in _NUMBERS}
        self._add_totals(columns["totals"])
        self.texts = {name: TextColumn(columns[name], self.length) for name in _IN_MEMORY_TEXTS}
        self.texts |= {name: TextColumn(columns[name].fill_null(""), self.length) for name in _OPTIONAL_TEXTS}
        properties = columns["properties"]
        lists = {
            "tags": columns["tags"],
            "acl_users": pc.struct_field(columns["acls"], "users"),
            "acl_groups": pc.struct_field(columns["acls"], "groups"),
            "property_names": pa.ListArray.from_arrays(properties.offsets, properties.keys),
            "property_values": pa.ListArray.from_arrays(properties.offsets, properties.items),
        }
        for name, values in lists.items():
            self.texts[name] = TextColumn(values.flatten(), self.length, pc.list_parent_indices(values))
        self._blocks = CompressedBlocks(pa.table(columns, schema=_BLOCK_SCHEMA))
        self._from_sources: dict[Callable[[str], bool], Mask] = {}

    def _add_totals(self, totals: Any) -> None:
        def total(name: str) -> Any:
            return pc.struct_field(totals, name).fill_null(0).to_numpy()

        starts_ms, errors_ms = self.numbers["start_ms"], total("start_error_ms")
        self.numbers["since_ms"] = starts_ms + errors_ms if errors_ms.any() else starts_ms
        # These only order a list, for which single precision is enough.
        self.core_hours = core_hours(total("core_ms_held"), total("driver_core_ms_held")).astype(np.float32)
        self.memory_gib_hours = memory_gib_hours(total("memory_mib_ms_held")).astype(np.float32)

    def having(self, name: str, values: Collection[str], any_case: bool = False) -> Mask:
        return self.texts[name].rows(self.texts[name].among(values, any_case))

    def visible_to(self, acl_user: AclUser) -> Mask:
        if not acl_user.user:
            return np.zeros(self.length, np.bool_)
        named = self.having("user", [acl_user.user]) | self.having("acl_users", [acl_user.user, "*"])
        return named | self.having("acl_groups", [*acl_user.groups, "*"])

    def from_sources(self, is_wanted: Callable[[str], bool]) -> Mask:
        """Returns the rows whose logs are wanted. It asks once, and not again whenever another part changes."""
        if is_wanted not in self._from_sources:
            sources = self.take(np.arange(self.length), ["source"])["source"].to_pylist()
            self._from_sources[is_wanted] = np.array([is_wanted(str(source)) for source in sources], np.bool_)
        return self._from_sources[is_wanted]

    def rows_of_sources(self, hashes: Ints) -> Ints:
        """Returns the rows of these logs, found by binary search."""
        ordered, rows = self._by_source
        starts = ordered.searchsorted(hashes)
        found = ordered.take(starts, mode="clip") == hashes
        counts = ordered.searchsorted(hashes[found], "right") - starts[found]
        return rows[ranges(starts[found], counts)].astype(np.int64)

    @cached_property
    def _by_source(self) -> tuple[Ints, Ints]:
        hashes = self.numbers["source_hash"]
        return np.sort(hashes), np.argsort(hashes).astype(np.min_scalar_type(self.length))

    def take(self, rows: Ints, names: Sequence[str]) -> pa.Table:
        """Returns some columns of some rows, which must be in ascending order."""
        columns: dict[str, Any] = {name: self.numbers[name][rows] for name in names if name in _NUMBERS}
        columns |= {
            name: self.texts[name].labels.take(self.texts[name].codes[rows])
            for name in names
            if name in _IN_MEMORY_TEXTS
        }
        if others := [name for name in names if name not in columns]:
            columns |= dict(zip(others, self._blocks.take(rows, others).columns, strict=True))
        return pa.table({name: columns[name] for name in names})


def _containing_ascii(labels: Any, word: bytes) -> Mask:
    """Returns which labels hold the word, by scanning their bytes as one array.

    Arrow's own search is three times as slow, and takes over 200 ms for two words in a million attempts.
    """
    matched = np.zeros(len(labels), np.bool_)
    if not len(labels):
        return matched
    offsets = np.frombuffer(labels.buffers()[1], np.int32, len(labels) + 1)
    if offsets[-1] < len(word):
        return matched
    data = np.frombuffer(labels.buffers()[2], np.uint8, offsets[-1])
    sample = data[:2048].tobytes().lower()
    rarest_first = sorted(range(len(word)), key=lambda place: sample.count(word[place]))
    # Setting this bit makes both cases of a letter equal. What else it lets through, the exact test below removes.
    window = data[rarest_first[0] :][: len(data) - len(word) + 1]
    starts = np.flatnonzero(window | 0x20 == word[rarest_first[0]] | 0x20)
    for place in (*rarest_first[1:], rarest_first[0]):
        if not len(starts):
            return matched
        starts = starts[_LOWER_CASE.take(data[place:].take(starts)) == word[place]]
    holders = offsets.searchsorted(starts.astype(np.int32), "right") - 1
    matched[holders[starts + len(word) <= offsets[holders + 1]]] = True
    return matched
