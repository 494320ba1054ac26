import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from clustering_spark.core.moments import Moments
from clustering_spark.core.rows import Block
from clustering_spark.core.spread import exact_moments, quantiles


def moments(x, w, pieces, form=np.asarray):
    blocks = [Block(form(x[rows]), w[rows]) for rows in pieces]
    found = exact_moments(Moments.of(Block(x, w)), lambda add, form: add(blocks, form))
    return found.mean, np.sqrt(found.variance)


def awkward(seed):
    """Timestamps, tiny values, a constant, mostly zeros, and a long tail."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(500, 5))
    columns = [1e9 + z[:, 0], 1e-9 * z[:, 1], np.full(500, 0.1), z[:, 3] * (z[:, 3] > 1)]
    return np.column_stack([*columns, -np.exp(4 * z[:, 4])]), rng


@given(st.integers(0, 1000), st.integers(2, 40), st.sampled_from([np.asarray, sparse.csr_array]))
def test_moments_are_right_and_the_same_to_the_bit_however_rows_are_split(seed, parts, form):
    x, rng = awkward(seed)
    w = rng.dirichlet(np.ones(len(x)))
    mean, deviation = moments(x, w, [slice(None)])
    again = moments(x, w, np.array_split(rng.permutation(len(x)), parts), form)
    assert np.array_equal(mean, again[0]) and np.array_equal(deviation, again[1])
    shifted = x - x[0]
    expected = np.average(shifted, axis=0, weights=w)
    np.testing.assert_allclose(mean, x[0] + expected, rtol=1e-9)
    variance = np.average((shifted - expected) ** 2, axis=0, weights=w)
    np.testing.assert_allclose(deviation, np.sqrt(variance), rtol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_quantiles_equal_numpys_on_the_repeated_rows(form):
    x, rng = awkward(1)
    w = rng.integers(1, 4, len(x))
    expected = np.quantile(np.repeat(x, w, axis=0), [0.25, 0.5, 0.9], axis=0)
    found = quantiles(Block(form(x), w.astype(float)), [0.25, 0.5, 0.9])
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_quantiles_pass_over_zeros_that_stand_for_gaps_and_take_small_weights():
    x = np.array([[0.0], [0], [0], [5], [7]])
    assert quantiles(Block(x, np.full(5, 0.2)), [0.5], np.array([0.4])).item() == pytest.approx(5)


def test_the_variance_of_a_sparse_column_far_from_zero_does_not_cancel():
    x, _ = awkward(2)
    found = Moments.of(Block(sparse.csr_array(x[:, [0, 3]]), np.full(len(x), 0.1)))
    np.testing.assert_allclose(found.variance, x[:, [0, 3]].var(axis=0), rtol=1e-6)
