"""How many executors a job needs, and how much memory, over all its recent runs and with room for growth."""

from collections.abc import Iterator, Sequence
from math import ceil

from uimeta.insight.changes import Remedy, Target, held, lowered, propose, raised
from uimeta.insight.diagnosis.idleness import fewer_executors
from uimeta.insight.diagnosis.result import FindingKind
from uimeta.insight.sizing import NothingToSize, Prediction, Predictor
from uimeta.insight.tuning.hazards import has_barrier, has_workers
from uimeta.insight.tuning.past_run import PastRun
from uimeta.insight.tuning.proposals import Proposal, growth
from uimeta.insight.tuning.request import Aim, TuningOptions
from uimeta.model.failures import is_out_of_memory
from uimeta.model.metrics import EXECUTOR_METRICS
from uimeta.text import HOUR_MS, counted, duration, size
from uimeta.views.settings import GIB, MIB, ignored_because

EXECUTORS, OVERHEAD, SAMPLING = "executors", "overhead", "sampling"
_HEAP_KEY, _OVERHEAD_KEY = "spark.executor.memory", "spark.executor.memoryOverhead"
_POLLING_KEY, _POLLING_MS = "spark.executor.metrics.pollingInterval", 500
_PROCESS_METRICS_KEY = "spark.executor.processTreeMetrics.enabled"
# Fewer executors may lengthen a run by this factor.
_TOLERANCE = {Aim.TIME: 1.03, Aim.COST: 1.15}
# A change of resources must free this share of them, and more executors must save this share of the time.
_MIN_FREED_SHARE, _MIN_SAVED_SHARE = 0.25, 0.2
_MIN_FREED_BYTES = GIB
_MIN_SAVED_SECONDS = 5
# Spark reserves this much of every heap, whatever the input is.
_RESERVED_BYTES = 300 * MIB
_STEP_BYTES = 256 * MIB
_MAX_GC_SHARE = 0.1
_MIN_SAMPLED_SHARE = 0.8
_MIN_SAMPLES = 5
# A smaller heap could hardly be cut, whatever its samples showed.
_MIN_SAMPLED_HEAP_BYTES = 3 * GIB
_MAX_COUNTS = 24
_MAX_PLAYED_RUNS = 4
_WORKERS_NEED_ROOM = (
    "Its Python or R workers may be using the part of the container that the heap leaves empty. It is applied once "
    f"{_PROCESS_METRICS_KEY}=true shows that they fit the overhead."
)


def executor_proposals(latest: PastRun, runs: Sequence[PastRun], options: TuningOptions) -> Iterator[Proposal]:
    """Yield the changes of the number of executors. `runs` are the recent good runs, and include `latest`."""
    if not _can_be_sized(latest):
        return
    if fewer := _fewer_executors(latest, runs, options.aim):
        yield fewer
    elif options.aim is Aim.TIME:
        yield from _more_executors(latest, options.max_executors)
    for finding in latest.diagnosis.findings:
        if finding.kind is FindingKind.IDLE_EXECUTORS and any(map(_releases_sooner, finding.settings)):
            reason = None if options.aim is Aim.COST else "Released executors take time to return, and the aim is time."
            yield Proposal.of(finding, Remedy(finding.change, finding.changes), reason)


def memory_proposals(latest: PastRun, runs: Sequence[PastRun], fewer: int | None) -> Iterator[Proposal]:
    """Yield the cuts of the executors' memory. `fewer` is their new number, if that is lowered too."""
    if not _can_be_sized(latest) or not _is_sampled(latest) or any(map(is_short_of_memory, runs)):
        return
    settings, executors = latest.settings, fewer or latest.capacity.peak_executors
    sampled = [run for run in runs if _is_sampled(run)]
    executor_hours = latest.totals.core_ms_held / HOUR_MS / latest.capacity.usual_cores
    executor_hours *= executors / latest.capacity.peak_executors

    def freeing(kind: str, key: str, remedy: Remedy, evidence: str, reason: str | None = None) -> Proposal:
        now_bytes = settings.size_bytes(key)
        gib_hours = round((now_bytes - remedy.changes[0].amount) / GIB * executor_hours, 5)
        evidence = f"In {counted(len(sampled), 'run')}, {evidence} of {size(now_bytes)}, and nothing spilled."
        return Proposal(kind, remedy, evidence, saving_gib_hours=gib_hours, reason=reason)

    # The samples must also stand for any larger run that has none.
    least_factor = max(run.measure.records for run in runs) / max(*(run.measure.records for run in sampled), 1)
    need_bytes = max(_heap_need(run, executors, max(growth(run, runs), least_factor)) for run in sampled)
    if remedy := _smaller(latest, _HEAP_KEY, need_bytes):
        peak_bytes = max(max(run.capacity.peaks("JVMHeapMemory")) for run in sampled)
        evidence = f"no executor's heap was seen above {size(peak_bytes)}"
        reason = _WORKERS_NEED_ROOM if _hides_workers(latest, runs) else None
        yield freeing(FindingKind.OVERSIZED_MEMORY, _HEAP_KEY, remedy, evidence, reason)
    if all(_is_sampled(run, "ProcessTreeJVMRSSMemory") for run in sampled):
        need_bytes = max(_overhead_need(run, runs) for run in sampled)
        if remedy := _smaller(latest, _OVERHEAD_KEY, need_bytes):
            evidence = f"the executors' processes, with room to grow, needed {size(need_bytes)} of an overhead"
            yield freeing(OVERHEAD, _OVERHEAD_KEY, remedy, evidence)


def heap_sampling(latest: PastRun, runs: Sequence[PastRun]) -> Proposal | None:
    """Return the proposal to sample a heap often, if it seems far too large and the run was too short to show it."""
    settings = latest.settings
    if not _can_be_sized(latest) or settings.heap_bytes < _MIN_SAMPLED_HEAP_BYTES or _is_sampled(latest):
        return None
    need_bytes = _heap_need(latest, latest.capacity.peak_executors, growth(latest, runs))
    if not _smaller(latest, _HEAP_KEY, need_bytes) or any(map(is_short_of_memory, runs)):
        return None
    # With process-tree metrics each sample is costly, and without them the heap beside Python is never cut.
    if settings.is_on(_PROCESS_METRICS_KEY) or settings.explicit(_POLLING_KEY) or _hides_workers(latest, runs):
        return None
    evidence = (
        f"Its heaps of {size(settings.heap_bytes)} may be far too large, but the run had too few samples to show it. "
        "This only measures them, and is dropped afterwards."
    )
    remedy = propose(settings, raised(_POLLING_KEY, _POLLING_MS))
    return Proposal(SAMPLING, remedy, evidence) if remedy else None


def is_short_of_memory(run: PastRun) -> bool:
    """Return whether it spilled, collected much garbage or lost an executor for memory."""
    totals = run.totals
    losses = (executor.remove_reason or "" for executor in run.capacity.executors)
    has_errors = totals.failed_tasks and any(map(is_out_of_memory, run.app.all_tasks().table.labels["error"]))
    collects = totals.gc_ms > _MAX_GC_SHARE * totals.task_ms + 1000
    return bool(totals.disk_spill_bytes or collects or has_errors or any(map(is_out_of_memory, losses)))


def needs_more_executors(run: PastRun, written: int, aim: Aim) -> bool:
    """Return whether a run would have been clearly faster on the executors that it had before it was tuned."""
    held_now = run.capacity.peak_executors
    seconds = {row.executors: row.seconds for row in _predictions(run, [held_now, written])}
    # The margin is wider than that with which they were reduced, so that noise does not undo the change.
    return bool(seconds) and seconds[held_now] > (_TOLERANCE[aim] + 0.1) * seconds[written] + 2


def _can_be_sized(run: PastRun) -> bool:
    """Return whether it had executors of one profile. No one number fits those of several."""
    capacity = run.capacity
    return capacity.peak_executors > 0 and not (run.settings.is_local or capacity.is_local or capacity.has_profiles)


def _releases_sooner(key: str) -> bool:
    return key.endswith((".enabled", "imeout"))


def _predictions(run: PastRun, counts: Sequence[int]) -> list[Prediction]:
    try:
        return list(map(Predictor(run.app).predict, sorted(set(counts))))
    except NothingToSize:
        return []


def _counts(least: int, most: int) -> list[int]:
    """Return numbers from the least to the most, at even ratios."""
    return sorted({round(least * (most / least) ** (step / _MAX_COUNTS)) for step in range(_MAX_COUNTS + 1)})


def _fewer_executors(latest: PastRun, runs: Sequence[PastRun], aim: Aim) -> Proposal | None:
    held_now = latest.capacity.peak_executors
    if held_now == 1 or is_short_of_memory(latest):
        return None
    needed, counts = _executors_for_caches(latest, runs), _counts(1, held_now)
    largest = sorted(runs, key=lambda run: -run.measure.records)[: _MAX_PLAYED_RUNS - 1]
    own: list[Prediction] = []
    for run in dict.fromkeys([latest, *largest]):
        if needed > (1 - _MIN_FREED_SHARE) * held_now or not (rows := _predictions(run, counts)):
            return None
        needed = max(needed, next(row.executors for row in rows if row.seconds <= _TOLERANCE[aim] * rows[-1].seconds))
        own = own or rows
    fewer, now = next((row for row in own if row.executors >= needed), own[-1]), own[-1]
    # Dynamic allocation may already hold less than a fixed number would.
    saved_share = 1 - fewer.core_hours / max(min(now.core_hours, latest.totals.core_ms_held / HOUR_MS), 1e-9)
    if saved_share < _MIN_FREED_SHARE or not (remedy := fewer_executors(latest.columns, fewer.executors)):
        return None
    if any(has_barrier(run.app) for run in runs):
        return None
    evidence = (
        f"It held up to {counted(held_now, 'executor')}. "
        f"With its tasks played again on {fewer.executors:,}, the run takes {duration(1000 * fewer.seconds)}."
    )
    core_hours = saved_share * latest.totals.core_ms_held / HOUR_MS
    gib_hours = core_hours / latest.capacity.usual_cores * latest.settings.container_bytes / GIB
    savings = round(now.seconds - fewer.seconds, 2), round(core_hours, 5), round(gib_hours, 5)
    return Proposal(EXECUTORS, remedy, evidence, *savings, executors=fewer.executors)


def _executors_for_caches(latest: PastRun, runs: Sequence[PastRun]) -> int:
    """Return the executors that hold all cached data, or all that there are if its size is not known."""
    room_bytes = latest.settings.heap_bytes * latest.settings.number("spark.memory.fraction") / 2
    counts = [1]
    for run in runs:
        if run.columns.stages["has_persisted_rdd"].any():
            stored_bytes = sum(run.capacity.peaks("OnHeapStorageMemory") + run.capacity.peaks("OffHeapStorageMemory"))
            fitting = ceil(growth(run, runs) * stored_bytes / max(room_bytes, 1))
            counts.append(fitting if _is_sampled(run) else latest.capacity.peak_executors)
    return max(counts)


def _more_executors(latest: PastRun, ceiling: int | None) -> Iterator[Proposal]:
    settings, held_now = latest.settings, latest.capacity.peak_executors
    most = ceiling or 2 * held_now
    if most <= held_now or not (rows := _predictions(latest, _counts(held_now, most))):
        return
    # Beyond the first that is nearly as fast as the most, they add only cost.
    now, more = rows[0], next(row for row in rows if row.seconds <= 1.05 * rows[-1].seconds)
    if now.seconds - more.seconds < max(_MIN_SAVED_SHARE * now.seconds, _MIN_SAVED_SECONDS):
        return
    choices: list[Target] = [
        raised("spark.cores.max", more.executors * latest.capacity.usual_cores),
        raised("spark.executor.instances", more.executors),
    ]
    if settings.allocates_dynamically:
        choices = [raised("spark.dynamicAllocation.maxExecutors", more.executors)]
    # A run that got fewer than it asked for gains nothing by asking for more.
    asked = [target for target in choices if settings.number(target.key) * more.executors == target.amount * held_now]
    if remedy := next(filter(None, (propose(settings, target) for target in asked)), None):
        evidence = (
            f"Its tasks waited for the slots of {counted(held_now, 'executor')}. With them played again on "
            f"{more.executors:,}, the run takes {duration(1000 * more.seconds)}."
        )
        savings = round(now.seconds - more.seconds, 2), round(now.core_hours - more.core_hours, 5)
        yield Proposal(EXECUTORS, remedy, evidence, *savings)


def _is_sampled(run: PastRun, name: str = "JVMHeapMemory") -> bool:
    """Return whether nearly all its work was on executors whose memory was sampled, and more than once or twice."""
    position = EXECUTOR_METRICS.index(name)
    executors = [executor for executor in run.capacity.executors if executor.peaks and executor.peaks[position] > 0]
    busy_ms = sum(min(own.task_ms, (own.remove_ms or run.app.end_ms) - own.add_ms) for own in executors)
    interval_ms = run.settings.number(_POLLING_KEY) or run.settings.number("spark.executor.heartbeatInterval")
    is_often = interval_ms <= 2 * _POLLING_MS or busy_ms >= _MIN_SAMPLES * interval_ms
    return is_often and sum(own.task_ms for own in executors) >= _MIN_SAMPLED_SHARE * max(run.totals.task_ms, 1)


def _heap_need(run: PastRun, executors: int, factor: float) -> float:
    cached_bytes = run.capacity.peaks("OnHeapStorageMemory")
    # Fewer executors each hold more of what is cached.
    moved_bytes = max(sum(cached_bytes) / executors - max(cached_bytes), 0)
    used_bytes = run.capacity.used_heap_bytes(run.columns.tasks, run.settings)
    return _RESERVED_BYTES + factor * (used_bytes + moved_bytes / run.settings.managed_fraction)


def _overhead_need(run: PastRun, runs: Sequence[PastRun]) -> float:
    """Return the memory outside the heap. The JVM's share of it is at most its resident size less its used heap."""
    peaks = run.capacity.peaks
    jvm_bytes = max(
        max(peaks("ProcessTreeJVMRSSMemory")) - max(peaks("JVMHeapMemory")),
        max(peaks("JVMOffHeapMemory")) + max(peaks("DirectPoolMemory")),
    )
    others_bytes = max(peaks("ProcessTreePythonRSSMemory")) + max(peaks("ProcessTreeOtherRSSMemory"))
    return 1.5 * jvm_bytes + growth(run, runs) * others_bytes


def _smaller(run: PastRun, key: str, need_bytes: float) -> Remedy | None:
    """Return the remedy that lowers a size to what is needed, if that frees enough to be worth its risk."""
    enough_bytes, now_bytes = max(ceil(need_bytes / _STEP_BYTES) * _STEP_BYTES, GIB), run.settings.size_bytes(key)
    if now_bytes - enough_bytes < max(_MIN_FREED_BYTES, _MIN_FREED_SHARE * now_bytes):
        return None
    # By default the overhead follows the heap down.
    holds = key == _HEAP_KEY and not ignored_because(run.settings, _OVERHEAD_KEY)
    return propose(run.settings, lowered(key, enough_bytes), *[held(_OVERHEAD_KEY)] * holds)


def _hides_workers(latest: PastRun, runs: Sequence[PastRun]) -> bool:
    """Return whether Python or R may be using the part of a container that its heap leaves empty."""
    if ignored_because(latest.settings, _OVERHEAD_KEY) or latest.settings.size_bytes("spark.executor.pyspark.memory"):
        return False
    if _is_sampled(latest, "ProcessTreeJVMRSSMemory"):
        return _overhead_need(latest, runs) > latest.settings.size_bytes(_OVERHEAD_KEY) and has_workers(latest.app)
    return has_workers(latest.app)
