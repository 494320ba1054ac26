"""From an event log to segments: vectors of users, k-means or a mixture, then a census."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from pyspark.ml import Estimator

from clustering_spark.algorithms.kmeans.estimator import KMeans
from clustering_spark.algorithms.mixture.estimator import GaussianMixture
from clustering_spark.core.statistics import NamedSums
from clustering_spark.engine.progress import log as logger
from clustering_spark.engine.progress import report
from clustering_spark.errors import InputError
from clustering_spark.segments.backends import read_events, read_item_table
from clustering_spark.segments.census import ONE, Census
from clustering_spark.segments.events import EventLog
from clustering_spark.segments.facts import audience, moves, profiles
from clustering_spark.segments.fitted import FittedSegments, make_placer
from clustering_spark.segments.histories import HELD_OUT_PART, Histories
from clustering_spark.segments.items import ItemTable
from clustering_spark.segments.model import SegmentClusters, SegmenterModel
from clustering_spark.segments.params import SegmentOptions
from clustering_spark.segments.ranking import Recommender
from clustering_spark.segments.results import Evaluation, RankingScores, SegmentFacts
from clustering_spark.segments.vectors import Encoder, Space, realign
from clustering_spark.stages.persistence import Stored
from clustering_spark.stages.stage import keywords
from clustering_spark.stages.storage import State

_SHARED_PARAMS = ("k", "minK", "maxK", "maxIter", "tol", "seed")
# Above this many numbers the centres are in the model alone.
_MAX_CENTER_VALUES = 100_000


class Segmenter(Stored[SegmentOptions], Estimator[SegmenterModel], options=SegmentOptions):
    """Group the users of an event log by what they read, watch or buy.

    Each user becomes a vector: the TF-IDF of their items or of those items' topics, or the mean of
    the items' embeddings. Cosine k-means, or a Gaussian mixture, clusters the vectors. `fit` takes
    a Spark or a pandas DataFrame with one row an event, and gives the same model for both.

    {parameters}

    References
    ----------
    Dhillon and Modha, "Concept decompositions for large sparse text data using clustering",
    Machine Learning 42, 2001.

    Examples
    --------
    >>> import pandas as pd
    >>> from clustering_spark import Segmenter
    >>> events = pd.DataFrame({"user": [1, 1, 2, 3, 4, 5, 5], "item": list("abbaxxy")})
    >>> items = pd.DataFrame({"item": list("abxy"), "tags": ["sport", "sport", "food", "food"]})
    >>> model = Segmenter(topics="tags", k=2).withItems(items).fit(events)
    >>> [(segment["name"], segment["size"]) for segment in model.segments]
    [('sport', 3), ('food', 2)]
    """

    __init__ = keywords(SegmentOptions)

    _items: Any = None
    _earlier: FittedSegments | None = None

    def withItems(self, items: Any) -> "Segmenter":
        """A copy that finds titles, topics and embeddings in this table, not in the events."""
        segmenter = self.copy()
        segmenter._items = items
        return segmenter

    def startingFrom(self, earlier: SegmenterModel) -> "Segmenter":
        """A copy that goes on from a model and keeps its ids. Unset parameters are the model's."""
        before = replace(earlier.options, k=len(earlier.segments))
        given = self._param_values()[0]
        if given.get("k") == "auto":
            del given["k"]
        segmenter = self.copy().setParams(**vars(before) | given)
        for name in ("k", "algorithm", "vector_kind", "covarianceType"):
            if getattr(segmenter.options, name) != getattr(before, name):
                raise InputError(
                    f"The earlier model has {name.replace('_', ' ')} = {getattr(before, name)}, "
                    "which a fit that starts from it must keep. Keep it, or fit anew."
                )
        segmenter._earlier = earlier._fitted
        return segmenter

    def gather(self, events: Any, *, hold_out: bool = False) -> EventLog:
        """Events for `fitLog`. With its `cached`, the fit and the results share one shuffle."""
        options = self.options
        options.validate()
        unit = self._earlier.time_unit if self._earlier else None
        return read_events(events, options, hold_out=hold_out, usual_unit=unit)

    def fitLog(self, log: EventLog) -> SegmenterModel:
        model = self._fit_log(log, self._earlier)
        for warning in model._facts["warnings"]:
            if warning not in model.clusters.summary.warnings:
                logger.warning(warning)
        return model

    def evaluate(self, events: Any) -> Evaluation:
        """Recall and NDCG at `topN` on each user's latest fifth of events, by a fit to the rest.

        "popular" has the same for recommending the unseen items that have the most users.
        """
        n = self.getTopN()
        with self.gather(events, hold_out=True).cached() as log:
            if not log.has_held_out():
                raise InputError(
                    f"There is nothing to evaluate on: no user has {HELD_OUT_PART} events, with an "
                    "item among the latest that is new to them. Give a longer log."
                )
            # An earlier model may have seen the held-out events, so it is no fair start.
            recommender = self._fit_log(log, None)._fitted.recommender
            report("Scoring the recommendations")
            sums = log.total(partial(Recommender.score, n=n), recommender)
        users = int(sums["users"])
        means = ((sums[name] / ONE / users).tolist() for name in ("segments", "popular"))
        segments, popular = (RankingScores(recall=recall, ndcg=ndcg) for recall, ndcg in means)
        return Evaluation(n=n, users=users, **segments, popular=popular)

    def _fit(self, dataset: Any) -> SegmenterModel:
        return self.fitLog(self.gather(dataset))

    def _state(self) -> State:
        if self._items is not None or self._earlier:
            raise InputError(
                "An item table or an earlier model cannot be saved with a Segmenter. Save the "
                "fitted model, or save the Segmenter before withItems and startingFrom."
            )
        return {}

    def _fit_log(self, log: EventLog, earlier: FittedSegments | None) -> SegmenterModel:
        options = self.options
        table, is_table_in_log = self._item_table(log)
        with log.cached():
            space = _space(log, table, options, earlier)
            clusters = _cluster(log, space, table, options, earlier)
            report("Counting what each segment reads")
            placer, names = make_placer(clusters._fitted, space, table), table.topic_names()
            census = Census(
                placer,
                log.items["id"].to_numpy(),
                table.topics(names) if len(names) else None,
                make_placer(earlier.clusters, earlier.space, table) if earlier else None,
            )
            sums = log.total(Census.count, census)
        facts = cast(SegmentFacts, _clustering_facts(clusters, space, options))
        counted = audience(log, placer, sums)
        counted["warnings"] += facts["warnings"]
        facts = {**facts, **counted, "segments": profiles(log, table, sums, options.minSupport)}
        if earlier:
            facts["moves"] = moves(sums)
        fitted = FittedSegments(
            clusters._fitted,
            space,
            table,
            log.items.select(["id", "key"]),
            sums["items"],
            sums["sizes"],
            log.item_type,
            log.time_unit,
            is_table_in_log,
        )
        return SegmenterModel(clusters, fitted, facts)._adopt(self)

    def _item_table(self, log: EventLog) -> tuple[ItemTable, bool]:
        """With an earlier model's items, and whether the events served as the table."""
        options, earlier = self.options, self._earlier
        table = earlier.table if earlier else ItemTable()
        is_log = self._items is None and (not earlier or earlier.is_table_in_log)
        source = log.events if is_log and options.item_columns else self._items
        if source is not None:
            newer = read_item_table(source, options, separator=table.separator, is_log=is_log)
            table = table.updated(newer)
            if len(log.items) and not np.isin(log.items["id"], table.ids).any():
                raise InputError(
                    f'No item of the events, such as "{log.items["key"][0].as_py():.80}", is in '
                    "the item table. Check that both have the same kind of id."
                )
        return table, is_log


def _space(
    log: EventLog, table: ItemTable, options: SegmentOptions, earlier: FittedSegments | None
) -> Space:
    kind, everyone = options.vector_kind, log.counts["users"]
    if kind == "embeddings":
        dim = table.embeddings()[1].shape[1]
        if earlier and dim != len(earlier.space.features):
            raise InputError(
                f"The embeddings have {dim} numbers, and the earlier model's had "
                f"{len(earlier.space.features)}. Fit anew."
            )
        return Space(kind, np.arange(dim), np.ones(dim))
    terms = log.items["id"].to_numpy() if kind == "items" else table.topic_names()
    needed = terms[:0]
    if earlier:
        if options.algorithm == "gmm":
            return earlier.space
        # New items and topics become features. A centre keeps its main one, and so a direction,
        # even if nobody reads that any more.
        needed = earlier.space.features[
            np.argmax(earlier.clusters.as_start()["initialCenters"], axis=1)
        ]
    report(f"Counting the users of all {kind}")
    census = Census(items=terms) if kind == "items" else Census(topics=table.topics(terms))
    users = log.total(Census.count, census)[kind].toarray()[0]
    if not users.any():
        raise _no_vectors(kind)
    return Space.of_terms(kind, terms, users, everyone, options.maxFeatures, needed)


def _cluster(
    log: EventLog,
    space: Space,
    table: ItemTable,
    options: SegmentOptions,
    earlier: FittedSegments | None,
) -> SegmentClusters:
    params = {name: getattr(options, name) for name in _SHARED_PARAMS}
    start = _start(earlier, space) if earlier else {}
    estimator: KMeans | GaussianMixture
    if options.algorithm == "kmeans":
        estimator = KMeans(distanceMeasure="cosine", **params, **start)
    else:
        estimator = GaussianMixture(covarianceType=options.covarianceType, **params, **start)
    encoder = space.encoder(table, is_dense=options.algorithm == "gmm")
    with log.features(encoder) as vectors:
        try:
            clusters = estimator.fit(vectors)
        except InputError:
            if not log.total(_count_vectors, encoder)["users"]:
                raise _no_vectors(space.kind) from None
            raise
    # The start is as large as the model, and would be saved with it as JSON.
    return clusters.setParams(**dict.fromkeys(start))


def _start(earlier: FittedSegments, space: Space) -> dict[str, Any]:
    start = earlier.clusters.as_start()
    if (centers := start.get("initialCenters")) is not None:
        start["initialCenters"] = realign(np.array(centers), earlier.space.features, space.features)
    return start


def _count_vectors(encoder: Encoder, histories: Histories) -> NamedSums:
    return NamedSums(users=encoder(histories)[1].sum())


def _no_vectors(kind: str) -> InputError:
    source = "an item" if kind == "items" else f"an item with {kind}"
    return InputError(
        f"No user has a vector, which takes an event with a weight above 0 and {source}. Check "
        "those columns."
    )


def _clustering_facts(
    clusters: SegmentClusters, space: Space, options: SegmentOptions
) -> dict[str, Any]:
    facts = clusters.summary.describe()
    if space.kind == "items" or facts["k"] * len(space.features) > _MAX_CENTER_VALUES:
        del facts["centers"]
    if space.kind == "embeddings":
        columns = [f"{options.embedding}[{position}]" for position in space.features]
    else:
        columns = space.features.tolist() if space.kind == "topics" else [options.item]
    return {"vectors": space.kind, "columns": columns, "features": len(space.features), **facts}
