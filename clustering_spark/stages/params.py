"""Parameters that every clustering estimator has."""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from clustering_spark.engine.features import FeatureSpec, OutputKind
from clustering_spark.errors import InputError
from clustering_spark.stages.declare import Auto, Options, option


class Output(NamedTuple):
    """A column that `transform` can add."""

    key: str  # In the fitted model's labels.
    param: str  # The parameter that names the column. Without a name it is left out.
    kind: OutputKind
    job_name: str
    mean: str | None = None  # If it says how well a row fits: the key of its mean in summary.json.


PREDICTION = Output("prediction", "predictionCol", "int", "cluster")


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

    def features(self, metric: str = "euclidean", strict: bool = True) -> FeatureSpec:
        columns, weight = tuple(self.featuresCols or ()), self.weightCol or None
        return FeatureSpec(self.featuresCol, columns, weight, metric, strict)


@dataclass(frozen=True, kw_only=True)
class ClusterOptions(FeatureOptions):
    """What every clustering estimator takes, and what others may ask of its parameters."""

    outputs: ClassVar[tuple[Output, ...]] = (PREDICTION,)

    handleInvalid: Literal["error", "keep", "skip"] = option(
        "error",
        "What to do with a row that holds null, NaN or infinity: fail; keep it with a null "
        "prediction; or drop it. It never takes part in the fit.",
    )

    @property
    def distance(self) -> str:
        """The metric, under whichever name the estimator takes it."""
        return "euclidean"

    @property
    def stated_metric(self) -> str | None:
        """None if it is only a default, which must not be taken for positions on Earth."""
        return self.distance

    @property
    def measures_lengths(self) -> bool:
        """Whether the clusters hang on a length, given or chosen, such as a radius."""
        return False

    @property
    def follows_density(self) -> bool:
        """Whether clusters are where rows pile up, as rows with filled gaps would."""
        return False

    @property
    def keeps_units(self) -> bool:
        """Whether a job leaves the columns unscaled by default."""
        return self.distance != "euclidean"

    @property
    def collect_rows(self) -> int | None:
        """Up to how many distinct rows the survey should bring them all to the driver."""
        return None

    def named_outputs(self) -> dict[str, Output]:
        """Those that `transform` adds, by their columns' names."""
        return {name: each for each in self.outputs if (name := getattr(self, each.param))}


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
    def collect_rows(self) -> int | None:
        return self.sampleRows

    @property
    def largest_k(self) -> int:
        return self.maxK if self.k == "auto" else self.k
