"""The cache advisor's findings, in the terms of a diagnosis."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from uimeta.columns import Floats
from uimeta.insight.caching.advisor import advise
from uimeta.insight.caching.types import Basis, CacheAdvice, CacheFinding
from uimeta.insight.diagnosis.cache_filling import filling_costs
from uimeta.insight.diagnosis.reporting import (
    MAX_REMOVED_SHARE,
    Explanation,
    floor_ms,
    hours,
    removed_shares,
    stage_finding,
)
from uimeta.insight.diagnosis.result import Finding, FindingKind
from uimeta.insight.diagnosis.rules import RuleContext, RuleResult
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.text import counted
from uimeta.views.settings import GIB

_TITLES = {
    FindingKind.MISSING_PERSIST: "The same data is computed again and again",
    FindingKind.EVICTED: "Cached data does not fit, and is computed again",
    FindingKind.UNUSED_CACHE: "Data is cached and never read again",
    FindingKind.LATE_UNPERSIST: "Data stays cached long after its last use",
}
# This is a share of the executors' memory for storage.
_MIN_MEMORY_SHARE = 0.05
_MAX_OF_A_KIND = 3
_LIKE_COST = 1.5


def cache_findings(context: RuleContext) -> RuleResult:
    run, findings = context.run, []
    # Without persisted data the only fault is repeated work, which cannot cost more than all the stages took.
    if not run.work_index.stages["has_persisted_rdd"].any() and run.busy_ms < floor_ms(
        run, FindingKind.MISSING_PERSIST
    ):
        return RuleResult()
    storage_bytes = sum(executor.max_memory_bytes for executor in run.capacity.executors)
    task_ms, own_ms = run.stage_task_ms, run.stage_share_ms(run.stage_span_ms)
    room, unused = dict.fromkeys(_TITLES, _MAX_OF_A_KIND), defaultdict(list)
    stage_queries = run.stage_execution_ids
    rereads = [set(finding.stages) for finding in context.findings if finding.kind is FindingKind.REPEATED_SCAN]
    for advice in _named(advise(run.app)):
        kind, rows = FindingKind(advice.kind), run.rows_of(advice.stage_ids)
        if not rows or context.upkeep_stages[rows].all() or not room[kind] or _is_a_guess(run, advice, rows):
            continue
        if kind is FindingKind.MISSING_PERSIST and any(stage_ids.issuperset(advice.stage_ids) for stage_ids in rereads):
            continue
        if kind is FindingKind.UNUSED_CACHE and stage_queries[rows[0]] >= 0:
            unused[int(stage_queries[rows[0]])].append(advice)
            continue
        # The advisor counts task time, which shortens its stages in proportion.
        share = (advice.saving_ms or 0) / max(task_ms[rows].sum() * advice.stages_per_listed, 1)
        all_but_first = 1 - 1 / max(len(rows) * advice.stages_per_listed, 2)
        share = min(share, all_but_first if kind is FindingKind.MISSING_PERSIST else MAX_REMOVED_SHARE)
        frees_much = (advice.saving_bytes or 0) > _MIN_MEMORY_SHARE * storage_bytes > 0
        if frees_much or share * own_ms[rows].sum() * advice.stages_per_listed >= floor_ms(run, kind):
            room[kind] -= 1
            findings.append(_finding(run, advice, rows, share * own_ms))
    in_queries = [_unused_in_query(run, query_id, advice, own_ms) for query_id, advice in unused.items()]
    least_seconds = floor_ms(run, FindingKind.UNUSED_CACHE) / 1000
    for finding, freed_bytes in sorted(in_queries, key=lambda found: (-found[0].saving_seconds, -found[1])):
        frees_much = freed_bytes > _MIN_MEMORY_SHARE * storage_bytes > 0
        if room[FindingKind.UNUSED_CACHE] and (frees_much or finding.saving_seconds >= least_seconds):
            room[FindingKind.UNUSED_CACHE] -= 1
            findings.append(finding)
    return RuleResult(findings)


def _named(advice: CacheAdvice) -> Iterator[CacheFinding]:
    """Yield the findings, each with its dataset's name and call site at the start of its evidence."""
    named = (dataset for dataset in advice.datasets if not dataset.name.endswith("RDD"))
    names = {dataset.id: f'"{dataset.name.partition(" +- ")[0]}"' for dataset in named}
    for finding in advice.findings:
        details = ", from ".join(filter(None, (names.get(finding.dataset), finding.call_site)))
        subject = f"Dataset {finding.dataset}" + (f" ({details})" if details else "")
        yield replace(finding, evidence=f"{subject}. {finding.evidence}")


def _unused_in_query(run: RunColumns, query_id: int, unused: list[CacheFinding], own_ms: Floats) -> tuple[Finding, int]:
    """Return one finding for the caches that a query filled and no other read, and the bytes that they took."""
    (filled, costs_ms), removed_ms = filling_costs(run, query_id), np.zeros(len(run.stages))
    for row, cost_ms in costs_ms.items():
        # The plan does not say which cache is which dataset.
        removed_ms[row] = cost_ms * min(len(unused) / filled, 1)
    advice = replace(unused[0], saving_bytes=sum(advice.saving_bytes or 0 for advice in unused))
    if len(unused) > 1:
        others = ", ".join(str(other.dataset) for other in unused[1:10])
        advice.evidence += f" The same holds for {counted(len(unused) - 1, 'other dataset')} of its query: {others}."
        advice.change = "Do not persist them."
    rows = np.flatnonzero(removed_ms).tolist() or run.rows_of(advice.stage_ids)
    shares = removed_shares(run, removed_ms)
    return _finding(run, advice, rows, shares * own_ms), advice.saving_bytes or 0


def _is_a_guess(run: RunColumns, advice: CacheFinding, rows: list[int]) -> bool:
    """Return whether the log is too vague to show that the work was repeated.

    A log hides PySpark's steps, so jobs that read no data show shared work only as different actions of like cost.
    """
    stages = run.stages.take(rows)
    if FindingKind(advice.kind) is not FindingKind.MISSING_PERSIST or advice.basis is Basis.MEASURED:
        return False
    if stages["input_records"].any() or stages["shuffle_read_records"].any():
        return False
    later_ms = stages["run_ms"][1:] if len(rows) > 1 else stages["run_ms"]
    return len({run.stage(row).name for row in rows}) == 1 or later_ms.max() > _LIKE_COST * later_ms.min()


def _finding(run: RunColumns, advice: CacheFinding, rows: list[int], saving_ms: Floats) -> Finding:
    kind = FindingKind(advice.kind)
    explanation = Explanation(_TITLES[kind], advice.evidence, advice.change)
    finding = stage_finding(run, kind, rows, saving_ms, lambda *_: explanation, advice.stages_per_listed)
    finding.saving_gib_hours = hours(
        (advice.saving_bytes or 0) / GIB * max(run.app.end_ms - run.stage_end_ms[rows].max(), 0)
    )
    return finding
