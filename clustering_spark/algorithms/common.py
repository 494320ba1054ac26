"""Steps that the algorithms built on centres share."""

from collections.abc import Callable

import numpy as np

from clustering_spark.algorithms.kmeans.model import Sensitivity
from clustering_spark.algorithms.kmeans.seeding import make_rng
from clustering_spark.core.rows import Features, Floats, Ints, row_bytes
from clustering_spark.core.sample import Sample
from clustering_spark.core.survey import Survey
from clustering_spark.engine.progress import report
from clustering_spark.engine.sampling import draw_sample
from clustering_spark.engine.spark.blocks import Rows
from clustering_spark.errors import InputError, format_bytes
from clustering_spark.stages.params import IterativeOptions

# A pass returns about one model's worth, and Spark's default limit on a result is 1 GiB.
LARGEST_MODEL_BYTES = 768 << 20
_SAMPLE_ROWS = 65_536
_SAMPLE_BYTES = 48 << 20
_ROWS_A_CLUSTER = (16, 100)  # At least, and if memory allows.


def refuse_large_model(size: int, what: str, remedy: str) -> None:
    if size > LARGEST_MODEL_BYTES:
        raise InputError(
            f"{what} would need {format_bytes(size)} for each copy of the model, and the limit "
            f"is {format_bytes(LARGEST_MODEL_BYTES)}. {remedy}"
        )


def weighted_sample(rows: Rows, k: int, options: IterativeOptions) -> Sample:
    """Rows on which to search for k clusters. Small data is its own sample."""
    first = rows.survey.sample
    if first.is_complete:
        return first
    least, plenty = (k * share for share in _ROWS_A_CLUSTER)
    fitting = min(max(_SAMPLE_ROWS, plenty), int(_SAMPLE_BYTES / row_bytes(first.x)))
    size = max(options.sampleRows, k + 1) if options.sampleRows else max(least, fitting)
    report("Drawing a sample")
    importance = Sensitivity.of(first.block, k, make_rng(options.seed))
    return draw_sample(rows, size, options.seed, importance)


def row_counts(survey: Survey, counted: Floats, label: Callable[[Features], Ints]) -> Ints:
    """Rows in each cluster. A pass over collected rows has `counted` each distinct one once."""
    sample = survey.sample
    if sample.is_complete:
        return np.bincount(label(sample.x) + 1, sample.rows, len(counted) + 1)[1:].astype(np.int64)
    return counted.astype(np.int64)


def too_few_rows(found: int, k: int) -> str:
    return f"The data has only {found} distinct rows, so there are {found} clusters, not {k}."


def not_converged(options: IterativeOptions) -> str:
    return f"The fit had not converged after {options.maxIter} iterations. Raise maxIter."
