"""Nothing leaves a spool before the store holds it."""

import itertools
import json
import threading

import pytest

from testing.crashing import killed_after
from testing.growing import listed, stored, wait_until
from tests.retention.support import (
    DELETE_LOGS,
    LONG_AGO_MS,
    Site,
    application,
    kept_text,
    masked,
    rolling_log,
    text_on_disk,
    uimeta,
)
from uimeta.model.application import Outcome
from uimeta.recording.driver.launch import Destination
from uimeta.recording.driver.spool import MARK_PROPERTY, DriverNote, Spool, mark_of
from uimeta.recording.recorded_log import RecordedLog
from uimeta.recording.recorder import record_spool
from uimeta.settings import Settings

LINES = list(application("app", LONG_AGO_MS))


class Recording:
    """A spool with a log of several parts, whose driver is alive until `end`."""

    def __init__(self, root, lines=LINES, **options):
        self.snapshots, self.spools = root / "snapshots", root / "spools"
        self.destination = Destination(Settings(snapshots=str(self.snapshots)), **options)
        self.spool = Spool(str(self.spools), self.destination, None, DriverNote("wrapped"))
        self.parts = rolling_log(self.spool.path, lines)

    def record(self, until=lambda: True):
        """Run the recorder, and end the driver once `until` holds. Return whether the recorder had nothing to leave."""

        def end_driver():
            wait_until(until)
            self.spool.driver_ended(0)

        (driver := threading.Thread(target=end_driver)).start()
        complete = self.finish()
        driver.join()
        return complete

    def finish(self):
        return record_spool(str(self.spool.path), self.destination)

    def is_trimmed(self):
        return len(list(self.spools.glob("*/*/events_*"))) <= 2

    def is_stored(self):
        return stored(self.snapshots, "app")


def with_unreadable_task():
    at = next(n for n in range(30, 40) if b"SparkListenerTaskEnd" in LINES[n])
    event = json.loads(LINES[at]) | {"Task Info": ["another shape"]}
    return [*LINES[:at], json.dumps(event).encode() + b"\n", *LINES[at + 1 :]]


def test_events_are_kept_as_the_spool_is_trimmed_and_then_verify(tmp_path):
    recording = Recording(tmp_path)
    assert recording.record(until=recording.is_trimmed) and not list(recording.spools.iterdir())
    assert kept_text(recording.snapshots, "app") == masked(recording.parts)
    assert "1 verified" in uimeta("verify", "--snapshots", recording.snapshots, "--jobs", 1).stdout
    assert not list(recording.snapshots.rglob("*.mark"))


def test_a_fault_of_ours_is_reported_without_its_text_and_outlasted(tmp_path, capsys, monkeypatch):
    def fail_once(_):
        monkeypatch.undo()
        raise ValueError("cannot parse password=hunter2")

    monkeypatch.setattr(RecordedLog, "advance", fail_once)
    recording = Recording(tmp_path)
    assert recording.record() and recording.is_stored()
    warnings = capsys.readouterr().err
    assert "held up, and will be tried again: unexpected ValueError" in warnings and "hunter2" not in warnings


def test_opting_out_stays_with_the_spool(tmp_path):
    recording = Recording(tmp_path, keep_events=False)
    recording.spool.driver_ended(0)
    uimeta("record", "--finish", recording.spool.path, "--snapshots", recording.snapshots)
    assert recording.is_stored() and not kept_text(recording.snapshots, "app")


def test_an_unread_line_goes_only_into_kept_events_and_is_reported(tmp_path, capsys):
    recording = Recording(tmp_path, with_unreadable_task())
    assert recording.record(until=recording.is_trimmed)
    assert b"another shape" in kept_text(recording.snapshots, "app")[3]
    assert "1 line or part could not be read" in capsys.readouterr().err


@pytest.mark.parametrize("fallback", [False, True])
def test_without_kept_events_an_unread_line_keeps_the_spool(tmp_path, capsys, fallback):
    options = {"fallback": str(tmp_path / "raw")} if fallback else {}
    recording = Recording(tmp_path, with_unreadable_task(), keep_events=False, **options)
    assert not recording.record(until=lambda: listed(recording.snapshots))
    place = tmp_path / "raw" if fallback else recording.spools
    assert text_on_disk(place) == recording.parts and f"its log stays in {place}" in capsys.readouterr().err
    assert listed(recording.snapshots)["app"].outcome is Outcome.SUCCEEDED


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([*LINES, *application("other", LONG_AGO_MS)], "another run's log starts"),
        (
            [line.replace(b'"spark.master":', b'"spark.redaction.regex":"(","spark.master":') for line in LINES],
            "spark.redaction.regex",
        ),
    ],
    ids=["two runs", "everything masked"],
)
def test_a_log_that_the_store_cannot_stand_in_for_stays(tmp_path, capsys, lines, reason):
    recording = Recording(tmp_path, lines)
    assert not recording.record(until=lambda: listed(recording.snapshots))
    assert text_on_disk(recording.spools) == recording.parts and reason in capsys.readouterr().err


def test_prune_leaves_a_live_recording_and_then_its_only_copy(tmp_path):
    recording, said = Recording(tmp_path, LINES[:-1]), []
    prune = ("prune", "--snapshots", recording.snapshots, "--older-than", "0s", "--id", "app", "--yes")

    def prune_once_stored():
        if listed(recording.snapshots):
            said.append(uimeta(*prune, "--even-if-only-copy").stdout)
        return said

    assert recording.record(until=prune_once_stored) and "still being recorded" in said[0]
    assert "only copies kept: 1" in uimeta(*prune).stdout and recording.is_stored().is_final


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_recorder_killed_at_any_write_leaves_every_event_and_the_next_one_finishes(tmp_path, capsys):
    for writes in itertools.count():
        recording = Recording(tmp_path / str(writes))
        expected = masked(recording.parts)
        with killed_after(writes, tmp_path) as refused:
            recording.record(until=lambda: refused or recording.is_trimmed())  # noqa: B023
        spooled, kept = text_on_disk(recording.spools), kept_text(recording.snapshots, "app")
        assert all(spooled.get(n) == part or kept.get(n) == expected[n] for n, part in recording.parts.items())
        assert not recording.spool.path.exists() or recording.finish()
        assert not list(recording.spools.iterdir()) and kept_text(recording.snapshots, "app") == expected
        assert listed(recording.snapshots)["app"].outcome is Outcome.SUCCEEDED and capsys.readouterr().err == ""
        if not refused:
            break
    assert writes > 20


@pytest.mark.parametrize("keep_events", [None, True])
def test_a_jobs_own_log_stays_and_its_events_are_kept_only_on_request(tmp_path, keep_events):
    site = Site(tmp_path)
    destination = Destination(Settings(snapshots=str(site.snapshots)), keep_events=keep_events)
    spool = Spool(str(tmp_path / "spools"), destination, None, DriverNote("wrapped"), str(site.logs))
    mark = f'"{MARK_PROPERTY}":"{mark_of(str(spool.path))}","spark.master":'.encode()
    parts = rolling_log(site.logs, [line.replace(b'"spark.master":', mark) for line in LINES])
    spool.driver_ended(3)
    assert record_spool(str(spool.path), destination) and text_on_disk(site.logs) == parts
    assert kept_text(site.snapshots, "app") == (masked(parts) if keep_events else {})

    site.prune(*DELETE_LOGS, "--yes")
    assert not text_on_disk(site.logs) and site.verdicts() == {"app": "verified"}
    assert listed(site.snapshots)["app"].evidence == "The driver exited with status 3."
