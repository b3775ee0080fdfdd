"""Rebuilds the catalog from the snapshots."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

import msgspec

from uimeta.catalog.compaction import fold_journal, write_by_month
from uimeta.catalog.files import CatalogFiles
from uimeta.catalog.index import CatalogIndex
from uimeta.catalog.schema import to_table
from uimeta.model.application import Attempt
from uimeta.snapshot import CorruptSnapshot, Head, NewerSnapshot, SnapshotGone, SnapshotStore
from uimeta.snapshot.entry import CatalogEntry
from uimeta.storage import narrowest
from uimeta.views.cost import complete_totals

_BATCH_ATTEMPTS = 8192
_READERS = 16

logger = logging.getLogger(__name__)


def rebuild(files: CatalogFiles, snapshots: SnapshotStore, known: CatalogIndex) -> int:
    # Rows are added after their snapshots, so the snapshots listed later cover all that these files hold.
    outdated = files.listed()
    added_ns, count = time.time_ns(), 0
    heads = snapshots.all_heads()
    with ThreadPoolExecutor(_READERS) as readers:
        while batch := list(islice(heads, _BATCH_ATTEMPTS)):
            rows = known.by_ids([head.id for head in batch])
            found = filter(None, readers.map(partial(_entry, snapshots, rows), batch))
            entries = [msgspec.structs.replace(entry, added_ns=added_ns) for entry in found]
            accesses = [head.entry.access for head in batch if not head.tombstone]
            write_by_month(files, to_table(entries), narrowest(accesses or (file.access for file in outdated)))
            count += sum(not entry.tombstoned for entry in entries)
    files.delete(outdated)
    fold_journal(files)
    return count


def _entry(
    snapshots: SnapshotStore, rows: dict[tuple[str, str | None], CatalogEntry], head: Head
) -> CatalogEntry | None:
    row = rows.get(head.id)
    if head.tombstone:
        ids = Attempt(app_id=head.app_id, attempt_id=head.attempt_id)
        return (row or CatalogEntry(attempt=ids, sequence=head.sequence)).as_tombstone(head.sequence)
    try:
        entry = CatalogEntry.from_snapshot(snapshot := snapshots.load(head))
        totals = complete_totals(snapshot)
        return msgspec.structs.replace(entry, attempt=msgspec.structs.replace(entry.attempt, totals=totals))
    except SnapshotGone:
        # Whoever replaced it adds a newer row.
        return row
    except (CorruptSnapshot, NewerSnapshot) as error:
        # The row says where the log is, which a repair needs.
        logger.warning("%s", error)
        return row
