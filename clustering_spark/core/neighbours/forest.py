"""The state of Borůvka's algorithm, in which each component looks for its lightest edge out.

An edge's height is the largest of its length and its two core distances; all are squared here.
Threads share the components' bounds without a lock. A lost update only costs work: no search that
could equal a component's lightest edge is ever cut short, so the edges chosen do not depend on it.
"""

from typing import NamedTuple

import numpy as np

from clustering_spark.core.jit import jit_inline, jit_tight
from clustering_spark.core.neighbours.best import squared_distance
from clustering_spark.core.neighbours.candidates import Neighbourhoods
from clustering_spark.core.rows import Floats, Ints

NONE = -1
# In place of a partner: the point cannot have its component's lightest edge in this round.
_OUTDONE = -2


class Forest(NamedTuple):
    core: Floats  # (n)
    component: Ints  # (n) Numbered from 0.
    floors: Floats  # (n) No edge from the point out of its component is lower.
    partners: Ints  # (n) The far end of an edge that is that low, or below 0 if none is known.
    bounds: Floats  # (c) Each component has an edge out that is this low. Below 0 if it rests.


@jit_tight
def consult_lists(forest: Forest, near: Neighbourhoods, x: Floats, start: int, end: int) -> None:
    """Learn what can be learnt without a search: from the last round, and from the neighbours."""
    core, component, floors, partners, bounds = forest
    for i in range(start, end):
        own = component[i]
        if partners[i] >= 0 and component[partners[i]] != own:
            _lower_bound(forest, i, floors[i])
            continue
        partners[i] = _OUTDONE if floors[i] > bounds[own] else NONE
        if partners[i] == _OUTDONE or near.which[i, 0] == NONE:
            continue
        lowest, partner, length = np.inf, NONE, np.inf
        for k in range(near.which.shape[1]):
            j = near.which[i, k]
            if component[j] != own and core[j] <= lowest:
                squared = squared_distance(x[i], x[j])
                height = max(squared, core[i], core[j])
                # Many edges tie at a core distance. The shortest is the natural one to keep.
                if height < lowest or (height == lowest and (squared, j) < (length, partner)):
                    lowest, partner, length = height, j, squared
        unlisted = max(near.radius[i], core[i])
        if lowest <= unlisted:
            floors[i], partners[i] = lowest, partner
        else:
            floors[i] = max(floors[i], unlisted)
        if partner == NONE:
            near.which[i, 0] = NONE  # The list is of no more use.
        _lower_bound(forest, i, lowest)


@jit_inline
def _lower_bound(forest: Forest, i: int, height: float) -> None:
    if height < forest.bounds[forest.component[i]]:
        forest.bounds[forest.component[i]] = height


@jit_inline
def must_search(forest: Forest, i: int) -> bool:
    return bool(
        forest.partners[i] == NONE and forest.floors[i] <= forest.bounds[forest.component[i]]
    )


@jit_inline
def narrowed(forest: Forest, i: int, limit: float) -> float:
    """The limit of point i's search, given what its whole component has found since."""
    bound = forest.bounds[forest.component[i]]
    if bound < limit:
        forest.partners[i] = NONE
    return min(bound, limit)


@jit_inline
def offer_edge(forest: Forest, i: int, j: int, squared: float, limit: float) -> float:
    """Keep an edge out of i's component if it is the lowest so far. Returns the new limit."""
    height, partner = max(squared, forest.core[i], forest.core[j]), forest.partners[i]
    if height > limit or (height == limit and NONE < partner < j):
        return limit
    forest.partners[i] = j
    _lower_bound(forest, i, height)
    return height
