"""A table's state in the URL, and the links that change it."""

import re
from collections.abc import Sequence
from datetime import tzinfo
from functools import cached_property
from typing import Generic, TypeVar
from zoneinfo import ZoneInfo

from markupsafe import Markup
from starlette.exceptions import HTTPException
from starlette.responses import Response, StreamingResponse

from uimeta.server.ui.glossary import explain
from uimeta.server.ui.page_request import PageRequest
from uimeta.server.ui.replies import HEADERS, attachment
from uimeta.server.ui.tables.columns import Column
from uimeta.server.ui.tables.export import csv_pieces
from uimeta.server.ui.tables.selection import COMPARISONS, CONTAINS, Filter, Selection, search_words
from uimeta.server.ui.tables.sources import RowSource
from uimeta.views.links import Parameter

R = TypeVar("R")

MAX_PAGE_SIZE = 10_000
MAX_CONDITIONS = 20
_FILTER = re.compile(f"(.+?)({'|'.join([*COMPARISONS, CONTAINS])})(.*)", re.DOTALL)


class PageTable(Generic[R]):
    """A table whose state is in the parameters that start with its tag, such as `task.sort`."""

    def __init__(
        self,
        page: PageRequest,
        tag: str,
        columns: Sequence[Column[R]],
        source: RowSource[R],
        sort: str | None,
        descending: bool,
        page_size: int,
    ) -> None:
        self.tag = tag
        self.columns = columns
        self._source = source
        self._urls = page.urls
        self._parameters = page.request.query_params
        self._named = {name.lower(): column for column in columns for name in (*column.aliases, column.title)}
        self._wanted_page = max(page.integer(f"{tag}.page", 1), 1)
        self.page_size = page.integer(f"{tag}.pageSize", page_size)
        if not 1 <= self.page_size <= MAX_PAGE_SIZE:
            raise HTTPException(400, f"A page holds 1 to {MAX_PAGE_SIZE:,} rows. Export CSV to get them all.")
        self.search = page.typed(f"{tag}.search")
        words, conditions = search_words(self.search), list(filter(None, self._parameters.getlist(f"{tag}.filter")))
        if len(words) + len(conditions) > MAX_CONDITIONS:
            raise HTTPException(400, f"A table takes at most {MAX_CONDITIONS} search words and filters.")
        self.takes_filters = source.takes_filters
        if conditions and not source.takes_filters:
            raise HTTPException(400, "This table is filtered by the fields above it.")
        self._zone = _time_zone(page.text(f"{tag}.zone", "UTC"))
        self.filters = [self._filter(text) for text in conditions]
        default = self._named[sort.lower()] if sort else None
        asked = self._named.get(page.text(f"{tag}.sort", "").lower())
        self.sort = asked if asked and asked.sortable else default
        self.descending = page.text(f"{tag}.desc", str(descending and self.sort is default)).lower() == "true"
        self.narrowed = bool(words or self.filters)
        is_default = not self.narrowed and self.sort is default and self.descending == descending
        wanted = {self._named.get(title.lower()) for title in self._parameters.getlist(f"{tag}.show")}
        wanted |= {self.sort, *(condition.column for condition in self.filters)}
        self.shown = [column for column in columns if not column.optional or column in wanted]
        self._selection = Selection(
            columns, self.shown, words, self.filters, self._zone, self.sort, self.descending, is_default
        )

    @cached_property
    def _window(self) -> tuple[int, int, list[R]]:
        def select(page: int) -> tuple[int, int, list[R]]:
            total, rows = self._source.select(self._selection, (page - 1) * self.page_size, page * self.page_size)
            return page, total, list(rows)

        window = _, total, rows = select(self._wanted_page)
        return window if rows or not total else select(-(-total // self.page_size))

    @property
    def page(self) -> int:
        return self._window[0]

    @property
    def total(self) -> int:
        return self._window[1]

    @property
    def rows(self) -> list[R]:
        return self._window[2]

    @property
    def last_page(self) -> int:
        return max(-(-self.total // self.page_size), 1)

    def body(self) -> Markup:
        cells = [(f'<td class="{column.style}">' if column.style else "<td>", column.html) for column in self.shown]
        return Markup("".join([f"<tr>{''.join([f'{tag}{html(row)}' for tag, html in cells])}" for row in self.rows]))

    def help(self, column: Column[R]) -> str | None:
        return column.help or explain(column.title)

    def url(self, **changes: Parameter) -> str:
        """Return the URL with some of this table's parameters changed, on its first page unless one is given."""
        return self._urls.here({f"{self.tag}.{name}": value for name, value in {"page": None, **changes}.items()})

    def sort_url(self, column: Column[R]) -> str:
        descending = not self.descending if column is self.sort else column.kind.parse is not None
        return self.url(sort=column.title, desc=str(descending).lower())

    def url_without(self, removed: Filter[R]) -> str:
        return self.url(filter=[str(condition) for condition in self.filters if condition is not removed])

    def chosen(self, column: Column[R]) -> Filter[R] | None:
        """Return the filter that the column's menu of choices shows."""
        offered = [f"{column.title}={choice}".lower() for choice in column.choices]
        return next((condition for condition in self.filters if str(condition).lower() in offered), None)

    @property
    def own_parameters(self) -> list[str]:
        return [
            f"{self.tag}.{name}" for name in ("page", "pageSize", "sort", "desc", "search", "filter", "show", "zone")
        ]

    def carried_parameters(self) -> list[tuple[str, str]]:
        """Return the parameters that the table's form must carry along, since it has no field for them."""
        own = {f"{self.tag}.{name}" for name in ("page", "search", "filter", "show")}
        return [(name, value) for name, value in self._parameters.multi_items() if name not in own]

    @property
    def csv_url(self) -> str:
        return self._urls.here({"export": self.tag})

    def close(self) -> None:
        """Free the rows now. The table and its page refer to each other, so otherwise a rare collection would."""
        # The source, the columns' functions and the cached properties may all hold rows.
        vars(self).clear()

    def csv(self) -> Response:
        pieces = self._source.exported(self._selection)
        headers = HEADERS | attachment(f"{self.tag}.csv")
        return StreamingResponse(csv_pieces(self.columns, pieces), headers=headers, media_type="text/csv")

    def _filter(self, text: str) -> Filter[R]:
        match = _FILTER.fullmatch(text[:1000])
        if not match or not (column := self._named.get(match[1].strip().lower())):
            titles = ", ".join(column.title for column in self.columns)
            raise HTTPException(400, f"The filter {text[:80]!r} must compare one of these columns: {titles}.")
        operator, operand = match[2], match[3].strip()
        try:
            return Filter.of(column, operator, operand, self._zone)
        except (ValueError, OverflowError):
            message = f"{column.title} cannot be compared with {operand[:80]!r}. Write it like {column.kind.example}."
            raise HTTPException(400, message) from None


def _time_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name[:100])
    except (KeyError, ValueError, OSError):
        raise HTTPException(400, f"The time zone {name[:80]!r} is unknown. Choose another at the top.") from None
