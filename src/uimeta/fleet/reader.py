"""Reads the tables of many attempts. The catalog alone says which attempts there are, and who may see them."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uimeta.catalog import CatalogReader
from uimeta.columns import Ints, Mask
from uimeta.fleet import parts
from uimeta.fleet.arrow import redacted_again, redacted_values
from uimeta.fleet.cache import FleetCache
from uimeta.fleet.catalog_columns import attempt_column, property_values, reported_errors
from uimeta.fleet.files import VERSION, FleetFiles
from uimeta.fleet.rows import AttemptRows, rows_of
from uimeta.fleet.snapshot_tables import assembled, own_columns
from uimeta.fleet.stored import StoredRows
from uimeta.fleet.tables import (
    APPLICATIONS,
    ATTEMPT_COLUMNS,
    ERRORS,
    FACTS,
    SETTINGS,
    STAGES,
    TEXT,
    DiagnosedAttempt,
    FleetTable,
)
from uimeta.model.application import Outcome, Totals
from uimeta.processes import reading_ahead
from uimeta.settings import Settings
from uimeta.snapshot import (
    SNAPSHOT_UNREADABLE,
    RecordCache,
    SnapshotStore,
)
from uimeta.storage import Access, Store, StoreError, narrowest
from uimeta.views.application import Application

T = TypeVar("T")

# It takes a column, and returns which of its values pass.
ColumnTest = Callable[[Any], Any]

_BATCH_ATTEMPTS = 256
_COST_COLUMNS = {"core_hours", "memory_gib_hours", "cost"}
_NO_TIME = "there was no time to read its snapshot"


class Fleet:
    """The attempts that a catalog lists at one moment. Rows that the fleet's files lack are made from snapshots.

    After `timeout_s`, those that are still lacking are left out instead. With any such limit, so are very long runs.
    """

    def __init__(
        self, settings: Settings, store: Store, catalog: CatalogReader, cache: FleetCache, timeout_s: float | None
    ) -> None:
        self.settings = settings
        self.cache = cache
        self.index = catalog.now()
        self._files = FleetFiles(store, settings.tenant)
        self._stored = StoredRows(self._files, cache)
        self._snapshots = SnapshotStore(store, settings.tenant)
        self._give_up_at = time.monotonic() + (np.inf if timeout_s is None else timeout_s)
        # This maps the ids of each attempt whose rows were asked for and not given to the reason.
        self.left_out: dict[tuple[str, str | None], str] = {}

    @cached_property
    def attempts(self) -> pa.Table:
        """The catalog's rows."""
        return self.index.take(np.flatnonzero(self.index.listed))

    @property
    def has_time(self) -> bool:
        return time.monotonic() <= self._give_up_at

    def read(self, table: FleetTable, names: Sequence[str], attempts: pa.Table | None = None) -> Iterator[pa.Table]:
        """Yields the named columns in pieces, for some rows of `self.attempts` or for all."""
        attempts = self.attempts if attempts is None else attempts
        own = [name for name in names if name not in ATTEMPT_COLUMNS]
        if table is APPLICATIONS:
            attempts = attempts if _COST_COLUMNS.isdisjoint(names) else self.with_costs(attempts)
            if "properties" in names or "job" in names:
                attempts = self.with_properties(attempts)
            yield assembled(table, names, {}, attempts, 1, self.settings)
        elif table.stored:
            for rows, counts, columns in self.stored_columns(table, own, attempts):
                yield assembled(table, names, columns, attempts.take(rows), counts, self.settings)
        else:
            rows = np.arange(len(attempts))
            for row, pieces, _ in self._ask(attempts, rows, lambda app: own_columns(table, DiagnosedAttempt(app), own)):
                for count, columns in pieces:
                    yield assembled(table, names, columns, attempts.slice(row, 1), count, self.settings)

    def stored_columns(
        self, table: FleetTable, names: Sequence[str], attempts: pa.Table, test: ColumnTest | None = None
    ) -> Iterator[tuple[Ints, Ints, dict[str, Any]]]:
        """Yields pieces of a stored table: positions in `attempts`, how many rows each has, and the rows' columns.

        With `test`, only the rows whose first column, a text, passes it are redacted and given.
        """
        # The first column tells how many rows there are, and redaction and reported causes need it too.
        first = f"{table.name}:{next(iter(table.columns))}"
        stored = list(dict.fromkeys([first, *(f"{table.name}:{name}" for name in names)]))
        lacking = np.ones(len(attempts), np.bool_)
        for rows, piece in self.stored_lists(attempts, stored, test=test and partial(self._passes_as_shown, test)):
            lacking[rows] = False
            columns = {name: self.flattened(table, name, piece) for name in names}
            yield rows, pc.list_value_length(piece[first]).to_numpy(), columns
            if table is ERRORS:
                reported, columns = reported_errors(attempts.take(rows), piece[first], self.settings)
                yield rows[reported], np.ones(len(reported), np.int64), columns
        if table is STAGES and "query_id" in names and len(left := np.flatnonzero(lacking)):
            # Their snapshots cannot be read, but a file of the first version may have the other columns.
            stored.remove("stages:query_id")
            for rows, piece in self.stored_lists(attempts.take(left), stored, make=False):
                counts = pc.list_value_length(piece[first]).to_numpy()
                columns = {name: self.flattened(table, name, piece) for name in names if name != "query_id"}
                for ids in _ids(attempts, left[rows]):
                    self.left_out.pop(ids, None)
                yield left[rows], counts, columns | {"query_id": pa.nulls(int(counts.sum()), pa.int64())}

    def stored_lists(
        self, attempts: pa.Table, names: list[str], make: bool = True, test: parts.TextTest | None = None
    ) -> Iterator[tuple[Ints, pa.Table]]:
        """Yields the positions of `attempts`, each once, with the named list columns of those attempts.

        Unless `make` is set, attempts whose rows are in no file are left out.
        """
        names, lacking = ["redaction", *names], np.ones(len(attempts), np.bool_)
        for rows, piece in self._stored.lists(_keys(attempts), names, test):
            lacking[rows] = False
            yield rows, piece
        missing = np.flatnonzero(lacking & make)
        for start in range(0, len(missing), _BATCH_ATTEMPTS):
            if not self.has_time:
                self.left_out |= dict.fromkeys(_ids(attempts, missing[start:]), _NO_TIME)
                return
            if made := list(self._ask(attempts, missing[start : start + _BATCH_ATTEMPTS], rows_of)):
                rows = np.array([row for row, _, _ in made])
                table = self._store_rows(attempts.take(rows), [found[1:] for found in made])
                yield rows, parts.FleetPart(table).read(names, test)

    def no_lists(self, names: list[str]) -> pa.Table:
        """A piece as `stored_lists` yields them, without any row."""
        return parts.SCHEMA.empty_table().select(["redaction", *names])

    def flattened(self, table: FleetTable, name: str, piece: pa.Table) -> Any:
        """The values in one list column of a piece, under today's redaction rules."""
        values = pc.list_flatten(piece[f"{table.name}:{name}"])
        if table is SETTINGS and name == "value":
            return redacted_values(pc.list_flatten(piece["settings:key"]), values, piece["redaction"], self.settings)
        return redacted_again(values, piece["redaction"], self.settings) if table.columns[name].type == TEXT else values

    def with_costs(self, attempts: pa.Table) -> pa.Table:
        """The catalog's rows, with the memory and the driver's cores filled in where they are older than those."""
        names = ("memory_mib_ms_held", "driver_core_ms_held", "core_ms_held")
        totals: Any = attempts["totals"].combine_chunks()
        is_old = pc.struct_field(totals, names[0]).is_null().to_numpy(zero_copy_only=False)
        if not is_old.any():
            return attempts
        old, fields = np.flatnonzero(is_old), dict(zip(Totals.__struct_fields__, totals.flatten(), strict=True))
        values = {name: fields[name].fill_null(0).to_numpy().copy() for name in names}
        unknown = is_old.copy()
        for rows, _, columns in self.stored_columns(FACTS, names, attempts.take(old)):
            unknown[old[rows]] = False
            for name in names:
                values[name][old[rows]] = columns[name].to_numpy()
        fields |= {name: pa.array(values[name], mask=unknown & (name != "core_ms_held")) for name in names}
        return _replaced(attempts, "totals", pa.StructArray.from_arrays(list(fields.values()), list(fields)))

    def with_properties(self, attempts: pa.Table) -> pa.Table:
        """The catalog's rows, with the properties that were not indexed yet when they were written."""
        if not (names := self.settings.indexed_properties):
            return attempts
        properties = attempts["properties"]
        lacks = np.logical_or.reduce([property_values(properties, name).is_null().to_numpy() for name in names])
        lacking, found = np.flatnonzero(lacks & ~self._is_running(attempts)), defaultdict[int, dict[str, str]](dict)
        is_indexed = partial(pc.is_in, value_set=pa.array(names, pa.string()))
        for rows, counts, columns in self.stored_columns(
            SETTINGS, [*SETTINGS.columns], attempts.take(lacking), is_indexed
        ):
            settings = pa.table(columns | {"row": lacking[rows].repeat(counts)})
            for setting in settings.filter(settings["query_id"].is_null()).to_pylist():
                found[setting["row"]][setting["key"]] = setting["value"]
        if not found:
            return attempts
        changed = np.array(list(found), np.int64)
        stored: list[Any] = properties.take(changed).to_pylist()
        maps = pa.array([new | dict(old) for new, old in zip(found.values(), stored, strict=True)], properties.type)
        places = np.arange(len(attempts))
        places[changed] = len(attempts) + np.arange(len(changed))
        return _replaced(attempts, "properties", pa.chunked_array([*properties.chunks, maps]).take(places))

    def erase_removed(self) -> None:
        """Erases the stored rows of every attempt that is not listed, so the catalog must be unrestricted.

        No reader shows the rows of a pruned or replaced snapshot in any case.
        """
        listed = parts.keys_of(self.index.numbers("attempt_hash"), self.index.numbers("sequence"))[self.index.listed]
        self._stored.keep_only(self._stored.listed(), listed)

    def compact(self) -> None:
        """Merges the stored rows into few files, and erases those of older versions that have been made anew."""
        parts.merge(self._files)
        if older := [file for file in self._stored.listed() if file.version < VERSION]:
            keys = _keys(self.attempts)
            made_anew = [
                keys[rows] for rows, _ in self.stored_lists(self.attempts, ["facts:settings_hash"], make=False)
            ]
            self._stored.keep_only(older, np.concatenate([keys[:0], *made_anew]), invert=True)

    def rebuild(self) -> None:
        """Makes the stored rows anew from the snapshots."""
        self._files.delete(self._stored.listed())
        for _ in self.stored_lists(self.attempts, ["key"]):
            pass
        parts.merge(self._files)

    def _passes_as_shown(self, test: ColumnTest, texts: Any, written_with: Any) -> Any:
        return test(redacted_again(texts, written_with, self.settings))

    def _is_running(self, attempts: pa.Table) -> Mask:
        running = pc.equal(attempt_column(attempts, "outcome", self.settings), pa.scalar(Outcome.RUNNING.value))
        return np.asarray(running.to_numpy(), np.bool_)

    def _store_rows(self, attempts: pa.Table, made: list[tuple[AttemptRows, Access | None]]) -> pa.Table:
        """Stores the rows for the next reader, if this one may write, unless they are about to change.

        Merging would delete files, so it is left to writers.
        """
        table = parts.to_table([summary for summary, _ in made])
        lasting = ~self._is_running(attempts) & (table["key"].to_numpy() == _keys(attempts))
        if lasting.any():
            with suppress(StoreError):
                parts.write(self._files, parts.only(table, lasting), narrowest(access for _, access in made))
        return table

    def _ask(
        self, attempts: pa.Table, rows: Ints, question: Callable[[Application], T]
    ) -> Iterator[tuple[int, T, Access | None]]:
        """Asks the snapshot of each row, and opens the next ones meanwhile."""

        def answer(ids: tuple[str, str | None]) -> tuple[T, Access | None] | None:
            if not self.has_time:
                self.left_out[ids] = _NO_TIME
                return None
            try:
                head = self._snapshots.head(*ids)
                if head and not head.tombstone:
                    app = Application(self._snapshots.load(head), self.settings, RecordCache())
                    if self._give_up_at == np.inf or not app.attempt.is_very_long:
                        return question(app), head.entry.access
                    self.left_out[ids] = "it is too long to diagnose in passing"
            except SNAPSHOT_UNREADABLE as error:
                self.left_out[ids] = str(error)
            return None

        for row, found in zip(rows.tolist(), reading_ahead(answer, _ids(attempts, rows)), strict=True):
            if found:
                yield row, *found


def _ids(attempts: pa.Table, rows: Ints) -> list[tuple[str, str | None]]:
    chosen = attempts.select(["app_id", "attempt_id"]).take(rows)
    return [(row["app_id"], row["attempt_id"]) for row in chosen.to_pylist()]


def _replaced(table: pa.Table, name: str, column: Any) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), name, column)


def _keys(attempts: pa.Table) -> Ints:
    return parts.keys_of(attempts["attempt_hash"].to_numpy(), attempts["sequence"].to_numpy())
