"""What the real History Server and ours share: a child process that answers HTTP on loopback."""

import contextlib
import itertools
import os
import random
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import httpx

# These lie below the range of ephemeral ports. Each process takes them in an order of its own.
_PORTS = range(20_000, 32_000)
_ports = itertools.cycle(random.SystemRandom().sample(_PORTS, len(_PORTS)))


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    client: httpx.Client
    output: Path

    def api(self, path: str) -> httpx.Response:
        """GET a path under `/api/v1`."""
        return self.client.get(f"/api/v1{path}")

    def wait_until(self, condition: Callable[[], object], timeout_s: float = 300) -> None:
        deadline = time.monotonic() + timeout_s
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                if condition():
                    return
            time.sleep(0.1)
        raise RuntimeError(f"the server at {self.url} did not become ready:\n{self.output.read_text()[-4000:]}")


def free_port() -> int:
    """A port that this process has not given out lately, and that the kernel gives to no one unasked."""
    for port in itertools.islice(_ports, len(_PORTS)):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError(f"no port in {_PORTS} is free")


@contextlib.contextmanager
def serving(command, port: int, **popen_options) -> Iterator[Server]:
    """Start a server, wait until it answers, and end it and its children afterwards."""
    url = f"http://127.0.0.1:{port}"
    with (
        tempfile.NamedTemporaryFile(prefix="server-", suffix=".txt") as output,
        httpx.Client(base_url=url, timeout=600, trust_env=False) as client,
    ):
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True, **popen_options)
        try:
            server = Server(url, process, client, Path(output.name))
            server.wait_until(lambda: server.api("/version").status_code in (200, 401))
            yield server
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
