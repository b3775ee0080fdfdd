"""Reads tables, keys and filters from the one line with which Spark describes an operator.

Spark writes that line for people. It cuts long values short and does not quote literals, so each function here returns
what it can read and leaves the rest empty.
"""

import re
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from uimeta.views.plans.engines import spark_name, table_format_of

# Longer descriptions come from generated code, and their start says enough.
MAX_PARSED_CHARS = 20_000
CUT = "..."

_IDS = re.compile(r"#[0-9]+L?|,? ?\[(?:plan_)?id=#?[0-9]+\]")
_PUNCTUATION = re.compile(r"[][(),]")
_FIELD = re.compile(
    r"(?<![\w.])(Batched|Format|Location|ReadSchema|[A-Z]\w{0,30}(?:Filters|Aggregation|GroupBy|Count)): "
)
_PATHS = re.compile(r"\w{1,60} ?(?:\(([0-9]{1,9}) paths\))?\[(.*)")
_FORMATTED_SCAN = re.compile(r"^Output(?: \[[0-9]+\])?: \[([^,\]\n]*).*\n(?:\w.*\n){0,4}?Location: (.*)", re.MULTILINE)
_SCAN_NAME = re.compile(r"\w*Scan (?:(parquet|orc|csv|json|text|avro|xml|binaryFile|hive)\b ?)?(.*)", re.IGNORECASE)
_JDBC = re.compile(r"JDBCRelation\((.*)\) \[numPartitions=([0-9]{1,9})\]", re.DOTALL)
_ICEBERG_SCAN = re.compile(r"\] (\S{1,300}) (?:\(branch=\S{1,100}\) )?\[filters=|Iceberg\w*\(table=([^,)]{1,300})")
_ICEBERG_FILTERS = re.compile(r"\bfilters=(.*?)(?:, (?:groupedBy|runtimeFilters)=|\](?: Runtime|$))")
_QUOTED_TABLE = re.compile(r"(?:`[^`]{1,200}`\.){1,2}`[^`]{1,200}`")
_WRITTEN_PATH = re.compile(r"InsertIntoHadoopFsRelationCommand (\S.*?), (?:Map\(.*?\), )?(?:true|false), ")
_SAVED_OPTION = re.compile(r"[\[( ](path|dbtable)(?:=| -> )([^,\])]{1,1000})")
_CREATED_TABLE = re.compile(
    rf"^\([0-9]+\) \w*TableAsSelect\w*\n(?:\w.*\n)?Arguments: ({_QUOTED_TABLE.pattern})", re.MULTILINE
)
_WRITTEN_FORMAT = re.compile(r", (Parquet|ORC|CSV|JSON|Text|Avro|XML), ")
_JOIN_TYPE = re.compile(r"Inner|Cross|(Left|Right|Full)Outer|Left(Semi|Anti|Single)|ExistenceJoin")
_CALL = re.compile(r"([\w<>.]{1,100})\(")


class Relation(NamedTuple):
    """The table or files that a scan reads or a write writes."""

    table: str | None = None
    # This is the first of its paths. It ends in three dots where the log has only its start.
    path: str | None = None
    path_count: int = 1
    # This is a file format such as `parquet`, or `delta`, `iceberg`, `hudi`, `hive` or `jdbc`, in lower case.
    format: str | None = None
    columns: tuple[str, ...] = ()
    # These among `columns` come from the names of directories.
    partition_columns: tuple[str, ...] = ()
    partition_filters: tuple[str, ...] = ()
    # The source itself was given these filters.
    pushed_filters: tuple[str, ...] = ()
    # A JDBC scan opens so many connections.
    connections: int | None = None

    @property
    def name(self) -> str:
        """The table or else the path, or an empty text for rows that come from the program."""
        return self.table or self.path or ""

    @property
    def selective_filters(self) -> tuple[str, ...]:
        """The partition and pushed filters, without the tests for null that Spark adds to every condition."""
        return tuple(text for text in (*self.partition_filters, *self.pushed_filters) if not is_null_test(text))


class JoinStrategy(StrEnum):
    SORT_MERGE = "sort-merge"
    SHUFFLED_HASH = "shuffled-hash"
    BROADCAST_HASH = "broadcast-hash"
    # These two try every pair of rows.
    NESTED_LOOP = "nested-loop"
    CARTESIAN = "cartesian"
    OTHER = "other"


_STRATEGIES = {
    "NestedLoop": JoinStrategy.NESTED_LOOP,
    "Cartesian": JoinStrategy.CARTESIAN,
    "SortMerge": JoinStrategy.SORT_MERGE,
    "Broadcast": JoinStrategy.BROADCAST_HASH,
    "Streaming": JoinStrategy.OTHER,
    "HashJoin": JoinStrategy.SHUFFLED_HASH,
}


class Join(NamedTuple):
    """How two inputs are joined. The left side is the operator's first input."""

    strategy: JoinStrategy
    # This is Spark's name, such as `Inner` or `LeftOuter`.
    type: str
    left_keys: tuple[str, ...]
    right_keys: tuple[str, ...]
    # This must hold besides the equality of the keys.
    condition: str | None
    # This input is held in memory: 0 is the left, 1 the right, and None neither.
    build_side: int | None
    # It is true if adaptive execution has split the join's large partitions.
    splits_skew: bool

    @property
    def tries_every_pair(self) -> bool:
        return self.strategy in (JoinStrategy.NESTED_LOOP, JoinStrategy.CARTESIAN)

    @property
    def shuffles_both_sides(self) -> bool:
        return self.strategy in (JoinStrategy.SORT_MERGE, JoinStrategy.SHUFFLED_HASH)


def without_ids(text: str) -> str:
    """Return a plan's text without the ids of columns and exchanges, which differ from one query to the next."""
    return _IDS.sub("", text)


def is_null_test(condition: str) -> bool:
    return condition.lstrip("*").lower().startswith("isnotnull(") or condition.endswith(" IS NOT NULL")


def items(text: str) -> tuple[str, ...]:
    """Split a list at the commas that are outside all brackets. The list ends at a bracket that it did not open."""
    found, depth, start, end = [], 0, 0, len(text)
    for mark in _PUNCTUATION.finditer(text):
        depth += (mark[0] in "([") - (mark[0] in ")]")
        if depth < 0:
            end = mark.start()
            break
        if mark[0] == "," and depth == 0:
            found.append(text[start : mark.start()])
            start = mark.end()
    return tuple(filter(None, map(str.strip, [*found, text[start:end]])))


def list_after(text: str, opening: str) -> tuple[str, ...]:
    """Return the items of the list that begins with `opening`, such as `keys=[`."""
    return items(text.partition(opening)[2])


def arguments(text: str) -> tuple[str, ...]:
    """Return the parts of a description that follow the operator's name."""
    return items(text.partition(" ")[2])


def calls_among(expressions: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(expression for expression in expressions if _CALL.match(expression))


@lru_cache(maxsize=256)
def read_join(name: str, text: str) -> Join:
    parts = arguments(text)
    keys = [items(part[1:]) for part in parts[:2] if part.startswith("[")]
    left_keys, right_keys = keys if len(keys) == 2 else ((), ())
    rest = parts[len(keys) :]
    sides = [part for part in rest if part.endswith(("BuildLeft", "BuildRight"))]
    conditions = (part for part in rest if part not in (*sides, "true", "false") and not _JOIN_TYPE.match(part))
    return Join(
        strategy=next((strategy for word, strategy in _STRATEGIES.items() if word in name), JoinStrategy.OTHER),
        type=next((match[0] for part in rest if (match := _JOIN_TYPE.match(part))), "Inner"),
        left_keys=left_keys,
        right_keys=right_keys,
        condition=next(conditions, None),
        build_side=int(sides[0].endswith("Right")) if sides else None,
        splits_skew="skew=true" in name,
    )


@lru_cache(maxsize=256)
def read_scan(name: str, text: str, location: str | None = None) -> Relation:
    """Return what a scan reads. `location` replaces the one in the description, which Spark cuts at 100 characters."""
    fields = _fields(text)
    pushed = items(fields.get("PushedFilters", "")[1:])
    if jdbc := _JDBC.search(text):
        columns = list_after(text[jdbc.end() :], "[")
        return Relation(jdbc[1], format="jdbc", columns=columns, pushed_filters=pushed, connections=int(jdbc[2]))
    named = _SCAN_NAME.fullmatch(spark_name(name))
    file_format, table = named.groups() if named else (None, None)
    file_format = table_format_of(text) or file_format or fields.get("Format")
    path, path_count = first_path(location or fields.get("Location", ""))
    if iceberg := _ICEBERG_SCAN.search(text):
        table, filters = iceberg[1] or iceberg[2], _ICEBERG_FILTERS.search(text)
        pushed = items(filters[1]) if filters else ()
    elif (table and (":/" in table or "(" in table)) or (not file_format and not name.startswith("BatchScan")):
        # The name holds a path, or says only what kind of thing is read, as `Scan ExistingRDD` does.
        table = None
    columns, schema = list_after(text, "["), fields.get("ReadSchema", "")
    # A list of many columns is cut short, and then tells nothing of those that it lacks.
    knows_schema = path and schema.endswith(">") and "more field" not in schema + "".join(columns[-1:])
    return Relation(
        table=table or None,
        path=path,
        path_count=path_count,
        format=file_format.lower() if file_format else None,
        columns=columns,
        partition_columns=tuple(
            c for c in columns if knows_schema and f"<{c}:" not in schema and f",{c}:" not in schema
        ),
        partition_filters=items(fields.get("PartitionFilters", "")[1:]),
        pushed_filters=pushed,
    )


def read_write(name: str, text: str) -> Relation:
    path, file_format = _WRITTEN_PATH.search(text), _WRITTEN_FORMAT.search(text)
    table = None
    if quoted := _QUOTED_TABLE.search(text):
        table = quoted[0].replace("`", "")
    elif iceberg := _ICEBERG_SCAN.search(text):
        table = iceberg[2]
    elif not name.startswith("Execute "):
        table = name.partition(" ")[2] or None
    elif "SaveIntoDataSource" in name:
        options = dict(_SAVED_OPTION.findall(text)[::-1])
        return Relation(options.get("dbtable"), options.get("path"), format=table_format_of(text))
    own_format = file_format[1].lower() if file_format else "hive" if "Hive" in name else None
    return Relation(table, path[1] if path else None, format=table_format_of(text) or own_format)


def created_table(plan_text: str) -> str | None:
    """Return the table that a CREATE TABLE AS SELECT makes. From Spark 3.4 on, only the plan's text names it."""
    return match[1].replace("`", "") if (match := _CREATED_TABLE.search(plan_text)) else None


def first_path(location: str) -> tuple[str | None, int]:
    """Return the first path of a location such as `InMemoryFileIndex(2 paths)[s3://a, ...]`, and their number."""
    if not (match := _PATHS.match(location)):
        return None, 1
    paths = match[2].removesuffix("]").split(", ")
    more = re.fullmatch(r"\.\.\. ([0-9]{1,9}) entries", paths[-1])
    return paths[0] or None, int(match[1]) if match[1] else 1 + int(more[1]) if more else len(paths)


def cut_location(description: str) -> str | None:
    """Return the start of a scan's first path if the description lacks the rest."""
    path, _ = first_path(_fields(description[:MAX_PARSED_CHARS]).get("Location", ""))
    return path.removesuffix(CUT) if path and path.endswith(CUT) else None


def formatted_locations(plan_text: str) -> dict[str, set[str]]:
    """Return the uncut locations in a formatted plan, by the first column of the scan, with its id."""
    found: dict[str, set[str]] = {}
    for column, location in _FORMATTED_SCAN.findall(plan_text):
        found.setdefault(column, set()).add(location)
    return found


def _fields(text: str) -> dict[str, str]:
    parts = _FIELD.split(text)
    return {name: value.strip().removesuffix(",") for name, value in zip(parts[1::2], parts[2::2], strict=True)}
