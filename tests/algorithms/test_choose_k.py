"""The choice of k that k-means, mixtures and trees share."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from clustering_spark import AgglomerativeClustering, GaussianMixture, KMeans
from clustering_spark.core.rows import Block
from clustering_spark.core.valleys import parted_groups
from tests.helpers import separated_blobs

every_algorithm = pytest.mark.parametrize(
    "algorithm", [KMeans, GaussianMixture, AgglomerativeClustering]
)


def standard(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def assert_found(model, x, truth):
    assert model.summary.choice["chosen"] == len(set(truth))
    assert model.summary.choice["clear_structure"]
    assert adjusted_rand_score(truth, model.predict(x)) > 0.97


SHAPELESS = {
    "lognormal": lambda rng, n: rng.lognormal(size=(n, 3)),
    "correlated": lambda rng, n: np.exp(rng.normal(size=(n, 4)) @ rng.normal(0, 0.4, (4, 4))),
    "heavy tails": lambda rng, n: rng.standard_t(3, (n, 2)),
    "counts": lambda rng, n: np.column_stack([rng.poisson(1.5, (n, 2)), rng.normal(size=n)]),
    "a flag": lambda rng, n: np.column_stack([rng.random(n) < 0.3, rng.normal(size=n)]),
}


@every_algorithm
@pytest.mark.parametrize("shape", SHAPELESS)
def test_one_cloud_is_not_clear_however_skewed_or_rounded(algorithm, shape):
    x = standard(SHAPELESS[shape](np.random.default_rng(0), 600))
    summary = algorithm(k="auto", maxK=10).fit(x).summary
    assert not summary.choice["clear_structure"]
    assert "no clear cluster structure" in summary.warnings[0]


def test_at_most_one_skewed_cloud_in_twenty_is_called_clear():
    clouds = (np.random.default_rng(seed).lognormal(size=(300, 3)) for seed in range(20))
    choices = [KMeans(k="auto", maxK=10).fit(standard(x)).summary.choice for x in clouds]
    assert sum(choice["clear_structure"] for choice in choices) <= 1


@every_algorithm
def test_one_cloud_is_cut_into_a_few_sizeable_segments(algorithm):
    rng = np.random.default_rng(0)
    x = standard(rng.gamma(3, size=(1200, 1)) + rng.gamma(2, size=(1200, 3)))
    shares = np.array(algorithm(k="auto").fit(x).summary.clusterSizes) / len(x)
    assert 2 <= len(shares) <= 10 and shares.max() <= 0.7 and shares.min() >= 0.02


@every_algorithm
def test_one_cloud_is_one_cluster_if_that_is_allowed(algorithm):
    x = np.random.default_rng(0).lognormal(size=(400, 2))
    assert algorithm(k="auto", minK=1, maxK=6).fit(x).summary.clusterSizes == [400]


@every_algorithm
def test_a_wide_group_is_one_group(algorithm):
    truth = np.arange(1200) % 4
    noise = np.random.default_rng(0).normal(size=(1200, 3))
    x = 60 * np.eye(4, 3)[truth] + noise * np.where(truth == 0, 4, 1)[:, None]
    assert_found(algorithm(k="auto", maxK=12).fit(x), x, truth)


@pytest.mark.parametrize(("rows", "sample"), [(500, None), (30_000, 4000)])
def test_heavy_tails_get_no_components_of_their_own(rows, sample):
    truth = np.arange(rows) % 4
    x = 20 * np.eye(4, 3)[truth] + np.random.default_rng(0).standard_t(5, (rows, 3))
    assert_found(GaussianMixture(k="auto", maxK=10, sampleRows=sample).fit(x), x, truth)


def parallel_clusters(seed):
    rng, truth = np.random.default_rng(seed), np.arange(900) % 3
    x = np.column_stack([rng.normal(0, 12, 900), 6.7 * truth + rng.normal(size=900)])
    return x @ [[np.cos(0.6), np.sin(0.6)], [-np.sin(0.6), np.cos(0.6)]], truth


def test_a_mixture_follows_long_parallel_clusters():
    found = 0
    for seed in range(20):
        x, truth = parallel_clusters(seed)
        found += (
            adjusted_rand_score(truth, GaussianMixture(k=3, seed=seed).fit(x).predict(x)) > 0.97
        )
    assert found >= 19
    assert_found(GaussianMixture(k="auto", maxK=10).fit(x), x, truth)


def test_flat_groups_are_counted_though_it_takes_more_round_clusters_to_tile_them():
    rng = np.random.default_rng(0)
    boxes = [((0, 0), (4, 1)), ((0.5, 2), (1.5, 6)), ((3, 2.5), (4, 3.5))]
    x = np.vstack([rng.uniform(low, high, (300, 2)) for low, high in boxes])
    choice = KMeans(k="auto").fit(x).summary.choice
    assert min(choice["curve"], key=lambda point: point["score"])["value"] > 3
    assert (choice["chosen"], choice["clear_structure"]) == (3, True)


def test_many_groups_that_overlap_are_counted():
    rng, truth = np.random.default_rng(0), np.arange(4800) % 16
    x = 3.6 * np.column_stack(np.divmod(truth, 4)) + rng.normal(size=(4800, 2))
    choice = KMeans(k="auto", maxK=32).fit(x).summary.choice
    assert (choice["chosen"], choice["clear_structure"]) == (16, True)


def test_twenty_distant_rows_among_a_million_are_a_group():
    x, _ = separated_blobs(1_000_000, 2, 3, apart=10)
    x[:20] += 1000
    sizes = KMeans(k="auto", maxK=8, sampleRows=4000).fit(x).summary.clusterSizes
    assert (len(sizes), sizes[-1]) == (4, 20)


@pytest.mark.parametrize("algorithm", [KMeans, AgglomerativeClustering])
def test_a_small_group_beside_one_cloud_does_not_leave_the_cloud_whole(algorithm):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.lognormal(0, 0.5, (1500, 2)), rng.normal(0, 0.1, (1500, 3))])
    x[:60, 2] += 2
    model = algorithm(k="auto").fit(x)
    assert model.summary.choice["clear_structure"]
    assert max(model.summary.clusterSizes) <= 0.7 * len(x)
    assert model.summary.clusterSizes[model.predict(x[0])] == 60


@every_algorithm
def test_groups_of_very_unequal_size_stay_whole(algorithm):
    truth = np.arange(1000) < 100
    x = np.random.default_rng(0).normal(size=(1000, 4)) + 4 * truth[:, None]
    assert_found(algorithm(k="auto", maxK=8).fit(x), x, truth)


@pytest.mark.parametrize("far", [1e2, 1e4, 1e7])
def test_one_stray_row_does_not_hide_the_groups(far):
    x, truth = separated_blobs(900, 2, 3, apart=10)
    x[0] = far
    assert adjusted_rand_score(truth[1:], KMeans(k="auto").fit(x).predict(x[1:])) > 0.99


def test_trimmed_rows_make_no_groups():
    x, _ = separated_blobs(1000, 2, 3, apart=10)
    x[:30] = np.random.default_rng(1).uniform(200, 5000, (30, 2))
    assert KMeans(k="auto", outlierFraction=0.03).fit(x).summary.k == 3


@every_algorithm
def test_the_order_of_the_rows_does_not_matter(algorithm):
    x = np.random.default_rng(0).poisson(3, (400, 3)).astype(float)
    one, other = (algorithm(k="auto", maxK=6).fit(rows) for rows in (x, x[::-1]))
    assert one.summary.choice["chosen"] == other.summary.choice["chosen"]
    assert one.summary.clusterSizes == other.summary.clusterSizes


@pytest.mark.parametrize(("width", "stored"), [(2, np.asarray), (80, sparse.csr_array)])
def test_a_valley_is_in_the_weight_not_in_the_distinct_rows(width, stored):
    x = np.zeros((1000, width))
    x[:, 0], ones = 1e9 + np.random.default_rng(0).uniform(-1, 1, 1000), np.ones(1000)
    halves = (x[:, 0] > 1e9).astype(int)
    hollow = np.where(np.abs(x[:, 0] - 1e9) < 0.3, 0.05, 1)
    assert not parted_groups(Block(stored(x), ones), ones, halves).any()
    assert parted_groups(Block(stored(x), hollow), ones, halves).tolist() == halves.tolist()
