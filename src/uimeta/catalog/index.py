"""All rows of the catalog in memory, as they were at one moment."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import starmap
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from uimeta.catalog.access_filter import AccessFilter
from uimeta.catalog.files import PREVIEWS, CatalogFile
from uimeta.catalog.part import CatalogPart
from uimeta.catalog.query import SourceRow
from uimeta.catalog.schema import SCHEMA, among, hash_of, to_entries, winners
from uimeta.columns import Ints, Mask
from uimeta.model.attempt_id import AttemptId
from uimeta.snapshot import RecordCache
from uimeta.snapshot.entry import CatalogEntry

_ROWS_AT_ONCE = 8192
_MAX_VIEW_BYTES = 32 << 20
_LISTING_BYTES_PER_ROW = 29


class CatalogIndex:
    """All rows, immutable and numbered through the parts in order. `current` marks each attempt's winning row."""

    def __init__(self, parts: dict[CatalogFile, CatalogPart], previous: "CatalogIndex | None" = None) -> None:
        self.parts = parts
        # This stands for the catalog in a cache's key, without keeping the rows in memory.
        self.lineage: object = previous.lineage if previous else object()
        self._views = RecordCache(_MAX_VIEW_BYTES)
        # None stands for this index, which would not be freed at once if it held itself.
        self._by_previews: dict[Callable[[str], bool] | None, CatalogIndex | None] = {}
        bounds = np.cumsum([0, *(part.length for part in parts.values())]).tolist()
        self.spans = {file: slice(start, stop) for file, start, stop in zip(parts, bounds, bounds[1:], strict=False)}
        self.current = np.zeros(bounds[-1], np.bool_)

        # Only the attempts that a new or vanished file mentions can have another winner than before.
        contested: Mask | slice = slice(None)
        if previous and (unchanged := parts.keys() & previous.parts.keys()):
            for file in unchanged:
                self.current[self.spans[file]] = previous.current[previous.spans[file]]
            changed = [part for file, part in (previous.parts | parts).items() if file not in unchanged]
            contested = self.among("attempt_hash", _joined([part.numbers["attempt_hash"] for part in changed]))
        versions = (self.numbers(name)[contested] for name in ("attempt_hash", "sequence", "added_ns"))
        self.current[contested] = winners(*versions)

    def numbers(self, name: str) -> NDArray[Any]:
        return _joined([part.numbers[name] for part in self.parts.values()])

    def among(self, name: str, hashes: Ints) -> Mask:
        return among(self.numbers(name), hashes)

    @cached_property
    def listed(self) -> Mask:
        """The rows that lists show."""
        return np.where(self.numbers("tombstoned"), False, self.current)

    def seen_by(self, access_filter: AccessFilter) -> "CatalogIndex":
        """Returns an index in which only the rows that pass the filter are current."""
        view: CatalogIndex | None = self._views.get(access_filter)
        if view is None:
            view = self._copy()
            for file, part in self.parts.items():
                view.current[self.spans[file]] &= access_filter.rows(part)
            self._views.put(
                access_filter, view, 2 * view.current.nbytes + _LISTING_BYTES_PER_ROW * int(view.current.sum())
            )
        return view

    def with_previews_of(self, is_wanted: Callable[[str], bool] | None) -> "CatalogIndex":
        """Returns an index in which a preview is current only if its log is wanted. With None, no preview is."""
        if is_wanted not in self._by_previews:
            view = None
            for file, part in self.parts.items():
                if file.partition == PREVIEWS:
                    view = view or self._copy()
                    view.current[self.spans[file]] &= part.from_sources(is_wanted) if is_wanted else False
            self._by_previews[is_wanted] = view
        return self._by_previews[is_wanted] or self

    def _copy(self) -> "CatalogIndex":
        view = CatalogIndex({}, self)
        view.parts, view.spans, view.current = self.parts, self.spans, self.current.copy()
        return view

    def take(self, rows: Ints, names: Sequence[str] = SCHEMA.names) -> pa.Table:
        ascending, places = np.unique(rows, return_inverse=True)
        tables = [part.take(own, names) for part, own in self._by_part(ascending)]
        return pa.concat_tables(tables).take(places) if tables else SCHEMA.empty_table().select(list(names))

    def stream(self, rows: Ints, names: Sequence[str] = SCHEMA.names) -> Iterator[pa.Table]:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            yield self.take(rows[start : start + _ROWS_AT_ONCE], names)

    def tuples(self, rows: Ints, names: Sequence[str]) -> Iterator[tuple[Any, ...]]:
        for table in self.stream(rows, names):
            yield from zip(*(column.to_pylist() for column in table.columns), strict=True)

    def entries(self, rows: Ints) -> Iterator[CatalogEntry]:
        for table in self.stream(rows):
            yield from to_entries(table)

    def find(self, app_id: str) -> list[CatalogEntry]:
        rows = np.flatnonzero(self.current & (self.numbers("app_hash") == hash_of(app_id)))
        return sorted(self.entries(rows), key=lambda entry: -entry.attempt.start_ms)

    def by_ids(self, ids: Sequence[tuple[str, str | None]]) -> dict[tuple[str, str | None], CatalogEntry]:
        hashes = np.fromiter(starmap(hash_of, ids), np.int64)
        entries = self.entries(np.flatnonzero(self.current & self.among("attempt_hash", hashes)))
        return {(entry.attempt.app_id, entry.attempt.attempt_id): entry for entry in entries}

    def by_source(self, sources: Sequence[str]) -> dict[str, SourceRow]:
        hashes = np.unique(np.fromiter(map(hash_of, sources), np.int64))
        rows = _joined([part.rows_of_sources(hashes) + self.spans[file].start for file, part in self.parts.items()])
        rows = rows[self.current[rows]]
        if not len(rows):
            return {}
        # A path that was reused for another application has several rows, of which the last added is right.
        rows = rows[np.argsort(self.numbers("added_ns")[rows])]
        found = self.tuples(rows, ("source", "app_id", "attempt_id", "source_fingerprint"))
        return {source: SourceRow(AttemptId(*ids), fingerprint) for source, *ids, fingerprint in found}

    def _by_part(self, rows: Ints) -> Iterator[tuple[CatalogPart, Ints]]:
        """Yields each part with those of the ascending rows that it holds, in its own numbering."""
        for part, span in zip(self.parts.values(), self.spans.values(), strict=True):
            start, stop = rows.searchsorted((span.start, span.stop))
            if start < stop:
                yield part, rows[start:stop] - span.start


def _joined(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate(arrays) if arrays else np.zeros(0, np.int64)
