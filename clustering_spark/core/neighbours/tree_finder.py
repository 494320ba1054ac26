"""Nearest neighbours and lightest edges in few dimensions, by packets that walk a k-d tree."""

import numpy as np

from clustering_spark.core.jit import jit_tight
from clustering_spark.core.neighbours.best import NearestCores
from clustering_spark.core.neighbours.candidates import (
    Candidates,
    Need,
    Neighbourhoods,
    add,
    settle,
    tighten,
)
from clustering_spark.core.neighbours.forest import NONE, Forest, must_search, narrowed, offer_edge
from clustering_spark.core.neighbours.kdtree import AXIS, END, LEFT, START, KDTree, leaf_hits
from clustering_spark.core.neighbours.leaf import LEAF
from clustering_spark.core.neighbours.packet import Packet, next_leaf, start_walk
from clustering_spark.core.neighbours.simd import lowest_bit
from clustering_spark.core.rows import Floats, Ints, frozen
from clustering_spark.core.threads import shares, thread_map

_PACKETS_A_TASK = 16


class TreeFinder:
    listed = 10

    def __init__(self, x: Floats) -> None:
        self._tree, self.order = KDTree.build(x)
        self.x = frozen(x.take(self.order, axis=0))
        self._numbers: Ints = np.arange(len(x))
        nodes = self._tree.nodes
        self._starts = np.append(np.sort(nodes[nodes[:, LEFT] == 0, START]), len(x))

    def nearest(self, rows: Floats) -> Ints:
        best = NearestCores.none(rows, np.inf)
        self._tree.find_nearest(self._numbers, best)
        return best.cluster

    def gather(self, need: Need, rows: Floats | None = None) -> Neighbourhoods:
        x, order, starts = self.x, self._numbers, self._starts
        if rows is not None:
            x, (order, starts) = frozen(rows), self._packets(rows)
        found = Neighbourhoods.empty(len(x), need.listed)

        def work(span: slice) -> None:
            held, some = Candidates.empty(LEAF, need), starts[span.start : span.stop + 1]
            _gather(self._tree, Packet.empty(self._tree), x, order, some, need, held, found)

        thread_map(work, shares(len(starts) - 1, _PACKETS_A_TASK), in_place=rows is not None)
        return found

    def find_edges(self, forest: Forest) -> None:
        tree, sole = self._tree, np.empty(len(self._tree.nodes), np.int64)
        _sole_components(tree.nodes, forest.component, sole)

        def work(span: slice) -> None:
            some, rows = self._starts[span.start : span.stop + 1], np.empty(LEAF, np.int64)
            _find_edges(tree, Packet.empty(tree), self.x, some, forest, sole, rows)

        thread_map(work, shares(len(self._starts) - 1, _PACKETS_A_TASK))

    def _packets(self, rows: Floats) -> tuple[Ints, Ints]:
        """The rows in the order of their leaves, and where each packet starts."""
        homes = np.empty(len(rows), np.int64)
        _find_homes(self._tree, frozen(rows), homes)
        order = homes.argsort()
        is_first = np.diff(homes[order], prepend=-1) > 0
        is_first[::LEAF] = True
        return order, np.append(np.flatnonzero(is_first), len(rows))


@jit_tight
def _find_homes(tree: KDTree, x: Floats, homes: Ints) -> None:
    for i in range(len(x)):
        node = 0
        while tree.nodes[node, LEFT]:
            node = tree.nodes[node, LEFT] + (x[i, tree.nodes[node, AXIS]] > tree.cuts[node])
        homes[i] = tree.nodes[node, START]


@jit_tight
def _gather(
    tree: KDTree,
    packet: Packet,
    x: Floats,
    order: Ints,
    starts: Ints,
    need: Need,
    held: Candidates,
    found: Neighbourhoods,
) -> None:
    limits, squared = packet.limits, packet.squared
    for at in range(len(starts) - 1):
        rows = order[starts[at] : starts[at + 1]]
        top = start_walk(packet, x, rows)
        while top:
            leaf, reaching, top = next_leaf(tree, packet, len(rows), top, starts, NONE)
            while reaching:
                r, reaching = lowest_bit(reaching), reaching & (reaching - 1)
                hits = leaf_hits(tree, leaf, x[rows[r]], limits[r], squared)
                while hits:
                    k, hits = lowest_bit(hits), hits & (hits - 1)
                    add(held, r, squared[k], tree.nodes[leaf, START] + k)
                limits[r] = tighten(held, r, need, limits[r])
        settle(held, rows, need, found)


@jit_tight
def _sole_components(nodes: Ints, component: Ints, sole: Ints) -> None:
    """For each node, the component that holds all of its points, or NONE."""
    for node in range(len(nodes) - 1, -1, -1):
        left, start = nodes[node, LEFT], nodes[node, START]
        if left:
            sole[node] = sole[left] if sole[left] == sole[left + 1] else NONE
        else:
            differences = 0
            for other in component[start : nodes[node, END]]:
                differences |= other ^ component[start]
            sole[node] = NONE if differences else component[start]


@jit_tight
def _find_edges(
    tree: KDTree, packet: Packet, x: Floats, starts: Ints, forest: Forest, sole: Ints, rows: Ints
) -> None:
    limits, squared, component = packet.limits, packet.squared, forest.component
    for at in range(len(starts) - 1):
        size = 0
        for i in range(starts[at], starts[at + 1]):
            rows[size] = i
            size += must_search(forest, i)
        if not size:
            continue
        shared, top = component[rows[0]], start_walk(packet, x, rows[:size])
        for r in range(size):
            limits[r] = narrowed(forest, rows[r], limits[r])
            shared = shared if component[rows[r]] == shared else NONE
        while top:
            leaf, reaching, top = next_leaf(tree, packet, size, top, sole, shared)
            while reaching:
                r, reaching = lowest_bit(reaching), reaching & (reaching - 1)
                i = rows[r]
                own, limit = component[i], narrowed(forest, i, limits[r])
                if sole[leaf] != own and limit >= forest.floors[i]:
                    hits = leaf_hits(tree, leaf, x[i], limit, squared)
                    while hits:
                        k, hits = lowest_bit(hits), hits & (hits - 1)
                        j = tree.nodes[leaf, START] + k
                        if component[j] != own:
                            limit = offer_edge(forest, i, j, squared[k], limit)
                limits[r] = limit
        for r in range(size):
            forest.floors[rows[r]] = max(forest.floors[rows[r]], limits[r])
