"""The pyspark.ml face of fitted segments."""

import copy
from typing import Any

import pyarrow.compute as pc
from pyspark.ml import Model

from clustering_spark.algorithms.kmeans.estimator import KMeansModel
from clustering_spark.algorithms.mixture.estimator import GaussianMixtureModel
from clustering_spark.engine.files import Location
from clustering_spark.segments.census import Census
from clustering_spark.segments.events import EventLog
from clustering_spark.segments.facts import audience
from clustering_spark.segments.fitted import CLUSTERS, FittedSegments
from clustering_spark.segments.params import SegmentOptions
from clustering_spark.segments.results import Audience, Segment, SegmentFacts
from clustering_spark.stages.persistence import Stored
from clustering_spark.stages.storage import State

SegmentClusters = KMeansModel | GaussianMixtureModel


class SegmenterModel(Stored[SegmentOptions], Model, options=SegmentOptions):
    """Audience segments, which place users by their events and recommend items to them.

    `transform` gives one row a user, with their segment. The users may be new ones. Every method
    takes a Spark or a pandas DataFrame of events, whichever the fit had, and gives the same kind.

    Attributes
    ----------
    segments : list of dict
        Each segment's id, name and size, and its most distinctive topics and items.
    clusters : KMeansModel or GaussianMixtureModel
        The clustering of `userVectors`.

    Examples
    --------
    >>> import pandas as pd
    >>> from clustering_spark import Segmenter
    >>> reads = {"ann": "ab", "bob": "ab", "cy": "ac", "di": "xy", "ed": "xy"}
    >>> events = pd.DataFrame(
    ...     [(user, item) for user in reads for item in reads[user]], columns=["user", "item"]
    ... )
    >>> model = Segmenter(k=2, topN=1).fit(events)
    >>> new = pd.DataFrame({"user": ["flo", "gus"], "item": ["b", "x"]})
    >>> model.transform(new)
      user  prediction
    0  flo           0
    1  gus           1
    >>> model.recommend(new)
      user item  rank  score
    0  flo    a     1    1.0
    1  gus    y     1    1.0
    """

    def __init__(
        self, clusters: SegmentClusters, fitted: FittedSegments, facts: SegmentFacts
    ) -> None:
        super().__init__()
        self._clusters, self._fitted, self._facts = clusters, fitted, facts

    @property
    def clusters(self) -> SegmentClusters:
        return self._clusters

    @property
    def segments(self) -> list[Segment]:
        return copy.deepcopy(self._facts["segments"])

    def describe(self) -> SegmentFacts:
        """All about the fit, under the names that summary.json uses."""
        return copy.deepcopy(self._facts)

    def featureNames(self) -> list[str]:
        """What each position of a user's vector stands for: a topic, or an item's title or id."""
        fitted = self._fitted
        if fitted.space.kind != "items":
            return list(self._facts["columns"])
        ids, items = fitted.space.features, fitted.items
        keys = items["key"].take(pc.index_in(ids, items["id"]))
        return pc.coalesce(fitted.table.titles(ids), keys, "an earlier item").to_pylist()

    def withItems(self, items: Any) -> "SegmenterModel":
        """A copy that also knows these items, so that it can place the users of new ones."""
        return self._with(self._fitted.with_items(items, self.options, is_log=False))

    def withItemsOf(self, events: Any) -> "SegmenterModel":
        """Likewise, if the fit's events carried their items' topics or embeddings, and these do."""
        return self._with(self._fitted.with_items_of(events, self.options))

    def gather(self, events: Any) -> EventLog:
        """Events that the methods below take too. With its `cached`, they share one shuffle."""
        return self._fitted.gather(events, self.options)

    def assign(self, events: Any) -> Any:
        """Each user's segment, which is null if none of their items counts toward a vector."""
        return self._fitted.assign(events, self.options)

    def recommend(self, events: Any) -> Any:
        """Each user's `topN` items that are not among their events: user, item, rank and score."""
        return self._fitted.recommend(events, self.options)

    def userVectors(self, events: Any) -> Any:
        """The users who have a vector, with that in the column "features"."""
        return self._fitted.vectors(events, self.options)

    def census(self, events: Any) -> Audience:
        """How the users of these events fall into the segments, and what was odd about them."""
        model, log = self._fitted.prepared(events, self.options)
        with log.cached():
            return audience(log, model.placer, log.total(Census.count, Census(model.placer)))

    def __repr__(self) -> str:
        size = f"k={self._facts['k']}, vectors={self._fitted.space.kind}"
        return f"SegmenterModel: uid={self.uid}, {size}"

    def _transform(self, dataset: Any) -> Any:
        return self.assign(dataset)

    def _with(self, fitted: FittedSegments) -> "SegmenterModel":
        model = self.copy()
        model._fitted = fitted
        return model

    def _state(self) -> State:
        is_mixture = isinstance(self._clusters, GaussianMixtureModel)
        return {"facts": self._facts, "is_mixture": is_mixture, **self._fitted.state()}

    def _save_tables(self, folder: Location) -> None:
        self._clusters.write_to(folder / CLUSTERS)
        self._fitted.save_tables(folder)

    @classmethod
    def _restore(cls, state: State, folder: Location, options: SegmentOptions) -> "SegmenterModel":
        kind = GaussianMixtureModel if state["is_mixture"] else KMeansModel
        clusters = kind.read_from(folder / CLUSTERS)
        return cls(
            clusters, FittedSegments.restore(clusters._fitted, state, folder), state["facts"]
        )
