"""Writes the framings in which Spark's codecs expect an event log."""

import gzip
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import cramjam
import lzf
import zstandard

from uimeta.eventlog.chunks import PLAIN
from uimeta.eventlog.codecs import LZ4_HEADER, LZ4_MAGIC, SNAPPY_MAGIC, lz4_checksum
from uimeta.eventlog.log import COMPACT

# This is Spark's default block size for lz4 and snappy, which also fits an lzf chunk.
_JAVA_BLOCK_BYTES = 32 << 10
_FRAME_BYTES = 8 << 20


def _lz4_block(data: bytes) -> bytes:
    packed = bytes(cramjam.lz4.compress_block(data, store_size=False))
    method, body = (0x20, packed) if len(packed) < len(data) else (0x10, data)
    # The token's low bits give the block size, as a power of two times 1 kB.
    return LZ4_HEADER.pack(LZ4_MAGIC, method | 5, len(body), len(data), lz4_checksum(data)) + body


def _snappy_chunk(data: bytes) -> bytes:
    packed = bytes(cramjam.snappy.compress_raw(data))
    return len(packed).to_bytes(4) + packed


def _lzf_chunk(data: bytes) -> bytes:
    packed: bytes | None = lzf.compress(data, len(data))
    if packed is None:
        return struct.pack(">2sBH", b"ZV", 0, len(data)) + data
    return struct.pack(">2sBHH", b"ZV", 1, len(packed), len(data)) + packed


class _Framing(NamedTuple):
    frame: Callable[[bytes], bytes]
    frame_bytes: int = _FRAME_BYTES
    header: bytes = b""
    trailer: bytes = b""


_FRAMINGS = {
    PLAIN: _Framing(bytes),
    # Spark uses this level too.
    "zstd": _Framing(lambda data: zstandard.compress(data, 1)),
    "gzip": _Framing(lambda data: gzip.compress(data, compresslevel=1)),
    "lz4": _Framing(_lz4_block, _JAVA_BLOCK_BYTES, trailer=_lz4_block(b"")),
    "snappy": _Framing(_snappy_chunk, _JAVA_BLOCK_BYTES, header=SNAPPY_MAGIC + struct.pack(">II", 1, 1)),
    "lzf": _Framing(_lzf_chunk, _JAVA_BLOCK_BYTES),
}


def codec_named_by(name: str) -> str:
    extension = name.removesuffix(COMPACT).rpartition(".")[2]
    codec = {"gz": "gzip", "zst": "zstd"}.get(extension, extension)
    return codec if codec in _FRAMINGS else PLAIN


def encode(blocks: Iterable[bytes], codec: str) -> Iterator[bytes]:
    frame, size, header, trailer = _FRAMINGS[codec]
    yield header
    for block in blocks:
        yield b"".join(frame(block[start : start + size]) for start in range(0, len(block), size))
    yield trailer
