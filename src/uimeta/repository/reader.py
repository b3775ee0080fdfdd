"""Opens the attempts that someone may see, from their snapshots or, where those will not do, from their logs."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from uimeta.catalog import AccessFilter, Catalog
from uimeta.eventlog import EventLog, UnreadableLog, read_head
from uimeta.eventlog.log import IN_PROGRESS
from uimeta.fleet.cache import FleetCache
from uimeta.ingest.convert import Status
from uimeta.ingest.head import LogHead
from uimeta.kept_events import KeptEvents
from uimeta.model.attempt_id import AttemptId
from uimeta.redaction import Redactor
from uimeta.replay.engine import Replay, decode
from uimeta.repository.conversions import Conversions
from uimeta.repository.errors import ConversionFailed, Converting, TooManyReplays, UnknownApplication
from uimeta.repository.locator import Locator, of_application
from uimeta.repository.workers import ConversionTask
from uimeta.settings import Settings
from uimeta.snapshot import CorruptSnapshot, Draft, Head, Header, NewerSnapshot, Snapshot, SnapshotGone, SnapshotStore
from uimeta.snapshot.succession import coverage_of
from uimeta.storage import NotFound, StoreError
from uimeta.versions import REPLAY_VERSION
from uimeta.views.application import Application

if TYPE_CHECKING:
    from uimeta.fleet.reader import Fleet
    from uimeta.insight.compare import Comparison, JobHistory, RunSummary

T = TypeVar("T")


class RepositoryReader:
    """A repository as one person may read it. What they may not see has no snapshot, log, catalog row or error.

    It holds no state, so each request can have one. It raises `Converting` instead of waiting for a replay.
    """

    def __init__(
        self,
        settings: Settings,
        snapshots: SnapshotStore,
        catalog: Catalog,
        conversions: Conversions,
        locator: Locator,
        fleet_cache: FleetCache,
        access_filter: AccessFilter,
        max_queued_replays: int | None,
    ) -> None:
        self.settings = settings
        self.sees_everything = access_filter.sees_everything
        if settings.only_own_logs and settings.logs:
            access_filter = replace(access_filter, sees_source=locator.locations.hold)
        self.catalog = catalog.seen_by(access_filter)
        self._access_filter = access_filter
        self._snapshots = snapshots
        self._conversions = conversions
        self._locator = locator
        self._fleet_cache = fleet_cache
        self._max_queued_replays = max_queued_replays

    def open(self, app_id: str, attempt_id: str | None) -> Application:
        """The attempt with exactly these ids."""
        head = next((head for head in self._heads(app_id) if head.attempt_id == attempt_id), None)
        if head is None:
            self._convert_any(self._find_logs(app_id, attempt_id))
        elif head.tombstone:
            self._convert_any(self._logs_of_other_runs(head))
        if head is None or head.tombstone:
            raise UnknownApplication(app_id, attempt_id)
        return self._load(head)

    def attempts(self, app_id: str) -> list[Application]:
        """Every attempt of an application, the latest first."""
        heads = self._heads(app_id)
        if not heads:
            self._convert_any([log for log, _ in self._locator.by_name(app_id, None)] or self._catalogued_logs(app_id))
        elif None not in (known := {head.attempt_id for head in heads}):
            self._convert_any(
                [log for log, head in self._locator.by_name(app_id, None) if head.attempt_id not in known]
            )
        self._convert_any([log for head in heads if head.tombstone for log in self._logs_of_other_runs(head)])
        attempts = [self._load(head) for head in heads if not head.tombstone]
        if not attempts:
            raise UnknownApplication(app_id)
        return sorted(attempts, key=lambda app: app.attempt.start_ms, reverse=True)

    def find(self, name: AttemptId) -> Application:
        """The attempt that a person means by `ID/ATTEMPT`, or the latest one for `ID` alone."""
        return self.attempts(name.app_id)[0] if name.attempt_id is None else self.open(*name)

    def ask(self, app: Application, question: Callable[[Application], T]) -> T:
        """Returns the answer to a question about an attempt, whose snapshot may be replaced or damaged meanwhile.

        Damage inside a snapshot shows only when the record is read, so views are read through this.
        """
        try:
            return question(app)
        except SnapshotGone:
            self._conversions.forget_heads()
            return question(self.open(*app.attempt.id))
        except CorruptSnapshot:
            self._convert_any(self._find_logs(*app.attempt.id, app.header.source))
            raise

    def compare(self, app: Application, baseline: Application | AttemptId | None) -> "Comparison":
        """Compares a run with a baseline, which by default is a recent good run of the same job."""
        from uimeta.insight.compare import compare, compare_with_usual

        if baseline is None:
            return compare_with_usual(app, self.job_history, self.open)
        other = self.find(baseline) if isinstance(baseline, AttemptId) else baseline
        return self.ask(other, lambda other: compare(app, other))

    @property
    def job_history(self) -> "JobHistory":
        """Finds the runs of a job."""
        from uimeta.insight.compare import JobHistory

        return JobHistory(self.settings, self.catalog, self._snapshots)

    def runs_of_job(self, app: Application) -> "list[RunSummary]":
        """The runs of the same job around this one, the earliest first."""
        from uimeta.insight.compare import runs_of_job

        return runs_of_job(app, self.job_history)

    def fleet(self, timeout_s: float | None = None) -> "Fleet":
        """The tables across the attempts that the catalog lists now."""
        # It needs pyarrow, which a process that only opens applications never loads.
        from uimeta.fleet.reader import Fleet

        return Fleet(self.settings, self._snapshots.store, self.catalog, self._fleet_cache, timeout_s)

    def log_of(self, app: Application) -> EventLog | None:
        """The log of the attempt's own run, and never that of another run with the same ids."""
        logs = self._find_logs(*app.attempt.id, app.header.source, lambda run: run.identity == app.header.identity)
        return next(iter(logs), None)

    def _logs_of_other_runs(self, tombstone: Head) -> list[EventLog]:
        """A tombstone is for one run, and another cluster may have given out the same ids."""
        was_removed = partial(self._snapshots.was_removed, tombstone)
        return self._find_logs(*tombstone.id, wanted=lambda run: not was_removed(run.identity, run.start_ms))

    def events_of(self, app: Application) -> EventLog | None:
        """The attempt's events: its log, or its kept events if the log is gone or has lost what they hold.

        A file that holds several runs is never given out, since the others may be someone else's.
        """
        log = None if app.header.second_run else self.log_of(app)
        if log and not (log.compacted or log.in_progress or coverage_of(app.header).lost_from(log)):
            return log
        kept = KeptEvents.of_snapshot(self._snapshots, app.header)
        return log if log and kept.shortcomings() else kept.open()

    def _heads(self, app_id: str) -> list[Head]:
        heads = self._conversions.heads(app_id)
        return heads if self._access_filter.sees_everything else list(filter(None, map(self._as_seen, heads)))

    def _as_seen(self, head: Head) -> Head | None:
        """The head as this person knows it, to whom another's attempt looks as if it had been removed."""
        if head.tombstone:
            return head
        try:
            snapshot = self._snapshot(head)
        except (CorruptSnapshot, NewerSnapshot):
            # Only those whom the catalog admits learn of the damage. For the others, the log decides.
            listed = any(entry.attempt.attempt_id == head.attempt_id for entry in self.catalog.find(head.app_id))
            return head if listed else None
        if not self._sees_source(snapshot.header):
            # One of our own logs may be a copy of its log, and then takes the snapshot over.
            return None
        return head if self._access_filter.sees(snapshot.attempt) else replace(head, tombstone=True)

    def _sees_source(self, header: Header) -> bool:
        return self._access_filter.sees_source is None or self._access_filter.sees_source(header.source)

    def _sees_log(self, log: EventLog) -> bool:
        if self.sees_everything:
            return True
        replay = Replay(Draft(None), Redactor(self.settings.redaction_patterns))
        try:
            replay.feed(decode(read_head(log)))
        except (NotFound, UnreadableLog):
            return False
        return self._access_filter.sees(replay.publish())

    def _snapshot(self, head: Head) -> Snapshot:
        try:
            return self._snapshots.load(head)
        except SnapshotGone:
            # A recorder collects its segments as soon as it has merged them, which can be after our listing.
            newer = self._snapshots.latest(head)
            if newer is None or newer == head:
                raise
            if newer.tombstone:
                raise UnknownApplication(*head.id) from None
            return self._snapshot(newer)

    def _load(self, head: Head) -> Application:
        try:
            snapshot = self._snapshot(head)
        except CorruptSnapshot:
            self._convert_any(self._find_logs(*head.id))
            raise
        # The snapshot can be newer than the head that was checked, and of another run.
        if not (self._access_filter.sees(snapshot.attempt) and self._sees_source(snapshot.header)):
            raise UnknownApplication(*head.id)
        app = Application(snapshot, self.settings, self._snapshots.cache)
        # Where the log cannot improve on the snapshot or must wait too long, the snapshot is served as it is.
        if (log := self._newer_log(app)) and not (
            self._conversions.awaited_report(log)
            or self._conversions.report_without_effect(log)
            or self._queue_is_full(log)
        ):
            raise Converting([self._start_conversion(log)])
        return app

    def _newer_log(self, app: Application) -> EventLog | None:
        """The attempt's log, if converting it may give a better snapshot."""
        if app.header.source.removesuffix(IN_PROGRESS) in self._conversions.followed:
            return None
        # A command opens an attempt only once and has no follower, so it lets the converter judge every log.
        if app.header.replay_version < REPLAY_VERSION or self._conversions.workers is None:
            return self.log_of(app)
        log = None if app.snapshot.is_final else self.log_of(app)
        return log if log and log.fingerprint != app.header.source_fingerprint else None

    def _find_logs(
        self, app_id: str, attempt_id: str | None, source: str | None = None, wanted: Callable[[LogHead], bool] = bool
    ) -> list[EventLog]:
        """Return at most one log: that at the snapshot's source, else under Spark's names, else the catalog's."""
        if not self.settings.logs:
            return []
        known = filter(None, [self._locator.at(source)] if source else [])
        searches: tuple[Callable[[], Iterator[tuple[EventLog, LogHead]]], ...] = (
            lambda: of_application(known, app_id),
            lambda: self._locator.by_name(app_id, attempt_id),
            lambda: of_application(self._catalogued_logs(app_id), app_id),
        )
        for found in searches:
            if logs := [log for log, head in found() if head.attempt_id == attempt_id and wanted(head)]:
                # Another person's log can carry the same ids.
                return list(filter(self._sees_log, logs[:1]))
        return []

    def _catalogued_logs(self, app_id: str) -> list[EventLog]:
        if not self.settings.logs:
            return []
        entries = self.catalog.find(app_id, with_previews=True)
        return [log for entry in entries if (log := self._locator.at(entry.source))]

    def _convert_any(self, logs: list[EventLog]) -> None:
        """Raises `Converting` for these logs, or why they cannot be converted. Returns if that would change nothing."""
        logs, conversions = list(filter(self._sees_log, logs)), self._conversions
        # A log that was skipped is tried again here, because the snapshot that beat it is now damaged or gone.
        reports = [conversions.awaited_report(log) or conversions.recent_failure(log) for log in logs]
        if tasks := [self._start_conversion(log) for log, report in zip(logs, reports, strict=True) if not report]:
            raise Converting(tasks)
        for report in filter(None, reports):
            if report.status is Status.UNAVAILABLE:
                raise StoreError(report.message)
            if report.status is Status.FAILED:
                raise ConversionFailed(report.message)

    def _start_conversion(self, log: EventLog) -> ConversionTask:
        if task := self._conversions.just_ended(log):
            return task
        if self._queue_is_full(log):
            raise TooManyReplays(f"{self._max_queued_replays} logs are waiting to be replayed; try again in a moment")
        return self._conversions.start(log)

    def _queue_is_full(self, log: EventLog) -> bool:
        return self._max_queued_replays is not None and self._conversions.would_exceed(self._max_queued_replays, log)
