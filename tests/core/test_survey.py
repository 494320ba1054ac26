import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from clustering_spark.core.hashing import row_hashes, uniform
from clustering_spark.core.rows import Block
from clustering_spark.core.sample import Reservoir
from clustering_spark.core.statistics import merge_all
from clustering_spark.core.survey import (
    PartialSurvey,
    SamplePlan,
    SurveyPlan,
    sample_blocks,
    survey_blocks,
)


def surveyed(x, w, parts, limit):
    pieces = np.array_split(np.arange(len(w)), parts)
    return merge_all(survey_blocks([Block(x[at], w[at])], SurveyPlan(0, limit)) for at in pieces)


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
    plan = SamplePlan(1000, seed, survey_blocks([block], SurveyPlan(seed, 10)).sketch, 1.0, None)
    sample = sample_blocks([block], plan).sample()
    assert sample.w[(sample.x == 7).all(axis=1)].tolist() == [100_000]
    assert sample.w.sum() == pytest.approx(200_000, rel=0.06)


@pytest.mark.parametrize("size", [4, 500, 12_000])
@pytest.mark.parametrize("importance", [None, np.exp, lambda x: x**8, lambda x: 1.0 * (x > 1)])
def test_turning_rows_away_early_leaves_the_sample_as_it_is(size, importance):
    block = Block(np.random.default_rng(0).normal(0, 2, (40_000, 1)), np.ones(40_000))
    found = survey_blocks([block], SurveyPlan(0, 3000))
    plan = SamplePlan(size, 1, found.sketch, 1.0, importance and (lambda x: importance(x[:, 0])))
    narrowed = plan.narrowed(found.reservoir.sample())
    whole, same = (sample_blocks([block], each).sample() for each in (plan, narrowed))
    np.testing.assert_array_equal(np.c_[whole.x, whole.w], np.c_[same.x, same.w])
    if size == 500:
        assert len(sample_blocks([block.take(slice(2000))], narrowed).sample()) < 250


@pytest.mark.parametrize("limit", [700, 5000])
def test_a_survey_reduced_in_slices_is_the_whole_one(limit):
    x = np.random.default_rng(0).integers(0, 60, (6000, 2)).astype(float)
    whole = surveyed(x, np.ones(6000), 1, limit).finish(6000)
    parts = [list(surveyed(part, np.ones(1500), 1, limit).split(7)) for part in np.split(x, 4)]
    slices = [merge_all(pieces) for pieces in zip(*parts, strict=True)]
    assert max(len(piece.reservoir.sample()) for piece in slices) < limit / 3
    joined = PartialSurvey.join(slices).finish(6000)
    assert (joined.fingerprint, joined.weight) == (whole.fingerprint, 6000)
    np.testing.assert_array_equal(joined.sample.x, whole.sample.x)
    np.testing.assert_array_equal(joined.sample.w, whole.sample.w)


def test_a_sample_of_sparse_rows_fills_its_bytes_whichever_rows_come_first():
    lengths = np.arange(1, 401) // 4 + 1
    x = sparse.csr_array((np.arange(500) < lengths[:, None]) * np.arange(1.0, 401)[:, None])

    def sampled(order):
        reservoir = Reservoir(400, max_bytes=50_000)
        for part in np.split(order, 20):
            hashes = row_hashes(x[part])
            reservoir.add(Block(x[part], np.ones(20)), hashes, np.ones(20), uniform(hashes, 0))
        return reservoir.sample().x

    short_first, long_first = sampled(np.arange(400)), sampled(np.arange(400)[::-1])
    assert (short_first != long_first).nnz == 0
    assert 12 * short_first.nnz == pytest.approx(50_000, rel=0.03)
