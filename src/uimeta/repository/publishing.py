"""The step after a commit, which makes a snapshot show in lists and in the fleet's tables."""

from collections.abc import Callable, Sequence
from itertools import product

from uimeta.catalog import Catalog, CatalogEntry
from uimeta.eventlog import EventLog
from uimeta.ingest.convert import Report, Status
from uimeta.model.application import OutcomeSource
from uimeta.repository.outcomes import OutcomeReports
from uimeta.settings import Settings
from uimeta.storage import Access, Store, narrowest

# A runner calls `function(*arguments)`, in this process or in another.
Runner = Callable[..., object]


def run_here(function: Callable[..., object], *arguments: object) -> None:
    function(*arguments)


class Publisher:
    """Writes one tenant's catalog rows, and then has the fleet's rows written."""

    def __init__(self, settings: Settings, store: Store, catalog: Catalog, outcomes: OutcomeReports) -> None:
        # Each is called with every row that is published through this object.
        self.listeners: list[Callable[[CatalogEntry], None]] = []
        self._outcomes = outcomes
        self._settings = settings
        self._store = store
        self._catalog = catalog

    def publish(self, entries: Sequence[CatalogEntry], access: Access | None, run: Runner | None) -> None:
        """Add the entries to the catalog, and have `run` write their rows of the fleet.

        Those need a diagnosis. `run` is None where they have been written already.
        """
        entries = [self._outcomes.settle(entry) if _is_reported(entry) else entry for entry in entries]
        self._catalog.add(entries, access)
        for listener, entry in product(self.listeners, entries):
            listener(entry)
        if run and (ended := [entry for entry in entries if has_fleet_rows(entry)]):
            run(write_fleet_rows, self._settings, self._store, ended, access)

    def publish_converted(self, results: Sequence[tuple[EventLog, Report]], run: Runner | None) -> None:
        """Publish the rows that these conversions still need.

        A snapshot that was up to date lacks its row if its writer died between the two, or the catalog was lost.
        """
        unchanged = [log for log, report in results if report.entry and report.status is not Status.CONVERTED]
        known = {log.url for log, found in zip(unchanged, self.is_catalogued(unchanged), strict=True) if found}
        if new := [(report.entry, log.access) for log, report in results if report.entry and log.url not in known]:
            self.publish([entry for entry, _ in new], narrowest(access for _, access in new), run)

    def is_catalogued(self, logs: Sequence[EventLog], with_previews: bool = False) -> list[bool]:
        """Return for each log whether the catalog has it as it is now."""
        known = self._catalog.by_source((log.url for log in logs), with_previews) if logs else {}
        return [log.url in known and known[log.url].fingerprint == log.fingerprint for log in logs]


def _is_reported(entry: CatalogEntry) -> bool:
    return entry.attempt.outcome_source not in (OutcomeSource.LOG, OutcomeSource.RECORDER)


def has_fleet_rows(entry: CatalogEntry) -> bool:
    """Whether the attempt's fleet rows are written when it is published. A reader makes any other's on request."""
    return entry.attempt.completed and not entry.attempt.is_very_long


def write_fleet_rows(settings: Settings, store: Store, entries: Sequence[CatalogEntry], access: Access | None) -> None:
    # This import brings in all of diagnosis, which a first reply should not wait for.
    from uimeta.fleet.writer import write_rows

    write_rows(settings, store, [entry.attempt.id for entry in entries], access)
