"""Brings removed snapshots back from their logs."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from uimeta.eventlog import EventLog, UnreadableLog
from uimeta.ingest.convert import Report, Status
from uimeta.ingest.head import LogHead
from uimeta.processes import in_processes
from uimeta.repository import Repository
from uimeta.retention.replayed import replayed_object
from uimeta.settings import Settings
from uimeta.snapshot import CorruptSnapshot

# A snapshot, its tombstone, and then the restored one.
_FIRST_RESTORED_SEQUENCE = 3


def restore(settings: Settings, logs: Sequence[EventLog], jobs: int) -> Iterator[Report]:
    """Restore the logs whose snapshots were removed, and yield a report for each of those."""
    repository = Repository(settings)
    for log, report in filter(None, in_processes(partial(_restore, settings), logs, jobs, _failed)):
        if report.entry:
            repository.publish([report.entry], log.access)
        if report.status is not Status.UP_TO_DATE:
            yield report


def _failed(log: EventLog, reason: str) -> tuple[EventLog, Report] | None:
    return log, Report(log.url, Status.FAILED, f"cannot restore {log.url}: {reason}")


def _restore(settings: Settings, log: EventLog) -> tuple[EventLog, Report] | None:
    snapshots = Repository(settings).snapshots
    # The conversion that follows deals with these.
    with suppress(UnreadableLog, CorruptSnapshot):
        head = LogHead.of(log)
        stored = snapshots.head(*head.id)
        if stored and stored.tombstone:
            snapshots.restore(stored, io.BytesIO(replayed_object(settings, log, head)), log.access)
            snapshot = snapshots.open(*head.id)
            return (log, Report.of(snapshot, Status.CONVERTED)) if snapshot else None
        # An interrupted run may have restored it and not listed it.
        if stored and stored.sequence >= _FIRST_RESTORED_SEQUENCE:
            return log, Report.of(snapshots.load(stored), Status.UP_TO_DATE)
    return None
