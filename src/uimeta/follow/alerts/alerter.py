"""Watches a catalog for the runs that deserve an alert.

The catalog hears of every run and outcome, whichever process converted, recorded or reported it.
"""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple

from uimeta.catalog import AccessFilter, CatalogEntry
from uimeta.errors import describe_error
from uimeta.eventlog.polling import listing_seconds
from uimeta.follow.alerts.ledger import AlertLedger
from uimeta.follow.alerts.options import AlertKind, AlertOptions
from uimeta.follow.alerts.rules import Alert, TooFewRuns, unusual_run
from uimeta.follow.alerts.sender import AlertSender
from uimeta.follow.background import in_background
from uimeta.follow.warning_log import WarningLog
from uimeta.model.application import Outcome, OutcomeSource
from uimeta.model.attempt_id import AttemptId
from uimeta.repository import Repository
from uimeta.text import DAY_MS
from uimeta.views.application import SILENT_AFTER_MS, Application

if TYPE_CHECKING:
    from uimeta.columns import Ints

# A round compares runs with their jobs for this long, so that a day's backlog delays neither failures nor requests.
_COMPARING_SECONDS = 0.1
# A run is looked at again after these pauses if its job had too few runs, since a backlog is converted in any order.
_PAUSES_MS = (3_000, 30_000, 600_000)
_RETRY_MS = 10_000

logger = logging.getLogger(__name__)


class _Check(NamedTuple):
    entry: CatalogEntry
    due_ms: int = 0
    repeats: int = 0


class Alerter:
    """Raises the alerts of one webhook. Any number of followers may run one for the same webhook."""

    def __init__(self, options: AlertOptions, repository: Repository) -> None:
        self.options = options
        self._repository = repository
        self._reader = repository.restricted(AccessFilter(share=options.share))
        self._ledger = AlertLedger(repository.store, options)
        self.sender = AlertSender(options, self._ledger, repository, self._reader)
        self._warn = WarningLog(logger).warn
        self._started_ms = _now_ms()
        self._since_ms: dict[AlertKind, int] = {}
        self._seen: Ints | None = None
        self._checks: dict[AttemptId, _Check] = {}

    def run(self, stopped: threading.Event) -> None:
        """Looks for alerts until it is stopped."""
        while not stopped.is_set():
            try:
                self.look()
            except Exception as error:
                self._complain(error)
            stopped.wait(listing_seconds(self._repository.store.url, 0))

    def look(self) -> None:
        """Takes in the catalog's new rows, and raises the alerts that are due."""
        if not self._since_ms:
            self._since_ms = {kind: self._ledger.turn_on(kind, self._started_ms) for kind in self.options.kinds}
        now_ms = _now_ms()
        earliest_ms = max(min(self._since_ms.values()) - SILENT_AFTER_MS, now_ms - DAY_MS)
        entries, seen = self._reader.catalog.changes(self._seen, earliest_ms)
        self._checks |= {entry.attempt.id: _Check(entry) for entry in entries}
        self._seen = seen
        due = [check for check in self._checks.values() if check.due_ms <= now_ms]
        due.sort(key=lambda check: (_needs_history(check.entry), check.repeats, -check.entry.last_activity_ms))
        deadline = time.monotonic() + _COMPARING_SECONDS
        for check in due:
            try:
                later = self._check(check)
            except Exception as error:
                self._complain(error)
                later = check._replace(due_ms=_now_ms() + _RETRY_MS)
            del self._checks[check.entry.attempt.id]
            if later and check.entry.last_activity_ms >= now_ms - 7 * DAY_MS:
                self._checks[check.entry.attempt.id] = later
            if _needs_history(check.entry) and time.monotonic() > deadline:
                return

    def _check(self, check: _Check) -> _Check | None:
        """Raises the run's alert, if it has one. Returns the check to make later, if there is one."""
        entry, attempt = check.entry, check.entry.attempt
        if attempt.outcome is Outcome.FAILED:
            if AlertKind.FAILED in self._since_ms and self._is_news(AlertKind.FAILED, self._ended_ms(entry)):
                self._raise(Alert.of(AlertKind.FAILED, attempt, self.options.tenant))
        elif attempt.outcome is Outcome.RUNNING and AlertKind.SILENT in self._since_ms:
            if (silent_ms := entry.last_activity_ms + SILENT_AFTER_MS) >= _now_ms():
                return _Check(entry, silent_ms + 1)
            if self._is_news(AlertKind.SILENT, silent_ms):
                if self._is_behind(attempt.id):
                    return _Check(entry, _now_ms() + _RETRY_MS)
                self._raise(Alert.of(AlertKind.SILENT, attempt, self.options.tenant))
        elif _needs_history(entry):
            ended_ms = self._ended_ms(entry)
            kinds = [kind for kind in (AlertKind.SLOW, AlertKind.COSTLY) if self._is_news(kind, ended_ms)]
            try:
                alert = kinds and unusual_run(entry, self._reader.job_history, self._reader.settings, self.options)
            except TooFewRuns:
                pauses_ms = _PAUSES_MS[check.repeats :]
                return _Check(entry, _now_ms() + pauses_ms[0], check.repeats + 1) if pauses_ms else None
            if alert and alert.kind in kinds:
                self._raise(alert)
        return None

    def _is_behind(self, name: AttemptId) -> bool:
        """Returns whether the log has changed since it was last read, as when the follower was down."""
        snapshots = self._repository.snapshots
        if (snapshot := snapshots.open(*name)) is None:
            return False
        log = self._reader.log_of(Application(snapshot, self._reader.settings, snapshots.cache))
        return log is not None and log.fingerprint != snapshot.header.source_fingerprint

    def _is_news(self, kind: AlertKind, happened_ms: int) -> bool:
        return kind in self._since_ms and happened_ms >= max(self._since_ms[kind], _now_ms() - DAY_MS)

    def _ended_ms(self, entry: CatalogEntry) -> int:
        attempt = entry.attempt
        if attempt.completed:
            # A driver's clock may be ahead of ours.
            return attempt.until_ms if attempt.until_ms <= _now_ms() else entry.source_modified_ms or attempt.until_ms
        # A driver that was killed may have been idle long before, and only the report tells when it ended. But a
        # cluster manager is also asked about the runs that died before alerts were turned on.
        is_live = entry.last_activity_ms + SILENT_AFTER_MS >= self._since_ms[AlertKind.FAILED]
        if (is_live or attempt.outcome_source is OutcomeSource.REPORT) and (
            snapshot := self._repository.snapshots.open(*attempt.id)
        ):
            return max([entry.last_activity_ms, *(stored.report.reported_ms for stored in snapshot.reports)])
        return entry.last_activity_ms

    def _raise(self, alert: Alert) -> None:
        head = self._repository.snapshots.head(alert.app_id, alert.attempt_id)
        if head and self._ledger.add(alert, head.entry.access):
            self.sender.add(alert.id)

    def _complain(self, error: Exception) -> None:
        self._warn(f"alerts are delayed: {describe_error(error)}")


def _needs_history(entry: CatalogEntry) -> bool:
    return entry.attempt.completed and entry.attempt.outcome is not Outcome.FAILED


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


def alerting(alerters: Sequence[Alerter]) -> AbstractContextManager[None]:
    """Runs the alerters in the background. An alert stays in the store until it is sent, so they can be abandoned."""
    return in_background("alerts", (loop for alerter in alerters for loop in (alerter.run, alerter.sender.run)))
