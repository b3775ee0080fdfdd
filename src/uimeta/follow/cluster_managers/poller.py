"""Decides when to ask a cluster manager about which attempt, and stores the answers."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from cachetools import LRUCache

from uimeta.catalog import CatalogEntry, CatalogQuery
from uimeta.errors import UimetaError, describe_error
from uimeta.eventlog.log import IN_PROGRESS
from uimeta.follow.background import in_background
from uimeta.follow.cluster_managers.base import ManagerClient, ManagerUnavailable, UnknownToManager
from uimeta.follow.shard import Shard
from uimeta.follow.warning_log import WarningLog
from uimeta.model.application import Attempt, OutcomeSource
from uimeta.model.attempt_id import AttemptId
from uimeta.repository import Repository

# No cluster manager is asked about a run whose log has been still for longer, as in an old backlog.
_MAX_AGE_SECONDS = 7 * 86_400
# A question is repeated at a quarter of its age, within these bounds.
MIN_REST_SECONDS, _MAX_REST_SECONDS = 2.0, 120.0
# This is longer than the time between the rows of a running application, which needs no question while its log grows.
_QUIET_SECONDS = 20.0
UNAVAILABLE_SECONDS = 10.0
_SCAN_SECONDS = 60.0
_SCAN_ROWS = 20_000
_TICK_SECONDS = 0.25
_REMEMBERED = 200_000

logger = logging.getLogger(__name__)


@dataclass
class _Question:
    attempt: Attempt
    noticed_at: float
    due: float


class OutcomePoller:
    """Asks one cluster manager, on a thread of its own, so that following never waits for it."""

    def __init__(self, manager: ManagerClient, repository: Repository, shard: Shard) -> None:
        self._repository = repository
        # This tells whether the latest question reached the cluster manager.
        self.is_reachable = True
        self.name = type(manager).__name__.lower()
        self._manager = manager
        self._shard = shard
        self._warn = WarningLog(logger).warn
        self._lock = threading.Lock()
        self._open: dict[AttemptId, _Question] = {}
        self._closed: LRUCache[AttemptId, bool] = LRUCache(_REMEMBERED)
        repository.publisher.listeners.append(self.notice)

    def notice(self, entry: CatalogEntry, is_new_row: bool = True) -> None:
        """Takes a catalog row. Its attempt is asked about at once if it is new or has ended, or else once quiet."""
        attempt, now = entry.attempt, time.time()
        answered = attempt.outcome_source in (OutcomeSource.YARN, OutcomeSource.KUBERNETES)
        too_old = entry.last_activity_ms < (now - _MAX_AGE_SECONDS) * 1000
        if answered or too_old or not self._manager.may_know(attempt):
            return
        with self._lock:
            is_open = attempt.id in self._open
            if attempt.id not in self._closed and (is_new_row or not is_open):
                rest_seconds = _QUIET_SECONDS if is_open and not attempt.completed else 0
                self._open[attempt.id] = _Question(attempt, now, now + rest_seconds)

    def run(self, stopped: threading.Event) -> None:
        """Asks until it is stopped."""
        scanned_at = 0.0
        while not stopped.wait(_TICK_SECONDS):
            try:
                if (now := time.time()) - scanned_at >= _SCAN_SECONDS:
                    self._scan(int((scanned_at - 10 * _SCAN_SECONDS) * 1000))
                    scanned_at = now
                with self._lock:
                    due = [question for question in self._open.values() if question.due <= now]
                # The pods of the runs that have just ended are the next to be deleted.
                for question in sorted(due, key=lambda question: question.noticed_at, reverse=True)[:100]:
                    if not stopped.is_set():
                        self._ask(question)
            except Exception as error:
                self._warn(describe_error(error))
                stopped.wait(UNAVAILABLE_SECONDS)

    def _scan(self, ended_since_ms: int) -> None:
        """Finds the runs that this process did not convert: those of an earlier one, and recorded ones."""
        for query in (
            CatalogQuery(completed=False, limit=_SCAN_ROWS),
            CatalogQuery(min_end_ms=ended_since_ms, limit=_SCAN_ROWS),
        ):
            for entry in self._repository.catalog.search(query).entries:
                if self._shard.holds(entry.source.removesuffix(IN_PROGRESS)):
                    self.notice(entry, is_new_row=False)

    def _ask(self, question: _Question) -> None:
        attempt, age_seconds = question.attempt, time.time() - question.noticed_at
        question.due = time.time() + min(max(age_seconds / 4, MIN_REST_SECONDS), _MAX_REST_SECONDS)
        self.is_reachable, is_over = True, attempt.completed and age_seconds > 86_400
        try:
            if report := self._manager.ask(attempt):
                self._repository.report_outcome(attempt.id, report)
                is_over = True
        except UnknownToManager:
            is_over = True
        except ManagerUnavailable:
            self.is_reachable = False
            raise
        except UimetaError as error:
            self._warn(str(error))
        if is_over:
            with self._lock:
                del self._open[attempt.id]
                self._closed[attempt.id] = True


def polling(pollers: Sequence[OutcomePoller]) -> AbstractContextManager[None]:
    """Runs the pollers in the background. A report is one atomic write, so they can be abandoned at any point."""
    return in_background("outcomes", (poller.run for poller in pollers))
