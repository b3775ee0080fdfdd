"""Columns that are only ever shown, which need not stay in memory."""

import tempfile
import threading
import weakref

import numpy as np
import pyarrow as pa
import zstandard

from uimeta.columns import Ints
from uimeta.errors import UimetaError

_BLOCK_ROWS = 256
# A table below this size stays in memory, so that the many small ones take no file descriptor.
_MAX_BYTES_IN_MEMORY = 1 << 20


class CompressedBlocks:
    """A table as small compressed blocks, in a temporary file without a name. Thread-safe."""

    def __init__(self, table: pa.Table) -> None:
        self._schema = table.schema
        self._lock = threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(_MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = [0]
        compressor = zstandard.ZstdCompressor(level=1)
        try:
            for batch in table.to_batches(_BLOCK_ROWS):
                self._file.write(compressor.compress(batch.serialize().to_pybytes()))
                self._offsets.append(self._file.tell())
            self._file.flush()
        except OSError as error:
            raise UimetaError(f"the catalog needs a temporary file: {error}; make room, or set TMPDIR") from error

    def take(self, rows: Ints, names: list[str]) -> pa.Table:
        """Returns some columns of some rows, which must be distinct and in ascending order."""
        blocks, starts = np.unique(rows // _BLOCK_ROWS, return_index=True)
        pieces = zip(blocks.tolist(), np.split(rows % _BLOCK_ROWS, starts[1:]), strict=True)
        batches = ((self._block(index).select(names), own) for index, own in pieces)
        return pa.Table.from_batches([batch if len(own) == len(batch) else batch.take(own) for batch, own in batches])

    def _block(self, index: int) -> pa.RecordBatch:
        with self._lock:
            self._file.seek(self._offsets[index])
            data = self._file.read(self._offsets[index + 1] - self._offsets[index])
        return pa.ipc.read_record_batch(pa.py_buffer(zstandard.decompress(data)), self._schema)
