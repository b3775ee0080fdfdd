"""Stages whose partitions are so large that more of them would use the cluster better."""

import numpy as np

from uimeta.insight.diagnosis.reporting import Explanation, shown_median, stage_findings
from uimeta.insight.diagnosis.result import FindingKind
from uimeta.insight.diagnosis.rules import RuleContext, RuleResult
from uimeta.insight.diagnosis.stage_input import PARTITION_BYTES, InputKind, StageInput
from uimeta.text import counted, duration, size
from uimeta.views.settings import EffectiveSettings

_MIN_BYTES = 2 * PARTITION_BYTES
# Executors that were released take this long to come back.
_ALLOCATION_MS = 60_000
_MIN_SAVED_SHARE = 0.2


def large_partitions(context: RuleContext) -> RuleResult:
    """Find stages whose few large tasks leave slots idle.

    Dynamic allocation releases the executors that a stage has no tasks for, so the slots that it held say nothing.
    The most that the application held at any time is what it could have had.
    """
    run, eligible = context.run, context.run.task_is_eligible
    if not (run.task_read_bytes >= _MIN_BYTES).any():
        return RuleResult()
    median_bytes = run.by_stage.median(run.task_read_bytes, eligible)
    read_bytes = run.by_stage.sum(run.task_read_bytes * eligible)
    slots = np.maximum(run.stage_slots, run.stage_peak_slots * run.settings.allocates_dynamically)
    partitions = np.maximum(np.ceil(read_bytes / PARTITION_BYTES), 1)
    must_grow = slots > 1.1 * run.stage_slots
    shortest_ms = run.stage_task_ms / np.minimum(slots, partitions) + _ALLOCATION_MS * must_grow
    # What the stage took beyond its waves of usual tasks is down to stragglers, which have their own finding.
    waves_ms = np.ceil(run.stage_task_counts / run.stage_slots) * run.by_stage.median(run.task_ms, eligible)
    gain_ms = np.minimum(run.stage_span_ms, waves_ms) - shortest_ms
    # With many waves of tasks the slots are full. Where half of those held stood idle, `low_parallelism` reports it.
    few = (run.stage_slots / 2 < run.stage_task_counts) & (run.stage_task_counts < 2 * slots)
    large = few & (median_bytes >= _MIN_BYTES) & (gain_ms >= _MIN_SAVED_SHARE * run.stage_span_ms)
    # A later attempt runs only the tasks whose output was lost.
    large &= (run.stage_attempt_ids == 0) & ~context.explained_stages

    def explain(row: int, settings: EffectiveSettings) -> Explanation:
        source, wanted = StageInput(run, row, settings), int(partitions[row])
        # Whole waves of tasks leave no slot idle.
        wanted += -wanted % round(slots[row]) if wanted > slots[row] else 0
        evidence = (
            f"Its {counted(run.stage_task_counts[row], 'task')} read {size(read_bytes[row])}"
            f"{' from a shuffle' * (source.kind is InputKind.SHUFFLE)}, "
            f"{size(shown_median(run, row, run.task_read_bytes))} each at the median, "
            f"and ran for {duration(run.stage_span_ms[row])}. "
        )
        if must_grow[row]:
            evidence += (
                f"Dynamic allocation left it {counted(run.stage_slots[row], 'slot')} on average, where the application "
                f"had up to {slots[row]:,.0f}."
            )
        else:
            evidence += f"There were {counted(slots[row], 'slot')} to run tasks in."
        title = f"Stage {run.stage_ids[row]} has too few and too large partitions"
        return Explanation(title, evidence, source.smaller_partitions(wanted))

    findings = stage_findings(run, FindingKind.LARGE_PARTITIONS, run.stage_share_ms(gain_ms * large), explain)
    for finding in findings:
        # More executors for less time cost as much.
        finding.saving_core_hours *= not must_grow[run.rows_of(finding.stages)].any()
    return RuleResult(findings, large & bool(findings))
