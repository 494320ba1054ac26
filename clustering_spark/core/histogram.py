"""Weighted upper quantiles: of values at hand, and by a histogram that merges."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clustering_spark.core.rows import Block, Features, Floats

_BINS = 1 << 15


class Binning(NamedTuple):
    """Bins from `low` to `high`, neither negative, and one on each side for the other values."""

    values: Callable[[Features], Floats]
    low: float
    high: float


@dataclass
class Histogram:
    weight: Floats
    least: Floats
    greatest: Floats

    def merge(self, other: "Histogram") -> "Histogram":
        return Histogram(
            self.weight + other.weight,
            np.minimum(self.least, other.least),
            np.maximum(self.greatest, other.greatest),
        )


def fill_histogram(blocks: Iterable[Block], binning: Binning) -> Histogram:
    found = Histogram(np.zeros(_BINS + 2), np.full(_BINS + 2, np.inf), np.zeros(_BINS + 2))
    # The bits of such doubles sort as they do, and bins of bits suit any range.
    low, high = np.array([binning.low, binning.high]).view(np.int64)
    width = (high - low) // _BINS + 1
    for x, w in blocks:
        values = binning.values(x)
        bins = np.clip((values.view(np.int64) - low) // width, -1, _BINS) + 1
        np.add.at(found.weight, bins, w)
        np.minimum.at(found.least, bins, values)
        np.maximum.at(found.greatest, bins, values)
    return found


def trimming_threshold(values: Floats, w: Floats, fraction: float) -> float:
    """The least value that leaves out no more than `fraction` of the weight."""
    order = np.argsort(values)
    return float(values[order[first_beyond(w[order], fraction)]])


def first_beyond(ascending_weights: Floats, fraction: float) -> int:
    """The first position after which at most `fraction` of the weight remains."""
    running = np.cumsum(ascending_weights)
    # The slack keeps 10% of 100 rows at 10, whichever way the product rounds.
    return int(np.searchsorted(running, running[-1] * (1 - fraction) * (1 - 1e-12)))
