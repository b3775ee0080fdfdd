"""Joins that shuffle a large side although the other is small, and joins that broadcast a side that is not small."""

from collections.abc import Iterator

from uimeta.insight.diagnosis.operator_costs import measured_costs
from uimeta.insight.diagnosis.plan_faults import NS_PER_MS, PlanFault, fault_findings, quote, rows_from, sources_of
from uimeta.insight.diagnosis.queries import SampledQuery
from uimeta.insight.diagnosis.reporting import Explanation
from uimeta.insight.diagnosis.result import FindingKind
from uimeta.insight.diagnosis.rules import RuleContext, RuleResult
from uimeta.insight.diagnosis.run import RunColumns
from uimeta.text import counted, duration, size
from uimeta.views.plans import Join, JoinStrategy, MetricMeaning, OperatorRole, PlanOperator, downstream, upstream
from uimeta.views.settings import GIB, MIB, EffectiveSettings

# Spark can broadcast these inputs, but never the side whose unmatched rows a join must keep or test.
_BROADCASTABLE_SIDES = {
    "Inner": (0, 1),
    "Cross": (0, 1),
    "RightOuter": (0,),
    **dict.fromkeys(("LeftOuter", "LeftSemi", "LeftAnti", "LeftSingle", "ExistenceJoin"), (1,)),
}
# A side is small up to this size in memory, and this share of the driver's and of an executor's heap.
_MAX_SMALL_BYTES = 200 * MIB
_MAX_HEAP_SHARE = 0.05
_MIN_SIZE_RATIO = 10
_MIN_LARGE_ROWS = 1_000_000
# A task takes these times to write a row to a shuffle or to read it back, for each of its bytes, and to sort it.
_SHUFFLE_ROW_NS, _SHUFFLE_BYTE_NS, _SORT_ROW_NS = 120, 1, 250
# A task takes the first time to send a row to the driver, which takes the second to put it into a hash table.
_COLLECT_ROW_NS, _BROADCAST_ROW_NS = 100, 300
# Spark gives even an empty broadcast tens of megabytes, so below this size only its rows show that it is large.
_SURELY_LARGE_BYTES = GIB
_BETWEEN_EXCHANGE_AND_JOIN = (OperatorRole.WRAPPER, OperatorRole.SORT)


def missed_broadcasts(context: RuleContext) -> RuleResult:
    faults = (_missed(context.run, *found) for found in _equality_joins(context.queries))
    return fault_findings(context, FindingKind.MISSED_BROADCAST, filter(None, faults))


def oversized_broadcasts(context: RuleContext) -> RuleResult:
    faults = (_oversized(context.run, *found) for found in _equality_joins(context.queries))
    return fault_findings(context, FindingKind.OVERSIZED_BROADCAST, filter(None, faults))


def _equality_joins(queries: list[SampledQuery]) -> Iterator[tuple[SampledQuery, PlanOperator, Join]]:
    for query in queries:
        for operator in query.plan:
            if (join := operator.join) and join.left_keys and len(operator.inputs) >= 2 and operator.stage_ids:
                yield query, operator, join


def _missed(run: RunColumns, query: SampledQuery, operator: PlanOperator, join: Join) -> PlanFault | None:
    # Adaptive execution may turn to a broadcast only after it has shuffled both sides.
    came_late = join.strategy is JoinStrategy.BROADCAST_HASH
    exchanges = [_exchange_before(query.plan, query.plan[side]) for side in operator.inputs[:2]]
    if not (join.shuffles_both_sides or came_late) or not (exchanges[0] and exchanges[1]):
        return None
    small_side = int(_data_bytes(exchanges[1]) <= _data_bytes(exchanges[0]))
    small, large = exchanges[small_side], exchanges[1 - small_side]
    assert small and large
    writers = run.rows_of([stage_id for stage_id in large.stage_ids if stage_id not in operator.stage_ids])
    readers = run.rows_of(operator.stage_ids)
    if (
        small_side not in _BROADCASTABLE_SIDES.get(join.type, ())
        or (large.rows or 0) < _MIN_LARGE_ROWS
        or not 0 < _MIN_SIZE_RATIO * _data_bytes(small) <= _data_bytes(large)
        or not (writers and readers)
        or _is_needed_anyway(query.plan, large, operator)
    ):
        return None
    settings = EffectiveSettings.of(run.app, run.stage(readers[0]))
    if _data_bytes(small) > _small_bytes(settings):
        return None

    rows, name = large.rows or 0, sources_of(query.plan, small)
    half_ms = (rows * _SHUFFLE_ROW_NS + _data_bytes(large) * _SHUFFLE_BYTE_NS) / NS_PER_MS
    sort_ms = rows * _SORT_ROW_NS / NS_PER_MS * (join.strategy is JoinStrategy.SORT_MERGE)
    writer, reader = run.stage(writers[0]).metrics, run.stage(readers[0]).metrics
    estimates_ms = {
        readers[0]: half_ms + sort_ms + reader.fetch_wait_ms,
        writers[0]: half_ms + writer.shuffle_write_ns / NS_PER_MS,
    }
    own = list(upstream(query.plan, operator, lambda step: step.role is OperatorRole.EXCHANGE and bool(step.keys)))
    removed_ms = measured_costs(run, query.plan, own, estimates_ms)
    evidence = (
        f"The join on {_keys(join)} shuffled {rows:,} rows ({size(large.total(MetricMeaning.SHUFFLE_BYTES))}) from "
        f"{sources_of(query.plan, large)}. Its other side, from {name}, is {counted(small.rows or 0, 'row')} and "
        f"{size(_data_bytes(small))} in memory."
    )
    if came_late:
        evidence += " Adaptive execution broadcast that side, but only after both had been shuffled."
    change = f"Broadcast the side from {name}, with broadcast() or a BROADCAST hint."
    explanation = Explanation(
        "A join shuffles a large side to meet a small one", evidence, change, plan_node=operator.id
    )
    return PlanFault(query, explanation, f"{name} {_keys(join)}", removed_ms, -_build_ms(small.rows))


def _oversized(run: RunColumns, query: SampledQuery, operator: PlanOperator, join: Join) -> PlanFault | None:
    if join.strategy is not JoinStrategy.BROADCAST_HASH or join.build_side is None:
        return None
    plan, other_side = query.plan, 1 - join.build_side
    broadcast, other = plan[operator.inputs[join.build_side]], plan[operator.inputs[other_side]]
    rows, other_rows = rows_from(plan, broadcast) or 0, rows_from(plan, other)
    stage_rows = run.rows_of(operator.stage_ids)
    if broadcast.role is not OperatorRole.BROADCAST or other_rows is None or not stage_rows:
        return None
    if _data_bytes(broadcast) < _SURELY_LARGE_BYTES and rows < max(_MIN_LARGE_ROWS, other_rows):
        return None
    # The time to collect is left out here, since it includes computing the rows, which any join needs.
    steps = (broadcast.metric(meaning) for meaning in (MetricMeaning.BUILD_TIME, MetricMeaning.BROADCAST_TIME))
    driver_ms = sum(step.ms or 0 for step in steps if step)
    name, other_name = sources_of(plan, broadcast), sources_of(plan, other)
    can_swap = other_side in _BROADCASTABLE_SIDES.get(join.type, ()) and other_rows < _MIN_LARGE_ROWS
    # Where the other side has stages of its own, those run while the broadcast's rows are collected.
    is_hidden = any(step.role is OperatorRole.EXCHANGE for step in upstream(plan, other))
    collectors = [] if is_hidden else run.rows_of(_collecting_stages(plan, broadcast))[-1:]
    removed_ms = measured_costs(run, plan, [broadcast], dict.fromkeys(collectors, rows * _COLLECT_ROW_NS / NS_PER_MS))
    removed_ms[joiner := stage_rows[0]] = 0
    if can_swap and _MIN_SIZE_RATIO * other_rows <= rows:
        instead_ms, change = _build_ms(other_rows), f"Broadcast the other side, from {other_name}, instead."
        # The join ran in the small side's few tasks, and would run in those of the large side.
        tasks = min(run.stage_slots[joiner], run.stage_task_counts[collectors].max(initial=1))
        removed_ms[joiner] = run.stage_task_ms[joiner] * max(1 - run.stage_task_counts[joiner] / tasks, 0)
    else:
        row_ns = 2 * _SHUFFLE_ROW_NS + _SORT_ROW_NS
        instead_ms = (rows + other_rows) * row_ns / NS_PER_MS / run.stage_slots[joiner]
        change = f"Remove the broadcast hint from the side from {name} or, if it has none, give it a MERGE hint."
    # The driver builds a broadcast while stages that do not need it go on, and those hide its time.
    saved_ms = min(driver_ms, _time_without_stages_ms(run, query)) - instead_ms
    if saved_ms <= 0:
        return None
    evidence = (
        f"For the join on {_keys(join)}, the driver took {duration(driver_ms)} to build and send "
        f"{size(_data_bytes(broadcast))} from {rows:,} rows of {name}. The other side has {counted(other_rows, 'row')}."
    )
    explanation = Explanation("A join broadcasts a large side", evidence, change, plan_node=broadcast.id)
    return PlanFault(query, explanation, f"{name} {_keys(join)}", removed_ms, saved_ms)


def _collecting_stages(plan: list[PlanOperator], broadcast: PlanOperator) -> list[int]:
    """Return the stages that sent a broadcast's rows to the driver."""
    return next((step.stage_ids for step in upstream(plan, broadcast) if step.stage_ids), [])


def _exchange_before(plan: list[PlanOperator], side: PlanOperator) -> PlanOperator | None:
    """Return the shuffle that was made for one side of a join, or None if that side came without one."""
    passed = (*_BETWEEN_EXCHANGE_AND_JOIN, OperatorRole.BROADCAST)
    # Photon draws a shuffle as a source and a sink, and only the sink has the keys.
    for step in upstream(plan, side, lambda step: step.role not in (*passed, OperatorRole.EXCHANGE)):
        if step.role is OperatorRole.EXCHANGE and step.keys:
            return step if step.is_sparks_own_shuffle else None
    return None


def _is_needed_anyway(plan: list[PlanOperator], exchange: PlanOperator, join: PlanOperator) -> bool:
    """Return whether another operator relies on the shuffle, so that a broadcast would only move it."""
    if len(exchange.consumers) > 1:
        return True
    for step in downstream(plan, join):
        if step.role is OperatorRole.EXCHANGE:
            break
        if step.role is OperatorRole.WINDOW or (step.join and step.join.shuffles_both_sides):
            return True
        # An aggregate that ends in the join's stage needs its partitioning. One with few groups would shuffle little.
        is_final = step.role is OperatorRole.AGGREGATE and step.keys and "partial_" not in step.text
        if is_final and _MIN_SIZE_RATIO * (step.rows or 0) > (join.rows or 0):
            return True
    return False


def _time_without_stages_ms(run: RunColumns, query: SampledQuery) -> float:
    execution, active = run.work_index.execution(query.id), run.active_stages
    ends_ms = (active.times_ms + active.lengths_ms).clip(max=execution.completion_ms or 0)
    busy_ms = (ends_ms - active.times_ms.clip(min=execution.submission_ms)).clip(0) @ (active.levels > 0)
    return run.app.execution_ms(execution) - float(busy_ms)


def _small_bytes(settings: EffectiveSettings) -> float:
    heap_bytes = min(settings.heap_bytes, settings.size_bytes("spark.driver.memory"))
    return min(_MAX_SMALL_BYTES, _MAX_HEAP_SHARE * heap_bytes)


def _build_ms(rows: int | None) -> float:
    return (rows or 0) * _BROADCAST_ROW_NS / NS_PER_MS


def _data_bytes(exchange: PlanOperator) -> int:
    return exchange.total(MetricMeaning.DATA_BYTES) or 0


def _keys(join: Join) -> str:
    pairs = zip(join.left_keys, join.right_keys, strict=False)
    return quote(", ".join(left if left == right else f"{left} = {right}" for left, right in pairs))
