import os
import re
import shutil
import time

import pytest

from testing.support import converted, serving
from tests.retention.support import DAY_MS, DELETE_LOGS, application, files_under, uimeta
from uimeta.snapshot.container import TOMBSTONE


def days_ago(days):
    return int(time.time() * 1000) - days * DAY_MS


def removed(actions):
    return sorted(action["target"] for action in actions if action["step"] == "remove snapshot")


def test_without_yes_nothing_changes_and_only_copies_are_marked(site):
    site.add("has-log")
    site.add("lost-log").unlink()
    site.add("cut-log").write_bytes(b"")
    before = files_under(site.root)
    lines = uimeta("prune", "--snapshots", site.snapshots, "--older-than", "30d").stdout.splitlines()
    marks = {line.partition(":")[0] for line in lines if line.startswith("would")}
    assert marks == {
        "would remove snapshot has-log",
        "would keep lost-log [ONLY COPY]",
        "would keep cut-log [ONLY COPY]",
    }
    assert "only copies kept: 2" in lines[-2]
    assert files_under(site.root) == before


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (("--older-than", "15d"), ["a20", "yarn/1", "yarn/2"]),
        (("--keep", 1), ["a10", "a20", "yarn/1", "yarn/2"]),
        (("--id", "yarn/2", "--id", "a1"), ["a1", "yarn/2"]),
        (("--id", "yarn"), ["yarn/1", "yarn/2"]),
        ((), []),
    ],
)
def test_snapshots_are_chosen_by_age_count_or_id(site, rule, expected):
    for days in (1, 10, 20):
        site.add(f"a{days}", days_ago(days))
    for attempt in "12":
        site.add("yarn", days_ago(30), attempt, name=f"yarn_{attempt}")
    site.add("running", end_ms=None, name="running.inprogress")
    logs = files_under(site.logs)
    assert removed(site.prune(*rule, "--yes")) == expected
    assert len(site.listed()) == 6 - len(expected)
    assert files_under(site.logs) == logs


def test_a_removed_snapshot_stays_removed_until_it_is_restored(site):
    site.add("gone")
    site.add("stays")
    site.prune("--id", "gone", "--yes")
    assert sorted(map(len, files_under(site.snapshots / "apps/gone").values())) == [0, 21]
    assert {row["status"] for row in site.run("convert")["logs"]} == {"skipped", "up to date"}
    uimeta("catalog", "rebuild", "--snapshots", site.snapshots)
    with serving(site.snapshots, site.logs) as client:
        assert client.get("/api/v1/applications/gone/jobs").status_code == 404
    assert site.listed() == ["stays"]

    assert sorted(row["status"] for row in site.run("convert", "--restore")["logs"]) == ["converted", "up to date"]
    site.prune("--yes")
    assert site.listed() == ["gone", "stays"]
    assert site.verdicts() == {"gone": "verified", "stays": "verified"}


def test_a_removed_attempts_fleet_rows_are_erased(site):
    site.add("app")
    assert files_under(site.snapshots / "fleet")
    site.prune("--id", "app", "--yes")
    assert files_under(site.snapshots / "fleet") == {}


def test_a_log_that_is_still_growing_keeps_its_silent_snapshot(site):
    log = site.logs / "app.inprogress"
    log.write_bytes(re.sub(rb"\b179([0-9]{10})\b", rb"159\1", b"".join(application("app", None))))
    os.utime(log, (1, 1))
    site.convert(log)
    assert removed(site.prune("--older-than", "1d")) == ["app"]
    log.touch()
    assert removed(site.prune("--older-than", "1d")) == []


def test_snapshots_that_the_catalog_lacks_are_pruned_or_listed_again(site):
    site.add("old")
    site.add("new", days_ago(0))
    shutil.rmtree(site.snapshots / "catalog")
    assert removed(site.prune("--older-than", "1d", "--yes")) == ["old"]
    assert "lists 1 attempts" in uimeta("catalog", "rebuild", "--snapshots", site.snapshots).stdout
    assert site.listed() == ["new"]


def test_an_id_cannot_forge_a_line_of_the_plan(site):
    site.add("app\nNothing to prune\x1b[2J", name="app")
    plan = uimeta("prune", "--snapshots", site.snapshots, "--keep", 0).stdout
    assert plan.startswith("would remove snapshot app Nothing to prune [2J\n")


def test_an_unknown_id_stops_everything(site):
    site.add("app")
    result = uimeta("prune", "--snapshots", site.snapshots, "--id", "app", "--id", "tpyo", "--yes", status=1)
    assert "no snapshot of tpyo" in result.stderr
    assert site.listed() == ["app"]


def test_superseded_objects_go_after_the_grace_period_unless_the_head_is_damaged(site):
    for name in ("sound", "damaged"):
        log = site.add(name)
        log.touch()
        converted(log, site.snapshots)
    head = min(site.snapshots.glob("apps/damaged/*/*"))
    head.write_bytes(b"UI_S!" + head.read_bytes()[5:])
    site.prune("--yes")
    assert len(files_under(site.snapshots / "apps")) == 4
    for path in site.snapshots.glob("apps/*/*/*"):
        os.utime(path, (1, 1))
    site.prune("--yes")
    assert [len(files_under(site.snapshots / "apps" / name)) for name in ("sound", "damaged")] == [1, 2]


def test_another_tenants_snapshots_are_untouched(site):
    site.add("app")
    assert site.prune("--tenant", "other", "--keep", 0, "--yes") == []
    assert site.listed() == ["app"]


@pytest.mark.parametrize("age", ["30", "6m", "1.5d", "-1d", ""])
def test_an_ambiguous_age_is_refused(site, age):
    assert "such as 30d" in uimeta("prune", "--snapshots", site.snapshots, "--older-than", age, status=2).stderr


@pytest.mark.parametrize(
    "setting",
    [
        *("yes = true", "keep = 0", 'older-than = "1d"', 'delete-logs-older-than = "1d"', 'id = ["app"]'),
        *("even-if-only-copy = true", 'delete-events-older-than = "1d"'),
    ],
)
def test_a_configuration_file_cannot_ask_for_a_deletion(site, setting):
    (config := site.root / "uimeta.toml").write_text(setting)
    result = uimeta("prune", site.logs, "--snapshots", site.snapshots, "--config", config, status=2)
    assert "only from the command line" in result.stderr


@pytest.mark.parametrize(("app_id", "attempt_id"), [("a" * 200, None), ("app", "A" * 60)], ids=["app", "attempt"])
def test_a_run_whose_ids_are_hashed_in_the_store_is_removed_whole_and_its_log_can_be_archived(site, app_id, attempt_id):
    log = site.add(app_id, attempt_id=attempt_id, name="log")
    uimeta("convert", log, "--snapshots", site.snapshots, "--keep-events")
    site.prune("--older-than", "1d", "--yes")
    left = [path for path in (site.snapshots / "apps").rglob("*") if path.suffix in (".uis", ".uie")]
    assert [path.read_bytes() for path in left] == [TOMBSTONE]
    site.prune(*DELETE_LOGS, "--archive-to", site.archive, "--yes")
    assert (log.exists(), len(list(site.archive.iterdir()))) == (False, 1)
