"""Brings the snapshots that no log has refreshed under today's rules, and erases what they replace."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from uimeta.catalog import CatalogEntry
from uimeta.errors import UimetaError
from uimeta.ingest.convert import Refresh, Report, Status, convert, is_outdated, report_of
from uimeta.ingest.patterns import unknown_patterns
from uimeta.ingest.rewriting import has_other_rules, rewrite
from uimeta.kept_events import KeptEvents
from uimeta.processes import in_processes
from uimeta.repository.abandoned import delete_abandoned_files
from uimeta.repository.outcomes import OutcomeReports
from uimeta.repository.repository import Repository
from uimeta.settings import Settings
from uimeta.snapshot import CorruptSnapshot, Head, Snapshot, SnapshotStore, WouldUnmask
from uimeta.storage import Access, narrowest

_HEADS_PER_TASK = 32

# This tells what became of a snapshot, if anything did, and gives the row and permissions of the one now stored.
_Refreshed = tuple[Report | None, CatalogEntry | None, Access | None]


def refresh_snapshots(repository: Repository, jobs: int) -> Iterator[Report]:
    """Yield a report for each snapshot that was changed or could not be.

    Afterwards no object of the store holds what today's rules mask: replaced snapshots and rows are deleted at once.
    An interrupted run is completed by the next one.
    """
    delete_abandoned_files(repository.store, repository.settings.tenant)
    OutcomeReports(repository.settings, repository.snapshots, repository.catalog).redact_again()
    # Previews hold names under the old rules, and their conversions will list the runs again.
    repository.catalog.drop_previews(lambda source, added_ns: False)
    heads = [head for head in repository.snapshots.all_heads() if not head.tombstone]
    tasks = [heads[start : start + _HEADS_PER_TASK] for start in range(0, len(heads), _HEADS_PER_TASK)]
    if not tasks:
        return
    listed = {entry.attempt.id: entry.sequence for entry in repository.catalog.entries()}
    for results in in_processes(partial(_refresh_all, repository.settings), tasks, jobs, _all_failed):
        stale = [(row, access) for _, row, access in results if row and listed.get(row.attempt.id) != row.sequence]
        repository.publish([row for row, _ in stale], narrowest(access for _, access in stale))
        yield from (report for report, _, _ in results if report)
    repository.catalog.compact()
    repository.reader.fleet().erase_removed()


def _all_failed(heads: list[Head], reason: str) -> list[_Refreshed]:
    return [
        (Report(head.app_id, Status.FAILED, f"cannot refresh {head.app_id}: {reason}"), None, None) for head in heads
    ]


def _refresh_all(settings: Settings, heads: list[Head]) -> list[_Refreshed]:
    store, results = Repository(settings).snapshots, list[_Refreshed]()
    for listed in heads:
        try:
            head = store.latest(listed)
            if head and not head.tombstone:
                results.append(_refresh(settings, store, head))
                for events in KeptEvents.of_every_run(store, head.directory):
                    events.redact_again(settings.redaction_patterns)
        except UimetaError as error:
            results.append((report_of(store.store.url_of(listed.directory), error), None, None))
    return results


def _refresh(settings: Settings, store: SnapshotStore, head: Head) -> _Refreshed:
    try:
        snapshot = store.load(head)
        snapshot.verify()
    except CorruptSnapshot:
        if not (report := _repair(settings, store, head)):
            raise
        return report, report.entry, head.entry.access
    report = _replay_kept_events(settings, store, snapshot)
    if report is None and has_other_rules(snapshot, settings):
        message = f"{snapshot.header.source} was not replayed, so today's rules were applied to its snapshot"
        if unknown_patterns(settings, snapshot.header):
            message += f": {WouldUnmask(snapshot.header.source)}"
        report = replace(Report.of(rewrite(settings, store, snapshot), Status.CONVERTED), message=message)
    if report or head.sequence > 1:
        store.collect_garbage(head, grace_ms=0)
    return report, report.entry if report else CatalogEntry.from_snapshot(snapshot), head.entry.access


def _repair(settings: Settings, store: SnapshotStore, head: Head) -> Report | None:
    """Replace a damaged snapshot from kept events, if they are the complete log of the only run under its ids."""
    runs = KeptEvents.of_every_run(store, head.directory)
    if len(runs) != 1 or runs[0].shortcomings() or (log := runs[0].open()) is None:
        return None
    report = convert(settings, store, log)
    return report if report.status is Status.CONVERTED else None


def _replay_kept_events(settings: Settings, store: SnapshotStore, snapshot: Snapshot) -> Report | None:
    """Replay an outdated snapshot of a finished run from its kept events, if they hold all that it does."""
    header, events = snapshot.header, KeptEvents.of_snapshot(store, snapshot.header)
    # An unfinished snapshot's cursor must stay valid in the files that Spark wrote.
    if not (snapshot.is_final and is_outdated(snapshot, settings, Refresh.RULES)):
        return None
    if (log := events.open()) is None or log.losses:
        return None
    # The log of a driver that died never ends, but its recorder has seen that it will not grow.
    log = replace(log, url=header.source, location=header.source_location, in_progress=False)
    report = convert(settings, store, log, refresh=Refresh.RULES)
    return report if report.status is Status.CONVERTED else None
