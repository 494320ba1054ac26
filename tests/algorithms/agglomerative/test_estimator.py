import json
from pathlib import Path

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.linalg import Vectors
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from clustering_spark import AgglomerativeClustering, AgglomerativeClusteringModel, InputError
from tests.helpers import blobs, column, frame

X, TRUTH = blobs(300, 3, 4, seed=2)


@pytest.fixture(scope="module")
def fitted(spark):
    return AgglomerativeClustering(k=4, linkage="average").fit(frame(spark, X))


def test_the_exact_tree_is_scipys_over_the_leaves(spark, fitted):
    leaves, summary = fitted.leaves(), fitted.summary
    np.testing.assert_array_equal(leaves, np.unique(X, axis=0))
    expected = hierarchy.linkage(leaves, "average")
    np.testing.assert_allclose(fitted.linkageMatrix(), expected, rtol=1e-9)
    labels = column(summary.predictions)
    assert adjusted_rand_score(TRUTH, labels) == 1
    assert summary.clusterSizes == np.bincount(labels).tolist() == sorted(np.bincount(TRUTH))[::-1]
    assert summary.isExact and summary.numLeaves == 300 and summary.warnings == []
    assert summary.height == pytest.approx(expected[-4, 2])


def test_new_rows_take_the_cluster_of_the_nearest_leaf(spark, fitted):
    new = np.random.default_rng(0).normal(0, 10, (200, 3))
    expected = fitted.leafClusters()[cdist(new, fitted.leaves()).argmin(axis=1)]
    np.testing.assert_array_equal(column(fitted.transform(frame(spark, new))), expected)
    assert fitted.predict(Vectors.dense(new[0])) == expected[0]


def test_another_cut_is_a_new_model(spark, fitted):
    tree = fitted.linkageMatrix()
    finer = fitted.cut(distanceThreshold=tree[-9, 2])
    expected = hierarchy.fcluster(tree, tree[-9, 2], "distance")
    assert adjusted_rand_score(expected, finer.leafClusters()) == 1
    assert (finer.getK(), finer.summary.k, fitted.getK(), fitted.summary.k) == (None, 9, 4, 4)
    assert np.bincount(column(finer.summary.predictions)).tolist() == finer.summary.clusterSizes
    suggested = finer.cut(k="auto")
    assert suggested.getDistanceThreshold() is None
    assert json.loads(json.dumps(suggested.summary.describe()))["choice"]["chosen"] == 4


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "Neither k nor distanceThreshold"),
        ({"k": 2, "distanceThreshold": 1.0}, "both set"),
        ({"k": 0}, "k must be"),
        ({"distanceThreshold": -1}, "distanceThreshold must be"),
    ],
)
def test_one_stop_must_be_given(spark, fitted, values, message):
    with pytest.raises(InputError, match=message):
        AgglomerativeClustering(**values).fit(frame(spark, X))
    with pytest.raises(InputError, match=message):
        fitted.cut(**values)


@pytest.mark.parametrize("metric", ["cosine", "haversine"])
def test_ward_takes_no_other_metric(spark, metric):
    with pytest.raises(InputError, match="Ward linkage needs the euclidean metric"):
        AgglomerativeClustering(k=2, metric=metric).fit(frame(spark, X))


def test_haversine_refuses_what_is_no_position(spark):
    tree = AgglomerativeClustering(k=2, metric="haversine", linkage="average")
    with pytest.raises(InputError, match="the rows have 3"):
        tree.fit(frame(spark, np.eye(3)))
    with pytest.raises(InputError, match="latitude column first"):
        tree.setFeaturesCols(["lon", "lat"]).fit(spark.createDataFrame([(8, 50)], ["lon", "lat"]))


def test_repeated_rows_are_one_leaf(spark):
    x = np.array([[0.0], [0], [0], [5], [9]])
    model = AgglomerativeClustering(k=4).fit(frame(spark, x, partitions=6))
    assert model.leafSizes().tolist() == model.summary.clusterSizes == [3, 1, 1]
    assert model.linkageMatrix()[:, 2] == pytest.approx(hierarchy.linkage(x, "ward")[2:, 2])
    assert "only 3 distinct rows" in model.summary.warnings[0]


def test_the_sampled_tree_labels_every_row_whatever_the_partitions(spark):
    x, truth = blobs(2500, 2, 4, spread=40)
    estimator = AgglomerativeClustering(k=4, linkage="single", maxExactRows=100, numLeaves=50)
    model, other = (estimator.fit(frame(spark, x, partitions=count)) for count in (1, 3))
    np.testing.assert_array_equal(model.linkageMatrix(), other.linkageMatrix())
    labels = column(model.summary.predictions)
    assert adjusted_rand_score(truth, labels) == 1
    assert not model.summary.isExact and model.leaves().shape == (50, 2)
    assert model.summary.clusterSizes == np.bincount(labels).tolist()
    with pytest.raises(InputError, match="numLeaves at several times k"):
        model.cut(k=51)


def test_sampled_sizes_count_repeated_rows(spark):
    x = np.repeat(X, 2, axis=0)
    model = AgglomerativeClustering(k=4, maxExactRows=10, numLeaves=40).fit(frame(spark, x))
    assert model.summary.clusterSizes == sorted(2 * np.bincount(TRUTH))[::-1]


def test_haversine_joins_places_across_the_date_line(spark):
    places = np.array([[0, 179.99], [0, -179.99], [0, 179.0], [50, 8]])
    estimator = AgglomerativeClustering(metric="haversine", linkage="complete", distanceThreshold=3)
    model = estimator.fit(frame(spark, places))
    assert model.linkageMatrix()[0, 2] == pytest.approx(6371.0088 * np.radians(0.02))
    np.testing.assert_allclose(np.sort(model.leaves(), axis=0), np.sort(places, axis=0))
    assert model.predict([0.01, 180]) == 0 and model.summary.clusterSizes == [2, 1, 1]


def test_a_saved_pipeline_of_sparse_rows_can_be_cut_again(spark, tmp_path):
    rows = [(i, Vectors.sparse(50_000, {i % 3: 9.0, 10 + i: 1.0})) for i in range(30)]
    data = spark.createDataFrame(rows, ["id", "features"])
    stage = AgglomerativeClustering(k=2, linkage="average", metric="cosine")
    Pipeline(stages=[stage]).fit(data).save(str(tmp_path / "model"))
    loaded = PipelineModel.load(str(tmp_path / "model")).stages[0]
    assert loaded.leaves().shape == (30, 50_000) and loaded.leaves().nnz == 60
    labels = column(loaded.cut(k=3).transform(data))
    assert adjusted_rand_score(np.arange(30) % 3, labels) == 1


def test_a_model_saved_in_format_1_still_loads(spark):
    """Single linkage at k = 3 on the rows 0, 1, 2, 10, 11 and 30."""
    path = Path(__file__).parents[2] / "saved_models" / "v1" / "agglomerative"
    model = AgglomerativeClusteringModel.load(str(path))
    assert [model.predict([value]) for value in (-4, 9, 25)] == [0, 1, 2]
    assert model.linkageMatrix()[:, 2].tolist() == [1, 1, 1, 8, 19]
    assert model.cut(distanceThreshold=8).summary.clusterSizes == [5, 1]
