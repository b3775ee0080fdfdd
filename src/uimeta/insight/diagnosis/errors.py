"""Groups an application's errors, and traces its failure back to the first real cause."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from uimeta.insight.diagnosis.remedies import error_remedy
from uimeta.insight.diagnosis.reporting import MAX_LISTED
from uimeta.insight.diagnosis.result import ErrorGroup
from uimeta.insight.user_code import line_of_error, line_of_stage
from uimeta.model.application import Outcome
from uimeta.model.error_signature import error_signature
from uimeta.model.executors import Executor
from uimeta.model.failures import (
    ending_task,
    executor_loss,
    follows_a_loss,
    is_cancellation,
    is_out_of_memory,
    root_cause,
)
from uimeta.model.stages import ATTEMPTS_PER_STAGE
from uimeta.model.streaming import QUERY_RUNS
from uimeta.text import shorten
from uimeta.views import links
from uimeta.views.application import Application
from uimeta.views.settings import EffectiveSettings
from uimeta.views.summaries.lists import is_sub
from uimeta.views.summaries.work_index import work_index

MAX_GROUPS = 20
_MAX_DETAIL_LENGTH = 8000
# The driver can learn that an executor has died after the job that needed it has failed.
LATE_NEWS_MS = 10_000
_NO_FAULT = ("Success", "", "TaskKilled", "TaskCommitDenied", "Resubmitted")
_CLASS = re.compile(r"^(?:[\w$]+\.)+[\w$]+: ")
# A retry runs into these errors when an earlier attempt has left its output behind.
_LEFTOVER = re.compile(
    r"FileAlreadyExists|FileExistsError|AlreadyBeingCreated|already exists|[Dd]uplicate (?:key|entry)"
)


@dataclass(eq=False)
class _Error:
    """One text that Spark reported, however often in one stage attempt."""

    text: str
    link: str
    first_ms: int
    last_ms: int
    count: int = 1
    # The job or query that it ended began at this time.
    since_ms: int = 0
    # This is all that Spark said of a lost executor.
    loss_reason: str | None = None
    ended_work: bool = False
    stages: set[int] = field(default_factory=set)
    executors: set[str] = field(default_factory=set)
    hosts: set[str] = field(default_factory=set)

    @property
    def is_loss(self) -> bool:
        return self.loss_reason is not None

    @cached_property
    def cause(self) -> str:
        return root_cause(self.text)

    @cached_property
    def message(self) -> str:
        cause = self.cause
        return f"FetchFailed: {cause}" if self.text.startswith("FetchFailed") and "FetchFailed" not in cause else cause

    @cached_property
    def is_symptom(self) -> bool:
        return not self.is_loss and follows_a_loss(self.text)

    @cached_property
    def signature(self) -> str:
        return "FetchFailed" if self.is_symptom and "FetchFailed" in self.text else error_signature(self.message)


def explain_errors(
    app: Application, max_detail_length: int = _MAX_DETAIL_LENGTH
) -> tuple[str | None, list[ErrorGroup]]:
    """Return the cause of a failure, and the groups of errors: the cause's, then others by time, then symptoms."""
    inner = sorted([*_task_errors(app), *_losses(app)], key=lambda error: error.first_ms)
    endings = sorted(_endings(app), key=lambda error: (error.first_ms, error.is_symptom))
    origins = _origins(endings, inner)
    for failure in endings:
        (origins[failure] or failure).ended_work = True
    own = {ending.signature: ending for ending in reversed(endings) if not origins[ending]}

    cause = None
    if ending := _fatal(app, endings):
        last = origins[ending] or ending
        cause = _trace(last, ending, inner)
        last.is_symptom |= cause is not last
        if ending.signature in own:
            own[ending.signature] = ending
    _count_repeats(own, [failure for failure in endings if not origins[failure]])
    grouped = defaultdict(list)
    for error in sorted(
        [*inner, *own.values()], key=lambda error: (error is not cause, error.is_symptom, error.first_ms)
    ):
        grouped[error.signature].append(error)
    # Errors that retries got past must not crowd out those that ended a job.
    foremost = sorted(grouped.values(), key=lambda errors: not any(e.ended_work or e is cause for e in errors))
    shown = {errors[0] for errors in foremost[:MAX_GROUPS]}
    groups = [
        _group(app, errors, errors[0] is cause, max_detail_length) for errors in grouped.values() if errors[0] in shown
    ]
    return cause.message if cause else app.attempt.cause, groups


def _origins(endings: list[_Error], inner: list[_Error]) -> dict[_Error, _Error | None]:
    """Return the task's error that each ending repeats, often without the class and the causes."""
    by_words = defaultdict(list)
    for error in inner:
        for words in [] if error.is_loss else _wordings(error):
            by_words[words].append(error)

    def origin(ending: _Error) -> _Error | None:
        alike = next((by_words[words] for words in _wordings(ending) if words in by_words), [])
        before = bisect_right(alike, ending.first_ms, key=lambda error: error.first_ms)
        named = ending_task(ending.text)
        latest_first = (alike[position] for position in reversed(range(before)))
        return next((e for e in latest_first if not named or named.stage_id in e.stages), alike[0] if alike else None)

    return {ending: origin(ending) for ending in endings}


def _count_repeats(by_signature: dict[str, _Error], endings: list[_Error]) -> None:
    """Give each error the number of times that it ended work. A job and its query report one failure twice."""
    reports: Counter[tuple[str, str]] = Counter()
    for ending in endings:
        reports[ending.signature, links.subject_of(ending.link)] += ending.count
    for (signature, _), count in reports.items():
        by_signature[signature].count = max(by_signature[signature].count, count, 1)


def _fatal(app: Application, endings: list[_Error]) -> _Error | None:
    """Return the first failure after which the program started nothing new."""
    if app.outcome not in (Outcome.FAILED, Outcome.SILENT):
        return None
    jobs, queries = (index := work_index(app)).jobs, index.executions
    starts_ms = (
        jobs["submission_ms"][jobs["owner_id"] < 0],
        queries["submission_ms"][queries["owner_id"] == queries["id"]],
    )
    last_start_ms = np.concatenate(starts_ms).max(initial=0)
    unhandled = (ending for ending in endings if ending.first_ms >= last_start_ms)
    named = (ending for ending in reversed(endings) if ending.message == app.attempt.cause)
    return next(unhandled, None) or next(named, None)


def _trace(last: _Error, ending: _Error, inner: list[_Error]) -> _Error:
    during = [e for e in inner if e.last_ms >= ending.since_ms and e.first_ms <= ending.last_ms + LATE_NEWS_MS]
    if _LEFTOVER.search(last.message):
        earlier = (e for e in during if e.stages & last.stages and e.first_ms < last.first_ms)
        last = next((error for error in earlier if not _LEFTOVER.search(error.message)), last)
    if not last.is_symptom:
        return last
    real = [error for error in during if not error.is_symptom]
    # An executor that ran out of heap may have said so in a task before it died.
    suspects = (
        (error for error in real if "java.lang.OutOfMemoryError" in error.message),
        (error for error in real if error.is_loss and is_out_of_memory(error.text)),
        (error for error in real if error.is_loss),
        (error for error in real if "No space left on device" in error.message),
    )
    return next((error for errors in suspects for error in errors), last)


def _wordings(error: _Error) -> list[str]:
    return [_CLASS.sub("", line) for line in (error.cause, error.text.strip().partition("\n")[0])]


def _group(app: Application, errors: list[_Error], is_cause: bool, max_detail_length: int) -> ErrorGroup:
    first = errors[0] if is_cause else next((error for error in errors if error.ended_work), errors[0])
    stage = next((stage for stage_id in sorted(first.stages)[:1] for stage in app.stage_attempts(stage_id)), None)
    remedy = None
    if is_cause or not first.is_symptom:
        # An error that no task reported, and that does not name one, was thrown in the driver.
        in_driver = not (first.stages or first.is_loss or "stage failure" in first.text)
        text = f"{first.text} {first.loss_reason}" if first.is_loss else first.text
        remedy = error_remedy(text, EffectiveSettings.of(app, stage), in_driver=in_driver)
    return ErrorGroup(
        message=first.message,
        detail=shorten(first.text, max_detail_length),
        count=sum(error.count for error in errors),
        first_ms=min(error.first_ms for error in errors),
        symptom=not is_cause and any(error.is_symptom for error in errors),
        stages=sorted({stage_id for error in errors for stage_id in error.stages})[:MAX_LISTED],
        executors=_listed(error.executors for error in errors),
        hosts=_listed(error.hosts for error in errors),
        change=remedy.sentence if remedy else None,
        settings=remedy.settings if remedy else {},
        changes=remedy.changes if remedy else (),
        link=first.link,
        code=line_of_error(first.text) or (line_of_stage(stage) if stage else None),
        ended_work=any(error.ended_work for error in errors),
    )


def _listed(sets: Iterable[set[str]]) -> list[str]:
    return sorted({name for names in sets for name in names}, key=lambda name: (len(name), name))[:MAX_LISTED]


def _task_errors(app: Application) -> Iterator[_Error]:
    if (totals := app.attempt.totals) and not totals.failed_tasks and not app.attempt.partial:
        return
    tasks = app.all_tasks()
    failed = tasks.where("reason", lambda reason: reason not in _NO_FAULT)
    if not failed.any():
        return
    labels, finish_ms = tasks.table.labels, tasks["finish_ms"]
    rows = np.flatnonzero(failed)
    rows = rows[np.argsort(finish_ms[rows], kind="stable")]
    columns = [
        finish_ms[rows].tolist(),
        *(tasks[name][rows].tolist() for name in ("error", "key", "executor_id", "host", "task_id")),
    ]
    errors: dict[tuple[int, int], _Error] = {}
    for time_ms, code, key, executor, host, task_id in zip(*columns, strict=True):
        stage_id, attempt_id = divmod(key, ATTEMPTS_PER_STAGE)
        if (code, key) not in errors:
            text = labels["error"][code] or "Spark gave no reason"
            errors[code, key] = _Error(text, links.task(stage_id, attempt_id, task_id), time_ms, time_ms, count=0)
        error = errors[code, key]
        error.count, error.last_ms = error.count + 1, time_ms
        error.stages.add(stage_id)
        error.executors.add(labels["executor_id"][executor])
        error.hosts.add(labels["host"][host])
    yield from errors.values()


def lost_executors(app: Application) -> Iterator[tuple[str, Executor]]:
    """Yield each executor that was lost while there was work left, with a line on what happened to it.

    Cluster managers kill the executors of an application that is ending, and report that as they report a crash.
    """
    removed = [executor for executor in app.executors() if executor.remove_ms]
    if not removed:
        return
    jobs = work_index(app).jobs
    ends_ms = np.where(jobs["completion_ms"], jobs["completion_ms"] + LATE_NEWS_MS * (jobs["has_error"] > 0), np.inf)
    # Where a run failed without a failed job, its executors are all that can tell why.
    is_unexplained = app.outcome is Outcome.FAILED and not jobs["has_error"].any()
    work_end_ms = ends_ms.max() if len(jobs) and not is_unexplained else np.inf
    for executor in removed:
        is_early = (executor.remove_ms or 0) <= work_end_ms
        if is_early and (loss := executor_loss(executor.id, executor.remove_reason)):
            yield loss, executor


def _losses(app: Application) -> Iterator[_Error]:
    for loss, executor in lost_executors(app):
        time_ms, hosts = executor.remove_ms or 0, {executor.host} if executor.host else set()
        link, reason = links.executor(executor.id), executor.remove_reason
        yield _Error(loss, link, time_ms, time_ms, loss_reason=reason, executors={executor.id}, hosts=hosts)


def _endings(app: Application) -> Iterator[_Error]:
    """Yield the errors with which jobs, queries and streams ended."""
    index = work_index(app)
    jobs = map(index.job, index.jobs["id"][index.jobs["has_error"] > 0])
    queries = map(index.execution, index.executions["id"][index.executions["has_error"] > 0])
    ended = [
        *((job.error, links.job(job.id), job.submission_ms, job.completion_ms, 1) for job in jobs),
        *((e.error, links.execution(e.id), e.submission_ms, e.completion_ms, int(not is_sub(e))) for e in queries),
        *((run.error, links.stream(run.run_id), run.start_ms, run.end_ms, 1) for run in app.source.scan(QUERY_RUNS)),
    ]
    for text, link, start_ms, end_ms, count in ended:
        if text and not is_cancellation(text):
            yield _Error(text, link, end_ms or app.end_ms, end_ms or app.end_ms, count, since_ms=start_ms or 0)
