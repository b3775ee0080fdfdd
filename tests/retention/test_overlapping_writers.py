"""Whatever another process does between a writer's check and its write, nothing is lost or unmasked."""

import os

import pytest

from tests.retention.support import DELETE_LOGS, LONG_AGO_MS, application, kept_text, rolling_log, steps, uimeta
from uimeta.eventlog import open_log
from uimeta.ingest.conversion import Conversion
from uimeta.ingest.head import LogHead
from uimeta.kept_events import KeptEvents
from uimeta.kept_events import store as kept_store
from uimeta.kept_events.container import KeptPart
from uimeta.model.application import Outcome
from uimeta.model.spark_properties import spark_properties
from uimeta.recording.driver.launch import Destination
from uimeta.recording.driver.spool import MANIFEST, SpoolManifest
from uimeta.recording.drivers import DriverEnding
from uimeta.recording.recorded_log import RecordedLog
from uimeta.recording.recorder import record_spool
from uimeta.repository import Repository
from uimeta.retention.snapshots import SnapshotPruner
from uimeta.settings import Settings
from uimeta.snapshot.marks import MarkKind

PIN = "hunter2xyz"
LINES = [
    line.replace(b'"Spark Properties":{', b'"Spark Properties":{"spark.cardpin":"%s",' % PIN.encode())
    for line in application("app", LONG_AGO_MS)
]


@pytest.fixture
def repository(site):
    return Repository(Settings(snapshots=str(site.snapshots)))


def written(path, lines=LINES):
    path.write_bytes(b"".join(lines))
    return path


def convert(site, *options):
    return uimeta("convert", site.logs, "--snapshots", site.snapshots, "--jobs", 1, *options).output


def record(repository, path, status):
    log = open_log(path)
    recording = RecordedLog(repository, log, LogHead.of(log), keep_events=False, is_spooled=False)
    recording.advance()
    recording.finish(DriverEnding(status=status))


def events_of(repository):
    return KeptEvents.of_snapshot(repository.snapshots, repository.snapshots.open("app", None).header)


def holds_pin(events):
    """Tells for each stored object, also of older versions, whether the secret is in it."""
    return [PIN.encode() in b"".join(KeptPart.load(events.store, entry).text()) for entry in events.entries()]


def test_a_run_that_is_restored_during_a_prune_keeps_its_events(site, repository, after):
    log = site.add("app")
    site.prune("--id", "app", "--yes")
    after(SnapshotPruner, "__init__", lambda: convert(site, "--restore"))
    site.prune(*DELETE_LOGS, "--yes")
    assert (log.exists(), events_of(repository).shortcomings()) == (False, [])
    assert not repository.snapshots.marks("app", None).find(MarkKind.DELETING_EVENTS)


def test_a_log_stays_if_its_events_go_once_they_have_been_compared(site, after):
    log = site.add("app")
    after(KeptEvents, "keep_and_compare", lambda: site.prune("--delete-events-older-than", "0s", "--yes"))
    site.prune(*DELETE_LOGS, "--yes")
    assert (log.exists(), kept_text(site.snapshots, "app")) == (True, {})


def test_a_prune_that_ends_does_not_hide_a_slow_one_from_a_third(site, after):
    log, delete_events = site.add("app"), ("--delete-events-older-than", "0s", "--yes")
    convert(site, "--keep-events")
    # Only the slow prune's mark says that it is about to delete the events.
    after(SnapshotPruner, "_clear", lambda: (site.prune(*delete_events), site.prune(*DELETE_LOGS, "--yes")))
    site.prune(*delete_events)
    assert log.exists()


@pytest.mark.parametrize("kind", [MarkKind.DELETING_LOG, MarkKind.DELETING_EVENTS])
@pytest.mark.parametrize("options", [(*DELETE_LOGS, "--no-keep-events"), ("--id", "app", "--even-if-only-copy")])
def test_a_prune_takes_back_no_mark_but_its_own(site, repository, kind, options):
    site.add("app")
    marks = repository.snapshots.marks("app", None)
    other = marks.add(kind, repository.snapshots.open("app", None).header.identity)
    assert steps(site.prune(*options, "--yes")) in (["delete log"], ["remove snapshot"])
    left = marks.find(MarkKind.DELETING_LOG, MarkKind.DELETING_EVENTS)
    assert [mark.entry.path for mark in left] == [other.entry.path]


def test_a_spool_that_is_about_to_be_deleted_is_no_copy_of_its_run(site, repository, after):
    (spool := site.root / "spool").mkdir()
    rolling_log(spool, LINES, cuts=())
    destination, actions = Destination(repository.settings), []
    (spool / MANIFEST).write_bytes(SpoolManifest.of(spool, destination, None).encode())
    after(RecordedLog, "collect_garbage", lambda: actions.extend(site.prune("--older-than", "30d", "--yes")))
    assert record_spool(str(spool), destination)
    assert (steps(actions), site.listed()) == (["keep"], ["app"])
    assert not repository.snapshots.marks("app", None).find(MarkKind.RECORDING)


def test_a_slow_conversion_does_not_unmask_what_a_refresh_has_masked(site, repository, after):
    after(Conversion, "read", lambda: convert(site, "--refresh", "--redact", "cardpin"))
    site.convert(written(site.logs / "app"))
    assert spark_properties(repository.snapshots.open("app", None))["spark.cardpin"] == "*********(redacted)"


def test_a_refresh_overtakes_a_follower_that_commits_during_every_replay(site, repository, monkeypatch):
    log, read, replays = site.convert(written(site.logs / "app.inprogress", LINES[:20])), Conversion.read, []

    def overtaken(conversion, *arguments):
        if conversion.settings.redaction_patterns:
            replays.append(conversion)
            site.convert(written(log, LINES[: 20 + len(replays)]))
        read(conversion, *arguments)

    monkeypatch.setattr(Conversion, "read", overtaken)
    convert(site, "--refresh", "--redact", "cardpin")
    snapshot = repository.snapshots.open("app", None)
    assert (len(replays), spark_properties(snapshot)["spark.cardpin"]) == (1, "*********(redacted)")


def test_the_mark_of_a_killed_prune_holds_up_a_log_for_a_day(site, repository):
    log = site.add("app")
    mark = repository.snapshots.marks("app", None).add(MarkKind.DELETING_EVENTS, "run")
    assert steps(site.prune(*DELETE_LOGS, "--yes")) == ["keep"]
    os.utime(site.snapshots / mark.entry.path, (LONG_AGO_MS / 1000,) * 2)
    site.prune(*DELETE_LOGS, "--yes")
    assert not log.exists()


def test_a_slow_conversion_does_not_erase_how_the_driver_ended(site, repository, after):
    log = written(site.logs / "app")
    after(Conversion, "read", lambda: record(repository, log, status=1))
    site.convert(log)
    assert repository.snapshots.open("app", None).attempt.outcome is Outcome.FAILED


def test_a_killed_drivers_log_that_is_touched_later_is_converted_once_and_kept(site, repository):
    record(repository, log := written(site.logs / "app.inprogress", LINES[:-1]), status=-9)
    os.utime(log, (2e9, 2e9))
    assert [convert(site, "--keep-events").split("\n")[0] for _ in range(2)] == ["1 converted", "1 up to date"]
    assert kept_text(site.snapshots, "app")[1].count(b"\n") == len(LINES) - 1


def test_a_whole_log_is_kept_although_a_shorter_reading_took_the_version(site, repository, after):
    log = site.convert(written(site.logs / "app"))
    running = open_log(written(site.root / "app.inprogress", LINES[:20]))
    after(kept_store, "write_footer", lambda: events_of(repository).keep(running, (), running.parts))
    events_of(repository).keep(open_log(log), ())
    assert kept_text(site.snapshots, "app")[1].count(b"\n") == len(LINES)


def test_an_old_listing_of_a_log_that_has_ended_does_not_reopen_its_events(site, repository):
    running = open_log(path := written(site.logs / "app.inprogress"))
    os.utime(path := path.rename(site.logs / "app"), (2e9, 2e9))
    convert(site, "--keep-events")
    events_of(repository).keep(running, (), running.parts)
    assert events_of(repository).shortcomings() == []


@pytest.fixture
def kept(site, repository):
    """The events of a run whose log has been deleted."""
    log = written(site.logs / "app")
    convert(site, "--keep-events")
    log.unlink()
    events = events_of(repository)
    assert holds_pin(events) == [True]
    return events


def test_a_secret_is_masked_although_another_refresh_took_the_version(site, kept, after):
    after(kept_store, "write_footer", lambda: convert(site, "--refresh", "--redact", "unrelated"))
    convert(site, "--refresh", "--redact", "cardpin")
    assert holds_pin(kept) == [False]


def test_a_refresh_deletes_the_version_that_an_interrupted_one_has_left(site, kept, monkeypatch):
    with monkeypatch.context() as interrupted:
        interrupted.setattr(KeptEvents, "_settle", lambda *_: None)
        convert(site, "--refresh", "--redact", "cardpin")
    assert holds_pin(kept) == [True, False]
    convert(site, "--refresh", "--redact", "cardpin")
    assert holds_pin(kept) == [False]


def test_a_refresh_masks_the_parts_that_it_listed_while_more_are_kept(site, repository, after):
    rolling_log(site.logs, LINES)
    log = open_log(site.convert(site.logs / "eventlog_v2_app"))
    (events := events_of(repository)).keep(log, (), log.parts[:1])
    after(KeptEvents, "_listed", lambda: events_of(repository).keep(log, ()))
    assert (events.redact_again(["cardpin"]), holds_pin(events)[0]) == (1, False)
