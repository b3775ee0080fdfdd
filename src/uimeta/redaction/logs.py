"""Redacts the text of an event log, a block of lines at a time.

A log spells the same few strings millions of times. Arrow finds the distinct strings of a block, each of those is
searched once, and only the places where a suspect one stands are rewritten.
"""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
import numpy.typing as npt

from uimeta.columns import Ints
from uimeta.events.core import EnvironmentUpdate
from uimeta.extras import has_pyarrow
from uimeta.processes import reading_ahead
from uimeta.redaction.lines import is_known_event, redact_damaged, redact_json, unescaped
from uimeta.redaction.redactor import Redactor
from uimeta.redaction.secrets import telltale_positions, utf8

# Bytes are searched in pieces of about this size, which keeps the arrays in the processor's cache.
_PIECE_BYTES = 1 << 20
_MAX_CACHED_BYTES = 4096
_QUOTE, _BACKSLASH, _OPEN, _CLOSE = b'"\\{}'
_COLON = re.compile(rb"\s*+:\s*+")
# These escapes can hide a telltale word, or a password in a URL. Spark itself writes them only for control characters.
_ODD_ESCAPE = re.compile(rb"\\(?:u00[2-7]|/)")
_validate = msgspec.json.Decoder(msgspec.Raw).decode

# The start and end of some bytes, and what replaces them.
Edit = tuple[int, int, bytes]


class LogRedactor:
    """Masks the secrets in one log, by the built-in rules, the operator's `patterns` and the application's own.

    The application's rules come from its first environment event. Pass the log's first bytes as `head`, so that the
    rules also cover the lines before that event, and reading that starts after it.
    """

    def __init__(self, patterns: Sequence[str] = (), head: bytes = b"") -> None:
        self._redactor = Redactor(patterns)
        self._has_environment = False
        self._cached_match = lru_cache(16384)(self._matches_further_rule)
        self._cached_field = lru_cache(4096)(self._redact_field)
        self._read_environment(head)

    @property
    def problems(self) -> list[str]:
        """A sentence for each pattern that could not be run so far, and so masked everything that it applies to."""
        return self._redactor.problems

    def redact(self, block: bytes) -> bytes:
        """Return whole lines with their secrets masked. Every other byte stays, and so does the number of lines."""
        return self._redacted(block, _pieces(block))

    def redact_all(self, blocks: Iterable[bytes], threads: int) -> Iterator[bytes]:
        """Yield each block as `redact` returns it. Finding its strings is most of the work, and the threads do that."""
        for block, pieces in reading_ahead(lambda block: (block, list(_pieces(block))), blocks, threads):
            yield self._redacted(block, pieces)

    def _redacted(self, block: bytes, pieces: "Iterable[_Piece]") -> bytes:
        self._read_environment(block)
        parts, done = [], 0
        for piece in pieces:
            for first, last, replacement in sorted(self._edits(piece)):
                parts += [block[done : piece.start + first], replacement]
                done = piece.start + last
        return b"".join([*parts, block[done:]]) if parts else block

    def _read_environment(self, data: bytes) -> None:
        if self._has_environment or b"SparkListenerEnvironmentUpdate" not in data:
            return
        for line in io.BytesIO(data):
            if b"SparkListenerEnvironmentUpdate" in line:
                with suppress(msgspec.DecodeError, RecursionError):
                    event = msgspec.json.decode(line.decode(errors="replace").lstrip("\ufeff"), type=EnvironmentUpdate)
                    self._redactor = self._redactor.for_application(event.spark_properties)
                    self._has_environment = True
                    self._cached_match.cache_clear()
                    self._cached_field.cache_clear()
                    return

    def _edits(self, piece: "_Piece") -> Iterator[Edit]:
        for start, line in piece.damaged:
            if (redacted := redact_damaged(line, self._redactor)) != line:
                yield start, start + len(line), redacted
        data, strings = piece.data, piece.strings
        line_end, done, known = 0, 0, True
        for start, end, inside in strings.fields(self._suspects(strings)):
            if start >= line_end:
                line_start, line_end = data.rfind(b"\n", 0, start) + 1, data.find(b"\n", start) + 1 or len(data)
                known = is_known_event(line := data[line_start:line_end])
                if not known and (redacted := redact_json(line, self._redactor, known=False)) != line:
                    yield line_start, line_end, redacted
            if known and start >= done:
                field, done = data[start:end], end
                redact = self._cached_field if len(field) <= _MAX_CACHED_BYTES else self._redact_field
                if (redacted := redact(field, inside)) != field:
                    yield start, end, redacted

    def _redact_field(self, field: bytes, inside: bytes) -> bytes:
        return redact_json(field, self._redactor, known=True, inside=unescaped(inside))

    def _suspects(self, strings: "_Strings") -> Ints:
        """The numbers of the strings in which, or after which, a rule may find something to mask."""
        text = strings.distinct_text
        positions = [*telltale_positions(text), *(match.start() for match in _ODD_ESCAPE.finditer(text))]
        for literal in self._redactor.literals:
            position = -1
            while (position := text.find(literal, position + 1)) >= 0:
                positions.append(position)
        suspect = np.zeros(len(strings.distinct_starts), np.bool_)
        suspect[strings.distinct_starts.searchsorted(positions, "right") - 1] = True
        if self._redactor.has_patterns:
            for code, string in strings.distinct_except_metrics():
                matches = self._cached_match if len(string) <= _MAX_CACHED_BYTES else self._matches_further_rule
                if matches(string):
                    suspect[code] = True
        return np.flatnonzero(suspect[strings.codes]) if suspect.any() else np.empty(0, np.int64)

    def _matches_further_rule(self, string: bytes) -> bool:
        content = unescaped(string)
        # A scope is JSON inside a string, and a pattern may be anchored to one of the strings in it.
        if content.startswith('{"') and self._redact_field(field := utf8(content), b"") != field:
            return True
        return self._redactor.pattern_matches(utf8(content))


class _Piece(NamedTuple):
    """Some lines of a block, taken apart as far as that needs no rules."""

    start: int
    # The lines that are not JSON are blanked in `data`, because their quotes need not pair up.
    damaged: list[tuple[int, bytes]]
    data: bytes
    strings: "_Strings"


def _pieces(block: bytes) -> Iterator[_Piece]:
    start = 0
    while start < len(block):
        end = block.find(b"\n", start + _PIECE_BYTES) + 1 or len(block)
        data = block[start:end]
        if damaged := [(first, data[first:last]) for first, last in _damaged_lines(data)]:
            blanked = bytearray(data)
            for first, line in damaged:
                blanked[first : first + len(line)] = bytes(len(line))
            data = bytes(blanked)
        yield _Piece(start, damaged, data, _Strings(data))
        start = end


def _damaged_lines(data: bytes) -> Iterator[tuple[int, int]]:
    """The start and end of each line that is not JSON, without its newline."""
    view, start = memoryview(data), 0
    while start < len(data):
        end = (data.find(b"\n", start) + 1 or len(data) + 1) - 1
        try:
            if end > start:
                _validate(view[start:end])
        except (msgspec.DecodeError, RecursionError):
            yield start, end
        start = end + 1


class _Strings:
    """The strings of some lines of valid JSON. Each has the code of its spelling among the distinct ones."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._bytes = np.frombuffer(data, np.uint8)
        self._quotes = _unescaped_quotes(self._bytes)
        encode = _encode_with_arrow if has_pyarrow() else _encode_with_dict
        self.codes, self.distinct_starts, text = encode(data, self._quotes)
        # The opening quote of each string also closes the one before it.
        self.distinct_text = text + b'"'

    def distinct_except_metrics(self) -> Iterator[tuple[int, bytes]]:
        """The distinct strings with their codes, apart from the numbers that only accumulators have as values."""
        text, starts = self.distinct_text, self.distinct_starts
        is_key = np.zeros(len(starts), np.bool_)
        for key in b'"Update"', b'"Value"':
            if (position := text.find(key)) >= 0:
                is_key[starts.searchsorted(position, "right") - 1] = True
        not_digits = np.cumsum(np.frombuffer(text, np.uint8) - np.uint8(ord("0")) > 9, dtype=np.int32)
        wanted = not_digits[starts[1:] - 1] != not_digits[starts[:-1]]
        wanted[self.codes[1:][~is_key[self.codes[:-1]]]] = True
        codes = np.flatnonzero(wanted)
        for code, start, end in zip(codes.tolist(), starts[codes].tolist(), starts[codes + 1].tolist(), strict=True):
            yield code, text[start : end + 1]

    def fields(self, numbers: Ints) -> Iterator[tuple[int, int, bytes]]:
        """The start and end of each of these strings together with its key or value, and the key of their object."""
        if not len(numbers):
            return
        data, quotes, last = self._data, self._quotes, len(self._quotes) - 1
        braces = np.flatnonzero((self._bytes == _OPEN) | (self._bytes == _CLOSE))
        braces = np.append(0, braces[quotes.searchsorted(braces) % 2 == 0])
        latest_braces = braces[braces.searchsorted(quotes[2 * numbers], "right") - 1]
        owners = quotes[(quotes.searchsorted(latest_braces)[:, None] + [-2, -1]).clip(0)]
        around = quotes[(2 * numbers[:, None] + np.arange(-2, 4)).clip(0, last)]
        for bounds, brace, (owner_start, owner_end) in zip(
            around.tolist(), latest_braces.tolist(), owners.tolist(), strict=True
        ):
            previous_start, previous_end, start, end, next_start, next_end = bounds
            if _COLON.fullmatch(data, end + 1, next_start):
                end = next_end
            elif colon := _COLON.match(data, end + 1):
                # Without its colon, the key of a number or an object would be taken for text.
                end = colon.end() - 1
            elif _COLON.fullmatch(data, previous_end + 1, start):
                start = previous_start
            has_owner = data[brace] == _OPEN and _COLON.fullmatch(data, owner_end + 1, brace)
            yield start, end + 1, data[owner_start : owner_end + 1] if has_owner else b'""'


def _encode_with_arrow(data: bytes, quotes: Ints) -> tuple[Ints, Ints, bytes]:
    """Returns each string's code, and the offsets and text of the distinct strings, without their closing quotes."""
    # Arrow takes long to import, and conversion does without it.
    import pyarrow as pa

    # Each string runs from its opening quote up to its closing one. What lies between two strings is null.
    every_other = pa.py_buffer(b"\x55" * (len(quotes) // 8 + 1))
    buffers = [every_other, pa.py_buffer(quotes.data), pa.py_buffer(data)]
    pieces = pa.Array.from_buffers(pa.large_binary(), max(len(quotes) - 1, 0), buffers)  # type: ignore[arg-type]
    encoded = pieces.dictionary_encode()
    starts = _numbers(encoded.dictionary, np.int64, len(encoded.dictionary) + 1)
    text = bytes(encoded.dictionary.buffers()[2] or b"")[: starts[-1]]
    return _numbers(encoded.indices, np.int32, len(pieces))[::2], starts, text


def _encode_with_dict(data: bytes, quotes: Ints) -> tuple[Ints, Ints, bytes]:
    """Returns the same as `_encode_with_arrow`, more slowly. It is for drivers, which have no pyarrow."""
    distinct: dict[bytes, int] = {}
    bounds = zip(quotes[::2].tolist(), quotes[1::2].tolist(), strict=True)
    codes = [distinct.setdefault(data[start:end], len(distinct)) for start, end in bounds]
    return np.array(codes, np.int64), np.cumsum([0, *map(len, distinct)]), b"".join(distinct)


def _numbers(array: Any, dtype: npt.DTypeLike, count: int) -> Ints:
    """The values of an array of numbers, nulls included, or the offsets of an array of strings."""
    return np.frombuffer(array.buffers()[1] or b"", dtype, count)


def _unescaped_quotes(data: npt.NDArray[np.uint8]) -> Ints:
    is_quote, backslashes = data == _QUOTE, np.flatnonzero(data == _BACKSLASH)
    if len(backslashes):
        # In a run of backslashes, the first escapes the second, the third the fourth, and so on.
        run_starts = np.maximum.accumulate(np.where(np.diff(backslashes, prepend=-2) > 1, backslashes, 0))
        is_quote[backslashes[(backslashes - run_starts) % 2 == 0] + 1] = False
    return np.flatnonzero(is_quote)
