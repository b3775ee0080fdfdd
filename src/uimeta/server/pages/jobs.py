"""The list of jobs, and a job."""

from collections.abc import Callable

from markupsafe import Markup
from starlette.responses import Response

from uimeta.model.descriptions import plain_description
from uimeta.model.failures import root_cause
from uimeta.model.jobs import JOBS, Job, JobStatus
from uimeta.model.stages import STAGES, Stage, StageStatus, stage_key
from uimeta.server.pages.stages import stage_tables
from uimeta.server.ui.cells import plain_progress, task_problems, task_progress
from uimeta.server.ui.failures import failure_notice
from uimeta.server.ui.formats import DURATION, ID, NUMBER, TIME
from uimeta.server.ui.html import error_cell, full_text, link, note
from uimeta.server.ui.latest_rows import latest_only, with_status
from uimeta.server.ui.page import AttemptPage
from uimeta.server.ui.replies import Reply
from uimeta.server.ui.routing import Pages
from uimeta.server.ui.tables import Column
from uimeta.server.ui.work_timelines import (
    MAX_SPANS,
    asked_window,
    job_lane,
    many_jobs_timeline,
    stage_lane,
    work_timeline,
)
from uimeta.text import MISSING, number, shorten
from uimeta.views.activity import Window
from uimeta.views.application import Application
from uimeta.views.skipped_stages import ShuffleWriters
from uimeta.views.summaries.lists import JOB_LIST, list_jobs
from uimeta.views.task_counts import failed_tasks

pages = Pages()
TAB = pages.tab("Jobs", "/jobs/", 20)

_TABLES = {
    JobStatus.RUNNING: ("activeJob", "active"),
    JobStatus.FAILED: ("failedJob", "failed"),
    JobStatus.SUCCEEDED: ("completedJob", "completed"),
}
_MAX_STAGE_ID_GAP = 200


def job_columns(page: AttemptPage, jobs: list[Job]) -> list[Column[Job]]:
    """Return the columns of a table of jobs. Those that are empty for all of `jobs` start out hidden."""
    urls = page.urls

    def description(job: Job) -> Markup:
        title = link(urls.job(job.id), shorten(job.label or "(no description)", 160))
        error = job.error and error_cell(job.error, urls.page("/jobs/job/error/", id=job.id))
        return title + (error or note(job.description and shorten(plain_description(job.name), 100)))

    def description_text(job: Job) -> str | None:
        return None if job.error or not job.label else f"{job.label} {plain_description(job.name)}"

    def count(title: str, value: Callable[[Job], int]) -> Column[Job]:
        return Column(title, value, NUMBER, optional=True)

    def stages(job: Job) -> Markup:
        counts = {"failed": job.failed_stages, "skipped": len(job.skipped_stage_ids)}
        others = ", ".join(f"{number(count)} {word}" for word, count in counts.items() if count)
        return f"{job.completed_stages} / {_stages_to_run(job)}" + note(others)

    def stages_text(job: Job) -> str | None:
        return None if job.failed_stages or job.skipped_stage_ids else f"{job.completed_stages} / {_stages_to_run(job)}"

    def tasks(job: Job) -> Markup:
        total = _tasks_to_run(job)
        return task_progress(page, job.completed_indices, total, job.tasks, job.kill_reasons, job.skipped_tasks)

    def query(job: Job) -> object:
        return MISSING if job.execution_id is None else link(urls.execution(job.execution_id), job.execution_id)

    return [
        Column("Job ID", lambda job: job.id, ID, aliases=["Job Id (Job Group)"]),
        Column("Description", lambda job: job.label, cell=description, text=description_text, wide=True),
        Column("Call site", lambda job: job.name, optional=True),
        Column("Job group", lambda job: job.group, optional=not any(job.group for job in jobs)),
        Column("Tags", lambda job: ", ".join(job.tags), optional=True),
        Column(
            "Query",
            lambda j: j.execution_id,
            ID,
            cell=query,
            text=lambda job: ID.show(job.execution_id),
            optional=all(j.execution_id is None for j in jobs),
        ),
        Column("Submitted", lambda job: job.submission_ms, TIME),
        Column("Duration", lambda job: page.app.elapsed_ms(job.submission_ms, job.completion_ms), DURATION),
        Column("Stages", _stages_to_run, NUMBER, cell=stages, text=stages_text, help=_progress_help("Stages")),
        count("Completed stages", lambda job: job.completed_stages),
        count("Failed stages", lambda job: job.failed_stages),
        count("Skipped stages", lambda job: len(job.skipped_stage_ids)),
        Column(
            "Tasks",
            _tasks_to_run,
            NUMBER,
            cell=tasks,
            text=lambda job: plain_progress(job.completed_indices, job.num_tasks, job.tasks),
            help=_progress_help("Tasks"),
        ),
        count("Completed tasks", lambda job: job.completed_indices),
        count("Failed tasks", lambda job: failed_tasks(page.app, job.tasks)),
        count("Skipped tasks", lambda job: job.skipped_tasks),
        Column("Error", lambda job: job.error and root_cause(job.error), optional=True, wide=True),
    ]


def _stages_to_run(job: Job) -> int:
    """A skipped stage runs after all if its output turns out to be lost."""
    return max(len(job.stage_ids) - len(job.skipped_stage_ids), job.completed_stages)


def _tasks_to_run(job: Job) -> int:
    return max(job.num_tasks - job.skipped_tasks, job.completed_indices)


def _progress_help(things: str) -> str:
    skipped = "Skipped ones had their output from an earlier job, or were still waiting when this one failed."
    return f"{things} that succeeded, out of those that had to run. {skipped}"


@pages.attempt("/jobs/", TAB)
def jobs(page: AttemptPage) -> Reply | Response:
    app, latest = page.app, latest_only(page, JOBS, JOB_LIST)
    window = _window_of_list(app, latest)
    summary = list_jobs(latest, window, app.header.events) if latest else JOB_LIST.of(app)
    tables = []
    for status, (tag, word) in _TABLES.items():
        if newest := summary.newest.get(status):
            rows = with_status(page, JOBS, status, summary.counts[status], newest)
            title = f"{page.work_status(word).capitalize()} jobs"
            tables.append((title, page.table(tag, job_columns(page, newest), rows, "Job ID", descending=True)))
        elif page.text("export", ""):
            # In a running application the table may have emptied since its link was shown.
            page.table(tag, job_columns(page, []), [])
    return page.render(
        "jobs.html",
        tables=tables,
        latest=latest,
        count=app.snapshot.count(JOBS),
        scheduling_mode=app.spark_properties.get("spark.scheduler.mode", "FIFO").upper(),
        window=window,
        timeline=_jobs_timeline(page, window, latest),
    )


@pages.attempt("/jobs/timeline/")
def jobs_timeline(page: AttemptPage) -> Reply:
    latest = latest_only(page, JOBS, JOB_LIST)
    return Reply.of(_jobs_timeline(page, asked_window(page, _window_of_list(page.app, latest)), latest))


def _window_of_list(app: Application, latest: list[Job] | None) -> Window:
    run = Window.of(app.attempt)
    start_ms = min((job.submission_ms for job in latest or [] if job.submission_ms), default=run.start_ms)
    return Window(start_ms, max(start_ms, run.end_ms))


def _jobs_timeline(page: AttemptPage, window: Window, latest: list[Job] | None) -> Markup:
    app = page.app
    if not latest and window == Window.of(app.attempt) and (count := app.snapshot.count(JOBS)) > MAX_SPANS:
        return many_jobs_timeline(page, window, count, JOB_LIST.of(app).running)
    return work_timeline(page, window, job_lane(page, latest or app.jobs()))


@pages.attempt("/jobs/job/", TAB)
def job(page: AttemptPage) -> Reply | Response:
    if (job := page.app.job(job_id := page.integer("id"))) is None:
        return page.nothing(f"Job {job_id}")
    stages = _stages_of(page.app, job)
    by_status: dict[StageStatus, list[Stage]] = {}
    for stage in reversed(stages):
        never_ran = stage.status is StageStatus.PENDING and job.status is not JobStatus.RUNNING
        by_status.setdefault(StageStatus.SKIPPED if never_ran else stage.status, []).append(stage)
    window = _window_of(page.app, job)
    writers = ShuffleWriters.near(page.app, (stage.id for stage in by_status.get(StageStatus.SKIPPED, [])))
    return page.render(
        "job.html",
        job=job,
        # Spark tags every job of a query with its session.
        tags=[tag for tag in job.tags if not tag.startswith("spark-session-")],
        failure=failure_notice(page, job.error, stages),
        tasks_to_run=_tasks_to_run(job),
        task_problems=task_problems(page, job.tasks, job.kill_reasons, job.skipped_tasks),
        duration_ms=page.app.elapsed_ms(job.submission_ms, job.completion_ms),
        stages_to_run=_stages_to_run(job),
        run_ms=sum(stage.metrics.run_ms for stage in stages if job.id in stage.job_ids),
        tables=stage_tables(page, {status: (rows, rows) for status, rows in by_status.items()}, writers),
        window=window,
        timeline=work_timeline(page, window, stage_lane(page, stages)),
    )


@pages.attempt("/jobs/job/error/")
def job_error(page: AttemptPage) -> Reply:
    job = page.app.job(page.integer("id"))
    return Reply.of(full_text(job.error) if job and job.error else "")


@pages.attempt("/jobs/job/timeline/")
def job_timeline(page: AttemptPage) -> Reply:
    if (job := page.app.job(page.integer("id"))) is None:
        return Reply.of("")
    window = asked_window(page, _window_of(page.app, job))
    return Reply.of(work_timeline(page, window, stage_lane(page, _stages_of(page.app, job))))


def _window_of(app: Application, job: Job) -> Window:
    start_ms = job.submission_ms or app.attempt.start_ms
    return Window(start_ms, max(job.completion_ms or app.end_ms, start_ms))


def _stages_of(app: Application, job: Job) -> list[Stage]:
    """Return every attempt of the job's stages. Neighbouring ids are read in one scan."""
    runs: list[list[int]] = []
    for stage_id in sorted(ids := set(job.stage_ids)):
        if not runs or stage_id - runs[-1][-1] > _MAX_STAGE_ID_GAP:
            runs.append([])
        runs[-1].append(stage_id)
    scans = (app.source.scan(STAGES, stage_key(run[0], 0), stage_key(run[-1] + 1, 0) - 1) for run in runs)
    return [stage for scan in scans for stage in scan if stage.id in ids]
