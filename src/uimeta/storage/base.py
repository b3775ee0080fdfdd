"""The interface that every store implements."""

import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from typing import BinaryIO, Literal, NamedTuple

import msgspec

from uimeta.storage.errors import InvalidPath, NotFound

Operation = Literal["list", "stat", "read", "create", "delete"]

# Marks a file that is still being written, on stores that publish by a link or a rename. Listings leave it out.
PENDING_PREFIX = ".uimeta-pending-"

_requests: Counter[Operation] = Counter()
_requests_lock = threading.Lock()


def request_counts() -> Counter[Operation]:
    """The requests that this process has made to all stores. Subtract two readings to measure a piece of work."""
    with _requests_lock:
        return _requests.copy()


def count_request(operation: Operation) -> None:
    with _requests_lock:
        _requests[operation] += 1


class Access(msgspec.Struct, frozen=True):
    """The permissions and group of a file, on a store with POSIX permissions."""

    mode: int
    group: str | None = None

    def mode_for_copy(self, *, same_group: bool) -> int:
        """Return the mode for a file derived from this one. We may write it, and no one new may read it."""
        return 0o600 | self.mode & (0o044 if same_group or self.mode & 0o044 == 0o044 else 0)

    def intersect(self, other: "Access") -> "Access":
        """Return the access that admits only those who may read both files."""
        if self.group == other.group:
            return Access(self.mode & other.mode, self.group)
        return Access(self.mode_for_copy(same_group=False) & other.mode_for_copy(same_group=False))


def narrowest(accesses: Iterable[Access | None]) -> Access | None:
    """Returns the access that all of some files allow, which is the access for a file that is made from them."""
    known = set(filter(None, accesses))
    return reduce(Access.intersect, known) if known else None


class Entry(msgspec.Struct, frozen=True, gc=False):
    """A file's description. `path` is relative to the store's root, and `version` changes if the bytes may have."""

    path: str
    size: int
    modified_ms: int
    version: str
    access: Access | None = None


class Listing(NamedTuple):
    """One level of a directory, sorted. Paths are relative to the store's root, with no slash at the end."""

    files: list[Entry]
    directories: list[str]


class Store(ABC):
    """The files under one root. A store is synchronous and thread-safe, and can be pickled.

    Paths are relative and separated by `/`. A prefix is a directory: it matches complete segments, and "" is the root.
    """

    # Whether it has keys and no real directories. Listing a tree, from any point, then costs as little as one level.
    flat = False
    # Whether `url` is a path on this machine.
    is_local = False
    # Whether a directory can hold only so many entries. HDFS allows 1,048,576 by default.
    limits_directories = False

    def __init__(self, url: str, options: Mapping[str, str]) -> None:
        self.url = url
        self.options = dict(options)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url!r})"

    def __reduce__(self) -> tuple[type["Store"], tuple[object, ...]]:
        return type(self), (self.url, self.options)

    def url_of(self, path: str) -> str:
        return f"{self.url.removesuffix('/')}/{path}" if path else self.url

    def child(self, prefix: str) -> "Store":
        """The store rooted at a directory of this one."""
        return type(self)(self.url_of(checked_prefix(prefix)), self.options)

    def list(self, prefix: str = "", start_after: str | None = None) -> Iterator[Entry]:
        """Every file under the prefix whose path sorts after `start_after`, in order, fetched as it is needed."""
        return self._walk(checked_prefix(prefix), start_after or "")

    def _walk(self, prefix: str, start_after: str) -> Iterator[Entry]:
        files, directories = self.list_dir(prefix)
        children: dict[str, Entry | None] = {entry.path: entry for entry in files}
        children.update((f"{directory}/", None) for directory in directories)
        for path in sorted(children):
            if (entry := children[path]) is not None:
                if path > start_after:
                    yield entry
            elif path > start_after or start_after.startswith(path):
                yield from self._walk(path[:-1], start_after)

    def has_file(self, path: str) -> bool:
        with suppress(NotFound):
            return bool(self.stat(path))
        return False

    def open_file_problem(self) -> str | None:
        """Why the logs of running applications cannot be read, although this kind of store usually allows that.

        It may make a request, at most once a minute.
        """
        return None

    def delete_abandoned(self, prefix: str, before_ms: float) -> None:  # noqa: B027
        """Delete the pending files under the prefix that writers left before this time. A bucket has none."""

    @abstractmethod
    def list_dir(self, prefix: str = "") -> Listing:
        """The files and directories directly under the prefix. An absent prefix is empty."""

    @abstractmethod
    def stat(self, path: str) -> Entry:
        """Return the description of a file. It raises NotFound for a directory too."""

    @abstractmethod
    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        """Return a range of a file, cut short where the file ends."""

    @abstractmethod
    def read_tail(self, path: str, length: int) -> bytes:
        """Return the last `length` bytes of a file, or all of a shorter one."""

    @abstractmethod
    def open(self, path: str, offset: int = 0) -> BinaryIO:
        """Return a forward-only stream, which the caller closes. `read(n)` is short only at the end of the file."""

    @abstractmethod
    def create(self, path: str, data: bytes | BinaryIO, access: Access | None = None) -> None:
        """Write a new file, durably and all at once, or raise AlreadyExists. A stream is read from where it stands.

        With `access`, no one may read the new file who could not read the one that `access` describes.
        """

    @abstractmethod
    def delete(self, path: str) -> None:
        """Remove a file if it is there."""

    @abstractmethod
    def has_directory(self, prefix: str) -> bool:
        """Whether the directory exists. In a bucket, that means that some key lies under the prefix."""

    @abstractmethod
    def remove_directory(self, path: str) -> None:
        """Remove a directory if it is there and empty. Nothing inside it is ever removed, and neither is a file."""


def checked_path(path: str) -> str:
    """Return the path, or raise InvalidPath if it could leave the store's root."""
    if "\0" in path or not {"", ".", ".."}.isdisjoint(path.split("/")):
        raise InvalidPath(f"{path!r} is not a path inside the store: it must be relative, with no empty or dot segment")
    return path


def checked_prefix(prefix: str) -> str:
    """Return a directory's path without its final slash. Unlike a file's, it may be empty."""
    return prefix and checked_path(prefix.removesuffix("/"))
