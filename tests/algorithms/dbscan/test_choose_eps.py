import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import datasets
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

from clustering_spark.algorithms.dbscan.choose_eps import choose_eps, neighbour_curve
from clustering_spark.algorithms.dbscan.neighbours import find_neighbours
from clustering_spark.algorithms.dbscan.params import DBSCANOptions
from clustering_spark.core.rows import Block
from tests.helpers import blobs, in_memory


def chosen(x, **settings):
    rows = in_memory(x)
    return choose_eps(rows, neighbour_curve(rows, DBSCANOptions(**settings)))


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
    ids=["circles", "moons", "more moons than the trials take", "20 dimensions"],
)
def test_finds_the_shapes(x, truth):
    choice = chosen(x, minPts=10)
    eps = choice.ranking[0]
    assert adjusted_rand_score(truth, DBSCAN(eps=eps, min_samples=10).fit_predict(x)) > 0.9
    assert eps == max(choice.curve, key=lambda p: p["score"])["value"]
    assert choice.clear_structure and not choice.warnings


@pytest.mark.parametrize("draw", ["random", "standard_normal"])
def test_says_when_there_is_no_structure(draw):
    x = getattr(np.random.default_rng(0), draw)((3000, 2))
    choice = chosen(x)
    assert not choice.clear_structure
    assert "no clear cluster structure" in choice.warnings[0]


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
    curve = neighbour_curve(rows, DBSCANOptions(minPts=4)).describe()
    assert curve["distances"] == pytest.approx(np.quantile(expected, curve["shares"]))


def test_neighbours_merge_across_blocks_that_repeat_each_other():
    x = blobs(200, 2, 3)[0]
    rows = np.vstack([x, x[:90]])
    blocks = [Block(part, np.ones(len(part))) for part in np.array_split(rows, 60)]
    found = find_neighbours(blocks[:9], (x, 8)).merge(find_neighbours(blocks[9:], (x, 8)))
    assert found.core_distances() == pytest.approx(np.sort(cdist(x, rows))[:, 7])
    assert found.apart == pytest.approx(np.sort(cdist(x, x))[:, 1])
