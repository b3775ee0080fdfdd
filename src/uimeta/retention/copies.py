"""Finds out whether anything besides the snapshot store holds a run."""

import threading
from collections.abc import Sequence
from contextlib import suppress

from uimeta.errors import UimetaError
from uimeta.eventlog import EventLog, open_log
from uimeta.eventlog.log import IN_PROGRESS
from uimeta.ingest.head import LogHead
from uimeta.repository import Repository
from uimeta.retention.archive import archive_name
from uimeta.retention.places import lies_within
from uimeta.retention.replayed import replayed
from uimeta.retention.verification import missing_in
from uimeta.snapshot import Head, Header
from uimeta.snapshot.entry import CatalogEntry
from uimeta.snapshot.marks import MarkKind
from uimeta.snapshot.succession import coverage_of
from uimeta.storage import is_local, open_store


class CopyFinder:
    """Looks for a run's log, and for an archive of it. Thread-safe."""

    def __init__(self, repository: Repository, logs: Sequence[EventLog], archive_to: str | None) -> None:
        self._repository = repository
        self._options = repository.settings.storage_options
        self._listed_urls = {log.key: log.url for log in logs}
        self._archive = open_store(archive_to, self._options) if archive_to else None
        # A replay can take much memory, so only one runs at a time.
        self._replaying = threading.Lock()
        self._replayed: dict[tuple[str, str, str, int], bool] = {}

    def log_at(self, source: str) -> EventLog | None:
        """Return the log that a snapshot names, as it is now.

        A snapshot's word is not enough to send our credentials to a host, so only LOGS and local paths are tried.
        """
        url = self._listed_urls.get(source.removesuffix(IN_PROGRESS), source if is_local(source) else None)
        with suppress(UimetaError):
            return open_log(url, self._options) if url else None
        return None

    def why_only_copy(self, head: Head, row: CatalogEntry | None, header: Header | None, log_is_going: bool) -> str:
        """Return why the snapshot could not be made again, or an empty string if it could.

        The row and the header are None if damage hides them.
        """
        if row is None:
            return "its log is unknown"
        log = self.log_at(row.source)
        if log and not log_is_going and self._holds(log, row, header):
            return ""
        archives = self._archives(head)
        if any(header and self._is_archive_of(url, header, run) for url, run in archives.items()):
            return ""
        if log and log_is_going:
            return "another prune has begun to delete its log"
        if log:
            return f"{log.url} no longer holds all that was read from it"
        gone = f"{row.source} is gone" if is_local(row.source) else f"{row.source} is gone, or not under LOGS"
        unreached = [url for url in archives if not self._may_open(url)]
        return f"{gone}, and its archive {unreached[0]} is not under --archive-to" if unreached else gone

    def _holds(self, log: EventLog, row: CatalogEntry, header: Header | None) -> bool:
        # A snapshot that followed its log may have read parts that were compacted or deleted before its last commit.
        has_every_part = log.layout != "rollover" and not log.compacted and log.parts[-1].number <= len(log.parts)
        is_unchanged = log.fingerprint == row.source_fingerprint
        if has_every_part and is_unchanged and not (header and coverage_of(header).lost_from(log)):
            return True
        return header is not None and self._gives_all_of(log, header)

    def _gives_all_of(self, log: EventLog, header: Header) -> bool:
        """Return whether a replay of the log covers all that the snapshot does."""
        key = (log.url, log.fingerprint, header.identity, header.written_ms)
        with suppress(UimetaError), self._replaying:
            if key not in self._replayed and (run := LogHead.of(log)).identity == header.identity:
                self._replayed[key] = not missing_in(replayed(self._repository.settings, log, run), header)
        return self._replayed.get(key, False)

    def _archives(self, head: Head) -> dict[str, str | None]:
        """Return the URLs at which an archive may lie, each with the run for which a prune has read it back."""
        marks = self._repository.snapshots.marks_beside(head)
        expected = [self._archive.url_of(archive_name(head.id))] if self._archive else []
        return dict.fromkeys(expected) | {marks.text_of(mark): mark.run for mark in marks.find(MarkKind.ARCHIVED)}

    def _may_open(self, url: str) -> bool:
        return is_local(url) or (self._archive is not None and lies_within(url, [self._archive.url]))

    def _is_archive_of(self, url: str, header: Header, read_back_for: str | None) -> bool:
        with suppress(UimetaError):
            if self._may_open(url):
                log = open_log(url, self._options)
                if read_back_for == header.identity:
                    return LogHead.of(log).identity == header.identity
                return self._gives_all_of(log, header)
        return False
