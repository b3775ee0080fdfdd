"""Compares two physical plans, to tell whether each partition gets the same rows in the same order."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from uimeta.cache.driver.jvm import JavaObject
from uimeta.cache.driver.rewriting.plans import items

# These keep their rows' partitions and order, and the optimizer moves them freely.
_TRANSPARENT = re.compile(r"Project|Filter|ColumnarToRow|RowToColumnar|InputAdapter|WholeStageCodegen.*")
_KEYS = {
    **dict.fromkeys(("HashAggregate", "ObjectHashAggregate", "SortAggregate"), "groupingExpressions"),
    "Sort": "sortOrder",
}
_COLUMN_ID = re.compile(r"#\d+")


@dataclass(frozen=True)
class _Operator:
    name: str
    detail: object
    children: tuple["_Operator", ...]

    def walk(self) -> Iterator["_Operator"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def named(self, name: str) -> list["_Operator"]:
        return [operator for operator in self.walk() if operator.name == name]


class PhysicalLayout:
    """The operators of a Dataset's physical plan that decide where its rows go. Planning starts no job."""

    def __init__(self, frame: JavaObject) -> None:
        self._scans: list[JavaObject] = []
        self._root = self._read(frame.queryExecution().executedPlan())

    @cached_property
    def partition_filters(self) -> set[str]:
        """The filters by which its scans skip directories."""
        return self._filters("partitionFilters")

    @cached_property
    def data_filters(self) -> set[str]:
        """The filters by which its scans may skip rows."""
        return self._filters("dataFilters")

    @property
    def samples_ranges(self) -> bool:
        return any("RangePartitioning" in str(exchange.detail) for exchange in self._root.named("Exchange"))

    def equals(self, other: "PhysicalLayout") -> bool:
        """Whether both run alike, though one reads a cache where the other computes its rows."""
        caches = [{cache.detail for cache in each._root.named("InMemoryTableScan")} for each in (self, other)]
        differing = caches[0] ^ caches[1]
        for operator in (*self._root.walk(), *other._root.walk()):
            # Adaptive execution plans a join again by the sizes that it sees, which a cache alters.
            if operator.name.endswith(("Join", "CartesianProduct")) and operator.name != "BroadcastHashJoin":
                return False
            if operator.name == "BroadcastExchange" and any(each.detail in differing for each in operator.walk()):
                return False
            # A cached shuffle's partitions are coalesced by other rules.
            if operator.detail in differing and operator.named("Exchange"):
                return False
        return _without(self._root, differing) == _without(other._root, differing)

    def _filters(self, kind: str) -> set[str]:
        texts = (text for scan in self._scans for text in _texts(getattr(scan, kind)()))
        return {text for text in texts if not text.startswith("isnotnull(")}

    def _read(self, plan: JavaObject) -> _Operator:
        name = plan.nodeName()
        if name == "AdaptiveSparkPlan":
            return self._read(plan.initialPlan())
        if name == "ReusedExchange" or _TRANSPARENT.fullmatch(name):
            return self._read(plan.child())
        if (kind := plan.getClass().getSimpleName()) == "InMemoryTableScanExec":
            builder = plan.relation().cacheBuilder()
            return _Operator(
                "InMemoryTableScan", ("cache", builder.cachedPlan().id()), (self._read(builder.cachedPlan()),)
            )
        detail: object = None
        if kind == "FileSourceScanExec":
            self._scans.append(plan)
            detail = (plan.relation().location().hashCode(), *sorted(_texts(plan.partitionFilters())))
        elif name == "Exchange":
            to = plan.outputPartitioning()
            keys = to.expressions().size() if (how := to.getClass().getSimpleName()) == "HashPartitioning" else 0
            detail = (how, keys, to.numPartitions(), plan.shuffleOrigin().toString(), plan.output().size())
        elif name == "BroadcastHashJoin":
            detail = (plan.joinType().sql(), plan.buildSide().toString())
        elif name in _KEYS:
            detail = getattr(plan, _KEYS[name])().size()
        return _Operator(name, detail, tuple(map(self._read, items(plan.children()))))


def _texts(expressions: JavaObject) -> list[str]:
    """Return the expressions without their columns' ids, which differ between two plans of one query."""
    return [_COLUMN_ID.sub("", expression.toString()) for expression in items(expressions)]


def _without(operator: _Operator, caches: set[object]) -> _Operator:
    if operator.detail in caches:
        return _without(operator.children[0], caches)
    return _Operator(operator.name, operator.detail, tuple(_without(child, caches) for child in operator.children))
