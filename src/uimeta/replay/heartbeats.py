"""Reads the metrics that a heartbeat reports for a running task."""

from array import array

from uimeta.events.executors import TaskUpdate
from uimeta.model.metrics import Metrics
from uimeta.replay.accumulators import SQL_METADATA
from uimeta.replay.batch import Longs
from uimeta.replay.task_rows import long_or_zero

# These are Spark's names for the fields of `Metrics`, in their order.
_NAMES = (
    *("executorDeserializeTime", "executorDeserializeCpuTime", "executorRunTime", "executorCpuTime"),
    *("peakExecutionMemory", "resultSize", "jvmGCTime", "resultSerializationTime"),
    *("memoryBytesSpilled", "diskBytesSpilled"),
    *(f"shuffle.read.{name}" for name in ("remoteBlocksFetched", "localBlocksFetched", "fetchWaitTime")),
    *(f"shuffle.read.{name}" for name in ("remoteBytesRead", "remoteBytesReadToDisk", "localBytesRead")),
    *(f"shuffle.read.{name}" for name in ("recordsRead", "remoteReqsDuration")),
    *(f"shuffle.push.read.{name}" for name in ("corruptMergedBlockChunks", "mergedFetchFallbackCount")),
    *(
        f"shuffle.push.read.{place}Merged{what}"
        for what in ("BlocksFetched", "ChunksFetched", "BytesRead")
        for place in ("remote", "local")
    ),
    "shuffle.push.read.remoteMergedReqsDuration",
    *(f"shuffle.write.{name}" for name in ("bytesWritten", "writeTime", "recordsWritten")),
    *("input.bytesRead", "input.recordsRead", "output.bytesWritten", "output.recordsWritten"),
)


def task_metrics(report: TaskUpdate) -> Metrics:
    values = {metric.name: metric.update for metric in report.accumulator_updates}
    return Metrics(*(long_or_zero(values.get(f"internal.metrics.{name}", 0)) for name in _NAMES))


def sql_metrics(report: TaskUpdate) -> tuple[tuple[int, ...], Longs]:
    """The ids of the SQL metrics' accumulators, and their values."""
    values = {
        metric.id: long_or_zero(metric.update)
        for metric in report.accumulator_updates
        if metric.metadata == SQL_METADATA and metric.update is not None
    }
    return tuple(values), array("q", values.values())
