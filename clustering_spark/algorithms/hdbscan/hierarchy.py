"""From a spanning tree to the condensed tree (Campello, Moulavi and Sander 2013).

A height is a mutual reachability distance. Going down, a cluster is born where its parent splits,
sheds points, and dies where it splits in turn or becomes too small.
"""

from typing import NamedTuple

import numpy as np

from clustering_spark.algorithms.agglomerative.merges import Merges, linkage_matrix
from clustering_spark.core.jit import jit_tight
from clustering_spark.core.metrics import from_chord
from clustering_spark.core.neighbours.spanning import SpanningTree
from clustering_spark.core.rows import Floats, Ints

# Fractional weights that add up to a size may fall short of it by rounding.
_ROUNDING = 1 + 1e-10


class Hierarchy(NamedTuple):
    """Nodes 0 to n - 1 are the points, and node n + i is merge i."""

    children: Ints  # (n - 1, 2)
    heights: Floats  # A point's is its core distance, at which its copies join.
    weights: Floats
    # The most weight that holds together strictly below the parent. Where merges tie, as on a
    # grid, the nodes between them are accidents of their order, and must not count as clusters.
    solid: Floats
    distances: Floats  # The heights in the metric's own terms, in which stability is measured.

    @classmethod
    def of(cls, tree: SpanningTree, w: Floats, metric: str) -> "Hierarchy":
        children = linkage_matrix(Merges(tree.a, tree.b, tree.heights))[:, :2].astype(np.int32)
        weights = np.concatenate([w, np.empty(len(children))])
        heights = np.concatenate([tree.core, tree.heights])
        found = cls(children, heights, weights, np.zeros(len(weights)), from_chord(heights, metric))
        _weigh(found)
        return found

    @property
    def total(self) -> float:
        return float(self.weights[-1])


class Branches(NamedTuple):
    """The condensed tree. Branch 0 is the root; siblings 2i + 1 and 2i + 2 follow parents."""

    parent: Ints  # -1 for the root.
    birth: Floats  # The root's is the highest merge.
    weight: Floats  # At birth.
    solid: Floats


class Condensed(NamedTuple):
    branches: Branches
    branch: Ints  # For each node, the last branch that it is in,
    exit: Floats  # and the height at which it leaves that branch, or breaks up.


def condense(hierarchy: Hierarchy, min_size: float) -> Condensed:
    nodes = len(hierarchy.heights)
    room = min(nodes, 3 + 2 * int(hierarchy.total / min_size))
    branches = Branches(np.empty(room, np.int32), *np.empty((3, room)))
    found = Condensed(branches, np.zeros(nodes, np.int32), hierarchy.heights.copy())
    count = _condense(hierarchy, min_size, found)
    return found._replace(branches=Branches._make(column[:count].copy() for column in branches))


def lifetimes(hierarchy: Hierarchy, condensed: Condensed, sizes: Floats) -> tuple[Floats, Floats]:
    """How long each branch's rows stay in it, summed over them: in 1 / distance, and in height.

    The first is its stability. Both are (sizes, branches), for each of the rising least `sizes`,
    none of which is below that of `condensed`.
    """
    sums = np.zeros((2, len(sizes), len(condensed.branches.parent)))
    _add_lifetimes(hierarchy, condensed.branch, sizes, sums[0], sums[1])
    stability, spans = sums[:, ::-1].cumsum(axis=1)[:, ::-1]
    return stability, spans


def subtree_sums(parent: Ints, values: Floats) -> Floats:
    _add_upward(parent, sums := values.copy())
    return sums


def subtree_minima(parent: Ints, values: Floats) -> Floats:
    _lower_upward(parent, minima := values.copy())
    return minima


@jit_tight
def _weigh(hierarchy: Hierarchy) -> None:
    children, heights, weights, solid, _ = hierarchy
    n = len(children) + 1
    for node in range(n, 2 * n - 1):
        weights[node] = solid[node] = 0.0
        for side in range(2):
            child = children[node - n, side]
            weights[node] += weights[child]
            if heights[child] < heights[node]:
                solid[child] = weights[child] * _ROUNDING
            # Stays only if this node's own parent ties with it.
            solid[node] = max(solid[node], solid[child])
    solid[-1] = weights[-1] * _ROUNDING


@jit_tight
def _condense(hierarchy: Hierarchy, min_size: float, found: Condensed) -> int:
    children, heights, weights, solid, _ = hierarchy
    branches, branch, exits = found
    branches.parent[0], branches.birth[0] = -1, heights[-1]
    branches.weight[0], branches.solid[0] = weights[-1], solid[-1]
    n, count = len(children) + 1, 1
    for node in range(2 * n - 2, n - 1, -1):
        left, right = children[node - n, 0], children[node - n, 1]
        is_split = min(solid[left], solid[right]) >= min_size
        for child in (left, right):
            branch[child] = count if is_split else branch[node]
            if is_split:
                branches.parent[count], branches.birth[count] = branch[node], heights[node]
                branches.weight[count], branches.solid[count] = weights[child], solid[child]
                count += 1
            elif solid[child] < min_size:
                exits[child] = exits[node]
    return count


@jit_tight
def _add_lifetimes(
    hierarchy: Hierarchy, branch: Ints, sizes: Floats, stability: Floats, spans: Floats
) -> None:
    """Each node's part goes to the largest size at which it still counts."""
    children, heights, weights, solid, distances = hierarchy
    n = len(children) + 1
    for node in range(n, 2 * n - 1):
        for side in range(2):
            child = children[node - n, side]
            if solid[child] >= sizes[0] and heights[child] < heights[node]:
                size = len(sizes) - 1
                while sizes[size] > solid[child]:
                    size -= 1
                rise = 1 / distances[child] - 1 / distances[node]
                stability[size, branch[child]] += weights[child] * rise
                spans[size, branch[child]] += weights[child] * (heights[node] - heights[child])


@jit_tight
def _add_upward(parent: Ints, values: Floats) -> None:
    for branch in range(len(parent) - 1, 0, -1):
        values[parent[branch]] += values[branch]


@jit_tight
def _lower_upward(parent: Ints, values: Floats) -> None:
    for branch in range(len(parent) - 1, 0, -1):
        values[parent[branch]] = min(values[parent[branch]], values[branch])
