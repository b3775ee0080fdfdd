"""A SQL plan as a picture, and as Graphviz source for download."""

import math
import re
import sys
from bisect import bisect_right
from collections.abc import Iterator, Mapping

from uimeta.server.ui.graphs.picture import Card, Edge, Frame, Line, Link, Picture
from uimeta.server.ui.plan_labels import operator_label
from uimeta.text import counted, duration, shorten, size
from uimeta.views.plans import MetricMeaning, OperatorMetric, PlanOperator
from uimeta.views.spark_text import metric_number_text, metric_text

# A darker shade begins at each of these shares of the plan's longest time.
_SHADES = (0.05, 0.2, 0.45, 0.75)
# The first of these sizes that an operator has says most about it.
_SIZES = {
    MetricMeaning.SHUFFLE_BYTES: "shuffled",
    MetricMeaning.BYTES_READ: "read",
    MetricMeaning.BYTES_WRITTEN: "written",
    MetricMeaning.DATA_BYTES: "of data",
}
_DATABRICKS_TYPES = ("count", "maximum", "minimum")
_MAX_STAGE_LINKS = 2
_MAX_TOOLTIPS_CHARS = 400_000
_CODEGEN = re.compile(r"WholeStageCodegen \(([0-9]+)\)")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f]")


def plan_picture(
    operators: list[PlanOperator],
    stage_urls: Mapping[int, str],
    *,
    all_metrics: bool = False,
    stage_id: int | None = None,
    part: range | None = None,
) -> Picture:
    """Returns a picture in which rows flow downwards. The operators that ran in `stage_id` are marked.

    With `part`, it holds only the operators with those ids, and their tooltips share a bounded length.
    """
    drawn = operators if part is None else _operators_in(operators, part)
    tooltip_chars = sys.maxsize if part is None else _MAX_TOOLTIPS_CHARS // max(len(drawn), 1)
    longest_ms = max((operator.time_ms or 0 for operator in operators), default=0)
    picture = Picture(min_card_width=260, max_card_width=520 if all_metrics else 380)
    frames: dict[int | None, int] = {}
    cards: dict[int, int] = {}
    for operator in drawn:
        shade = bisect_right(_SHADES, (operator.time_ms or 0) / longest_ms) if longest_ms else 0
        classes = f"heat-{shade}" + " marked" * (stage_id in operator.stage_ids)
        time = "" if operator.time_ms is None else duration(operator.time_ms)
        node_id, tooltip = f"node-{operator.id}", shorten(operator.description, tooltip_chars)
        if operator.members:
            frames[operator.id] = len(picture.frames)
            # The short name leaves the middle free, where an edge comes in.
            title = Line(_CODEGEN.sub(r"Codegen \1", operator.name), time, _stage_links(operator, stage_urls))
            picture.frames.append(Frame(title, None, node_id, classes, tooltip))
            continue
        lines = [
            Line(operator.name, time),
            *_details(operator, operator_label(operators, operator), stage_urls, all_metrics),
        ]
        caption = counted(operator.rows, "row") if operator.rows is not None and operator.consumers else ""
        cards[operator.id] = len(picture.cards)
        picture.cards.append(Card(lines, frames.get(operator.cluster_id), node_id, classes, tooltip, caption))
    picture.edges = [
        Edge(cards[source], cards[operator.id], _edge_width(operators[source].rows))
        for operator in drawn
        for source in operator.inputs
        if source in cards
    ]
    return picture


def _operators_in(operators: list[PlanOperator], part: range) -> list[PlanOperator]:
    """Returns the operators with these ids, and each cluster that has one of them as a member."""
    ids = {operator.id for operator in operators[part.start : part.stop] if not operator.members}
    clusters = {cluster_id for node_id in ids if (cluster_id := operators[node_id].cluster_id) is not None}
    return [operators[node_id] for node_id in sorted(ids | clusters)]


def number_text(metric: OperatorMetric, amount: int) -> str:
    """Return one of a metric's numbers in its unit. Times and sizes read as on the other pages."""
    if metric.units_per_ms:
        return duration(amount / metric.units_per_ms)
    if metric.is_size:
        return size(amount)
    return metric_number_text(metric.type, amount).removeprefix("[unknown] ")


def total_text(metric: OperatorMetric) -> str:
    return number_text(metric, metric.amount)


def plan_dot(operators: list[PlanOperator]) -> Iterator[str]:
    """Yield the lines of a Graphviz file."""
    yield "digraph plan {\n  node [shape=box];\n"
    yield from (f"  {node.id} [{_dot_attributes(node, ', ')}];\n" for node in operators if not node.members)
    yield from (
        f"  subgraph cluster{node.id} {{ {_dot_attributes(node, '; ')}; {'; '.join(map(str, node.members))} }}\n"
        for node in operators
        if node.members
    )
    yield from (f"  {source} -> {operator.id};\n" for operator in operators for source in operator.inputs)
    yield "}\n"


def _dot_attributes(operator: PlanOperator, separator: str) -> str:
    metrics = [f"{metric.name}: {_sparks_text(metric)}" for metric in operator.metrics]
    label = _dot_string("\n".join([operator.name, *metrics]))
    return f"label={label}{separator}tooltip={_dot_string(operator.description)}"


def _sparks_text(metric: OperatorMetric) -> str:
    """Return the metric in Spark's wording. Spark has none for the types that Databricks adds."""
    return total_text(metric) if metric.type in _DATABRICKS_TYPES else metric_text(metric.type, metric.value)


def _dot_string(text: str) -> str:
    # Graphviz reads entities in any label, and `\N` and the like as commands.
    escaped = _CONTROL.sub(" ", text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + escaped.replace("\n", "\\n") + '"'


def _details(operator: PlanOperator, label: str, stage_urls: Mapping[int, str], all_metrics: bool) -> list[Line]:
    lines = [Line(label)] if label else []
    telling = None if all_metrics else operator.metric(*_SIZES)
    size_text = f"{total_text(telling)} {_SIZES[telling.meaning]}" if telling and telling.meaning else ""
    # A cluster tells the stage for all of its operators.
    links = _stage_links(operator, stage_urls) if operator.cluster_id is None else ()
    if links or size_text:
        more = len(operator.stage_ids) - len(links) if links else 0
        lines.append(Line(f"+{more}" if more else "", size_text, links))
    if all_metrics:
        lines += [Line(metric.name, _total_and_spread(metric)) for metric in operator.metrics]
    elif spilled_bytes := operator.total(MetricMeaning.SPILL_BYTES):
        lines.append(Line(f"spilled {size(spilled_bytes)}", style="warning"))
    return lines


def _stage_links(operator: PlanOperator, stage_urls: Mapping[int, str]) -> tuple[Link, ...]:
    stage_ids = operator.stage_ids[:_MAX_STAGE_LINKS]
    return tuple(Link(f"stage {stage_id}", stage_urls[stage_id]) for stage_id in stage_ids if stage_id in stage_urls)


def _total_and_spread(metric: OperatorMetric) -> str:
    if (spread := metric.value.spread) is None:
        return total_text(metric)
    numbers = [number_text(metric, amount) for amount in (spread.min, spread.median, spread.max)]
    return f"{total_text(metric)} ({', '.join(numbers)})"


def _edge_width(rows: int | None) -> float:
    """Return an edge's width, from one pixel for a hundred rows to five for ten billion."""
    return round(min(max(math.log10(max(rows or 1, 1)) / 2, 1), 5), 1)
