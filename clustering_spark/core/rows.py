"""Rows as arrays: the types that every kernel takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
# (n, d): a C-ordered float64 array, or a SciPy CSR array, which has no type stubs.
Features: TypeAlias = Any

# The cluster id of a row that is in none.
NOISE = -1


class Block(NamedTuple):
    """Rows `x` (n, d) with their weights `w` (n)."""

    x: Features
    w: Floats

    def take(self, index: Ints | Mask | slice) -> "Block":
        return Block(self.x[index], self.w[index])


def is_sparse(x: Features) -> bool:
    return not isinstance(x, np.ndarray)


def dense(x: Features) -> Floats:
    return x.toarray() if is_sparse(x) else x


def frozen(x: Floats) -> Floats:
    """A read-only, C-ordered view.

    Arrow's buffers are read-only, and numba compiles a kernel anew for writable arrays.
    """
    view = np.ascontiguousarray(x, dtype=np.float64).view()
    view.flags.writeable = False
    return view


def stack(parts: Sequence[Features]) -> Features:
    """Rows on top of each other; sparse if any part is."""
    if any(is_sparse(part) for part in parts):
        return sparse.csr_array(sparse.vstack([sparse.csr_array(p) for p in parts], format="csr"))
    return np.concatenate(parts)


def row_bytes(x: Features) -> float:
    """The mean size of a row in memory."""
    return max(12.0, 12 * x.nnz / max(1, x.shape[0])) if is_sparse(x) else 8.0 * x.shape[1]


def middle(x: Floats, rows: int = 256) -> Floats:
    """The median of about so many rows. It ignores outliers, and keeps integers whole."""
    some = np.sort(x[:: 1 + len(x) // rows], axis=0)
    return some[len(some) // 2].copy()


def squared_norms(x: Features) -> Floats:
    if is_sparse(x):
        return np.asarray(x.multiply(x).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", x, x)


def scale_rows(x: Features, factors: Floats) -> Features:
    if is_sparse(x):
        data = x.data * np.repeat(factors, np.diff(x.indptr))
        return sparse.csr_array((data, x.indices, x.indptr), shape=x.shape)
    return x * factors[:, None]


def scale_columns(x: Features, factors: Floats) -> Features:
    if is_sparse(x):
        return sparse.csr_array((x.data * factors[x.indices], x.indices, x.indptr), shape=x.shape)
    return x * factors
