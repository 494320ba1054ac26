"""What the steps pass to each other: tables, which are named tuples of arrays of one length."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from clustering_spark.core.groups import total_by_label
from clustering_spark.core.hashing import Hashes, row_hashes
from clustering_spark.core.jit import jit_inline, jit_tight
from clustering_spark.core.rows import NOISE, Block, Features, Floats, Ints, dense, frozen

Table = TypeVar("Table", bound=tuple[Any, ...])

_DENSE_VALUES = 1 << 21


class Points(NamedTuple):
    x: Floats  # (n, d)
    w: Floats  # The weight of the rows at each point.
    rows: Floats  # Their number.

    @classmethod
    def parts_of(cls, block: Block) -> Iterator["Points"]:
        start = 0
        for x in dense_parts(block.x):
            yield cls(x, block.w[start : start + len(x)], np.ones(len(x)))
            start += len(x)


class Cores(NamedTuple):
    x: Floats  # (n, d), distinct.
    cluster: Ints


class NearestCores(NamedTuple):
    """Points with the nearest core point found so far. Searches improve it in place."""

    x: Floats  # (n, d)
    squared: Floats  # The squared distance; the squared radius while there is none.
    core: Floats  # (n, d)
    cluster: Ints

    @classmethod
    def none(cls, x: Floats, radius: float) -> "NearestCores":
        squared, core = np.full(len(x), radius * radius, float), np.full(x.shape, np.inf)
        return cls(np.require(x, np.float64, ["C", "W"]), squared, core, np.full(len(x), NOISE))


@jit_inline
def offer(best: NearestCores, i: int, squared: float, core: Floats, cluster: int) -> None:
    """Keep `core` for point i if it is nearer. Ties go by coordinates, never by arrival."""
    if squared > best.squared[i]:
        return
    if squared == best.squared[i]:
        j = 0
        while j < len(core) - 1 and core[j] == best.core[i, j]:
            j += 1
        if core[j] >= best.core[i, j]:
            return
    best.squared[i], best.cluster[i] = squared, cluster
    for j in range(len(core)):
        best.core[i, j] = core[j]


def take(table: Table, index: Ints) -> Table:
    return type(table)(*(column.take(index, axis=0) for column in table))


def concatenate(tables: Sequence[Table]) -> Table:
    return type(tables[0])(*map(np.concatenate, zip(*tables, strict=True)))


def slices(table: Table, rows: int) -> Iterator[Table]:
    for start in range(0, len(table[0]), rows):
        yield type(table)(*(column[start : start + rows] for column in table))


def batches(tables: Iterable[Table], rows: int) -> Iterator[Table]:
    """The same rows in as few tables of at most `rows` as their order allows. Each is a copy."""
    held: list[Table] = []
    size = 0
    for part in (part for table in tables for part in slices(table, rows)):
        if size + len(part[0]) > rows:
            yield concatenate(held)
            held, size = [], 0
        held.append(part)
        size += len(part[0])
    if held:
        yield concatenate(held)


def dense_parts(x: Features) -> Iterator[Floats]:
    """Rows as dense arrays, few enough at a time that wide sparse rows fit in memory."""
    step = max(1, _DENSE_VALUES // x.shape[1])
    return (dense(x[start : start + step]) for start in range(0, x.shape[0], step))


def collapse(points: Points) -> tuple[Points, Ints]:
    """Identical points as one, and which of those each was."""
    n = len(points.x)
    slots, first, which = np.full(2 << n.bit_length(), -1, np.int32), *np.empty((2, n), np.int64)
    size = _number_distinct(frozen(points.x), row_hashes(points.x), slots, first, which)
    if size == n:
        return points, which
    w, rows = (total_by_label(values, which, size) for values in (points.w, points.rows))
    return Points(points.x.take(first[:size], axis=0), w, rows), which


@jit_tight
def _number_distinct(x: Floats, hashes: Hashes, slots: Ints, first: Ints, which: Ints) -> int:
    """Open addressing; a slot holds the first row with some content."""
    size, last = 0, len(slots) - 1
    for i in range(len(x)):
        at = np.int64(hashes[i]) & last
        while slots[at] >= 0:
            row, j = slots[at], 0
            while j < x.shape[1] and x[row, j] == x[i, j]:
                j += 1
            if j == x.shape[1]:
                which[i] = which[row]
                break
            at = (at + 1) & last
        else:
            slots[at], first[size], which[i] = i, i, size
            size += 1
    return size
