"""Where a snapshot is missing, stale or corrupt, the server replays the log."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from testing.fixtures import fixture_app_id, fixture_log
from testing.logs import events as e
from testing.support import converted, serving, write_events
from uimeta.ingest import conversion
from uimeta.repository import RepositoryReader, conversions

WHOLE = [e.app_start(), e.job_start(0), e.job_end(0), e.job_start(1), e.job_end(1), e.app_end()]
JOBS = "/api/v1/applications/app/jobs"


def job_ids(client, url=JOBS):
    response = client.get(url)
    assert response.status_code == 200, response.text
    return [job["jobId"] for job in response.json()]


def stored(snapshots):
    return sorted(snapshots.rglob("*.uis"))


def test_many_requests_for_a_log_without_a_snapshot_cause_one_replay(logs, snapshots):
    write_events(logs / "app", WHOLE)
    with serving(snapshots, logs) as client, ThreadPoolExecutor(16) as requests:
        assert list(requests.map(job_ids, [client] * 16)) == [[1, 0]] * 16
        assert [app["id"] for app in client.get("/api/v1/applications").json()] == ["app"]
    assert len(stored(snapshots)) == 1


def test_every_attempt_is_found_by_its_name(logs, snapshots):
    for attempt_id in "12":
        write_events(logs / f"app_{attempt_id}", [e.app_start("app", attempt_id, e.T0 + int(attempt_id)), *WHOLE[1:]])
    with serving(snapshots, logs) as client:
        assert job_ids(client, "/api/v1/applications/app/1/jobs") == [1, 0]
        assert (client.get(JOBS).status_code, client.get(JOBS).text) == (404, "no such app: app")
        assert [each["attemptId"] for each in client.get("/api/v1/applications/app").json()["attempts"]] == ["2", "1"]


def test_a_file_given_by_itself_is_found_whatever_its_name(logs, snapshots):
    with serving(snapshots, write_events(logs / "export.json", WHOLE)) as client:
        assert job_ids(client) == [1, 0]


def test_a_file_under_another_applications_name_is_not_served_as_that(logs, snapshots):
    write_events(logs / "other", WHOLE)
    with serving(snapshots, logs) as client:
        assert client.get("/api/v1/applications/other/jobs").status_code == 404


def test_a_log_that_has_grown_is_caught_up_with(logs, snapshots):
    converted(write_events(logs / "app.inprogress", WHOLE[:3]), snapshots)
    write_events(logs / "app.inprogress", WHOLE).rename(logs / "app")
    with serving(snapshots, logs) as client:
        assert job_ids(client) == [1, 0]


def test_a_snapshot_of_an_older_replay_is_redone(logs, snapshots, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(conversion, "REPLAY_VERSION", 0)
        converted(write_events(logs / "app", WHOLE), snapshots)
    with serving(snapshots) as client:
        assert (job_ids(client), len(stored(snapshots))) == ([1, 0], 1)
    with serving(snapshots, logs) as client:
        assert (job_ids(client), len(stored(snapshots))) == ([1, 0], 2)


def damage_everything_but_the_manifest(data):
    return data[:4] + bytes(byte ^ 1 for byte in data[4 : len(data) // 2]) + data[len(data) // 2 :]


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: b"", damage_everything_but_the_manifest])
def test_a_corrupt_snapshot_is_repaired_from_its_log_and_is_an_error_without_one(logs, snapshots, damage):
    converted(shutil.copy(fixture_log("sql-4.3"), logs), snapshots)
    urls = [f"/api/v1/applications/{fixture_app_id('sql-4.3')}/{route}" for route in ("sql", "stages?details=true")]
    with serving(snapshots) as client:
        right = [client.get(url).json() for url in urls]
    [path] = stored(snapshots)
    path.write_bytes(damage(path.read_bytes()))
    with serving(snapshots) as client:
        [message, *_] = [reply.text for reply in map(client.get, urls) if reply.status_code == 500]
        assert "is damaged" in message
    with serving(snapshots, logs) as client:
        assert [client.get(url).json() for url in urls] == right


def test_without_logs_everything_but_the_download_works(logs, snapshots):
    converted(write_events(logs / "app", WHOLE), snapshots)
    with serving(snapshots) as client:
        assert job_ids(client) == [1, 0]
        # The snapshot names its log, but the server was not given that place to read.
        assert client.get("/api/v1/applications/app/logs").status_code == 503


def test_a_store_that_cannot_be_written_is_a_503(logs, snapshots):
    write_events(logs / "app", WHOLE)
    (snapshots / "apps").mkdir(parents=True)
    (snapshots / "apps" / "app").write_text("in the way")
    with serving(snapshots, logs) as client:
        assert client.get(JOBS).status_code == 503


def test_the_server_answers_while_a_replay_hangs_and_survives_the_workers_death(logs, snapshots, monkeypatch):
    monkeypatch.setattr(conversions, "FRESH_SECONDS", 60)
    converted(write_events(logs / "done", [e.app_start("done"), *WHOLE[1:]]), snapshots)
    write_events(logs / "app", WHOLE)
    others = set(psutil.Process().children())
    with serving(snapshots, logs) as client, ThreadPoolExecutor(1) as requests:
        [worker] = [
            each for each in set(psutil.Process().children()) - others if "spawn_main" in " ".join(each.cmdline())
        ]
        os.kill(worker.pid, signal.SIGSTOP)
        waiting = requests.submit(client.get, JOBS)
        for _ in range(50):
            assert job_ids(client, "/api/v1/applications/done/jobs") == [1, 0]
        assert not waiting.done()
        worker.kill()
        assert (waiting.result().status_code, "died" in waiting.result().text) == (503, True)
        write_events(logs / "next", [e.app_start("next"), *WHOLE[1:]])
        assert job_ids(client, "/api/v1/applications/next/jobs") == [1, 0]


def test_a_request_replays_a_growing_log_once_however_slow_the_store(logs, snapshots, monkeypatch):
    monkeypatch.setattr(conversions, "FRESH_SECONDS", 0)
    log = write_events(logs / "app.inprogress", WHOLE[:3])
    converted(log, snapshots)
    log_of, lookups = RepositoryReader.log_of, iter(range(1, 10))

    def after_another_job(self, app):
        write_events(log, [e.app_start(), e.job_start(0), e.job_end(0), *map(e.job_start, range(1, next(lookups) + 1))])
        return log_of(self, app)

    monkeypatch.setattr(RepositoryReader, "log_of", after_another_job)
    with serving(snapshots, logs) as client:
        assert job_ids(client) == [1, 0]


def test_a_log_that_had_nothing_to_add_replaces_a_snapshot_that_is_lost_later(logs, snapshots, monkeypatch):
    monkeypatch.setattr(conversions, "FRESH_SECONDS", 0)
    converted(write_events(logs / "app", WHOLE[:5]), snapshots)
    write_events(logs / "app", WHOLE[:3])
    with serving(snapshots, logs) as client:
        assert job_ids(client) == [1, 0]
        shutil.rmtree(snapshots / "apps")
        assert job_ids(client) == [0]
