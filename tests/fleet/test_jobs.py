"""A job across its runs, and the jobs that use a table or a setting."""

from importlib import import_module

import pytest

import uimeta
from testing.crawl import Document
from testing.fixtures import fixture_app_id, fixture_log
from testing.logs import events as e
from testing.support import serving, write_events
from tests.insight.compare.timed import store, timed_log
from uimeta.cache.history import PROPERTY, History
from uimeta.cache.recall import latest_histories
from uimeta.eventlog import open_log
from uimeta.fleet import parts
from uimeta.fleet.files import FleetFiles
from uimeta.fleet.rows import rows_of
from uimeta.repository import Repository
from uimeta.settings import Settings
from uimeta.storage import open_store
from uimeta.text import DAY_MS

API = "/api/uimeta/v1/fleet"
KEYS = ("spark.dag", "spark.task")


def test_a_job_has_its_runs_its_findings_and_what_changed_when(tmp_path):
    for day in range(8):
        conf = {"spark.sql.shuffle.partitions": "8" if day < 4 else "2000", "spark.driver.port": str(4000 + day)}
        stages, error = [[600_000 if day < 4 else 1_200_000] * 2], "No such file" if day == 6 else None
        name, conf["spark.pod"] = f"orders 2026-03-0{day + 1}", "qwertyui"[day] * 9
        store(
            tmp_path / "s",
            timed_log(tmp_path, f"run-{day}", stages, name=name, day=day, slots=20, conf=conf, error=error),
        )
    store(tmp_path / "s", timed_log(tmp_path, "other", name="orders 2026-03-01", user="ann"))
    with serving(tmp_path / "s") as client:
        [url] = [url for url in Document(client.get("/history/run-2/overview/").text).urls if "/fleet/job/" in url]
        page, job = Document(client.get(url).text), client.get(url.replace("/fleet/job/", f"{API}/job")).json()
        assert client.get("/fleet/job/").status_code == 400
    assert [run["app_id"] for run in job["runs"]] == [f"run-{day}" for day in range(7, -1, -1)]
    assert job["core_hours"] == pytest.approx(sum(run["core_hours"] for run in job["runs"]))
    assert (job["findings"][0]["runs"], job["findings"][0]["app_id"]) == (8, "run-7")
    assert [(change["app_id"], change["text"]) for change in job["changes"]] == [
        ("run-7", "It recovered from a failure."),
        ("run-6", "It failed after a good run."),
        ("run-4", "spark.sql.shuffle.partitions went from 8 to 2000."),
        ("run-4", "Its duration went from a usual 10.0 min to 20.0 min."),
    ]
    assert (len(page.column("change", "Change")), page.column("error", "Error")) == (4, ["No such file"])


@pytest.mark.parametrize("compacted", [False, True])
def test_job_keys_say_which_runs_are_one_job_also_for_runs_stored_without_them(tmp_path, compacted):
    settings = Settings(snapshots=str(tmp_path / "s"), job_keys=KEYS)
    runs = [
        ("load", "arrow-spark"),
        ("clean", "arrow-spark"),
        ("load", "renamed"),
        ("clean", "x"),
        ("load", "arrow-spark"),
    ]
    for day, (task, name) in enumerate(runs):
        log = timed_log(tmp_path, f"run-{day}", name=name, day=day, conf={"spark.dag": "orders", "spark.task": task})
        Repository(settings if day > 1 else Settings(snapshots=settings.snapshots)).convert(open_log(str(log)))
    if compacted:
        Repository(settings).catalog.compact()
    where = {"snapshots": settings.snapshots, "job_keys": KEYS}
    assert {run.app_id for run in uimeta.compare("run-4", **where).candidates} == {"run-0", "run-2"}
    jobs = uimeta.query("SELECT job FROM applications ORDER BY app_start", **where)["job"].to_pylist()
    assert jobs == [f"orders / {task}" for task, _ in runs]
    with serving(settings.snapshots, job_keys=KEYS) as client:
        groups = client.get(API).json()["groups"]
    assert [(group["name"], group["runs"]) for group in groups] == [("orders / load", 3), ("orders / clean", 2)]


@pytest.mark.parametrize("job_keys", [(), KEYS])
def test_the_cache_controller_finds_the_history_of_its_own_job(tmp_path, job_keys):
    repository = Repository(Settings(snapshots=str(tmp_path / "s"), job_keys=job_keys))
    for day, task in enumerate(["load", "clean"]):
        job = e.job_start(0) | {"Properties": {PROPERTY: History([task], {}).to_json()}}
        start = e.app_start(task, time=e.T0 + day * DAY_MS, name=f"etl 2026-03-0{day + 1}") | {"User": "etl"}
        repository.convert(
            open_log(str(write_events(tmp_path / task, [e.environment({"spark.task": task}), start, job])))
        )
    repository.catalog.compact()
    [history] = latest_histories(repository.settings, "etl 2026-03-09", "etl", {"spark.task": "load"})
    assert history.actions == ["load" if job_keys else "clean"]
    assert latest_histories(repository.settings, "other", "etl", {}) == []


@pytest.fixture(scope="module", params=["sql-3.5", "sql-4.3"])
def sql_run(request, tmp_path_factory):
    store(snapshots := tmp_path_factory.mktemp("sql"), fixture_log(request.param))
    return snapshots, fixture_app_id(request.param)


def test_a_table_is_found_with_its_writer_and_its_readers(sql_run):
    snapshots, app_id = sql_run
    sql = "SELECT direction, rows, files, partitions FROM datasets WHERE name = 'default.orders' ORDER BY 1"
    read, written = uimeta.query(sql, snapshots=snapshots).to_pylist()
    assert (read["direction"], list(written.values())) == ("read", ["write", 30_000, 12, 3])
    with serving(snapshots) as client:
        uses = client.get(f"{API}/datasets", params={"name": "ORDERS"}).json()
        assert "default.orders" in Document(client.get("/fleet/datasets/").text).column("dataset", "Table or path")
        page = Document(client.get("/fleet/datasets/", params={"name": "spark_catalog.default.orders"}).text)
    assert sorted((use["direction"], use["app_id"], use["runs"]) for use in uses) == [
        ("read", app_id, 1),
        ("write", app_id, 1),
    ]
    assert sorted(page.column("use", "Direction")) == ["Read", "Write"]


def test_a_table_is_also_used_through_its_path(tmp_path):
    store(tmp_path, fixture_log("sql-4.3"))
    uses = {"shop.orders": "s3://a/o", "s3://a/o": "s3://a/o", "old.sales": "s3://a/o", "shop.orders_eu": "s3://a/e"}
    uses |= {"cut.first": "s3://long...", "cut.second": "s3://long...", "no.path": None}
    rows, files = (
        rows_of(uimeta.open(fixture_app_id("sql-4.3"), snapshots=tmp_path).app),
        FleetFiles(open_store(tmp_path), None),
    )
    rows.columns |= {
        name: values[:1] * len(uses) for name, values in rows.columns.items() if name.startswith("datasets:")
    }
    rows.columns |= {"datasets:name": list(uses), "datasets:path": list(uses.values())}
    files.delete(files.listed())
    parts.write(files, parts.to_table([rows]), None)

    def found(name):
        return {use["name"] for use in client.get(f"{API}/datasets", params={"name": name}).json()}

    with serving(tmp_path) as client:
        assert found("shop.orders") == found("s3://a/o") == {"shop.orders", "s3://a/o", "old.sales"}
        assert found("s3://a/e") == {"shop.orders_eu"}
        assert found("orders") == found("shop.orders") | {"shop.orders_eu"}
        assert (found("cut.first"), found("no.path"), found("absent")) == ({"cut.first"}, {"no.path"}, set())
        # These settings now come from Parquet, and not from the journal.
        assert [use["key"] for use in client.get(f"{API}/settings?key=spark.master").json()] == ["spark.master"]
        assert client.get(f"{API}/settings?key=absent").json() == []


def test_a_setting_is_found_also_where_the_program_set_it(sql_run):
    with serving(sql_run[0]) as client:
        [master] = client.get(f"{API}/settings", params={"key": "spark.master"}).json()
        in_session = [use for use in client.get(f"{API}/settings?key=spark.sql.").json() if use["query_id"] is not None]
        assert "set by the program" in client.get("/fleet/settings/", params={"key": in_session[0]["key"]}).text
    assert (master["value"][:5], master["query_id"]) == ("local", None)


def test_many_queries_give_the_operators_that_few_do(sql_run, monkeypatch):
    snapshots, app_id = sql_run
    one_by_one = uimeta.open(app_id, snapshots=snapshots).operators
    monkeypatch.setattr(import_module("uimeta.views.plans.operators"), "_MAX_CACHED_PLANS", 0)
    assert len(one_by_one) and uimeta.open(app_id, snapshots=snapshots).operators == one_by_one


def test_operators_and_stages_name_their_query_as_sparks_api_does(sql_run):
    snapshots, app_id = sql_run
    with serving(snapshots) as client:
        queries = client.get(f"/api/v1/applications/{app_id}/sql?length=100").json()
    app = uimeta.open(app_id, snapshots=snapshots)
    named = sorted((row["query_id"], row["name"]) for row in app.operators.to_pylist())
    assert named == sorted(
        (query["id"], node["nodeName"].strip() or "(unnamed)") for query in queries for node in query["nodes"]
    )
    query_of_job = {job["job_id"]: job["query_id"] for job in app.jobs.to_pylist()}
    assert app.stages["query_id"].to_pylist() == [query_of_job[job] for job in app.stages["job_id"].to_pylist()]


@pytest.mark.parametrize("rows_at_once", [1, 1000])
def test_the_runs_of_a_job_that_set_a_key_are_counted_together_and_the_latest_is_named(
    tmp_path, monkeypatch, rows_at_once
):
    monkeypatch.setattr("uimeta.fleet.usage._ROWS_AT_ONCE", rows_at_once)
    for day, value in ((2, "a"), (4, "a"), (3, "b"), (1, "a")):
        store(tmp_path / "s", timed_log(tmp_path, f"day-{day}", day=day, conf={"spark.x": value, "spark.x.y": "c"}))
    with serving(tmp_path / "s") as client:
        exact, partly = (client.get(f"{API}/settings", params={"key": key}).json() for key in ("spark.x", "ark.x"))
    assert [(use["value"], use["runs"], use["app_id"]) for use in exact] == [("a", 3, "day-4"), ("b", 1, "day-3")]
    assert [(use["key"], use["runs"]) for use in partly] == [("spark.x.y", 4), ("spark.x", 3), ("spark.x", 1)]


def test_a_run_is_found_by_the_outcome_that_its_row_shows(sql_run):
    with serving(sql_run[0]) as client:
        [shown] = Document(client.get("/fleet/runs/").text).column("run", "Outcome")
        assert shown == "Ended" and Document(client.get("/fleet/runs/?run.search=ended").text).column("run", "Outcome")
        assert "No row matches" in client.get("/fleet/runs/?run.search=unknown").text
