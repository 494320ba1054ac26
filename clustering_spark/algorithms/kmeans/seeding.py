"""Greedy k-means++ (Arthur and Vassilvitskii, 2007) on weighted rows."""

import math

import numpy as np

from clustering_spark.core.histogram import trimming_threshold
from clustering_spark.core.rows import Block, Floats, Ints, centred, dense, is_sparse, squared_norms
from clustering_spark.core.threads import single_threaded_blas

# Each centre costs a scan of the rows, so many centres are seeded on fewer rows.
_VALUES_TO_SCAN = 2e8
_ROWS_A_CENTER = 8


def kmeans_plus_plus(
    rows: Block, k: int, rng: np.random.Generator, outlier_fraction: float = 0.0
) -> Floats:
    """Pick k of the distinct rows: of a few drawn by squared distance, the one that helps most."""
    n = len(rows.w)
    width = rows.x.nnz / n if is_sparse(rows.x) else rows.x.shape[1]
    affordable = max(_ROWS_A_CENTER * k, int(_VALUES_TO_SCAN / (k * (width + 32))))
    if n > affordable:
        rows = rows.take(np.sort(rng.choice(n, affordable, replace=False)))
    x, w = rows
    chosen = [int(draw(w, 1, rng)[0])]
    # Near zero, where |x|² - 2x·c + |c|² keeps its digits.
    x = centred(x) if is_sparse(x) else x - x[chosen[0]]
    norms = squared_norms(x)
    by_feature = x.T.tocsr() if is_sparse(x) else np.ascontiguousarray(x.T)

    def distances(picks: Ints) -> Floats:
        squared = dense((-2 * x[picks]) @ by_feature)
        squared += norms
        squared += norms[picks, None]
        return squared

    with single_threaded_blas():
        closest = distances(np.array(chosen))[0]
        while len(chosen) < k:
            # Above zero, so that rows too close to tell apart here can still be drawn.
            closest = np.maximum(closest, 1e-300)
            closest[chosen] = 0
            capped = closest
            if outlier_fraction:
                max_squared_distance = max(1e-300, trimming_threshold(closest, w, outlier_fraction))
                capped = np.minimum(closest, max_squared_distance)
            picks = draw(w * (capped / capped.max()), 2 + int(math.log(k)), rng)
            candidates = distances(picks)
            best = int(np.argmin(np.minimum(candidates, capped) @ w))
            chosen.append(int(picks[best]))
            closest = np.minimum(closest, candidates[best])
    return dense(rows.x[chosen])


def random_rows(rows: Block, k: int, rng: np.random.Generator) -> Floats:
    """k distinct rows, with chances that follow their weights."""
    return dense(rows.x[np.argsort(rng.exponential(size=len(rows.w)) / rows.w)[:k]])


def draw(chances: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Positions drawn with replacement, in proportion to `chances`."""
    running = np.cumsum(chances)
    return np.searchsorted(running, rng.random(count) * running[-1], side="right")
