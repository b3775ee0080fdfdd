"""Keeps the catalog's files few. Every step writes before it deletes, so any number of writers may run it at once."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import starmap
from operator import attrgetter

import numpy as np
import pyarrow as pa

from uimeta.catalog.files import JOURNAL, PREVIEWS, UNREADABLE, CatalogFile, CatalogFiles, month_partitions
from uimeta.catalog.index import CatalogIndex
from uimeta.catalog.schema import encode_parquet, read_table, to_table, winners
from uimeta.catalog.without_index import read_journal
from uimeta.snapshot.entry import PREVIEW_SEQUENCE
from uimeta.storage import Access, narrowest

# This bounds the memory that writing or loading one file takes.
MAX_FILE_ROWS = 32_768
_FILES_PER_MERGE = 3


def fold_journal(files: CatalogFiles) -> None:
    """Move the journal's rows to the months in which they started, then merge each month's small files."""
    for batch in _batches(files.listed(JOURNAL)):
        entries, folded = read_journal(files, batch)
        write_by_month(files, to_table(entries), narrowest(file.access for file in folded))
        files.delete(folded)

    months = defaultdict(list)
    for file in files.listed():
        if file.partition != JOURNAL:
            months[file.partition].append(file)
    for month in months.values():
        merge_small(files, month)


def merge_small(files: CatalogFiles, partition: list[CatalogFile]) -> None:
    for batch in _batches(_worth_merging(partition)):
        _merge(files, batch)


def drop_superseded(files: CatalogFiles, index: CatalogIndex) -> None:
    """Rewrite the files that hold rows which later ones have replaced."""
    hashes, sequence, added_ns = (index.numbers(name) for name in ("attempt_hash", "sequence", "added_ns"))
    winning = np.flatnonzero(index.current)
    winning = winning[np.argsort(hashes[winning])]
    for file, span in index.spans.items():
        losers = np.flatnonzero(~index.current[span]) + span.start
        rivals = winning[hashes[winning].searchsorted(hashes[losers])]
        # A copy of the winner stays: two compactors might each keep a different one, and so drop both.
        superseded = losers[(sequence[losers] != sequence[rivals]) | (added_ns[losers] != added_ns[rivals])]
        if len(superseded):
            write_by_month(files, index.take(np.setdiff1d(np.arange(span.start, span.stop), superseded)), file.access)
            files.delete([file])


def drop_previews(files: CatalogFiles, index: CatalogIndex, is_kept: Callable[[str, int], bool]) -> None:
    """Erase the previews that other rows have replaced, and those whose source and `added_ns` do not pass."""
    for file, span in index.spans.items():
        if file.partition == PREVIEWS:
            rows = np.flatnonzero(index.current[span]) + span.start
            kept = rows[list(starmap(is_kept, index.tuples(rows, ("source", "added_ns"))))]
            if len(kept) < file.rows:
                write_by_month(files, index.take(kept), file.access)
                files.delete([file])


def write_by_month(files: CatalogFiles, table: pa.Table, access: Access | None) -> None:
    table = table.filter(winners(*(table[name].to_numpy() for name in ("attempt_hash", "sequence", "added_ns"))))
    is_preview = table["sequence"].to_numpy() == PREVIEW_SEQUENCE
    months = np.where(is_preview, PREVIEWS, month_partitions(table["start_ms"].to_numpy()))
    for month in np.unique(months):
        rows = np.flatnonzero(months == month)
        for start in range(0, len(rows), MAX_FILE_ROWS):
            piece = table.take(rows[start : start + MAX_FILE_ROWS])
            files.write(str(month), len(piece), encode_parquet(piece), access)


def _merge(files: CatalogFiles, batch: list[CatalogFile]) -> None:
    tables = {}
    for file in batch if len(batch) > 1 else ():
        with suppress(*UNREADABLE):
            tables[file] = read_table(files, file)
    if len(tables) > 1:
        write_by_month(files, pa.concat_tables(tables.values()), narrowest(file.access for file in tables))
        files.delete(tables)


def _worth_merging(month: list[CatalogFile]) -> list[CatalogFile]:
    """Returns the smallest files, up to the largest that the smaller ones together outweigh.

    Under this rule, a row is rewritten only about log n times.
    """
    small = sorted((file for file in month if file.rows <= MAX_FILE_ROWS // 2), key=attrgetter("rows"))
    count = smaller_rows = 0
    for position, file in enumerate(small, 1):
        if position >= _FILES_PER_MERGE and file.rows <= smaller_rows:
            count = position
        smaller_rows += file.rows
    return small[:count]


def _batches(files: list[CatalogFile]) -> Iterator[list[CatalogFile]]:
    batch: list[CatalogFile] = []
    rows = 0
    for file in files:
        if batch and rows + file.rows > MAX_FILE_ROWS:
            yield batch
            batch, rows = [], 0
        batch.append(file)
        rows += file.rows
    if batch:
        yield batch
