"""Takes the numbers out of lines and puts them back. A template is a line with a slot in place of each number."""

import io

import numpy as np
from numpy.typing import NDArray

from uimeta.columns import Ints, offsets, ranges

SLOT = b"\0"
SEPARATOR = b"\1"
MAX_DIGITS = 18

_ESCAPE = b"\2"
# JSON has none of these bytes, but a damaged log may.
_ESCAPES = [(_ESCAPE, b"\2\3"), (SLOT, b"\2\4"), (SEPARATOR, b"\2\5")]
# Lets eight bytes be read from before any number.
_PADDING = b" " * 8
_MAX_HEX_GAP = 6
_CONTEXT_BYTES = 32
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# By a number's length: the bits of the eight bytes before its end that hold its digits.
_DIGIT_BITS = np.array([0x0F0F0F0F0F0F0F0F >> 8 * (8 - length) << 8 * (8 - length) for length in range(9)], np.uint64)


def split(text: bytes) -> tuple[list[bytes], Ints]:
    """Return the template of each line, and all their numbers in order.

    A number is a run of up to MAX_DIGITS digits with no leading zero, so that printing it gives the same digits.
    """
    for byte, escaped in _ESCAPES:
        if byte in text:
            text = text.replace(byte, escaped)
    data = np.frombuffer(bytearray().join([_PADDING, text, b" "]), np.uint8)
    digits = data - 48 < 10
    edges = np.flatnonzero(digits[1:] != digits[:-1]) + 1
    starts, ends = edges[::2], edges[1::2]
    lengths = ends - starts
    irregular = (lengths > MAX_DIGITS) | ((lengths > 1) & (data[starts] == 48))
    # The digits of a hash or UUID are no numbers. They show by the letter after them, or after the digits just before.
    hexadecimal = data[ends] - ord("a") < 6
    irregular |= hexadecimal
    irregular[1:] |= hexadecimal[:-1] & (starts[1:] - ends[:-1] <= _MAX_HEX_GAP)
    if irregular.any():
        digits[ranges(starts[irregular], lengths[irregular])] = False
        starts, ends, lengths = starts[~irregular], ends[~irregular], lengths[~irregular]
    values = _parse(_words(data), ends, lengths)
    data[starts] = SLOT[0]
    digits[starts] = False
    digits[: len(_PADDING)] = digits[-1] = True
    return io.BytesIO(data[~digits].tobytes()).readlines(), values


def _words(data: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """Return a view of the eight bytes that start at each position."""
    return np.ndarray(len(data) - 7, "<u8", data, strides=(1,))


def _parse(words: NDArray[np.uint64], ends: Ints, lengths: Ints) -> Ints:
    """Return the numbers that end at these positions. Digits are summed in pairs, fours and eights within a word."""
    word = words[ends - 8] & _DIGIT_BITS[np.minimum(lengths, 8)]
    word = word * np.uint64(10 << 8 | 1) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
    word = word * np.uint64(100 << 16 | 1) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
    values: Ints = (word * np.uint64(10_000 << 32 | 1) >> np.uint64(32)).view(np.int64)
    if len(longer := np.flatnonzero(lengths > 8)):
        values[longer] += _parse(words, ends[longer] - 8, lengths[longer] - 8) * 10**8
    return values


def as_format(template: bytes) -> bytes:
    """Return the template as a format for the % operator."""
    form = template.replace(b"%", b"%%").replace(SLOT, b"%d")
    if _ESCAPE in form:
        for byte, escaped in reversed(_ESCAPES):
            form = form.replace(escaped, byte)
    return form


class Slots:
    """The slots of a list of templates, numbered through all of them."""

    def __init__(self, templates: list[bytes]) -> None:
        self._data = np.frombuffer((SEPARATOR * _CONTEXT_BYTES).join([b"", *templates, b""]), np.uint8)
        self._positions = np.flatnonzero(self._data == SLOT[0])
        self.template_sizes = np.array(list(map(len, templates)), np.int64)
        ends = np.searchsorted(self._positions, np.cumsum(self.template_sizes + _CONTEXT_BYTES))
        # How many each template has.
        self.counts: Ints = np.diff(ends, prepend=0)

    def of_lines(self, order: Ints) -> Ints:
        """Return the slot of each number, for lines with these templates."""
        return ranges(offsets(self.counts)[order], self.counts[order])

    def contexts(self) -> NDArray[np.uint16]:
        """Return a hash of the text before each slot, which tells what kind of number the slot holds."""
        windows = np.lib.stride_tricks.sliding_window_view(self._data, _CONTEXT_BYTES)
        hashes = np.zeros(len(self._positions), np.uint64)
        for words in windows[self._positions - _CONTEXT_BYTES].view("<u8").T:
            hashes = (hashes ^ hashes >> np.uint64(32) ^ words) * _MIXER
        return (hashes >> np.uint64(48)).astype(np.uint16)
