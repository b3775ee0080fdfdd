"""One attempt's rows of a table, made from its snapshot and joined with the attempt's own columns."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from uimeta.catalog import CatalogEntry
from uimeta.catalog.schema import to_table
from uimeta.fleet.arrow import TYPES, as_time, schema_of
from uimeta.fleet.catalog_columns import attempt_column, reported_errors
from uimeta.fleet.tables import (
    APPLICATIONS,
    ATTEMPT_COLUMNS,
    ERRORS,
    TASKS,
    TEXT,
    TEXT_LIST,
    TIME,
    DiagnosedAttempt,
    FleetTable,
)
from uimeta.model.failures import root_cause
from uimeta.model.stages import ATTEMPTS_PER_STAGE
from uimeta.settings import Settings
from uimeta.views import cost
from uimeta.views.tasks import Tasks

_TASKS_PER_PIECE = 65_536


def table_of_attempt(table: FleetTable, subject: DiagnosedAttempt, names: Sequence[str]) -> pa.Table:
    """The named columns of one attempt's rows, made from its snapshot."""
    app, settings = subject.app, subject.app.settings
    entry, spark = CatalogEntry.from_snapshot(app.snapshot), app.spark_properties
    indexed = entry.attempt.properties | {name: spark[name] for name in settings.indexed_properties if name in spark}
    attempt = to_table(
        [replace(entry, attempt=replace(entry.attempt, totals=cost.complete_totals(app.snapshot), properties=indexed))]
    )
    pieces = list(own_columns(table, subject, [name for name in names if name not in ATTEMPT_COLUMNS]))
    if table is ERRORS:
        messages = pa.array([table.values(subject, ["message"])[1]["message"]], TYPES[TEXT_LIST])
        rows, columns = reported_errors(attempt, messages, settings)
        pieces.append((len(rows), columns))
    return pa.concat_tables(assembled(table, names, columns, attempt, count, settings) for count, columns in pieces)


def own_columns(
    table: FleetTable, subject: DiagnosedAttempt, names: Sequence[str]
) -> Iterable[tuple[int, dict[str, Any]]]:
    """An attempt's rows in one piece or more: their number, and those of their columns that are not the attempt's.

    The snapshot is read at once, but tasks are unpacked only as their piece is reached.
    """
    if table is APPLICATIONS:
        return [(1, {})]
    if table is TASKS:
        tasks = subject.app.all_tasks()
        starts = range(0, max(len(tasks), 1), _TASKS_PER_PIECE)
        pieces = (tasks.take(slice(start, start + _TASKS_PER_PIECE)) for start in starts)
        return ((len(piece), {name: _task_column(piece, name) for name in names}) for piece in pieces)
    count, values = table.values(subject, names)
    return [(count, {name: pa.array(values[name], TYPES[table.columns[name].type]) for name in names})]


def assembled(
    table: FleetTable, names: Sequence[str], own: dict[str, Any], attempts: pa.Table, counts: Any, settings: Settings
) -> pa.Table:
    """A table's rows with their attempts' columns. `counts` tells how many rows of `own` each attempt has."""
    owners = np.repeat(np.arange(len(attempts)), counts)

    def column(name: str) -> Any:
        if name not in own:
            return attempt_column(attempts, name, settings).take(owners)
        return as_time(own[name]) if table.columns[name].type == TIME else own[name]

    return pa.table([column(name) for name in names], schema=schema_of(table, names))


def _task_column(tasks: Tasks, name: str) -> Any:
    column = TASKS.columns[name]
    if name in ("stage_id", "stage_attempt"):
        return pa.array(np.divmod(tasks["key"], ATTEMPTS_PER_STAGE)[name == "stage_attempt"])
    if name == "partition_id":
        return pa.array(tasks[name], mask=tasks[name] < 0).cast(pa.int64())
    if column.type == TEXT:
        codes, positions = np.unique(tasks[name], return_inverse=True)
        texts = map(tasks.table.labels[name].__getitem__, codes.tolist())
        return pa.array([(root_cause(t) if name == "error" else t) or None for t in texts], pa.string()).take(positions)
    return pa.array(tasks[str(column.value or name)]).cast(TYPES[column.type])
