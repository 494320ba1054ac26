"""Choose eps: start at the knee of the neighbour distances, and move to where clusters hold."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from clustering_spark.algorithms.dbscan.in_memory import dbscan
from clustering_spark.algorithms.dbscan.labelling import Neighborhood
from clustering_spark.algorithms.dbscan.neighbours import Neighbours
from clustering_spark.algorithms.dbscan.params import SMALLEST_EPS
from clustering_spark.algorithms.dbscan.steps import Rule
from clustering_spark.algorithms.dbscan.tables import Points
from clustering_spark.core.metrics import from_chord
from clustering_spark.core.rows import NOISE, Floats, Ints
from clustering_spark.core.threads import thread_map

# Multiples of the knee to try, 9% apart. The knee tends to run low, so most lie above it.
FACTORS = 2 ** (np.arange(-5, 19) / 8)
_COST_OF_DOUBLING, _COST_OF_HALVING = 0.01, 0.12
# Once clusters have settled, a sudden change is clusters merging, and what follows is coarser.
_SETTLED, _SUDDEN, _COST_OF_MERGING = 0.97, 0.9, 0.25
# One cluster is stable for want of anything to change, which is less of an achievement.
_LONE_DISCOUNT = 0.85
_LONE_SHARE, _CRUMB = 0.95, 0.03
_CLEAR_STABILITY = 0.85
_FEW_VALUES = 50


class EpsTrial(NamedTuple):
    factor: float
    score: float
    stability: float  # The mean adjusted Rand index over one step down and two up.
    clusters: int
    noise_share: float
    is_clear: bool


def knee(neighbours: Neighbours) -> float:
    """Where the sorted distances turn upward, in their upper half. It is above zero."""
    core, apart = neighbours.core_distances(), neighbours.apart
    if not np.isfinite(apart).all():
        return 1.0  # All rows are the same, and any eps will do.
    if not core.any() and len(core) <= _FEW_VALUES:
        return float(apart.min() / 2)  # A few values, each a cluster by its repeats alone.
    # Repeats make a row core at distance 0, which says nothing of the gaps that eps must span.
    curve = np.quantile(np.maximum(core, apart), np.linspace(0.5, 0.98, 97))
    return float(curve[(np.linspace(curve[0], curve[-1], len(curve)) - curve).argmax()])


def as_eps(radius: float, metric: str) -> float:
    """A distance between embedded points in the metric's terms, rounded up to three digits."""
    eps = max(float(from_chord(np.array(radius), metric)), SMALLEST_EPS) * (1 + 1e-6)
    unit = 10.0 ** (math.floor(math.log10(eps)) - 2)
    eps = float(f"{math.ceil(eps / unit) * unit:.3g}")
    return min(eps, 2.0) if metric == "cosine" else eps


def try_factors(points: Points, start: float, min_weight: int, metric: str) -> list[EpsTrial]:
    """Cluster `points` at each multiple of their knee, `start`. The ends only give context."""

    def labels_at(factor: float) -> Ints:
        radius = Neighborhood(as_eps(start * factor, metric), metric).radius
        return dbscan(points, Rule(radius, min_weight)).labels

    labels = thread_map(labels_at, FACTORS)
    steps = np.array([_adjusted_rand(a, b) for a, b in pairwise(labels)])
    # Farther up than down: it is safer to be well short of a merge than just short of it.
    factors, stability = FACTORS[1:-2], (steps[:-2] + steps[1:-1] + steps[2:]) / 3
    has_settled = np.logical_or.accumulate((stability >= _SETTLED) & (factors >= 1))
    has_merged = np.logical_or.accumulate(has_settled & (steps[:-2] < _SUDDEN))
    costs = np.log2(factors) * np.where(factors > 1, _COST_OF_DOUBLING, -_COST_OF_HALVING)
    costs += _COST_OF_MERGING * has_merged
    return list(map(_judge, labels[1:-2], factors.tolist(), stability.tolist(), costs.tolist()))


def _judge(labels: Ints, factor: float, stability: float, cost: float) -> EpsTrial:
    sizes = np.bincount(labels[labels != NOISE])
    first, second = np.append(np.sort(sizes)[::-1], [0, 0])[:2]
    is_lone = bool(first >= _LONE_SHARE * sizes.sum() or second < _CRUMB * first)
    score = stability * (_LONE_DISCOUNT if is_lone else 1) * bool(len(sizes)) - cost
    is_clear = not is_lone and stability >= _CLEAR_STABILITY
    return EpsTrial(factor, score, stability, len(sizes), float(np.mean(labels == NOISE)), is_clear)


def _adjusted_rand(a: Ints, b: Ints) -> float:
    both = (a.astype(np.int64) << 32) + b
    in_a, in_b, in_both = (_pairs(np.unique(v, return_counts=True)[1]) for v in (a, b, both))
    if in_a == in_b == in_both:
        return 1.0
    expected = in_a * in_b / _pairs(np.array([len(a)]))
    return (in_both - expected) / ((in_a + in_b) / 2 - expected)


def _pairs(sizes: Ints | Floats) -> float:
    return float(np.sum(sizes * (sizes - 1.0)))
