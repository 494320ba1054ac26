"""Nearest neighbours and lightest edges in many dimensions, by products with tiles in reach."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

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
from clustering_spark.core.neighbours.leaf import LEAF
from clustering_spark.core.neighbours.simd import lowest_bit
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
        self.x, self._halves = frozen(self._tiles.x), squared_norms(self._tiles.centers) / 2

    def nearest(self, rows: Floats) -> Ints:
        return self.gather(Need.of(np.ones(len(self.x)), 1, 1), rows).which[:, 0]

    def gather(self, need: Need, rows: Floats | None = None) -> Neighbourhoods:
        x, centers = self.x if rows is None else frozen(rows), self._tiles.centers
        order = np.arange(len(x)) if rows is None else by_cell(x, centers + self._tiles.origin)[0]
        found = Neighbourhoods.empty(len(x), need.listed)

        def work(span: slice) -> None:
            some = x[order[span]]
            held, limits = Candidates.empty(len(some), need), np.full(len(some), np.inf)
            own, sole = np.full(len(some), NONE, np.int32), np.full(len(centers), NONE, np.int32)
            for met in self._meet(some, limits, own, sole):
                if np.isinf(limits[met.rows]).any():
                    _raise_floors(met, need.most)
                _gather(met, self.x, some, limits, need, held)
            settle(held, order[span], need, found)

        step = min(PRODUCT_ROWS, 1 + _MOST_CANDIDATES // need.most)
        runs = self._runs(step) if rows is None else spans(len(x), step)
        thread_map(work, runs, in_place=rows is not None)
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
            for met in self._meet(self.x[rows], limits, component[rows], sole):
                _find_edges(met, self.x, rows, limits, forest)
            forest.floors[rows] = np.maximum(forest.floors[rows], limits)

        thread_map(work, spans(len(waiting), PRODUCT_ROWS))

    def _runs(self, most: int) -> list[slice]:
        """Runs of points that keep to one cell, and so have the same few tiles in reach."""
        return [
            slice(*ends)
            for start, end in pairwise(self._tiles.starts)
            for ends in pairwise(np.linspace(start, end, 2 + (end - start - 1) // most, dtype=int))
        ]

    def _meet(self, x: Floats, limits: Floats, own: Ints, sole: Ints) -> Iterator[Meeting]:
        """Rows and the tiles within their squared `limits`, which the caller lowers as it goes.

        Each row meets its nearest cell first, and no cell whose `sole` is the row's `own`.
        """
        tiles, centred = self._tiles, x - self._tiles.origin
        (rounding, slack), unit = tiles.rounding(centred), tiles.unit(centred)
        gaps, firsts = centred @ tiles.centers.T, np.empty(len(x), np.int64)
        least = np.full(len(sole), np.nan)
        _measure_gaps(gaps, tiles, self._halves, slack, 1 - rounding, own, sole, firsts)

        def visit(cell: int, is_wanted: Mask) -> Iterator[Meeting]:
            rows = np.flatnonzero(is_wanted & (gaps[:, cell] <= limits))
            middle, end = tiles.origin + tiles.centers[cell], tiles.starts[cell + 1]
            for start in range(tiles.starts[cell], end if len(rows) else 0, TILE_ROWS):
                tile = np.arange(start, min(start + TILE_ROWS, end))
                yield from multiply(self.x, tile, x, rows, limits, middle, unit)

        for cell in np.unique(firsts):
            yield from visit(cell, firsts == cell)
        _least_gaps(gaps, limits, least)
        for cell in least.argsort()[: np.count_nonzero(least >= -1)]:
            yield from visit(cell, firsts != cell)


def _raise_floors(met: Meeting, count: int) -> None:
    """Rule out all but about the `count` closest points, before any is measured in float64."""
    if count < met.closeness.shape[1]:
        last = np.partition(met.closeness, -count, axis=1)[:, -count]
        np.maximum(met.floor, last - met.error, out=met.floor)


@jit_tight
def _measure_gaps(
    along: Floats,
    tiles: Tiles,
    halves: Floats,
    slack: Floats,
    shrink: float,
    own: Ints,
    sole: Ints,
    firsts: Ints,
) -> None:
    """Turn the rows' products with the centres into their squared distances from the cells.

    A row's own cell gets -1. One that it must not meet gets NaN, which is within no limit.
    """
    for i in range(len(along)):
        gaps, a, closest = along[i], 0, -np.inf
        for b in range(len(gaps)):
            if gaps[b] - halves[b] > closest:
                a, closest = b, gaps[b] - halves[b]
        height, planes, spans = gaps[a] - slack[i], tiles.planes[a], tiles.spans[a]
        for b in range(len(gaps)):
            beyond = shrink * (height - gaps[b] - planes[b])
            gaps[b] = (beyond / spans[b]) ** 2 if beyond > 0 else 0.0
        gaps[a], firsts[i], least = -1.0, a, np.inf
        for b in range(len(gaps)):
            if sole[b] == own[i] != NONE:
                gaps[b] = np.nan
            elif gaps[b] < least:
                firsts[i], least = b, gaps[b]


@jit_tight
def _least_gaps(gaps: Floats, limits: Floats, least: Floats) -> None:
    """For each cell, the least gap of the rows that reach it. It stays NaN if none does."""
    for i in range(len(gaps)):
        for b in range(len(least)):
            if gaps[i, b] <= limits[i] and not least[b] <= gaps[i, b]:
                least[b] = gaps[i, b]


@jit_inline
def _at_least(closeness: Any, floor: float) -> int:
    """A bit for each of up to LEAF values. Without a branch, the loop runs on whole vectors."""
    bits, narrow = 0, np.float32(floor)
    for k in range(len(closeness)):
        bits |= (closeness[k] >= narrow) << k
    return bits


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
            for start in range(0, met.closeness.shape[1], LEAF):
                hits = _at_least(met.closeness[r, start : start + LEAF], floor)
                while hits:
                    j, hits = met.start + start + lowest_bit(hits), hits & (hits - 1)
                    squared = squared_distance(x[i], points[j])
                    if squared <= limits[i]:
                        add(held, i, squared, j)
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
