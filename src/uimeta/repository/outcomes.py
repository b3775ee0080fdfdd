"""Stores what a scheduler or a cluster manager says about how an attempt ended. See docs/outcomes.md."""

import time
from collections.abc import Mapping
from contextlib import suppress

from msgspec.structs import replace

from uimeta.catalog import Catalog, CatalogEntry
from uimeta.errors import UimetaError
from uimeta.eventlog import open_log
from uimeta.eventlog.locations import LogLocations
from uimeta.ingest.head import MAX_ID_LENGTH, LogHead
from uimeta.ingest.patterns import with_stored_patterns
from uimeta.model.application import Outcome, OutcomeSource
from uimeta.model.attempt_id import AttemptId
from uimeta.model.failures import MAX_CAUSE_LENGTH, root_cause
from uimeta.model.outcome_report import OutcomeReport
from uimeta.model.spark_properties import spark_properties
from uimeta.redaction import Redactor
from uimeta.settings import Settings
from uimeta.snapshot import (
    SNAPSHOT_UNREADABLE,
    CorruptSnapshot,
    Head,
    Snapshot,
    SnapshotGone,
    SnapshotStore,
)
from uimeta.snapshot.outcomes import is_outcome_report
from uimeta.versions import rules_name

MAX_MESSAGE_LENGTH = 16_000
# Every report of an attempt is read when the attempt is opened.
MAX_REPORTS = 20
_MAX_EVIDENCE_LENGTH = 1000
_MAX_QUEUE_LENGTH = 200


class BadOutcomeReport(UimetaError):
    pass


def user_report(
    outcome: str, message: str | None, user: str | None = None, share: Mapping[str, tuple[str, ...]] | None = None
) -> OutcomeReport:
    """The report that the command, the Python call and the route make of their input."""
    if outcome not in (Outcome.FAILED, Outcome.SUCCEEDED):
        raise BadOutcomeReport(f"the outcome must be 'failed' or 'succeeded', not {str(outcome)[:40]!r}")
    if len(message := (message or "").strip()) > MAX_MESSAGE_LENGTH:
        raise BadOutcomeReport(f"the message has {len(message):,} characters; give at most {MAX_MESSAGE_LENGTH:,}")
    evidence, failed = f"Reported as {outcome}{f' by {user}' if user else ''}", outcome == Outcome.FAILED
    return OutcomeReport(
        source=OutcomeSource.REPORT,
        outcome=Outcome(outcome),
        evidence=f"{evidence}: {message}" if message and not failed else f"{evidence}.",
        cause=message if message and failed else None,
        share=None if share is None else dict(share),
    )


class OutcomeReports:
    """One tenant's reports. Each change is followed by new catalog rows for the application's attempts."""

    def __init__(self, settings: Settings, snapshots: SnapshotStore, catalog: Catalog) -> None:
        self._settings = settings
        self._snapshots = snapshots
        self._catalog = catalog

    def add(self, name: AttemptId, report: OutcomeReport) -> list[Snapshot]:
        """Stores a report, and returns the snapshots that it may be about. There are none before the log has come."""
        if not name.app_id or max(len(name.app_id), len(name.attempt_id or "")) > MAX_ID_LENGTH:
            raise BadOutcomeReport(f"an application's id and its attempt's have from 1 to {MAX_ID_LENGTH:,} characters")
        named = [head for head in self._snapshots.heads(name.app_id) if name.attempt_id in (None, head.attempt_id)]
        known = self._readable(named)
        head, snapshot = max(known, key=lambda found: found[1].header.attempt.start_ms, default=(None, None))
        report = replace(
            _shortened(_redacted(report, self._redactor(snapshot))),
            reported_ms=time.time_ns() // 1_000_000,
            run=snapshot.header.identity if snapshot and snapshot.header.attempt.id == name else "",
            redaction=rules_name(self._settings.redaction_patterns),
        )
        directory, files = self._snapshots.directory(*name), self._snapshots.outcome_files
        earlier = [
            stored.report
            for stored in files.in_directory(directory)
            if (stored.report.source, stored.report.share) == (report.source, report.share)
        ]
        # A repeat is news only for an attempt that has started since.
        since_ms = snapshot.header.attempt.start_ms if snapshot and not report.run else 0
        if not (earlier and report.says_the_same_as(earlier[-1]) and earlier[-1].reported_ms >= since_ms):
            if len(earlier) >= MAX_REPORTS:
                raise BadOutcomeReport(f"{name} has {MAX_REPORTS} reports already, and takes no more")
            files.add(directory, report, head.entry.access if head else None)
        # Listed anew, since a snapshot may have been committed just before the report was there.
        return [
            snapshot for snapshot in self._list_anew(name.app_id) if name.attempt_id in (None, snapshot.id.attempt_id)
        ]

    def settle(self, entry: CatalogEntry) -> CatalogEntry:
        """Returns the row to publish for a new snapshot whose outcome was reported, perhaps before its log came.

        Only now are the application's own secrets known, and a report may have passed to it from another attempt.
        """
        found, files = self._readable(self._snapshots.heads(entry.attempt.app_id)), self._snapshots.outcome_files
        for head, snapshot in found:
            if snapshot.id == entry.attempt.id:
                redactor, rules = self._redactor(snapshot), rules_name(self._settings.redaction_patterns)
                for stored in snapshot.reports:
                    if (report := _redacted(stored.report, redactor)) != stored.report:
                        files.add(stored.directory, replace(report, redaction=rules), head.entry.access)
                        files.delete([stored])
        snapshots = self._list_anew(entry.attempt.app_id, but=entry.attempt.id)
        return next((CatalogEntry.from_snapshot(own) for own in snapshots if own.id == entry.attempt.id), entry)

    def redact_again(self) -> None:
        """Applies the operator's rules to every stored report, including those that still wait for their log."""
        files, patterns = self._snapshots.outcome_files, self._settings.redaction_patterns
        redactor = Redactor(patterns)
        for stored in files.read(filter(is_outcome_report, self._snapshots.all_files())):
            if (report := _redacted(stored.report, redactor)) != stored.report:
                files.add(stored.directory, replace(report, redaction=rules_name(patterns)), stored.entry.access)
                files.delete([stored])

    def _list_anew(self, app_id: str, but: AttemptId | None = None) -> list[Snapshot]:
        """Returns an application's snapshots, after adding their catalog rows."""
        found = self._readable(self._snapshots.heads(app_id))
        for head, snapshot in found:
            if snapshot.id != but:
                self._catalog.add([CatalogEntry.from_snapshot(snapshot)], head.entry.access)
        return [snapshot for _, snapshot in found]

    def _readable(self, heads: list[Head]) -> list[tuple[Head, Snapshot]]:
        """Whoever replaces or repairs one of the other snapshots publishes it with its reports."""
        found = []
        for head in heads:
            with suppress(*SNAPSHOT_UNREADABLE):
                found += [] if head.tombstone else [(head, self._snapshots.load(head))]
        return found

    def _redactor(self, snapshot: Snapshot | None) -> Redactor:
        """The operator's rules with the application's. Only its log has the values of its secrets."""
        if snapshot is None:
            return Redactor(self._settings.redaction_patterns)
        settings = with_stored_patterns(self._settings, snapshot.header)
        redactor, options = Redactor(settings.redaction_patterns), settings.storage_options
        # No host is ever asked only because a snapshot names it.
        if LogLocations(["/", *self._settings.logs], options).hold(snapshot.header.source):
            with suppress(UimetaError):
                if environment := LogHead.of(open_log(snapshot.header.source, options)).environment:
                    return redactor.for_application(environment.spark_properties)
        with suppress(CorruptSnapshot, SnapshotGone):
            return redactor.for_application(spark_properties(snapshot))
        return redactor


def _redacted(report: OutcomeReport, redactor: Redactor) -> OutcomeReport:
    def clean(text: str) -> str:
        return redactor.text(text.encode(errors="replace").decode())

    opening = report.source.opening_words if report.evidence else ""
    return replace(
        report,
        evidence=opening + clean(report.evidence.removeprefix(opening)),
        cause=report.cause and clean(report.cause),
        queue=report.queue and redactor.identifier(report.queue),
    )


def _shortened(report: OutcomeReport) -> OutcomeReport:
    """The report with one line for each text. A stack trace gives its innermost exception."""
    cause = report.cause
    if cause:
        line = root_cause(cause)
        is_trace = "\n\tat " in cause or not cause.startswith(line)
        cause = line if is_trace else " ".join(cause.split())[:MAX_CAUSE_LENGTH]
    evidence = " ".join(report.evidence.split())[:_MAX_EVIDENCE_LENGTH]
    return replace(report, evidence=evidence, cause=cause, queue=report.queue and report.queue[:_MAX_QUEUE_LENGTH])
