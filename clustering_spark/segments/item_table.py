"""Bring the item table to the driver: one row an item, with its title, topics and embedding."""

import re

from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from clustering_spark.engine.progress import report
from clustering_spark.engine.spark.batches import collect_table
from clustering_spark.engine.spark.columns import find_column
from clustering_spark.errors import InputError, format_bytes
from clustering_spark.segments.events import MAX_ITEMS, id_column
from clustering_spark.segments.items import ItemTable
from clustering_spark.segments.params import USUAL_TITLES, SegmentOptions

# Every worker holds a copy, and Spark's default limit on a result is 1 GiB.
_MAX_EMBEDDING_BYTES = 768 << 20
_SEPARATORS = "|;,"


def read_item_table(
    items: DataFrame, options: SegmentOptions, *, separator: str | None, is_log: bool
) -> ItemTable:
    """An item may have many rows: it gets all their topics. `is_log` says that they are events.

    `separator` is an earlier table's, which holds for this one too.
    """
    report("Reading the item table")
    key = options.item if is_log else options.itemKey or options.item
    usual = (
        [] if is_log else [c for title in USUAL_TITLES for c in items.columns if c.lower() == title]
    )
    title = options.title or next(iter(usual), None)
    rows = items.select(
        id_column(items, key, as_text=True).alias("key"),
        (find_column(items, title)[0] if title else F.lit(None)).cast("string").alias("title"),
        _list(items, options.topics, "topics").alias("topics"),
        _list(items, options.embedding, "numbers").alias("embedding"),
    ).where("key is not null")
    separator = options.topicSeparator or separator or _find_separator(rows)
    rows = rows.select("key", "title", _topics(rows, separator), _embedding(rows)).distinct()
    merged = rows.groupBy("key").agg(
        F.min("title").alias("title"),
        F.array_distinct(F.flatten(F.collect_list("topics"))).alias("topics"),
        F.min("embedding").alias("embedding"),
        (F.min("embedding") != F.max("embedding")).alias("is_ambiguous"),
    )
    _check(merged, options)
    table = merged.select(F.xxhash64("key").alias("id"), "title", "topics", "embedding")
    return ItemTable(collect_table(table).sort_by("id"), separator)


def _list(items: DataFrame, name: str | None, what: str) -> Column:
    """The column as a list or as text."""
    if not name:
        return F.lit(None).cast("array<string>")
    found, kind = find_column(items, name)
    if isinstance(kind, VectorUDT):
        return vector_to_array(found)
    if isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.AtomicType | T.NullType):
        return found
    if not isinstance(kind, T.AtomicType):
        raise InputError(f'Column "{name}" holds {kind.simpleString()}. Give a list of {what}.')
    return id_column(items, name, as_text=True)


def _is_text(rows: DataFrame, name: str) -> bool:
    return isinstance(rows.schema[name].dataType, T.StringType)


def _find_separator(rows: DataFrame) -> str | None:
    if not _is_text(rows, "topics"):
        return None
    occurs = rows.select([F.max(F.col("topics").contains(mark)) for mark in _SEPARATORS]).collect()
    return next((mark for mark, found in zip(_SEPARATORS, occurs[0], strict=True) if found), None)


def _topics(rows: DataFrame, separator: str | None) -> Column:
    topics = F.col("topics")
    if _is_text(rows, "topics"):
        split = F.split(topics, re.escape(separator)) if separator else F.array(topics)
        # A list that was written to CSV reads ["a", "b"] or ['a', 'b'].
        listed = F.when(topics.startswith("["), F.from_json(topics, "array<string>"))
        topics = F.coalesce(listed, split)
    trimmed = F.transform(topics.cast("array<string>"), lambda topic: F.trim(topic))
    return F.filter(trimmed, lambda topic: topic != "").alias("topics")


def _embedding(rows: DataFrame) -> Column:
    values = "embedding"
    if _is_text(rows, "embedding"):
        values = r"regexp_extract_all(embedding, '[^\\s,;|\\[\\]]+', 0)"
    return F.expr(f"if(size({values}) > 0, try_cast({values} as array<float>), null) embedding")


def _check(merged: DataFrame, options: SegmentOptions) -> None:
    is_broken = "exists(embedding, x -> x is null or isnan(x) or abs(x) > 1e30)"
    count, numbers, ambiguous, broken = merged.selectExpr(
        "count(*)",
        "sum(greatest(size(embedding), 0))",
        "min(if(is_ambiguous, key, null))",
        f"min(if({is_broken}, key, null))",
    ).collect()[0]
    if count > MAX_ITEMS:
        raise InputError(
            f"The item table has {count:,} items, and the limit is {MAX_ITEMS:,}. Leave out those "
            "that nobody reads."
        )
    if 4 * (numbers or 0) > _MAX_EMBEDDING_BYTES:
        raise InputError(
            f"The embeddings take {format_bytes(4 * numbers)}, and the limit is "
            f"{format_bytes(_MAX_EMBEDDING_BYTES)}. Leave out the items that nobody reads, or "
            "shorten the vectors."
        )
    if broken:
        raise InputError(
            f'Column "{options.embedding}" has something other than a finite number for the item '
            f'"{broken:.80}". Correct it, or make that whole embedding null.'
        )
    if ambiguous:
        raise InputError(
            f'The item "{ambiguous:.80}" has two different values in "{options.embedding}". Keep '
            "one embedding for each item."
        )
