"""The columns that come from the catalog's rows: those of `applications`, and reported errors."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uimeta.columns import Floats, Ints
from uimeta.fleet.arrow import as_time, each_pair, each_text, redacted_again, redactor_of_rows
from uimeta.fleet.tables import (
    MAX_TEXT_LENGTH,
)
from uimeta.model.application import Outcome, OutcomeSource, Totals
from uimeta.model.error_signature import error_signature
from uimeta.model.job_identity import SQL_SCRIPT_PROPERTY, job_name, name_by_keys
from uimeta.settings import Settings
from uimeta.views import cost
from uimeta.views.application import silent_before_ms


def attempt_column(attempts: pa.Table, name: str, settings: Settings) -> Any:
    """A column of `applications`, from rows of the catalog."""
    match name:
        case "attempt_id":
            # So that tables join on it.
            return pc.coalesce(attempts[name], pa.scalar(""))
        case "app_name" | "app_user" | "cause" | "queue" | "namespace" | "spark_version":
            return redacted_again(attempts[name.removeprefix("app_")], attempts["redaction"], settings)
        case "app_start":
            return as_time(credible_starts(attempts))
        case "app_end":
            ends_ms = pc.if_else(attempts["completed"], pc.add(credible_starts(attempts), attempts["duration_ms"]), -1)
            return as_time(pc.if_else(pc.greater(attempts["duration_ms"], pa.scalar(0)), ends_ms, attempts["end_ms"]))
        case "job":
            names, properties = (attempt_column(attempts, part, settings) for part in ("app_name", "properties"))
            return job_column(names, properties, settings)
        case "tags" | "properties":
            return _redacted_collections(attempts, name, settings)
        case "core_hours" | "memory_gib_hours" | "cost":
            return pa.array(_cost(attempts, name, settings), from_pandas=True)
        case "outcome_source":
            return each_text(attempts["evidence"], lambda evidence: OutcomeSource.of(evidence).value)
        case "outcome":
            quiet = pc.less(attempts["last_activity_ms"], pa.scalar(silent_before_ms()))
            silent = pc.and_(pc.equal(attempts[name], pa.scalar(Outcome.RUNNING.value)), quiet)
            return pc.if_else(silent, Outcome.SILENT.value, attempts[name])
    return pc.struct_field(attempts["totals"], name) if name in Totals.__struct_fields__ else attempts[name]


def credible_starts(attempts: pa.Table) -> Any:
    """Return `Attempt.since_ms` for each row of the catalog."""
    return pc.add(attempts["start_ms"], pc.struct_field(attempts["totals"], "start_error_ms").fill_null(0))


def property_values(properties: Any, name: str) -> Any:
    return pc.map_lookup(properties, pa.scalar(name), "first")


def job_column(app_names: Any, properties: Any, settings: Settings) -> Any:
    """Return `JobIdentity.name` for each run."""
    by_name = pc.coalesce(property_values(properties, SQL_SCRIPT_PROPERTY), each_text(app_names, job_name))
    if not (keys := settings.job_keys):
        return by_name
    values = [pc.replace_substring(property_values(properties, key), "\0", " ").fill_null("") for key in keys]
    joined = pc.binary_join_element_wise(*values, "\0")  # type: ignore[call-overload]
    by_keys = each_text(joined, lambda text: name_by_keys(dict(zip(keys, text.split("\0"), strict=True)), keys))
    return pc.if_else(pc.not_equal(by_keys.fill_null(""), pa.scalar("")), by_keys, by_name)


def _redacted_collections(attempts: pa.Table, name: str, settings: Settings) -> Any:
    column = attempts[name]
    if not (redactor := redactor_of_rows(attempts["redaction"], settings)):
        return column
    lists: Any = column.combine_chunks()
    if name == "tags":
        return pa.ListArray.from_arrays(lists.offsets, each_text(lists.values, redactor.text))
    values = each_pair(lists.keys, lists.items, redactor.value)
    return pa.MapArray.from_arrays(lists.offsets, lists.keys, values)


def _cost(attempts: pa.Table, name: str, settings: Settings) -> Floats:
    """A column of costs, with NaN where one is not known."""

    def total(field: str) -> Floats:
        return np.asarray(pc.struct_field(attempts["totals"], field).to_numpy(), np.float64)

    cores = cost.core_hours(total("core_ms_held"), np.nan_to_num(total("driver_core_ms_held")))
    memory = cost.memory_gib_hours(total("memory_mib_ms_held"))
    money = cost.money(cores, memory, settings) if settings.has_prices else np.full(len(attempts), np.nan)
    return {"core_hours": cores, "memory_gib_hours": memory, "cost": money}[name]


def reported_errors(attempts: pa.Table, messages: Any, settings: Settings) -> tuple[Ints, dict[str, Any]]:
    """The attempts whose reported cause is not among their lists of `messages`, and the columns of `errors` for those.

    A report can come or be corrected after the attempt's rows were stored, so these rows come from the catalog.
    """
    sources = attempt_column(attempts, "outcome_source", settings)
    is_reported = pc.and_(pc.not_equal(sources, pa.scalar(OutcomeSource.LOG.value)), attempts["cause"].is_valid())
    rows = np.flatnonzero(is_reported.fill_null(False).to_numpy(zero_copy_only=False))
    reported = attempts.take(rows)
    pairs = zip(reported["cause"].to_pylist(), messages.take(rows).to_pylist(), strict=True)
    is_new = np.array([str(cause)[:MAX_TEXT_LENGTH] not in own for cause, own in pairs], np.bool_)
    reported = reported.filter(is_new)
    causes = attempt_column(reported, "cause", settings)
    return rows[is_new], {
        "message": causes,
        "pattern": each_text(causes, error_signature),
        "occurrences": pa.array([1] * len(causes), pa.int64()),
        "first_seen": pc.add(credible_starts(reported), reported["duration_ms"]),
        "symptom": pa.array([False] * len(causes), pa.bool_()),
    }
