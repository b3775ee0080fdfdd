"""The rows that come from an attempt's query plans: its operators, and the tables and paths that they use."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from sys import intern
from typing import NamedTuple

from msgspec import Struct

from uimeta.views.application import Application
from uimeta.views.plans import MetricMeaning, OperatorRole, PlanOperator, operators_of_all
from uimeta.views.plans.descriptions import created_table

_BYTES = (MetricMeaning.BYTES_READ, MetricMeaning.BYTES_WRITTEN, MetricMeaning.SHUFFLE_BYTES, MetricMeaning.DATA_BYTES)
_USING_DATASETS = (OperatorRole.SCAN, OperatorRole.WRITE)
_FILES = (MetricMeaning.FILES_READ, MetricMeaning.FILES_WRITTEN)
_PARTITIONS = (MetricMeaning.PARTITIONS_READ, MetricMeaning.PARTITIONS_WRITTEN)
# Spark 3.4 began to write this before the names of the session's own tables.
_DEFAULT_CATALOG = "spark_catalog."


class DatasetUse(NamedTuple):
    """What one scan or write moved."""

    name: str
    direction: str
    path: str | None
    format: str | None
    files: int | None
    partitions: int | None


class OperatorRow(Struct, gc=False):
    """A long stream has millions, which Python's collector need not look through."""

    query_id: int
    operator_id: int
    name: str
    role: str
    own_time_ms: float | None
    rows: int | None
    bytes: int | None
    use: DatasetUse | None


@dataclass
class DatasetRow:
    """The sums over all of an attempt's scans, or writes, of one table or path."""

    name: str
    direction: str
    query_id: int
    path: str | None = None
    format: str | None = None
    queries: int = 0
    rows: int | None = None
    bytes: int | None = None
    files: int | None = None
    partitions: int | None = None


def dataset_name(text: str) -> str:
    """Return the name of a table or a path in the one form that all versions of Spark share."""
    return text.replace("`", "").removeprefix(_DEFAULT_CATALOG).rstrip("/") or text


def operator_rows(app: Application) -> Iterator[OperatorRow]:
    # The keys are root queries. One that creates a table leaves the writing to a query that knows only a path.
    created: dict[int, str | None] = {}
    for execution, plan in operators_of_all(app):
        for operator in plan:
            if "TableAsSelect" in operator.name:
                created[execution.root_id] = created_table(app.plan_text(execution.id))
            rows = _amount(operator, MetricMeaning.ROWS_WRITTEN) if operator.rows is None else operator.rows
            size_bytes = _amount(operator, *_BYTES)
            use = _use(operator, created.get(execution.root_id)) if operator.role in _USING_DATASETS else None
            # Millions of rows share a few names.
            name, role = intern(operator.name), operator.role.value
            yield OperatorRow(execution.id, operator.id, name, role, operator.time_ms, rows, size_bytes, use)


def dataset_rows(rows: Iterable[OperatorRow]) -> list[DatasetRow]:
    datasets: dict[tuple[str, str], DatasetRow] = {}
    last_query: dict[tuple[str, str], int] = {}
    for row in rows:
        if use := row.use:
            key = use.name, use.direction
            dataset = datasets.setdefault(key, DatasetRow(*key, row.query_id))
            dataset.path, dataset.format = dataset.path or use.path, dataset.format or use.format
            dataset.queries += last_query.get(key) != row.query_id
            last_query[key] = row.query_id
            amounts = {"rows": row.rows, "bytes": row.bytes, "files": use.files, "partitions": use.partitions}
            for name, amount in amounts.items():
                if amount is not None:
                    setattr(dataset, name, min((getattr(dataset, name) or 0) + max(amount, 0), 2**63 - 1))
    return list(datasets.values())


def _amount(operator: PlanOperator, *meanings: MetricMeaning) -> int | None:
    return metric.amount if operator.metrics and (metric := operator.metric(*meanings)) else None


def _use(operator: PlanOperator, table_being_created: str | None) -> DatasetUse | None:
    if not (relation := operator.relation):
        return None
    is_write = operator.role is OperatorRole.WRITE
    if not (name := relation.table or (is_write and table_being_created) or relation.path):
        return None
    name = dataset_name(name)
    direction = "write" if is_write else "read"
    return DatasetUse(
        name, direction, relation.path, relation.format, _amount(operator, *_FILES), _amount(operator, *_PARTITIONS)
    )
