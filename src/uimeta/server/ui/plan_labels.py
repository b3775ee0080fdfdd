"""What the pages say about a plan's operators beyond the log: a broadcast's stage, and short labels."""

import re
from dataclasses import replace
from itertools import islice

from uimeta.views.application import Application
from uimeta.views.plans import OperatorRole, PlanOperator, downstream, operators, upstream

_MAX_LABEL_CHARS = 400
_MAX_STEPS_UPSTREAM = 30
_MARKS = re.compile(r"[()]| AND | && ")
_NULL_TEST = re.compile(r"\w*isnotnull\(")


def shown_operators(app: Application, execution_id: int) -> list[PlanOperator]:
    """Return a query's operators. A broadcast runs in the driver, so it gets the stages that computed its rows."""
    plan = operators(app, execution_id)

    def with_stages(broadcast: PlanOperator) -> PlanOperator:
        nearest = (step.stage_ids for step in _nearby_inputs(plan, broadcast) if step.stage_ids)
        return replace(broadcast, stage_ids=next(nearest, []))

    return [with_stages(step) if step.role is OperatorRole.BROADCAST else step for step in plan]


def operator_label(plan: list[PlanOperator], operator: PlanOperator) -> str:
    """Return the few words that tell an operator from others of its kind."""
    if operator.role is OperatorRole.BROADCAST:
        return _broadcast_label(plan, operator)
    if operator.role is OperatorRole.FILTER and "isnotnull(" in (condition := operator.condition or ""):
        # Spark puts a test for null before the user's condition, for each column in it.
        telling = [part for part in _conjuncts(condition) if not _NULL_TEST.match(part)]
        return " AND ".join(telling)[:_MAX_LABEL_CHARS] or operator.summary
    return operator.summary


def _nearby_inputs(plan: list[PlanOperator], operator: PlanOperator) -> list[PlanOperator]:
    return list(islice(upstream(plan, operator), 1, _MAX_STEPS_UPSTREAM))


def _broadcast_label(plan: list[PlanOperator], broadcast: PlanOperator) -> str:
    """Return the tables that a broadcast's rows come from, and the keys by which a join looks them up."""
    scans = [step for step in _nearby_inputs(plan, broadcast) if step.role is OperatorRole.SCAN]
    names = [(scan.relation and scan.relation.name.rpartition("/")[2]) or scan.name for scan in scans]
    steps = downstream(plan, broadcast, past_forks=True)
    join = next((step.join for step in steps if step.role is not OperatorRole.WRAPPER), None)
    keys = (join.left_keys if join.build_side == 0 else join.right_keys) if join else ()
    parts = (", ".join(dict.fromkeys(names)), keys and f"by {', '.join(keys)}")
    return " ".join(part for part in parts if part)[:_MAX_LABEL_CHARS] or broadcast.summary


def _conjuncts(condition: str) -> list[str]:
    """Return a, b and c for `((a AND b) AND c)`, which is how Spark writes a conjunction."""
    opened: list[int] = []
    ends: dict[int, int] = {}
    joints: dict[int, re.Match[str]] = {}
    for mark in _MARKS.finditer(condition):
        if mark[0] == "(":
            opened.append(mark.start())
        elif opened and mark[0] == ")":
            ends[opened.pop()] = mark.end()
        elif opened:
            joints[opened[-1]] = mark
    parts, spans = [], [(0, ends.get(0, len(condition)))]
    while spans:
        start, end = spans.pop()
        if ends.get(start) == end and (joint := joints.get(start)):
            spans += [(joint.end(), end - 1), (start + 1, joint.start())]
        else:
            parts.append(condition[start:end])
    return parts
