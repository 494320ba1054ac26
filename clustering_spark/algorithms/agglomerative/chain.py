"""The nearest-neighbour chain on a stored triangle of distances."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from clustering_spark.algorithms.agglomerative.merges import Merges
from clustering_spark.core.jit import jit_inline, jit_tight
from clustering_spark.core.rows import Floats, Ints
from clustering_spark.core.threads import thread_map
from clustering_spark.errors import InputError, format_bytes
from clustering_spark.machine import memory_bytes

_COMPLETE, _AVERAGE, _WARD = range(3)
_RULES = {"complete": _COMPLETE, "average": _AVERAGE, "ward": _WARD}
_UNKNOWN = -1


class _Clusters(NamedTuple):
    """Each cluster's `nearest` other, where known, is at the distance in `gaps`."""

    triangle: Floats
    weights: Floats
    nearest: Ints
    gaps: Floats


def chain_linkage(
    bands: Sequence[slice], distances: Callable[[slice], Floats], weights: Floats, linkage: str
) -> Merges:
    """`distances(band)` runs from the leaves in `band` to all leaves before its end."""
    size = len(weights)
    triangle = _allocate(size)

    def store(band: slice) -> None:
        for i, row in enumerate(distances(band), band.start):
            triangle[i * (i - 1) // 2 :][:i] = row[:i]

    thread_map(store, bands)
    merges = Merges(np.empty(size - 1, np.int64), np.empty(size - 1, np.int64), np.empty(size - 1))
    clusters = _Clusters(triangle, weights.copy(), np.full(size, _UNKNOWN), np.full(size, np.inf))
    _follow_chains(clusters, np.arange(size), np.empty(size, np.int64), _RULES[linkage], merges)
    return merges


def _allocate(size: int) -> Floats:
    cells = size * (size - 1) // 2
    # The system would promise the memory, and kill the driver once it is used.
    if 8 * cells > (memory := memory_bytes()) / 2:
        raise InputError(
            f"The distances between {size:,} leaves need {format_bytes(8 * cells)}, over half of "
            f"the driver's {format_bytes(memory)}. Lower maxExactRows or numLeaves."
        )
    return np.empty(cells)


@jit_tight
def _follow_chains(clusters: _Clusters, live: Ints, chain: Ints, rule: int, out: Merges) -> None:
    """Walk from each cluster to its nearest until two are each other's, and merge those."""
    triangle, _, nearest, gaps = clusters
    length = 0
    for step in range(len(live) - 1):
        if length == 0:
            chain[0], length = live[-1], 1
        while True:
            tip = chain[length - 1]
            if nearest[tip] == _UNKNOWN:
                _search(clusters, live, tip)
            # A tie ends the chain too, or it could run in a circle.
            if length > 1 and triangle[_cell(tip, chain[length - 2])] <= gaps[tip]:
                break
            chain[length] = nearest[tip]
            length += 1
        length -= 2
        # The later leaf stands for both: more of its distances lie side by side in its row.
        gone, kept = min(tip, chain[length]), max(tip, chain[length])
        out.left[step], out.right[step], out.heights[step] = gone, kept, gaps[tip]
        for place in range(len(live) - 1):
            live[place] = live[place + 1] if live[place] >= gone else live[place]
        live = live[:-1]
        _merge(clusters, live, gone, kept, rule)


@jit_inline
def _search(clusters: _Clusters, live: Ints, cluster: int) -> None:
    best, gap = _UNKNOWN, np.inf
    for other in live:
        if other != cluster and clusters.triangle[_cell(cluster, other)] < gap:
            best, gap = other, clusters.triangle[_cell(cluster, other)]
    clusters.nearest[cluster], clusters.gaps[cluster] = best, gap


@jit_inline
def _merge(clusters: _Clusters, live: Ints, gone: int, kept: int, rule: int) -> None:
    """Lance and Williams's update. The union is never nearer than both of its parts were."""
    triangle, weights, nearest, gaps = clusters
    u, v, height = weights[gone], weights[kept], triangle[_cell(gone, kept)]
    share = u / (u + v)
    best, gap = _UNKNOWN, np.inf
    for other in live:
        if other == kept:
            continue
        a, b = triangle[_cell(gone, other)], triangle[_cell(kept, other)]
        if rule == _COMPLETE:
            union = max(a, b)
        elif rule == _AVERAGE:
            union = b + share * (a - b)
        else:
            w = weights[other]
            union = np.sqrt(((u + w) * a * a + (v + w) * b * b - w * height**2) / (u + v + w))
        union = max(union, min(a, b))
        triangle[_cell(kept, other)] = union
        if union < gap:
            best, gap = other, union
        if nearest[other] == gone or nearest[other] == kept:
            nearest[other] = _UNKNOWN
    weights[kept], nearest[kept], gaps[kept] = u + v, best, gap


@jit_inline
def _cell(i: int, j: int) -> int:
    high, low = max(i, j), min(i, j)
    return (high * (high - 1) >> 1) + low
