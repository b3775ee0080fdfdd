"""Makes the row under which a finished run is listed until it is converted, from the two ends of its log."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from uimeta.errors import UimetaError
from uimeta.eventlog import Cursor, EventLog, LogReader, read_head
from uimeta.eventlog.chunks import MAGIC_BYTES, detect_codec
from uimeta.events.core import ApplicationEnd, ApplicationStart, EnvironmentUpdate, LogStart
from uimeta.ingest.head import MAX_ID_LENGTH, opening_events
from uimeta.model.application import EARLIEST_MS, MAX_SILENCE_MS, Attempt, Outcome
from uimeta.redaction import Redactor
from uimeta.replay.application import ApplicationState, ApplicationTracker
from uimeta.replay.engine import decode
from uimeta.replay.tracker import Context
from uimeta.settings import Settings
from uimeta.snapshot import Draft, SnapshotStore
from uimeta.snapshot.entry import PREVIEW_SEQUENCE, CatalogEntry
from uimeta.versions import rules_name

# A file that was compressed as one frame cannot be entered in the middle, so a small one is read from its start.
_MAX_WHOLE_BYTES = 1 << 20
_TAIL_BYTES = 256 << 10
_MAX_DECODED_BYTES = 64 << 20
_START_OR_END = b'"SparkListenerApplication'


def preview(settings: Settings, snapshots: SnapshotStore, log: EventLog) -> CatalogEntry | None:
    """Returns the log's row, or None if only a conversion can tell what to list."""
    with suppress(UimetaError):
        # The store may hold another run under these ids, or this one may have been removed on purpose.
        if (attempt := _attempt(settings, log)) and not snapshots.head(*attempt.id):
            return CatalogEntry(
                attempt=attempt,
                source=log.url,
                source_location=log.location,
                source_fingerprint=log.fingerprint,
                source_modified_ms=log.modified_ms,
                sequence=PREVIEW_SEQUENCE,
            )
    return None


def _attempt(settings: Settings, log: EventLog) -> Attempt | None:
    if log.in_progress:
        return None
    events = opening_events(read_head(log)).events
    start = events[-1] if events else None
    # Without the environment, nothing says who may see the run or what must be masked.
    if not (isinstance(start, ApplicationStart) and any(isinstance(event, EnvironmentUpdate) for event in events)):
        return None
    if not start.app_id or max(len(start.app_id), len(start.attempt_id or "")) > MAX_ID_LENGTH:
        return None
    last = decode(b"".join(_lines_with(_START_OR_END, _last_blocks(log)))).events
    ends = [event for event in last if isinstance(event, ApplicationEnd)]
    # In a file that holds several runs, the last end is not this run's.
    if len(ends) != 1 or any(isinstance(event, ApplicationStart) and event != start for event in last):
        return None
    # Only the events between them tell whether one of two such times is stray.
    if not EARLIEST_MS <= start.time_ms <= ends[0].time_ms <= start.time_ms + MAX_SILENCE_MS:
        return None
    context = Context(Draft(None), Redactor(settings.redaction_patterns))
    tracker = ApplicationTracker(context, ApplicationState(), settings.indexed_properties)
    for event in events:
        if isinstance(event, LogStart):
            tracker.on_log_start(event)
        elif isinstance(event, EnvironmentUpdate):
            tracker.on_environment(replace(event, hadoop_properties={}, classpath_entries={}))
    tracker.on_start(start)
    tracker.on_end(ends[0])
    return replace(tracker.state.attempt, outcome=Outcome.UNKNOWN, redaction=rules_name(settings.redaction_patterns))


def _last_blocks(log: EventLog) -> Iterator[bytes]:
    """Yields the end of a log. A reader that starts inside a frame or a line goes on from the next one."""
    part, cursor = log.parts[-1], None
    if part.file.size > _MAX_WHOLE_BYTES:
        with log.open(part.file) as stream:
            codec = detect_codec(memoryview(stream.read(MAGIC_BYTES)))
        offset = part.file.size - _TAIL_BYTES
        cursor = Cursor(part.number, part.name, codec, offset, decoded=offset)
    yield from LogReader(log.alone(part), cursor, max_bytes=_MAX_DECODED_BYTES).whole_text()


def _lines_with(text: bytes, blocks: Iterable[bytes]) -> Iterator[bytes]:
    for block in blocks:
        end = 0
        while (found := block.find(text, end)) >= 0:
            end = block.find(b"\n", found) + 1 or len(block)
            yield block[block.rfind(b"\n", 0, found) + 1 : end]
