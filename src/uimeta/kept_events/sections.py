"""The sections of a piece, each one zstd frame. Every reader here takes a limit, since the bytes may be forged."""

import numpy as np
import zstandard

from uimeta.columns import Ints
from uimeta.kept_events.integers import from_varints, to_varints

# Templates repeat one another object by object: the operators of plans, the RDDs of stages, the accumulables of tasks.
_OBJECT_START = b'{"'
_FRAGMENT_END = b"\2\2"
# From this size, a run of like bytes repays an entropy table of its own.
_OWN_BLOCK_BYTES = 400
# Level 16 saves a twentieth and takes twenty times as long. A section can afford that only if it is small, both in
# itself and beside the piece's text.
_SMALL_BYTES = 256 << 10
_SMALL_SHARE = 1 / 32


def compress(runs: list[bytes], text_bytes: int) -> bytes:
    size = sum(map(len, runs))
    parameters = zstandard.ZstdCompressionParameters.from_level(
        16 if size <= min(_SMALL_BYTES, _SMALL_SHARE * text_bytes) else 9,
        source_size=size or 1,
        window_log=min(max(size.bit_length(), 10), 27),
        enable_ldm=size > 1 << 20,
    )
    compressor = zstandard.ZstdCompressor(compression_params=parameters).compressobj(size)
    output = []
    for run in runs:
        output.append(compressor.compress(run))
        if len(run) >= _OWN_BLOCK_BYTES:
            output.append(compressor.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK))
    return b"".join([*output, compressor.flush()])


def expand(section: bytes, max_bytes: int) -> bytes:
    if not 0 <= zstandard.frame_content_size(section) <= max_bytes:
        raise ValueError("a section is larger than it can be")
    return zstandard.ZstdDecompressor().decompress(section)


def compress_integers(values: Ints, text_bytes: int) -> bytes:
    return compress([to_varints(values)], text_bytes)


def expand_integers(section: bytes, count: int) -> Ints:
    return from_varints(expand(section, 10 * count), count)


def compress_fragments(text: bytes, max_fragments: int, text_bytes: int) -> tuple[int, bytes, bytes]:
    """Return how many fragments the text has, a section of the distinct ones, and one of their order."""
    distinct: dict[bytes, int] = {}
    fragments = text.split(_OBJECT_START, max_fragments - 1)
    order = np.array([distinct.setdefault(fragment, len(distinct)) for fragment in fragments], np.int64)
    is_new = np.diff(np.maximum.accumulate(order), prepend=-1) > 0
    codes = np.where(is_new, 0, order + 1)
    return len(order), compress([_FRAGMENT_END.join(distinct)], text_bytes), compress_integers(codes, text_bytes)


def expand_fragments(count: int, distinct: bytes, order: bytes, max_bytes: int) -> bytes:
    fragments = expand(distinct, max_bytes).split(_FRAGMENT_END, count)
    codes = expand_integers(order, count)
    places = np.where(codes == 0, np.cumsum(codes == 0), codes) - 1
    if np.array(list(map(len, fragments)))[places].sum() > max_bytes:
        raise ValueError("its templates are longer than its text")
    return _OBJECT_START.join(map(fragments.__getitem__, places.tolist()))
