"""Give each noise point its nearest cluster."""

import numpy as np
from scipy import sparse

from clustering_spark.core.neighbours.kdtree import TREE_DIMENSIONS
from clustering_spark.core.neighbours.search import Search
from clustering_spark.core.rows import NOISE, Features, Floats, Ints, scale_rows
from clustering_spark.core.threads import spans, thread_map

_NEIGHBOURS, _STEPS = 30, 30
# A neighbour that does not return the favour is often a hub, which is near to everything.
_ONE_WAY = 0.02
# Each cluster takes a walk of its own.
_MOST_CLUSTERS, _CLUSTERS_A_TASK = 1000, 32
_POINTS_A_TASK = 2048


def assign_noise(x: Floats, clusters: Ints) -> Ints:
    """With no cluster at all, the points make one."""
    is_noise, assigned = clusters == NOISE, clusters.copy()
    if is_noise.all():
        return np.zeros_like(clusters)
    # In many dimensions the nearest point is hardly nearer than the next, and is a poor guide.
    if is_noise.any() and x.shape[1] > TREE_DIMENSIONS and clusters.max() < _MOST_CLUSTERS:
        assigned[is_noise] = _by_random_walk(x, clusters)
    if len(left := np.flatnonzero(assigned == NOISE)):
        search = Search(x[~is_noise])
        found = thread_map(
            lambda s: search.nearest(x[left[s]])[1], spans(len(left), _POINTS_A_TASK)
        )
        assigned[left] = clusters[~is_noise][np.concatenate(found)]
    return assigned


def _by_random_walk(x: Floats, clusters: Ints) -> Ints:
    """The cluster that a walk among neighbours most likely ends in, or -1 if it reaches none.

    Chances are relative to all that a cluster draws, or the large ones would take everything. This
    is class mass normalisation (Zhu, Ghahramani and Lafferty 2003).
    """
    is_noise, sizes = clusters == NOISE, np.bincount(clusters[clusters != NOISE])
    moves = _moves(x)[np.flatnonzero(is_noise)]
    members = np.flatnonzero(~is_noise)
    ones = np.ones(len(members))
    ending = moves @ sparse.csr_array((ones, (members, clusters[members])), (len(x), len(sizes)))
    going_on = moves[:, np.flatnonzero(is_noise)]

    def best_of(some: slice) -> tuple[Floats, Ints]:
        chances = first = ending[:, some].toarray()
        for _ in range(_STEPS - 1):
            chances = first + going_on @ chances
        chances = chances / (sizes[some] + chances.sum(axis=0))
        return chances.max(axis=1), some.start + chances.argmax(axis=1)

    found = thread_map(best_of, spans(len(sizes), _CLUSTERS_A_TASK))
    chances, best = map(np.array, zip(*found, strict=True))
    return np.where(
        chances.any(axis=0), best[chances.argmax(axis=0), np.arange(best.shape[1])], NOISE
    )


def _moves(x: Floats) -> Features:
    """(n, n): the chance of a step from each point to each of its neighbours."""
    search, n = Search(x), len(x)
    found = thread_map(lambda s: search.k_nearest(x[s], 1 + _NEIGHBOURS), spans(n, _POINTS_A_TASK))
    distances, which = (np.concatenate(parts)[:, 1:] for parts in zip(*found, strict=True))
    beyond = distances - distances[:, :1]
    scale = beyond.mean(axis=1, keepdims=True) / 2
    closeness = np.exp(-beyond / np.where(scale > 0, scale, 1))
    starts = np.arange(n + 1) * which.shape[1]
    links = sparse.csr_array((closeness.ravel(), which.ravel(), starts), (n, n))
    links = links.multiply(links.T) + _ONE_WAY * (links + links.T)
    return scale_rows(sparse.csr_array(links), 1 / np.ravel(links.sum(axis=1)))
