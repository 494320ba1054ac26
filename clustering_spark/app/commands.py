"""The subcommands. Importing this loads neither PySpark nor NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from clustering_spark.algorithms.agglomerative.params import AgglomerativeOptions
from clustering_spark.algorithms.dbscan.params import DBSCANOptions
from clustering_spark.algorithms.kmeans.params import KMeansOptions
from clustering_spark.algorithms.mixture.params import MixtureOptions
from clustering_spark.app.bundle_params import BundleOptions
from clustering_spark.app.params import FitOptions, PredictOptions, RefitOptions
from clustering_spark.segments.params import SegmentJobOptions, SegmentOptions
from clustering_spark.stages.declare import Declaration, Options, declarations

# A job's names for the columns that a model adds.
_ADDED_COLUMNS = {
    "predictionCol": "cluster",
    "distanceCol": "distance",
    "probabilityCol": "probability",
    "logDensityCol": "log_density",
    "isCoreCol": "is_core",
}


@dataclass(frozen=True)
class Command:
    """A subcommand. Its flags are the fields of `options` and of `params`."""

    name: str
    help: str
    # The module of this package whose `run` does the work, imported only when it is needed.
    module: str
    options: type
    # The estimator's public name and its parameters.
    estimator: str = ""
    params: type = Options
    # Where the job's defaults differ from the library's.
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @property
    def declared(self) -> dict[str, Declaration]:
        defaults = {**_ADDED_COLUMNS, **self.defaults}
        return {
            name: replace(declared, default=defaults.get(name, declared.default))
            for name, declared in (declarations(self.options) | declarations(self.params)).items()
        }


COMMANDS = {
    command.name: command
    for command in (
        Command(
            "kmeans",
            "Split the rows into k round clusters.",
            "fit",
            RefitOptions,
            "KMeans",
            KMeansOptions,
            {"k": "auto"},
        ),
        Command(
            "gmm",
            "Fit a Gaussian mixture: elliptical clusters, with probabilities.",
            "fit",
            RefitOptions,
            "GaussianMixture",
            MixtureOptions,
            {"k": "auto"},
        ),
        Command(
            "dbscan",
            "Find dense clusters of any shape, and noise.",
            "fit",
            FitOptions,
            "DBSCAN",
            DBSCANOptions,
        ),
        Command(
            "agglomerative",
            "Build a tree of clusters and cut it.",
            "fit",
            FitOptions,
            "AgglomerativeClustering",
            AgglomerativeOptions,
            {"k": "auto"},
        ),
        Command(
            "segment",
            "Group the users of an event log, name the groups and recommend items.",
            "segment",
            SegmentJobOptions,
            "Segmenter",
            SegmentOptions,
        ),
        Command(
            "predict", "Label new rows with an earlier run's model.", "predict", PredictOptions
        ),
        Command("bundle", "Pack the jobs for spark-submit on a cluster.", "bundle", BundleOptions),
    )
}


def added_columns(params: Options) -> list[str]:
    """The columns that a model with these parameters adds, the cluster id first."""
    return [name for param in _ADDED_COLUMNS if (name := getattr(params, param, None))]
