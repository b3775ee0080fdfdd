"""Which settings Spark ignores because of others, and which combinations it refuses to start with."""

import re
from collections.abc import Callable, Iterator

from uimeta.views.settings.defaults import declaration
from uimeta.views.settings.effective import ClusterManager, EffectiveSettings
from uimeta.views.settings.units import GIB, MIB, parsed

_ALLOCATION = "spark.dynamicAllocation"
# Through it a shuffle service tells Spark that its storage is reliable.
_REMOTE_PLUGIN = "spark.shuffle.sort.io.plugin.class"
# Serverless platforms have cluster managers of their own, and size their containers as these two do.
_MAY_HAVE_CONTAINERS = (ClusterManager.YARN, ClusterManager.KUBERNETES, ClusterManager.UNKNOWN)
_PROFILE_RESOURCES = {
    "executor.memory": "memory",
    "executor.memoryOverhead": "memoryOverhead",
    "executor.pyspark.memory": "pyspark.memory",
    "executor.cores": "cores",
    "memory.offHeap.size": "offHeap",
}
_BY_CORES = (ClusterManager.STANDALONE, ClusterManager.MESOS)
# Spark reserves 300 MiB of the heap, and wants half as much again.
_MIN_HEAP_BYTES = 450 * MIB
_INITIAL_HEAP = re.compile(r"-Xms([0-9]{1,15}[kmgKMG]?)\b")
_LOCAL_CLUSTER = re.compile(r"local-cluster\[.*,\s*([0-9]{1,9})\s*\]")

# Each entry names settings without `spark.`, and says when and why they have no effect.
_OVERRIDES: tuple[tuple[str, Callable[[EffectiveSettings], object], str], ...] = (
    (
        r"executor\.(memory.*|cores|instances)|cores\.max|dynamicAllocation\..*|speculation.*|excludeOnFailure\..*",
        lambda settings: settings.is_local,
        "In local mode the driver runs the tasks.",
    ),
    (
        r"(executor|driver)\.(memory.*|cores|instances)|cores\.max|dynamicAllocation\..*",
        lambda settings: settings.manager is ClusterManager.DATABRICKS,
        "Databricks sizes and scales the cluster by its node type and its number of workers.",
    ),
    (
        r"(executor|driver)\.(memoryOverhead.*|minMemoryOverhead)",
        lambda settings: settings.manager not in _MAY_HAVE_CONTAINERS,
        "Only YARN and Kubernetes reserve memory beside the heap.",
    ),
    (
        r"driver\.(memoryOverhead.*|minMemoryOverhead)",
        lambda settings: (
            settings.manager is ClusterManager.YARN and settings.text("spark.submit.deployMode") == "client"
        ),
        "In client mode the driver runs outside YARN.",
    ),
    (
        r"executor\.(memoryOverheadFactor|minMemoryOverhead)",
        lambda settings: settings.explicit("spark.executor.memoryOverhead"),
        "spark.executor.memoryOverhead overrides it.",
    ),
    (
        r"driver\.(memoryOverheadFactor|minMemoryOverhead)",
        lambda settings: settings.explicit("spark.driver.memoryOverhead"),
        "spark.driver.memoryOverhead overrides it.",
    ),
    (
        r"executor\.instances",
        lambda settings: settings.manager in _BY_CORES and not settings.allocates_dynamically,
        "This cluster manager goes by spark.cores.max.",
    ),
    (
        r"cores\.max",
        lambda settings: settings.manager not in _BY_CORES,
        "Only a standalone or Mesos cluster reads it.",
    ),
    (
        r"dynamicAllocation\.(?!enabled).*",
        lambda settings: not settings.allocates_dynamically,
        "Dynamic allocation is off.",
    ),
    (
        r"dynamicAllocation\.shuffleTracking\..*",
        lambda settings: settings.is_on("spark.shuffle.service.enabled"),
        "The shuffle service makes tracking needless.",
    ),
    (
        r"dynamicAllocation\.shuffleTracking\.timeout",
        lambda settings: not settings.tracks_shuffles,
        "Shuffle tracking is off.",
    ),
    (r"speculation\..*", lambda settings: not settings.is_on("spark.speculation"), "Speculation is off."),
    (
        r"excludeOnFailure\.enabled",
        lambda settings: (
            settings.version >= (4, 0)
            and all(
                settings.explicit(f"spark.excludeOnFailure.{part}.enabled") for part in ("application", "taskAndStage")
            )
        ),
        "The settings for the application and for tasks and stages override it.",
    ),
    (
        r"memory\.offHeap\.size",
        lambda settings: not settings.is_on("spark.memory.offHeap.enabled"),
        "spark.memory.offHeap.enabled is off.",
    ),
    (
        r"memory\.offHeap\.size",
        lambda settings: settings.is_on("spark.gluten.memory.dynamic.offHeap.sizing.enabled"),
        "Gluten sizes the memory outside the heap by itself.",
    ),
    (
        r"memory\.(fraction|storageFraction)",
        lambda settings: settings.version < (3, 0) and settings.is_on("spark.memory.useLegacyMode"),
        "spark.memory.useLegacyMode is on.",
    ),
    (
        r"sql\.shuffle\.partitions",
        lambda settings: settings.is_stream,
        "A stream keeps the number of partitions that is in its checkpoint.",
    ),
    (
        r"sql\.shuffle\.partitions",
        lambda settings: settings.partitions_key != "spark.sql.shuffle.partitions",
        "spark.sql.adaptive.coalescePartitions.initialPartitionNum overrides it.",
    ),
    (
        r"sql\.adaptive\..*",
        lambda settings: not settings.can_adapt,
        "Adaptive execution needs Spark 3.0, and a query that is not a stream.",
    ),
    (r"sql\.adaptive\.(?!enabled).*", lambda settings: not settings.adapts, "Adaptive execution is off."),
    (
        r"sql\.adaptive\.coalescePartitions\.(?!enabled).*",
        lambda settings: not settings.coalesces,
        "spark.sql.adaptive.coalescePartitions.enabled is off.",
    ),
    (
        r"sql\.adaptive\.coalescePartitions\.parallelismFirst",
        lambda settings: settings.explicit("spark.sql.adaptive.coalescePartitions.minPartitionNum"),
        "spark.sql.adaptive.coalescePartitions.minPartitionNum overrides it.",
    ),
    (
        r"sql\.adaptive\.(skewJoin\.(?!enabled).*|forceOptimizeSkewedJoin)",
        lambda settings: not settings.is_on("spark.sql.adaptive.skewJoin.enabled"),
        "spark.sql.adaptive.skewJoin.enabled is off.",
    ),
    (
        r"sql\.files\.maxPartitionBytes",
        lambda settings: settings.version >= (3, 5) and settings.explicit("spark.sql.files.maxPartitionNum"),
        "spark.sql.files.maxPartitionNum makes the splits larger again.",
    ),
)

# Spark accepts amounts between these bounds.
_RANGES: dict[str, tuple[float, float]] = {
    "spark.executor.memory": (_MIN_HEAP_BYTES, 2**50),
    "spark.driver.memory": (_MIN_HEAP_BYTES, 2**50),
    "spark.executor.instances": (0, 2**31 - 1),
    "spark.memory.fraction": (0.001, 1),
    "spark.kryoserializer.buffer.max": (MIB, 2047 * MIB),
    "spark.sql.shuffle.partitions": (1, 2**31 - 1),
    "spark.sql.adaptive.coalescePartitions.initialPartitionNum": (1, 2**31 - 1),
    "spark.sql.adaptive.advisoryPartitionSizeInBytes": (1, 2**63),
    "spark.sql.files.maxPartitionBytes": (1, 2**63),
    # No larger table can be broadcast.
    "spark.sql.autoBroadcastJoinThreshold": (-(2**63), 8 * GIB),
    "spark.sql.adaptive.autoBroadcastJoinThreshold": (-(2**63), 8 * GIB),
}


def ignored_because(settings: EffectiveSettings, key: str) -> str | None:
    """Return why a setting has no effect in this run, or None if nothing is known to override it."""
    if not (declared := declaration(settings.name_of(key))).exists_in(settings.version):
        return f"It came with Spark {'.'.join(map(str, declared.since))}."
    name = key.removeprefix("spark.")
    if _PROFILE_RESOURCES.get(name) in settings.profile_resources:
        return "The stage's resource profile overrides it."
    return next((why for names, holds, why in _OVERRIDES if re.fullmatch(names, name) and holds(settings)), None)


def conflicts(settings: EffectiveSettings) -> set[str]:
    """Return what would keep an application with these settings from starting, or from getting an executor."""
    out_of_range = (
        f"{key} is out of its range."
        for key, (least, greatest) in _RANGES.items()
        if (amount := settings.amount(key)) is not None and not least <= amount <= greatest
    )
    return {*out_of_range, *_executor_conflicts(settings), *_memory_conflicts(settings)}


def _executor_conflicts(settings: EffectiveSettings) -> Iterator[str]:
    cores = max(settings.number("spark.executor.cores"), settings.number("spark.task.cpus"))
    if settings.manager in _BY_CORES and (most := settings.amount("spark.cores.max")) is not None and most < cores:
        yield "spark.cores.max leaves no room for an executor."
    if settings.explicit("spark.executor.cores") and settings.number("spark.executor.cores") < cores:
        yield "spark.executor.cores leaves no room for a task."
    if settings.number("spark.network.timeout") <= settings.number("spark.executor.heartbeatInterval"):
        yield "spark.network.timeout does not exceed spark.executor.heartbeatInterval."
    if settings.manager is ClusterManager.KUBERNETES and settings.is_on("spark.shuffle.service.enabled"):
        yield "Kubernetes has no shuffle service."
    if not settings.allocates_dynamically:
        return
    if (most := settings.amount(f"{_ALLOCATION}.maxExecutors")) is not None:
        for key in (f"{_ALLOCATION}.minExecutors", f"{_ALLOCATION}.initialExecutors", "spark.executor.instances"):
            if max(settings.number(key), 1) > most:
                yield f"{key} exceeds {_ALLOCATION}.maxExecutors."
    if settings.is_on("spark.streaming.dynamicAllocation.enabled"):
        yield "Spark Streaming's own dynamic allocation is on too."
    migrates = ("spark.decommission.enabled", "spark.storage.decommission.shuffleBlocks.enabled")
    if not (
        settings.is_on("spark.shuffle.service.enabled")
        or (settings.version >= (3, 0) and settings.tracks_shuffles)
        or (settings.version >= (3, 2) and all(map(settings.is_on, migrates)))
        or (settings.version >= (3, 5) and _REMOTE_PLUGIN in settings.values and settings.shuffles_remotely)
    ):
        yield "Dynamic allocation needs something that keeps or tracks shuffle files."


def _memory_conflicts(settings: EffectiveSettings) -> Iterator[str]:
    if settings.is_on("spark.memory.offHeap.enabled") and settings.off_heap_bytes <= 0:
        yield "spark.memory.offHeap.enabled needs a size."
    for role in ("executor", "driver"):
        options = " ".join(settings.values.get(f"spark.{role}.{kind}JavaOptions", "") for kind in ("default", "extra"))
        for initial in _INITIAL_HEAP.findall(options)[-1:]:
            if (parsed("spark.memory.offHeap.size", initial) or 0) > settings.size_bytes(f"spark.{role}.memory"):
                yield f"-Xms exceeds spark.{role}.memory."
    worker = _LOCAL_CLUSTER.fullmatch(settings.values.get("spark.master", ""))
    if worker and settings.heap_bytes > int(worker[1]) * MIB:
        yield "spark.executor.memory exceeds a worker's memory."
    if settings.manager is ClusterManager.YARN:
        largest_mib = settings.read_hadoop().get("yarn.scheduler.maximum-allocation-mb", "")
        if re.fullmatch(r"[0-9]{1,9}", largest_mib) and settings.container_bytes > int(largest_mib) * MIB:
            yield "An executor exceeds YARN's largest container."
