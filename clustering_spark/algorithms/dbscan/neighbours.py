"""How far some probe rows are from their minPts-th neighbour among all rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from clustering_spark.algorithms.dbscan.steps import Rule
from clustering_spark.algorithms.dbscan.tables import Points, collapse
from clustering_spark.core.neighbours.kdtree import TREE_DIMENSIONS
from clustering_spark.core.pairs import Pairs
from clustering_spark.core.rows import Block, Floats, Ints

# The most neighbours that are kept for all probes together.
MOST_NEIGHBOURS = 1 << 22


@dataclass
class Neighbours:
    """Each probe's nearest points, as many as it takes to make up the weight of a core point."""

    distances: Floats  # (m, k) Rising.
    weights: Floats  # (m, k)
    apart: Floats  # (m) The distance to the nearest point that is not a copy of the probe.
    enough: float

    def merge(self, other: "Neighbours") -> "Neighbours":
        distances = np.hstack([self.distances, other.distances])
        order = distances.argsort(axis=1)[:, : MOST_NEIGHBOURS // len(distances)]
        weights = np.take_along_axis(np.hstack([self.weights, other.weights]), order, axis=1)
        needed = slice(1 + (weights.cumsum(axis=1) < self.enough).sum(axis=1).max())
        distances = np.take_along_axis(distances, order[:, needed], axis=1)
        apart = np.minimum(self.apart, other.apart)
        return Neighbours(distances, weights[:, needed], apart, self.enough)

    def core_distances(self) -> Floats:
        """The least radius at which each probe is core, or the farthest known if there is none."""
        place = (self.weights.cumsum(axis=1) < self.enough).sum(axis=1)
        return self.distances[np.arange(len(place)), place.clip(max=self.distances.shape[1] - 1)]


def find_neighbours(blocks: Iterable[Block], plan: tuple[Floats, int]) -> Neighbours:
    """`plan` is the probes and minPts."""
    probes, min_weight = plan
    none = np.empty((len(probes), 0))
    found = Neighbours(none, none, np.full(len(probes), np.inf), Rule(0, min_weight).enough)
    for part in (part for block in blocks for part in Points.parts_of(block)):
        x, w, _ = collapse(part)[0]
        k = min(len(x), 1 + math.ceil(min(min_weight / w.min(), MOST_NEIGHBOURS / len(probes))))
        distances, which = _nearest(probes, x, k)
        apart = np.where(distances > 0, distances, np.inf).min(axis=1)
        found = found.merge(Neighbours(distances, w[which], apart, found.enough))
    return found


def _nearest(probes: Floats, x: Floats, k: int) -> tuple[Floats, Ints]:
    """The distances (m, k) to each probe's nearest rows of x, and which those are."""
    if x.shape[1] <= TREE_DIMENSIONS:
        from scipy.spatial import KDTree  # Slow to import, and most fits never need it.

        tree = KDTree(x, leafsize=32, compact_nodes=False, balanced_tree=False)
        distances, which = tree.query(probes, k)
        return distances.reshape(-1, k), which.reshape(-1, k)
    pairs = Pairs(probes, x)
    distances, which = np.empty((len(probes), k)), np.empty((len(probes), k), int)
    for band in pairs.bands():
        every = pairs.distances(band)
        which[band] = every.argpartition(k - 1, axis=1)[:, :k]
        distances[band] = np.take_along_axis(every, which[band], axis=1)
    return distances, which
