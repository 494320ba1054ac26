"""Sufficient statistics: values with an associative merge."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol, TypeVar, overload

import numpy as np

from clustering_spark.core.rows import Block, row_bytes
from clustering_spark.core.threads import thread_map
from clustering_spark.machine import core_count

M = TypeVar("M", bound="Mergeable")
P = TypeVar("P", bound="PerCluster")
Model = TypeVar("Model")

_ROWS_WORTH_A_THREAD = 2048
_BLOCK_BYTES = 2 << 20


class Mergeable(Protocol):
    def merge(self: M, other: M) -> M:
        """Both together. May reuse the memory of `self`."""
        ...


@overload
def merge_all(parts: Iterable[M]) -> M: ...
@overload
def merge_all(parts: Iterable[M | None]) -> M | None: ...
def merge_all(parts: Iterable[M | None]) -> M | None:
    """None stands for no rows, as do no parts."""
    merged = None
    for part in parts:
        if part is not None:
            merged = part if merged is None else merged.merge(part)
    return merged


class NamedSums(dict[str, Any]):
    """By name: numbers, arrays or sparse arrays, which merge by adding."""

    def merge(self, other: "NamedSums") -> "NamedSums":
        return NamedSums({name: self[name] + value for name, value in other.items()})


def map_in_threads(function: Callable[[Iterable[Block], Model], M], rows: Block, model: Model) -> M:
    """A pass over rows in memory: each thread stands in for a partition."""
    count = len(rows.w)
    threads = max(1, min(core_count(), count // _ROWS_WORTH_A_THREAD))
    step = max(256, int(_BLOCK_BYTES / row_bytes(rows.x)))

    def run(thread: int) -> M:
        start, stop = count * thread // threads, count * (thread + 1) // threads
        blocks = (rows.take(slice(at, min(at + step, stop))) for at in range(start, stop, step))
        return function(blocks, model)

    return merge_all(thread_map(run, range(threads)))


@dataclass
class PerCluster:
    """Statistics whose fields are all sums, in arrays with one entry a cluster along axis 0.

    Such statistics can be reduced a slice of clusters at a time.
    """

    def merge(self: P, other: P) -> P:
        for mine, theirs in zip(self._arrays(), other._arrays(), strict=True):
            mine += theirs
        return self

    def split(self: P, slices: int) -> list[P]:
        pieces = (np.array_split(array, slices) for array in self._arrays())
        return [type(self)(*arrays) for arrays in zip(*pieces, strict=True)]

    @classmethod
    def join(cls: type[P], slices: Sequence[P]) -> P:
        pieces = zip(*(piece._arrays() for piece in slices), strict=True)
        return cls(*(np.concatenate(arrays) for arrays in pieces))

    def _arrays(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]
