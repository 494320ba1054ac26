"""Fitted segments as plain arrays, with no Spark in them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from clustering_spark.core.names import find_name
from clustering_spark.core.rows import Features, Ints
from clustering_spark.engine.backends import table_of
from clustering_spark.engine.files import Location
from clustering_spark.errors import InputError
from clustering_spark.segments.backends import read_events, read_item_table
from clustering_spark.segments.events import EventLog
from clustering_spark.segments.items import ItemTable
from clustering_spark.segments.params import SegmentOptions
from clustering_spark.segments.ranking import Rankings, Recommender
from clustering_spark.segments.vectors import Placer, Space
from clustering_spark.stages.fitted import Fitted
from clustering_spark.stages.storage import (
    State,
    pack_sparse,
    read_table,
    unpack_sparse,
    write_table,
)

CLUSTERS = "clusters"  # The folder of the clustering's own saved model.
_LOG_ITEMS, _ITEM_TABLE = "data/log_items.parquet", "data/item_table.parquet"
_USERS = ("users", "users_items", "users_starts")


def make_placer(clusters: Fitted, space: Space, table: ItemTable) -> Placer:
    # Only cosine k-means takes sparse vectors.
    encoder = space.encoder(table, is_dense=clusters.metric != "cosine")
    return Placer(encoder, clusters, clusters.metric, clusters.k)


@dataclass(frozen=True)
class FittedSegments:
    """All that a fit learns. Methods that take `events` give the same kind of DataFrame."""

    clusters: Fitted
    space: Space
    table: ItemTable
    items: pa.Table  # Those in the log: id and key.
    users: Features  # (k + 1, items): how many of a segment's users, then of the others, read it.
    sizes: Ints  # (k + 1)
    item_type: str
    time_unit: str | None
    is_table_in_log: bool  # The events themselves said what their items' topics are.

    @cached_property
    def recommender(self) -> Recommender:
        placer = make_placer(self.clusters, self.space, self.table)
        ids, keys = self.items["id"].to_numpy(), self.items["key"].combine_chunks()
        return Recommender(placer, Rankings(self.users, self.sizes), ids, keys)

    def with_items(self, items: Any, options: SegmentOptions, is_log: bool) -> "FittedSegments":
        newer = read_item_table(items, options, separator=self.table.separator, is_log=is_log)
        return replace(self, table=self.table.updated(newer))

    def with_items_of(self, events: Any, options: SegmentOptions) -> "FittedSegments":
        """If the fit's events carried their items' topics or embeddings, and these do."""
        if not self.is_table_in_log or self.space.kind == "items":
            return self
        names = table_of(events).names
        is_told = all(find_name(name, names) for name in options.item_columns.values())
        return self.with_items(events, options, is_log=True) if is_told else self

    def gather(self, events: Any, options: SegmentOptions) -> EventLog:
        options = options if options.halfLife else replace(options, time=None)
        return read_events(events, options, usual_unit=self.time_unit)

    def prepared(self, events: Any, options: SegmentOptions) -> tuple[Recommender, EventLog]:
        """The events as a log, and the recommender that knows their items."""
        if isinstance(events, EventLog):
            return self.recommender, events
        return self.with_items_of(events, options).recommender, self.gather(events, options)

    def assign(self, events: Any, options: SegmentOptions) -> Any:
        soft = [options.probabilityCol] if options.algorithm == "gmm" else []
        model, log = self.prepared(events, options)
        return log.assignments(model, _distinct(options.user, options.predictionCol, *soft))

    def recommend(self, events: Any, options: SegmentOptions) -> Any:
        names = _distinct(options.user, options.item, "rank", "score")
        model, log = self.prepared(events, options)
        return log.recommendations(model, options.topN, self.item_type, names)

    def vectors(self, events: Any, options: SegmentOptions) -> Any:
        model, log = self.prepared(events, options)
        return log.vectors(model, _distinct(options.user, "features"))

    def state(self) -> State:
        return {
            "vectors": self.space.kind,
            "features": self.space.features,
            "idf": self.space.idf,
            **pack_sparse(self.users, _USERS),
            "sizes": self.sizes,
            "item_type": self.item_type,
            "time_unit": self.time_unit,
            "separator": self.table.separator,
            "is_table_in_log": self.is_table_in_log,
        }

    def save_tables(self, folder: Location) -> None:
        write_table(self.items, folder / _LOG_ITEMS)
        write_table(self.table.rows, folder / _ITEM_TABLE)

    @classmethod
    def restore(cls, clusters: Fitted, state: State, folder: Location) -> "FittedSegments":
        items, sizes = read_table(folder / _LOG_ITEMS), state["sizes"]
        return cls(
            clusters,
            Space(state["vectors"], state["features"], state["idf"]),
            ItemTable(read_table(folder / _ITEM_TABLE), state["separator"]),
            items,
            unpack_sparse(state, _USERS, (len(sizes), len(items))),
            sizes,
            state["item_type"],
            state["time_unit"],
            state["is_table_in_log"],
        )


def _distinct(*names: str) -> list[str]:
    folded = [name.casefold() for name in names]
    for name in names:
        if folded.count(name.casefold()) > 1:
            raise InputError(
                f'The result would have two columns "{name}". Rename the events\' one.'
            )
    return list(names)
