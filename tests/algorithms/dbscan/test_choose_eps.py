import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import datasets
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

import clustering_spark
from clustering_spark.algorithms.dbscan.choose_eps import choose_eps
from clustering_spark.algorithms.dbscan.neighbour_curve import Curve
from clustering_spark.algorithms.dbscan.neighbours import find_neighbours
from clustering_spark.algorithms.dbscan.params import DBSCANOptions
from clustering_spark.core.rows import Block
from tests.helpers import blobs, in_memory, separated_blobs


def chosen(x, **settings):
    return choose_eps(in_memory(x), DBSCANOptions(**settings)).choice


def fitted(x, **settings):
    model = clustering_spark.DBSCAN(**settings).fit(x)
    return model.summary, model.predict(x)


def moons_in_noise(rows):
    x, truth = datasets.make_moons(rows, noise=0.03, random_state=3)
    background = np.random.default_rng(3).uniform(x.min(0), x.max(0), (rows // 20, 2))
    return np.vstack([x, background]), np.append(truth, np.full(len(background), -1))


@pytest.mark.parametrize(
    ("x", "truth"),
    [
        datasets.make_circles(2000, noise=0.04, factor=0.5, random_state=3),
        moons_in_noise(2000),
        moons_in_noise(40_000),
        blobs(1500, 20, 4, seed=3),
    ],
    ids=["circles", "moons", "more moons than the tree takes", "20 dimensions"],
)
def test_finds_the_shapes(x, truth):
    choice = chosen(x, minPts=10)
    eps = choice.ranking[0]
    assert adjusted_rand_score(truth, DBSCAN(eps=eps, min_samples=10).fit_predict(x)) > 0.9
    assert eps in [trial["value"] for trial in choice.curve]
    assert choice.clear_structure and not choice.warnings


@pytest.mark.parametrize("draw", ["random", "standard_normal"])
def test_says_when_there_is_no_structure(draw):
    x = getattr(np.random.default_rng(0), draw)((3000, 2))
    summary, _ = fitted(x)
    assert not summary.choice["clear_structure"]
    assert "no clear cluster structure" in summary.warnings[0]
    assert summary.clusterSizes[0] > 0.9 * len(x)


@pytest.mark.parametrize("apart", [6, 12])
def test_two_blobs_are_two_at_every_size(apart):
    neighbours = []
    for rows in (2000, 20_000, 150_000):
        x, truth = separated_blobs(rows, 2, 2, apart)
        summary, labels = fitted(x)
        assert summary.numClusters == 2
        assert adjusted_rand_score(truth, labels) > 0.9
        neighbours.append(summary.minPts)
    assert 5 == neighbours[0] < neighbours[1] < neighbours[2]


def test_a_given_eps_keeps_five_neighbours_at_any_size():
    x = blobs(20_000, 2, 2)[0]
    summary, labels = fitted(x, eps=0.1)
    assert summary.minPts == 5
    assert ((labels == -1) == (DBSCAN(eps=0.1).fit_predict(x) == -1)).all()


def test_ten_blobs_in_twelve_dimensions():
    x, truth = separated_blobs(4000, 12, 10, 10)
    summary, labels = fitted(x)
    assert summary.numClusters == 10
    assert adjusted_rand_score(truth, labels) > 0.98


def test_whole_years_do_not_slice_the_groups():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=50_000)
    x = rng.normal(np.array([[25, 200], [45, 900], [65, 500]])[truth], [4, 60])
    x[:, 0] = x[:, 0].round()
    summary, labels = fitted(x / x.std(axis=0))
    assert summary.numClusters == 3
    assert adjusted_rand_score(truth, labels) > 0.98


def test_no_cluster_is_one_value_of_a_skewed_count():
    rng = np.random.default_rng(0)
    orders = rng.geometric(0.35, 4000)
    x = np.log(np.column_stack([orders, orders * rng.lognormal(0, 0.6, len(orders))]))
    summary, labels = fitted(x / x.std(axis=0))
    assert all(len(set(orders[labels == each])) > 1 for each in range(summary.numClusters))


def test_touching_blobs_give_their_cores():
    centers = 5 * np.mgrid[:4, :3].reshape(2, -1).T
    x, truth = datasets.make_blobs(1800, centers=centers, random_state=0)
    labels = fitted(x)[1]
    assert np.mean(labels >= 0) > 0.6
    assert adjusted_rand_score(truth[labels >= 0], labels[labels >= 0]) > 0.85


def test_a_stray_value_is_noise_and_nothing_more():
    x, truth = separated_blobs(2000, 2, 4, 15)
    x[0, 0], truth[0] = 999_999, -1
    assert adjusted_rand_score(truth, fitted(x)[1]) > 0.99


def test_names_hdbscan_only_where_no_one_eps_fits():
    def warnings(widths):
        x = datasets.make_blobs(
            1500, centers=[[0, 0], [1, 0], [40, 0]], cluster_std=widths, random_state=0
        )[0]
        return " ".join(fitted(x)[0].warnings)

    assert "Use the hdbscan job" in warnings([0.1, 0.1, 8])
    assert not warnings(0.1)


def test_the_summary_keeps_its_keys():
    summary = fitted(blobs(300, 2, 3)[0])[0]
    assert {"chosen", "runners_up", "clear_structure", "curve"} <= set(summary.choice)
    assert {"value", "score", "stability", "noise_share", "clusters"} <= set(
        summary.choice["curve"][0]
    )
    assert set(summary.neighborDistances) == {"min_pts", "shares", "distances", "knee"}


PATCH = np.mgrid[:8, :8].reshape(2, -1).T


@pytest.mark.parametrize(
    ("values", "clusters"),
    [([[3.0, 4]], 1), ([[0, 0], [0, 10], [100, 0]], 3), ([*PATCH, *PATCH + 20], 2)],
)
def test_eps_is_above_zero_however_rows_repeat(values, clusters):
    x = np.repeat(np.array(values, float), 20, axis=0)
    eps = chosen(x).ranking[0]
    assert eps > 0
    assert DBSCAN(eps=eps).fit_predict(x).max() + 1 == clusters


@pytest.mark.parametrize("rows", [1, 2, 4])
def test_fewer_rows_than_min_pts(rows):
    assert chosen(blobs(rows, 3, 1)[0]).ranking[0] > 0


@pytest.mark.parametrize("dim", [2, 20])
def test_the_curve_is_the_distance_to_the_min_pts_th_neighbour(dim):
    x = blobs(300, dim, 3)[0]
    weights = np.random.default_rng(0).integers(1, 4, len(x))
    # Halved weights against a halved minPts are the same as whole repeats.
    expected = np.sort(cdist(x, x.repeat(weights, axis=0)))[:, 7]
    rows = in_memory(x, weights / 2)
    curve = Curve.of(rows, 4, "euclidean").describe()
    assert curve["distances"] == pytest.approx(np.quantile(expected, curve["shares"]))


def test_neighbours_merge_across_blocks_that_repeat_each_other():
    x = blobs(200, 2, 3)[0]
    rows = np.vstack([x, x[:90]])
    blocks = [Block(part, np.ones(len(part))) for part in np.array_split(rows, 60)]
    found = find_neighbours(blocks[:9], (x, 8)).merge(find_neighbours(blocks[9:], (x, 8)))
    assert found.core_distances() == pytest.approx(np.sort(cdist(x, rows))[:, 7])
    assert found.apart == pytest.approx(np.sort(cdist(x, x))[:, 1])
