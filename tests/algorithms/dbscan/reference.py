"""What DBSCAN must give, from scikit-learn and a full matrix of distances."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN


def nearest_core_labels(distances, core_labels, eps):
    """From distances (n, cores): the label of the nearest core row within eps."""
    if not len(core_labels):
        return np.full(len(distances), -1)
    return np.where(distances.min(axis=1) <= eps, core_labels[distances.argmin(axis=1)], -1)


def assert_is_dbscan(x, labels, is_core, eps, min_pts, weights=None, distances=None):
    distances = cdist(x, x) if distances is None else distances
    expected = DBSCAN(eps=eps, min_samples=min_pts, metric="precomputed")
    expected.fit(distances, sample_weight=weights)
    cores = expected.core_sample_indices_
    assert np.flatnonzero(is_core).tolist() == cores.tolist()
    assert ((labels == -1) == (expected.labels_ == -1)).all()
    pairs = set(zip(labels[cores], expected.labels_[cores], strict=True))
    assert len(pairs) == len(set(labels[cores])) == expected.labels_.max() + 1
    for row in np.flatnonzero((labels >= 0) & ~is_core):
        to_cores = distances[row, cores]
        assert labels[row] in labels[cores[to_cores <= to_cores.min() * (1 + 1e-12)]]
    assert (np.diff(np.bincount(labels[labels >= 0])) <= 0).all()
