"""The catalog's attempts as Spark's /applications groups, filters and orders them."""

import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from uimeta.catalog.index import CatalogIndex
from uimeta.catalog.query import ApplicationsQuery, ListedAttempts, ListedBatch
from uimeta.catalog.schema import within
from uimeta.columns import Ints, Mask, ranges

_APPLICATIONS_AT_ONCE = 4096
# A batch ends at about one application in this many.
_BATCH_APPLICATIONS = 1024

_lists: "WeakKeyDictionary[CatalogIndex, _ApplicationList]" = WeakKeyDictionary()
_lists_lock = threading.Lock()


def list_applications(index: CatalogIndex, query: ApplicationsQuery) -> Iterator[ListedBatch]:
    """Returns the matching applications in batches, the latest end first."""
    with _lists_lock:
        if index not in _lists:
            _lists[index] = _ApplicationList(index)
        return _lists[index].applications(index, query)


class _ApplicationList:
    """The grouping and order that all lists of one index share. It must not hold the index, or neither is freed."""

    def __init__(self, index: CatalogIndex) -> None:
        self._rows, self._counts = _grouped(index)
        self._firsts = self._counts.cumsum(dtype=np.int32) - self._counts
        latest = self._rows[self._firsts]
        self._completed = index.numbers("completed")[latest]
        self._runs = _runs(index.numbers("end_ms")[latest])
        self._ordered_runs: dict[int, Ints] = {}
        self._ends_batch = index.numbers("app_hash")[latest] % _BATCH_APPLICATIONS == 0
        # A row never changes, and these tell it from all others, whichever file holds it.
        self._versions = (index.numbers("attempt_hash") ^ index.numbers("added_ns"))[self._rows]

    def applications(self, index: CatalogIndex, query: ApplicationsQuery) -> Iterator[ListedBatch]:
        for batch in self._batches(self._in_order(index, query)):
            places = ranges(self._firsts[batch], self._counts[batch])
            key = index.lineage, xxh3_128_digest(self._versions[places].data)
            yield ListedBatch(key, partial(_attempts, index, self._rows[places]))

    def _in_order(self, index: CatalogIndex, query: ApplicationsQuery) -> Iterator[Ints]:
        matches = self._matches(index, query)
        remaining = len(matches) if query.limit is None else query.limit
        for number, run in enumerate(self._runs):
            if remaining > 0 and (found := np.count_nonzero(matches[run])):
                apps = self._first_of_run(index, number, min(len(run), remaining + len(run) - int(found)))
                apps = apps[matches[apps]][:remaining]
                remaining -= len(apps)
                yield apps

    def _batches(self, ordered: Iterator[Ints]) -> Iterator[Ints]:
        """Yields batches that are cut by the applications' ids, so that a change leaves all other batches as they were.

        The server caches encoded batches, which makes a list of 20,000 six times as fast after a change.
        """
        rest: Ints = np.zeros(0, np.int32)
        for apps in ordered:
            rest = np.concatenate([rest, apps])
            while len(rest):
                ends = self._ends_batch[rest[:_APPLICATIONS_AT_ONCE]]
                if (size := int(ends.argmax()) + 1 if ends.any() else _APPLICATIONS_AT_ONCE) > len(rest):
                    break
                yield rest[:size]
                rest = rest[size:]
        if len(rest):
            yield rest

    def _matches(self, index: CatalogIndex, query: ApplicationsQuery) -> Mask:
        running_matches = query.max_end_ms is None or query.max_end_ms > time.time() * 1000
        ends_match = within(index.numbers("end_ms"), query.min_end_ms, query.max_end_ms)[self._rows]
        in_range = within(index.numbers("start_ms"), query.min_start_ms, query.max_start_ms)[self._rows]
        in_range &= np.where(self._completed.repeat(self._counts), ends_match, running_matches)
        matches: Mask = np.logical_or.reduceat(in_range, self._firsts)
        return matches if query.completed is None else matches & (self._completed == query.completed)

    def _first_of_run(self, index: CatalogIndex, number: int, count: int) -> Ints:
        """Returns at least the first `count` applications of a run. As in Spark, equal ends come by descending id."""
        apps, ordered = self._runs[number], self._ordered_runs.get(number)
        if ordered is None or len(ordered) < count:
            keys: Any = index.take(self._rows[self._firsts[apps]], ["end_ms", "app_id"])
            by: Any = [("end_ms", "descending"), ("app_id", "descending")]
            order = pc.select_k_unstable(keys, count, by) if count < len(apps) // 4 else pc.sort_indices(keys, by)
            ordered = self._ordered_runs[number] = apps[order.to_numpy()]
        return ordered


def _attempts(index: CatalogIndex, rows: Ints) -> ListedAttempts:
    return ListedAttempts(**index.take(rows, ListedAttempts._fields).to_pydict())


def _grouped(index: CatalogIndex) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns the listed rows by application and then latest start first, and how many each application has."""
    rows = np.flatnonzero(index.listed).astype(np.int32)
    hashes = index.numbers("app_hash")[rows]
    rows = rows[np.argsort(hashes)]
    hashes.sort()
    is_bound = np.ones(len(rows) + 1, np.bool_)
    is_bound[1:-1] = hashes[1:] != hashes[:-1]
    # Most applications have one attempt, and sorting by two keys is slow.
    retried = np.flatnonzero(~(is_bound[:-1] & is_bound[1:]))
    hashes, attempts = hashes[retried], rows[retried]
    rows[retried] = attempts[np.lexsort((~index.numbers("start_ms")[attempts], hashes))]
    return rows, np.diff(np.flatnonzero(is_bound).astype(np.int32))


def _runs(ends_ms: Ints) -> list[Ints]:
    """Returns runs of applications, the latest end first, so that a list compares ids only in those it shows."""
    keys = ~ends_ms
    apps = np.argsort(keys).astype(np.int32)
    keys.sort()
    return np.split(apps, np.unique(keys.searchsorted(keys[::_APPLICATIONS_AT_ONCE]))[1:])
