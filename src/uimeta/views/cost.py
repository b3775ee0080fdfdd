"""What a run held and what that cost. Lists, the fleet's tables, alerts and tuning all take it from here."""

from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from uimeta.columns import Floats
from uimeta.model.application import Attempt, Totals
from uimeta.model.environment import RESOURCE_PROFILES, ResourceProfile
from uimeta.model.executors import DRIVER, EXECUTORS
from uimeta.model.kinds import Source
from uimeta.model.spark_properties import spark_properties
from uimeta.model.stray_times import STRAY_TIMES
from uimeta.settings import Settings
from uimeta.snapshot import Snapshot
from uimeta.text import HOUR_MS
from uimeta.views.application import Application
from uimeta.views.credible_times import with_credible_times
from uimeta.views.settings import GIB, MIB, EffectiveSettings
from uimeta.views.settings.effective import version_of

# An amount is a number, or a numpy array of them.
Amount = TypeVar("Amount", float, Floats)

_MAX_LONG = 2**63 - 1
# The memory of a resource profile replaces these settings. Its amounts are in MiB.
_PROFILE_SETTINGS = {
    "memory": "spark.executor.memory",
    "memoryOverhead": "spark.executor.memoryOverhead",
    "offHeap": "spark.memory.offHeap.size",
    "pyspark.memory": "spark.executor.pyspark.memory",
}


class RunCost(NamedTuple):
    """What the executors and the driver of a run reserved, whether or not they used it."""

    core_hours: float
    memory_gib_hours: float
    # It is None where no price is configured.
    money: float | None

    @classmethod
    def of(cls, app: Application) -> "RunCost":
        return cls._priced(complete_totals(app.snapshot), app.settings)

    @classmethod
    def listed(cls, attempt: Attempt, settings: Settings) -> "RunCost | None":
        """Return the cost from a row of the catalog, or None if the row is older than costs. `of` always knows it."""
        totals = attempt.totals
        return cls._priced(totals, settings) if totals and totals.memory_mib_ms_held is not None else None

    @classmethod
    def _priced(cls, totals: Totals, settings: Settings) -> "RunCost":
        cores = core_hours(totals.core_ms_held, totals.driver_core_ms_held or 0)
        memory = memory_gib_hours(totals.memory_mib_ms_held or 0.0)
        return cls(cores, memory, money(cores, memory, settings) if settings.has_prices else None)


def core_hours(executors_core_ms: Amount, driver_core_ms: Amount) -> Amount:
    return executors_core_ms / HOUR_MS + driver_core_ms / HOUR_MS


def memory_gib_hours(mib_ms: Amount) -> Amount:
    return mib_ms / (HOUR_MS * GIB / MIB)


def money(cores: Amount, memory: Amount, settings: Settings) -> Amount:
    """Return the price of some core-hours and GiB-hours. A price that is not configured counts as 0."""
    return cores * (settings.core_hour_price or 0.0) + memory * (settings.gib_hour_price or 0.0)


def complete_totals(snapshot: Snapshot) -> Totals:
    """Return an attempt's totals, with those filled in that an older snapshot lacks."""
    attempt = snapshot.attempt
    if attempt.totals and attempt.totals.memory_mib_ms_held is not None:
        return attempt.totals
    totals = with_reservations(attempt, snapshot)
    # Older versions counted cores up to the last event, even one whose stray timestamp lay long after the end.
    most_core_ms = sum(
        executor.cores * max((executor.remove_ms or attempt.until_ms) - executor.add_ms, 0)
        for executor in snapshot.scan(EXECUTORS)
    )
    is_too_high = attempt.last_event_ms > attempt.until_ms and totals.core_ms_held > most_core_ms
    return replace(totals, core_ms_held=most_core_ms) if is_too_high else totals


def with_reservations(attempt: Attempt, source: Source) -> Totals:
    """Return the totals of an attempt as it was logged, with its memory, its driver's cores and its credible start."""
    strays = source.get(STRAY_TIMES)
    totals = replace(attempt.totals or Totals(), start_error_ms=strays.start_ms - attempt.start_ms if strays else 0)
    attempt = replace(attempt, totals=totals)
    properties = spark_properties(source)
    settings = EffectiveSettings(version_of(attempt, properties), properties)
    usual_bytes = settings.container_bytes
    by_profile = {profile.id: _executor_bytes(settings, profile) for profile in source.scan(RESOURCE_PROFILES)}

    driver_cores = int(settings.number("spark.driver.cores")) or 1
    driver_bytes = (settings.size_bytes("spark.driver.memory") or GIB) + settings.size_bytes(
        "spark.driver.memoryOverhead"
    )
    byte_ms = 0
    for executor in source.scan(EXECUTORS):
        executor = with_credible_times(executor, strays) if strays else executor
        if executor.id == DRIVER and executor.cores:
            # In local mode the driver is the executor, and its cores are counted as that.
            driver_cores, driver_bytes = 0, driver_bytes + settings.off_heap_bytes
        elif executor.cores and executor.add_ms > 0:
            life_ms = max((executor.remove_ms or attempt.until_ms) - executor.add_ms, 0)
            byte_ms += life_ms * by_profile.get(executor.resource_profile_id, usual_bytes)
    byte_ms += driver_bytes * attempt.duration_ms
    return replace(
        totals,
        memory_mib_ms_held=min(max(byte_ms // MIB, 0), _MAX_LONG),
        driver_core_ms_held=min(max(driver_cores * attempt.duration_ms, 0), _MAX_LONG),
    )


def _executor_bytes(settings: EffectiveSettings, profile: ResourceProfile) -> int:
    resources = profile.executor_resources
    own = {key: f"{resources[name].amount}m" for name, key in _PROFILE_SETTINGS.items() if name in resources}
    # The default profile only repeats the settings.
    return (settings.with_values(own) if profile.id else settings).container_bytes
