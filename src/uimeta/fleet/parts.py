"""The fleet's rows as Parquet: a row for each attempt, and a list column for each column of each table.

So an attempt's rows come and go all at once, and a query still reads only the columns that it names. Every change
writes before it deletes, so any number of processes may make one at the same time.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any, cast

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import zstandard

from uimeta.catalog.schema import hash_of
from uimeta.columns import Ints, Mask
from uimeta.fleet.arrow import TYPES
from uimeta.fleet.files import JOURNAL, PARTS, VERSION, FleetFile, FleetFiles
from uimeta.fleet.rows import AttemptRows, decode
from uimeta.fleet.tables import INT, STORED, TEXT
from uimeta.storage import Access, NotFound, StoreError, narrowest
from uimeta.storage.stream import RangedFile

SCHEMA = pa.schema(
    {"key": TYPES[INT], "rows": TYPES[INT], "redaction": TYPES[TEXT]}
    | {
        f"{table.name}:{name}": pa.list_(TYPES[column.type])
        for table in STORED
        for name, column in table.columns.items()
    }
)
DAMAGED = (OSError, pa.ArrowException, zstandard.ZstdError, msgspec.DecodeError)
# This bounds the memory that merging or reading one file takes.
MAX_FILE_ROWS = 200_000
_FILES_PER_MERGE = 4
# A file's tail has its footer, and may be all of it.
_TAIL_BYTES = 128 << 10

# It takes distinct texts and the names of the redaction rules that they were stored under, and returns which pass.
TextTest = Callable[[Any, Any], Any]


def keys_of(attempt_hashes: Ints, sequences: Ints) -> Ints:
    """The keys of stored rows. Each stands for one snapshot of one attempt."""
    return attempt_hashes ^ sequences


def to_table(attempts: Sequence[AttemptRows]) -> pa.Table:
    hashes = np.array([hash_of(attempt.app_id, attempt.attempt_id) for attempt in attempts], np.int64)
    columns = {
        "key": keys_of(hashes, np.array([attempt.sequence for attempt in attempts], np.int64)).tolist(),
        "rows": [attempt.rows for attempt in attempts],
        "redaction": [attempt.redaction for attempt in attempts],
    }
    stored = {name: [attempt.columns[name] for attempt in attempts] for name in attempts[0].columns}
    return pa.table(columns | stored, schema=pa.schema(map(SCHEMA.field, columns | stored)))


class FleetPart:
    """Some attempts' rows: an open Parquet file, or a table that was made from the journal or from snapshots.

    The texts in a file's `coded` columns are read as the codes that it stores, which makes a test far quicker.
    """

    def __init__(self, source: RangedFile | pa.Table, coded: Sequence[str] = ()) -> None:
        self._source = source if isinstance(source, pa.Table) else _parquet_reader(source, coded)
        # A file of an older version lacks some columns.
        self.names = (self._source.schema if isinstance(self._source, pa.Table) else self._source.schema_arrow).names
        self.keys: Ints = self._columns(["key"])[0].to_numpy()

    @classmethod
    def open(cls, files: FleetFiles, file: FleetFile, coded: Sequence[str] = ()) -> "FleetPart":
        if file.in_journal:
            return cls(to_table([decode(files.store.read(file.path))]))
        return cls(RangedFile(files.store, file.path, file.size, _TAIL_BYTES), coded)

    def read(self, names: Sequence[str] | None = None, test: TextTest | None = None) -> pa.Table:
        """Returns the named columns.

        With `test`, they are `redaction` and lists of one table. Only the elements whose first text passes are kept.
        """
        names = self.names if names is None else names
        columns = self._passing(names, test) if test else self._columns(names)
        return pa.table(columns, schema=pa.schema(map(SCHEMA.field, names)))

    def _passing(self, names: Sequence[str], test: TextTest) -> list[Any]:
        rules, first = self._columns(names[:2])
        texts = (first := first.combine_chunks()).flatten().dictionary_encode()
        passes = test(texts.dictionary, rules)
        if not passes.true_count:
            # The other columns need not be read.
            offsets: Any = pa.array(np.zeros(len(rules) + 1, np.int32))
            return [rules, *(pa.ListArray.from_arrays(offsets, pa.nulls(0)) for _ in names[1:])]
        places = pc.indices_nonzero(passes.take(texts.indices)).to_numpy().astype(np.int64)
        offsets = pa.array(places.searchsorted(first.offsets.to_numpy() - first.offsets[0].as_py()), pa.int32())
        values = [texts, *(lists.combine_chunks().flatten() for lists in self._columns(names[2:]))]
        return [rules, *(pa.ListArray.from_arrays(offsets, each.take(places)) for each in values)]

    def _columns(self, names: Sequence[str]) -> list[Any]:
        places = list(map(self.names.index, names))
        if isinstance(self._source, pa.Table):
            return self._source.select(places).columns
        return self._source.read_all(places, use_threads=False).columns


def _parquet_reader(file: RangedFile, coded: Sequence[str]) -> pq.ParquetReader:
    """`ParquetFile` would index the names of all columns first, which takes longer than reading a few."""
    reader = pq.ParquetReader()
    # In an older file these places may be those of other columns, which costs only time.
    places = [SCHEMA.get_field_index(name) for name in coded]
    reader.open(cast(IO[bytes], file), read_dictionary=places, pre_buffer=False, page_checksum_verification=True)
    return reader


def first_of_each(keys: Ints) -> Mask:
    first = np.zeros(len(keys), np.bool_)
    first[np.unique(keys, return_index=True)[1]] = True
    return first


def only(table: pa.Table, wanted: Mask) -> pa.Table:
    """Returns the wanted rows. Arrow's filter would copy them even if that is all of them."""
    return table if wanted.all() else table.filter(wanted)


def write(files: FleetFiles, table: pa.Table, access: Access | None, version: int = VERSION) -> None:
    table = only(table, first_of_each(table["key"].to_numpy()))
    if len(table):
        output = pa.BufferOutputStream()
        pq.write_table(
            table, output, compression="zstd", store_schema=False, write_statistics=False, write_page_checksum=True
        )
        files.write(PARTS, int(table["rows"].to_numpy().sum()), output.getvalue().to_pybytes(), access, version)


def merge(files: FleetFiles) -> None:
    """Folds the journal, then merges files of like size, so that a row moves a logarithmic number of times."""
    for batch in _batches(files.listed(JOURNAL)):
        _rewrite(files, batch)
    tiers = defaultdict(list)
    for file in files.listed(PARTS):
        if file.rows <= MAX_FILE_ROWS // _FILES_PER_MERGE:
            tiers[int(math.log(max(file.rows, 1), _FILES_PER_MERGE))].append(file)
    for tier in tiers.values():
        for batch in _batches(tier):
            if len(batch) >= _FILES_PER_MERGE:
                _rewrite(files, batch)


def _rewrite(files: FleetFiles, batch: list[FleetFile]) -> None:
    tables, done = [], []
    for file in batch:
        # A file that another process took, or that we may not read, is left to others.
        with suppress(NotFound, StoreError):
            with suppress(*DAMAGED):
                tables.append(FleetPart.open(files, file).read(SCHEMA.names))
            done.append(file)
    if tables:
        write(files, pa.concat_tables(tables), narrowest(file.access for file in done))
    files.delete(done)


def _batches(files: list[FleetFile]) -> Iterator[list[FleetFile]]:
    positions = np.cumsum([file.rows for file in files], dtype=np.int64) // MAX_FILE_ROWS
    for position in np.unique(positions):
        yield [files[index] for index in np.flatnonzero(positions == position)]
