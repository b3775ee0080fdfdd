"""Finds what earlier runs of a job left in their snapshots for the controller."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import islice, starmap

from uimeta.cache.history import ADDED_CACHE_JOB, PROPERTIES, History
from uimeta.catalog import Catalog
from uimeta.model.application import Outcome
from uimeta.model.job_identity import job_name, key_values
from uimeta.model.jobs import JOB_PROPERTIES, JOBS
from uimeta.model.kinds import Source
from uimeta.model.launch import JOB_MARK_PROPERTY
from uimeta.model.spark_properties import spark_properties
from uimeta.settings import Settings
from uimeta.snapshot import Snapshot, SnapshotStore
from uimeta.storage import open_store

# A run that failed leaves no history, so look a little further back.
MAX_RUNS = 5
_MAX_OPENED = 50


def histories_in(snapshot: Source) -> list[History]:
    """Return one history for each managed block that ran to its end."""
    return [History.from_json(job[name]) for job in snapshot.scan(JOB_PROPERTIES) for name in PROPERTIES if name in job]


def latest_histories(
    settings: Settings, app_name: str, user: str, properties: Mapping[str, str] | None = None
) -> list[History]:
    """Return the histories of the latest run that left any, of the job with this name, user and Spark properties."""
    keys, name = key_values(properties or {}, settings.job_keys), job_name(app_name)

    def may_be_the_job(other_name: str, indexed: Mapping[str, str]) -> bool:
        other_keys = key_values(indexed, settings.job_keys)
        return other_keys == keys if other_keys else job_name(other_name) == name

    # A row that was written before the keys were configured lacks them, and only its snapshot can tell.
    return _latest(
        snapshot
        for snapshot in _runs(settings, user, may_be_the_job)
        if key_values(spark_properties(snapshot), settings.job_keys) == keys
    )


def histories_of_launch(settings: Settings, user: str, mark: str) -> list[History]:
    """Return the histories of the latest run that left any, of those that `uimeta record` gave this mark."""
    return _latest(_runs(settings, user, lambda _, indexed: indexed.get(JOB_MARK_PROPERTY) == mark))


def _runs(settings: Settings, user: str, is_wanted: Callable[[str, Mapping[str, str]], bool]) -> Iterable[Snapshot]:
    store = open_store(settings.snapshots, settings.storage_options)
    runs = islice(Catalog(store, settings.tenant).runs_of_user(user, is_wanted), _MAX_OPENED)
    return filter(None, starmap(SnapshotStore(store, settings.tenant).open, runs))


def _latest(runs: Iterable[Snapshot]) -> list[History]:
    has_failed = False
    for snapshot in islice(runs, MAX_RUNS):
        if histories := histories_in(snapshot):
            return [replace(each, rewrites=each.rewrites.taken_back()) if has_failed else each for each in histories]
        has_failed = has_failed or _may_have_failed_by_a_rewrite(snapshot)
    return []


def _may_have_failed_by_a_rewrite(snapshot: Snapshot) -> bool:
    """Judge a run that left no history. A log alone may not show that the driver failed."""
    outcome = snapshot.attempt.outcome
    has_added = any((job.description or "").startswith(ADDED_CACHE_JOB) for job in snapshot.scan(JOBS))
    return outcome is Outcome.FAILED or (has_added and outcome is not Outcome.RUNNING)
