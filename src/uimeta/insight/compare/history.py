"""The other runs of an application's job, and the choice of a baseline among them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from heapq import merge
from itertools import islice

from msgspec.structs import replace

from uimeta.catalog import CatalogEntry, CatalogQuery, CatalogReader, Sort
from uimeta.errors import UimetaError
from uimeta.insight.compare.comparison import compare
from uimeta.insight.compare.result import Comparison, RunSummary
from uimeta.model.application import Attempt, Outcome
from uimeta.model.job_identity import identifying_values, job_name, key_values
from uimeta.model.spark_properties import spark_properties
from uimeta.settings import Settings
from uimeta.snapshot import SNAPSHOT_UNREADABLE, SnapshotStore
from uimeta.storage import StoreError
from uimeta.views.application import Application, silent_before_ms

GOOD_OUTCOMES = (Outcome.SUCCEEDED, Outcome.UNKNOWN)
RECENT_RUNS = 5
_PAGE_ROWS = 200
_MAX_SEARCHED_ROWS = 5000
_MAX_OPENED = 100
# Names such as `pyspark-shell` are shared by programs that have nothing in common.
_MIN_MATCHED = 0.3


class NoBaseline(UimetaError):
    pass


class JobHistory:
    """Finds the runs of a job among those that a catalog lists."""

    def __init__(self, settings: Settings, catalog: CatalogReader, snapshots: SnapshotStore) -> None:
        self._job_keys = settings.job_keys
        self._catalog = catalog
        self._snapshots = snapshots

    def other_runs(self, app: Application, query: CatalogQuery) -> Iterator[CatalogEntry]:
        """Yield the other runs of an attempt's job that match the query, in the order of their starts."""
        attempt, properties = app.attempt, app.spark_properties if self._job_keys else {}
        runs = self._runs(attempt, properties, query)
        return (entry for entry in runs if entry.attempt.id != attempt.id)

    def good_runs_before(self, attempt: Attempt, properties: Mapping[str, str]) -> Iterator[CatalogEntry]:
        """Yield the earlier runs of an attempt's job that did not fail and have full totals, the latest first."""
        query = CatalogQuery(max_start_ms=attempt.since_ms, completed=True, outcomes=GOOD_OUTCOMES)
        runs = self._runs(attempt, properties, query)
        return (entry for entry in runs if entry.attempt.id != attempt.id and not entry.attempt.partial)

    def _runs(self, attempt: Attempt, properties: Mapping[str, str], query: CatalogQuery) -> Iterator[CatalogEntry]:
        """Yield the runs of the job of an attempt with these Spark properties, in the order of their starts."""
        keys, name = identifying_values({**attempt.properties, **properties}, self._job_keys), job_name(attempt.name)
        query = replace(query, user=attempt.user, sort=Sort.START)
        by_name = (
            entry
            for entry in self._search(replace(query, name=max(name.split("*"), key=len)))
            if job_name(entry.attempt.name) == name and not identifying_values(entry.attempt.properties, self._job_keys)
        )
        if not keys:
            return by_name
        by_keys = (
            entry
            for entry in self._search(replace(query, properties=keys))
            if identifying_values(entry.attempt.properties, self._job_keys) == keys
        )
        # A row that was written before the keys were configured lacks them, and only its snapshot can tell.
        unindexed = (entry for entry in islice(by_name, _MAX_OPENED) if self._stored_keys(entry) == keys)
        return merge(by_keys, unindexed, key=lambda entry: entry.attempt.since_ms, reverse=query.descending)

    def _search(self, query: CatalogQuery) -> Iterator[CatalogEntry]:
        for offset in range(0, _MAX_SEARCHED_ROWS, _PAGE_ROWS):
            page = self._catalog.search(replace(query, offset=offset, limit=_PAGE_ROWS))
            yield from page.entries
            if offset + _PAGE_ROWS >= page.total:
                return

    def _stored_keys(self, entry: CatalogEntry) -> dict[str, str]:
        with suppress(*SNAPSHOT_UNREADABLE):
            if snapshot := self._snapshots.open(*entry.attempt.id):
                return key_values(spark_properties(snapshot), self._job_keys)
        return {}


def runs_of_job(app: Application, history: JobHistory, limit: int = 60) -> list[RunSummary]:
    """Return the runs of the same job around this one, the earliest first."""
    start_ms = app.attempt.start_ms
    later = list(islice(history.other_runs(app, CatalogQuery(min_start_ms=start_ms + 1, descending=False)), limit // 3))
    earlier = list(islice(history.other_runs(app, CatalogQuery(max_start_ms=start_ms)), limit - 1 - len(later)))
    return [*as_runs(earlier[::-1]), RunSummary.of(app.attempt, app.outcome), *as_runs(later)]


def compare_with_usual(
    app: Application, history: JobHistory, open_attempt: Callable[[str, str | None], Application]
) -> Comparison:
    """Compare a run with the one of middling duration among its job's latest good runs before it."""
    candidates = as_runs(islice(history.good_runs_before(app.attempt, app.spark_properties), RECENT_RUNS))
    left = sorted(candidates, key=lambda run: run.duration_seconds)
    while left:
        run = left.pop((len(left) - 1) // 2)
        try:
            comparison = compare(app, open_attempt(run.app_id, run.attempt_id))
        except StoreError:
            raise
        except UimetaError:
            # It was removed or damaged after the catalog listed it.
            continue
        if comparison.matched >= _MIN_MATCHED:
            return replace(comparison, candidates=candidates)
    job = f"{app.job_identity.name!r} by {app.attempt.user}"
    if candidates:
        raise NoBaseline(f"the earlier runs of {job} ran other queries, or cannot be read; name a baseline")
    raise NoBaseline(f"no earlier good run of {job} is known; name a baseline, or convert the earlier runs' logs")


def as_runs(entries: Iterable[CatalogEntry]) -> list[RunSummary]:
    return [RunSummary.of(entry.attempt, entry.outcome(silent_before_ms())) for entry in entries]
