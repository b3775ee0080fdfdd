"""The fleet report."""

import shutil
import time

import pytest

from testing.fixtures import fixture_log
from testing.logs import events as e
from testing.support import serving, write_events
from tests.auth.support import bearer, served
from tests.insight.compare.timed import store, timed_log
from uimeta.eventlog import open_log
from uimeta.fleet.report import fleet_report
from uimeta.repository import Repository
from uimeta.repository.outcomes import user_report
from uimeta.settings import Settings
from uimeta.text import DAY_MS

API = "/api/uimeta/v1/fleet"


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    logs = []
    for day in range(4):
        slower = [[9000 if day == 3 else 3000] * 4]
        logs += [
            timed_log(root, f"load-{day}", slower, name=f"load 2026-03-0{day}", day=7 * day),
            timed_log(root, f"idle-{day}", [[600_000] * 2], name=f"idle-{2020 + day}", day=21, slots=20, user="ann"),
            timed_log(
                root,
                f"broken-{day}",
                name="<b>import</b>",
                day=21,
                error=f"Cannot open /in/{day}.csv after {day} tries",
            ),
        ]
    store(root / "s", *logs)
    return root / "s"


def test_it_names_waste_regressions_and_recurring_errors(snapshots):
    with serving(snapshots) as client:
        report, page = client.get(API).json(), client.get("/fleet/").text
        assert client.get(f"{API}?days=30").json()["attempts"] == 12
        assert client.get(f"{API}?days=0").status_code == client.get("/fleet/?days=x").status_code == 400
    assert (report["attempts"], report["failed_attempts"], report["uncounted"]) == (9, 4, 0)
    wasteful = report["wasteful_jobs"][0]
    assert (wasteful["job"], wasteful["runs"]) == ("idle-*", 4)
    assert 0.5 < wasteful["saving_core_hours"] / wasteful["core_hours"] <= 1
    assert [(each["app_id"], each["seconds"], each["usual_seconds"]) for each in report["regressions"]] == [
        ("load-3", 20, 8)
    ]
    assert [(each["attempts"], each["failed_attempts"], each["jobs"]) for each in report["recurring_errors"]] == [
        (4, 4, 1)
    ]
    assert report["bad_hosts"] == []
    assert "/history/load-3/compare/" in page
    assert "Cannot open /in/" in page


def test_a_host_whose_tasks_keep_failing_stands_out(tmp_path):
    for number in range(3):
        events = [e.app_start(f"app-{number}")]
        for host in ("good", "bad"):
            events.append(e.executor_added(host) | {"Executor Info": {"Host": host, "Total Cores": 1, "Log Urls": {}}})
        events += [e.job_start(0), e.submitted(0), *e.task(0, "UnknownReason", executor_id="bad")]
        events += [*e.task(1, executor_id="good"), *e.task(2, index=0, executor_id="good")]
        store(
            tmp_path / "s",
            write_events(tmp_path / f"app-{number}", [*events, e.completed(0), e.job_end(0), e.app_end()]),
        )
    with serving(tmp_path / "s") as client:
        [host] = client.get(API).json()["bad_hosts"]
        assert ">bad</a>" in client.get("/fleet/").text
    assert (host["host"], host["attempts"], host["failed_tasks"]) == ("bad", 3, 3)


def test_it_counts_only_what_the_user_may_see(snapshots):
    with served("--snapshots", snapshots, "--acls") as client:
        of_etl, of_ann, of_eve = (client.get(API, headers=bearer(user=user)).json() for user in ("etl", "ann", "eve"))
        page = client.get("/fleet/", headers=bearer(user="ann")).text
    assert [each["attempts"] for each in (of_etl, of_ann, of_eve)] == [5, 4, 0]
    assert "idle" not in str(of_etl["wasteful_jobs"])
    assert of_ann["regressions"] == of_ann["recurring_errors"] == of_eve["wasteful_jobs"] == []
    assert "idle-*" in page
    assert "Cannot open" not in page


def test_a_server_that_sees_runs_come_and_change_reports_what_a_new_one_does(snapshots, tmp_path, monkeypatch):
    monkeypatch.setattr("uimeta.fleet.run_table._MAX_CHUNKS", 2)
    repository = Repository(Settings(snapshots=str(shutil.copytree(snapshots, tmp_path / "s"))))
    for number in range(6):
        fleet_report(repository.reader.fleet())
        log = timed_log(tmp_path, f"late-{number}", [[1000 * (number + 1)]], day=21, error=f"Late {number % 2 * 'r'}")
        repository.convert(open_log(str(log)))
        repository.report_outcome(f"idle-{number % 4}", user_report("failed", f"Stopped {'abcdef'[number]}"))
    warm, cold = (fleet_report(own.reader.fleet()) for own in (repository, Repository(repository.settings)))
    assert (warm.attempts, warm.failed_attempts, warm.core_hours) == (15, 14, pytest.approx(cold.core_hours))
    counted = [sorted((error.attempts, error.jobs) for error in report.recurring_errors) for report in (warm, cold)]
    assert counted[0] == counted[1] != []


def test_an_empty_store_and_real_logs_have_a_page(tmp_path):
    with serving(tmp_path) as client:
        assert "No application has been found yet" in client.get("/fleet/").text
    store(tmp_path, fixture_log("failures-4.3"), fixture_log("failures-3.5"))
    with serving(tmp_path) as client:
        assert client.get(API).json()["recurring_errors"]


def test_a_run_that_is_dated_in_the_future_does_not_move_the_period(tmp_path):
    now_ms = time.time_ns() // 1_000_000
    for app_id, start_ms in [("a", now_ms - 2 * DAY_MS), ("b", now_ms - DAY_MS), ("ahead", now_ms + 400 * DAY_MS)]:
        events = [e.app_start(app_id, time=start_ms), e.app_end() | {"Timestamp": start_ms + 1000}]
        store(tmp_path / "s", write_events(tmp_path / app_id, events))
    with serving(tmp_path / "s") as client:
        report = client.get(API).json()
    assert (report["attempts"], report["to_ms"]) == (3, now_ms - DAY_MS)


@pytest.mark.parametrize(("days", "span"), [(90, "by day"), (365, "for each 4 days")])
def test_a_charts_title_says_how_many_days_a_bar_sums(snapshots, days, span):
    with serving(snapshots) as client:
        page = client.get(f"/fleet/?days={days}").text
    assert f">Core-hours {span}<" in page
    assert f">Failed runs {span}<" in page
