"""The back end for pandas and NumPy gives what Spark gives."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.linalg import Vectors
from scipy import sparse
from sklearn import metrics

import clustering_spark
from clustering_spark import ClusteringEvaluator, GaussianMixture, InputError, KMeans
from clustering_spark.core import survey
from tests.helpers import blobs, column, frame

X, TRUTH = blobs(1500, 3, 4, spread=4)
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(X)).astype(float)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("KMeans", {"k": "auto", "maxK": 6, "sampleRows": 300, "distanceMeasure": "cosine"}),
        ("GaussianMixture", {"k": 6, "sampleRows": 300, "maxIter": 3}),
        ("DBSCAN", {"eps": 0.6, "maxRegionRows": 500}),
        ("AgglomerativeClustering", {"k": 7, "maxExactRows": 0, "numLeaves": 50}),
    ],
)
def test_the_model_is_the_one_that_spark_fits(spark, name, settings):
    estimator = getattr(clustering_spark, name)(weightCol="weight", **settings)
    rows = pd.DataFrame({"features": list(X), "weight": WEIGHTS})[::-1]
    here, there = estimator.fit(rows), estimator.fit(frame(spark, X, WEIGHTS, partitions=3))
    assert here.summary.clusterSizes == there.summary.clusterSizes
    for key in {"centers", "means", "covariances", "linkage"} & there._state().keys():
        np.testing.assert_allclose(here._state()[key], there._state()[key], rtol=1e-9)
    np.testing.assert_array_equal(here.predict(X), column(there.transform(frame(spark, X))))


def test_dbscan_of_more_rows_than_the_survey_keeps(monkeypatch):
    whole = clustering_spark.DBSCAN(eps=0.6).fit(X)
    monkeypatch.setattr(survey, "_COLLECT_ROWS", 100)
    np.testing.assert_array_equal(
        clustering_spark.DBSCAN(eps=0.6).fit(X).predict(X), whole.predict(X)
    )


def test_every_form_of_the_same_rows_gives_one_model():
    x = np.round(X[:200])
    expected = KMeans(k=4).fit(x).clusterCenters()
    cells = [
        list(x),
        x.tolist(),
        [Vectors.dense(row) for row in x],
        [Vectors.sparse(3, range(3), row) for row in x],
    ]
    forms = [
        np.asfortranarray(x),
        x.astype(np.float32),
        x.astype(int),
        x.tolist(),
        sparse.coo_matrix(x),
    ]
    for form in [*forms, *(pd.DataFrame({"features": each}) for each in cells)]:
        np.testing.assert_array_equal(KMeans(k=4).fit(form).clusterCenters(), expected)
    columns = pd.DataFrame(
        {"a": pd.array(x[:, 0], "Int64"), 1: map(Decimal, x[:, 1]), "c": x[:, 2]}
    )
    for form in (columns, x):
        model = KMeans(k=4, featuresCols=["A", "1", "c"]).fit(form)
        np.testing.assert_array_equal(model.clusterCenters(), expected)


def test_transform_gives_a_dataframe_with_nulls_for_invalid_rows():
    model = GaussianMixture(k=4, handleInvalid="keep", logDensityCol="density").fit(X)
    found = model.transform(np.vstack([X[:2], [[0, np.inf, 0]]]))
    assert list(found.columns) == ["features", "probability", "prediction", "density"]
    assert found.drop(columns="features").isna().to_numpy().tolist() == [[False] * 3] * 2 + [
        [True] * 3
    ]
    np.testing.assert_allclose(np.stack(found.probability[:2]), model.predictProbability(X[:2]))
    assert found.density[0] == pytest.approx(model.predictLogDensity(X[0]))
    assert model.summary.cluster.shape == (len(X), 1) and model.transform(X[:0]).shape == (0, 4)


def test_many_rows_are_labelled_in_their_order():
    model, x = KMeans(k=4).fit(X), blobs(70_000, 3, 4, spread=4)[0]
    expected = metrics.pairwise_distances_argmin(x, model.clusterCenters())
    np.testing.assert_array_equal(model.predict(x), expected)
    np.testing.assert_array_equal(model.predict(x[:5]), expected[:5])


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("silhouette", metrics.silhouette_score(X, TRUTH)),
        ("daviesBouldin", metrics.davies_bouldin_score(X, TRUTH)),
        ("calinskiHarabasz", metrics.calinski_harabasz_score(X, TRUTH)),
    ],
)
def test_the_scores_are_scikit_learns(name, reference):
    rows = pd.DataFrame({"features": [*X, None, X[0]], "prediction": pd.array([*TRUTH, 0, None])})
    score = ClusteringEvaluator(metricName=name).score(rows)
    assert (score.value, score.rows, score.skipped) == (pytest.approx(reference), len(X), 2)
    assert ClusteringEvaluator(metricName=name).evaluate(np.c_[X, TRUTH]) == pytest.approx(
        reference
    )


def test_adjusted_rand_counts_weights_as_repeats():
    found, repeats = KMeans(k=3).fit(X).predict(X) - 1, WEIGHTS.astype(int)
    rows = pd.DataFrame({"prediction": found, "label": np.array(list("abcd"))[TRUTH], "w": WEIGHTS})
    score = ClusteringEvaluator(metricName="adjustedRand", weightCol="w").score(rows)
    expected = metrics.adjusted_rand_score(TRUTH.repeat(repeats), found.repeat(repeats))
    assert score.value == pytest.approx(expected)
    assert (score.noise, score.skipped) == (sum((found < 0) & (repeats > 0)), sum(repeats == 0))


@pytest.mark.parametrize(
    ("data", "columns", "message"),
    [
        (np.ones(5), None, "1 dimension.*2-D array"),
        ("rows.csv", None, "a str of 0 dimension"),
        (np.ones((0, 2)), None, "no row to cluster"),
        (np.ones((5, 3)), ["a", "b"], "has 3 columns, but 2 are expected: a, b"),
        (np.array([["1", "2"]]), None, "holds text, not numbers"),
        (pd.DataFrame({"a": [1.0]}), None, 'no column "features".*set featuresCols'),
        (pd.DataFrame({"a": ["1"]}), ["a"], '"a" holds text, not numbers'),
        (pd.DataFrame({"a": pd.to_datetime(["2024-01-01"])}), ["a"], '"a" holds datetime64'),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ["a"], '2 columns named "a"'),
        (pd.DataFrame({"features": [1.0]}), None, "not vectors or arrays"),
        (pd.DataFrame({"features": [[1, 2], [3]]}), None, r"the row \[3\] has 1"),
        (pd.DataFrame({"a": [1, None]}), ["a"], '"a" has null, NaN or infinity'),
    ],
)
def test_wrong_data_is_named(data, columns, message):
    with pytest.raises(InputError, match=message):
        KMeans(featuresCols=columns).fit(data)


def test_a_row_of_another_width_is_named():
    with pytest.raises(InputError, match="The model has 3 features, but the rows have 2"):
        KMeans().fit(X).predict([1, 2])


def test_editing_the_result_leaves_the_input_alone():
    rows, x = pd.DataFrame({"x": [1.0, 2, 8, 9]}), np.eye(3)
    labelled = KMeans(featuresCols=["x"]).fit(rows).transform(rows)
    labelled.loc[0, "x"] = -1
    KMeans().fit(x).transform(x)["features"][0][0] = -1
    assert (rows.x[0], x[0, 0]) == (1, 1)


def test_features_alone_are_not_scored_as_if_one_were_the_cluster():
    with pytest.raises(InputError, match="last column of whole cluster ids"):
        ClusteringEvaluator().evaluate(X)


def test_one_invalid_row_has_no_int_and_no_rows_give_no_labels():
    model = KMeans(handleInvalid="keep").fit(X)
    with pytest.raises(InputError, match=r"no cluster. Give \[row\]"):
        model.predict([np.nan, 1, 1])
    assert model.predict([[np.nan, 1, 1]]).tolist() == [None]
    assert model.predict([]).tolist() == []
