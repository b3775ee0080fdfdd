"""The store for local disk and for file systems that are mounted there."""

import errno
import grp
import io
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from uimeta.storage.base import (
    PENDING_PREFIX,
    Access,
    Entry,
    Listing,
    Store,
    checked_path,
    checked_prefix,
    count_request,
)
from uimeta.storage.errors import AlreadyExists, NotFound, StoreError

_ABSENT = {errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG, errno.ELOOP}
_CREATE_ATTEMPTS = 10
_MAX_SCANS = 3


class LocalStore(Store):
    """The files under a directory of this machine."""

    is_local = True

    def list_dir(self, prefix: str = "") -> Listing:
        prefix = checked_prefix(prefix)
        count_request("list")
        known: dict[str, Entry] = {}
        # A file that vanishes during a scan has often been replaced by one that the scan was too early to see.
        for _ in range(_MAX_SCANS):
            listing, is_whole = self._scan(prefix, known)
            if is_whole:
                break
            known = {entry.path: entry for entry in listing.files}
        return listing

    def _scan(self, prefix: str, known: dict[str, Entry]) -> tuple[Listing, bool]:
        """Returns a directory's listing, and whether every file in it was still there when it was looked at."""
        listing, is_whole = Listing([], []), True
        directory = self.url_of(prefix)
        with suppress(NotFound), _reading(directory), os.scandir(directory) as children:
            for child in sorted(children, key=lambda child: child.name):
                path = f"{prefix}/{child.name}" if prefix else child.name
                try:
                    if child.is_dir():
                        if not (child.is_symlink() and self._links_to_an_ancestor(path)):
                            listing.directories.append(path)
                    elif child.is_file() and not child.name.startswith(PENDING_PREFIX):
                        listing.files.append(known.get(path) or _entry(path, child.stat()))
                except OSError as error:
                    # A link that leads nowhere we may go must not hide its neighbours.
                    if not child.is_symlink():
                        if error.errno not in _ABSENT:
                            raise
                        is_whole = False
        return listing, is_whole

    def _links_to_an_ancestor(self, link: str) -> bool:
        path = Path(self.url_of(link))
        target = path.resolve()
        return any(parent.resolve().is_relative_to(target) for parent in path.parents)

    def stat(self, path: str) -> Entry:
        location = self.url_of(checked_path(path))
        count_request("stat")
        with _reading(location):
            status = Path(location).stat()
        if stat.S_ISDIR(status.st_mode):
            raise NotFound(f"{location} is a directory, not a file")
        if not stat.S_ISREG(status.st_mode):
            raise StoreError(f"cannot read {location}: it is a pipe or a device; save its content to a file first")
        return _entry(path, status)

    def read(self, path: str, start: int = 0, length: int | None = None) -> bytes:
        with self.open(path) as file:
            available = max(file.seek(0, os.SEEK_END) - start, 0)
            file.seek(start if available else 0)
            return file.read(available if length is None else min(length, available))

    def read_tail(self, path: str, length: int) -> bytes:
        with self.open(path) as file:
            file.seek(max(file.seek(0, os.SEEK_END) - length, 0))
            return file.read(length)

    def open(self, path: str, offset: int = 0) -> BinaryIO:
        location = self.url_of(checked_path(path))
        count_request("read")
        with _reading(location):
            file = _File(io.FileIO(location))
            file.seek(offset)
        return file

    def create(self, path: str, data: bytes | BinaryIO, access: Access | None = None) -> None:
        target = Path(self.url_of(checked_path(path)))
        pending = target.with_name(PENDING_PREFIX + uuid.uuid4().hex)
        count_request("create")
        new_directories: list[Path] = []
        try:
            with _create_file(pending, 0o600 if access else 0o666, new_directories) as file:
                if access:
                    _restrict(file.fileno(), access)
                shutil.copyfileobj(io.BytesIO(data) if isinstance(data, bytes) else data, file, 1 << 20)
                file.flush()
                os.fsync(file.fileno())
            try:
                # Unlike a rename, a link never replaces its target.
                target.hardlink_to(pending)
            except FileExistsError:
                raise AlreadyExists(f"{target} already exists") from None
            finally:
                # After the first, these find little to write, whereas each would take a commit of its own earlier on.
                # A writer that lost the race syncs too, since the winner may rely on the directories that it made.
                for entry in (target, *new_directories):
                    _sync_directory(entry.parent)
        except OSError as error:
            raise StoreError(f"cannot write {target}: {error.strerror or error}") from error
        finally:
            with suppress(OSError):
                pending.unlink()

    def delete_abandoned(self, prefix: str, before_ms: float) -> None:
        for directory, _, names in os.walk(self.url_of(checked_prefix(prefix))):
            for file in (Path(directory, name) for name in names if name.startswith(PENDING_PREFIX)):
                with suppress(OSError):
                    if file.stat().st_mtime * 1000 < before_ms:
                        self.delete(str(file.relative_to(self.url)))

    def delete(self, path: str) -> None:
        target = Path(self.url_of(checked_path(path)))
        count_request("delete")
        try:
            target.unlink()
        except OSError as error:
            if error.errno not in _ABSENT:
                raise StoreError(f"cannot delete {target}: {error.strerror}") from error
            return
        with suppress(OSError):
            for directory in target.parents[: path.count("/")]:
                directory.rmdir()

    def has_directory(self, prefix: str) -> bool:
        location = self.url_of(checked_prefix(prefix))
        count_request("stat")
        with suppress(NotFound), _reading(location):
            return stat.S_ISDIR(Path(location).stat().st_mode)
        return False

    def remove_directory(self, path: str) -> None:
        directory = Path(self.url_of(checked_path(path)))
        count_request("delete")
        try:
            directory.rmdir()
        except OSError as error:
            if error.errno not in {*_ABSENT, errno.ENOTEMPTY, errno.EEXIST}:
                raise StoreError(f"cannot delete {directory}: {error.strerror}") from error


class _File(io.BufferedReader):
    def read(self, size: int | None = -1, /) -> bytes:
        with _reading(self.name):
            return super().read(size)


@contextmanager
def _reading(location: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _ABSENT:
            raise NotFound(f"{location} does not exist") from None
        raise StoreError(f"cannot read {location}: {error.strerror}") from error


def _entry(path: str, status: os.stat_result) -> Entry:
    version = f"{status.st_mtime_ns:x}-{status.st_size:x}"
    return Entry(path, status.st_size, status.st_mtime_ns // 1_000_000, version, _access(status.st_mode, status.st_gid))


@lru_cache(maxsize=1024)
def _access(mode: int, gid: int) -> Access:
    try:
        group = grp.getgrgid(gid).gr_name
    except KeyError:
        group = str(gid)
    return Access(mode & 0o777, group)


def _restrict(descriptor: int, access: Access) -> None:
    same_group = False
    if access.group:
        with suppress(KeyError, OSError):
            os.fchown(
                descriptor, -1, int(access.group) if access.group.isdigit() else grp.getgrnam(access.group).gr_gid
            )
            same_group = True
    os.fchmod(descriptor, access.mode_for_copy(same_group=same_group))


def _create_file(path: Path, mode: int, new_directories: list[Path]) -> BinaryIO:
    def create() -> BinaryIO:
        return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb")

    # A concurrent delete may remove a directory that is still empty, so making it once is not enough.
    for _ in range(_CREATE_ATTEMPTS):
        with suppress(FileNotFoundError):
            _make_directory(path.parent, new_directories)
            return create()
    return create()


def _make_directory(directory: Path, made: list[Path]) -> None:
    if not directory.is_dir():
        _make_directory(directory.parent, made)
        with suppress(FileExistsError):
            directory.mkdir()
        made.append(directory)


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
