"""Alerts, from a catalog's rows to a receiver on loopback."""

import json
import logging
import os
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest
from starlette.testclient import TestClient

from testing.growing import has_file, wait_until
from testing.logs import events as e
from testing.oracle.uimeta_server import UIMETA, uimeta_server
from testing.planted import SECRETS
from testing.receiver import SECRET_PATH, Receiver
from testing.stores.minio import start_minio
from testing.support import write_events
from tests.auth.support import WITH_SECRET, served, server_options, store, uimeta
from uimeta.auth.options import AuthOptions
from uimeta.eventlog import open_log
from uimeta.follow.alerts import alerter, sender
from uimeta.follow.alerts.options import AlertKind, AlertOptions
from uimeta.model.application import Outcome, OutcomeSource
from uimeta.model.outcome_report import OutcomeReport
from uimeta.repository import Repository
from uimeta.server.app import create_app
from uimeta.server.options import ServerOptions
from uimeta.settings import Settings

MINUTE_S, HOUR_S = 60, 3600


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(alerter, "listing_seconds", lambda *_: 0.05)
    monkeypatch.setattr(alerter, "_PAUSES_MS", (500,) * 200)
    monkeypatch.setattr(sender, "FIRST_PAUSE_SECONDS", 0.02)


def write_run(root, app_id, *, seconds=100, ago_s=0, error=None, cores=1, name="nightly", ended=True, conf=None):
    """Writes the log of a run that ended so long ago."""
    end_ms = time.time_ns() // 1_000_000 - 1000 * ago_s
    start_ms = end_ms - 1000 * seconds
    events = [
        e.environment(conf or {}),
        e.app_start(app_id, time=start_ms, name=name),
        e.executor_added("1", cores) | {"Timestamp": start_ms},
        e.job_start(0, []) | {"Submission Time": start_ms},
        e.job_end(0, error) | {"Completion Time": end_ms},
        *[e.app_end() | {"Timestamp": end_ms}] * ended,
    ]
    log = write_events(root / "logs" / (app_id + ".inprogress" * (not ended)), events)
    os.utime(log, (end_ms / 1000, end_ms / 1000))
    return log


def add_run(root, app_id, tenant=None, **run):
    store(write_run(root, app_id, **run), root / "s", tenant)


def turned_on(root, ago_s):
    (root / "s/alerts/v1/since").mkdir(parents=True)
    for kind in AlertKind:
        (root / "s/alerts/v1/since" / kind).write_text(str(int(1000 * (time.time() - ago_s))))


@contextmanager
def following(root, receiver, settings=None, **options):
    before = set(threading.enumerate())
    repository = Repository(Settings(**{"snapshots": str(root / "s")} | (settings or {})))
    own = alerter.Alerter(
        AlertOptions(**{"url": receiver.url, "server_url": "https://h.example"} | options), repository
    )
    with alerter.alerting([own]):
        threads = [thread for thread in set(threading.enumerate()) - before if thread.name == "alerts"]
        yield own
    for thread in threads:
        thread.join()


def settled(root, receiver, name="last"):
    """Returns what was told once a later failure has arrived, and so all that came before it has been looked at."""
    for app_id in (f"{name}-1", f"{name}-2"):
        add_run(root, app_id, error="x", name=app_id)
        wait_until(lambda app_id=app_id: ("failed", app_id) in receiver.told(), 30)
    wait_until(lambda: not has_file(root / "s", "*alerts/v1/due/*"), 30)
    return [(kind, app_id) for kind, app_id in receiver.told() if not app_id.startswith("last")]


def test_a_server_tells_of_a_failed_log_with_its_cause_and_a_link_that_opens(tmp_path, receiver):
    (tmp_path / "logs").mkdir()
    (tmp_path / "url").write_text(f"\ufeff{receiver.url}\r\n")
    options = ["--alert-webhook", f"file:{tmp_path / 'url'}"]
    with uimeta_server(tmp_path / "logs", snapshots=tmp_path / "s", options=options) as server:
        write_run(tmp_path, "broken", error="No input, password=hunter2", name="<!channel> & <http://x|y>\n@here")
        [message] = wait_until(lambda: receiver.messages)
        assert message["link"].startswith("http://127.0.0.1:")
        assert "No input" in server.client.get(message["link"]).text
        shown = server.client.get("/metrics").text + server.output.read_text()
    assert message["text"].splitlines() == [
        "&lt;!channel&gt; &amp; &lt;http://x|y&gt; @\u200bhere (broken, by etl) failed after 1.7 min.",
        f"Cause: {message['cause']}",
        message["link"],
    ]
    assert "No input" in message["cause"]
    assert "hunter2" not in json.dumps(message)
    assert receiver.requests[0][1]["Idempotency-Key"] == message["id"]
    assert 'uimeta_alert_webhook_up{tenant=""} 1' in shown
    stored = b"".join(path.read_bytes() for path in (tmp_path / "s").rglob("*") if path.is_file())
    assert SECRET_PATH not in shown + repr(stored)


@pytest.mark.parametrize(("on_s", "expected"), [(HOUR_S, ["recent"]), (72 * HOUR_S, ["earlier", "recent"])])
def test_only_runs_since_alerts_were_turned_on_and_of_the_last_day_count(tmp_path, receiver, on_s, expected):
    turned_on(tmp_path, on_s)
    for app_id, ago_s in {"recent": MINUTE_S, "earlier": 2 * HOUR_S, "old": 25 * HOUR_S}.items():
        add_run(tmp_path, app_id, ago_s=ago_s, error="x")
    with following(tmp_path, receiver):
        assert settled(tmp_path, receiver) == [("failed", app_id) for app_id in expected]


def test_outcomes_that_are_reported_later_raise_one_alert(tmp_path, receiver):
    add_run(tmp_path, "idle-then-killed", ago_s=48 * HOUR_S, ended=False)
    add_run(tmp_path, "before", ago_s=5)
    with following(tmp_path, receiver):
        add_run(tmp_path, "crashed")
        assert settled(tmp_path, receiver) == []
        for app_id in ("crashed", "crashed", "idle-then-killed", "before", "early"):
            uimeta("outcome", app_id, "--failed", f"--message=why {time.time()}", f"--snapshots={tmp_path / 's'}")
        add_run(tmp_path, "early")
        expected = [("failed", app_id) for app_id in ("crashed", "early", "idle-then-killed")]
        assert settled(tmp_path, receiver, "last-again") == expected
    assert {message["application"]["outcome_source"] for message in receiver.messages} == {"log", "report"}


def test_a_cluster_managers_answer_counts_unless_the_run_died_before_alerts_were_on(tmp_path, receiver):
    for app_id, ago_s in {"killed": MINUTE_S, "long-dead": 2 * HOUR_S}.items():
        add_run(tmp_path, app_id, ago_s=ago_s, ended=False)
    answer = OutcomeReport(source=OutcomeSource.YARN, outcome=Outcome.FAILED, evidence="YARN killed it.")
    with following(tmp_path, receiver):
        for app_id in ("killed", "long-dead"):
            Repository(Settings(snapshots=str(tmp_path / "s"))).report_outcome(app_id, answer)
        assert settled(tmp_path, receiver) == [("failed", "killed")]


def test_no_planted_secret_is_sent_even_if_its_rule_came_later(tmp_path, receiver):
    turned_on(tmp_path, HOUR_S)
    add_run(tmp_path, "leaky", error="ledger_pin=4242x", conf={"spark.db.password": SECRETS["setting"]})
    add_run(tmp_path, "quoted", error=f"bad {SECRETS['setting']}", conf={"spark.db.password": SECRETS["setting"]})
    with following(tmp_path, receiver, {"redaction_patterns": ("ledger_pin",)}):
        assert settled(tmp_path, receiver) == [("failed", "leaky"), ("failed", "quoted")]
    assert [secret for secret in ("4242x", SECRETS["setting"]) if secret in json.dumps(receiver.messages)] == []


@pytest.mark.parametrize(("prices", "unit"), [({}, "core-hours"), ({"core_hour_price": 36.0}, "USD")])
def test_a_run_is_compared_with_its_jobs_latest_good_runs(tmp_path, receiver, prices, unit):
    turned_on(tmp_path, HOUR_S)
    for job, seconds in {"a": 100, "b": 100, "c": 100, "tiny": 10, "pyspark-shell": 100, "new": 100}.items():
        for number in range(2 if job == "new" else 3):
            add_run(tmp_path, f"{job}{number}", name=job, seconds=seconds, ago_s=(2 + number) * HOUR_S)
    add_run(tmp_path, "slow", name="a", seconds=300)
    add_run(tmp_path, "wide", name="b", cores=9)
    add_run(tmp_path, "a-little-slower", name="c", seconds=190)
    add_run(tmp_path, "still-tiny", name="tiny", seconds=65)
    add_run(tmp_path, "notebook", name="pyspark-shell", seconds=900)
    add_run(tmp_path, "third", name="new", seconds=900)
    with following(tmp_path, receiver, prices):
        wait_until(lambda: len(receiver.messages) >= 2, 30)
        assert settled(tmp_path, receiver) == [("costly", "wide"), ("slow", "slow")]
        # The history of a job can be converted after its latest run.
        add_run(tmp_path, "new2", name="new", ago_s=9 * HOUR_S)
        wait_until(lambda: ("slow", "third") in receiver.told(), 60)
    slow, wide = (next(m for m in receiver.messages if m["application"]["app_id"] == name) for name in ("slow", "wide"))
    assert "took 5.0 min, 3.0 times its usual 1.7 min." in slow["text"]
    assert slow["link"] == "https://h.example/history/slow/compare/"
    assert (wide["value"] / wide["usual"], wide["unit"]) == (pytest.approx(5), unit)


def test_silence_is_told_on_request_but_not_when_only_the_follower_is_behind(tmp_path, receiver):
    turned_on(tmp_path, HOUR_S)
    for app_id, ago_s in {"quiet": 11 * MINUTE_S, "behind": 11 * MINUTE_S, "busy": 0, "dead": 2 * HOUR_S}.items():
        add_run(tmp_path, app_id, ago_s=ago_s, ended=False)
    with (tmp_path / "logs/behind.inprogress").open("a") as log:
        log.write(json.dumps(e.job_start(1)) + "\n")
    settings = {"logs": (str(tmp_path / "logs"),)}
    with following(tmp_path, receiver, settings):
        assert settled(tmp_path, receiver) == []
    with following(tmp_path, receiver, settings, kinds=(AlertKind.FAILED, AlertKind.SILENT)):
        assert settled(tmp_path, receiver, "last-again") == [("silent", "quiet")]


def test_alerts_outlast_an_outage_a_restart_and_a_new_url(tmp_path, receiver, caplog, monkeypatch):
    receiver.answer = lambda message: 503
    with caplog.at_level(logging.INFO), following(tmp_path, receiver) as own:
        for app_id in ("lost", "cleared"):
            add_run(tmp_path, app_id, error="x")
        wait_until(lambda: len(receiver.requests) > 4 and own.sender.waiting == 2)
        assert not own.sender.is_reachable
    assert "status 503" in caplog.text
    assert SECRET_PATH not in caplog.text
    uimeta("outcome", "cleared", "--succeeded", f"--snapshots={tmp_path / 's'}")
    with Receiver() as second:
        with monkeypatch.context() as later:
            later.setattr(alerter, "_now_ms", lambda: int(1000 * (time.time() + 48 * HOUR_S)))
            with following(tmp_path, second):
                [message] = wait_until(lambda: second.messages)
        with following(tmp_path, second):
            assert settled(tmp_path, second) == [("failed", "lost")]
    assert {told["id"] for _, _, told in receiver.requests if "lost" in told["link"]} == {message["id"]}


@pytest.mark.object_store
def test_alerts_wait_in_s3(tmp_path, receiver):
    receiver.answer = lambda message: 500
    with start_minio(tmp_path / "minio") as minio:
        settings = {"snapshots": minio.new_bucket(), "storage_options": minio.options}
        repository = Repository(Settings(**settings))
        with following(tmp_path, receiver, settings):
            repository.convert(open_log(str(write_run(tmp_path, "broken", error="x"))))
            wait_until(lambda: receiver.requests)
        receiver.answer = lambda message: 200
        with following(tmp_path, receiver, settings):
            wait_until(lambda: not list(repository.store.list("alerts/v1/due")))
    assert receiver.told() == [("failed", "broken")]


def test_a_receiver_that_asks_for_a_pause_gets_it(tmp_path, receiver):
    receiver.answer, receiver.reply_headers = lambda message: 429, {"Retry-After": "600"}
    with following(tmp_path, receiver) as own:
        add_run(tmp_path, "first", error="x")
        wait_until(lambda: not own.sender.is_reachable)
        add_run(tmp_path, "second", error="x")
        wait_until(lambda: own.sender.waiting == 2)
        time.sleep(0.3)
    assert len(receiver.requests) == 1


def test_a_waiting_alert_goes_with_its_pruned_run(tmp_path, receiver):
    receiver.answer = lambda message: 500
    with following(tmp_path, receiver):
        add_run(tmp_path, "pruned", error="x")
        wait_until(lambda: receiver.requests)
    assert uimeta("prune", "--id=pruned", "--yes", f"--snapshots={tmp_path / 's'}").exit_code == 0
    receiver.answer = lambda message: 200
    with following(tmp_path, receiver):
        assert settled(tmp_path, receiver) == []


def test_replicas_share_the_work_and_take_over_from_one_that_cannot_send(tmp_path, receiver, monkeypatch):
    with following(tmp_path, receiver), following(tmp_path, receiver), following(tmp_path, receiver):
        wait_until((tmp_path / "s/alerts/v1/since/costly").exists)
        time.sleep(0.3)
        for number in range(5):
            add_run(tmp_path, f"run{number}", error="x")
        assert set(settled(tmp_path, receiver)) == {("failed", f"run{number}") for number in range(5)}
    assert len(receiver.messages) < 3 * 7
    monkeypatch.setattr(sender, "LISTING_SECONDS", 0.1)
    with Receiver() as broken, following(tmp_path, receiver, kinds=(AlertKind.SILENT,)), following(tmp_path, broken):
        broken.answer = lambda message: 500
        add_run(tmp_path, "handed-over", error="x")
        wait_until(lambda: ("failed", "handed-over") in receiver.told(), 30)


def test_a_refused_message_holds_up_no_other_and_no_redirect_is_followed(tmp_path, receiver):
    receiver.answer = lambda message: 307 if "refused" in message["link"] else 200
    receiver.reply_headers = {"Location": "/elsewhere"}
    with following(tmp_path, receiver, url=receiver.url.replace("//", "//me:p%40ss@")):
        add_run(tmp_path, "refused", error="x")
        wait_until(lambda: len(receiver.requests) > 2)
        add_run(tmp_path, "taken", error="x")
        wait_until(lambda: receiver.told() == [("failed", "taken")], 30)
    assert {(path, headers["Authorization"]) for path, headers, _ in receiver.requests} == {
        (SECRET_PATH, "Basic bWU6cEBzcw==")
    }


def test_each_tenant_hears_only_of_its_own_runs_and_a_stuck_receiver_delays_nobody(tmp_path):
    with Receiver() as common, Receiver() as ads, Receiver() as own:
        (tmp_path / "uimeta.toml").write_text(
            f'alert-webhook = "{common.url}"\n[tenants.ads]\nqueues = ["ads"]\nalert-webhook = "env:ADS_HOOK"\n'
            f'[tenants.own]\nalert-webhook = "{own.url}"\nalert-cause = true\n[tenants.mute]\n'
        )
        released = threading.Event()
        common.answer = lambda message: released.wait(60) and 200
        options = ["--follow", "--acls", "--snapshots", tmp_path / "s", "--config", tmp_path / "uimeta.toml"]
        with served(*options, env=WITH_SECRET | {"ADS_HOOK": ads.url}):
            for name, tenant in {"risk": None, "mute": "mute", "ads": None, "own": "own"}.items():
                add_run(tmp_path, name, tenant, error="confidential", conf={"spark.yarn.queue": name})
            wait_until(lambda: ads.messages and own.messages and common.requests, 30)
            released.set()
            wait_until(lambda: len(set(common.told())) == 2, 30)
    assert (ads.told(), own.told()) == ([("failed", "ads")], [("failed", "own")])
    assert set(common.told()) == {("failed", "ads"), ("failed", "risk")}
    assert "confidential" not in json.dumps(ads.messages + common.messages)
    assert own.messages[0]["cause"] == "confidential"
    assert own.messages[0]["link"].endswith("/history/own/diagnosis/?tenant=own")


def test_a_follower_that_is_told_of_acls_leaves_the_cause_out(tmp_path, receiver):
    turned_on(tmp_path, HOUR_S)
    write_run(tmp_path, "broken", error="confidential")
    (tmp_path / "uimeta.toml").write_text(f'acls = true\nalert-webhook = "{receiver.url}"')
    command = [*UIMETA, "follow", tmp_path / "logs", "--snapshots", tmp_path / "s", "--jobs=1"]
    with subprocess.Popen([*command, "--config", tmp_path / "uimeta.toml"]) as follower:
        try:
            [message] = wait_until(lambda: receiver.messages)
        finally:
            follower.terminate()
    assert (message["link"], "confidential" in json.dumps(message)) == ("/history/broken/diagnosis/", False)


@pytest.mark.parametrize(("flags", "cause"), [([], None), (["--alert-cause"], "confidential")])
def test_a_run_with_its_own_acls_has_its_cause_sent_only_on_request(tmp_path, receiver, flags, cause):
    turned_on(tmp_path, HOUR_S)
    add_run(tmp_path, "closed", error="confidential", conf={"spark.acls.enable": "True"})
    add_run(tmp_path, "open", error="public", conf={"spark.acls.enable": "false"})
    [options] = server_options(tmp_path / "logs", *flags, env={"UIMETA_ALERT_WEBHOOK": receiver.url}).alerts
    with following(tmp_path, receiver, shows_cause=options.shows_cause):
        wait_until(lambda: len(set(receiver.told())) == 2, 30)
    causes = {message["application"]["app_id"]: message["cause"] for message in receiver.messages}
    assert causes == {"closed": cause, "open": "public"}
    assert ("confidential" in json.dumps(receiver.messages)) == bool(cause)


def test_a_follower_learns_from_the_store_that_a_server_obeys_acls(tmp_path, receiver):
    turned_on(tmp_path, HOUR_S)
    add_run(tmp_path, "broken", error="confidential")
    auth = AuthOptions(acls=True, token_secrets=("s" * 32,))
    with TestClient(create_app(ServerOptions(settings=Settings(snapshots=str(tmp_path / "s")), auth=auth))):
        wait_until((tmp_path / "s/alerts/v1/acls").exists)
    with following(tmp_path, receiver):
        [message] = wait_until(lambda: receiver.messages)
    assert (message["kind"], "confidential" in json.dumps(message)) == ("failed", False)


def test_a_tenant_never_inherits_the_common_webhook(tmp_path):
    (config := tmp_path / "uimeta.toml").write_text('alert-webhook = "http://127.0.0.1:1/hook"\n[tenants.own]\n')
    assert server_options("--config", config, "--tenant", "own").alerts == ()
    assert "hook" not in repr(server_options("--config", config, env=WITH_SECRET).alerts[0])


@pytest.mark.parametrize("command", ["serve", "follow"])
@pytest.mark.parametrize(
    ("arguments", "config", "expected"),
    [
        (["--alert-webhook=http://127.0.0.1:1/hush"], "", "is a secret"),
        (["--alert-webhook=env:NO_SUCH_HOOK"], "", "NO_SUCH_HOOK, which is not set"),
        (["--alert-webhook=file:/no/such/file"], "", "cannot read the alert webhook"),
        (["--alert-on=failed,late"], "", "--alert-on may name only"),
        (["--alert-ratio=nan"], "", "above 1"),
        (["--server-url=history"], "", "expected an address"),
        *(
            ([], f'alert-webhook = "{url}"', "must be one URL")
            for url in ("", "ftp://127.0.0.1/hush", "http:///hush", "http://127.0.0.1:x/hush", "http://[::1/hush a")
        ),
        ([], '[tenants.a]\nqueues = ["a"]\nalert-webhook = "hush"', "webhook of a must be"),
        ([], '[tenants.a]\nalert-cause = "no"', "true or false"),
    ],
)
def test_a_bad_setting_is_refused_at_the_start_without_its_secret(tmp_path, command, arguments, config, expected):
    (tmp_path / "uimeta.toml").write_text(config)
    result = uimeta(command, tmp_path, "--snapshots", tmp_path / "s", "--config", tmp_path / "uimeta.toml", *arguments)
    assert (result.exit_code, expected in result.stderr, "hush" in result.stderr) == (2, True, False), result.stderr
