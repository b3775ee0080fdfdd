"""Finds an application's logs without scanning for them."""

import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from uimeta.eventlog import EventLog, Unreadable, UnreadableLog, find_expected, find_logs, open_log
from uimeta.eventlog.layouts import ROLLING_PREFIX
from uimeta.eventlog.locations import LogLocations
from uimeta.ingest.head import LogHead
from uimeta.repository.errors import UnresolvedApplication
from uimeta.settings import Settings
from uimeta.storage import NotFound, open_parent

# Looking in more places would make each request a scan. Such logs are found by the follower or by `convert`.
_MAX_MATCHES = 50
_MATCHES_SECONDS = 60


class Locator:
    def __init__(self, settings: Settings) -> None:
        self._options = settings.storage_options
        self.locations = LogLocations(settings.logs, self._options)
        self._known_roots: dict[str, list[EventLog] | None] | None = None
        self._roots_expire_at = math.inf

    def at(self, url: str) -> EventLog | None:
        """The log at a URL that a snapshot or the catalog names. Only the configured locations are ever read."""
        if self.locations.hold(url):
            with suppress(NotFound, UnreadableLog):
                return open_log(url, self._options)
        return None

    def by_name(self, app_id: str, attempt_id: str | None) -> Iterator[tuple[EventLog, LogHead]]:
        """The logs that lie where Spark would have put them. With no attempt id, those of every attempt."""
        for root, logs in self._roots().items():
            yield from of_application(
                find_expected(root, app_id, attempt_id, self._options) if logs is None else logs, app_id
            )

    def _roots(self) -> dict[str, list[EventLog] | None]:
        """Return the places to look in, each with its logs if it is itself a log or a zip."""
        if self._known_roots is None or time.monotonic() > self._roots_expire_at:
            matches = [location.matches() for location in self.locations.all]
            urls = [url for found in matches if len(found) <= _MAX_MATCHES for url in found if isinstance(url, str)]
            self._known_roots = {url: self._logs_in(url) if self._is_log(url) else None for url in urls}
            has_pattern = any(location.is_pattern for location in self.locations.all)
            self._roots_expire_at = time.monotonic() + _MATCHES_SECONDS if has_pattern else math.inf
        return self._known_roots

    def _logs_in(self, url: str) -> list[EventLog]:
        return [log for log in find_logs(url, self._options) if isinstance(log, EventLog)]

    def _is_log(self, location: str) -> bool:
        store, name = open_parent(location, self._options)
        return bool(name) and (name.startswith(ROLLING_PREFIX) or store.has_file(name))


def of_application(logs: Iterable[EventLog], app_id: str) -> Iterator[tuple[EventLog, LogHead]]:
    """Return those of the logs that are this application's. Names cannot be trusted, so it reads the ids inside."""
    for log in logs:
        with suppress(NotFound, UnreadableLog):
            if (head := LogHead.of(log)).app_id == app_id:
                yield log, head


def names_a_log(name: str | os.PathLike[str]) -> bool:
    """Whether what a user typed is the path or URL of a log, and not an application's id."""
    return not isinstance(name, str) or ":/" in name or name.startswith(("/", ".")) or os.path.exists(name)  # noqa: PTH110


def logs_of_one_application(location: str, options: Mapping[str, str]) -> list[EventLog]:
    """The log at a location, or one log for each attempt of the only application there."""
    found = list(find_logs(location, options))
    refusals = [UnreadableLog(location, file.reason) for file in found if isinstance(file, Unreadable)]
    logs, app_ids = [], set()
    for log in (log for log in found if isinstance(log, EventLog)):
        try:
            app_ids.add(LogHead.of(log).app_id)
        except UnreadableLog as error:
            # A zip or a directory often holds a note or a driver's output beside the log.
            refusals.append(error)
            continue
        logs.append(log)
        if len(app_ids) > 1:
            raise UnresolvedApplication(
                f"{location} holds the logs of several applications; name one of them, such as {logs[0].url}"
            )
    if not logs:
        raise next(iter(refusals), UnreadableLog(location, "it holds no event log"))
    return logs
