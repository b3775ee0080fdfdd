"""A paused store and clients that stop reading cost other requests neither their turn nor the server its memory."""

from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest

from testing.logs.builder import long_log
from testing.oracle.uimeta_server import uimeta_server
from testing.stalling import clients_that_do_not_read, server_with_a_paused_store, status_of
from testing.support import converted, serving
from tests.auth.support import listed, served, store, write_log
from uimeta.server.tenant_limits import MAX_STREAMS, MAX_THREADS

APP = "/api/v1/applications/wide"
TASKS = 10_000
TASK_LIST = f"{APP}/stages/0/0/taskList?length={TASKS}"


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wide")
    converted(long_log(directory, "wide", jobs=1, tasks_per_job=TASKS), directory / "snapshots")
    return directory / "snapshots"


def test_a_tenant_is_served_while_every_thread_of_another_waits_for_its_store(tmp_path):
    store(write_log(tmp_path / "logs", "app"), tmp_path / "snapshots", "healthy")
    paths = [f"/api/v1/applications/app-{number}/jobs" for number in range(MAX_THREADS + 5)]
    with (
        server_with_a_paused_store(tmp_path / "snapshots", tmp_path) as (server, paused),
        clients_that_do_not_read(server, paths, user="ann") as waiting,
    ):
        server.wait_until(lambda: len(paused.requests) >= MAX_THREADS)
        bob = {"X-Forwarded-User": "bob"}
        assert listed(server.client, bob) == ["app"]
        assert server.client.get("/history/app/stages/stage/?id=0&attempt=0&export=task", headers=bob).is_success
        for connection in waiting:
            connection.setblocking(False)
            with pytest.raises(BlockingIOError):
                connection.recv(1)


def test_a_client_that_stops_reading_is_dropped_and_one_that_reads_is_not(snapshots):
    with uimeta_server(snapshots=snapshots, options=["--write-timeout-seconds=8"]) as server:
        size_bytes = len(httpx.get(server.url + TASK_LIST, trust_env=False, timeout=60).content)
        with clients_that_do_not_read(server, [TASK_LIST]) as [connection]:
            assert status_of(connection) == 200
            process, address = psutil.Process(server.process.pid), connection.getsockname()
            server.wait_until(lambda: all(tuple(other.raddr) != address for other in process.net_connections()), 60)
            received_bytes = 0
            with suppress(ConnectionResetError):
                while piece := connection.recv(1 << 20):
                    received_bytes += len(piece)
        assert received_bytes < size_bytes


@pytest.mark.parametrize(
    "path", [TASK_LIST, f"{APP}/stages?details=true", "/history/wide/stages/stage/?id=0&attempt=0&task.pageSize=1000"]
)
def test_a_reply_that_does_not_fit_in_memory_comes_from_disk_unchanged(snapshots, monkeypatch, path):
    headers = {"accept-encoding": "identity"}
    with serving(snapshots) as client:
        expected = client.get(path, headers=headers).raise_for_status()
        assert client.app.state.outbox.memory.used_bytes == 0
    monkeypatch.setattr("uimeta.server.outbox.MAX_MEMORY_BYTES", 0)
    monkeypatch.setattr("uimeta.server.api.tasks._TASKS_AT_ONCE", 777)
    with serving(snapshots) as client:
        spooled = client.get(path, headers=headers)
        assert (spooled.content, int(spooled.headers["content-length"])) == (expected.content, len(expected.content))
        outbox = client.app.state.outbox
        assert (outbox.memory.used_bytes, outbox.disk.used_bytes) == (0, 0)

        # Other replies fill the disk, except for a little.
        assert outbox.disk.take(taken_bytes := client.app.state.options.max_unsent_bytes - 100_000)
        refused = client.get(path, headers=headers)
        assert (refused.status_code, refused.headers["retry-after"], "--max-unsent-mb" in refused.text) == (
            503,
            "2",
            True,
        )
        assert client.get(f"{APP}/jobs").is_success
        assert outbox.disk.used_bytes == taken_bytes


def test_stalled_clients_count_against_the_bound_until_they_leave(snapshots):
    """Each reply has 12 MB, so ten fit in memory and one on disk."""
    with uimeta_server(snapshots=snapshots, options=["--max-unsent-mb=16", "--max-reply-mb=16"]) as server:
        statuses = []
        with ExitStack() as stack:
            for number in range(14):
                [connection] = stack.enter_context(clients_that_do_not_read(server, [f"{TASK_LIST}&client={number}"]))
                statuses.append(status_of(connection))
            assert server.api("/applications/wide/jobs").is_success
        assert (statuses[:10], statuses[-1]) == ([200] * 10, 503)
        server.wait_until(lambda: server.client.get(TASK_LIST).is_success, 60)


def test_a_finished_download_gives_its_turn_to_the_next(snapshots):
    with serving(snapshots) as client:
        assert all(
            client.get("/history/wide/stages/stage/?id=0&attempt=0&export=task&task.search=9999").is_success
            for _ in range(MAX_STREAMS + 1)
        )


def test_requests_past_the_length_of_a_tenants_queue_are_refused(snapshots, monkeypatch):
    monkeypatch.setattr("uimeta.server.tenant_limits.MAX_REQUESTS", 0)
    with served(f"--snapshots={snapshots}", env={}) as client:
        assert [client.get(path).status_code for path in (f"{APP}/jobs", "/healthz")] == [503, 200]
