import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans as SklearnKMeans
from sklearn.metrics import adjusted_rand_score

from clustering_spark.algorithms.kmeans.fit import fit_kmeans
from clustering_spark.algorithms.kmeans.params import KMeansOptions
from tests.helpers import blobs, in_memory, separated_blobs


def fit(x, weights=None, **settings):
    options = KMeansOptions(**settings)
    return fit_kmeans(in_memory(x, weights, options.sampleRows, options.seed), options)


def labels(x, result):
    return cdist(x, result.summary.centers).argmin(axis=1)


@given(
    dim=st.integers(1, 40),
    k=st.integers(1, 12),
    iterations=st.integers(1, 6),
    sample=st.sampled_from([None, 50]),
)
def test_equals_scikit_learns_lloyd_from_the_same_start(dim, k, iterations, sample):
    x, _ = blobs(900, dim, 4, spread=1.5, seed=k)
    w = np.random.default_rng(k).uniform(0.5, 2, len(x))
    ours = fit(x, w, initialCenters=x[:k], tol=0, maxIter=iterations, sampleRows=sample)
    theirs = SklearnKMeans(k, init=x[:k], tol=0, max_iter=iterations).fit(x, sample_weight=w)
    np.testing.assert_allclose(ours.summary.centers, theirs.cluster_centers_, atol=1e-9)
    assert ours.summary.describe()["cost"] == pytest.approx(theirs.inertia_, rel=1e-9)
    assert ours.summary.describe()["sizes"] == np.bincount(theirs.labels_).tolist()


@pytest.mark.parametrize("mode", ["k-means++", "k-means||"])
@pytest.mark.parametrize("seed", range(3))
def test_finds_all_of_sixty_clusters(mode, seed):
    x, truth = separated_blobs(6000, 2, 60, apart=5, seed=seed)
    means = np.array([x[truth == j].mean(axis=0) for j in range(60)])
    reference = SklearnKMeans(60, init=means, tol=0).fit(x).inertia_
    assert fit(x, k=60, initMode=mode, seed=seed).summary.describe()["cost"] < reference * 1.001


def test_a_random_start_converges_to_means_of_its_rows():
    x, _ = blobs(500, 2, 4)
    result = fit(x, k=6, initMode="random", tol=0)
    means = [x[labels(x, result) == j].mean(axis=0) for j in range(6)]
    np.testing.assert_allclose(result.summary.centers, means, atol=1e-9)
    assert result.summary.describe()["converged"]


@pytest.mark.parametrize("k", [9, "auto"])
def test_on_small_skewed_data_centres_are_the_means_of_their_rows(k):
    x = np.random.default_rng(0).lognormal(size=(4000, 6))
    result = fit(x, k=k)
    means = [x[labels(x, result) == j].mean(axis=0) for j in range(len(result.summary.centers))]
    np.testing.assert_allclose(result.summary.centers, means, atol=1e-9)


def test_fewer_distinct_rows_than_k_gives_fewer_clusters_and_says_why():
    result = fit(np.repeat([[1.0], [5], [9]], [200, 500, 300], axis=0), k=5)
    assert result.summary.centers.ravel().tolist() == [5, 9, 1]
    assert result.summary.describe()["sizes"] == [500, 300, 200]
    assert "only 3 distinct rows" in result.summary.describe()["warnings"][0]


def test_twenty_distant_rows_among_a_million_are_a_cluster():
    x, _ = blobs(1_000_000, 2, 5)
    x[:20] += 1000
    assert fit(x, k=6, sampleRows=5000).summary.describe()["sizes"][-1] == 20


def test_a_value_that_is_most_of_the_rows_is_one_cluster_beside_the_blobs():
    x, truth = separated_blobs(200_000, 3, 5, apart=12)
    x[20_000:], truth[20_000:] = x[truth == 0][0], 0
    keep = (truth != 0) | (np.arange(len(x)) >= 20_000)
    result = fit(x[keep], k=5, sampleRows=1000)
    assert adjusted_rand_score(truth[keep], labels(x[keep], result)) == 1


@pytest.mark.parametrize("sample", [None, 300])
def test_timestamps_cluster_as_small_numbers_do(sample):
    x, truth = separated_blobs(3000, 3, 6, apart=12)
    assert adjusted_rand_score(truth, labels(x + 1e9, fit(x + 1e9, k=6, sampleRows=sample))) == 1


def test_wide_sparse_rows_stay_sparse():
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=4000)
    features = np.sort(truth[:, None] * 100 + rng.random((4000, 100)).argsort()[:, :50])
    starts = np.arange(4001, dtype=np.int32) * 50
    stored = (np.ones(features.size), features.ravel().astype(np.int32), starts)
    x = sparse.csr_array(stored, shape=(4000, 50_000))
    fit(x[:50], k=2)  # Compiling takes memory too.
    tracemalloc.start()
    result = fit(x, k=5, sampleRows=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert adjusted_rand_score(truth, (x @ result.summary.centers.T).argmax(axis=1)) == 1
    assert peak < 100e6  # Dense, the rows are 1,600 MB.


@pytest.mark.parametrize("sample", [None, 400])
def test_the_farthest_share_is_left_out_of_the_means(sample):
    x, truth = separated_blobs(2000, 2, 3, apart=12)
    x[:100] = np.random.default_rng(1).uniform(200, 5000, (100, 2))
    result = fit(x, k=3, outlierFraction=0.05, sampleRows=sample, tol=1e-12)
    means = np.array([x[100:][truth[100:] == j].mean(axis=0) for j in range(3)])
    assert cdist(result.summary.centers, means).min(axis=0).max() < 1e-9
    assert result.summary.describe()["noise"] == 100


def test_a_given_centre_with_no_rows_keeps_its_place():
    result = fit(np.array([[0.0], [1], [10]]), initialCenters=[[9], [500], [0]])
    assert result.summary.centers.ravel().tolist() == [10, 500, 0.5]
    assert "[1]" in result.summary.describe()["warnings"][0]


@pytest.mark.parametrize(("dim", "k"), [(2, 2), (2, 17), (7, 5), (30, 9), (100, 4)])
def test_auto_finds_the_number_of_blobs(dim, k):
    x, _ = separated_blobs(300 * k, dim, k, apart=6, seed=dim)
    facts = fit(x, k="auto", maxK=2 * k).summary.describe()
    assert (len(facts["sizes"]), facts["clear_structure"], facts["warnings"]) == (k, True, [])


@pytest.mark.parametrize("rows", [150, 6000])
@pytest.mark.parametrize("widths", [(0.04, 0.18), (0.01, 0.2), (0.03, 0.2, 0.05, 0.03)])
def test_auto_does_not_split_stretched_clusters(rows, widths):
    noise = np.random.default_rng(rows).normal(0, widths, (rows, len(widths)))
    facts = fit(1.2 * (np.arange(rows) % 3)[:, None] + noise, k="auto").summary.describe()
    assert (facts["sizes"], facts["clear_structure"]) == ([rows // 3] * 3, True)


def test_auto_counts_groups_when_each_cluster_has_its_own_shape():
    truth = np.arange(4000) % 4
    widths = 1 + 1.2 * np.eye(4, 7)[truth] * (truth == 0)[:, None]
    x = 30 * np.eye(4, 7)[truth] + np.random.default_rng(0).normal(0, widths)
    facts = fit(x, k="auto", maxK=12).summary.describe()
    assert facts["sizes"] == [1000] * 4


@pytest.mark.parametrize("dim", [1, 2, 10])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_auto_says_when_there_is_no_structure(draw, dim):
    x = getattr(np.random.default_rng(dim), draw)(size=(2000, dim))
    facts = fit(x, k="auto", maxK=30).summary.describe()
    assert not facts["clear_structure"]
    assert "no clear cluster structure" in facts["warnings"][0]
    curve = facts["choice"]["curve"]
    assert [point["value"] for point in curve] == list(range(2, 31))
    assert (np.diff([point["cost"] for point in curve]) <= 0).all()


def test_auto_sees_groups_of_sparse_directions_that_share_little():
    rng = np.random.default_rng(0)
    truth = rng.integers(6, size=6000)
    features = truth[:, None] * 150 + rng.random((6000, 150)).argsort()[:, :12]
    x = np.zeros((6000, 900))
    np.put_along_axis(x, features, 12**-0.5, axis=1)
    facts = fit(sparse.csr_array(x), k="auto", maxK=12, distanceMeasure="cosine").summary.describe()
    assert facts["sizes"] == sorted(np.bincount(truth), reverse=True)
    assert facts["clear_structure"]


def test_auto_says_when_the_range_is_too_short_but_not_when_it_just_suffices():
    x, _ = separated_blobs(3000, 8, 12, apart=8)
    assert "raise maxK" in fit(x, k="auto", maxK=6).summary.describe()["warnings"][0]
    facts = fit(x, k="auto", maxK=12).summary.describe()
    assert (len(facts["sizes"]), facts["warnings"]) == (12, [])
