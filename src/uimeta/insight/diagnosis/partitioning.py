"""Stages that are cut into too many tasks, or too few."""

from math import ceil

import numpy as np

from uimeta.insight.diagnosis.reporting import Explanation, shown_median, stage_findings
from uimeta.insight.diagnosis.result import FindingKind
from uimeta.insight.diagnosis.rules import RuleContext, RuleResult
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.insight.diagnosis.stage_input import PARTITION_BYTES, StageInput
from uimeta.text import counted, duration, size
from uimeta.views.sampling import sample_weights
from uimeta.views.settings import MIB, EffectiveSettings
from uimeta.views.steps import Steps

_MIN_TINY_TASKS = 100
_MIN_WAVES = 8
_MAX_TINY_MS = 250
_MAX_TINY_BYTES = 8 * MIB
# Even an empty task runs for a while, above all in Python.
_MAX_FIXED_RUN_MS = 100
# The run time of a task with so many records is work.
_BUSY_RECORDS = 50_000
# More tasks would only repeat this part of a task, which is longer for an executor's first.
_SETUP_MS = 1000
_COLD_SETUP_MS = 3000
# A task with so much data can surely be split.
_MUCH_BYTES = 16 * MIB
_MANY_RECORDS = 500_000


def tiny_tasks(context: RuleContext) -> RuleResult:
    run = context.run
    if not (run.stage_task_counts >= _MIN_TINY_TASKS).any():
        return RuleResult()
    stages, run_ms = run.by_stage, run.tasks["run_ms"]
    median_ms, read_bytes = (
        stages.median(run.task_ms, run.task_is_eligible),
        stages.sum(run.task_read_bytes * run.task_is_eligible),
    )
    # The longer the tasks, the more of them it takes before their number is the fault.
    many = run.stage_task_counts >= np.maximum(np.maximum(_MIN_TINY_TASKS, 2 * median_ms), _MIN_WAVES * run.stage_slots)
    tiny = (
        many
        & run.stage_is_complete
        & (median_ms <= _MAX_TINY_MS)
        & (read_bytes <= _MAX_TINY_BYTES * run.stage_task_counts)
        & ~context.explained_stages
    )
    fixed_ms = np.minimum(stages.median(run_ms, run.task_is_eligible), _MAX_FIXED_RUN_MS)
    records = np.maximum(run.task_read_records, run.tasks["shuffle_write_records"] + run.tasks["output_records"])
    fixed_ms[stages.median(records, run.task_is_eligible) >= _BUSY_RECORDS] = 0
    useful_ms = np.maximum(run_ms - run.per_task(fixed_ms), 0) * run.task_is_eligible
    shortest_ms = np.maximum(stages.sum(useful_ms) / run.stage_slots, stages.max(useful_ms))
    saving_ms = run.stage_share_ms(np.maximum(run.stage_span_ms - shortest_ms, 0) * tiny)

    def explain(row: int, settings: EffectiveSettings) -> Explanation:
        stage = run.stage(row)
        partitions = max(2 * round(run.stage_slots[row]), ceil(read_bytes[row] / PARTITION_BYTES))
        median = duration(shown_median(run, row, run.task_ms))
        evidence = f"The median of its {counted(run.stage_task_counts[row], 'task')} took {median}"
        if read_bytes[row]:
            evidence += f", and they read {size(int(read_bytes[row] / run.stage_task_counts[row]))} each"
        evidence += f". With {counted(run.stage_slots[row], 'slot')}, much of the stage's time goes to starting tasks."
        remedy = StageInput(run, row, settings).fewer_partitions(partitions)
        return Explanation(f"Stage {stage.id} is cut into too many tasks", evidence, remedy)

    return RuleResult(stage_findings(run, FindingKind.TINY_TASKS, saving_ms, explain))


def low_parallelism(context: RuleContext) -> RuleResult:
    run = context.run
    if not (run.tasks["run_ms"] > _SETUP_MS).any():
        return RuleResult()
    stages = run.by_stage
    running = Steps.of(run.tasks["launch_ms"], run.task_finish_ms).mean(run.stage_start_ms, run.stage_end_ms)
    narrow = (
        (np.maximum(run.stage_task_counts, running) <= run.stage_slots / 2 + 0.01)
        & run.stage_is_complete
        & ~context.explained_stages
    )
    if len(run.capacity.executors) > 1 and run.stage_task_counts.max(initial=0) <= run.capacity.peak_slots / 2:
        # No stage could use the cluster. Unless there is much data to split, it is the cluster that is too large.
        narrow &= (stages.max(run.task_read_bytes) >= _MUCH_BYTES) | (
            stages.max(run.task_read_records) >= _MANY_RECORDS
        )
    setup_ms = np.where(run.task_is_cold, _COLD_SETUP_MS, _SETUP_MS)
    splittable_ms = stages.max((run.tasks["run_ms"] - setup_ms) * run.task_is_eligible)
    weights = sample_weights(splittable_ms * narrow)
    narrow &= weights > 0
    for row in np.flatnonzero(narrow).tolist():
        narrow[row] = not _runs_only_some_partitions(run, row)
    idle_share = 1 - np.maximum(run.stage_task_counts, running) / run.stage_slots
    saving_ms = run.stage_share_ms(np.minimum(splittable_ms, run.stage_span_ms) * idle_share * narrow)

    def explain(row: int, settings: EffectiveSettings) -> Explanation:
        stage, partitions = run.stage(row), 2 * round(run.stage_slots[row])
        source = StageInput(run, row, settings)
        return Explanation(
            f"Stage {stage.id} has too few tasks for the cluster",
            f"It ran {counted(run.stage_task_counts[row], 'task')} for {duration(run.stage_span_ms[row])}, "
            f"with {counted(run.stage_slots[row], 'slot')} to run tasks in.",
            source.more_tasks(partitions),
            plan_node=source.unpartitioned_window.id if source.unpartitioned_window else None,
        )

    return RuleResult(stage_findings(run, FindingKind.LOW_PARALLELISM, saving_ms, explain, weights))


def _runs_only_some_partitions(run: RunColumns, row: int) -> bool:
    """Return whether Spark chose to run few tasks, as it does for the first rows or for lost output."""
    stage = run.stage(row)
    last = max(run.app.lineage(stage.id), key=lambda rdd: rdd.id, default=None)
    return last is not None and last.partitions > stage.num_tasks
