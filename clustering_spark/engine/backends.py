"""Choose the back end by the kind of data."""

from collections.abc import Sequence
from typing import Any

from clustering_spark.engine.memory.table import MemoryTable
from clustering_spark.engine.table import Table


def table_of(data: Any, names: Sequence[str] = ("features",)) -> Table:
    """`names` are for the columns of an array. Under one name, each of its rows is a vector."""
    if isinstance(data, Table):
        return data
    if not is_spark_frame(data):
        return MemoryTable(data, names)
    from clustering_spark.engine.spark.table import SparkTable

    return SparkTable(data)


def is_spark_frame(data: Any) -> bool:
    """Told without importing PySpark."""
    return any(
        kind.__module__.startswith("pyspark.sql.") for kind in type(data).__mro__
    ) and hasattr(type(data), "columns")
