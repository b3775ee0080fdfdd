"""A real Kubernetes API server, and a stand-in for YARN's ResourceManager, both on loopback."""

import ctypes
import json
import re
import ssl
from base64 import b64decode
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import httpx
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from testing.logs import events as e
from testing.loopback import LoopbackServer
from testing.oracle.processes import free_port
from testing.stores.servers import accepts_connections, find_program, running
from testing.support import write_events

INSTALL = "micromamba create -y -p ~/.cache/uimeta-tests/kubernetes -c conda-forge kubernetes-server etcd"
_ADMIN_TOKEN = "token-of-the-admin"


@dataclass(frozen=True)
class KubernetesApi:
    """It has no nodes, so a test writes each pod's status as a kubelet would."""

    url: str
    ca_file: Path
    admin: httpx.Client

    def create(self, path, manifest):
        response = self.admin.post(path, json=manifest)
        assert response.is_success, response.text
        return response.json()

    def set_status(self, namespace, pod, status):
        response = self.admin.patch(
            f"/api/v1/namespaces/{namespace}/pods/{pod}/status",
            json={"status": status},
            headers={"Content-Type": "application/merge-patch+json"},
        )
        assert response.is_success, response.text


@contextmanager
def start_kubernetes(directory):
    """Skips the calling test if Kubernetes is not installed."""
    etcd, api_server = (find_program(name, "kubernetes/bin", INSTALL) for name in ("etcd", "kube-apiserver"))
    etcd_port, port, peers = free_port(), free_port(), f"http://127.0.0.1:{free_port()}"
    etcd_url, url, ca_file = f"http://127.0.0.1:{etcd_port}", f"https://127.0.0.1:{port}", directory / "apiserver.crt"
    directory.mkdir(parents=True, exist_ok=True)
    (tokens := directory / "tokens.csv").write_text(f"{_ADMIN_TOKEN},admin,1,system:masters\n")
    (key := directory / "accounts.key").write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
    )
    etcd_command = [etcd, "--unsafe-no-fsync", f"--listen-client-urls={etcd_url}", f"--listen-peer-urls={peers}"]
    etcd_command += [f"--advertise-client-urls={etcd_url}"]
    command = [api_server, f"--etcd-servers={etcd_url}", f"--secure-port={port}", f"--cert-dir={directory}"]
    command += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
    command += [f"--token-auth-file={tokens}", "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24"]
    command += [f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"]
    # No controller runs, so no namespace gets the default account that this plugin asks of a pod.
    command += [f"--service-account-issuer={url}", "--disable-admission-plugins=ServiceAccount"]

    def admin_client():
        headers, tls = {"Authorization": f"Bearer {_ADMIN_TOKEN}"}, ssl.create_default_context(cafile=ca_file)
        return httpx.Client(base_url=url, headers=headers, verify=tls, trust_env=False, timeout=60)

    def is_ready():
        with suppress(OSError, httpx.HTTPError), admin_client() as client:
            return client.get("/readyz").is_success and client.get("/api/v1/namespaces/default").is_success
        return False

    with (
        running(etcd_command, {}, directory / "etcd", lambda: accepts_connections(etcd_port)),
        running(command, {}, directory, is_ready),
        admin_client() as admin,
    ):
        yield KubernetesApi(url, ca_file, admin)


class ResourceManager(LoopbackServer):
    """Answers the Cluster Application API and the Application Attempts API as Hadoop's REST documentation has them.

    While `active_url` is set it is a standby, which redirects. With `kerberos`, it checks each request's ticket
    against the keytab in KRB5_KTNAME.
    """

    def __init__(self, kerberos=False):
        super().__init__(_Handler)
        self.url = f"http://localhost:{self.server_port}"
        self.apps, self.paths, self.active_url, self.kerberos, self.is_down = {}, [], None, kerberos, False
        self.refusal = None

    def add(self, app_id, final_status, diagnostics="", attempts=1, queue="root.default"):
        state = {"UNDEFINED": "RUNNING", "KILLED": "KILLED"}.get(final_status, "FINISHED")
        app = {"id": app_id, "user": "etl", "queue": queue, "state": state, "finalStatus": final_status}
        self.apps[app_id] = app | {"diagnostics": diagnostics, "applicationType": "SPARK"}, attempts


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.paths.append(self.path)
        if server.is_down:
            return None
        if server.kerberos and not _accepts_ticket(self.headers.get("Authorization", "")):
            return self._send(401, "Authentication required", {"WWW-Authenticate": "Negotiate"})
        if server.refusal:
            return self._send(server.refusal, "Refused")
        if server.active_url:
            location = server.active_url + self.path
            return self._send(307, f"This is standby RM. The redirect url is: {location}", {"Location": location})
        match = re.fullmatch(r"/ws/v1/cluster/apps/(\w+)(/appattempts)?", self.path)
        if not match or match[1] not in server.apps:
            return self._send(404, json.dumps({"RemoteException": {"exception": "NotFoundException"}}))
        app, count = server.apps[match[1]]
        attempts = [{"id": number + 1, "startTime": 1, "nodeId": "node:8041"} for number in range(count)]
        return self._send(200, json.dumps({"appAttempts": {"appAttempt": attempts}} if match[2] else {"app": app}))

    def _send(self, status, text, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(text.encode()), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class _Buffer(ctypes.Structure):
    _fields_ = (("length", ctypes.c_size_t), ("value", ctypes.c_char_p))


def _accepts_ticket(authorization):
    scheme, _, encoded = authorization.partition(" ")
    if scheme != "Negotiate":
        return False
    token, byref = b64decode(encoded), ctypes.byref
    accept = ctypes.CDLL("libgssapi_krb5.so.2").gss_accept_sec_context
    state = (byref(ctypes.c_uint32()), byref(ctypes.c_void_p()))
    return accept(*state, None, byref(_Buffer(len(token), token)), *[None] * 3, byref(_Buffer()), *[None] * 3) == 0


APP = "application_1700000000000_0001"


def write_log(directory, app_id, attempt_id=None, ended=True, **properties):
    spark = {f"spark.{key.replace('_', '.')}": value for key, value in properties.items()}
    events = [
        e.environment(spark),
        e.app_start(app_id, attempt_id),
        e.job_start(0),
        *[e.job_end(0), e.app_end()] * ended,
    ]
    return write_events(directory / "logs" / f"{app_id}_{attempt_id}{'' if ended else '.inprogress'}", events)
