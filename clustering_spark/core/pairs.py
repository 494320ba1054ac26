"""All distances between two sets of rows, a band at a time, as fast as a matrix product.

|a|² + |b|² - 2a·b cancels for rows that are close compared with their distance from the origin.
Those pairs are measured again by subtraction, so every distance is good to about 1e-11.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from clustering_spark.core.jit import jit_tight
from clustering_spark.core.rows import (
    Features,
    Floats,
    Ints,
    frozen,
    is_sparse,
    middle,
    squared_norms,
)

_CANCELLING = 1e-4
_BAND_CELLS = 2**19
_CHUNK = 64


class _Packed(NamedTuple):
    """Dense or sparse rows for a kernel. Dense rows have no `columns`."""

    values: Floats
    starts: Ints
    columns: Ints
    norms: Floats


class Pairs:
    """Distances from the rows `a` to the rows `b`. Both are dense, or both sparse."""

    def __init__(self, a: Features, b: Features) -> None:
        origin = None if is_sparse(b) else middle(b)
        self._b, self._packed_b = _prepare(b, origin)
        self._a, self._packed_a = (self._b, self._packed_b) if a is b else _prepare(a, origin)
        self._columns = sparse.csr_array(b.T) if is_sparse(b) else None

    def bands(self, group: int = 1) -> list[slice]:
        """Slices of `a`, counted in groups of rows, whose distances fit in the cache."""
        size, width = self._a.shape[0] // group, self._a.shape[1]
        # A product of wide rows is only fast if it is tall too.
        rows = max(_BAND_CELLS // max(1, self._b.shape[0]), min(128, 8 + width))
        height = max(1, rows // group)
        return [slice(start, min(start + height, size)) for start in range(0, size, height)]

    def distances(self, band: slice, stop: int | None = None) -> Floats:
        """The Euclidean distances from a[band] to b[:stop]."""
        if self._columns is None:
            a, b = self._a[band], self._b[:stop]
            # Always ask for the same size: the allocator then reuses pages that are mapped.
            products = np.empty(len(a) * len(self._b))[: len(a) * len(b)].reshape(len(a), len(b))
            np.matmul(a, b.T, out=products)
        else:
            products = np.ascontiguousarray((self._a[band] @ self._columns).toarray()[:, :stop])
        _finish(products, band.start, self._packed_a, self._packed_b)
        return products


def _prepare(x: Features, origin: Floats | None) -> tuple[Features, _Packed]:
    if origin is None:
        x = x.sorted_indices()
        starts, columns = x.indptr.astype(np.int64), x.indices.astype(np.int64)
        return x, _Packed(frozen(x.data), starts, columns, squared_norms(x))
    centred = x - origin
    starts = np.arange(len(x) + 1) * x.shape[1]
    return centred, _Packed(frozen(x.ravel()), starts, starts[:0], squared_norms(centred))


@jit_tight
def _finish(products: Floats, first: int, a: _Packed, b: _Packed) -> None:
    """Turn products into distances, in place."""
    for i in range(len(products)):
        norm = a.norms[first + i]
        # If |a - b|² is small beside |a|², then |b|² is about |a|²: one limit serves the row.
        limit = np.sqrt(2 * _CANCELLING * norm)
        for start in range(0, products.shape[1], _CHUNK):
            row, norms = products[i, start : start + _CHUNK], b.norms[start : start + _CHUNK]
            close = 0
            for j in range(len(row)):
                row[j] = np.sqrt(abs(norm + norms[j] - 2 * row[j]))
                close += row[j] < limit
            if close:
                for j in range(len(row)):
                    if row[j] < limit:
                        row[j] = _subtract(a, first + i, b, start + j)


@jit_tight
def _subtract(a: _Packed, i: int, b: _Packed, j: int) -> float:
    p, p_stop, q, q_stop = a.starts[i], a.starts[i + 1], b.starts[j], b.starts[j + 1]
    total = 0.0
    if len(a.columns) == 0 and len(b.columns) == 0:
        for column in range(p_stop - p):
            total += (a.values[p + column] - b.values[q + column]) ** 2
        return np.sqrt(total)
    while p < p_stop or q < q_stop:
        in_a = q == q_stop or (p < p_stop and a.columns[p] <= b.columns[q])
        in_b = p == p_stop or (q < q_stop and b.columns[q] <= a.columns[p])
        total += ((a.values[p] if in_a else 0.0) - (b.values[q] if in_b else 0.0)) ** 2
        p += in_a
        q += in_b
    return np.sqrt(total)
