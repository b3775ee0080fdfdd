"""Logs as people really have them give the result of the clean log, or lose only what is damaged."""

import gzip
import itertools
import json
import random
import re
import subprocess
import sys
import zipfile
from concurrent.futures.process import BrokenProcessPool

import psutil
import pytest

from testing.fixtures import fixture_log
from testing.logs import events as e
from testing.support import CORPUS, contents, converted, fixture_lines, needs_corpus, snapshot_of, write_events
from uimeta.eventlog import EventLog, event_key, find_logs, open_log
from uimeta.ingest import decoding
from uimeta.ingest.convert import Status
from uimeta.ingest.tail import Tail
from uimeta.model.environment import DAMAGE, Skipped
from uimeta.model.jobs import JOBS
from uimeta.model.sql import PLANS
from uimeta.replay.engine import decode
from uimeta.repository import Repository
from uimeta.settings import Settings

LINES = fixture_lines("plain-4.3")
CLEAN = b"".join(LINES)


def respaced(line):
    return json.dumps(json.loads(line), sort_keys=True, separators=(" , ", " : ")).encode() + b"\n"


VARIANTS = {
    "crlf": CLEAN.replace(b"\n", b"\r\n"),
    "blank lines": b"\n" + CLEAN.replace(b"\n", b"\n \n\n"),
    "byte order mark": b"\xef\xbb\xbf" + CLEAN,
    "no final newline": CLEAN.rstrip(),
    "other key order and spacing": b"".join(map(respaced, LINES)),
    "gzip without the suffix": gzip.compress(CLEAN),
    "unknown events and fields": b'{"Event":"org.apache.spark.scheduler.VendorEvent","Job ID":[1]}\n'.join(
        line.replace(b'{"Event"', b'{"Extra":{"a":[null]},"Event"', 1) for line in LINES
    ),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return snapshot_of(fixture_log("plain-4.3"), tmp_path_factory.mktemp("clean"))


def snapshot_from(tmp_path, data):
    (tmp_path / "export.json").write_bytes(data)
    return snapshot_of(tmp_path / "export.json", tmp_path / "snapshots")


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_snapshot_of_the_clean_log(tmp_path, clean, variant):
    snapshot = snapshot_from(tmp_path, VARIANTS[variant])
    assert contents(snapshot) == contents(clean)
    assert (snapshot.header.attempt, snapshot.header.identity) == (clean.header.attempt, clean.header.identity)


def test_a_downloaded_zip_gives_the_snapshot_of_its_log(tmp_path, clean):
    with zipfile.ZipFile(tmp_path / "eventLogs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("local-1", CLEAN)
    assert contents(snapshot_of(tmp_path / "eventLogs.zip", tmp_path / "snapshots")) == contents(clean)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b'{"Event":"SparkListenerJobStart","Job', "it is cut off"),
        (b"\x00\x00\xff\xfe", "it is not JSON"),
        (b"[1, 2]", "it is JSON, but not an event"),
        (
            b'{"Event":"SparkListenerJobEnd"}',
            "it is a malformed SparkListenerJobEnd: Object missing required field `Job ID`",
        ),
        (b'{"a":' + b"[" * 2_000_000, "it is nested too deeply; the limit is about 10,000 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_line_costs_only_itself_and_is_named(tmp_path, clean, line, reason):
    snapshot = snapshot_from(tmp_path, b"".join([*LINES[:9], line + b"\n", *LINES[9:]]))
    assert snapshot.get(DAMAGE).first == [Skipped("line 10", reason)]
    assert snapshot.header.attempt.partial
    assert contents(snapshot) | {"damage": []} == contents(clean)


def test_a_log_cut_anywhere_opens_with_all_its_whole_lines(tmp_path):
    start = CLEAN.index(b"\n", CLEAN.index(b"SparkListenerApplicationStart"))
    for cut in sorted(random.Random(1).sample(range(start, len(CLEAN)), 40)):
        snapshot = snapshot_from(tmp_path, CLEAN[:cut])
        assert snapshot.count(JOBS) == CLEAN[: CLEAN.rfind(b"\n", 0, cut + 1)].count(b'"SparkListenerJobStart"')
        assert snapshot.has(DAMAGE) == (b"\n" not in CLEAN[cut - 1 : cut + 1])


@pytest.mark.parametrize("name", ["zstd-4.3", "lz4-4.3", "snappy-4.3", "lzf-4.3"])
def test_a_growing_compressed_log_ends_as_if_it_had_been_read_once(tmp_path, name):
    data, growing = fixture_log(name).read_bytes(), tmp_path / "log.inprogress"
    for cut in sorted(random.Random(name).sample(range(len(data)), 12)):
        growing.write_bytes(data[:cut])
        assert converted(growing, tmp_path / "snapshots").status in (Status.CONVERTED, Status.SKIPPED)
    growing.write_bytes(data)
    grown = snapshot_of(growing.rename(tmp_path / "log"), tmp_path / "snapshots")
    once = snapshot_of(fixture_log(name), tmp_path / "once")
    assert grown.sequence > 1
    assert (grown.header.attempt, contents(grown)) == (once.header.attempt, contents(once))


def test_a_plan_of_2000_nested_operators_is_kept(tmp_path):
    plan = b'{"nodeName":"Exchange","children":[' * 2000 + b"]}" * 2000
    data = write_events(tmp_path / "log", [e.app_start(), e.execution_start("PLAN")]).read_bytes()
    assert len(snapshot_from(tmp_path, data.replace(b'"PLAN"', plan)).get(PLANS).edges) == 1999


def test_a_run_of_other_text_is_reported_once_and_later_lines_keep_their_numbers(tmp_path, clean):
    text = [b"Exception in thread main\n", *[b"\tat Some.where\n"] * 3, b"\n"]
    snapshot = snapshot_from(tmp_path, b"".join([*LINES[:9], *text, LINES[9], b"\n \n\n{}\n", *LINES[10:]]))
    assert snapshot.get(DAMAGE).first == [
        Skipped("line 10", "it is not JSON, and the next 3 lines are no events"),
        Skipped("line 19", "it is JSON, but not an event"),
    ]
    assert contents(snapshot) | {"damage": []} == contents(clean)


def test_a_log_whose_start_is_damaged_is_still_of_the_same_run(tmp_path, clean):
    damaged = snapshot_from(tmp_path, CLEAN.replace(b'"App Name":', b'"App Name"'))
    assert (damaged.header.identity, damaged.header.attempt.partial) == (clean.header.identity, True)
    assert damaged.header.attempt.start_ms == clean.header.attempt.start_ms
    assert snapshot_of(fixture_log("plain-4.3"), tmp_path / "snapshots").header.attempt == clean.header.attempt


def test_a_follower_reads_a_part_that_is_put_back(tmp_path):
    settings, directory = Settings(snapshots=str(tmp_path / "snapshots")), tmp_path / "eventlog_v2_app"
    tail = Tail(settings, store := Repository(settings).snapshots, clock=itertools.count(step=1000).__next__)
    write_events(directory / "appstatus_app.inprogress", [])
    for number in 1, 3, 2:
        write_events(directory / f"events_{number}_app", [*[e.app_start()] * (number == 1), e.job_start(number)])
        tail.advance(open_log(str(directory)))
    assert [job.id for job in store.open("app", None).scan(JOBS)] == [1, 2, 3]


@pytest.mark.parametrize("missing", [1, 2])
def test_a_databricks_part_that_is_put_back_is_read(tmp_path, missing):
    names = [*(f"eventlog-2024-01-02--1{hour}-00" for hour in range(3)), "eventlog"]

    def write(number):
        header = {"Event": "DBCEventLoggingListenerMetadata", "Rollover Number": number}
        write_events(tmp_path / "logs" / names[number], [header, *[e.app_start()] * (not number), e.job_start(number)])

    for number in {0, 1, 2, 3} - {missing}:
        write(number)
    assert snapshot_of(tmp_path / "logs" / "eventlog", tmp_path / "snapshots").count(JOBS) == 3
    write(missing)
    snapshot = snapshot_of(tmp_path / "logs" / "eventlog", tmp_path / "snapshots")
    assert ([job.id for job in snapshot.scan(JOBS)], snapshot.get(DAMAGE)) == ([0, 1, 2, 3], None)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (b"a,b\n1,2\n", "it is not a Spark event log"),
        (LINES[-1], "no SparkListenerApplicationStart"),
    ],
)
def test_a_file_that_is_no_log_is_named_with_the_cause(tmp_path, data, cause):
    (tmp_path / "notes").write_bytes(data)
    report = converted(tmp_path / "notes", tmp_path / "snapshots")
    assert report.status is Status.FAILED
    assert str(tmp_path / "notes") in report.message
    assert cause in report.message


@pytest.fixture
def idle_helpers(monkeypatch):
    """Makes helpers decode every block, and gives those that wait for the next log."""
    monkeypatch.setattr(decoding, "_BYTES_BEFORE_HELPERS", 0)
    monkeypatch.setattr(decoding, "_idle_helpers", idle := [])
    yield idle
    for helper in idle:
        helper.close()


def test_helpers_decode_as_the_process_itself_does(monkeypatch, idle_helpers):
    lines, decoded_here = fixture_lines("sql-4.3"), []
    blocks = [b"".join(lines[start : start + 50]) for start in range(0, len(lines), 50)]
    blocks.append(b" " * (9 << 20) + lines[-1])
    monkeypatch.setattr(decoding, "decode", lambda block: decoded_here.append(block) or decode(block))

    def comparable(batch):
        ends = vars(batch.ends) | {"numbers": batch.ends.numbers.tolist(), "links": batch.ends.links.tolist()}
        return vars(batch) | {"starts": (batch.starts.columns, batch.starts.places), "ends": ends}

    batches = list(map(comparable, decoding.batches(iter(blocks), 2)))
    assert batches == [comparable(decode(block)) for block in blocks]
    assert blocks[0] not in decoded_here and blocks[-1] in decoded_here


def test_a_helper_that_dies_fails_the_decoding(monkeypatch, idle_helpers):
    monkeypatch.setattr(decoding, "_help", lambda slots, pipe: None)
    with pytest.raises(BrokenProcessPool):
        list(decoding.batches(iter(fixture_lines("sql-4.3")), 1))


def keys_with_a_helper(lines):
    return [key for batch in decoding.batches(iter(lines), 1) for key in batch.keys]


def test_a_helper_serves_the_next_log_too_and_is_replaced_if_it_died_meanwhile(idle_helpers):
    keys = list(map(event_key, LINES))
    assert keys_with_a_helper(LINES) == keys
    [helper] = idle_helpers
    assert keys_with_a_helper(LINES) == keys and idle_helpers == [helper]
    helper._process.kill()
    helper._process.join()
    assert keys_with_a_helper(LINES) == keys
    assert len(idle_helpers) == 1 and helper not in idle_helpers


def test_the_blocks_of_an_abandoned_log_do_not_reach_the_next(idle_helpers):
    abandoned = decoding.batches(iter(fixture_lines("sql-4.3")), 1)
    next(abandoned)
    abandoned.close()
    assert not idle_helpers
    assert keys_with_a_helper(LINES) == list(map(event_key, LINES))


PROGRAM_WITH_A_HELPER = """
import multiprocessing, os, signal, sys
from uimeta.ingest import decoding

def decode():
    print(sum(batch.lines for batch in decoding.batches(iter([b"{}\\n"] * 9), 1)), flush=True)

decoding._BYTES_BEFORE_HELPERS = 0
signal.signal(signal.SIGTERM, lambda *_: print("handled", flush=True))
decode()
"""


@pytest.mark.parametrize(
    "rest",
    [
        "decode(); decode()",
        "[helper] = multiprocessing.active_children(); helper.terminate(); helper.join(); decode(); decode()",
        "os.wait() if os.fork() else sys.exit(decode()); decode()",
    ],
    ids=["exits", "has its helper terminated", "forks"],
)
def test_a_waiting_helper_does_not_disturb_a_program_that(rest):
    command = [sys.executable, "-W", "ignore", "-c", PROGRAM_WITH_A_HELPER + rest]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    assert (ended.stdout.split(), ended.stderr) == (["9"] * 3, "")


def test_a_waiting_helper_holds_no_log_open(idle_helpers):
    with fixture_log("plain-4.3").open("rb") as log:
        keys_with_a_helper(log)
        assert log.name in [file.path for file in psutil.Process().open_files()]
    assert psutil.Process(idle_helpers[0]._process.pid).open_files() == []


def test_a_batch_has_the_key_of_each_line_whatever_the_line_holds():
    lines = fixture_lines("sql-4.3")
    end = next(line for line in lines if b"SparkListenerTaskEnd" in line)
    quoted = re.sub(rb'("Task ID":)([0-9]+)', rb'\1"\2"', end)
    lines += [b"\n", b" \n", end[:900] + b"\n", b"text\n", b"more\n", quoted, b'{"Event":"Other"}\n', b"[]\n", end]
    assert decode(b"".join(lines)).keys == list(map(event_key, lines))


@needs_corpus
def test_every_log_of_the_corpus_converts(tmp_path):
    logs = [log for log in find_logs(CORPUS) if isinstance(log, EventLog)]
    failed = [log for number, log in enumerate(logs) if not converted(log.url, tmp_path / str(number)).entry]
    assert len(logs) > 50
    assert sorted(log.name for log in failed) == ["MANIFEST.tsv", "README.md", "missing-part.zip"]
