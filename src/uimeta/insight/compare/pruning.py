"""Finds scans that read more or less of their table because they were given other filters."""

from itertools import starmap
from typing import NamedTuple

from uimeta.insight.compare.names import normalised, without_dates_and_ids
from uimeta.text import counted, shorten
from uimeta.views.plans import MetricMeaning, OperatorRole, PlanOperator

# A smaller change in what a scan reads is left to the other reasons.
_MIN_RATIO = 1.5


class PruningChange(NamedTuple):
    """A scan whose filters have changed, and which reads another share of its table for it."""

    reads_more: bool
    evidence: str


def pruning_change(plan: list[PlanOperator], baseline: list[PlanOperator]) -> PruningChange | None:
    """Return the first such scan. Filters that differ only in their values ask for other data, and are no change."""
    # Most scans read about as much as before, and to parse their descriptions takes long.
    amounts = (pair for scans in zip(plan, baseline, strict=False) for pair in zip(*map(_read, scans), strict=True))
    if len(plan) == len(baseline) and not any(starmap(_differ, amounts)):
        return None
    counterparts = _scans(baseline)
    for key, scan in _scans(plan).items():
        if not (other := counterparts.get(key)) or not scan.relation:
            continue
        ours, theirs = _filters(scan), _filters(other)
        for noun, amount, other_amount in zip(("partition", "file", "row"), _read(scan), _read(other), strict=True):
            # A scan that reads more must have lost a filter, and one that reads less must have gained one.
            lacking, having = (ours, theirs) if amount > other_amount else (theirs, ours)
            if _differ(amount, other_amount) and (changed := [having[form] for form in having if form not in lacking]):
                verb = "lost" if amount > other_amount else "gained"
                evidence = (
                    f"The scan of {shorten(scan.relation.name, 120)} read {counted(amount, noun)} instead of "
                    f"{other_amount:,}, as it {verb} the filter {shorten(' and '.join(changed), 120)}."
                )
                return PruningChange(amount > other_amount, evidence)
    return None


def _differ(amount: int, other_amount: int) -> bool:
    return max(amount, other_amount) >= _MIN_RATIO * min(amount, other_amount) > 0


def _scans(plan: list[PlanOperator]) -> dict[tuple[str, int], PlanOperator]:
    """Return the scans by the name of what they read, without dates and ids, and by their turn among its scans."""
    found: dict[tuple[str, int], PlanOperator] = {}
    turns: dict[str, int] = {}
    for operator in plan:
        if operator.role is OperatorRole.SCAN and operator.relation and operator.relation.name:
            name = without_dates_and_ids(operator.relation.table or operator.summary)
            turns[name] = turns.get(name, 0) + 1
            found[name, turns[name]] = operator
    return found


def _filters(scan: PlanOperator) -> dict[str, str]:
    """Return the filters with which a scan can skip data, by their text without values."""
    filters = scan.relation.selective_filters if scan.relation else ()
    return {normalised(text): text for text in filters}


def _read(scan: PlanOperator) -> tuple[int, int, int]:
    return scan.total(MetricMeaning.PARTITIONS_READ) or 0, scan.total(MetricMeaning.FILES_READ) or 0, scan.rows or 0
