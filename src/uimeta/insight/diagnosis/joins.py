"""Joins that give far more rows than they take, and joins that try every pair of rows to find a few."""

import re
from operator import itemgetter

import numpy as np

from uimeta.insight.diagnosis.operator_costs import measured_costs
from uimeta.insight.diagnosis.plan_faults import (
    NS_PER_MS,
    PlanFault,
    fault_findings,
    quote,
    rows_from,
    sources_of,
    spread,
)
from uimeta.insight.diagnosis.queries import SampledQuery
from uimeta.insight.diagnosis.reporting import Explanation, stage_findings
from uimeta.insight.diagnosis.result import FindingKind
from uimeta.insight.diagnosis.rules import RuleContext, RuleResult
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.views.plans import JoinStrategy, OperatorRole, PlanOperator, upstream
from uimeta.views.settings import EffectiveSettings

_MIN_GROWTH = 10
_MIN_ROWS = 500_000
_MIN_PAIRS = 10_000_000
# Against a few rows, trying them all is as quick as looking one up.
_MIN_SMALLER_SIDE = 50
_MIN_PAIRS_FOR_EACH_MATCH = 20
# A task takes this long to test one pair. A Cartesian product does it without generated code.
_PAIR_NS = {JoinStrategy.NESTED_LOOP: 10, JoinStrategy.CARTESIAN: 50}


def nested_loop_joins(context: RuleContext) -> RuleResult:
    faults = (_nested_loop(context.run, query, operator) for query in context.queries for operator in query.plan)
    return fault_findings(context, FindingKind.NESTED_LOOP_JOIN, filter(None, faults))


def _nested_loop(run: RunColumns, query: SampledQuery, operator: PlanOperator) -> PlanFault | None:
    if not (join := operator.join) or not join.tries_every_pair or not join.condition or operator.rows is None:
        return None
    sides = _sides(run, query.plan, operator)
    if len(sides) != 2 or min(sides) < _MIN_SMALLER_SIDE:
        return None
    pairs = sides[0] * sides[1]
    if pairs < max(_MIN_PAIRS, _MIN_PAIRS_FOR_EACH_MATCH * operator.rows):
        return None
    left, right = (sources_of(query.plan, query.plan[side]) for side in operator.inputs[:2])
    if re.search(r" OR isnull\(", join.condition) and join.type == "LeftAnti":
        change = (
            "NOT IN has to allow for nulls. Use NOT EXISTS or a left anti join on the same columns instead, which "
            "gives the same rows if those columns hold no nulls."
        )
    elif re.search(r" = .* OR .* = ", join.condition):
        change = "Join on each equality of the OR by itself, and take the union of the results without duplicates."
    else:
        change = (
            "Add an equality to its condition. For a range, give both sides a bucket of the value, with a row for each "
            "bucket that a range touches, and join on the bucket too."
        )
    explanation = Explanation(
        f"A join has up to {pairs:,} pairs of rows to try, and gives {operator.rows:,}",
        f"{operator.name} has no equality to join on, only {quote(join.condition)}. Its sides are {sides[0]:,} rows "
        f"from {left} and {sides[1]:,} from {right}.",
        change,
        plan_node=operator.id,
    )
    estimates_ms = spread(run, operator, pairs * _PAIR_NS[join.strategy] / NS_PER_MS)
    return PlanFault(query, explanation, join.condition, measured_costs(run, query.plan, [operator], estimates_ms))


def exploding_joins(context: RuleContext) -> RuleResult:
    run = context.run
    worst: dict[int, tuple[float, PlanOperator, list[int]]] = {}
    plans: dict[PlanOperator, list[PlanOperator]] = {}
    weights = np.ones(len(run.stages))
    for _, query, weight in context.queries:
        for join in query:
            if (join.rows or 0) < _MIN_ROWS or not join.join:
                continue
            sides = _sides(run, query, join)
            growth = (join.rows or 0) / max(sum(sides), 1)
            if len(sides) == 2 and growth >= _MIN_GROWTH:
                for row in run.rows_of(join.stage_ids):
                    worst[row] = max(worst.get(row, (0, join, sides)), (growth, join, sides), key=itemgetter(0))
                    weights[row], plans[join] = weight, query
    shares = np.zeros(len(run.stages))
    worst = {row: found for row, found in worst.items() if not context.explained_stages[row]}
    if not worst:
        return RuleResult()
    for row, (growth, _, _) in worst.items():
        shares[row] = 1 - 1 / growth

    # A stage that reads the surplus rows from a shuffle is slow for the same reason.
    written, read = run.stages["shuffle_write_records"], run.stages["shuffle_read_records"]
    execution_ids = run.stage_execution_ids
    for writer, found in list(worst.items()):
        if written[writer] >= (found[1].rows or 0) / 2:
            within = execution_ids == execution_ids[writer]
            for row in np.flatnonzero(
                (read == written[writer]) & within & run.stage_is_complete & (shares == 0)
            ).tolist():
                shares[row], weights[row], worst[row] = shares[writer], weights[writer], found

    def explain(row: int, settings: EffectiveSettings) -> Explanation:
        growth, join, (left, right) = worst[row]
        crosses = join.join and join.join.tries_every_pair
        left_name, right_name = (sources_of(plans[join], plans[join][side]) for side in join.inputs[:2])
        return Explanation(
            f"A join multiplies its rows by {growth:,.0f}",
            f"{join.name} ({join.summary[:120]}) turned {left:,} rows from {left_name} and {right:,} from "
            f"{right_name} into {join.rows:,}.",
            "It has no equality to join on, so each row meets much of the other side. Check for a missing condition, "
            "or aggregate one side first."
            if crosses
            else "Its keys repeat on both sides. Check for a missing column in the condition, "
            "or deduplicate or aggregate one side on the keys first.",
            plan_node=join.id,
        )

    origins = {row: join.summary for row, (_, join, _) in worst.items()}
    saving_ms = run.stage_share_ms(run.stage_span_ms * shares)
    return RuleResult(stage_findings(run, FindingKind.EXPLODING_JOIN, saving_ms, explain, weights, origins), shares > 0)


def _sides(run: RunColumns, plan: list[PlanOperator], operator: PlanOperator) -> list[int]:
    """Return the rows of a join's two sides, or fewer numbers if they are not known."""
    inputs = [plan[side] for side in operator.inputs if plan[side].role is not OperatorRole.SUBQUERY]
    sides = [rows for side in inputs if (rows := rows_from(plan, side)) is not None]
    if len(sides) != 2 or not operator.join or operator.join.strategy is not JoinStrategy.CARTESIAN:
        return sides
    # A Cartesian product computes each side once for each partition of the other, and Spark counts every time.
    lineage = {rdd.id: rdd for stage_id in operator.stage_ids[:1] for rdd in run.app.lineage(stage_id)}
    products = [rdd for rdd in lineage.values() if "Cartesian" in rdd.name]
    parents = [lineage.get(parent_id) for rdd in products for parent_id in rdd.parent_ids]
    if len(parents) != 2:
        return []
    for position, (side, other) in enumerate(zip(inputs, reversed(parents), strict=True)):
        if other and not _is_counted_once(plan, side):
            sides[position] //= max(other.partitions, 1)
    return sides


def _is_counted_once(plan: list[PlanOperator], side: PlanOperator) -> bool:
    """Return whether a side's rows are those that were written to a shuffle, and not those that were read back."""
    rows = rows_from(plan, side)
    steps = upstream(plan, side, lambda step: step.rows not in (None, rows))
    return any(step.role is OperatorRole.EXCHANGE and step.rows == rows for step in steps)
