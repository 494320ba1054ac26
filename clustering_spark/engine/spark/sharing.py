"""Find out whether a path on the driver's disk means the same on the executors."""

import os

from pyspark.sql import SparkSession

from clustering_spark.engine.files import LocalLocation, Location


def is_shared(spark: SparkSession, file: Location) -> bool:
    """Whether a task on each core finds a file that the driver has just written."""
    context = spark.sparkContext
    if not isinstance(file, LocalLocation) or str(context.master).partition("[")[0] == "local":
        return True
    paths = [str(file.path)] * context.defaultParallelism
    return all(context.parallelize(paths, len(paths)).map(os.path.exists).collect())
