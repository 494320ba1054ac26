"""The k-means estimator, its model and its summary."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pyspark.sql.types import DoubleType

from clustering_spark.algorithms.kmeans.fit import check_dim, fit_kmeans
from clustering_spark.algorithms.kmeans.model import NearestLabeller
from clustering_spark.algorithms.kmeans.params import KMeansOptions
from clustering_spark.core.nearest import Centers
from clustering_spark.core.rows import Floats
from clustering_spark.engine.spark.blocks import Blocks
from clustering_spark.stages.base import ClusterModel, IterativeEstimator, IterativeSummary, Output
from clustering_spark.stages.stage import keywords
from clustering_spark.stages.storage import State


class KMeansSummary(IterativeSummary):
    @property
    def trainingCost(self) -> float:
        """The weighted sum of squared Euclidean distances, or of cosine distances, to centres."""
        return self._facts["cost"]

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "centers": self._model._centers.points.tolist()}


class KMeansModel(ClusterModel[KMeansOptions, KMeansSummary], options=KMeansOptions):
    """Centres. A row belongs to the nearest, or is an outlier (-1) if that is too far."""

    def __init__(self, centers: Floats, reach: float | None = None) -> None:
        super().__init__()
        self._centers = Centers(centers)
        self._reach = reach

    @property
    def numFeatures(self) -> int:
        return self._centers.points.shape[1]

    def clusterCenters(self) -> list[Floats]:
        return list(self._centers.points.copy())

    def __repr__(self) -> str:
        return (
            f"KMeansModel: uid={self.uid}, k={len(self._centers)}, "
            f"distanceMeasure={self._metric()}, numFeatures={self.numFeatures}"
        )

    def _labeller(self) -> NearestLabeller:
        reach = np.inf if self._reach is None else self._reach
        return NearestLabeller(self._centers, self._metric(), reach)

    def _outputs(self) -> Sequence[Output]:
        return [*super()._outputs(), Output("distance", self.getDistanceCol(), DoubleType())]

    def _as_start(self) -> dict[str, Any]:
        """The parameters of a fit that goes on from this model."""
        return {"initialCenters": self.clusterCenters()}

    def _state(self) -> State:
        return {"centers": self._centers.points, "reach": self._reach}


class KMeans(IterativeEstimator[KMeansOptions, KMeansModel], options=KMeansOptions):
    """k-means with a local search. It stands in for `pyspark.ml.clustering.KMeans`."""

    __init__ = keywords(KMeansOptions)

    def _check_dim(self, dim: int) -> None:
        self._check_given_k("initialCenters")
        check_dim(self.options, dim)

    def _fit_blocks(self, blocks: Blocks, options: KMeansOptions) -> KMeansModel:
        fit = fit_kmeans(blocks.cheapest(), options)
        model = KMeansModel(fit.centers, fit.reach if options.outlierFraction else None)
        return model._with_summary(KMeansSummary(**fit.facts))
