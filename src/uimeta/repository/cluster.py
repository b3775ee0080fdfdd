"""Converts many logs on Spark's executors, with the same converter. Only the driver writes the catalog."""

import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from uimeta.errors import UimetaError
from uimeta.eventlog import EventLog
from uimeta.extras import install_command
from uimeta.ingest.convert import Refresh, Report, Status
from uimeta.repository.batching import BatchLimits
from uimeta.repository.publishing import has_fleet_rows, write_fleet_rows
from uimeta.repository.repository import Repository
from uimeta.repository.workers import convert_logs
from uimeta.storage import Store, narrowest, open_store

if TYPE_CHECKING:
    from pyspark import SparkContext

# Each batch is a Spark job of one task, so that one which keeps failing takes no other with it.
DEFAULT_BATCHES_AT_ONCE = 200
_BATCH = BatchLimits(100, 256 << 20)


class ClusterUnfit(UimetaError):
    pass


@contextmanager
def spark_context(master: str, properties: Mapping[str, str]) -> "Iterator[SparkContext]":
    try:
        from pyspark import SparkConf, SparkContext
    except ImportError:
        raise ClusterUnfit(
            f"--master needs pyspark here; with your cluster's version, run: {install_command('pyspark==VERSION')}"
        ) from None
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        context = SparkContext(
            conf=SparkConf().setAppName("uimeta convert").setAll(list(properties.items())).setMaster(master)
        )
    except Exception as error:
        raise ClusterUnfit(f"cannot start Spark on {master}: {_cause(error)}; check the URL and Java") from None
    with context:
        yield context


def convert_on_spark(
    context: "SparkContext", repository: Repository, logs: Sequence[EventLog], at_once: int, refresh: Refresh
) -> Iterator[tuple[EventLog, Report]]:
    """Yields each log with its report, once the rows of its batch are in the catalog."""
    settings, store = repository.settings, repository.store
    with _proof_of_sharing(store) as proof, ThreadPoolExecutor(at_once) as threads:
        roots = [root for location in settings.logs if Path(root := open_store(location).url).exists()]
        task = _task([*proof, *roots])

        def run(batch: Sequence[EventLog]) -> list[Report]:
            # Credentials travel only inside the task's data, which Spark neither shows nor logs.
            work = context.parallelize([pickle.dumps((settings, store, batch, refresh))], 1)
            try:
                [reply] = work.map(task).collect()
            except Exception as error:
                if not batch:
                    raise ClusterUnfit(f"the executors cannot run Python tasks: {_cause(error)}") from None
                return [Report(log.url, Status.UNAVAILABLE, f"{log.url}: {_cause(error)}") for log in batch]
            if isinstance(reply, str):
                raise ClusterUnfit(reply)
            reports: list[Report] = pickle.loads(reply)
            return reports

        run([])
        batches = {threads.submit(run, batch): batch for batch in _BATCH.split(logs, context.defaultParallelism)}
        try:
            for future in as_completed(batches):
                results = list(zip(batches[future], future.result(), strict=True))
                # The executors have written the fleet's rows.
                repository.publisher.publish_converted(results, None)
                yield from results
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            context.cancelAllJobs()


def convert_batch(work: bytes) -> bytes:
    """Converts a batch on an executor, and writes the fleet's rows there too, since they take a diagnosis."""
    settings, store, logs, refresh = pickle.loads(work)
    reports = convert_logs(settings, store, logs, refresh)
    entries = [report.entry for report in reports if report.entry and report.status is Status.CONVERTED]
    write_fleet_rows(settings, store, list(filter(has_fleet_rows, entries)), narrowest(log.access for log in logs))
    return pickle.dumps(reports)


def _task(shared_paths: list[str]) -> Callable[[bytes], bytes | str]:
    """Every task checks its own executor. It is nested so that Spark ships its code, which runs without uimeta too."""
    wanted = version("uimeta")

    def task(work: bytes) -> bytes | str:
        import socket
        from importlib.metadata import version

        executor = f"the executor on {socket.gethostname()}"
        advice = f"install uimeta {wanted} on every executor, and set PYSPARK_PYTHON to that Python"
        try:
            from uimeta.repository.cluster import convert_batch

            if (found := version("uimeta")) != wanted:
                return f"{executor} has uimeta {found} in {sys.executable}; {advice}"
        except ImportError as error:
            return f"{executor} cannot import uimeta in {sys.executable} ({error}); {advice}"
        if missing := [path for path in shared_paths if not Path(path).exists()]:
            return (
                f"{executor} does not see {missing[0]}; keep LOGS and --snapshots in an object store or HDFS, "
                "or on a file system that every executor mounts at the same path"
            )
        return convert_batch(work)

    return task


@contextmanager
def _proof_of_sharing(store: Store) -> Iterator[list[str]]:
    """A new file in a local store. An executor that cannot see it would write snapshots to a disk of its own."""
    if not store.is_local:
        yield []
        return
    name = f".uimeta-shared-{uuid.uuid4().hex}"
    store.create(name, b"")
    try:
        yield [store.url_of(name)]
    finally:
        store.delete(name)


def _cause(error: Exception) -> str:
    """The telling line of a Java or Python stack trace."""
    lines = re.findall(r"^(?:: |Caused by: )?[\w.]*(?:Exception|Error): (.+)", text := str(error), re.MULTILINE)
    telling = [line for line in lines if "Traceback" not in line]
    return str(telling[-1] if telling else text.strip().partition("\n")[0])[:600]
