"""The batches of a Structured Streaming run, and each of their metrics over time."""

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice, takewhile
from operator import attrgetter

import numpy as np

from uimeta.columns import Floats
from uimeta.model.sql import EXECUTIONS, Execution
from uimeta.model.streaming import PROGRESS, QUERY_RUNS, Progress, QueryRun, progress_key, progress_keys
from uimeta.views.application import Application

# It spans the other steps.
_TRIGGER_STEP = "triggerExecution"
_BATCH_BYTES = 2000
# Spark ends the description of each query that a batch runs in this way.
_BATCH_OF_QUERY = re.compile(r"runId = (?P<run>[\w-]{1,60})(?:\n|<br/>)batch = (?P<batch>\w{1,20})")
# A query gets its id before it is planned and its start time after, so ids are only roughly in order of time.
_START_DISORDER_MS = 60_000


def _state_total(field: str) -> Callable[[Progress], int | None]:
    value_of = attrgetter(field)
    return lambda update: sum(map(value_of, update.state_operators)) if update.state_operators else None


# Each gives None where a batch has no such value.
VALUE_OF: dict[str, Callable[[Progress], float | None]] = {
    **{name: attrgetter(name) for name in ("input_rate", "process_rate", "input_rows", "duration_ms", "output_rows")},
    # Spark reports the start of 1970 until it has seen data.
    "watermark_gap_ms": lambda update: update.time_ms - update.watermark_ms if update.watermark_ms else None,
    **{
        name: _state_total(name) for name in ("total_rows", "updated_rows", "removed_rows", "memory_bytes", "late_rows")
    },
}


@dataclass(frozen=True)
class Batches:
    """Consecutive updates of one run. Each array has a value for each, which is NaN where it reported none."""

    updates: list[Progress]
    times_ms: Floats
    # This holds those of `VALUE_OF` that any of the updates has.
    metrics: dict[str, Floats]
    custom_metrics: dict[str, Floats]
    steps_ms: dict[str, Floats]


def query_runs(app: Application) -> list[QueryRun]:
    return list(app.source.scan(QUERY_RUNS))


def run_of_query(app: Application, query: Execution) -> QueryRun | None:
    """Return the streaming run for one of whose batches a query ran."""
    named = _BATCH_OF_QUERY.search(query.description or "")
    return next((run for run in query_runs(app) if run.run_id == named["run"]), None) if named else None


def queries_of_batch(
    app: Application, run: QueryRun, batch_id: int | None, from_ms: int, to_ms: int
) -> list[Execution]:
    """Return the queries of one batch, or of any, that started in about this time. No others are read."""
    if (last := next(app.newest_first(EXECUTIONS), None)) is None:
        return []

    def start_ms(execution_id: int) -> int:
        return next(iter(app.source.scan(EXECUTIONS, execution_id))).submission_ms

    first_id = bisect_left(range(last.id + 1), from_ms - _START_DISORDER_MS, key=start_ms)
    nearby = takewhile(
        lambda query: query.submission_ms <= to_ms + _START_DISORDER_MS, app.source.scan(EXECUTIONS, first_id)
    )
    return [
        query
        for query in nearby
        if (named := _BATCH_OF_QUERY.search(query.description or ""))
        and named["run"] == run.run_id
        and (batch_id is None or named["batch"] == str(batch_id))
    ]


def run_ms(app: Application, run: QueryRun) -> int:
    return max((app.end_ms if run.end_ms is None else run.end_ms) - run.start_ms, 0)


def latest_batches(app: Application, run: QueryRun, count: int, until_ms: int | None = None) -> Batches:
    return _batches(latest_updates(app, run, count, until_ms))


def latest_updates(app: Application, run: QueryRun, count: int, until_ms: int | None = None) -> list[Progress]:
    """Return a run's latest updates, the oldest first. Only these are read, however long the run is."""
    first, last = progress_keys(run.key)
    if until_ms is not None and until_ms < run.last_update_ms:
        last = progress_key(run.key, max(until_ms, 0), 1)
    return list(islice(app.newest_first(PROGRESS, first, last), count))[::-1]


def all_batches(app: Application, run: QueryRun) -> Batches:
    return app.remember(
        ("batches", run.key),
        lambda: _batches(list(app.source.scan(PROGRESS, *progress_keys(run.key)))),
        lambda batches: _BATCH_BYTES * len(batches.updates),
    )


def _batches(updates: list[Progress]) -> Batches:
    metrics = {name: np.array(list(map(value_of, updates)), dtype=np.float64) for name, value_of in VALUE_OF.items()}
    steps = _by_name([[update.steps_ms] for update in updates])
    return Batches(
        updates,
        np.array([update.time_ms for update in updates], dtype=np.float64),
        {name: values for name, values in metrics.items() if not np.isnan(values).all()},
        _by_name([[store.custom_metrics for store in update.state_operators] for update in updates]),
        {name: values for name, values in steps.items() if name != _TRIGGER_STEP},
    )


def _by_name(reports: list[list[dict[str, int]]]) -> dict[str, Floats]:
    """Return, for each name, the sum of what each update's reports give for it."""
    sums: dict[str, list[int]] = {}
    for position, of_update in enumerate(reports):
        for report in of_update:
            for name, value in report.items():
                if name not in sums:
                    sums[name] = [0] * len(reports)
                sums[name][position] += value
    return {name: np.array(sums[name], dtype=np.float64) for name in sorted(sums)}
