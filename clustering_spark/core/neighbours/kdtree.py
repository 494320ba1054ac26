"""Neighbour searches in few dimensions, on a k-d tree.

Boxes and points are measured with the same sum in the same order, so rounding never lets a box
hide a point that is in reach.
"""

from typing import NamedTuple

import numpy as np

from clustering_spark.core.jit import jit_inline, jit_tight
from clustering_spark.core.neighbours.best import NearestCores, offer
from clustering_spark.core.neighbours.leaf import LEAF
from clustering_spark.core.neighbours.simd import lowest_bit, prefetch, scan
from clustering_spark.core.rows import Floats, Ints, frozen
from clustering_spark.core.union_find import find, unite

# Beyond this, boxes rule out too little to keep up with matrix products.
TREE_DIMENSIONS = 12
START, END, LEFT, AXIS = range(4)
_PROBES = 8
_GROUP = 32
_NODES_IN_CACHE = 16_384


class KDTree(NamedTuple):
    """Points in such an order that each node is a run of them. Node 0 is the root."""

    columns: Floats  # (d, n + LEAF), padded, since a scan reads whole vectors.
    nodes: Ints  # (m, 4) The left child is 0 in a leaf; the right child follows the left.
    cuts: Floats  # (m)
    boxes: Floats  # (m, 2, d) The low and the high corner.
    depth: int

    @classmethod
    def build(cls, x: Floats) -> tuple["KDTree", Ints]:
        x, (n, dim) = frozen(x), x.shape
        # Room for the worst case costs nothing: pages that stay unused are never mapped.
        nodes, cuts, stack = np.empty((2 * n, 4), int), np.empty(2 * n), np.empty((n, 2), int)
        order = np.arange(n)
        size, depth = _split(x, order, np.empty(n, int), nodes, cuts, stack)
        columns, boxes = np.zeros((dim, n + LEAF)), np.empty((size, 2, dim))
        tree = cls(columns, nodes[:size].copy(), cuts[:size].copy(), boxes, depth)
        _fill(tree, x, order)
        return tree, order

    def add_weights(self, w: Floats, x: Floats, radius: float, enough: float, sums: Floats) -> None:
        node_w = np.empty(len(self.nodes))
        _add_weights(self, frozen(w), node_w, frozen(x), radius**2, enough, sums, *self.scratch())

    def find_nearest(self, clusters: Ints, best: NearestCores) -> None:
        _find_nearest(self, clusters, best, np.empty(_GROUP, int), *self.scratch())

    def link(self, mine: Ints, other: "KDTree", theirs: Ints, radius: float, parent: Ints) -> None:
        a = _Side(self, mine, np.full(len(self.nodes), -1))
        b = a if other is self else _Side(other, theirs, np.full(len(other.nodes), -1))
        stack = np.empty((2 * (self.depth + other.depth) + 4, 2), int)
        _link(a, b, a is b, radius**2, parent, stack, np.empty(LEAF))

    def scratch(self) -> tuple[Ints, Floats]:
        return np.empty(self.depth + 2, int), np.empty(LEAF)


class _Side(NamedTuple):
    tree: KDTree
    members: Ints
    sole: Ints  # (m) A member of the one set that holds the whole node, or -1 if none is known.


@jit_tight
def _split(
    x: Floats, order: Ints, spare: Ints, nodes: Ints, cuts: Floats, stack: Ints
) -> tuple[int, int]:
    """Split depth first, to stay in the cache. Returns the number of nodes and the depth."""
    nodes[0, START], nodes[0, END], size, depth = 0, len(x), 1, 0
    stack[0, 0], stack[0, 1], top = 0, 0, 1
    while top:
        top -= 1
        node, level = stack[top, 0], stack[top, 1]
        start, end = nodes[node, START], nodes[node, END]
        nodes[node, LEFT], depth = 0, max(depth, level)
        if end - start > LEAF:
            axis, cut = _choose_cut(x, order[start:end])
            middle = start + _partition(x, axis, cut, order[start:end], spare)
            nodes[node, LEFT], nodes[node, AXIS], cuts[node] = size, axis, cut
            nodes[size, START], nodes[size, END] = start, middle
            nodes[size + 1, START], nodes[size + 1, END] = middle, end
            for k in range(2):
                stack[top + k, 0], stack[top + k, 1] = size + 1 - k, level + 1
            top, size = top + 2, size + 2
    return size, depth


@jit_inline
def _choose_cut(x: Floats, run: Ints) -> tuple[int, float]:
    """The mean of a few of the points, along their widest axis. It leaves no side empty."""
    axis, cut, widest = 0, 0.0, 0.0
    for j in range(x.shape[1]):
        low, high, mean = np.inf, -np.inf, 0.0
        for k in range(_PROBES):
            value = x[run[(2 * k + 1) * len(run) // (2 * _PROBES)], j]
            low, high, mean = min(low, value), max(high, value), mean + value / _PROBES
        if high - low > widest:
            axis, cut, widest = j, mean if low <= mean < high else low, high - low
    if widest == 0:
        raise ValueError("The points of a tree must be distinct.")
    return axis, cut


@jit_inline
def _partition(x: Floats, axis: int, cut: float, run: Ints, spare: Ints) -> int:
    """Move the rows at or below the cut to the front, without a branch to mispredict."""
    # Unsigned, which spares each access a test for a negative index.
    left, right = np.uint64(0), np.uint64(0)
    for k in range(len(run)):
        row = run[k]
        is_left = x[np.uint64(row), axis] <= cut
        run[left], spare[right] = row, row
        left, right = left + np.uint64(is_left), right + np.uint64(not is_left)
    rest = run[left:]
    for k in range(len(rest)):
        rest[k] = spare[k]
    return len(run) - len(rest)


@jit_tight
def _fill(tree: KDTree, x: Floats, order: Ints) -> None:
    columns, nodes, _, boxes, _ = tree
    for i in range(len(order)):
        for j in range(x.shape[1]):
            columns[j, i] = x[order[i], j]
    for node in range(len(nodes) - 1, -1, -1):
        left = nodes[node, LEFT]
        for j in range(x.shape[1]):
            low, high = np.inf, -np.inf
            if left:
                low = min(boxes[left, 0, j], boxes[left + 1, 0, j])
                high = max(boxes[left, 1, j], boxes[left + 1, 1, j])
            else:
                for i in range(nodes[node, START], nodes[node, END]):
                    low, high = min(low, columns[j, i]), max(high, columns[j, i])
            boxes[node, 0, j], boxes[node, 1, j] = low, high


@jit_inline
def _box_range(boxes: Floats, node: int, point: Floats) -> tuple[float, float]:
    """Squared distances from a point to the nearest and the farthest part of a box."""
    near, far = 0.0, 0.0
    for j in range(len(point)):
        below, above = boxes[node, 0, j] - point[j], point[j] - boxes[node, 1, j]
        gap, span = max(below, above, 0.0), min(below, above)
        near += gap * gap
        far += span * span
    return near, far


@jit_inline
def leaf_hits(
    tree: KDTree, leaf: int, point: Floats, squared_radius: float, squared: Floats
) -> int:
    """A bit for each point of the leaf that is in reach."""
    start, end = tree.nodes[leaf, START], tree.nodes[leaf, END]
    return scan(tree.columns, start, end - start, point, squared_radius, squared)


@jit_inline
def _descend(
    tree: KDTree, point: Floats, squared_radius: float, stack: Ints, top: int
) -> tuple[int, int]:
    """Go down from stack[top] to the point's own leaf, and stack each other side in reach."""
    nodes, node = tree.nodes, stack[top]
    while nodes[node, LEFT]:
        left, gap = nodes[node, LEFT], point[nodes[node, AXIS]] - tree.cuts[node]
        # Branches, not arithmetic: points that come in order let the processor run ahead.
        if gap <= 0:
            node = left
            if gap * gap <= squared_radius:
                stack[top], top = left + 1, top + 1
        else:
            node = left + 1
            if gap * gap <= squared_radius:
                stack[top], top = left, top + 1
    return node, top


@jit_tight
def _add_weights(
    tree: KDTree,
    w: Floats,
    node_w: Floats,
    x: Floats,
    squared_radius: float,
    enough: float,
    sums: Floats,
    stack: Ints,
    squared: Floats,
) -> None:
    nodes = tree.nodes
    for node in range(len(nodes) - 1, -1, -1):
        left = nodes[node, LEFT]
        parts = node_w[left : left + 2] if left else w[nodes[node, START] : nodes[node, END]]
        node_w[node] = parts.sum()
    for i in range(len(x)):
        stack[0], top, total = 0, 1, sums[i]
        while top and total < enough:
            top -= 1
            near, far = _box_range(tree.boxes, stack[top], x[i])
            if far <= squared_radius:
                total += node_w[stack[top]]
            elif near <= squared_radius:
                leaf, top = _descend(tree, x[i], squared_radius, stack, top)
                hits = leaf_hits(tree, leaf, x[i], squared_radius, squared)
                while hits:
                    total += w[nodes[leaf, START] + lowest_bit(hits)]
                    hits &= hits - 1
        sums[i] = total


@jit_inline
def _warm_cache(tree: KDTree, clusters: Ints, x: Floats, at: Ints) -> None:
    """Take some points down to their leaves in step, so that their cache misses overlap."""
    nodes = tree.nodes
    at[:] = 0
    for _ in range(tree.depth):
        for i in range(len(x)):
            left = nodes[at[i], LEFT]
            if left:
                at[i] = left + (x[i, nodes[at[i], AXIS]] > tree.cuts[at[i]])
    for i in range(len(x)):
        start, end = nodes[at[i], START], nodes[at[i], END]
        for k in range(start, start + LEAF + 1, 8):
            prefetch(clusters, min(k, end - 1))
            for j in range(x.shape[1]):
                prefetch(tree.columns[j], k)


@jit_tight
def _find_nearest(
    tree: KDTree, clusters: Ints, best: NearestCores, group: Ints, stack: Ints, squared: Floats
) -> None:
    for i in range(len(best.x)):
        if i % _GROUP == 0 and len(tree.nodes) > _NODES_IN_CACHE:
            _warm_cache(tree, clusters, best.x[i : i + _GROUP], group)
        point, squared_radius = best.x[i], best.squared[i]
        stack[0], top = 0, 1
        while top and squared_radius > 0:
            top -= 1
            if _box_range(tree.boxes, stack[top], point)[0] > squared_radius:
                continue
            leaf, top = _descend(tree, point, squared_radius, stack, top)
            hits = leaf_hits(tree, leaf, point, squared_radius, squared)
            if hits:
                while hits:
                    squared_radius, hits = (
                        min(squared_radius, squared[lowest_bit(hits)]),
                        hits & (hits - 1),
                    )
                hits = leaf_hits(tree, leaf, point, squared_radius, squared)
            while hits:
                k = tree.nodes[leaf, START] + lowest_bit(hits)
                offer(best, i, squared_radius, tree.columns[:, k], clusters[k])
                hits &= hits - 1


@jit_tight
def _link(
    a: _Side,
    b: _Side,
    same: bool,
    squared_radius: float,
    parent: Ints,
    stack: Ints,
    squared: Floats,
) -> None:
    """Walk pairs of nodes, and drop a pair that is out of reach or in one set already."""
    stack[0, 0], stack[0, 1], top = 0, 0, 1
    while top:
        top -= 1
        p, q = stack[top, 0], stack[top, 1]
        if _box_gap(a.tree.boxes[p], b.tree.boxes[q]) > squared_radius:
            continue
        if _sole_set(a, p, parent) == _sole_set(b, q, parent) >= 0:
            continue
        p_node, q_node = a.tree.nodes[p], b.tree.nodes[q]
        p_left, q_left = p_node[LEFT], q_node[LEFT]
        if not p_left and not q_left:
            _link_leaves(a, p, b, q, squared_radius, parent, squared)
        elif same and p == q:
            # Each half first: once it is one set, a single pair of points joins the two.
            for k in range(3):
                stack[top + k, 0], stack[top + k, 1] = p_left + (k == 1), p_left + (k < 2)
            top += 3
        else:
            opens_p = p_node[END] - p_node[START] > q_node[END] - q_node[START]
            for k in range(2):
                stack[top + k, 0] = p_left + k if opens_p else p
                stack[top + k, 1] = q if opens_p else q_left + k
            top += 2


@jit_inline
def _box_gap(a: Floats, b: Floats) -> float:
    squared = 0.0
    for j in range(a.shape[1]):
        gap = max(a[0, j] - b[1, j], b[0, j] - a[1, j], 0.0)
        squared += gap * gap
    return squared


@jit_inline
def _sole_set(side: _Side, node: int, parent: Ints) -> int:
    """The root of the set that holds all of a node's points, or -1 if none is known to."""
    nodes, sole = side.tree.nodes, side.sole
    if sole[node] < 0:
        left, start, end = nodes[node, LEFT], nodes[node, START], nodes[node, END]
        members = sole[left : left + 2] if left else side.members[start:end]
        for member in members:
            if member < 0 or find(parent, member) != find(parent, members[0]):
                return -1
        sole[node] = members[0]
    return find(parent, sole[node])


@jit_inline
def _link_leaves(
    a: _Side, p: int, b: _Side, q: int, squared_radius: float, parent: Ints, squared: Floats
) -> None:
    for i in range(a.tree.nodes[p, START], a.tree.nodes[p, END]):
        if b.sole[q] >= 0 and find(parent, b.sole[q]) == find(parent, a.members[i]):
            if a.sole[p] >= 0:
                return
            continue
        hits = leaf_hits(b.tree, q, a.tree.columns[:, i], squared_radius, squared)
        while hits:
            unite(parent, a.members[i], b.members[b.tree.nodes[q, START] + lowest_bit(hits)])
            hits &= hits - 1
            if not hits:
                _sole_set(b, q, parent)
