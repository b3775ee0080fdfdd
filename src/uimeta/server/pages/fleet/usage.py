"""Which jobs read and write a table, and which set a Spark property."""

from starlette.responses import Response

from uimeta.server.fleet_api import runs_for
from uimeta.server.pages.fleet.common import TAB, FleetPage, Row, field_column, pages
from uimeta.server.ui.formats import NUMBER, SIZE, TIME
from uimeta.server.ui.html import badge, link, moment, note
from uimeta.server.ui.page import Page
from uimeta.server.ui.replies import Reply
from uimeta.server.ui.tables import Column
from uimeta.text import shorten
from uimeta.views import links

_PAGE_ROWS = 50


@pages.site("/fleet/datasets/", TAB)
def fleet_datasets(page: Page) -> Reply | Response:
    from uimeta.fleet.usage import dataset_users, datasets

    view, name = FleetPage(page, runs_for(page.request)), page.typed("name")

    def name_column() -> Column[Row]:
        def cell(row: Row) -> object:
            return link(view.url("/fleet/datasets/", name=row["name"]), shorten(row["name"], 240))

        return field_column("Table or path", "name", cell=cell, wide=True)

    if name:
        columns = [
            name_column(),
            field_column("Direction", "direction", cell=_direction, choices=["read", "write"]),
            *_job_columns(view, "/overview/"),
            field_column("Size", "bytes", SIZE, help="The sum over these runs, where Spark counted it."),
            field_column("Rows", "rows", NUMBER, optional=True),
            field_column("Files", "files", NUMBER),
            field_column("Partitions", "partitions", NUMBER, optional=True),
        ]
        table = view.table("use", columns, dataset_users(view.runs, name), "Runs", _PAGE_ROWS)
    else:
        columns = [
            name_column(),
            field_column("Jobs that read", "read_jobs", NUMBER),
            field_column("Runs that read", "read_runs", NUMBER, optional=True),
            field_column("Read", "read_bytes", SIZE),
            field_column("Jobs that write", "write_jobs", NUMBER),
            field_column("Runs that write", "write_runs", NUMBER, optional=True),
            field_column("Written", "write_bytes", SIZE),
            field_column("Last used", "last_ms", TIME),
        ]
        table = view.table("dataset", columns, datasets(view.runs), "Read", _PAGE_ROWS)
    return view.render("fleet_datasets.html", name=name, rows=table)


@pages.site("/fleet/settings/", TAB)
def fleet_settings(page: Page) -> Reply | Response:
    from uimeta.fleet.usage import setting_users

    view, key = FleetPage(page, runs_for(page.request)), page.typed("key")

    def value(row: Row) -> object:
        return shorten(row["value"], 240) + note(row["query_id"] is not None and "set by the program")

    columns = [
        field_column("Setting", "key", wide=True),
        field_column("Value", "value", cell=value, wide=True),
        *_job_columns(view, "/environment/"),
    ]
    table = view.table("use", columns, setting_users(view.runs, key), "Runs", _PAGE_ROWS) if key else None
    return view.render("fleet_settings.html", key=key, rows=table)


def _direction(row: Row) -> object:
    return badge(row["direction"], "run" if row["direction"] == "read" else "warn")


def _job_columns(view: FleetPage, path: str) -> list[Column[Row]]:
    """Return the columns of a job. Its latest run links to the query concerned, or else to `path`."""

    def latest(row: Row) -> object:
        url = view.page.urls.application(row["app_id"], row["attempt_id"], "")
        return link(
            url + (path if row["query_id"] is None else links.execution(row["query_id"])), moment(row["start_ms"])
        )

    return [
        field_column("Job", "job", cell=lambda row: view.job_link(row["job"], row["user"]), wide=True),
        field_column("User", "user"),
        field_column("Latest run", "start_ms", TIME, cell=latest),
        field_column("Runs", "runs", NUMBER),
    ]
