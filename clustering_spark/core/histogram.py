"""A mergeable histogram that also knows the least and greatest value in each bin."""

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
