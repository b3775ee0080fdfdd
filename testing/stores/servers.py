"""Runs a store's server on loopback for the length of a test."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

INSTALLED = Path.home() / ".cache" / "uimeta-tests"


def find_program(name, directory, install_command):
    program = shutil.which(name) or shutil.which(name, path=INSTALLED / directory)
    if not program:
        pytest.skip(f"{name} is not installed; run: {install_command}")
    return program


def accepts_connections(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, environment, directory, is_ready):
    directory.mkdir(parents=True, exist_ok=True)
    log = directory / "server.log"
    with log.open("wb") as output:
        environment = {"PATH": os.environ["PATH"], "HOME": str(directory), **environment}
        process = subprocess.Popen(command, env=environment, cwd=directory, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 90
        while not is_ready():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield
    finally:
        process.kill()
        process.wait()
