"""Writes the fleet's rows of attempts that have ended, as small files in the journal or, for many, as one part."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

from xxhash import xxh32_intdigest

from uimeta.errors import describe_error
from uimeta.extras import has_pyarrow
from uimeta.fleet.batches import gathered
from uimeta.fleet.files import JOURNAL, FleetFiles
from uimeta.fleet.rows import AttemptRows, encode, rows_of
from uimeta.model.attempt_id import AttemptId
from uimeta.processes import overlapping
from uimeta.settings import Settings
from uimeta.snapshot import SnapshotStore
from uimeta.storage import Access, Store
from uimeta.views.application import Application

# One writer in this many looks at the journal's length.
_CHECK_EVERY = 8
MAX_JOURNAL_FILES = 32
# Fewer attempts than this are not worth the import of pyarrow.
_MIN_PART_ATTEMPTS = 8

# The allocators keep megabytes for each thread that has ever merged, and a follower has many threads.
_merger = ThreadPoolExecutor(1, "merge")

logger = logging.getLogger(__name__)


def write_rows(settings: Settings, store: Store, attempts: Sequence[AttemptId], access: Access | None) -> None:
    """Writes the rows of the snapshots that are final. It never raises, because a reader makes any that are missing."""
    write = _write_parts if len(attempts) >= _MIN_PART_ATTEMPTS and has_pyarrow() else _write_journal
    try:
        write(FleetFiles(store, settings.tenant), _rows(settings, store, attempts), access)
    except Exception as error:
        logger.info("some of the fleet's rows are left to its readers: %s", describe_error(error))


def _write_journal(files: FleetFiles, attempts: Iterator[AttemptRows], access: Access | None) -> None:
    for attempt in attempts:
        files.write(JOURNAL, attempt.rows, encode(attempt), access)
        looks = xxh32_intdigest(attempt.app_id.encode()) % _CHECK_EVERY == 0
        # Where pyarrow is not installed, as in a driver, another writer merges.
        if looks and has_pyarrow() and len(files.listed(JOURNAL)) >= MAX_JOURNAL_FILES:
            from uimeta.fleet.parts import merge

            _merger.submit(merge, files).result()


def _write_parts(files: FleetFiles, attempts: Iterator[AttemptRows], access: Access | None) -> None:
    from uimeta.fleet import parts

    for table in map(parts.to_table, gathered(attempts, attrgetter("rows"), parts.MAX_FILE_ROWS)):
        parts.write(files, table, access)
    _merger.submit(parts.merge, files).result()


def _rows(settings: Settings, store: Store, attempts: Sequence[AttemptId]) -> Iterator[AttemptRows]:
    snapshots = SnapshotStore(store, settings.tenant)

    def rows_if_final(attempt: AttemptId) -> AttemptRows | None:
        try:
            snapshot = snapshots.open(*attempt)
            return rows_of(Application(snapshot, settings, snapshots.cache)) if snapshot and snapshot.is_final else None
        except Exception as error:
            logger.info("the fleet's rows of %s are left to its readers: %s", attempt, describe_error(error))
            return None

    return filter(None, overlapping(rows_if_final, attempts, store.is_local))
