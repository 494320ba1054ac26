"""Make the report's one pass over the labelled rows."""

from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from clustering_spark.core.rows import Floats
from clustering_spark.core.sample import half_even
from clustering_spark.engine.spark.batches import reduce_batches
from clustering_spark.engine.spark.columns import column
from clustering_spark.explain.profile import SKIPPED, Plan, Profile, profile_batch
from clustering_spark.explain.subject import Subject

_SAMPLE_VALUES = 1_000_000
_FEWEST_ROWS = 200


def gather(subject: Subject, summary: dict[str, Any], sample_rows: int) -> Profile:
    options, dim = subject.model.options, subject.model.numFeatures
    rows, values = subject.values()
    group = F.coalesce(column(options.predictionCol), F.lit(SKIPPED))
    frame = rows.select(values.alias("x"), group.alias("id"), subject.weights().alias("w"))
    width = _stored_values(frame, dim) if dim * sample_rows > _SAMPLE_VALUES else dim
    capacity = min(sample_rows, max(_FEWEST_ROWS, _SAMPLE_VALUES // width))
    plan = Plan(dim, _importance(summary), capacity, options.seed, subject.metric == "haversine")
    profile = reduce_batches(frame, profile_batch, plan, 8 * width)
    assert profile
    return profile


def _stored_values(frame: DataFrame, dim: int) -> int:
    """About how many values a row stores. A power of two, so that row order seldom changes it."""
    if frame.schema["x"].dataType.typeName() != "struct":
        return dim
    sizes = frame.where("x is not null").selectExpr("size(x.values)").head(64)
    return min(dim, 1 << int(np.mean(sizes)).bit_length())


def _importance(summary: dict[str, Any]) -> Floats:
    # The summary lists only the first sizes, and those that follow are no larger.
    listed = np.array(summary["sizes"], float)
    sizes = listed[np.minimum(np.arange(summary["k"]), len(listed) - 1)]
    return half_even(np.append(sizes, [0, summary.get("noise", 0)]))
