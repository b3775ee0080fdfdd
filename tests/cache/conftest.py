"""One Spark for each module that tests the controller, in this process, because the controller lives in the driver."""

import os
import time
from unittest.mock import patch

import pytest

from testing.oracle import disk
from testing.oracle.gateway import driver_jvm
from testing.oracle.installs import SPARK_4
from testing.oracle.spark import QUICK_JVM
from tests.cache.programs import MEMORY_BYTES, RETAINED_STAGES, unpersist_all

CLUSTER = "local-cluster[2,1,1024]"


@pytest.fixture(scope="module", autouse=True)
def patient_controller():
    """On a busy machine the controller would skip a decision rather than wait for Spark's listeners."""
    with patch("uimeta.cache.driver.jvm.LISTENER_TIMEOUT_MS", 60_000):
        yield


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="module")
def session(scratch, request):
    """A module may name its own `MASTER`, and further settings in `CONF`."""
    from pyspark.sql import SparkSession

    master = os.environ.get("CACHE_TEST_MASTER", getattr(request.module, "MASTER", CLUSTER))
    executors = 2 if master == CLUSTER else 1
    (scratch / "events").mkdir()
    conf = {
        **disk.SPARK_CONF,
        "spark.testing.memory": MEMORY_BYTES // executors,
        "spark.testing.reservedMemory": 0,
        "spark.memory.fraction": 1.0,
        "spark.local.dir": scratch,
        "spark.eventLog.enabled": True,
        "spark.eventLog.compress": False,
        "spark.eventLog.dir": (scratch / "events").as_uri(),
        "spark.sql.warehouse.dir": (scratch / "warehouse").as_uri(),
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.inMemoryColumnarStorage.batchSize": 200,
        "spark.ui.enabled": False,
        "spark.ui.retainedStages": RETAINED_STAGES,
        "spark.ui.showConsoleProgress": False,
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        **getattr(request.module, "CONF", {}),
    }
    builder = SparkSession.builder.master(master).appName("nightly").config(map=conf)
    with driver_jvm(os.environ.get("CACHE_TEST_SPARK", SPARK_4)), builder.getOrCreate() as spark:
        while master == CLUSTER and spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() <= executors:
            time.sleep(0.1)
        yield spark


@pytest.fixture
def spark(session):
    yield session
    unpersist_all(session)


@pytest.fixture
def any_saving_counts(monkeypatch):
    """Have every rewrite seem to pay, so that a little data shows which ones are allowed."""
    for name in ("MIN_SAVING_S", "MIN_SAVING_SHARE", "MIN_SKIPPED_S"):
        monkeypatch.setattr(f"uimeta.cache.driver.rewriting.survey.{name}", 0)
    monkeypatch.setattr("uimeta.cache.driver.rewriting.survey.saving_s", lambda actions, _: len(actions))
    monkeypatch.setattr("uimeta.cache.driver.rewriting.rewriter._MIN_ACTION_S", 0)
    monkeypatch.setattr("uimeta.cache.driver.rewriting.rewriter._NODES_PER_S", 1e6)
    monkeypatch.setattr("uimeta.cache.rewrites.Addition.paid", lambda *_: True)


@pytest.fixture
def disk_meter(spark, scratch):
    return lambda: disk.DiskMeter(scratch)
