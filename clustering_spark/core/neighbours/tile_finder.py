"""Nearest neighbours and lightest edges in many dimensions, by products with tiles in reach."""

from collections.abc import Iterator

import numpy as np

from clustering_spark.core.jit import jit_inline, jit_tight
from clustering_spark.core.neighbours.best import squared_distance
from clustering_spark.core.neighbours.candidates import (
    Candidates,
    Need,
    Neighbourhoods,
    add,
    settle,
    tighten,
)
from clustering_spark.core.neighbours.forest import NONE, Forest, must_search, narrowed, offer_edge
from clustering_spark.core.neighbours.tiles import (
    PRODUCT_ROWS,
    TILE_ROWS,
    Meeting,
    Tiles,
    by_cell,
    multiply,
)
from clustering_spark.core.rows import Floats, Ints, Mask, frozen, squared_norms
from clustering_spark.core.threads import spans, thread_map

_MOST_CANDIDATES = 1 << 21


class TileFinder:
    # A search costs far more than on a tree, and longer lists spare more of them.
    listed = 16

    def __init__(self, x: Floats) -> None:
        self._tiles, self.order = Tiles.build(x)
        self.x = frozen(self._tiles.x)

    def nearest(self, rows: Floats) -> Ints:
        return self.gather(Need.of(np.ones(len(self.x)), 1, 1), rows).which[:, 0]

    def gather(self, need: Need, rows: Floats | None = None) -> Neighbourhoods:
        x, centers = self.x if rows is None else frozen(rows), self._tiles.centers
        order = np.arange(len(x)) if rows is None else by_cell(x, centers + self._tiles.origin)[0]
        found = Neighbourhoods.empty(len(x), need.listed)

        def work(span: slice) -> None:
            some = x[order[span]]
            held, limits = Candidates.empty(len(some), need), np.full(len(some), np.inf)
            for met in self._meet(some, limits):
                if np.isinf(limits[met.rows]).any():
                    _raise_floors(met, need.most)
                _gather(met, self.x, some, limits, need, held)
            settle(held, order[span], need, found)

        step = min(PRODUCT_ROWS, 1 + _MOST_CANDIDATES // need.most)
        thread_map(work, spans(len(x), step), in_place=rows is not None)
        return found

    def find_edges(self, forest: Forest) -> None:
        starts, component = self._tiles.starts[:-1], forest.component
        sole = np.minimum.reduceat(component, starts)
        sole[sole != np.maximum.reduceat(component, starts)] = NONE
        waiting = np.empty(len(self.x), np.int64)
        waiting = waiting[: _list_waiting(forest, waiting)]

        def work(span: slice) -> None:
            rows = waiting[span]
            limits = forest.bounds[component[rows]]
            for met in self._meet(self.x[rows], limits, sole[:, None] == component[rows]):
                _find_edges(met, self.x, rows, limits, forest)
            forest.floors[rows] = np.maximum(forest.floors[rows], limits)

        thread_map(work, spans(len(waiting), PRODUCT_ROWS))

    def _meet(self, x: Floats, limits: Floats, barred: Mask | None = None) -> Iterator[Meeting]:
        """Rows and the tiles within their squared `limits`, which the caller lowers as it goes.

        Each row meets its nearest cell first. `barred` (cells, rows) are pairs to leave out.
        """
        tiles, centred = self._tiles, x - self._tiles.origin
        gaps, unit = self._gaps(centred), tiles.unit(centred)
        if barred is not None:
            gaps[barred] = np.nan  # Within no limit, not even an infinite one.
        nearest = np.where(np.isnan(gaps), np.inf, gaps).argmin(axis=0)
        is_first = nearest == np.arange(len(gaps))[:, None]
        for turn in (is_first, ~is_first):
            pairs = turn & (gaps <= limits)
            cells = np.flatnonzero(pairs.any(axis=1))
            for cell in cells[np.fmin.reduce(gaps[cells], axis=1).argsort()]:
                rows = np.flatnonzero(pairs[cell] & (gaps[cell] <= limits))
                middle, end = tiles.origin + tiles.centers[cell], tiles.starts[cell + 1]
                for start in range(tiles.starts[cell], end if len(rows) else 0, TILE_ROWS):
                    tile = np.arange(start, min(start + TILE_ROWS, end))
                    yield from multiply(self.x, tile, x, rows, limits, middle, unit)

    def _gaps(self, centred: Floats) -> Floats:
        """(cells, rows) No point of the cell is within this squared distance. -1 for its own."""
        tiles, (rounding, slack) = self._tiles, self._tiles.rounding(centred)
        along = centred @ tiles.centers.T
        homes = (along - squared_norms(tiles.centers) / 2).argmax(axis=1)
        _measure_gaps(along, homes, tiles.planes, tiles.spans, slack, 1 - rounding)
        return np.ascontiguousarray(along.T)


def _raise_floors(met: Meeting, count: int) -> None:
    """Rule out all but about the `count` closest points, before any is measured in float64."""
    if count < met.closeness.shape[1]:
        last = np.partition(met.closeness, -count, axis=1)[:, -count]
        np.maximum(met.floor, last - met.error, out=met.floor)


@jit_tight
def _measure_gaps(
    along: Floats, homes: Ints, planes: Floats, spans: Floats, slack: Floats, shrink: float
) -> None:
    """Turn the rows' products with the centres into their squared distances from the planes."""
    for i in range(len(along)):
        a = homes[i]
        height = along[i, a] - slack[i]
        for b in range(len(planes)):
            beyond = shrink * (height - along[i, b] - planes[a, b])
            along[i, b] = (beyond / spans[a, b]) ** 2 if beyond > 0 else 0.0
        along[i, a] = -1.0


@jit_inline
def _floor(met: Meeting, r: int, limit: float) -> float:
    """The least closeness of a point within a squared distance."""
    return float((met.norms[r] - limit / met.unit / met.unit) / 2 - met.error[r])


@jit_tight
def _gather(
    met: Meeting, points: Floats, x: Floats, limits: Floats, need: Need, held: Candidates
) -> None:
    for r, i in enumerate(met.rows):
        floor = met.floor[r]
        if met.highest[r] >= floor:
            for k in range(met.closeness.shape[1]):
                if met.closeness[r, k] >= floor:
                    squared = squared_distance(x[i], points[met.start + k])
                    if squared <= limits[i]:
                        add(held, i, squared, met.start + k)
                        limits[i] = tighten(held, i, need, limits[i])
                        floor = max(floor, _floor(met, r, limits[i]))


@jit_tight
def _list_waiting(forest: Forest, waiting: Ints) -> int:
    size = 0
    for i in range(len(waiting)):
        waiting[size] = i
        size += must_search(forest, i)
    return size


@jit_tight
def _find_edges(met: Meeting, x: Floats, rows: Ints, limits: Floats, forest: Forest) -> None:
    for r, at in enumerate(met.rows):
        i = rows[at]
        limit = narrowed(forest, i, limits[at])
        floor = _floor(met, r, limit)
        if met.highest[r] >= floor and limit >= forest.floors[i]:
            for k in range(met.closeness.shape[1]):
                j = met.start + k
                if (
                    met.closeness[r, k] >= floor
                    and forest.component[j] != forest.component[i]
                    and forest.core[j] <= limit
                ):
                    limit = offer_edge(forest, i, j, squared_distance(x[i], x[j]), limit)
                    floor = _floor(met, r, limit)
        limits[at] = limit
    for at, i in enumerate(rows):
        limits[at] = narrowed(forest, i, limits[at])
