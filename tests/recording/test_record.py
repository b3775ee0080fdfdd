"""The recorder's own behaviour, on real logs that a stand-in for spark-submit delivers."""

import shlex
import signal
import subprocess
import sys

import psutil
import pytest
from click.testing import CliRunner

import uimeta as package
from testing.growing import VERDICT, Growing, assert_as_converted, listed, stored, uimeta, wait_until
from testing.logs import events as e
from testing.recording import APP, LOG, recording
from testing.support import serving, write_events
from tests.retention.support import uimeta as uimeta_here
from uimeta.cli import main
from uimeta.errors import UimetaError
from uimeta.model.application import Outcome
from uimeta.recording.driver.launch import Destination
from uimeta.recording.driver.spool import MANIFEST, DriverNote, Spool
from uimeta.recording.driver.submit import Submission
from uimeta.settings import Settings

pytestmark = pytest.mark.usefixtures("spark_conf")

# The driver's exit is the last event, and executors are held until then.
FROM_THE_EXIT = (*VERDICT, "last_event_ms", "totals")


def run_named_command(said):
    words = shlex.split(said.rpartition("finish it with: ")[2])
    assert words[0] == "uimeta"
    result = CliRunner().invoke(main, words[1:])
    assert result.exit_code == 0, result.output


def test_input_output_and_status_pass_through_and_readers_see_no_gap(tmp_path):
    with (
        recording(tmp_path, "read line; echo $line; echo oops >&2; exit 7") as run,
        serving(tmp_path / "snapshots") as client,
    ):
        wait_until(lambda: stored(tmp_path / "snapshots", APP))
        print("hello", file=run.stdin, flush=True)
        wait_until(lambda: client.get(f"/api/v1/applications/{APP}/stages").raise_for_status() and run.poll())
        assert (run.returncode, run.stdout.read()) == (7, "hello\n") and "oops" in run.said()
    assert listed(tmp_path / "snapshots")[APP].evidence == "The driver exited with status 7."
    assert len(list((tmp_path / "snapshots").rglob("*.uis"))) == 1 and not list((tmp_path / "spools").iterdir())
    assert_as_converted(stored(tmp_path / "snapshots", APP), LOG, FROM_THE_EXIT)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_job_and_ends_us_as_it_ended_the_job(number, tmp_path):
    with recording(tmp_path, "exec sleep 600") as run:
        wait_until(lambda: "sleep" in [child.name() for child in psutil.Process(run.pid).children()])
        run.send_signal(number)
        assert run.wait(90) == -number
    assert listed(tmp_path / "snapshots")[APP].evidence == f"The driver was killed by signal {number}."


def test_the_recording_goes_on_when_the_command_itself_is_killed(tmp_path):
    with recording(tmp_path, "read line") as run:
        wait_until(lambda: stored(tmp_path / "snapshots", APP))
        run.kill()
        assert list((tmp_path / "spools").iterdir())
        print(file=run.stdin, flush=True)
        wait_until(lambda: not list((tmp_path / "spools").iterdir()))
    assert_as_converted(stored(tmp_path / "snapshots", APP), LOG)


@pytest.mark.parametrize("fallback", [False, True])
def test_what_cannot_be_uploaded_is_kept_and_the_named_command_finishes_it(fallback, tmp_path):
    snapshots, away = tmp_path / "snapshots", tmp_path / "away"
    growing = Growing(LOG, tmp_path / "source", 10)
    growing.grow(len(growing.slices) - 1)
    options = [
        "--wait-seconds=3",
        "--tenant=ads",
        "--redact=no-such-setting",
        *([f"--fallback={tmp_path}/raw"] * fallback),
    ]
    with recording(tmp_path, "read line", *options, log=growing.path) as run:
        wait_until(lambda: listed(snapshots, tenant="ads"))
        snapshots.rename(away)
        snapshots.touch()
        [spooled] = (tmp_path / "spools").glob("*/eventlog_v2_*")
        [(path, rest)] = growing.slices
        with (spooled / path.name).open("ab") as part:
            part.write(rest)
        print(file=run.stdin, flush=True)
        assert run.wait(90) == 0
        said = run.said()
    assert bool(list((tmp_path / "spools").iterdir())) != fallback and "not complete" in said
    snapshots.unlink()
    away.rename(snapshots)

    run_named_command(said)
    assert listed(snapshots, tenant="ads")[APP].outcome is Outcome.SUCCEEDED
    assert not [path for place in ("spools", "raw") for path in (tmp_path / place).rglob("*")]
    assert_as_converted(stored(snapshots, APP, tenant="ads"), LOG, (*FROM_THE_EXIT, "redaction"))


def test_a_spool_outlives_the_killing_of_everything(tmp_path):
    with recording(tmp_path, "read line") as run:
        wait_until(lambda: stored(tmp_path / "snapshots", APP))
        processes = psutil.Process(run.pid).children(recursive=True)
        for process in [run, *processes]:
            process.kill()
        psutil.wait_procs(processes, 2)
        run_named_command(run.said())
    assert_as_converted(stored(tmp_path / "snapshots", APP), LOG)


def test_a_job_runs_unchanged_where_no_spool_can_be_made(tmp_path):
    (tmp_path / "spools").touch()
    with recording(tmp_path, "exit 0", log="") as run:
        assert run.wait(90) == 0 and run.arguments == ["app.py"] and "is not recorded" in run.said()


def test_a_run_that_logs_nothing_says_so(tmp_path):
    with recording(tmp_path, "exit 2", log="") as run:
        assert run.wait(90) == 2 and "nothing was recorded" in run.said()


def test_opting_out_of_the_jobs_event_log_overrides_its_settings(tmp_path, spark_conf):
    spark_conf.write_text(f"spark.eventLog.enabled true\nspark.eventLog.dir {tmp_path}/logs\n")
    with recording(tmp_path, "exit 0", "--no-event-log") as run:
        assert run.wait(90) == 0
    assert APP in listed(tmp_path / "snapshots")


def test_a_sidecar_that_is_stopped_early_drains_and_can_go_on(tmp_path):
    command = ["record", "--snapshots", tmp_path / "snapshots", "--sidecar", tmp_path / "shared"]
    growing = Growing(LOG, tmp_path / "shared", 4)
    growing.grow()
    with uimeta(*command) as sidecar:
        before = wait_until(lambda: stored(tmp_path / "snapshots", APP)).header.events
        sidecar.terminate()
        growing.grow()
        assert sidecar.wait(90) == 0
    drained = stored(tmp_path / "snapshots", APP).header
    assert drained.events > before + 1 and drained.attempt.outcome is Outcome.FAILED

    growing.finish()
    with uimeta(*command) as sidecar:
        assert sidecar.wait(90) == 0
    assert_as_converted(stored(tmp_path / "snapshots", APP), LOG, ("last_event_ms", "totals"))


def test_a_sidecar_that_is_stopped_does_not_take_a_living_driver_for_dead(tmp_path):
    log = write_events(tmp_path / "shared/app.inprogress", [e.app_start()])
    with log.open("a"), uimeta("record", "--snapshots", tmp_path / "snapshots", "--sidecar", log.parent) as sidecar:
        wait_until(lambda: stored(tmp_path / "snapshots", "app"))
        sidecar.terminate()
        assert sidecar.wait(90) == 0
    assert log.exists() and listed(tmp_path / "snapshots")["app"].outcome is Outcome.RUNNING


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--sidecar {logs}", "holds event logs already"),
        ("--finish {logs}", "is not a spool"),
        ("", "give one of"),
        ("--redact ( -- spark-submit app.py", "("),
        ("-- python app.py", "uimeta.record()"),
        ("-- spark-submit --deploy-mode cluster app.py", "--sidecar"),
        ("-- spark-submit -c spark.submit.deployMode=cluster app.py", "uimeta follow"),
        ("-- pyspark --remote=sc://localhost", "Spark Connect"),
    ],
)
def test_what_cannot_be_recorded_is_refused_before_anything_runs(arguments, complaint, tmp_path):
    Growing(LOG, tmp_path / "logs", 1).finish()
    write_events(tmp_path / "logs/app", [e.app_start()])
    words = arguments.format(logs=tmp_path / "logs").split()
    result = CliRunner().invoke(main, ["record", "--snapshots", str(tmp_path / "snapshots"), *words])
    assert result.exit_code and complaint in result.output
    assert len(list((tmp_path / "logs" / LOG.name).iterdir())) == len(list(LOG.iterdir()))


def test_the_snapshots_must_be_named():
    assert "--snapshots is required" in CliRunner().invoke(main, ["record", "--", "spark-submit", "app.py"]).output


@pytest.mark.parametrize(
    ("command", "log_dir", "with_ours"),
    [
        ("spark-submit app.py", "hdfs://nn/logs", "spark-submit --conf k=v app.py"),
        (
            "env A=1 spark3-submit -v --conf=spark.eventLog.dir=s3a://b/l --name -c app.py --deploy-mode cluster",
            "s3a://b/l",
            "env A=1 spark3-submit -v --conf=spark.eventLog.dir=s3a://b/l --conf k=v --name -c app.py --deploy-mode "
            "cluster",
        ),
        (
            "spark-sql -S -e SELECT --verbose -c spark.eventLog.enabled=false",
            None,
            "spark-sql -S -e SELECT --verbose -c spark.eventLog.enabled=false --conf k=v",
        ),
        ("spark-submit --properties-file none a.jar", None, "spark-submit --conf k=v --properties-file none a.jar"),
    ],
)
def test_settings_are_read_as_spark_reads_them(command, log_dir, with_ours, spark_conf):
    spark_conf.write_text(
        "# spark.master x\r\nspark.eventLog.enabled=TRUE\r\n spark.eventLog.dir  hdfs\\://nn/\\\n  logs \n"
    )
    submission = Submission.parse(command.split())
    assert (submission.event_log_dir, submission.with_settings({"k": "v"})) == (log_dir, with_ours.split())


def test_the_defaults_of_a_spark_from_pip_are_read_as_java_properties(tmp_path, monkeypatch):
    monkeypatch.delenv("SPARK_CONF_DIR")
    home = tmp_path / "lib/python3.11/site-packages/pyspark"
    for name in ("jars", "conf", "bin/spark-class"):
        (home / name).mkdir(parents=True)
    (home / "conf/spark-defaults.conf").write_text(
        "# a comment does not go on \\\nspark.eventLog.enabled true\nspark.eventLog.dir /caf\\u00e9\n"
    )
    assert Submission.parse([str(tmp_path / "bin/spark-submit"), "app.py"]).event_log_dir == "/café"


def test_the_defaults_that_spark_env_points_at_are_read(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    (tmp_path / "spark-env.sh").write_text('echo noise\nexport SPARK_CONF_DIR="$SPARK_CONF_DIR/site"\n')
    (tmp_path / "site").mkdir()
    (tmp_path / "site/spark-defaults.conf").write_text("spark.eventLog.enabled true\nspark.eventLog.dir /events\n")
    assert Submission.parse(["spark-submit", "app.py"]).event_log_dir == "/events"


@pytest.mark.parametrize(("enabled", "doubtful"), [([], True), (["--conf", "spark.eventLog.enabled=false"], False)])
def test_a_log_directory_without_the_switch_may_be_used_from_code(enabled, doubtful):
    submission = Submission.parse(["spark-submit", "--conf", "spark.eventLog.dir=/events", *enabled, "app.py"])
    assert submission.may_log_from_code == doubtful


def test_a_launcher_whose_defaults_cannot_be_found_gets_a_warning(tmp_path, monkeypatch):
    monkeypatch.delenv("SPARK_CONF_DIR")
    with recording(tmp_path, "exit 0", log="") as run:
        assert run.wait(90) == 0 and "Set SPARK_CONF_DIR" in run.said()


@pytest.mark.parametrize("store_works", [True, False])
def test_a_sidecar_leaves_the_jobs_other_files_alone(store_works, tmp_path):
    shared, snapshots = tmp_path / "shared", tmp_path / "snapshots"
    if not store_works:
        snapshots.touch()
    options = ["--sidecar", shared, "--fallback", tmp_path / "raw", f"--wait-seconds={20 if store_works else 1}"]
    files = {"_SUCCESS": "", "result.txt": "42\n", "rows.csv": "a\nb\nc\n"}
    with uimeta("record", "--snapshots", snapshots, *options) as sidecar:
        wait_until((shared / MANIFEST).exists)
        for name, text in files.items():
            (shared / name).write_text(text)
        write_events(tmp_path / "app", [e.app_start(), e.app_end()]).rename(shared / "app")
        sidecar.terminate()
        assert sidecar.wait(90) == (0 if store_works else 1)
    assert {path.name: path.read_text() for path in shared.iterdir()} == files
    assert "app" in (listed(snapshots) if store_works else [path.name for path in tmp_path.glob("raw/*/*")])


def test_the_open_work_of_a_killed_driver_does_not_look_busy(tmp_path):
    log = write_events(tmp_path / "app.inprogress", [e.app_start(), e.job_start(), e.submitted()])
    with recording(tmp_path, "kill -9 $$", log=log) as run:
        assert run.wait(90) == -signal.SIGKILL
    with serving(tmp_path / "snapshots") as client:
        for path in ("jobs/", "stages/"):
            assert "The application ended before they did." in client.get(f"/history/app/{path}").text
        for path in ("jobs/job/?id=0", "stages/stage/?id=0&attempt=0"):
            text = client.get(f"/history/app/{path}").text
            assert ">Unfinished<" in text and "badge run" not in text and "data-refresh-ms" not in text


def test_the_run_of_a_killed_driver_is_replayed_from_its_kept_events(tmp_path):
    log = write_events(tmp_path / "app.inprogress", [e.app_start(), e.job_start(), e.submitted()])
    with recording(tmp_path, "kill -9 $$", log=log) as run:
        run.wait(90)
    before = stored(tmp_path / "snapshots", "app").header
    uimeta_here("convert", "--refresh", "--redact=pin", "--jobs=1", "--snapshots", tmp_path / "snapshots")
    after = stored(tmp_path / "snapshots", "app").header
    assert after.attempt.redaction != before.attempt.redaction and not after.rewritten
    assert (after.events, after.attempt.evidence) == (before.events, "The driver was killed by signal 9.")


def test_a_connect_builder_gets_a_clear_message(tmp_path):
    sql = pytest.importorskip("pyspark.sql")
    with pytest.raises(UimetaError, match="Spark Connect client has no driver"):
        package.record(sql.SparkSession.builder.remote("sc://127.0.0.1:1"), snapshots=tmp_path)


def test_a_driver_imports_only_the_standard_reader():
    program = "import sys; known = set(sys.modules); import uimeta; uimeta.record; print(*set(sys.modules) - known)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {name.partition(".")[0] for name in modules} - sys.stdlib_module_names == {"uimeta"}


def test_a_trimmed_spool_is_not_finished_into_another_store(tmp_path):
    spool = Spool(str(tmp_path), Destination(Settings(snapshots="first")), None, DriverNote("wrapped"))
    spool.driver_ended(0)
    for number, event in ((1, e.app_start()), (5, e.app_end())):
        write_events(spool.path / f"eventlog_v2_app/events_{number}_app", [event])
    with uimeta("record", "--snapshots", tmp_path / "other", "--finish", spool.path, "--wait-seconds=5") as run:
        assert run.wait(90) == 1 and "went to another store" in run.said()
    assert len(list(spool.path.glob("*/events_*"))) == 2
