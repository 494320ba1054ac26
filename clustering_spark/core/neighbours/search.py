"""The nearest points to any rows."""

import numpy as np
from scipy.spatial import KDTree

from clustering_spark.core.rows import Floats, Ints


class Search:
    """Distinct points (n, d)."""

    def __init__(self, x: Floats) -> None:
        self.x, self._tree = x, KDTree(x)

    def nearest(self, rows: Floats) -> tuple[Floats, Ints]:
        distances, which = self.k_nearest(rows, 1)
        return distances[:, 0], which[:, 0]

    def k_nearest(self, rows: Floats, k: int) -> tuple[Floats, Ints]:
        k = min(k, len(self.x))
        distances, which = self._tree.query(rows, k)
        return distances.reshape(-1, k), which.reshape(-1, k)

    def core_distances(self, w: Floats, min_pts: float, rows: Floats | None = None) -> Floats:
        enough = min_pts * (1 - 1e-10)
        k = 1 + int(np.searchsorted(np.sort(w).cumsum(), enough))
        distances, which = self.k_nearest(self.x if rows is None else rows, k)
        place = (w[which].cumsum(axis=1) < enough).sum(axis=1).clip(max=which.shape[1] - 1)
        return distances[np.arange(len(place)), place]
