"""Label rows with one scalar UDF over the features, so that other columns stay in the JVM."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import Broadcast
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from clustering_spark.core.decode import Layout
from clustering_spark.core.rows import Features
from clustering_spark.engine.spark.tasks import label_batches, over_arrow, over_pandas

# From rows, embedded for the metric, to named arrays (n) or (n, k). It must be picklable.
Labeller = Callable[[Features], Mapping[str, Any]]


def as_rows(frame: DataFrame) -> DataFrame:
    """The same rows, kept from reaching a UDF straight from a columnar scan.

    Spark 4.3 would rebuild every other column around the UDF's, and fails on an ML vector. The
    filter is always true, but the optimiser cannot fold a lambda, and moves others past it.
    """
    return frame.where("exists(array(true), always -> always)")


def label_column(
    frame: DataFrame,
    features: Column,
    labeller: "Broadcast[Labeller]",
    layout: Layout,
    schema: StructType,
    *,
    filtered: bool,
) -> Column:
    """A struct of the outputs that `schema` names, which are null for an invalid row.

    Say `filtered` if rows will be dropped by the result, or Spark would compute it twice.
    """
    function = partial(label_batches, labeller, layout, schema.names)
    return stream_udf(function, frame, [features], schema, pinned=filtered)


def stream_udf(
    function: Callable[[Iterable[list[pa.Array]]], Iterator[pa.StructArray]],
    frame: DataFrame,
    columns: list[Column],
    schema: StructType,
    *,
    pinned: bool,
) -> Column:
    """`function` sees a partition's batches of `columns`, the features last, in order.

    Spark neither repeats a `pinned` UDF nor moves a filter past it.
    """
    *others, features = columns
    kind = frame.select(features).schema[0].dataType
    # Spark fills a struct far more slowly than the same fields apart.
    fields = kind.names if isinstance(kind, StructType) else []
    arguments = others + ([features[name] for name in fields] or [features])
    # It reads the kind of UDF from the annotations. Arrow UDFs came with Spark 4.1.
    api: Any = F
    if hasattr(api, "arrow_udf"):

        def label_arrow(parts: Iterator[tuple[pa.Array, ...]]) -> Iterator[pa.Array]:
            return over_arrow(function, fields, parts)

        udf = api.arrow_udf(label_arrow, schema)
    else:
        import pandas as pd

        types = to_arrow_schema(frame.select(*arguments).schema).types

        def label_pandas(parts: Iterator[tuple[pd.Series, ...]]) -> Iterator[pd.DataFrame]:
            return over_pandas(function, fields, types, parts)

        udf = api.pandas_udf(label_pandas, schema)
    return (udf.asNondeterministic() if pinned else udf)(*arguments)
