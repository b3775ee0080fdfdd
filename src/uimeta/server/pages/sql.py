"""The list of SQL executions, and the page of one."""

from collections import Counter
from functools import cache
from itertools import chain
from operator import attrgetter

from markupsafe import Markup
from starlette.responses import Response

from uimeta.model.descriptions import plain_description
from uimeta.model.jobs import Job, JobStatus
from uimeta.model.sql import EXECUTIONS, Execution, ExecutionStatus
from uimeta.server.pages.jobs import job_columns
from uimeta.server.pages.sql_plan import asked_execution, plan_section
from uimeta.server.ui.failures import failure_notice
from uimeta.server.ui.formats import DURATION, ID, NUMBER, TIME
from uimeta.server.ui.graphs.layout import graphviz
from uimeta.server.ui.html import error_cell, expandable, full_text, joined, link, note
from uimeta.server.ui.latest_rows import latest_only
from uimeta.server.ui.page import AttemptPage
from uimeta.server.ui.replies import Reply
from uimeta.server.ui.routing import Pages
from uimeta.server.ui.sql_cells import id_links, short_id
from uimeta.server.ui.tables import Column, NewestFirst, RowSource, SnapshotRows
from uimeta.server.ui.work_timelines import asked_window, job_lane, work_timeline
from uimeta.text import counted, duration, shorten
from uimeta.views.activity import Window
from uimeta.views.application import Application
from uimeta.views.streaming import run_of_query
from uimeta.views.summaries.lists import QUERY_LIST, is_sub, list_queries, nest
from uimeta.views.work_errors import query_error

pages = Pages()
TAB = pages.tab("SQL / DataFrame", "/SQL/", 70, lambda app: app.has(EXECUTIONS))

_MAX_SUBS_IN_A_CELL = 10
# A query gets its id before it is planned and its start time after, so ids are only roughly in order of time.
_MAX_PLANNED_AT_ONCE = 500
_PANDAS_PREFIX = "pandas_on_Spark."
_PROPERTY_COLUMNS: list[Column[tuple[str, str]]] = [
    Column("Name", lambda row: row[0]),
    Column("Value", lambda row: row[1], cell=lambda row: expandable(row[1]), wide=True),
]


@pages.attempt("/SQL/", TAB)
def executions(page: AttemptPage) -> Reply | Response:
    # The reader's next click is on a plan.
    graphviz.warm_up()
    app, latest = page.app, latest_only(page, EXECUTIONS, QUERY_LIST)
    summary = list_queries(latest, Window.of(app.attempt), app.header.events) if latest else QUERY_LIST.of(app)
    grouped, counts, subs = app.settings.group_sql_executions, summary.counts, dict(summary.subs)
    rows: list[Execution] | RowSource[Execution]
    if not grouped:
        rows = latest or app.executions()
        counts = Counter(query.status for query in rows)
    elif _wants_subs(page):
        rows = _grouped_rows(app, subs, with_subs=True)
    else:
        rows = NewestFirst(sum(counts.values()), summary.newest, _grouped_rows(app, subs, with_subs=False))
    table = page.table("sql", _columns(page, subs if grouped else {}), rows, "ID", descending=True)
    return page.render(
        "sql.html",
        executions=table,
        summary=summary,
        counts=counts,
        grouped=grouped,
        latest=latest,
        stored=app.snapshot.count(EXECUTIONS),
    )


def _grouped_rows(app: Application, subs: dict[int, list[Execution]], with_subs: bool) -> SnapshotRows[Execution]:
    """Return the roots, and their sub-executions if asked. Reading a root adds its sub-executions to `subs`."""

    @cache
    def sub_ids() -> dict[int, list[int]]:
        def find() -> dict[int, list[int]]:
            return {root_id: [sub.id for sub in own] for root_id, own in nested()[1].items()}

        return app.remember("sub_ids", find, lambda found: sum(200 + 40 * len(ids) for ids in found.values()))

    @cache
    def nested() -> tuple[list[Execution], dict[int, list[Execution]]]:
        return nest(app.executions())

    def load() -> list[Execution]:
        roots, of_all = nested()
        subs.update(of_all)
        # The next request must find them without reading all rows.
        sub_ids()
        return [*roots, *chain.from_iterable(of_all.values())] if with_subs else roots[::-1]

    def fetch(query_id: int) -> Execution | None:
        if ids := sub_ids().get(query_id):
            subs[query_id] = list(filter(None, map(app.execution, ids)))
        return app.execution(query_id)

    return SnapshotRows(app, (EXECUTIONS.name, with_subs), load, attrgetter("id"), fetch)


def _wants_subs(page: AttemptPage) -> bool:
    """Return whether sub-executions get rows. A filter by status lists the same queries that the page counts."""
    if filters := list(filter(None, page.request.query_params.getlist("sql.filter"))):
        return bool(page.text("sql.search", "")) or not all(text.lower().startswith("status") for text in filters)
    return bool(page.text("sql.search", "") or page.text("export", ""))


@pages.attempt("/SQL/execution/", TAB)
def execution(page: AttemptPage) -> Reply | Response:
    app, execution_id = page.app, page.integer("id")
    if (found := app.execution(execution_id)) is None:
        return page.nothing(f"Query {execution_id}")
    subs = _subs_of(app, found)
    jobs = _jobs_of(app, [found, *subs])
    window = _window_of(app, found, jobs)
    stage_ids = {stage_id for query in (found, *subs) for stage_id in query.stage_ids}
    stages = [stage for stage_id in sorted(stage_ids) for stage in app.stage_attempts(stage_id)]
    configs = sorted((found.modified_configs or {}).items())
    sql = [(name, value) for name, value in configs if not name.startswith(_PANDAS_PREFIX)]
    pandas = [(name.removeprefix(_PANDAS_PREFIX), value) for name, value in configs if name.startswith(_PANDAS_PREFIX)]
    failed_subs = [sub for sub in subs if sub.status is ExecutionStatus.FAILED]
    leads = [link(page.urls.execution(sub.id), f"Open sub-execution {sub.id}") for sub in failed_subs[-1:]]
    return page.render(
        "sql_execution.html",
        execution=found,
        duration_ms=app.known_execution_ms(found),
        parent=app.execution(found.root_id) if is_sub(found) else None,
        description=plain_description(found.description or "").strip(),
        stream=run_of_query(app, found),
        failure=failure_notice(page, query_error(app, found), stages, *leads),
        job_count=len(jobs),
        metrics=[stage.metrics for stage in stages],
        plan=plan_section(page, found, stages),
        jobs=page.table(
            "job",
            [column for column in job_columns(page, jobs) if subs or column.title != "Query"],
            jobs,
            "Job ID",
            descending=True,
            page_size=20,
        ),
        window=window,
        timeline=work_timeline(page, window, job_lane(page, jobs)) if jobs else None,
        subs=page.table("sub", _columns(page, {}, found.id), subs, "ID", page_size=20) if subs else None,
        properties=page.table("property", _PROPERTY_COLUMNS, sql) if sql else None,
        pandas_properties=page.table("pandas", _PROPERTY_COLUMNS, pandas) if pandas else None,
    )


@pages.attempt("/SQL/execution/timeline/")
def execution_timeline(page: AttemptPage) -> Reply:
    found = asked_execution(page)
    jobs = _jobs_of(page.app, [found, *_subs_of(page.app, found)])
    window = asked_window(page, _window_of(page.app, found, jobs))
    return Reply.of(work_timeline(page, window, job_lane(page, jobs)))


@pages.attempt("/SQL/execution/error/")
def execution_error(page: AttemptPage) -> Reply:
    return Reply.of(full_text(query_error(page.app, asked_execution(page)) or ""))


def _job_statuses(queries: list[Execution]) -> dict[int, JobStatus]:
    """Return the jobs of a query and of its sub-executions. A command, such as a write, runs none of its own."""
    return {job_id: status for query in queries for job_id, status in query.jobs.items()}


def _jobs_of(app: Application, queries: list[Execution]) -> list[Job]:
    return [job for job_id in _job_statuses(queries) if (job := app.job(job_id))]


def _window_of(app: Application, found: Execution, jobs: list[Job]) -> Window:
    """Return the time that the query and its jobs cover. A job outlasts its query when a result is fetched lazily."""
    times_ms = [ms for job in jobs for ms in (job.submission_ms, job.completion_ms) if ms]
    if found.submission_ms >= 0:
        times_ms += [found.submission_ms, found.submission_ms + app.execution_ms(found)]
    return Window(min(times_ms, default=0), max(times_ms, default=0))


def _subs_of(app: Application, root: Execution) -> list[Execution]:
    """Return the sub-executions. They start while their root runs, so later queries need not be read."""
    end_ms, subs, late = root.submission_ms + app.execution_ms(root), [], 0
    for query in app.source.scan(EXECUTIONS, root.id + 1):
        if is_sub(query) and query.root_id == root.id:
            subs.append(query)
        elif (late := late + (query.submission_ms > end_ms)) > _MAX_PLANNED_AT_ONCE:
            break
    return subs


def _label(query: Execution) -> str:
    return plain_description(query.description or "(no description)")


def _columns(page: AttemptPage, subs: dict[int, list[Execution]], own_id: int | None = None) -> list[Column[Execution]]:
    """Return the columns of a table of queries. On the page of the query `own_id`, no row says that it is a part."""
    app, urls = page.app, page.urls

    def name(query: Execution) -> Markup:
        return link(urls.execution(query.id), shorten(_label(query), 200))

    def error(query: Execution) -> Markup:
        text = query_error(app, query)
        return error_cell(text, urls.page("/SQL/execution/error/", id=query.id)) if text else Markup()

    def job_statuses(query: Execution) -> dict[int, JobStatus]:
        return _job_statuses([query, *subs.get(query.id, [])])

    def is_nested(query: Execution) -> bool:
        return is_sub(query) and query.root_id != own_id

    def description(query: Execution) -> Markup:
        cell = name(query) + (
            note("Part of " + link(urls.execution(query.root_id), query.root_id)) if is_nested(query) else ""
        )
        cell += error(query)
        if of_root := subs.get(query.id):
            items = [
                Markup("<li>{} {} {} {}</li>").format(
                    sub.id, page.work_badge(sub.status), name(sub), duration(app.execution_ms(sub))
                )
                for sub in of_root[:_MAX_SUBS_IN_A_CELL]
            ]
            if len(of_root) > len(items):
                items.append(Markup("<li>{}</li>").format(link(urls.execution(query.id) + "#sub", "All of them")))
            details = Markup('<details class="more subs"><summary>{}</summary><ul>{}</ul></details>')
            cell += details.format(counted(len(of_root), "sub-execution"), joined(items, ""))
        return cell

    def description_text(query: Execution) -> str | None:
        if query_error(app, query):
            return None
        parts = [_label(query), f"Part of {query.root_id}" if is_nested(query) else ""]
        if of_root := subs.get(query.id):
            parts.append(counted(len(of_root), "sub-execution"))
            for sub in of_root[:_MAX_SUBS_IN_A_CELL]:
                parts += str(sub.id), page.work_status(sub.status), _label(sub), duration(app.execution_ms(sub))
        return " ".join(parts)

    def jobs_text(query: Execution) -> str | None:
        statuses = job_statuses(query)
        return None if JobStatus.FAILED in statuses.values() else ", ".join(map(str, sorted(statuses)))

    def jobs(query: Execution) -> Markup:
        failed = sum(status is JobStatus.FAILED for status in job_statuses(query).values())
        return id_links(job_statuses(query), urls.job) + note(failed and f"{failed:,} failed", "bad")

    return [
        Column(
            "ID",
            lambda query: query.id,
            ID,
            cell=lambda query: link(urls.execution(query.id), query.id),
            text=lambda query: str(query.id),
        ),
        Column(
            "Description",
            lambda query: plain_description(query.description or ""),
            cell=description,
            text=description_text,
            wide=True,
        ),
        Column(
            "Status",
            lambda query: page.status_value(query.status),
            cell=lambda query: page.work_badge(query.status),
            text=lambda query: page.work_status(query.status),
            choices=list(map(page.status_value, ExecutionStatus)),
        ),
        Column("Submitted", lambda query: query.submission_ms, TIME, help="When the driver began to run the query."),
        Column("Duration", app.known_execution_ms, DURATION),
        Column(
            "Jobs",
            lambda query: " ".join(map(str, sorted(job_statuses(query)))),
            cell=jobs,
            text=jobs_text,
            sortable=False,
        ),
        Column(
            "Query ID",
            lambda query: query.query_id,
            cell=lambda query: short_id(query.query_id),
            text=lambda query: query.query_id or "",
            help="An id that no query of any other application has. Older versions of Spark give none.",
        ),
        Column("Job count", lambda query: len(job_statuses(query)), NUMBER, optional=True),
        Column("Root execution", lambda query: query.root_id, ID, optional=True),
        Column(
            "Error message",
            lambda query: query_error(app, query),
            cell=error,
            optional=True,
            wide=True,
        ),
    ]
