"""Agglomerative clustering."""

from clustering_spark.algorithms.agglomerative.params import AgglomerativeOptions, CutOptions
from clustering_spark.stages.algorithm import Algorithm

ALGORITHM = Algorithm(
    command="agglomerative",
    title="Agglomerative clustering",
    help="Build a tree of clusters and cut it.",
    params=AgglomerativeOptions,
    fit=f"{__name__}.fit:fit_agglomerative",
    fitted=f"{__name__}.fitted:CutTree",
    estimator=f"{__name__}.estimator:AgglomerativeClustering",
    diagnostics=f"{__name__}.report:TreeDiagnostics",
    job_defaults={"k": "auto"},
    predict_options=CutOptions,
)
