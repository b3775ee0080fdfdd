"""The server as a process: its port, TLS, workers, limits and shutdown."""

import json
import re
import socket
import ssl
import subprocess

import httpx
import psutil
import pytest

from testing.growing import wait_until
from testing.oracle.processes import Server, free_port
from testing.oracle.uimeta_server import UIMETA, uimeta_server
from tests.auth.support import store, uimeta, write_log


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = subprocess.run([*UIMETA, "serve", f"--snapshots={tmp_path}", f"--port={port}"], capture_output=True)
    assert result.returncode == 1
    assert result.stderr.decode().startswith(f"Error: port {port} on 127.0.0.1 is in use")


def test_a_certificate_that_cannot_be_used_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("uimeta.server.run.set_up_logging", lambda _: None)
    (tmp_path / "cert.pem").write_text("not a certificate")
    assert "cannot use the certificate" in uimeta("serve", "--tls-cert", tmp_path / "cert.pem").output


def test_tls_then_a_shutdown_that_first_reports_unready_and_still_serves(tmp_path):
    cert, key, output, port = tmp_path / "cert.pem", tmp_path / "key.pem", tmp_path / "output", free_port()
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    options = [f"--tls-cert={cert}", f"--tls-key={key}", "--drain-seconds=8", "--log-format=json", "--access-log"]
    command = [*UIMETA, "serve", f"--snapshots={tmp_path}", f"--port={port}", *options]
    url, trust = f"https://127.0.0.1:{port}", ssl.create_default_context(cafile=cert)
    with (
        output.open("wb") as log,
        subprocess.Popen(command, stderr=log) as process,
        httpx.Client(base_url=url, verify=trust, trust_env=False) as client,
    ):
        try:
            server = Server(url, process, client, output)
            server.wait_until(lambda: client.get("/readyz").is_success)
            process.terminate()
            server.wait_until(lambda: client.get("/readyz").text == "shutting down")
            assert client.get("/healthz").is_success
            assert server.api("/version").is_success
            assert process.wait(60) == 0
        finally:
            process.kill()
    lines = [json.loads(line) for line in output.read_text().splitlines()]
    assert [line["path"] for line in lines if line["logger"] == "uimeta.access"] == ["/api/v1/version"]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("workers")
    store(write_log(root / "logs", "app"), root / "snapshots")
    with uimeta_server(root / "logs", snapshots=root / "snapshots", options=["--workers=2"]) as server:
        yield server
        children = psutil.Process(server.process.pid).children(recursive=True)
        server.process.terminate()
        assert server.process.wait(60) == 0
        wait_until(lambda: all(map(has_ended, children)), 10)


def workers_with(server, metric):
    return set(re.findall(rf'^{metric}\{{.*worker="([0-9]+)"', server.client.get("/metrics").text, re.MULTILINE))


def test_of_several_workers_one_follows_and_any_tells_of_all(server):
    server.wait_until(lambda: workers_with(server, "uimeta_cache_bytes") == {"0", "1"})
    assert workers_with(server, "uimeta_follower_lag_seconds") == {"0"}


def test_a_request_past_the_limits_is_refused_before_it_ends(server):
    port = int(server.url.rpartition(":")[2])
    for start, status in (
        (b"GET /" + b"x" * (64 << 10), b"400"),
        (b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 11_000, b"400"),
        (b"GET / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2000000\r\n\r\n", b"413"),
    ):
        with socket.create_connection(("127.0.0.1", port), 60) as connection:
            connection.sendall(start)
            assert connection.recv(100).split()[1] == status
    assert all(server.api(f"/version?{'x' * 30_000}").is_success for _ in range(5))


def test_a_worker_that_dies_is_replaced(server):
    def workers():
        family = psutil.process_iter(["ppid", "cmdline"])
        return {p for p in family if p.info["ppid"] == server.process.pid and "spawn_main" in str(p.info["cmdline"])}

    victim = max(workers(), key=lambda each: each.pid)
    victim.kill()
    server.wait_until(lambda: len(workers() - {victim}) == 2)
    # New connections are spread over both workers.
    assert all(httpx.get(f"{server.url}/readyz", trust_env=False, timeout=60).is_success for _ in range(12))
