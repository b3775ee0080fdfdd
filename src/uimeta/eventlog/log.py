"""What a listing says about one event log."""

from dataclasses import dataclass, replace
from posixpath import basename
from typing import IO, Literal, NamedTuple

import xxhash

from uimeta.eventlog.archive import Archive
from uimeta.storage import Access, Entry, NotFound, Store, narrowest

IN_PROGRESS = ".inprogress"
COMPACT = ".compact"

Source = Store | Archive


class Unreadable(NamedTuple):
    url: str
    reason: str
    # A running application may not have closed its first part yet, which is normal on an object store.
    in_progress: bool = False

    def __str__(self) -> str:
        return f"cannot read {self.url}: {self.reason}"


class Part(NamedTuple):
    """A file with events in it. Numbers rise in reading order, and stay the same while the log grows."""

    number: int
    file: Entry

    @property
    def name(self) -> str:
        return basename(self.file.path).removesuffix(IN_PROGRESS)


@dataclass(frozen=True, slots=True)
class EventLog:
    """One attempt's log. `open_log(url)` gives it again with fresh sizes, also once `.inprogress` is renamed away."""

    source: Source
    url: str
    # This names the file, or the directory if the log has parts.
    name: str
    # This is the directory or zip that holds it.
    location: str
    layout: Literal["single", "rolling", "rollover"]
    parts: tuple[Part, ...]
    in_progress: bool
    status_file: Entry | None = None

    @property
    def key(self) -> str:
        """The log's URL without `.inprogress`, which stays the same when the application ends."""
        return self.url.removesuffix(IN_PROGRESS)

    @property
    def files(self) -> list[Entry]:
        return [part.file for part in self.parts] + ([self.status_file] if self.status_file else [])

    @property
    def size(self) -> int:
        return sum(part.file.size for part in self.parts)

    @property
    def stored_bytes(self) -> int:
        """The room that the log takes in its store. Inside a zip, that is less than its size."""
        if isinstance(self.source, Archive):
            return sum(self.source.packed_sizes.get(part.file.path, 0) for part in self.parts)
        return self.size

    @property
    def modified_ms(self) -> int:
        return max(file.modified_ms for file in self.files)

    @property
    def compacted(self) -> bool:
        return self.layout == "rolling" and self.parts[0].name.endswith(COMPACT)

    @property
    def access(self) -> Access | None:
        """The permissions of those who may read every part."""
        return narrowest(part.file.access for part in self.parts)

    @property
    def fingerprint(self) -> str:
        """A hash of the listing, which changes whenever the log's bytes may have changed."""
        files = [(basename(file.path), file.size, file.version) for file in self.files]
        return xxhash.xxh3_64_hexdigest(ascii(files).encode())

    def open(self, file: Entry, offset: int = 0) -> IO[bytes]:
        """Open one of `files`, and return a stream of its stored bytes."""
        try:
            return self.source.open(file.path, offset)
        except NotFound:
            if not file.path.endswith(IN_PROGRESS):
                raise
            return self.source.open(file.path.removesuffix(IN_PROGRESS), offset)

    def download_path(self, file: Entry) -> str:
        """Return where one of `files` goes in a zip of the log."""
        return basename(file.path) if self.layout == "single" else f"{self.name}/{basename(file.path)}"

    def alone(self, part: Part) -> "EventLog":
        """Return one part as a log of its own, so that a caller can read file by file."""
        growing = self.in_progress and part == self.parts[-1]
        return replace(self, layout="single", parts=(part,), in_progress=growing, status_file=None)
