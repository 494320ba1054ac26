"""The minimum spanning tree of mutual reachability."""

from typing import NamedTuple

import numpy as np

from clustering_spark.core.hashing import row_hashes
from clustering_spark.core.jit import jit_fast
from clustering_spark.core.neighbours.search import Search
from clustering_spark.core.rows import Floats, Ints


class SpanningTree(NamedTuple):
    a: Ints  # (n - 1)
    b: Ints
    heights: Floats  # Rising.
    core: Floats  # (n)


def spanning_tree(x: Floats, w: Floats, min_pts: float) -> SpanningTree:
    return spanning_tree_given(x, Search(x).core_distances(w, min_pts))


def spanning_tree_given(x: Floats, core: Floats) -> SpanningTree:
    order = row_hashes(x).argsort()
    partner, heights = np.zeros(len(x), int), np.full(len(x), np.inf)
    _prim(x[order], core[order], partner, heights, np.zeros(len(x), bool))
    rising = 1 + heights[1:].argsort(kind="stable")
    return SpanningTree(order[rising], order[partner[rising]], heights[rising], core)


@jit_fast
def _prim(x: Floats, core: Floats, partner: Ints, heights: Floats, done: Ints) -> None:
    last = 0
    for _ in range(len(x) - 1):
        done[last], best = True, -1
        for i in range(len(x)):
            if not done[i]:
                squared = 0.0
                for j in range(x.shape[1]):
                    squared += (x[i, j] - x[last, j]) ** 2
                height = max(np.sqrt(squared), core[i], core[last])
                if height < heights[i]:
                    heights[i], partner[i] = height, last
                if best < 0 or heights[i] < heights[best]:
                    best = i
        last = best
