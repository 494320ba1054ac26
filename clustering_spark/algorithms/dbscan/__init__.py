"""DBSCAN."""

from clustering_spark.algorithms.dbscan.params import DBSCANOptions
from clustering_spark.stages.algorithm import Algorithm

ALGORITHM = Algorithm(
    command="dbscan",
    title="DBSCAN",
    help="Find dense clusters of any shape, and noise.",
    params=DBSCANOptions,
    fit=f"{__name__}.fit:fit_dbscan",
    fitted=f"{__name__}.fitted:CorePoints",
    estimator=f"{__name__}.estimator:DBSCAN",
    diagnostics=f"{__name__}.report:DBSCANDiagnostics",
)
