"""`record --manage-cache`: has a Python driver start the cache controller, and fetches its history meanwhile."""

import json
import os
import pickle
import subprocess
from contextlib import suppress
from dataclasses import dataclass

from uimeta.model.launch import JOB_MARK_PROPERTY
from uimeta.recording.driver.hook.sitecustomize import CACHE_VARIABLE
from uimeta.recording.driver.launch import child_command, warn
from uimeta.recording.driver.spool import CACHE_HISTORY, CACHE_REPORT, Spool
from uimeta.recording.driver.submit import Submission
from uimeta.recording.tuned_launch import launch_of
from uimeta.settings import Settings
from uimeta.text import printable


@dataclass
class CacheLaunch:
    """Puts one launch under the cache controller."""

    settings: Settings
    rewrite_persists: bool
    _child: subprocess.Popen[bytes] | None = None

    def start(self, submission: Submission, spool: Spool) -> tuple[dict[str, str], dict[str, str]]:
        """Return the Spark settings and the variables to add to the command."""
        launch = launch_of(submission, self.settings.job_keys)
        if not (launch and submission.runs_python):
            warn("caching is not managed: that needs a command that runs a Python file")
            return {}, {}
        path = spool.path / CACHE_HISTORY
        command, variables = child_command("uimeta.recording.history_child")
        try:
            # The store is read while the JVM starts, in a process whose faults and delays cannot reach the job.
            with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as answer:
                self._child = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=answer, stderr=subprocess.DEVNULL, env=variables
                )
            assert self._child.stdin
            with self._child.stdin as orders:
                pickle.dump((self.settings, launch.user, launch.mark), orders)
        except OSError as error:
            warn(f"caching is not managed, since the job's history cannot be fetched: {error.strerror}")
            return {}, {}
        orders_to_driver: dict[str, object] = {"history": str(path), "report": str(spool.path / CACHE_REPORT)}
        orders_to_driver |= {"rewrite_persists": self.rewrite_persists}
        return {JOB_MARK_PROPERTY: launch.mark}, {CACHE_VARIABLE: json.dumps(orders_to_driver)}

    def end(self, spool: Spool) -> None:
        """Print what the driver has reported. Spark would have merged its own messages into the job's output."""
        with suppress(OSError):
            for line in (spool.path / CACHE_REPORT).read_text("utf-8", "replace").splitlines():
                warn(printable(line))
        if self._child:
            # It is not waited for, since a process that is stuck on a dead mount cannot end.
            with suppress(OSError):
                self._child.kill()
