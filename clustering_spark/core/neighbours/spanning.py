"""The exact minimum spanning tree of mutual reachability, by Borůvka's algorithm.

The mutual reachability of two points is the largest of their distance and their core distances
(Campello, Moulavi and Sander 2013). Lists of nearest neighbours settle most edges; a point searches
the index only while it might have its component's lightest edge. Memory is linear in the points.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from clustering_spark.core.jit import jit_tight
from clustering_spark.core.neighbours.candidates import Need, Neighbourhoods
from clustering_spark.core.neighbours.finder import Finder, build_finder
from clustering_spark.core.neighbours.forest import NONE, Forest, consult_lists
from clustering_spark.core.rows import Floats, Ints
from clustering_spark.core.threads import shares, thread_map
from clustering_spark.core.union_find import find, unite

_POINTS_A_TASK = 16_384


class SpanningTree(NamedTuple):
    """Edges between rows a and b. Neither the order of the rows nor the threads change them."""

    a: Ints  # (n - 1)
    b: Ints  # (n - 1)
    heights: Floats  # (n - 1) Rising.
    core: Floats  # (n) The rows' core distances.


def spanning_tree(x: Floats, w: Floats, min_pts: float) -> SpanningTree:
    """The tree of distinct points x (n, d), whose weights count as repeats.

    A core distance is the least radius that holds a weight of `min_pts`, the point's own included.
    """
    finder = build_finder(x)
    return _span(finder, finder.gather(Need.of(w.take(finder.order), min_pts, finder.listed)))


def spanning_tree_given(x: Floats, core: Floats) -> SpanningTree:
    """The tree of distinct points x (n, d) that have these core distances."""
    finder = build_finder(x)
    near = finder.gather(Need.of(np.ones(len(x)), 1, finder.listed))
    return _span(finder, near._replace(core=np.square(core.take(finder.order), dtype=float)))


def _span(finder: Finder, near: Neighbourhoods) -> SpanningTree:
    n = len(near.core)
    component, partners = np.arange(n, dtype=np.int32), np.full(n, NONE, np.int32)
    floors, sizes = near.core.copy(), np.ones(n, np.int64)
    ends, heights = np.empty((n - 1, 2), np.int32), np.empty(n - 1)
    while (count := len(sizes)) > 1:
        forest = Forest(near.core, component, floors, partners, np.full(count, np.inf))
        # The others find their way to the largest, whose own search would be the longest.
        forest.bounds[sizes.argmax()] = -1
        thread_map(partial(_consult, forest, near, finder.x), shares(n, _POINTS_A_TASK))
        finder.find_edges(forest)
        scratch = np.full(count, NONE), np.arange(count)
        sizes = sizes[: _merge(forest, sizes, ends[n - count :], heights[n - count :], *scratch)]
        if len(sizes) == count:
            raise ValueError("The points and their core distances must be finite.")
    rising, core = heights.argsort(kind="stable"), np.empty(n)
    a, b = finder.order.take(ends.take(rising, axis=0).T)
    core[finder.order] = np.sqrt(near.core)
    return SpanningTree(a, b, np.sqrt(heights.take(rising)), core)


def _consult(forest: Forest, near: Neighbourhoods, x: Floats, span: slice) -> None:
    consult_lists(forest, near, x, span.start, span.stop)


@jit_tight
def _merge(
    forest: Forest, sizes: Ints, ends: Ints, heights: Floats, chosen: Ints, parent: Ints
) -> int:
    """Add each component's lightest edge, and number the components anew. Returns how many."""
    _, component, floors, partners, bounds = forest
    for i in range(len(component)):
        own = component[i]
        is_known = partners[i] >= 0 and floors[i] <= bounds[own]
        if is_known and (chosen[own] == NONE or floors[i] < floors[chosen[own]]):
            chosen[own] = i
    added = 0
    for own, i in enumerate(chosen):
        # Edges that would close a cycle are all equally high, so any one may go.
        if i != NONE and find(parent, own) != find(parent, component[partners[i]]):
            unite(parent, own, component[partners[i]])
            ends[added, 0], ends[added, 1], heights[added] = i, partners[i], floors[i]
            added += 1
    numbers, count = chosen, 0
    for own in range(len(parent)):
        if parent[own] == own:
            numbers[own], sizes[count], count = count, sizes[own], count + 1
        else:
            numbers[own] = numbers[parent[own]]
            sizes[numbers[own]] += sizes[own]
    for i in range(len(component)):
        component[i] = numbers[component[i]]
    return count
