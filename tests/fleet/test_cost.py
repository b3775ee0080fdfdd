"""What runs cost, in SQL and on the fleet's pages, and who is charged for it."""

import csv
import io
import re
import shutil

import pytest

import uimeta
from testing.crawl import Document
from testing.fixtures import fixture_app_id
from testing.growing import wait_until
from testing.logs import events as e
from testing.support import fixture_lines, serving, write_events
from tests.auth.support import uimeta as run
from tests.insight.compare.timed import store, timed_log
from uimeta.text import DAY_MS, HOUR_MS
from uimeta.views.cost import RunCost

API = "/api/uimeta/v1/fleet"
PRICES = {"core_hour_price": 0.1, "gib_hour_price": 0.01}
LOG_START = {"Event": "SparkListenerLogStart", "Spark Version": "3.5.1"}
TEAM = "property.spark.team"


def hour_log(root, app_id, executors=1, day=0, name="load", user="etl", failed=False, **conf):
    """A run of an hour. Each executor has two cores and 4 GiB, and the driver one core and 2 GiB, with overhead."""
    start_ms = e.T0 + day * DAY_MS
    memory = {"executor.memory": "3g", "executor.memoryOverhead": "1g", "driver.memoryOverhead": "1g"}
    spark = {f"spark.{key.replace('_', '.')}": value for key, value in (memory | conf).items()}
    events = [LOG_START, e.environment(spark), e.app_start(app_id, time=start_ms, name=name) | {"User": user}]
    events += [e.executor_added(str(number), 2) | {"Timestamp": start_ms} for number in range(executors)]
    return write_events(root / app_id, [*events, e.app_end(1 if failed else None) | {"Timestamp": start_ms + HOUR_MS}])


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    """It is written without any indexed property, as by a follower that was configured before the server."""
    root = tmp_path_factory.mktemp("cost")
    store(
        root / "s",
        hour_log(root, "old", 1, day=0, team="ads"),
        hour_log(root, "big", 10, day=8, team="ads", yarn_tags="a,b", yarn_queue="etl"),
        hour_log(root, "small", 1, day=9, name="report", user="ann", team="risk", yarn_tags="a", failed=True),
        hour_log(root, "unowned", 2, day=9, name="=adhoc", user="bob"),
    )
    return root / "s"


@pytest.fixture(scope="module")
def client(snapshots):
    with serving(snapshots, indexed_properties=("spark.team",), **PRICES) as client:
        yield client


def exported(client, url):
    return list(csv.DictReader(io.StringIO(client.get(url).text)))


def test_a_run_costs_its_executors_and_its_driver_with_their_overhead(snapshots):
    sql = "SELECT core_hours, memory_gib_hours, cost, tags, properties['spark.team'] FROM applications"
    sql += " WHERE app_id = 'big'"
    [row] = uimeta.query(sql, snapshots=snapshots, index_properties=["spark.team"], **PRICES).to_pylist()
    assert list(row.values()) == [21, 42, pytest.approx(2.52), ["a", "b"], "ads"]
    assert uimeta.query("SELECT cost FROM applications", snapshots=snapshots)["cost"].null_count == 4


def test_default_overhead_off_heap_memory_and_resource_profiles_count(tmp_path):
    conf = {"spark.executor.memory": "10g", "spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "2g"}
    request = {"Resource Name": "memory", "Amount": 20_480, "Discovery Script": "", "Vendor": ""}
    profile = {"Event": "SparkListenerResourceProfileAdded", "Resource Profile Id": 1, "Task Resource Requests": {}}
    large = e.executor_added("large", 1) | {"Timestamp": e.T0 + HOUR_MS // 2}
    large["Executor Info"]["Resource Profile Id"] = 1
    events = [
        e.environment(conf),
        e.app_start(time=e.T0),
        profile | {"Executor Resource Requests": {"memory": request}},
    ]
    events += [e.executor_added("usual", 4) | {"Timestamp": e.T0}, large, e.app_end() | {"Timestamp": e.T0 + HOUR_MS}]
    app = uimeta.open(write_events(tmp_path / "log", events), snapshots=tmp_path / "s").app
    assert RunCost.of(app) == (4 + 0.5 + 1, (10 + 1 + 2) + (20 + 2 + 2) / 2 + 1.375, None)


@pytest.mark.parametrize("runtime", [{}, {"spark.databricks.clusterUsageTags.sparkVersion": "13.3.x-scala2.12"}])
def test_a_given_overhead_counts_in_a_log_that_names_no_version(tmp_path, runtime):
    conf = {"spark.executor.memory": "10g", "spark.executor.memoryOverhead": "6g"}
    events = [e.environment(conf | runtime), e.app_start(time=e.T0), e.executor_added("1", 4) | {"Timestamp": e.T0}]
    events.append(e.app_end() | {"Timestamp": e.T0 + HOUR_MS})
    app = uimeta.open(write_events(tmp_path / "log", events), snapshots=tmp_path / "s").app
    assert RunCost.of(app).memory_gib_hours == 10 + 6 + 1.375


def test_jobs_without_any_finding_are_ranked_by_cost_beside_the_period_before(client):
    report = client.get(API).json()
    assert (report["attempts"], report["core_hours"], report["previous"]["core_hours"]) == (3, 29, 3)
    ranked = [(group["name"], group["core_hours"], group["previous_core_hours"]) for group in report["groups"]]
    assert ranked == [("load", 21, 3), ("=adhoc", 5, 0), ("report", 3, 0)]
    page = Document(client.get("/fleet/").text)
    assert page.column("group", "Cost") == ["2.52 USD", "0.60 USD", "0.36 USD"]
    assert page.column("group", "Change") == ["+600%", "new", "new"]


def test_the_application_list_sorts_by_cost(client):
    page = Document(client.get("/?app.sort=Cost&app.desc=true").text)
    assert page.column("app", "Cost") == ["2.52 USD", "0.60 USD", "0.36 USD", "0.36 USD"]


@pytest.mark.parametrize("group", ["job", "user", "queue", "namespace", TEAM])
def test_totals_equal_the_sums_over_groups_days_and_runs(client, group):
    report = client.get(API, params={"group": group}).json()
    tables = [f"/fleet/?group={group}&export=group", "/fleet/?export=day", "/fleet/runs/?export=run"]
    sums = [sum(float(row["Cost (USD)"]) for row in exported(client, url)) for url in tables]
    sums += [sum(row["cost"] for row in report[name]) for name in ("groups", "days")]
    assert [report["cost"], *sums] == [pytest.approx(3.48)] * 6


@pytest.mark.parametrize(
    ("group", "expected"), [(TEAM, {"ads": 1, "(none)": 1, "risk": 1}), ("tag", {"a": 2, "b": 1, "(none)": 1})]
)
def test_each_figure_leads_to_its_runs(client, group, expected):
    text = client.get("/fleet/", params={"group": group}).text
    page = Document(text)
    title = page.tables["group"][0][0]
    assert dict(zip(page.column("group", title), map(int, page.column("group", "Runs")), strict=True)) == expected
    counts = re.findall(r'<a href="(/fleet/runs/[^"]*)">([0-9]+)</a>', text)
    assert len(counts) > len(expected)
    for url, count in counts:
        assert len(exported(client, f"{url.replace('&amp;', '&')}&export=run")) == int(count), url


def test_a_period_can_be_any_days_and_filters_combine(client):
    def runs(**parameters):
        return [row["ID"] for row in csv.DictReader(io.StringIO(client.get("/fleet/runs/", params=parameters).text))]

    assert runs(export="run", **{"from": "2023-11-14", "to": "2023-11-22"}) == ["big", "old"]
    assert runs(export="run", days=30, **{TEAM: "ads"}, without="queue") == ["old"]
    assert runs(export="run", **{"run.filter": "Core-hours>4", "run.search": "ADHOC"}) == ["unowned"]


@pytest.mark.parametrize(
    "query",
    [
        "group=colour",
        "property.spark.other=1",
        "from=March",
        "from=2026-02-01&to=2026-01-01",
        "from=1990-01-01",
        "days=-1",
    ],
)
def test_a_bad_scope_is_refused(client, query):
    assert [client.get(f"{path}?{query}").status_code for path in (API, "/fleet/", "/fleet/runs/")] == [400] * 3


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--core-hour-price=-1", "price of a core-hour"),
        ("--gib-hour-price=nan", "price of a GiB-hour"),
        ("--core-hour-price=$4", "--core-hour-price"),
        ("--currency=", "currency"),
        ("--job-key=spark.a,spark.b", "once for each"),
    ],
)
def test_a_bad_price_or_key_is_refused_at_the_start(tmp_path, option, message):
    result = run("serve", "--snapshots", tmp_path, option)
    assert result.exit_code and message in result.output


def test_overlapping_findings_are_not_added(tmp_path):
    store(tmp_path / "s", timed_log(tmp_path, "skewed", [[600_000] + [1000] * 19, [600_000] * 2], slots=20))
    savings = uimeta.query("FROM findings", snapshots=tmp_path / "s")["saving_core_hours"].to_pylist()
    with serving(tmp_path / "s") as client:
        report = client.get(API).json()
    assert report["saving_core_hours"] == max(savings) < min(sum(savings), report["core_hours"])


def test_a_report_of_a_failure_reaches_the_errors_and_can_be_corrected(snapshots, tmp_path):
    snapshots = shutil.copytree(snapshots, tmp_path / "s")
    sql = "SELECT app_id, message, pattern FROM errors ORDER BY 1"
    with serving(snapshots) as client:
        assert client.get(API).json()["recurring_errors"] == []
        for number, app_id in enumerate(("big", "unowned")):
            run("outcome", app_id, "--failed", "--message", f"No partition {number}", "--snapshots", snapshots)
        wait_until(lambda: client.get(API).json()["failed_attempts"] == 3, 30)
        assert [(error["attempts"], error["jobs"]) for error in client.get(API).json()["recurring_errors"]] == [(2, 2)]
    assert uimeta.query(sql, snapshots=snapshots)["pattern"].to_pylist() == ["No partition *"] * 2
    assert uimeta.open("big", snapshots=snapshots).table("errors")["message"].to_pylist() == ["No partition 0"]
    uimeta.outcome("big", "succeeded", snapshots=snapshots)
    assert uimeta.query(sql, snapshots=snapshots)["app_id"].to_pylist() == ["unowned"]


@pytest.mark.parametrize("shift_ms", [-640 * DAY_MS, 640 * DAY_MS])
def test_a_stray_start_changes_no_list_and_no_cost(tmp_path, shift_ms):
    true = b"".join(fixture_lines("failures-4.3")).decode()
    stray = re.sub(
        r'(ApplicationStart.*"Timestamp":)(\d+)', lambda found: f"{found[1]}{int(found[2]) + shift_ms}", true
    )
    for name, text in (("true", true), ("stray", stray)):
        (tmp_path / name).write_text(text.replace(fixture_app_id("failures-4.3"), name))
        store(tmp_path / "s", tmp_path / name)
    sql = "SELECT epoch(app_start), duration_ms / 1000, 1000 * core_hours FROM applications"
    one, other = (list(row.values()) for row in uimeta.query(sql, snapshots=tmp_path / "s").to_pylist())
    # Its first job stands in for its start.
    assert one == pytest.approx(other, abs=10)
    with serving(tmp_path / "s") as client:
        assert client.get(API).json()["attempts"] == 2
        listed = Document(client.get("/?startedAfter=2027-01-01&startedBefore=2027-01-03").text)
        assert [started[:16] for started in listed.column("app", "Started")] == ["2027-01-02 10:58"] * 2
        assert len({app["attempts"][0]["startTime"] for app in client.get("/api/v1/applications").json()}) == 2


def test_a_start_of_0_does_not_make_a_run_cost_from_1970_on(tmp_path):
    events = [e.app_start(time=0), e.job_start(0), e.submitted(0), *e.task(0), e.job_end(0), e.app_end()]
    app = uimeta.open(write_events(tmp_path / "log", events), snapshots=tmp_path / "s")
    assert 0 < app.table("applications")["core_hours"][0].as_py() < 0.1
