"""Neighbour searches in many dimensions, by matrix products on tiles of nearby points.

A float32 product only rules pairs out. Every pair that might count is measured in float64.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from clustering_spark.core.jit import jit, jit_fast, jit_tight
from clustering_spark.core.nearest import Centers
from clustering_spark.core.neighbours.best import NearestCores, offer, squared_distance
from clustering_spark.core.rows import Floats, Ints, frozen, squared_norms
from clustering_spark.core.union_find import find, roots, unite

_CELL_ROWS = 384
_MOST_CELLS = 512
TILE_ROWS = 1024
_BATCH_ROWS = 8192
PRODUCT_ROWS = 512
_NEAR, _HOME = 1, 2


class Meeting(NamedTuple):
    """Some rows against one tile. A pair whose closeness is below the floor is out of reach."""

    rows: Ints  # (r)
    start: int  # The tile's first point.
    closeness: Any  # (r, t) float32. It falls as the squared distance rises.
    highest: Any  # (r) Each row's largest.
    floor: Floats  # (r)
    error: Floats  # (r) How much rounding may have changed the difference of two.
    norms: Floats  # (r) A pair's closeness is (norm - squared distance / unit²) / 2.
    unit: float


class Tiles(NamedTuple):
    """Points in the order of their nearest centre.

    Seen from another centre, a cell ends at some plane. A row that is out of reach of that plane
    skips the cell. Unlike a box, this tells clusters apart in any number of dimensions.
    """

    x: Floats  # (n, d)
    origin: Floats  # (d)
    centers: Floats  # (m, d) about the origin.
    starts: Ints  # (m + 1)
    planes: Floats  # (m, m) [a, b] is the most that (c_a - c_b)·y comes to for a y of cell b.
    spans: Floats  # (m, m) |c_a - c_b|
    extent: float  # The farthest that a point is from the origin.

    @classmethod
    def build(cls, x: Floats) -> tuple["Tiles", Ints]:
        count = min(_MOST_CELLS, 1 + len(x) // _CELL_ROWS)
        centers = x[np.random.default_rng(0).choice(len(x), count, replace=False)]
        # Random rows are poor centres in many dimensions; one k-means step on a sample mends that.
        sample = np.ascontiguousarray(x[:: 1 + len(x) // (32 * count)])
        order, starts = by_cell(sample, centers)
        centers = np.add.reduceat(sample[order], starts[:-1]) / np.diff(starts)[:, None]
        order, starts = by_cell(x, centers)
        x = x.take(order, axis=0)
        cells = [x[start:end] for start, end in pairwise(starts)]
        centers = np.array([cell.mean(axis=0) for cell in cells])
        origin = centers.mean(axis=0)
        centers -= origin
        planes, extent = np.full((len(cells), len(cells)), -np.inf), 0.0
        for b, cell in enumerate(cells):
            for at in range(0, len(cell), _BATCH_ROWS):
                centred = cell[at : at + _BATCH_ROWS] - origin
                along = centred @ (centers - centers[b]).T
                planes[:, b] = np.maximum(planes[:, b], along.max(axis=0))
                extent = max(extent, np.sqrt(squared_norms(centred).max()))
        spans = np.sqrt([squared_norms(centers - center) for center in centers])
        return cls(x, origin, centers, starts, planes, spans, float(extent)), order

    def add_weights(self, w: Floats, x: Floats, radius: float, enough: float, sums: Floats) -> None:
        squared_radius = np.where(sums < enough, radius**2, 0.0)
        for meeting in self._meet(x, squared_radius):
            _add_weights(meeting, self.x, frozen(w), frozen(x), squared_radius, enough, sums)

    def find_nearest(self, clusters: Ints, best: NearestCores) -> None:
        for meeting in self._meet(best.x, best.squared):
            _find_nearest(meeting, self.x, clusters, best)

    def link(self, mine: Ints, other: "Tiles", theirs: Ints, radius: float, parent: Ints) -> None:
        def unjoined(rows: Ints, tile: Ints) -> Ints:
            if other is self:
                rows = rows[rows >= tile[0]]
            sets = roots(parent, mine[tile])
            return rows if np.ptp(sets) else rows[roots(parent, theirs[rows]) != sets[0]]

        for meeting in self._meet(other.x, np.full(len(theirs), radius**2, float), unjoined):
            _link(meeting, self.x, mine, other.x, theirs, radius**2, parent)

    def unit(self, centred: Floats) -> float:
        """A length in units of which nothing overflows float32."""
        return float(max(self.extent + np.sqrt(squared_norms(centred).max()), 1e-100))

    def rounding(self, centred: Floats) -> tuple[float, Floats]:
        """The relative error of a sum over the features, and that of each row's side of a plane."""
        rounding = 1e-15 * (centred.shape[1] + 8)
        return rounding, rounding * self.extent * (np.sqrt(squared_norms(centred)) + self.extent)

    def _meet(
        self, x: Floats, squared_radius: Floats, wanted: Callable[[Ints, Ints], Ints] | None = None
    ) -> Iterator[Meeting]:
        """Rows and tiles that may be in reach. The caller may lower `squared_radius`; 0 stops."""
        unfinished = np.flatnonzero(squared_radius > 0)
        for at in range(0, len(unfinished), _BATCH_ROWS):
            batch = unfinished[at : at + _BATCH_ROWS]
            centred = x[batch] - self.origin
            unit = self.unit(centred)
            for cell, near in self._cells_in_reach(centred, np.sqrt(squared_radius[batch])):
                middle, rows = self.origin + self.centers[cell], batch[near]
                for start in range(self.starts[cell], self.starts[cell + 1], TILE_ROWS):
                    tile = np.arange(start, min(start + TILE_ROWS, self.starts[cell + 1]))
                    rows = rows[squared_radius[rows] > 0]
                    some = wanted(rows, tile) if wanted else rows
                    if len(some):
                        yield from multiply(self.x, tile, x, some, squared_radius, middle, unit)

    def _cells_in_reach(self, centred: Floats, radii: Floats) -> Iterator[tuple[int, Ints]]:
        """Each row's own cell comes first, since it often settles the matter."""
        rounding, slack = self.rounding(centred)
        along, halves = centred @ self.centers.T, squared_norms(self.centers) / 2
        marks = _mark_cells(along, halves, self.planes, self.spans, radii * (1 + rounding), slack)
        marks = np.ascontiguousarray(marks.T)
        for mark in (_HOME, _NEAR):
            marked = marks == mark
            for cell in np.flatnonzero(marked.any(axis=1)):
                yield int(cell), np.flatnonzero(marked[cell])


def by_cell(x: Floats, centers: Floats) -> tuple[Ints, Ints]:
    """Rows in the order of their nearest centre, and where each cell that has any starts."""
    cells = Centers(centers).nearest(x)[0]
    sizes = np.bincount(cells)
    return np.argsort(cells.astype(np.int16), kind="stable"), np.append(
        0, sizes[sizes > 0].cumsum()
    )


@jit
def _mark_cells(
    along: Floats, halves: Floats, planes: Floats, spans: Floats, radii: Floats, slack: Floats
) -> Any:
    """(n, m) marks, from the rows' products with the centres."""
    marks = np.empty(along.shape, np.uint8)
    for i in range(len(along)):
        a, closest = 0, -np.inf
        for b in range(len(halves)):
            if along[i, b] - halves[b] > closest:
                a, closest = b, along[i, b] - halves[b]
        height, radius = along[i, a] - slack[i], radii[i]
        for b in range(len(halves)):
            marks[i, b] = _NEAR * (height - along[i, b] - planes[a, b] <= radius * spans[a, b])
        marks[i, a] = _HOME
    return marks


def multiply(
    points: Floats,
    tile: Ints,
    x: Floats,
    rows: Ints,
    squared_radius: Floats,
    middle: Floats,
    unit: float,
) -> Iterator[Meeting]:
    """Closeness is q·p - |p|²/2, about the cell's middle so that float32 has digits to spare."""
    right, lengths = _narrow(frozen(points), tile, middle, 1 / unit)
    right[:, -1] = -lengths / 2
    for at in range(0, len(rows), PRODUCT_ROWS):
        some = rows[at : at + PRODUCT_ROWS]
        left, norms = _narrow(frozen(x), some, middle, 1 / unit)
        closeness = left @ right.T
        error = 2.0**-22 * (x.shape[1] + 8) * (norms + lengths.max() + 1e-30)
        floor = (norms - np.minimum(squared_radius[some], (4 * unit) ** 2) / unit**2) / 2 - error
        yield Meeting(
            some, int(tile[0]), closeness, closeness.max(axis=1), floor, error, norms, unit
        )


@jit_fast
def _narrow(x: Floats, rows: Ints, middle: Floats, scale: float) -> tuple[Any, Floats]:
    """Rows moved, scaled and given a last column of ones, as float32; and their squared norms."""
    narrow, norms = np.empty((len(rows), x.shape[1] + 1), np.float32), np.empty(len(rows))
    for i in range(len(rows)):
        row, total = x[rows[i]], 0.0
        for j in range(len(row)):
            value = (row[j] - middle[j]) * scale
            narrow[i, j] = value
            total += value * value
        narrow[i, -1], norms[i] = 1, total
    return narrow, norms


@jit_tight
def _add_weights(
    met: Meeting,
    points: Floats,
    w: Floats,
    x: Floats,
    squared_radius: Floats,
    enough: float,
    sums: Floats,
) -> None:
    for r, i in enumerate(met.rows):
        if met.highest[r] >= met.floor[r]:
            for k in range(met.closeness.shape[1]):
                p = met.start + k
                if (
                    met.closeness[r, k] >= met.floor[r]
                    and squared_distance(x[i], points[p]) <= squared_radius[i]
                ):
                    sums[i] += w[p]
                    if sums[i] >= enough:
                        squared_radius[i] = 0
                        break


@jit_tight
def _find_nearest(met: Meeting, points: Floats, clusters: Ints, best: NearestCores) -> None:
    for r, i in enumerate(met.rows):
        if met.highest[r] >= met.floor[r]:
            floor = met.highest[r] - met.error[r]
            for k in range(met.closeness.shape[1]):
                if met.closeness[r, k] >= floor:
                    p = met.start + k
                    offer(best, i, squared_distance(best.x[i], points[p]), points[p], clusters[p])


@jit_tight
def _link(
    met: Meeting,
    points: Floats,
    mine: Ints,
    x: Floats,
    theirs: Ints,
    squared_radius: float,
    parent: Ints,
) -> None:
    for r, i in enumerate(met.rows):
        if met.highest[r] >= met.floor[r]:
            for k in range(met.closeness.shape[1]):
                if met.closeness[r, k] >= met.floor[r]:
                    p = met.start + k
                    is_apart = find(parent, mine[p]) != find(parent, theirs[i])
                    if is_apart and squared_distance(x[i], points[p]) <= squared_radius:
                        unite(parent, mine[p], theirs[i])
