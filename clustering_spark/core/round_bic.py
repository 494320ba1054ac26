"""The BIC of round clusters of one width, as in X-means (Pelleg and Moore, 2000).

It is the length of a description of the rows: their offsets from the centres, their cluster ids,
and the centres. Halving a round Gaussian costs more in ids than it saves in offsets.
"""

import math

import numpy as np
from scipy.special import entr

from clustering_spark.core.groups import mean_by_label
from clustering_spark.core.rows import Block, Floats, Ints, Mask, centred, dense, is_sparse

_ROWS_TO_COMPARE = 768
# Pricing ids by their entropy alone would reward tiny clusters cut from the overlap of large ones.
_EVEN_PRICE = 0.35


def round_bic(cost_left: float, weights: Floats, rows: float, dimensions: float) -> float:
    """In nats a row. `cost_left` is the sum of squares as a share of that of one cluster."""
    offsets = dimensions / 2 * math.log(cost_left + 1e-24)
    entropy = entr(weights / weights.sum()).sum()
    ids = (1 - _EVEN_PRICE) * entropy + _EVEN_PRICE * math.log(len(weights))
    centers = (len(weights) - 1) * (dimensions + 1) * math.log(rows) / (2 * rows)
    return float(offsets + ids + centers)


def effective_dimensions(rows: Block, labels: Ints, rng: np.random.Generator) -> float:
    """How many directions the offsets from the clusters' means really fill.

    Constant or correlated columns add none. Two random directions among d have a mean squared
    cosine of 1/d.
    """
    used, labels = np.unique(labels, return_inverse=True)
    x = centred(rows.x) if is_sparse(rows.x) else rows.x
    means = mean_by_label(x, rows.w, labels, len(used))
    some = rng.permutation(len(labels))[:_ROWS_TO_COMPARE]
    x, labels = x[some], labels[some]
    if is_sparse(x):
        means = dense(means)
        with_means = (x @ means.T)[:, labels]
        among_means = (means @ means.T)[np.ix_(labels, labels)]
        products = dense(x @ x.T) - with_means - with_means.T + among_means
    else:
        offsets = x - means[labels]
        products = offsets @ offsets.T
    products /= products.diagonal().max() or 1
    lengths = np.outer(products.diagonal(), products.diagonal())

    def among(pairs: Mask) -> float:
        return float(lengths[pairs].sum() / max(np.square(products[pairs]).sum(), 1e-12))

    others = ~np.eye(len(labels), dtype=np.bool_)
    # Where each cluster fills directions of its own, as groups of sparse rows do, counting all
    # of them would overpay every split.
    within = among(others & (labels == labels[:, None])) or np.inf
    return float(np.clip(min(among(others), 1.5 * within), 1, x.shape[1]))
