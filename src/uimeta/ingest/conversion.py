"""Replays one log into one attempt's snapshot, in as many increments as it takes."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from uimeta.eventlog import Coverage, CoverageTally, Cursor, EventLog, Gap, LogReader, Part
from uimeta.events.core import ApplicationEnd, DriverExit, JobEnd
from uimeta.events.sql import ExecutionEnd
from uimeta.ingest.decoding import BLOCK_BYTES, batches
from uimeta.ingest.head import LogHead
from uimeta.ingest.joined import SecondRunFinder
from uimeta.ingest.patterns import for_reading_log
from uimeta.ingest.resuming import can_resume, should_resume
from uimeta.ingest.rewriting import has_other_rules, rewrite
from uimeta.ingest.summaries import write_summaries
from uimeta.kept_events import KeptEventLog
from uimeta.model.application import Attempt
from uimeta.model.environment import LAST_LINE, Skipped
from uimeta.redaction import Redactor
from uimeta.replay.batch import EventBatch
from uimeta.replay.engine import Replay, decode
from uimeta.replay.predecoded import StageEnded
from uimeta.settings import Settings
from uimeta.snapshot import Draft, Header, Snapshot, SnapshotStore, WouldLoseEvents
from uimeta.snapshot.reader import CHECKPOINT
from uimeta.snapshot.succession import coverage_of, coverage_to_keep, driver_exit_of
from uimeta.versions import REPLAY_VERSION
from uimeta.views.redacted import redacted

_MILESTONES = {StageEnded, JobEnd, ExecutionEnd, ApplicationEnd}


class _Origin(NamedTuple):
    """Where a block came from. Helpers decode ahead, so the reader has moved on by the time it is replayed."""

    part: Part
    lines: bytes
    gaps: Sequence[Gap]
    cursor: Cursor


def _has_other_outcome(stored: Header, attempt: Attempt) -> bool:
    """Return whether the same replay version now gives another outcome, as it does if a cancellation is masked."""
    return stored.replay_version == REPLAY_VERSION and stored.attempt.outcome != attempt.outcome


class Conversion:
    """A replay of a log that never leaves less in the store than `stored`, the snapshot that it is to replace.

    It goes on from the checkpoint of `stored` where that gives the same result as a replay from the log's first line.
    It also does so where the log has lost events that `stored` holds. If neither way keeps them, it raises
    WouldLoseEvents. It also applies the patterns that `stored` was masked by.
    """

    def __init__(
        self,
        settings: Settings,
        store: SnapshotStore,
        log: EventLog,
        head: LogHead,
        stored: Snapshot | None = None,
    ) -> None:
        self.settings = settings
        self.store = store
        self.log = log
        self.head = head
        self._stored = stored if stored and stored.header.identity == head.identity else None
        if self._stored:
            self.settings = for_reading_log(settings, self._stored.header, log)
        self._unread_end: list[Skipped] = []
        # This says whether a stage, job, query or the application has ended in what is not committed yet.
        self.passed_milestone = False
        self.caught_up = True
        self._driver_exit: DriverExit | None = None
        self._header_with_exit: Header | None = None
        if self._stored and should_resume(self._stored, log, settings):
            self._start(self._stored)
        elif not (missing := self._to_keep().missing_from(log)):
            self._start(None)
        elif not self._fall_back():
            raise self._loss(missing)

    @property
    def coverage(self) -> Coverage:
        return self._tally.coverage(self.log)

    @property
    def shortfall(self) -> str | None:
        """What the stored snapshot covers and this replay, so far, does not."""
        if self.draft.base:
            return None
        if self.second_run and not self._to_keep(joined=True).events:
            return None
        return self._tally.shortfall(self.log)

    def read(self, log: EventLog, helpers: int = 0, on_progress: Callable[[int], None] | None = None) -> None:
        """Replay what the log has gained. `on_progress` is told how many stored bytes have been read."""
        for _ in self.reading(log, helpers, on_progress):
            pass

    def reading(
        self, log: EventLog, helpers: int = 0, on_progress: Callable[[int], None] | None = None
    ) -> Iterator[None]:
        """Do as `read` does, with a pause after each block. The conversion may be committed in any pause."""
        self.log, self.caught_up = log, False
        yield from self._replay_rest(helpers, on_progress)
        if self.shortfall and self._fall_back():
            yield from self._replay_rest(helpers, on_progress)
        self.caught_up = True
        if replaced := self._header_with_exit:
            self._header_with_exit = None
            self.carry_exit(replaced)

    def carry_exit(self, header: Header) -> None:
        """Replay the driver's exit that an earlier snapshot holds, if any. Call it once the log has been read."""
        driver_exit = driver_exit_of(header)
        # A recorder that is stopped first takes the driver for dead, which the log's end event disproves.
        if driver_exit and (driver_exit.status is not None or not self.replay.completed):
            self.note_exit(driver_exit)

    def note_exit(self, driver_exit: DriverExit) -> None:
        """Replay how a recorder saw the driver end. It is no part of the log, so the header stores it separately."""
        self.replay.feed(decode(msgspec.json.encode(driver_exit)))
        self._driver_exit = redacted(driver_exit, Redactor(self.settings.redaction_patterns))

    def commit(self, final: bool = True) -> Snapshot:
        """Make all that was read visible. `final` also merges the snapshot into one object."""
        if shortfall := self.shortfall:
            raise self._loss(shortfall)
        log, base = self.log, self.draft.base
        # The time of a file that is still open may be that of its creation.
        published = self.replay.publish(self._unread_end, closed_ms=0 if log.in_progress else log.modified_ms)
        attempt = replace(published, app_id=self.head.app_id, attempt_id=self.head.attempt_id)
        if isinstance(log, KeptEventLog) and self._stored and _has_other_outcome(self._stored.header, attempt):
            raise self._loss("the text that shows its outcome is masked")
        # A growing log ends in the middle of a line most of the time.
        attempt.partial |= bool(self._unread_end) and not log.in_progress
        if self.second_run or (attempt.completed and not log.in_progress and self.caught_up):
            self.replay.drop_checkpoint()
            self.draft.delete(CHECKPOINT, 0)
        else:
            self.draft.put(CHECKPOINT, 0, self.replay.checkpoint())
        if final:
            write_summaries(self.draft, attempt, self.replay.events)
        header = Header(
            replay_version=REPLAY_VERSION,
            identity=self.head.identity,
            cursor=self.cursor,
            events=self.replay.events,
            source=log.url,
            source_location=log.location,
            source_fingerprint=log.fingerprint if self.caught_up else "",
            source_modified_ms=log.modified_ms,
            written_ms=time.time_ns() // 1_000_000,
            attempt=attempt,
            coverage=self.coverage,
            driver_exit=self._driver_exit,
            rewritten=bool(base and base.header.rewritten),
            second_run=self.second_run,
            patterns=self.settings.redaction_patterns,
        )
        snapshot = self.store.commit(self.draft, header, log.access, final, self._stored)
        self.passed_milestone, self._stored = False, None
        return snapshot

    def _start(self, base: Snapshot | None) -> None:
        settings = self.settings
        self.cursor: Cursor | None = base.header.cursor if base else None
        self.draft = Draft(base)
        checkpoint = base.get(CHECKPOINT) if base else None
        self.replay = Replay(self.draft, Redactor(settings.redaction_patterns), settings.indexed_properties, checkpoint)
        if base and self.head.environment:
            self.replay.learn_secrets(self.head.environment)
        elif self.log.compacted:
            self.replay.mark_partial()
        self._tally = CoverageTally(start=coverage_of(base.header)) if base else CoverageTally(earlier=self._to_keep())
        self._finder = SecondRunFinder(self.head, started=bool(base and self.replay.started))
        # This says where another run's log starts in the same file. Nothing from there on is replayed.
        self.second_run: str | None = None
        self._driver_exit = driver_exit_of(base.header) if base else None
        # A replay from the first line still has to take the driver's exit from the snapshot that it replaces.
        self._header_with_exit = self._stored.header if self._stored and not base else None

    def _fall_back(self) -> bool:
        """Go on from the stored checkpoint, whatever its rules and replay version. Return whether that is possible."""
        stored = self._stored
        if not (stored and can_resume(stored, self.log)):
            return False
        if stored.header.replay_version < REPLAY_VERSION or has_other_rules(stored, self.settings):
            stored = rewrite(self.settings, self.store, stored)
        self._start(stored)
        return True

    def _to_keep(self, joined: bool = False) -> Coverage:
        return coverage_to_keep(self._stored.header, self.log.fingerprint, joined) if self._stored else Coverage()

    def _loss(self, shortfall: str) -> WouldLoseEvents:
        assert self._stored
        return WouldLoseEvents(self.log.url, shortfall, self._stored.url, self._stored.header.source)

    def _replay_rest(self, helpers: int, on_progress: Callable[[int], None] | None) -> Iterator[None]:
        if self.second_run:
            return
        reader = LogReader(self.log, self.cursor, block_bytes=BLOCK_BYTES)
        origins: deque[_Origin] = deque()
        gaps_seen, self._unread_end = 0, []

        def blocks() -> Iterator[bytes]:
            nonlocal gaps_seen
            for block in reader:
                origins.append(_Origin(reader.part, block.data, reader.gaps[gaps_seen:], block.cursor))
                gaps_seen = len(reader.gaps)
                if on_progress:
                    on_progress(reader.bytes_read)
                yield block.data

        for batch in batches(blocks(), helpers):
            origin = origins.popleft()
            cut = self._finder.find(origin.lines, batch.keys)
            self._feed(batch if cut is None else decode(origin.lines[:cut]), origin)
            if cut is not None:
                self.second_run = f"after line {self.replay.lines:,}"
                self.replay.skip(f"everything {self.second_run}", "another run's log starts there")
                self._tally.add_unread(1)
                return
            yield
        self._unread_end = [Skipped(gap.part, gap.reason) for gap in reader.gaps[gaps_seen:]]
        if (tail := decode(reader.tail)).damaged:
            self._unread_end.append(Skipped(LAST_LINE, tail.damaged[0][1]))
        elif tail.readable_lines:
            self._feed(tail, _Origin(reader.part, reader.tail, (), reader.cursor_after_tail))

    def _feed(self, batch: EventBatch, origin: _Origin) -> None:
        for gap in origin.gaps:
            self.replay.skip(gap.part, gap.reason)
        skipped_before = self.replay.skipped
        self.replay.feed(batch)
        self._tally.add(self.log, origin.part, batch.keys, [line for line, _ in batch.damaged], len(origin.gaps))
        self._tally.add_unread(self.replay.skipped - skipped_before - len(batch.damaged))
        self.passed_milestone |= not _MILESTONES.isdisjoint(map(type, batch.events))
        self.cursor = origin.cursor
