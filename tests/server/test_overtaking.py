"""A reader or writer that is overtaken by another's write gives the same result as if it had come first or last."""

import os
from contextlib import closing, nullcontext
from unittest.mock import Mock

import pytest

from testing.logs import events as e
from testing.support import converted, serving, write_events
from uimeta.catalog.compaction import fold_journal
from uimeta.catalog.files import JOURNAL, CatalogFiles
from uimeta.catalog.loading import IndexLoader
from uimeta.catalog.without_index import merge_journal
from uimeta.eventlog import open_log
from uimeta.ingest.conversion import Conversion
from uimeta.model.application import Outcome
from uimeta.model.attempt_id import AttemptId
from uimeta.repository import Repository, conversions, waiting_for_conversions
from uimeta.repository.outcomes import user_report
from uimeta.repository.workers import Workers
from uimeta.settings import Settings
from uimeta.snapshot import SnapshotStore
from uimeta.snapshot.outcomes import OutcomeFiles

WHOLE = [e.app_start(), e.job_start(0), e.job_end(0), e.job_start(1), e.job_end(1), e.app_end()]
APP = "/api/v1/applications/app"


@pytest.fixture
def repository(logs, snapshots):
    return Repository(Settings(snapshots=str(snapshots), logs=(str(logs),)))


@pytest.fixture(autouse=True)
def lasting_caches(monkeypatch):
    """Nothing may come right merely because a cache has expired."""
    monkeypatch.setattr(conversions, "FRESH_SECONDS", 60)


def after_names_are_read(monkeypatch, directory, action):
    """Runs the action once, when the directory's names have been read and its files are yet to be looked at."""
    scandir, action = os.scandir, Mock(side_effect=action)

    def overtaken(path):
        if action.called or not str(path).rstrip("/").endswith(directory):
            return scandir(path)
        children = list(scandir(path))
        action()
        return nullcontext(children)

    monkeypatch.setattr(os, "scandir", overtaken)
    return action


def write_attempts(logs):
    for attempt_id in "12":
        write_events(logs / f"app_{attempt_id}", [e.app_start("app", attempt_id, e.T0 + int(attempt_id)), *WHOLE[1:]])


def job_ids(client):
    return [job["jobId"] for job in client.get(f"{APP}/jobs").raise_for_status().json()]


def listed_outcomes(repository):
    return {row.attempt.attempt_id: row.attempt.outcome for row in Repository(repository.settings).catalog.find("app")}


def no_snapshot(logs, snapshots):
    write_events(logs / "app", WHOLE)


def snapshot_of_half_the_log(logs, snapshots):
    converted(write_events(logs / "app.inprogress", WHOLE[:3]), snapshots)
    write_events(logs / "app.inprogress", WHOLE).rename(logs / "app")


def damaged_snapshot(logs, snapshots):
    converted(write_events(logs / "app", WHOLE), snapshots)
    [path] = snapshots.rglob("*.uis")
    path.write_bytes(path.read_bytes()[:-3])


def log_of_two_runs(logs, snapshots):
    write_events(logs / "app", [*WHOLE, e.app_start("other", None, e.T0 + 99_000), *WHOLE[1:]])


STATES = [no_snapshot, snapshot_of_half_the_log, damaged_snapshot, log_of_two_runs]


@pytest.mark.parametrize("prepare", STATES)
def test_a_request_gets_the_snapshot_that_another_has_just_made(logs, snapshots, after, prepare):
    prepare(logs, snapshots)
    with serving(snapshots, logs) as client:
        after(SnapshotStore, "heads", lambda: client.get(f"{APP}/stages").raise_for_status())
        assert job_ids(client) == [1, 0]


def test_a_request_lists_the_attempt_that_another_has_just_converted(logs, snapshots, after):
    write_attempts(logs)
    converted(logs / "app_1", snapshots)
    with serving(snapshots, logs) as client:
        after(SnapshotStore, "heads", lambda: client.get(f"{APP}/2/jobs").raise_for_status())
        assert [attempt["attemptId"] for attempt in client.get(APP).json()["attempts"]] == ["2", "1"]


@pytest.mark.parametrize("prepare", STATES[:2])
def test_a_question_outside_a_request_waits_for_a_workers_snapshot(logs, snapshots, repository, prepare):
    prepare(logs, snapshots)
    with closing(Workers(1)) as workers:
        reader = Repository(repository.settings, workers=workers).reader
        assert waiting_for_conversions(lambda: reader.open("app", None)).attempt.completed


def test_a_run_is_found_while_its_writer_replaces_all_its_segments(logs, snapshots, repository, monkeypatch):
    snapshot_of_half_the_log(logs, snapshots)

    def end_and_collect():
        converted(logs / "app", snapshots)
        assert repository.snapshots.collect_garbage(repository.snapshots.head("app", None), grace_ms=0)

    with serving(snapshots) as client:
        action = after_names_are_read(monkeypatch, "/attempt", end_and_collect)
        assert (job_ids(client), action.called) == ([1, 0], True)


@pytest.mark.parametrize(
    ("directory", "merge"),
    [("catalog/v1", fold_journal), ("catalog/v1/journal", lambda files: merge_journal(files, files.listed(JOURNAL)))],
    ids=["into a new month", "within the journal"],
)
def test_the_list_stays_whole_while_its_files_are_merged(logs, repository, monkeypatch, directory, merge):
    for app_id in "abcde":
        repository.convert(open_log(write_events(logs / app_id, [e.app_start(app_id), *WHOLE[1:]])))
    files = CatalogFiles(repository.store, None)
    loader = IndexLoader(files)
    assert loader.refreshed().listed.sum() == 5
    action = after_names_are_read(monkeypatch, directory, lambda: merge(files))
    assert (loader.refreshed().listed.sum(), action.called) == (5, True)


@pytest.mark.parametrize("overtaken", ["while it waits", "while it reads"])
def test_a_late_conversion_of_a_running_log_leaves_the_final_snapshot(logs, snapshots, repository, after, overtaken):
    running = open_log(path := write_events(logs / "app.inprogress", WHOLE))

    def end():
        converted(path.rename(logs / "app"), snapshots)

    if overtaken == "while it waits":
        end()
    else:
        after(Conversion, "read", end)
    assert not repository.convert(running).status.is_failure
    snapshot = repository.snapshots.open("app", None)
    assert (snapshot.is_final, snapshot.header.source) == (True, str(logs / "app"))


def test_a_report_is_listed_for_the_attempt_that_was_converted_meanwhile(logs, repository, after):
    write_attempts(logs)
    repository.convert(open_log(logs / "app_1"))
    # The reporter lists the attempts again once its report is stored.
    after(
        OutcomeFiles, "add", lambda: after(SnapshotStore, "heads", lambda: repository.convert(open_log(logs / "app_2")))
    )
    repository.report_outcome(AttemptId("app", None), user_report("succeeded", None))
    assert listed_outcomes(repository) == {"1": Outcome.UNKNOWN, "2": Outcome.SUCCEEDED}


def test_a_failure_is_listed_although_its_report_was_redacted_meanwhile(logs, snapshots, repository, after):
    log = write_events(logs / "app", [e.environment({"spark.db.password": "hunter2hunter2"}), *WHOLE])

    def commit():
        entry = converted(log, snapshots).entry
        after(SnapshotStore, "heads", lambda: Repository(repository.settings).publish([entry], None))

    after(OutcomeFiles, "add", commit)
    repository.report_outcome(AttemptId("app", None), user_report("failed", "login with hunter2hunter2 refused"))
    assert listed_outcomes(repository) == {None: Outcome.FAILED}
