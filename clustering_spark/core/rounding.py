"""The steps in which columns were recorded, as a sample shows them.

A count, a rating or a flag has gaps between its values, and an amount may pile up at zero. Neither
makes groups: a value stands for all that would have been rounded to it.
"""

import numpy as np
from scipy import sparse

from clustering_spark.core.rows import Features, Floats, is_sparse

# So many rows of a sample are enough to see the ties that matter.
ROWS_TO_JUDGE = 2048


def smallest_steps(x: Features) -> Floats:
    """(d): the least distance between two values of each column that repeats a value, else 0."""
    if is_sparse(x):
        return np.zeros(x.shape[1])
    gaps = np.diff(np.sort(x[:ROWS_TO_JUDGE], axis=0), axis=0)
    steps = np.where(gaps > 0, gaps, np.inf).min(axis=0, initial=np.inf)
    # A sample's rows are distinct, so a lone column shows no repeats.
    repeats = (gaps == 0).any(axis=0) | (x.shape[1] == 1)
    return np.where(repeats & np.isfinite(steps), steps, 0.0)


def local_steps(x: Features) -> Features:
    """(n, d): for each value, how far one must go to pass half as many other rows as share it.

    For a count that is its step, also on a log scale. For a pile it is the way to the other rows,
    and for a value that is measured finely it is next to nothing. Every value of a sparse row is
    a step from zero, unless its column is mostly filled.
    """
    n = x.shape[0]
    if is_sparse(x):
        seldom = 2 * np.bincount(x.indices, minlength=x.shape[1]) <= n
        return sparse.csr_array((np.abs(x.data) * seldom[x.indices], x.indices, x.indptr), x.shape)
    steps = np.empty(x.shape)
    for j, column in enumerate(x.T):
        values, which, shared = np.unique(column, return_inverse=True, return_counts=True)
        ranked = np.concatenate([[-np.inf], np.repeat(values, shared), [np.inf]])
        last = np.cumsum(shared)
        passed = (np.minimum(shared, n - shared) + 1) // 2
        below = ranked[np.maximum(last - shared + 1 - passed, 0)]
        above = ranked[np.minimum(last + passed, n + 1)]
        steps[:, j] = np.minimum(values - below, above - values)[which]
        if x.shape[1] > 1:
            steps[shared[which] == 1, j] = 0
    return steps
