import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, squareform
from sklearn.neighbors import NearestNeighbors

from clustering_spark.core import threads
from clustering_spark.core.neighbours import spanning, tile_finder, tiles, tree_finder
from clustering_spark.core.neighbours.search import Search
from clustering_spark.core.neighbours.spanning import spanning_tree, spanning_tree_given

both_indexes = pytest.mark.parametrize("dim", [2, 20])


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    """So that a thousand points make many cells, tiles and tasks."""
    monkeypatch.setattr(tiles, "_CELL_ROWS", 60)
    monkeypatch.setattr(tile_finder, "TILE_ROWS", 50)
    monkeypatch.setattr(tile_finder, "PRODUCT_ROWS", 200)
    monkeypatch.setattr(tree_finder, "_PACKETS_A_TASK", 2)
    monkeypatch.setattr(spanning, "_POINTS_A_TASK", 100)


def blobs(dim, n=900, seed=0):
    rng = np.random.default_rng(seed)
    group = rng.integers(9, size=n)
    noise = rng.normal(size=(n, dim)) * rng.uniform(0.2, 1.5, 9)[group, None]
    return rng.normal(0, 8, (9, dim))[group] + noise


def grid(dim):
    """Nearly every distance is a tie."""
    values = int(np.ceil(1500 ** (1 / dim)))
    return np.unique(np.random.default_rng(0).integers(values, size=(900, dim)), axis=0) * 1.0


def with_strays(dim):
    x = blobs(dim)
    x[:3] *= [[1e4], [1e9], [1e14]]
    return x


SHAPES = {
    "blobs": blobs,
    "grid": grid,
    "far from zero": lambda dim: 1e9 + blobs(dim),
    "tiny": lambda dim: 1e-60 * blobs(dim),
    "strays": with_strays,
}


def assert_is_minimal(tree, x, core):
    reach = np.maximum(cdist(x, x), np.maximum.outer(core, core))
    np.testing.assert_allclose(tree.core, core, rtol=1e-12)
    np.testing.assert_allclose(tree.heights, reach[tree.a, tree.b], rtol=1e-12)
    edges = coo_array((np.ones(len(x) - 1), (tree.a, tree.b)), shape=reach.shape)
    assert connected_components(edges.toarray(), directed=False)[0] == 1
    expected = linkage(squareform(reach, checks=False), "single")[:, 2] if len(x) > 1 else []
    np.testing.assert_allclose(tree.heights, expected, rtol=1e-12)


def kth_distance(rows, x, k):
    return np.sort(cdist(rows, x), axis=1)[:, min(k, len(x)) - 1]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("dim", "min_pts"), [(1, 3), (2, 1), (3, 150), (8, 10), (20, 2), (40, 90)])
def test_the_tree_is_scipys_single_linkage_of_mutual_reachability(shape, dim, min_pts):
    x = SHAPES[shape](dim)
    assert_is_minimal(spanning_tree(x, np.ones(len(x)), min_pts), x, kth_distance(x, x, min_pts))


@both_indexes
@pytest.mark.parametrize("n", [1, 2, 3, 11, 65])
def test_few_points_and_fewer_than_min_pts(dim, n):
    x = blobs(dim, n)
    assert_is_minimal(spanning_tree(x, np.ones(n), 5), x, kth_distance(x, x, 5))


@both_indexes
@pytest.mark.parametrize("unit", [1, 0.1])
def test_weights_count_as_repeats(dim, unit):
    x, repeats = blobs(dim, 500), np.random.default_rng(0).choice([1, 1, 1, 2, 3, 40], 500)
    neighbours = NearestNeighbors(n_neighbors=30, algorithm="kd_tree").fit(x.repeat(repeats, 0))
    core = neighbours.kneighbors(x)[0][:, -1]
    assert_is_minimal(spanning_tree(x, repeats * unit, 30 * unit), x, core)
    np.testing.assert_allclose(Search(x).core_distances(repeats * unit, 30 * unit), core)


@both_indexes
def test_core_distances_may_be_given(dim):
    x, core = blobs(dim), np.random.default_rng(0).lognormal(0, 1.5, 900)
    assert_is_minimal(spanning_tree_given(x, core), x, core)


@both_indexes
def test_neither_the_order_of_the_rows_nor_the_threads_settle_a_tie(dim, monkeypatch):
    x, found = grid(dim), []
    rows = x[:200] + 0.5
    for count in (1, 2, 7):
        x = np.random.default_rng(count).permutation(x)
        with ThreadPoolExecutor(count) as pool:
            monkeypatch.setattr(threads, "_pool", lambda _, pool=pool: pool)
            tree, search = spanning_tree(x, np.ones(len(x)), 4), Search(x)
            which = [tree.a, tree.b, search.nearest(rows)[1], *search.k_nearest(rows, 3)[1]]
        found.append(x[np.concatenate(which)])
    assert np.array_equal(found[0], found[1]) and np.array_equal(found[0], found[2])


@both_indexes
def test_a_pickled_search_finds_the_nearest_points_to_old_and_new_rows(dim):
    x = blobs(dim)
    rows = np.vstack([x[::9], x[:300] + 0.1, blobs(dim, 300, seed=1)])
    search, distances = Search(x), cdist(rows, x)
    np.testing.assert_allclose(
        search.core_distances(np.ones(900), 7, rows), kth_distance(rows, x, 7)
    )
    pickled = pickle.dumps(search)
    assert len(pickled) < x.nbytes + 1000
    search = pickle.loads(pickled)
    least, nearest = search.nearest(rows)
    np.testing.assert_array_equal(nearest, distances.argmin(axis=1))
    np.testing.assert_allclose(least, distances.min(axis=1))
    for k in (6, 1000):
        lengths, which = search.k_nearest(rows, k)
        np.testing.assert_array_equal(which, distances.argsort(axis=1)[:, :k])
        np.testing.assert_allclose(lengths, np.sort(distances, axis=1)[:, :k])
    assert search.nearest(rows[:0])[1].shape == (0,)
    assert search.k_nearest(rows[:0], 3)[1].shape == (0, 3)
