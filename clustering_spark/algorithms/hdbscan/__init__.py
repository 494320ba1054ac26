"""HDBSCAN."""

from clustering_spark.algorithms.hdbscan.params import HDBSCANOptions
from clustering_spark.stages.algorithm import Algorithm

ALGORITHM = Algorithm(
    command="hdbscan",
    title="HDBSCAN",
    help="Find clusters of any shape and density, and noise.",
    params=HDBSCANOptions,
    fit=f"{__name__}.fit:fit_hdbscan",
    fitted=f"{__name__}.fitted:ClusterTree",
    estimator=f"{__name__}.estimator:HDBSCAN",
    diagnostics=f"{__name__}.report:HDBSCANDiagnostics",
)
