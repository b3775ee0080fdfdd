"""The runs of a scope that someone may see, and their sums by day and by group."""

import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uimeta.columns import Floats, Ints, Mask
from uimeta.fleet.arrow import encoded
from uimeta.fleet.reader import ColumnTest, Fleet
from uimeta.fleet.run_table import ID_COLUMNS, outcomes_now, run_table
from uimeta.fleet.scope import JOB, TAG, USER, FleetScope
from uimeta.fleet.tables import FleetTable
from uimeta.model.application import EARLIEST_MS, Outcome
from uimeta.text import DAY_MS
from uimeta.views.cost import money

_HELD = ("core_hours", "memory_gib_hours")
_SAVINGS = ("saving_core_hours", "saving_gib_hours")


class FleetRuns:
    """The runs that a scope selects, as places in the shared `table`. A run belongs to the period of its start.

    With `earlier_ms`, `selected` also holds the period before, and at least that much time before this one.
    """

    def __init__(self, fleet: Fleet, scope: FleetScope, earlier_ms: int | None = None) -> None:
        self.fleet, self.scope = fleet, scope
        listed = np.flatnonzero(fleet.index.listed)
        starts_ms, latest_ms = _starts(fleet, listed)
        self.from_ms, self.to_ms = scope.period(latest_ms)
        self.ends_at_latest_start = scope.to_ms is None and self.to_ms >= latest_ms
        # A run that is dated in the future counts as of its log's writing, which may be after every other start.
        until_ms = np.iinfo(np.int64).max if self.ends_at_latest_start else self.to_ms
        length_ms = self.to_ms - self.from_ms + 1
        since_ms = self.from_ms - (0 if earlier_ms is None else max(earlier_ms, length_ms))
        wanted = (starts_ms >= since_ms) & (starts_ms <= until_ms)
        self.table, places = run_table(fleet, listed[wanted])
        self._numbers: dict[str, Any] = {}
        self.starts_ms = np.zeros(len(self.table), np.int64)
        self.starts_ms[places] = np.minimum(starts_ms[wanted], self.to_ms)

        matches = np.zeros(len(self.table), np.bool_)
        matches[places] = True
        for dimension, value in scope.filters.items():
            matches &= self._having(dimension, value)
        self.selected = np.flatnonzero(matches)
        selected_ms = self.starts_ms[self.selected]
        self.in_period = self.selected[selected_ms >= self.from_ms]
        self.before = self.selected[(selected_ms < self.from_ms) & (selected_ms >= self.from_ms - length_ms)]

    def numbers(self, name: str) -> Any:
        """Return a column of the whole table."""
        if name not in self._numbers:
            self._numbers[name] = self.table[name].to_numpy()
        return self._numbers[name]

    def release(self) -> None:
        """Free the arrays, which ends its use. A rendered template refers to it until Python next collects cycles."""
        vars(self).clear()

    @cached_property
    def failed(self) -> Mask:
        return outcomes_now(self.table, Outcome.FAILED)

    @cached_property
    def costs(self) -> Floats:
        """What each run is ranked by: money, or core-hours where no price is configured."""
        cores: Floats = self.numbers("core_hours")
        settings = self.fleet.settings
        return money(cores, self.numbers("memory_gib_hours"), settings) if settings.has_prices else cores

    @property
    def uncounted(self) -> int:
        """How many runs of the period are over and still lack their stored rows."""
        lacking = ~self.numbers("counted") & ~outcomes_now(self.table, Outcome.RUNNING)
        return int(lacking[self.in_period].sum())

    def rows(self, places: Ints, *names: str) -> list[dict[str, Any]]:
        """Return a few runs, with their ids and the named columns."""
        return self.table.select(["app_id", "attempt_id", *names]).take(places).to_pylist()

    def listed(self, table: str, places: Ints, *names: str) -> tuple[Ints, pa.Table]:
        """Return the findings, errors or hosts of some runs, and the place of the run that each belongs to."""
        wanted = np.zeros(len(self.table), np.bool_)
        wanted[places] = True
        owners = np.arange(len(wanted)).repeat(pc.list_value_length(self.table[f"{table}:{names[0]}"]).to_numpy())
        columns = pa.table({name: pc.list_flatten(self.table[f"{table}:{name}"]) for name in names})
        return owners[wanted[owners]], columns.filter(wanted[owners])

    def stored(
        self, table: FleetTable, places: Ints, names: Sequence[str], test: ColumnTest | None = None
    ) -> Iterator[pa.Table]:
        """Yield pieces of a stored table for runs in ascending places. Each row has its run's `place`."""
        wanted = np.zeros(len(self.table), np.bool_)
        wanted[places] = True
        attempts = self.table.select(list(ID_COLUMNS)).filter(wanted)
        for rows, counts, columns in self.fleet.stored_columns(table, names, attempts, test):
            yield pa.table(columns | {"place": places[rows].repeat(counts)})

    def sums(self, places: Ints, groups: Ints, count: int) -> dict[str, Any]:
        """Return the sums of each of `count` groups, given the group of each run."""
        columns = {name: self.numbers(name) for name in (*_HELD, *_SAVINGS)} | {"cost": self.costs}
        sums = {name: np.bincount(groups, values[places], count).astype(np.float64) for name, values in columns.items()}
        failed = np.bincount(groups[self.failed[places]], minlength=count)
        return {"runs": np.bincount(groups, minlength=count), "failed_runs": failed, **sums}

    def by_day(self) -> pa.Table:
        """Return the sums of each day in UTC. The period may hold only a part of its first day and of its last."""
        first, last = self.from_ms // DAY_MS, self.to_ms // DAY_MS
        days_ms = np.arange(first, last + 1) * DAY_MS
        sums = self.sums(self.in_period, self.starts_ms[self.in_period] // DAY_MS - first, len(days_ms))
        bounds = {"from_ms": np.maximum(days_ms, self.from_ms), "to_ms": np.minimum(days_ms + DAY_MS - 1, self.to_ms)}
        return pa.table(bounds | sums)

    def by_group(self, dimension: str) -> pa.Table:
        """Return the sums of each value that a run of this period or the one before has, the costliest first.

        A job is a name and a user. A run with several tags counts under each.
        """
        places = np.concatenate([self.in_period, self.before])
        if dimension == TAG:
            places, values = self._tags(places)
        else:
            values = pa.array(self.numbers("job_hash")[places]) if dimension == JOB else self.table[dimension]
            values = values if dimension == JOB else _null_if_empty(values.take(places))
        groups, labels = encoded(values)
        now = self.starts_ms[places] >= self.from_ms
        sums = self.sums(places[now], groups[now], len(labels))
        previous = self.sums(places[~now], groups[~now], len(labels))
        names = {"name": labels, "user": pa.nulls(len(labels), pa.string())}
        if dimension == JOB:
            examples = np.zeros(len(labels), np.int64)
            examples[groups] = places
            names = {"name": self.table[JOB].take(examples), "user": self.table[USER].take(examples)}
        before = {f"previous_{name}": previous[name] for name in ("runs", "failed_runs", *_HELD, "cost")}
        return pa.table(names | sums | before).take(np.argsort(-sums["cost"], kind="stable"))

    def _tags(self, places: Ints) -> tuple[Ints, Any]:
        """Return each run once for each of its tags, or once with null if it has none."""
        tags = self.table[TAG].take(places)
        counts = pc.list_value_length(tags).to_numpy()
        pairs = pa.table({"place": places.repeat(counts), "tag": pc.list_flatten(tags)})
        pairs = pairs.group_by(["place", "tag"], use_threads=False).aggregate([])
        untagged = places[counts == 0]
        values = pa.chunked_array([*pairs["tag"].chunks, pa.nulls(len(untagged), pa.string())])
        return np.concatenate([pairs["place"].to_numpy(), untagged]), values

    def _having(self, dimension: str, value: str | None) -> Mask:
        column: Any = self.table[dimension]
        if dimension != TAG:
            return np.asarray(pc.equal(column.fill_null(""), pa.scalar(value or "")).to_numpy(), np.bool_)
        counts = pc.list_value_length(column).to_numpy()
        if value is None:
            return np.asarray(counts == 0, np.bool_)
        matches = np.zeros(len(counts), np.bool_)
        is_it = np.asarray(pc.equal(pc.list_flatten(column), pa.scalar(value)).to_numpy(), np.bool_)
        matches[np.arange(len(counts)).repeat(counts)[is_it]] = True
        return matches


def best_of_each(groups: Ints, scores: Any) -> Ints:
    """Return the position of the highest score in each group that has any, in the order of the groups."""
    order = np.lexsort((scores, groups))
    best: Ints = order[np.diff(groups[order], append=-1) != 0]
    return best


def _null_if_empty(texts: Any) -> Any:
    return pc.if_else(pc.equal(texts, pa.scalar("")), pa.scalar(None, pa.string()), texts)


def _starts(fleet: Fleet, rows: Ints) -> tuple[Ints, int]:
    """Return when these attempts of the catalog started, and the latest start.

    An attempt that is dated after its log was written must not move the period, and counts as of that writing.
    """
    starts_ms, written_ms = fleet.index.numbers("since_ms")[rows], fleet.index.numbers("source_modified_ms")[rows]
    now_ms = time.time_ns() // 1_000_000
    # Some tools give a copied file a time before Spark existed.
    written_ms = np.where(written_ms > EARLIEST_MS, np.minimum(written_ms, now_ms), now_ms)
    is_ahead = starts_ms > written_ms + DAY_MS
    starts_ms = np.where(is_ahead, written_ms, starts_ms)
    return starts_ms, int((starts_ms if is_ahead.all() else starts_ms[~is_ahead]).max(initial=0))
