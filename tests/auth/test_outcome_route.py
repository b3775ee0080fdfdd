"""Who may report an outcome to the server."""

import pytest

from tests.auth.support import WITH_SECRET, bearer, served, store, token, uimeta, write_log
from uimeta.repository import RepositoryReader

API = "/api/uimeta/v1/applications"
FAILED = {"outcome": "failed", "message": "<b>boom</b>"}


def write_token(*options):
    return uimeta("token", "--scope=write", *options, env=WITH_SECRET).stdout.strip()


def outcome_of(client, app_id, **identity):
    return client.get(f"{API}/{app_id}/diagnosis", headers=bearer(**identity)).json()["outcome"]


@pytest.fixture
def snapshots(tmp_path):
    for tenant in (None, "a", "b"):
        store(write_log(tmp_path / "logs", "app", user="ann"), tmp_path / "s", tenant)
    return f"--snapshots={tmp_path / 's'}"


def test_a_write_token_reports_for_its_own_tenant_under_the_runs_acls(snapshots):
    writer, ann = bearer(write_token("--tenant=a", "--user=airflow")), bearer(tenant="a", user="ann")
    with served(snapshots, "--accept-outcomes", "--acls") as client:
        assert "The application ended" in client.get("/history/app/overview/", headers=ann).text
        for app_id in ("app", "not-there-yet/2"):
            response = client.post(f"{API}/{app_id}/outcome", json=FAILED, headers=writer)
            assert (response.status_code, response.text) == (202, "")
        page = client.get("/history/app/overview/", headers=ann).text
        assert ("Reported as failed by airflow." in page, "&lt;b&gt;boom" in page) == (True, True)
        assert outcome_of(client, "app", tenant="b", user="ann") == outcome_of(client, "app", user="ann") == "unknown"
        for stranger in (writer, bearer(tenant="a", user="eve")):
            assert client.get("/history/app/overview/", headers=stranger).status_code == 404
            assert "boom" not in client.get("/", headers=stranger).text


def test_a_request_under_way_does_not_hide_a_report_from_later_ones(snapshots, monkeypatch, after):
    monkeypatch.setattr("uimeta.server.open_applications.OPEN_SECONDS", 600)
    report = {"json": FAILED, "headers": bearer(write_token())}
    with served(snapshots, "--accept-outcomes") as client:
        after(RepositoryReader, "open", lambda: client.post(f"{API}/app/outcome", **report).raise_for_status())
        assert [outcome_of(client, "app", user="ann") for _ in range(2)] == ["unknown", "failed"]


def test_nothing_else_writes(snapshots, tmp_path):
    path, writing = f"{API}/app/outcome", write_token("--tenant=a")
    with served(snapshots) as client:
        assert client.post(path, json=FAILED, headers=bearer(writing)).status_code == 403
    with served(snapshots, "--accept-outcomes", "--admin=root", "--tenant=a") as client:
        for headers, query, status in (
            ({}, "", 401),
            (bearer(tenant="a"), "", 403),
            (bearer(tenant="a", user="root"), "", 403),
            (bearer(write_token("--user=root")), "?tenant=a", 403),
            (bearer(write_token("--tenant=b")), "", 403),
            ({"Cookie": f"uimeta_token={writing}"}, "", 401),
            ({}, f"?token={writing}", 303),
            (bearer(token("another-secret-that-is-long-enough-too", tenant="a")), "", 401),
        ):
            assert client.post(path + query, json=FAILED, headers=headers).status_code == status
            client.cookies.clear()
        assert not client.get(path, headers=bearer(writing)).is_success
    assert list(tmp_path.rglob("outcome.*")) == []
    assert uimeta("serve", snapshots, "--accept-outcomes").exit_code == 2


def test_bad_bodies_are_refused_and_a_server_without_tenants_needs_none(snapshots, tmp_path):
    path, writer = f"{API}/app/outcome", bearer(write_token())
    with served(snapshots, "--accept-outcomes") as client:
        for body in ([], {"outcome": "running"}, FAILED | {"tenant": "b"}, FAILED | {"message": "x" * 16_001}):
            assert client.post(path, json=body, headers=writer).status_code == 400
        assert client.post(path, content=b'{"outcome": "\xff"}', headers=writer).status_code == 400
        assert client.post(path, content=b" " * (2 << 20), headers=writer).status_code == 413
        assert list(tmp_path.rglob("outcome.*")) == []
        assert client.post(path, json=FAILED, headers=writer).status_code == 202
        assert outcome_of(client, "app") == "failed"


def test_a_tenant_with_a_share_reports_only_on_its_own_runs(tmp_path):
    (config := tmp_path / "uimeta.toml").write_text('[tenants.ads]\napp-users = ["ads-*"]\n')
    with served(f"--snapshots={tmp_path / 's'}", f"--config={config}", "--accept-outcomes", "--admin=root") as client:
        for app_id, user in (("own", "ads-etl"), ("other", "finance")):
            response = client.post(f"{API}/{app_id}/outcome", json=FAILED, headers=bearer(write_token("--tenant=ads")))
            assert response.status_code == 202
            store(write_log(tmp_path / "logs", app_id, user=user), tmp_path / "s")
        assert [outcome_of(client, app_id, user="root") for app_id in ("own", "other")] == ["failed", "unknown"]
