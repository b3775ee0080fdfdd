"""`record --tune`: asks for a launch's settings in a process of its own, so that no fault or delay reaches the job."""

import getpass
import os
import pickle
import re
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from uimeta.insight.tuning.request import Launch, TuningOptions
from uimeta.model.job_identity import key_values
from uimeta.model.launch import JOB_MARK_PROPERTY, Program, job_mark
from uimeta.recording.driver.launch import Destination, child_command, warn
from uimeta.recording.driver.submit import Submission
from uimeta.recording.tuning_child import Answer

_CODE_PROPERTIES = ("spark.submit.pyFiles", "spark.jars")
_SCRIPT = re.compile(r".*\.(?:[hs]ql|py|scala|R)")


@dataclass
class Tuner:
    """Tunes one launch, and stores its note if it fails."""

    destination: Destination
    options: TuningOptions
    group: str | None
    # The job starts by this time of `time.monotonic`.
    deadline_s: float
    # It holds the job's mark and the launch's note, if it has one.
    _trial: tuple[str, str] | None = None

    def settings_for(self, submission: Submission) -> dict[str, str]:
        """Return the settings to add to a command, and say what they are. Whatever goes wrong costs one warning."""
        if not (launch := launch_of(submission, self.destination.settings.job_keys)):
            warn("not tuned: the command names no main file or class, and has no property that --job-key names")
            return {}
        left_s = self.deadline_s - time.monotonic()
        try:
            settings, lines, note = self._ask(left_s, "tune", launch, self.options)
        except _NoAnswer as error:
            warn(f"not tuned, so the job starts as it is written: {error}")
            return {JOB_MARK_PROPERTY: launch.mark}
        for line in lines:
            warn(line)
        self._trial = (launch.mark, note) if note else None
        return settings

    def ended(self, status: int) -> None:
        if status and self._trial:
            try:
                self._ask(self.destination.wait_seconds, "failed", *self._trial, self.group)
            except _NoAnswer as error:
                warn(f"the failure of this launch could not be stored, so tuning may not learn of it: {error}")

    def _ask(self, seconds: float, *request: object) -> Answer:
        command, variables = child_command("uimeta.recording.tuning_child")
        try:
            child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=variables
            )
        except OSError as error:
            raise _NoAnswer(error.strerror) from None
        try:
            output, _ = child.communicate(pickle.dumps((self.destination.settings, *request)), max(seconds, 0))
        except subprocess.TimeoutExpired:
            # It is not waited for, since a process that is stuck on a dead mount cannot end.
            child.kill()
            raise _NoAnswer("its history could not be read in time (see --tune-seconds)") from None
        answer: Answer | str = f"tuning ended with status {child.returncode}"
        with suppress(pickle.PickleError, EOFError):
            answer = pickle.loads(output)
        if isinstance(answer, str):
            raise _NoAnswer(answer)
        return answer


def launch_of(submission: Submission, job_keys: Sequence[str]) -> Launch | None:
    """Return the launch that a command is, or None if nothing tells its job."""
    main_file, *arguments = submission.application or [""]
    principal = re.split("[/@]", submission.properties.get("spark.kerberos.principal", ""))[0]
    # A driver takes its user from SPARK_USER, and else from Hadoop.
    users = (
        os.environ.get("SPARK_USER"),
        submission.option("--proxy-user"),
        principal,
        os.environ.get("HADOOP_USER_NAME"),
    )
    try:
        user = next(filter(None, users), None) or getpass.getuser()
        directory = str(Path.cwd())
    except (KeyError, OSError):
        return None
    name = submission.properties.get("spark.app.name", "")
    program = Program.of_sql(submission.sql_arguments, directory, name)
    if main_file:
        program = Program.of(submission.option("--class"), main_file, arguments, directory, name)
    keys = key_values(submission.properties, job_keys)
    if not (mark := job_mark(user, keys, program)):
        return None
    return Launch(
        user=user,
        mark=mark,
        program=program,
        properties=submission.properties,
        knows_defaults=submission.knows_defaults,
        files=_code_files(submission),
    )


def _code_files(submission: Submission) -> tuple[str, ...]:
    """Return the main file, the libraries, and the scripts that the command ships or names among its arguments."""
    sql = submission.sql_arguments
    files = [*submission.application[:1], *(word for option, word in pairwise(sql) if option in ("-f", "-i"))]
    files += [file for key in _CODE_PROPERTIES for file in submission.properties.get(key, "").split(",")]
    others = [*submission.application[1:], *submission.properties.get("spark.files", "").split(",")]
    files += filter(_SCRIPT.fullmatch, (word.rpartition("=")[2].partition("#")[0] for word in others))
    return tuple(filter(None, files))


class _NoAnswer(Exception):
    pass
