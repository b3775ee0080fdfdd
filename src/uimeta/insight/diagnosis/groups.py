"""Statistics of many groups at once, such as the tasks of every stage."""

from dataclasses import dataclass

import numpy as np

from uimeta.columns import Floats, Ints, Mask

_VALUE_BITS = 40
_MAX_VALUE = 2**_VALUE_BITS - 1


@dataclass(frozen=True)
class Groups:
    """Assigns rows to groups. Values must not be negative, and a statistic of a group without any is zero."""

    # This gives the group of each row.
    ids: Ints
    size: int

    @classmethod
    def by(cls, keys: Ints) -> "Groups":
        """Return a group for each distinct key, in their order."""
        if len(keys) and keys.min() >= 0 and keys.max() < len(keys):
            # Counting is several times as quick as sorting.
            ranks = (np.bincount(keys) > 0).cumsum()
            return cls(ranks[keys] - 1, int(ranks[-1]))
        distinct, ids = np.unique(keys, return_inverse=True)
        return cls(ids, len(distinct))

    def split(self, keys: Ints) -> "Groups":
        """Return a group for each distinct key within each of these groups."""
        offsets = keys - keys.min(initial=0)
        return Groups.by(self.ids * (offsets.max(initial=0) + 1) + offsets)

    def sum(self, values: Ints | Floats | Mask) -> Floats:
        return np.bincount(self.ids, values, self.size).astype(np.float64)

    def max(self, values: Ints | Floats) -> Floats:
        largest = np.zeros(self.size)
        np.maximum.at(largest, self.ids, values.astype(np.float64))
        return largest

    def min(self, values: Ints | Floats, among: Mask) -> Floats:
        """Return each group's least value among these rows, or infinity if it has none of them."""
        smallest = np.full(self.size, np.inf)
        np.minimum.at(smallest, self.ids[among], values[among].astype(np.float64))
        return smallest

    def median(self, values: Ints | Floats, among: Mask) -> Floats:
        """Return each group's median as an integer. It is the lower middle value, so that one of two can stand out."""
        ids = self.ids[among]
        ordered = np.sort(ids << _VALUE_BITS | np.minimum(np.maximum(values[among], 0), _MAX_VALUE).astype(np.int64))
        counts = np.bincount(ids, minlength=self.size)
        middles = (counts.cumsum() - counts + (counts - 1) // 2)[counts > 0]
        medians = np.zeros(self.size)
        medians[counts > 0] = ordered[middles] & _MAX_VALUE
        return medians
