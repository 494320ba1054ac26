import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from clustering_spark.core.pairs import Pairs


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_distances_are_precise_between_close_rows_far_from_zero(store):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(300, 6)) * (rng.random((300, 6)) < 0.5)
    a[:120, 0] += 1e9
    b = np.vstack([a[::3], a[::2] + 1e-6 * (a[::2] != 0)])
    pairs = Pairs(store(a), store(b))
    found = np.vstack([pairs.distances(band) for band in pairs.bands()])
    np.testing.assert_allclose(found, cdist(a, b), rtol=1e-10)
