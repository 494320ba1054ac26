"""Gather each row's nearest points, until they are enough in number and in weight.

Candidates pile up unsorted, and a selection now and then drops the far ones. Unlike a heap's, its
cost for each candidate does not grow with the number wanted. Of two that are equally far, the one
that comes first in the index is nearer.
"""

from typing import Any, NamedTuple

import numpy as np

from clustering_spark.core.jit import jit_inline, jit_tight
from clustering_spark.core.neighbours.leaf import LEAF
from clustering_spark.core.rows import Floats, Ints, frozen


class Need(NamedTuple):
    w: Floats  # (n) The points' weights.
    weight: float  # What a core distance holds.
    listed: int  # How many neighbours to list: 1 to n.
    most: int  # The most points that it can take to meet both.

    @classmethod
    def of(cls, w: Floats, min_pts: float, listed: int) -> "Need":
        # Ten weights of 0.1 make 1, in whatever order they are added.
        weight = min_pts * (1 - 1e-10)
        most = np.ceil(min_pts) if w.min() >= 1 else 2 + np.sort(w).cumsum().searchsorted(weight)
        return cls(frozen(w), weight, min(listed, len(w)), int(min(max(most, listed), len(w))))


class Neighbourhoods(NamedTuple):
    """What was found for some rows. Distances are squared."""

    core: Floats  # (m)
    which: Ints  # (m, listed) The nearest points, in no order.
    radius: Floats  # (m) No other point is nearer than this.

    @classmethod
    def empty(cls, rows: int, listed: int) -> "Neighbourhoods":
        return cls(np.empty(rows), np.empty((rows, listed), np.int32), np.empty(rows))


class Candidates(NamedTuple):
    squared: Floats  # (r, room)
    which: Ints  # (r, room)
    sizes: Ints  # (r)
    due: Ints  # (r) The size at which to select again.

    @classmethod
    def empty(cls, rows: int, need: Need) -> "Candidates":
        shape = rows, need.most + need.most // 2 + 1 + LEAF
        sizes, due = np.zeros(rows, np.int64), np.full(rows, need.listed, np.int64)
        return cls(np.empty(shape), np.empty(shape, np.int32), sizes, due)


@jit_inline
def add(held: Candidates, r: int, squared: float, point: int) -> None:
    """There is room for LEAF more after each `tighten`."""
    size = held.sizes[r]
    held.squared[r, size], held.which[r, size], held.sizes[r] = squared, point, size + 1


@jit_inline
def tighten(held: Candidates, r: int, need: Need, limit: float) -> float:
    """The squared distance beyond which row r has no use for a point; it was `limit`."""
    if held.sizes[r] >= held.due[r]:
        size = _select(
            held.squared[r], held.which[r], held.sizes[r], need.w, need.listed, need.weight
        )
        if size <= held.sizes[r]:
            held.sizes[r], limit = size, held.squared[r, size - 1]
        held.due[r] = held.sizes[r] + held.sizes[r] // 2 + 1
    return limit


@jit_tight
def settle(held: Candidates, rows: Ints, need: Need, found: Neighbourhoods) -> None:
    """Write down what was found for these rows, and make room for others."""
    for r in range(len(rows)):
        squared, which, size = held.squared[r], held.which[r], held.sizes[r]
        inside = _select(squared, which, size, need.w, 1, need.weight)
        found.core[rows[r]] = squared[min(inside, size) - 1]
        if inside != need.listed:
            _select(squared, which, size, need.w, need.listed, 0.0)
        found.radius[rows[r]] = squared[need.listed - 1]
        for k in range(need.listed):
            found.which[rows[r], k] = which[k]
        held.sizes[r], held.due[r] = 0, need.listed


@jit_tight
def _select(squared: Floats, which: Ints, size: int, w: Floats, count: int, weight: float) -> Any:
    """Bring to the front the fewest nearest that reach `count` and `weight`, their farthest last.

    Returns how many those are, or more than `size` if all of them fall short.
    """
    one = np.uint64(1)  # Unsigned, which spares each access a test for a negative index.
    low, high, before = np.uint64(0), np.uint64(size), 0.0
    while low < high:
        last, middle, at = high - one, (low + high) >> one, low
        pivot, pivot_point = squared[middle], which[middle]
        squared[middle], which[middle] = squared[last], which[last]
        nearer = 0.0
        for k in range(low, last):
            # No branch: the processor could not predict it.
            value, point = squared[k], which[k]
            is_nearer = (value < pivot) | ((value == pivot) & (point < pivot_point))
            squared[k], which[k] = squared[at], which[at]
            squared[at], which[at] = value, point
            at += np.uint64(is_nearer)
            nearer += is_nearer * w[np.uint32(point)]
        squared[last], which[last] = squared[at], which[at]
        squared[at], which[at] = pivot, pivot_point
        reached = before + nearer + w[pivot_point]
        if np.int64(at) + 1 < count or reached < weight:
            low, before = at + one, reached
        elif np.int64(at) < count or before + nearer < weight:
            return np.int64(at) + 1
        else:
            high = at
    return np.int64(low) + 1
