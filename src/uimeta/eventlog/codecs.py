"""The framings of Spark's codecs, and gzip. A frame is the least that can be decoded without what came before."""

import re
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cramjam
import lzf
import xxhash
import zstandard

from uimeta.eventlog.window import ByteWindow, Cut

# This is lz4-java's own limit. Spark's blocks are 32 kB unless configured otherwise.
_MAX_BLOCK_BYTES = 32 << 20
_MAX_ZSTD_BLOCK_BYTES = 128 << 10
_MAX_ZSTD_HEADER_BYTES = 18
# Together they decode to 4 MB at most.
_MAX_JOINED_FRAMES = 32

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ZSTD_SKIPPABLE = re.compile(rb"[\x50-\x5f]\x2a\x4d\x18")
LZ4_MAGIC = b"LZ4Block"
LZ4_HEADER = struct.Struct("<8sBIII")
SNAPPY_MAGIC = b"\x82SNAPPY\0"


class Corrupt(Exception):
    """The bytes are not a frame of this codec."""


DECODING_ERRORS = (Corrupt, zstandard.ZstdError, cramjam.DecompressionError, zlib.error, ValueError)

# It yields the content of the frame at the window's offset, and moves the window only past bytes that decoded well.
FrameDecoder = Callable[[ByteWindow], Iterator[bytes]]


class Codec(NamedTuple):
    file_start: re.Pattern[bytes]
    # After damage, decoding is tried again where this matches.
    frame_start: re.Pattern[bytes]
    new_decoder: Callable[[], FrameDecoder]


class _Zstd:
    def __init__(self) -> None:
        self._context = zstandard.ZstdDecompressor()
        self._is_intact = True

    def __call__(self, window: ByteWindow) -> Iterator[bytes]:
        # Spark ends a frame at nearly every event that is not a task's, so a run of small frames counts as one.
        if self._is_intact and (frames := _small_zstd_frames(window.peek(window.ahead))):
            try:
                data = self._context.decompressobj(read_across_frames=True).decompress(frames)
            except zstandard.ZstdError:
                # Frame by frame, the damage is found and costs nothing around it.
                self._is_intact = False
            else:
                window.advance(len(frames))
                return iter([data])
        return self._frame(window)

    def _frame(self, window: ByteWindow) -> Iterator[bytes]:
        start = window.need(8)
        if start[:4] != _ZSTD_MAGIC:
            size = 8 + int.from_bytes(start[4:], "little")
            if not _ZSTD_SKIPPABLE.match(start) or size > _MAX_BLOCK_BYTES:
                raise Corrupt
            window.advance(len(window.need(size)))
            return
        decoder = self._context.decompressobj()
        has_checksum = start[4] & 4
        lead, last = zstandard.frame_header_size(start), 0
        # Fed block by block, the decoder's output is bounded, and damage costs nothing that came before it.
        while not last:
            last, size, stored_size = _zstd_block_header(window.need(lead + 3)[lead:])
            if size > _MAX_ZSTD_BLOCK_BYTES:
                raise Corrupt
            block = window.need(lead + stored_size)
            data = decoder.decompress(block)
            window.advance(len(block))
            lead = 0
            yield data
        if has_checksum:
            decoder.decompress(window.need(4))
            window.advance(4)


def _zstd_block_header(data: memoryview) -> tuple[int, int, int]:
    """Return whether a block is its frame's last, the size that it states, and the bytes that it takes."""
    header = int.from_bytes(data, "little")
    size, is_run = header >> 3, header & 6 == 2
    return header & 1, size, 3 + (1 if is_run else size)


def _small_zstd_frames(data: memoryview) -> memoryview:
    """Return the whole frames of one block with which the data starts."""
    end = 0
    for _ in range(_MAX_JOINED_FRAMES):
        start = data[end : end + _MAX_ZSTD_HEADER_BYTES + 3]
        if len(start) < _MAX_ZSTD_HEADER_BYTES + 3 or start[:4] != _ZSTD_MAGIC:
            break
        lead, checksum_size = zstandard.frame_header_size(start), start[4] & 4
        last, size, stored_size = _zstd_block_header(start[lead : lead + 3])
        frame_end = end + lead + stored_size + checksum_size
        if not last or size > _MAX_ZSTD_BLOCK_BYTES or frame_end > len(data):
            break
        end = frame_end
    return data[:end]


def lz4_checksum(data: bytes) -> int:
    # lz4-java keeps 28 bits of the hash, and ends a stream with an empty block whose checksum is zero.
    return xxhash.xxh32_intdigest(data, 0x9747B28C) & 0x0FFFFFFF if data else 0


def _lz4_block(window: ByteWindow) -> Iterator[bytes]:
    magic, token, packed_size, size, checksum = LZ4_HEADER.unpack(window.need(LZ4_HEADER.size))
    if magic != LZ4_MAGIC or size > _MAX_BLOCK_BYTES or packed_size > size:
        raise Corrupt
    packed = window.need(LZ4_HEADER.size + packed_size)[LZ4_HEADER.size :]
    data = bytes(cramjam.lz4.decompress_block(packed, output_len=size) if token >> 4 == 2 else packed)
    if checksum != lz4_checksum(data):
        raise Corrupt
    window.advance(LZ4_HEADER.size + packed_size)
    yield data


def _snappy_chunk(window: ByteWindow) -> Iterator[bytes]:
    if window.need(4) == SNAPPY_MAGIC[:4]:
        # The header holds the magic and two version numbers.
        window.advance(len(window.need(16)))
        return
    packed_size = int.from_bytes(window.need(4))
    if not 1 < packed_size <= _MAX_BLOCK_BYTES:
        raise Corrupt
    packed = window.need(4 + packed_size)[4:]
    if cramjam.snappy.decompress_raw_len(packed) > _MAX_BLOCK_BYTES:
        raise Corrupt
    data = bytes(cramjam.snappy.decompress_raw(packed))
    window.advance(4 + packed_size)
    yield data


def _lzf_chunk(window: ByteWindow) -> Iterator[bytes]:
    magic, compressed, packed_size = struct.unpack(">2sBH", window.need(5))
    if magic != b"ZV" or compressed > 1:
        raise Corrupt
    chunk = bytes(window.need((7 if compressed else 5) + packed_size))
    if compressed:
        size = int.from_bytes(chunk[5:7])
        data = lzf.decompress(chunk[7:], size) if size and packed_size else None
        if data is None or len(data) != size:
            raise Corrupt
    else:
        data = chunk[5:]
    window.advance(len(chunk))
    yield data


def _gzip_member(window: ByteWindow) -> Iterator[bytes]:
    decoder = zlib.decompressobj(16 + zlib.MAX_WBITS)
    while not decoder.eof:
        # Deflate expands at most 1,032 times, so a small input bounds the output.
        if not (packed := window.peek(8 << 10)):
            raise Cut
        before = decoder.copy()
        try:
            data = decoder.decompress(packed)
        except zlib.error:
            # zlib drops a call's output along with the error. Byte by byte, all that precedes the damage survives.
            for index in range(len(packed)):
                yield before.decompress(packed[index : index + 1])
            raise
        window.advance(len(packed) - len(decoder.unused_data))
        yield data


def _codec(file_start: bytes, frame_start: bytes, new_decoder: Callable[[], FrameDecoder]) -> Codec:
    return Codec(re.compile(file_start), re.compile(frame_start, re.DOTALL), new_decoder)


CODECS = {
    "zstd": _codec(re.escape(_ZSTD_MAGIC) + b"|" + _ZSTD_SKIPPABLE.pattern, re.escape(_ZSTD_MAGIC), _Zstd),
    "lz4": _codec(LZ4_MAGIC, LZ4_MAGIC, lambda: _lz4_block),
    # A snappy chunk has no magic, only a length, whose upper half is zero at any usual block size.
    "snappy": _codec(SNAPPY_MAGIC, rb"\0\0(?!\0\0)..", lambda: _snappy_chunk),
    "lzf": _codec(rb"ZV[\0\1]", rb"ZV[\0\1]", lambda: _lzf_chunk),
    "gzip": _codec(rb"\x1f\x8b\x08", rb"\x1f\x8b\x08", lambda: _gzip_member),
}
