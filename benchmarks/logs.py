"""The benchmarks' event logs: written once by real Spark or scaled up from such a log, then cached."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import zstandard
from platformdirs import user_cache_path

from benchmarks.scaling import Scaler
from testing.oracle import spark
from testing.oracle.installs import build_once, tool_environment

CACHE = user_cache_path("uimeta-benchmarks")
FORMS = ("plain", "zstd")
_PROGRAMS = Path(__file__).with_name("workloads")


@dataclass(frozen=True)
class Workload:
    name: str
    program: str
    size: int

    def log_dir(self, form: str) -> Path:
        """A directory that holds this workload's log and nothing else."""
        return build_once(CACHE / "logs" / self.name, self._write) / form

    def _write(self, target):
        [log] = spark.run(
            _PROGRAMS / self.program,
            target / "zstd",
            arguments=[str(self.size)],
            # At the default capacity, a busy driver drops events.
            conf={"spark.driver.memory": "4g", "spark.scheduler.listenerbus.eventqueue.capacity": "1000000"},
            jvm_options="",
            timeout_s=7200,
        )
        (target / "plain").mkdir()
        with (target / "plain" / log.name.removeprefix("eventlog_v2_")).open("wb") as plain:
            for part in sorted(log.glob("events_*"), key=lambda path: int(path.name.split("_")[1])):
                with zstandard.open(part) as events:
                    shutil.copyfileobj(events, plain)


PLAN_HEAVY = Workload("plan-heavy", "plan_heavy.py", 400)
TASK_HEAVY = Workload("task-heavy", "task_heavy.py", 200_000)
TASK_HEAVY_TENTH = Workload("task-heavy-tenth", "task_heavy.py", 20_000)


def _cached_log(name: str, write: Callable[[Path], object]) -> Path:
    """The log, which is alone in its directory."""
    [log] = build_once(CACHE / "shapes" / name, write).iterdir()
    return log


def _real_log(name: str, program: str, argument: object, **options) -> Path:
    return _cached_log(name, partial(spark.run, _PROGRAMS / program, arguments=[str(argument)], **options))


def write_tpch_tables(directory: Path, scale_factor: float) -> None:
    generator = tool_environment("tpchgen-cli==4.0.0") / "tpchgen-cli"
    subprocess.run([generator, "parquet", "-s", str(scale_factor), "--output-dir", directory], check=True)


def _tpch(scale_factor: float = 0.3) -> Path:
    def write(target):
        with tempfile.TemporaryDirectory(prefix="tpch-") as data:
            write_tpch_tables(Path(data), scale_factor)
            conf = {"spark.driver.memory": "3g"}
            spark.run(_PROGRAMS / "tpch.py", target, arguments=[data], conf=conf, jvm_options="")

    return _cached_log("tpch", write)


@dataclass(frozen=True)
class Scaled:
    """Returns a log scaled up from a small real one, at the full size or at the size given."""

    name: str
    size: int
    master: str
    scaler: Callable[[bytes, int], Scaler]

    def __call__(self, size: int | None = None) -> Path:
        return _cached_log(self.app_id(size), partial(self._write, size or self.size))

    def app_id(self, size: int | None = None) -> str:
        return f"scaled-{self.name}-{size or self.size}"

    def _write(self, size, target):
        conf = {"spark.eventLog.compress": "false", "spark.eventLog.rolling.enabled": "false"}
        seed = _real_log(f"seed-{self.name}", "seeds.py", self.name, master=self.master, conf=conf).read_bytes()
        [start] = (line for line in seed.splitlines() if b"SparkListenerApplicationStart" in line)
        seed = seed.replace(json.loads(start)["App ID"].encode(), self.app_id(size).encode())
        with zstandard.open(target / f"{self.app_id(size)}.zstd", "wb", zstandard.ZstdCompressor(level=1)) as log:
            for line in self.scaler(seed, size):
                log.write(line)


_LOCAL, _CLUSTER = "local[2]", "local-cluster[1,2,1024]"
SCALED = {
    shape.name: shape
    for shape in (
        Scaled("tiny-jobs", 20_000, _LOCAL, lambda seed, jobs: Scaler(seed, warm_ups=20, rounds=jobs)),
        Scaled("wide-stage", 500_000, _CLUSTER, lambda seed, tasks: Scaler(seed, width=tasks, executors=20)),
        Scaled("many-executors", 2_000, _CLUSTER, lambda seed, n: Scaler(seed, rounds=3, width=4 * n, executors=n)),
        Scaled("long-stream", 50_000, _LOCAL, lambda seed, batches: Scaler(seed, warm_ups=20, rounds=batches)),
    )
}
# Logs that nothing was tuned to. Those in SCALED are scaled, and Spark wrote the others as they are.
SHAPES: dict[str, Callable[[], Path]] = {
    "tpch": _tpch,
    "huge-plan": partial(_real_log, "huge-plan", "huge_plan.py", 2_000),
    **SCALED,
}
