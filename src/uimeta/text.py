"""Times, sizes and counts as people read them. Spark's exact forms, which /api/v1 needs, are in `views.spark_text`."""

from collections.abc import Sequence
from typing import SupportsFloat

MISSING = "\N{EN DASH}"
SECOND_MS, MINUTE_MS, HOUR_MS, DAY_MS = 1000, 60_000, 3_600_000, 86_400_000
# Dates are written with four digits, so no later time is one.
YEAR_10000_MS = 253_402_300_800_000
SIZE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")


def number(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{round(value):,}" if abs(value) >= 1000 or value == int(value) else f"{value:.2f}".rstrip("0").rstrip(".")


def duration(milliseconds: SupportsFloat | None) -> str:
    """Return a time such as "250 ms" or "12.5 min". A value that would round up to the next unit is given in it."""
    if milliseconds is None:
        return MISSING
    if (ms := float(milliseconds)) < 0:
        return f"-{duration(-ms)}"
    if ms < 999.5:
        return f"{ms:.1f} ms" if 0 < ms < 10 and ms != int(ms) else f"{ms:.0f} ms"
    if ms < 59_950:
        return f"{ms / SECOND_MS:.1f} s"
    return f"{ms / MINUTE_MS:.1f} min" if ms < 3_597_000 else f"{ms / HOUR_MS:,.1f} h"


def duration_change(milliseconds: float) -> str:
    """Return a difference in time with its sign, such as "+2.5 s"."""
    return duration(milliseconds) if milliseconds < 0 else f"+{duration(milliseconds)}"


def size(size_bytes: SupportsFloat | None) -> str:
    """Return a size in binary units, such as "1.5 GiB"."""
    if size_bytes is None:
        return MISSING
    value = float(size_bytes)
    power = min(max(int(value).bit_length() - 1, 0) // 10, len(SIZE_UNITS) - 1)
    return f"{value / 1024**power:.1f} {SIZE_UNITS[power]}" if power else f"{value:.0f} B"


def percent(fraction: float | None) -> str:
    if fraction is None:
        return MISSING
    return "<1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"


def counted(count: SupportsFloat, noun: str, plural: str | None = None) -> str:
    """Return a rounded count with its noun, such as "1 task" or "1,200 tasks"."""
    rounded = round(float(count))
    return f"{rounded:,} {noun if rounded == 1 else plural or noun + 's'}"


def shorten(text: str, length: int = 200) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def printable(text: str) -> str:
    """Return the text with a space for each control character, so that it cannot steer a terminal or start a line."""
    return "".join(character if character.isprintable() else " " for character in text)


def listed(parts: Sequence[str]) -> str:
    """Return one or more parts as "a, b and c"."""
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last
