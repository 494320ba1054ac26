"""Disjoint sets in one array: each member points at a smaller one, and a root at itself."""

import numpy as np

from clustering_spark.core.jit import jit_inline, jit_tight
from clustering_spark.core.rows import Ints


def roots(parent: Ints, members: Ints) -> Ints:
    found = np.empty(len(members), np.int64)
    _find_all(parent, members, found)
    return found


def unite_all(parent: Ints, pairs: Ints) -> None:
    _unite_all(parent, np.ascontiguousarray(pairs, np.int64))


def components(size: int, pairs: Ints) -> Ints:
    """Each member's set, numbered from 0 by least member, once all `pairs` (m, 2) are united."""
    parent = np.arange(size)
    unite_all(parent, pairs)
    return np.unique(roots(parent, np.arange(size)), return_inverse=True)[1]


@jit_inline
def find(parent: Ints, member: int) -> int:
    """The root of a member's set, halving the path on the way."""
    while parent[member] != member:
        parent[member] = parent[parent[member]]
        member = parent[member]
    return member


@jit_inline
def unite(parent: Ints, a: int, b: int) -> None:
    a, b = find(parent, a), find(parent, b)
    parent[max(a, b)] = min(a, b)


@jit_tight
def _find_all(parent: Ints, members: Ints, found: Ints) -> None:
    for i in range(len(members)):
        found[i] = find(parent, members[i])


@jit_tight
def _unite_all(parent: Ints, pairs: Ints) -> None:
    for i in range(len(pairs)):
        unite(parent, pairs[i, 0], pairs[i, 1])
