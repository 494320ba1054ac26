"""Count labelled rows in one pass: cluster sizes, missing values and the signs of drift."""

import math
from collections import defaultdict
from collections.abc import Iterable

from pyspark.sql import DataFrame

from clustering_spark.core.rows import NOISE
from clustering_spark.engine.spark.batches import reduce_batches
from clustering_spark.engine.spark.columns import quoted
from clustering_spark.explain.profile import SKIPPED, count_and_sum
from clustering_spark.explain.tally import Tally
from clustering_spark.io.reading import ColumnInfo
from clustering_spark.prepare.estimator import PreprocessorModel
from clustering_spark.prepare.sql import Source, text_literal
from clustering_spark.stages.params import ClusterOptions

# The clusters whose sizes are listed, and the columns whose mean and deviation are followed.
MAX_LISTED = 10_000
_MAX_FOLLOWED = 100
# The listed clusters, all later ones together, the skipped rows and the noise.
_GROUPS = MAX_LISTED + 3


def tally(
    labelled: DataFrame,
    prepare: PreprocessorModel,
    columns: dict[str, ColumnInfo],
    params: ClusterOptions,
    k: int,
) -> Tally:
    """`columns` are those of `prepare`, under the model's names. `params` name the added ones."""
    source = Source(labelled, prepare.options)
    here = dict(zip(columns, source.names + source.encoded, strict=True))
    cluster = quoted(params.predictionCol)
    # What reading has counted is not counted again: every sum costs time on every row.
    numbers = {
        name: info
        for name, info in columns.items()
        if info.values.count and here[name] in source.names
    }
    gaps = source.is_missing()
    if source.is_vector and prepare.getFill() == "none" and params.distance != "cosine":
        # Nothing else leaves a row without a cluster, so the vectors need not be read.
        gaps = dict.fromkeys(gaps, f"{cluster} is null")
    known = dict(zip(list(columns)[len(source.names) :], prepare.categories, strict=True))
    terms = {("missing", n): gaps[here[n]] for n in columns if n not in numbers}
    for name, values in known.items():
        listed = ", ".join(map(text_literal, values))
        terms["unseen", name] = f"{source.category(here[name])} not in ({listed})"
    for added, output in params.named_outputs().items():
        if output.mean:
            terms["closeness", output.mean] = quoted(added)
    sizes, totals = _count_and_sum(source.df, cluster, terms.values())
    sums: dict[str, dict[str, float]] = defaultdict(dict)
    for (kind, name), total in zip(terms, totals, strict=True):
        sums[kind][name] = total

    rows, skipped = sum(sizes), sizes[SKIPPED]
    return Tally(
        rows=rows,
        skipped=skipped,
        noise=sizes[NOISE],
        sizes=sizes[: min(k, MAX_LISTED)],
        missing={n: int(sums["missing"].get(n, info.missing)) for n, info in columns.items()},
        unseen={name: int(count) for name, count in sums["unseen"].items()},
        column_stats={
            name: {"mean": info.values.mean, "deviation": info.values.deviation}
            for name, info in list(numbers.items())[:_MAX_FOLLOWED]
        },
        closeness={
            key: total / (rows - skipped) if rows > skipped else math.nan
            for key, total in sums["closeness"].items()
        },
    )


def count_missing(source: Source) -> tuple[dict[str, int], int]:
    """The rows that lack each column, and those that lack any."""
    missing = source.is_missing()
    lacks_any = f"array_max(array({', '.join(missing.values())}))"
    _, totals = _count_and_sum(source.df, "0", [*missing.values(), lacks_any])
    *counts, incomplete = map(int, totals)
    return dict(zip(missing, counts, strict=True)), incomplete


def _count_and_sum(
    df: DataFrame, cluster: str, terms: Iterable[str]
) -> tuple[list[int], list[float]]:
    """The rows in each cluster, then those skipped and the noise; and each term's sum."""
    group = f"double(least(coalesce({cluster}, {SKIPPED}), {MAX_LISTED}))"
    columns = [group, *(f"coalesce(double({term}), 0D)" for term in terms)]
    frame = df.selectExpr(*(f"{sql} c{i}" for i, sql in enumerate(columns)))
    found = reduce_batches(frame, count_and_sum, _GROUPS, 8 * len(columns))
    if found is None:
        return [0] * _GROUPS, [0.0] * (len(columns) - 1)
    return found["rows"].tolist(), found["sums"].tolist()
