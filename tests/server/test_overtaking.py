"""A request that is overtaken by another's write gives the same answer as if it had come first or last."""

import pytest

from testing.logs import events as e
from testing.support import converted, serving, write_events
from uimeta.repository import conversions
from uimeta.snapshot import SnapshotStore

WHOLE = [e.app_start(), e.job_start(0), e.job_end(0), e.job_start(1), e.job_end(1), e.app_end()]
APP = "/api/v1/applications/app"


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def snapshots(tmp_path):
    return tmp_path / "snapshots"


@pytest.fixture
def after_next_listing(monkeypatch):
    """Takes a function, and calls it once when snapshots have been listed and the lister has yet to go on."""
    # Nothing may come right merely because a cache has expired.
    monkeypatch.setattr(conversions, "FRESH_SECONDS", 60)
    heads, waiting = SnapshotStore.heads, []

    def overtaken(self, app_id):
        listed = heads(self, app_id)
        if waiting:
            waiting.pop()()
        return listed

    monkeypatch.setattr(SnapshotStore, "heads", overtaken)
    yield waiting.append
    assert not waiting


def no_snapshot(logs, snapshots):
    write_events(logs / "app", WHOLE)


def snapshot_of_half_the_log(logs, snapshots):
    converted(write_events(logs / "app.inprogress", WHOLE[:3]), snapshots)
    write_events(logs / "app.inprogress", WHOLE).rename(logs / "app")


def damaged_snapshot(logs, snapshots):
    converted(write_events(logs / "app", WHOLE), snapshots)
    [path] = snapshots.rglob("*.uis")
    path.write_bytes(path.read_bytes()[:-3])


@pytest.mark.parametrize("prepare", [no_snapshot, snapshot_of_half_the_log, damaged_snapshot])
def test_a_request_gets_the_snapshot_that_another_has_just_made(logs, snapshots, after_next_listing, prepare):
    prepare(logs, snapshots)
    with serving(snapshots, logs) as client:
        after_next_listing(lambda: client.get(f"{APP}/stages").raise_for_status())
        assert [job["jobId"] for job in client.get(f"{APP}/jobs").raise_for_status().json()] == [1, 0]


def test_a_request_lists_the_attempt_that_another_has_just_converted(logs, snapshots, after_next_listing):
    for attempt_id in "12":
        write_events(logs / f"app_{attempt_id}", [e.app_start("app", attempt_id, e.T0 + int(attempt_id)), *WHOLE[1:]])
    converted(logs / "app_1", snapshots)
    with serving(snapshots, logs) as client:
        after_next_listing(lambda: client.get(f"{APP}/2/jobs").raise_for_status())
        assert [attempt["attemptId"] for attempt in client.get(APP).json()["attempts"]] == ["2", "1"]
