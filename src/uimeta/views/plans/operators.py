"""The operators of a query's plan, with what each of them did: its time, its rows and its stages."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from uimeta.model.sql import EXECUTIONS, METRIC_VALUES, PLANS, Execution, MetricValue, Plan, PlanNode
from uimeta.views.application import Application
from uimeta.views.plans import descriptions
from uimeta.views.plans.descriptions import MAX_PARSED_CHARS, Join, Relation, items, list_after, without_ids
from uimeta.views.plans.engines import MetricMeaning, OperatorRole, meaning_of, reads_shuffle, role_of, spark_name
from uimeta.views.plans.metrics import OperatorMetric

# These give one row for each that they take, and may count none.
_PASS_ROWS_ON = (
    OperatorRole.PROJECT,
    OperatorRole.SORT,
    OperatorRole.WINDOW,
    OperatorRole.COALESCE,
    OperatorRole.UNION,
    OperatorRole.WRAPPER,
)
_OTHERS_TIME = (MetricMeaning.CUMULATIVE_TIME, MetricMeaning.WAITING_TIME)
_MAX_SUMMARY_CHARS = 400
_MAX_CACHED_PLANS = 1000
# The description ends in the number of the kind of UDF.
_ARROW_BATCHED_UDF = ", 101"
_MORE_FIELDS = re.compile(r"\.\.\. ([0-9]{1,9}) more fields?")


@dataclass(eq=False)
class PlanOperator:
    """A node of a plan, or a codegen cluster. It refers to others by their ids, which are their places in the plan."""

    id: int
    name: str
    description: str
    role: OperatorRole
    metrics: list[OperatorMetric]
    # These stages' tasks reported its metrics, or else those of its cluster.
    stage_ids: list[int]
    cluster_id: int | None
    is_cluster: bool
    # A cluster holds these operators.
    members: list[int] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    consumers: list[int] = field(default_factory=list)
    # It gave these rows, whether it counted them itself or only passed them on.
    rows: int | None = None
    # This part of its cumulative time is its inputs', where the engine reports such times for all of them.
    inputs_ms: float | None = None
    join: Join | None = None
    # The plan's text gives a scan's location where the description has only its start.
    uncut_location: str | None = None

    def metric(self, *meanings: MetricMeaning) -> OperatorMetric | None:
        """Return the metric that has the first of these meanings that any has."""
        for meaning in meanings:
            for metric in self.metrics:
                if metric.meaning is meaning:
                    return metric
        return None

    def total(self, meaning: MetricMeaning) -> int | None:
        """Return the sum of the metrics with this meaning, or None if it reported none. A join may spill twice."""
        amounts = {metric.name: metric.amount for metric in self.metrics if metric.meaning is meaning}
        return sum(amounts.values()) if amounts else None

    @cached_property
    def timing(self) -> OperatorMetric | None:
        """The metric that gives its own time. Timings often contain one another, so they are never summed."""
        if own := self.metric(MetricMeaning.OWN_TIME):
            return own
        if self.inputs_ms is not None:
            return self.metric(MetricMeaning.CUMULATIVE_TIME)
        timings = [metric for metric in self.metrics if metric.units_per_ms and metric.meaning not in _OTHERS_TIME]
        return max(timings, key=lambda metric: metric.ms or 0, default=None)

    @property
    def time_ms(self) -> float | None:
        """The operator's own time, summed over its tasks."""
        if not self.timing or (ms := self.timing.ms) is None:
            return None
        return max(ms - (self.inputs_ms or 0), 0) if self.timing.meaning is MetricMeaning.CUMULATIVE_TIME else ms

    @cached_property
    def text(self) -> str:
        """The operator's description without ids, which is equal for equal operators of different queries."""
        return without_ids(self.description[:MAX_PARSED_CHARS])

    @cached_property
    def relation(self) -> Relation | None:
        """What a scan reads or a write writes."""
        if self.role is OperatorRole.SCAN:
            return descriptions.read_scan(self.name, self.text, self.uncut_location)
        return descriptions.read_write(self.name, self.text) if self.role is OperatorRole.WRITE else None

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """What an aggregate groups by, an exchange or a window partitions by, or a join's left side is joined on."""
        match self.role:
            case OperatorRole.AGGREGATE:
                return list_after(self.text, "keys=[") or list_after(self.text, "key=[")
            case OperatorRole.EXCHANGE:
                return list_after(self.text, "partitioning(")[:-1]
            case OperatorRole.WINDOW:
                # Spark leaves an empty list out, so a lone list is the order if it names directions.
                lists = descriptions.arguments(self.text)[1:2]
                return items(lists[0][1:]) if lists and " NULLS " not in lists[0] else ()
        return self.join.left_keys if self.join else ()

    @property
    def is_sparks_own_shuffle(self) -> bool:
        """Whether it is an exchange that Spark added, and not one that the program asked for."""
        return self.role is OperatorRole.EXCHANGE and "REPARTITION" not in self.text and "REBALANCE" not in self.text

    @property
    def condition(self) -> str | None:
        """What a filter tests, or what a join tests besides its keys."""
        if self.role is OperatorRole.FILTER:
            return self.text.partition(" ")[2] or None
        return self.join.condition if self.join else None

    @cached_property
    def calls(self) -> tuple[str, ...]:
        """The calls of the user's functions in a Python operator, such as `clean(name)`."""
        if self.role is not OperatorRole.PYTHON:
            return ()
        parts = descriptions.arguments(self.text)
        # A scalar function stands in the first list. One that takes groups or batches stands by itself.
        listed = items(parts[0][1:]) if parts and parts[0].startswith("[") else ()
        return descriptions.calls_among(parts) or descriptions.calls_among(listed)

    @property
    def functions(self) -> tuple[str, ...]:
        """The names of the functions in `calls`, once each."""
        return tuple(dict.fromkeys(call.partition("(")[0] for call in self.calls))

    @property
    def calls_python_for_each_row(self) -> bool:
        """Whether it runs plain UDFs. Those that use Arrow get their rows in batches, but are still called for each."""
        name = spark_name(self.name)
        return name == "BatchEvalPython" or (name == "ArrowEvalPython" and self.text.endswith(_ARROW_BATCHED_UDF))

    @property
    def column_count(self) -> int | None:
        """How many columns a scan or a projection gives. Spark lists the first 25, and counts the rest."""
        if self.role not in (OperatorRole.SCAN, OperatorRole.CACHE_SCAN, OperatorRole.PROJECT):
            return None
        columns = list_after(self.text, "[")
        more = _MORE_FIELDS.fullmatch(columns[-1]) if columns else None
        return len(columns) + (int(more[1]) - 1 if more else 0)

    @property
    def summary(self) -> str:
        """The part of the description that tells it from other operators of its kind."""
        if self.role is OperatorRole.SCAN and self.relation and self.relation.path:
            return "/".join(self.relation.path.split("/")[-2:])
        if (join := self.join) and join.left_keys:
            return f"{join.type}: {', '.join(join.left_keys)} = {', '.join(join.right_keys)}"[:_MAX_SUMMARY_CHARS]
        text = self.text[:_MAX_SUMMARY_CHARS].removeprefix(self.name).strip()
        if text.startswith("HashedRelationBroadcastMode"):
            return ""
        return text[1:-1] if text[:1] + text[-1:] in ("()", "[]") and _closes_last(text) else text


def operators(app: Application, execution_id: int) -> list[PlanOperator]:
    """Return the operators of a query's latest plan, by id."""
    return app.remember(
        ("operators", execution_id),
        lambda: read_plan(app.plan(execution_id), app.metric_values(execution_id)),
        lambda plan: sum(1000 + 2 * len(operator.description) + 350 * len(operator.metrics) for operator in plan),
    )


def operators_of_all(app: Application) -> Iterator[tuple[Execution, list[PlanOperator]]]:
    """Yield each query with its operators. Many queries are read in one pass, and kept out of the cache."""
    if app.snapshot.count(EXECUTIONS) <= _MAX_CACHED_PLANS:
        return ((execution, operators(app, execution.id)) for execution in app.source.scan(EXECUTIONS))
    ids = [execution.id for execution in app.source.scan(EXECUTIONS)]
    stored = zip(app.source.scan(EXECUTIONS), app.each_of(PLANS, ids), app.each_of(METRIC_VALUES, ids), strict=True)
    return ((execution, read_plan(plan or Plan(), values or {})) for execution, plan, values in stored)


def upstream(
    plan: list[PlanOperator], start: PlanOperator, stop_at: Callable[[PlanOperator], bool] = lambda _: False
) -> Iterator[PlanOperator]:
    """Yield `start` and each operator whose rows reach it, nearest first, but none beyond one that meets `stop_at`."""
    queue, seen = [start], {start.id}
    for operator in queue:
        yield operator
        if not stop_at(operator):
            queue += [plan[source] for source in operator.inputs if source not in seen]
            seen.update(operator.inputs)


def downstream(plan: list[PlanOperator], start: PlanOperator, *, past_forks: bool = False) -> Iterator[PlanOperator]:
    """Yield the operators that take the rows of `start` in turn.

    It ends where several take the same rows, unless `past_forks` has it follow the first of them.
    """
    operator = start
    # A damaged plan may have a cycle.
    for _ in plan:
        if not operator.consumers or (len(operator.consumers) > 1 and not past_forks):
            return
        yield (operator := plan[operator.consumers[0]])


def read_plan(stored: Plan, values: dict[int, MetricValue]) -> list[PlanOperator]:
    """Return a plan's operators, as `operators` does, but without keeping them in the cache."""
    plan: list[PlanOperator] = []
    for node in stored.nodes:
        plan.append(operator := _operator(len(plan), node, values))
        if node.cluster_id is not None:
            plan[node.cluster_id].members.append(operator.id)
            operator.stage_ids = operator.stage_ids or plan[node.cluster_id].stage_ids
    for source, target in stored.edges:
        plan[source].consumers.append(target)
        plan[target].inputs.append(source)
    # Inputs come after their consumers, except reused exchanges, which count their own rows.
    for operator in reversed(plan):
        if operator.rows is None and operator.inputs:
            operator.rows = _rows_passed_on(operator, [plan[source] for source in operator.inputs])
        if operator.inputs_ms is not None:
            operator.inputs_ms = _inputs_ms(operator, [plan[source] for source in operator.inputs])
    _restore_locations(plan, stored.text)
    return plan


def _operator(node_id: int, node: PlanNode, values: dict[int, MetricValue]) -> PlanOperator:
    metrics, by_meaning, stage_ids = [], {}, set[int]()
    for declared in node.metrics:
        if value := values.get(declared.accumulator_id):
            metrics.append(
                metric := OperatorMetric(declared.name.strip(), declared.type, value, meaning_of(declared.name))
            )
            by_meaning[metric.meaning] = metric
            stage_ids.update(value.stage_ids)
    name, role = node.name.strip() or "(unnamed)", role_of(node.name)
    operator = PlanOperator(
        node_id, name, node.description, role, metrics, sorted(stage_ids), node.cluster_id, node.is_cluster
    )
    # An exchange that is reused is read more often than it is written.
    if counted := by_meaning.get(MetricMeaning.OUTPUT_ROWS) or by_meaning.get(MetricMeaning.SHUFFLE_ROWS_WRITTEN):
        operator.rows = counted.amount
    if MetricMeaning.CUMULATIVE_TIME in by_meaning:
        operator.inputs_ms = 0
    if role is OperatorRole.JOIN:
        operator.join = descriptions.read_join(name, operator.text)
    return operator


def _rows_passed_on(operator: PlanOperator, inputs: list[PlanOperator]) -> int | None:
    if reads_shuffle(operator.name) and len(inputs) == 1:
        # A skewed join reads some partitions more than once, and a second reader adds to the same count.
        return inputs[0].total(MetricMeaning.SHUFFLE_ROWS_READ) if len(inputs[0].consumers) == 1 else None
    counts = [source.rows for source in inputs if source.role is not OperatorRole.SUBQUERY]
    if (operator.role in _PASS_ROWS_ON or operator.name == "ReusedExchange") and counts and None not in counts:
        return sum(filter(None, counts))
    return None


def _inputs_ms(operator: PlanOperator, inputs: list[PlanOperator]) -> float | None:
    """Return the cumulative time of the inputs in the same stages, or None if one of them reports none."""
    times = [
        source.metric(MetricMeaning.CUMULATIVE_TIME) for source in inputs if source.stage_ids == operator.stage_ids
    ]
    return sum(time.ms or 0 for time in times if time) if all(times) else None


def _restore_locations(plan: list[PlanOperator], plan_text: str) -> None:
    """Give scans their full paths. From Spark 3.1 on, the plan's text has those that descriptions cut short."""
    scans = (operator for operator in plan if operator.role is OperatorRole.SCAN and "...," in operator.description)
    starts = {scan: start for scan in scans if (start := descriptions.cut_location(scan.description))}
    locations = descriptions.formatted_locations(plan_text) if starts else {}
    for scan, start in starts.items():
        [column] = list_after(scan.description[:MAX_PARSED_CHARS], "[")[:1] or [""]
        if len(fitting := [location for location in locations.get(column, ()) if start in location]) == 1:
            scan.uncut_location = fitting[0]


def _closes_last(text: str) -> bool:
    """Return whether the bracket that opens the text is the one that ends it."""
    depth = 0
    for character in text[:-1]:
        depth += (character in "([") - (character in ")]")
        if depth == 0:
            return False
    return True
