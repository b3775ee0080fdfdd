"""Decodes one file into chunks that know where they came from, going on after damage."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from uimeta.eventlog import archive
from uimeta.eventlog.codecs import CODECS, DECODING_ERRORS
from uimeta.eventlog.window import ByteWindow, Cut

PLAIN = "plain"
MAGIC_BYTES = 8
MAX_DAMAGED_FRAMES = 1000
_SMALL_FRAME_BYTES = 128 << 10

_FOREIGN_FORMATS = {
    rb"\xff\xfe|\xfe\xff|\{\0\"\0": "it is UTF-16 text, as PowerShell's > saves it; convert it to UTF-8 first",
    archive.MAGIC: "it is a zip; give it the extension .zip, or unzip it",
    rb"BZh[1-9]1AY": "it is compressed with bzip2, which Spark does not use; decompress it first",
    rb"\xfd7zXZ\0": "it is compressed with xz, which Spark does not use; decompress it first",
    rb"\x04\x22\x4d\x18": "it is an LZ4 frame, not the LZ4 blocks that Spark writes; decompress it with lz4 -d first",
    rb"(?s).{257}ustar[\0 ][0 ][0\0]": "it is a tar archive; unpack it first",
}


class Chunk(msgspec.Struct, frozen=True, gc=False):
    """Decoded bytes that start `skip` bytes after the start of the frame at `offset` in the file."""

    data: bytes
    offset: int
    skip: int


class FrameDamage(NamedTuple):
    reason: str


def detect_codec(start: memoryview) -> str:
    return next((name for name, codec in CODECS.items() if codec.file_start.match(start)), PLAIN)


def foreign_format(decoded_start: bytes) -> str | None:
    """Return why the file cannot be JSON lines, if it starts like a format that people mistake for a log."""
    if detect_codec(memoryview(decoded_start)) != PLAIN:
        return "it is compressed twice; undo the outer compression first"
    return next((reason for magic, reason in _FOREIGN_FORMATS.items() if re.match(magic, decoded_start)), None)


def read_chunks(window: ByteWindow, codec: str, *, growing: bool) -> Iterator[Chunk | FrameDamage]:
    if codec != PLAIN:
        yield from _decode_frames(window, codec, growing)
        return
    while data := window.take():
        yield Chunk(data, window.offset - len(data), 0)


def _decode_frames(window: ByteWindow, codec: str, growing: bool) -> Iterator[Chunk | FrameDamage]:
    decode_frame = CODECS[codec].new_decoder()
    failures = 0
    searching = False
    while window.peek(1):
        offset, skip = window.offset, 0
        try:
            for data in decode_frame(window):
                if data:
                    searching = False
                    yield Chunk(data, offset, skip)
                    skip += len(data)
        except (Cut, *DECODING_ERRORS) as error:
            if not searching:
                if isinstance(error, Cut) and growing:
                    return
                yield FrameDamage(
                    f"the {codec} frame at byte {offset} is {'cut off' if isinstance(error, Cut) else 'corrupt'}"
                )
            searching = True
            failures += 1
            if failures == MAX_DAMAGED_FRAMES:
                yield FrameDamage(f"the rest was skipped after {MAX_DAMAGED_FRAMES} frames that could not be decoded")
                return
            if window.offset == offset:
                window.advance(1)
            if not window.advance_to(CODECS[codec].frame_start):
                return
        else:
            # This lets a cursor point at the next frame, so that a large one or the last is not decoded again.
            if not searching and (skip > _SMALL_FRAME_BYTES or not window.peek(1)):
                yield Chunk(b"", window.offset, 0)
