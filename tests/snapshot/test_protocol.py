import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest

from tests.snapshot.interrupted_store import Crash, InterruptedStore
from tests.snapshot.support import NOTES, NUMBERS, Note, assert_whole, cold, commit_step, header
from uimeta.snapshot import (
    CorruptSnapshot,
    Draft,
    IdentityConflict,
    LostRace,
    NewerSnapshot,
    RecordCache,
    SnapshotGone,
    SnapshotRemoved,
    SnapshotStore,
    WouldLoseEvents,
)
from uimeta.storage import Access

AWKWARD_IDS = ["app", "App", "APP", "", ".", "..", "../app", "a/b", "a=2fb", "a%2fb", "=", "\0", "\xe9", "e\u0301"]
AWKWARD_IDS += ["x" * 5000, "x" * 5001, "/" * 100]


def objects(path):
    """The stored objects, oldest first."""
    return sorted(path.rglob("*.uis"), reverse=True)


def age(path):
    for file in objects(path):
        os.utime(file, (1, 1))


def test_untrusted_ids_stay_apart_and_inside_their_tenant(tmp_path):
    pairs = [(name, None) for name in AWKWARD_IDS] + [("app", name) for name in AWKWARD_IDS]
    snapshots = cold(tmp_path, "../Tenant")
    for number, (app_id, attempt_id) in enumerate(pairs):
        snapshots.commit(Draft(), header(number, app_id, attempt_id))

    assert [snapshots.open(*pair).header.events for pair in pairs] == list(range(len(pairs)))
    assert {(head.app_id, head.attempt_id) for head in snapshots.all_heads()} == set(pairs)
    assert {head.attempt_id for head in snapshots.heads("app")} == {None, *AWKWARD_IDS}
    assert len({str(file).lower() for file in objects(tmp_path / "tenants/=2e=2e=2f=54enant")}) == len(pairs)
    for other in (None, "", "Tenant", "../tenant"):
        assert list(cold(tmp_path, other).all_heads()) == []


def test_files_that_are_not_ours_are_left_alone(tmp_path):
    snapshots = cold(tmp_path)
    commit_step(snapshots, 1)
    stray = objects(tmp_path)[0].with_name(".DS_Store")
    stray.touch()
    commit_step(snapshots, 2, final=True)
    snapshots.collect_garbage(snapshots.head("app", None), grace_ms=0)
    assert_whole(snapshots.open("app", None))
    assert stray.exists()


def test_a_snapshot_is_no_more_readable_than_its_log(tmp_path):
    cold(tmp_path).commit(Draft(), header(), Access(0o600))
    assert objects(tmp_path)[0].stat().st_mode & 0o777 == 0o600


def test_fewer_events_another_identity_or_an_older_replay_never_replace_a_snapshot(tmp_path):
    snapshots = cold(tmp_path)
    first = snapshots.commit(Draft(), header(10, replay_version=2))
    both_logs = r"(?=.*/logs/first)(?=.*/logs/second)"
    with pytest.raises(WouldLoseEvents, match=both_logs):
        snapshots.commit(Draft(), header(9, replay_version=2, source="/logs/second"))
    with pytest.raises(IdentityConflict, match=both_logs):
        snapshots.commit(Draft(), header(11, replay_version=2, source="/logs/second", identity="second"))
    with pytest.raises(NewerSnapshot, match=both_logs):
        snapshots.commit(Draft(), header(11, source="/logs/second"))
    newer = header(10, replay_version=3, source="/logs/renamed")
    with pytest.raises(LostRace):
        snapshots.commit(Draft(), newer)
    assert snapshots.commit(Draft(), newer, replaced=first).sequence == 2


def test_a_newer_format_is_neither_read_nor_replaced(tmp_path):
    with pytest.raises(NewerSnapshot):
        cold(tmp_path).commit(Draft(), header(format_version=2))
    with pytest.raises(NewerSnapshot, match="upgrade"):
        cold(tmp_path).open("app", None)
    with pytest.raises(NewerSnapshot):
        cold(tmp_path).commit(Draft(), header(100))
    assert len(objects(tmp_path)) == 1


@pytest.mark.parametrize("position", [20, -20], ids=["record", "manifest"])
def test_a_damaged_head_is_repaired_but_not_with_less_than_an_older_object_holds(tmp_path, position):
    for step in (1, 2, 3):
        commit_step(cold(tmp_path), step)
    data = bytearray(objects(tmp_path)[-1].read_bytes())
    data[position] ^= 1
    objects(tmp_path)[-1].write_bytes(data)

    snapshots = cold(tmp_path)
    assert snapshots.newest_intact(snapshots.head("app", None)).header.events == 2
    with pytest.raises(WouldLoseEvents):
        snapshots.commit(Draft(), header(1))
    snapshots.commit(Draft(), header(2)).verify()


def test_a_missing_segment_is_damage(tmp_path):
    for step in (1, 2):
        commit_step(cold(tmp_path), step)
    objects(tmp_path)[0].unlink()
    snapshots = cold(tmp_path)
    with pytest.raises(CorruptSnapshot, match="missing") as caught:
        assert_whole(snapshots.open("app", None))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert snapshots.newest_intact(snapshots.head("app", None)) is None


def test_a_removed_attempt_stays_removed(tmp_path):
    snapshots = cold(tmp_path)
    draft = Draft(commit_step(snapshots, 1))
    snapshots.collect_garbage(snapshots.tombstone(snapshots.head("app", None)), grace_ms=0)

    assert [head.tombstone for head in snapshots.heads("app")] == [True]
    assert snapshots.open("app", None) is None
    assert len(objects(tmp_path)) == 1
    for late in (draft, Draft()):
        with pytest.raises(SnapshotRemoved):
            snapshots.commit(late, header(2))


def test_an_attempt_that_moved_since_it_was_judged_is_not_removed(tmp_path):
    snapshots = cold(tmp_path)
    commit_step(snapshots, 1)
    judged = snapshots.head("app", None)
    commit_step(snapshots, 2)
    with pytest.raises(LostRace):
        snapshots.tombstone(judged)


def test_a_reader_keeps_its_objects_for_the_grace_period(tmp_path):
    snapshots = cold(tmp_path)
    for step in (1, 2):
        commit_step(snapshots, step)
    age(tmp_path)
    pinned, too_slow = cold(tmp_path).open("app", None), cold(tmp_path).open("app", None)
    commit_step(snapshots, 3, final=True)

    assert snapshots.collect_garbage(snapshots.head("app", None)) == []
    assert_whole(pinned)
    age(tmp_path)
    assert len(snapshots.collect_garbage(snapshots.head("app", None))) == 2
    with pytest.raises(SnapshotGone):
        assert_whole(too_slow)
    assert_whole(cold(tmp_path).open("app", None))


@pytest.mark.parametrize("final", [False, True])
@pytest.mark.parametrize("after_the_call", [False, True])
def test_a_crash_at_any_store_call_leaves_the_old_snapshot_or_the_new(tmp_path, final, after_the_call):
    for call in count():
        path = tmp_path / str(call)
        for step in (1, 2, 3):
            commit_step(cold(path), step, final=step == 2)
        age(path)
        store = InterruptedStore(path, call, Crash.throw, after_the_call)
        with suppress(Crash):
            commit_step(SnapshotStore(store, cache=RecordCache()), 4, final=final)
        survivor = cold(path).open("app", None)
        assert survivor.header.events in (3, 4)
        assert_whole(survivor)
        assert_whole(commit_step(cold(path), survivor.header.events + 1))
        if not store.interrupted:
            break
    assert call > 5


@pytest.mark.parametrize("rival_commits", [1, 3])
def test_a_rival_at_any_store_call_never_loses_or_doubles_a_step(tmp_path, rival_commits):
    def advance(snapshots, final=False):
        draft = Draft(snapshots.open("app", None))
        return commit_step(snapshots, draft.base.header.events + 1, draft, final)

    def rival():
        snapshots = cold(path)
        for _ in range(rival_commits):
            results.append(advance(snapshots, final=True).header.events)
        snapshots.collect_garbage(snapshots.head("app", None), grace_ms=0)

    losses = 0
    for call in count():
        path, results = tmp_path / str(call), []
        for step in (1, 2):
            commit_step(cold(path), step)
        store = InterruptedStore(path, call, rival)
        try:
            results.append(advance(SnapshotStore(store, cache=RecordCache())).header.events)
        except (LostRace, SnapshotGone):
            losses += 1
        if not store.interrupted:
            break
        head = cold(path).open("app", None)
        assert_whole(head)
        assert len(set(results)) == len(results) and head.header.events == max(results)
    assert losses > 2


def test_readers_see_whole_snapshots_while_two_writers_commit_and_merge(tmp_path):
    commit_step(cold(tmp_path), 1)
    done = threading.Event()

    def write():
        snapshots = cold(tmp_path)
        while (base := snapshots.open("app", None)).header.events < 60:
            with suppress(LostRace):
                commit_step(snapshots, base.header.events + 1, Draft(base))

    def read():
        seen = []
        while not done.is_set():
            snapshot = cold(tmp_path).open("app", None)
            assert_whole(snapshot)
            seen.append(snapshot.header.events)
        return seen

    with ThreadPoolExecutor() as pool:
        reader = pool.submit(read)
        try:
            list(pool.map(lambda _: write(), range(2)))
        finally:
            done.set()
    assert reader.result() == sorted(reader.result())
    assert cold(tmp_path).open("app", None).header.events == 60


def test_many_commits_keep_few_segments_and_rewrite_each_row_a_few_times(tmp_path):
    snapshots, draft, written_bytes, most_segments = cold(tmp_path), Draft(), 0, 0
    for step in range(500):
        draft.put(NOTES, step, Note("", [hash((step, index)) for index in range(200)]))
        draft.put(NUMBERS, 0, step)
        snapshot = snapshots.commit(draft, header(step))
        written_bytes += snapshot.references[-1].size
        most_segments = max(most_segments, len(snapshot.references))
        if step % 20 == 0:
            age(tmp_path)

    assert most_segments <= 25
    assert len(objects(tmp_path)) < 60
    assert written_bytes < 5 * snapshots.commit(draft, header(500), final=True).stored_bytes
