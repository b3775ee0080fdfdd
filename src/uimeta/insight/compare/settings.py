"""The Spark settings that differ between two runs, and what each can account for."""

import re
from collections.abc import Mapping
from enum import Enum
from functools import lru_cache

from xxhash import xxh3_64_intdigest

from uimeta.insight.compare.names import without_dates_and_ids
from uimeta.insight.compare.result import SettingChange
from uimeta.views.settings import EffectiveSettings
from uimeta.views.settings.automatic import PER_RUN, is_automatic
from uimeta.views.settings.units import parsed

_QUANTITY = re.compile(r"-?[0-9.]{1,7} ?[a-z]{0,3}|true|false", re.IGNORECASE)
_NUMBER_OF_BYTES = re.compile(r"(?i).*(bytes|size|threshold)")


class Effect(Enum):
    """What a setting can change. Each value matches the names of the settings that have this effect."""

    SLOTS = r"spark\.task\.(cpus|resource\..*)"
    PARTITIONS = (
        r"spark\.(default\.parallelism|sql\.(shuffle\.partitions|leafNodeDefaultParallelism|files\..*|adaptive\..*)"
        r"|files\.(maxPartitionBytes|openCostInBytes)|hadoop\..*split.*)"
    )
    PLAN = (
        r"spark\.sql\.(.*[jJ]oin.*|adaptive\.(enabled|optimizer.*)|cbo\..*|optimizer\..*|extensions|exchange\.reuse"
        r"|.*[bB]ucket.*|execution\..*|.*[pP]ush[dD]own.*)"
    )
    SKEW = r"spark\.(sql\.adaptive\.(enabled|.*[sS]kew.*)|speculation.*)"
    SCHEDULING = r"spark\.(locality\..*|scheduler\..*)"
    SPEED = (
        r"spark\.(executor\.(memory.*|extraJavaOptions|pyspark\..*)|memory\..*|shuffle\..*|reducer\..*|io\..*|rdd\..*"
        r"|serializer|kryo.*|python\..*|plugins|sql\.(codegen|parquet|orc|execution|inMemory|.*[sS]pill).*"
        r"|hadoop\.(fs|parquet|mapreduce)\..*)"
    )


def changed_settings(run: Mapping[str, str], baseline: Mapping[str, str]) -> list[SettingChange]:
    """Return the settings that differ, apart from those that differ only in a date or an id."""
    return [
        SettingChange(name=name, value=run.get(name), baseline_value=baseline.get(name))
        for name in sorted(run.keys() | baseline.keys())
        if run.get(name) != baseline.get(name) and not _is_incidental(name, run.get(name), baseline.get(name))
    ]


def effective_changes(
    changes: list[SettingChange], run: EffectiveSettings, baseline: EffectiveSettings
) -> list[SettingChange]:
    """Return those that can be a reason: a user made them, and they give Spark another value than before."""

    def used(settings: EffectiveSettings, name: str, value: str | None) -> float | str | None:
        if value is not None and is_automatic(name, value):
            value = None
        text = settings.default(name) if value is None else value
        amount = None if text is None else parsed(name, text)
        return text if amount is None else amount

    return [
        change
        for change in changes
        if used(run, change.name, change.value) != used(baseline, change.name, change.baseline_value)
    ]


def with_effect(changes: list[SettingChange], effect: Effect) -> list[SettingChange]:
    return [change for change in changes if _has_effect(change.name, effect)]


@lru_cache(maxsize=4096)
def _has_effect(name: str, effect: Effect) -> bool:
    return bool(re.fullmatch(effect.value, name))


def describe(changes: list[SettingChange], most: int = 3) -> str:
    told = []
    for change in changes[:most]:
        new, old = ("its default" if value is None else value for value in change.shortened(80))
        told.append(f"{change.name} went from {old} to {new}")
    return "; ".join(told) + (f"; and {len(changes) - most:,} more" if len(changes) > most else "")


def settings_hash(settings: Mapping[str, str]) -> int:
    """Return a number that two runs share if `changed_settings` finds nothing between them."""
    lasting = [(name, _lasting(name, value)) for name, value in sorted(settings.items()) if not PER_RUN.fullmatch(name)]
    return xxh3_64_intdigest(ascii(lasting).encode()) >> 1


def _is_incidental(name: str, value: str | None, other: str | None) -> bool:
    if PER_RUN.fullmatch(name):
        return True
    return value is not None and other is not None and _lasting(name, value) == _lasting(name, other)


def _lasting(name: str, value: str) -> str:
    """Return a value without the dates and ids that differ in every run."""
    if _QUANTITY.fullmatch(value) or _NUMBER_OF_BYTES.fullmatch(name):
        return value
    if name == "spark.master" and value.startswith("local"):
        return value
    if name.endswith("JavaOptions"):
        # Only system properties hold ids. Numbers in other options are meant.
        return " ".join(
            without_dates_and_ids(option) if option.startswith("-D") else option for option in value.split()
        )
    return without_dates_and_ids(value)
