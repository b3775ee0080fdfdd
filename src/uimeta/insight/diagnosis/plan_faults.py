"""What the rules that read plans share: they name an operator, and the task time that a fix would remove."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from uimeta.insight.diagnosis.queries import SampledQuery
from uimeta.insight.diagnosis.reporting import Explanation, removed_shares, stage_findings
from uimeta.insight.diagnosis.result import FindingKind
from uimeta.insight.diagnosis.rules import RuleContext, RuleResult
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.text import shorten
from uimeta.views.plans import OperatorRole, PlanOperator, upstream

NS_PER_MS = 1_000_000
# From this share of a stage's time, whatever else is wrong with the stage counts as a symptom.
_EXPLAINING_SHARE = 0.25
_MAX_QUOTED_CHARS = 160
_SOURCES = (OperatorRole.SCAN, OperatorRole.CACHE_SCAN)


@dataclass(frozen=True)
class PlanFault:
    """A fault of one operator of one query."""

    query: SampledQuery
    explanation: Explanation
    # Faults with the same subject, such as one UDF in many queries, share a finding.
    subject: str
    # A fix would remove this task time from the stage in each row.
    removed_ms: Mapping[int, float]
    # A fix would remove this time from the driver. It is counted with the first of those stages.
    driver_ms: float = 0


def fault_findings(context: RuleContext, kind: FindingKind, faults: Iterable[PlanFault]) -> RuleResult:
    """Return the findings for the faults that save enough. A stage shrinks with the task time that it loses."""
    run = context.run
    removed_ms, driver_ms, weights = np.zeros(len(run.stages)), np.zeros(len(run.stages)), np.ones(len(run.stages))
    largest: dict[int, PlanFault] = {}
    for fault in sorted(faults, key=lambda fault: fault.driver_ms + sum(fault.removed_ms.values())):
        rows = [row for row in fault.removed_ms if not context.explained_stages[row]]
        driver_ms[rows[:1]] += fault.driver_ms
        for row in rows:
            removed_ms[row] += fault.removed_ms[row]
            largest[row], weights[row] = fault, fault.query.weight
    if not largest:
        return RuleResult()
    shares = removed_shares(run, removed_ms)
    saving_ms = run.stage_share_ms(run.stage_span_ms * shares) + driver_ms
    subjects = {row: fault.subject for row, fault in largest.items()}
    findings = stage_findings(run, kind, saving_ms, lambda row, _: largest[row].explanation, weights, subjects)
    return RuleResult(findings, (shares >= _EXPLAINING_SHARE) & bool(findings))


def spread(run: RunColumns, operator: PlanOperator, task_ms: float) -> dict[int, float]:
    """Return task time divided equally among the rows of the complete stages that ran an operator."""
    rows = run.rows_of(operator.stage_ids)
    return dict.fromkeys(rows, task_ms / max(len(operator.stage_ids), 1))


def rows_from(plan: list[PlanOperator], operator: PlanOperator) -> int | None:
    """Return an operator's rows. One that counts none is taken to pass on those of its input."""
    steps = upstream(plan, operator, lambda step: len(step.inputs) != 1)
    return next((step.rows for step in steps if step.rows is not None), None)


def sources_of(plan: list[PlanOperator], operator: PlanOperator) -> str:
    """Return words for where an operator's rows come from, such as "db.orders and 2 other sources"."""
    steps = upstream(plan, operator, lambda step: step.role in (*_SOURCES, OperatorRole.SUBQUERY))
    names = list(dict.fromkeys(source_name(step) for step in steps if step.role in _SOURCES)) or [operator.name]
    return " and ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} other sources"


def source_name(scan: PlanOperator) -> str:
    if scan.role is OperatorRole.CACHE_SCAN:
        return "cached data"
    if not (relation := scan.relation) or not relation.name:
        return quote(scan.text if scan.name == "Range" else scan.name.removeprefix("Scan "))
    others = "" if relation.table or relation.path_count == 1 else f" (the first of {relation.path_count:,} paths)"
    return quote(relation.name) + others


def quote(text: str) -> str:
    """Return a name or an expression from a plan, short enough for a sentence."""
    return shorten(" ".join(text.split()), _MAX_QUOTED_CHARS)
