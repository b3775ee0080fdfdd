"""What a driver does with the catalog. It needs neither pyarrow nor the whole catalog in memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from uimeta.catalog.files import (
    JOURNAL,
    PREVIEWS,
    UNREADABLE,
    CatalogFile,
    CatalogFiles,
    decode_journal,
    encode_journal,
    month_partitions,
)
from uimeta.catalog.parquet_columns import read_columns
from uimeta.model.attempt_id import AttemptId
from uimeta.snapshot.entry import CatalogEntry
from uimeta.storage import narrowest

_COLUMNS = ("user", "name", "start_ms", "app_id", "attempt_id")
_PROPERTIES = ("properties.key_value.key", "properties.key_value.value")

# A filter tells from an attempt's name and indexed properties whether it is wanted.
RunFilter = Callable[[str, Mapping[str, str]], bool]


def runs_of_user(files: CatalogFiles, user: str, is_wanted: RunFilter) -> Iterator[AttemptId]:
    """Yields a user's wanted attempts, the latest start first. Some of them may have been removed since.

    It reads the journal, and then only as many months as the caller goes back.
    """
    starts_by_month: defaultdict[str, dict[AttemptId, int]] = defaultdict(dict)
    for entry in read_journal(files, files.listed(JOURNAL))[0]:
        if (attempt := entry.attempt).user == user and is_wanted(attempt.name, attempt.properties):
            starts_by_month[month_partitions([attempt.start_ms])[0]][attempt.id] = attempt.start_ms
    # Listing again finds the rows that have moved from the journal to a month meanwhile.
    files_by_month = defaultdict(list)
    for file in files.listed():
        files_by_month[file.partition].append(file)
    for month in sorted({*starts_by_month, *files_by_month} - {JOURNAL, PREVIEWS}, reverse=True):
        starts_ms = starts_by_month[month]
        for file in files_by_month[month]:
            with suppress(*UNREADABLE):
                rows = zip(*read_columns(files.read(file), _COLUMNS + _PROPERTIES).values(), strict=True)
                starts_ms |= {
                    AttemptId(app_id, attempt_id): start_ms
                    for own_user, name, start_ms, app_id, attempt_id, keys, values in rows
                    if own_user == user and is_wanted(name, dict(zip(keys, values, strict=True)))
                }
        yield from sorted(starts_ms, key=starts_ms.__getitem__, reverse=True)


def merge_journal(files: CatalogFiles, journal: list[CatalogFile]) -> None:
    """Replaces some journal files by one, which has only the winning row of each attempt."""
    entries, merged = read_journal(files, journal)
    entries.sort(key=lambda entry: (entry.sequence, entry.added_ns))
    if winners := list({entry.attempt.id: entry for entry in entries}.values()):
        files.write(JOURNAL, len(winners), encode_journal(winners), narrowest(file.access for file in merged))
        files.delete(merged)


def read_journal(files: CatalogFiles, journal: list[CatalogFile]) -> tuple[list[CatalogEntry], list[CatalogFile]]:
    """Returns the rows of those journal files that can be read, and those files."""
    entries, read = [], []
    for file in journal:
        with suppress(*UNREADABLE):
            entries += decode_journal(files.read(file))
            read.append(file)
    return entries, read
