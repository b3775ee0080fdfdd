"""Work that had to be done again."""

import numpy as np

from uimeta.insight.diagnosis.errors import LATE_NEWS_MS, lost_executors
from uimeta.insight.diagnosis.groups import Groups
from uimeta.insight.diagnosis.remedies import error_remedy
from uimeta.insight.diagnosis.reporting import Explanation, floor_ms, quoted, stage_finding
from uimeta.insight.diagnosis.result import FindingKind
from uimeta.insight.diagnosis.rules import RuleContext, RuleResult
from uimeta.text import counted, duration
from uimeta.views.settings import EffectiveSettings

# Failures in this share of all tasks endanger a run even where they cost no time.
_ALARMING_FAILURES = 0.05


def retries(context: RuleContext) -> RuleResult:
    """Find tasks that ran more than once. A stage that never completed is left out, as it is a failure, not a delay."""
    run = context.run
    if run.tasks.all_succeeded and not run.stage_attempt_ids.any():
        return RuleResult()
    tasks, rows, attempts = run.tasks, run.by_stage.ids, Groups.by(run.stage_ids)
    first_complete = attempts.min(run.stage_attempt_ids, run.stages["complete"] > 0)[attempts.ids]
    recovered, again = np.isfinite(first_complete), run.stage_attempt_ids > first_complete
    failed = tasks.where("status", "FAILED".__eq__) & recovered[rows] & ~context.explained_tasks
    recomputed = tasks.succeeded & again[rows]
    if not (wasted := failed | recomputed).any():
        return RuleResult()
    saving_ms = run.stage_saving_ms(np.where(wasted, run.task_ms, 0.0))

    def explain(row: int, settings: EffectiveSettings) -> Explanation:
        parts = {"failed and had to be repeated": failed.sum(), "recomputed lost output": recomputed.sum()}
        evidence = ", and ".join(f"{counted(count, 'task attempt')} {what}" for what, count in parts.items() if count)
        evidence += f", which wasted {duration(run.task_ms[wasted].sum())} of task time."
        thrown = failed & tasks.where("reason", "ExceptionFailure".__eq__)
        # A loss that came after the last of the wasted tasks had ended cannot have caused any of them.
        until_ms = run.task_finish_ms[wasted].max() + LATE_NEWS_MS
        losses = [
            (loss, executor) for loss, executor in lost_executors(run.app) if (executor.remove_ms or 0) <= until_ms
        ]
        error = reason = ""
        if losses and run.task_ms[thrown].sum() <= run.task_ms[wasted & ~thrown].sum():
            error, reason = losses[0][0], losses[0][1].remove_reason or ""
        elif failed.any():
            error = tasks.table.labels["error"][np.bincount(tasks["error"][failed], run.task_ms[failed] + 1).argmax()]
        change = error_remedy(f"{error} {reason}" if reason else error, settings) or (
            "Remove the cause of the error. If it is a passing one, retry the failing call inside the task, "
            "so that the rest of the task's work is kept."
            if error
            else "Look in the logs of the executors or shuffle services that held the lost output."
        )
        evidence += f" The costliest error was {quoted(error)}." if error else ""
        filters = ("Status=FAILED",) if failed[rows == row].any() else ()
        title = f"{counted(wasted.sum(), 'task attempt')} had to be repeated"
        return Explanation(title, evidence, change, task_filters=filters)

    if saving_ms.sum() >= floor_ms(run, FindingKind.RETRIES) or failed.sum() >= max(2, _ALARMING_FAILURES * len(tasks)):
        stage_rows = np.flatnonzero(run.by_stage.sum(wasted)).tolist()
        return RuleResult([stage_finding(run, FindingKind.RETRIES, stage_rows, saving_ms, explain)])
    return RuleResult()
