"""Each column's weighted mean, variance and range, as a value that merges."""

from dataclasses import dataclass

import numpy as np

from clustering_spark.core.jit import jit_fast
from clustering_spark.core.rows import Block, Floats, frozen, is_sparse


@dataclass(frozen=True)
class Moments:
    weight: float
    mean: Floats
    scatter: Floats  # Weighted squares about the mean: about zero they would cancel.
    low: Floats
    high: Floats

    @classmethod
    def of(cls, block: Block) -> "Moments":
        """The moments of a block that has some weight."""
        x, w = block
        weight = float(w.sum())
        if not is_sparse(x):
            table = np.zeros((4, x.shape[1]))
            table[2:] = x[0]
            _dense_moments(frozen(x), frozen(w), weight, *table)
            return cls(weight, *table)
        mean, stored = (w @ x) / weight, np.repeat(w, np.diff(x.indptr))
        squares, present = (
            np.bincount(x.indices, terms, x.shape[1])
            for terms in (stored * (x.data - mean[x.indices]) ** 2, stored)
        )
        # In a column that every row has, what is left of the weight is rounding.
        has_zeros = np.bincount(x.indices, minlength=x.shape[1]) < x.shape[0]
        scatter = squares + np.maximum(weight - present, 0) * has_zeros * mean**2
        low, high = (bound.toarray().ravel() for bound in (x.min(axis=0), x.max(axis=0)))
        return cls(weight, mean, scatter, low, high)

    @property
    def variance(self) -> Floats:
        return self.scatter / self.weight

    def merge(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        return Moments(
            weight,
            self.mean + gap * (other.weight / weight),
            self.scatter + other.scatter + gap**2 * (self.weight * other.weight / weight),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )


@jit_fast
def _dense_moments(
    x: Floats, w: Floats, weight: float, mean: Floats, scatter: Floats, low: Floats, high: Floats
) -> None:
    n, d = x.shape
    for i in range(n):
        for j in range(d):
            # About the first row, so that a constant column has exactly no variance.
            mean[j] += w[i] * (x[i, j] - x[0, j])
            low[j] = min(low[j], x[i, j])
            high[j] = max(high[j], x[i, j])
    for j in range(d):
        mean[j] = x[0, j] + mean[j] / weight
    for i in range(n):
        for j in range(d):
            scatter[j] += w[i] * (x[i, j] - mean[j]) ** 2
