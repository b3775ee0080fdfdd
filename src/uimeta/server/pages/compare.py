"""A run beside a baseline, and the trend of its job."""

from collections.abc import Callable
from typing import Any

from markupsafe import Markup, escape
from starlette.responses import Response

from uimeta.insight.compare import Comparison, NoBaseline, ReasonKind, RunSummary
from uimeta.insight.compare.result import QueryChange, SettingChange, StageChange
from uimeta.model.application import Outcome
from uimeta.model.attempt_id import AttemptId
from uimeta.repository import UnknownApplication
from uimeta.server.access import reader_of
from uimeta.server.insight_api import compare_for
from uimeta.server.ui.bar_chart import ChartBar, bar_chart
from uimeta.server.ui.charts import legend
from uimeta.server.ui.formats import DURATION, ID, NUMBER, SIZE, TIME
from uimeta.server.ui.html import link, note
from uimeta.server.ui.page import OUTCOME_LABELS, AttemptPage, outcome_badge
from uimeta.server.ui.replies import Reply
from uimeta.server.ui.routing import Pages
from uimeta.server.ui.tables import Column
from uimeta.server.ui.urls import AttemptUrls
from uimeta.text import MISSING, duration, duration_change, shorten

pages = Pages()
TAB = pages.tab("Compare", "/compare/", 95)

_COLOURS = {"This run": "c0", "Baseline": "c1", "Failed": "bad", "Other runs": "c7"}
_SHARE = "Its share of the clock: work that runs at the same time splits it."


def _signed(seconds: float) -> str:
    return duration_change(1000 * seconds).replace("-", "\N{MINUS SIGN}")


def _ids(run: RunSummary) -> str:
    return str(AttemptId(run.app_id, run.attempt_id))


@pages.attempt("/compare/", TAB, cached=False)
def compare(page: AttemptPage) -> Reply | Response:
    runs, named = reader_of(page.request).runs_of_job(page.app), page.typed("baseline")
    comparison, problem, tables = None, "", {}
    try:
        comparison = compare_for(page.request, page.app, named)
        tables = _changes(page, comparison)
    except (NoBaseline, UnknownApplication) as error:
        problem = str(error)
    return page.render(
        "compare.html",
        comparison=comparison,
        problem=problem,
        named=named,
        job=page.app.job_identity.name,
        trend=_trend(page, runs, _ids(comparison.baseline) if comparison else None) if len(runs) > 1 else None,
        runs=page.table("run", _run_columns(page), runs, "Started", descending=True, page_size=20),
        signed=_signed,
        **tables,
    )


def _is_shown(page: AttemptPage, run: RunSummary) -> bool:
    return (run.app_id, run.attempt_id) == (page.app.attempt.app_id, page.app.attempt.attempt_id)


def _trend(page: AttemptPage, runs: list[RunSummary], baseline: str | None) -> Markup:
    bars = []
    for run in runs:
        role = "Failed" if run.outcome is Outcome.FAILED else "Other runs"
        role = "This run" if _is_shown(page, run) else "Baseline" if _ids(run) == baseline else role
        tip = f"{shorten(run.name, 80)}\n{OUTCOME_LABELS[run.outcome]}, {duration(1000 * run.duration_seconds)}"
        url = page.urls.application(run.app_id, run.attempt_id, "/compare/")
        bars.append(ChartBar(1000 * run.duration_seconds, _COLOURS[role], tip, url, run.start_ms))
    caption = legend((role, colour) for role, colour in _COLOURS.items() if any(bar.colour == colour for bar in bars))
    return bar_chart("Duration of each run", bars, DURATION, caption)


def _run_columns(page: AttemptPage) -> list[Column[RunSummary]]:
    def name(run: RunSummary) -> Markup:
        url = page.urls.application(run.app_id, run.attempt_id, "/compare/")
        return link(url, shorten(run.name or run.app_id, 120)) + note(_ids(run))

    def action(run: RunSummary) -> object:
        return "This run" if _is_shown(page, run) else link(page.urls.page("/compare/", baseline=_ids(run)), "Compare")

    return [
        Column("Name", lambda run: run.name, cell=name, wide=True),
        Column("Outcome", lambda run: OUTCOME_LABELS[run.outcome], cell=lambda run: outcome_badge(run.outcome)),
        Column("Started", lambda run: run.start_ms, TIME),
        Column("Duration", lambda run: round(1000 * run.duration_seconds), DURATION),
        Column("Task time", lambda run: round(1000 * run.task_seconds), DURATION),
        Column("Input", lambda run: run.input_bytes, SIZE),
        Column("Shuffle write", lambda run: run.shuffle_write_bytes, SIZE),
        Column("Failed tasks", lambda run: run.failed_tasks, NUMBER),
        Column("Baseline", _ids, cell=action, sortable=False),
    ]


def _changes(page: AttemptPage, comparison: Comparison) -> dict[str, Any]:
    ours, theirs = page.urls, AttemptUrls(page.request, comparison.baseline.app_id, comparison.baseline.attempt_id)

    def linked(urls: AttemptUrls, kind: str, number: int | None) -> object:
        url: Callable[[int], str] = {"query": urls.execution, "job": urls.job, "stage": urls.stage}[kind]
        return MISSING if number is None else link(url(number), f"{kind.capitalize()} {number}")

    def described(change: QueryChange) -> Markup:
        operators = [f"+{name}" for name in change.added_operators]
        operators += [f"\N{MINUS SIGN}{name}" for name in change.removed_operators]
        counts = f"{change.times:,} like it, and {change.baseline_times:,} in the baseline"
        text = escape(shorten(change.description, 160)) + note(counts * (max(change.times, change.baseline_times) > 1))
        return text + note(shorten("  ".join(operators)), "warn")

    times: list[Column[Any]] = [
        Column("Time", lambda row: round(1000 * row.seconds), DURATION, help=_SHARE),
        Column("Baseline time", lambda row: round(1000 * row.baseline_seconds), DURATION, help=_SHARE),
        Column(
            "Difference",
            lambda row: round(1000 * row.difference_seconds),
            DURATION,
            cell=lambda row: _signed(row.difference_seconds),
        ),
        Column("Reason", lambda row: row.reason and row.reason.value, choices=[kind.value for kind in ReasonKind]),
    ]
    queries: list[Column[QueryChange]] = [
        Column("This run", lambda row: row.id, ID, cell=lambda row: linked(ours, row.kind, row.id)),
        Column("Baseline", lambda row: row.baseline_id, ID, cell=lambda row: linked(theirs, row.kind, row.baseline_id)),
        Column("Description", lambda row: row.description, cell=described, wide=True),
    ]
    stages: list[Column[StageChange]] = [
        Column("This run", lambda row: row.stage, ID, cell=lambda row: linked(ours, "stage", row.stage)),
        Column(
            "Baseline", lambda row: row.baseline_stage, ID, cell=lambda row: linked(theirs, "stage", row.baseline_stage)
        ),
        Column("Name", lambda row: row.name, wide=True),
    ]
    settings: list[Column[SettingChange]] = [
        Column("Setting", lambda row: row.name),
        Column("This run", lambda row: "not set" if row.value is None else row.value, wide=True),
        Column("Baseline", lambda row: "not set" if row.baseline_value is None else row.baseline_value, wide=True),
    ]
    return {
        "queries": page.table("query", queries + times, comparison.queries, page_size=20),
        "stages": page.table("stage", stages + times, comparison.stages, page_size=20),
        "settings": page.table("setting", settings, comparison.settings, page_size=20),
    }
