"""The table of a stage's tasks, which are held as columns."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from markupsafe import Markup

from uimeta.columns import Ints, Mask
from uimeta.model.error_signature import error_signature
from uimeta.model.failures import root_cause
from uimeta.model.stages import Stage
from uimeta.server.pages.executors import logs_column
from uimeta.server.ui.formats import DURATION, ID, NANOSECONDS, NUMBER, SIZE, TEXT, TIME, Kind
from uimeta.server.ui.html import error_cell, expandable, link
from uimeta.server.ui.page import AttemptPage
from uimeta.server.ui.tables import Column, ColumnValues, Filter, PageTable, RowSource, Selection
from uimeta.server.ui.tables.columns import may_be_in_a_number
from uimeta.server.ui.tables.selection import CONTAINS, natural_order
from uimeta.text import MISSING, number, shorten, size
from uimeta.views.number_search import where_digits, where_shown
from uimeta.views.summaries.stage import StageSummary
from uimeta.views.tasks import Tasks, accumulators_of
from uimeta.views.time_search import where_time_shows

Task = dict[str, Any]

# Each task column has a title, a kind, and Spark's title where that is another.
METRICS: dict[str, tuple[str, Kind, str]] = {
    "duration_ms": ("Duration", DURATION, ""),
    "run_ms": ("Run time", DURATION, ""),
    "cpu_ns": ("CPU time", NANOSECONDS, ""),
    "gc_ms": ("GC time", DURATION, ""),
    "scheduler_delay_ms": ("Scheduler delay", DURATION, ""),
    "deserialize_ms": ("Task deserialization time", DURATION, ""),
    "serialize_ms": ("Result serialization time", DURATION, ""),
    "getting_result_ms": ("Getting result time", DURATION, ""),
    "peak_execution_bytes": ("Peak execution memory", SIZE, ""),
    "result_bytes": ("Result size", SIZE, ""),
    "input_bytes": ("Input", SIZE, "Input Size / Records"),
    "input_records": ("Input records", NUMBER, ""),
    "output_bytes": ("Output", SIZE, "Output Size / Records"),
    "output_records": ("Output records", NUMBER, ""),
    "shuffle_read_bytes": ("Shuffle read", SIZE, "Shuffle Read Size / Records"),
    "shuffle_read_records": ("Shuffle read records", NUMBER, ""),
    "fetch_wait_ms": ("Shuffle read fetch wait time", DURATION, ""),
    "remote_bytes": ("Shuffle remote reads", SIZE, ""),
    "shuffle_write_bytes": ("Shuffle write", SIZE, "Shuffle Write Size / Records"),
    "shuffle_write_records": ("Shuffle write records", NUMBER, ""),
    "shuffle_write_ns": ("Shuffle write time", NANOSECONDS, ""),
    "memory_spill_bytes": ("Spill (memory)", SIZE, ""),
    "disk_spill_bytes": ("Spill (disk)", SIZE, ""),
}
MOVED = ("input_bytes", "output_bytes", "shuffle_read_bytes", "shuffle_write_bytes")
SPILLED = ("memory_spill_bytes", "disk_spill_bytes")
_ROWS_PER_PIECE = 4096
_YES_OR_DASH = Kind(
    lambda value: "Yes" if value else MISSING,
    lambda text: ["no", "0", "yes", "1"].index(text.lower()) // 2,
    example="yes",
)


def _accumulators_text(text: str) -> str:
    return "\n".join(f"{accumulator.name}: {accumulator.update}" for accumulator in accumulators_of(text))


class _TaskRows(RowSource[Task]):
    def __init__(self, page: AttemptPage, stage: Stage, summary: StageSummary) -> None:
        self._load = partial(page.app.tasks, stage.id, stage.attempt_id)
        self._summary = summary

    def select(self, selection: Selection[Task], start: int, stop: int | None) -> tuple[int, Iterable[Task]]:
        summary, fields = self._summary, [column.field for column in selection.columns]
        if selection.is_default and min(stop or summary.count, summary.count) <= summary.first.length:
            return summary.count, _rows(summary.first.tasks().take(slice(start, stop)), fields)
        tasks = self._load()
        rows = _matching(tasks, selection)
        return len(rows), (row for piece in _pieces(tasks, rows[start:stop]) for row in _rows(piece, fields))

    def exported(self, selection: Selection[Task]) -> Iterator[ColumnValues]:
        tasks = self._load()
        pieces = _pieces(tasks, _matching(tasks, selection))
        return ([_values(piece, column) for column in selection.columns] for piece in pieces)


def _matching(tasks: Tasks, selection: Selection[Task]) -> Ints:
    """Return the rows that are selected, in their order."""
    wanted = np.ones(len(tasks), np.bool_)
    for condition in selection.filters:
        wanted &= _meets(tasks, condition)
    for word in selection.words:
        conditions = [Filter.of(column, CONTAINS, word, selection.zone) for column in selection.shown]
        wanted &= np.any([_meets(tasks, condition) for condition in conditions], axis=0)
    rows = np.flatnonzero(wanted)
    if column := selection.sort:
        keys = (tasks.ranks(column.field, natural_order) if column.kind is TEXT else tasks[column.field])[rows]
        rows = rows[np.argsort(-keys if selection.descending else keys, kind="stable")]
    return rows


def _pieces(tasks: Tasks, rows: Ints) -> Iterator[Tasks]:
    return (tasks.take(rows[at : at + _ROWS_PER_PIECE]) for at in range(0, len(rows), _ROWS_PER_PIECE))


def _values(tasks: Tasks, column: Column[Task]) -> list[Any] | Ints:
    if column.kind is not TEXT:
        return tasks[column.field]
    texts = tasks.texts(column.field)
    return list(map({text: column.value({column.field: text}) for text in set(texts)}.__getitem__, texts))


def _meets(tasks: Tasks, condition: Filter[Task]) -> Mask:
    column, word = condition.column, condition.low
    if column.kind is TEXT:
        return tasks.where(column.field, lambda label: condition.matches({column.field: label}))
    values = tasks[column.field]
    if not isinstance(word, str):
        meets: Mask = condition.compare(values)
        return meets
    if column.kind is TIME:
        return where_time_shows(values, condition.zone, word)
    if column.kind is ID:
        return where_digits(values, word)
    if column.kind is not _YES_OR_DASH and not may_be_in_a_number(word):
        return np.zeros(len(tasks), np.bool_)
    found = where_shown(values, column.kind.show, lambda shown: word in shown.lower())
    if column.field in MOVED:
        found |= where_digits(tasks[_records_field(column.field)], word.replace(",", "") or word)
    return found


def _records_field(bytes_field: str) -> str:
    return bytes_field.replace("_bytes", "_records")


def _rows(tasks: Tasks, fields: list[str]) -> Iterator[Task]:
    columns = [tasks.texts(name) if name in tasks.table.labels else tasks[name].tolist() for name in fields]
    return (dict(zip(fields, values, strict=True)) for values in zip(*columns, strict=True))


def task_table(page: AttemptPage, stage: Stage, summary: StageSummary) -> PageTable[Task]:
    retried = bool(stage.tasks.failed or stage.tasks.killed)

    def column(title: str, field: str, kind: Kind = TEXT, **options: Any) -> Column[Task]:
        return Column(title, itemgetter(field), kind, field=field, **options)

    def metric(field: str) -> Column[Task]:
        title, kind, alias = METRICS[field]

        def with_records(task: Task) -> Markup:
            return Markup(f'{size(task[field])} <span class="hint">/ {number(task[_records_field(field)])}</span>')

        shown = field in ("duration_ms", "gc_ms") or (field in MOVED + SPILLED and getattr(stage.metrics, field))
        cell = with_records if field in MOVED else None
        return column(title, field, kind, cell=cell, optional=not shown, aliases=[alias] if alias else [])

    def error(task: Task) -> Markup:
        url = page.urls.page("/stages/stage/text/", id=stage.id, attempt=stage.attempt_id, task=task["task_id"])
        return error_cell(task["error"], url, "bad" if task["status"] == "FAILED" else "idle")

    def status(task: Task) -> object:
        return "Success" if task["status"] == "SUCCESS" else page.work_badge(task["status"])

    statuses = list(dict.fromkeys(map(page.status_value, summary.statuses)))
    columns: list[Column[Task]] = [
        column("ID", "task_id", ID, aliases=["Task ID"]),
        # Spark has logged a task's partition since 3.3.
        column("Index", "index" if summary.first.columns.get("partition_id") == -1 else "partition_id", ID),
        column("Attempt", "attempt", ID, optional=not retried),
        column("Speculative", "speculative", _YES_OR_DASH, optional=not stage.speculative_tasks),
        Column(
            "Status",
            lambda task: page.status_value(task["status"]),
            cell=status,
            field="status",
            choices=statuses if len(statuses) > 1 else [],
        ),
        column("Errors", "error", cell=error, text=itemgetter("error"), optional=not retried, wide=True),
        column("Locality level", "locality", optional=len(stage.localities) < 2),
        column("Executor ID", "executor_id", cell=lambda t: link(page.urls.executor(_executor_id(t)), _executor_id(t))),
        column("Host", "host"),
        column("Launch time", "launch_ms", TIME),
        *map(metric, METRICS),
        Column(
            "Accumulators",
            lambda task: _accumulators_text(task["accumulators"]),
            cell=lambda task: expandable(_accumulators_text(task["accumulators"])),
            text=lambda task: _accumulators_text(task["accumulators"]),
            field="accumulators",
            optional=not stage.accumulators,
        ),
        Column(
            "Error pattern",
            _error_pattern,
            cell=lambda task: shorten(_error_pattern(task), 30),
            field="error",
            optional=True,
            help="The error's cause without its numbers, ids and paths, which is equal for like errors.",
        ),
        *(replace(logs, field="executor_id") for logs in logs_column(page, _executor_id)),
    ]
    return page.table("task", columns, _TaskRows(page, stage, summary), "ID")


def _error_pattern(task: Task) -> str:
    return error_signature(root_cause(task["error"])) if task["error"] else ""


def _executor_id(task: Task) -> str:
    return str(task["executor_id"])
