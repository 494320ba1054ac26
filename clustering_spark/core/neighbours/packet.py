"""Nearby rows that walk a k-d tree together, so that one scan measures a box for all of them."""

from typing import NamedTuple

import numpy as np

from clustering_spark.core.jit import jit_inline
from clustering_spark.core.neighbours.kdtree import AXIS, LEFT, KDTree
from clustering_spark.core.neighbours.leaf import LEAF
from clustering_spark.core.neighbours.simd import scan_box
from clustering_spark.core.rows import Floats, Ints


class Packet(NamedTuple):
    columns: Floats  # (d, LEAF)
    limits: Floats  # (LEAF) Each row's squared radius.
    stack: Ints
    squared: Floats  # (LEAF) Room for a scan.

    @classmethod
    def empty(cls, tree: KDTree) -> "Packet":
        return cls(np.zeros((len(tree.columns), LEAF)), np.zeros(LEAF), *tree.scratch())


@jit_inline
def start_walk(packet: Packet, x: Floats, rows: Ints) -> int:
    """Put 1 to LEAF rows at the root, with no limits. Returns the top of the stack."""
    for r in range(len(rows)):
        packet.limits[r] = np.inf
        for j in range(x.shape[1]):
            packet.columns[j, r] = x[rows[r], j]
    packet.stack[0] = 0
    return 1


@jit_inline
def next_leaf(
    tree: KDTree, packet: Packet, size: int, top: int, sole: Ints, own: int
) -> tuple[int, int, int]:
    """Walk on to a leaf that some of the `size` rows reach, past nodes whose `sole` is `own`.

    Returns the leaf, a bit for each of those rows, and the new top. No bits end the walk.
    """
    nodes, stack = tree.nodes, packet.stack
    while top:
        top -= 1
        node = stack[top]
        if own >= 0 and sole[node] == own:
            continue
        rows = scan_box(packet.columns, size, tree.boxes[node], packet.limits)
        if rows:
            left = nodes[node, LEFT]
            if not left:
                return node, rows, top
            is_right = packet.columns[nodes[node, AXIS], 0] > tree.cuts[node]
            stack[top], stack[top + 1], top = left + 1 - is_right, left + is_right, top + 2
    return 0, 0, 0
