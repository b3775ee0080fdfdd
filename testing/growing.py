"""Runs our commands as users do, and compares what they leave with a one-shot conversion."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

import msgspec

from testing.oracle.uimeta_server import UIMETA
from testing.support import contents, snapshot_of
from uimeta.catalog import Catalog
from uimeta.snapshot import SnapshotStore
from uimeta.storage import open_store

# What only a recorder can know.
VERDICT = ("outcome", "evidence", "cause")


def has_file(directory, pattern):
    """`Path.rglob` would fail if a writer removed a directory meanwhile."""
    return any(fnmatch(entry.path, pattern) for entry in open_store(directory).list())


def wait_until(condition, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "what the test waits for did not happen"
        time.sleep(0.05)
    return result


@contextmanager
def started(*command, **options):
    """A process in a session of its own, whose `said()` is its standard error so far."""
    with tempfile.NamedTemporaryFile() as errors:
        process = subprocess.Popen(list(map(str, command)), stderr=errors, start_new_session=True, text=True, **options)
        process.said = lambda: Path(errors.name).read_text()
        with process:
            try:
                yield process
            finally:
                kill_group(process)
                print(process.said()[-4000:])


def uimeta(*arguments, **options):
    return started(*UIMETA, *arguments, **options)


def kill_group(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def stored(snapshots, app_id, options=None, tenant=None):
    return SnapshotStore(open_store(snapshots, options or {}), tenant).open(app_id, None)


def listed(snapshots, options=None, tenant=None):
    """The catalog's attempts, by application id."""
    entries = Catalog(open_store(snapshots, options or {}), tenant).entries()
    return {entry.attempt.app_id: entry.attempt for entry in entries}


def final_snapshot(snapshots, app_id, options=None, tenant=None):
    def final():
        snapshot = stored(snapshots, app_id, options, tenant)
        return snapshot if snapshot and "checkpoint" not in snapshot.counts else None

    return wait_until(final)


def assert_as_converted(snapshot, log, but_for=()):
    snapshot.verify()
    with tempfile.TemporaryDirectory() as scratch:
        expected = snapshot_of(log, scratch)
        # A driver's exit that is replayed long after its log was written is a stray time.
        ignored = {"stray_times": None} if "last_event_ms" in but_for else {}
        assert contents(snapshot) | ignored == contents(expected) | ignored
        ours, theirs = (msgspec.structs.asdict(each.header.attempt) for each in (snapshot, expected))
        assert ours | dict.fromkeys(but_for) == theirs | dict.fromkeys(but_for)


class Growing:
    """Writes a finished log again as Spark did, a slice of its bytes at a time."""

    def __init__(self, log, directory, slices):
        directory.mkdir(parents=True, exist_ok=True)
        if log.is_dir():
            self.path = directory / log.name
            self.path.mkdir()
            parts = sorted(log.glob("events_*"), key=lambda part: int(part.name.split("_")[1]))
            files = {self.path / part.name: part.read_bytes() for part in parts}
            self._marked = self.path / f"{next(log.glob('appstatus_*')).name}.inprogress"
        else:
            self.path = self._marked = directory / f"{log.name}.inprogress"
            files = {self.path: log.read_bytes()}
        self._marked.touch()
        size = sum(map(len, files.values())) // slices + 1
        self.slices = [(path, data[at : at + size]) for path, data in files.items() for at in range(0, len(data), size)]

    def grow(self, slices=1):
        for path, data in self.slices[:slices]:
            with path.open("ab") as file:
                file.write(data)
        del self.slices[:slices]

    def finish(self):
        self.grow(len(self.slices))
        self._marked.rename(self._marked.with_suffix(""))
