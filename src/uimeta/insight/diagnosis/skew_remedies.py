"""What helps against skew, which depends on where the stage's rows come from and on what it does with them."""

import numpy as np

from uimeta.insight.changes import Remedy, lowered, propose, turned_on
from uimeta.insight.diagnosis.plan_faults import quote
from uimeta.insight.diagnosis.stage_input import ADVISORY_SIZE, InputKind, StageInput
from uimeta.views.plans import JoinStrategy, MetricMeaning, OperatorRole, PlanOperator, downstream, upstream
from uimeta.views.settings import MIB

_SKEW_JOIN = "spark.sql.adaptive.skewJoin"
_THRESHOLD, _FACTOR = f"{_SKEW_JOIN}.skewedPartitionThresholdInBytes", f"{_SKEW_JOIN}.skewedPartitionFactor"
_PIECES = 4
_MIN_FACTOR = 2
# Each piece of a split side meets all of the other side, whose unmatched rows would then come out more than once.
_SPLITTABLE_SIDES = {
    "Inner": {0, 1},
    "Cross": {0, 1},
    "LeftOuter": {0},
    "LeftSemi": {0},
    "LeftAnti": {0},
    "RightOuter": {1},
}
_NEED_WHOLE_GROUPS = (OperatorRole.AGGREGATE, OperatorRole.PYTHON)
_SEPARATE = "Filter out or separate the hot keys (nulls and defaults are the usual ones)"
_SALT = f"{_SEPARATE}, or add a random salt to them."
_REPARTITION = "call repartition() right after reading"
_UNEVEN_INPUT = {
    InputKind.COLUMNAR_FILES: (
        "Its files are read by whole row groups, and a few tasks got most of the rows. Write them with more and "
        f"smaller row groups of like size, or {_REPARTITION}."
    ),
    InputKind.KAFKA: "Its Kafka partitions are uneven. Let the source divide them, with the option minPartitions.",
    InputKind.JDBC: "Its input is uneven. Choose an evenly spread partitionColumn, with bounds that fit its values.",
    InputKind.BUCKETS: "The buckets of its table are uneven. Bucket it by a column that is more evenly spread.",
    InputKind.CACHE: "The cached data is uneven. Call repartition() before you persist it.",
}


def skew_remedy(source: StageInput, task: int, reads_more: bool) -> tuple[Remedy, PlanOperator | None]:
    """Return the remedy for a stage that waits for the task in this row, and the operator that it is about."""
    shuffled_bytes = int(source.run.tasks["shuffle_read_bytes"][task])
    joins = [step for step in source.operators if step.join and step.join.shuffles_both_sides]
    if not reads_more:
        spread = "spread it with repartition() before the step that multiplies or selects rows"
        change = _SALT if joins else f"Use smaller partitions, or {spread}."
        return Remedy(f"Its input is even, but parts of it give far more rows. {change}"), next(iter(joins), None)
    if not shuffled_bytes and source.may_be_gzip:
        alike = "Store it in files of like size (a gzip file cannot be split)"
        return Remedy(f"Its input is uneven. {alike}, or {_REPARTITION}."), None
    if not shuffled_bytes:
        otherwise = f"Its input is uneven. Make its partitions alike in size, or {_REPARTITION}."
        return Remedy(_UNEVEN_INPUT.get(source.kind, otherwise)), None
    if source.is_shuffled_by_library:
        return Remedy("A library runs this stage. Filter out the hot keys of the data that you pass to it."), None
    if joins:
        return _for_join(source, task, joins), joins[0]
    if window := next((step for step in source.operators if step.role is OperatorRole.WINDOW), None):
        return Remedy("Partition the window by more columns, or filter out its hot keys first."), window
    if source.settings.is_sql:
        return _for_shuffle(source, shuffled_bytes), next(iter(source.exchanges), None)
    return Remedy(f"If it groups in order to aggregate, use reduceByKey or aggregateByKey. {_SALT}"), None


def _for_shuffle(source: StageInput, hot_bytes: int) -> Remedy:
    """Return the remedy for a query's stage that has no join and no window."""
    settings, exchange = source.settings, next(iter(source.exchanges), None)
    if not exchange or any(step.keys or step.calls for step in source.operators if step.role in _NEED_WHOLE_GROUPS):
        return Remedy(_SALT)
    if "rangepartitioning" in exchange.text:
        return Remedy("Rows that sort alike share a task. Add a column with many values to the end of the order.")
    if "REPARTITION" not in exchange.text or not exchange.keys:
        return Remedy(_SALT)
    lead = f"repartition() puts all rows with the same {quote(', '.join(exchange.keys))} into one task."
    # Spark splits only the partitions that exceed the advisory size.
    if settings.adapts and settings.version >= (3, 2) and hot_bytes > 2 * settings.size_bytes(ADVISORY_SIZE):
        return Remedy(f"{lead} Use the REBALANCE hint on the same columns instead, or add a column with more values.")
    return Remedy(f"{lead} Add a column with more values, or a random salt.")


def _for_join(source: StageInput, task: int, joins: list[PlanOperator]) -> Remedy:
    operator = joins[0]
    assert operator.join
    exchanges = [_exchange_before(source.plan, side) for side in operator.inputs[:2]] if source.plan else []
    hot = {side for side, exchange in enumerate(exchanges) if _may_be_hot(source, task, exchange)} or {0, 1}
    if not hot <= _SPLITTABLE_SIDES.get(operator.join.type, set()):
        return Remedy(f"{_SEPARATE}, and join them by themselves. Spark cannot split this join's large partitions.")
    by_hand = Remedy(f"Broadcast the smaller side of the join if it fits in memory. {_SALT}")
    found = [exchange for exchange in exchanges if exchange]
    # Spark splits a partition between the tasks that wrote it, and only where the join reads both shuffles directly.
    if len(joins) > 1 or len(found) < 2 or all(_has_one_writer(source, found[side]) for side in hot):
        return by_hand
    if operator.join.strategy is JoinStrategy.SHUFFLED_HASH and source.settings.version < (3, 2):
        return by_hand
    return _split(source, task, operator) or by_hand


def _split(source: StageInput, task: int, join: PlanOperator) -> Remedy | None:
    """Return the settings under which adaptive execution splits the task's partition, or None if there are none."""
    settings, read_bytes = source.settings, source.run.tasks["shuffle_read_bytes"]
    hot_bytes, piece_bytes = int(read_bytes[task]), int(read_bytes[task]) // _PIECES // MIB * MIB
    own_bytes = read_bytes[source.run.tasks_of(source.row)]
    median_bytes = float(np.median(own_bytes))
    # Spark takes the median of the partitions before it merges them into tasks.
    if (partitions := source.shuffle_partitions or 0) > len(own_bytes):
        median_bytes = min(median_bytes, float(own_bytes.sum() - hot_bytes) / (partitions - 1))
    times_median = hot_bytes / max(median_bytes, 1)
    if not piece_bytes or times_median < 1.25 * _MIN_FACTOR:
        return None
    targets = [turned_on("spark.sql.adaptive.enabled"), turned_on(f"{_SKEW_JOIN}.enabled")]
    # The task's bytes are those of both sides, and Spark tests each side by itself.
    targets += [
        lowered(key, piece_bytes) for key in (_THRESHOLD, ADVISORY_SIZE) if 2 * settings.number(key) > hot_bytes
    ]
    if times_median < 1.25 * settings.number(_FACTOR):
        targets.append(lowered(_FACTOR, _MIN_FACTOR))
    # A split breaks the join's partitioning, so Spark leaves it out if a later operator relies on that.
    if relying := _relies_on_partitioning(source.plan, join):
        # One more shuffle helps only where it comes after a partial aggregation has shrunk the hot key.
        halves = [step for step in source.operators if step.name == "HashAggregate" and step.keys]
        if relying not in halves[1:]:
            return None
        targets.append(turned_on("spark.sql.adaptive.forceOptimizeSkewedJoin"))
    return propose(settings, *targets, lead="Let Spark split the join's large partitions: set ")


def _exchange_before(plan: list[PlanOperator], side: int) -> PlanOperator | None:
    """Return the shuffle that Spark made for one side of a join, or None if other work comes between them."""
    between = (OperatorRole.SORT, OperatorRole.WRAPPER)
    *_, last = upstream(plan, plan[side], lambda step: step.role not in between)
    return last if last.is_sparks_own_shuffle else None


def _may_be_hot(source: StageInput, task: int, exchange: PlanOperator | None) -> bool:
    """Return whether a third of what the task read can have come from this shuffle."""
    if not exchange:
        return False
    tasks = source.run.tasks
    reads = (metric for metric in exchange.metrics if metric.name in ("local bytes read", "remote bytes read"))
    if most_bytes := sum(metric.value.spread.max for metric in reads if metric.value.spread):
        return bool(3 * most_bytes >= tasks["shuffle_read_bytes"][task])
    return exchange.rows is None or bool(3 * exchange.rows >= tasks["shuffle_read_records"][task])


def _has_one_writer(source: StageInput, exchange: PlanOperator) -> bool:
    written = exchange.metric(MetricMeaning.SHUFFLE_BYTES)
    writers = source.run.rows_of(list(written.value.stage_ids)) if written else []
    return bool(writers) and source.run.stage_task_counts[writers].sum() < 2


def _relies_on_partitioning(plan: list[PlanOperator], join: PlanOperator) -> PlanOperator | None:
    """Return the first operator after the join, and before the next shuffle, that needs each key in one partition."""
    is_shrunk = False
    for step in downstream(plan, join, past_forks=True):
        if step.role in (OperatorRole.EXCHANGE, OperatorRole.BROADCAST):
            break
        if step.role is OperatorRole.AGGREGATE and step.keys:
            # An aggregation has two halves, and a shuffle stands between them unless it can do without one.
            if is_shrunk or ("partial_" not in step.text and "functions=[]" not in step.text):
                return step
            is_shrunk = True
        elif step.role is OperatorRole.WINDOW or "Group" in step.name or (step.join and step.join.shuffles_both_sides):
            return step
    return None
