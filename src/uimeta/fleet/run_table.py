"""One table in memory with all that the fleet's reports need to know of each run.

A row is made once, from the catalog and the fleet's files, and is then shared by all requests. So a report on a month
of runs reads only the rows that are new to this process.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from uimeta.catalog.index import CatalogIndex
from uimeta.catalog.schema import SCHEMA, among
from uimeta.columns import Ints, Mask
from uimeta.fleet.arrow import encoded
from uimeta.fleet.catalog_columns import attempt_column, credible_starts, job_column, property_values, reported_errors
from uimeta.fleet.reader import Fleet
from uimeta.fleet.scope import PROPERTY
from uimeta.fleet.tables import ERRORS, FINDINGS, HOSTS, FleetTable
from uimeta.model.application import Outcome
from uimeta.views.application import silent_before_ms

_BATCH_ROWS = 16_384
_MAX_CHUNKS = 128
# A request tries again for this many of the runs whose stored rows were missing.
_MAX_RETRIED = 4096
# `Fleet` finds the stored rows of an attempt by these.
ID_COLUMNS = ("app_id", "attempt_id", "attempt_hash", "sequence", "outcome", "last_activity_ms")
_CATALOG_COLUMNS = [name for name in SCHEMA.names if not name.startswith(("source", "acls"))]
_FINDINGS = ("kind", "saving_core_hours", "saving_gib_hours")
_ERRORS = ("message", "pattern", "symptom")
_HOSTS = ("host", "tasks", "failed_tasks", "blamed")
_OLDER_LISTS = [
    f"{table.name}:{name}"
    for table, names in ((FINDINGS, _FINDINGS), (ERRORS, _ERRORS), (HOSTS, _HOSTS))
    for name in names
]
_SETTINGS_HASH = "facts:settings_hash"


def row_keys(index: CatalogIndex) -> Ints:
    """Return a key for each row of the catalog. It changes when a snapshot is replaced or an outcome is reported."""
    keys: Ints = index.numbers("attempt_hash") ^ index.numbers("added_ns") ^ (index.numbers("sequence") << 48)
    return keys


def run_table(fleet: Fleet, rows: Ints) -> tuple[pa.Table, Ints]:
    """Return the shared table, and the places in it of these rows of the catalog. Its other rows must not be shown."""
    all_keys, cache = row_keys(fleet.index), fleet.cache
    keys = all_keys[rows]
    with cache.lock:
        table = _made(fleet, rows[:0], keys[:0]) if cache.runs is None else cache.runs
        places = _places(keys, table)
        is_lacking = (places >= 0) & np.append(_lacks_stored_rows(table), False)[places]
        retried = np.flatnonzero(is_lacking)[:_MAX_RETRIED]
        if len(retried):
            again = _made(fleet, rows[retried], keys[retried])
            if len(again := again.filter(again["counted"])):
                table = pa.concat_tables(
                    [table.filter(~among(table["key"].to_numpy(), again["key"].to_numpy())), again]
                )
        missing = np.flatnonzero(places < 0)
        for start in range(0, len(missing), _BATCH_ROWS):
            batch = missing[start : start + _BATCH_ROWS]
            table = pa.concat_tables([table, _made(fleet, rows[batch], keys[batch])])
            pa.default_memory_pool().release_unused()
        if table["key"].num_chunks > _MAX_CHUNKS + len(table) // _BATCH_ROWS:
            table = _tidied(table, all_keys)
        if table is not cache.runs:
            cache.runs, places = table, _places(keys, table)
    return table, places


def outcomes_now(table: pa.Table, outcome: Outcome) -> Mask:
    """Return which rows have an outcome. A running attempt becomes silent without any change to its row."""
    stored = Outcome.RUNNING if outcome is Outcome.SILENT else outcome
    matches = np.asarray(pc.equal(table["outcome"], pa.scalar(stored.value)).to_numpy(), np.bool_)
    if stored is Outcome.RUNNING:
        matches = matches & ((table["last_activity_ms"].to_numpy() < silent_before_ms()) == (outcome is Outcome.SILENT))
    return matches


def _lacks_stored_rows(table: pa.Table) -> Mask:
    return ~np.asarray(table["counted"].to_numpy(), np.bool_) & ~outcomes_now(table, Outcome.RUNNING)


def _places(keys: Ints, table: pa.Table) -> Ints:
    return np.asarray(pc.index_in(pa.array(keys, pa.int64()), table["key"]).fill_null(-1).to_numpy(), np.int64)


def _tidied(table: pa.Table, catalog_keys: Ints) -> pa.Table:
    """Return the table in few chunks, without the rows that the catalog no longer has."""
    table = table.filter(among(table["key"].to_numpy(), catalog_keys))
    pieces = (table.slice(start, _BATCH_ROWS).combine_chunks() for start in range(0, len(table), _BATCH_ROWS))
    return pa.concat_tables([table.slice(0, 0), *pieces])


def _made(fleet: Fleet, rows: Ints, keys: Ints) -> pa.Table:
    settings = fleet.settings
    attempts = fleet.with_properties(fleet.with_costs(fleet.index.take(rows, _CATALOG_COLUMNS))).combine_chunks()

    def column(name: str) -> Any:
        return attempt_column(attempts, name, settings)

    names, properties, users = column("app_name"), column("properties"), column("app_user")
    jobs = job_column(names, properties, settings)
    columns: dict[str, Any] = {name: attempts[name] for name in ID_COLUMNS} | {
        "key": keys,
        "name": names,
        "job": jobs,
        "user": users,
        "job_hash": _hashes(pc.binary_join_element_wise(users, jobs, "\0")),
        "tag": column("tags"),
        "start_ms": credible_starts(attempts),
        **{name: column(name) for name in ("queue", "namespace", "spark_version", "duration_ms", "partial")},
        **{name: column(name).fill_null(0) for name in ("core_hours", "memory_gib_hours")},
        "input_bytes": column("input_bytes").fill_null(0),
        **{PROPERTY + name: property_values(properties, name) for name in settings.indexed_properties},
    }
    stored = _stored_columns(fleet, attempts)
    # Findings overlap, and only the largest of a run is sure not to count the same hours twice.
    for saving, held in (("saving_core_hours", "core_hours"), ("saving_gib_hours", "memory_gib_hours")):
        stored[saving] = np.minimum(_largest(stored[f"findings:{saving}"]), columns[held].to_numpy())
    return pa.table(columns | stored).combine_chunks()


def _stored_columns(fleet: Fleet, attempts: pa.Table) -> dict[str, Any]:
    """Return the findings, errors and hosts of each attempt as lists, which are empty where they are not known."""
    count, over = len(attempts), np.flatnonzero(~outcomes_now(attempts, Outcome.RUNNING))
    counted, settings_hashes = np.zeros(count, np.bool_), np.zeros(count, np.int64)
    found = [(over[:0], fleet.no_lists(_OLDER_LISTS))]
    for rows, piece in fleet.stored_lists(attempts.take(over), [*_OLDER_LISTS, _SETTINGS_HASH]):
        counted[over[rows]], settings_hashes[over[rows]] = True, pc.list_flatten(piece[_SETTINGS_HASH]).to_numpy()
        found.append((over[rows], piece.drop_columns(_SETTINGS_HASH)))
    if len(left := over[~counted[over]]):
        older = fleet.stored_lists(attempts.take(left), _OLDER_LISTS, make=False)
        found += [(left[rows], piece) for rows, piece in older]
    owners, lists = np.concatenate([rows for rows, _ in found]), pa.concat_tables(piece for _, piece in found)

    def flat(table: FleetTable, names: tuple[str, ...]) -> pa.Table:
        counts = pc.list_value_length(lists[f"{table.name}:{names[0]}"]).to_numpy()
        return pa.table({name: fleet.flattened(table, name, lists) for name in names} | {"row": owners.repeat(counts)})

    reported_rows, reported = reported_errors(attempts.take(owners), lists["errors:message"], fleet.settings)
    reported_table = pa.table({name: reported[name] for name in _ERRORS} | {"row": owners[reported_rows]})
    errors = pa.concat_tables([flat(ERRORS, _ERRORS), reported_table]).filter(~pc.field("symptom"))
    errors = pa.table({"message": errors["message"], "pattern": _hashes(errors["pattern"]), "row": errors["row"]})
    # Only a run on several hosts, in which something failed, can tell a bad host from a good one.
    hosts = flat(HOSTS, _HOSTS)
    rows = hosts["row"].to_numpy()
    hosts = hosts.filter(np.bincount(rows)[rows] > 1)
    troubled = hosts.filter(pc.field("blamed") | (pc.field("failed_tasks") > 0))["row"]
    hosts = hosts.filter(pc.is_in(hosts["row"], troubled))
    tables = {FINDINGS.name: flat(FINDINGS, _FINDINGS), ERRORS.name: errors, HOSTS.name: hosts}
    by_row = {f"{name}:{field}": values for name, table in tables.items() for field, values in _lists(table, count)}
    return by_row | {"counted": counted, "settings_hash": settings_hashes}


def _lists(table: pa.Table, count: int) -> Iterator[tuple[str, Any]]:
    """Yield each column but `row` as a list for each of `count` rows."""
    table = table.sort_by("row")
    offsets = pa.array(table["row"].to_numpy().searchsorted(np.arange(count + 1)), pa.int32())
    for name in table.drop_columns("row").column_names:
        values: Any = table[name].combine_chunks()
        # The same kinds, errors and hosts come up in run after run.
        values = values.dictionary_encode() if values.type == pa.string() else values
        yield name, pa.ListArray.from_arrays(offsets, values)


def _largest(lists: Any) -> Any:
    largest = np.zeros(len(lists))
    np.maximum.at(largest, pc.list_parent_indices(lists).to_numpy(), lists.flatten().to_numpy())
    return largest


def _hashes(texts: Any) -> Any:
    places, distinct = encoded(texts)
    hashes = [xxh3_64_intdigest((text or "").encode()) >> 1 for text in distinct.to_pylist()]
    return pa.array(hashes, pa.int64()).take(places)
