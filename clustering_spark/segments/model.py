"""Fitted segments: they place users, and recommend items to them."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import Broadcast, SparkContext
from pyspark.ml import Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from scipy import sparse

from clustering_spark.algorithms.kmeans.estimator import KMeansModel
from clustering_spark.algorithms.mixture.estimator import GaussianMixtureModel
from clustering_spark.core.rows import Features, Ints
from clustering_spark.engine.files import Location
from clustering_spark.engine.spark.batches import map_batches
from clustering_spark.errors import InputError
from clustering_spark.segments.census import Census
from clustering_spark.segments.events import EventLog
from clustering_spark.segments.facts import audience
from clustering_spark.segments.histories import on_histories
from clustering_spark.segments.item_table import read_item_table
from clustering_spark.segments.items import ItemTable
from clustering_spark.segments.params import SegmentOptions
from clustering_spark.segments.ranking import Rankings, Recommender
from clustering_spark.segments.vectors import Placer, Space
from clustering_spark.stages.persistence import Stored
from clustering_spark.stages.storage import State, read_table, write_table

Clusters = KMeansModel | GaussianMixtureModel


def make_placer(clusters: Clusters, space: Space, table: ItemTable) -> Placer:
    if isinstance(clusters, KMeansModel):
        k, is_dense = len(clusters.clusterCenters()), False
    else:
        k, is_dense = len(clusters.weights), True
    return Placer(space.encoder(table, is_dense), clusters._fitted, clusters._fitted.metric, k)


@dataclass(frozen=True)
class Segments:
    """All that a fit learns."""

    clusters: Clusters
    space: Space
    table: ItemTable
    items: pa.Table  # Those in the log: id and key.
    users: Features  # (k + 1, items): how many of a segment's users, then of the others, read it.
    sizes: Ints  # (k + 1)
    item_type: str
    time_unit: str | None
    is_table_in_log: bool  # The events themselves said what their items' topics are.

    def placer(self) -> Placer:
        return make_placer(self.clusters, self.space, self.table)

    def recommender(self) -> Recommender:
        ids, keys = self.items["id"].to_numpy(), self.items["key"].combine_chunks()
        return Recommender(self.placer(), Rankings(self.users, self.sizes), ids, keys)


class SegmenterModel(Stored[SegmentOptions], Model, options=SegmentOptions):
    """`transform` gives one row a user, with their segment. Its events may be of new users."""

    _shared: tuple[SparkContext, "Broadcast[Recommender]"] | None = None

    def __init__(self, segments: Segments, facts: dict[str, Any]) -> None:
        super().__init__()
        self._segments = segments
        self._facts = facts

    @property
    def clusters(self) -> Clusters:
        """The k-means or mixture model over `userVectors`."""
        return self._segments.clusters

    @property
    def segments(self) -> list[dict[str, Any]]:
        """Each segment's id, name and size, and its most distinctive topics and items."""
        return self.describe()["segments"]

    def describe(self) -> dict[str, Any]:
        """All about the fit, under the names that summary.json uses."""
        return copy.deepcopy(self._facts)

    def featureNames(self) -> list[str]:
        """What each position of a user's vector stands for: a topic, or an item's title or id."""
        segments = self._segments
        if segments.space.kind != "items":
            return list(self._facts["columns"])
        ids, items = segments.space.features, segments.items
        keys = items["key"].take(pc.index_in(ids, items["id"]))
        return pc.coalesce(segments.table.titles(ids), keys, "an earlier item").to_pylist()

    def withItems(self, items: DataFrame) -> "SegmenterModel":
        """A copy that also knows these items, so that it can place the users of new ones."""
        return self._with_table(items, is_log=False)

    def withItemsOf(self, events: DataFrame) -> "SegmenterModel":
        """Likewise, if the fit's events carried their items' topics or embeddings, and these do."""
        needed = {name.casefold() for name in self.options.item_columns.values()}
        is_told = needed and needed <= {name.casefold() for name in events.columns}
        if is_told and self._segments.is_table_in_log and self._segments.space.kind != "items":
            return self._with_table(events, is_log=True)
        return self

    def gather(self, events: DataFrame) -> EventLog:
        """Events as the methods below use them. With its `cached`, they share one shuffle."""
        options = self.options if self.getHalfLife() else replace(self.options, time=None)
        return EventLog(events, options, usual_unit=self._segments.time_unit)

    def assign(self, events: DataFrame | EventLog) -> DataFrame:
        """Each user's segment, which is null if none of their items counts toward a vector."""
        options, fields = self.options, [T.StructField("segment", T.IntegerType())]
        if isinstance(self.clusters, KMeansModel):
            rows = self._map(events, Recommender.assignments, fields)
            return _named(rows, options.user, options.predictionCol)
        fields.append(T.StructField("probability", T.ArrayType(T.DoubleType())))
        rows = self._map(events, Recommender.assignments, fields)
        vector = F.when(rows["segment"].isNotNull(), array_to_vector(rows["probability"]))
        rows = rows.withColumn("probability", vector)
        return _named(rows, options.user, options.predictionCol, options.probabilityCol)

    def recommend(self, events: DataFrame | EventLog) -> DataFrame:
        """Each user's `topN` items that are not among their events: user, item, rank and score."""
        options = self.options
        fields = T.StructType().add("item", "string").add("rank", "integer").add("score", "double")
        rows = self._map(events, partial(Recommender.top, n=options.topN), fields.fields)
        rows = rows.withColumn("item", rows["item"].cast(self._segments.item_type))
        return _named(rows, options.user, options.item, "rank", "score")

    def userVectors(self, events: DataFrame | EventLog) -> DataFrame:
        """The users who have a vector, with that in the column "features"."""
        rows = self._map(events, Recommender.vectors, [T.StructField("features", VectorUDT())])
        return _named(rows, self.getUser(), "features")

    def census(self, events: DataFrame | EventLog) -> dict[str, Any]:
        """How the users of these events fall into the segments, and what was odd about them."""
        model, log = self._knowing(events)
        placer = model._segments.placer()
        with log.cached():
            return audience(log, placer, log.total(Census.count, Census(placer)))

    def __repr__(self) -> str:
        size = f"k={self._facts['k']}, vectors={self._segments.space.kind}"
        return f"SegmenterModel: uid={self.uid}, {size}"

    def _transform(self, dataset: DataFrame) -> DataFrame:
        return self.assign(dataset)

    def _with_table(self, items: DataFrame, is_log: bool) -> "SegmenterModel":
        known = self._segments.table
        table = read_item_table(items, self.options, separator=known.separator, is_log=is_log)
        model = self.copy()
        model._segments, model._shared = replace(self._segments, table=known.updated(table)), None
        return model

    def _knowing(self, events: DataFrame | EventLog) -> tuple["SegmenterModel", EventLog]:
        if isinstance(events, EventLog):
            return self, events
        return self.withItemsOf(events), self.gather(events)

    def _map(
        self, events: DataFrame | EventLog, method: Callable[..., Any], fields: list[T.StructField]
    ) -> DataFrame:
        model, log = self._knowing(events)
        context = log.events.sparkSession.sparkContext
        # One broadcast serves all of a model's calls, since a lazy result cannot release it.
        if model._shared is None or model._shared[0] is not context:
            model._shared = (context, context.broadcast(model._segments.recommender()))
        schema = T.StructType([log.user_field, *fields])
        return map_batches(log.histories, partial(on_histories, method), model._shared[1], schema)

    def _state(self) -> State:
        segments, users = self._segments, self._segments.users
        return {
            "facts": self._facts,
            "is_mixture": isinstance(self.clusters, GaussianMixtureModel),
            "vectors": segments.space.kind,
            "features": segments.space.features,
            "idf": segments.space.idf,
            "users": users.data,
            "users_items": users.indices,
            "users_starts": users.indptr,
            "sizes": segments.sizes,
            "item_type": segments.item_type,
            "time_unit": segments.time_unit,
            "separator": segments.table.separator,
            "is_table_in_log": segments.is_table_in_log,
        }

    def _save_tables(self, folder: Location) -> None:
        self.clusters.write_to(folder / "clusters")
        write_table(self._segments.items, folder / "data/log_items.parquet")
        write_table(self._segments.table.rows, folder / "data/item_table.parquet")

    @classmethod
    def _restore(cls, state: State, folder: Location, options: SegmentOptions) -> "SegmenterModel":
        kind = GaussianMixtureModel if state["is_mixture"] else KMeansModel
        items, sizes = read_table(folder / "data/log_items.parquet"), state["sizes"]
        stored = (state["users"], state["users_items"], state["users_starts"])
        segments = Segments(
            kind.read_from(folder / "clusters"),
            Space(state["vectors"], state["features"], state["idf"]),
            ItemTable(read_table(folder / "data/item_table.parquet"), state["separator"]),
            items,
            sparse.csr_array(stored, shape=(len(sizes), len(items))),
            sizes,
            state["item_type"],
            state["time_unit"],
            state["is_table_in_log"],
        )
        return cls(segments, state["facts"])


def _named(rows: DataFrame, *names: str) -> DataFrame:
    folded = [name.casefold() for name in names]
    for name in names:
        if folded.count(name.casefold()) > 1:
            raise InputError(
                f'The result would have two columns "{name}". Rename the events\' one.'
            )
    return rows.toDF(*names)
