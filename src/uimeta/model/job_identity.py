"""Tells which runs are one job: by the properties that the operator names, or else by user and name."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

# The catalog gives this property to each run of spark-sql that has no name. It stands in for job keys.
SQL_SCRIPT_PROPERTY = "uimeta.sql.script"

_MAX_LENGTH = 500
MONTH_NAME = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?"
)
DAY_NAME = "mon(?:day)?|tue(?:sday)?|wed(?:nesday)?|thu(?:rsday)?|fri(?:day)?|sat(?:urday)?|sun(?:day)?"
# The patterns see a name's shape, in which each digit is 0, except that 19 and 20, which may start a year, are 20.
_SHAPE = str.maketrans("\0\1" + "123456789", "20" + "0" * 9)
_YEAR = "20[0-9]{2}"
_CLOCK = r"[0-9]{1,2}(?::[0-9]{2}){1,2}(?:[.,][0-9]+)?(?: ?[ap]m\b)?"
# These fields follow a date, such as its hour and its offset from UTC.
_TIME = rf"(?:t[0-9]+|[ _-]{_CLOCK}|[-_:./+ ][0-9]{{2}}(?![0-9a-su-y])|[.,+][0-9]{{3,}})*(?:z(?![a-z]))?"
_DATE = "|".join(
    [
        rf"{_YEAR}[-_./][0-9]{{1,2}}(?:[-_./][0-9]{{1,2}})?(?![0-9a-su-z])",
        rf"{_YEAR}[0-9]{{4,}}",
        rf"[0-9]{{1,2}}[-_./][0-9]{{1,2}}[-_./]{_YEAR}(?![0-9])",
        r"[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}(?![0-9])",
        rf"(?:[0-9]{{1,2}}[ _-]?)?(?<![a-z])(?:{MONTH_NAME})[ ,_-]{{0,2}}[0-9]{{1,4}}(?:st|nd|rd|th)?(?![0-9a-z])",
    ]
)
_COUNTERS = "run|attempt|try|retry|batch|session|id|day|hour|hr|week|month"
_VARYING = re.compile(
    "|".join(
        [
            r"[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}",
            # Airflow's run ids say how the run was started, and since Airflow 3 some end in random letters.
            rf"(?:manual|scheduled|backfill|(?:dataset|asset)_triggered)_{{1,2}}(?:{_DATE}){_TIME}"
            r"(?:(?<=\+00:00)_(?-i:(?=[a-z0-9]*[A-Z]))[0-9a-z]{8}(?![0-9a-z]))?",
            r"(?<=application_)[0-9]+_[0-9]+",
            r"(?<![0-9a-z])(?=[a-f]*[0-9])[0-9a-f]{6,}(?![0-9a-z])(?<![0-9]{8})(?<![0-9]{8}[a-f])",
            rf"(?:(?<![a-z])(?:{DAY_NAME})[ ,_-]{{0,2}})?(?<![0-9])(?:{_DATE}){_TIME}",
            r"(?<![0-9a-z])(?=[a-f]*[0-9])[0-9a-f]{6,}(?![0-9a-z])",
            r"(?<![0-9a-z])(?=[a-z]*[0-9]+[a-z]+[0-9]+[a-z]+[0-9])[0-9a-z]{5,}(?![0-9a-z])",
            rf"(?<![0-9]){_CLOCK}",
            rf"(?P<counter>(?:(?<![a-z])(?:{_COUNTERS})[ _=:-]?|#))[0-9]+(?![0-9a-z])",
            r"(?<!step.)(?<!stage.)(?<!phase.)(?<![0-9a-z])[0-9]+[ _-]of[ _-][0-9]+",
            # Shorter numbers, and those on a word, are a part of the name, as in `step 2`, `agg_30d` and `sf1000`.
            rf"(?<![0-9a-z])[0-9]{{4,}}(?![0-9a-z])|(?<![0-9]){_YEAR}(?![0-9a-z])|[0-9]{{6,}}",
        ]
    ),
    re.IGNORECASE,
)
_STARS = re.compile(r"\*(?:[-_:./+, ]*\*)*")
# Airflow adds eight random characters to a pod's name, and Kubernetes five without a vowel.
_SUFFIX = re.compile(r"(?<=[-_])(?:[0-9a-z]{6,10}|[b-df-hj-np-tv-xz24-9]{5})(?=(?:-driver)?$)")
# The digits say how rarely a to z follow each letter in the words of programs. A step of one halves the chance.
_RARITY = {
    "a": "84337648395232949232545647",
    "b": "25342588347247259435288845",
    "c": "27452572493357158442467769",
    "d": "35541466278465368435376659",
    "e": "35324457696342646223655369",
    "f": "25452267199366267344396659",
    "g": "35551653299343369336365886",
    "h": "17661677296556278453497959",
    "i": "44334449896331349432949595",
    "j": "28352886385888148638188868",
    "k": "46441646297473557515683769",
    "l": "26531688287276259634477938",
    "m": "14751788296547229645498979",
    "n": "36322427395565369632457869",
    "o": "55336558595332339233353699",
    "p": "27662665396267237233476749",
    "q": "79959999996567999467096999",
    "r": "27441547295545259433466849",
    "s": "47462663395455438631376759",
    "t": "26451673297557359334476649",
    "u": "44453358399232539222799899",
    "v": "29580798299666389767887969",
    "w": "16532682299573269336785799",
    "x": "33232395386467428752696458",
    "y": "54342565377333327523654676",
    "z": "37790697299437299567999937",
}
# In random text any letter follows any other with about this rarity.
_RANDOM_RARITY, _RARITY_BESIDE_A_DIGIT, _RARITY_OF_TWO_DIGITS = 4, 7, 3
# These are common in the names of jobs, although no word looks like them. A 2 between words stands for "to".
_JARGON = re.compile(
    r"s3|ec2|db2|ga4|k8s|hdfs|gcs|(?:my)?sql|kafka|jdbc|ipv[46]|csv|cdc|scd|dwh|txn|ltv|xgb|kpi|mkt|^v[0-9]"
    r"|(?<=[a-z]{4})2(?=[a-z])|(?:top|last|agg|fy)[0-9]+"
)
# Spark, shells and schedulers give these names to any program that does not name itself.
_DEFAULT_NAMES = re.compile(
    r"|\*|SparkSQL::.*|pyspark-shell|PySparkShell|Spark shell|SparkR|sparklyr|Databricks Shell|Zeppelin"
    r"|arrow-spark|airflow-spark|default-name|livy-session-.*|Thrift JDBC/ODBC Server|Spark Connect server"
    r"|kyuubi_.*|Hive on Spark.*|.*\.(?:SparkSQLCLIDriver|HiveThriftServer2|SparkConnectServer)",
    re.IGNORECASE,
)


class JobIdentity(NamedTuple):
    """What the runs of one job share. The user is always a part of it, so nobody can pose as another's job."""

    user: str
    # The name is the values of its job keys, or else its name with a star for each date and id.
    name: str

    @classmethod
    def of(cls, user: str, app_name: str, properties: Mapping[str, str], job_keys: Sequence[str]) -> "JobIdentity":
        """Return the job of a run or of a launch, given its Spark properties."""
        return cls(user, name_by_keys(properties, job_keys) or job_name(app_name))

    @property
    def is_ambiguous(self) -> bool:
        """Whether unrelated programs share this name, as all that a notebook runs do."""
        return bool(_DEFAULT_NAMES.fullmatch(self.name))


def key_values(properties: Mapping[str, str], job_keys: Sequence[str]) -> dict[str, str]:
    """Return the job keys that a run has. A redacted value would make many jobs one, so it counts as absent."""
    return {key: value for key in job_keys if (value := properties.get(key)) and "*(redacted)" not in value}


def identifying_values(properties: Mapping[str, str], job_keys: Sequence[str]) -> dict[str, str]:
    """Return the listed properties that tell a run's job, or nothing if only its name does."""
    return key_values(properties, job_keys) or key_values(properties, [SQL_SCRIPT_PROPERTY])


def name_by_keys(properties: Mapping[str, str], job_keys: Sequence[str]) -> str | None:
    """Return the name that a run's job keys give its job, or None if it has none of them."""
    return " / ".join(identifying_values(properties, job_keys).values()) or None


@lru_cache(maxsize=65_536)
def job_name(app_name: str) -> str:
    """Return the name with a star for each date and id: `orders 2026-03-01` is a run of `orders *`."""
    name = _SUFFIX.sub(lambda found: "*" if _looks_random(found[0]) else found[0], app_name[:_MAX_LENGTH].strip())
    shape = name.replace("19", "\0\1").replace("20", "\0\1").translate(_SHAPE)
    return "*".join([name[part] for part in _lasting_parts(shape)])


@lru_cache(maxsize=65_536)
def _lasting_parts(shape: str) -> list[slice]:
    """Return where a name of this shape does not vary. The runs of a job have few shapes, and the search is slow."""
    starred = _VARYING.sub(lambda found: (found["counter"] or "").ljust(len(found[0]), "*"), shape)
    bounds = [0, *(bound for found in _STARS.finditer(starred) for bound in found.span()), len(shape)]
    return list(map(slice, bounds[::2], bounds[1::2]))


def distinct_names(app_names: Iterable[str]) -> list[str]:
    """Return the jobs that one command's runs are named as. Its other names show which word is a random suffix."""
    names = {re.sub("^SparkSQL::.*", "SparkSQL::*", job_name(name)) for name in app_names}
    return sorted(name for name in names if _SUFFIX.sub("*", name) not in names - {name})


def _looks_random(word: str) -> bool:
    """Return whether its characters follow each other as they do in no word. A doubtful word stays in the name."""
    pairs = (pair for piece in _JARGON.split(word) for pair in pairwise(piece))
    oddness = sum(_rarity(first, second) - _RANDOM_RARITY for first, second in pairs)
    return oddness >= (2 if len(word) in (5, 8) else 8)


def _rarity(first: str, second: str) -> int:
    if first.isdigit() or second.isdigit():
        return _RARITY_OF_TWO_DIGITS if (first + second).isdigit() else _RARITY_BESIDE_A_DIGIT
    return int(_RARITY[first][ord(second) - ord("a")])
