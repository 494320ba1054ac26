"""A mixture's parameters."""

import math
from dataclasses import dataclass

import numpy as np

from clustering_spark.algorithms.mixture.covariance import Covariance
from clustering_spark.core.rows import Floats, Ints


@dataclass(frozen=True)
class Mixture:
    kind: Covariance
    weights: Floats  # (k), summing to 1.
    means: Floats  # (k, d)
    covariances: Floats  # Positive definite, in the kind's working shape.

    @property
    def k(self) -> int:
        return len(self.weights)

    @property
    def dim(self) -> int:
        return self.means.shape[1]

    @property
    def parameter_count(self) -> int:
        return self.k - 1 + self.means.size + self.kind.count(self.k, self.dim)

    def pooled_variances(self) -> Floats:
        """Each column's variance within components."""
        return self.weights @ self.kind.variances(self.covariances)

    def factors(self) -> Floats:
        return np.array([self.kind.factor(covariance) for covariance in self.covariances])

    def take(self, order: Ints) -> "Mixture":
        return Mixture(self.kind, self.weights[order], self.means[order], self.covariances[order])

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
        return x, components
