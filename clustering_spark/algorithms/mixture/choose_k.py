"""Choose the number of components by BIC on a sample."""

import numpy as np

from clustering_spark.algorithms.kmeans.lloyd import Goal
from clustering_spark.algorithms.kmeans.path import kmeans_path
from clustering_spark.algorithms.mixture.covariance import Covariance
from clustering_spark.algorithms.mixture.search import Attempt, Starter
from clustering_spark.core.choice import Choice
from clustering_spark.core.rows import Block, Floats, is_sparse
from clustering_spark.core.sample import Sample

_TOL = 1e-4
_FINALISTS = 3
# On Kass and Raftery's scale, very strong evidence.
_STRONG_EVIDENCE = 10


def choose_components(
    sample: Sample, least: int, most: int, kind: Covariance, rng: np.random.Generator
) -> Choice:
    rows, n = sample.block, sample.effective_size()
    plain = Starter(rows, kind, None)
    scaled = plain.scaled(plain.overall_scale())
    path = kmeans_path(scaled, most, rng, Goal())
    most = max(path)
    finest = plain.from_centers(scaled, path[most].centers)
    # A component on a few rows, or on one rounded value, would buy likelihood with no cluster.
    starter = Starter(rows, kind, 1e4 * finest.maximise.rescue + _rounding_variance(rows))

    def bic(attempt: Attempt) -> float:
        return attempt.mixture.bic(n * attempt.score, n)

    fits = {}
    for k in sorted({1, *range(min(least, most), most + 1)}):
        iterations = np.clip(2 * starter.affordable_passes(k) / most, 5, 100)
        fits[k] = starter.from_centers(scaled, path[k].centers).advance(rows, iterations, _TOL)
    allowed = [k for k in fits if k >= min(least, most)]
    # One start can miss, which favours a larger k: the values up to the leader get several.
    leader = min(allowed, key=lambda k: bic(fits[k]))
    for k in allowed[: allowed.index(leader) + 1][-_FINALISTS:]:
        fits[k] = min(fits[k], starter.best(k, rng), key=bic)
    ranking = sorted(allowed, key=lambda k: bic(fits[k]))
    best = fits[ranking[0]]
    # Several Gaussians also beat one on uniform rows, but they do not beat the uniform density.
    extent = np.maximum(plain.moments.high - plain.moments.low, np.sqrt(12 * best.maximise.ridge))
    clear = bic(best) < bic(fits[1]) - _STRONG_EVIDENCE and best.score > -np.log(extent).sum()
    curve = [{"value": k, "score": bic(fits[k])} for k in allowed]
    return Choice("k", "BIC", curve, list(ranking), bool(clear), least < ranking[0] == most)


def _rounding_variance(rows: Block) -> Floats | float:
    """The variance that recording each column in steps has hidden."""
    if is_sparse(rows.x):
        return 0.0
    gaps = np.diff(np.sort(rows.x[:8192], axis=0), axis=0)
    step = np.where(gaps > 0, gaps, np.inf).min(axis=0, initial=np.inf)
    return np.where(np.isfinite(step), step**2 / 12, 0.0)
