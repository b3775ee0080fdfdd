"""Compares what two snapshots hold, however their records were batched, a few records at a time."""

from collections.abc import Iterator
from itertools import starmap, zip_longest
from operator import eq
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from uimeta.model.environment import DAMAGE
from uimeta.model.jobs import JOB_PROPERTIES
from uimeta.model.kinds import Chunks, Rows, model_kinds
from uimeta.model.spark_properties import spark_properties
from uimeta.snapshot import Snapshot
from uimeta.snapshot.reader import key_bounds


def differing_kinds(one: Snapshot, other: Snapshot) -> list[str]:
    """Return the names of the kinds of record in which two snapshots differ."""
    # The indexed properties are the operator's choice among settings that the environment holds anyway.
    attempts = [replace(snapshot.header.attempt, properties={}) for snapshot in (one, other)]
    summary = [] if _equal(*attempts) else ["summary"]
    return summary + [kind.name for kind in model_kinds() if not _same(kind, one, other)]


def _same(kind: Rows[Any] | Chunks, one: Snapshot, other: Snapshot) -> bool:
    if kind is DAMAGE:
        # How skipped lines are grouped and ordered depends on the blocks in which the log was read.
        return (one.get(DAMAGE) is None) == (other.get(DAMAGE) is None)
    if isinstance(kind, Chunks):
        return sum(_row_hash_sums(one, kind)) % 2**64 == sum(_row_hash_sums(other, kind)) % 2**64
    # Equal rows nearly always have equal bytes, and decoding them all would take half as long as the replay.
    if all(starmap(eq, zip_longest(one.encoded_items(kind), other.encoded_items(kind)))):
        return True
    rows = [_job_properties(side) if kind is JOB_PROPERTIES else side.items(kind) for side in (one, other)]
    return all(_equal(left, right) for left, right in zip_longest(*rows))


def _job_properties(snapshot: Snapshot) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield what differs from the environment once masked. In kept events, a secret no longer differs before that."""
    spark = spark_properties(snapshot)
    for job_id, properties in snapshot.items(JOB_PROPERTIES):
        if own := {name: value for name, value in properties.items() if spark.get(name) != value}:
            yield job_id, own


def _equal(left: object, right: object) -> bool:
    # A NaN equals nothing, but its encoding does.
    return left == right or _encoded(left) == _encoded(right)


def _encoded(value: object) -> bytes:
    return msgspec.msgpack.encode(msgspec.to_builtins(value, str_keys=True), order="deterministic")


def _row_hash_sums(snapshot: Snapshot, kind: Chunks) -> Iterator[int]:
    """Yield each table's sum of row hashes. Zeros and empty texts add nothing, since a record may leave them out."""
    for segment in snapshot.segments(kind.name):
        for table in segment.tables(kind.name, *key_bounds(None, None)):
            hashes = np.ones(len(table), np.uint64)
            for name in table.names:
                if name in table.labels:
                    values = np.array([_hash(text) if text else 0 for text in table.labels[name]], np.uint64)
                    values = values[table[name]]
                else:
                    values = table[name].astype(np.uint64)
                hashes += _scrambled(values) * np.uint64(_hash(name) | 1)
            yield int(_scrambled(hashes).sum())


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="surrogatepass"))


def _scrambled(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Mix the bits of each value, one to one, so that zero stays zero."""
    for _ in range(3):
        values = (values ^ (values >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return values
