"""What EM finds: weighted Gaussians, and a summary."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from clustering_spark.algorithms.mixture.covariance import COVARIANCES
from clustering_spark.algorithms.mixture.expectation import Density
from clustering_spark.algorithms.mixture.model import Mixture
from clustering_spark.core.categories import Category
from clustering_spark.core.rows import Features, Floats
from clustering_spark.engine.backends import table_of
from clustering_spark.engine.files import Location
from clustering_spark.stages.fitted import Fitted
from clustering_spark.stages.storage import State
from clustering_spark.stages.summary import IterativeSummary, fact


class FittedMixture(Fitted):
    metric = "euclidean"

    def __init__(
        self,
        kind: str,
        weights: Floats,
        means: Floats,
        covariances: Floats,
        categories: Sequence[Category] | None = None,
    ) -> None:
        """The arrays span all features, and `covariances` have scikit-learn's shape for that kind.

        `categories` is None unless the rows were a prepared table.
        """
        self._kind, self.categories = kind, categories
        self.means, self.covariances = means, np.ascontiguousarray(covariances)
        self.mixture = Mixture.of(COVARIANCES[kind], weights, means, covariances, categories or ())
        self._density = Density(self.mixture)

    @property
    def k(self) -> int:
        return self.mixture.k

    @property
    def dim(self) -> int:
        return self.means.shape[1]

    def __call__(self, x: Features) -> dict[str, Any]:
        return self._density(x)

    def as_start(self) -> dict[str, Any]:
        return {
            "initialWeights": self.mixture.weights,
            "initialMeans": self.means,
            "initialCovariances": self.covariances,
        }

    def state(self) -> State:
        arrays = {"weights": self.mixture.weights, "means": self.means}
        categories = {"categories": self.categories} if self.categories else {}
        return {"kind": self._kind, **arrays, "covariances": self.covariances, **categories}

    @classmethod
    def restore(cls, state: State, metric: str, folder: Location) -> "FittedMixture":
        categories = [Category(*each) for each in state.get("categories", ())]
        return cls(**{**state, "categories": categories or None})


@dataclass(kw_only=True, eq=False)
class GaussianMixtureSummary(IterativeSummary):
    logLikelihood: float = fact("log_likelihood")  # The weighted total over all rows.
    bic: float = fact("bic")
    aic: float = fact("aic")
    weights: list[float] = field(repr=False, metadata={"key": "weights"})

    @property
    def loss(self) -> float:
        return -self.logLikelihood

    @property
    def probabilityCol(self) -> str:
        return self._model.getProbabilityCol()

    @property
    def probability(self) -> Any:
        return table_of(self.predictions).select(self.probabilityCol)
