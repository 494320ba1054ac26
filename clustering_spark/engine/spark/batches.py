"""Work on a DataFrame's Arrow batches, for rows that are seen once or are not feature vectors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import Broadcast
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from clustering_spark.core.statistics import M
from clustering_spark.engine.spark.arrow_cache import ArrowCache
from clustering_spark.engine.spark.passes import one_pass
from clustering_spark.engine.spark.tasks import map_each, merge_each, read_batch, read_batches

_WIDE_ROW_BYTES = 400


def map_batches(
    frame: DataFrame,
    function: Callable[[Any, pa.RecordBatch], pa.RecordBatch],
    shared: "Broadcast[Any]",
    schema: StructType,
) -> DataFrame:
    """`function(shared.value, batch)` for every batch, lazily."""
    return frame.mapInArrow(partial(map_each, function, shared), schema)


def reduce_batches(
    frame: DataFrame,
    function: Callable[[Any, pa.RecordBatch], M],
    model: Any,
    bytes_a_row: float = _WIDE_ROW_BYTES,
    result_bytes: int = 0,
) -> M | None:
    """`function(model, batch)`, merged over all batches. None if there is no row."""
    rows = ArrowCache(frame)
    batches = rows.uncached(bytes_a_row)
    read = partial(read_batches, rows.schema)
    return one_pass(batches, read, partial(merge_each, function), model, result_bytes)[1]


def collect_table(frame: DataFrame) -> pa.Table:
    """The rows on the driver, whatever the session's Arrow settings are."""
    rows = ArrowCache(frame)
    batches = rows.uncached(_WIDE_ROW_BYTES).collect()
    return pa.Table.from_batches([read_batch(batch, rows.schema) for batch in batches], rows.schema)
