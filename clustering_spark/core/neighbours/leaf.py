"""Scans of the tree's leaves in plain numba, for where `intrinsics` cannot be imported."""

from clustering_spark.core.jit import jit_inline
from clustering_spark.core.rows import Floats

LEAF = 64  # As many as an integer has bits.


@jit_inline
def scan(
    columns: Floats, start: int, count: int, query: Floats, limit: float, squared: Floats
) -> int:
    """Fill `squared` for 1 to LEAF points from `start`. Returns a bit for each within `limit`."""
    near = 0
    for i in range(count):
        squared[i] = 0
        for axis in range(len(query)):
            squared[i] += (columns[axis, start + i] - query[axis]) ** 2
        near |= int(squared[i] <= limit) << i
    return near


@jit_inline
def scan_box(columns: Floats, count: int, box: Floats, limits: Floats) -> int:
    """A bit for each of 1 to LEAF points whose squared distance to a box is within its limit."""
    near = 0
    for i in range(count):
        squared = 0.0
        for axis in range(len(columns)):
            value = columns[axis, i]
            squared += (value - min(max(value, box[0, axis]), box[1, axis])) ** 2
        near |= int(squared <= limits[i]) << i
    return near


@jit_inline
def lowest_bit(bits: int) -> int:
    """The position of the lowest bit that is set."""
    at = 0
    while not bits >> at & 1:
        at += 1
    return at


@jit_inline
def prefetch(values: Floats, at: int) -> None:
    """A hint to the processor, which plain numba cannot give."""
    return
