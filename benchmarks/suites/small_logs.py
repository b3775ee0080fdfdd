"""Thousands of small logs: listing them, converting them, and 32 clients that each open another one."""

import os
import resource
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import zstandard

from benchmarks.logs import CACHE
from benchmarks.measure import PeakMemory, Stopwatch
from benchmarks.slow_link import slow_link
from benchmarks.tables import COMPARISON, Table, comparison, megabytes, seconds, verdict
from testing.fixtures import fixture_app_id
from testing.oracle.installs import build_once
from testing.oracle.shs import history_server
from testing.oracle.uimeta_server import UIMETA, uimeta_server
from testing.stores.minio import start_minio
from testing.support import CORPUS, fixture_lines
from uimeta.storage import open_store

CLIENTS = 32
LATENCY_S = 0.02
_SMALL_LOG = CORPUS / "apache-spark/spark-events/local-1642039451826"
_FIXTURES = ("plain-4.3", "zstd-3.5", "storage-4.3", "plain-3.5", "failures-4.3", "zstd-4.3", "sql-4.3")
# The first is timed. The others show whether memory levels off.
_VIEWS = ("jobs", "environment", "stages?details=true", "sql", "allexecutors", "environment", "stages", "jobs/0")
# The first pass over the views fills the caches. Memory levels off if no later peak is this far above the second's.
_PASSES, _MAX_GROWTH = 4, 0.02


class Size(NamedTuple):
    logs: int = 2000
    many_logs: int = 20_000
    # Each server first opens this many other applications.
    warm_up: int = 100
    # SHS opens only a few a second, so it is timed on a sample.
    opened_by_shs: int = 300


FULL_SIZE = Size()


def run(size=FULL_SIZE):
    yield listing(size)
    yield converting(size)
    yield from opening(size)


def listing(size):
    rows = []
    for count, kind in ((size.logs, "small"), (size.logs, "mixed"), (size.many_logs, "small")):
        logs = copies(kind, count)
        shs = _seconds_to_list(partial(history_server, logs, jvm_options="", has_listed=False), count)
        with tempfile.TemporaryDirectory() as snapshots:
            ours = _seconds_to_list(partial(uimeta_server, logs, snapshots=snapshots), count)
        rows.append(comparison(f"{count:,} {kind} logs", shs, ours, seconds, 2))
    return Table("From start to a full list of new logs", COMPARISON, rows)


def _seconds_to_list(start_server, count):
    start = time.perf_counter()
    with start_server() as server:
        # Asking more often, or parsing the reply, would take the CPU from the server.
        while server.api("/applications").content.count(b'"attempts"') < count:
            time.sleep(max(0.1, count / 40_000))
        return time.perf_counter() - start


def converting(size):
    rows = []
    for kind in ("small", "mixed"):
        with tempfile.TemporaryDirectory() as snapshots:
            logs = copies(kind, size.logs)
            rate = size.logs / _convert(logs, snapshots)[0]
            cpu_s = statistics.median(_convert(logs, snapshots)[1] for _ in range(3))
        rows.append([f"New {kind} logs a second", f"{rate:.0f}", "250", verdict(rate >= 250)])
        rows.append([f"CPU time when the {kind} logs are up to date", seconds(cpu_s), seconds(1), verdict(cpu_s <= 1)])
    return Table(f"`uimeta convert` of {size.logs:,} logs, with start-up", ("Measure", "uimeta", "Target", "Met"), rows)


def _convert(logs, snapshots):
    """Returns the wall time, and the CPU time of all its processes."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([*UIMETA, "convert", logs, "--snapshots", snapshots], check=True, capture_output=True)
    wall_s, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall_s, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def opening(size):
    logs = copies("small", size.logs + size.warm_up)
    ids = sorted(log.stem for log in logs.iterdir())
    warm_up, timed = ids[: size.warm_up], ids[size.warm_up :]
    with history_server(logs, jvm_options="") as server:
        shs = _load(warm_up, timed[: size.opened_by_shs], server, _VIEWS[:1])
    with tempfile.TemporaryDirectory() as snapshots:
        _convert(logs, snapshots)
        workers = ["--workers", str(os.cpu_count())]
        with uimeta_server(logs, snapshots=snapshots, options=workers) as server:
            local = _load(warm_up, timed, server, _VIEWS * _PASSES)
        with (
            _in_minio(snapshots) as (url, options),
            uimeta_server(logs, snapshots=url, options=workers + options) as server,
        ):
            remote = _load(warm_up, timed, server, _VIEWS[:1])
    for place, ours in (("local disk", local), (f"MinIO with {LATENCY_S * 1000:g} ms of latency", remote)):
        rows = [comparison(name, shs.times[name], ours.times[name], seconds, 20) for name in ours.times]
        rows.append([*comparison("Peak memory", shs.peak_bytes[0], ours.peak_bytes[0], megabytes, 1)[:4], "", ""])
        yield Table(f"{CLIENTS} clients open {size.logs:,} applications, with snapshots on {place}", COMPARISON, rows)
    yield _levelling(local.peak_bytes, size.logs)


def _levelling(peak_bytes, applications):
    peaks = [max(peak_bytes[start : start + len(_VIEWS)]) for start in range(0, len(peak_bytes), len(_VIEWS))]
    rows = [[f"Pass {number}", megabytes(peak), "", ""] for number, peak in enumerate(peaks, 1)]
    growth = max(peaks[2:]) / peaks[1] - 1
    rows.append(["Growth after the second", f"{growth:+.1%}", f"{_MAX_GROWTH:.0%}", verdict(growth < _MAX_GROWTH)])
    title = f"uimeta's peak memory in passes of {len(_VIEWS) * applications:,} requests, no two of which are the same"
    return Table(title, ("Measure", "All processes", "Target", "Met"), rows)


class _Load(NamedTuple):
    times: dict[str, float]
    peak_bytes: list[int]


def _load(warm_up_ids, ids, server, views):
    _open_each(server, warm_up_ids, views[0])
    times, peaks = [], []
    for number, view in enumerate(views):
        # The parameter keeps the cache of replies from answering.
        unique = f"{view}{'&' if '?' in view else '?'}round={number}" if number else view
        with PeakMemory(server.process.pid, every_s=0.2) as peak:
            times.append(_open_each(server, ids, unique))
        peaks.append(peak.total_bytes)
    cuts = statistics.quantiles(times[0], n=100)
    return _Load({"Mean": statistics.mean(times[0]), **{f"p{rank}": cuts[rank - 1] for rank in (90, 95, 99)}}, peaks)


def _open_each(server, ids, view):
    unopened = iter(ids)

    def client(watch):
        return [watch.seconds(f"/api/v1/applications/{app_id}/{view}") for app_id in unopened]

    with ExitStack() as stack, ThreadPoolExecutor(CLIENTS) as clients:
        watches = []
        # SHS resets connections that arrive together, so each is answered once before the next is made.
        for _ in range(CLIENTS):
            watches.append(watch := stack.enter_context(Stopwatch(server)))
            watch.seconds("/api/v1/version")
        return [taken for times in clients.map(client, watches) for taken in times]


@contextmanager
def _in_minio(snapshots):
    """Yields the URL of a copy of the snapshots, and the options by which a server reaches it with added latency."""
    local = open_store(snapshots)
    with tempfile.TemporaryDirectory() as scratch, start_minio(Path(scratch)) as minio:
        bucket = open_store(minio.new_bucket(), minio.options)
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(lambda file: bucket.create(file.path, local.read(file.path)), local.list()))
        with slow_link(minio.port, LATENCY_S) as port:
            yield bucket.url, [f"--storage-option={name}={value}" for name, value in minio.options_at(port).items()]


def copies(kind, count):
    """Returns a directory of real logs as zstd under new ids: one log if `kind` is small, and else seven."""

    def build(target):
        if kind == "small":
            originals = [(_SMALL_LOG.name, _SMALL_LOG.read_bytes())]
        else:
            originals = [(fixture_app_id(name), b"".join(fixture_lines(name))) for name in _FIXTURES]
        for number in range(count):
            (old_id, text), new_id = originals[number % len(originals)], f"local-{1_700_000_000_000 + number}"
            (target / f"{new_id}.zstd").write_bytes(
                zstandard.compress(text.replace(old_id.encode(), new_id.encode()), 1)
            )

    return build_once(CACHE / "small-logs" / f"{kind}-{count}", build)
