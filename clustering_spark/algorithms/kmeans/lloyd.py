"""Lloyd's iteration: its statistics, and the loop over rows in memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clustering_spark.core.histogram import trimming_threshold
from clustering_spark.core.jit import jit_fast
from clustering_spark.core.metrics import embed
from clustering_spark.core.nearest import Centers, Nearest
from clustering_spark.core.rows import (
    Block,
    Features,
    Floats,
    Ints,
    Mask,
    dense,
    frozen,
    is_sparse,
)
from clustering_spark.core.statistics import PerCluster, map_in_threads
from clustering_spark.core.threads import thread_map
from clustering_spark.machine import core_count


class Goal(NamedTuple):
    """Which kind of k-means this is."""

    metric: str = "euclidean"
    outlier_fraction: float = 0.0

    def objective(self, cost: float) -> float:
        """On the unit sphere the squared distance is twice the cosine distance."""
        return cost / 2 if self.metric == "cosine" else cost


class Assigner(NamedTuple):
    """Centres, and the squared distance beyond which a row belongs to none."""

    centers: Centers
    max_squared_distance: float = np.inf


@dataclass
class Totals(PerCluster):
    """Sums over each cluster's rows."""

    rows: Floats
    weight: Floats
    cost: Floats
    utility: Floats  # What the cost would rise by without this centre.
    residual_sums: (
        Floats  # (k, d): weighted offsets from the centre, which keep digits far from zero.
    )

    def means(self, centers: Floats, metric: str) -> Floats:
        """Where the centres go next. One with no rows, or no mean direction, stays."""
        means = self.residual_sums / np.where(self.weight > 0, self.weight, 1)[:, None]
        means += centers
        if metric == "cosine":
            cancelled = ~means.any(axis=1)
            means[cancelled] = centers[cancelled]
        return embed(means, metric)


class Solution(NamedTuple):
    """Centres, with their totals over the rows that they were fitted to."""

    centers: Floats
    totals: Totals
    passes: int

    @property
    def cost(self) -> float:
        return float(self.totals.cost.sum())


def assign_and_sum(blocks: Iterable[Block], assigner: Assigner) -> Totals:
    """Assign every row to its nearest centre, and add it to that cluster's totals."""
    centers, max_squared_distance = assigner
    points = centers.points
    sums = np.zeros((4, len(points)))
    residual_sums = np.zeros(points.shape)
    sparse_weight = np.zeros(len(points))
    for x, w in blocks:
        found = centers.search(x)
        w = frozen(
            w if max_squared_distance == np.inf else w * (found.squared <= max_squared_distance)
        )
        _add_scalars(w, *found, max_squared_distance, sums)
        if is_sparse(x):
            _add_sparse_rows(frozen(x.data), x.indices, x.indptr, w, found.labels, residual_sums)
            sparse_weight += np.bincount(found.labels, w, len(points))
        else:
            _add_offsets(frozen(x), w, found.labels, points, residual_sums)
    for cluster in np.flatnonzero(sparse_weight):
        residual_sums[cluster] -= sparse_weight[cluster] * points[cluster]
    return Totals(sums[0], sums[1], sums[2], sums[3], residual_sums)


def lloyd(rows: Block, centers: Floats, goal: Goal, tol: float, max_iter: int) -> Solution:
    """Iterate until the cost falls by no more than the share `tol`."""
    previous = np.inf
    for done in range(max_iter + 1):
        prepared = Centers(centers)
        max_squared_distance = np.inf
        if goal.outlier_fraction:
            max_squared_distance = trimming_threshold(
                search(prepared, rows.x).squared, rows.w, goal.outlier_fraction
            )
        totals = map_in_threads(assign_and_sum, rows, Assigner(prepared, max_squared_distance))
        cost = totals.cost.sum()
        if done == max_iter or previous - cost <= tol * cost:
            break
        centers = refill(
            totals.means(centers, goal.metric), totals.weight == 0, rows, max_squared_distance
        )
        previous = cost
    return Solution(centers, totals, done + 1)


def search(centers: Centers, x: Features) -> Nearest:
    """`centers.search`, on all the driver's cores."""
    step = max(4096, -(-x.shape[0] // core_count()))
    parts = thread_map(lambda at: centers.search(x[at : at + step]), range(0, x.shape[0], step))
    return Nearest(*map(np.concatenate, zip(*parts, strict=True)))


def refill(centers: Floats, empty: Mask, rows: Block, max_squared_distance: float) -> Floats:
    """Move the centres that have no rows onto the rows that cost most."""
    if empty.any():
        squared = search(Centers(centers[~empty]), rows.x).squared
        worst = np.argsort(-rows.w * squared * (squared <= max_squared_distance), kind="stable")[
            : empty.sum()
        ]
        centers[np.flatnonzero(empty)[: len(worst)]] = dense(rows.x[worst])
    return centers


@jit_fast
def _add_scalars(
    w: Floats,
    labels: Ints,
    squared: Floats,
    margin: Floats,
    max_squared_distance: float,
    sums: Floats,
) -> None:
    for i in range(len(w)):
        if w[i] > 0:
            cluster = labels[i]
            sums[0, cluster] += 1
            sums[1, cluster] += w[i]
            sums[2, cluster] += w[i] * squared[i]
            sums[3, cluster] += w[i] * min(margin[i], max_squared_distance - squared[i])


@jit_fast
def _add_offsets(x: Floats, w: Floats, labels: Ints, points: Floats, residual_sums: Floats) -> None:
    for i in range(len(w)):
        cluster, weight = np.uint32(labels[i]), w[i]
        for j in range(x.shape[1]):
            residual_sums[cluster, j] += weight * (x[i, j] - points[cluster, j])


@jit_fast
def _add_sparse_rows(
    values: Floats, features: Ints, starts: Ints, w: Floats, labels: Ints, residual_sums: Floats
) -> None:
    for i in range(len(w)):
        for at in range(starts[i], starts[i + 1]):
            residual_sums[labels[i], features[at]] += w[i] * values[at]
