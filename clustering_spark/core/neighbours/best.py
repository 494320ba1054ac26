"""The nearest point found so far for each row, across searches in several indexes."""

from typing import NamedTuple

import numpy as np

from clustering_spark.core.jit import jit_inline
from clustering_spark.core.rows import NOISE, Floats, Ints


class NearestCores(NamedTuple):
    """Points with the nearest core point found so far. Searches improve it in place."""

    x: Floats  # (n, d)
    squared: Floats  # The squared distance; the squared radius while there is none.
    core: Floats  # (n, d)
    cluster: Ints

    @classmethod
    def none(cls, x: Floats, radius: float) -> "NearestCores":
        squared, core = np.full(len(x), radius * radius, float), np.full(x.shape, np.inf)
        return cls(np.require(x, np.float64, ["C", "W"]), squared, core, np.full(len(x), NOISE))


@jit_inline
def offer(best: NearestCores, i: int, squared: float, core: Floats, cluster: int) -> None:
    """Keep `core` for point i if it is nearer. Ties go by coordinates, never by arrival."""
    if squared > best.squared[i]:
        return
    if squared == best.squared[i]:
        j = 0
        while j < len(core) - 1 and core[j] == best.core[i, j]:
            j += 1
        if core[j] >= best.core[i, j]:
            return
    best.squared[i], best.cluster[i] = squared, cluster
    for j in range(len(core)):
        best.core[i, j] = core[j]


@jit_inline
def squared_distance(a: Floats, b: Floats) -> float:
    """Summed in order, as a scan of a leaf does, so that the two agree to the last bit."""
    total = 0.0
    for j in range(len(a)):
        total += (a[j] - b[j]) * (a[j] - b[j])
    return total
