"""Reduce the rows that tell of items to one an item, and bring those to the driver."""

from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from clustering_spark.engine.spark.batches import collect_table
from clustering_spark.engine.spark.columns import find_column, text_literal
from clustering_spark.segments.events import wrong_type
from clustering_spark.segments.item_table import (
    EMBEDDING_WORD,
    GroupedItems,
    ItemColumns,
    check_size,
)
from clustering_spark.segments.spark.events import id_column


def group_items_on_spark(items: DataFrame, columns: ItemColumns) -> GroupedItems:
    title = find_column(items, columns.title)[0] if columns.title else F.lit(None)
    rows = items.select(
        id_column(items, columns.key, as_text=True).alias("key"),
        title.cast("string").alias("title"),
        _list_or_text(items, columns.topics).alias("topics"),
        _list_or_text(items, columns.embedding).alias("embedding"),
    ).where("key is not null")
    is_text = {field.name: isinstance(field.dataType, T.StringType) for field in rows.schema}
    topics = "array(topics)" if is_text["topics"] else "cast(topics as array<string>)"
    values = "embedding"
    if is_text["embedding"]:
        values = f"regexp_extract_all(embedding, {text_literal(EMBEDDING_WORD)}, 0)"
    embedding = f"if(size({values}) > 0, try_cast({values} as array<float>), null)"
    grouped = (
        rows.selectExpr("key", "title", f"{topics} topics", f"{embedding} embedding")
        .distinct()
        .groupBy("key")
        .agg(
            F.min("title").alias("title"),
            F.array_compact(F.array_distinct(F.flatten(F.collect_list("topics")))).alias("topics"),
            F.min("embedding").alias("embedding"),
            (F.min("embedding") != F.max("embedding")).alias("is_ambiguous"),
        )
    )
    count, numbers = grouped.selectExpr("count(*)", "sum(greatest(size(embedding), 0))").head(1)[0]
    check_size(count, numbers or 0)
    return GroupedItems(collect_table(grouped), is_text["topics"])


def _list_or_text(items: DataFrame, name: str | None) -> Column:
    if not name:
        return F.lit(None).cast("array<string>")
    found, kind = find_column(items, name)
    if isinstance(kind, VectorUDT):
        return F.when(found.isNotNull(), vector_to_array(found))
    if isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.AtomicType | T.NullType):
        return found
    if not isinstance(kind, T.AtomicType):
        raise wrong_type(name, kind.simpleString(), "lists")
    return id_column(items, name, as_text=True)
