"""Parameters that every clustering estimator has."""

from dataclasses import dataclass
from typing import Literal

from clustering_spark.errors import InputError
from clustering_spark.stages.declare import Auto, Options, option


@dataclass(frozen=True, kw_only=True)
class FeatureOptions(Options):
    """Where a stage finds its rows."""

    featuresCol: str = option(
        "features", "The column of features: an ML vector, dense or sparse, or an array of numbers."
    )
    featuresCols: list[str] | None = option(
        None, "Numeric columns to use as the features, in place of featuresCol."
    )
    weightCol: str | None = option(None, "The column of row weights. A weight counts as repeats.")
    predictionCol: str = option("prediction", "The column of cluster ids.")
    seed: int = option(0, "The seed of every random choice.")


@dataclass(frozen=True, kw_only=True)
class ClusterOptions(FeatureOptions):
    """What every clustering estimator takes."""

    handleInvalid: Literal["error", "keep", "skip"] = option(
        "error",
        "What to do with a row that holds null, NaN or infinity: fail; keep it with a null "
        "prediction; or drop it. It never takes part in the fit.",
    )

    @property
    def distance(self) -> str:
        """The metric, under whichever name the estimator takes it."""
        return "euclidean"


@dataclass(frozen=True, kw_only=True)
class AutoKOptions(Options):
    """The range in which k may be chosen. Each subclass declares what k means to it."""

    k: int | Auto | None
    minK: int = option(2, 'The smallest k that "auto" may choose.', at_least=1)
    maxK: int = option(20, 'The largest k that "auto" may choose.', at_least=1)

    def validate(self) -> None:
        if self.k == "auto" and self.minK > self.maxK:
            raise InputError(f"minK ({self.minK}) is above maxK ({self.maxK}). Raise maxK.")


@dataclass(frozen=True, kw_only=True)
class IterativeOptions(AutoKOptions, ClusterOptions):
    """What k-means and mixtures share."""

    k: int | Auto = option(2, 'The number of clusters, or "auto" to choose it.', at_least=1)
    maxIter: int = option(100, "The most iterations over all rows.", at_least=0)
    sampleRows: int | None = option(
        None,
        "Distinct rows in the sample on which the start is searched. Data that fits in it is "
        "fitted on the driver. By default it follows k and the width of the rows.",
        at_least=1,
    )

    @property
    def largest_k(self) -> int:
        return self.maxK if self.k == "auto" else self.k
