"""Stages that wait for a few tasks: skew where those tasks had more data, and stragglers where they did not."""

import numpy as np

from uimeta.columns import Ints, Mask
from uimeta.insight.changes import Remedy, propose, turned_on
from uimeta.insight.diagnosis.memory import spill_ms
from uimeta.insight.diagnosis.reporting import Explanation, shown_median, stage_findings
from uimeta.insight.diagnosis.result import FindingKind
from uimeta.insight.diagnosis.rules import RuleContext, RuleResult
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.insight.diagnosis.skew_remedies import skew_remedy
from uimeta.insight.diagnosis.stage_input import StageInput
from uimeta.text import counted, duration, size
from uimeta.views.settings import EffectiveSettings

_MIN_READ_RATIO = 1.5
# A task must take this much longer than expected.
_MIN_SKEW_MS = 500
_MIN_STRAGGLING_MS = 2000


def skew(context: RuleContext) -> RuleResult:
    run, baseline = context.run, context.baseline
    if not baseline.has_outliers(_MIN_SKEW_MS):
        return RuleResult()
    stages = run.by_stage
    slow = (baseline.work_ms >= 2 * baseline.median_ms) & baseline.slower(1.5, _MIN_SKEW_MS)
    skewed = baseline.has_large_input & slow & ~context.explained_stages[stages.ids]
    # The work remains and is spread over all slots, without the spilling and collecting that its size brought.
    work_ms = (
        run.task_ms * run.task_is_eligible - (spill_ms(run) + run.tasks["gc_ms"]).clip(0, run.task_ms / 2) * skewed
    )
    others_ms = stages.max(run.task_ms * (run.task_is_eligible & ~skewed))
    even_ms = np.maximum(stages.sum(work_ms) / run.stage_slots, others_ms)
    excess_ms = stages.max(run.task_ms * skewed) - others_ms
    saving_ms = run.stage_share_ms(np.maximum(np.minimum(run.stage_span_ms - even_ms, excess_ms), 0))

    def explain(row: int, settings: EffectiveSettings) -> Explanation:
        task = _slowest(run, row, skewed)
        name = max(baseline.ratios, key=lambda name: baseline.ratios[name][task])
        own = int(baseline.measures[name][task])
        peers, bound, (typical_ms, typical) = _typical(run, row, task, run.task_ms, baseline.measures[name])
        unit, verb = name.split()
        amounts = (size(own), size(typical)) if unit == "bytes" else (f"{own:,} records", f"{typical:,}")
        few = counted((skewed & run.tasks_of(row)).sum(), "task")
        reads_more = max(baseline.ratios[name][task] for name in ("records read", "bytes read")) >= _MIN_READ_RATIO
        remedy, operator = skew_remedy(StageInput(run, row, settings), task, reads_more)
        return Explanation(
            f"Stage {run.stage_ids[row]} waits for {few} with far more {'data' if reads_more else 'output'}",
            f"Task {run.tasks['task_id'][task]} took {duration(run.task_ms[task])} and "
            f"{'read' if verb == 'read' else 'wrote'} {amounts[0]}; "
            f"for {peers} that was {bound}{duration(typical_ms)} and {amounts[1]}.",
            remedy,
            plan_node=operator.id if operator else None,
            task_filters=(f"ID={run.tasks['task_id'][task]}",),
        )

    findings = stage_findings(run, FindingKind.SKEW, saving_ms, explain)
    return RuleResult(findings, (saving_ms > run.stage_span_ms / 10) & bool(findings))


def stragglers(context: RuleContext) -> RuleResult:
    run, baseline = context.run, context.baseline
    if not baseline.has_outliers(_MIN_STRAGGLING_MS):
        return RuleResult()
    explained = context.explained_tasks | context.explained_stages[run.by_stage.ids]
    slow = run.task_is_eligible & baseline.slower(3, _MIN_STRAGGLING_MS) & ~baseline.has_large_input & ~explained
    saving_ms = run.stage_saving_ms(np.where(slow, baseline.work_ms - baseline.expected_ms, 0))

    def explain(row: int, settings: EffectiveSettings) -> Explanation:
        task, tasks = _slowest(run, row, slow), run.tasks
        labels = tasks.table.labels
        host = labels["host"][tasks["host"][task]]
        measured = any(values[task] for values in baseline.measures.values())
        peers, bound, (typical_ms,) = _typical(run, row, task, run.task_ms)
        evidence = (
            f"Task {tasks['task_id'][task]} took {duration(run.task_ms[task])} on executor "
            f"{labels['executor_id'][tasks['executor_id'][task]]} ({host}); "
            f"{peers} took {bound}{duration(typical_ms)}. "
            + ("Its amount of data does not explain that." if measured else "Spark measured no data for it.")
        )
        change = "Look for a costly record, or a call to another system that lacks a timeout."
        if tasks["fetch_wait_ms"][task] > run.task_ms[task] / 2:
            evidence += f" It waited {duration(tasks['fetch_wait_ms'][task])} for shuffle blocks."
            change = "Check the network, and the executors or shuffle services that it read from."
        remedy = Remedy(change).then(speculation(run, settings))
        title = f"Stage {run.stage_ids[row]} waits for {counted((slow & run.tasks_of(row)).sum(), 'slow task')}"
        return Explanation(title, evidence, remedy, host=host, task_filters=(f"ID={tasks['task_id'][task]}",))

    return RuleResult(stage_findings(run, FindingKind.STRAGGLER, saving_ms, explain))


def speculation(run: RunColumns, settings: EffectiveSettings) -> Remedy | None:
    """Return the remedy that lets Spark start a second copy of a slow task. It does so only on another host."""
    if len(np.unique(run.tasks["host"])) < 2:
        return None
    safe = "its tasks can safely run twice"
    return propose(settings, turned_on("spark.speculation"), lead=f"If {safe}, set ", precondition=safe)


def _slowest(run: RunColumns, row: int, among: Mask) -> int:
    return int(np.argmax(run.task_ms * (among & run.tasks_of(row))))


def _typical(run: RunColumns, row: int, task: int, *columns: Ints) -> tuple[str, str, list[int]]:
    """Return the words for the tasks that an outlier is compared with, those before their values, and the values."""
    tasks = np.flatnonzero(run.tasks_of(row))
    if len(tasks) == 2:
        return "the stage's other task", "", [int(values[tasks[tasks != task][0]]) for values in columns]
    medians = [shown_median(run, row, values) for values in columns]
    lower = [int(np.quantile(values[tasks], 0.5, method="lower")) for values in columns]
    # Where half of the tasks are outliers, the page's median is one of them.
    if any(median > 2 * value for median, value in zip(medians, lower, strict=True)):
        return f"half of the stage's {counted(len(tasks), 'task')}", "at most ", lower
    return f"the median of the stage's {counted(len(tasks), 'task')}", "", medians
