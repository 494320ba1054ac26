"""Each column's centre and spread, the same to the last bit however the rows are split.

Samples are drawn by a hash of the scaled rows, so a scale that differed in its last bit would give
another sample, and with it another model.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from clustering_spark.core.moments import Moments
from clustering_spark.core.rows import Block, Floats, Ints, is_sparse
from clustering_spark.core.statistics import merge_all


class FixedPoint(NamedTuple):
    """A format in which no sum can overflow. Integers add up in any order."""

    origin: Floats
    span: Floats
    units_per_weight: float

    @classmethod
    def covering(cls, rough: Moments) -> "FixedPoint":
        # Near the data, against cancellation; zero wherever a sparse column leaves zeros out.
        origin = np.clip(0.0, rough.low, rough.high)
        _, exponent = np.frexp(np.maximum(rough.high - origin, origin - rough.low))
        return cls(origin, np.ldexp(1.0, exponent), 2.0 ** (61 - round(math.log2(rough.weight))))


class FixedPointSum(NamedTuple):
    """Sums of the weights, the weighted values (d) and the weighted squares (d)."""

    weight: int
    first: Ints
    second: Ints

    @classmethod
    def of(cls, block: Block, form: FixedPoint) -> "FixedPointSum":
        x, w = block.x, block.w * form.units_per_weight
        sums = np.zeros((2, x.shape[1]), np.int64)
        if is_sparse(x):
            z = (x.data - form.origin[x.indices]) / form.span[x.indices]
            weighted = z * np.repeat(w, np.diff(x.indptr))
            for total, terms in zip(sums, (weighted, weighted * z), strict=True):
                np.add.at(total, x.indices, _whole(terms))
        else:
            z = (x - form.origin) / form.span
            weighted = z * w[:, None]
            sums[:] = _whole(weighted).sum(axis=0), _whole(weighted * z).sum(axis=0)
        return cls(int(_whole(w).sum()), sums[0], sums[1])

    def merge(self, other: "FixedPointSum") -> "FixedPointSum":
        return FixedPointSum(
            self.weight + other.weight, self.first + other.first, self.second + other.second
        )


def exact_moments(rough: Moments, map_reduce: Callable[..., FixedPointSum]) -> Moments:
    """The `rough` moments of some rows without their rounding, by one pass. The weight is 1."""
    form = FixedPoint.covering(rough)
    sums = map_reduce(_add_up, form)
    mean = sums.first / sums.weight
    variance = np.maximum(sums.second / sums.weight - mean**2, 0) * form.span**2
    return Moments(1.0, form.origin + form.span * mean, variance, rough.low, rough.high)


def _add_up(blocks: Iterable[Block], form: FixedPoint) -> FixedPointSum | None:
    return merge_all(FixedPointSum.of(block, form) for block in blocks)


def _whole(values: Floats) -> Ints:
    return np.rint(values).astype(np.int64)


def quantiles(block: Block, shares: list[float], false_zeros: Floats | float = 0.0) -> Floats:
    """(len(shares), d): NumPy's quantiles of the rows repeated by their weights.

    `false_zeros` (d) is the weight of each column's zeros that stand for missing values.
    """
    unit = min(1.0, float(block.w.min()))
    absent = np.broadcast_to(false_zeros, block.x.shape[1])
    found = np.zeros((len(shares), block.x.shape[1]))
    total = block.w.sum()
    for j, (stored, weights) in enumerate(_columns(block)):
        values, which = np.unique(np.append(stored, 0.0), return_inverse=True)
        repeats = np.bincount(which, np.append(weights, total - weights.sum() - absent[j])) / unit
        values, repeats = values[repeats > 0.5], repeats[repeats > 0.5]
        if len(values):
            # A value holds the ranks from its first repeat to its last.
            ends = np.cumsum(repeats)
            ranks = np.column_stack([ends - repeats, ends - 1]).ravel()
            found[:, j] = np.interp(np.multiply(shares, ranks[-1]), ranks, np.repeat(values, 2))
    return found


def _columns(block: Block) -> Iterator[tuple[Floats, Floats]]:
    """Each column's stored values and their weights."""
    if is_sparse(block.x):
        x = block.x.tocsc()
        for start, end in zip(x.indptr, x.indptr[1:], strict=False):
            yield x.data[start:end], block.w[x.indices[start:end]]
    else:
        yield from ((values, block.w) for values in block.x.T)
