"""Searches columns of times by how they read in a time zone, without writing each of them out."""

import re
from datetime import date, datetime, timedelta, tzinfo
from functools import lru_cache

import numpy as np

from uimeta.columns import Ints, Mask
from uimeta.text import DAY_MS, SECOND_MS

# One or two digits would be found in most times.
_PART_OF_A_TIME = re.compile(r"[0-9: -]{3,19}")
_EPOCH = date(1970, 1, 1)
_LAST_DAY = (date(9999, 12, 28) - _EPOCH).days


def where_time_shows(times_ms: Ints, zone: tzinfo, word: str) -> Mask:
    """Returns which times hold the word when they are written as `2025-01-31 14:00:00`."""
    found = np.zeros(len(times_ms), np.bool_)
    if not _PART_OF_A_TIME.fullmatch(word):
        return found
    known = (times_ms > 0) & (times_ms < _LAST_DAY * DAY_MS)
    local_ms = _local_ms(times_ms[known], zone)
    days, day_of_row = np.unique(local_ms // DAY_MS, return_inverse=True)
    dates = [f"{_EPOCH + timedelta(day)} " for day in days.tolist()]
    date_part, space, clock_part = word.rpartition(" ")
    on_date = np.array([(date_part + space or word) in text for text in dates], np.bool_)[day_of_row]
    at_clock = _seconds_showing(space + clock_part)[local_ms % DAY_MS // SECOND_MS]
    found[known] = on_date & at_clock if space else on_date | at_clock
    return found


def _local_ms(times_ms: Ints, zone: tzinfo) -> Ints:
    """Returns the times on the zone's clock. Only on a day when that clock is changed is each looked up."""

    def offsets_ms(instants_ms: Ints) -> Ints:
        offsets = [datetime.fromtimestamp(ms // SECOND_MS, zone).utcoffset() for ms in instants_ms.tolist()]
        return np.array([offset.total_seconds() * SECOND_MS if offset else 0 for offset in offsets], np.int64)

    days, day_of_row = np.unique(times_ms // DAY_MS, return_inverse=True)
    at_start, at_end = offsets_ms(days * DAY_MS), offsets_ms((days + 1) * DAY_MS)
    offsets, changing = at_start[day_of_row], (at_start != at_end)[day_of_row]
    offsets[changing] = offsets_ms(times_ms[changing])
    return times_ms + offsets


@lru_cache(8)
def _seconds_showing(word: str) -> Mask:
    """Returns which seconds of a day hold the word when they are written as ` 14:00:00`."""
    digits = [f"{number:02}" for number in range(60)]
    minutes = [f" {hour}:{minute}:" for hour in digits[:24] for minute in digits]
    return np.array([word in minute + second for minute in minutes for second in digits], np.bool_)
