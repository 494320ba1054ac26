"""Rows that carry one code for each category, in place of its one-hot features.

They are several times smaller to make, to send and to cache. A block is expanded when it is read.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clustering_spark.core.jit import jit
from clustering_spark.core.rows import Floats, Ints, frozen

METADATA_KEY = "clustering_spark"


@dataclass(frozen=True)
class Packing:
    """A packed row is its numbers, then the codes.

    A category of n values has the codes 0 to n - 1, then n for any other value and n + 1 for a gap.
    """

    heights: tuple[float, ...]  # For each category, the feature of the value that a row has.
    gaps: tuple[tuple[float, ...], ...]  # And its features where a row has none.
    trailing: int = 0  # Values after the codes.

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> "Packing | None":
        """That of a column with this metadata, if it is packed."""
        if not (text := metadata.get(METADATA_KEY, {}).get("packing")):
            return None
        heights, gaps = json.loads(text)
        return cls(tuple(heights), tuple(map(tuple, gaps)))

    def as_text(self) -> str:
        return json.dumps([self.heights, self.gaps])

    @cached_property
    def tables(self) -> list[Floats]:
        """For each category, the features (n + 2, n) of each code."""
        pairs = zip(self.heights, self.gaps, strict=True)
        return [np.vstack([height * np.eye(len(gap) + 1, len(gap)), gap]) for height, gap in pairs]

    @cached_property
    def growth(self) -> int:
        """How many values a row gains."""
        return sum(map(len, self.gaps)) - len(self.gaps)

    def expand(self, x: Floats) -> Floats:
        """Packed rows as features. A code that is NaN is a gap."""
        if not self.gaps:
            return x
        out = np.zeros((len(x), x.shape[1] + self.growth))
        _expand(frozen(x), x.shape[1] - self.trailing - len(self.gaps), *self._arrays, out)
        return out

    @cached_property
    def _arrays(self) -> tuple[Ints, Floats, Floats]:
        sizes = np.array(list(map(len, self.gaps)))
        return sizes, np.array(self.heights), np.concatenate(self.gaps)


@jit
def _expand(x: Floats, first: int, sizes: Ints, heights: Floats, gaps: Floats, out: Floats) -> None:
    for i in range(len(x)):
        for j in range(first):
            out[i, j] = x[i, j]
        start = first
        for c in range(len(sizes)):
            code = x[i, first + c]
            if 0 <= code < sizes[c]:
                out[i, start + int(code)] = heights[c]
            elif code != sizes[c]:
                for j in range(start, start + sizes[c]):
                    out[i, j] = gaps[j - first]
            start += sizes[c]
        for j in range(first + len(sizes), x.shape[1]):
            out[i, j - first - len(sizes) + start] = x[i, j]
