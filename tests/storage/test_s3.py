"""Paging, faults and Hadoop's settings, against MinIO."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from testing.stores.minio import ACCESS_KEY, SECRET_KEY
from testing.stores.proxy import start_proxy
from uimeta.eventlog import find_logs
from uimeta.recording.driver.spool import MANIFEST
from uimeta.recording.sources import clear_away
from uimeta.storage import AlreadyExists, StoreError, open_store, request_counts

pytestmark = pytest.mark.object_store

OPERATIONS = {
    "stat": lambda store: store.stat("file"),
    "read": lambda store: store.read("file"),
    "read_tail": lambda store: store.read_tail("file", 1),
    "open": lambda store: store.open("file"),
    "list": lambda store: list(store.list()),
    "list_dir": lambda store: store.list_dir(),
    "create": lambda store: store.create("file", b"x"),
    "delete": lambda store: store.delete("file"),
    "find_logs": lambda store: list(find_logs(store.url, store.options)),
}
LARGE = random.Random(1).randbytes(4 << 20)


@pytest.fixture
def proxy(minio):
    with start_proxy(minio.port) as proxy:
        yield proxy


@pytest.fixture
def connect(minio, proxy):
    bucket = minio.new_bucket()
    return lambda **options: open_store(bucket, minio.options_at(proxy.port) | options)


def test_a_long_listing_is_fetched_page_by_page(minio, proxy, connect):
    store = connect()
    names = [f"file-{number:04}" for number in range(1100)]
    direct = open_store(store.url, minio.options)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: direct.create(name, b"x"), names))
    before = request_counts()
    listing = store.list()
    assert [entry.path for entry in islice(listing, 10)] == names[:10]
    assert len(proxy.requests) == 1
    assert [entry.path for entry in listing] == names[10:]
    assert [entry.path for entry in store.list_dir().files] == names
    assert (request_counts() - before)["list"] == len(proxy.requests) == 4
    proxy.faults += [None, 403]
    with pytest.raises(StoreError):
        list(store.list())


def test_throttling_and_broken_connections_are_retried(proxy, connect):
    proxy.faults += ["reset", 503, 429]
    connect().create("file", b"content")
    proxy.faults += ["reset", "stall"]
    assert connect(read_timeout="1s").read("file") == b"content"
    assert not proxy.faults


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("fault", [503, 403, "reset", "no bucket", "wrong key"])
def test_a_failure_is_never_an_absence(proxy, connect, operation, fault):
    store = connect(max_retries="0")
    if fault == "no bucket":
        store = open_store("s3://no-such-bucket/logs", store.options)
    elif fault == "wrong key":
        store = connect(secret_access_key="wrong-secret")
    else:
        proxy.faults += [fault] * 6
    with pytest.raises(StoreError, match=store.url) as raised:
        OPERATIONS[operation](store)
    assert "secret" not in str(raised.value)


def test_a_silent_server_times_out(proxy, connect):
    proxy.faults += ["stall"]
    with pytest.raises(StoreError, match="cannot read"):
        connect(read_timeout="200ms", max_retries="0").read("file")


def test_a_write_whose_answer_was_lost_is_there_once(proxy, connect):
    store = connect()
    proxy.faults += ["lose"]
    with pytest.raises(AlreadyExists):
        store.create("file", b"content")
    assert store.read("file") == b"content"


@pytest.mark.parametrize("max_retries", ["0", "6"])
def test_a_stream_goes_on_where_its_connection_broke(proxy, connect, max_retries):
    store = connect(max_retries=max_retries)
    store.create("file", LARGE)
    proxy.faults += ["cut", "cut"]
    with store.open("file") as stream:
        assert stream.read() == LARGE


@pytest.mark.parametrize("max_retries", ["0", "6"])
def test_a_stream_never_mixes_two_versions(minio, proxy, connect, max_retries):
    store = connect(max_retries=max_retries)
    store.create("file", LARGE)
    proxy.faults += ["cut"]
    with store.open("file") as stream:
        store.delete("file")
        store.create("file", LARGE[::-1])
        with pytest.raises(StoreError, match="replaced"):
            stream.read()


@pytest.mark.parametrize(("algorithm", "header"), [("AES256", "AES256"), ("SSE-KMS", "aws:kms")])
def test_a_history_servers_own_settings_work(minio, proxy, algorithm, header):
    bucket = minio.new_bucket().removeprefix("s3://")
    settings = {
        "fs.s3a.access.key": ACCESS_KEY,
        "fs.s3a.secret.key": "that of other buckets",
        f"fs.s3a.bucket.{bucket}.secret.key": SECRET_KEY,
        "fs.s3a.endpoint": f"127.0.0.1:{proxy.port}",
        "fs.s3a.connection.ssl.enabled": "false",
        "fs.s3a.path.style.access": "true",
        "fs.s3a.encryption.algorithm": algorithm,
        "fs.s3a.encryption.key": "test-key",
        "fs.s3a.fast.upload": "true",
    }
    store = open_store(f"s3a://{bucket}/logs", {f"spark.hadoop.{name}": value for name, value in settings.items()})
    store.create("file", b"content")
    assert proxy.requests[0][2]["x-amz-server-side-encryption"] == header
    assert store.read("file") == b"content"


def test_hadoops_directory_markers_are_not_files(minio, connect):
    store = connect()
    store.create("logs/eventlog_v2_app/events_1_app", b"{}\n")
    for directory in ("logs/", "logs/eventlog_v2_app/", "logs/eventlog_v2_empty/"):
        minio.put(f"{store.url.removeprefix('s3://')}/{directory}")
    assert [entry.path for entry in store.list("logs/eventlog_v2_app")] == ["logs/eventlog_v2_app/events_1_app"]
    assert store.child("logs").list_dir().files == []
    assert [log.name for log in find_logs(store.url, store.options)] == ["eventlog_v2_app"]


def test_the_marker_of_an_emptied_directory_is_removed(minio, connect):
    store = connect()
    store.create("full/file", b"x")
    store.create("empty_$folder$", b"")
    for directory in ("full/", "empty/"):
        minio.put(f"{store.url.removeprefix('s3://')}/{directory}")
    assert store.list_dir().directories == ["empty", "full"]
    for directory in ("full", "empty"):
        store.remove_directory(directory)
    assert store.list_dir() == ([], ["full"])


def test_a_write_that_meets_another_under_way_is_retried(proxy, connect):
    store = connect(max_retries="0")
    assert list(store.list()) == []
    proxy.faults += [(409, "ConditionalRequestConflict"), None] * 2
    store.create("file", b"first")
    proxy.faults += [(409, "ConditionalRequestConflict")]
    with pytest.raises(AlreadyExists):
        store.create("file", b"second")
    assert store.read("file") == b"first"


@pytest.mark.parametrize("operation", ["read", "open", "delete"])
def test_any_other_conflict_is_a_failure_that_names_its_cause(proxy, connect, operation):
    proxy.faults += [(409, "BlobArchived")]
    with pytest.raises(StoreError, match="BlobArchived") as raised:
        OPERATIONS[operation](connect(max_retries="0"))
    assert "exists" not in str(raised.value)


@pytest.mark.parametrize("invalid", [b"logs//xy", b"logs/./y", b"logs/../"])
def test_a_key_that_is_no_path_hides_nothing(proxy, connect, caplog, invalid):
    store = connect().child("logs")
    for name in ("app-1", "bad", "eventlog_v2_app-2/events_1_app-2"):
        store.create(name, b"{}\n")
    # MinIO refuses such keys, which S3 accepts.
    proxy.replacements = {b"logs/bad": invalid}
    assert [log.name for log in find_logs(store.url, store.options)] == ["app-1", "eventlog_v2_app-2"]
    files, directories = store.list_dir()
    assert ([(file.path, file.version) for file in files], directories) == (
        [("app-1", store.stat("app-1").version)],
        ["eventlog_v2_app-2"],
    )
    assert "not a valid path" in caplog.text


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("*/history", ["app-1", "app-2"]),
        ("?2/hist*", ["app-2"]),
        ("[^b]*/history/", ["app-1"]),
        ("{a1,c3}", ["app-1"]),
        ("*/*/app-[12]", ["app-1", "app-2"]),
    ],
)
def test_wildcards_find_the_logs_in_a_bucket(minio, pattern, names):
    store = open_store(minio.new_bucket(), minio.options)
    for path in ("a1/history/app-1", "a1/history/_GHFS_SYNC_TMP_FILE_1", "b2/history/app-2", "b2/other/no", "file"):
        store.create(path, b"{}")
    minio.put(f"{store.url.removeprefix('s3://')}/a1/history/")
    assert [log.name for log in find_logs(f"{store.url}/{pattern}", minio.options)] == names
    [unmatched] = find_logs(f"{store.url}/*/histroy", minio.options)
    assert unmatched.reason == "no file or directory matches it"


def test_a_driver_without_botocore_clears_its_spool_from_a_bucket(minio, monkeypatch):
    for module in ("botocore", "botocore.exceptions"):
        monkeypatch.setitem(sys.modules, module, None)
    spool = open_store(f"{minio.new_bucket()}/fallback/spool", minio.options)
    spool.create(MANIFEST, b"{}")
    clear_away(spool, remove_directory=True)
    assert list(spool.list()) == []
