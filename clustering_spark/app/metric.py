"""Features for which a job's default metric would give wrong clusters."""

from dataclasses import replace

import numpy as np

from clustering_spark.app.job import Job
from clustering_spark.app.options import Request
from clustering_spark.app.starts import has_start
from clustering_spark.engine.spark.columns import column
from clustering_spark.errors import InputError
from clustering_spark.io.reading import Input
from clustering_spark.prepare.codes import coordinates
from clustering_spark.prepare.params import PreprocessOptions
from clustering_spark.prepare.recipe import Recipe
from clustering_spark.prepare.sql import SparkSource
from clustering_spark.stages.metrics import axis_of, check_names

# Weights of terms are at least this many, mostly zero, never negative, and no larger than counts.
_FEWEST_TERMS, _MOST_FILLED, _LARGEST_WEIGHT = 256, 0.1, 1e5
# Rows this far east and west may be neighbours across the date line.
_DATE_LINE = 170
_METRICS = {"distanceMeasure", "metric"}


def metric_for_terms(job: Job, source: SparkSource, name: str) -> Request:
    """The request, by cosine if the vectors are weights of terms and no metric is given.

    By Euclidean distance, all short documents are alike, and fall into one cluster.
    """
    request = job.request
    is_open = "distanceMeasure" in request.command.declared and not has_start(request)
    if not is_open or request.given & {*_METRICS, "scale"} or not _holds_terms(source, name):
        return request
    job.note(
        f'"{name}" looks like weights of terms, such as TF-IDF, so rows are compared by cosine. '
        "To compare their lengths too, give --distance-measure euclidean."
    )
    return replace(request, params=replace(request.params, distanceMeasure="cosine"))


def _holds_terms(source: SparkSource, name: str) -> bool:
    # One row shows most vectors to be something else, and spares the pass.
    row = source.table.data.select(column(name)).where(column(name).isNotNull()).first()
    if row is None or (size := len(row[0])) < _FEWEST_TERMS:
        return False
    first = np.array(getattr(row[0], "values", row[0]), np.float64)
    if (first < 0).any() or np.count_nonzero(first) == size:
        return False
    rows, values = source.elements(Recipe(PreprocessOptions(inputCols=[name])))
    filled, least, largest = rows.selectExpr(
        f"avg(if({values} is null, null, size(array_remove({values}, 0))))",
        f"min(array_min({values}))",
        f"max(nanvl(double(array_max({values})), 0D))",
    ).collect()[0]
    return (
        least is not None
        and least >= 0
        and filled <= _MOST_FILLED * size
        and largest <= _LARGEST_WEIGHT
    )


def check_positions(request: Request, data: Input, columns: list[str]) -> None:
    """Go by the columns' names, which the estimator never sees: swapped values look fine."""
    options, params = request.options, request.params
    metric = params.distance if "metric" in request.given else None
    is_changed = options.scale not in (None, "none") or options.log or options.columnWeight
    if metric == "haversine" and is_changed:
        raise InputError(
            "Haversine takes plain degrees. Leave out --scale, --log and --column-weight."
        )
    if columns and (metric or params.measures_lengths):
        check_names(metric, columns)
    # Among many other columns, a cut at the date line hardly matters.
    positions = coordinates(columns)
    if request.given & {*_METRICS, "scale"} or 2 * len(positions) < len(columns):
        return
    for name in positions:
        values = data.columns[name].values
        if (
            axis_of(name) == "longitude"
            and values.low < -_DATE_LINE < _DATE_LINE < values.high <= 180
        ):
            raise InputError(
                f'column "{name}" has longitudes on both sides of the date line, where plain '
                "numbers would cut a group in two. Run hdbscan, dbscan or agglomerative with "
                "--metric haversine, or give --scale none to take the degrees as plain numbers."
            )
