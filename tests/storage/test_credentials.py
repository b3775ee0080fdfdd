"""Profiles and assumed roles against MinIO, and Google's federated credentials against a stand-in."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest

from testing.stores.minio import ACCESS_KEY, SECRET_KEY
from testing.stores.proxy import start_proxy
from uimeta.storage import StoreError, open_store
from uimeta.storage.google import with_federated_credentials

pytestmark = pytest.mark.object_store

ROLE = "arn:aws:iam::123456789012:role/history"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "CLOUDSDK_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    (tmp_path / ".aws").mkdir()
    return tmp_path


@pytest.fixture
def proxy(minio):
    with start_proxy(minio.port) as proxy:
        proxy.url = f"http://127.0.0.1:{proxy.port}"
        yield proxy


@pytest.mark.parametrize("chosen_by", ["default", "variable", "option"])
def test_a_profile_gives_the_keys_and_the_region(minio, proxy, home, monkeypatch, chosen_by):
    profile = "default" if chosen_by == "default" else "history"
    (home / ".aws/credentials").write_text(
        f"[{profile}]\naws_access_key_id = {ACCESS_KEY}\naws_secret_access_key = {SECRET_KEY}\nregion = eu-west-1\n"
    )
    if chosen_by == "variable":
        monkeypatch.setenv("AWS_PROFILE", profile)
    options = {"endpoint": proxy.url, "metadata_endpoint": proxy.url}
    store = open_store(minio.new_bucket(), options | ({"aws_profile": profile} if chosen_by == "option" else {}))
    store.create("file", b"content")
    assert store.read("file") == b"content"
    assert "/eu-west-1/s3/" in proxy.requests[0][2]["authorization"]


def test_an_unknown_profile_is_named(minio, proxy):
    with pytest.raises(StoreError, match=r"profile \(absent\) could not be found"):
        open_store(
            minio.new_bucket(), {"endpoint": proxy.url, "metadata_endpoint": proxy.url, "profile": "absent"}
        ).list_dir()


def test_an_assumed_role_is_what_the_requests_are_made_with(minio, proxy):
    bucket = minio.new_bucket()
    read_only = {"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": ["arn:aws:s3:::*"]}
    options = minio.options_at(proxy.port) | {
        "spark.hadoop.fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.auth.AssumedRoleCredentialProvider",
        "spark.hadoop.fs.s3a.assumed.role.arn": ROLE,
        "spark.hadoop.fs.s3a.assumed.role.session.duration": "30m",
        "spark.hadoop.fs.s3a.assumed.role.sts.endpoint": proxy.url,
        "spark.hadoop.fs.s3a.assumed.role.policy": json.dumps({"Version": "2012-10-17", "Statement": [read_only]}),
    }
    open_store(bucket, minio.options).create("file", b"content")
    store = open_store(bucket, options)
    assert store.read("file") == b"content"
    with pytest.raises(StoreError, match="403"):
        store.create("other", b"")
    assert [method for method, _, _ in proxy.requests] == ["POST", "GET", "PUT"]
    with pytest.raises(StoreError, match="AssumeRole"):
        open_store(bucket, options | {"secret_access_key": "wrong-secret"}).read("file")


class _Google(BaseHTTPRequestHandler):
    """Exchanges one workload's token for an access token, and lists an empty bucket for whoever has that."""

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if form["subject_token"] == ["workload"]:
            self.answer(200, json.dumps({"access_token": "exchanged", "expires_in": 3600}))
        else:
            self.answer(400, json.dumps({"error": "invalid_grant"}))

    def do_GET(self):
        self.answer(200 if self.headers["Authorization"] == "Bearer exchanged" else 401, "<ListBucketResult/>")

    def answer(self, status, text):
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.mark.parametrize(("skip_signature", "is_used"), [("false", True), ("0", True), ("true", False), ("1", False)])
def test_googles_federated_credentials_are_used_unless_requests_are_unsigned(home, skip_signature, is_used):
    description = {"type": "external_account_authorized_user", "token": "t", "audience": "a", "refresh_token": "r"}
    description |= {"token_url": "http://127.0.0.1/unused", "client_id": "c", "client_secret": "s"}
    (home / "federation.json").write_text(json.dumps(description))
    settings = {"application_credentials": str(home / "federation.json"), "skip_signature": skip_signature}
    assert ("credential_provider" in with_federated_credentials(settings)) == is_used


def test_googles_federated_credentials_are_exchanged_for_a_token(home, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Google) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        description = {
            "type": "external_account",
            "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/k",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": f"{url}/token",
            "credential_source": {"file": str(home / "token")},
        }
        (home / "federation.json").write_text(json.dumps(description))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(home / "federation.json"))
        for variable in ("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"):
            monkeypatch.setenv(variable, url.removeprefix("http://"))
        store = open_store("gs://bucket/logs", {"base_url": url, "max_retries": "0"})
        (home / "token").write_text("another workload")
        with pytest.raises(StoreError, match="invalid_grant"):
            store.list_dir()
        (home / "token").write_text("workload")
        assert store.list_dir() == ([], [])
        server.shutdown()
