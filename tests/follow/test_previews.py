"""Runs that are listed before their logs are converted."""

import json
import os
import random
import shutil
import threading
from concurrent.futures import Future
from contextlib import closing, contextmanager

import pytest

from testing.fixtures import fixture_log, fixture_names
from testing.growing import has_file, wait_until
from testing.growing import listed as converted_runs
from testing.logs import events as e
from testing.logs.writers import encode
from testing.support import CORPUS, converted, needs_corpus, write_events
from tests.auth.support import bearer, listed, served, uimeta, write_log
from uimeta.catalog import CatalogQuery
from uimeta.eventlog import EventLog, find_logs, open_log
from uimeta.eventlog.discovery import Discovery
from uimeta.follow.follower import Follower
from uimeta.follow.shard import Shard
from uimeta.ingest.convert import Report, Status
from uimeta.ingest.preview import preview
from uimeta.repository import Repository
from uimeta.repository.previews import start_previews
from uimeta.repository.workers import Workers
from uimeta.settings import Settings
from uimeta.storage import StoreError

SECRET = "hunter2-Secret-9"
LISTED = ("id", "name", "user", "spark_version", "start_ms", "end_ms", "completed", "exit_code")
SEARCHED = ("queue", "namespace", "tags", "properties", "acls", "redaction")


def repository_in(root, workers=None):
    settings = Settings(snapshots=str(root / "snapshots"), logs=(str(root / "logs"),))
    return Repository(settings, workers=workers)


def preview_of(log, root):
    repository = repository_in(root)
    return preview(repository.settings, repository.snapshots, log)


def preview_all(root):
    with closing(Workers(1)) as workers:
        return start_previews(repository_in(root, workers), list(find_logs(root / "logs"))).result()


def shown(root):
    found = repository_in(root).catalog.search(CatalogQuery(with_previews=True, limit=1000))
    return {entry.attempt.app_id: entry for entry in found.entries}


def count_previews_that_agree(logs, tmp_path):
    count = 0
    for number, log in enumerate(logs):
        if early := preview_of(log, root := tmp_path / str(number)):
            late = repository_in(root).convert(log).entry
            for name in (*LISTED, *SEARCHED):
                assert getattr(early.attempt, name) == getattr(late.attempt, name), (log.url, name)
            count += 1
    return count


def test_a_preview_says_what_the_conversion_will(tmp_path):
    logs = [open_log(str(fixture_log(name))) for name in fixture_names()]
    assert count_previews_that_agree(logs, tmp_path) >= len(logs) * 0.7


@needs_corpus
def test_so_it_does_for_the_logs_of_other_platforms(tmp_path):
    logs = [log for log in find_logs(CORPUS) if isinstance(log, EventLog) and log.size < 300_000]
    assert count_previews_that_agree(logs, tmp_path) >= len(logs) / 2


@pytest.mark.parametrize("codec", ["plain", "zstd", "lz4", "snappy", "lzf"])
def test_only_the_end_of_a_large_log_is_read(codec, tmp_path):
    noise = random.Random(0)
    filler = [{"Event": "Other", "text": noise.randbytes(500).hex()} for _ in range(3000)]
    # A reader of the middle would take this for a second run, and give up.
    filler[1000] = e.app_start("another")
    text = "".join(json.dumps(event) + "\n" for event in [e.environment({}), e.app_start(), *filler, e.app_end(3)])
    (path := tmp_path / "app").write_bytes(text.encode() if codec == "plain" else encode(codec, text.encode(), 32_000))
    attempt = preview_of(open_log(str(path)), tmp_path).attempt
    assert (attempt.end_ms, attempt.exit_code) == (e.T0 + 60_000, 3)


@pytest.mark.parametrize(
    "events",
    [
        [e.environment({}), e.app_start()],
        [e.app_start(), e.environment({"spark.ui.view.acls": "ann"}), e.app_end()],
        [e.environment({}), e.app_start(), e.app_start("another"), e.app_end()],
        [e.environment({}), e.app_start(), {"Event": "Other", "text": json.dumps(e.app_end())}],
        [],
        [e.environment({}), e.app_start() | {"Timestamp": 0}, e.app_end()],
        [e.environment({}), e.app_start(), e.app_end() | {"Timestamp": 10**15}],
        [e.environment({}), e.app_start(), e.app_end() | {"Timestamp": 0}],
    ],
    ids=["no end", "late environment", "two runs", "an end in a text", "empty", "1970", "far end", "early end"],
)
def test_a_log_whose_ends_do_not_tell_enough_waits_for_its_conversion(events, tmp_path):
    assert preview_of(open_log(str(write_events(tmp_path / "app", events))), tmp_path) is None


def test_a_pruned_run_is_not_listed_again_although_the_catalog_is_lost(tmp_path):
    converted(write_log(tmp_path / "logs", "app"), tmp_path / "snapshots")
    snapshots = repository_in(tmp_path).snapshots
    snapshots.tombstone(snapshots.head("app", None))
    assert preview_all(tmp_path) == set()


def test_previews_are_listed_and_searched_without_an_outcome_and_convert_when_opened(tmp_path):
    write_log(tmp_path / "logs", "app", name=f"load {SECRET}", db_password=SECRET).rename(tmp_path / "logs/odd-name")
    preview_all(tmp_path)
    with served(tmp_path / "logs", f"--snapshots={tmp_path / 'snapshots'}", env={}) as client:
        before = client.get("/api/v1/applications").json()
        [run] = client.get("/api/uimeta/v1/applications?search=load").json()["applications"]
        assert [run[name] for name in ("outcome", "outcome_source", "core_hours")] == [None] * 3
        assert run["name"] == "load *********(redacted)"
        assert "Not read yet" in client.get("/?app.search=load&app.sort=Outcome").text
        for query in ("outcome=unknown", "outcome=running", "app.search=ended"):
            assert "/history/app/" not in client.get(f"/?{query}").text
        assert not converted_runs(tmp_path / "snapshots")

        assert len(client.get("/api/v1/applications/app/jobs").json()) == 1
        assert client.get("/api/v1/applications").json() == before != []
        assert "Not read yet" not in client.get("/").text


def test_previews_obey_acls_and_tenants(tmp_path):
    write_log(tmp_path / "logs", "private")
    write_log(tmp_path / "logs", "shared", ui_view_acls="ann")
    preview_all(tmp_path)
    with served(tmp_path / "logs", f"--snapshots={tmp_path / 'snapshots'}", "--acls") as client:
        assert listed(client, bearer(user="etl")) == ["private", "shared"]
        assert listed(client, bearer(user="ann")) == ["shared"]
        assert listed(client, bearer(user="etl", tenant="other")) == []
        assert "/history/private/" not in client.get("/", headers=bearer(user="ann")).text
        assert client.get("/api/v1/applications/private/jobs", headers=bearer(user="ann")).status_code == 404


def test_what_needs_snapshots_knows_no_previews(tmp_path):
    write_log(tmp_path / "logs", "app")
    preview_all(tmp_path)
    repository = repository_in(tmp_path)
    catalog = repository.catalog
    assert not [*catalog.entries(), *catalog.find("app"), *catalog.search(CatalogQuery()).entries]
    assert not [*catalog.changes(None, 0)[0], *catalog.runs_of_user("etl", lambda *_: True)]
    assert len(repository.reader.fleet().attempts) == 0
    with served(f"--snapshots={tmp_path / 'snapshots'}", env={}) as client:
        assert listed(client, {}) == []
    assert "1 converted" in uimeta("convert", tmp_path / "logs", "--snapshots", tmp_path / "snapshots").output
    repository_in(tmp_path).catalog.compact()
    assert not list(tmp_path.rglob("*.preview"))


class HeldWorkers(Workers):
    """Finishes no conversion until `go` is set."""

    def __init__(self):
        super().__init__(1)
        self.go = threading.Event()

    def submit(self, settings, store, logs, refresh, when_done):
        return super().submit(settings, store, logs, refresh, lambda *done: self.go.wait(90) and when_done(*done))


@contextmanager
def following(root, shard=None):
    with closing(HeldWorkers()) as workers, Follower([repository_in(root, workers)], 1, shard):
        try:
            yield workers.go
        finally:
            workers.go.set()


def test_a_backlog_is_listed_first_and_leaves_no_preview_behind(tmp_path):
    logs = [write_log(tmp_path / "logs", f"app-{number}") for number in range(60)]
    os.utime(logs[0], (1, 1))
    with following(tmp_path) as go:
        wait_until(lambda: len(shown(tmp_path)) == 60)
        assert all(entry.is_preview for entry in shown(tmp_path).values())
        logs[0].unlink()
        go.set()
        wait_until(lambda: not has_file(tmp_path, "*.preview"))
    assert shown(tmp_path).keys() == converted_runs(tmp_path / "snapshots").keys() == {log.name for log in logs[1:]}


def test_a_new_follower_drops_the_previews_of_its_own_logs_that_have_gone(tmp_path):
    names = [write_log(tmp_path / "logs", f"app-{number}").name for number in range(10)]
    preview_all(tmp_path)
    shutil.rmtree(tmp_path / "logs")
    (tmp_path / "logs").mkdir()
    others = {name for name in names if Shard(1, 2).holds(name)}
    assert 0 < len(others) < 10
    with following(tmp_path, Shard(0, 2)):
        wait_until(lambda: shown(tmp_path).keys() == others)


def test_a_server_lists_only_the_previews_whose_logs_it_may_read(tmp_path):
    write_log(tmp_path / "logs/ours", "ours")
    write_log(tmp_path / "logs/theirs", "theirs")
    preview_all(tmp_path)
    with served(tmp_path / "logs/ours", f"--snapshots={tmp_path / 'snapshots'}", env={}) as client:
        assert client.get("/api/v1/applications/theirs/jobs").status_code == 404
        assert listed(client, {}) == ["ours"]
        assert "/history/theirs/" not in client.get("/").text


def test_a_location_that_cannot_be_listed_keeps_only_its_own_previews(tmp_path, monkeypatch):
    gone, unreached = write_log(tmp_path / "logs/up", "gone"), write_log(tmp_path / "logs/down", "unreached")
    preview_all(tmp_path)
    gone.unlink()
    everything = Discovery.everything

    def unless_down(discovery):
        if discovery.url == str(unreached.parent):
            raise StoreError("it is down")
        return everything(discovery)

    monkeypatch.setattr(Discovery, "everything", unless_down)
    settings = Settings(snapshots=str(tmp_path / "snapshots"), logs=(str(gone.parent), str(unreached.parent)))
    with closing(Workers(1)) as workers, Follower([Repository(settings, workers=workers)], 1):
        wait_until(lambda: shown(tmp_path).keys() == {"unreached"})


def test_a_log_that_fails_only_on_a_later_try_leaves_the_list(tmp_path, monkeypatch):
    write_log(tmp_path / "logs", "app")
    preview_all(tmp_path)
    statuses = iter([Status.UNAVAILABLE, Status.FAILED])
    monkeypatch.setattr("uimeta.follow.queue.RETRY_SECONDS", 0.5)
    monkeypatch.setattr("uimeta.repository.workers._convert_in", lambda *_: [Report("app", next(statuses))])
    with following(tmp_path) as go:
        go.set()
        wait_until(lambda: not shown(tmp_path))


def test_a_backlog_is_converted_although_no_worker_could_start_for_its_previews(tmp_path, monkeypatch):
    for number in range(50):
        write_log(tmp_path / "logs", f"app-{number}")
    (failed := Future()).set_exception(OSError("too many open files"))
    monkeypatch.setattr("uimeta.follow.queue.start_previews", lambda *_: failed)
    with following(tmp_path) as go:
        go.set()
        wait_until(lambda: len(shown(tmp_path)) == 50)
