"""Lets a bounded number of things stand for any number, so that a stream of weeks is examined quickly."""

import numpy as np

from uimeta.columns import Floats, Ints

SAMPLE_SIZE = 500


def sample_weights(costs: Ints | Floats, size: int = SAMPLE_SIZE) -> Floats:
    """Return for each item how many similar ones it stands for, or 0 if it is not drawn.

    Items without a cost are never drawn. The costliest stand for themselves, as all do if they are few. The others are
    drawn at even steps through their cost, so the weighted costs add up to the true total.
    """
    weights = (costs > 0).astype(np.float64)
    if weights.sum() <= size:
        return weights
    order = np.argsort(-costs, kind="stable")[: int(weights.sum())]
    ordered = costs[order].astype(np.float64)
    # Each number of things that stand for themselves has a step with which the rest would fill the sample.
    steps = ordered[::-1].cumsum()[::-1][:size] / np.arange(size, 0, -1)
    certain = int(np.argmax(ordered[:size] <= steps))
    marks = (np.arange(size - certain) + 0.5) * steps[certain]
    drawn = certain + ordered[certain:].cumsum().searchsorted(marks)
    weights[order[certain:]] = 0
    weights[order[drawn]] = steps[certain] / ordered[drawn]
    return weights
