"""Reduce the rows that tell of items to one an item."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clustering_spark.core.rows import Ints
from clustering_spark.engine.memory.table import MemoryTable
from clustering_spark.segments.events import wrong_type
from clustering_spark.segments.histories import lists_of
from clustering_spark.segments.item_table import (
    EMBEDDING_WORD,
    GroupedItems,
    ItemColumns,
    check_size,
)
from clustering_spark.segments.memory.columns import arrow_column, as_ids, as_keys, as_text

_EMBEDDING = pa.list_(pa.float32())


def group_items_in_memory(items: Any, columns: ItemColumns) -> GroupedItems:
    table = MemoryTable(items)
    ids = as_ids(arrow_column(table, columns.key), columns.key)
    has_key, owners, n = ids.is_valid(), ids.indices.drop_null().to_numpy(), len(ids.dictionary)
    titles = as_text(arrow_column(table, columns.title)) if columns.title else None
    rows = pa.table({"owner": ids.indices, "title": titles or pa.nulls(len(ids), pa.string())})
    least = rows.filter(has_key).group_by("owner").aggregate([("title", "min")]).sort_by("owner")
    topics = _list_or_text(table, columns.topics).filter(has_key)
    embeddings = _list_or_text(table, columns.embedding).filter(has_key)
    embedding, is_ambiguous = _one_embedding(owners, embeddings, n)
    check_size(n, len(embedding.flatten()))
    grouped = {
        "key": as_keys(ids.dictionary),
        "title": least["title_min"],
        "topics": _distinct_topics(owners, topics, n),
        "embedding": embedding,
        "is_ambiguous": is_ambiguous,
    }
    return GroupedItems(pa.table(grouped), topics.type == pa.string())


def _list_or_text(table: MemoryTable, name: str | None) -> pa.Array:
    if not name:
        return pa.nulls(len(table), pa.list_(pa.string()))
    values = arrow_column(table, name)
    if not pa.types.is_nested(values.type):
        ids = as_ids(values, name)
        return as_keys(ids.dictionary).take(ids.indices)
    if not hasattr(values.type, "value_type") or pa.types.is_nested(values.type.value_type):
        raise wrong_type(name, str(values.type), "lists")
    return values


def _distinct_topics(owners: Ints, topics: pa.Array, n: int) -> pa.Array:
    if topics.type != pa.string():
        owners, topics = owners[pc.list_parent_indices(topics).to_numpy()], topics.flatten()
    pairs = pa.table({"owner": owners, "topic": as_text(topics)}).drop_null()
    pairs = pairs.group_by(pairs.column_names).aggregate([]).sort_by("owner")
    return lists_of(pairs["owner"].to_numpy(), pairs["topic"].combine_chunks(), n)


def _one_embedding(owners: Ints, embeddings: pa.Array, n: int) -> tuple[pa.Array, Any]:
    """Each item's, and whether it has another. An empty one is none."""
    if embeddings.type == pa.string():
        cells = embeddings.dictionary_encode()
        words = (re.findall(EMBEDDING_WORD, cell) for cell in cells.dictionary.to_pylist())
        embeddings = pa.array(words, pa.list_(pa.string())).take(cells.indices)
    lengths = pc.list_value_length(embeddings).fill_null(0).to_numpy()
    # What is no number becomes NaN, which is refused later with the item's name.
    values = pd.to_numeric(embeddings.flatten().to_numpy(zero_copy_only=False), errors="coerce")
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)
    starts, rows = np.append(0, np.cumsum(lengths)), np.flatnonzero(lengths)
    chosen = np.full(n, -1)
    chosen[owners[rows]] = rows
    is_ambiguous = np.zeros(n, np.bool_)
    for row in rows[chosen[owners[rows]] != rows]:
        this, kept = (values[starts[at] : starts[at + 1]] for at in (row, chosen[owners[row]]))
        is_ambiguous[owners[row]] |= this.tobytes() != kept.tobytes()
    lists = pa.LargeListArray.from_arrays(starts, values)
    return lists.take(pa.array(chosen, mask=chosen < 0)).cast(_EMBEDDING), is_ambiguous
