import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from clustering_spark.core.nearest import Centers


def check(x, centers):
    exact = cdist(x, centers, "sqeuclidean")
    labels, squared = Centers(centers).nearest(x)
    np.testing.assert_array_equal(labels, exact.argmin(axis=1))
    np.testing.assert_allclose(squared, exact.min(axis=1), rtol=1e-12)


@given(
    dim=st.integers(1, 70),
    k=st.integers(1, 300),
    offset=st.sampled_from([0, 1e4, 1e9]),
    unit=st.sampled_from([1e-100, 1e-30, 1, 1e30, 1e100]),
)
def test_equals_double_precision_at_any_place_and_scale(dim, k, offset, unit):
    rng = np.random.default_rng(dim * k)
    check(*((rng.normal(size=(rows, dim)) + offset) * unit for rows in (300, k)))


def test_rows_a_hair_from_the_boundary_go_to_the_right_side():
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(2, 20))
    along = 0.5 + rng.choice([-1, 1], 500) * 10.0 ** rng.uniform(-12, -5, 500)
    check(centers[0] + along[:, None] * (centers[1] - centers[0]), centers)


@pytest.mark.parametrize("far", [1e6, 1e19, 1e25, 1e100])
def test_a_distant_centre_and_its_rows_disturb_nothing(far):
    rng = np.random.default_rng(0)
    x, centers = rng.normal(size=(400, 3)), rng.normal(size=(9, 3))
    centers[0] *= far
    x[:5] = centers[0] * rng.uniform(0.9, 1.1, (5, 1))
    check(x, centers)


def test_ties_go_to_the_lowest_id():
    centers = np.array([[2.0, 0], [0, 2], [0, 0], [2, 2]])
    x = np.array([[1.0, 1], [0, 1], [1, 2]])
    assert Centers(centers).nearest(x)[0].tolist() == [0, 1, 1]


def test_sparse_rows_get_the_same_answer():
    x = sparse.csr_array(sparse.random(200, 300, 0.05, random_state=0))
    centers = np.random.default_rng(0).random((7, 300)) / 10
    exact = cdist(x.toarray(), centers, "sqeuclidean")
    found = Centers(centers).search(x)
    np.testing.assert_array_equal(found.labels, exact.argmin(axis=1))
    two_best = np.sort(exact)[:, :2]
    np.testing.assert_allclose(found.squared, two_best[:, 0])
    np.testing.assert_allclose(found.margin, np.diff(two_best).ravel())
