"""The M-step, with the recovery of components that collapse."""

from dataclasses import dataclass, field, replace

import numpy as np

from clustering_spark.algorithms.mixture.covariance import Covariance
from clustering_spark.algorithms.mixture.expectation import Expected
from clustering_spark.algorithms.mixture.model import Mixture
from clustering_spark.core.categories import Levels
from clustering_spark.core.rows import Floats

_RELATIVE_RIDGE = 1e-6
# In rows' worth of responsibility.
_EMPTY, _ONE_ROW = 1e-6, 1.5


def default_ridge(within: Floats, total: Floats) -> Floats:
    """A millionth of each column's variance within clusters, so that units do not matter.

    The total variance would swamp narrow clusters that lie far apart, so it stands in only for a
    column that does not vary within clusters.
    """
    fallback = np.where(total > 0, total, 1.0)
    return _RELATIVE_RIDGE * np.where((total > 0) & (within > 1e-22 * total), within, fallback)


@dataclass
class Maximiser:
    ridge: Floats  # (d): added to every variance.
    rescue: Floats  # (d), above zero: added too, to a covariance that is still singular.
    floor: Floats  # (d): the variances below which no component goes.
    row_weight: float  # The weight of a usual row.
    textbook: bool = False  # Move a component only if it cannot go on.
    moved: list[int] = field(default_factory=list)  # Components that collapsed and were moved.

    def __call__(self, mixture: Mixture, sums: Expected) -> Mixture:
        kind = mixture.kind
        alive = sums.weight > _EMPTY * self.row_weight
        mass = np.where(alive, sums.weight, np.inf)
        shift = sums.first / mass[:, None]
        spread = (sums.second.T / mass).T - kind.outer(shift, shift)
        weights = np.maximum(sums.weight, _EMPTY * self.row_weight)
        fitted = self.finish(
            kind, weights, mixture.means + shift, spread, mixture.levels, sums.counts
        )
        if not mixture.dim:  # Shares do not collapse, since none is ever 0.
            return fitted
        for j in np.flatnonzero(sums.weight < _ONE_ROW * self.row_weight).tolist():
            # Once each: a component that collapses again has nothing better to do.
            if j not in self.moved and (not alive[j] or self._is_spike(fitted, j)):
                self.moved.append(j)
                fitted = _share_widest(fitted, j)
        return fitted

    def finish(
        self,
        kind: Covariance,
        mass: Floats,
        means: Floats,
        spread: Floats,
        levels: Levels,
        counts: Floats,
    ) -> Mixture:
        """A valid mixture from each component's own weight, mean, covariance and counts."""
        weights = mass / mass.sum()
        variances = kind.variances(spread)
        variances[:] = np.maximum(variances, 0) + self.ridge
        covariances = kind.constrain(spread, weights)
        for covariance in covariances:
            boost = 1e-12
            while kind.factor(covariance) is None:
                variances = kind.variances(covariance)
                variances += self.rescue + boost * variances
                boost *= 10
        covariances = kind.constrain(covariances, weights)
        if self.floor.any():
            covariances = kind.widen(covariances, self.floor)
        shares = levels.shares(counts, prior=self.row_weight)
        return Mixture(kind, weights, means, covariances, levels, shares)

    def _is_spike(self, mixture: Mixture, j: int) -> bool:
        """Whether the one row that a component holds is ordinary. An outlier may keep its own."""
        if self.textbook:
            return False
        d = mixture.dim
        white = mixture.kind.times(mixture.factors(), mixture.means[j] - mixture.means)
        nearest = np.delete((white**2).sum(axis=1), j).min(initial=np.inf)
        return bool(nearest < d + 6 * np.sqrt(2 * d))


def _share_widest(mixture: Mixture, j: int) -> Mixture:
    """Give component j half of the component that has most to share, along its longest axis."""
    kind = mixture.kind
    fitted = mixture.take(np.arange(mixture.k))
    weights, means, covariances = fitted.weights, fitted.means, fitted.covariances
    # Against the narrowest sizeable component, so that units do not decide.
    variances = kind.variances(covariances)
    relative = variances / variances[weights > weights.max() / 10].min(axis=0)
    source = int(np.argmax(np.where(np.arange(mixture.k) == j, 0, weights * relative.sum(axis=1))))
    column = np.argmax(relative[source])
    pull = kind.times(covariances[[source]], (np.arange(mixture.dim) == column)[None] * 1.0)[0]
    step = 0.8 * pull / np.sqrt(variances[source, column])
    weights[[source, j]] = (weights[source] + weights[j]) / 2
    means[[source, j]] = means[source] - step, means[source] + step
    covariances[[source, j]] = covariances[source] - kind.outer(step[None], step[None])
    fitted.shares[j] = fitted.shares[source]
    return replace(fitted, covariances=kind.constrain(covariances, weights))
