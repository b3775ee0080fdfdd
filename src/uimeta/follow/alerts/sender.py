"""Delivers the alerts that are due, and tries again until the receiver has taken each."""

import logging
import threading
import time
from contextlib import suppress

import msgspec

from uimeta.catalog import CatalogEntry
from uimeta.errors import UimetaError, describe_error
from uimeta.follow.alerts.acl_mark import has_acl_mark
from uimeta.follow.alerts.ledger import AlertLedger
from uimeta.follow.alerts.message import alert_message
from uimeta.follow.alerts.options import AlertKind, AlertOptions
from uimeta.follow.alerts.rules import Alert
from uimeta.follow.alerts.webhook import TIMEOUT_SECONDS, DeliveryFailed, Webhook
from uimeta.follow.warning_log import WarningLog
from uimeta.model.application import Outcome
from uimeta.model.spark_properties import spark_properties
from uimeta.repository import Repository, RepositoryReader, waiting_for_conversions
from uimeta.snapshot import Snapshot
from uimeta.storage import StoreError
from uimeta.text import DAY_MS
from uimeta.views.listed_run import ListedRun

# An alert that has waited from one listing to the next was left by a follower that stopped, or that cannot send it.
LISTING_SECONDS = TIMEOUT_SECONDS + 5.0
FIRST_PAUSE_SECONDS = 1.0
_MAX_PAUSE_SECONDS = 30.0
_TICK_SECONDS = 0.1
# This is longer than a run can raise an alert, so that none is raised twice.
_SENT_KEPT_MS = 3 * DAY_MS
_TIDY_SECONDS = 3600
_OUTCOMES = {AlertKind.FAILED: Outcome.FAILED, AlertKind.SILENT: Outcome.SILENT}
_ACL_SWITCHES = ("spark.acls.enable", "spark.ui.acls.enable", "spark.history.ui.acls.enable")

logger = logging.getLogger(__name__)


class AlertSender:
    """Sends to one webhook on a thread of its own, so that nothing else waits for the receiver."""

    def __init__(
        self, options: AlertOptions, ledger: AlertLedger, repository: Repository, reader: RepositoryReader
    ) -> None:
        # This tells whether the receiver took the latest message.
        self.is_reachable = True
        self._options = options
        self._ledger = ledger
        self._repository = repository
        self._reader = reader
        self._webhook = Webhook(options.url)
        self._warn = WarningLog(logger).warn
        self._lock = threading.Lock()
        # This counts the tries of each waiting alert, by its id and the oldest first.
        self._tries: dict[str, int] = {}
        self._listed: set[str] | None = None
        self._pause_seconds = FIRST_PAUSE_SECONDS
        self._retry_at = self._quiet_until = 0.0

    @property
    def waiting(self) -> int:
        return len(self._tries)

    def add(self, alert_id: str) -> None:
        with self._lock:
            self._tries.setdefault(alert_id, 0)

    def run(self, stopped: threading.Event) -> None:
        """Sends until it is stopped."""
        listed_at = tidied_at = 0.0
        while not stopped.is_set():
            try:
                if alert_id := self._next_id():
                    self._try(alert_id)
                if (now := time.time()) - listed_at >= LISTING_SECONDS:
                    listed_at = now
                    self._take_over()
                elif not alert_id and now - tidied_at >= _TIDY_SECONDS:
                    tidied_at = now
                    self._ledger.forget_sent(int(now * 1000) - _SENT_KEPT_MS)
                elif not alert_id:
                    stopped.wait(_TICK_SECONDS)
            except Exception as error:
                whose = f" of {self._options.tenant}" if self._options.tenant else ""
                self._warn(f"alerts for the webhook{whose} wait, and will be tried again: {describe_error(error)}")

    def _next_id(self) -> str | None:
        """Returns the alert that was tried least, so that one which is always refused holds up no other."""
        with self._lock:
            alert_id = min(self._tries, key=self._tries.__getitem__, default=None)
            is_retry = alert_id is not None and self._tries[alert_id] > 0
        return alert_id if time.time() >= max(self._quiet_until, self._retry_at if is_retry else 0) else None

    def _try(self, alert_id: str) -> None:
        try:
            self._deliver(alert_id)
        except Exception as error:
            with self._lock:
                self._tries[alert_id] += 1
            if isinstance(error, DeliveryFailed):
                self.is_reachable, self._quiet_until = False, time.time() + error.retry_after_seconds
            self._retry_at = time.time() + self._pause_seconds
            self._pause_seconds = min(2 * self._pause_seconds, _MAX_PAUSE_SECONDS)
            raise
        with self._lock:
            del self._tries[alert_id]
        self._retry_at, self._pause_seconds = 0.0, FIRST_PAUSE_SECONDS

    def _take_over(self) -> None:
        """Adds the alerts that other followers have left. At the start that is all, as after a restart."""
        listed = self._ledger.due_ids()
        for alert_id in listed:
            if self._listed is None or alert_id in self._listed:
                self.add(alert_id)
        self._listed = set(listed)

    def _deliver(self, alert_id: str) -> None:
        alert = self._ledger.read(alert_id)
        if alert and (body := self._message(alert)) and not self._ledger.was_sent(alert_id):
            self._webhook.post(alert_id, body)
            self.is_reachable = True
            logger.info("sent the %s alert %s", alert.kind, alert_id)
            self._ledger.mark_sent(alert_id)
        self._ledger.remove(alert_id)

    def _message(self, alert: Alert) -> bytes | None:
        """Returns the JSON to send, or None if the run was removed or the alert is no longer true."""
        snapshot = self._repository.snapshots.open(alert.app_id, alert.attempt_id)
        if snapshot is None or snapshot.attempt.start_ms != alert.start_ms:
            return None
        run = ListedRun.of(CatalogEntry.from_snapshot(snapshot), self._reader.settings, self._options.server_url)
        if run.outcome is not _OUTCOMES.get(alert.kind, run.outcome):
            return None
        if self._shows_cause(snapshot):
            cause = run.cause if alert.kind in _OUTCOMES else self._explanation(alert, snapshot.attempt.is_very_long)
        else:
            run, cause = msgspec.structs.replace(run, cause=None, outcome_evidence=None), None
        return msgspec.json.encode(alert_message(alert, run, cause, self._options))

    def _shows_cause(self, snapshot: Snapshot) -> bool:
        """Returns whether to send the cause. A follower may not have been told of ACLs, so it looks for their signs."""
        if self._options.shows_cause is not None:
            return self._options.shows_cause
        properties = spark_properties(snapshot)
        # A value that was redacted may have been true.
        if any(properties.get(key, "false").strip().lower() != "false" for key in _ACL_SWITCHES):
            return False
        # A tenant's credentials may not reach the mark, and that must not hold the alert up.
        with suppress(StoreError):
            return not has_acl_mark(self._repository.store)
        return False

    def _explanation(self, alert: Alert, is_very_long: bool) -> str | None:
        """Returns why a run took longer than usual. The alert is worth sending without that."""
        if alert.kind is not AlertKind.SLOW or is_very_long:
            return None
        with suppress(UimetaError):
            reader = self._reader
            found = waiting_for_conversions(lambda: reader.compare(reader.open(alert.app_id, alert.attempt_id), None))
            return next((f"{reason.title}. {reason.evidence}" for reason in found.notable_reasons), None)
        return None
