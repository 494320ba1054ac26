"""The parameters of the clustering evaluator."""

from dataclasses import dataclass
from typing import Literal

from clustering_spark.stages.declare import option
from clustering_spark.stages.params import FeatureOptions


@dataclass(frozen=True, kw_only=True)
class EvaluatorOptions(FeatureOptions):
    metricName: Literal["silhouette", "daviesBouldin", "calinskiHarabasz", "adjustedRand"] = option(
        "silhouette", "The score."
    )
    distanceMeasure: Literal["euclidean", "squaredEuclidean", "cosine", "haversine"] = option(
        "euclidean", "The distance. squaredEuclidean gives MLlib's silhouette."
    )
    labelCol: str = option("label", "The column of true classes, for adjustedRand.")
    maxExactRows: int = option(
        20_000,
        "Above this many rows, the euclidean or haversine silhouette is estimated from a sample, "
        "whose size grows with this.",
        at_least=1,
    )
