"""From a user's table of items to one checked row an item, with its topics split."""

import ast
import json
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from clustering_spark.engine.backends import table_of
from clustering_spark.errors import InputError, format_bytes
from clustering_spark.segments.histories import lists_of
from clustering_spark.segments.ids import hash_text
from clustering_spark.segments.items import MAX_ITEMS, ItemTable
from clustering_spark.segments.params import USUAL_TITLES, SegmentOptions

# One number of an embedding that is written as text.
EMBEDDING_WORD = r"[^\s,;|\[\]]+"
# Every worker holds a copy, and Spark's default limit on a result is 1 GiB.
_MAX_EMBEDDING_BYTES = 768 << 20
_LARGEST_VALUE = 1e30
_SEPARATORS = "|;,"


class ItemColumns(NamedTuple):
    key: str
    title: str | None
    topics: str | None
    embedding: str | None

    @classmethod
    def of(cls, items: Any, options: SegmentOptions, is_log: bool) -> "ItemColumns":
        names = [] if is_log else table_of(items).names
        usual = (name for title in USUAL_TITLES for name in names if name.lower() == title)
        key = options.item if is_log else options.itemKey or options.item
        return cls(key, options.title or next(usual, None), options.topics, options.embedding)


class GroupedItems(NamedTuple):
    """What a back end makes of the rows.

    `rows` has, for each key: the least title, the distinct values of topics, an embedding in
    single precision, and whether it `is_ambiguous` because the key has another one too.
    """

    rows: pa.Table
    are_topics_text: bool  # Each value is still to be split.


def check_size(items: int, embedding_values: int) -> None:
    """For a back end to call before it brings the items to the driver."""
    if items > MAX_ITEMS:
        raise InputError(
            f"The item table has {items:,} items, and the limit is {MAX_ITEMS:,}. Leave out those "
            "that nobody reads."
        )
    if 4 * embedding_values > _MAX_EMBEDDING_BYTES:
        raise InputError(
            f"The embeddings take {format_bytes(4 * embedding_values)}, and the limit is "
            f"{format_bytes(_MAX_EMBEDDING_BYTES)}. Leave out the items that nobody reads, or "
            "shorten the vectors."
        )


def make_item_table(
    grouped: GroupedItems, columns: ItemColumns, separator: str | None
) -> ItemTable:
    rows = grouped.rows
    _check_embeddings(rows, columns.embedding)
    lists = rows["topics"].combine_chunks()
    owners, topics = pc.list_parent_indices(lists), lists.flatten()
    if grouped.are_topics_text:
        occurring = (m for m in _SEPARATORS if pc.any(pc.match_substring(topics, m)).as_py())
        separator = separator or next(occurring, None)
        cells = topics.dictionary_encode()
        split = [_split(cell, separator) for cell in cells.dictionary.to_pylist()]
        lists = pa.array(split, pa.list_(pa.string())).take(cells.indices)
        owners, topics = owners.take(pc.list_parent_indices(lists)), lists.flatten()
    pairs = pa.table({"owner": owners, "topic": pc.utf8_trim(topics, " ")})
    pairs = (
        pairs.filter(pc.not_equal(pairs["topic"], "")).group_by(pairs.column_names).aggregate([])
    )
    pairs = pairs.sort_by([("owner", "ascending"), ("topic", "ascending")])
    table = {
        "id": hash_text(rows["key"].combine_chunks()),
        "title": rows["title"],
        "topics": lists_of(pairs["owner"].to_numpy(), pairs["topic"].combine_chunks(), len(rows)),
        "embedding": rows["embedding"],
    }
    return ItemTable(pa.table(table).sort_by("id"), separator)


def _split(cell: str, separator: str | None) -> list[str]:
    # A list that was written to CSV reads ["a", "b"] or ['a', 'b'].
    for parse in (json.loads, ast.literal_eval) if cell.startswith("[") else ():
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return [str(topic) for topic in parse(cell) if topic is not None]
    return cell.split(separator) if separator else [cell]


def _check_embeddings(rows: pa.Table, name: str | None) -> None:
    lists = rows["embedding"].combine_chunks()
    is_broken = ~(np.abs(lists.flatten().to_numpy(zero_copy_only=False)) <= _LARGEST_VALUE)
    if is_broken.any():
        owners = pc.list_parent_indices(lists).to_numpy()[is_broken]
        key = pc.min(rows["key"].take(owners)).as_py()
        raise InputError(
            f'Column "{name}" has something other than a finite number for the item '
            f'"{key:.80}". Correct it, or make that whole embedding null.'
        )
    if key := pc.min(rows["key"].filter(rows["is_ambiguous"])).as_py():
        raise InputError(
            f'The item "{key:.80}" has two different values in "{name}". Keep one embedding for '
            "each item."
        )
