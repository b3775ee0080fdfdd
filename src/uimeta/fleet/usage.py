"""Tells which jobs read and write each table, and which set each Spark property."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uimeta.fleet.arrow import TYPES, encoded
from uimeta.fleet.batches import gathered
from uimeta.fleet.plan_rows import dataset_name
from uimeta.fleet.reader import ColumnTest
from uimeta.fleet.runs import FleetRuns, best_of_each
from uimeta.fleet.tables import DATASETS, SETTINGS, FleetTable

_AMOUNTS = ("rows", "bytes", "files", "partitions")
_ROWS_AT_ONCE = 200_000
_QUERY_IDS = 2**36


def datasets(runs: FleetRuns) -> pa.Table:
    """Return a row for each table or path, with how many jobs and runs read it and wrote it."""
    rows = pa.concat_tables(_pieces(runs, DATASETS, ("name", "direction", "bytes")))
    names, labels = encoded(rows["name"])
    places, columns = rows["place"].to_numpy(), {"name": labels}
    jobs, distinct = encoded(pa.array(runs.numbers("job_hash")[places]))
    for direction in ("read", "write"):
        own = np.asarray(pc.equal(rows["direction"], pa.scalar(direction)).to_numpy(), np.bool_)
        pairs = np.unique(names[own] * len(distinct) + jobs[own])
        columns[f"{direction}_jobs"] = np.bincount(pairs // max(len(distinct), 1), minlength=len(labels))
        columns[f"{direction}_runs"] = np.bincount(names[own], minlength=len(labels))
        counted = own & np.asarray(rows["bytes"].is_valid().to_numpy(), np.bool_)
        sums = np.bincount(names[counted], rows["bytes"].to_numpy()[counted], len(labels))
        unknown = np.bincount(names[counted], minlength=len(labels)) == 0
        columns[f"{direction}_bytes"] = pa.array(sums, pa.float64(), mask=unknown)
    columns["last_ms"] = runs.starts_ms[places[best_of_each(names, runs.starts_ms[places])]]
    return pa.table(columns)


def dataset_users(runs: FleetRuns, text: str) -> pa.Table:
    """Return a row for each job that read or wrote a table or path, and for each direction.

    If no table or path has exactly this name, those that contain it are meant. A table is also used through its path.
    """
    names, wanted = ("name", "direction", "path", "query_id", *_AMOUNTS), dataset_name(text)
    pieces = list(_joined(_pieces(runs, DATASETS, names)))
    rows = pa.concat_tables(pieces)
    distinct = pc.unique(rows["name"])
    meant = distinct.filter(_named(distinct, wanted))
    paths: Any = pc.unique(rows["path"].filter(pc.is_in(rows["name"], meant))).drop_null()
    # Two paths that the log has cut short need not be the same.
    paths = pa.concat_arrays([paths.filter(pc.invert(pc.ends_with(paths, "..."))), pa.array([wanted])])
    used = (piece.filter(pc.or_(pc.is_in(piece["name"], meant), pc.is_in(piece["path"], paths))) for piece in pieces)
    return _by_job(runs, used, ("name", "direction"), _AMOUNTS)


def setting_users(runs: FleetRuns, text: str) -> pa.Table:
    """Return a row for each job that set a property, and for each value. The name is matched as a table's is."""
    pieces = _pieces(runs, SETTINGS, ("key", "value", "query_id"), partial(_containing, text=text))
    users = _by_job(runs, pieces, ("key", "value"), ())
    return users.filter(_named(users["key"], text))


def _named(names: Any, text: str) -> Any:
    exact = pc.equal(pc.utf8_lower(names), pa.scalar(text.lower()))
    return exact if pc.any(exact).as_py() else _containing(names, text)


def _containing(names: Any, text: str) -> Any:
    distinct = pc.unique(names)
    return pc.is_in(names, distinct.filter(pc.match_substring(distinct, text, ignore_case=True)))


def _pieces(
    runs: FleetRuns, table: FleetTable, names: Sequence[str], test: ColumnTest | None = None
) -> Iterator[pa.Table]:
    """Yield the period's rows of a table, each with its run's `place`. There is always at least one piece."""
    yield pa.schema({name: TYPES[table.columns[name].type] for name in names} | {"place": pa.int64()}).empty_table()
    yield from runs.stored(table, runs.in_period, names, test)


def _by_job(runs: FleetRuns, pieces: Iterable[pa.Table], keys: tuple[str, ...], amounts: Sequence[str]) -> pa.Table:
    """Group rows by job and by some columns. Each group names its latest run, and that run's query.

    A part of a name can match dozens of rows in every run, so only the groups are held, and some rows at a time.
    """
    by_start = np.argsort(runs.starts_ms, kind="stable")
    ranks, keys = np.argsort(by_start), (*keys, "job_hash")

    def grouped(rows: pa.Table, count: Literal["count_distinct", "sum"]) -> pa.Table:
        measures: list[Any] = [("runs", count), ("latest", "max"), *((name, "sum") for name in amounts)]
        found = rows.group_by(list(keys), use_threads=False).aggregate(measures)
        return found.rename_columns({f"{name}_{how}": name for name, how in measures})

    def of_rows(rows: pa.Table) -> pa.Table:
        places, query_ids = rows["place"].to_numpy(), np.nan_to_num(rows["query_id"].to_numpy(), nan=-1)
        # The query rides in the low bits of its run's rank, so that one maximum finds both.
        latest = ranks[places] * _QUERY_IDS + (query_ids + 1).clip(0, _QUERY_IDS - 1).astype(np.int64)
        own = {"job_hash": runs.numbers("job_hash")[places], "runs": places, "latest": latest}
        return grouped(pa.table({name: rows[name] for name in rows.column_names} | own), "count_distinct")

    found = reduce(lambda *both: grouped(pa.concat_tables(both), "sum"), map(of_rows, _joined(pieces)))
    latest_ranks, query_ids = np.divmod(found["latest"].to_numpy(), _QUERY_IDS)
    columns = {name: found[name] for name in (*keys[:-1], "runs")}
    latest = by_start[latest_ranks]
    columns |= {name: runs.table[name].take(latest) for name in ("job", "user", "app_id", "attempt_id", "start_ms")}
    columns |= {name: found[name] for name in amounts} | {"query_id": pa.array(query_ids - 1, mask=query_ids == 0)}
    return pa.table(columns).sort_by([("runs", "descending"), ("start_ms", "descending")])


def _joined(pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
    return map(pa.concat_tables, gathered(pieces, len, _ROWS_AT_ONCE))
