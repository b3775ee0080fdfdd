"""`uimeta query`, and the life of the fleet's stored rows."""

import json
import os
import random
import shutil
import sys

import pyarrow.parquet as pq
import pytest

import uimeta
from testing.fixtures import fixture_app_id, fixture_log
from testing.logs import events as e
from testing.support import ROOT, serving, write_events
from tests.auth.support import uimeta as run
from tests.insight.compare.timed import store, timed_log
from uimeta.errors import UimetaError
from uimeta.eventlog import open_log
from uimeta.fleet.report import fleet_report
from uimeta.fleet.tables import TABLES, reference
from uimeta.ingest.tail import Tail
from uimeta.repository import Repository
from uimeta.settings import Settings

REAL = ("sql-4.3", "failures-3.5", "killed-driver-4.3")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("fleet")
    # In a new clone the log is new too, and its application would count as running.
    killed = shutil.copytree(log := fixture_log("killed-driver-4.3"), root / log.name)
    for path in killed.iterdir():
        os.utime(path, (0, 1_700_000_000))
    store(root / "s", *map(fixture_log, REAL[:2]), killed, timed_log(root, "timed", name="needle-9 job"))
    return root / "s"


@pytest.fixture
def snapshots(original, tmp_path):
    return shutil.copytree(original, tmp_path / "s")


def rows(sql, snapshots, **where):
    return [tuple(row.values()) for row in uimeta.query(sql, snapshots=snapshots, **where).to_pylist()]


def stored_files(snapshots):
    return [path for path in (snapshots / "fleet").rglob("*") if path.is_file()]


def damage_snapshots(snapshots, but=None):
    for path in (snapshots / "apps").rglob("*.uis"):
        if but not in path.parts:
            path.write_bytes(b"damaged")


@pytest.mark.parametrize("name", TABLES)
def test_sql_and_an_opened_application_give_the_same_table(original, name):
    app_id = fixture_app_id("sql-4.3" if name in ("queries", "operators", "datasets") else "failures-3.5")
    opened = uimeta.open(app_id, snapshots=original).table(name)
    assert len(opened) or name == "findings"
    assert uimeta.query(f"FROM {name} WHERE app_id = '{app_id}'", snapshots=original).equals(opened)


def test_the_tables_agree_with_sparks_api(original):
    app_id = fixture_app_id("sql-4.3")
    with serving(original) as client:
        stages = client.get(f"/api/v1/applications/{app_id}/stages?status=complete").json()
    expected = sorted((each["stageId"], each["executorRunTime"], each["shuffleReadBytes"]) for each in stages)
    for table in ("stages", "tasks"):
        sql = f"""SELECT stage_id, sum(run_ms), sum(shuffle_read_bytes) FROM {table}
            WHERE app_id = '{app_id}' AND stage_id IN {[each[0] for each in expected]} GROUP BY 1 ORDER BY 1"""
        assert rows(sql, original) == expected


def test_stage_level_queries_read_no_snapshot(snapshots, caplog):
    damage_snapshots(snapshots)
    sql = "SELECT count(*) FROM stages JOIN applications USING (app_id, attempt_id) WHERE job = 'needle-9 job'"
    assert rows(sql, snapshots) == [(1,)]
    # The killed driver's log has no end, so its rows were not written with it.
    assert not [message for message in caplog.messages if fixture_app_id("killed-driver-4.3") not in message]


@pytest.mark.parametrize(
    "condition",
    [
        "app_id = 'timed'",
        "app_id IN ('timed', 'absent') AND duration_ms > 0",
        "app_name = 'needle-9 job' AND stage_id = 0",
        "app_start < '2024-01-01' AND host IS NOT NULL",
    ],
)
def test_only_the_snapshots_that_a_condition_allows_are_read(snapshots, caplog, condition):
    damage_snapshots(snapshots, but="timed")
    assert rows(f"SELECT count(*), sum(duration_ms) FROM tasks WHERE {condition}", snapshots) == [(4, 4000)]
    assert not caplog.messages


def test_a_partition_that_the_log_does_not_give_is_null(snapshots):
    sql = "SELECT app_id = 'timed', min(partition_id), bool_or(partition_id IS NULL) FROM tasks GROUP BY 1 ORDER BY 1"
    assert rows(sql, snapshots) == [(False, 0, False), (True, None, True)]


def test_a_damaged_snapshot_is_left_out_with_a_warning(snapshots, caplog):
    damage_snapshots(snapshots, but="timed")
    assert rows("SELECT count(*) FROM tasks", snapshots) == [(4,)]
    assert len(caplog.messages) == len(REAL)


@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_lost_or_damaged_rows_are_made_again_from_the_snapshots(snapshots, harm):
    sql = "FROM stages WHERE app_id = 'timed' OR run_ms > 0 ORDER BY ALL"
    before = rows(sql, snapshots)
    for _ in ("journal", "parts"):
        for path in stored_files(snapshots):
            harm(path)
        assert rows(sql, snapshots) == before
    for path in stored_files(snapshots):
        harm(path)
    assert run("catalog", "rebuild", "--snapshots", snapshots).exit_code == 0
    damage_snapshots(snapshots)
    assert rows(sql, snapshots) == before


def test_a_pruned_attempt_vanishes_and_its_rows_are_erased(snapshots):
    run("catalog", "rebuild", "--snapshots", snapshots)
    assert run("prune", "--id", "timed", "--yes", "--snapshots", snapshots).exit_code == 0
    names = [
        name
        for path in stored_files(snapshots)
        for each in pq.read_table(path)["stages:name"].to_pylist()
        for name in each
    ]
    assert names
    assert "count" not in names
    assert rows("SELECT count(*) FROM stages WHERE app_id = 'timed'", snapshots) == [(0,)]


def test_a_query_deletes_nothing_even_without_a_catalog(snapshots):
    before = stored_files(snapshots)
    shutil.rmtree(snapshots / "catalog")
    assert rows("SELECT count(*) FROM stages", snapshots) == [(0,)]
    assert stored_files(snapshots) == before != []


def test_opening_a_log_brings_back_its_lost_catalog_row(tmp_path):
    store(tmp_path / "s", log := timed_log(tmp_path, "lost"))
    shutil.rmtree(tmp_path / "s" / "catalog")
    uimeta.diagnose(log, snapshots=tmp_path / "s")
    assert rows("SELECT app_id FROM applications", tmp_path / "s") == [("lost",)]


def test_many_conversions_leave_few_files_and_each_row_once(tmp_path):
    store(tmp_path / "s", *(timed_log(tmp_path, f"app-{number}", [[10]]) for number in range(70)))
    assert len(stored_files(tmp_path / "s")) < 50
    for path in stored_files(tmp_path / "s"):
        # As a merge leaves them when it dies between writing and deleting.
        shutil.copy(path, path.with_name(f"0{path.name}"))
    damage_snapshots(tmp_path / "s")
    assert rows("SELECT count(*), count(DISTINCT app_id) FROM stages", tmp_path / "s") == [(70, 70)]


def test_a_large_file_is_read_by_ranges(tmp_path):
    rng = random.Random(1)
    names = [rng.randbytes(400).hex() for _ in range(600)]
    stages = [e.stage_info(number, **{"Stage Name": name}) for number, name in enumerate(names)]
    store(tmp_path / "s", write_events(tmp_path / "wide", [e.app_start("wide"), e.job_start(0, stages), e.app_end()]))
    run("catalog", "rebuild", "--snapshots", tmp_path / "s")
    [part] = stored_files(tmp_path / "s")
    assert part.stat().st_size > 200_000
    damage_snapshots(tmp_path / "s")
    assert rows("SELECT stage_id, name FROM stages ORDER BY 1", tmp_path / "s") == list(enumerate(names))


def test_the_command_writes_rows_and_a_running_application_is_current(tmp_path):
    events = [e.app_start("grows"), e.job_start(0), e.submitted(0)]
    log, snapshots = write_events(tmp_path / "logs/grows.inprogress", events), tmp_path / "s"
    store(snapshots, log)
    assert rows("SELECT status FROM stages", snapshots) == [("ACTIVE",)]
    assert not stored_files(snapshots)
    write_events(log, [*events, e.completed(0), e.job_end(0), e.app_end()]).rename(log.with_suffix(""))
    assert run("convert", log.parent, "--snapshots", snapshots).exit_code == 0
    damage_snapshots(snapshots)
    assert rows("SELECT status FROM stages", snapshots) == [("COMPLETE",)]


def test_a_log_that_is_followed_to_its_end_leaves_its_rows(tmp_path):
    settings = Settings(snapshots=str(tmp_path / "s"))
    tail = Tail(settings, Repository(settings).snapshots)
    tail.advance(open_log(str(timed_log(tmp_path, "followed"))))
    Repository(settings).publish([tail.take_row()], None)
    damage_snapshots(tmp_path / "s")
    assert rows("SELECT app_id, run_ms FROM stages", tmp_path / "s") == [("followed", 4000)]


def test_the_rows_of_a_very_long_run_are_left_to_the_first_query(tmp_path, monkeypatch):
    monkeypatch.setattr("uimeta.model.application._MANY_RECORDS", 3000)
    store(tmp_path / "s", timed_log(tmp_path, "long", [[100]] * 1500))
    settings = Settings(snapshots=str(tmp_path / "s"))
    assert fleet_report(Repository(settings).reader.fleet(timeout_s=5)).uncounted == 1
    assert not stored_files(tmp_path / "s")
    assert rows("SELECT count(*) FROM stages", tmp_path / "s") == [(1500,)]
    assert fleet_report(Repository(settings).reader.fleet(timeout_s=5)).uncounted == 0


def test_newer_redaction_rules_apply_to_stored_rows(tmp_path):
    store(tmp_path / "s", timed_log(tmp_path, "app", name="load vaultpin=4711", error="refused vaultpin=4711"))
    sql = "SELECT app_name, message FROM errors"
    assert str(rows(sql, tmp_path / "s")).count("4711") == 2
    [row] = rows(sql, tmp_path / "s", redact=["vaultpin"])
    assert "4711" not in str(row)


def test_a_tenant_has_only_its_own_rows(snapshots, tmp_path):
    uimeta.open(timed_log(tmp_path, "theirs"), snapshots=snapshots, tenant="ads")
    assert rows("SELECT DISTINCT app_id FROM stages", snapshots, tenant="ads") == [("theirs",)]
    assert ("theirs",) not in rows("SELECT DISTINCT app_id FROM stages", snapshots)


def test_results_come_as_a_table_json_or_parquet(original, tmp_path):
    query = [
        "query",
        "--snapshots",
        original,
        "SELECT app_id, sum(run_ms) AS ms FROM stages WHERE app_id = 'timed' GROUP BY 1",
    ]
    assert run(*query).stdout == "app_id    ms\ntimed   4000\n"
    assert json.loads(run(*query, "--json").stdout) == [{"app_id": "timed", "ms": 4000}]
    run(*query, "--parquet", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == [{"app_id": "timed", "ms": 4000}]


@pytest.mark.parametrize(
    ("sql", "message"), [("SELEC 1", "syntax error"), ("SELECT run FROM stages", "run_ms"), (" ", "there is no SQL")]
)
def test_bad_sql_is_explained_and_leaves_an_earlier_export_alone(original, tmp_path, sql, message):
    (output := tmp_path / "out.parquet").write_text("earlier")
    result = run("query", sql, "--snapshots", original, "--parquet", output)
    assert (result.exit_code, output.read_text()) == (1, "earlier")
    assert message in result.stderr


def test_an_empty_store_has_empty_tables(tmp_path):
    assert [rows(f"SELECT count(*) FROM {name} WHERE app_id > ''", tmp_path) for name in TABLES] == [[(0,)]] * len(
        TABLES
    )


def test_without_duckdb_sql_names_the_extra_and_the_server_works(original, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(UimetaError, match=r"pip install .*duckdb"):
        uimeta.query("SELECT 1", snapshots=original)
    with serving(original) as client:
        assert client.get("/fleet/").is_success


def test_the_docs_list_every_column():
    assert reference() in (ROOT / "docs/query.md").read_text()


def test_the_tasks_of_a_large_application_come_in_pieces_that_add_up(tmp_path, monkeypatch):
    log, snapshots = fixture_log("failures-4.3"), tmp_path / "s"
    whole = uimeta.open(log, snapshots=snapshots).tasks
    monkeypatch.setattr("uimeta.fleet.snapshot_tables._TASKS_PER_PIECE", 7)
    pieces = uimeta.open(log, snapshots=snapshots).tasks
    assert pieces["task_id"].num_chunks > whole["task_id"].num_chunks
    assert pieces == whole
    assert uimeta.query("FROM tasks ORDER BY task_id", snapshots=snapshots).to_pylist() == whole.to_pylist()
