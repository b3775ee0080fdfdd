"""What the runs that the user may see cost, what stands out among them, and the list that each figure leads to."""

from typing import TYPE_CHECKING, Any

import numpy as np
from starlette.responses import Response

from uimeta.fleet.scope import JOB, TAG, USER, USUAL_SINCE_MS
from uimeta.server.fleet_api import runs_for
from uimeta.server.pages.fleet.common import (
    SAVING_HELP,
    SHORT_PAGE_ROWS,
    TAB,
    Filters,
    FleetPage,
    Row,
    field_column,
    pages,
    signed_percent,
)
from uimeta.server.ui.amounts import AMOUNT
from uimeta.server.ui.formats import DURATION, NUMBER, PERCENT, TIME, Kind, date
from uimeta.server.ui.html import badge, link, note
from uimeta.server.ui.page import OUTCOME_LABELS, Page
from uimeta.server.ui.replies import Reply
from uimeta.server.ui.tables import Column, PageTable
from uimeta.text import shorten

if TYPE_CHECKING:
    import pyarrow as pa

    from uimeta.fleet.report import FleetReport


_CHANGE = Kind(signed_percent, PERCENT.parse, PERCENT.unit, PERCENT.example)
_DAY = Kind(lambda ms: date(ms, "%Y-%m-%d"))


@pages.site("/fleet/", TAB)
def fleet(page: Page) -> Reply | Response:
    from uimeta.fleet.report import report_on

    runs = runs_for(page.request, USUAL_SINCE_MS)
    view, groups, days = FleetPage(page, runs), runs.by_group(runs.scope.group_by), runs.by_day().to_pylist()
    report = report_on(runs, groups, 0)
    day_columns = [
        Column("Day", lambda row: _DAY.show(row["from_ms"]), wide=True),
        *view.count_columns(lambda row, **more: view.span_url(row["from_ms"], row["to_ms"], **more)),
        *view.held_columns(),
    ]
    return view.render(
        "fleet.html",
        report=report,
        cost_chart=view.day_chart(days, "cost"),
        failure_chart=view.day_chart(days, "failed_runs"),
        groups=_group_table(view, groups),
        groups_overlap=runs.scope.group_by == TAG,
        days=page.table("day", day_columns, days, "Day", True, SHORT_PAGE_ROWS),
        **_lists(view, report),
    )


@pages.site("/fleet/runs/", TAB)
def fleet_runs(page: Page) -> Reply | Response:
    from uimeta.fleet.report import totals_of
    from uimeta.fleet.run_table import outcomes_now

    outcome, runs = page.outcome_asked_for(), runs_for(page.request)
    places = runs.in_period[outcomes_now(runs.table, outcome)[runs.in_period]] if outcome else runs.in_period
    view = FleetPage(page, runs)
    table = view.run_table(places, view.cost_title, 50, with_job=True)
    return view.render(
        "fleet_runs.html", totals=totals_of(runs, places), runs=table, outcome=outcome or "", labels=OUTCOME_LABELS
    )


def _group_table(view: FleetPage, groups: "pa.Table") -> PageTable[Row]:
    import pyarrow as pa

    dimension = view.scope.group_by

    def filters(row: Row) -> Filters:
        return {dimension: row["name"]} | ({USER: row["user"]} if dimension == JOB else {})

    def name(row: Row) -> object:
        if dimension == JOB:
            return view.job_link(row["name"], row["user"])
        return link(view.url("/fleet/", filters(row)), shorten(row["name"] or "(none)", 160))

    def change(row: Row) -> object:
        return _CHANGE.show(row["change"]) if row["previous_runs"] or not len(view.runs.before) else note("new")

    costs, previous = groups["cost"].to_numpy(), groups["previous_cost"].to_numpy()
    total = view.runs.costs[view.runs.in_period].sum()
    groups = groups.append_column("share", pa.array(costs / (total or 1)))
    groups = groups.append_column("change", pa.array(costs / np.where(previous, previous, 1) - 1, mask=previous == 0))
    subject, (ranked_by, *held) = view.cost_title.lower(), view.held_columns()
    columns = [
        field_column(view.dimensions[dimension], "name", cell=name, wide=True),
        *([field_column("User", "user")] if dimension == JOB else []),
        ranked_by,
        field_column("Share", "share", PERCENT, help=f"Of the {subject} of all these runs."),
        field_column("Period before", "previous_cost", view.cost_kind, help=f"Its {subject} then.", optional=True),
        field_column("Change", "change", _CHANGE, cell=change, help=f"In {subject}, on the period before."),
        *view.count_columns(lambda row, **more: view.url("/fleet/runs/", filters(row), **more)),
        *held,
        field_column("Could save", "saving_core_hours", AMOUNT, help=SAVING_HELP),
        field_column("Could free", "saving_gib_hours", AMOUNT, help="The same in GiB-hours.", optional=True),
    ]
    return view.table("group", columns, groups, view.cost_title, SHORT_PAGE_ROWS)


def _lists(view: FleetPage, report: "FleetReport") -> dict[str, PageTable[Any]]:
    def linked(title: str, field: str, kind: Kind, path: str, scale: float = 1) -> Column[Any]:
        """Return a column whose figure links to the attempt that shows it."""

        def value(row: Any) -> float:
            return round(scale * float(getattr(row, field)))

        return Column(title, value, kind, cell=lambda row: view.run_link(row, path, kind.show(value(row))))

    def host(row: Any) -> object:
        return view.run_link(row, "/executors/", shorten(row.host, 240))

    job: list[Column[Any]] = [
        Column("Job", lambda row: row.job, cell=lambda row: view.job_link(row.job, row.user), wide=True),
        Column("User", lambda row: row.user),
    ]
    columns: dict[str, list[Column[Any]]] = {
        "wasteful_jobs": [
            *job,
            Column(
                "Main finding",
                lambda row: row.kind,
                cell=lambda row: view.run_link(row, "/diagnosis/", badge(row.kind, "warn")),
            ),
            Column("Runs", lambda row: row.runs, NUMBER),
            Column("Core-hours held", lambda row: row.core_hours, AMOUNT),
            Column("Could save", lambda row: row.saving_core_hours, AMOUNT, help=SAVING_HELP),
            Column("Share", lambda row: row.saving_core_hours / row.core_hours, PERCENT, help="Of those held."),
        ],
        "regressions": [
            *job,
            Column("Started", lambda row: row.start_ms, TIME),
            linked("Latest run", "seconds", DURATION, "/compare/", 1000),
            Column("Usual", lambda row: round(1000 * row.usual_seconds), DURATION, help="The median of those before."),
            Column("Slower by", lambda row: row.seconds / max(row.usual_seconds, 0.001) - 1, PERCENT),
        ],
        "recurring_errors": view.error_columns(),
        "bad_hosts": [
            Column("Host", lambda row: row.host, cell=host, wide=True),
            Column("Runs that blame it", lambda row: row.blamed_attempts, NUMBER),
            Column("Runs", lambda row: row.attempts, NUMBER),
            Column("Tasks", lambda row: row.tasks, NUMBER),
            Column("Failed tasks", lambda row: row.failed_tasks, NUMBER),
        ],
    }
    return {
        tag: view.page.table(tag, own, getattr(report, tag), page_size=SHORT_PAGE_ROWS) for tag, own in columns.items()
    }
