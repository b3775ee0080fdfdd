"""What the fleet's pages share: links that carry the scope along, and the columns and charts of costs."""

import math
from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from markupsafe import Markup
from starlette.responses import Response

from uimeta.columns import Ints
from uimeta.fleet.scope import JOB, PROPERTY, USER, as_parameter, dimensions
from uimeta.model.application import Outcome
from uimeta.model.attempt_id import AttemptId
from uimeta.server.ui.amounts import AMOUNT, cost_measure
from uimeta.server.ui.bar_chart import ChartBar, bar_chart
from uimeta.server.ui.formats import DURATION, NUMBER, SIZE, TEXT, TIME, Kind, date
from uimeta.server.ui.html import link, note
from uimeta.server.ui.page import OUTCOME_LABELS, Page, outcome_badge
from uimeta.server.ui.replies import Reply
from uimeta.server.ui.routing import Pages
from uimeta.server.ui.tables import Column, PageTable
from uimeta.text import DAY_MS, MISSING, counted, percent, shorten
from uimeta.views.links import Parameter

if TYPE_CHECKING:
    import pyarrow as pa

    from uimeta.fleet.report import RecurringError
    from uimeta.fleet.runs import FleetRuns

Row = dict[str, Any]
Filters = Mapping[str, str | None]

pages = Pages()
TAB = pages.site_tab("Fleet", "/fleet/", 20)

MAX_BARS = 120
SHORT_PAGE_ROWS = 10
SAVING_HELP = (
    "Core-hours that fixing the largest finding of each run would save. Findings overlap, so they are not added."
)
_SECTIONS = {"/fleet/": "Cost", "/fleet/runs/": "Runs", "/fleet/datasets/": "Tables", "/fleet/settings/": "Settings"}


def field_column(title: str, field: str, kind: Kind = TEXT, **options: Any) -> Column[Row]:
    return Column(title, itemgetter(field), kind, field=field, **options)


def title_of(dimension: str) -> str:
    return dimension.removeprefix(PROPERTY) if dimension.startswith(PROPERTY) else dimension.capitalize()


def signed_percent(fraction: float | None) -> str:
    if fraction is None:
        return MISSING
    if abs(fraction) < 0.01:
        return "0%" if abs(fraction) < 0.005 else signed_percent(math.copysign(0.01, fraction))
    return ("\N{MINUS SIGN}" if fraction < 0 else "+") + percent(abs(fraction))


class FleetPage:
    """One of the fleet's pages, for the runs of a scope. Templates see it as `fleet`."""

    def __init__(self, page: Page, runs: "FleetRuns") -> None:
        self.page, self.runs, self.scope, self.settings = page, runs, runs.scope, runs.fleet.settings
        self.sections = _SECTIONS
        self.dimensions = {dimension: title_of(dimension) for dimension in dimensions(self.settings)}
        self.cost_title, self.cost_kind = cost_measure(self.settings)
        self.bounds = {name: page.text(name, "") or None for name in ("from", "to")}
        if not (runs.ends_at_latest_start or self.bounds["to"]):
            self.bounds["to"] = as_parameter(runs.to_ms)

    def url(self, path: str, filters: Mapping[str, str | None] = {}, /, **changes: Parameter) -> str:
        """Return the URL of one of the fleet's pages for this scope, with more filters and with other parameters."""
        return self._url(path, {**self.scope.filters, **filters}, changes)

    def url_without(self, path: str, dimension: str, /, **changes: Parameter) -> str:
        others = {name: value for name, value in self.scope.filters.items() if name != dimension}
        return self._url(path, others, changes)

    def _url(self, path: str, filters: Filters, changes: Mapping[str, Parameter]) -> str:
        period: dict[str, Parameter] = {"days": None if self.bounds["from"] else self.scope.days, **self.bounds}
        without = ",".join(name for name, value in filters.items() if not value) or None
        values = {name: value for name, value in filters.items() if value}
        return self.page.urls.site(path, **{**period, **values, "without": without, **changes})

    def span_url(self, from_ms: int, to_ms: int, /, **changes: Parameter) -> str:
        """Return the URL of the list of the runs that started between two times."""
        return self.url(
            "/fleet/runs/", **{"days": None, "from": as_parameter(from_ms), "to": as_parameter(to_ms)}, **changes
        )

    def job_link(self, job: str, user: str) -> Markup:
        return link(self.url("/fleet/job/", {JOB: job, USER: user}), shorten(job, 160) or "(no name)")

    def run_link(self, row: Any, path: str, text: object, /, **parameters: Parameter) -> Markup:
        ids = (row["app_id"], row["attempt_id"]) if isinstance(row, dict) else (row.app_id, row.attempt_id)
        return link(self.page.urls.application(*ids, path, **parameters), text)

    def change(self, now: float | None, before: float | None) -> str:
        """Return the words for the change on the period before, or nothing if that had none to compare with."""
        if not before or now is None:
            return ""
        change = signed_percent(now / before - 1)
        return "as in the period before" if change == "0%" else f"{change} on the period before"

    def table(
        self,
        tag: str,
        columns: list[Column[Row]],
        rows: "pa.Table",
        sort: str,
        page_size: int = 20,
        places: Ints | None = None,
    ) -> PageTable[Row]:
        from uimeta.server.ui.tables.arrow_rows import ArrowRows

        ids = ["app_id"] if "app_id" in rows.column_names else []
        return self.page.table(tag, columns, ArrowRows(rows, places, ids), sort, True, page_size)

    def render(self, template: str, **values: Any) -> Reply | Response:
        reply = self.page.render(template, fleet=self, amount=AMOUNT.show, saving_help=SAVING_HELP, **values)
        self.runs.release()
        return reply

    def held_columns(self) -> list[Column[Row]]:
        """Return the columns of what runs cost, if there are prices, and of what they held."""
        held = [
            field_column("Core-hours", "core_hours", AMOUNT, help="The cores that executors and drivers held."),
            field_column("GiB-hours", "memory_gib_hours", AMOUNT, help="The memory that they held, with overhead."),
        ]
        return [field_column("Cost", "cost", self.cost_kind), *held] if self.settings.has_prices else held

    def count_columns(self, url: Callable[..., str]) -> list[Column[Row]]:
        """Return the numbers of runs and of failed ones. `url(row, **parameters)` leads to a row's runs."""

        def column(title: str, field: str, **parameters: Parameter) -> Column[Row]:
            def cell(row: Row) -> object:
                return link(url(row, **parameters), NUMBER.show(row[field])) if row[field] else 0

            return field_column(title, field, NUMBER, cell=cell)

        return [column("Runs", "runs"), column("Failed", "failed_runs", outcome=Outcome.FAILED.value)]

    def run_table(self, places: Ints, sort: str, page_size: int, with_job: bool) -> PageTable[Row]:
        """Return the table of some runs."""
        from uimeta.fleet.arrow import each_text
        from uimeta.fleet.job_report import run_list

        def name(row: Row) -> Markup:
            ids = note(shorten(str(AttemptId(row["app_id"], row["attempt_id"])), 120))
            return self.run_link(row, "/overview/", shorten(row["name"] or row["app_id"], 160)) + ids

        job = field_column(
            "Job", "job", cell=lambda row: self.job_link(row["job"], row["user"]), wide=True, optional=not with_job
        )
        columns = [
            field_column("Name", "name", cell=name, wide=True),
            field_column("ID", "app_id", optional=True),
            field_column("Attempt", "attempt_id", optional=True),
            job,
            field_column("User", "user", optional=not with_job),
            field_column("Queue", "queue", optional=True),
            field_column("Namespace", "namespace", optional=True),
            field_column("Outcome", "outcome_label", cell=lambda row: outcome_badge(Outcome(row["outcome"]))),
            field_column("Started", "start_ms", TIME),
            field_column("Duration", "duration_ms", DURATION),
            field_column("Input", "input_bytes", SIZE, optional=with_job),
            *self.held_columns(),
            field_column("Could save", "saving_core_hours", AMOUNT, help=SAVING_HELP, optional=True),
        ]
        rows = run_list(self.runs)
        labels = each_text(rows["outcome"], lambda outcome: OUTCOME_LABELS[Outcome(outcome)])
        return self.table("run", columns, rows.append_column("outcome_label", labels), sort, page_size, places)

    def error_columns(self) -> "list[Column[RecurringError]]":
        def message(row: "RecurringError") -> Markup:
            return self.run_link(row, "/diagnosis/", shorten(row.message or row.app_id, 240))

        return [
            Column("Error", lambda row: row.message, cell=message, wide=True),
            Column("Last seen", lambda row: row.last_ms, TIME),
            Column("Jobs", lambda row: row.jobs, NUMBER, help="Runs of one job count once."),
            Column("Runs", lambda row: row.attempts, NUMBER),
            Column("Failed runs", lambda row: row.failed_attempts, NUMBER),
        ]

    def day_chart(self, days: list[Row], field: str) -> tuple[str, Markup]:
        """Return the title and the chart of `cost` or `failed_runs`. In a long period, a bar sums several days."""
        is_cost, step, bars = field == "cost", -(-len(days) // MAX_BARS), []
        for start in range(0, len(days), step):
            own = days[start : start + step]
            from_ms, to_ms = own[0]["from_ms"], own[-1]["to_ms"]
            value, runs = (sum(day[name] for day in own) for name in (field, "runs"))
            dates = " to ".join(dict.fromkeys(date(ms, "%Y-%m-%d") for ms in (from_ms, to_ms)))
            part = ", in part" if (to_ms - from_ms + 1) % DAY_MS else ""
            figure = f"{self.cost_title}: {self.cost_kind.show(value)} in" if is_cost else f"Failed: {value:,} of"
            url = self.span_url(from_ms, to_ms, outcome=None if is_cost else Outcome.FAILED.value)
            tip = f"{dates}{part}\n{figure} {counted(runs, 'run')}"
            bars.append(ChartBar(value, "c0" if is_cost else "bad", tip, url, from_ms))
        label = f"{self.cost_title if is_cost else 'Failed runs'} {'by day' if step == 1 else f'for each {step} days'}"
        return label, bar_chart(label, bars, AMOUNT if is_cost else NUMBER, by_day=True)

    def run_chart(self, label: str, rows: list[Row], field: str, kind: Kind, caption: str) -> Markup:
        bars = []
        for row in rows:
            outcome = Outcome(row["outcome"])
            colour = {Outcome.FAILED: "bad", Outcome.RUNNING: "warn", Outcome.SILENT: "warn"}.get(outcome, "c0")
            tip = f"{shorten(row['name'], 80)}\n{OUTCOME_LABELS[outcome]}, {kind.show(row[field])}"
            url = self.page.urls.application(row["app_id"], row["attempt_id"])
            bars.append(ChartBar(row[field], colour, tip, url, row["start_ms"]))
        return bar_chart(label, bars, kind if kind is DURATION else AMOUNT, caption)
