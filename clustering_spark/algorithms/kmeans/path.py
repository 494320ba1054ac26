"""k-means for a range of k, each fit warm-started from the next larger."""

from collections.abc import Collection

import numpy as np

from clustering_spark.algorithms.kmeans.lloyd import Goal, Solution, lloyd
from clustering_spark.algorithms.kmeans.search import fit_sample, prune
from clustering_spark.core.rows import Block, dense

_TOL = 3e-4
_ITERATIONS = 5


def kmeans_path(
    rows: Block,
    most: int,
    rng: np.random.Generator,
    goal: Goal,
    values: Collection[int] | None = None,
    effort: float = 0.25,
) -> dict[int, Solution]:
    """A solution for `most` clusters and for each smaller k in `values`, by default every one.

    Going down from too many centres, every true cluster starts with one.
    """
    if len(rows.w) <= most:
        fit = lloyd(rows, dense(rows.x), goal, 0, 0)
    else:
        fit = fit_sample(rows, most, rng, goal, effort)
    path = {len(fit.centers): fit}
    for k in sorted(values or range(1, most), reverse=True):
        while len(fit.centers) > k:
            # In small steps: centres that share a cluster all look useless until some have gone.
            fewer = max(k, len(fit.centers) * 9 // 10)
            fit = lloyd(rows, prune(fit, fewer), goal, _TOL, _ITERATIONS if fewer == k else 1)
        path[len(fit.centers)] = fit
    return path
