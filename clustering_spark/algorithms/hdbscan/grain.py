"""The finest detail that rows can show, which the defaults of both density methods respect.

Three things limit it: chance, which takes several neighbours to even out; repeats, which add weight
but no evidence; and rounding, which parts rows that belong together.
"""

import math
from typing import NamedTuple

import numpy as np

from clustering_spark.core.neighbours.search import Search
from clustering_spark.core.neighbours.spanning import (
    SpanningTree,
    spanning_tree,
    spanning_tree_given,
)
from clustering_spark.core.rows import Block, Floats, dense
from clustering_spark.core.sample import Sample

_FEWEST_NEIGHBOURS, _SMALLEST_CLUSTER = 5, 8
# With no more distinct rows than this, each much-repeated one is a cluster and not a rounded value.
_FEW_POINTS = 50
# So that rows that differ by one step are neighbours even if they also differ a little otherwise.
_PAST_A_STEP = 1.1
_MOST_ROWS, _MOST_VALUES = 16_384, 1 << 21
_PROBES, _PROBED_NEIGHBOURS = 1000, 10


class Grain(NamedTuple):
    total: float
    unit: float  # The weight of a usual point.

    @classmethod
    def of(cls, w: Floats) -> "Grain":
        total = float(w.sum())
        return cls(total, max(1.0, min(float(np.median(w)), total / (2 * _FEW_POINTS))))

    @property
    def min_size(self) -> int:
        return max(2, round(min(_SMALLEST_CLUSTER * self.unit, self.total / 4)))

    @property
    def min_pts(self) -> int:
        """It grows as log n, as a consistent tree needs (Chaudhuri and Dasgupta 2010)."""
        neighbours = max(_FEWEST_NEIGHBOURS, int(math.log(self.total / self.unit)) - 3)
        return max(2, round(min(neighbours * self.unit, self.total / 4)))


def intrinsic_dimension(sample: Sample) -> float:
    """How many dimensions the rows fill, up close (Levina and Bickel 2004)."""
    x = _some(sample).x
    distances = Search(x).k_nearest(x[:_PROBES], 1 + _PROBED_NEIGHBOURS)[0][:, 1:]
    distances = distances[distances.all(axis=1)]
    growth = np.log(distances[:, -1:] / distances[:, :-1]).mean() if distances[:, 1:].size else 1.0
    return max(1.0, 1 / max(float(growth), 1 / x.shape[1]))


def rounding_steps(x: Floats, sample: Sample, metric: str) -> Floats:
    """For each row of x, a little more than the widest step to the next value of a count or flag.

    Rows that share such a value look dense only for want of decimals. It is 0 for most data.
    """
    steps = np.zeros(len(x))
    if metric != "euclidean" or len(sample) <= _FEW_POINTS:
        return steps
    some = _some(sample)
    for feature, column in enumerate(some.x.T):
        values, widths = _steps(column, some.w)
        if len(values):
            at = np.searchsorted(values, x[:, feature]).clip(max=len(values) - 1)
            np.maximum(steps, np.where(values[at] == x[:, feature], widths[at], 0), out=steps)
    return _PAST_A_STEP * steps


def blurred_tree(points: Sample, min_pts: float, steps: Floats) -> SpanningTree:
    """The spanning tree when no core distance is less than the point's step.

    Among rows of unlike weights, such as revenues, each heavy one would be a peak of its own. A
    core distance then also holds a few distinct rows.
    """
    x, w = points.block
    own = w * points.chance
    is_weighted = len(w) > _FEW_POINTS and np.ptp(own) > 1e-9 and np.mean(np.isclose(own, 1)) < 0.5
    if not (is_weighted or steps.any()):
        return spanning_tree(x, w, min_pts)
    search = Search(x)
    core = np.maximum(search.core_distances(w, min_pts), steps)
    if is_weighted:
        core = np.maximum(core, search.core_distances(np.ones(len(w)), _FEWEST_NEIGHBOURS))
    return spanning_tree_given(x, core)


def _some(sample: Sample) -> Block:
    """The survey's sample is in random order."""
    x, w = sample.block.take(slice(min(_MOST_ROWS, 1 + _MOST_VALUES // sample.x.shape[1])))
    return Block(dense(x), w)


def _steps(column: Floats, w: Floats) -> tuple[Floats, Floats]:
    """The values that many rows share, and the step from each to a neighbour that is no rarity."""
    values, which, counts = np.unique(column, return_inverse=True, return_counts=True)
    weights, gaps = np.bincount(which, w), np.diff(values)
    if len(gaps) > 1:
        # A gap far wider than those beside it lies between groups.
        beside = np.pad(gaps, 1)
        gaps = np.where(gaps <= 2 * np.maximum(beside[:-2], beside[2:]), gaps, 0)
    up = np.append(gaps * (4 * weights[1:] >= weights[:-1]), 0)
    down = np.append(0, gaps * (4 * weights[:-1] >= weights[1:]))
    widths = np.maximum(up, down)
    is_shared = counts >= _SMALLEST_CLUSTER
    is_step = is_shared & (widths > 0)
    return values[is_step], widths[is_step]
