"""Lists the runs of a backlog before their logs are converted."""

import logging
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from uimeta.catalog import CatalogEntry
from uimeta.errors import describe_error
from uimeta.eventlog import EventLog
from uimeta.ingest.preview import preview
from uimeta.processes import WorkerProcess
from uimeta.repository.batching import for_each_log
from uimeta.repository.repository import Repository
from uimeta.settings import Settings
from uimeta.snapshot import SnapshotStore
from uimeta.storage import Store, narrowest

logger = logging.getLogger(__name__)


def start_previews(repository: Repository, logs: Sequence[EventLog]) -> "Future[set[str]]":
    """Has a worker preview the logs. The result holds the URLs of those that are now listed."""

    def run(process: WorkerProcess) -> set[str]:
        try:
            if entries := process.call(_previews, repository.settings, repository.store, logs):
                repository.catalog.add_previews(entries, narrowest(log.access for log in logs))
        except Exception as error:
            # The conversions meet the same trouble, and report it for the log that has it.
            logger.info("%d logs will be listed only once they are converted: %s", len(logs), describe_error(error))
            return set()
        return {entry.source for entry in entries}

    assert repository.conversions.workers
    return repository.conversions.workers.pool.submit(run)


def _previews(settings: Settings, store: Store, logs: Sequence[EventLog]) -> list[CatalogEntry]:
    snapshots = SnapshotStore(store, settings.tenant)
    return list(filter(None, for_each_log(partial(preview, settings, snapshots), logs, store)))
