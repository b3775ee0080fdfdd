"""Tells from its first lines whose log a file is."""

from dataclasses import dataclass

import msgspec
from xxhash import xxh3_64_hexdigest

from uimeta.eventlog import EventLog, UnreadableLog, read_head
from uimeta.eventlog.reader import MAX_HEAD_BYTES
from uimeta.events.core import ApplicationStart, EnvironmentUpdate
from uimeta.kept_events import KeptEventLog
from uimeta.model.attempt_id import AttemptId
from uimeta.replay.batch import EventBatch
from uimeta.replay.engine import decode
from uimeta.storage import Store

MAX_ID_LENGTH = 1000


class NotStartedYet(UnreadableLog):
    """A running application has not logged its start so far."""


@dataclass(frozen=True)
class LogHead:
    app_id: str
    attempt_id: str | None
    # Every copy of one run's log has the same, whatever its name, codec or spacing, and also after compaction.
    identity: str
    environment: EnvironmentUpdate | None
    start_ms: int

    @property
    def id(self) -> AttemptId:
        return AttemptId(self.app_id, self.attempt_id)

    @classmethod
    def of(cls, log: EventLog) -> "LogHead":
        batch = opening_events(head := read_head(log))
        start = next((event for event in batch.events if isinstance(event, ApplicationStart)), None)
        environment = next((event for event in batch.events if isinstance(event, EnvironmentUpdate)), None)
        may_yet_start = log.in_progress and len(head) < MAX_HEAD_BYTES and not _lacks_first_part(log)
        if start is None and may_yet_start and len(batch.damaged) <= 1 and not batch.starts.places:
            if isinstance(log.source, Store) and log.source.open_file_problem():
                raise NotStartedYet(log.url, "it is still open, and WebHDFS is out of reach")
            raise NotStartedYet(log.url, "its application has not logged its start yet")
        implied = environment and environment.implied_start
        run = start or implied
        app_id = (start and start.app_id) or (implied and implied.app_id)
        if not (run and app_id):
            raise UnreadableLog(log.url, _why_nameless(log, batch, start))
        if max(len(app_id), len(run.attempt_id or "")) > MAX_ID_LENGTH:
            raise UnreadableLog(log.url, f"its application or attempt id is longer than {MAX_ID_LENGTH:,} characters")
        facts = msgspec.msgpack.encode((app_id, run.attempt_id, (run.time_ms, run.user, run.app_name)))
        identity = log.identity if isinstance(log, KeptEventLog) else xxh3_64_hexdigest(facts)
        return cls(app_id, run.attempt_id, identity, environment, run.time_ms)


def opening_events(head: bytes) -> EventBatch:
    """Decode a log's first lines: those up to its start if they hold the environment too, and else all of them."""
    batch = decode(head[: head.find(b"\n", head.find(b'"SparkListenerApplicationStart"')) + 1])
    return batch if {ApplicationStart, EnvironmentUpdate} <= set(map(type, batch.events)) else decode(head)


def _lacks_first_part(log: EventLog) -> bool:
    return log.layout == "rolling" and not log.compacted and log.parts[0].number > 1


def _why_nameless(log: EventLog, batch: EventBatch, start: ApplicationStart | None) -> str:
    if start:
        return "it names no application id, neither in its start event nor as spark.app.id"
    if _lacks_first_part(log):
        return "its first part, which names the application, is missing; put it back"
    if not (batch.readable_lines or batch.damaged):
        return "it is empty"
    if not batch.readable_lines:
        line, reason = batch.damaged[0]
        return f"it is not a Spark event log (line {line}: {reason}); a log has one JSON object on each line"
    return (
        f"it has no SparkListenerApplicationStart event in its first {MAX_HEAD_BYTES >> 20} MB; "
        "if it is one part of a log, give the directory with all of them"
    )
