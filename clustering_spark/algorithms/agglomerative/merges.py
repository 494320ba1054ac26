"""A tree as a list of merges, in SciPy's linkage form, and its cuts."""

from typing import NamedTuple

import numpy as np

from clustering_spark.core.rows import Floats, Ints


class Merges(NamedTuple):
    """Merge i joins the cluster that holds leaf `left[i]` to the one that holds `right[i]`.

    Equal heights keep their order, so a merge must be listed after those that made its parts.
    """

    left: Ints
    right: Ints
    heights: Floats


def linkage_matrix(merges: Merges) -> Floats:
    """(n - 1, 4): two node ids, their height and their number of leaves, by rising height."""
    order = np.argsort(merges.heights, kind="stable")
    size = len(order) + 1
    parent, leaves, rows = list(range(2 * size - 1)), [1] * size, []

    def root(node: int) -> int:
        while parent[node] != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    for left, right, height in zip(*(part[order].tolist() for part in merges), strict=True):
        a, b = root(left), root(right)
        parent[a] = parent[b] = len(leaves)
        leaves.append(leaves[a] + leaves[b])
        rows.append((min(a, b), max(a, b), height, leaves[-1]))
    return np.array(rows, dtype=np.float64).reshape(-1, 4)


def cut(linkage: Floats, k: int) -> Ints:
    """Each leaf's cluster, 0 to k - 1 in no set order, once the last k - 1 merges are undone."""
    return np.unique(top_nodes(linkage, k), return_inverse=True)[1]


def top_nodes(linkage: Floats, k: int) -> Ints:
    """Like `cut`, but a cluster goes by the id of its node in the tree."""
    size = len(linkage) + 1
    top = np.arange(2 * size - k)
    top[linkage[: size - k, :2].astype(np.int64)] = top[size:, None]
    # Pointer jumping: even a tree that is one long chain takes only log n steps.
    while not np.array_equal(top, higher := top[top]):
        top = higher
    return top[:size]
