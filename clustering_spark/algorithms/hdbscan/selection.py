"""Which branches of the condensed tree are the clusters."""

import numpy as np

from clustering_spark.algorithms.hdbscan.hierarchy import (
    Branches,
    Condensed,
    Hierarchy,
    condense,
    lifetimes,
)
from clustering_spark.core.jit import jit_tight
from clustering_spark.core.rows import NOISE, Floats, Ints, Mask


def select_clusters(
    hierarchy: Hierarchy, min_size: float, selection: str
) -> tuple[Condensed, Ints]:
    """The condensed tree, and what `select` makes of it."""
    condensed = condense(hierarchy, min_size)
    stability = lifetimes(hierarchy, condensed, np.array([float(min_size)]))[0][0]
    return condensed, select(condensed.branches, stability, min_size, selection)


def select(branches: Branches, stability: Floats, min_size: float, selection: str) -> Ints:
    """For each branch, the selected branch that holds it, or -1. The root is never selected.

    `min_size` may be above the size at which the tree was condensed. A branch whose sibling is
    smaller than that is then more of its parent.
    """
    count = len(stability)
    is_chosen, tops = np.zeros(count, bool), np.full(count, NOISE, np.int32)
    is_large, below = branches.solid >= min_size, np.full(count, -1.0)
    _choose(branches.parent, is_large, stability.copy(), below, selection == "leaf", is_chosen)
    _hand_down(branches.parent, is_chosen, tops)
    return tops


def selected(tops: Ints) -> Ints:
    return np.flatnonzero(tops == np.arange(len(tops)))


@jit_tight
def _choose(
    parent: Ints, is_large: Mask, own: Floats, below: Floats, leaves_only: bool, is_chosen: Mask
) -> None:
    """`below` becomes the stability of the best clusters under a branch, and stays -1 at a leaf."""
    for first in range(len(parent) - 2, 0, -2):
        above = parent[first]
        if is_large[first] and is_large[first + 1]:
            below[above] = 0.0
            for branch in range(first, first + 2):
                is_chosen[branch] = below[branch] < 0 or (
                    not leaves_only and own[branch] >= below[branch]
                )
                below[above] += own[branch] if is_chosen[branch] else below[branch]
        elif is_large[first] or is_large[first + 1]:
            branch = first if is_large[first] else first + 1
            own[above] += own[branch]
            below[above] = below[branch]


@jit_tight
def _hand_down(parent: Ints, is_chosen: Mask, tops: Ints) -> None:
    for branch in range(1, len(parent)):
        tops[branch] = tops[parent[branch]]
        if tops[branch] == NOISE and is_chosen[branch]:
            tops[branch] = branch
