"""The item table on the driver: titles, topics and embeddings, by hashed id."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from clustering_spark.core.rows import Features, Ints
from clustering_spark.errors import InputError

# The driver and every worker hold a few numbers for each item.
MAX_ITEMS = 5_000_000
_SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "title": pa.string(),
        "topics": pa.list_(pa.string()),
        "embedding": pa.list_(pa.float32()),
    }
)


@dataclass(frozen=True)
class ItemTable:
    """`rows` has id (ascending), title, topics and embedding. What an item lacks is null."""

    rows: pa.Table = field(default_factory=_SCHEMA.empty_table)
    separator: str | None = None  # What lay between the topics, if they were text.

    @property
    def ids(self) -> Ints:
        return self.rows["id"].to_numpy()

    def updated(self, newer: "ItemTable") -> "ItemTable":
        """With the items of `newer`, which replace those of the same id."""
        kept = self.rows.filter(pa.array(~np.isin(self.ids, newer.ids)))
        rows = pa.concat_tables([kept.cast(_SCHEMA), newer.rows.cast(_SCHEMA)])
        return ItemTable(rows.sort_by("id"), newer.separator)

    def titles(self, ids: Ints) -> pa.Array:
        return self.rows["title"].take(pc.index_in(ids, self.rows["id"]))

    def topic_names(self) -> Any:
        return np.sort(pc.unique(pc.list_flatten(self.rows["topics"])).to_numpy(False))

    def topics(self, names: Any) -> tuple[Ints, Features]:
        """The items that have any of these topics, and sparse ones (items, names) for which."""
        lists = self.rows["topics"].combine_chunks()
        columns = pc.index_in(lists.flatten(), pa.array(names, pa.string()))
        owners = pc.list_parent_indices(lists).filter(columns.is_valid()).to_numpy()
        used, rows = np.unique(owners, return_inverse=True)
        entries = (np.ones(len(rows)), (rows, columns.drop_null().to_numpy()))
        return self.ids[used], sparse.csr_array(entries, shape=(len(used), len(names)))

    def embeddings(self) -> tuple[Ints, Features]:
        """The items that have an embedding, and those (items, d) in single precision."""
        lists = self.rows["embedding"]
        lengths = sorted(pc.unique(pc.list_value_length(lists)).drop_null().to_pylist())
        if len(lengths) > 1:
            raise InputError(
                f"Some embeddings have {lengths[0]} numbers and others {lengths[-1]}. Make them "
                "all with one model."
            )
        values = pc.list_flatten(lists).to_numpy().reshape(-1, max(lengths, default=1))
        return self.ids[lists.is_valid().to_numpy()], values
