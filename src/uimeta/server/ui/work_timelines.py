"""The timelines of jobs, stages, executors and tasks. Few things are drawn one by one, and many as counts over time."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from markupsafe import Markup

from uimeta.model.descriptions import plain_description
from uimeta.model.executors import DRIVER, Executor
from uimeta.model.failures import executor_loss
from uimeta.model.jobs import Job, JobStatus
from uimeta.model.stages import Stage, StageStatus
from uimeta.server.ui.charts import Series, time_chart
from uimeta.server.ui.html import colour_of
from uimeta.server.ui.page import AttemptPage
from uimeta.server.ui.tables.selection import natural_order
from uimeta.server.ui.timeline import Span, timeline
from uimeta.text import duration
from uimeta.views.activity import PHASES, Window, phases_ms, tasks_by_phase
from uimeta.views.tasks import Tasks

MAX_SPANS = 250
PHASE_COLOURS = ("c7", "c3", "c2", "c0", "c1", "c4", "c5")
# Most things succeed. Strong colours are for those that did not.
_COLOURS = {
    status: {"ok": "c0", "run": "c1"}.get(colour_of(status), colour_of(status)) for status in (*JobStatus, *StageStatus)
}
_NOTHING = Markup('<p class="empty">Nothing ran in this time.</p>')


def asked_window(page: AttemptPage, extent: Window) -> Window:
    start_ms = min(max(page.integer("from", extent.start_ms), extent.start_ms), extent.end_ms)
    return Window(start_ms, max(min(page.integer("to", extent.end_ms), extent.end_ms), start_ms))


class Lane(NamedTuple):
    title: str
    # Each bar has a start, an end, a colour and the thing that it shows.
    bars: list[tuple[int, int, str, Any]]
    # It gives a thing's label and URL, which are asked for only where things are drawn one by one.
    describe: Callable[[Any], tuple[str, str]]


def _work_bars(page: AttemptPage, work: Iterable[Job] | Iterable[Stage]) -> list[tuple[int, int, str, Any]]:
    end_ms = page.app.end_ms
    return [(e.submission_ms, e.completion_ms or end_ms, _COLOURS[e.status], e) for e in work if e.submission_ms]


def job_lane(page: AttemptPage, jobs: Iterable[Job]) -> Lane:
    def describe(job: Job) -> tuple[str, str]:
        status = page.work_status(job.status).capitalize()
        return f"Job {job.id}: {job.label}\n{status}", page.urls.job(job.id)

    return Lane("Jobs", _work_bars(page, jobs), describe)


def stage_lane(page: AttemptPage, stages: Iterable[Stage]) -> Lane:
    def describe(stage: Stage) -> tuple[str, str]:
        attempt = f".{stage.attempt_id}" if stage.attempt_id else ""
        return f"Stage {stage.id}{attempt}: {plain_description(stage.name)}", page.urls.stage(
            stage.id, stage.attempt_id
        )

    return Lane("Stages", _work_bars(page, stages), describe)


def is_lost(executor: Executor) -> bool:
    """Return whether an executor died, as opposed to one that is active or was simply released."""
    return executor_loss(executor.id, executor.remove_reason) is not None


def _executor_lane(page: AttemptPage) -> Lane:
    def describe(executor: Executor) -> tuple[str, str]:
        name = "Driver" if executor.id == DRIVER else f"Executor {executor.id}"
        removal = f"\nRemoved: {executor.remove_reason}" if executor.remove_reason else ""
        return name + removal, page.urls.executor(executor.id)

    end_ms, executors = (
        page.app.end_ms,
        [executor for executor in page.app.executors() if executor.id != DRIVER or executor.cores],
    )
    bars = [
        (executor.add_ms, executor.remove_ms or end_ms, "warn" if is_lost(executor) else "idle", executor)
        for executor in executors
    ]
    return Lane("Executors", bars, describe)


def _names(page: AttemptPage) -> dict[str, str]:
    """Return the legend's name for each colour."""
    work = {"c0": "Succeeded", "c1": page.work_status("running").capitalize(), "bad": "Failed"}
    return work | {"idle": "Executor", "warn": "Executor, later lost"}


def work_timeline(page: AttemptPage, window: Window, *work: Lane) -> Markup:
    """Return a lane of jobs or stages, if given, above one of the executors."""
    lanes, crowded = [], []
    for title, bars, describe in (*work, _executor_lane(page)):
        visible = [bar for bar in bars if window.overlaps(bar[0], bar[1])]
        if len(visible) > MAX_SPANS:
            by_colour = defaultdict(list)
            for start_ms, end_ms, colour, _ in visible:
                by_colour[colour].append((start_ms, end_ms, 1))
            counts = {colour: window.under_way(spans) for colour, spans in by_colour.items()}
            crowded.append(_counts_chart(page, title, len(visible), window, counts))
        elif visible:
            lanes.append((title, [Span(start, end, *describe(thing), colour) for start, end, colour, thing in visible]))
    colours = {span.colour for _, spans in lanes for span in spans}
    key = [(name, colour) for colour, name in _names(page).items() if colour in colours]
    drawn = [timeline("Timeline", window.start_ms, window.end_ms, lanes, key if key[1:] else [])] if lanes else []
    return Markup().join([*crowded, *drawn]) or _NOTHING


def many_jobs_timeline(page: AttemptPage, window: Window, count: int, running: dict[JobStatus, list[float]]) -> Markup:
    counts = {_COLOURS[status]: values for status, values in running.items()}
    return _counts_chart(page, "Jobs", count, window, counts) + work_timeline(page, window)


def _counts_chart(
    page: AttemptPage, title: str, count: int, window: Window, by_colour: dict[str, list[float]]
) -> Markup:
    series = [Series(name, by_colour[colour], colour) for colour, name in _names(page).items() if colour in by_colour]
    label = f"{title} at a time"
    return _binned_hint(label, count) + time_chart(label, window.edges_ms, series, height=90)


def _binned_hint(label: str, count: int) -> Markup:
    return Markup('<p class="hint">{}, over all {:,}. Zoom in to see each one.</p>').format(label, count)


def phase_chart(window: Window, count: int, by_phase: list[list[float]]) -> Markup:
    series = [Series(*phase) for phase in zip(PHASES, by_phase, PHASE_COLOURS, strict=True) if any(phase[1])]
    label = "Tasks in each phase"
    return _binned_hint(label, count) + time_chart(label, window.edges_ms, series or [Series("Tasks", by_phase[0])])


def task_timeline(page: AttemptPage, stage: Stage, tasks: Tasks, window: Window) -> Markup:
    tasks = tasks.take((tasks["launch_ms"] <= window.end_ms) & (tasks["finish_ms"] >= window.start_ms))
    lengths_ms = phases_ms(tasks)
    if len(tasks) > MAX_SPANS:
        return phase_chart(window, len(tasks), tasks_by_phase(tasks, lengths_ms, window))
    lanes = defaultdict(list)
    numbers = (tasks[name].tolist() for name in ("task_id", "launch_ms", "finish_ms"))
    rows = zip(*numbers, *map(tasks.texts, ("executor_id", "status")), *(e.tolist() for e in lengths_ms), strict=True)
    for task_id, launch_ms, finish_ms, executor_id, status, *phases in rows:
        if status == "SUCCESS":
            lines = [f"{name}: {duration(ms)}" for name, ms in zip(PHASES, phases, strict=True) if ms]
            colour, drawn = "c0", list(zip(phases, PHASE_COLOURS, strict=True))
        else:
            lines, colour, drawn = [], colour_of(page.work_status(status)), []
        label = "\n".join([f"Task {task_id}, {page.work_status(status)}", *lines])
        url = page.urls.task(stage.id, stage.attempt_id, task_id)
        lanes[executor_id].append(Span(launch_ms, finish_ms, label, url, colour, drawn))
    if not lanes:
        return _NOTHING
    named = [(name if name == DRIVER else f"Exec. {name}", lanes[name]) for name in sorted(lanes, key=natural_order)]
    key = [(name, colour) for name, colour, ms in zip(PHASES, PHASE_COLOURS, lengths_ms, strict=True) if ms.any()]
    return timeline("Tasks by executor", window.start_ms, window.end_ms, named, key)
