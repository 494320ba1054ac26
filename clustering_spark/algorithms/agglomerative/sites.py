"""The points that stand for the leaves: a row belongs to the leaf whose site is nearest."""

import numpy as np
from scipy import sparse

from clustering_spark.core.nearest import Centers
from clustering_spark.core.pairs import Pairs
from clustering_spark.core.rows import Features, Ints, dense, is_sparse

_WIDEST_DENSE = 1024
_SORTED_COLUMNS = 16


class Sites:
    """Finds each row's leaf. Sites that are too wide to be dense stay sparse."""

    def __init__(self, points: Features) -> None:
        self.points = points
        self._centers = None if is_sparse(points) else Centers(points)

    def nearest(self, x: Features) -> Ints:
        if self._centers is not None:
            return self._centers.nearest(x)[0]
        pairs = Pairs(sparse.csr_array(x), self.points)
        parts = [pairs.distances(band).argmin(axis=1) for band in pairs.bands()]
        return np.concatenate([np.empty(0, dtype=np.int64), *parts])


def arrange(x: Features) -> tuple[Features, Ints]:
    """The rows, dense and sorted unless they are sparse and wide, and where each came from."""
    if is_sparse(x) and x.shape[1] > _WIDEST_DENSE:
        return x, np.arange(x.shape[0])
    x = dense(x)
    order = np.lexsort(x.T[:_SORTED_COLUMNS][::-1])
    return x[order], order
