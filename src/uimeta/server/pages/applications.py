"""The list of applications, searched and paged in the catalog."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from markupsafe import Markup
from msgspec.structs import replace
from starlette.exceptions import HTTPException
from starlette.responses import Response

from uimeta.catalog import CatalogEntry, CatalogQuery, CatalogReader, SearchWord, Sort
from uimeta.model.application import OutcomeSource
from uimeta.model.failures import MAX_CAUSE_LENGTH
from uimeta.server.access import follower_progress, principal_of
from uimeta.server.ui.amounts import cost_measure
from uimeta.server.ui.formats import DURATION, SIZE, TEXT, TIME, Kind
from uimeta.server.ui.html import link, moment, note
from uimeta.server.ui.page import OUTCOME_LABELS, Page, outcome_badge
from uimeta.server.ui.replies import Reply
from uimeta.server.ui.routing import Pages
from uimeta.server.ui.tables import Column, RowSource, Selection
from uimeta.server.ui.tables.selection import number_range
from uimeta.settings import Settings
from uimeta.storage import open_store
from uimeta.text import shorten
from uimeta.views.application import silent_before_ms
from uimeta.views.cost import RunCost

pages = Pages()
TAB = pages.site_tab("Applications", "/", 10)

_OUTCOME_SOURCES = {
    OutcomeSource.YARN: "by YARN",
    OutcomeSource.KUBERNETES: "by Kubernetes",
    OutcomeSource.RECORDER: "recorded",
    OutcomeSource.REPORT: "reported",
}
_NOT_READ_YET = "Only the start and the end of its log have been read. Open it to read the rest now."
_PAGE_SIZE = 50
_EXPORTED_PER_QUERY = 20_000
_MAX_BOUND = 2**62
_PROPERTY = "property."
# These label the filter's fields, by their parameters.
_LABELS = {
    "name": "Name contains",
    "user": "User",
    "queue": "Queue",
    "namespace": "Namespace",
    "tag": "Tag",
    "logSource": "Log source contains",
    "startedAfter": "Started after",
    "startedBefore": "Started before",
    "minDuration": "Took at least",
    "maxDuration": "Took at most",
}
# Each of these parameters is a bound, and sets a field of the query.
_BOUNDS = {
    "startedAfter": ("min_start_ms", TIME),
    "startedBefore": ("max_start_ms", TIME),
    "minDuration": ("min_duration_ms", DURATION),
    "maxDuration": ("max_duration_ms", DURATION),
}


class _CatalogRows(RowSource[CatalogEntry]):
    takes_filters = False

    def __init__(self, catalog: CatalogReader, query: CatalogQuery) -> None:
        self._catalog = catalog
        self._query = query

    def select(
        self, selection: Selection[CatalogEntry], start: int, stop: int | None
    ) -> tuple[int, Iterable[CatalogEntry]]:
        query = replace(
            self._query,
            words=[_where_shown(word, selection) for word in selection.words],
            sort=Sort(selection.sort.field) if selection.sort else Sort.START,
            with_previews=True,
            descending=selection.descending,
            offset=min(start, _MAX_BOUND),
            limit=_EXPORTED_PER_QUERY if stop is None else stop - start,
        )
        first = self._catalog.search(query)

        def everything() -> Iterator[CatalogEntry]:
            yield from first.entries
            for offset in range(start + query.limit, first.total, query.limit):
                yield from self._catalog.search(replace(query, offset=offset)).entries

        return first.total, everything() if stop is None else first.entries


def _where_shown(word: str, selection: Selection[CatalogEntry]) -> SearchWord:
    """Return the word with the places in which the list could show it."""
    fields = {column.field: column.kind for column in selection.shown if column.field}
    ranges = {}
    for field, kind in fields.items():
        if kind in (DURATION, SIZE) and word[-1].isalpha():
            with suppress(ValueError):
                low, high = number_range(kind, word)
                ranges[field] = min(math.ceil(low), _MAX_BOUND), min(math.floor(high), _MAX_BOUND)
    texts = [field for field, kind in fields.items() if kind is TEXT and field != Sort.OUTCOME]
    return SearchWord(
        word,
        # The cause is shown below the name, and the attempt below the id.
        columns={"cause", "attempt_id", *(field for field in texts if not field.startswith(_PROPERTY))},
        properties=[field.removeprefix(_PROPERTY) for field in texts if field.startswith(_PROPERTY)],
        times=[field for field, kind in fields.items() if kind is TIME],
        zone=selection.zone,
        outcomes=[outcome for outcome, label in OUTCOME_LABELS.items() if word in label.lower()],
        ranges=ranges,
    )


def _bound(page: Page, name: str, kind: Kind) -> int | None:
    if not (text := page.typed(name)) or not kind.parse:
        return None
    try:
        return max(min(int(kind.parse(text)), _MAX_BOUND), -_MAX_BOUND)
    except (ValueError, OverflowError):
        raise HTTPException(
            400, f"{_LABELS[name]} ({name}) cannot be {text[:80]!r}. Write it like {kind.example}."
        ) from None


def _query(page: Page, indexed_properties: Iterable[str]) -> CatalogQuery:
    outcome = page.outcome_asked_for()
    query = CatalogQuery(
        name=page.typed("name"),
        user=page.typed("user") or None,
        queue=page.typed("queue") or None,
        namespace=page.typed("namespace") or None,
        tag=page.typed("tag") or None,
        source_location=page.typed("logSource"),
        properties={name: value for name in indexed_properties if (value := page.typed(_PROPERTY + name))},
        any_case=True,
        completed={"true": False, "false": True}.get(page.typed("showIncomplete").lower()),
        outcomes=[outcome] if outcome else [],
        silent_before_ms=silent_before_ms(),
    )
    return replace(query, **{field: _bound(page, name, kind) for name, (field, kind) in _BOUNDS.items()})


def _columns(page: Page, query: CatalogQuery, indexed_properties: Iterable[str]) -> list[Column[CatalogEntry]]:
    def name(entry: CatalogEntry) -> Markup:
        attempt = entry.attempt
        url = page.urls.application(attempt.app_id, attempt.attempt_id)
        cause = note(shorten(attempt.cause or "", MAX_CAUSE_LENGTH), "bad")
        return link(url, shorten(attempt.name or attempt.app_id, 160)) + cause

    def identity(entry: CatalogEntry) -> Markup:
        attempt = entry.attempt
        code = Markup("<code>{}</code>").format(shorten(attempt.app_id, 80))
        return code + note(attempt.attempt_id and f"attempt {shorten(attempt.attempt_id, 40)}")

    def outcome(entry: CatalogEntry) -> Markup:
        if entry.is_preview:
            return Markup('<span class="hint" data-tip="{}">Not read yet</span>').format(_NOT_READ_YET)
        badge = outcome_badge(entry.outcome(query.silent_before_ms))
        marked = Markup('<span data-tip="{}">{}</span>').format(entry.attempt.evidence, badge)
        source = note(_OUTCOME_SOURCES.get(entry.attempt.outcome_source))
        return marked + source + note(entry.attempt.partial and "partial log")

    def download(entry: CatalogEntry) -> Markup:
        url = page.urls.application(*entry.attempt.id, "/event-log/")
        return Markup('<a href="{}">Download</a>').format(url)

    def source(entry: CatalogEntry) -> Markup:
        return link(
            page.urls.here({"logSource": entry.source_location, "app.page": None}), shorten(entry.source_location)
        )

    def extra(title: str, field: str, value: Callable[[CatalogEntry], object]) -> Column[CatalogEntry]:
        return Column(title, value, optional=True, sortable=False, field=field)

    def indexed(key: str) -> Column[CatalogEntry]:
        return extra(key, _PROPERTY + key, lambda entry: entry.attempt.properties.get(key))

    return [
        Column(
            "Outcome",
            lambda entry: None if entry.is_preview else OUTCOME_LABELS[entry.outcome(query.silent_before_ms)],
            cell=outcome,
            field=Sort.OUTCOME,
            help="Ended means that the log shows no failure; it cannot show whether the driver program succeeded.",
        ),
        Column("Name", lambda entry: entry.attempt.name, cell=name, wide=True, field=Sort.NAME),
        Column("ID", lambda entry: entry.attempt.app_id, cell=identity, field=Sort.APP_ID),
        extra("Attempt", "attempt_id", lambda entry: entry.attempt.attempt_id),
        Column("User", lambda entry: entry.attempt.user, field=Sort.USER),
        Column("Queue", lambda entry: entry.attempt.queue, field=Sort.QUEUE, optional=True),
        extra("Namespace", "namespace", lambda entry: entry.attempt.namespace),
        extra("Tags", "tags", lambda entry: ", ".join(entry.attempt.tags)),
        *map(indexed, indexed_properties),
        Column("Started", lambda entry: entry.attempt.since_ms, TIME, field=Sort.START),
        Column(
            "Completed",
            lambda entry: entry.attempt.until_ms if entry.attempt.completed else None,
            TIME,
            field=Sort.END,
            optional=True,
        ),
        Column("Duration", lambda entry: entry.duration_ms, DURATION, field=Sort.DURATION),
        _cost_column(principal_of(page.request).reader.settings),
        Column("Last updated", lambda entry: entry.last_activity_ms, TIME, field=Sort.LAST_ACTIVITY, optional=True),
        Column("Version", lambda entry: entry.attempt.spark_version, sortable=False, field="spark_version"),
        extra("Cause", "cause", lambda entry: entry.attempt.cause),
        Column(
            "Log source",
            lambda entry: entry.source_location,
            cell=source,
            optional=True,
            sortable=False,
            field="source_location",
        ),
        Column("Snapshot size", lambda entry: entry.stored_bytes or None, SIZE, field=Sort.STORED_BYTES, optional=True),
        Column("Event log", lambda entry: entry.source.rstrip("/").rpartition("/")[2], cell=download, sortable=False),
    ]


def _cost_column(settings: Settings) -> Column[CatalogEntry]:
    """Return the column of money, or of core-hours where no price is configured."""

    def value(entry: CatalogEntry) -> float | None:
        cost = RunCost.listed(entry.attempt, settings)
        return cost and (cost.money if settings.has_prices else cost.core_hours)

    title, kind = cost_measure(settings)
    meaning = "What its executors and its driver held, whether or not they used it."
    return Column(title, value, kind, field=Sort.COST, help=meaning, aliases=["Cost", "Core-hours"])


def _conditions(page: Page, query: CatalogQuery) -> list[tuple[str, object]]:
    """Return the label and value of each field of the filter that is set, which show even when the filter is folded."""
    shown: dict[str, object] = {label: shorten(page.typed(name), 60) for name, label in _LABELS.items()}
    for name, ms in (("startedAfter", query.min_start_ms), ("startedBefore", query.max_start_ms)):
        shown[_LABELS[name]] = "" if ms is None else moment(ms)
    shown["Outcome"] = "".join(OUTCOME_LABELS[outcome] for outcome in query.outcomes)
    shown |= {name: shorten(value, 60) for name, value in query.properties.items()}
    return [(label, value) for label, value in shown.items() if value]


def _open_file_problems(settings: Settings) -> list[str]:
    """Return why running applications may be missing from the list."""
    problems = {open_store(location, settings.storage_options).open_file_problem() for location in settings.logs}
    return sorted(filter(None, problems))


@pages.site("/", TAB)
def applications(page: Page) -> Reply | Response:
    reader = principal_of(page.request).reader
    indexed = reader.settings.indexed_properties
    query = _query(page, indexed)
    prices = reader.settings.core_hour_price or 0, reader.settings.gib_hour_price or 0
    rows = _CatalogRows(reader.catalog, replace(query, cost_weights=prices) if any(prices) else query)
    everything = CatalogQuery(silent_before_ms=query.silent_before_ms, outcomes=[], any_case=True)
    return page.render(
        "applications.html",
        applications=page.table("app", _columns(page, query, indexed), rows, "Started", True, _PAGE_SIZE),
        query=query,
        narrowed=query != everything,
        conditions=_conditions(page, query),
        labels=_LABELS,
        outcomes=OUTCOME_LABELS,
        indexed_properties=indexed,
        locations=reader.settings.logs,
        open_file_problems=_open_file_problems(reader.settings),
        progress=follower_progress(page.request),
    )
