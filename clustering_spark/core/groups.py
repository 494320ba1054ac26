"""Weighted sums and means of rows by label. Sparse rows give sparse results."""

import numpy as np
from scipy import sparse

from clustering_spark.core.rows import Features, Floats, Ints, is_sparse


def total_by_label(values: Floats, labels: Ints, k: int) -> Floats:
    return np.bincount(labels, values, k).astype(np.float64, copy=False)


def sum_by_label(x: Features, w: Floats, labels: Ints, k: int) -> Features:
    return sparse.csr_array((w, (labels, np.arange(len(w)))), shape=(k, len(w))) @ x


def mean_by_label(x: Features, w: Floats, labels: Ints, k: int) -> Features:
    """Every label from 0 to k - 1 must have a row."""
    shares = w / np.bincount(labels, w, k)[labels]
    if is_sparse(x):
        return sum_by_label(x, shares, labels, k)
    # About one of its rows, so that equal rows are exactly their own mean.
    anchors = x[np.unique(labels, return_index=True)[1]]
    return anchors + sum_by_label(x - anchors[labels], shares, labels, k)
