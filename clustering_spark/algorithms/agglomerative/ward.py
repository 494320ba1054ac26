"""Ward's tree from the clusters' means alone, in memory linear in the leaves.

Two clusters that are each other's nearest merge, whatever else happens first. So each round
merges all such pairs, and searches for many clusters' nearest at once by matrix products.
"""

from typing import NamedTuple

import numpy as np

from clustering_spark.algorithms.agglomerative.merges import Merges
from clustering_spark.core.jit import jit, jit_tight
from clustering_spark.core.rows import Floats, Ints, middle, squared_norms
from clustering_spark.core.threads import thread_map

_UNKNOWN = -1
_QUERIES, _TARGETS = 128, 256
_SEARCHES_A_MERGE = 8


class _WardClusters(NamedTuple):
    """A mean is one of the cluster's rows, `anchors`, plus `offsets`: precise far from zero too."""

    anchors: Floats
    offsets: Floats
    centred: Floats  # the means about the middle of the data, for products
    norms: Floats  # their squared lengths less any rounding; infinite once merged away
    inverse_weight: Floats  # 1 / weight
    nearest: Ints
    costs: Floats  # the rise in the sum of squares on merging with the nearest
    floors: Floats  # the cost of the merge that made the cluster
    leaves: Ints


def ward_linkage(x: Floats, weights: Floats) -> Merges:
    origin, size = middle(x), len(x)
    clusters = _WardClusters(
        anchors=np.array(x, order="C"),
        offsets=np.zeros(x.shape),
        centred=np.ascontiguousarray(x - origin),
        norms=_safe_norms(x - origin),
        inverse_weight=1 / weights,
        nearest=np.full(size, _UNKNOWN),
        costs=np.zeros(size),
        floors=np.zeros(size),
        leaves=np.arange(size),
    )
    rounds = [Merges(clusters.leaves[:0], clusters.leaves[:0], np.empty(0))]
    budget = size
    while size > 1:
        _search(clusters, _worth_searching(clusters, budget))
        rounds.append(_merge_mutual(clusters, origin))
        merged = len(rounds[-1].heights)
        size -= merged
        # A hub is nearest to nearly all, and each merge with it would undo nearly all searches.
        # So searches are paid for by merges, which keeps the whole quadratic.
        budget = max(_SEARCHES_A_MERGE * (merged + 1), budget // 4)
        if size < 0.9 * len(clusters.leaves):
            clusters = _compact(clusters)
    return Merges(*(np.concatenate(part) for part in zip(*rounds, strict=True)))


def _safe_norms(centred: Floats) -> Floats:
    """So that |a|² + |b|² - 2a·b is never above the true squared distance."""
    return squared_norms(centred) * (1 - 1e-15 * (centred.shape[1] + 16))


def _worth_searching(clusters: _WardClusters, budget: int) -> Ints:
    """Clusters with no known nearest; first those that end a chain of nearest neighbours."""
    live, known = np.isfinite(clusters.norms), clusters.nearest != _UNKNOWN
    waiting = np.flatnonzero(live & ~known)
    if len(waiting) == 0:
        # Ties found in different rounds can form a circle. Fresh ones cannot.
        return np.flatnonzero(live)
    if len(waiting) <= budget:
        return waiting
    claims = np.full(len(live), np.inf)
    np.minimum.at(claims, clusters.nearest[known], clusters.costs[known])
    return waiting[np.argsort(claims[waiting], kind="stable")[:budget]]


def _search(clusters: _WardClusters, queries: Ints) -> None:
    def search(some: Ints) -> None:
        products = np.empty(len(some) * _TARGETS)
        _search_tiles(clusters, some, -2 * clusters.centred[some], products)

    clusters.costs[queries] = np.inf
    thread_map(search, np.array_split(queries, -(-len(queries) // _QUERIES)))


@jit
def _search_tiles(clusters: _WardClusters, queries: Ints, doubled: Floats, scratch: Floats) -> None:
    """The product rules out nearly every cluster. The rest are measured by subtraction."""
    anchors, offsets, centred, norms, inverse_weight, nearest, costs, _, _ = clusters
    tiles = (len(centred) + _TARGETS - 1) // _TARGETS
    for turn in range(tiles):
        # Leaves come sorted, so the queries' own tile gives a tight bound early.
        first = (queries[0] // _TARGETS + turn) % tiles * _TARGETS
        size = min(_TARGETS, len(centred) - first)
        products = scratch[: len(queries) * size].reshape(len(queries), size)
        np.dot(doubled, centred[first : first + size].T, products)
        tile_norms, tile_inverse_weight = norms[first:], inverse_weight[first:]
        for q in range(len(queries)):
            i = queries[q]
            cost = costs[i]
            limit = cost * inverse_weight[i] - norms[i]
            hopeful = 0
            for t in range(size):
                hopeful += products[q, t] + tile_norms[t] - cost * tile_inverse_weight[t] <= limit
            if hopeful == 0:
                continue
            for t in range(size):
                j = first + t
                if (
                    j == i
                    or not products[q, t] + tile_norms[t] - cost * tile_inverse_weight[t] <= limit
                ):
                    continue
                found = _squared_gap(anchors, offsets, i, j) / (
                    inverse_weight[i] + inverse_weight[j]
                )
                # Both ends of a tie rank it alike, and evenly spaced rows pair off in one round.
                if found < cost or (found == cost and i ^ j < i ^ nearest[i]):
                    nearest[i], costs[i], cost = j, found, found
                    limit = cost * inverse_weight[i] - norms[i]


@jit_tight
def _squared_gap(anchors: Floats, offsets: Floats, i: int, j: int) -> float:
    total = 0.0
    for c in range(anchors.shape[1]):
        total += ((anchors[i, c] - anchors[j, c]) + (offsets[i, c] - offsets[j, c])) ** 2
    return total


def _merge_mutual(clusters: _WardClusters, origin: Floats) -> Merges:
    anchors, offsets, centred, norms, inverse_weight, nearest, costs, floors, leaves = clusters
    places = np.arange(len(nearest))
    kept = np.flatnonzero((nearest > places) & (nearest[nearest] == places))
    gone = nearest[kept]
    share = inverse_weight[kept] / (inverse_weight[kept] + inverse_weight[gone])
    step = (anchors[gone] - anchors[kept]) + (offsets[gone] - offsets[kept])
    offsets[kept] += share[:, None] * step
    centred[kept] = (anchors[kept] - origin) + offsets[kept]
    norms[kept], norms[gone] = _safe_norms(centred[kept]), np.inf
    inverse_weight[kept] = share * inverse_weight[gone]
    # Rounding must not put a merge below those that made its parts.
    floors[kept] = np.maximum(costs[kept], np.maximum(floors[kept], floors[gone]))
    changed = np.zeros(len(nearest), dtype=np.bool_)
    changed[kept] = changed[gone] = True
    nearest[changed[nearest]] = _UNKNOWN
    return Merges(leaves[kept], leaves[gone], np.sqrt(2 * floors[kept]))


def _compact(clusters: _WardClusters) -> _WardClusters:
    live = np.isfinite(clusters.norms)
    places = np.append(np.cumsum(live) - 1, _UNKNOWN)
    renumbered = clusters._replace(nearest=places[clusters.nearest])
    return _WardClusters._make(part[live] for part in renumbered)
