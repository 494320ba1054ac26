"""An exact weighted quantile over all rows, by histograms that narrow in on it."""

from collections.abc import Callable

import numpy as np

from clustering_spark.core.histogram import (
    Binning,
    fill_histogram,
    first_beyond,
    trimming_threshold,
)
from clustering_spark.core.rows import Features, Floats
from clustering_spark.engine.rows import Rows


def upper_quantile(rows: Rows, values: Callable[[Features], Floats], fraction: float) -> float:
    """The least of the rows' `values`, none negative, with at most `fraction` of the weight above.

    The survey's sample says where to look, so that one or two passes are usual.
    """
    sample = rows.survey.sample
    seen = values(sample.x)
    if sample.is_complete:
        return trimming_threshold(seen, sample.w, fraction)
    doubt = 4 * np.sqrt(fraction / len(sample))
    low, high = (trimming_threshold(seen, sample.w, max(0, fraction + s * doubt)) for s in (1, -1))
    while True:
        histogram = rows.map_reduce(fill_histogram, Binning(values, low, high))
        at = first_beyond(histogram.weight, fraction)
        low, high = float(histogram.least[at]), float(histogram.greatest[at])
        if low == high:
            return low
