"""A mixture's parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from clustering_spark.algorithms.mixture.covariance import Covariance
from clustering_spark.core.categories import Category, Levels
from clustering_spark.core.rows import Floats, Ints

PER_COMPONENT = ("weights", "means", "covariances", "shares")


@dataclass(frozen=True)
class Mixture:
    """Each component is a Gaussian over the numbers, and has its own shares of each category.

    Within a component the categories are independent, as in a latent class model (Hunt and
    Jorgensen, 1999).
    """

    kind: Covariance
    weights: Floats  # (k), summing to 1.
    means: Floats  # (k, d), of the numbers.
    covariances: Floats  # Positive definite, in the kind's working shape.
    levels: Levels
    shares: Floats  # (k, levels), above 0.

    @classmethod
    def of(
        cls,
        kind: Covariance,
        weights: Floats,
        means: Floats,
        covariances: Floats,
        categories: Sequence[Category] = (),
    ) -> "Mixture":
        """From the `centers` and `whole_covariances` that users give and get."""
        levels, spread = Levels(categories, means.shape[1]), kind.expand(covariances, *means.shape)
        if len(levels):
            spread = spread[np.ix_(np.arange(len(means)), *[levels.numbers] * (spread.ndim - 1))]
        numbers = levels.numbers_of(means)
        return cls(kind, weights, numbers, spread, levels, levels.shares_in(means))

    @property
    def centers(self) -> Floats:
        """(k, features): each component's mean row."""
        return self.levels.means(self.means, self.shares)

    def whole_covariances(self) -> Floats:
        """In scikit-learn's shape, for all features. A category's have only their variances."""
        kind, numbers = self.kind, self.levels.numbers
        if not len(self.levels) or (self.dim and not kind.has_units_by_column):
            return kind.compact(self.covariances).copy()
        whole = np.zeros(kind.working_shape(self.k, self.levels.dim))
        kind.variances(whole)[:] = self.levels.variances(self.shares)
        whole = kind.constrain(whole, self.weights)
        whole[np.ix_(np.arange(self.k), *[numbers] * (whole.ndim - 1))] = self.covariances
        return kind.compact(whole).copy()

    @property
    def k(self) -> int:
        return len(self.weights)

    @property
    def dim(self) -> int:
        return self.means.shape[1]

    @property
    def parameter_count(self) -> int:
        gaussians = self.dim and self.means.size + self.kind.count(self.k, self.dim)
        return self.k - 1 + gaussians + self.k * self.levels.free_shares

    def pooled_variances(self) -> Floats:
        """Each column's variance within components."""
        return self.weights @ self.kind.variances(self.covariances)

    def factors(self) -> Floats:
        return np.array([self.kind.factor(covariance) for covariance in self.covariances])

    def take(self, order: Ints) -> "Mixture":
        return replace(self, **{name: getattr(self, name)[order] for name in PER_COMPONENT})

    def bic(self, log_likelihood: float, rows: float) -> float:
        return self.parameter_count * math.log(rows) - 2 * log_likelihood

    def aic(self, log_likelihood: float) -> float:
        return 2 * self.parameter_count - 2 * log_likelihood

    def draw(self, rows: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Random rows, and the component that each came from."""
        components = rng.choice(self.k, rows, p=self.weights)
        x = rng.standard_normal((rows, self.dim))
        for j in np.unique(components):
            chosen = components == j
            x[chosen] = self.kind.colour(self.covariances[j], x[chosen]) + self.means[j]
        return self.levels.means(x, self.levels.draw(self.shares[components], rng)), components
