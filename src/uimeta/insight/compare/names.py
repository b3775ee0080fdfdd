"""Masks what differs between two runs in the texts of their plans and settings."""

import re
from functools import lru_cache

from uimeta.model.job_identity import DAY_NAME, MONTH_NAME

_MAX_LENGTH = 500
_VARYING = re.compile(
    "|".join(
        [
            r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}",
            # These match hashes, and the random suffixes that schedulers add, in which digits and letters take turns.
            r"(?<![0-9a-z])(?=[a-f]*[0-9])[0-9a-f]{6,}(?![0-9a-z])",
            r"(?<![0-9a-z])(?=[a-z]*[0-9]+[a-z]+[0-9])[0-9a-z]{5,}(?![0-9a-z])",
            rf"(?<![a-z])(?:(?:{DAY_NAME})[ ,_-]{{0,2}})?(?:{MONTH_NAME})(?=[ ,_-]{{0,2}}[0-9])",
            rf"(?<![a-z])(?:{DAY_NAME})(?=[ ,_-]{{0,2}}[0-9])",
            r"[0-9]+t[0-9][0-9:.]*z?",
            r"(?<![a-z])[0-9]+",
            r"(?<=run)[0-9]+|(?<=day)[0-9]+|(?<=batch)[0-9]+|(?<=attempt)[0-9]+",
            # A few digits on a word are a part of it, as in `q17`, `s3` or `v2`.
            r"[0-9]{4,}",
        ]
    ),
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\d+")
_SEVERAL = re.compile(r"\*(?:[-_:./+, ]*\*)+")


@lru_cache(maxsize=65_536)
def without_dates_and_ids(name: str) -> str:
    """Return the name of a table, an operator or a path with a star for each date, number or id."""
    return _SEVERAL.sub("*", _VARYING.sub("*", name[:_MAX_LENGTH])).strip()


@lru_cache(maxsize=16_384)
def normalised(text: str) -> str:
    """Return the text without line numbers, column ids, dates and numeric literals."""
    return _NUMBER.sub("*", without_dates_and_ids(text))
