"""How often each number occurs in a column: a histogram that no order of the rows can change."""

from dataclasses import dataclass

import numpy as np

from clustering_spark.core.rows import Floats

_BINS = 4096


@dataclass(frozen=True)
class ValueCounts:
    """Sorted bins of the numbers that share their leading bits.

    Each distinct number has a bin while there are at most `exact_up_to`. Beyond that, as few
    trailing bits are ignored as will leave 4,096 bins. Such bins suit any unit, offset or tail, and
    a far value keeps a bin to itself.
    """

    least: Floats
    greatest: Floats
    counts: Floats
    exact_up_to: int
    ignored_bits: int = 0

    @classmethod
    def of(cls, values: Floats, weights: Floats | None, exact_up_to: int = 0) -> "ValueCounts":
        """Of finite values, each of which counts once or by its weight."""
        if weights is None:
            values, weights = np.sort(values), np.ones(len(values))
        else:
            order = np.argsort(values)
            values, weights = values[order], weights[order]
        values = values + 0.0  # Minus zero has other bits than zero.
        return cls(values, values, weights, max(exact_up_to, _BINS))._binned()

    def merge(self, other: "ValueCounts") -> "ValueCounts":
        least = np.concatenate([self.least, other.least])
        order = np.argsort(least, kind="stable")
        greatest = np.concatenate([self.greatest, other.greatest])[order]
        counts = np.concatenate([self.counts, other.counts])[order]
        ignored = max(self.ignored_bits, other.ignored_bits)
        return ValueCounts(least[order], greatest, counts, self.exact_up_to, ignored)._binned()

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def values(self) -> Floats:
        """The middle of each bin."""
        return self.least + (self.greatest - self.least) / 2

    def _binned(self) -> "ValueCounts":
        if not len(self):
            return self
        bits = self.least.view(np.uint64)
        # Neighbours share a bin once every bit in which they differ is ignored.
        differing, ignored = bits[1:] ^ bits[:-1], self.ignored_bits
        room = _BINS if ignored else self.exact_up_to
        if np.count_nonzero(differing >> np.uint64(ignored)) >= room:
            ignored = int(np.partition(differing, -_BINS)[-_BINS]).bit_length()
        starts = np.append(0, np.flatnonzero(differing >> np.uint64(ignored)) + 1)
        greatest = np.maximum.reduceat(self.greatest, starts)
        counts = np.add.reduceat(self.counts, starts)
        return ValueCounts(self.least[starts], greatest, counts, self.exact_up_to, ignored)
