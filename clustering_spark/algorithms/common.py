"""Steps that the algorithms built on centres share."""

from collections.abc import Callable

import numpy as np

from clustering_spark.core.rows import Features, Floats, Ints
from clustering_spark.core.survey import Survey
from clustering_spark.errors import InputError, format_bytes
from clustering_spark.stages.params import IterativeOptions

# Each task holds a few copies of a model, and the driver about a dozen.
LARGEST_MODEL_BYTES = 768 << 20


def refuse_large_model(size: int, what: str, remedy: str) -> None:
    if size > LARGEST_MODEL_BYTES:
        raise InputError(
            f"{what} would need {format_bytes(size)} for each copy of the model, and the limit "
            f"is {format_bytes(LARGEST_MODEL_BYTES)}. {remedy}"
        )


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
