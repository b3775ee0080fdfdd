import io
import itertools
import os
import shutil
import time
import zipfile
from contextlib import suppress
from functools import partial

import pytest
import zstandard

from testing.crashing import overtaken_after
from testing.fixtures import fixture_app_id
from testing.logs import events as e
from testing.oracle.shs import history_server
from testing.stores.minio import start_minio
from testing.support import fixture_lines, serving, write_events
from tests.retention.support import DAY_MS, DELETE_LOGS, LONG_AGO_MS, Site, application, files_under, steps, uimeta
from tests.snapshot.interrupted_store import Crash
from uimeta.snapshot import SnapshotStore
from uimeta.storage import open_store
from uimeta.storage.local import LocalStore


def unpacked(data):
    return zstandard.ZstdDecompressor().stream_reader(io.BytesIO(data)).read()


def assert_kept(site, reason, *arguments, **options):
    before = files_under(site.logs)
    actions = site.prune(*DELETE_LOGS, *arguments, "--yes", **options)
    assert any(reason in action["message"] for action in actions), actions
    assert files_under(site.logs) == before


def zipped(site, *members):
    with zipfile.ZipFile(path := site.logs / "logs.zip", "w") as archive:
        for member in members:
            archive.writestr(member, b"".join(application(member, LONG_AGO_MS)))
    for member in members:
        site.convert(f"{path}!/{member}")


def test_verified_logs_go_only_with_yes_and_their_snapshots_are_served(site):
    rolling = site.add_fixture("rolling-4.3")
    (rolling / f".{next(rolling.glob('events_1_*')).name}.crc").write_bytes(b"crc")
    site.add("single")
    zipped(site, "alone")
    before = files_under(site.root)
    assert [action["step"] for action in site.prune(*DELETE_LOGS, "--archive-to", site.archive)] == [
        "archive and delete log"
    ] * 3
    assert files_under(site.root) == before
    site.prune(*DELETE_LOGS, "--yes", "--jobs", 2)
    assert list(site.logs.iterdir()) == []
    with serving(site.snapshots) as client:
        assert client.get("/api/v1/applications/single/jobs").json()


def test_a_log_must_be_old_by_both_its_file_and_its_end(site):
    site.add("touched").touch()
    os.utime(site.add("just-ended", int(time.time() * 1000)), (1, 1))
    site.add("old")
    site.prune("--delete-logs-older-than", "1d", "--yes")
    assert sorted(files_under(site.logs)) == ["just-ended", "touched"]


def test_a_log_that_has_not_ended_is_kept(site):
    site.add("killed", end_ms=None)
    assert_kept(site, "has not logged its end")
    site.add("not-renamed", name="not-renamed.inprogress")
    assert_kept(site, "in progress")


def add_killed(site, changed_ms=LONG_AGO_MS):
    """Add the log of a driver that was killed long ago, in the middle of a line."""
    events = [e.app_start(time=LONG_AGO_MS), e.job_start() | {"Submission Time": LONG_AGO_MS}]
    log = write_events(site.logs / "app.inprogress", events)
    log.write_bytes(log.read_bytes() + b'{"Event":"SparkListenerJobEnd","Job')
    os.utime(log, (changed_ms / 1000, changed_ms / 1000))
    return site.convert(log)


@pytest.mark.parametrize("is_reported", [True, False])
def test_the_log_of_a_dead_driver_is_replaced_by_its_events(site, is_reported):
    text = add_killed(site).read_bytes()
    assert_kept(site, "--even-if-unfinished")
    if is_reported:
        uimeta("outcome", "app", "--failed", "--snapshots", site.snapshots)
    flags = [] if is_reported else ["--even-if-unfinished"]
    assert steps(site.prune(*DELETE_LOGS, *flags, "--yes")) == ["delete log"]
    assert site.verdicts() == {"app": "intact" if is_reported else "running"}
    assert (files_under(site.logs), site.listed()) == ({}, ["app"])
    uimeta("export", "app", "--to", site.archive, "--codec", "plain", "--snapshots", site.snapshots)
    assert files_under(site.archive) == {"app.inprogress": text}
    assert [action["only_copy"] for action in site.prune("--older-than", "1d")] == [True]


def test_an_unfinished_log_is_kept_while_it_may_still_grow(site):
    log = add_killed(site, changed_ms=time.time() * 1000 - DAY_MS / 2)
    uimeta("outcome", "app", "--failed", "--snapshots", site.snapshots)
    assert_kept(site, "not been silent for a day", "--even-if-unfinished")
    # On HDFS, an open file keeps its time as it grows.
    log.write_bytes(log.read_bytes() + b' ID":0}\n')
    os.utime(log, (LONG_AGO_MS / 1000, LONG_AGO_MS / 1000))
    assert_kept(site, "still being written", "--even-if-unfinished")


def test_a_log_with_a_skipped_line_is_kept(site):
    log = site.add("app")
    log.write_bytes(log.read_bytes() + b"{broken\n")
    site.convert(log)
    assert_kept(site, "replay skipped 1", "--archive-to", site.archive)


def test_a_log_is_kept_unless_its_snapshot_holds_it(site):
    log = site.add("app")
    [stored] = site.snapshots.glob("apps/app/*/*")
    whole = log.read_bytes()
    log.write_bytes(whole.replace(b"PROCESS_LOCAL", b"ANY"))
    assert_kept(site, "differs")
    log.write_bytes(whole)
    stored.write_bytes(b"UI_S!" + stored.read_bytes()[5:])
    assert_kept(site, "damaged")
    stored.unlink()
    assert_kept(site, "has not been converted")


def test_files_that_are_no_logs_are_kept(site):
    (site.logs / "notes.txt").write_text("mine\n")
    assert_kept(site, "not a Spark event log")


def test_a_log_and_its_snapshot_never_both_go_without_an_archive(site):
    whole = site.add("app").read_bytes()
    assert_kept(site, "its snapshot is being removed", "--older-than", "1d")
    assert_kept(site, "this is the only copy")
    site.prune(*DELETE_LOGS, "--archive-to", site.archive, "--yes")
    assert files_under(site.logs) == {}
    assert unpacked((site.archive / "app.zstd").read_bytes()) == whole


def test_a_snapshot_whose_log_was_pruned_goes_only_by_a_further_flag(site):
    site.add("app")
    site.prune(*DELETE_LOGS, "--yes")
    for rule in (("--older-than", "1d"), ("--keep", 0, "--yes"), ("--id", "app", "--yes")):
        [action] = site.prune(*rule)
        assert (action["step"], "--even-if-only-copy" in action["message"]) == ("keep", True)
    assert site.listed() == ["app"]
    [action] = site.prune("--keep", 0, "--even-if-log-pruned", "--yes")
    assert (action["only_copy"], site.listed()) == (True, [])


@pytest.mark.parametrize("rules", list(itertools.permutations([DELETE_LOGS, ("--keep", 0)])), ids=["logs", "snapshots"])
def test_another_prune_at_any_point_of_this_one_leaves_the_log_or_the_snapshot(tmp_path, rules):
    survivors = set()
    for before_write in itertools.count():
        site = Site(tmp_path / str(before_write))
        log = site.add("app")
        with overtaken_after(before_write, partial(site.prune, *rules[1], "--yes")) as overtaken:
            site.prune(*rules[0], "--yes")
        if not overtaken:
            break
        survivors.add((log.exists(), SnapshotStore(open_store(site.snapshots)).open("app", None) is not None))
    assert survivors == {(True, False), (False, True)}


def test_an_id_limits_which_logs_go(site):
    site.add("named")
    site.add("other")
    site.prune(*DELETE_LOGS, "--id", "named", "--archive-to", site.archive, "--yes")
    assert (list(files_under(site.logs)), site.listed()) == (["other"], ["other"])


def test_a_zip_with_other_members_is_kept(site):
    zipped(site, "one", "two")
    assert_kept(site, "holds other files")


def test_nothing_outside_logs_is_deleted(site):
    rolling = site.add_fixture("rolling-4.3")
    assert_kept(site, "outside LOGS", logs=next(rolling.glob("events_2_*")))
    (links := site.root / "links").mkdir()
    (links / "team").symlink_to(site.logs)
    assert_kept(site, "outside LOGS", logs=links)


def test_a_rolling_directory_with_unread_parts_is_kept(site):
    rolling = site.add_fixture("compacted-4.3")
    (rolling / f"events_1_{fixture_app_id('compacted-4.3')}.zstd").write_bytes(b"what compaction dropped")
    assert_kept(site, "which is not verified")


def test_an_archive_never_replaces_or_trusts_another_file(site):
    site.add("app")
    site.archive.mkdir()
    (site.archive / "app.zstd").write_bytes(other := zstandard.compress(b"".join(application("app", 2))))
    assert_kept(site, "is not a zstd copy of this log", "--archive-to", site.archive, status=1)
    assert files_under(site.archive) == {"app.zstd": other}


def test_a_log_is_never_taken_for_its_own_archive(site):
    log = site.add_fixture("zstd-4.3")
    (alias := site.root / "alias").symlink_to(site.logs)
    arguments = ("prune", site.logs, "--snapshots", site.snapshots, *DELETE_LOGS, "--archive-to", alias, "--yes")
    assert "lies within LOGS" in uimeta(*arguments, status=1).stderr
    assert_kept(site, "would lie within LOGS", "--archive-to", site.logs, logs=log)
    site.archive.mkdir()
    (site.archive / log.name).hardlink_to(log)
    assert_kept(site, "may be the log itself", "--archive-to", site.archive, status=1)


def test_an_archive_stays_in_its_directory_and_as_private_as_its_log(site):
    site.add("../../Up/.x", name="app").chmod(0o600)
    site.prune(*DELETE_LOGS, "--archive-to", site.archive, "--yes")
    assert [(path.name, path.stat().st_mode & 0o777) for path in site.archive.iterdir()] == [
        ("__-__-up-_x.zstd", 0o600)
    ]


def test_deleting_logs_needs_a_named_store(site):
    assert "needs --snapshots" in uimeta("prune", site.logs, *DELETE_LOGS, "--yes", status=2).stderr


@pytest.mark.parametrize("what", ["log", "snapshot"])
def test_a_change_after_verification_keeps_the_log(site, monkeypatch, what):
    log, create = site.add("app"), LocalStore.create

    def create_then_change(store, path, *arguments):
        create(store, path, *arguments)
        if path == "app.zstd":
            log.touch() if what == "log" else shutil.rmtree(site.snapshots / "apps")

    monkeypatch.setattr(LocalStore, "create", create_then_change)
    assert_kept(site, "changed while it was being verified", "--archive-to", site.archive)


def test_a_crash_at_any_write_loses_nothing_and_the_next_run_removes_the_snapshot(tmp_path, monkeypatch):
    lines = list(application("app", LONG_AGO_MS))
    writes_left = [-1]

    def crashing(method):
        def write(store, *arguments):
            if store.url.startswith(str(tmp_path)) and writes_left[0] >= 0:
                if not writes_left[0]:
                    raise Crash
                writes_left[0] -= 1
            return method(store, *arguments)

        return write

    monkeypatch.setattr(LocalStore, "create", crashing(LocalStore.create))
    monkeypatch.setattr(LocalStore, "delete", crashing(LocalStore.delete))
    for writes in itertools.count():
        site = Site(tmp_path / str(writes))
        (rolling := site.logs / "eventlog_v2_app").mkdir()
        parts = {"events_1_app": b"".join(lines[:20]), "events_2_app": b"".join(lines[20:]), "appstatus_app": b""}
        for name, data in parts.items():
            (rolling / name).write_bytes(data)
            os.utime(rolling / name, (1, 1))
        site.convert(rolling)
        arguments = (*DELETE_LOGS, "--keep", 0, "--archive-to", site.archive, "--yes")
        writes_left[0], finished = writes, False
        with suppress(Crash):
            finished = site.prune(*arguments)
        writes_left[0] = -1
        for _ in ("after the crash", "after the next run"):
            archived = [unpacked(data) for data in files_under(site.archive).values()]
            assert files_under(rolling) == parts or archived == [b"".join(lines)]
            site.prune(*arguments)
        assert site.listed() == []
        assert [len(data) for data in files_under(site.snapshots / "apps").values() if data] == [21]
        if finished:
            break
    assert writes > 8


@pytest.mark.object_store
def test_logs_in_s3_are_archived_and_deleted(tmp_path):
    with start_minio(tmp_path) as minio:
        bucket = open_store(minio.new_bucket(), minio.options)
        bucket.create("logs/app", whole := b"".join(application("app", LONG_AGO_MS)))
        common = [f"{bucket.url}/logs", "--snapshots", f"{bucket.url}/snapshots", "--jobs", 1]
        common += [word for pair in minio.options.items() for word in ("--storage-option", "=".join(pair))]
        uimeta("convert", *common)
        for name in ("app", "starting"):
            minio.put(f"{bucket.url.removeprefix('s3://')}/logs/eventlog_v2_{name}/")
        alias = bucket.url.replace("s3:", "s3a:")
        uimeta("prune", *common, *DELETE_LOGS, "--archive-to", f"{alias}/logs", "--yes", status=1)
        uimeta("prune", *common, *DELETE_LOGS, "--archive-to", f"{alias}/logs-kept", "--keep", 0, "--yes")
        assert bucket.list_dir("logs") == ([], ["logs/eventlog_v2_starting"])
        assert unpacked(bucket.read("logs-kept/app.zstd")) == whole
        assert [file.size for file in bucket.list("snapshots/apps")] == [21, 0]


@pytest.mark.spark
def test_the_history_server_opens_archives(site):
    names = ["rolling-4.3", "compacted-4.3", "lz4-3.5"]
    for name in names:
        site.add_fixture(name)
    site.prune(*DELETE_LOGS, "--archive-to", site.archive, "--yes")
    assert files_under(site.logs) == {}
    with history_server(site.archive) as shs, serving(site.snapshots) as ours:
        for name in names:
            app = f"/api/v1/applications/{fixture_app_id(name)}"
            assert unpacked((site.archive / f"{fixture_app_id(name)}.zstd").read_bytes()) == b"".join(
                fixture_lines(name)
            )
            assert shs.client.get(app).json()["attempts"][0]["completed"]
            theirs, mine = ([job["jobId"] for job in client.get(f"{app}/jobs").json()] for client in (shs.client, ours))
            assert theirs == mine != []
