"""Quick fits of k-means, mixtures and trees to the report's sample, at a counted cost.

A refit tries both a fresh start and the fitted model, and keeps the better. A fresh start alone
would blame the clusters for a search that failed; the model alone would never leave its optimum.
"""

from collections.abc import Iterator

import numpy as np

from clustering_spark.algorithms.agglomerative.linkage import Leaves, link
from clustering_spark.algorithms.agglomerative.merges import cut
from clustering_spark.algorithms.kmeans.lloyd import Goal, Solution, lloyd, search, trimmed_reach
from clustering_spark.algorithms.kmeans.search import affordable_passes, fit_sample, prune
from clustering_spark.algorithms.mixture.expectation import Density
from clustering_spark.algorithms.mixture.model import Mixture
from clustering_spark.algorithms.mixture.search import Attempt, Starter
from clustering_spark.core.nearest import Centers
from clustering_spark.core.rows import NOISE, Block, Floats, Ints, dense

_SEARCH_PASSES = 40
_ITERATIONS = 15
_TOL = 3e-4
_CURVE_POINTS = 12


def refit_kmeans(centers: Floats, goal: Goal, rows: Block, rng: np.random.Generator) -> Ints:
    tried = lloyd(rows, centers, goal, _TOL, _ITERATIONS), _kmeans(rows, len(centers), goal, rng)
    labels, squared, _ = search(Centers(min(tried, key=lambda fit: fit.cost).centers), rows.x)
    if goal.outlier_fraction:
        labels[squared > trimmed_reach(squared, rows.w, goal.outlier_fraction)] = NOISE
    return labels


def refit_mixture(
    mixture: Mixture, ridge: float | None, rows: Block, rng: np.random.Generator
) -> Ints:
    starter = Starter(rows, mixture.kind, ridge)
    scaled = starter.scaled(starter.overall_scale())
    starts = (
        Attempt(mixture, starter.maximiser(mixture.pooled_variances())),
        starter.from_centers(scaled, _kmeans(scaled, mixture.k, Goal(), rng).centers),
    )
    best = max((s.advance(rows, _ITERATIONS, _TOL) for s in starts), key=lambda fit: fit.score)
    return Density(best.mixture)(rows.x)["prediction"]


def refit_tree(k: int, linkage: str, metric: str, rows: Block, _: np.random.Generator) -> Ints:
    return cut(link(Leaves.of_rows(*rows), linkage, metric), min(k, len(rows.w)))


def values_around(k: int, rows: int) -> list[int]:
    """The numbers of clusters that a curve shows, falling, with k among them."""
    most = min(rows, max(k + 5, 3 * k // 2))
    spaced = np.linspace(1, most, _CURVE_POINTS).round().astype(int)
    return sorted({*spaced.tolist(), min(k, most)}, reverse=True)


def cost_curve(
    rows: Block, values: list[int], goal: Goal, rng: np.random.Generator
) -> dict[int, float]:
    return {len(fit.centers): goal.objective(fit.cost) for fit in _path(rows, values, goal, rng)}


def bic_curve(
    rows: Block,
    count: float,
    values: list[int],
    like: Mixture,
    ridge: float | None,
    rng: np.random.Generator,
) -> dict[int, float]:
    """For mixtures of the kind of `like`, on a sample that holds the evidence of `count` rows."""
    starter = Starter(rows, like.kind, ridge)
    scaled = starter.scaled(starter.overall_scale())
    curve = {}
    for start in _path(scaled, values, Goal(), rng):
        k = len(start.centers)
        tried = [starter.from_centers(scaled, start.centers)]
        if k == like.k:
            tried.append(Attempt(like, starter.maximiser(like.pooled_variances())))
        fits = (attempt.advance(rows, _ITERATIONS, _TOL) for attempt in tried)
        curve[k] = min(fit.mixture.bic(count * fit.score, count) for fit in fits)
    return curve


def _path(
    rows: Block, values: list[int], goal: Goal, rng: np.random.Generator
) -> Iterator[Solution]:
    """Going down from too many centres, every true cluster starts with one."""
    fit = _kmeans(rows, values[0], goal, rng)
    yield fit
    for k in values[1:]:
        while len(fit.centers) > k:
            # In small steps: centres that share a cluster all look useless until some have gone.
            fewer = max(k, len(fit.centers) * 9 // 10)
            fit = lloyd(rows, prune(fit, fewer), goal, _TOL, 6 if fewer == k else 1)
        yield fit


def _kmeans(rows: Block, k: int, goal: Goal, rng: np.random.Generator) -> Solution:
    if len(rows.w) <= k:
        return lloyd(rows, dense(rows.x), goal, 0, 0)
    return fit_sample(rows, k, rng, goal, min(0.2, _SEARCH_PASSES / affordable_passes(rows, k)))
