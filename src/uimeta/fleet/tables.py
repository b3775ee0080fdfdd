"""The tables that users query: their columns, what each means, and how an attempt's rows are made."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from uimeta.fleet.plan_rows import OperatorRow, dataset_rows, operator_rows
from uimeta.insight.compare.settings import settings_hash
from uimeta.insight.diagnosis import Finding, FindingKind
from uimeta.insight.diagnosis.diagnose import findings_of
from uimeta.insight.diagnosis.errors import explain_errors
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.model import jobs, sql, stages
from uimeta.model.application import Totals
from uimeta.model.error_signature import error_signature
from uimeta.model.failures import root_cause
from uimeta.model.metrics import TASK_METRICS
from uimeta.views.application import Application
from uimeta.views.cost import complete_totals

# A time is made and stored as milliseconds.
INT, FLOAT, TEXT, BOOL, TIME = "BIGINT", "DOUBLE", "VARCHAR", "BOOLEAN", "TIMESTAMP"
TEXT_LIST, TEXT_MAP = "VARCHAR[]", "MAP(VARCHAR, VARCHAR)"
MAX_TEXT_LENGTH = 1000
_BATCH_ROWS = 1024


class FleetColumn(NamedTuple):
    type: str
    meaning: str
    # This is a function of one row, or the dotted path of its attribute, which by default has the column's name.
    value: Callable[[Any], object] | str | None = None
    # Where the row does not hold the value, `value` is looked up in this mapping.
    lookup: Callable[["DiagnosedAttempt"], Mapping[Any, Any]] | None = None


class DiagnosedAttempt:
    """An attempt whose rows are being made. It is diagnosed at most once, when a table first needs that."""

    def __init__(self, app: Application) -> None:
        self.app = app

    @cached_property
    def findings(self) -> list[Finding]:
        return findings_of(RunColumns(self.app))

    @cached_property
    def operators(self) -> list[OperatorRow]:
        return list(operator_rows(self.app))

    @cached_property
    def query_of_job(self) -> dict[int, int]:
        return {job_id: query.id for query in self.app.source.scan(sql.EXECUTIONS) for job_id in query.jobs}


@dataclass(frozen=True)
class FleetTable:
    name: str
    meaning: str
    columns: Mapping[str, FleetColumn]
    # It is None for the tables that are held as columns already.
    rows: Callable[[DiagnosedAttempt], Iterable[Any]] | None = None
    # The fleet's files hold a stored table. The others are read from the catalog or the snapshots.
    stored: bool = False

    def values(self, subject: DiagnosedAttempt, names: Iterable[str]) -> tuple[int, dict[str, list[Any]]]:
        """Returns the number of an attempt's rows, and the values of the named columns."""
        assert self.rows
        rows, count = iter(self.rows(subject)), 0
        found: dict[str, list[Any]] = {name: [] for name in names}
        # Whole rows are far larger than their columns here, so only a few are held at a time.
        while batch := list(islice(rows, _BATCH_ROWS)):
            count += len(batch)
            for name, column in found.items():
                value = self.columns[name].value or name
                values: Iterable[Any] = map(attrgetter(value) if isinstance(value, str) else value, batch)
                if lookup := self.columns[name].lookup:
                    values = map(lookup(subject).get, values)
                is_text = self.columns[name].type == TEXT
                column += (text and text[:MAX_TEXT_LENGTH] for text in values) if is_text else values
        return count, found


def _between(start: str, end: str) -> Callable[[Any], int | None]:
    def elapsed_ms(row: Any) -> int | None:
        start_ms, end_ms = getattr(row, start), getattr(row, end)
        return end_ms - start_ms if start_ms and end_ms else None

    return elapsed_ms


def _cause(field: str) -> Callable[[Any], str | None]:
    return lambda row: root_cause(text) if (text := getattr(row, field)) else None


def _metrics(names: Iterable[str], path: str = "") -> dict[str, FleetColumn]:
    return {name: FleetColumn(INT, _METRICS.get(name, ""), path + name) for name in names}


class _Host(NamedTuple):
    host: str
    tasks: int
    failed_tasks: int
    task_ms: int
    blamed: bool


def _hosts(subject: DiagnosedAttempt) -> list[_Host]:
    started, failed, task_ms = Counter[str](), Counter[str](), Counter[str]()
    for executor in subject.app.executors():
        if executor.tasks.started and (host := executor.host_name):
            started[host] += executor.tasks.started
            failed[host] += executor.tasks.failed
            task_ms[host] += executor.task_ms
    blamed = {finding.host for finding in subject.findings if finding.kind is FindingKind.BAD_HOST}
    return [_Host(host, started[host], failed[host], task_ms[host], host in blamed) for host in started]


class _Setting(NamedTuple):
    key: str
    value: str
    query_id: int | None


def _settings(subject: DiagnosedAttempt) -> list[_Setting]:
    found: dict[tuple[str, str], int | None] = dict.fromkeys(subject.app.spark_properties.items())
    for query in subject.app.source.scan(sql.EXECUTIONS):
        for pair in (query.modified_configs or {}).items():
            found.setdefault(pair, query.id)
    return [_Setting(*pair, query_id) for pair, query_id in found.items()]


class _Facts(NamedTuple):
    totals: Totals
    settings_hash: int


def _first_job(stage: stages.Stage) -> int | None:
    return min(stage.job_ids, default=None)


_METRICS = {
    "run_ms": "Time in which tasks ran their code",
    "cpu_ns": "CPU time of that code in the JVM",
    "gc_ms": "Garbage collection while they ran",
    "fetch_wait_ms": "Time blocked on shuffle data",
    "input_bytes": "Read from sources",
    "input_records": "Read from sources",
    "output_bytes": "Written to sinks",
    "output_records": "Written to sinks",
    "shuffle_read_bytes": "Local and remote",
    "shuffle_read_records": "Local and remote",
    "shuffle_write_bytes": "Written for later stages",
    "shuffle_write_records": "Written for later stages",
    "memory_spill_bytes": "Spilled data, at its size in memory",
    "disk_spill_bytes": "Spilled data, at its size on disk",
}

# Every table has these first.
ATTEMPT_COLUMNS = {
    "app_id": FleetColumn(TEXT, "The application's id"),
    "attempt_id": FleetColumn(TEXT, "Its attempt, or '' where it has no attempt id"),
    "app_name": FleetColumn(TEXT, "Its name"),
    "app_user": FleetColumn(TEXT, "Who ran it"),
    "app_start": FleetColumn(TIME, "When the attempt started"),
}

APPLICATIONS = FleetTable(
    "applications",
    "One row for each attempt of an application",
    {
        "job": FleetColumn(TEXT, "Its job keys, its script of spark-sql, or else its name with * for each date and id"),
        "app_end": FleetColumn(TIME, "When it ended, if it has"),
        "duration_ms": FleetColumn(INT, "Up to its last event, if it has not ended"),
        "outcome": FleetColumn(TEXT, "succeeded, failed, unknown (it ended), running or silent"),
        "outcome_source": FleetColumn(TEXT, "Who says so: log, yarn, kubernetes, recorder or report"),
        "cause": FleetColumn(TEXT, "Why it failed"),
        "partial": FleetColumn(BOOL, "Whether its log lacks events, so that sums are too low"),
        "spark_version": FleetColumn(TEXT, "Such as 4.0.1"),
        "queue": FleetColumn(TEXT, "Its YARN queue"),
        "namespace": FleetColumn(TEXT, "Its Kubernetes namespace"),
        **{
            name: FleetColumn(INT, "How many")
            for name in ("jobs", "failed_jobs", "stages", "failed_stages", "tasks", "failed_tasks", "executors")
        },
        "executions": FleetColumn(INT, "How many SQL queries"),
        "task_ms": FleetColumn(INT, "The durations of its tasks"),
        "core_ms_held": FleetColumn(INT, "Each executor's cores times its life"),
        **_metrics(
            ("gc_ms", "input_bytes", "output_bytes", "shuffle_read_bytes", "shuffle_write_bytes", "disk_spill_bytes")
        ),
        "core_hours": FleetColumn(FLOAT, "The cores that its executors and its driver held"),
        "memory_gib_hours": FleetColumn(FLOAT, "The memory that they held, with overhead"),
        "cost": FleetColumn(FLOAT, "Those two at the configured prices, or null without any"),
        "tags": FleetColumn(TEXT_LIST, "Its YARN tags"),
        "properties": FleetColumn(TEXT_MAP, "Its indexed properties and job keys, as in `properties['spark.team']`"),
    },
)
JOBS = FleetTable(
    "jobs",
    "One row for each Spark job",
    {
        "job_id": FleetColumn(INT, "Its number", "id"),
        "query_id": FleetColumn(INT, "The query that ran it", "execution_id"),
        "name": FleetColumn(TEXT, "The action and its call site"),
        "description": FleetColumn(TEXT, "Set by the program"),
        "job_group": FleetColumn(TEXT, "Set by the program", "group"),
        "status": FleetColumn(TEXT, "RUNNING, SUCCEEDED or FAILED"),
        "submitted": FleetColumn(TIME, "When it was submitted", "submission_ms"),
        "duration_ms": FleetColumn(INT, "If it has ended", _between("submission_ms", "completion_ms")),
        "stages": FleetColumn(INT, "How many, with the skipped ones", lambda job: len(job.stage_ids)),
        "tasks": FleetColumn(INT, "How many were started", "tasks.started"),
        "failed_tasks": FleetColumn(INT, "How many", "tasks.failed"),
        "error": FleetColumn(TEXT, "The innermost exception", _cause("error")),
    },
    lambda subject: subject.app.source.scan(jobs.JOBS),
)
STAGES = FleetTable(
    "stages",
    "One row for each attempt of a stage. Metrics are sums over its tasks",
    {
        "stage_id": FleetColumn(INT, "Its number", "id"),
        "stage_attempt": FleetColumn(INT, "From 0", "attempt_id"),
        "job_id": FleetColumn(INT, "The first job that needed it", _first_job),
        "name": FleetColumn(TEXT, "Its call site"),
        "status": FleetColumn(TEXT, "ACTIVE, COMPLETE, FAILED, PENDING or SKIPPED"),
        "submitted": FleetColumn(TIME, "When it was submitted", "submission_ms"),
        "duration_ms": FleetColumn(INT, "From submission, if it has ended", _between("submission_ms", "completion_ms")),
        "partitions": FleetColumn(INT, "How many it had to compute", "num_tasks"),
        "tasks": FleetColumn(INT, "How many were started", "tasks.started"),
        "failed_tasks": FleetColumn(INT, "How many", "tasks.failed"),
        "error": FleetColumn(TEXT, "The innermost exception", _cause("failure_reason")),
        **_metrics(_METRICS, "metrics."),
        "query_id": FleetColumn(INT, "The query of its first job", _first_job, attrgetter("query_of_job")),
    },
    lambda subject: subject.app.source.scan(stages.STAGES),
    stored=True,
)
TASKS = FleetTable(
    "tasks",
    "One row for each attempt of a task. It also has Spark's other task metrics, which DESCRIBE lists",
    {
        "stage_id": FleetColumn(INT, "Its stage"),
        "stage_attempt": FleetColumn(INT, "Its stage's attempt"),
        "task_id": FleetColumn(INT, "Unique in the application"),
        "partition_id": FleetColumn(INT, "The partition that it computed, which Spark logs from 3.3 on"),
        "task_attempt": FleetColumn(INT, "From 0", "attempt"),
        "speculative": FleetColumn(BOOL, "Whether it is a copy of a slow task"),
        "executor_id": FleetColumn(TEXT, "Where it ran"),
        "host": FleetColumn(TEXT, "Where it ran"),
        "status": FleetColumn(TEXT, "SUCCESS, FAILED, KILLED, RUNNING or GET RESULT"),
        "locality": FleetColumn(TEXT, "Such as NODE_LOCAL"),
        "reason": FleetColumn(TEXT, "Spark's name for its kind of end, such as FetchFailed"),
        "error": FleetColumn(TEXT, "The innermost exception"),
        "launched": FleetColumn(TIME, "When it was launched", "launch_ms"),
        "duration_ms": FleetColumn(INT, "From launch to end"),
        "scheduler_delay_ms": FleetColumn(INT, "The part of that which no metric explains"),
        **_metrics((*_METRICS, *TASK_METRICS)),
    },
)
EXECUTORS = FleetTable(
    "executors",
    "One row for each executor, and one for the driver",
    {
        "executor_id": FleetColumn(TEXT, "Its id, or driver", "id"),
        "host": FleetColumn(TEXT, "Where it ran", "host_name"),
        "cores": FleetColumn(INT, "How many"),
        "added": FleetColumn(TIME, "When it came", "add_ms"),
        "removed": FleetColumn(TIME, "When it went, if before the end", "remove_ms"),
        "remove_reason": FleetColumn(TEXT, "Why it went"),
        "tasks": FleetColumn(INT, "How many were started", "tasks.started"),
        "failed_tasks": FleetColumn(INT, "How many", "tasks.failed"),
        "task_ms": FleetColumn(INT, "The durations of its tasks"),
        "peak_heap_bytes": FleetColumn(
            INT, "If Spark logged it", lambda executor: executor.peaks[0] if executor.peaks else None
        ),
        **_metrics(("gc_ms", "input_bytes", "shuffle_read_bytes", "shuffle_write_bytes"), "metrics."),
    },
    lambda subject: subject.app.executors(),
)
QUERIES = FleetTable(
    "queries",
    "One row for each SQL execution",
    {
        "query_id": FleetColumn(INT, "Its number", "id"),
        "root_id": FleetColumn(INT, "The query that it is a part of, or itself"),
        "description": FleetColumn(TEXT, "Its text or call site"),
        "status": FleetColumn(TEXT, "RUNNING, COMPLETED or FAILED"),
        "submitted": FleetColumn(TIME, "When it was submitted", "submission_ms"),
        "duration_ms": FleetColumn(INT, "If it has ended", _between("submission_ms", "completion_ms")),
        "jobs": FleetColumn(INT, "How many", lambda execution: len(execution.jobs)),
        "error": FleetColumn(TEXT, "The innermost exception", _cause("error")),
    },
    lambda subject: subject.app.source.scan(sql.EXECUTIONS),
    stored=True,
)
FINDINGS = FleetTable(
    "findings",
    "One row for each finding of `uimeta diagnose`",
    {
        "kind": FleetColumn(TEXT, "Such as skew or idle-executors"),
        "stage_id": FleetColumn(INT, "Where it cost most", "stage"),
        "query_id": FleetColumn(INT, "That stage's query", "execution"),
        "host": FleetColumn(TEXT, "For bad-host"),
        "saving_seconds": FleetColumn(FLOAT, "Run time that a fix would save"),
        "saving_core_hours": FleetColumn(FLOAT, "Core-hours that a fix would save"),
        "saving_gib_hours": FleetColumn(FLOAT, "Memory that a fix would free"),
        "title": FleetColumn(TEXT, "What was found"),
        "evidence": FleetColumn(TEXT, "What shows it"),
        "change": FleetColumn(TEXT, "What to change"),
    },
    attrgetter("findings"),
    stored=True,
)
ERRORS = FleetTable(
    "errors",
    "One row for each group of like errors in an attempt, and one for a reported cause that its log lacks",
    {
        "message": FleetColumn(TEXT, "The innermost exception of the first of them"),
        "pattern": FleetColumn(
            TEXT, "The same with * for numbers, paths and quoted values", lambda group: error_signature(group.message)
        ),
        "occurrences": FleetColumn(INT, "How many", "count"),
        "first_seen": FleetColumn(TIME, "When the first came", "first_ms"),
        "symptom": FleetColumn(BOOL, "Whether it only follows from another error"),
    },
    lambda subject: explain_errors(subject.app)[1],
    stored=True,
)
HOSTS = FleetTable(
    "hosts",
    "One row for each host on which an attempt ran tasks",
    {
        "host": FleetColumn(TEXT, "Its name"),
        "tasks": FleetColumn(INT, "How many were started"),
        "failed_tasks": FleetColumn(INT, "How many"),
        "task_ms": FleetColumn(INT, "Their durations"),
        "blamed": FleetColumn(BOOL, "Whether diagnosis found it to be a bad host"),
    },
    _hosts,
    stored=True,
)
SETTINGS = FleetTable(
    "settings",
    "One row for each Spark property that an attempt started with, and one for each other value that a query had",
    {
        "key": FleetColumn(TEXT, "Its name"),
        "value": FleetColumn(TEXT, "As it was written, with secrets redacted"),
        "query_id": FleetColumn(INT, "The first query that had it, if the program set it in its session"),
    },
    _settings,
    stored=True,
)
OPERATORS = FleetTable(
    "operators",
    "One row for each operator in the last plan of each query",
    {
        "query_id": FleetColumn(INT, "Its query"),
        "operator_id": FleetColumn(INT, "Its place in the plan"),
        "name": FleetColumn(TEXT, "Such as SortMergeJoin"),
        "role": FleetColumn(TEXT, "What it does in any engine, such as scan, write, join, exchange or python"),
        "own_time_ms": FleetColumn(FLOAT, "Its time, summed over tasks. A WholeStageCodegen's includes its members'"),
        "rows": FleetColumn(INT, "How many it gave or wrote"),
        "bytes": FleetColumn(INT, "What it read, wrote, shuffled or broadcast"),
    },
    attrgetter("operators"),
    stored=True,
)
DATASETS = FleetTable(
    "datasets",
    "One row for each table or path that an attempt's queries read, and one for each that they wrote",
    {
        "name": FleetColumn(TEXT, "The table, without `spark_catalog.`, or else the path"),
        "direction": FleetColumn(TEXT, "read or write"),
        "path": FleetColumn(TEXT, "Its first path. It ends in three dots where the log has only its start"),
        "format": FleetColumn(TEXT, "Such as parquet, delta or jdbc"),
        "query_id": FleetColumn(INT, "The first query that used it"),
        "queries": FleetColumn(INT, "How many did"),
        **{
            name: FleetColumn(INT, "The sum over them, if Spark counted it")
            for name in ("rows", "bytes", "files", "partitions")
        },
    },
    lambda subject: dataset_rows(subject.operators),
    stored=True,
)
# Users do not see this one. It completes `applications` for rows of the catalog that are older than costs.
FACTS = FleetTable(
    "facts",
    "One row for each attempt",
    {
        "core_ms_held": FleetColumn(INT, "", "totals.core_ms_held"),
        "memory_mib_ms_held": FleetColumn(INT, "", "totals.memory_mib_ms_held"),
        "driver_core_ms_held": FleetColumn(INT, "", "totals.driver_core_ms_held"),
        "settings_hash": FleetColumn(INT, ""),
    },
    lambda subject: [_Facts(complete_totals(subject.app.snapshot), settings_hash(subject.app.spark_properties))],
    stored=True,
)

_FOR_USERS = (APPLICATIONS, JOBS, STAGES, TASKS, EXECUTORS, QUERIES, FINDINGS, ERRORS, HOSTS)
TABLES = {table.name: table for table in (*_FOR_USERS, SETTINGS, OPERATORS, DATASETS)}
STORED = [table for table in (*TABLES.values(), FACTS) if table.stored]


def reference(only: str | None = None) -> str:
    """The tables and their columns, or one table's, in Markdown."""

    def section(title: str, meaning: str, columns: Mapping[str, FleetColumn]) -> str:
        rows = (
            f"| `{name}` | {column.type} | {column.meaning} |" for name, column in columns.items() if column.meaning
        )
        return "\n".join([f"### {title}\n\n{meaning}.\n", "| Column | Type | Meaning |", "|---|---|---|", *rows])

    sections = [section("Every table", "These come first, and times are in UTC", ATTEMPT_COLUMNS)]
    sections += [
        section(table.name, table.meaning, table.columns) for table in TABLES.values() if only in (None, table.name)
    ]
    return "\n\n".join(sections)
