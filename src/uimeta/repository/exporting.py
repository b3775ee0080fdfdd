"""Finds an attempt's log or kept events, and writes them as one redacted file that Spark's History Server opens."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from uimeta.errors import UimetaError
from uimeta.eventlog import EventLog, LogReader, read_head
from uimeta.eventlog.chunks import PLAIN
from uimeta.eventlog.encoders import encode
from uimeta.eventlog.expected import spark_log_name
from uimeta.eventlog.log import IN_PROGRESS
from uimeta.ingest.head import LogHead
from uimeta.ingest.patterns import with_stored_patterns
from uimeta.kept_events import KeptEventLog, KeptEvents
from uimeta.model.attempt_id import AttemptId
from uimeta.processes import usable_cores
from uimeta.redaction import LogRedactor
from uimeta.repository.errors import UnresolvedApplication
from uimeta.repository.locator import Locator, logs_of_one_application, names_a_log
from uimeta.repository.repository import Repository
from uimeta.snapshot import CorruptSnapshot, Head
from uimeta.storage import AlreadyExists, Store
from uimeta.storage.stream import open_stream
from uimeta.views.application import Application

# More would only wait for the thread that reads and compresses.
_MAX_THREADS = 3


class ExportRefused(UimetaError):
    """There is nothing to export, or the file would replace another."""


class ExportedLog(NamedTuple):
    """The file that was written, and what it lacks."""

    url: str
    warnings: list[str]


def export_log(log: EventLog, attempt: AttemptId, target: Store, codec: str, patterns: Sequence[str]) -> ExportedLog:
    """Write the log's parts as one file, named as Spark would name it. The file appears complete or not at all."""
    name = spark_log_name(*attempt) + ("" if codec == PLAIN else f".{codec}") + IN_PROGRESS * log.in_progress
    reader, redactor = LogReader(log), LogRedactor(patterns, read_head(log))
    blocks = redactor.redact_all(reader.whole_text(), min(usable_cores(), _MAX_THREADS))
    try:
        with open_stream(memoryview(data) for data in encode(blocks, codec)) as stream:
            target.create(name, stream, log.access)
    except AlreadyExists:
        raise ExportRefused(f"{target.url_of(name)} exists already; remove it, or export to another place") from None
    warnings = [f"in {gap.part}, {gap.reason}" for gap in reader.gaps] + redactor.problems
    if isinstance(log, KeptEventLog):
        warnings += log.losses
    if log.in_progress:
        warnings.append("the log had not ended, so the file may lack its last events")
    return ExportedLog(target.url_of(name), warnings)


def patterns_for(repository: Repository, attempt: AttemptId) -> tuple[str, ...]:
    """Return the operator's redaction patterns, with those that masked the attempt's snapshot."""
    with suppress(CorruptSnapshot):
        if (head := repository.snapshots.head(*attempt)) and not head.tombstone:
            return with_stored_patterns(repository.settings, repository.snapshots.load(head).header).redaction_patterns
    return repository.settings.redaction_patterns


def logs_to_export(repository: Repository, name: str) -> list[tuple[AttemptId, Callable[[], EventLog]]]:
    """Return each attempt with a function that gives its events, or raises why there are none."""
    settings = repository.settings
    if names_a_log(name):
        logs = logs_of_one_application(name, settings.storage_options)
        return [(LogHead.of(log).id, partial(_given, log)) for log in logs]
    wanted = AttemptId.parse(name)
    sources = {head.id: partial(_given, log) for log, head in Locator(settings).by_name(*wanted)}
    for stored in repository.snapshots.heads(wanted.app_id):
        if not stored.tombstone:
            sources[stored.id] = partial(_events_under, repository, stored)
    if found := [attempt for attempt in sources if wanted.attempt_id in (None, attempt.attempt_id)]:
        return [(attempt, sources[attempt]) for attempt in sorted(found, key=str)]
    raise UnresolvedApplication(
        f"{name} is neither a file nor an application in {settings.snapshots}; "
        "give the path of its event log, or say where to look with --snapshots or --logs"
    )


def _given(log: EventLog) -> EventLog:
    return log


def _events_under(repository: Repository, head: Head) -> EventLog:
    snapshots = repository.snapshots
    try:
        app = Application(snapshots.load(head), repository.settings, snapshots.cache)
    except CorruptSnapshot:
        # Kept events need no snapshot, and may now be all that is left of the run.
        runs = KeptEvents.of_every_run(snapshots, head.directory)
        if len(runs) == 1 and (kept := runs[0].open()):
            return kept
        raise
    if log := repository.reader.events_of(app):
        return log
    if second_run := app.header.second_run:
        raise ExportRefused(f"its log, {app.header.source}, holds several runs; split it {second_run}, and convert it")
    raise ExportRefused(
        f"it has no kept events, and its log, {app.header.source}, "
        + ("is not under --logs" if repository.settings.logs else "is looked for only under --logs")
        + "; if the log still exists, give its path in place of the id"
    )
