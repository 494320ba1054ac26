"""Find identical rows with a hash table. Open addressing; a slot holds a row's number or -1."""

import numpy as np

from clustering_spark.core.hashing import Hashes, row_hashes
from clustering_spark.core.jit import jit_inline, jit_tight
from clustering_spark.core.rows import Floats, Ints, frozen


def number_distinct(x: Floats) -> tuple[Ints, Ints, Ints]:
    """The table's slots, the first row with each content, and which of those each row equals."""
    n = len(x)
    slots, first, which = np.full(2 << n.bit_length(), -1, np.int32), *np.empty((2, n), np.int64)
    size = _number_distinct(frozen(x), row_hashes(x), slots, first, which)
    return slots, first[:size], which


def look_up(slots: Ints, x: Floats, rows: Floats) -> Ints:
    """The first row of x that equals each of `rows`, or -1."""
    which = np.empty(len(rows), np.int64)
    _look_up(slots, frozen(x), frozen(rows), row_hashes(rows), which)
    return which


@jit_inline
def _slot(slots: Ints, x: Floats, rows: Floats, i: int, hashed: np.uint64) -> int:
    """The slot that holds the equal of row i, or else the free one where it belongs."""
    last = len(slots) - 1
    at = np.int64(hashed) & last
    while slots[at] >= 0:
        row, j = slots[at], 0
        while j < x.shape[1] and x[row, j] == rows[i, j]:
            j += 1
        if j == x.shape[1]:
            break
        at = (at + 1) & last
    return int(at)


@jit_tight
def _number_distinct(x: Floats, hashes: Hashes, slots: Ints, first: Ints, which: Ints) -> int:
    size = 0
    for i in range(len(x)):
        at = _slot(slots, x, x, i, hashes[i])
        if slots[at] >= 0:
            which[i] = which[slots[at]]
        else:
            slots[at], first[size], which[i] = i, i, size
            size += 1
    return size


@jit_tight
def _look_up(slots: Ints, x: Floats, rows: Floats, hashes: Hashes, which: Ints) -> None:
    for i in range(len(rows)):
        which[i] = slots[_slot(slots, x, rows, i, hashes[i])]
