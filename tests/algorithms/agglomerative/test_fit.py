"""The sampled path and the suggested cut, on rows held in memory."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score

from clustering_spark.algorithms.agglomerative.fit import cut_tree, fit_tree
from clustering_spark.algorithms.agglomerative.params import AgglomerativeOptions
from clustering_spark.core.metrics import embed
from clustering_spark.core.rows import Block
from clustering_spark.core.statistics import merge_all
from clustering_spark.core.survey import SurveyPlan, survey_blocks
from clustering_spark.engine.rows import Rows
from tests.helpers import blobs

LINKAGES = ["ward", "single", "complete", "average"]
every_linkage = pytest.mark.parametrize("linkage", LINKAGES)


class Partitions(Rows):
    """Rows in so many partitions, and an empty one."""

    def __init__(self, x, weights, partitions, collect_rows):
        rows = Block(x, np.ones(x.shape[0]) if weights is None else weights)
        parts = np.array_split(np.arange(x.shape[0]), partitions)
        self._partitions = [[], *([rows.take(part)] for part in parts if len(part))]
        self.survey = self.map_reduce(survey_blocks, SurveyPlan(0, collect_rows)).finish(x.shape[0])
        self.metadata = {}

    def map_reduce(self, function, model, result_bytes=0):
        return merge_all(function(blocks, model) for blocks in self._partitions)


def fit(x, weights=None, partitions=2, **values):
    """The tree, the rows' clusters and the summary's facts."""
    options = AgglomerativeOptions(**values)
    x = embed(x, options.metric)
    rows = Partitions(x, weights, partitions, options.collect_rows)
    tree = fit_tree(rows, options)
    fit = cut_tree(tree, options)
    return tree, fit.model(x)["prediction"], fit.summary.describe()


def sampled(x, leaves=100, **values):
    return fit(x, maxExactRows=0, numLeaves=leaves, **values)


@every_linkage
@pytest.mark.parametrize(("dim", "spread"), [(2, 60), (16, 4)])
def test_a_threshold_means_the_same_on_leaves_as_on_rows(linkage, dim, spread):
    x, truth = blobs(3000, dim, 8, spread)
    exact = hierarchy.linkage(x, linkage)[:, 2]
    threshold = np.sqrt(exact[-7] * exact[-8])
    tree, labels, facts = sampled(x, linkage=linkage, distanceThreshold=threshold)
    np.testing.assert_allclose(tree.linkage[-7:, 2], exact[-7:], rtol=0.05)
    assert adjusted_rand_score(truth, labels) == 1
    assert facts["sizes"] == np.bincount(labels).tolist()
    assert not facts["exact"] and "approximate" in facts["warnings"][0]


@pytest.mark.parametrize("linkage", ["complete", "average"])
def test_heights_within_a_wide_cloud_count_the_leaves_spread(linkage):
    x = blobs(3000, 16, 1)[0]
    exact = hierarchy.linkage(x, linkage)[-1, 2]
    tree = sampled(x, 300, linkage=linkage, k=1)[0]
    bare_means = hierarchy.linkage(tree.sites, linkage)[-1, 2]
    assert bare_means < 0.85 * exact < tree.linkage[-1, 2] < 1.05 * exact


def rings(size):
    """Two interlocked rings, 0.9 apart, whose rows are under 0.1 apart along each."""
    rng = np.random.default_rng(0)
    angle, which = rng.uniform(0, 2 * np.pi, size), np.arange(size) % 2
    x = np.column_stack([np.cos(angle) + which, np.sin(angle) * which, np.sin(angle) * (1 - which)])
    return x + rng.normal(0, 0.01, x.shape), which


def test_single_linkage_measures_gaps_between_rows_not_between_leaves():
    x, truth = rings(6000)
    tree, labels, _ = sampled(x, 30, linkage="single", distanceThreshold=0.1)
    assert hierarchy.linkage(tree.sites, "single")[0, 2] > 0.2
    assert adjusted_rand_score(truth, labels) == 1


@every_linkage
def test_a_small_distant_group_keeps_its_branch(linkage):
    x = blobs(100_000, 4, 5, spread=8)[0]
    x[:5] = x[:5] / 8 + 150
    labels = sampled(x, 40, linkage=linkage, k=6)[1]
    assert np.flatnonzero(labels == labels[0]).tolist() == list(range(5))


@every_linkage
@pytest.mark.parametrize("max_exact", [0, 3000])
def test_order_and_partitions_do_not_change_a_tree_full_of_ties(linkage, max_exact):
    x = np.random.default_rng(0).integers(0, 52, (6000, 2)) * 0.1
    values = {"linkage": linkage, "k": 9, "maxExactRows": max_exact, "numLeaves": 300}
    one, other = fit(x, partitions=1, **values)[0], fit(x[::-1], partitions=7, **values)[0]
    assert one.exact == bool(max_exact)
    np.testing.assert_array_equal(one.sites, other.sites)
    np.testing.assert_array_equal(one.linkage, other.linkage)


def test_weights_count_in_heights_and_rows_in_sizes():
    x, truth = blobs(3000, 3, 2, spread=30)
    weights = np.where(truth == 0, 9.0, 0.5)
    tree, labels, facts = sampled(x, weights=weights, k=2)
    u, v = np.bincount(truth, weights)
    gap = np.linalg.norm(x[truth == 0].mean(axis=0) - x[truth == 1].mean(axis=0))
    assert tree.linkage[-1, 2] == pytest.approx(np.sqrt(2 * u * v / (u + v)) * gap)
    assert facts["sizes"] == np.bincount(labels).tolist()


def topics(size, width=5000):
    """Sparse rows that each take 20 of their topic's 60 words."""
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=size)
    words = 1000 * truth[:, None] + rng.random((size, 60)).argsort(axis=1)[:, :20]
    stored = rng.uniform(1, 2, words.size), words.ravel(), 20 * np.arange(size + 1)
    return sparse.csr_array(stored, shape=(size, width)), truth


@every_linkage
@pytest.mark.parametrize("max_exact", [0, 3000])
def test_wide_sparse_rows_stay_sparse(linkage, max_exact):
    x, truth = topics(2200)
    metric = "euclidean" if linkage == "ward" else "cosine"
    values = {"linkage": linkage, "metric": metric, "maxExactRows": max_exact, "numLeaves": 30}
    k = 1 if linkage == "complete" else 3  # Some rows of a topic share no word.
    tree, labels, _ = fit(x, k=k, **values)
    assert sparse.issparse(tree.sites)
    assert k == 1 or adjusted_rand_score(truth, labels) == 1
    if linkage in ("complete", "average"):
        assert tree.linkage[-1, 2] == pytest.approx(1.0)


def test_a_cut_near_the_leaves_is_flagged():
    facts = sampled(blobs(500, 2, 1)[0], 20, distanceThreshold=0.01)[2]
    assert len(facts["sizes"]) == 20 and "Raise numLeaves" in facts["warnings"][1]


@every_linkage
@pytest.mark.parametrize(("dim", "k", "spread"), [(2, 4, 60), (10, 9, 8), (60, 6, 3)])
def test_the_suggested_cut_finds_blobs(linkage, dim, k, spread):
    x, truth = blobs(600, dim, k, spread, seed=5)
    _, labels, facts = fit(x, linkage=linkage, k="auto")
    assert adjusted_rand_score(truth, labels) == 1
    choice = facts["choice"]
    assert facts["clear_structure"] and choice["chosen"] == k and facts["warnings"] == []
    assert [point["value"] for point in choice["curve"]] == list(range(2, 21))


def test_the_suggested_cut_of_single_linkage_follows_shapes():
    x, truth = rings(1000)
    assert adjusted_rand_score(truth, fit(x, linkage="single", k="auto")[1]) == 1


@every_linkage
@pytest.mark.parametrize("shape", ["standard_normal", "random"])
def test_shapeless_data_has_no_clear_cut(linkage, shape):
    x = getattr(np.random.default_rng(1), shape)((800, 3)) * [6, 1, 1]
    tree, _, facts = fit(x, linkage=linkage, k="auto")
    assert not facts["clear_structure"] and "no clear" in facts["warnings"][0]
    options = replace(AgglomerativeOptions(linkage=linkage, k="auto"), minK=1)
    assert cut_tree(tree, options).summary.clusterSizes == [800]


@every_linkage
@pytest.mark.parametrize(("values", "repeats", "k"), [(1, 1, 1), (1, 9, 1), (2, 1, 2), (3, 50, 3)])
def test_the_suggested_cut_of_very_few_values(linkage, values, repeats, k):
    x = np.repeat(np.arange(values) * 2.0, repeats)[:, None]
    assert fit(x, linkage=linkage, k="auto")[2]["sizes"] == [repeats] * k


def test_two_parted_groups_are_clear_though_each_is_long():
    x = np.random.default_rng(0).normal(size=(600, 2)) * [1, 2.6]
    x[:300, 0] += 7
    facts = fit(x, k="auto")[2]
    assert facts["clear_structure"] and facts["sizes"] == [300, 300]
