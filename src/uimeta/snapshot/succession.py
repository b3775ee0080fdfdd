"""The rule that a snapshot is never replaced by one that lacks something it holds."""

import re

from uimeta.eventlog import Coverage, PartCoverage
from uimeta.eventlog.layouts import is_rolling_directory
from uimeta.events.core import DriverExit
from uimeta.snapshot.container import Header
from uimeta.snapshot.errors import IdentityConflict, NewerSnapshot, WouldLoseEvents
from uimeta.snapshot.reader import Snapshot

# Before headers had a field for the driver's exit, only the outcome's evidence recorded it.
_EXIT_EVIDENCE = re.compile(
    r"The driver (?:exited with status (?P<status>\d+)|was killed by signal (?P<signal>\d+)|died)"
)
_MAX_PARTS = 100_000


def coverage_of(header: Header) -> Coverage:
    """Return which events of its log a snapshot covers. An older header gives this from its cursor and counts."""
    if header.coverage:
        return header.coverage
    events = header.events - (driver_exit_of(header) is not None)
    unread, cursor = int(header.attempt.partial), header.cursor
    if not (cursor and (is_rolling_directory(header.source) or cursor.name.startswith("events_"))):
        return Coverage(events=events, unread=unread, exact=False)
    last = min(cursor.part if cursor.decoded else cursor.part - 1, _MAX_PARTS)
    numbers = [n for n in range(1, last + 1) if not any(low <= n <= high for low, high in cursor.missed)]
    return Coverage("rolling", tuple(map(PartCoverage, numbers)), events, unread, exact=False)


def driver_exit_of(header: Header) -> DriverExit | None:
    """Return how a recorder saw the driver end. No log holds this, so each new replay takes it from the snapshot."""
    if header.coverage or not (match := _EXIT_EVIDENCE.match(header.attempt.evidence)):
        return header.driver_exit
    status = int(match["status"]) if match["status"] else -int(match["signal"]) if match["signal"] else None
    return DriverExit(status=status, time_ms=header.attempt.end_ms)


def coverage_to_keep(header: Header, fingerprint: str, joined: bool = False) -> Coverage:
    """Return what a new reading of a log must cover to replace a snapshot. `joined` says that it holds two runs."""
    coverage = coverage_of(header)
    if coverage.exact or fingerprint != header.source_fingerprint:
        return coverage
    # An older header does not say whether its log was compacted already, or held two runs whose events it counts.
    # But the files are the ones that it was last read from, so the total is enough.
    return Coverage(events=0 if joined else coverage.events, unread=coverage.unread, exact=False)


def has_only_grown(earlier: Snapshot, later: Snapshot) -> bool:
    """Return whether all that has changed is that more of an unfinished log was read."""
    old, new = earlier.header, later.header
    return not later.is_final and (old.attempt.redaction, old.driver_exit) == (new.attempt.redaction, new.driver_exit)


def check_successor(current: Snapshot, header: Header) -> None:
    """Raise an error unless a snapshot with this header may replace the current one."""
    stored = current.header
    if stored.identity != header.identity:
        raise IdentityConflict(header.source, stored.source, header.attempt.app_id)
    if stored.replay_version > header.replay_version:
        raise NewerSnapshot(
            f"a later release made snapshot {current.url} from {stored.source} with replay version "
            f"{stored.replay_version}; upgrade uimeta to convert {header.source}"
        )
    earlier = coverage_to_keep(stored, header.source_fingerprint, header.second_run is not None)
    if shortfall := coverage_of(header).shortfall(earlier):
        raise WouldLoseEvents(header.source, shortfall, current.url, stored.source)
