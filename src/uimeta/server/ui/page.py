"""What a page's handler works with."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import xxhash
from markupsafe import Markup
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from uimeta.model.application import Outcome
from uimeta.server.ui.html import badge, colour_of
from uimeta.server.ui.page_request import PageRequest
from uimeta.server.ui.replies import Reply
from uimeta.server.ui.tables import Column, ListRows, PageTable, RowSource
from uimeta.server.ui.templating import templates
from uimeta.server.ui.urls import AttemptUrls
from uimeta.views.application import Application

R = TypeVar("R")

# A log cannot prove success, so most applications have merely ended.
OUTCOME_LABELS = {outcome: "Ended" if outcome is Outcome.UNKNOWN else outcome.capitalize() for outcome in Outcome}


def outcome_badge(outcome: Outcome) -> Markup:
    return badge(OUTCOME_LABELS[outcome])


@dataclass(frozen=True)
class Tab:
    title: str
    path: str
    order: int
    visible: Callable[[Application], bool] = lambda app: True


ATTEMPT_TABS: list[Tab] = []
SITE_TABS: list[Tab] = []


class Page(PageRequest):
    """A page being answered. Templates see it as `page`, and its links as `urls`."""

    def __init__(self, request: Request, tab: Tab | None = None) -> None:
        super().__init__(request)
        self.tab = tab
        self.site_title: str = request.app.state.options.title
        self.needs_sign_in: bool = request.app.state.options.auth.required
        self.is_signed_in = self.needs_sign_in and "principal" in request.scope["state"]
        self.site_tabs = SITE_TABS
        self._tables: dict[str, PageTable[Any]] = {}

    def table(
        self,
        tag: str,
        columns: Sequence[Column[R]],
        rows: Iterable[R] | RowSource[R],
        sort: str | None = None,
        descending: bool = False,
        page_size: int = 100,
    ) -> PageTable[R]:
        """Return a table for the macro `table`. `sort` is the title of the column that orders it by default."""
        source = rows if isinstance(rows, RowSource) else ListRows(partial(list, rows))
        table = self._tables[tag] = PageTable(self, tag, columns, source, sort, descending, page_size)
        return table

    def render(self, template: str, /, status: int = 200, **values: object) -> Reply | Response:
        """Return the page, or the CSV of one of its tables if that is what was asked for."""
        if tag := self.text("export", ""):
            if tag not in self._tables:
                raise HTTPException(400, f"This page has no table {tag[:50]!r} to export.")
            return self._tables[tag].csv()
        return Reply.of(self.fill(template, **values), status=status)

    def close(self) -> None:
        for table in self._tables.values():
            table.close()

    def fill(self, template: str, /, **values: object) -> str:
        return templates().get_template(template).render(page=self, urls=self.urls, **values)


class AttemptPage(Page):
    urls: AttemptUrls

    def __init__(self, request: Request, tab: Tab | None, app: Application) -> None:
        super().__init__(request, tab)
        self.app = app
        self.urls = AttemptUrls(request, app.attempt.app_id, app.attempt.attempt_id)
        self.outcome = app.outcome
        self.outcome_badge = outcome_badge(self.outcome)
        # It changes whenever the page might.
        self.version = xxhash.xxh3_64_hexdigest(repr((app.version, self.outcome)).encode())

    @property
    def tabs(self) -> list[Tab]:
        return [tab for tab in ATTEMPT_TABS if tab is self.tab or tab.visible(self.app)]

    @property
    def unfinished_hint(self) -> str:
        """The sentence that explains work without an end, or nothing while the application runs."""
        if self.outcome is Outcome.SILENT:
            return "The application went silent before they ended."
        return "" if self.outcome is Outcome.RUNNING else "The application ended before they did."

    def work_status(self, status: str) -> str:
        """Return a status in lower case. Work is never shown as running in an application that is not."""
        return "unfinished" if self.unfinished_hint and colour_of(status) == "run" else status.lower()

    def status_value(self, status: str) -> str:
        """Return `work_status` as a table's value, so that it can be searched for, filtered by and exported."""
        return self.work_status(status).upper()

    def work_badge(self, status: str) -> Markup:
        return badge(self.work_status(status))

    def nothing(self, subject: str, hint: str = "") -> Reply:
        """Return the page for an id that the application does not have. Its status is 200, as in Spark."""
        return Reply.of(self.fill("nothing.html", subject=subject, hint=hint))
