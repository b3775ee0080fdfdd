"""The places that hold event logs, which may be given with Hadoop's wildcards."""

import fnmatch
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from posixpath import basename, join

from uimeta.eventlog.layouts import is_hidden
from uimeta.eventlog.log import IN_PROGRESS, Unreadable
from uimeta.storage import Store, StoreError, open_parent, open_store

NO_MATCH = "no file or directory matches it"

_WILDCARD = re.compile(r"[*?]|\[[^/]+\]|\{[^/]*\}")
_ALTERNATIVES = re.compile(r"\{([^{}]*)\}")


class LogLocation:
    """A directory, a log or a zip, or a pattern such as `gs://bucket/*/spark-job-history` that stands for several."""

    def __init__(self, location: str, options: Mapping[str, str]) -> None:
        self.url = open_store(location, options).url
        self._options = options
        # The host or bucket is never a pattern, and the brackets of an IPv6 address are no wildcard.
        scheme, separator, rest = self.url.partition("://")
        path_start = len(scheme + separator + rest.partition("/")[0]) if separator else 0
        wildcard = _WILDCARD.search(self.url, path_start)
        base_end = self.url.rindex("/", 0, wildcard.start()) + 1 if wildcard else len(self.url)
        self._base, self._segments = self.url[:base_end], self.url[base_end:].split("/") if wildcard else []

    @cached_property
    def is_pattern(self) -> bool:
        """Whether the location has a wildcard. A file or directory that really has that name is meant literally."""
        return bool(self._segments) and not _exists(*open_parent(self.url, self._options))

    def matches(self) -> list[str | Unreadable]:
        """Return the URLs that the location stands for now, and the directories that could not be searched."""
        if not self.is_pattern:
            return [self.url]
        found = list(_expand(open_store(self._base, self._options), "", self._segments))
        return found or [Unreadable(self.url, NO_MATCH)]

    def holds(self, url: str) -> bool:
        """Return whether a log's URL is the location or lies inside it."""
        if _holds(self.url, url):
            return True
        names = url.removeprefix(self._base).split("/")[: len(self._segments)]
        if not (names and url.startswith(self._base) and len(names) == len(self._segments)):
            return False
        *parents, last = names
        spellings = (last, last.partition("!")[0], last.removesuffix(IN_PROGRESS), last + IN_PROGRESS)
        return any(all(map(_matches, [*parents, name], self._segments)) for name in spellings) and self.is_pattern


class LogLocations:
    """The locations that the operator gave."""

    def __init__(self, locations: Iterable[str], options: Mapping[str, str]) -> None:
        self.all = [LogLocation(location, options) for location in locations]

    def hold(self, url: str) -> bool:
        """Return whether a log's URL is one of the locations, or lies inside one."""
        return any(location.holds(url) for location in self.all)

    def expanded(self) -> tuple[str, ...]:
        """Return the locations with each pattern replaced by what it matches now."""
        return tuple(url for location in self.all for url in location.matches() if isinstance(url, str))


def _holds(root: str, url: str) -> bool:
    # A location that is a log gains or loses its mark as the application runs and ends.
    return url.removesuffix(IN_PROGRESS) == root.removesuffix(IN_PROGRESS) or url.startswith(
        (f"{root.rstrip('/')}/", f"{root}!")
    )


def _expand(store: Store, prefix: str, segments: list[str]) -> Iterator[str | Unreadable]:
    segment, *rest = segments
    if not _WILDCARD.search(segment):
        paths = [join(prefix, segment)] if rest or _exists(store, join(prefix, segment)) else []
    else:
        files, directories = store.list_dir(prefix)
        candidates = directories if rest else [*directories, *(file.path for file in files)]
        paths = sorted({path for path in candidates if _matches(basename(path), segment)})
    for path in paths:
        try:
            yield from _expand(store, path, rest) if rest else [store.url_of(path)]
        except StoreError as error:
            yield Unreadable(store.url_of(path), str(error))


def _matches(name: str, segment: str) -> bool:
    if name == segment:
        return True
    if choice := _ALTERNATIVES.search(segment):
        before, after = segment[: choice.start()], segment[choice.end() :]
        return any(_matches(name, before + alternative + after) for alternative in choice[1].split(","))
    return not is_hidden(name) and fnmatch.fnmatchcase(name, segment.replace("[^", "[!"))


def _exists(store: Store, path: str) -> bool:
    return store.has_directory(path) or store.has_file(path)
