"""The command, the route and the page."""

import csv
import json
import re
import shutil

import pytest
from click.testing import CliRunner

from testing.logs import events as e
from testing.logs.simulation import Cluster
from testing.support import serving, write_events
from tests.insight.diagnosis.accuracy import LOGS
from uimeta.cli import main

SKEWED = LOGS / "tuning/skew.hot-key.planted.zstd"
HEALTHY = LOGS / "tuning/skew.hot-key.healthy.zstd"
FAILED = LOGS / "tuning/executor-killed.fetch.failed.zstd"


@pytest.fixture
def command(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, ["diagnose", "--snapshots", str(tmp_path / "snapshots"), *map(str, arguments)])

    return run


def test_a_log_and_then_its_id_give_the_same_json(command):
    report = json.loads(command(SKEWED, "--json").stdout)
    assert (report["outcome"], report["cause"]) == ("unknown", None)
    assert [(each["kind"], each["stage"], each["saving_seconds"] > 5) for each in report["findings"]] == [
        ("skew", 1, True)
    ]
    assert json.loads(command(report["app_id"], "--json").stdout) == report


def test_an_id_is_found_among_logs_and_means_the_latest_attempt(command, tmp_path):
    for attempt in (1, 2):
        write_events(tmp_path / f"logs/app_{attempt}", [e.app_start("app", str(attempt), e.T0 + attempt), e.app_end()])

    def attempt_of(app):
        return json.loads(command(app, "--logs", tmp_path / "logs", "--json").stdout)["attempt_id"]

    assert [attempt_of(app) for app in ("app", "app/1", tmp_path / "logs")] == ["2", "1", "2"]
    assert "app has no attempt 3; there is app/1, app/2" in command("app/3").stderr


def test_a_log_is_diagnosed_even_where_the_store_has_another_under_its_id(command, tmp_path):
    for name in ("first", "second"):
        log = write_events(tmp_path / name, [e.app_start(name=name), e.app_end()])
        assert json.loads(command(log, "--json").stdout)["name"] == name
    assert json.loads(command("app", "--json").stdout)["name"] == "first"


@pytest.mark.parametrize(
    ("app", "message"),
    [
        ("app-7", "app-7 is neither a file nor an application"),
        ("./app-7", "there is no such file"),
        (LOGS / "tuning", "holds the logs of several applications"),
        (__file__, "it is not a Spark event log"),
    ],
)
def test_an_application_that_cannot_be_opened_is_a_clear_error(command, app, message):
    result = command(app)
    assert (result.exit_code, message in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("log", "condition", "status"),
    [
        (SKEWED, "skew", 3),
        (SKEWED, "spill,any", 3),
        (SKEWED, "skew:5", 3),
        (SKEWED, "skew:5,skew:60", 3),
        (SKEWED, "any:60", 0),
        (SKEWED, "spill,failure", 0),
        (HEALTHY, "any,failure", 0),
        (FAILED, "failure", 3),
        (SKEWED, "skwe", 2),
        (SKEWED, "skew:long", 2),
    ],
)
def test_fail_on_sets_the_exit_status(command, log, condition, status):
    assert command(log, "--fail-on", condition).exit_code == status


def test_the_report_names_the_cause_before_its_symptoms(command):
    result = command(FAILED)
    assert result.exit_code == 0
    assert 0 < result.stdout.index("Cause: Executor 1 was killed") < result.stdout.index("Symptom: ")


def test_an_applications_text_stays_text(command, tmp_path):
    log = write_events(tmp_path / "logs/app", e.failed_run(error="<script>\x1b]0;title\x07"))
    assert "Cause: <script> ]0;title\n" in command(log).stdout
    with serving(tmp_path / "snapshots") as client:
        page = client.get("/history/app/diagnosis/").text
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_the_route_and_the_page_say_what_the_command_says_and_their_links_work(command, tmp_path):
    idle = write_events(tmp_path / "idle", Cluster().stage(heap_mib=2000).wait(900).end())
    join = shutil.copy(LOGS / "tuning/exploding-join.duplicate-keys.planted.zstd", tmp_path)
    reports = [json.loads(command(log, "--json").stdout) for log in (SKEWED, FAILED, idle, join)]
    with serving(tmp_path / "snapshots") as client:
        assert client.get("/api/uimeta/v1/applications/other/diagnosis").status_code == 404
        for report in reports:
            assert client.get(f"/api/uimeta/v1/applications/{report['app_id']}/diagnosis").json() == report
            base = f"/history/{report['app_id']}"
            page = client.get(f"{base}/diagnosis/").text
            assert report["findings"] or report["errors"]
            for each in report["findings"] + report["errors"]:
                assert base + each["link"].replace("&", "&amp;") in page
                assert client.get(base + each["link"].partition("#")[0]).status_code == 200


@pytest.mark.parametrize(
    ("log", "column", "pattern"),
    [
        ("computing/skew.join", "ID", r"Task (\d+) took"),
        ("tuning/straggler.slow-call", "ID", r"Task (\d+) took"),
        ("tuning/bad-host.slow", "Executor ID", r"on executor (\d+)"),
        ("tuning/retries.flaky-service", "Status", r"task attempts (failed)"),
    ],
)
def test_a_findings_link_shows_the_tasks_that_it_speaks_of(command, tmp_path, log, column, pattern):
    report = json.loads(command(LOGS / f"{log}.planted.zstd", "--json").stdout)
    finding = report["findings"][0]
    with serving(tmp_path / "snapshots") as client:
        shown = client.get(f"/history/{report['app_id']}{finding['link'].partition('#')[0]}&export=task").text
    named = re.search(pattern, f"{finding['title']} {finding['evidence']}")[1]
    assert {task[column].lower() for task in csv.DictReader(shown.lstrip("\ufeff").splitlines())} == {named}


def test_links_are_whole_urls_once_the_server_is_named(command):
    address = ("--server-url", "https://history.example.com/spark/")
    report = json.loads(command(SKEWED, "--json", *address).stdout)
    [link] = [finding["link"] for finding in report["findings"]]
    assert link.startswith(f"https://history.example.com/spark/history/{report['app_id']}/stages/stage/?id=1&")
    assert f"Page      {link}\n" in command(SKEWED, *address).stdout
    assert command(SKEWED, "--server-url", "history.example.com").exit_code == 2


def test_a_run_without_findings_shows_its_longest_stages(command, tmp_path):
    log = LOGS / "computing/none.etl.healthy.zstd"
    report = json.loads(command(log, "--json").stdout)
    with serving(tmp_path / "snapshots") as client:
        stages = client.get(f"/api/v1/applications/{report['app_id']}/stages?status=complete").json()
        page = client.get(f"/history/{report['app_id']}/diagnosis/").text
    longest = max(stages, key=lambda stage: stage["executorRunTime"])["stageId"]
    assert (len(report["top_stages"]), report["top_stages"][0]["stage"]) == (3, longest)
    assert f"Stage {longest}: " in page
    assert f"Stage {longest}, " in command(log).stdout
    assert json.loads(command(SKEWED, "--json").stdout)["top_stages"] == []


def test_a_cause_gives_the_users_line(command):
    printed = command(LOGS / "held_out/python-exception.udf.failed.zstd").stdout
    assert re.search(r"^Code:  \S+/held_out.py:142, in price$", printed, re.MULTILINE)
