"""A mixture on a sample: several starts from k-means, of which EM keeps the likeliest."""

from dataclasses import dataclass

import numpy as np

from clustering_spark.algorithms.kmeans.lloyd import Goal, lloyd, search
from clustering_spark.algorithms.kmeans.search import fit_sample
from clustering_spark.algorithms.kmeans.seeding import kmeans_plus_plus
from clustering_spark.algorithms.mixture.covariance import Covariance
from clustering_spark.algorithms.mixture.expectation import ROUGH, Density, expect
from clustering_spark.algorithms.mixture.maximisation import Maximiser, default_ridge
from clustering_spark.algorithms.mixture.model import Mixture
from clustering_spark.core.moments import Moments
from clustering_spark.core.nearest import Centers
from clustering_spark.core.rows import Block, Floats, Ints, dense, is_sparse, scale_columns
from clustering_spark.core.statistics import map_in_threads
from clustering_spark.core.threads import single_threaded_blas

# Counted work, as in the k-means search: about three seconds on two cores.
_WORK = 3e10
_MOST_STARTS = 8
_FIRST_ROUND = 10
_TOL = 3e-4
_FINAL_TOL = 1e-6
_SAME_OPTIMUM = 2e-3
_GROUP_VALUES = 1 << 22


@dataclass
class Attempt:
    """EM from one start, which can be taken further."""

    mixture: Mixture
    maximise: Maximiser
    score: float = -np.inf  # The mean log-likelihood before the last iteration.
    gain: float = np.inf

    def advance(self, rows: Block, iterations: float, tol: float) -> "Attempt":
        with single_threaded_blas():
            for _ in range(max(2, int(iterations))):
                if abs(self.gain) < tol:
                    break
                sums = map_in_threads(expect, rows, Density(self.mixture, ROUGH))
                score = sums.log_likelihood.sum() / rows.w.sum()
                self.score, self.gain = score, score - self.score
                self.mixture = self.maximise(self.mixture, sums)
        return self


class Starter:
    """Makes starts on one sample. None depends on the columns' units, unless the kind does."""

    def __init__(self, rows: Block, kind: Covariance, ridge: float | Floats | None) -> None:
        self.rows, self.kind, self._ridge = rows, kind, ridge
        self.moments = Moments.of(rows)

    def best(self, k: int, rng: np.random.Generator) -> Attempt:
        """Run every start a little, the better third further, and the best to the end."""
        rows = self.rows
        passes = self.affordable_passes(k)
        scales = [self.overall_scale(), self._local_scale(k)]
        attempts: list[Attempt] = []
        for number in range(int(np.clip(passes / (4 * _FIRST_ROUND), 2, _MOST_STARTS))):
            scaled = self.scaled(scales[number % 2])
            # A searched k-means is the best single start, but always much the same one.
            if number < 2:
                centers = fit_sample(scaled, k, rng, Goal(), effort=0.15).centers
            else:
                centers = lloyd(scaled, kmeans_plus_plus(scaled, k, rng), Goal(), 1e-3, 10).centers
            start = self.from_centers(scaled, centers)
            attempts.append(start.advance(rows, min(_FIRST_ROUND, passes / 4), _TOL))
            if number == 1 and abs(attempts[0].score - attempts[1].score) < _SAME_OPTIMUM:
                del attempts[1]
                break
        attempts.sort(key=lambda attempt: -attempt.score)
        finalists = attempts[: (len(attempts) + 2) // 3]
        for attempt in finalists:
            attempt.advance(rows, min(3 * _FIRST_ROUND, passes / 8), _TOL)
        return max(finalists, key=lambda attempt: attempt.score)

    def polish(self, attempt: Attempt) -> Attempt:
        """Go on to a tight optimum, which pays only if the sample is all the rows."""
        passes = self.affordable_passes(attempt.mixture.k)
        return attempt.advance(self.rows, min(200, passes / 4), _FINAL_TOL)

    def affordable_passes(self, k: int) -> float:
        n, d = self.rows.x.shape
        terms = 32 + d + np.prod(self.kind.working_shape(1, d)) / 2
        if is_sparse(self.rows.x) and len(self.kind.working_shape(1, d)) == 2:
            terms = 32 + 20 * (self.rows.x.nnz + 20 * d) / n
        return float(_WORK / (n * (k + 4) * terms))

    def overall_scale(self) -> Floats:
        deviations = np.sqrt(self.moments.variance)
        # Scaling sparse rows would make the rarest features count most.
        if not self.kind.has_units_by_column or is_sparse(self.rows.x):
            return np.ones_like(deviations)
        return np.where(deviations > 0, deviations, 1.0)

    def scaled(self, scale: Floats) -> Block:
        return Block(scale_columns(self.rows.x, 1 / scale), self.rows.w)

    def from_centers(self, scaled: Block, centers: Floats) -> Attempt:
        return self.from_labels(search(Centers(centers), scaled.x).labels, len(centers))

    def from_labels(self, labels: Ints, k: int) -> Attempt:
        """The mixture of these groups of rows. An empty one takes after all the rows."""
        x, w = self.rows
        d = x.shape[1]
        mass, means = np.full(k, w.min()), np.tile(self.moments.mean, (k, 1))
        spread = np.zeros(self.kind.working_shape(k, d))
        for j in np.unique(labels):
            members = np.flatnonzero(labels == j)
            group = Moments.of(self.rows.take(members))
            mass[j], means[j] = group.weight, group.mean
            if spread.ndim == 2:
                spread[j] = group.variance
                continue
            # In parts, so that sparse rows are never dense all at once.
            for part in np.array_split(members, len(members) * d // _GROUP_VALUES + 1):
                offsets = (dense(x[part]) - means[j]).T * np.sqrt(w[part] / mass[j])
                spread[j] += self.kind.scatter(offsets)
        within = mass @ self.kind.variances(spread) / mass.sum()
        self.kind.variances(spread)[np.bincount(labels, minlength=k) == 0] = within
        maximise = self.maximiser(within)
        return Attempt(maximise.finish(self.kind, mass, means, spread), maximise)

    def maximiser(self, within: Floats) -> Maximiser:
        default = default_ridge(within, self.moments.variance)
        if not self.kind.has_units_by_column:
            default[:] = default_ridge(within.mean(), self.moments.variance.mean())
        ridge = default if self._ridge is None else np.zeros_like(default) + self._ridge
        return Maximiser(ridge, default, float(np.median(self.rows.w)))

    def _local_scale(self, k: int) -> Floats:
        """Each column's usual width over half a cluster's share of the rows.

        Unlike the deviation, it ignores the gaps between clusters, however wide they are.
        """
        overall = self.overall_scale()
        if not self.kind.has_units_by_column or is_sparse(self.rows.x):
            return overall
        quantiles = np.quantile(self.rows.x[:8192], np.linspace(0, 1, 4 * k + 1), axis=0)
        widths = k * np.median(quantiles[2:] - quantiles[:-2], axis=0)
        return np.where(widths > 1e-12 * overall, widths, overall)
