"""Hashes of a row's content: the source of randomness that partitioning cannot change."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from clustering_spark.core.jit import jit
from clustering_spark.core.rows import Features, Floats, frozen, is_sparse

Hashes: TypeAlias = NDArray[np.uint64]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SKETCH_ROWS = 4
_SKETCH_WIDTH = 1 << 15


def row_hashes(x: Features) -> Hashes:
    """One hash a row, the same whether the row is stored dense or sparse."""
    if is_sparse(x):
        return _hash_sparse(frozen(x.data).view(np.uint64), x.indices, x.indptr)
    return _hash_dense(frozen(x).view(np.uint64))


def uniform(hashes: Hashes, seed: int) -> Floats:
    """A number in (0, 1) for each hash; another seed gives independent numbers."""
    return _uniform(hashes, np.uint64(seed % 2**64))


def checksum(values: Features) -> int:
    """The sum of the values' bits: cheap, and free of their order."""
    flat = frozen(values.data if is_sparse(values) else values)
    return int(flat.view(np.uint64).sum(dtype=np.uint64))


@dataclass
class WeightSketch:
    """A count-min sketch, which tells how much weight a much-repeated row has in all."""

    buckets: Floats

    @classmethod
    def empty(cls) -> "WeightSketch":
        return cls(np.zeros((_SKETCH_ROWS, _SKETCH_WIDTH)))

    def add(self, hashes: Hashes, w: Floats) -> None:
        _add_to_buckets(self.buckets, hashes, frozen(w))

    def merge(self, other: "WeightSketch") -> "WeightSketch":
        return WeightSketch(self.buckets + other.buckets)

    def heavy_weights(self, hashes: Hashes) -> Floats:
        """About the total weight of each heavy row, and less than zero for the others."""
        return _least_bucket(self.buckets, hashes) - 2 * self.buckets[0].mean()

    def light_weight(self) -> float:
        """The weight of all rows but the heavy ones, which fill only a few buckets."""
        return float(np.median(self.buckets[0])) * _SKETCH_WIDTH


@jit
def _mix(z: Any) -> Any:
    """The SplitMix64 finaliser."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@jit
def _hash_value(bits: Any, feature: int) -> Any:
    # Zero, of either sign, adds nothing, as sparse rows leave it out.
    mixed = _mix(bits ^ (np.uint64(feature + 1) * _GOLDEN))
    return mixed if bits << np.uint64(1) else np.uint64(0)


@jit
def _hash_dense(bits: Hashes) -> Hashes:
    hashes = np.empty(len(bits), np.uint64)
    for i in range(len(bits)):
        total = np.uint64(0)
        for j in range(bits.shape[1]):
            total += _hash_value(bits[i, j], j)
        hashes[i] = total
    return hashes


@jit
def _hash_sparse(bits: Hashes, features: Any, starts: Any) -> Hashes:
    hashes = np.zeros(len(starts) - 1, np.uint64)
    for i in range(len(hashes)):
        for at in range(starts[i], starts[i + 1]):
            hashes[i] += _hash_value(bits[at], features[at])
    return hashes


@jit
def _uniform(hashes: Hashes, seed: Any) -> Floats:
    salt = _mix(seed + _GOLDEN)
    out = np.empty(len(hashes))
    for i in range(len(hashes)):
        out[i] = (np.int64(_mix(hashes[i] ^ salt) >> np.uint64(12)) + 0.5) * 2.0**-52
    return out


@jit
def _bucket(hashed: Any, row: int) -> Any:
    return (hashed >> np.uint64(16 * row)) & np.uint64(_SKETCH_WIDTH - 1)


@jit
def _add_to_buckets(buckets: Floats, hashes: Hashes, w: Floats) -> None:
    for row in range(_SKETCH_ROWS):
        for i in range(len(hashes)):
            buckets[row, _bucket(hashes[i], row)] += w[i]


@jit
def _least_bucket(buckets: Floats, hashes: Hashes) -> Floats:
    least = np.empty(len(hashes))
    for row in range(_SKETCH_ROWS):
        for i in range(len(hashes)):
            found = buckets[row, _bucket(hashes[i], row)]
            least[i] = found if row == 0 else min(least[i], found)
    return least
