"""What the watcher tells the follower about one log."""

import time

import pytest

from testing.logs import events as e
from testing.support import converted, write_events
from uimeta.follow.watcher import Watch, _Watched, _Watcher
from uimeta.ingest.tail import Tail
from uimeta.repository import Repository
from uimeta.settings import Settings


@pytest.fixture
def log(tmp_path):
    return write_events(tmp_path / "app.inprogress", [e.app_start()])


@pytest.fixture
def now():
    return [0.0]


@pytest.fixture
def watched(tmp_path, log, now):
    settings = Settings(snapshots=str(tmp_path / "snapshots"))
    store, watch = Repository(settings).snapshots, Watch(0, settings, str(tmp_path / "app"), str(log), None)
    return _Watched(watch, store, Tail(settings, store, clock=lambda: now[0]))


def poll(watched):
    watcher = _Watcher()
    watcher._poll(watched)
    return watcher._polled.get()[1]


def test_a_watcher_goes_on_at_once_after_one_lost_race_and_stands_by_after_another(tmp_path, log, now, watched):
    stands_by = []
    for jobs in (1, 2):
        poll(watched)
        write_events(log, [e.app_start(), *(event(job) for job in range(jobs) for event in (e.job_start, e.job_end))])
        converted(log, tmp_path / "snapshots")
        now[0] += 10
        started = time.time()
        assert not poll(watched).error_message
        assert watched.lost_race_at >= started
        stands_by.append(watched.due > watched.lost_race_at)
    assert stands_by == [False, True]


def test_the_last_row_of_a_deleted_log_is_as_private_as_the_log(log, now, watched):
    assert poll(watched).row
    write_events(log, [e.app_start(), e.job_start(), e.job_end()]).chmod(0o600)
    now[0] = 10.0
    before = poll(watched)
    log.unlink()
    last = poll(watched)
    assert before.row is None and last.row and last.access == before.access is not None
