"""Scans that read much and keep little, and JDBC scans that read through one connection."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from uimeta.insight.changes import propose, turned_on
from uimeta.insight.diagnosis.plan_faults import PlanFault, fault_findings, quote, source_name
from uimeta.insight.diagnosis.queries import SampledQuery
from uimeta.insight.diagnosis.reporting import Explanation
from uimeta.insight.diagnosis.result import FindingKind
from uimeta.insight.diagnosis.rules import RuleContext, RuleResult
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.text import counted, duration, percent, size
from uimeta.views.plans import MetricMeaning, OperatorRole, PlanOperator, Relation, downstream
from uimeta.views.settings import GIB, EffectiveSettings

_MIN_SCANNED_ROWS = 200_000
_MAX_KEPT_SHARE = 0.25
# A filter that was pushed down and skipped nothing is usual. It is reported only for a needle in a large table.
_NEEDLE_SHARE, _LARGE_TABLE_BYTES = 0.001, 10 * GIB
# Files and row groups are skipped whole, and tasks still have to start.
_SAVED_SHARE = 0.85
# These formats keep statistics, or let a database do the filtering.
_SKIPPING_FORMATS = ("parquet", "orc", "delta", "iceberg", "hudi", "jdbc")
# Spark cannot push a filter through these, and a comparison of the bare column can say the same.
_ORDERED_FUNCTION = re.compile(
    r"\b(to_date|date_trunc|trunc|year|unix_timestamp|datediff|date_add|date_sub"
    r"|(?:date_format|from_unixtime)(?=\(.{1,200}?, yyyy)|substr(?:ing)?(?=\(.{1,200}?, [01], )"
    r"|cast(?=\(\w{1,100} as (?:date|timestamp|string)))\("
)
_UDF_RESULT = re.compile(r"pythonUDF[0-9]+(?:: \w+)?")
_NULL_TEST = re.compile(r"isnotnull\(\w+\)")
_WORD = re.compile(r"\w+")
_MIN_JDBC_ROWS = 50_000
# More connections than this overload many databases.
_MAX_CONNECTIONS = 8


class _Wrapped(NamedTuple):
    function: str
    column: str


def full_scans(context: RuleContext) -> RuleResult:
    faults = (_full_scan(context.run, *found) for found in _scans(context, _MIN_SCANNED_ROWS))
    return fault_findings(context, FindingKind.FULL_SCAN, filter(None, faults))


def single_connections(context: RuleContext) -> RuleResult:
    faults = (_single_connection(context.run, *found) for found in _scans(context, _MIN_JDBC_ROWS))
    return fault_findings(context, FindingKind.JDBC_SINGLE_CONNECTION, filter(None, faults))


def _scans(context: RuleContext, min_rows: int) -> Iterator[tuple[SampledQuery, PlanOperator, Relation, int]]:
    """Yield each scan of so many rows, with its query, what it reads and the row of its stage."""
    for query in context.queries:
        for scan in query.plan:
            if scan.role is OperatorRole.SCAN and (scan.rows or 0) >= min_rows and scan.relation:
                for row in context.run.rows_of(scan.stage_ids)[:1]:
                    yield query, scan, scan.relation, row


def _full_scan(
    run: RunColumns, query: SampledQuery, scan: PlanOperator, relation: Relation, row: int
) -> PlanFault | None:
    last, condition = _filter_after(query.plan, scan)
    if not last or last.rows is None or not scan.rows or (kept := last.rows / scan.rows) > _MAX_KEPT_SHARE:
        return None
    size_bytes = scan.total(MetricMeaning.BYTES_READ)
    is_needle = kept <= _NEEDLE_SHARE and (size_bytes or 0) >= _LARGE_TABLE_BYTES
    settings = EffectiveSettings.of(run.app, run.stage(row))
    explanation = _why_nothing_was_skipped(scan, relation, condition, settings, is_needle)
    if not (explanation := explanation or _keeps_one_partition(run, scan, relation, last.rows, row)):
        return None
    partitions, files = scan.total(MetricMeaning.PARTITIONS_READ), scan.total(MetricMeaning.FILES_READ)
    where = [counted(count, noun) for count, noun in ((partitions, "partition"), (files, "file")) if count]
    where += [size(size_bytes)] if size_bytes else []
    read = f"The scan of {source_name(scan)} gave {scan.rows:,} rows" + (f" ({', '.join(where)})" if where else "")
    explanation.evidence = f"{read}, and {quote(condition)} kept {last.rows:,}. {explanation.evidence}"
    explanation.title = f"A scan reads {scan.rows:,} rows, and {percent(kept)} of them are kept"
    explanation.plan_node = scan.id
    removed_ms = _SAVED_SHARE * (1 - kept) * _task_ms_of(run, query.plan, scan, row)
    return PlanFault(query, explanation, relation.name, {row: removed_ms})


def _filter_after(plan: list[PlanOperator], scan: PlanOperator) -> tuple[PlanOperator | None, str]:
    """Return the last of the filters that directly follow a scan, and their conditions, with any UDFs spelled out."""
    last, conditions, calls = None, [], ""
    for step in downstream(plan, scan):
        if step.role is OperatorRole.FILTER:
            last = step
            conditions.append(calls.join(_UDF_RESULT.split(step.condition or "")))
        elif step.role is OperatorRole.PYTHON and step.calls:
            calls = ", ".join(step.calls)
        elif step.role not in (OperatorRole.WRAPPER, OperatorRole.PROJECT):
            break
    return last, " AND ".join(conditions)


def _why_nothing_was_skipped(
    scan: PlanOperator, relation: Relation, condition: str, settings: EffectiveSettings, is_needle: bool
) -> Explanation | None:
    """Return the cause and its remedy, or None if the log shows no way in which the scan could have read less."""
    # Spark adds a Bloom filter to one side of a join by itself, and that may be what drops the rows.
    if "might_contain(" in condition:
        return None
    # Some sources test again what they have pruned by.
    for used in relation.partition_filters:
        condition = condition.replace(used, "")
    words = set(_WORD.findall(_NULL_TEST.sub("", condition)))
    partition_columns = quote(", ".join(relation.partition_columns))
    if tested := [column for column in relation.partition_columns if column in words]:
        return Explanation(
            "",
            f"It tests the partition column {quote(tested[0])} in a way that Spark cannot use to prune partitions.",
            f"Filter on the partition column {quote(tested[0])} by itself, with built-in functions: outside any UDF, "
            "and not in an OR with other columns.",
        )
    wrapped = _wrapped_column(relation, condition)
    times = [column for column in relation.columns if column in words and _is_a_time(scan, column, wrapped)]
    if times and partition_columns and not _prunes(relation) and _looks_like_dates(scan, relation):
        return Explanation(
            "",
            f"The data is partitioned by {partition_columns}, which the query does not filter on.",
            f"Add the same limits on the partition column {partition_columns}, if it follows {quote(times[0])}.",
        )
    if relation.format not in _SKIPPING_FORMATS:
        return None
    key = f"spark.sql.{relation.format}.filterPushdown"
    if relation.selective_filters and settings.amount(key) == 0 and (remedy := propose(settings, turned_on(key))):
        return Explanation("", "Pushing filters down is turned off.", remedy)
    if wrapped:
        # A database can use a filter on any column, but files are skipped only if their rows lie in its order.
        order = "" if relation.format == "jdbc" else " Files are then skipped as far as the data is sorted by it."
        return Explanation(
            "",
            f"Spark cannot push that down, because {quote(wrapped.column)} is inside {wrapped.function}().",
            f"Compare the bare column {quote(wrapped.column)} with values of its own type, such as a range.{order}",
        )
    if is_needle and relation.selective_filters:
        return Explanation(
            "",
            "The source was given the filter, but could skip little with it.",
            "Store the table partitioned, sorted or clustered by the columns of this filter.",
        )
    return None


def _keeps_one_partition(
    run: RunColumns, scan: PlanOperator, relation: Relation, kept_rows: int, row: int
) -> Explanation | None:
    """Return an explanation if the filter looks like one that picks a partition, but by another column."""
    partitions = scan.total(MetricMeaning.PARTITIONS_READ) or 0
    # A pushed filter would have skipped the other partitions' files by their statistics, had it been such a one.
    if not relation.partition_columns or relation.selective_filters:
        return None
    if not 0.5 <= kept_rows * partitions / (scan.rows or 1) <= 1.5:
        return None
    # Where tasks pass the rows on, they show whether those came from all files.
    tasks = run.tasks_of(row)
    written = run.tasks["shuffle_write_records"][tasks] + run.tasks["output_records"][tasks]
    if len(written) > 1 and written.sum() >= kept_rows and written.min() > written.mean() / 2:
        return None
    columns = quote(", ".join(relation.partition_columns))
    return Explanation(
        "",
        f"That is about as many as one partition holds, but the query has no filter on {columns}.",
        f"Add a filter on the partition column {columns}, if those rows lie in only some partitions.",
    )


def _wrapped_column(relation: Relation, condition: str) -> _Wrapped | None:
    """Return a column that is compared with a constant inside a function, if that test is likely to drop the rows."""
    tests = {
        test: set(_WORD.findall(test)) & {*relation.columns} for test in _NULL_TEST.sub("", condition).split(" AND ")
    }
    for test, columns in tests.items():
        if len(columns) == 1 and (call := _ORDERED_FUNCTION.search(test)):
            picks_one_value = " = " in test and call[1] != "year"
            if picks_one_value or all(others <= columns for others in tests.values()):
                return _Wrapped(call[1], *columns)
    return None


def _is_a_time(scan: PlanOperator, column: str, wrapped: _Wrapped | None) -> bool:
    typed = re.search(rf"[<,]{re.escape(column)}:(timestamp|date)", scan.text)
    return bool(
        typed or (wrapped and wrapped.column == column and wrapped.function not in ("cast", "substring", "substr"))
    )


def _looks_like_dates(scan: PlanOperator, relation: Relation) -> bool:
    """Return whether a partition column is named like a time. A plan does not give the types of those columns."""
    names = " ".join(relation.partition_columns)
    many = (scan.total(MetricMeaning.PARTITIONS_READ) or 0) > 1
    return many and bool(
        re.search(r"(?i)date|day|month|year|hour|week|time|(?<![a-z])(dt|ds|ymd|yyyy\w*)(?![a-z])", names)
    )


def _prunes(relation: Relation) -> bool:
    return any(text in relation.partition_filters for text in relation.selective_filters)


def _single_connection(
    run: RunColumns, query: SampledQuery, scan: PlanOperator, relation: Relation, row: int
) -> PlanFault | None:
    connections = min(int(run.stage_slots[row]), _MAX_CONNECTIONS)
    if relation.connections != 1 or connections < 2 or run.stage_task_counts[row] != 1:
        return None
    explanation = Explanation(
        f"{source_name(scan)} is read through one JDBC connection",
        f"One task read and processed its {scan.rows:,} rows in {duration(run.stage_span_ms[row])}, with "
        f"{counted(run.stage_slots[row], 'slot')} to run tasks in.",
        f"Read it with numPartitions={connections}, and with partitionColumn, lowerBound and upperBound on an indexed "
        "number or date that is evenly spread.",
        plan_node=scan.id,
    )
    return PlanFault(
        query, explanation, relation.name, {row: _SAVED_SHARE * (1 - 1 / connections) * run.stage_task_ms[row]}
    )


def _task_ms_of(run: RunColumns, plan: list[PlanOperator], scan: PlanOperator, row: int) -> float:
    """Return the part of a stage's task time that goes with one scan, going by the rows of all the stage's inputs."""
    stage_id = int(run.stage_ids[row])
    scanned = sum(step.rows or 0 for step in plan if step.role is OperatorRole.SCAN and stage_id in step.stage_ids)
    return float(run.stage_task_ms[row] * (scan.rows or 0) / max(scanned + run.stages["shuffle_read_records"][row], 1))
