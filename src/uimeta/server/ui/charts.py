"""Charts as SVG. Positions across are percentages, so a chart fills any width while its text keeps its size.

A colour is the name of a CSS class: c0 to c7, or ok, bad, run, warn and idle.
"""

import html
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup, escape

from uimeta.columns import Floats
from uimeta.server.ui.formats import DURATION, NUMBER, SIZE, Kind, date
from uimeta.server.ui.html import term
from uimeta.text import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS, counted, percent

_TIME_STEPS_MS = [
    *(1, 2, 5, 10, 20, 50, 100, 200, 500),
    *(unit * step for unit in (SECOND_MS, MINUTE_MS) for step in (1, 2, 5, 10, 15, 30)),
    *(HOUR_MS * step for step in (1, 2, 3, 6, 12)),
]
_AXIS_HEIGHT = 22


@dataclass(frozen=True)
class Series:
    name: str
    values: Sequence[float]
    colour: str = "c0"
    # A line is drawn over the stacked areas, instead of being one of them.
    line: bool = False


@dataclass(frozen=True)
class TimeAxis:
    start_ms: float
    end_ms: float

    @property
    def length_ms(self) -> float:
        return max(self.end_ms - self.start_ms, 1)

    def at(self, ms: float) -> float:
        """Return the position of a time, as a percentage of the width."""
        return min(max(100 * (ms - self.start_ms) / self.length_ms, 0), 100)

    def ticks(self, height: int) -> str:
        # Labels with milliseconds are wider.
        step = int(_round_step(self.length_ms / (7 if self.length_ms > 7 * SECOND_MS else 5), DURATION))
        form, pattern = ("day", "%m-%d %H:%M") if self.length_ms > DAY_MS else ("clock", "%H:%M:%S")
        ticks = []
        for ms in range(math.ceil(self.start_ms / step) * step, int(self.end_ms) + 1, step):
            x, fraction = f"{self.at(ms):.2f}%", f".{ms % 1000:03}" if step < SECOND_MS else ""
            ticks.append(
                f'<line class="grid" x1="{x}" x2="{x}" y2="{height + 4}"/><text class="tick" x="{x}" y="{height + 17}">'
                f'<tspan data-ms="{ms}" data-form="{form}">{date(ms, pattern)}</tspan>{fraction}</text>'
            )
        return f"<g>{''.join(ticks)}</g>"


def _round_step(at_least: float, kind: Kind) -> float:
    unit = 1
    if kind is DURATION:
        if at_least <= _TIME_STEPS_MS[-1]:
            return next(step for step in _TIME_STEPS_MS if step >= at_least)
        unit = DAY_MS
    elif kind is SIZE:
        return 2.0 ** math.ceil(math.log2(max(at_least, 1)))
    power = 10.0 ** math.floor(math.log10(at_least / unit))
    return next(unit * power * step for step in (1, 2, 5, 10, 20) if unit * power * step >= at_least)


def value_axis(lowest: float, highest: float, kind: Kind, height: int) -> tuple[Callable[[float], float], str]:
    """Return a function from a value to its position, and the grid with its labels. The axis includes zero."""
    lowest, highest = min(lowest, 0), max(highest, 0)
    extent = highest - lowest
    step = _round_step(max(extent / 4, 1) if extent >= 1 else extent / 4 or 1, kind)
    first = math.floor(lowest / step + 1e-9)
    last = max(math.ceil(highest / step - 1e-9), first + 1)

    def y_of(value: float) -> float:
        return height * (last - value / step) / (last - first)

    marks = [(y_of(step * index), escape(kind.show(step * index))) for index in range(first, last + 1)]
    return y_of, "".join(
        f'<line class="grid" x2="100%" y1="{y:.1f}" y2="{y:.1f}"/>'
        f'<text class="side" x="-8" y="{y + 4:.1f}">{text}</text>'
        for y, text in marks
    )


def legend(entries: Iterable[tuple[str, str]]) -> Markup:
    """Return a legend of names and their colours."""
    items = "".join(f'<li class="{escape(colour)}">{term(name)}</li>' for name, colour in entries)
    return Markup(f'<ul class="legend">{items}</ul>')


def figure(label: str, content: str, height: int, caption: str = "", style: str = "") -> Markup:
    """Return a figure around SVG that is already escaped."""
    return Markup(
        f'<figure class="chart {style}"><svg role="group" aria-label="{escape(label)}" width="100%" '
        f'height="{height + _AXIS_HEIGHT}">{content}</svg>{caption}</figure>'
    )


def time_chart(
    label: str, edges_ms: Sequence[float], series: Sequence[Series], kind: Kind = NUMBER, height: int = 140
) -> Markup:
    """Return a chart of stacked areas and lines. Each value holds from one edge to the next, and NaN is a gap."""
    axis = TimeAxis(edges_ms[0], edges_ms[-1])
    positions = (1000 * (np.array(edges_ms, np.float64) - axis.start_ms) / axis.length_ms).clip(0, 1000).round(1)
    xs = list(map(str, positions.tolist()))
    stacked = np.zeros(len(xs) - 1)
    levels: list[tuple[Series, Floats]] = []
    for layer in series:
        values = np.array(layer.values, np.float64)
        stacked = stacked if layer.line else stacked + np.nan_to_num(values)
        levels.append((layer, values if layer.line else stacked))
    drawn = np.nan_to_num([values for _, values in levels])
    y_of, grid = value_axis(float(drawn.min(initial=0)), float(drawn.max(initial=0)), kind, height)

    def steps(values: Floats) -> str:
        # A step ends only where the value changes.
        ends = np.flatnonzero(np.diff(values, append=np.nan)).tolist()
        pieces, gap_end = [], ""
        for end, value in zip(ends, values[ends].tolist(), strict=True):
            if not math.isnan(value):
                pieces.append(f"{f'M{gap_end} ' if gap_end else 'V'}{y_of(value):.1f}H{xs[end + 1]}")
            gap_end = xs[end + 1] if math.isnan(value) else ""
        return "".join(pieces)

    # Each area reaches to zero, so the highest is drawn first.
    areas = [
        f'<path class="area {escape(layer.colour)}" d="M0 {y_of(0):.1f}{steps(values)}V{y_of(0):.1f}Z"/>'
        for layer, values in reversed(levels)
        if not layer.line
    ]
    lines = [
        f'<path class="line {escape(layer.colour)}" d="M0 {y_of(np.nan_to_num(values[0])):.1f}{steps(values)}"/>'
        for layer, values in levels
        if layer.line and len(values)
    ]
    bins = zip(xs, np.diff(positions).tolist(), edges_ms, _readings(series, kind), strict=False)
    readings = [
        f'<rect x="{x}" width="{width:.1f}" height="{height}" data-at="{int(at_ms)}" data-tip="{tip}"/>'
        for x, width, at_ms, tip in bins
        if tip
    ]
    plot = (
        f'<svg width="100%" height="{height}" viewBox="0 0 1000 {height}" preserveAspectRatio="none">'
        f'{"".join(areas + lines)}<g class="readings">{"".join(readings)}</g></svg>'
    )
    caption = legend((layer.name, layer.colour) for layer in series) if len(series) > 1 else ""
    return figure(label, grid + axis.ticks(height) + plot, height, caption)


def _readings(series: Sequence[Series], kind: Kind) -> Iterator[str]:
    """Return each bin's escaped tooltip: the values that are not zero, or else the first series' zero."""
    columns = []
    for layer in series:
        name = escape(layer.name)
        texts = {value: f"{name}: {html.escape(kind.show(value))}" for value in set(layer.values) if abs(value) > 0}
        columns.append([texts.get(value) for value in layer.values])
    nothing = escape(f"{series[0].name}: {kind.show(0)}") if series else ""
    blanks = ("" if math.isnan(value) else nothing for layer in series[:1] for value in layer.values)
    return ("\n".join(filter(None, lines)) or blank for blank, *lines in zip(blanks, *columns, strict=True))


def histogram(
    label: str,
    edges: Sequence[float],
    counts: Sequence[int],
    kind: Kind,
    noun: str = "task",
    url: Callable[[float, float], str] | None = None,
    height: int = 96,
    plural: str | None = None,
) -> Markup:
    """Return bars of equal width. `url` links a bar to the rows from its lower edge to below its upper one."""
    y_of, grid = value_axis(0, max(counts, default=0), NUMBER, height)
    width = 100 / max(len(counts), 1)
    bars = []
    for index, count in enumerate(counts):
        if count:
            low, high = edges[index], edges[index + 1]
            # One outlier among thousands must still show.
            tall = max(height - y_of(count), 3)
            tip = escape(f"{counted(count, noun, plural)} from {kind.show(low)} to {kind.show(high)}")
            bar = (
                f'<rect class="hit" x="{index * width:.2f}%" width="{width:.2f}%" height="{height}"/><rect class="bar" '
                f'x="{(index + 0.06) * width:.2f}%" width="{0.88 * width:.2f}%" y="{height - tall:.1f}" '
                f'height="{tall:.1f}" rx="1.5"/>'
            )
            opening = f'a href="{escape(url(low, high))}" aria-label="{tip}"' if url else "g"
            bars.append(f'<{opening} data-tip="{tip}">{bar}</{opening[0]}>')
    marks = (
        {0: "first", len(counts) // 2: "", len(counts): "last"}
        if len(counts) > 3
        else {0: "first", len(counts): "last"}
    )
    ticks = "".join(
        f'<text class="tick {style}" x="{index * width:.2f}%" y="{height + 17}">'
        f"{escape(kind.show(edges[index]))}</text>"
        for index, style in marks.items()
    )
    return figure(label, grid + ticks + "".join(bars), height, style="histogram c0")


def meter(parts: Iterable[tuple[float, str]], total: float, style: str = "") -> Markup:
    """Return a thin bar of amounts and their colours. It only illustrates numbers that stand beside it."""
    rects, start = [], 0.0
    for amount, colour in parts:
        if amount > 0 and total > 0:
            share = min(100 * amount / total, 100 - start)
            rects.append(f'<rect class="{escape(colour)}" x="{start:.1f}%" width="{share:.1f}%" height="100%"/>')
            start += share
    return Markup(f'<svg class="meter {escape(style)}" aria-hidden="true">{"".join(rects)}</svg>')


def breakdown(parts: Sequence[tuple[str, float, str]], kind: Kind) -> Markup:
    """Return one bar of names, amounts and colours, with a list of their shares."""
    total = sum(amount for _, amount, _ in parts)
    items = "".join(
        f'<li class="{escape(colour)}">{term(name)}<b>{escape(kind.show(amount))}</b>'
        f"<span>{escape(percent(amount / total))}</span></li>"
        for name, amount, colour in parts
        if amount > 0
    )
    bar = meter([(amount, colour) for _, amount, colour in parts], total, "thick")
    return Markup(f'{bar}<ul class="legend shares">{items}</ul>')
