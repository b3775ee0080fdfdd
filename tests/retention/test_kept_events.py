"""What prune and verify do with kept events."""

import io
import itertools
import shutil
import zipfile
from functools import partial

import pytest

from testing.crashing import killed_after, overtaken_after
from testing.fixtures import fixture_app_id
from testing.support import serving
from tests.retention.support import (
    DELETE_LOGS,
    LONG_AGO_MS,
    Site,
    application,
    files_under,
    kept_text,
    masked,
    rolling_log,
    steps,
    text_on_disk,
    uimeta,
)
from uimeta.storage.local import LocalStore

EXPIRE = ("--delete-events-older-than", "1d")


def test_a_deleted_log_is_kept_and_serves_the_download_and_verify(site):
    names = ["rolling-4.3", "compacted-4.3", "lz4-3.5", "failures-4.3", "secrets-4.3"]
    for name in names:
        site.add_fixture(name)
    command = ("prune", site.logs, "--snapshots", site.snapshots, "--jobs", 1, *DELETE_LOGS)
    assert "masked values cannot be recovered" in uimeta(*command).stdout and not list(site.snapshots.rglob("*.uie"))
    assert "in the store, which saves" in uimeta(*command, "--yes").stdout and not list(site.logs.iterdir())
    assert site.verdicts() == {fixture_app_id(name): "verified" for name in names}
    with serving(site.snapshots) as client:
        download = client.get(f"/api/v1/applications/{fixture_app_id('lz4-3.5')}/logs")
    assert zipfile.ZipFile(io.BytesIO(download.content)).namelist()


def test_the_report_counts_what_replaces_a_log(site):
    size = site.add("app").stat().st_size
    [action] = site.prune(*DELETE_LOGS, "--yes")
    stored = sum(map(len, files_under(site.snapshots / "apps").values()))
    assert (action["size_bytes"], action["replaced_by_bytes"]) == (size, stored)


@pytest.mark.parametrize(
    ("options", "kept"),
    [("--no-keep-events", False), ("--archive-to={0}", False), ("--archive-to={0} --keep-events", True), ("", True)],
)
def test_only_the_command_line_opts_out(site, options, kept, monkeypatch):
    monkeypatch.setenv("UIMETA_KEEP_EVENTS", "false")
    log = site.add("app")
    site.prune(*DELETE_LOGS, *options.format(site.archive).split(), "--yes")
    assert not log.exists() and bool(kept_text(site.snapshots, "app")) == kept


def test_a_log_stays_if_its_events_do_not_read_back(site, monkeypatch):
    log, create = site.add("app"), LocalStore.create

    def create_damaged(store, path, data, access=None):
        if path.endswith(".uie"):
            data = bytearray(data.read())
            data[len(data) // 2] ^= 1
        create(store, path, bytes(data) if path.endswith(".uie") else data, access)

    monkeypatch.setattr(LocalStore, "create", create_damaged)
    assert steps(site.prune(*DELETE_LOGS, "--yes")) == ["keep"] and log.exists()


@pytest.mark.parametrize("delete_log", [True, False])
def test_verify_finds_a_flipped_byte_in_kept_events(site, delete_log):
    log = site.add("app")
    site.run("convert", "--keep-events")
    if delete_log:
        log.unlink()
    [kept] = site.snapshots.rglob("*.uie")
    data = bytearray(kept.read_bytes())
    data[len(data) // 2] ^= 1
    kept.write_bytes(data)
    assert site.verdicts(status=1) == {"app": "damaged"}


def test_verify_compares_a_snapshot_with_its_kept_events(site, tmp_path):
    other = Site(tmp_path / "other")
    for place, host in ((site, b"PROCESS_LOCAL"), (other, b"ANY")):
        (log := place.logs / "app").write_bytes(
            b"".join(application("app", LONG_AGO_MS)).replace(b"PROCESS_LOCAL", host)
        )
        place.convert(log)
        place.prune(*DELETE_LOGS, "--yes")
    shutil.copy(next(other.snapshots.rglob("*.uie")), next(site.snapshots.rglob("*.uie")))
    assert site.verdicts(status=1) == {"app": "different"}


def test_kept_events_expire_before_their_snapshot_under_the_rule_for_only_copies(site):
    site.add("pruned")
    site.prune(*DELETE_LOGS, "--yes")
    site.add("logged")
    site.add("recent", end_ms=4_000_000_000_000)
    site.run("convert", "--keep-events")
    # A refresh gives the snapshot another head.
    site.run("convert", "--refresh", "--redact", "no-such-setting")
    before = files_under(site.root)
    assert sorted(steps(site.prune(*EXPIRE))) == ["delete kept events", "keep"] and files_under(site.root) == before

    def with_events():
        return [name for name in site.listed() if kept_text(site.snapshots, name)]

    site.prune(*EXPIRE, "--id", "pruned", "--yes")
    assert with_events() == ["pruned", "recent"]
    site.prune(*EXPIRE, "--even-if-only-copy", "--yes")
    assert with_events() == ["recent"] and len(site.listed()) == 3


def test_a_removed_snapshot_takes_its_kept_events_with_it(site):
    site.add("app")
    site.prune(*DELETE_LOGS, "--yes")
    stored = sum(map(len, files_under(site.snapshots / "apps").values()))
    [action] = site.prune("--keep", 0, "--even-if-only-copy", "--yes")
    assert action["size_bytes"] == stored
    assert sorted(map(len, files_under(site.snapshots / "apps").values())) == [0, 21]


def test_a_prune_killed_at_any_write_leaves_every_event_and_the_next_one_finishes(tmp_path):
    lines = list(application("app", LONG_AGO_MS))
    for writes in itertools.count():
        site = Site(tmp_path / str(writes))
        parts = rolling_log(site.logs, lines, cuts=(20, 30))
        site.convert(site.logs / "eventlog_v2_app")
        with killed_after(writes, site.root) as refused:
            site.attempt("prune", *DELETE_LOGS, "--yes")
        assert text_on_disk(site.logs) == parts or kept_text(site.snapshots, "app") == masked(parts)
        site.prune(*DELETE_LOGS, "--yes")
        assert not list(site.logs.iterdir()) and kept_text(site.snapshots, "app") == masked(parts)
        if not refused:
            break
    assert writes > 8 and site.verdicts() == {"app": "verified"}


def test_a_removal_killed_at_any_write_is_finished_by_the_next_prune(tmp_path):
    original = Site(tmp_path / "original")
    original.add("app")
    original.prune(*DELETE_LOGS, "--yes")
    for writes in itertools.count():
        site = Site(tmp_path / str(writes))
        shutil.copytree(original.snapshots, site.snapshots)
        with killed_after(writes, site.root) as refused:
            site.attempt("prune", "--keep", 0, "--even-if-only-copy", "--yes")
        site.prune("--keep", 0, "--even-if-only-copy", "--yes")
        assert [len(data) for data in files_under(site.snapshots / "apps").values() if data] == [21]
        assert site.listed() == []
        if not refused:
            break
    assert writes > 4


@pytest.mark.parametrize("rules", list(itertools.permutations([DELETE_LOGS, EXPIRE])), ids=["logs", "events"])
def test_another_prune_at_any_point_of_this_one_leaves_the_log_or_its_events(tmp_path, rules):
    original = Site(tmp_path / "original")
    original.add("app")
    original.prune(*DELETE_LOGS, "--yes")
    for before_write in itertools.count():
        site = Site(tmp_path / str(before_write))
        log = site.add("app")
        shutil.copytree(
            original.snapshots / "apps",
            site.snapshots / "apps",
            ignore=shutil.ignore_patterns("*.uis"),
            dirs_exist_ok=True,
        )
        with overtaken_after(before_write, partial(site.prune, *rules[1], "--yes")) as overtaken:
            site.prune(*rules[0], "--yes")
        assert log.exists() or kept_text(site.snapshots, "app")
        if not overtaken:
            break
    assert before_write > 2
