"""Microsoft's emulator of Azure Blob Storage."""

import base64
import hmac
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from email.utils import formatdate

import httpx

from testing.oracle.processes import free_port
from testing.stores.servers import find_program, running

INSTALL = "npm install --ignore-scripts --prefix ~/.cache/uimeta-tests/azurite azurite@3"
ACCOUNT = "uimetatest"
HOST = f"{ACCOUNT}.dfs.core.windows.net"
KEY = b"uimeta-test-key"


@dataclass(frozen=True)
class Azurite:
    endpoint: str

    @property
    def options(self):
        return {"endpoint": self.endpoint, f"fs.azure.account.key.{HOST}": base64.b64encode(KEY).decode()}

    def new_bucket(self):
        name = f"container-{uuid.uuid4().hex[:12]}"
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
        lines = [
            "PUT",
            *[""] * 11,
            *map(":".join, headers.items()),
            f"/{ACCOUNT}/{ACCOUNT}/{name}",
            "restype:container",
        ]
        signature = base64.b64encode(hmac.digest(KEY, "\n".join(lines).encode(), "sha256")).decode()
        headers["Authorization"] = f"SharedKey {ACCOUNT}:{signature}"
        httpx.put(f"{self.endpoint}/{name}?restype=container", headers=headers, trust_env=False).raise_for_status()
        return f"abfss://{name}@{HOST}"


@contextmanager
def start_azurite(directory):
    program = find_program("azurite-blob", "azurite/node_modules/.bin", INSTALL)
    port = free_port()
    command = [program, "--blobHost", "127.0.0.1", "--blobPort", str(port), "--silent", "--inMemoryPersistence"]
    command += ["--disableTelemetry", "--skipApiVersionCheck"]
    environment = {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{base64.b64encode(KEY).decode()}"}
    with running(command, environment, directory, lambda: "listens" in (directory / "server.log").read_text()):
        yield Azurite(f"http://127.0.0.1:{port}/{ACCOUNT}")
