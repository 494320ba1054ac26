"""The nearest points to any rows."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from clustering_spark.core.jit import jit_tight
from clustering_spark.core.neighbours.best import squared_distance
from clustering_spark.core.neighbours.candidates import Need
from clustering_spark.core.neighbours.finder import Finder, build_finder
from clustering_spark.core.neighbours.lookup import look_up, number_distinct
from clustering_spark.core.rows import Floats, Ints, frozen

T = TypeVar("T")


class Search:
    """Distinct points x (n, d). Indexes are built on first use, and are not pickled.

    Which of two equally far points is the nearer does not depend on the order of x.
    """

    def __init__(self, x: Floats) -> None:
        self.x = frozen(x)
        self._indexes: dict[Callable[[Floats], Any], Any] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Search, (self.x,)

    def nearest(self, rows: Floats) -> tuple[Floats, Ints]:
        """The distance to each row's nearest point, and which that is."""
        distances, which = np.zeros(len(rows)), look_up(self._index(_hash_table), self.x, rows)
        if len(new := np.flatnonzero(which < 0)):
            rows = frozen(rows).take(new, axis=0)
            found = self._finder.order.take(self._finder.nearest(rows))
            distances[new], which[new] = self._distances(rows, found[:, None])[:, 0], found
        return distances, which

    def k_nearest(self, rows: Floats, k: int) -> tuple[Floats, Ints]:
        """The rising distances (m, min(k, n)) to each row's nearest points, and which those are."""
        found = self._finder.gather(Need.of(np.ones(len(self.x)), 1, k), rows)
        which = self._finder.order.take(np.sort(found.which, axis=1))
        distances = self._distances(rows, which)
        rising = distances.argsort(axis=1, kind="stable")
        return np.take_along_axis(distances, rising, 1), np.take_along_axis(which, rising, 1)

    def core_distances(self, w: Floats, min_pts: float, rows: Floats | None = None) -> Floats:
        """The least radius that holds a weight of `min_pts`, or else all the points.

        It is measured about each point, or about `rows`, which have no weight of their own.
        """
        order = self._finder.order
        core = np.sqrt(self._finder.gather(Need.of(w.take(order), min_pts, 1), rows).core)
        if rows is None:
            core[order] = core.copy()
        return core

    def _distances(self, rows: Floats, which: Ints) -> Floats:
        distances = np.empty(which.shape)
        _measure(frozen(rows), self.x, np.ascontiguousarray(which), distances)
        return distances

    @property
    def _finder(self) -> Finder:
        return self._index(build_finder)

    def _index(self, build: Callable[[Floats], T]) -> T:
        """Once for all threads."""
        with self._lock:
            if build not in self._indexes:
                self._indexes[build] = build(self.x)
            index: T = self._indexes[build]
        return index


def _hash_table(x: Floats) -> Ints:
    return number_distinct(x)[0]


@jit_tight
def _measure(rows: Floats, x: Floats, which: Ints, distances: Floats) -> None:
    for i in range(len(rows)):
        for k in range(which.shape[1]):
            distances[i, k] = np.sqrt(squared_distance(rows[i], x[which[i, k]]))
