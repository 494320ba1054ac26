"""Score a clustering: one pass for the clusters' moments, and at most one more."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from clustering_spark.core.rows import NOISE, Floats, row_bytes
from clustering_spark.core.statistics import M
from clustering_spark.engine.sampling import draw_sample
from clustering_spark.engine.spark.blocks import Rows
from clustering_spark.errors import InputError
from clustering_spark.evaluate import scores
from clustering_spark.evaluate.params import EvaluatorOptions
from clustering_spark.evaluate.scores import Clusters, Labelled

_SAMPLE_ROWS_A_CLUSTER = 20
_FEWEST_SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Score:
    """A score, and the rows behind it."""

    value: float
    rows: int  # Those that count towards it.
    noise: int  # Those labelled -1. Only adjustedRand counts them, as one more cluster.
    skipped: int  # Those with no cluster, no class, invalid features or weight 0.
    isExact: bool = True
    error: float = 0.0  # The standard error of a sampled value.
    byCluster: dict[float, float] | None = None  # For silhouette and daviesBouldin.


def score_rows(rows: Rows, options: EvaluatorOptions) -> Score:
    """Score rows whose last feature is their cluster's id."""
    metric = options.distanceMeasure
    if metric == "haversine" and rows.survey.dim != 3:
        raise InputError("Haversine takes two features: latitude, then longitude, in degrees.")
    clusters = _total(rows, metric, Clusters.of, None)
    _check_clusters(clusters, options)
    used, noise = int(clusters.counts.sum()), int(clusters.noise)
    skipped = rows.survey.skipped + rows.survey.rows - used - noise
    score = partial(Score, rows=used, noise=noise, skipped=skipped)
    if options.metricName == "calinskiHarabasz":
        return score(scores.calinski_harabasz(clusters))
    if options.metricName == "daviesBouldin":
        distances = _total(rows, metric, scores.distances_to_means, clusters)
        ratios = scores.davies_bouldin(clusters, distances)
        return score(float(ratios.mean()), byCluster=_by_id(clusters, ratios))
    means, variances, exact = _silhouettes(rows, clusters, options)
    shares = np.where(np.isnan(means), 0, clusters.weights)
    shares /= shares.sum()
    return score(
        float(shares @ np.nan_to_num(means)),
        isExact=exact,
        error=float(np.sqrt(shares**2 @ variances)),
        byCluster=_by_id(clusters, means),
    )


def compares_rows(options: EvaluatorOptions) -> bool:
    """Whether the score needs distances between rows. The others follow from moments."""
    # Cosine distance is half the squared distance between rows of length 1.
    is_squared = options.distanceMeasure in ("squaredEuclidean", "cosine")
    return options.metricName == "silhouette" and not is_squared


def _silhouettes(
    rows: Rows, clusters: Clusters, options: EvaluatorOptions
) -> tuple[Floats, Floats, bool]:
    """Each cluster's mean silhouette and its variance, and whether they are exact."""
    metric = options.distanceMeasure
    if not compares_rows(options):
        sums = _total(rows, metric, scores.squared_silhouettes, clusters)
        return sums.values / clusters.weights, np.zeros(len(clusters.ids)), True
    sample = rows.survey.sample
    if not sample.is_complete:
        size = _sample_size(options.maxExactRows, len(clusters.ids), row_bytes(sample.x) / 8)
        importance = scores.EvenChance(clusters.ids, clusters.counts)
        sample = draw_sample(rows, size, options.seed, importance)
    labelled = Labelled.split(sample.block, sample.rows, metric)
    chance = np.ones(len(labelled.w)) if sample.is_complete else sample.chance
    values = scores.silhouettes(labelled, chance, clusters, metric)
    return *scores.estimate_by_cluster(values, labelled, chance, clusters), sample.is_complete


def _sample_size(most_exact: int, k: int, width: float) -> int:
    """Time goes with the square of the rows. Wide ones are dearer, and their scores vary less."""
    affordable = max(_FEWEST_SAMPLE_ROWS, int(most_exact * (6 / (width + 40)) ** 0.5))
    return min(max(min(most_exact, affordable), _SAMPLE_ROWS_A_CLUSTER * k), 3 * most_exact)


def _total(rows: Rows, metric: str, function: Callable[[Labelled, Any], M], model: Any) -> M:
    sample = rows.survey.sample
    if sample.is_complete:
        return function(Labelled.split(sample.block, sample.rows, metric), model)
    return rows.map_reduce(partial(scores.over_blocks, function, metric, rows.survey.dim), model)


def _check_clusters(clusters: Clusters, options: EvaluatorOptions) -> None:
    if len(clusters.ids) < 2:
        found = "only one cluster" if len(clusters.ids) else "no cluster"
        noise = f", apart from {clusters.noise:,.0f} rows of noise" if clusters.noise else ""
        raise InputError(
            f'Column "{options.predictionCol}" has {found}{noise}, and {options.metricName} '
            "compares clusters with each other. Fit at least two."
        )


def _by_id(clusters: Clusters, values: Floats) -> dict[float, float]:
    pairs = zip(clusters.ids.tolist(), values.tolist(), strict=True)
    return {int(key) if key.is_integer() else key: value for key, value in pairs}


def adjusted_rand(frame: DataFrame, cluster: Column, label: Column, weight: Column) -> Score:
    """Count pairs of rows in Spark: the table of clusters by classes may be as long as the data."""
    rows = frame.select(cluster.alias("cluster"), label.alias("label"), weight.alias("w"))
    w = rows["w"]
    is_used = rows["cluster"].isNotNull() & rows["label"].isNotNull() & (w > 0) & ~F.isnan(w)
    used = F.when(is_used, w).otherwise(0.0)
    sums = {
        "weight": used,
        # A row makes no pair with itself: with one of its repeats, or with all of a lighter row.
        "own": used * F.least(used, F.lit(1.0)),
        "read": F.lit(1),
        "rows": (used > 0).cast("long"),
        "noise": ((used > 0) & (rows["cluster"] == NOISE)).cast("long"),
        "wrong": F.coalesce((w < 0) | (w == float("inf")), F.lit(False)).cast("long"),
    }
    again = [F.sum(name).alias(name) for name in sums]
    cells = rows.groupBy("cluster", "label").agg(*(F.sum(v).alias(n) for n, v in sums.items()))
    margins = cells.cube("cluster", "label").agg(F.grouping_id().alias("level"), *again)
    pairs = F.sum(F.col("weight") ** 2 - F.col("own")).alias("pairs")
    levels = margins.groupBy("level").agg(pairs, *again).collect()
    if not levels or levels[0]["rows"] == 0:
        raise InputError("No row has a cluster, a class and a weight above 0. Check the columns.")
    both, by_cluster, by_class, whole = sorted(levels, key=lambda row: row["level"])
    if whole["wrong"]:
        raise InputError(
            f"{whole['wrong']:,} rows have a negative or infinite weight. Correct them."
        )
    expected = by_cluster["pairs"] * (by_class["pairs"] / (whole["pairs"] or 1.0))
    best = (by_cluster["pairs"] + by_class["pairs"]) / 2
    value = (both["pairs"] - expected) / (best - expected) if best != expected else 1.0
    return Score(value, whole["rows"], whole["noise"], whole["read"] - whole["rows"])
