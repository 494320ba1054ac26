"""What the steps pass to each other: tables, which are named tuples of arrays of one length."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from clustering_spark.core.groups import total_by_label
from clustering_spark.core.neighbours.lookup import number_distinct
from clustering_spark.core.rows import Block, Features, Floats, Ints, dense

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
    _, first, which = number_distinct(points.x)
    if len(first) == len(points.x):
        return points, which
    w, rows = (total_by_label(values, which, len(first)) for values in (points.w, points.rows))
    return Points(points.x.take(first, axis=0), w, rows), which
