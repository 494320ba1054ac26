"""k-means."""

from clustering_spark.algorithms.kmeans.params import KMeansOptions
from clustering_spark.stages.algorithm import Algorithm, WarmStart

ALGORITHM = Algorithm(
    command="kmeans",
    title="k-means",
    help="Split the rows into k round clusters.",
    params=KMeansOptions,
    fit=f"{__name__}.fit:fit_kmeans",
    fitted=f"{__name__}.fitted:Centroids",
    estimator=f"{__name__}.estimator:KMeans",
    diagnostics=f"{__name__}.report:KMeansDiagnostics",
    job_defaults={"k": "auto"},
    warm_start=WarmStart("initialCenters", ("outlierFraction",), ("distanceMeasure",)),
)
