"""One tenant's stores, through which every entry point opens, converts and publishes attempts."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from uimeta.catalog import AccessFilter, Catalog, CatalogEntry
from uimeta.eventlog import EventLog
from uimeta.fleet.cache import FleetCache
from uimeta.ingest.convert import Refresh, Report, Status
from uimeta.model.attempt_id import AttemptId
from uimeta.model.outcome_report import OutcomeReport
from uimeta.redaction import Redactor
from uimeta.repository.conversions import Conversions, waiting_for_conversions
from uimeta.repository.errors import ConversionFailed, UnknownApplication, UnresolvedApplication
from uimeta.repository.locator import Locator, logs_of_one_application, names_a_log
from uimeta.repository.outcomes import OutcomeReports
from uimeta.repository.publishing import Publisher, run_here
from uimeta.repository.reader import RepositoryReader
from uimeta.repository.removals import listed_start_ms
from uimeta.repository.workers import Workers
from uimeta.settings import Settings
from uimeta.snapshot import RecordCache, SnapshotStore
from uimeta.storage import Access, open_store
from uimeta.views.application import Application
from uimeta.views.redacted import redacted_attempt

if TYPE_CHECKING:
    from uimeta.insight.compare import Comparison

T = TypeVar("T")

# A name is an id, `ID/ATTEMPT`, or the path or URL of an event log.
AttemptName = str | os.PathLike[str]


class Repository:
    """One tenant's snapshots, catalog, fleet tables and logs, without any restriction. Thread-safe.

    Logs are converted in `workers`, or else in the calling process. Making a repository costs no request, and
    pyarrow is imported only once the catalog or the fleet is read.
    """

    def __init__(self, settings: Settings, cache: RecordCache | None = None, workers: Workers | None = None) -> None:
        self.settings = settings
        self.store = open_store(settings.snapshots, settings.storage_options)
        # Searches obey the current redaction rules, whichever rules a row was written under.
        shown = partial(redacted_attempt, redactor=Redactor(settings.redaction_patterns))
        self._locator = Locator(settings)
        # A run that is not converted yet can be opened only from its log.
        self.catalog = Catalog(self.store, settings.tenant, shown=shown, opens_log=self._locator.locations.hold)
        self.snapshots = SnapshotStore(self.store, settings.tenant, cache, partial(listed_start_ms, self.catalog))
        self._outcomes = OutcomeReports(settings, self.snapshots, self.catalog)
        self.publisher = Publisher(settings, self.store, self.catalog, self._outcomes)
        self.conversions = Conversions(settings, self.snapshots, self.publisher, workers)
        self._fleet_cache = FleetCache()

    @cached_property
    def reader(self) -> RepositoryReader:
        """The reader to which no access rule applies."""
        return self.restricted(AccessFilter())

    def restricted(self, access_filter: AccessFilter, max_queued_replays: int | None = None) -> RepositoryReader:
        """A reader that knows only the attempts that pass the filter."""
        return RepositoryReader(
            self.settings,
            self.snapshots,
            self.catalog,
            self.conversions,
            self._locator,
            self._fleet_cache,
            access_filter,
            max_queued_replays,
        )

    def open(self, name: AttemptName) -> Application:
        """The attempt that a user names, or the latest of several. Its log is converted first if it has to be.

        A name can be any path, so one that comes from a request or a model must go to a reader instead.
        """
        if not os.fspath(name):
            raise UnresolvedApplication("no application was named; give its id, or the path of its event log")
        if not names_a_log(name):
            return self._open_id(AttemptId.parse(os.fspath(name)))
        logs = logs_of_one_application(os.fspath(name), self.settings.storage_options)
        return max(map(self._open_log, logs), key=lambda app: app.attempt.start_ms)

    def ask(self, name: AttemptName, question: Callable[[Application], T]) -> T:
        """Opens an attempt and answers a question about it, even if its snapshot is replaced meanwhile."""
        return waiting_for_conversions(lambda: self.reader.ask(self.open(name), question))

    def compare(self, app: Application, baseline: Application | AttemptName | None) -> "Comparison":
        """Compares a run with a baseline, which by default is a recent good run of the same job."""
        other = baseline if baseline is None or isinstance(baseline, Application) else self.open(baseline)
        return waiting_for_conversions(lambda: self.reader.compare(app, other))

    def convert(self, log: EventLog, refresh: Refresh = Refresh.REPLAY) -> Report:
        """Brings a log's snapshot up to date and publishes it. `conversions.start` does so without waiting."""
        return self.conversions.start(log, refresh).report.result()

    def publish(self, entries: Iterable[CatalogEntry], access: Access | None) -> None:
        """Makes committed snapshots known: first by their catalog rows, then by their rows in the fleet's tables.

        `access` is that of the least readable of their logs. With workers, the fleet's rows are not waited for.
        """
        self.publisher.publish(list(entries), access, self._run_in_worker if self.conversions.workers else run_here)

    def report_outcome(self, name: AttemptName | AttemptId, report: OutcomeReport) -> AttemptId | None:
        """Stores how an attempt ended. Returns the attempt, or None if the report waits for its log.

        As with `open`, text can be any path, so a name from a request must be given as an `AttemptId`.
        """
        if not isinstance(name, AttemptId):
            name = self.open(name).attempt.id if names_a_log(name) else AttemptId.parse(os.fspath(name))
        snapshots = self._outcomes.add(name, report)
        self.conversions.forget_heads()
        return max(snapshots, key=lambda snapshot: snapshot.header.attempt.start_ms).id if snapshots else None

    def _run_in_worker(self, function: Callable[..., object], *arguments: Any) -> None:
        assert self.conversions.workers
        self.conversions.workers.pool.submit(lambda process: process.start(function, *arguments))

    def _open_id(self, name: AttemptId) -> Application:
        try:
            return waiting_for_conversions(lambda: self.reader.find(name))
        except UnknownApplication:
            heads = [head for head in self.snapshots.heads(name.app_id) if not head.tombstone]
        if known := sorted(str(head.id) for head in heads if name.attempt_id):
            raise UnresolvedApplication(f"{name.app_id} has no attempt {name.attempt_id}; there is {', '.join(known)}")
        raise UnresolvedApplication(
            f"{name} is neither a file nor an application in {self.settings.snapshots}; "
            "give the path of its event log, or say where to look with --snapshots or --logs"
        )

    def _open_log(self, log: EventLog) -> Application:
        report = self.convert(log)
        if report.status not in (Status.CONFLICT, Status.SKIPPED):
            return self._open_converted(report)
        # The store keeps another log's snapshot under these ids, or a tombstone, but the question is about this log.
        directory = tempfile.mkdtemp(prefix="uimeta-")
        try:
            private = Repository(replace(self.settings, snapshots=directory))
            app = private._open_converted(private.convert(log))
        except BaseException:
            shutil.rmtree(directory)
            raise
        weakref.finalize(app, shutil.rmtree, directory, ignore_errors=True)
        return app

    def _open_converted(self, report: Report) -> Application:
        if not (report.entry and (snapshot := self.snapshots.open(*report.entry.attempt.id))):
            raise ConversionFailed(report.message or f"the snapshot of {report.url} was removed as it was being opened")
        return Application(snapshot, self.settings, self.snapshots.cache)
