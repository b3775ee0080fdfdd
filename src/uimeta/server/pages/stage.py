"""A stage attempt."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from markupsafe import Markup
from starlette.responses import Response

from uimeta.model.error_signature import error_signature
from uimeta.model.metrics import Accumulator
from uimeta.model.stages import STAGES, Stage, StageExecutor
from uimeta.server.pages.executors import logs_column, peak_columns
from uimeta.server.pages.stages import TAB
from uimeta.server.pages.task_table import METRICS, MOVED, SPILLED, task_table
from uimeta.server.ui.cells import task_problems, written_by
from uimeta.server.ui.charts import breakdown, histogram
from uimeta.server.ui.failures import failure_notice
from uimeta.server.ui.formats import DURATION, ID, NUMBER
from uimeta.server.ui.html import expandable, full_text, link
from uimeta.server.ui.page import AttemptPage
from uimeta.server.ui.replies import Reply
from uimeta.server.ui.routing import Pages
from uimeta.server.ui.tables import Column, PageTable
from uimeta.server.ui.work_timelines import MAX_SPANS, PHASE_COLOURS, asked_window, phase_chart, task_timeline
from uimeta.views.activity import PHASES, Window
from uimeta.views.plans import plans_of_stage
from uimeta.views.skipped_stages import ShuffleWriters
from uimeta.views.summaries.stage import StageSummary, stage_summary
from uimeta.views.task_counts import resubmitted_tasks

pages = Pages()

ExecutorRow = tuple[str, StageExecutor]

_MAIN_METRICS = ("duration_ms", "gc_ms", *MOVED, *SPILLED)
_MIN_DISTRIBUTED_TASKS = 5
_ACCUMULATOR_COLUMNS: list[Column[Accumulator]] = [
    Column("ID", lambda accumulator: accumulator.id, ID),
    Column("Name", lambda accumulator: accumulator.name),
    Column(
        "Value",
        lambda accumulator: accumulator.value,
        cell=lambda accumulator: expandable(accumulator.value),
        wide=True,
    ),
]


def _asked_stage(page: AttemptPage) -> tuple[Stage | None, list[Stage]]:
    """Return the attempt that the URL names, or the latest if it names none, and all attempts."""
    stage_id, attempt_id = page.integer("id"), page.integer("attempt", -1)
    attempts = page.app.stage_attempts(stage_id) if stage_id >= 0 else []
    return next((stage for stage in reversed(attempts) if attempt_id in (stage.attempt_id, -1)), None), attempts


@pages.attempt("/stages/stage/", TAB)
def stage(page: AttemptPage) -> Reply | Response:
    stage, attempts = _asked_stage(page)
    if stage is None:
        hint = f"Its latest attempt is number {attempts[-1].attempt_id}." if attempts else ""
        return page.nothing(f"Stage {page.integer('id')}, attempt {page.integer('attempt', 0)}", hint)
    summary = stage_summary(page.app, stage)
    quantiles = [(*METRICS[name][:2], values, name in _MAIN_METRICS) for name, values in summary.quantiles.items()]
    return page.render(
        "stage.html",
        stage=stage,
        attempts=attempts,
        summary=summary,
        failure=failure_notice(page, stage.failure_reason, [stage]),
        causes=[(cause, count, _tasks_like(page, stage, cause)) for cause, count in summary.causes],
        duration_ms=page.app.elapsed_ms(stage.submission_ms, stage.completion_ms),
        task_problems=task_problems(page, stage.tasks, stage.kill_reasons),
        quantiles=quantiles,
        histograms=_histograms(page, stage, summary),
        phases=breakdown(list(zip(PHASES, summary.phase_ms, PHASE_COLOURS, strict=True)), DURATION),
        timeline=_timeline(page, stage, summary, summary.window),
        executors=_executor_table(page, stage),
        accumulators=page.table("accumulator", _ACCUMULATOR_COLUMNS, stage.accumulators, "ID"),
        tasks=task_table(page, stage, summary),
    )


def _tasks_like(page: AttemptPage, stage: Stage, cause: str) -> str:
    return page.urls.tasks(stage.id, stage.attempt_id, "Status=FAILED", f"Error pattern={error_signature(cause)}")


@pages.attempt("/stages/stage/writers/")
def stage_writers(page: AttemptPage) -> Reply:
    """Return which stage wrote a skipped stage's data. That can be any earlier one, so the page does not wait."""
    if (stage := _asked_stage(page)[0]) is None:
        return Reply.of("")
    writers = ShuffleWriters(page.app.source.scan(STAGES, 0, stage.key)).of(stage)
    unknown = "No stage in the log wrote its data, so it was probably still waiting when its job ended"
    sentence = written_by(page, writers) or unknown
    return Reply.of(Markup("<p>Spark skipped this stage. {}.</p>").format(sentence))


@pages.attempt("/stages/stage/timeline/")
def stage_timeline(page: AttemptPage) -> Reply:
    if (stage := _asked_stage(page)[0]) is None:
        return Reply.of("")
    summary = stage_summary(page.app, stage)
    return Reply.of(_timeline(page, stage, summary, asked_window(page, summary.window)))


@pages.attempt("/stages/stage/text/")
def stage_text(page: AttemptPage) -> Reply:
    """Return a task's error, or the stage's call stack or failure."""
    if (stage := _asked_stage(page)[0]) is None:
        return Reply.of("")
    if part := page.text("part", ""):
        return Reply.of(full_text(stage.details if part == "stack" else stage.failure_reason or ""))
    tasks = page.app.tasks(stage.id, stage.attempt_id)
    return Reply.of(full_text("".join(tasks.take(tasks["task_id"] == page.integer("task")).texts("error"))))


@pages.attempt("/stages/stage/origin/")
def stage_origin(page: AttemptPage) -> Reply:
    """Return a stage's operators and cached RDDs. They are in other records, so the page does not wait for them."""
    if (stage := _asked_stage(page)[0]) is None:
        return Reply.of("")
    cached = [rdd for rdd in page.app.cached_rdds() if rdd.id in stage.rdd_ids]
    return Reply.of(page.fill("stage_origin.html", stage=stage, plans=plans_of_stage(page.app, stage), cached=cached))


def _timeline(page: AttemptPage, stage: Stage, summary: StageSummary, window: Window) -> Markup:
    if window == summary.window and summary.count > MAX_SPANS:
        return phase_chart(window, summary.count, summary.tasks_by_phase)
    return task_timeline(page, stage, page.app.tasks(stage.id, stage.attempt_id), window)


def _histograms(page: AttemptPage, stage: Stage, summary: StageSummary) -> list[tuple[str, Markup]]:
    """Return histograms of the tasks' durations, and of the kind of data of which they moved the most."""

    def url(title: str, low: float, high: float) -> str:
        return page.urls.tasks(stage.id, stage.attempt_id, f"{title}>={low}", f"{title}<{high}", "Status=SUCCESS")

    largest = max(MOVED, key=lambda name: getattr(stage.metrics, name))
    charts = []
    for name in ("duration_ms", largest):
        if (bars := summary.histograms.get(name)) and sum(bars.counts) >= _MIN_DISTRIBUTED_TASKS:
            title, kind, _ = METRICS[name]
            chart = histogram(f"Tasks by {title.lower()}", bars.edges, bars.counts, kind, url=partial(url, title))
            charts.append((title, chart))
    return charts


def _failures_by_executor(page: AttemptPage, stage: Stage) -> Counter[str]:
    tasks = page.app.tasks(stage.id, stage.attempt_id)
    return Counter(tasks.take(tasks.where("status", "FAILED".__eq__)).texts("executor_id"))


def _executor_table(page: AttemptPage, stage: Stage) -> PageTable[ExecutorRow]:
    rows = list(page.app.stage_executors(stage).items())
    addresses = {executor.id: executor.address for executor in page.app.executors()}

    # The counts of one executor lack its starts, so they cannot tell a resubmitted task from a failed one.
    failures = _failures_by_executor(page, stage) if resubmitted_tasks(page.app, stage.tasks) else None

    def count(title: str, value: Callable[[ExecutorRow], int]) -> Column[ExecutorRow]:
        return Column(title, value, NUMBER, optional=not any(map(value, rows)))

    def failed(row: ExecutorRow) -> int:
        return row[1].tasks.failed if failures is None else failures[row[0]]

    def metric(name: str) -> Column[ExecutorRow]:
        title, kind, _ = METRICS[name]
        hidden = kind is NUMBER or not getattr(stage.metrics, name)
        return Column(title, lambda row: getattr(row[1].metrics, name), kind, optional=hidden)

    def tasks(row: ExecutorRow) -> int:
        return row[1].tasks.succeeded + failed(row) + row[1].tasks.killed

    def tasks_link(row: ExecutorRow) -> Markup:
        return link(page.urls.tasks(stage.id, stage.attempt_id, f"Executor ID={row[0]}"), NUMBER.show(tasks(row)))

    columns: list[Column[ExecutorRow]] = [
        Column("Executor ID", lambda row: row[0], cell=lambda row: link(page.urls.executor(row[0]), row[0])),
        Column("Address", lambda row: addresses.get(row[0])),
        Column("Task time", lambda row: row[1].task_ms, DURATION),
        Column("Tasks", tasks, NUMBER, cell=tasks_link),
        count("Succeeded", lambda row: row[1].tasks.succeeded),
        count("Failed", failed),
        count("Killed", lambda row: row[1].tasks.killed),
        Column("Excluded", lambda r: "Yes" if r[1].excluded else "No", optional=not any(e.excluded for _, e in rows)),
        metric("gc_ms"),
        *(metric(field) for name in MOVED for field in (name, name.replace("_bytes", "_records"))),
        *map(metric, SPILLED),
        *peak_columns(lambda row: row[1].peaks),
        *logs_column(page, lambda row: row[0]),
    ]
    return page.table("executor", columns, rows, "Task time", descending=True, page_size=20)
