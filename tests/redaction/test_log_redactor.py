import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uimeta.redaction import MASK, LogRedactor

CARD = "4111111111111111"
RULES = {"spark.redaction.string.regex": r"\d{16}", "spark.vault": MASK, "spark.db.password": "hunter2hunter2"}
HEAD = json.dumps({"Event": "SparkListenerEnvironmentUpdate", "Spark Properties": RULES}).encode() + b"\n"

# `§` stands for the secret.
LINES = [
    ('{"Event":"com.example.Audit","note":["paid by §"],"n":1.0E3}', CARD),
    ('{"Event":"com.example.Audit","id":"§","by":{"§":1}}', CARD),
    ('{"Event":"com.example.Audit","pin" : "§"}', "1234"),
    ('{"Event":"com.example.Audit","options":[{"key":"password","value":"§"}]}', "abc"),
    ('{"Event":"com.example.Audit","note":"refused §"}', "hunter2hunter2"),
    ('{"Event":"SparkListenerJobStart","Properties":{"a":"}{","spark.vault":"§","my.pin":"§","db.pass":"§"}}', "abc"),
    ('{"Event":"SparkListenerJobStart","Vendor Field":"card §"}', CARD),
    (
        '{"Event":"SparkListenerTaskEnd","Accumulables":[{"Name":"x","Update":"[§]","Value":"1234567890123456"}]}',
        CARD,
    ),
    (r'{"Event":"SparkListenerJobEnd","Message":"é\u00E9\/\ud83d\ude00\u001B \\\" pwd=§ \ud83d\t pin=§ \\"}', "abc"),
    (r'{"Event":"SparkListenerJobEnd","Message":"pwd=§ \u0041"}', r"a\u00e9b"),
    (r'{"Event":"SparkListenerJobEnd","Message":"https://etl:§@host"}', "abc"),
    (r'{"Event":"SparkListenerJobStart","Scope":"{\"id\":\"1\",\"name\":\"Scan §\"}"}', CARD),
    ('{"Event":"SparkListenerJobEnd","Message":"cut off at §', CARD),
    ("not JSON \udcff §\r", CARD),
    ("not JSON pin=§", "1234"),
    ('half","Message":"pwd=§ "}', "abc"),
    ('{"Event":"SparkListenerJobEnd","Message":"\udcff\udcfe § é"}', CARD),
    ('{"Event":"SparkListenerTaskStart","Host":"1234567890123456"}', ""),
    ("", ""),
]


def spelled(lines, masked):
    text = "\n".join(template.replace("§", MASK if masked else secret) for template, secret in lines)
    return text.encode(errors="surrogateescape")


@pytest.mark.parametrize("line", LINES, ids=range(len(LINES)))
@pytest.mark.parametrize("has_pyarrow", [True, False])
def test_only_the_bytes_of_a_secret_change(line, has_pyarrow, monkeypatch):
    monkeypatch.setattr("uimeta.redaction.logs.has_pyarrow", lambda: has_pyarrow)
    assert LogRedactor([r"\bpin\b"], HEAD).redact(spelled([line], False)) == spelled([line], True)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from(LINES), max_size=12))
def test_a_line_is_masked_alike_wherever_it_stands_and_only_once(lines):
    redactor = LogRedactor([r"\bpin\b"], HEAD)
    assert redactor.redact(spelled(lines, False)) == spelled(lines, True)
    assert redactor.redact(spelled(lines, True)) == spelled(lines, True)


def test_blocks_that_threads_take_apart_are_masked_in_order_by_the_rules_of_an_earlier_one():
    blocks = [HEAD, *(spelled([line], False) for line in LINES)]
    _, *masked = LogRedactor([r"\bpin\b"]).redact_all(blocks, 3)
    assert masked == [spelled([line], True) for line in LINES]


def test_a_large_block_is_masked_throughout_by_the_rules_that_it_holds():
    lines = [*LINES[:2], (json.dumps({"Event": "Filler", "text": "x" * 300_000}), "")] * 10
    assert LogRedactor().redact(HEAD + spelled(lines, False)).partition(b"\n")[2] == spelled(lines, True)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([b'"', b"\\", b"{", b"}", b":", b"\n", b"\xff", b"1", b"a", b" ", b"\\u00", b'"a"'])))
def test_bytes_without_a_secret_stay_as_they_are(pieces):
    block = b"".join(pieces)
    assert LogRedactor(["pin"], HEAD).redact(block) == block


def test_a_number_that_an_unknown_event_gives_as_a_password_is_masked():
    line = LogRedactor().redact(b'{"Event":"Login","password":123456,"tries":2}')
    assert json.loads(line) == {"Event": "Login", "password": MASK, "tries": 2}


def test_a_pattern_that_cannot_be_run_is_reported():
    redactor = LogRedactor(head=HEAD.replace(rb"\\d{16}", b"("))
    line = redactor.redact(b'{"Event":"SparkListenerJobEnd","Message":"a"}\n')
    assert json.loads(line) == {"Event": "SparkListenerJobEnd", "Message": MASK}
    assert "string.regex could not be run" in redactor.problems[0]
    assert LogRedactor(head=HEAD).problems == []
