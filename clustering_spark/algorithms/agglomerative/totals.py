"""Sum up the rows of each leaf, in statistics that merge across partitions."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse

from clustering_spark.algorithms.agglomerative.linkage import Leaves
from clustering_spark.algorithms.agglomerative.sites import Sites
from clustering_spark.core.groups import sum_by_label, total_by_label
from clustering_spark.core.rows import (
    Block,
    Features,
    Floats,
    Ints,
    dense,
    is_sparse,
    row_bytes,
    scale_rows,
    squared_norms,
    stack,
)
from clustering_spark.core.sample import make_rng
from clustering_spark.core.statistics import merge_all

_SECTORS = (3, 32)  # At least, and at most.
_RIM_POINTS = 28_000
_RIM_BYTES = _PIECE_BYTES = 2**25


class Sectors(NamedTuple):
    """The leaves' sites, and the directions (d, s) that divide each leaf into sectors."""

    sites: Sites
    directions: Floats

    @classmethod
    def around(cls, points: Features, outlined: bool, seed: int) -> "Sectors":
        """With `outlined`, each leaf keeps its farthest row in each of several directions."""
        size, width = points.shape
        affordable = int(min(_RIM_POINTS, _RIM_BYTES / row_bytes(points)) / size)
        count = np.clip(affordable, *_SECTORS) if outlined else 0
        directions = make_rng(seed).normal(size=(width, count))
        return cls(Sites(points), directions / np.linalg.norm(directions, axis=0))


class Rim(NamedTuple):
    """Rows `x`, the sector that each lies in, and how far out."""

    x: Features
    sectors: Ints
    radius: Floats

    def farthest(self) -> "Rim":
        """Only the farthest row of each sector, by rising sector."""
        most = np.zeros(self.sectors.max(initial=0) + 1)
        np.maximum.at(most, self.sectors, self.radius)
        tied = np.flatnonzero(self.radius == most[self.sectors])
        kept = tied[np.unique(self.sectors[tied], return_index=True)[1]]
        return Rim(self.x[kept], self.sectors[kept], self.radius[kept])


class LeafTotals(NamedTuple):
    """By leaf: rows, their weight, and weighted sums of their offsets from the site."""

    counts: Ints
    weights: Floats
    offsets: Features
    squares: Floats
    rim: Rim

    def merge(self, other: "LeafTotals") -> "LeafTotals":
        a, b = self.rim, other.rim
        rim = Rim(stack([a.x, b.x]), np.append(a.sectors, b.sectors), np.append(a.radius, b.radius))
        return LeafTotals(
            self.counts + other.counts,
            self.weights + other.weights,
            self.offsets + other.offsets,
            self.squares + other.squares,
            rim.farthest(),
        )

    def leaves(self, sectors: Sectors) -> tuple[Ints, Leaves]:
        """The leaves that hold rows, and their summaries."""
        used, sites = np.flatnonzero(self.counts), sectors.sites.points
        weights = _settled(self.weights[used])
        shifts = _settled(scale_rows(self.offsets[used], 1 / weights))
        spreads = np.maximum(0, _settled(self.squares[used] / weights) - squared_norms(shifts))
        # Another row of the same leaf stands in for an empty sector.
        each = sectors.directions.shape[1]
        first = used[:, None] * each
        places = np.searchsorted(self.rim.sectors, first + np.arange(each))
        last = np.searchsorted(self.rim.sectors, first + each) - 1
        rims = self.rim.x[np.minimum(places, last).ravel()]
        return used, Leaves(weights, sites[used] + shifts, spreads, rims)


def total_by_leaf(blocks: Iterable[Block], sectors: Sectors) -> LeafTotals:
    sites = sectors.sites.points
    # Sparse rows become as large as the sites, so they go a piece at a time.
    step = max(1024, int(_PIECE_BYTES / row_bytes(sites)))
    pieces = (b.take(slice(at, at + step)) for b in blocks for at in range(0, len(b.w), step))
    nothing = Block(sites[:0], np.empty(0))
    return merge_all(_total_block(piece, sectors) for piece in chain([nothing], pieces))


def _total_block(block: Block, sectors: Sectors) -> LeafTotals:
    sites, size = sectors.sites.points, sectors.sites.points.shape[0]
    labels = sectors.sites.nearest(block.x)
    x = sparse.csr_array(block.x) if is_sparse(sites) else dense(block.x)
    offsets = x - sites[labels]
    squares = squared_norms(offsets)
    sums = sum_by_label(offsets, block.w, labels, size)
    if is_sparse(sites):
        # Only where the site has values, or the means would fill up as the rows grow. What the
        # mean loses counts as spread.
        sums = sparse.csr_array(sums.multiply(sites != 0))
    return LeafTotals(
        np.bincount(labels, minlength=size),
        total_by_label(block.w, labels, size),
        sums,
        total_by_label(block.w * squares, labels, size),
        _rim(x, labels, offsets @ sectors.directions, squares),
    )


def _rim(x: Features, labels: Ints, projections: Floats, squares: Floats) -> Rim:
    if projections.shape[1] == 0:
        return Rim(x[:0], labels[:0], squares[:0])
    sectors = projections.argmax(axis=1)
    # The projection settles ties in distance, which the order of the rows must not.
    radius = np.sqrt(squares) + 1e-6 * projections[:, 0]
    return Rim(x, labels.astype(np.int64) * projections.shape[1] + sectors, radius).farthest()


def _settled(sums: Features) -> Features:
    """Without the last bits: those depend on the order of summing, and could decide a tie."""
    if is_sparse(sums):
        return sparse.csr_array((_settled(sums.data), sums.indices, sums.indptr), shape=sums.shape)
    fraction, exponent = np.frexp(sums)
    return np.ldexp(np.round(fraction * 2.0**32), exponent - 32)
