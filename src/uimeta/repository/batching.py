"""Gives a worker small logs in batches, which share one hand-over and one file of the catalog and of the fleet."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple, TypeVar

from uimeta.eventlog import EventLog
from uimeta.eventlog.chunks import PLAIN
from uimeta.eventlog.encoders import codec_named_by
from uimeta.processes import overlapping
from uimeta.storage import Store
from uimeta.storage.urls import is_local

T = TypeVar("T")

_USUAL_COMPRESSION = 10


class BatchLimits(NamedTuple):
    logs: int
    text_bytes: float

    def length(self, next_logs: Iterable[EventLog], waiting: int, workers: int) -> int:
        """Returns how many of the next logs make a batch. It shrinks with the backlog, so that no worker idles."""
        totals = accumulate(map(text_bytes, islice(next_logs, min(self.logs, waiting // (2 * workers)) or 1)))
        return max(1, sum(total <= self.text_bytes for total in totals))

    def split(self, logs: Sequence[EventLog], workers: int) -> Iterator[Sequence[EventLog]]:
        start = 0
        while start < len(logs):
            length = self.length(logs[start : start + self.logs], len(logs) - start, workers)
            yield logs[start : start + length]
            start += length


def text_bytes(log: EventLog) -> int:
    """Estimates the size of a log's text from its listing."""
    return log.size * (1 if codec_named_by(log.parts[-1].name) == PLAIN else _USUAL_COMPRESSION)


def for_each_log(work: Callable[[EventLog], T], logs: Sequence[EventLog], store: Store) -> list[T]:
    """Returns the results of work that reads each log and the store."""
    return list(overlapping(work, logs, store.is_local and all(is_local(log.url) for log in logs)))
