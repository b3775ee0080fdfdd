"""Too little memory, which shows as spill and garbage collection, and too much."""

from math import ceil

import numpy as np

from uimeta.columns import Floats
from uimeta.insight.changes import Remedy, held, lowered, propose, raised
from uimeta.insight.diagnosis.remedies import larger_heap, more_execution_memory
from uimeta.insight.diagnosis.reporting import Explanation, hours, stage_findings
from uimeta.insight.diagnosis.result import Finding, FindingKind
from uimeta.insight.diagnosis.rules import RuleContext, RuleResult
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.insight.diagnosis.stage_input import StageInput
from uimeta.model.application import Outcome
from uimeta.model.failures import is_out_of_memory
from uimeta.model.metrics import EXECUTOR_METRICS
from uimeta.text import counted, duration, size
from uimeta.views import links
from uimeta.views.settings import GIB, MIB, EffectiveSettings, ignored_because

# Spark does not time spills. A task that spills all its data is taken to spend this share of its time on that.
_SPILL_SHARE = 0.35
# Nor can a spill take longer than a very slow disk would.
_SLOWEST_SPILL_BYTES_PER_MS = 2000
_NORMAL_GC_SHARE = 0.05
_HIGH_GC_SHARE = 0.15
_HEAP_HEADROOM = 1.5
_MIN_FREED_BYTES = 2 * GIB
_HEAP = EXECUTOR_METRICS.index("JVMHeapMemory")
_OVERHEAD = "spark.executor.memoryOverhead"
_MAX_PIECES = 50
_PYTHON_MEMORY = "spark.python.worker.memory"
_MEMORY_FRACTION = "spark.memory.fraction"


def spill_ms(run: RunColumns) -> Floats:
    """Return, for each task, an estimate of the time that it lost to spilling."""
    spilled = np.maximum(run.tasks["disk_spill_bytes"], 0)
    handled = np.maximum(np.maximum(run.task_read_bytes, run.tasks["shuffle_write_bytes"]), 1)
    lost_ms: Floats = _SPILL_SHARE * np.minimum(2 * spilled / handled, 1) * run.task_ms
    return np.minimum(lost_ms, spilled / _SLOWEST_SPILL_BYTES_PER_MS)


def spill(context: RuleContext) -> RuleResult:
    run = context.run
    tasks, spilled = run.tasks, run.tasks["disk_spill_bytes"]
    if not spilled.any():
        return RuleResult()
    saving_ms = run.stage_saving_ms(
        spill_ms(run) * (run.task_is_eligible & ~context.explained_stages[run.by_stage.ids])
    )

    def explain(row: int, settings: EffectiveSettings) -> Explanation:
        own = run.tasks_of(row) & (spilled > 0)
        tasks_text = counted(run.stage_task_counts[row], "task")
        evidence = f"{own.sum():,} of its {tasks_text} spilled {size(int(spilled[own].sum()))} to disk."
        # A task has about a third of its slot's part of the heap to itself, and more of the memory outside it.
        room_bytes = (settings.off_heap_bytes / 2 or settings.heap_bytes / 3) / run.capacity.executor_slots.max(
            initial=1
        )
        pieces = ceil(tasks["memory_spill_bytes"][own].max() / max(room_bytes, 1)) + 1
        partitions = int(run.stage_task_counts[row]) * min(max(pieces, 2), _MAX_PIECES)
        remedy = _against_spill(StageInput(run, row, settings), partitions)
        return Explanation(f"Stage {run.stage_ids[row]} spills to disk", evidence, remedy)

    return RuleResult(stage_findings(run, FindingKind.SPILL, saving_ms, explain))


def _against_spill(source: StageInput, partitions: int) -> Remedy:
    settings = source.settings
    # PySpark sorts and groups RDDs in its own workers, which have their own limit.
    if not settings.is_sql and any(rdd.name == "PythonRDD" for rdd in source.lineage):
        more_bytes = max(2 * settings.size_bytes(_PYTHON_MEMORY), 512 * MIB)
        # That memory is outside the heap, so a container has to grow with it.
        added_bytes = (more_bytes - settings.size_bytes(_PYTHON_MEMORY)) * source.run.capacity.usual_slots
        targets = [raised(_PYTHON_MEMORY, more_bytes)]
        if not ignored_because(settings, _OVERHEAD):
            targets.append(raised(_OVERHEAD, settings.size_bytes(_OVERHEAD) + added_bytes))
        tail = f", or split it into about {partitions:,} partitions."
        return propose(settings, *targets, tail=tail) or source.smaller_partitions(partitions)
    remedy = None
    if settings.number(_MEMORY_FRACTION) < 0.4 and not settings.off_heap_bytes:
        remedy = propose(settings, raised(_MEMORY_FRACTION, 0.6))
    more_memory = propose(settings, more_execution_memory(settings), lead="Or give each task more memory with ")
    return (remedy or source.smaller_partitions(partitions)).then(more_memory and more_memory.as_alternative())


def garbage_collection(context: RuleContext) -> RuleResult:
    run = context.run
    gc_ms = np.clip(run.tasks["gc_ms"], 0, run.task_ms) * run.task_is_eligible
    shares = run.by_stage.sum(gc_ms) / np.maximum(run.stage_task_ms, 1)
    high = (shares >= _HIGH_GC_SHARE) & ~context.explained_stages
    saving_ms = run.stage_saving_ms(np.maximum(gc_ms - _NORMAL_GC_SHARE * run.task_ms, 0) * high[run.by_stage.ids])

    def explain(row: int, settings: EffectiveSettings) -> Explanation:
        evidence = (
            f"Garbage collection took {shares[row]:.0%} of its task time, {duration(gc_ms[run.tasks_of(row)].sum())}."
        )
        peak_bytes, heap_bytes = _peak_heap_bytes(run), settings.heap_bytes
        if peak_bytes:
            limit = f" of {size(heap_bytes)}" if peak_bytes <= heap_bytes else ""
            evidence += f" The heap peaked at {size(peak_bytes)}{limit}."
        remedy = _against_collection(settings, peak_bytes)
        if any(
            rdd.storage_level.deserialized and rdd.storage_level.memory for rdd in run.app.lineage(run.stage(row).id)
        ):
            remedy = remedy.then("Cached data is cheaper to collect at a serialized storage level.")
        return Explanation(f"Stage {run.stage_ids[row]} loses time to garbage collection", evidence, remedy)

    return RuleResult(stage_findings(run, FindingKind.GC, saving_ms, explain))


def _against_collection(settings: EffectiveSettings, peak_bytes: int) -> Remedy:
    if 0 < peak_bytes < settings.heap_bytes / 2:
        return Remedy(
            "The heap is not full: look for a small young generation in the JVM's options, calls of System.gc(), "
            "and code that makes many short-lived objects."
        )
    lead, unknown = ("Set ", None) if peak_bytes else ("If the heap was full, set ", "the heap was full")
    tail = ", or run fewer tasks at once in each executor."
    in_words = Remedy("Give each task more memory, with larger executors or with fewer tasks at once in each.")
    # A heap that outgrew its setting was sized in another way.
    if peak_bytes > settings.heap_bytes:
        return in_words
    return propose(settings, larger_heap(settings), lead=lead, tail=tail, precondition=unknown) or in_words


def oversized_memory(context: RuleContext) -> RuleResult:
    run = context.run
    settings, totals = run.settings, run.app.attempt.totals
    # A local heap reserves nothing in a cluster, and executors of other profiles have other sizes.
    if settings.is_local or not totals or run.capacity.has_profiles:
        return RuleResult()
    sampled_ms = sum(
        executor.task_ms for executor in run.capacity.executors if executor.peaks and executor.peaks[_HEAP] > 0
    )
    errors = (*run.tasks.table.labels["error"], *(executor.remove_reason or "" for executor in run.capacity.executors))
    pressed = totals.disk_spill_bytes or totals.gc_ms > _NORMAL_GC_SHARE * totals.task_ms
    # A run that failed never did the rest of its work.
    pressed = pressed or run.app.outcome is Outcome.FAILED
    if not sampled_ms or sampled_ms < 0.8 * totals.task_ms or pressed or any(map(is_out_of_memory, errors)):
        return RuleResult()
    peak_bytes, heap_bytes = _peak_heap_bytes(run), settings.heap_bytes
    enough_bytes = ceil(_HEAP_HEADROOM * run.capacity.used_heap_bytes(run.tasks, settings) / GIB) * GIB
    if heap_bytes - enough_bytes < max(_MIN_FREED_BYTES, heap_bytes / 2):
        return RuleResult()
    targets = [lowered(settings.heap_key, enough_bytes)]
    # By default the overhead follows the heap, and nothing here shows that Python and native code need less.
    if not ignored_because(settings, _OVERHEAD):
        targets.append(held(_OVERHEAD))
    if not (remedy := propose(settings, *targets)):
        return RuleResult()
    finding = Finding(
        kind=FindingKind.OVERSIZED_MEMORY,
        saving_gib_hours=hours(
            (heap_bytes - enough_bytes) / GIB * (run.capacity.removed_ms - run.capacity.added_ms).clip(0).sum()
        ),
        title="Executors have far more memory than they use",
        evidence=f"No executor's heap was seen above {size(peak_bytes)} of {size(heap_bytes)}. "
        "Nothing spilled, and garbage collection was light.",
        change=remedy.sentence,
        settings=remedy.settings,
        changes=remedy.changes,
        link=links.EXECUTORS,
    )
    return RuleResult([finding])


def _peak_heap_bytes(run: RunColumns) -> int:
    return max(run.capacity.peaks("JVMHeapMemory"))
