"""A whole algorithm from outside the package: it splits the rows at the mean of one feature."""

from dataclasses import dataclass

import numpy as np

from clustering_spark.core.rows import dense
from clustering_spark.core.statistics import NamedSums
from clustering_spark.stages.algorithm import Algorithm
from clustering_spark.stages.base import ClusterEstimator, ClusterModel
from clustering_spark.stages.declare import option
from clustering_spark.stages.fitted import Fit, Fitted
from clustering_spark.stages.params import PREDICTION, ClusterOptions, Output
from clustering_spark.stages.stage import keywords
from clustering_spark.stages.summary import Summary, fact


@dataclass(frozen=True, kw_only=True)
class HalvesOptions(ClusterOptions):
    outputs = (PREDICTION, Output("margin", "marginCol", "double", "margin"))

    splitFeature: int = option(0, "The feature to split at its mean.", at_least=0)
    marginCol: str | None = option(None, "If set, a column for the row's offset from the cut.")


@dataclass(eq=False)
class Cut(Fitted):
    means: np.ndarray
    feature: int
    metric = "euclidean"
    k = 2

    @property
    def dim(self):
        return len(self.means)

    def __call__(self, x):
        margin = dense(x)[:, self.feature] - self.means[self.feature]
        return {"prediction": (margin > 0).astype(np.int32), "margin": margin}

    def state(self):
        return {"means": self.means, "feature": self.feature}

    @classmethod
    def restore(cls, state, metric, folder):
        return cls(**state)


@dataclass(kw_only=True, eq=False)
class HalvesSummary(Summary):
    cutAt: float = fact("cut_at")


def count_sides(blocks, cut):
    return NamedSums(sizes=sum(np.bincount(cut(x)["prediction"], minlength=2) for x, _ in blocks))


def fit_halves(rows, options):
    cut = Cut(rows.survey.moments.mean, options.splitFeature)
    sizes = rows.map_reduce(count_sides, cut)["sizes"]
    return Fit(cut, HalvesSummary(clusterSizes=sizes.tolist(), cutAt=float(cut.means[cut.feature])))


ALGORITHM = Algorithm(
    command="halves",
    title="Two halves",
    help="Split the rows at the mean of one feature.",
    params=HalvesOptions,
    fit=f"{__name__}:fit_halves",
    fitted=f"{__name__}:Cut",
    estimator=f"{__name__}:Halves",
)


class HalvesModel(ClusterModel, algorithm=ALGORITHM):
    pass


class Halves(ClusterEstimator, algorithm=ALGORITHM):
    __init__ = keywords(HalvesOptions)
