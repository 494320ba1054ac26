"""The Gaussian mixture estimator, its model and its summary."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pyspark.ml.linalg import DenseMatrix, DenseVector, MatrixUDT, VectorUDT
from pyspark.ml.stat import MultivariateGaussian
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from clustering_spark.algorithms.common import refuse_large_model
from clustering_spark.algorithms.kmeans.seeding import make_rng
from clustering_spark.algorithms.mixture.covariance import COVARIANCES
from clustering_spark.algorithms.mixture.expectation import Density
from clustering_spark.algorithms.mixture.fit import check_dim, fit_mixture
from clustering_spark.algorithms.mixture.model import Mixture
from clustering_spark.algorithms.mixture.params import MixtureOptions
from clustering_spark.core.rows import Floats, Ints
from clustering_spark.engine.spark.blocks import Blocks
from clustering_spark.engine.spark.columns import column
from clustering_spark.stages.base import ClusterModel, IterativeEstimator, IterativeSummary, Output
from clustering_spark.stages.stage import keywords
from clustering_spark.stages.storage import State


class GaussianMixtureSummary(IterativeSummary):
    @property
    def logLikelihood(self) -> float:
        """The weighted total over all rows."""
        return self._facts["log_likelihood"]

    @property
    def bic(self) -> float:
        return self._facts["bic"]

    @property
    def aic(self) -> float:
        return self._facts["aic"]

    @property
    def probabilityCol(self) -> str:
        return self._model.getProbabilityCol()

    @property
    def probability(self) -> DataFrame:
        return self.predictions.select(column(self.probabilityCol))

    def describe(self) -> dict[str, Any]:
        model = self._model
        return {**super().describe(), "centers": model.means.tolist(), "weights": model.weights}


class GaussianMixtureModel(
    ClusterModel[MixtureOptions, GaussianMixtureSummary], options=MixtureOptions
):
    """Weighted Gaussians. A row's cluster is the one most likely to have made it."""

    def __init__(self, kind: str, weights: Floats, means: Floats, covariances: Floats) -> None:
        super().__init__()
        self._kind = kind
        expanded = COVARIANCES[kind].expand(covariances, *means.shape)
        self._mixture = Mixture(COVARIANCES[kind], weights, means, expanded)
        self._density = Density(self._mixture)

    @property
    def numFeatures(self) -> int:
        return self._mixture.dim

    @property
    def weights(self) -> list[float]:
        return self._mixture.weights.tolist()

    @property
    def means(self) -> Floats:
        return self._mixture.means.copy()

    @property
    def covariances(self) -> Floats:
        """In the shape that `initialCovariances` takes."""
        return self._mixture.kind.compact(self._mixture.covariances).copy()

    @property
    def gaussians(self) -> list[MultivariateGaussian]:
        mixture, d = self._mixture, self.numFeatures
        refuse_large_model(8 * mixture.k * d * d, "Whole matrices", "Use means and covariances.")
        return [
            MultivariateGaussian(DenseVector(mean), DenseMatrix(d, d, matrix.ravel(order="F")))
            for mean, matrix in zip(
                self.means, map(mixture.kind.matrix, mixture.covariances), strict=True
            )
        ]

    @property
    def gaussiansDF(self) -> DataFrame:
        schema = T.StructType().add("mean", VectorUDT()).add("cov", MatrixUDT())
        rows = [(gaussian.mean, gaussian.cov) for gaussian in self.gaussians]
        return SparkSession.active().createDataFrame(rows, schema)

    def predictProbability(self, value: Any) -> DenseVector:
        return DenseVector(self._label_one(value)["probability"][0])

    def predictLogDensity(self, value: Any) -> float:
        """The log of the mixture's density at one row. Anomalies score low."""
        return float(self._label_one(value)["logDensity"][0])

    def sample(self, numRows: int, seed: int = 0) -> tuple[Floats, Ints]:
        """Draw rows (numRows, d) from the mixture, and the component that each came from."""
        return self._mixture.draw(numRows, make_rng(seed))

    def __repr__(self) -> str:
        size = f"k={self._mixture.k}, numFeatures={self.numFeatures}"
        return f"GaussianMixtureModel: uid={self.uid}, {size}"

    def _labeller(self) -> Density:
        return self._density

    def _outputs(self) -> Sequence[Output]:
        return [
            Output("probability", self.getProbabilityCol(), T.ArrayType(T.DoubleType())),
            *super()._outputs(),
            Output("logDensity", self.getLogDensityCol(), T.DoubleType()),
        ]

    def _as_start(self) -> dict[str, Any]:
        """The parameters of a fit that goes on from this model."""
        return {
            "initialWeights": self.weights,
            "initialMeans": self.means,
            "initialCovariances": self.covariances,
        }

    def _state(self) -> State:
        return _state_of(self._kind, self._mixture)


class GaussianMixture(
    IterativeEstimator[MixtureOptions, GaussianMixtureModel], options=MixtureOptions
):
    """A Gaussian mixture by EM. It stands in for `pyspark.ml.clustering.GaussianMixture`."""

    __init__ = keywords(MixtureOptions)

    def _check_dim(self, dim: int) -> None:
        self._check_given_k("initialMeans")
        check_dim(self.options, dim)

    def _fit_blocks(self, blocks: Blocks, options: MixtureOptions) -> GaussianMixtureModel:
        fit = fit_mixture(blocks.cheapest(), options)
        model = GaussianMixtureModel(**_state_of(options.covarianceType, fit.mixture))
        return model._with_summary(GaussianMixtureSummary(**fit.facts))


def _state_of(kind: str, mixture: Mixture) -> State:
    covariances = np.ascontiguousarray(mixture.kind.compact(mixture.covariances))
    return {
        "kind": kind,
        "weights": mixture.weights,
        "means": mixture.means,
        "covariances": covariances,
    }
