"""Keep Spark's Python workers few and warm: each takes over a second to load the kernels."""

import threading
from contextlib import suppress
from typing import Any, TypeVar, cast

from pyspark import RDD, SparkContext
from pyspark.sql import SparkSession

from clustering_spark.engine.spark.tasks import load_kernels

T = TypeVar("T")


def on_udf_workers(rdd: "RDD[T]", spark: SparkSession) -> "RDD[T]":
    """Send the tasks of this RDD, and of those made from it, to the workers that run UDFs.

    Spark keeps a pool for each set of environment variables, and gives UDFs one more than RDDs.
    """
    is_apart = spark.conf.get("spark.sql.execution.pyspark.udf.simplifiedTraceback.enabled", "true")
    # Neither attribute is public. Without them there are two pools, and each loads the kernels.
    if is_apart == "true" and hasattr(getattr(rdd, "ctx", None), "environment"):
        rdd.ctx = cast(SparkContext, _UdfContext(rdd.ctx))
    return rdd


def warm_up(spark: SparkSession) -> None:
    """Start a worker while the JVM is still busy with its own start. Returns at once."""

    def run() -> None:
        # Whatever goes wrong here goes wrong again in the first pass, which reports it.
        with suppress(Exception):
            on_udf_workers(spark.sparkContext.parallelize([0], 1), spark).foreach(load_kernels)

    threading.Thread(target=run, daemon=True).start()


class _UdfContext:
    """A view, since the user's own context must stay as it is."""

    def __init__(self, context: SparkContext) -> None:
        self._context = context
        self.environment = {**context.environment, "SPARK_SIMPLIFIED_TRACEBACK": "1"}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)
