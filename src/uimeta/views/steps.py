"""A count that changes over time, such as that of the cores held."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uimeta.columns import Floats, Ints


@dataclass(frozen=True)
class Steps:
    """A step function of time.

    `levels[i]` holds from `times_ms[i]` to the next time. Before the first time and after the last it is zero.
    """

    times_ms: Floats
    levels: Floats

    @classmethod
    def of(cls, starts_ms: Ints | Floats, ends_ms: Ints | Floats, weights: Ints | Floats | float = 1) -> "Steps":
        """The total weight of the spans that are under way."""
        changes = np.full(len(starts_ms), weights, np.float64)
        times_ms = np.concatenate([[-1], starts_ms, np.maximum(starts_ms, ends_ms)]).astype(np.float64)
        distinct_ms, positions = np.unique(times_ms, return_inverse=True)
        return cls(distinct_ms, np.bincount(positions, np.concatenate([[0], changes, -changes])).cumsum())

    @cached_property
    def lengths_ms(self) -> Floats:
        return np.concatenate([self.times_ms[1:] - self.times_ms[:-1], [0]])

    @cached_property
    def _areas_so_far(self) -> Floats:
        return np.concatenate([[0], (self.levels * self.lengths_ms).cumsum()[:-1]])

    def at(self, times_ms: Ints | Floats) -> Floats:
        return self.levels[np.maximum(np.searchsorted(self.times_ms, times_ms, "right") - 1, 0)]

    def area(self, starts_ms: Ints | Floats, ends_ms: Ints | Floats) -> Floats:
        """Return the level multiplied by milliseconds, within each span."""
        so_far = self._areas_so_far
        areas: Floats = np.interp(ends_ms, self.times_ms, so_far) - np.interp(starts_ms, self.times_ms, so_far)
        return areas

    def mean(self, starts_ms: Ints | Floats, ends_ms: Ints | Floats) -> Floats:
        means: Floats = self.area(starts_ms, ends_ms) / np.maximum(ends_ms - starts_ms, 1)
        return means
