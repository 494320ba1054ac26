"""The k-means kernel: each row's nearest centre."""

import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from clustering_spark.core.jit import jit, jit_fast, jit_inline
from clustering_spark.core.rows import (
    Features,
    Floats,
    Ints,
    frozen,
    is_sparse,
    middle,
    squared_norms,
)

# A tile of scores, centres by rows, stays in the processor's cache.
_TILE_ROWS = 384
_TILE_CENTERS = 256
_LANES = 32
_FLOAT32_ERROR = 2.0**-24
# Below this share of |x|², the difference |x|² - 2x·c + |c|² has lost too many digits.
_CANCELLED = 1e-6

T = TypeVar("T")


class Nearest(NamedTuple):
    labels: Ints
    squared: Floats  # The squared distance to that centre.
    margin: Floats  # About how much greater it is to the next nearest.


class Centers:
    """Centres (k, d), prepared for quick searches. Ties go to the lowest id."""

    def __init__(self, points: Floats) -> None:
        self.points = frozen(points)
        self._tables: dict[Callable[[Floats], Any], Any] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the points travel; each worker prepares them for the rows that it has."""
        return Centers, (self.points,)

    def __len__(self) -> int:
        return len(self.points)

    def nearest(self, x: Features) -> tuple[Ints, Floats]:
        """Each row's nearest centre, and the squared distance to it."""
        return self.search(x)[:2]

    def search(self, x: Features) -> Nearest:
        n = x.shape[0]
        found = np.empty(n, np.int32), np.empty(n), np.empty(n)
        if is_sparse(x):
            table = self._prepared(_prepare_sparse)
            _search_sparse(frozen(x.data), x.indices, x.indptr, self.points, *table, *found)
        else:
            _search_dense(frozen(x), self.points, *self._prepared(_prepare_dense), *found)
        return Nearest(*found)

    def _prepared(self, prepare: Callable[[Floats], T]) -> T:
        """Once for all threads, since a table is as large as the centres."""
        with self._lock:
            if prepare not in self._tables:
                self._tables[prepare] = prepare(self.points)
            return self._tables[prepare]


def _prepare_dense(points: Floats) -> tuple[Any, Floats, float, float]:
    # Centre first: |x|² - 2x·c cancels when rows are far from zero. Medians, so that one distant
    # centre does not cost the others their digits.
    origin = middle(points, 32)
    moved = points - origin
    lengths = np.sqrt(squared_norms(moved))
    scale = 2.0 ** -math.frexp(middle(lengths, 32) or lengths.max())[1]
    # Scores are |c|² - 2x·c, in one product: a row carries a last feature of 1. Copies of a
    # centre that cannot win fill the table up to a multiple of four.
    table = np.zeros((-(-len(points) // 4) * 4, points.shape[1] + 1), np.float32)
    table[len(points) :, -1] = np.finfo(np.float32).max
    with np.errstate(over="ignore"):
        table[: len(points), :-1] = -2 * scale * moved
        table[: len(points), -1] = (scale * lengths) ** 2
    return table, origin, scale, scale * float(lengths.max())


def _prepare_sparse(points: Floats) -> tuple[Floats, Floats]:
    norms = squared_norms(points)
    # Under cosine, rounding in the norms must not decide for a row that shares no feature with any.
    norms[np.abs(norms - 1) < 1e-12] = 1.0
    return np.ascontiguousarray(points.T), norms


@jit_fast
def _search_dense(
    x: Floats,
    points: Floats,
    table: Any,
    origin: Floats,
    scale: float,
    longest: float,
    labels: Ints,
    squared: Floats,
    margin: Floats,
) -> None:
    """Rank the centres by a float32 product, and settle near ties in float64."""
    n, d = x.shape
    # A tile costs the same however few rows it holds, so they are shared out evenly.
    tiles = max(1, math.ceil(n / _TILE_ROWS))
    height = _LANES * max(1, math.ceil(n / (tiles * _LANES)))
    tile = np.ones((height, d + 1), np.float32)
    scores = np.empty((_TILE_CENTERS, height), np.float32)
    lengths = np.empty(height)
    best = np.empty(height, np.float32)
    second = np.empty(height, np.float32)
    winner = np.zeros(height, np.int32)
    for start in range(0, n, height):
        rows = min(height, n - start)
        for i in range(rows):
            length = 0.0
            for j in range(d):
                value = (x[start + i, j] - origin[j]) * scale
                tile[i, j] = value
                length += value * value
            lengths[i] = math.sqrt(length)
            best[i] = second[i] = np.inf
        for first in range(0, len(table), _TILE_CENTERS):
            count = min(_TILE_CENTERS, len(table) - first)
            np.dot(table[first : first + count], tile.T, scores[:count])
            _keep_two_best(scores, first, count, best, second, winner)
        for i in range(rows):
            row = start + i
            label = min(winner[i], len(points) - 1)
            distance = _squared_distance(x, row, points, label)
            # No centre farther out than this can beat the winner, which bounds a rival's error.
            radius = min(longest, lengths[i] + scale * math.sqrt(distance))
            error = 2 * (d + 5) * _FLOAT32_ERROR * radius * (2 * lengths[i] + radius) + 1e-30
            gap = np.float64(second[i]) - np.float64(best[i])
            if gap > error and error < 1e20:
                labels[row], squared[row], margin[row] = label, distance, gap / (scale * scale)
            else:
                labels[row], squared[row], margin[row] = _search_exactly(x, row, points)


@jit_fast
def _keep_two_best(
    scores: Any, first: int, count: int, best: Any, second: Any, winner: Any
) -> None:
    """Rows lie along the SIMD lanes, so that there is no branch and no reduction across lanes."""
    for c in range(0, count, 4):
        for i in range(len(best)):
            low, next_low, label = best[i], second[i], winner[i]
            for step in range(4):
                score = scores[c + step, i]
                wins = score < low
                loser = low if wins else score
                next_low = loser if loser < next_low else next_low
                label = np.int32(first + c + step) if wins else label
                low = score if wins else low
            best[i], second[i], winner[i] = low, next_low, label


@jit_fast
def _squared_distance(x: Floats, row: int, points: Floats, center: int) -> float:
    total = 0.0
    for j in range(x.shape[1]):
        total += (x[row, j] - points[center, j]) ** 2
    return total


@jit
def _search_exactly(x: Floats, row: int, points: Floats) -> tuple[int, float, float]:
    label, best, second = 0, np.inf, np.inf
    for center in range(len(points)):
        distance = _squared_distance(x, row, points, center)
        if distance < best:
            label, best, second = center, distance, best
        elif distance < second:
            second = distance
    return label, best, second - best


@jit_fast
def _search_sparse(
    values: Floats,
    features: Ints,
    starts: Ints,
    points: Floats,
    by_feature: Floats,
    norms: Floats,
    labels: Ints,
    squared: Floats,
    margin: Floats,
) -> None:
    k = len(norms)
    scores, whole = np.empty(k), np.zeros((1, points.shape[1]))
    for row in range(len(labels)):
        for c in range(k):
            scores[c] = norms[c]
        length, last = 0.0, starts[row + 1] - 1
        # Four features at a time, so that the waits for their memory overlap.
        for at in range(starts[row], last + 1, 4):
            a, b = _stored(values, features, at, last), _stored(values, features, at + 1, last)
            e, f = _stored(values, features, at + 2, last), _stored(values, features, at + 3, last)
            length += a[0] ** 2 + b[0] ** 2 + e[0] ** 2 + f[0] ** 2
            for c in range(k):
                scores[c] -= 2 * (
                    a[0] * by_feature[a[1], c]
                    + b[0] * by_feature[b[1], c]
                    + e[0] * by_feature[e[1], c]
                    + f[0] * by_feature[f[1], c]
                )
        label, best, second = _two_least(scores)
        if length + best < _CANCELLED * length:
            stored = slice(starts[row], last + 1)
            whole[0][features[stored]] = values[stored]
            doubtful = second + _CANCELLED**2 * length
            for c in range(k):
                is_rival = scores[c] <= doubtful
                scores[c] = _squared_distance(whole, 0, points, c) if is_rival else np.inf
            whole[0][features[stored]] = 0
            (label, best, second), length = _two_least(scores), 0.0
        labels[row], squared[row], margin[row] = label, max(0.0, length + best), second - best


@jit_inline
def _two_least(scores: Floats) -> tuple[int, float, float]:
    """The place of the least score, that score, and the next."""
    label, best, second = 0, np.inf, np.inf
    for c in range(len(scores)):
        if scores[c] < best:
            label, best, second = c, scores[c], best
        elif scores[c] < second:
            second = scores[c]
    return label, best, second


@jit_inline
def _stored(values: Floats, features: Ints, at: int, last: int) -> tuple[float, int]:
    """A row's value and its feature; past the row's `last`, a value of zero."""
    return values[at] if at <= last else 0.0, features[min(at, last)]
