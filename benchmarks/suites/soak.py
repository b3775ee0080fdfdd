"""An hour of a real server under mixed load, while logs arrive, grow, end and are pruned.

`python -m benchmarks.suites.soak MINUTES` runs it for another time. Each minute's figures go to standard error.
"""

import contextlib
import html
import itertools
import random
import re
import statistics
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urljoin

import click
import httpx
import psutil

from benchmarks.busy_cluster import KEPT_SECONDS, BusyCluster
from benchmarks.tables import Table, megabytes, verdict
from testing.oracle.uimeta_server import UIMETA, uimeta_server

CLIENTS = 3
REST_SECONDS = 0.3
PRUNE_SECONDS = 60
SAMPLE_SECONDS = 2
# Small enough to be full within the first minutes.
CACHE_MB = 16
FLAT_RATIO = 1.05

_LINK = re.compile(r'<a [^>]*href="([^"#]+)')
_SEARCH_BOX = re.compile(r'name="(\w+\.search)"')
_WORDS = ("count", "failed", "spark", "1", "scan", "collect", "local", "é", "<b>")
_TROUBLE = re.compile(r"\b(WARNING|ERROR|CRITICAL)\b|Warning:|^Traceback")


class Sample(NamedTuple):
    seconds: float
    memory_bytes: int
    serving_memory_bytes: int
    open_files: int
    threads: int
    processes: int


@dataclass
class Tally:
    """When each thing happened, in seconds from the start."""

    started: float = field(default_factory=time.monotonic)
    samples: list[Sample] = field(default_factory=list)
    requests: list[tuple[float, float]] = field(default_factory=list)
    surprises: list[tuple[float, str]] = field(default_factory=list)
    logged: list[tuple[float, str]] = field(default_factory=list)

    def now(self):
        return time.monotonic() - self.started

    def note(self, troubles, text):
        troubles.append((self.now(), text))
        click.echo(f"{self.now() / 60:5.1f} min  {text}", err=True)


def run(minutes=60):
    with tempfile.TemporaryDirectory() as scratch:
        cluster, snapshots = BusyCluster(Path(scratch, "logs")), Path(scratch, "snapshots")
        with uimeta_server(cluster.logs, snapshots=snapshots, options=["--cache-mb", str(CACHE_MB)]) as server:
            tally, stopped = Tally(), threading.Event()
            with ThreadPoolExecutor(CLIENTS + 2) as threads:
                load = [
                    threads.submit(cluster.run, stopped),
                    threads.submit(_keep_pruning, cluster, snapshots, tally, stopped),
                    *(threads.submit(_Client(server.url, cluster, tally, stopped, n).run) for n in range(CLIENTS)),
                ]
                try:
                    _watch(server, tally, lambda: tally.now() < minutes * 60 and not any(each.done() for each in load))
                finally:
                    stopped.set()
            for each in load:
                each.result()
    yield _report(tally, cluster, minutes)


def _watch(server, tally, goes_on):
    root, minute = psutil.Process(server.process.pid), 0
    with server.output.open() as output:
        while goes_on():
            time.sleep(SAMPLE_SECONDS)
            tally.samples.append(last := _sample(root, tally.now()))
            for line in output.readlines():
                if _TROUBLE.search(line) and not BusyCluster.names_a_file_that_is_no_log(line):
                    tally.note(tally.logged, line.rstrip())
            if last.seconds // 60 > minute:
                minute += 1
                sizes = f"{megabytes(last.memory_bytes)}, of which serving {megabytes(last.serving_memory_bytes)}"
                counts = f"{last.open_files} files, {last.threads} threads, {last.processes} processes"
                click.echo(f"{minute:5.1f} min  {sizes}; {counts}; {len(tally.requests):,} requests", err=True)


def _sample(root, seconds):
    sizes = []
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            sizes.append((process.memory_info().rss, process.num_fds(), process.num_threads()))
    memory_bytes, open_files, threads = map(sum, zip(*sizes, strict=True))
    return Sample(seconds, memory_bytes, sizes[0][0], open_files, threads, len(sizes))


def _keep_pruning(cluster, snapshots, tally, stopped):
    command = [*UIMETA, "prune", cluster.logs, "--snapshots", snapshots, "--older-than", f"{KEPT_SECONDS}s", "--yes"]
    while not stopped.wait(PRUNE_SECONDS):
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode or result.stderr:
            tally.note(tally.surprises, f"prune exited with {result.returncode}: {result.stdout + result.stderr}")


class _Client:
    """Wanders along the pages' own links, as a person would, and asks the REST API, as a script would."""

    def __init__(self, url, cluster, tally, stopped, seed):
        self._http = httpx.Client(base_url=url, timeout=60, trust_env=False, follow_redirects=True)
        self._cluster, self._tally, self._stopped, self._chance = cluster, tally, stopped, random.Random(seed)

    def run(self):
        visits = itertools.cycle((self._browse, self._script, self._browse, self._look_around))
        with self._http:
            while not self._stopped.wait(REST_SECONDS):
                if app_ids := self._cluster.app_ids():
                    next(visits)(self._chance.choice(app_ids))

    def _get(self, path, expected=(200,)):
        """The reply, if it is a success."""
        self._stopped.wait(REST_SECONDS)
        start = self._tally.now()
        try:
            reply = self._http.get(path)
        except httpx.HTTPError as error:
            return self._tally.note(self._tally.surprises, f"{path}: {error!r}")
        self._tally.requests.append((start, self._tally.now() - start))
        if reply.status_code not in expected:
            self._tally.note(self._tally.surprises, f"{path}: {reply.status_code} {reply.text[:200]!r}")
        return reply if reply.is_success else None

    def _json(self, path):
        return reply.json() if (reply := self._get(path)) else []

    def _search_words(self):
        return self._chance.choice((*_WORDS, str(self._chance.randrange(10**6))))

    def _browse(self, app_id):
        links = [f"/history/{app_id}/overview/"]
        for _ in range(12):
            # 202 is the page that shows a conversion's progress.
            page = self._get(self._chance.choice(links), expected=(200, 202))
            if page and page.headers["content-type"].startswith("text/html"):
                found = (urljoin(str(page.url), html.unescape(link)) for link in _LINK.findall(page.text))
                # A table has many more links than the tabs do, so a kind of page is chosen first.
                by_path = {}
                for link in found:
                    if link.startswith(f"{self._http.base_url}/history/{app_id}/"):
                        by_path.setdefault(link.partition("?")[0], []).append(link)
                links = [self._chance.choice(each) for each in by_path.values()] or links
                for box in _SEARCH_BOX.findall(page.text)[:2]:
                    links.append(page.url.copy_set_param(box, self._search_words()))
                    links.append(page.url.copy_set_param("export", box.partition(".")[0]))

    def _script(self, app_id):
        app, own, chance = f"/api/v1/applications/{app_id}", f"/api/uimeta/v1/applications/{app_id}", self._chance
        plain = ("", "/jobs", "/allexecutors", "/environment", "/storage/rdd", "/stages?details=true")
        paths = [app + each for each in plain] + [f"{own}/{each}" for each in ("diagnosis", "cache", "trend")]
        paths += [f"{app}/sql?length={chance.randrange(1, 1000)}", f"{own}/sizing?price={chance.random():.4f}"]
        if stages := self._json(f"{app}/stages?status=complete"):
            stage = "{}/stages/{stageId}/{attemptId}".format(app, **chance.choice(stages))
            paths += [stage, f"{stage}/taskList?sortBy=-runtime&length={chance.randrange(1, 1000)}"]
            # Damage to a task's start or end can leave a stage without tasks. Its summary is then a 404, as in Spark.
            if self._json(f"{stage}/taskList?status=success&length=1"):
                paths.append(f"{stage}/taskSummary?quantiles={chance.random():.4f},1")
        for path in chance.sample(paths, 6):
            self._get(path)

    def _look_around(self, app_id):
        chance = self._chance
        day = f"20{chance.randrange(20):02}-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"
        paths = (
            "/",
            httpx.URL("/", params={"app.search": self._search_words()}),
            f"/?outcome=failed&startedAfter={day}",
            f"/?export=app&minDuration={chance.randrange(60)}s",
            f"/api/v1/applications?minDate={day}",
            f"/api/v1/applications?status=running&limit={chance.randrange(1, 100)}",
            f"/fleet/?days={chance.randint(1, 30)}",
            "/metrics",
            "/readyz",
        )
        for path in chance.sample(paths, 4):
            self._get(path)
        self._get(f"/api/v1/applications/{app_id}/logs")
        self._get(f"/history/{app_id}-{chance.randrange(10**6)}/jobs/", expected=(404,))


def _report(tally, cluster, minutes):
    """The first sixth is left to warming up: the caches fill, and pruning starts."""
    sixth = minutes * 10
    windows = (sixth, 2 * sixth), (5 * sixth, 6 * sixth)

    def within(events):
        return [[each for each in events if start <= each[0] < end] for start, end in windows]

    def level(title, name, show, slack=0):
        early, late = (statistics.median(getattr(each, name) for each in window) for window in within(tally.samples))
        peak = max(getattr(each, name) for each in tally.samples)
        return [title, show(early), show(late), f"peak {show(peak)}", verdict(late <= FLAT_RATIO * early + slack)]

    def count(title, events, judged=True):
        counts = (f"{len(each):,}" for each in (*within(events), events))
        return [title, *counts, verdict(not events) if judged else ""]

    waits = (*within(tally.requests), tally.requests)
    rows = [
        level("Memory of all processes, median", "memory_bytes", megabytes),
        level("Memory of the serving process, median", "serving_memory_bytes", megabytes),
        level("Open files, median", "open_files", "{:.0f}".format, slack=2),
        level("Threads, median", "threads", "{:.0f}".format, slack=2),
        level("Processes, median", "processes", "{:.0f}".format),
        count("Requests", tally.requests, judged=False),
        ["Reply time, median", *(f"{statistics.median(s for _, s in each) * 1000:.1f} ms" for each in waits), ""],
        count("Unexpected replies and failed prunes", tally.surprises),
        count("Errors and warnings in the server's log", tally.logged),
    ]
    kinds = ", ".join(f"{number:,} {kind}" for kind, number in cluster.written.items())
    header = ("Measure", *(f"Minutes {start / 60:.3g} to {end / 60:.3g}" for start, end in windows), "Whole run", "Met")
    return Table(f"{minutes:g} minutes of mixed load, with new logs: {kinds}", header, rows)


@click.command()
@click.argument("minutes", type=click.FloatRange(1))
def main(minutes):
    for table in run(minutes):
        click.echo(table.markdown())


if __name__ == "__main__":
    main()
