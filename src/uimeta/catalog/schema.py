"""Catalog entries as Arrow tables and Parquet files."""

import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from uimeta.catalog.files import JOURNAL, CatalogFile, CatalogFiles, decode_journal
from uimeta.columns import Ints, Mask
from uimeta.model.application import Acls, Attempt, Outcome, Totals
from uimeta.snapshot.entry import CatalogEntry


def _arrow_type(described: msgspec.inspect.Type) -> pa.DataType:
    match described:
        case msgspec.inspect.BoolType():
            return pa.bool_()
        case msgspec.inspect.IntType():
            return pa.int64()
        case msgspec.inspect.StrType() | msgspec.inspect.EnumType():
            return pa.string()
        case msgspec.inspect.UnionType(types=(optional, msgspec.inspect.NoneType())):
            return _arrow_type(optional)
        case msgspec.inspect.ListType(item_type=item):
            return pa.list_(_arrow_type(item))
        case msgspec.inspect.DictType(key_type=key, value_type=value):
            return pa.map_(_arrow_type(key), _arrow_type(value))
        case msgspec.inspect.StructType(fields=fields):
            return pa.struct([(field.name, _arrow_type(field.type)) for field in fields])
    raise TypeError(f"the catalog has no column type for {described}")


def _fields(struct: type[msgspec.Struct]) -> dict[str, pa.DataType]:
    return {field.name: _arrow_type(msgspec.inspect.type_info(field.type)) for field in msgspec.structs.fields(struct)}


_ATTEMPT_FIELDS = _fields(Attempt)
_ENTRY_FIELDS = {name: arrow_type for name, arrow_type in _fields(CatalogEntry).items() if name != "attempt"}
_DERIVED = ("duration_ms", "last_activity_ms")
_HASHES = ("app_hash", "attempt_hash", "source_hash")
SCHEMA = pa.schema(_ATTEMPT_FIELDS | _ENTRY_FIELDS | dict.fromkeys(_DERIVED + _HASHES, pa.int64()))


def hash_of(*texts: str | None) -> int:
    """Returns a hash that stands for the texts in joins, which are far quicker on integers."""
    digest = hashlib.blake2b(msgspec.msgpack.encode(texts), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)


def to_table(entries: Sequence[CatalogEntry]) -> pa.Table:
    attempts = [entry.attempt for entry in entries]
    columns = {name: [getattr(attempt, name) for attempt in attempts] for name in _ATTEMPT_FIELDS}
    columns |= {name: [getattr(entry, name) for entry in entries] for name in (*_ENTRY_FIELDS, *_DERIVED)}
    for name in ("acls", "totals"):
        columns[name] = [value and msgspec.structs.astuple(value) for value in columns[name]]
    columns["app_hash"] = [hash_of(attempt.app_id) for attempt in attempts]
    columns["attempt_hash"] = [hash_of(attempt.app_id, attempt.attempt_id) for attempt in attempts]
    columns["source_hash"] = [hash_of(entry.source) for entry in entries]
    return pa.table(columns, schema=SCHEMA)


def to_entries(table: pa.Table) -> list[CatalogEntry]:
    return [_entry(row) for row in table.drop_columns([*_DERIVED, *_HASHES]).to_pylist()]


def _entry(row: dict[str, Any]) -> CatalogEntry:
    row["outcome"] = Outcome(row["outcome"])
    row["properties"] = dict(row["properties"])
    row["acls"] = row["acls"] and Acls(**row["acls"])
    row["totals"] = row["totals"] and Totals(**row["totals"])
    attempt = Attempt(**{name: row.pop(name) for name in _ATTEMPT_FIELDS})
    return CatalogEntry(attempt=attempt, **row)


def in_file_order(table: pa.Table) -> pa.Table:
    """Sorts rows by the latest start first. That is their order in a file, and so of rows that tie in a search."""
    return table.sort_by([("start_ms", "descending"), ("attempt_hash", "ascending")])


def read_table(files: CatalogFiles, file: CatalogFile) -> pa.Table:
    data = files.read(file)
    if file.partition == JOURNAL:
        return in_file_order(to_table(decode_journal(data)))
    return pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False).cast(SCHEMA)


def encode_parquet(table: pa.Table) -> bytes:
    output = pa.BufferOutputStream()
    # parquet_columns.py reads these files too, and knows only this compression.
    pq.write_table(in_file_order(table), output, compression="zstd", store_schema=False)
    return output.getvalue().to_pybytes()


def winners(attempt_hash: Ints, sequence: Ints, added_ns: Ints) -> Mask:
    """Marks one row of each attempt: the one with the highest sequence, and then the latest added."""
    ordered = np.sort(attempt_hash)
    # Most attempts have one row, and sorting by three keys is slow.
    won = ~among(attempt_hash, ordered[1:][ordered[1:] == ordered[:-1]])
    rivals = np.flatnonzero(~won)
    rivals = rivals[np.lexsort((added_ns[rivals], sequence[rivals], attempt_hash[rivals]))]
    won[rivals] = True
    won[rivals[:-1]] = attempt_hash[rivals[:-1]] != attempt_hash[rivals[1:]]
    return won


def among(hashes: Ints, wanted: Ints) -> Mask:
    return np.array(pc.is_in(pa.array(hashes, pa.int64()), pa.array(wanted, pa.int64())), np.bool_)


def within(values: Ints, low: int | None, high: int | None) -> Mask:
    above = np.ones(len(values), np.bool_) if low is None else values >= low
    return above if high is None else above & (values <= high)
