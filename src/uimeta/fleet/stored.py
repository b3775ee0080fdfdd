"""Finds the rows with given keys in the fleet's files, while writers add and merge those."""

import logging
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from uimeta.catalog.schema import among
from uimeta.columns import Ints, Mask
from uimeta.fleet import parts
from uimeta.fleet.cache import FleetCache
from uimeta.fleet.files import FleetFile, FleetFiles
from uimeta.processes import reading_ahead
from uimeta.storage import NotFound, StoreError

logger = logging.getLogger(__name__)


class StoredRows:
    """The fleet's files during one request. They are listed once, and again only if some rows are not found."""

    def __init__(self, files: FleetFiles, cache: FleetCache) -> None:
        self._files = files
        self._file_keys = cache.file_keys
        # Reading from local disk is mostly Python's work, for which more threads would only contend.
        self._files_ahead = 2 if files.store.is_local else 8
        self._listing: list[FleetFile] | None = None

    def listed(self) -> list[FleetFile]:
        """List the files anew."""
        self._listing = self._files.listed()
        for path in self._file_keys.copy().keys() - {file.path for file in self._listing}:
            self._file_keys.pop(path, None)
        return self._listing

    def lists(self, keys: Ints, names: list[str], test: parts.TextTest | None) -> Iterator[tuple[Ints, pa.Table]]:
        """Yield the positions of the keys that some file has, each once, with the named list columns of their rows."""
        order, lacking = np.argsort(keys), np.ones(len(keys), np.bool_)
        ordered = keys[order]

        def read(file: FleetFile) -> tuple[Ints, pa.Table] | Exception | None:
            try:
                part = parts.FleetPart.open(self._files, file, names[1:] if test else ())
                self._file_keys[file.path] = part.keys.copy()
                rows = order[np.minimum(ordered.searchsorted(part.keys), len(keys) - 1)]
                wanted = keys[rows] == part.keys
                if not (wanted.any() and set(names).issubset(part.names)):
                    return None
                return _only(wanted, rows, part.read(names, test))
            except (NotFound, StoreError, *parts.DAMAGED) as error:
                return error

        tried, files = set[FleetFile](), self._listing
        while lacking.any():
            is_fresh, moved = files is None, False
            untried = [file for file in (self.listed() if files is None else files) if file not in tried]
            files = self._holding(keys[lacking], untried)
            tried.update(files)
            for file, found in zip(files, reading_ahead(read, files, self._files_ahead), strict=True):
                if isinstance(found, NotFound):
                    # A writer merged it into a file that a new listing has.
                    moved = True
                elif isinstance(found, Exception):
                    logger.info("%s is not used: %s", self._files.store.url_of(file.path), found)
                elif found and (new := lacking[found[0]]).any():
                    lacking[found[0]] = False
                    yield _only(new, *found)
                    if not lacking.any():
                        return
            if is_fresh and not moved:
                return
            files = None

    def keep_only(self, files: list[FleetFile], keys: Ints, invert: bool = False) -> None:
        """Rewrite the files with only the rows that have these keys or, with `invert`, only the others."""
        ordered = np.sort(keys)
        for file in files:
            with suppress(NotFound, StoreError):
                with suppress(*parts.DAMAGED):
                    part = parts.FleetPart.open(self._files, file)
                    is_among = ordered.searchsorted(part.keys, "right") > ordered.searchsorted(part.keys)
                    if (stays := is_among != invert).all():
                        continue
                    parts.write(self._files, part.read().filter(stays), file.access, file.version)
                self._files.delete([file])

    def _holding(self, keys: Ints, files: list[FleetFile]) -> list[FleetFile]:
        """Return the files that hold one of the keys, or that have not been opened yet."""
        known = [self._file_keys.get(file.path, keys[:1]) for file in files]
        hits = np.flatnonzero(among(np.concatenate([keys[:0], *known]), keys))
        ends = np.cumsum(list(map(len, known)))
        return [files[at] for at in np.unique(ends.searchsorted(hits, "right")).tolist()]


def _only(wanted: Mask, rows: Ints, piece: pa.Table) -> tuple[Ints, pa.Table]:
    return rows[wanted], parts.only(piece, wanted)
