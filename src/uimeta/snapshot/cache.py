"""The memory that snapshots share."""

import threading
from collections.abc import Hashable
from operator import itemgetter
from typing import Any

from cachetools import Cache, LRUCache, TTLCache

_ENTRY_OVERHEAD_BYTES = 400


class RecordCache:
    """A thread-safe cache of the most recently used values, bounded by their total size and optionally by age."""

    def __init__(self, max_bytes: int = 64 << 20, max_seconds: float | None = None) -> None:
        self._entries: Cache[Hashable, tuple[Any, int]] = (
            TTLCache(max_bytes, max_seconds, getsizeof=itemgetter(1))
            if max_seconds
            else LRUCache(max_bytes, getsizeof=itemgetter(1))
        )
        self._lock = threading.Lock()

    @property
    def used_bytes(self) -> int:
        return int(self._entries.currsize)

    @property
    def max_bytes(self) -> int:
        return int(self._entries.maxsize)

    def get(self, key: Hashable) -> Any:
        with self._lock:
            return self._entries.get(key, (None, 0))[0]

    def put(self, key: Hashable, value: object, size_bytes: int) -> None:
        size_bytes += _ENTRY_OVERHEAD_BYTES
        if size_bytes <= self._entries.maxsize:
            with self._lock:
                self._entries[key] = value, size_bytes
