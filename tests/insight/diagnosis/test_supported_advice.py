"""Advice is given only where the log supports it, and only about what the user can change."""

import pytest

from testing.logs import events as e
from testing.logs.simulation import MIB, Cluster
from testing.support import CORPUS
from tests.insight.compare.make_logs import unpack
from uimeta.insight.caching.advisor import advise
from uimeta.insight.diagnosis import diagnose
from uimeta.insight.sizing import sizing
from uimeta.model.failures import root_cause
from uimeta.repository import Repository
from uimeta.settings import Settings

TRACEBACK = 'x.PythonException: Traceback (most recent call last):\n  File "job.py", line 3, in f\n    check()\n'
FRAME = "\n\tat example.Runner.run(Runner.scala:1)\n"
KILLED = "The executor with id 0 exited with exit code 137(SIGKILL, possible container OOM).\nThe API gave the reason: "
OFF_HEAP = {"spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "6g"}


def stage_infos(events):
    return [info for event in events for info in event.get("Stage Infos", [event.get("Stage Info")]) if info]


def with_stages(events, fields):
    for info in stage_infos(events):
        info |= fields
    return events


def kinds(diagnosis):
    return [finding.kind for finding in diagnosis.findings]


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (f"{TRACEBACK}ValueError: \n  row 7 has no price\n{FRAME}", "ValueError: row 7 has no price"),
        (
            f"{TRACEBACK}Invalid: 1 error for Order\nprice\n  missing\n SQLSTATE: 38000{FRAME}",
            "Invalid: 1 error for Order price missing",
        ),
        (f"x.Wrapper: failed{FRAME}Caused by: x.Bad:\nno such table{FRAME}", "x.Bad: no such table"),
        (
            f"x.Gluten: VeloxUserError\nError Source: USER\nReason: overflow\nRetriable: False{FRAME}",
            "x.Gluten: VeloxUserError. Reason: overflow",
        ),
        (
            f"x.Snowflake: SQL compilation error: error line 1 at position 7\ninvalid identifier 'PRICE'{FRAME}",
            "x.Snowflake: SQL compilation error: error line 1 at position 7 invalid identifier 'PRICE'",
        ),
        (
            f"x.Spark: R unexpectedly exited.\nR worker produced errors: object 'x' not found{FRAME}",
            "x.Spark: R unexpectedly exited. R worker produced errors: object 'x' not found",
        ),
        (f"x.Assertion: No plan for Relation\nProject [a]\n+- Range{FRAME}", "x.Assertion: No plan for Relation"),
        (f"x.Analysis: no column `a`;\n'Project [a]\n+- Range{FRAME}", "x.Analysis: no column `a`;"),
    ],
)
def test_a_message_of_several_lines_keeps_its_reason(error, cause):
    assert root_cause(error) == cause


@pytest.mark.parametrize(
    ("reason", "message", "change"),
    [
        (
            f"{KILLED}Evicted. The node was low on resource: ephemeral-storage.",
            "evicted for lack of disk",
            "local disk",
        ),
        (f"{KILLED}Evicted. The node was low on resource: memory.", "node ran short of memory", "memoryOverhead=3276m"),
        (f"{KILLED}Preempting", "was lost", "nodes that stay"),
        (f"{KILLED}Terminated in response to imminent node shutdown.", "was lost", "nodes that stay"),
        ("Container killed on request. Exit code is 137", "most likely for running out of memory", "memoryOverhead"),
    ],
)
def test_a_stated_reason_wins_over_exit_code_137(diagnosis_of, reason, message, change):
    [error] = diagnosis_of(Cluster(2).stage(8, 5).remove("0", reason).stage(8, 5).end()).errors
    assert message in error.message
    assert change in error.change


def test_an_executor_that_autoscaling_takes_away_is_no_error(diagnosis_of):
    reason = '{"cause":"worker decommissioned because of kill request from HTTP endpoint (triggered by autoscaling)"}'
    assert diagnosis_of(Cluster(2).stage(8, 5).remove("0", reason).stage(8, 5).end()).errors == []


def test_a_serverless_platform_is_given_more_overhead(diagnosis_of):
    cluster = Cluster(2, conf={"spark.master": "custom:emr-serverless"}).stage(8, 5)
    [error] = diagnosis_of(cluster.remove("0", "Unknown executor exit code (137)").stage(8, 5).end()).errors
    assert error.settings == {"spark.executor.memoryOverhead": "3276m"}


def test_executors_that_leave_after_the_work_are_no_errors(diagnosis_of):
    assert diagnosis_of(Cluster(2).stage(8, 5).remove("0", "Command exited with code 143").end()).errors == []


@pytest.mark.parametrize(
    ("error", "conf", "settings"),
    [
        ("x.OutOfMemoryException: Not enough spark off-heap execution memory", OFF_HEAP, {"memory.offHeap.size": "9g"}),
        ("x.SparkOutOfMemoryError: Unable to acquire 8 bytes of memory", OFF_HEAP, {"memory.offHeap.size": "9g"}),
        ("x.SparkOutOfMemoryError: Unable to acquire 8 bytes of memory", {}, {"executor.memory": "24g"}),
        ("java.lang.OutOfMemoryError: Java heap space", OFF_HEAP, {"executor.memory": "24g"}),
        ("java.lang.OutOfMemoryError: Direct buffer memory", {}, {"executor.memoryOverhead": "3276m"}),
        ("java.lang.OutOfMemoryError: Metaspace", {}, {}),
        ("java.lang.OutOfMemoryError: unable to create native thread", {}, {}),
        ("MemoryError", {"spark.executor.pyspark.memory": "2g"}, {"executor.pyspark.memory": "4g"}),
        ("ValueError: bad spot price, exit code 137", {}, {}),
    ],
)
def test_the_memory_that_ran_out_is_the_one_that_is_raised(diagnosis_of, error, conf, settings):
    cluster = Cluster(2, conf=conf).stage(8, 5, lambda task: not task["index"] + task["attempt"] and {"error": error})
    [group] = diagnosis_of(cluster.end()).errors
    assert group.settings == {f"spark.{key}": value for key, value in settings.items()}


@pytest.mark.parametrize(
    ("name", "conf", "expected"),
    [
        ("kyuubi_USER_SPARK_SQL_ann_default", {}, []),
        ("reports", {"spark.yarn.tags": "livy-session-3-abc"}, []),
        ("reports", {"spark.kyuubi.engine.share.level": "USER"}, []),
        ("reports", {"spark.yarn.tags": "livy-batch-3-abc"}, ["driver-gap"]),
        ("reports", {"spark.yarn.tags": "KYUUBI,1", "spark.kyuubi.batch.id": "1"}, ["driver-gap"]),
    ],
)
def test_a_server_may_wait_and_a_program_that_it_submits_may_not(diagnosis_of, name, conf, expected):
    cluster = Cluster(2, conf=conf, name=name).stage(32, 30).wait(3600).stage(32, 30)
    assert kinds(diagnosis_of(cluster.end())) == expected


def test_a_databricks_cluster_is_examined_for_idleness_without_an_end(diagnosis_of):
    cluster = Cluster(2, name="Databricks Shell").stage(32, 30).wait(3600).stage(32, 30)
    [finding] = diagnosis_of(cluster.events).findings
    assert (finding.kind, finding.settings) == ("idle-executors", {})


def test_a_stage_that_did_not_finish_has_no_tiny_tasks(diagnosis_of):
    assert kinds(diagnosis_of(Cluster(2).stage(200, 60).events[:-10])) == []


@pytest.mark.parametrize(
    ("name", "description", "expected"),
    [
        ("count at job.py:1", "Counting", ["tiny-tasks"]),
        ("load at job.py:1", "Listing leaf files and directories for 1000 paths:", []),
        ("collect at Snapshot.scala:1", "Delta: Compute snapshot for version: 7", []),
        ("collect at HoodieSparkEngineContext.java:1", "Parallel listing paths s3://b/t", []),
        # This job merges the schemas in the files' footers.
        ("parquet at job.py:1", "Loading", []),
    ],
)
def test_the_upkeep_of_spark_and_of_table_formats_gets_no_advice(diagnosis_of, name, description, expected):
    cluster = Cluster(2)
    cluster.properties = {"spark.job.description": description}
    events = with_stages(cluster.stage(400, 0.1, lambda _: {"size": 0}).end(), {"Stage Name": name})
    next(event for event in events if event["Event"].endswith("StageSubmitted"))["Properties"] = cluster.properties
    assert kinds(diagnosis_of(events)) == expected


@pytest.mark.parametrize(("method", "expected"), [("json", ["schema-inference"]), ("load", [])])
def test_a_table_format_that_reads_its_metadata_infers_no_schema(diagnosis_of, method, expected):
    details = f"org.apache.spark.sql.DataFrameReader.{method}(DataFrameReader.scala:1)"
    events = with_stages(Cluster(2).stage(16, 60).end(), {"Details": details})
    for event in events:
        event.get("Task Metrics", {})["Input Metrics"] = {"Bytes Read": 64 * MIB, "Records Read": 10**6}
        event.get("Task Metrics", {}).pop("Shuffle Write Metrics", None)
    assert kinds(diagnosis_of(events)) == expected


@pytest.mark.parametrize(
    ("callers", "is_librarys"),
    [
        (["org.apache.spark.ml.recommendation.ALS$.train"], True),
        (["org.apache.hudi.client.SparkRDDWriteClient.upsert"], True),
        (["example.Cleaner.transform", "org.apache.spark.ml.Pipeline.fit"], False),
    ],
)
def test_a_stage_inside_a_library_is_reached_through_its_input(diagnosis_of, callers, is_librarys):
    details = "\n".join(f"{method}(File.scala:1)" for method in ("org.apache.spark.rdd.RDD.count", *callers))
    events = with_stages(Cluster(2).stage(2, 120).end(), {"Details": details})
    [finding] = [finding for finding in diagnosis_of(events).findings if finding.kind == "low-parallelism"]
    assert finding.change.startswith("A library runs this stage.") == is_librarys


def test_stages_that_need_the_same_settings_share_a_finding(diagnosis_of):
    def collecting(task):
        return {"gc_ms": task["ms"] / 2}

    events = Cluster(2).stage(16, 60, collecting).stage(16, 60, collecting).end()
    for info in stage_infos(events):
        info["Stage Name"] = f"count at job.py:{info['Stage ID'] + 1}"
    [finding] = diagnosis_of(events).findings
    assert (finding.kind, sorted(finding.stages)) == ("gc", [0, 1])


def test_idle_executors_with_shuffle_files_are_released_only_by_their_own_timeout(diagnosis_of):
    events = Cluster(2, name="Spark shell").stage(16, 10).wait(1200).stage(16, 10).end()
    for event in events:
        event.get("Task Metrics", {})["Shuffle Write Metrics"] = {"Shuffle Bytes Written": MIB}
    [finding] = diagnosis_of(events).findings
    assert finding.settings["spark.dynamicAllocation.shuffleTracking.timeout"] == "4min"
    assert finding.saving_core_hours == pytest.approx(8 * (1200 - 240) / 3600, rel=0.02)


def test_the_longest_stages_are_given_with_the_time_that_they_took(corpus_app):
    app = corpus_app("join_missing_sql_end.zstd")
    for top in diagnose(app).top_stages:
        assert 1000 * top.seconds >= app.tasks(top.stage, 0)["duration_ms"].max() - 10


@pytest.fixture
def corpus_app(tmp_path):
    if not CORPUS.exists():
        pytest.skip("the corpus is not in ../shared/corpus")
    return lambda name: Repository(Settings(snapshots=str(tmp_path))).open(next(CORPUS.rglob(name)))


@pytest.mark.parametrize(
    ("log", "said", "unsaid"),
    [
        ("application_1472176676028_407508_1", "Its input is even", "uneven"),
        ("attempt_1_eventlog.zstd", "row groups", "gzip"),
        ("app-20161115172038-0000", "dynamicAllocation", "disks"),
    ],
)
def test_advice_fits_what_field_logs_show(corpus_app, log, said, unsaid):
    changes = " ".join(finding.change for finding in diagnose(corpus_app(log)).findings)
    assert said in changes
    assert unsaid not in changes


def test_a_broadcast_that_is_built_while_the_other_side_is_computed_costs_nothing(corpus_app):
    assert kinds(diagnose(corpus_app("attempt_1_eventlog.zstd"))) == ["skew"]


def test_persists_inside_mllib_get_no_findings(corpus_app):
    advice = advise(corpus_app("emr.zip"))
    assert (len(advice.datasets) > 70, advice.findings) == (True, [])


def test_sizing_keeps_to_what_the_tasks_took(corpus_app):
    app = corpus_app("application_1472176676028_407508_1")
    found, task_ms = sizing(app, [1, 6, 25]), app.all_tasks()["duration_ms"]
    assert min(prediction.core_hours for prediction in found.predictions) >= 0.999 * task_ms.sum() / 3_600_000
    assert {round(1000 * step.seconds) for step in found.critical_path} <= set(task_ms.tolist())
    assert "up to 50 executors" in found.summary


def test_retries_tell_failed_tasks_from_recomputed_ones(diagnosis_of):
    failed = [*e.task(0, "UnknownReason"), *e.task(1, "UnknownReason")]
    first = [e.submitted(), *failed, *e.task(2, index=0), *e.task(3, index=1), e.completed()]
    again = [e.submitted(tasks=1, attempt=1), *e.task(4, index=0, attempt=1), e.completed(tasks=1, attempt=1)]
    diagnosis = diagnosis_of(
        [e.app_start(), e.executor_added(), e.job_start(), *first, *again, e.job_end(), e.app_end()]
    )
    [retries] = [finding for finding in diagnosis.findings if finding.kind == "retries"]
    assert retries.evidence.startswith(
        "2 task attempts failed and had to be repeated, and 1 task attempt recomputed lost output, which wasted 300 ms"
    )


def test_work_that_was_done_twice_saves_at_most_half(diagnosis_of, tmp_path):
    unpack("held_out", tmp_path)
    diagnosis = diagnosis_of(tmp_path / "sessions.retries")
    [repeat] = [finding for finding in diagnosis.findings if finding.kind == "missing-persist"]
    assert 0 < repeat.saving_seconds < diagnosis.duration_seconds / 2
