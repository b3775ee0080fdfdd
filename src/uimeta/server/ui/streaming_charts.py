"""The timelines and histograms of a streaming run."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from uimeta.columns import Floats
from uimeta.model.streaming import Progress
from uimeta.server.ui.charts import Series, histogram, time_chart
from uimeta.server.ui.formats import DURATION, NUMBER, SIZE, Kind
from uimeta.server.ui.tables import PageTable
from uimeta.views.streaming import Batches

# More batches than this are drawn in this many bins.
MAX_POINTS = 200
_BARS = 16
_HEIGHT = 84
_COLOURS = 8


class Metric(NamedTuple):
    title: str
    kind: Kind
    sentence: str = ""


class Distribution(NamedTuple):
    title: str
    histogram: Markup
    median: str
    highest: str


class Panel(NamedTuple):
    """One timeline, and the distribution of each metric in it."""

    title: str
    sentence: str
    timeline: Markup
    distributions: list[Distribution]


class _Steps:
    """The steps in which batches are drawn. Each lasts while its batches ran, and the idle time after it is a gap."""

    def __init__(self, batches: Batches, held: bool = False) -> None:
        """With `held`, a step lasts until the next one, which is right for what a batch leaves behind."""
        times_ms = batches.times_ms
        ends_ms = times_ms + np.maximum(batches.metrics["duration_ms"], 1)
        width_ms = (ends_ms[-1] - times_ms[0]) / MAX_POINTS
        self.are_merged = len(times_ms) > MAX_POINTS
        bins = (times_ms - times_ms[0]) // width_ms if self.are_merged else np.arange(len(times_ms))
        self._starts = np.unique(bins, return_index=True)[1]
        starts_ms = times_ms[self._starts]
        next_ms = np.append(starts_ms[1:], ends_ms[-1] + width_ms / 2)
        # A short batch in a long run must still show.
        until_ms = np.maximum(np.maximum.reduceat(ends_ms, self._starts), starts_ms + width_ms / 2)
        until_ms = next_ms if held else np.minimum(until_ms, next_ms)
        self._drawn = np.column_stack([np.ones(len(starts_ms), np.bool_), until_ms < next_ms]).ravel()
        self._drawn[-1] = False
        edges_ms = np.column_stack([starts_ms, until_ms]).ravel()
        self.edges_ms: list[float] = [*edges_ms[self._drawn].tolist(), float(until_ms[-1])]

    def means(self, values: Floats) -> list[float]:
        counts = np.add.reduceat(~np.isnan(values), self._starts, dtype=np.float64)
        return self._with_gaps(np.add.reduceat(np.nan_to_num(values), self._starts) / np.where(counts, counts, np.nan))

    def highest(self, values: Floats) -> list[float]:
        return self._with_gaps(np.fmax.reduceat(values, self._starts))

    def _with_gaps(self, values: Floats) -> list[float]:
        drawn: list[float] = np.column_stack([values, np.full(len(values), np.nan)]).ravel()[self._drawn].tolist()
        return drawn


METRICS = {
    "input_rate": Metric("Input rate", NUMBER, "Rows that arrived each second, over all sources."),
    "process_rate": Metric(
        "Process rate", NUMBER, "Rows processed each second. A query falls behind while this is below the input rate."
    ),
    "input_rows": Metric("Input rows", NUMBER, "Rows that the batch read, over all sources."),
    "duration_ms": Metric("Batch duration", DURATION, "The time from the start of the batch to its commit."),
    "output_rows": Metric("Output rows", NUMBER, "Rows that the batch gave to the sink."),
    "watermark_gap_ms": Metric("Watermark gap", DURATION, "How far the watermark lay behind the start of the batch."),
    "total_rows": Metric("Total state rows", NUMBER, "Rows that all stateful operators kept after the batch."),
    "updated_rows": Metric("Updated state rows", NUMBER, "Rows of state that the batch added or changed."),
    "removed_rows": Metric(
        "Removed state rows", NUMBER, "Rows of state that the batch dropped, mostly since the watermark passed them."
    ),
    "memory_bytes": Metric("State memory", SIZE, "The memory that all state stores used after the batch."),
    "late_rows": Metric("Late rows", NUMBER, "Rows that stateful operators dropped for being behind the watermark."),
}


_RATES = ("input_rate", "process_rate")
_HELD = ("total_rows", "memory_bytes")


def metric_panels(batches: Batches, table: PageTable[Progress]) -> dict[str, Panel]:
    """Return a panel for each metric. Each bar of a histogram leads to its batches in the table."""
    if not batches.updates:
        return {}

    def distribution(name: str) -> Distribution:
        def url(low: float, high: float) -> str:
            title = METRICS[name].title
            return table.url(filter=[f"{title}>={low:.0f}", f"{title}<{high:.0f}"]) + f"#{table.tag}"

        return _distribution(METRICS[name], batches.metrics[name], url)

    steps, held = _Steps(batches), _Steps(batches, held=True)
    arrived, processed = (steps.means(batches.metrics[name]) for name in _RATES)
    rates = [Series("Input rate", arrived), Series("Process rate", processed, "c2", line=True)]
    panels = {
        "rates": Panel(
            "Input and process rates",
            "Rows each second. The query falls behind while it processes them more slowly than they arrive.",
            time_chart("Input and process rates over time", steps.edges_ms, rates, NUMBER, 2 * _HEIGHT),
            list(map(distribution, _RATES)),
        )
    }
    for name, metric in METRICS.items():
        if name in batches.metrics and name not in _RATES:
            panels[name] = _panel(metric, held if name in _HELD else steps, batches.metrics[name], distribution(name))
    return panels


def custom_panels(batches: Batches, limit: int) -> tuple[list[Panel], dict[str, str]]:
    """Return panels for the state stores' own metrics that change, and the latest values of the others."""
    panels: list[Panel] = []
    others = {}
    for name, values in batches.custom_metrics.items():
        metric = Metric(name, _kind_named_by(name))
        if values.min() < values.max() and len(panels) < limit:
            panels.append(_panel(metric, _Steps(batches), values, _distribution(metric, values)))
        else:
            others[name] = metric.kind.show(values[-1])
    return panels, others


def steps_chart(batches: Batches) -> Markup:
    if not batches.steps_ms:
        return Markup()
    steps = _Steps(batches)
    longest_first = sorted(batches.steps_ms.items(), key=lambda step: -step[1].sum())
    series = [
        Series(name, steps.means(values), f"c{index % _COLOURS}") for index, (name, values) in enumerate(longest_first)
    ]
    return time_chart("Operation duration over time", steps.edges_ms, series, DURATION)


def _panel(metric: Metric, steps: _Steps, values: Floats, distribution: Distribution) -> Panel:
    series = [Series(metric.title, steps.means(values))]
    if steps.are_merged:
        series = [Series("Mean", steps.means(values)), Series("Highest", steps.highest(values), "c2", line=True)]
    chart = time_chart(f"{metric.title} over time", steps.edges_ms, series, metric.kind, _HEIGHT)
    return Panel(metric.title, metric.sentence, chart, [distribution])


def _distribution(metric: Metric, values: Floats, url: Callable[[float, float], str] | None = None) -> Distribution:
    values, show = values[~np.isnan(values)], metric.kind.show
    counts, edges = np.histogram(values, _bar_edges(values))
    bars = histogram(
        f"{metric.title} by batch", edges.tolist(), counts.tolist(), metric.kind, "batch", url, _HEIGHT, "batches"
    )
    if values.min() == values.max():
        bars = Markup('<p class="empty">The same in every batch</p>')
    return Distribution(metric.title, bars, show(float(np.median(values))), show(float(values.max())))


def _bar_edges(values: Floats) -> Floats:
    """Return the edges of the bars. They are integers, so that they read well and a filter can repeat them exactly."""
    low, high = math.floor(values.min()), math.floor(values.max()) + 1
    step = -((low - high) // _BARS)
    return np.array(range(low, high + step, step), dtype=np.float64)


def _kind_named_by(name: str) -> Kind:
    if "Bytes" in name or name.endswith(("FileSize", "MemoryUsage")):
        return SIZE
    return DURATION if name.endswith(("Latency", "Ms")) else NUMBER
