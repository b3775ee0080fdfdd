"""An attempt's stages, jobs and queries as columns of numbers, by which to choose the rows that are worth reading."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from string import hexdigits
from typing import NamedTuple, TypeVar

import numpy as np

from uimeta.columns import Ints, Table
from uimeta.model.jobs import JOBS, Job, JobStatus
from uimeta.model.kinds import Rows, Source
from uimeta.model.sql import EXECUTIONS, Execution, ExecutionStatus
from uimeta.model.stages import STAGES, Stage, StageStatus
from uimeta.model.storage import CACHED_RDDS, UNPERSISTS
from uimeta.views.application import Application
from uimeta.views.summaries.summary import Summary, SummaryInput, SummaryRow, if_many_rows

T = TypeVar("T")

_HEX_DIGITS = hexdigits.encode()


# In these columns, a time that is not known is 0, and an id that there is none of is -1.
class _StageColumns(NamedTuple):
    key: int
    # This is the first job that needed the stage.
    job_id: int
    complete: bool
    num_tasks: int
    started_tasks: int
    completed_indices: int
    submission_ms: int
    completion_ms: int
    # Stages from the same place in the code have the same number.
    site: int
    rdds: int
    has_persisted_rdd: bool
    lists_files: bool
    run_ms: int
    input_bytes: int
    input_records: int
    shuffle_read_records: int
    shuffle_write_records: int


class _WorkColumns(NamedTuple):
    """The columns of a job or of an execution."""

    id: int
    # The owner is a job's execution, or an execution's root.
    owner_id: int
    submission_ms: int
    completion_ms: int
    failed: bool
    has_error: bool
    # Descriptions that differ only in numbers and ids have the same number.
    wording: int


class EncodedWorkIndex(SummaryRow):
    stages: bytes
    jobs: bytes
    executions: bytes


class WorkIndex:
    """The tables of stages, jobs and executions, each in the order of its keys or ids."""

    def __init__(self, source: Source, encoded: EncodedWorkIndex) -> None:
        self._source = source
        self.stages, self.jobs, self.executions = map(Table.decode, (encoded.stages, encoded.jobs, encoded.executions))

    def stage(self, key: int | np.integer) -> Stage:
        return self._row(STAGES, key)

    def job(self, job_id: int | np.integer) -> Job:
        return self._row(JOBS, job_id)

    def execution(self, execution_id: int | np.integer) -> Execution:
        return self._row(EXECUTIONS, execution_id)

    def execution_ids(self, stages: Table) -> Ints:
        return looked_up(stages["job_id"], self.jobs["id"], self.jobs["owner_id"])

    def actions(self, job_ids: Ints) -> Ints:
        """Return the number of each job's action. All jobs of a query and of its sub-queries are one action."""
        return looked_up(job_ids, self.jobs["id"], self._actions)

    @cached_property
    def _actions(self) -> Ints:
        execution_ids = self.jobs["owner_id"]
        root_ids = looked_up(execution_ids, self.executions["id"], self.executions["owner_id"])
        query_ids = np.where(root_ids > 0, root_ids, execution_ids)
        return np.unique(np.where(query_ids >= 0, query_ids, -1 - np.arange(len(query_ids))), return_inverse=True)[1]

    def _row(self, kind: Rows[T], key: int | np.integer) -> T:
        row = self._source.get(kind, int(key))
        assert row is not None
        return row


def rows_of(wanted: Ints, keys: Ints) -> Ints:
    """Return the position of each wanted key among the ascending keys, or -1."""
    rows = keys.searchsorted(wanted)
    return np.where(keys.searchsorted(wanted, "right") > rows, rows, -1)


def looked_up(wanted: Ints, keys: Ints, values: Ints) -> Ints:
    """Return the value of each wanted key, or -1. `keys` must ascend."""
    return np.concatenate([values, [-1]])[rows_of(wanted, keys)]


def _encode(given: SummaryInput, _key: int) -> EncodedWorkIndex:
    source = given.source
    codes: dict[Hashable, int] = {}

    def code(value: Hashable) -> int:
        return codes.setdefault(value, len(codes))

    def work(row: Job | Execution, owner_id: int | None, failed: bool, text: str) -> _WorkColumns:
        times = row.submission_ms or 0, row.completion_ms or 0
        wording = code(text.encode().translate(None, _HEX_DIGITS))
        return _WorkColumns(row.id, -1 if owner_id is None else owner_id, *times, failed, bool(row.error), wording)

    def stages() -> Iterator[_StageColumns]:
        job_ids = set(jobs["id"].tolist())
        persisted = {rdd.id for rdd in source.scan(CACHED_RDDS)} | {event.rdd_id for event in source.scan(UNPERSISTS)}
        for stage in source.scan(STAGES):
            yield _StageColumns(
                stage.key,
                min(job_ids.intersection(stage.job_ids), default=-1),
                stage.status is StageStatus.COMPLETE,
                stage.num_tasks,
                stage.tasks.started,
                stage.completed_indices,
                stage.submission_ms or 0,
                stage.completion_ms or 0,
                code((stage.name, stage.details, len(stage.parent_ids))),
                len(stage.rdd_ids),
                not persisted.isdisjoint(stage.rdd_ids),
                (stage.description or "").startswith("Listing leaf files"),
                stage.metrics.run_ms,
                stage.metrics.input_bytes,
                stage.metrics.input_records,
                stage.metrics.shuffle_read_records,
                stage.metrics.shuffle_write_records,
            )

    jobs = _table(
        _WorkColumns._fields,
        (work(e, e.execution_id, e.status is JobStatus.FAILED, e.description or e.name) for e in source.scan(JOBS)),
    )
    executions = _table(
        _WorkColumns._fields,
        (work(e, e.root_id, e.status is ExecutionStatus.FAILED, e.description or "") for e in source.scan(EXECUTIONS)),
    )
    return EncodedWorkIndex(
        given.events, _table(_StageColumns._fields, stages()).encode(), jobs.encode(), executions.encode()
    )


def _table(names: tuple[str, ...], rows: Iterable[tuple[int, ...]]) -> Table:
    matrix = np.fromiter(rows, np.dtype((np.int64, len(names))))
    return Table(dict(zip(names, matrix.T, strict=True)))


WORK_INDEX = Summary(Rows("outline", EncodedWorkIndex), _encode, if_many_rows, holds_text=False)


def work_index(app: Application) -> WorkIndex:
    return WorkIndex(app.source, WORK_INDEX.of(app))
