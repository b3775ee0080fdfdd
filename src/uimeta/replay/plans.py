"""Turns a logged physical plan into the graph that Spark draws for it."""

import re

import msgspec

from uimeta.events.sql import PlanEvent, PlanInfo
from uimeta.model.sql import Plan, PlanMetric, PlanNode
from uimeta.replay.json_repair import repaired

# A quote inside a JSON string is escaped, so no name or description can match this.
# The pattern starts in the middle of the name, since a search stops at each occurrence of its first character.
_ACCUMULATOR_ID = re.compile(rb'Id"(?<="accumulatorId")\s*+:\s*+"?+([0-9]{1,17}+)')
_EXCHANGE_STAGES = ("BroadcastQueryStage", "ShuffleQueryStage")
# These wrappers get no node, and a codegen cluster ends at them.
_BOUNDARIES = ("InputAdapter", "TableCacheQueryStage", "ResultQueryStage", *_EXCHANGE_STAGES)

_decode_plan = msgspec.json.Decoder(PlanInfo, strict=False).decode
_decode_text = msgspec.json.Decoder(str | None).decode


def accumulator_ids(event: PlanEvent) -> list[int]:
    return list(map(int, _ACCUMULATOR_ID.findall(event.spark_plan_info)))


def metric_types(plan: Plan | None) -> dict[int, str]:
    return {metric.accumulator_id: metric.type for node in plan.nodes for metric in node.metrics} if plan else {}


def plan_of(event: PlanEvent) -> Plan:
    """Return the event's plan. It raises `msgspec.DecodeError` if the event holds something else."""
    graph = _Graph()
    logged = str(event.spark_plan_info, "utf-8", "replace")
    try:
        root = _decode_plan(logged)
    except msgspec.ValidationError:
        root = _decode_plan(repaired(logged.encode()))
    graph.add(root, None, None)
    text = _decode_text(str(event.physical_plan_description, "utf-8", "replace"))
    return Plan(text or "", graph.nodes, graph.edges)


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[PlanNode] = []
        self.edges: list[tuple[int, int]] = []
        # Exchanges and subqueries are drawn once, however often they are reused. Spark tells them by their shape.
        self._reusable: dict[int, int] = {}
        self._shapes: dict[tuple[str, str, tuple[int, ...]], int] = {}
        self._shape_of: dict[int, int] = {}

    def add(self, info: PlanInfo, parent: int | None, cluster: int | None) -> None:
        name = info.node_name
        child = info.children[0] if info.children else None
        if name == "Subquery":
            cluster = None
        reused = child if name in ("ReusedExchange", *_EXCHANGE_STAGES) else info if name == "Subquery" else None
        if reused and parent is not None and (drawn := self._reusable.get(self._shape(reused))) is not None:
            if name != "Subquery" or (drawn, parent) not in self.edges:
                self.edges.append((drawn, parent))
        elif child and name.startswith("WholeStageCodegen"):
            self.add(child, parent, self._node(info, None))
        elif child and name in _BOUNDARIES:
            self.add(child, parent, None)
        elif child and name == "ReusedSubquery":
            self.add(child, parent, cluster)
        else:
            node = self._node(info, cluster)
            if "Exchange" in name or name == "Subquery":
                self._reusable[self._shape(info)] = node
            if parent is not None:
                self.edges.append((node, parent))
            for child in info.children:
                self.add(child, node, cluster)

    def _node(self, info: PlanInfo, cluster: int | None) -> int:
        metrics = [PlanMetric(metric.name, metric.metric_type, metric.accumulator_id) for metric in info.metrics]
        self.nodes.append(PlanNode(info.node_name, info.simple_string, metrics, cluster))
        return len(self.nodes) - 1

    def _shape(self, info: PlanInfo) -> int:
        """A number that two subtrees share if their names, descriptions and children are equal."""
        if (shape := self._shape_of.get(id(info))) is None:
            parts = (info.node_name, info.simple_string, tuple([self._shape(child) for child in info.children]))
            shape = self._shape_of[id(info)] = self._shapes.setdefault(parts, len(self._shapes))
        return shape
