"""A server's memory is bounded by its caches, however many different things it is asked."""

import gc
import platform
import subprocess
import sys
import tracemalloc

import pytest

from testing.fixtures import fixture_app_id, fixture_log
from testing.support import converted, fixture_lines
from tests.auth.support import served
from uimeta.repository import Repository
from uimeta.server.ui.tables import RowSource
from uimeta.settings import Settings

VIEWS = ("jobs", "environment", "stages?details=true", "sql", "allexecutors")
# Threads take turns to fill a cache and to drop all but every tenth entry. It prints the growth of resident memory.
CHURN = """
import threading, psutil
from uimeta.heap import release_free_pages, use_one_heap

use_one_heap()
process, kept, turn, all_done = psutil.Process(), [], threading.Lock(), threading.Barrier(8)
before = process.memory_info().rss

def churn():
    with turn:
        kept.extend([b"x" * 50_000 for _ in range(400)][::10])
    all_done.wait()

threads = [threading.Thread(target=churn) for _ in range(all_done.parties)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(process.memory_info().rss - before)
release_free_pages()
print(process.memory_info().rss - before)
"""
# Cycles hold large buffers, between which some small ones stay. It prints the growth of resident memory.
LEFTOVERS = """
import gc, time, psutil
from uimeta.heap import keep_tidy

gc.disable()
process, kept = psutil.Process(), []
before = process.memory_info().rss
for _ in range(1000):
    cycle = [b"x" * 100_000]
    cycle.append(cycle)
    kept.append(bytearray(1000))
print(process.memory_info().rss - before)
keep_tidy(0.01)
deadline = time.monotonic() + 20
while process.memory_info().rss - before > 20e6 and time.monotonic() < deadline:
    time.sleep(0.01)
print(process.memory_info().rss - before)
"""


def test_all_that_requests_leave_behind_fits_into_the_cache(tmp_path):
    text, ids = b"".join(fixture_lines("sql-4.3")), [f"local-{number}" for number in range(9)]
    for app_id in ids:
        (tmp_path / app_id).write_bytes(text.replace(fixture_app_id("sql-4.3").encode(), app_id.encode()))
        converted(tmp_path / app_id, tmp_path / "snapshots")

    def look_at(app_id):
        for view in VIEWS:
            assert client.get(f"/api/v1/applications/{app_id}/{view}").is_success
        assert client.get(f"/history/{app_id}/stages/").is_success

    with served(f"--snapshots={tmp_path / 'snapshots'}", "--cache-mb=4", env={}) as client:
        look_at(ids[0])
        tracemalloc.start()
        try:
            for app_id in ids[1:]:
                look_at(app_id)
            gc.collect()
            held_bytes, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert 2 * 2**20 < held_bytes < 4.2 * 2**20


@pytest.mark.parametrize(
    "path", ["/fleet/runs/", "/history/{}/jobs/?completedJob.search=1", "/history/{}/SQL/?sql.search=1"]
)
def test_a_page_frees_its_tables_rows_without_a_collection(path, tmp_path):
    converted(fixture_log("sql-4.3"), tmp_path)
    Repository(Settings(snapshots=str(tmp_path))).catalog.rebuild()
    with served(f"--snapshots={tmp_path}", env={}) as client:
        gc.collect()
        gc.disable()
        try:
            assert "<table" in client.get(path.format(fixture_app_id("sql-4.3"))).text
            assert not [each for each in gc.get_objects() if RowSource in type(each).__mro__]
        finally:
            gc.enable()


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators need no help")
def test_threads_reuse_what_others_freed_and_the_gaps_go_back_to_the_system():
    with_gaps, released = map(int, subprocess.check_output([sys.executable, "-c", CHURN]).split())
    kept_bytes, one_thread_bytes = 8 * 40 * 50_000, 400 * 50_000
    assert with_gaps < kept_bytes + 1.3 * one_thread_bytes
    assert released < 1.3 * kept_bytes


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators need no help")
def test_an_idle_worker_gives_back_what_cycles_held():
    held, left = map(int, subprocess.check_output([sys.executable, "-c", LEFTOVERS]).split())
    assert held > 90e6
    assert left <= 20e6
