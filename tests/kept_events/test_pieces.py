"""Any text comes back from its pieces, and no damaged piece gives other text."""

import json
import random
import tracemalloc

import msgspec
import numpy as np
import pytest
import zstandard

from testing.fuzzing import seeds
from testing.support import fixture_lines
from uimeta.kept_events import piece
from uimeta.kept_events.integers import from_planes, from_varints, to_planes, to_varints
from uimeta.kept_events.piece import pack, unpack

AWKWARD = [
    *(b"\0", b"\1", b"\2", b"\2\3", b"\2\4", b"\n", b"\r\n", b"%", b"%d", b"%%s", b"-", b".", b'"', b'":', b"]", b'{"'),
    *(b"0", b"00", b"007", b"3f", b"a", b"12345678", b"123456789", b"9" * 18, b"9" * 19, b"1" * 40, b"\xff\xfe", b" "),
    *(b'{"Event":"SparkListenerTaskEnd","Stage ID":', b'{"Event":"SparkListenerTaskStart","Stage ID":', b'"Task ID":'),
]


@pytest.fixture(autouse=True)
def few_tasks_make_a_table(monkeypatch):
    monkeypatch.setattr(piece, "_MIN_TASK_LINES", 64)


def round_trip(blocks):
    return b"".join(text for packed, _ in pack(blocks) for text in unpack(packed))


def task_lines(generator, tasks, stages=3):
    """Starts and ends, out of order, whose accumulables sum up their metrics."""
    lines, running, totals = [], [], {}
    for task in range(tasks):
        executor = generator.randrange(5)
        info = {"Task ID": task, "Launch Time": 1_700_000_000_000 + 3 * task, "Executor ID": str(executor)}
        running.append((task * stages // tasks, info | {"Host": f"node-{executor * 37}"}))
        lines.append({"Event": "SparkListenerTaskStart", "Stage ID": running[-1][0], "Task Info": running[-1][1]})
        if len(running) > 7:
            stage, info = running.pop(generator.randrange(8))
            metrics = {"cpu": generator.randrange(1 << 16), "gc": generator.choice([0, 0, 0, 4])}
            accumulables = []
            for number, (name, update) in enumerate(metrics.items(), 10 * stage):
                totals[number] = totals.get(number, 0) + update
                accumulables += [{"ID": number, "Name": name, "Update": update, "Value": totals[number]}] * bool(update)
            info = info | {"Accumulables": accumulables}
            lines.append({"Event": "SparkListenerTaskEnd", "Stage ID": stage, "Task Info": info, "Metrics": metrics})
    return [json.dumps(line, separators=(",", ":")).encode() + b"\n" for line in lines]


def cut(generator, text):
    cuts = sorted(generator.randrange(len(text) + 1) for _ in range(generator.randrange(4)))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]


@pytest.mark.parametrize("seed", seeds(20))
def test_any_bytes_come_back(seed):
    generator = random.Random(seed)
    for size in (0, 1, 2, 9, 300, 3000):
        for text in (generator.randbytes(size), b"".join(generator.choices(AWKWARD, k=size))):
            assert round_trip(cut(generator, text)) == text


@pytest.mark.parametrize("seed", seeds(20))
def test_damaged_repeated_and_reordered_task_lines_come_back(seed):
    generator = random.Random(seed)
    lines = task_lines(generator, generator.choice([40, 300, 1200]), generator.choice([1, 20]))
    for _ in range(generator.choice([3, 200])):
        line = generator.choice(lines)
        place = generator.randrange(len(line) + 1)
        damaged = line[:place] + generator.choice(AWKWARD) + line[place + generator.randrange(9) :]
        lines[generator.randrange(len(lines))] = generator.choice([line, damaged, line[:place]])
    text = b"".join(lines)
    assert round_trip(cut(generator, text)) == text


def test_integers_come_back_at_every_width():
    edges = [sign * (2**bits + step) for bits in range(63) for step in (-1, 0) for sign in (1, -1)]
    values = np.array([*edges, 2**63 - 1, -(2**63)], np.int64)
    assert from_varints(to_varints(values), len(values)).tolist() == values.tolist()
    assert from_planes(b"".join(to_planes(values)), len(values), 8).tolist() == values.tolist()


@pytest.mark.parametrize(("limit", "value"), [("MAX_TEXT_BYTES", 700_000), ("MAX_NUMBERS", 280_000)])
def test_a_long_text_is_cut_into_pieces_within_the_limits(monkeypatch, limit, value):
    monkeypatch.setattr(piece, limit, value)
    text = b"".join(task_lines(random.Random(1), 3000)) + b"1," * 400_000
    pieces = list(pack([text]))
    assert len(pieces) > 2
    assert [sum(map(len, unpack(packed))) for packed, _ in pieces] == [size for _, size in pieces]
    assert round_trip([text]) == text


def test_tasks_with_more_fields_than_there_are_columns_come_back():
    fields = ["".join(chr(97 + number // 26**place % 26) for place in range(4)) for number in range(70_000)]
    start = '{"Event":"SparkListenerTaskEnd","Stage ID":1,"Task ID":2'
    rows = (start + "".join(f',"{field}":3' for field in fields[row::70]) for row in range(70))
    text = "}\n".join(rows).encode()
    assert round_trip([text]) == text


def test_a_task_costs_little_more_than_what_is_random_in_it():
    # Sixteen bits of time, three for the order of ends, two and a third for the executor and one for collections.
    [(packed, _)] = pack([b"".join(task_lines(random.Random(2), 6000))])
    assert len(packed) < 6000 * 4


def test_plans_that_differ_in_their_ids_cost_far_less_than_in_zstd():
    plan = "".join(f'{{"name":"c{"xy"[n % 2] * n}#%d","accumulatorId":%d}},' for n in range(50)) + "\n"
    queries = (tuple(query * 217 + (n * n) % 101 for n in range(100)) for query in range(300))
    text = "".join(plan % ids for ids in queries).encode()
    [(packed, _)] = pack([text])
    assert len(packed) * 10 < len(zstandard.compress(text, 1))


def mutated(generator, data):
    place = generator.randrange(len(data) + 1)
    insert = generator.choice([b"", generator.randbytes(1), generator.randbytes(1), b"\xff" * 9 + b"\1", b"\0", b"\1"])
    return data[:place] + insert + data[place + generator.choice([0, 1, 1, 1, 50]) :]


@pytest.mark.parametrize("seed", seeds(8))
def test_a_forged_piece_is_refused_or_gives_the_same_text(seed):
    """Sections are changed and compressed again, so that the unpacker itself meets the damage."""
    generator = random.Random(seed)
    text = b"".join(task_lines(generator, 80) + fixture_lines("zstd-4.3")[-3:])
    [(packed, _)] = pack([text])
    refused = 0
    for _ in range(150):
        fields = msgspec.msgpack.decode(packed)
        place = generator.randrange(len(fields))
        if isinstance(fields[place], int):
            fields[place] = generator.choice([-1, 0, fields[place] + 1, fields[place] - 1, 1 << 19, 1 << 40])
        elif fields[place].startswith(zstandard.FRAME_HEADER):
            fields[place] = zstandard.compress(mutated(generator, zstandard.decompress(fields[place])))
        forged = msgspec.msgpack.encode(fields)
        try:
            unpacked = unpack(mutated(generator, forged) if forged == packed else forged)
        except ValueError:
            refused += 1
        else:
            assert b"".join(unpacked) == text
    assert refused > 100


@pytest.mark.parametrize("template", [b"x" * 100_000, b"\0" * 100])
def test_a_piece_that_would_expand_past_the_limits_is_refused_before_it_does(template):
    [(packed, _)] = pack([b"x\n"])
    forged = msgspec.structs.replace(
        msgspec.msgpack.decode(packed, type=piece._Piece),
        size=piece.MAX_TEXT_BYTES,
        lines=100_000,
        fragments=zstandard.compress(template),
        order=zstandard.compress(bytes(100_000)),
    )
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="longer than its text"):
            unpack(msgspec.msgpack.encode(forged))
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_templates_that_would_expand_past_the_limit_are_refused():
    [(packed, _)] = pack([b"x" * 1000])
    forged = msgspec.msgpack.decode(packed, type=piece._Piece)
    forged.fragment_count, forged.fragment_order = 1_000_000, zstandard.compress(b"\0" + b"\2" * 999_999)
    with pytest.raises(ValueError, match="templates are longer"):
        unpack(msgspec.msgpack.encode(forged))


def test_a_section_that_would_expand_past_its_limit_is_refused():
    [(packed, _)] = pack([b"x\n"])
    forged = msgspec.msgpack.decode(packed, type=piece._Piece)
    forged.stream = zstandard.compress(bytes(1 << 20))
    with pytest.raises(ValueError, match="larger than it can be"):
        unpack(msgspec.msgpack.encode(forged))
