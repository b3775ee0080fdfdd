"""Turns one driver's logs into snapshots while it runs, and deletes nothing that is not in the store."""

import signal
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from uimeta.errors import UimetaError, describe_error
from uimeta.eventlog import EventLog, find_logs
from uimeta.ingest.head import LogHead, NotStartedYet
from uimeta.recording.driver.launch import Destination, uimeta_command, warn
from uimeta.recording.driver.spool import MANIFEST, SpoolError, SpoolManifest
from uimeta.recording.drivers import Driver, DriverEnding, SidecarDriver, SpoolOwner
from uimeta.recording.recorded_log import RecordedLog
from uimeta.recording.sources import JobLogs, SpooledLogs, clear_away, is_cleared_spool
from uimeta.repository import Repository
from uimeta.snapshot import RecordCache
from uimeta.snapshot.marks import MarkKind
from uimeta.storage import AlreadyExists, NotFound, Store, open_store
from uimeta.views.application import silent_before_ms

CACHE_BYTES = 16 << 20
_RETRY_SECONDS = 1.0


def record_spool(location: str, destination: Destination) -> bool:
    """Record until the spool's driver has ended, if it has not yet. Return whether everything is in the store."""
    spool = open_store(location, destination.settings.storage_options)
    if is_cleared_spool(spool):
        clear_away(spool, remove_directory=True)
        return True
    return _Recorder(spool, destination, SpoolOwner(spool), owns_directory=True).run()


def record_beside_driver(directory: Path, destination: Destination, group: str | None) -> bool:
    """Record the driver that logs to `directory`, as a sidecar."""
    terminated = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: terminated.set())
    spool = open_store(directory, destination.settings.storage_options)
    if not spool.has_file(MANIFEST):
        # The driver may have started first, and may even have ended.
        logs = list(find_logs(spool.url)) if directory.exists() else []
        if len(logs) > 1 or any(type(log) is EventLog and log.modified_ms < silent_before_ms() for log in logs):
            raise SpoolError(
                f"{directory} holds event logs already, and a sidecar deletes what it has recorded. "
                "Give it an empty directory, or use `uimeta follow` for this one"
            )
        with suppress(AlreadyExists):
            spool.create(MANIFEST, SpoolManifest.of(Path(spool.url), destination, group).encode())
    return _Recorder(spool, destination, SidecarDriver(directory, terminated), owns_directory=False).run()


class _Recorder:
    def __init__(self, spool: Store, destination: Destination, driver: Driver, owns_directory: bool) -> None:
        try:
            manifest = msgspec.json.decode(spool.read(MANIFEST), type=SpoolManifest)
        except (NotFound, msgspec.DecodeError):
            raise SpoolError(
                f"{spool.url} is not a spool, or has been finished already; for event logs, use `uimeta convert`"
            ) from None
        settings = replace(
            destination.settings,
            tenant=manifest.tenant,
            redaction_patterns=manifest.redaction_patterns,
            indexed_properties=manifest.indexed_properties,
        )
        self._repository = Repository(settings, RecordCache(CACHE_BYTES))
        directory = manifest.job_log_dir
        self._source = JobLogs(spool, manifest, directory) if directory else SpooledLogs(spool, manifest)
        choices = (destination.keep_events, manifest.keep_events, not directory)
        self._keep_events = next(choice for choice in choices if choice is not None)
        self._destination, self._driver, self._owns_directory = destination, driver, owns_directory
        # By the keys of their logs: the recordings under way, and why those that are over have left their files.
        self._recordings: dict[str, RecordedLog] = {}
        self._left: dict[str, str] = {}
        self._has_recorded = self._source.has_stored_any()
        self._may_grow = False
        self._ending: DriverEnding | None = None
        self._completed_at: float | None = None
        self._idle_at_progress = _idle_seconds()
        self._error = ""
        self._spool_lock = threading.Lock()
        self._ended = threading.Event()

    def run(self) -> bool:
        # The work has a thread of its own, since a store that hangs must not keep us from giving up.
        worker = threading.Thread(target=self._work, daemon=True)
        worker.start()
        while (ending := self._driver.ending((at := self._completed_at) and time.monotonic() - at)) is None:
            self._driver.wait()
        self._idle_at_progress, self._ending = _idle_seconds(), ending
        self._ended.set()
        while worker.is_alive():
            if _idle_seconds() - self._idle_at_progress > self._destination.wait_seconds:
                self._give_up()
                return False
            worker.join(0.1)
        if self._left:
            reasons = "; ".join(self._left.values())
            warn(f"the run is recorded, but its log stays in {self._leave_spool()}, because {reasons}")
        return not self._left

    def _work(self) -> None:
        while True:
            try:
                if self._turn(self._ending):
                    return
                self._idle_at_progress = _idle_seconds()
                if self._error:
                    self._error = ""
                    warn("recording goes on")
                if not any(recording.is_behind for recording in self._recordings.values()):
                    self._ended.wait(self._source.poll_seconds)
            except Exception as error:
                message = describe_error(error)
                if not self._error:
                    warn(f"recording is held up, and will be tried again: {message}")
                self._error = message
                with self._spool_lock, suppress(UimetaError, OSError):
                    for recording in self._recordings.values():
                        self._source.compress(recording.log)
                time.sleep(_RETRY_SECONDS)

    def _turn(self, ending: DriverEnding | None) -> bool:
        """Return whether the recording is over. `ending` was read before the logs, so they then hold every event."""
        expect_more = all(recording.tail.completed for recording in self._recordings.values())
        logs = sorted(self._source.logs(expect_more, ending is not None), key=lambda log: log.modified_ms)
        self._recordings = {log.key: self._recordings[log.key] for log in logs if log.key in self._recordings}
        waiting = False
        for log in (log for log in logs if log.key not in self._left):
            try:
                recording = self._recording_of(log)
            except NotStartedYet:
                waiting = True
                if ending and ending.unsure:
                    self._may_grow = True
                elif ending:
                    self._discard(log)
                continue
            if recording is None:
                continue
            recording.advance()
            self._trim(recording, ending)
            if recording.is_behind:
                return False
            # The driver's exit speaks only for the last of the applications that it ran.
            if log is not logs[-1] and (ending or recording.tail.completed):
                self._finish(recording, DriverEnding(unsure=bool(ending and ending.unsure)))
            elif ending:
                self._finish(recording, ending)
        completed = all(recording.tail.completed for recording in self._recordings.values())
        if completed and (logs or self._has_recorded) and not waiting:
            self._completed_at = self._completed_at or time.monotonic()
        else:
            self._completed_at = None
        if ending:
            self._close()
        return ending is not None

    def _recording_of(self, log: EventLog) -> RecordedLog | None:
        """Return None for a log that is in the store already, and that a killed recorder had begun to delete."""
        if recording := self._recordings.get(log.key):
            recording.log = log
            return recording
        head = LogHead.of(replace(log, in_progress=True))
        if self._source.is_stored(head):
            self._discard(log)
            self._allow_pruning(head)
            return None
        recording = RecordedLog(self._repository, log, head, self._keep_events, self._source.owns_logs)
        if self._source.is_trimmed(log):
            recording.require_earlier_events()
        self._recordings[log.key] = recording
        return recording

    def _trim(self, recording: RecordedLog, ending: DriverEnding | None) -> None:
        stored = recording.store_passed_parts()
        with self._spool_lock:
            recording.log = self._source.trim(recording.log, stored)
            # This renames parts, so the log must be listed again before it is used.
            if recording.reason_to_stay and not (recording.is_behind or recording.tail.completed or ending):
                self._source.compress_now_and_then(recording.log)

    def _finish(self, recording: RecordedLog, ending: DriverEnding) -> None:
        log, has_ended = recording.log, recording.finish(ending)
        self._has_recorded = True
        with suppress(UimetaError):
            recording.collect_garbage()
        if not has_ended:
            self._may_grow = True
            return
        if recording.reason_to_stay and self._source.owns_logs:
            self._left[log.key] = recording.reason_to_stay
            del self._recordings[log.key]
        else:
            with self._spool_lock:
                self._source.note_stored(recording.head)
            self._discard(log)
        self._allow_pruning(recording.head)

    def _allow_pruning(self, head: LogHead) -> None:
        """This comes last, since a prune would take a log that is about to be deleted for a copy of the run."""
        marks = self._repository.snapshots.marks(*head.id)
        # A mark that is left counts for a day.
        with suppress(UimetaError):
            marks.delete(*marks.find(MarkKind.RECORDING))

    def _discard(self, log: EventLog) -> None:
        with self._spool_lock:
            self._source.discard(log)
        self._recordings.pop(log.key, None)

    def _close(self) -> None:
        if not (self._may_grow or self._left):
            with self._spool_lock:
                clear_away(self._source.spool, self._owns_directory)
        if not self._has_recorded:
            warn(
                "nothing was recorded: no Spark application started, or it sets spark.eventLog.dir in its own code. "
                "In that case, use `uimeta follow` on that directory"
            )

    def _give_up(self) -> None:
        # The lock is never released, since the worker may still wake up, and must leave the spool alone.
        self._spool_lock.acquire()
        location = self._leave_spool()
        settings = replace(self._repository.settings, snapshots=self._repository.store.url)
        command = uimeta_command(settings, "record", "--finish", location)
        reason = self._error or "the store does not answer"
        warn(f"the recording is not complete: {reason}\nuimeta: it waits in {location}; finish it with: {command}")

    def _leave_spool(self) -> str:
        """Move the spool to the fallback, if there is one. Return where it is then."""
        source, location = self._source, self._source.spool.url
        if fallback := self._destination.fallback:
            try:
                location = source.move_to(open_store(fallback, source.spool.options))
                clear_away(source.spool, self._owns_directory)
            except UimetaError as error:
                warn(f"the spool could not be moved to the fallback: {error}")
        return location


def _idle_seconds() -> float:
    """Return the time on a clock that stands still while this process computes, as it does through a long merge."""
    return time.monotonic() - time.process_time()
