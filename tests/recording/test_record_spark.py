"""The three ways to record, on real Spark."""

import re
import resource
import signal
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from testing.growing import VERDICT, assert_as_converted, final_snapshot, listed, started, stored, uimeta, wait_until
from testing.oracle import spark
from testing.oracle.installs import SPARK_3, SPARK_4
from testing.oracle.uimeta_server import UIMETA
from testing.stores.minio import start_minio
from testing.stores.proxy import start_proxy
from testing.support import contents, snapshot_of
from uimeta.model.application import Outcome

pytestmark = pytest.mark.spark

PROGRAM = Path(__file__).with_name("programs") / "stepped.py"
PIPE = -1


@pytest.fixture
def minio(tmp_path_factory):
    with start_minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


class Job:
    def __init__(self, process, orders):
        self.process, self._orders = process, orders

    def order(self, *words):
        with self._orders.open("a") as orders:
            print(*words, file=orders)

    def do(self, *words):
        """Returns the application's id."""
        self.order(*words)
        return next(line for line in self.process.stdout if line.startswith("done ")).split()[1]


@contextmanager
def spark_job(tmp_path, *wrapper, version=SPARK_4, conf=None):
    (orders := tmp_path / "orders").touch()
    settings = {"spark.ui.enabled": "false", "spark.driver.extraJavaOptions": spark.QUICK_JVM, **(conf or {})}
    options = [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
    with spark.scratch_home(version) as home:
        command = [*wrapper, home / "bin/spark-submit", "--master", "local[1]", *options, PROGRAM, orders]
        with started(*command, cwd=home, env=spark.environment(home), stdout=PIPE) as process:
            yield Job(process, orders)


def recorder(tmp_path, snapshots, *options):
    return [*UIMETA, "record", "--snapshots", snapshots, "--spool", tmp_path / "my spools", *options, "--"]


def logging_to(directory):
    directory.mkdir()
    return {"spark.eventLog.enabled": "true", "spark.eventLog.dir": directory.as_uri()}


@contextmanager
def keeping_parts(spools, kept):
    """Hard links keep the parts that the recorder deletes, for comparing with."""
    kept.mkdir()
    stopped = threading.Event()

    def link():
        while not stopped.wait(0.02):
            with suppress(FileNotFoundError):
                for part in spools.glob("**/events_*"):
                    if not (part.suffix or (kept / part.name).exists()):
                        (kept / part.name).hardlink_to(part)

    (thread := threading.Thread(target=link)).start()
    try:
        yield kept
    finally:
        stopped.set()
        thread.join()


def recorder_process(job):
    children = psutil.Process(job.process.pid).children(recursive=True)
    return next(child for child in children if "uimeta.recording.child" in child.cmdline())


def wait_for_jobs(count, *where):
    def jobs():
        return [job for job in contents(snapshot)["jobs"] if snapshot] if (snapshot := stored(*where)) else []

    wait_until(lambda: sum("SUCCEEDED" in str(job) for job in jobs()) >= count)


@pytest.mark.object_store
def test_a_job_outlives_a_killed_recorder_and_a_minute_without_its_store(tmp_path, minio):
    snapshots, spools = f"{minio.new_bucket()}/snapshots", tmp_path / "my spools"
    with start_proxy(minio.port) as proxy, keeping_parts(spools, tmp_path / "kept") as kept:
        options = [f"--storage-option={key}={value}" for key, value in minio.options_at(proxy.port).items()]
        proxy.down, down_since = True, time.monotonic()
        with spark_job(tmp_path, *recorder(tmp_path, snapshots, *options)) as job:
            app = job.do("job")
            job.do("big")
            wait_until(lambda: list(spools.glob("**/events_1_*.zstd")))
            time.sleep(max(0, down_since + 60 - time.monotonic()))
            proxy.down = False
            wait_for_jobs(2, snapshots, app, minio.options)
            # The catalog's row follows the commit.
            wait_until(lambda: app in listed(snapshots, minio.options))
            assert listed(snapshots, minio.options)[app].outcome is Outcome.RUNNING

            job.do("big")
            recorder_process(job).kill()
            job.do("big")
            wait_for_jobs(4, snapshots, app, minio.options)
            wait_until(lambda: len(list(spools.glob("**/events_*"))) == 2)
            job.order("exit", 0)
            assert job.process.wait(90) == 0
    assert len(list(kept.iterdir())) > 3 and not list(spools.iterdir())
    snapshot = stored(snapshots, app, minio.options)
    assert listed(snapshots, minio.options)[app].outcome is Outcome.SUCCEEDED
    assert_as_converted(snapshot, next(kept.glob("events_1_*")), but_for=(*VERDICT, "last_event_ms", "totals"))
    options = [f"--storage-option={key}={value}" for key, value in minio.options.items()]
    with uimeta("verify", "--snapshots", snapshots, *options, stdout=PIPE) as verify:
        assert verify.stdout.read() == "1 verified\n"


def test_a_killed_driver_is_reported_with_all_that_it_flushed_despite_a_full_disk(tmp_path):
    snapshots, spools = tmp_path / "snapshots", tmp_path / "my spools"
    with (
        keeping_parts(spools, tmp_path / "kept") as kept,
        spark_job(tmp_path, *recorder(tmp_path, snapshots), version=SPARK_3) as job,
    ):
        app = job.do("job")
        wait_for_jobs(1, snapshots, app)
        recorder_process(job).rlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
        job.do("job")
        time.sleep(2)
        assert stored(snapshots, app).header.attempt.totals.jobs == 1
        recorder_process(job).rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        job.order("kill", "jvm")
        assert job.process.wait(90) == -signal.SIGKILL
        assert "ended without closing its log" in job.process.said()
    attempt = listed(snapshots)[app]
    assert (attempt.completed, attempt.outcome, attempt.totals.jobs) == (True, Outcome.FAILED, 2)
    assert attempt.evidence == "The driver was killed by signal 9."
    but_for = (*VERDICT, "completed", "end_ms", "last_event_ms", "totals")
    assert_as_converted(stored(snapshots, app), next(kept.iterdir()), but_for)


def test_a_jobs_own_event_log_is_delivered_and_each_of_its_sessions_recorded(tmp_path):
    snapshots, conf = tmp_path / "snapshots", logging_to(tmp_path / "logs")
    (tmp_path / "logs/another-job").write_text('{"Event":"SparkListenerApplicationStart","App ID":"x","Timestamp":1}\n')
    with spark_job(tmp_path, *recorder(tmp_path, snapshots), conf=conf) as job:
        first = job.do("job")
        job.do("stop")
        second = job.do("job")
        job.order("exit", 3)
        assert job.process.wait(90) == 3
    assert {app: attempt.outcome for app, attempt in listed(snapshots).items()} == {first: "unknown", second: "failed"}
    assert not list(snapshots.rglob("*.uie"))
    for app in (first, second):
        log = tmp_path / f"logs/eventlog_v2_{app}"
        assert_as_converted(stored(snapshots, app), log, but_for=(*VERDICT, "last_event_ms", "totals"))


@pytest.mark.parametrize(
    ("version", "step", "cause"),
    [
        (SPARK_3, "raise", r"RuntimeError: the program failed \(stepped.py, line 44\)"),
        (SPARK_4, "fail", r".*DIVIDE_BY_ZERO.*[^)]"),
    ],
)
def test_a_python_drivers_exception_is_the_cause_unless_it_passes_on_a_jobs(version, step, cause, tmp_path):
    with spark_job(tmp_path, *recorder(tmp_path, snapshots := tmp_path / "snapshots"), version=version) as job:
        app = job.do("job")
        job.order(step)
        assert job.process.wait(90) == 1
    assert re.fullmatch(cause, listed(snapshots)[app].cause) and not list((tmp_path / "my spools").iterdir())
    with uimeta("verify", "--snapshots", snapshots, stdout=PIPE) as verify:
        assert verify.stdout.read() == "1 verified\n"


def test_a_sidecar_ends_with_its_driver(tmp_path):
    snapshots, conf = tmp_path / "snapshots", logging_to(tmp_path / "shared")
    conf |= {"spark.eventLog.rolling.enabled": "true", "spark.eventLog.compress": "false"}
    with (
        keeping_parts(tmp_path / "shared", tmp_path / "kept") as kept,
        uimeta("record", "--snapshots", snapshots, "--sidecar", tmp_path / "shared") as sidecar,
        spark_job(tmp_path, conf=conf) as job,
    ):
        app = job.do("job")
        wait_for_jobs(1, snapshots, app)
        time.sleep(1.5)
        job.order("kill", "jvm")
        assert sidecar.wait(90) == 0
    assert listed(snapshots)[app].outcome is Outcome.FAILED and not list((tmp_path / "shared").iterdir())
    assert_as_converted(
        stored(snapshots, app), next(kept.iterdir()), (*VERDICT, "completed", "end_ms", "totals", "last_event_ms")
    )


@pytest.mark.parametrize(
    ("version", "before", "last", "cause"),
    [
        (SPARK_4, [], "raise", "RuntimeError: the program failed (stepped.py, line 44)"),
        (SPARK_3, ["start"], "kill", "The driver died"),
    ],
)
def test_a_session_recorded_from_inside_matches_sparks_own_log(version, before, last, cause, tmp_path):
    snapshots, spools = tmp_path / "snapshots", tmp_path / "spools"
    with spark_job(tmp_path, version=version, conf=logging_to(tmp_path / "logs")) as job:
        for step in before:
            job.do(step)
        for _ in range(2):
            app = job.do("record", snapshots, spools)
        [head] = spools.glob("**/events_0_*")
        assert "hunter2" not in head.read_text()
        job.do("query")
        wait_for_jobs(1, snapshots, app)
        job.order(last)
        job.process.wait(90)
        snapshot = final_snapshot(snapshots, app)
        wait_until(lambda: not list(spools.iterdir()))
    assert listed(snapshots)[app].cause == cause
    expected = snapshot_of(next((tmp_path / "logs").glob("[!.]*")), tmp_path / "expected")
    assert contents(snapshot) == contents(expected)
    assert snapshot.header.identity == expected.header.identity
