import bz2
import gzip
import json
import random
from pathlib import Path

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from testing.fuzzing import seeds
from testing.logs.writers import CODECS, encode, events, frames, read_all
from uimeta.eventlog import LogReader, UnreadableLog, find_logs, open_log, read_head

TEXT = events(60)
LINES = TEXT.splitlines()
COMPRESSED = CODECS[1:]
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    directory = tmp_path_factory.mktemp("logs")

    def write(content, name="app"):
        # A finished log from an earlier test would be read instead of a new one in progress.
        (directory / "app").unlink(missing_ok=True)
        (directory / name).write_bytes(content)
        return open_log(str(directory / name))

    return write


@pytest.mark.parametrize("codec", CODECS)
@seeded
@given(frame_bytes=st.integers(20, 3000), block_bytes=st.integers(200, 3000))
def test_reading_resumes_at_every_cursor(write, codec, frame_bytes, block_bytes):
    log = write(encode(codec, TEXT, frame_bytes), "misleading.zstd")
    seen = b""
    for block in LogReader(log, block_bytes=block_bytes):
        seen += block.data
        rest, resumed = read_all(log, block.cursor)
        assert (seen + rest, resumed.gaps) == (TEXT, [])
        assert resumed.bytes_read == log.size - block.cursor.offset
    assert (seen, resumed.bytes_read) == (TEXT, 0)


@pytest.mark.parametrize("codec", CODECS)
@seeded
@given(data=st.data())
def test_a_growing_log_gives_each_line_once(write, codec, data):
    content = encode(codec, TEXT)
    seen, cursor = b"", None
    for size in [*sorted(data.draw(st.lists(st.integers(0, len(content)), max_size=8))), len(content)]:
        new, follower = read_all(write(content[:size], "app.inprogress"), cursor)
        seen, cursor = seen + new, follower.cursor
        if follower.tail in LINES:
            seen, cursor = seen + follower.tail, follower.cursor_after_tail
        assert follower.gaps == []
    assert seen == TEXT


@pytest.mark.parametrize("codec", COMPRESSED)
@seeded
@given(data=st.data())
def test_a_finished_log_cut_inside_a_frame_says_so(write, codec, data):
    encoded = frames(codec, TEXT)
    whole = data.draw(st.integers(1, len(encoded) - 1))
    cut = encoded[whole][: data.draw(st.integers(1, len(encoded[whole]) - 1))]
    text, finished = read_all(write(b"".join(encoded[:whole]) + cut))
    assert TEXT.startswith(text + finished.tail)
    assert len(text + finished.tail) >= min(whole * 1000, len(TEXT))
    assert ["cut off" in gap.reason for gap in finished.gaps] == [True]


@pytest.mark.parametrize("codec", COMPRESSED)
@seeded
@given(data=st.data())
def test_a_flipped_byte_costs_only_the_lines_of_its_frame(write, codec, data):
    encoded = frames(codec, TEXT)
    index = data.draw(st.integers(1, len(encoded) - 1))
    damaged = bytearray(encoded[index])
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
    log = write(b"".join([*encoded[:index], damaged, *encoded[index + 1 :]]))
    text, whole = read_all(log)
    assert text.startswith(TEXT[: TEXT.rfind(b"\n", 0, index * 1000) + 1])
    # Without checksums or markers, a wrong length can swallow what follows unnoticed.
    if codec in ("lz4", "gzip"):
        assert text.endswith(TEXT[(index + 1) * 1000 :])
        assert text == TEXT or whole.gaps
    seen = b""
    for block in LogReader(log, block_bytes=1500):
        seen += block.data
        assert seen + read_all(log, block.cursor)[0] == text


@pytest.mark.parametrize("codec", COMPRESSED)
def test_reading_goes_on_after_a_destroyed_frame(write, codec):
    encoded = frames(codec, TEXT)
    encoded[2] = b"\xff" * len(encoded[2])
    text, finished = read_all(write(b"".join(encoded)))
    assert text == TEXT[:2000] + b"\n" + TEXT[3000:]
    assert [gap.reason for gap in finished.gaps] == [
        f"the {codec} frame at byte {len(b''.join(encoded[:2]))} is corrupt"
    ]


@pytest.mark.parametrize("checksum", [False, True])
def test_a_corrupt_zstd_frame_among_many_small_ones_costs_only_its_line(write, checksum):
    encoded = [zstandard.ZstdCompressor(write_checksum=checksum).compress(line + b"\n") for line in LINES]
    assert read_all(write(b"".join(encoded)))[0] == TEXT
    # The header is intact and the size right, but no decoder knows this type of block.
    lead = zstandard.frame_header_size(encoded[40])
    encoded[40] = encoded[40][:lead] + bytes([encoded[40][lead] | 6]) + encoded[40][lead + 1 :]
    text, finished = read_all(write(b"".join(encoded)))
    assert text.splitlines() == LINES[:40] + LINES[41:]
    assert [gap.reason for gap in finished.gaps] == [f"the zstd frame at byte {len(b''.join(encoded[:40]))} is corrupt"]


def test_an_open_zstd_frame_gives_all_that_was_flushed(write):
    writer = zstandard.ZstdCompressor().compressobj()
    content = writer.compress(TEXT) + writer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    text, follower = read_all(write(content, "app.zstd.inprogress"))
    assert (text, follower.gaps) == (TEXT, [])


@pytest.mark.parametrize("codec", COMPRESSED)
@pytest.mark.parametrize("seed", seeds(40))
def test_no_damage_to_a_framing_crashes_the_reader_or_misleads_a_cursor(write, codec, seed):
    dice, content = random.Random(f"{codec} {seed}"), bytearray(encode(codec, TEXT, 700))
    intact = len(frames(codec, TEXT, 700)[0])
    for _ in range(dice.randint(1, 5)):
        start = dice.randint(intact, len(content))
        span = slice(start, start + dice.choice([0, 1, 4, 30, 900]))
        content[span] = dice.choice([b"", dice.randbytes(dice.randrange(40)), bytes(20), b"\xff" * 9, content[:8]])
    log = write(bytes(content), dice.choice(["app", "app.inprogress"]))
    text, whole = read_all(log)
    assert (text + whole.tail).startswith(TEXT[:700])
    if codec == "lz4":
        # Its checksums let no wrong byte through.
        assert all(line in TEXT for line in text.splitlines())
    seen = b""
    for block in LogReader(log, block_bytes=1500):
        seen += block.data
        assert seen + read_all(log, block.cursor)[0] == text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.decode().encode("utf-16"), "UTF-16"),
        (bz2.compress(TEXT), "bzip2"),
        (gzip.compress(encode("lz4", TEXT)), "twice"),
    ],
    ids=["utf-16", "bzip2", "twice"],
)
def test_another_format_is_named(write, content, cause):
    with pytest.raises(UnreadableLog, match=f"app: .*{cause}"):
        read_head(write(content))


def test_the_head_stops_soon_after_the_application_start(write):
    start = TEXT + b'{"Event":"SparkListenerApplicationStart"}\n'
    head = read_head(write(start + events(5000)))
    assert head.startswith(start)
    assert len(head) < 100_000


def test_the_head_of_a_file_without_line_ends_is_bounded(write):
    assert len(read_head(write(zstandard.compress(b"x" * (100 << 20))))) < 33 << 20


def test_logs_written_by_spark_decode_in_every_codec():
    codecs = set()
    for log in find_logs(Path(__file__).parents[1] / "fixtures" / "logs"):
        if log.name.endswith(".md"):
            continue
        text, finished = read_all(log)
        assert finished.gaps == [], log.url
        assert all("Event" in json.loads(line) for line in text.splitlines()[-20:]), log.url
        codecs.add(finished.cursor.codec)
    assert codecs >= {"zstd", "lz4", "snappy", "lzf"}
