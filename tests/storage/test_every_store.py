"""What every store promises."""

import io
import pickle
import random
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
from click.testing import CliRunner

from testing.fixtures import fixture_log
from testing.logs import events as e
from testing.logs.writers import encode, events, read_all
from testing.support import contents, snapshot_of, write_events
from uimeta.cli import main
from uimeta.eventlog import find_expected, find_logs, open_log
from uimeta.ingest.convert import convert
from uimeta.repository import Repository
from uimeta.settings import Settings
from uimeta.storage import AlreadyExists, InvalidPath, NotFound, open_parent, open_store, request_counts

SERVERS = [pytest.param(name, marks=pytest.mark.object_store) for name in ("minio", "azurite", "hdfs", "secure_hdfs")]


@pytest.fixture(params=["local", *SERVERS])
def store(request, tmp_path):
    if request.param == "local":
        return open_store(tmp_path / "some root" / "100%")
    server = request.getfixturevalue(request.param)
    return open_store(f"{server.new_bucket()}/some root/100%/", server.options)


def paths(entries):
    return [entry.path for entry in entries]


def test_a_file_reads_back_whole_and_in_ranges(store):
    store.create("a/file", b"0123456789")
    assert store.read("a/file") == b"0123456789"
    assert [store.read("a/file", *r) for r in [(2, 3), (7,), (8, 50), (3, 0)]] == [b"234", b"789", b"89", b""]
    assert [store.read_tail("a/file", length) for length in (0, 3, 50)] == [b"", b"789", b"0123456789"]


@pytest.mark.parametrize("content", [b"", b"abc"])
def test_reading_at_or_past_the_end_gives_nothing(store, content):
    store.create("file", content)
    for start in (len(content), 99):
        assert store.read("file", start) == store.read("file", start, 5) == b""
        with store.open("file", start) as stream:
            assert stream.read(5) == b""
    assert store.read_tail("file", 5) == content


def test_a_large_file_streams_in_and_out(store):
    content = random.Random(1).randbytes(6 << 20)
    source = io.BytesIO(b"skipped" + content)
    source.seek(7)
    store.create("large", source)
    with store.open("large", 10) as stream:
        assert stream.read(3 << 20) == content[10 : 10 + (3 << 20)]
        assert stream.read() == content[10 + (3 << 20) :]


def test_stat_agrees_with_the_listing_and_notices_new_content(store):
    store.create("file", b"old")
    entry, [listed] = store.stat("file"), store.list()
    assert (entry.path, entry.size, entry.version) == (listed.path, 3, listed.version)
    assert entry.modified_ms == pytest.approx(time.time() * 1000, abs=600_000)
    store.delete("file")
    store.create("file", b"newer")
    assert store.stat("file").version != entry.version


@pytest.mark.parametrize("path", ["absent", "directory", "directory/file/below"])
def test_what_is_no_file_is_not_found(store, path):
    store.create("directory/file", b"x")
    for operation in (store.stat, store.read, store.open, lambda path: store.read_tail(path, 1)):
        with pytest.raises(NotFound, match=path):
            operation(path)
    assert store.has_file("directory/file") and not store.has_file(path)
    assert list(store.list("absent")) == list(store.list("directory/file")) == []
    assert store.list_dir("absent") == ([], [])


def test_exactly_one_of_many_writers_creates_a_file(store):
    def create(number):
        try:
            store.create("contested/file", b"%d" % number)
        except AlreadyExists:
            return None
        return b"%d" % number

    with ThreadPoolExecutor(8) as pool:
        winners = list(filter(None, pool.map(create, range(16))))
    assert winners == [store.read("contested/file")]
    assert paths(store.list()) == ["contested/file"]


def test_listings_are_sorted_by_path_and_match_whole_segments(store):
    names = ["a-b", "a.b/c", "a/b", "a/c/d", "a/empty", "a0", "ab/c"]
    for name in reversed(names):
        store.create(name, b"" if name.endswith("empty") else b"x")
    assert paths(store.list()) == names
    assert paths(store.list("a")) == paths(store.list("a/")) == ["a/b", "a/c/d", "a/empty"]
    for after in [*names, "a", "a/", "a/c", "z"]:
        assert paths(store.list(start_after=after)) == [name for name in names if name > after]
    files, directories = store.list_dir("a")
    assert (paths(files), directories) == (["a/b", "a/empty"], ["a/c"])
    assert store.list_dir().directories == ["a", "a.b", "ab"]


def test_unusual_names_stay_as_they_are(store):
    names = sorted(["a b", "a%2Fb", "a+b=c&d", "x#y?z", "ünï/çode", "[*]~{}"])
    for name in names:
        store.create(name, name.encode())
    assert paths(store.list()) == names
    assert [store.read(name).decode() for name in names] == names


def test_deleting_is_idempotent_and_leaves_no_directory(store):
    store.create("a/b/c", b"x")
    store.delete("a/b/c")
    store.delete("a/b/c")
    assert store.list_dir() == ([], [])


@pytest.mark.parametrize("path", ["../out", "/etc/passwd", "a/../../out", "a//b", "./a", "a\0b"])
def test_a_path_cannot_leave_the_root(store, path):
    for operation in (store.stat, store.read, store.open, store.delete, store.list, store.list_dir, store.child):
        with pytest.raises(InvalidPath):
            operation(path)
    with pytest.raises(InvalidPath):
        store.create(path, b"x")


def test_children_parents_and_pickled_copies_see_the_same_files(store):
    store.child("tenant").create("file", b"x")
    assert pickle.loads(pickle.dumps(store)).read("tenant/file") == b"x"
    parent, name = open_parent(store.url_of("tenant/file"), store.options)
    assert parent.read(name) == b"x"


def test_requests_are_counted_by_operation(store):
    before = request_counts()
    store.create("file", b"x")
    store.read("file")
    store.stat("file")
    list(store.list())
    store.delete("file")
    assert request_counts() - before == dict.fromkeys(["create", "read", "stat", "list", "delete"], 1)


def test_event_logs_are_found_and_read(store):
    text = events(50)
    store.create("app-1_1.lz4", encode("lz4", text))
    store.create("app-10", text)
    store.create("eventlog_v2_app-1_2/appstatus_app-1_2.inprogress", b"")
    store.create("eventlog_v2_app-1_2/events_1_app-1_2.zstd", encode("zstd", text))
    logs = list(find_logs(store.url, store.options))
    assert [log.name for log in logs] == ["app-10", "app-1_1.lz4", "eventlog_v2_app-1_2"]
    assert [read_all(open_log(log.url, store.options))[0] for log in logs] == [text] * 3
    assert [log.url for log in find_logs(logs[0].url, store.options)] == [logs[0].url]
    assert [log.url for log in find_expected(store.url, "app-1", None, store.options)] == [logs[1].url, logs[2].url]
    assert [log.url for log in find_expected(store.url, "APP-1", "2", store.options)] == [logs[2].url]
    assert find_expected(store.url, "app", None, store.options) == []


def test_removing_a_directory_never_removes_a_file(store):
    store.create("full/inner/file", b"x")
    store.create("empty-file", b"")
    for path in ("full", "full/inner", "full/inner/file", "empty-file", "absent"):
        store.remove_directory(path)
    assert paths(store.list()) == ["empty-file", "full/inner/file"]
    assert [store.has_directory(path) for path in ("full", "empty-file", "absent")] == [True, False, False]


def test_prune_leaves_no_directory_of_a_rolling_log(store, tmp_path, request):
    log = fixture_log("rolling-4.3")
    for file in log.glob("[!.]*"):
        store.create(f"{log.name}/{file.name}", file.read_bytes())
    if store.url.startswith("s3:"):
        request.getfixturevalue("minio").put(quote(f"{store.url_of(log.name).removeprefix('s3://')}/"))
    options = [f"--storage-option={name}={value}" for name, value in store.options.items()]
    for command in (["convert"], ["prune", "--delete-logs-older-than=0s", "--no-keep-events", "--yes", "--jobs=1"]):
        result = CliRunner().invoke(main, [*command, store.url, f"--snapshots={tmp_path}/snapshots", *options])
        assert result.exit_code == 0, result.output
    assert store.list_dir() == ([], [])


def test_a_log_is_decoded_by_forked_helpers_while_the_stores_client_reads_it(store, tmp_path):
    tasks = [event for number in range(12_000) for event in e.task(number)]
    log = write_events(tmp_path / "app", [e.app_start("app"), e.submitted(tasks=12_000), *tasks, e.app_end()])
    assert log.stat().st_size > 4 << 20
    store.create("app", log.read_bytes())
    settings = Settings(snapshots=store.url_of("snapshots"), storage_options=store.options)
    snapshots = Repository(settings).snapshots
    report = convert(settings, snapshots, open_log(store.url_of("app"), store.options), helpers=2)
    assert contents(snapshots.open(*report.entry.attempt.id)) == contents(snapshot_of(log, tmp_path / "alone"))
