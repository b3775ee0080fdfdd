"""Searches columns of numbers by how they read, without writing each of them out."""

import re
from collections.abc import Callable

import numpy as np

from uimeta.columns import Ints, Mask

_FEW_NUMBERS = 8
_DIGITS = re.compile("[0-9]{1,18}")


def where_shown(values: Ints, show: Callable[[int], str], accepts: Callable[[str], bool]) -> Mask:
    """Return which numbers have a text that `accepts` takes.

    `show` must round: whatever lies between two numbers that read the same must read the same too.
    """
    if len(values) <= _FEW_NUMBERS:
        return np.array([accepts(show(value)) for value in values.tolist()], np.bool_)
    if (text := show(int(values.min()))) == show(int(values.max())):
        return np.full(len(values), accepts(text))
    ordered = np.sort(values)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])].tolist()
    # The verdict changes at these numbers, which are found by halving the stretches whose ends read differently.
    changes: list[int] = []
    first = verdict = accepts(text)
    low, waiting = 0, [(len(distinct) - 1, show(distinct[-1]))]
    while waiting:
        high, high_text = waiting[-1]
        if high_text != text and high - low > 1:
            waiting.append((middle := (low + high) // 2, show(distinct[middle])))
            continue
        if high_text != text and accepts(high_text) != verdict:
            verdict = not verdict
            changes.append(distinct[high])
        low, text = waiting.pop()
    found: Mask = np.array(changes, np.int64).searchsorted(values, "right") % 2 != first
    return found


def where_digits(values: Ints, text: str) -> Mask:
    """Return which numbers have this text among their plain digits."""
    if len(values) <= _FEW_NUMBERS or values.min() < 0:
        return where_shown(values, str, lambda shown: text in shown)
    if not _DIGITS.fullmatch(text):
        return np.full(len(values), not text)
    found: Mask = values == 0 if text == "0" else np.zeros(len(values), np.bool_)
    modulus = 10 ** len(text)
    while (long_enough := values >= modulus // 10).any():
        found |= long_enough & (values % modulus == int(text))
        values = values // 10
    return found
