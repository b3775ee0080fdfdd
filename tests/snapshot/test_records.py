import random
import struct
import tempfile
import tracemalloc
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.snapshot.support import (
    BLOBS,
    NOTES,
    NUMBERS,
    SAMPLES,
    Note,
    assert_whole,
    cold,
    commit_step,
    header,
    samples,
)
from uimeta.columns import Table
from uimeta.model.kinds import Rows
from uimeta.snapshot import CorruptSnapshot, Draft, RecordCache, SnapshotStore
from uimeta.storage import open_store, request_counts

KEYS = st.integers(-3, 6) | st.sampled_from([-(2**63), 2**63 - 1])
OPERATIONS = st.one_of(
    st.tuples(st.just("put"), KEYS, st.text(max_size=2)),
    st.tuples(st.just("delete"), KEYS, st.none()),
    st.tuples(st.just("append"), st.lists(KEYS, min_size=1, max_size=4), st.sampled_from([1, 1, 1, 3000])),
    st.tuples(st.just("commit"), st.integers(0, 9), st.none()),
)


def values_of(table):
    return table["value"].tolist() if len(table) else []


def assert_holds(source, notes, appended):
    assert list(source.scan(NOTES)) == [notes[key] for key in sorted(notes)]
    assert list(source.scan(NOTES, -1, 2)) == [notes[key] for key in sorted(notes) if -1 <= key <= 2]
    assert [source.get(NOTES, key) for key in range(-4, 8)] == [notes.get(key) for key in range(-4, 8)]
    assert len(source.table(SAMPLES)) == len(appended)
    for key in {7, *appended.tolist()}:
        assert values_of(source.table(SAMPLES, key)) == np.flatnonzero(appended == key).tolist()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(OPERATIONS, min_size=10, max_size=50))
def test_drafts_and_snapshots_read_back_what_was_written(operations):
    notes, appended, draft = {}, np.array([], np.int64), Draft()
    with tempfile.TemporaryDirectory() as path:
        for operation, key, argument in [*operations, ("commit", 1, None)]:
            if operation == "put":
                notes[key] = Note(argument)
                draft.put(NOTES, key, notes[key])
            elif operation == "delete":
                notes.pop(key, None)
                draft.delete(NOTES, key)
            elif operation == "append":
                keys = np.array(key * argument)
                draft.append(SAMPLES, samples(keys, np.arange(len(keys)) + len(appended)))
                appended = np.concatenate([appended, keys])
            else:
                assert_holds(draft, notes, appended)
                cold(path).commit(draft, header(), final=key == 0)
                snapshot = cold(path).open("app", None)
                assert_holds(snapshot, notes, appended)
                assert list(snapshot.items(NOTES, reverse=True)) == sorted(notes.items(), reverse=True)
                assert (snapshot.count(NOTES), snapshot.count(SAMPLES)) == (len(notes), len(appended))
                assert snapshot.has(NOTES) == bool(notes)


@pytest.mark.parametrize("seed", range(5))
def test_spilled_rows_that_are_replaced_deleted_or_interleaved_are_stored_once(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("uimeta.snapshot.draft._MAX_ROW_BYTES_IN_MEMORY", 1 << 20)
    dice, blobs, draft = random.Random(seed), {}, Draft()
    for step in range(0, 3000, 2):
        key = step if dice.random() < 0.99 else dice.randrange(step + 1)
        blobs[key] = dice.randbytes(10) * 500
        draft.put(BLOBS, key, blobs[key])
        if dice.random() < 0.005:
            draft.delete(BLOBS, key := dice.choice(list(blobs)))
            del blobs[key]
    snapshot = cold(tmp_path).commit(draft, header())
    assert (list(snapshot.items(BLOBS)), snapshot.count(BLOBS)) == (sorted(blobs.items()), len(blobs))
    assert [snapshot.get(BLOBS, key) for key in range(3000)] == [blobs.get(key) for key in range(3000)]


def test_a_draft_keeps_values_as_they_were_put():
    draft, note, table = Draft(), Note("kept", [1]), samples([1], [5])
    draft.put(NOTES, 0, note)
    draft.append(SAMPLES, table)
    note.numbers.append(2)
    draft.get(NOTES).numbers.append(3)
    table["value"][0] = 6
    draft.table(SAMPLES)["value"][0] = 7
    assert draft.get(NOTES) == Note("kept", [1])
    assert values_of(draft.table(SAMPLES)) == [5]


def test_putting_what_is_already_stored_writes_no_record(tmp_path):
    snapshots, draft, blob = cold(tmp_path), Draft(), random.Random(0).randbytes(50_000)
    for _ in range(2):
        draft.put(BLOBS, 0, blob)
        snapshot = snapshots.commit(draft, header())
    assert snapshot.stored_bytes < 51_000


def test_a_draft_bigger_than_its_memory_spills_and_reads_back(tmp_path):
    def blob(key):
        return random.Random(key).randbytes(1000) * 100

    draft = Draft()
    tracemalloc.start()
    for key in range(1200):
        draft.put(BLOBS, key, blob(key))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    draft.put(BLOBS, 3, b"replaced")
    draft.delete(BLOBS, 4)
    expected = [blob(2), b"replaced", blob(5)]

    # That is half of the rows. Most of it is the buffers of the two batches that are compressed at once.
    assert peak_bytes < 60 << 20
    assert list(draft.scan(BLOBS, 2, 5)) == expected
    snapshot = cold(tmp_path).commit(draft, header())
    assert list(snapshot.scan(BLOBS, 2, 5)) == expected
    assert (snapshot.count(BLOBS), snapshot.get(BLOBS, 1199)) == (1199, blob(1199))


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    """Enough numbers to need an index record, and one key whose samples span many records."""
    path, draft, generator = tmp_path_factory.mktemp("big"), Draft(), np.random.default_rng(0)
    for key in range(1_100_000):
        draft.put(NUMBERS, key, key * key % 1_000_003)
    draft.put(NOTES, 0, Note("small"))
    for batch in range(20):
        keys = np.where(np.arange(20_000) % 2, 5, 10 + batch * 1000 + np.arange(20_000) // 20)
        columns = {
            "key": keys,
            "value": batch * 20_000 + np.arange(20_000),
            "noise": generator.integers(0, 2**40, 20_000),
        }
        draft.append(SAMPLES, Table(columns))
    cold(path).commit(draft, header(), final=True)
    return path


@pytest.mark.parametrize(
    ("view", "expected", "requests"),
    [
        (lambda snapshot: snapshot.get(NOTES), Note("small"), 2),
        (lambda snapshot: snapshot.get(NUMBERS, 1000), 1_000_000, 3),
        (lambda snapshot: next(islice(snapshot.items(NUMBERS, reverse=True), 9999, None))[0], 1_090_000, 3),
        (lambda snapshot: values_of(snapshot.table(SAMPLES, 5)), list(range(1, 400_000, 2)), 3),
        (lambda snapshot: values_of(snapshot.table(SAMPLES, 1010)), list(range(20_000, 20_020, 2)), 3),
    ],
    ids=["small kind", "one row", "newest rows", "huge key", "small key"],
)
def test_a_cold_view_of_a_big_snapshot_takes_few_requests(big, view, expected, requests):
    snapshots, before = cold(big), request_counts()
    snapshot = snapshots.open("app", None)
    assert view(snapshot) == expected
    made = request_counts() - before
    # An object store's one listing is two on a disk: the application's directory, and then the attempt's.
    assert made.pop("list") == 2
    assert 1 + made.total() <= requests

    before = request_counts()
    assert view(snapshots.open("app", None)) == expected
    assert request_counts() - before == {"list": 2}


@pytest.mark.parametrize("max_bytes", [0, 1 << 20])
def test_reads_stay_within_the_cache_and_work_without_one(big, max_bytes):
    cache = RecordCache(max_bytes)
    snapshot = SnapshotStore(open_store(big), cache=cache).open("app", None)
    assert list(snapshot.scan(NUMBERS, last=99_999)) == [key * key % 1_000_003 for key in range(100_000)]
    assert len(snapshot.table(SAMPLES)) == 400_000
    assert cache.used_bytes <= max_bytes


def test_an_object_is_the_magic_and_then_named_records(big):
    data = next(big.rglob("*.uis")).read_bytes()
    position, names = 4, []
    while position < len(data):
        (length,) = struct.unpack_from(">I", data, position)
        names.append(data[position + 4 : position + 4 + length].decode())
        position += 8 + length + struct.unpack_from(">I", data, position + 4 + length)[0]
    assert (data[:4], position) == (b"UI_S", len(data))
    assert list(dict.fromkeys(names))[-3:] == ["shared", "index", "manifest"]
    assert {"numbers", "samples"} < set(names)


def test_kinds_that_a_writer_does_not_know_survive_its_merges(tmp_path):
    unknown, draft = Rows("from_a_later_release", str), Draft()
    draft.put(unknown, 1, "kept")
    commit_step(cold(tmp_path), 1, draft)
    assert commit_step(cold(tmp_path), 2, final=True).get(unknown, 1) == "kept"


def test_rows_of_another_shape_ask_for_a_repair(tmp_path):
    snapshot, reshaped = commit_step(cold(tmp_path), 1), Rows("notes", int)
    with pytest.raises(CorruptSnapshot, match="notes"):
        snapshot.get(reshaped)
    with pytest.raises(CorruptSnapshot, match="notes"):
        list(snapshot.scan(reshaped))


def test_no_flipped_or_missing_byte_gives_a_wrong_answer(tmp_path):
    for step in (1, 2):
        commit_step(cold(tmp_path), step)
    for file in tmp_path.rglob("*.uis"):
        data = file.read_bytes()
        for position in range(len(data)):
            flipped = data[:position] + bytes([data[position] ^ 1 << position % 8]) + data[position + 1 :]
            for damaged in (flipped, data[:position] + data[position + 1 :], data[:position]):
                file.write_bytes(damaged)
                with pytest.raises(CorruptSnapshot):
                    snapshot = cold(tmp_path).open("app", None)
                    assert_whole(snapshot)
                    snapshot.verify()
        file.write_bytes(data)


def test_damage_far_from_the_tail_is_found_by_the_read_that_meets_it(tmp_path):
    draft = Draft()
    for key in range(300):
        draft.put(BLOBS, key, random.Random(key).randbytes(5000))
    cold(tmp_path).commit(draft, header())
    with next(tmp_path.rglob("*.uis")).open("r+b") as file:
        file.seek(1000)
        file.write(b"damage")

    snapshot = cold(tmp_path).open("app", None)
    assert snapshot.get(BLOBS, 100) == random.Random(100).randbytes(5000)
    with pytest.raises(CorruptSnapshot, match="checksum"):
        snapshot.get(BLOBS, 0)
