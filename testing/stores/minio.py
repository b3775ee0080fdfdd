"""A real S3 server for tests and benchmarks.

with start_minio(tmp_path) as minio:
    store = open_store(minio.new_bucket(), minio.options)
"""

import subprocess
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from testing.oracle.processes import free_port
from testing.stores.servers import find_program, running

INSTALL = "micromamba create -y -p ~/.cache/uimeta-tests/minio -c conda-forge minio-server"
ACCESS_KEY = "uimeta-test"
SECRET_KEY = "uimeta-test-secret"


@dataclass(frozen=True)
class Minio:
    port: int

    @property
    def options(self):
        return self.options_at(self.port)

    def options_at(self, port):
        """The options for reaching this server through a proxy."""
        return {"endpoint": f"http://127.0.0.1:{port}", "access_key_id": ACCESS_KEY, "secret_access_key": SECRET_KEY}

    @property
    def environment(self):
        """The same options as variables, for a subprocess."""
        return {f"AWS_{name.upper()}": value for name, value in self.options.items()}

    def new_bucket(self):
        name = f"bucket-{uuid.uuid4().hex[:12]}"
        self.put(name)
        return f"s3://{name}"

    def put(self, path):
        """An empty PUT, for what the storage interface cannot make: a bucket or a directory marker."""
        command = ["curl", "--silent", "--show-error", "--fail", "--noproxy", "*", "-X", "PUT", "-d", ""]
        command += ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{ACCESS_KEY}:{SECRET_KEY}"]
        command += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        subprocess.run([*command, f"http://127.0.0.1:{self.port}/{path}"], check=True)


@contextmanager
def start_minio(directory):
    """Skips the calling test if MinIO is not installed."""
    program = find_program("minio", "minio/bin", INSTALL)
    minio = Minio(free_port())
    environment = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        # A built-in key, for server-side encryption.
        "MINIO_KMS_SECRET_KEY": "test-key:" + "A" * 43 + "=",
    }

    def is_ready():
        try:
            return httpx.get(f"http://127.0.0.1:{minio.port}/minio/health/cluster", trust_env=False).is_success
        except httpx.TransportError:
            return False

    command = [program, "server", "--quiet", "--address", f"127.0.0.1:{minio.port}", "data"]
    with running(command, environment, directory, is_ready):
        yield minio
