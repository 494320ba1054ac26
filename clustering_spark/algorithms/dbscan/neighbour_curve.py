"""The sorted distances to the minPts-th neighbour, which is the usual guide to eps."""

import math
from typing import Any, NamedTuple

import numpy as np

from clustering_spark.algorithms.dbscan.neighbours import (
    MOST_NEIGHBOURS,
    Neighbours,
    find_neighbours,
)
from clustering_spark.algorithms.dbscan.params import SMALLEST_EPS
from clustering_spark.core.metrics import from_chord
from clustering_spark.core.neighbours.kdtree import TREE_DIMENSIONS
from clustering_spark.core.rows import dense
from clustering_spark.engine.progress import report
from clustering_spark.engine.rows import Rows

_PROBES, _WIDE_PROBES, _MOST_VALUES = 4096, 1024, 1 << 22


class Curve(NamedTuple):
    """For a sample of distinct rows."""

    neighbours: Neighbours
    metric: str
    min_pts: int

    @classmethod
    def of(cls, rows: Rows, min_pts: int, metric: str) -> "Curve":
        """One pass."""
        report("Measuring distances to neighbours")
        dim = rows.survey.dim
        count = _PROBES if dim <= TREE_DIMENSIONS else min(_WIDE_PROBES, 1 + _MOST_VALUES // dim)
        count = max(1, min(count, MOST_NEIGHBOURS // (min_pts + 1)))
        probes = dense(rows.survey.sample.x[:count])  # The sample is in random order.
        return cls(rows.map_reduce(find_neighbours, (probes, min_pts)), metric, min_pts)

    def knee(self) -> float:
        """Where the distances turn upward, in their upper half. It is above zero."""
        core, apart = self.neighbours.core_distances(), self.neighbours.apart
        if not np.isfinite(apart).all():
            return 1.0  # All rows are the same, and any eps will do.
        # Repeats make a row core at distance 0, which says nothing of the gaps that eps must span.
        curve = np.quantile(np.maximum(core, apart), np.linspace(0.5, 0.98, 97))
        return float(curve[(np.linspace(curve[0], curve[-1], len(curve)) - curve).argmax()])

    def describe(self) -> dict[str, Any]:
        shares = np.arange(201) / 200
        distances = np.quantile(self.neighbours.core_distances(), shares)
        return {
            "min_pts": self.min_pts,
            "shares": shares.tolist(),
            "distances": from_chord(distances, self.metric).tolist(),
            "knee": as_eps(self.knee(), self.metric),
        }


def as_eps(radius: float, metric: str) -> float:
    """A distance between embedded points in the metric's terms, rounded up to three digits."""
    eps = max(float(from_chord(np.array(radius), metric)), SMALLEST_EPS) * (1 + 1e-6)
    unit = 10.0 ** (math.floor(math.log10(eps)) - 2)
    eps = float(f"{math.ceil(eps / unit) * unit:.3g}")
    return min(eps, 2.0) if metric == "cosine" else eps
