"""A mergeable sample of distinct rows (priority sampling: Duffield, Lund and Thorup, 2007)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clustering_spark.core.hashing import Hashes
from clustering_spark.core.rows import Block, Features, Floats, stack


@dataclass(frozen=True)
class Sample:
    """Distinct rows in an order that is random, but depends on their content alone."""

    x: Features
    w: Floats  # The weight of all rows that each stands for.
    rows: Floats  # Likewise their number.
    chance: Floats  # The probability with which each was drawn.
    is_complete: bool  # Whether these are all the distinct rows, so that `w` and `rows` are exact.

    @property
    def block(self) -> Block:
        return Block(self.x, self.w)

    def __len__(self) -> int:
        return len(self.w)

    def effective_size(self) -> float:
        """How many plain rows hold as much evidence: the n for a criterion such as BIC."""
        drawn = self.chance < 1 if (self.chance < 1).any() else slice(None)
        w, copies = self.w[drawn], (self.rows * self.chance)[drawn]
        return float(self.w.sum() * w.sum() / (w**2 / copies).sum())


def half_even(sizes: Floats) -> Floats:
    """A row's chance by group, such that half of a sample goes by size, and half in equal parts."""
    return 1 + sizes[sizes > 0].mean() / np.where(sizes > 0, sizes, 1)


class _Entries(NamedTuple):
    x: Features
    w: Floats
    rows: Floats
    hashes: Hashes
    size: Floats
    draw: Floats


class Reservoir:
    """Keeps the distinct rows of highest priority, `size / draw`, each with its total weight.

    All rows are kept while there are at most `limit`; beyond that, `capacity` of them. Size and
    draw must depend on a row's content alone, so that its copies stand or fall together.
    Rows with a priority up to `threshold` are turned away from the start.
    """

    def __init__(self, capacity: int, limit: int = 0, threshold: float = 0.0) -> None:
        self._capacity = capacity
        self._limit = max(limit, capacity)
        self._parts: list[_Entries] = []
        self._threshold = threshold  # The highest priority that was turned away.

    def add(self, block: Block, hashes: Hashes, size: Floats, draw: Floats) -> None:
        self._offer(_Entries(*block, np.ones(len(hashes)), hashes, size, draw))

    def merge(self, other: "Reservoir") -> "Reservoir":
        self._threshold = max(self._threshold, other._threshold)
        for part in other._parts:
            self._offer(part)
        return self

    def compact(self) -> "Reservoir":
        """Collapse copies, and drop what does not fit."""
        if not self._parts:
            return self
        xs, *columns = zip(*self._parts, strict=True)
        w, rows, hashes, size, draw = map(np.concatenate, columns)
        _, first, copy_of = np.unique(hashes, return_index=True, return_inverse=True)
        priority = size[first] / draw[first]
        if len(first) > self._room():
            turned_away = np.partition(priority, -self._capacity - 1)[-self._capacity - 1]
            self._threshold = max(self._threshold, float(turned_away))
        keep = priority > self._threshold
        at = first[keep]
        w, rows = np.bincount(copy_of, w)[keep], np.bincount(copy_of, rows)[keep]
        self._parts = [_Entries(stack(xs)[at], w, rows, hashes[at], size[at], draw[at])]
        return self

    def sample(self) -> Sample:
        kept = self.compact()._parts[0]
        complete = self._threshold == 0
        chance = np.ones(len(kept.w)) if complete else np.minimum(1, kept.size / self._threshold)
        return Sample(kept.x, kept.w / chance, kept.rows / chance, chance, complete)

    def _offer(self, entries: _Entries) -> None:
        if sum(len(part.w) for part in self._parts) > 2 * self._room():
            self.compact()
        keep = np.flatnonzero(entries.size > self._threshold * entries.draw)
        self._parts.append(_Entries._make(column[keep] for column in entries))

    def _room(self) -> int:
        return self._capacity if self._threshold else self._limit
