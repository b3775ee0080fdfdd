"""One attempt of an application, as its snapshot tells it."""

import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from uimeta.model.application import Attempt, Outcome
from uimeta.model.environment import DAMAGE, ENVIRONMENT, RESOURCE_PROFILES, Damage, Environment, ResourceProfile
from uimeta.model.executors import EXECUTORS, PROCESSES, Executor, Process
from uimeta.model.job_identity import JobIdentity
from uimeta.model.jobs import JOB_PROPERTIES, JOBS, Job
from uimeta.model.kinds import Chunks, Row, Rows, Source
from uimeta.model.spark_properties import spark_properties
from uimeta.model.sql import EXECUTIONS, METRIC_VALUES, PLANS, Execution, MetricValue, Plan
from uimeta.model.stages import (
    ATTEMPTS_PER_STAGE,
    LINEAGE,
    STAGE_EXECUTORS,
    STAGES,
    Rdd,
    Stage,
    StageExecutor,
    stage_key,
)
from uimeta.model.storage import CACHED_RDDS, CachedRdd
from uimeta.model.stray_times import STRAY_TIMES
from uimeta.model.tasks import RUNNING_TASKS, TASKS
from uimeta.settings import Settings
from uimeta.snapshot import RecordCache, Snapshot
from uimeta.snapshot.entry import CatalogEntry
from uimeta.views.credible_times import CredibleSource, with_credible_times
from uimeta.views.log_links import log_links
from uimeta.views.redacted import RedactedSource, redacted, redacted_attempt, redaction_problems, redactor_for
from uimeta.views.tasks import Tasks

T = TypeVar("T")

# A running application whose log has not grown for this long reads as silent.
SILENT_AFTER_MS = 10 * 60 * 1000
# This executor stands for the storage that takes over the blocks of a decommissioned one.
_FALLBACK_STORAGE = "fallback"
_MAX_STAGE_ID = 2**42


def silent_before_ms() -> int:
    return time.time_ns() // 1_000_000 - SILENT_AFTER_MS


def _key_of(stage_id: int, attempt_id: int) -> int:
    """Return the key of a stage attempt. Ids that no stage can have must not stand for another's key."""
    return stage_key(stage_id, attempt_id) if stage_id < _MAX_STAGE_ID and attempt_id < ATTEMPTS_PER_STAGE else -(2**62)


class PlanText(Row):
    """The first field of a `Plan`. Reading a plan as this skips the rest without decoding it."""

    text: str = ""


PLAN_TEXTS = Rows(PLANS.name, PlanText)


class Application:
    """One attempt, as its snapshot has it.

    Lists come in the order of their ids. All values are shared with other readers: never change them.
    """

    def __init__(self, snapshot: Snapshot, settings: Settings, cache: RecordCache, *, as_logged: bool = False) -> None:
        self.snapshot = snapshot
        self.header = snapshot.header
        self.settings = settings
        self.attempt: Attempt = snapshot.attempt
        self._strays = snapshot.get(STRAY_TIMES) if snapshot.has(STRAY_TIMES) and not as_logged else None
        self.unredacted: Source = CredibleSource(snapshot, self._strays) if self._strays else snapshot
        self.source: Source = self.unredacted
        if self._strays:
            end_ms = self._strays.ending(self.attempt.end_ms)
            totals = self.attempt.totals and replace(self.attempt.totals, start_error_ms=0)
            self.attempt = replace(self.attempt, start_ms=self._strays.start_ms, end_ms=end_ms, totals=totals)
        self._redactor = redactor_for([self.header.attempt.redaction], settings.redaction_patterns)
        if self._redactor:
            self.source = RedactedSource(self.unredacted, self._redactor)
        # A reported outcome may have been written under other rules than the snapshot.
        if redactor := redactor_for([self.attempt.redaction], settings.redaction_patterns):
            self.attempt = redacted_attempt(self.attempt, redactor)
        self._cache = cache
        # It tells this state of the attempt from every other in the caches.
        self.version: Hashable = (
            settings.snapshots,
            settings.tenant,
            self.attempt.app_id,
            self.attempt.attempt_id,
            snapshot.sequence,
            self.header.written_ms,
            *(stored.entry.path for stored in snapshot.reports),
            as_logged,
        )

    @property
    def as_logged(self) -> "Application":
        """The application with its stray timestamps left in, as Spark's REST API shows it."""
        return Application(self.snapshot, self.settings, self._cache, as_logged=True) if self._strays else self

    def remember(self, key: Hashable, compute: Callable[[], T], size_of: Callable[[T], int]) -> T:
        """Compute a value once for this state of the attempt, for as long as the cache has room for it."""
        value: T | None = self._cache.get((self.version, key))
        if value is None:
            value = compute()
            self._cache.put((self.version, key), value, size_of(value))
        return value

    def has(self, kind: Rows[Any] | Chunks) -> bool:
        """Return whether the snapshot has records of a kind.

        The manifest tells, so it costs no request to the store.
        """
        return self.snapshot.has(kind)

    def each_of(self, kind: Rows[T], keys: Sequence[int]) -> Iterator[T | None]:
        """Return what `source.get` gives for each of these ascending keys, in one pass."""
        if not keys:
            return
        items = self.snapshot.items(kind, keys[0], keys[-1])
        at, row = keys[0] - 1, None
        for key in keys:
            while at < key:
                at, row = next(items, (keys[-1] + 1, None))
            yield None if at != key else self._shown(row)

    def newest_first(self, kind: Rows[T], first: int | None = None, last: int | None = None) -> Iterator[T]:
        """Return the rows of a kind from the newest on. They are read only as far back as the caller goes."""
        rows = self.snapshot.scan(kind, first, last, reverse=True)
        return map(self._shown, rows) if self._redactor or self._strays else rows

    def _shown(self, row: T) -> T:
        """A row of the snapshot as `source` would give it."""
        row = with_credible_times(row, self._strays) if self._strays else row
        return redacted(row, self._redactor) if self._redactor else row

    @cached_property
    def redaction_problems(self) -> list[str]:
        """A sentence for each pattern that could not be run, and so masked everything that it applies to."""
        return redaction_problems(self.snapshot)

    @cached_property
    def outcome(self) -> Outcome:
        """The attempt's outcome at the time when it was first asked for."""
        return CatalogEntry.from_snapshot(self.snapshot).outcome(silent_before_ms())

    @cached_property
    def job_identity(self) -> JobIdentity:
        """The job of which this is a run."""
        attempt, job_keys = self.attempt, self.settings.job_keys
        # The summary has the keys unless they were configured after it was written.
        is_indexed = all(key in attempt.properties for key in job_keys)
        properties = attempt.properties if is_indexed else attempt.properties | self.spark_properties
        return JobIdentity.of(attempt.user, attempt.name, properties, job_keys)

    @property
    def reported_cause(self) -> str | None:
        """The cause of its failure that a report or a cluster manager gave, if one did."""
        cause = self.snapshot.attempt.cause
        return (
            self.attempt.cause
            if cause and any(cause == found.report.cause for found in self.snapshot.reports)
            else None
        )

    @property
    def end_ms(self) -> int:
        """The end, or else the latest moment that is known. Unfinished things last until then."""
        return self.attempt.end_ms if self.attempt.completed else self.attempt.last_event_ms

    def elapsed_ms(self, start_ms: int | None, end_ms: int | None) -> int | None:
        """Return how long something lasted or has lasted so far, or None if it never started."""
        return max((end_ms or self.end_ms) - start_ms, 0) if start_ms else None

    def damage(self) -> Damage:
        return self.source.get(DAMAGE) or Damage()

    def environment(self) -> Environment:
        """Return the attempt's settings. They are shared between readers: never change them."""
        return self.remember(ENVIRONMENT, lambda: self.source.get(ENVIRONMENT) or Environment(), _size_of_environment)

    @cached_property
    def spark_properties(self) -> dict[str, str]:
        """The part of the environment that most readers want, which is far quicker to read than all of it."""
        return spark_properties(self.source)

    def resource_profiles(self) -> list[ResourceProfile]:
        return list(self.source.scan(RESOURCE_PROFILES))

    def jobs(self) -> list[Job]:
        return list(self.source.scan(JOBS))

    def job(self, job_id: int) -> Job | None:
        return self.source.get(JOBS, job_id)

    def job_properties(self, job_id: int) -> dict[str, str]:
        """Return the properties of a job that differ from the environment's."""
        return self.source.get(JOB_PROPERTIES, job_id) or {}

    def stages(self) -> list[Stage]:
        return list(self.source.scan(STAGES))

    def stage_attempts(self, stage_id: int) -> list[Stage]:
        if stage_id >= _MAX_STAGE_ID:
            return []
        return list(self.source.scan(STAGES, stage_key(stage_id, 0), stage_key(stage_id + 1, 0) - 1))

    def stage(self, stage_id: int, attempt_id: int) -> Stage | None:
        return self.source.get(STAGES, _key_of(stage_id, attempt_id))

    def stage_executors(self, stage: Stage) -> dict[str, StageExecutor]:
        return self.source.get(STAGE_EXECUTORS, stage.key) or {}

    def lineage(self, stage_id: int) -> list[Rdd]:
        return self.source.get(LINEAGE, stage_id) or []

    def tasks(self, stage_id: int, attempt_id: int, running_until_ms: int | None = None) -> Tasks:
        return self._tasks(_key_of(stage_id, attempt_id), running_until_ms)

    def all_tasks(self) -> Tasks:
        """Return the tasks of every stage. The column `key` tells the stage attempt of each."""
        return self._tasks(None, None)

    def executors(self) -> list[Executor]:
        """Return the executors in the order in which they were added."""
        return [executor for executor in self.source.scan(EXECUTORS) if executor.id != _FALLBACK_STORAGE]

    def processes(self) -> list[Process]:
        return sorted(self.source.get(PROCESSES) or [], key=lambda process: process.id)

    def log_links(self, executor: Executor) -> dict[str, str]:
        template = self.settings.log_url
        if not template or not (self.attempt.completed or self.settings.log_url_for_incomplete):
            return executor.logs
        return log_links(template, executor, self.attempt, self.spark_properties, self.end_ms)

    def executor_logs(self) -> dict[str, dict[str, str]]:
        """The log links of each executor, by its id."""
        return self.remember(
            "executor_logs",
            lambda: {executor.id: self.log_links(executor) for executor in self.executors()},
            lambda logs: 1000 * len(logs),
        )

    def cached_rdds(self) -> list[CachedRdd]:
        return list(self.source.scan(CACHED_RDDS))

    def cached_rdd(self, rdd_id: int) -> CachedRdd | None:
        return self.source.get(CACHED_RDDS, rdd_id)

    def executions(self, page: slice = slice(None)) -> list[Execution]:
        return list(islice(self.source.scan(EXECUTIONS), page.start, page.stop))

    def execution(self, execution_id: int) -> Execution | None:
        return self.source.get(EXECUTIONS, execution_id)

    def execution_ms(self, execution: Execution) -> int:
        return (execution.completion_ms or max(self.end_ms, execution.submission_ms)) - execution.submission_ms

    def known_execution_ms(self, execution: Execution) -> int | None:
        """Return how long a query ran, or None if the log lacks its start."""
        return self.execution_ms(execution) if execution.submission_ms >= 0 else None

    def plan(self, execution_id: int) -> Plan:
        return self.source.get(PLANS, execution_id) or Plan()

    def plan_text(self, execution_id: int) -> str:
        return (self.source.get(PLAN_TEXTS, execution_id) or PlanText()).text

    def metric_values(self, execution_id: int) -> dict[int, MetricValue]:
        return self.source.get(METRIC_VALUES, execution_id) or {}

    def _tasks(self, key: int | None, running_until_ms: int | None) -> Tasks:
        until_ms = running_until_ms if running_until_ms and self.has(RUNNING_TASKS) else self.end_ms

        def load() -> Tasks:
            running = [task for tasks in self.source.scan(RUNNING_TASKS, key, key) for task in tasks]
            return Tasks.of(self.source.table(TASKS, key), running, until_ms)

        return self.remember(("tasks", key, until_ms), load, lambda tasks: tasks.table.nbytes)


def _size_of_environment(environment: Environment) -> int:
    # Texts in Python take about three times the room of their encoding.
    return 3 * len(msgspec.msgpack.encode(environment))
