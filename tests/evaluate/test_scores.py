"""The scores against scikit-learn's, on rows held in memory."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics

from clustering_spark import InputError
from clustering_spark.core.rows import Block
from clustering_spark.core.statistics import merge_all
from clustering_spark.core.survey import SurveyPlan, survey_blocks
from clustering_spark.engine.rows import Rows
from clustering_spark.evaluate.params import EvaluatorOptions
from clustering_spark.evaluate.passes import score_rows
from tests.helpers import blobs

REFERENCES = {
    ("silhouette", "euclidean"): metrics.silhouette_score,
    ("silhouette", "cosine"): lambda x, y: metrics.silhouette_score(x, y, metric="cosine"),
    ("silhouette", "squaredEuclidean"): lambda x, y: metrics.silhouette_score(
        x, y, metric="sqeuclidean"
    ),
    ("daviesBouldin", "euclidean"): metrics.davies_bouldin_score,
    ("calinskiHarabasz", "euclidean"): metrics.calinski_harabasz_score,
}
every_score = pytest.mark.parametrize(("name", "measure"), REFERENCES)


class Partitioned(Rows):
    """Rows in so many partitions, and an empty one."""

    def __init__(self, x, weights, partitions, collect_rows):
        rows = Block(x, np.ones(x.shape[0]) if weights is None else weights)
        parts = np.array_split(np.arange(x.shape[0]), partitions)
        self._partitions = [[], *([rows.take(part)] for part in parts if len(part))]
        self.survey = self.map_reduce(survey_blocks, SurveyPlan(0, collect_rows)).finish(x.shape[0])

    def map_reduce(self, function, model, result_bytes=0):
        return merge_all(function(blocks, model) for blocks in self._partitions)


def score(
    x, labels, name="silhouette", measure="euclidean", weights=None, store=np.asarray, **more
):
    options = EvaluatorOptions(metricName=name, distanceMeasure=measure, **more)
    rows = Partitioned(store(np.column_stack([x, labels])), weights, 3, options.maxExactRows)
    return score_rows(rows, options)


@every_score
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("collected", [True, False])
def test_scores_equal_scikit_learns(name, measure, store, collected):
    x, labels = blobs(600, 5, 4, spread=1.5)
    x[x < 0.2] = 0
    x[:, 0] += 1
    labels = 7 * labels
    labels[:200] = -1
    # 450 holds the rows of the clusters, but not the noise too.
    found = score(x, labels, name, measure, store=store, maxExactRows=600 if collected else 450)
    assert found.value == pytest.approx(REFERENCES[name, measure](x[200:], labels[200:]), rel=1e-9)
    assert (found.rows, found.noise, found.skipped) == (400, 200, 0)
    assert found.isExact and found.error == 0


@every_score
def test_weights_and_copies_are_repeats(name, measure):
    x, labels = blobs(90, 3, 3, spread=2)
    weights = np.random.default_rng(0).integers(1, 4, 90)
    repeated = np.repeat(x, weights, axis=0), np.repeat(labels, weights)
    expected = pytest.approx(REFERENCES[name, measure](*repeated), rel=1e-8)
    assert score(x, labels, name, measure, weights * 1.0).value == expected
    assert score(*repeated, name, measure).value == expected


@pytest.mark.parametrize("name", ["silhouette", "daviesBouldin", "calinskiHarabasz"])
def test_scores_hold_far_from_zero_and_with_weights_that_are_shares(name):
    x, labels = blobs(300, 2, 3, spread=3)
    found = score(x + 1e9, labels, name, weights=np.full(300, 1 / 300))
    assert found.value == pytest.approx(REFERENCES[name, "euclidean"](x, labels), rel=1e-6)


def test_haversine_silhouette():
    places, labels = blobs(200, 2, 3, spread=3)
    expected = metrics.silhouette_score(np.radians(10 * places), labels, metric="haversine")
    assert score(10 * places, labels, measure="haversine").value == pytest.approx(expected, 1e-9)


@pytest.mark.parametrize("measure", ["euclidean", "cosine", "squaredEuclidean"])
def test_a_row_alone_in_its_cluster_scores_zero(measure):
    x, labels = blobs(50, 3, 2)
    labels[0] = 5
    found = score(x, labels, measure=measure)
    assert found.byCluster[5] == 0
    assert found.value == pytest.approx(REFERENCES["silhouette", measure](x, labels), rel=1e-9)


def test_rows_without_a_direction_are_skipped_under_cosine():
    x, labels = blobs(50, 3, 2)
    x[:3] = 0
    found = score(x, labels, measure="cosine")
    assert (found.rows, found.skipped) == (47, 3)


@every_score
def test_one_cluster_is_an_error(name, measure):
    with pytest.raises(InputError, match="only one cluster, apart from 10 rows of noise"):
        score(blobs(20, 2, 1)[0], np.repeat([-1, 0], 10), name, measure)


def test_the_sampled_silhouette_is_within_its_error():
    x, labels = blobs(5000, 3, 5, spread=2)
    x[:1500] = x[0]
    labels[:1500] = labels[0]
    exact = metrics.silhouette_score(x, labels)
    found = [score(x, labels, maxExactRows=400, seed=seed) for seed in range(12)]
    misses = np.array([(one.value - exact) / one.error for one in found])
    assert not found[0].isExact and found[0].error < 0.02
    assert 0.4 < np.sqrt(np.mean(misses**2)) < 1.8


def test_a_small_cluster_among_many_rows_gets_its_score():
    x, labels = blobs(300_000, 2, 3, spread=20)
    x[:30], labels[:30] = blobs(30, 2, 1, spread=0)[0] + x[-1] + 6, 3
    distances = cdist(x[:30], x)
    inner = distances[:, :30].sum(axis=1) / 29
    outer = np.min([distances[:, labels == other].mean(axis=1) for other in range(3)], axis=0)
    expected = np.mean((outer - inner) / np.maximum(inner, outer))
    assert score(x, labels, maxExactRows=1000).byCluster[3] == pytest.approx(expected, abs=0.005)
