"""The settings with which an application, a query or a stage really ran."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from uimeta.model.application import Attempt
from uimeta.model.stages import Stage
from uimeta.views.application import Application
from uimeta.views.settings.defaults import SparkVersion, declaration, name_in, names_in
from uimeta.views.settings.units import GIB, MIB, parsed, spelled

_ADAPTIVE = "spark.sql.adaptive.enabled"
_OVERHEAD = re.compile(r"spark\.(executor|driver)\.memoryOverhead")
_DATABRICKS = ("spark.databricks.clusterUsageTags.", "spark.databricks.workerNodeTypeId")
_RUNTIME = "spark.databricks.clusterUsageTags.sparkVersion"
# These Databricks Runtimes are the first with each version of Spark. The newest comes first.
_RUNTIMES = {17: (4, 0), 14: (3, 5), 13: (3, 4), 11: (3, 3), 10: (3, 2), 8: (3, 1), 7: (3, 0), 5: (2, 4)}
_REMOTE_SHUFFLE = re.compile(r"(?i)celeborn|uniffle|RssShuffle|S3Shuffle|ChopperPlugin")


class ClusterManager(StrEnum):
    """What gives an application its executors. Each reads other settings for their number and size."""

    LOCAL = "local"
    STANDALONE = "standalone"
    YARN = "yarn"
    KUBERNETES = "kubernetes"
    MESOS = "mesos"
    # It runs a standalone master, but sizes and scales the cluster by itself.
    DATABRICKS = "databricks"
    UNKNOWN = "unknown"


_MASTERS = {
    r"local(\[.*\])?$": ClusterManager.LOCAL,
    r"spark:|local-cluster": ClusterManager.STANDALONE,
    r"yarn": ClusterManager.YARN,
    r"k8s:": ClusterManager.KUBERNETES,
    r"mesos:": ClusterManager.MESOS,
}


@dataclass(frozen=True)
class EffectiveSettings:
    """The value that Spark used for each setting: the session's, else the environment's, else the version's default.

    Ask for a setting by its present name. Older names and the settings that it falls back on are read too.
    """

    version: SparkVersion
    # These settings were set.
    values: Mapping[str, str]
    # The session of this SQL execution is included.
    execution_id: int | None = None
    # This reads Hadoop's thousand settings, which few questions need.
    read_hadoop: Callable[[], Mapping[str, str]] = field(default=dict, compare=False)
    # The program gave these settings other values than it was started with. They win over `--conf`.
    set_by_program: frozenset[str] = frozenset()
    app_name: str = ""
    # These are the resources, such as `memory`, that a stage's own resource profile asks for.
    profile_resources: frozenset[str] = frozenset()

    @classmethod
    def of(cls, app: Application, stage: Stage | None = None) -> "EffectiveSettings":
        """Return the settings with which the application started, or those with which one of its stages ran."""
        values = app.spark_properties
        version = version_of(app.attempt, values)
        settings = cls(version, values, read_hadoop=lambda: app.environment().hadoop, app_name=app.attempt.name)
        if stage and stage.resource_profile_id:
            own = (profile for profile in app.resource_profiles() if profile.id == stage.resource_profile_id)
            settings = replace(settings, profile_resources=frozenset().union(*(p.executor_resources for p in own)))
        if stage and stage.job_ids and (job := app.job(stage.job_ids[0])):
            settings = settings._in_session(app.job_properties(job.id))
            return settings if job.execution_id is None else settings._in_query(app, job.execution_id)
        return settings

    @classmethod
    def of_query(cls, app: Application, execution_id: int) -> "EffectiveSettings":
        return cls.of(app)._in_query(app, execution_id)

    def _in_query(self, app: Application, execution_id: int) -> "EffectiveSettings":
        settings = replace(self, execution_id=execution_id)
        if not (execution := app.execution(execution_id)):
            return settings
        settings = settings._in_session(execution.modified_configs or {})
        # Vendors turn adaptive execution on in versions where Spark's default is off, and only the plan shows that.
        if not settings.is_on(_ADAPTIVE) and any(n.name == "AdaptiveSparkPlan" for n in app.plan(execution_id).nodes):
            return settings.with_values({_ADAPTIVE: "true"})
        return settings

    def _in_session(self, values: Mapping[str, str]) -> "EffectiveSettings":
        changed = {key for key, value in values.items() if self.values.get(key) != value}
        return replace(self.with_values(values), set_by_program=self.set_by_program | changed)

    def with_values(self, values: Mapping[str, str]) -> "EffectiveSettings":
        """Return the settings of a run that sets these too."""
        return replace(self, values={**self.values, **values})

    def name_of(self, key: str) -> str:
        """Return the name under which this version reads a setting."""
        return name_in(key, self.version)

    def explicit(self, key: str) -> str | None:
        """Return the value that was set, or None if the setting was left alone."""
        return next((self.values[name] for name in names_in(key, self.version) if name in self.values), None)

    def default(self, key: str) -> str | None:
        """Return the value that this run would have had without the setting, or None if that is not known."""
        if role := _OVERHEAD.fullmatch(key):
            return spelled(key, self._default_overhead_bytes(role[1]))
        # Elsewhere an executor takes all the cores of its worker.
        if key == "spark.executor.cores" and self.manager not in (ClusterManager.YARN, ClusterManager.KUBERNETES):
            return None
        default = declaration(self.name_of(key)).default_in(self.version)
        return self.text(default[1:]) if default and default.startswith("$") else default

    def is_default(self, key: str) -> bool | None:
        """Return whether the value equals the default, as `1024m` equals `1g`, or None if no default is known."""
        if (default := self.default(key)) is None:
            return None
        amount, text = self.amount(key), self.text(key) or ""
        return text.strip().lower() == default.lower() or (amount is not None and amount == parsed(key, default))

    def text(self, key: str) -> str | None:
        explicit = self.explicit(key)
        return self.default(key) if explicit is None else explicit

    def amount(self, key: str) -> float | None:
        """Return the value in bytes, in milliseconds or as a number, or None if it has none that can be read."""
        text = self.text(key)
        return None if text is None else parsed(key, text)

    def number(self, key: str) -> float:
        """Return the amount, or else that of the default, or else 0. It is for estimates, which need some number."""
        amount = self.amount(key)
        return parsed(key, self.default(key) or "") or 0 if amount is None else amount

    def size_bytes(self, key: str) -> int:
        return int(self.number(key))

    def is_on(self, key: str) -> bool:
        return (self.text(key) or "").strip().lower() == "true"

    @cached_property
    def manager(self) -> ClusterManager:
        master = self.values.get("spark.master", "").strip()
        manager = next((name for form, name in _MASTERS.items() if re.match(form, master)), ClusterManager.UNKNOWN)
        # Open-source Delta Lake has settings under `spark.databricks` too.
        on_databricks = self.app_name == "Databricks Shell" or any(key.startswith(_DATABRICKS) for key in self.values)
        return ClusterManager.DATABRICKS if on_databricks and manager is not ClusterManager.LOCAL else manager

    @property
    def is_local(self) -> bool:
        return self.manager is ClusterManager.LOCAL

    @property
    def is_sql(self) -> bool:
        return self.execution_id is not None

    @property
    def is_stream(self) -> bool:
        """Whether these are the settings of a batch of Structured Streaming."""
        return "sql.streaming.queryId" in self.values

    @property
    def can_adapt(self) -> bool:
        """Whether adaptive execution could be on. It came with Spark 3.0, and Structured Streaming turns it off."""
        return self.version >= (3, 0) and not self.is_stream

    @property
    def adapts(self) -> bool:
        return self.can_adapt and self.is_on(_ADAPTIVE)

    @property
    def coalesces(self) -> bool:
        """Whether adaptive execution merges small shuffle partitions."""
        return self.adapts and self.is_on("spark.sql.adaptive.coalescePartitions.enabled")

    @property
    def partitions_key(self) -> str:
        """The setting that decides how many partitions a query's shuffles write."""
        initial = "spark.sql.adaptive.coalescePartitions.initialPartitionNum"
        return initial if self.coalesces and self.explicit(initial) else "spark.sql.shuffle.partitions"

    @property
    def heap_key(self) -> str:
        """The setting that sizes the heap in which tasks run."""
        return "spark.driver.memory" if self.is_local else "spark.executor.memory"

    @property
    def heap_bytes(self) -> int:
        return self.size_bytes(self.heap_key) or GIB

    @property
    def off_heap_bytes(self) -> int:
        return self.size_bytes("spark.memory.offHeap.size") if self.is_on("spark.memory.offHeap.enabled") else 0

    @property
    def managed_fraction(self) -> float:
        """The share of the heap that Spark gives to tasks and caches. It is never so small that it cannot divide."""
        return max(self.number("spark.memory.fraction"), 0.1)

    @property
    def container_bytes(self) -> int:
        """The memory that YARN or Kubernetes reserves for one executor."""
        beside_heap = ("spark.executor.memoryOverhead", "spark.executor.pyspark.memory")
        return self.heap_bytes + self.off_heap_bytes + sum(map(self.size_bytes, beside_heap))

    @property
    def allocates_dynamically(self) -> bool:
        return self.is_on("spark.dynamicAllocation.enabled") and not self.is_local

    @property
    def shuffles_remotely(self) -> bool:
        """Whether a service such as Celeborn or Uniffle holds the shuffle files, so that no executor needs to."""
        plugins = (self.values.get(key, "") for key in ("spark.shuffle.manager", "spark.shuffle.sort.io.plugin.class"))
        return any(map(_REMOTE_SHUFFLE.search, plugins))

    @property
    def tracks_shuffles(self) -> bool:
        """Whether dynamic allocation holds on to the executors that have shuffle files."""
        tracking = self.is_on("spark.dynamicAllocation.shuffleTracking.enabled")
        return tracking and not self.is_on("spark.shuffle.service.enabled")

    def _default_overhead_bytes(self, role: str) -> int:
        own = f"spark.{role}.memoryOverheadFactor"
        # The second is Amazon EMR's. Before 3.3 only vendors read the first.
        keys, factor = [own, f"spark.yarn.{role}.memoryOverheadFactor"], 0.1
        if self.manager is ClusterManager.KUBERNETES:
            keys = [own] * (self.version >= (3, 3)) + ["spark.kubernetes.memoryOverheadFactor"]
            factor = 0.4 if self.values.get("spark.kubernetes.resource.type") in ("python", "r") else 0.1
        factor = next(filter(None, (parsed(key, self.values.get(key, "")) for key in keys)), factor)
        heap_mib = (self.size_bytes(f"spark.{role}.memory") or GIB) // MIB
        least_bytes = self.size_bytes(f"spark.{role}.minMemoryOverhead") if self.version >= (4, 0) else 384 * MIB
        return max(int(factor * heap_mib) * MIB, least_bytes)


def version_of(attempt: Attempt, properties: Mapping[str, str]) -> SparkVersion:
    """Return the major and minor version of the Spark that ran an attempt, or nothing if its log does not tell."""
    logged = tuple(map(int, re.findall(r"[0-9]{1,9}", attempt.spark_version)[:2]))
    return logged or _version_of_runtime(properties.get(_RUNTIME, ""))


def _version_of_runtime(runtime: str) -> SparkVersion:
    """Return the Spark version of a Databricks Runtime such as `13.3.x-scala2.12`. Its logs lack Spark's header."""
    major = int(match[1]) if (match := re.match(r"([0-9]{1,3})\.", runtime)) else 0
    return next((version for first, version in _RUNTIMES.items() if major >= first), ())
