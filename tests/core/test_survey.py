import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from clustering_spark.core.hashing import row_hashes
from clustering_spark.core.rows import Block
from clustering_spark.core.statistics import merge_all
from clustering_spark.core.survey import SamplePlan, sample_blocks, survey_blocks


def surveyed(x, w, parts, limit):
    pieces = np.array_split(np.arange(len(w)), parts)
    return merge_all(survey_blocks([Block(x[at], w[at])], (limit, 0)) for at in pieces)


@given(parts=st.integers(2, 9), limit=st.sampled_from([20, 150, 1000]), seed=st.integers(0, 99))
def test_neither_partitioning_nor_order_changes_the_sample(parts, limit, seed):
    rng = np.random.default_rng(seed)
    x, w = rng.integers(0, 15, (600, 2)).astype(float), rng.integers(1, 4, 600).astype(float)
    order = rng.permutation(600)
    whole = surveyed(x, w, 1, limit).reservoir.sample()
    merged = surveyed(x[order], w[order], parts, limit).reservoir.sample()
    assert whole.is_complete == (len(np.unique(x, axis=0)) <= limit)
    assert len(whole) == min(limit, len(np.unique(x, axis=0)))
    np.testing.assert_array_equal(whole.x, merged.x)
    np.testing.assert_array_equal(whole.w, merged.w)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_moments_equal_numpys_far_from_zero_too(offset):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(500, 3)) + offset, rng.random(500)
    moments = surveyed(x, w, 7, 10).moments
    mean = np.average(x, axis=0, weights=w)
    np.testing.assert_allclose(moments.mean, mean, rtol=1e-12)
    variance = np.average((x - mean) ** 2, axis=0, weights=w)
    np.testing.assert_allclose(moments.variance, variance, rtol=1e-6)
    np.testing.assert_array_equal([moments.low, moments.high], [x.min(axis=0), x.max(axis=0)])


def test_a_hash_ignores_storage_and_the_sign_of_zero_but_not_the_order_of_values():
    x = np.array([[0.0, 1, 2], [-0.0, 1, 2], [0, 2, 1], [1, 2, 0]])
    hashes = row_hashes(x)
    np.testing.assert_array_equal(hashes, row_hashes(sparse.csr_array(x)))
    assert hashes[0] == hashes[1]
    assert len(set(hashes)) == 3


@pytest.mark.parametrize("seed", range(3))
def test_a_value_that_is_half_the_data_is_kept_once_with_its_weight(seed):
    x = np.random.default_rng(seed).normal(size=(200_000, 2))
    x[::2] = 7
    block = Block(x, np.ones(len(x)))
    plan = SamplePlan(1000, seed, survey_blocks([block], (10, seed)).sketch, 1.0, None)
    sample = sample_blocks([block], plan).sample()
    assert sample.w[(sample.x == 7).all(axis=1)].tolist() == [100_000]
    assert sample.w.sum() == pytest.approx(200_000, rel=0.06)


@pytest.mark.parametrize("size", [4, 500, 12_000])
@pytest.mark.parametrize("importance", [None, np.exp, lambda x: x**8, lambda x: 1.0 * (x > 1)])
def test_turning_rows_away_early_leaves_the_sample_as_it_is(size, importance):
    block = Block(np.random.default_rng(0).normal(0, 2, (40_000, 1)), np.ones(40_000))
    found = survey_blocks([block], (3000, 0))
    plan = SamplePlan(size, 1, found.sketch, 1.0, importance and (lambda x: importance(x[:, 0])))
    narrowed = plan.narrowed(found.reservoir.sample())
    whole, same = (sample_blocks([block], each).sample() for each in (plan, narrowed))
    np.testing.assert_array_equal(np.c_[whole.x, whole.w], np.c_[same.x, same.w])
    if size == 500:
        assert len(sample_blocks([block.take(slice(2000))], narrowed).sample()) < 250
