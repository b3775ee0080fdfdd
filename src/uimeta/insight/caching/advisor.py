"""Advice on caching, for an application in any language, from its snapshot alone."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

import numpy as np

from uimeta.cache.operators import classify, operator_weights
from uimeta.cache.weights import PartitionCost, efficiency, execution_time_s, paper_weight, reuse_weight
from uimeta.insight.caching.blocks import BlockLog, Footprint, inferred_footprint
from uimeta.insight.caching.lineage import MAX_FOLLOWED_STAGES, DatasetUses, Persisted, is_programs, short_name
from uimeta.insight.caching.repeats import Repeat, repeated_plans, repeated_rdds
from uimeta.insight.caching.types import Basis, CacheAdvice, CacheFinding, CacheFindingKind, RankedDataset
from uimeta.model.application import Outcome
from uimeta.model.jobs import Job
from uimeta.model.storage import BLOCK_UPDATES
from uimeta.views.application import Application

# Repeated work is reported from this much task time, and from this share of the application's.
MIN_SAVING_MS = 200
MIN_SAVING_SHARE = 0.05
# An unpersist is late once this many actions, and this share of all task time, have passed since the last use.
LATE_ACTIONS = 2
LATE_SHARE = 1 / 3

_OPERATOR_WEIGHTS = operator_weights()

_WITHOUT_BLOCK_UPDATES = (
    "The log has no block updates, so sizes and evictions are inferred from what tasks read, and storage over time is "
    "unknown. Set spark.eventLog.logBlockUpdates.enabled=true to measure them."
)
_UNFINISHED = (
    "The application has not ended, so a cache that looks unused or idle may yet be read, and is not reported."
)
_FAILED = "The application failed, so a cache that looks unused or idle may have had readers left, and is not reported."
_VERY_LONG = (
    f"Persisted data was followed through the first {MAX_FOLLOWED_STAGES:,} stages that have any. Later uses and "
    "datasets are not counted, and a dataset that was still persisted by then is not called unused or idle."
)


def advise(app: Application) -> CacheAdvice:
    lineage = DatasetUses(app)
    blocks = BlockLog(app) if app.has(BLOCK_UPDATES) else None
    work = _Work(lineage, blocks.evictions_ms() if blocks else [])
    datasets: list[RankedDataset] = []
    findings: list[CacheFinding] = []
    links = lineage.links_of_loops()
    ran_to_its_end = app.attempt.completed and app.outcome is not Outcome.FAILED
    for persisted in lineage.persisted:
        footprint = blocks.footprint(persisted) if blocks else inferred_footprint(app, persisted)
        dataset = _rank(app, persisted, footprint)
        datasets.append(dataset)
        # The user cannot change how a library persists its own data.
        if persisted.is_library_code:
            continue
        findings += _evicted(persisted, dataset, footprint, Basis.MEASURED if blocks else Basis.INFERRED)
        if ran_to_its_end and lineage.is_followed_to_its_end(persisted):
            findings += _wasted(persisted, dataset, work, lineage.last_use(persisted), in_loop=dataset.id in links)
    for repeat in (*repeated_rdds(lineage), *repeated_plans(app, lineage)):
        saving_ms = repeat.recompute_ms * (repeat.times - 1)
        if saving_ms >= max(MIN_SAVING_MS, MIN_SAVING_SHARE * work.total_ms):
            findings.append(_missing_persist(repeat, saving_ms))
            if not any(dataset.id == repeat.id for dataset in datasets):
                datasets.append(_rank_repeat(repeat))
    notes = {
        _WITHOUT_BLOCK_UPDATES: lineage.persisted and not blocks,
        _UNFINISHED: not app.attempt.completed,
        _FAILED: lineage.persisted and app.attempt.completed and not ran_to_its_end,
        _VERY_LONG: lineage.unfollowed_job_id is not None,
    }
    return CacheAdvice(
        datasets=sorted(datasets, key=lambda dataset: -dataset.weight),
        findings=sorted(findings, key=lambda finding: (-(finding.saving_ms or 0), -(finding.saving_bytes or 0))),
        timeline=blocks.timeline(lineage.unpersists) if blocks else [],
        block_updates=blocks is not None,
        notes=[note for note, applies in notes.items() if applies],
    )


class _Work:
    """What the application did between two jobs."""

    def __init__(self, lineage: DatasetUses, evictions_ms: list[int]) -> None:
        order = np.argsort(lineage.stages["job_id"], kind="stable")
        self._stages = lineage.stages.take(order)
        self._job_ids: list[int] = self._stages["job_id"].tolist()
        self._elapsed_ms: list[int] = [0, *self._stages["run_ms"].cumsum().tolist()]
        self._actions: list[int] = [0, *np.maximum.accumulate(lineage.actions[order] + 1).tolist()]
        self._builds = sorted(dataset.runs[0].job.id for dataset in lineage.persisted)
        self._evictions_ms = evictions_ms
        self.total_ms = self._elapsed_ms[-1]

    def while_idle(self, dataset: Persisted, last_use: int) -> tuple[int, int, bool]:
        """Return the actions and task time from its last use to its unpersist, and whether data was evicted then."""
        end = (dataset.unpersist.last_job_id or 0) if dataset.unpersist else self._job_ids[-1]
        first, last = bisect_right(self._job_ids, last_use), bisect_right(self._job_ids, end)
        crowded = False
        if first < last and bisect_right(self._builds, last_use) < bisect_right(self._builds, end):
            began_ms, ended_ms = self._stages["submission_ms"][first], self._stages["completion_ms"][last - 1]
            crowded = bisect_left(self._evictions_ms, began_ms) < bisect_left(self._evictions_ms, ended_ms)
        return self._actions[last] - self._actions[first], self._elapsed_ms[last] - self._elapsed_ms[first], crowded


def _rank(app: Application, persisted: Persisted, footprint: Footprint) -> RankedDataset:
    rdd, build = persisted.rdd, persisted.runs[0]
    own = [step for step in build.rdds.values() if step.id <= rdd.id and step.id not in build.hits]
    operator = classify(" ".join(f"{step.name} {step.callsite.partition(' at ')[0]}" for step in own))
    weight = _OPERATOR_WEIGHTS[operator]
    tasks = app.tasks(build.stage.id, build.stage.attempt_id)
    tasks = tasks.take(tasks.succeeded)
    partitions = [
        PartitionCost(duration_ms / 1000, footprint.sizes.get(index, 0))
        for index, duration_ms in zip(tasks["index"].tolist(), tasks["duration_ms"].tolist(), strict=True)
    ]
    recompute_s = persisted.usage.recompute_s or 0.0
    size_bytes = literal = None
    if footprint.basis is not Basis.UNKNOWN:
        size_bytes = sum(footprint.sizes.values()) * rdd.partitions // len(footprint.sizes)
        actions = [run.action for run in persisted.runs]
        literal = paper_weight(weight, max(actions) - min(actions) + 1, efficiency(partitions), size_bytes)
    reuses = max(persisted.reads - 1, 0)
    return RankedDataset(
        id=rdd.id,
        name=short_name(rdd.name),
        weight=reuse_weight(reuses, recompute_s if size_bytes else None, size_bytes or 0, weight),
        paper_weight=literal,
        call_site=persisted.call_site,
        storage_level=rdd.storage_level.description,
        operator=operator,
        uses=persisted.uses,
        size_bytes=size_bytes,
        size_basis=footprint.basis,
        recompute_ms=round(recompute_s * 1000),
        longest_task_ms=round(execution_time_s(partitions) * 1000),
    )


def _rank_repeat(repeat: Repeat) -> RankedDataset:
    operator, uses = classify(repeat.operations), repeat.times
    return RankedDataset(
        id=repeat.id,
        name=short_name(repeat.name),
        weight=reuse_weight(uses - 1, None, 0, _OPERATOR_WEIGHTS[operator]),
        call_site=repeat.call_site,
        operator=operator,
        uses=uses,
        recompute_ms=repeat.recompute_ms,
    )


def _missing_persist(repeat: Repeat, saving_ms: int) -> CacheFinding:
    times = f"{'about ' * (repeat.times > len(repeat.computations))}{repeat.times:,} times"
    evidence, change = f"It was computed {times}.", "Persist it before its first use, and unpersist it after its last."
    if repeat.hides_steps:
        evidence = f"Python steps ran on it {times}. The log does not show whether they were the same steps."
        change = "If they share costly steps, persist the result of those before its first use."
    elif repeat.is_library_code:
        change = "A library computes it from the program's data. Persist the data that you pass to the library."
    return CacheFinding(
        kind=CacheFindingKind.MISSING_PERSIST,
        dataset=repeat.id,
        call_site=repeat.call_site,
        basis=repeat.basis,
        evidence=evidence,
        change=change,
        saving_ms=saving_ms,
        stage_ids=sorted({run.stage.id for runs in repeat.computations for run in runs}),
        stages_per_listed=repeat.times / len(repeat.computations),
    )


def _evicted(
    persisted: Persisted, dataset: RankedDataset, footprint: Footprint, basis: Basis
) -> Iterator[CacheFinding]:
    if missed := sum(footprint.misses.values()):
        yield CacheFinding(
            kind=CacheFindingKind.EVICTED,
            dataset=dataset.id,
            call_site=dataset.call_site,
            basis=basis,
            evidence=f"Its partitions were not in memory when needed, and were computed again {missed:,} times.",
            change="Persist it with MEMORY_AND_DISK, or make room for it.",
            saving_ms=dataset.recompute_ms * missed // max(persisted.rdd.partitions, 1),
            stage_ids=sorted(footprint.misses),
        )


def _wasted(
    persisted: Persisted, dataset: RankedDataset, work: _Work, last_use: Job, *, in_loop: bool
) -> Iterator[CacheFinding]:
    actions, idle_ms, crowded = work.while_idle(persisted, last_use.id)
    # A local checkpoint is stored to cut the lineage, and its blocks are the only copy.
    if "checkpoint" in persisted.rdd.callsite.partition(" at ")[0].lower():
        return
    # A loop's last result is never read again, but the same `persist` served the iterations before it.
    if persisted.reads <= 1 and not in_loop:
        kind, evidence, change = (
            CacheFindingKind.UNUSED_CACHE,
            "It was stored and never read again.",
            "Do not persist it.",
        )
    elif persisted.rdd.storage_level.memory and (
        (crowded and actions > 0) or (actions >= LATE_ACTIONS and idle_ms >= LATE_SHARE * work.total_ms)
    ):
        kind = CacheFindingKind.LATE_UNPERSIST
        evidence = f"It stayed persisted for {actions:,} more action{'s' * (actions != 1)} after its last use"
        evidence += ", while other data was short of memory." if crowded else "."
        change = f"Unpersist it after job {last_use.id}" + (
            f" ({last_use.name})." if is_programs(last_use.name) else "."
        )
    else:
        return
    yield CacheFinding(
        kind=kind,
        dataset=dataset.id,
        call_site=dataset.call_site,
        basis=Basis.MEASURED,
        evidence=evidence,
        change=change,
        saving_bytes=dataset.size_bytes,
        stage_ids=[persisted.runs[-1].stage.id],
    )
