"""Checks that snapshots are intact, and that each holds what its log or kept events give when replayed today."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from itertools import islice

from uimeta.errors import UimetaError
from uimeta.eventlog import Coverage, EventLog
from uimeta.ingest.head import LogHead, NotStartedYet
from uimeta.ingest.patterns import unknown_patterns, with_stored_patterns
from uimeta.kept_events import CorruptEvents, KeptEventLog, KeptEvents
from uimeta.model.application import Outcome
from uimeta.model.environment import DAMAGE
from uimeta.model.spark_properties import spark_properties
from uimeta.processes import in_processes
from uimeta.repository import Repository
from uimeta.repository.backlog import list_logs
from uimeta.retention.comparison import differing_kinds
from uimeta.retention.replayed import replayed
from uimeta.retention.survey import survey
from uimeta.settings import Settings
from uimeta.snapshot import CorruptSnapshot, Head, Header, Snapshot, SnapshotStore, WouldUnmask
from uimeta.snapshot.succession import coverage_of, coverage_to_keep
from uimeta.versions import REPLAY_VERSION, rules_name

_READERS = 16
_REFRESH = "run `uimeta convert --refresh`"


class Verdict(StrEnum):
    VERIFIED = "verified"
    # The rows are the same, but some of the log could not be read.
    LOG_DAMAGED = "log damaged"
    # Every byte is right, but no log was compared with it.
    INTACT = "intact"
    RUNNING = "running"
    FULLER = "fuller than its log"
    REMOVED = "removed"
    MISSING = "no snapshot"
    BEHIND = "behind its log"
    OTHER_RULES = "made by other rules"
    DIFFERENT = "different"
    CONFLICT = "conflict"
    DAMAGED = "damaged"
    UNREADABLE = "unreadable"

    @property
    def is_fault(self) -> bool:
        return self not in (self.VERIFIED, self.LOG_DAMAGED, self.INTACT, self.RUNNING, self.FULLER, self.REMOVED)


@dataclass(frozen=True, slots=True)
class Verification:
    verdict: Verdict
    message: str = ""
    log: str | None = None
    app_id: str | None = None
    attempt_id: str | None = None


def verify_all(settings: Settings, jobs: int) -> Iterator[Verification]:
    """Yield a result for each log, and then one for each snapshot that no log led to."""
    logs, unreadable = list_logs(settings)
    for file in unreadable:
        yield Verification(Verdict.RUNNING if file.in_progress else Verdict.UNREADABLE, str(file), file.url)
    seen = set()
    for result in in_processes(partial(_check_log, settings), logs, jobs, _unreadable_log):
        # The snapshot under a removed run's ids is another run's.
        if result.verdict is not Verdict.REMOVED:
            seen.add((result.app_id, result.attempt_id))
        yield result
    snapshots = Repository(settings).snapshots
    others = [head for head in snapshots.all_heads() if not head.tombstone and head.id not in seen]
    with_events = survey(snapshots, others).with_events
    yield from in_processes(partial(_check_kept_events, settings), with_events, jobs, _unreadable_snapshot)
    seen.update(head.id for head in with_events)
    waiting = (head for head in others if head.id not in seen)
    with ThreadPoolExecutor(_READERS) as readers:
        while batch := list(islice(waiting, 64 * _READERS)):
            yield from readers.map(partial(_check_bytes, snapshots), batch)


def _unreadable_log(log: EventLog, reason: str) -> Verification:
    return Verification(Verdict.UNREADABLE, reason, log.url)


def _unreadable_snapshot(head: Head, reason: str) -> Verification:
    return Verification(Verdict.UNREADABLE, reason, None, *head.id)


def _check_log(settings: Settings, log: EventLog) -> Verification:
    try:
        head = LogHead.of(log)
    except NotStartedYet as error:
        return Verification(Verdict.RUNNING, str(error), log.url)
    repository, attempt = Repository(settings), head.id
    result = Verification(*compare(repository, log, head, repository.snapshots.head(*attempt)), log.url, *attempt)
    if not (result.verdict.is_fault or result.verdict is Verdict.RUNNING):
        try:
            KeptEvents.of_run(repository.snapshots, attempt, head.identity).verify()
        except CorruptEvents as error:
            return replace(result, verdict=Verdict.DAMAGED, message=str(error))
    return result


def _check_kept_events(settings: Settings, head: Head) -> Verification:
    """Compare a snapshot that has no log with a replay of its kept events."""
    snapshots = Repository(settings).snapshots
    try:
        snapshot = snapshots.load(head)
        snapshot.verify()
        events = KeptEvents.of_snapshot(snapshots, snapshot.header)
        if (log := events.open()) is None:
            return Verification(Verdict.INTACT, "", None, *head.id)
        if not snapshot.is_final:
            events.verify()
            is_running = snapshot.attempt.outcome is Outcome.RUNNING
            return Verification(
                Verdict.RUNNING if is_running else Verdict.INTACT, "its log was not closed", log.url, *head.id
            )
        # The log of a driver that died never ends, but its recorder has seen that it will not grow.
        ended = replace(log, in_progress=False)
        verdict, why = _replay_and_compare(settings, snapshot, ended)
        if verdict is not Verdict.VERIFIED:
            events.verify()
        if verdict is Verdict.DIFFERENT and _has_patterns(snapshot, log):
            # A pattern can match other text in an event than in the rows that are made from it.
            verdict, why = Verdict.INTACT, f"it covers the same events, but redaction patterns apply, and {why}"
        return Verification(verdict, why, log.url, *head.id)
    except (CorruptSnapshot, CorruptEvents) as error:
        return Verification(Verdict.DAMAGED, str(error), None, *head.id)


def _has_patterns(snapshot: Snapshot, events: KeptEventLog) -> bool:
    """Return whether patterns of the operator or of the application have masked the run."""
    by_operator = snapshot.header.patterns or any(part.footer.patterns for part in events.objects.values())
    return bool(by_operator) or any(".redaction." in name for name in spark_properties(snapshot))


def _check_bytes(snapshots: SnapshotStore, head: Head) -> Verification:
    try:
        snapshots.load(head).verify()
    except UimetaError as error:
        verdict = Verdict.DAMAGED if isinstance(error, CorruptSnapshot) else Verdict.UNREADABLE
        return Verification(verdict, str(error), None, *head.id)
    return Verification(Verdict.INTACT, "", None, *head.id)


def compare(repository: Repository, log: EventLog, head: LogHead, stored: Head | None) -> tuple[Verdict, str]:
    """Return how a stored snapshot stands to a log, and why."""
    snapshots = repository.snapshots
    try:
        snapshot = snapshots.load(stored) if stored and not stored.tombstone else None
        is_own = snapshot is not None and snapshot.header.identity == head.identity
        if stored and not is_own and snapshots.was_removed(stored, head.identity, head.start_ms):
            return Verdict.REMOVED, "its snapshot was removed"
        if snapshot is None:
            return Verdict.RUNNING if log.in_progress else Verdict.MISSING, "it has not been converted"
        snapshot.verify()
        if not is_own:
            return Verdict.CONFLICT, f"the snapshot with its ids is of another run, from {snapshot.header.source}"
        if log.in_progress and not snapshot.is_final and log.fingerprint != snapshot.header.source_fingerprint:
            return Verdict.RUNNING, "the log is still being written"
        return _replay_and_compare(repository.settings, snapshot, log)
    except CorruptSnapshot as error:
        return Verdict.DAMAGED, str(error)


def _replay_and_compare(settings: Settings, snapshot: Snapshot, log: EventLog) -> tuple[Verdict, str]:
    header = snapshot.header
    if header.replay_version > REPLAY_VERSION:
        return Verdict.OTHER_RULES, f"its snapshot has replay version {header.replay_version}; upgrade uimeta"
    if unknown_patterns(settings, header):
        return Verdict.OTHER_RULES, str(WouldUnmask(log.url))
    settings = with_stored_patterns(settings, header)
    if header.attempt.redaction != rules_name(settings.redaction_patterns):
        return Verdict.OTHER_RULES, f"its snapshot was redacted by other rules; {_REFRESH}"
    fresh = replayed(settings, log, LogHead.of(log), header)
    stored, in_log = coverage_of(header), coverage_of(fresh.header)
    lacking = missing_in(fresh, header)
    if _has_later_events(in_log, stored) if lacking else in_log.events > stored.events:
        counts = f"the log has {in_log.events:,} events and its snapshot {stored.events:,}"
        why = "the log has events that its snapshot lacks" if lacking else counts
        return (Verdict.RUNNING, why) if log.in_progress else (Verdict.BEHIND, f"{why}; run `uimeta convert`")
    # No refresh can replace such a snapshot, so its replay version is no fault.
    if lacking:
        return Verdict.FULLER, f"the log lacks events that its snapshot has: {lacking}"
    if header.replay_version < REPLAY_VERSION:
        return Verdict.OTHER_RULES, f"its snapshot has replay version {header.replay_version}; {_REFRESH}"
    if kinds := differing_kinds(snapshot, fresh):
        if header.rewritten:
            return Verdict.OTHER_RULES, f"its snapshot was redacted again without its log; {_REFRESH}"
        return Verdict.DIFFERENT, f"a fresh replay differs from snapshot {snapshot.url} in: {', '.join(kinds)}"
    if skipped := skipped_in(fresh):
        return Verdict.LOG_DAMAGED, skipped
    return Verdict.VERIFIED, ""


def missing_in(fresh: Snapshot, stored: Header) -> str | None:
    """Return what a stored snapshot covers and a fresh replay of its log does not."""
    header = fresh.header
    to_keep = coverage_to_keep(stored, header.source_fingerprint, joined=header.second_run is not None)
    return coverage_of(header).shortfall(to_keep)


def _has_later_events(in_log: Coverage, stored: Coverage) -> bool:
    """Return whether a rolling log that has lost events has also gained some."""
    if not (in_log.layout == stored.layout == "rolling" and stored.parts):
        return False
    last = stored.parts[-1]
    return any(
        part.events > (last.events if part.number == last.number else 0)
        for part in in_log.parts
        if not part.is_compact and (part.number > last.number or (part.number == last.number and stored.exact))
    )


def skipped_in(snapshot: Snapshot, is_open: bool = False) -> str | None:
    """Return what replay left unread, if anything. The last line of a log that was never closed does not count."""
    if second_run := snapshot.header.second_run:
        return f"it holds the logs of several runs; split it {second_run}"
    if not ((damage := snapshot.get(DAMAGE)) and (first := damage.first_loss(is_open))):
        return None
    return f"replay skipped {damage.count:,} of its lines or parts, first {first.where} ({first.reason})"
