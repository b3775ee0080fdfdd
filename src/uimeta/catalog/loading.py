"""Brings the index up to date with the store, while writers add and merge files."""

import logging
from contextlib import suppress

import pyarrow as pa

from uimeta.catalog.files import JOURNAL, CatalogFile, CatalogFiles, DamagedCatalogFile
from uimeta.catalog.index import CatalogIndex
from uimeta.catalog.part import CatalogPart
from uimeta.catalog.schema import read_table
from uimeta.storage import NotFound

_MAX_LISTINGS = 10

logger = logging.getLogger(__name__)


class IndexLoader:
    def __init__(self, files: CatalogFiles) -> None:
        self._files = files
        self._index = CatalogIndex({})
        self._damaged: set[CatalogFile] = set()

    def refreshed(self) -> CatalogIndex:
        """Returns the index of the files that exist now. It reads only the new ones."""
        parts = dict(self._index.parts)
        previous = {*parts, *self._damaged}
        for _ in range(_MAX_LISTINGS):
            listed = self._files.listed()
            for file in listed:
                if file not in parts and file not in self._damaged:
                    with suppress(NotFound):
                        self._load(file, parts)
            # A listing that overlaps a merge can miss both its inputs and its output, but the next will then differ.
            is_settled = previous.issubset(listed) and all(
                file in previous or file.partition == JOURNAL for file in listed
            )
            if is_settled and all(file in parts or file in self._damaged for file in listed):
                parts = {file: parts[file] for file in listed if file in parts}
                self._damaged.intersection_update(listed)
                break
            previous = set(listed)
        if parts.keys() != self._index.parts.keys():
            self._index = CatalogIndex(parts, self._index)
        return self._index

    def _load(self, file: CatalogFile, parts: dict[CatalogFile, CatalogPart]) -> None:
        try:
            parts[file] = CatalogPart(read_table(self._files, file))
            if file.partition != JOURNAL:
                pa.default_memory_pool().release_unused()
        except DamagedCatalogFile as error:
            logger.warning("%s", error)
            self._damaged.add(file)
