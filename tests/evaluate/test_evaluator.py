import numpy as np
import pytest
from pyspark.ml.evaluation import ClusteringEvaluator as MLlibEvaluator
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator
from sklearn import metrics

from clustering_spark import AgglomerativeClustering, ClusteringEvaluator, InputError
from tests.helpers import blobs, frame

X, LABELS = blobs(120, 3, 3, spread=2)
X[X < 0] = 0
X[:, 0] += 1


def stored(row, number):
    """Dense and sparse vectors by turns."""
    return Vectors.dense(row) if number % 2 else Vectors.sparse(3, dict(enumerate(row)))


@pytest.fixture(scope="module")
def scored(spark):
    rows = [(stored(x, i), *x, int(LABELS[i])) for i, x in enumerate(X.tolist())]
    return spark.createDataFrame(rows, ["features", "a", "b.b", "c", "prediction"]).repartition(2)


@pytest.mark.parametrize("measure", ["squaredEuclidean", "cosine"])
def test_it_gives_mllibs_silhouette(scored, measure):
    expected = MLlibEvaluator(distanceMeasure=measure).evaluate(scored)
    ours = ClusteringEvaluator(maxExactRows=10).setDistanceMeasure(measure)
    assert ours.evaluate(scored) == pytest.approx(expected, rel=1e-9)


def test_separate_columns_and_parameters_at_the_call(scored):
    evaluator = ClusteringEvaluator(featuresCols=["a", "b.b", "c"])
    assert evaluator.evaluate(scored) == pytest.approx(metrics.silhouette_score(X, LABELS), 1e-9)
    other = {evaluator.metricName: "daviesBouldin"}
    expected = metrics.davies_bouldin_score(X, LABELS)
    assert evaluator.evaluate(scored, other) == pytest.approx(expected, rel=1e-9)
    assert evaluator.isLargerBetter() and not evaluator.copy(other).isLargerBetter()


def test_noise_and_skipped_rows_are_left_out_and_counted(spark):
    rows = [(x, int(label), 1.0) for x, label in zip(X.tolist(), LABELS, strict=True)]
    far = [50.0, 50.0, 50.0]
    rows += [(far, -1, 1.0)] * 2 + [(far, None, 1.0), (None, 0, 1.0), (far, 0, 0.0)]
    data = spark.createDataFrame(rows, "features array<double>, prediction int, w double")
    found = ClusteringEvaluator(metricName="calinskiHarabasz", weightCol="w").score(data)
    assert found.value == pytest.approx(metrics.calinski_harabasz_score(X, LABELS), rel=1e-9)
    assert (found.rows, found.noise, found.skipped) == (120, 2, 3)


def test_adjusted_rand_takes_any_classes_and_counts_noise_as_a_cluster(spark):
    rng = np.random.default_rng(0)
    clusters = np.where(rng.random(120) < 0.2, -1, LABELS)
    weights = rng.integers(1, 4, 120)
    rows = [(int(c), "abc"[t], int(w)) for c, t, w in zip(clusters, LABELS, weights, strict=True)]
    rows += [(None, "a", 1), (0, None, 1)]
    data = spark.createDataFrame(rows, "prediction int, kind string, w int")
    found = ClusteringEvaluator(metricName="adjustedRand", labelCol="kind", weightCol="w").score(
        data
    )
    expected = metrics.adjusted_rand_score(np.repeat(LABELS, weights), np.repeat(clusters, weights))
    assert found.value == pytest.approx(expected, rel=1e-9)
    assert (found.rows, found.noise, found.skipped) == (120, (clusters == -1).sum(), 2)


def test_adjusted_rand_of_one_cluster_and_of_no_rows(spark):
    data = spark.range(5).selectExpr("0 AS prediction", "1.5D AS label")
    evaluator = ClusteringEvaluator(metricName="adjustedRand")
    assert evaluator.evaluate(data) == 1
    with pytest.raises(InputError, match="No row has a cluster"):
        evaluator.evaluate(data.limit(0))


def test_cross_validation_picks_the_true_k(spark):
    estimator = AgglomerativeClustering()
    data = frame(spark, blobs(90, 2, 3, spread=30)[0], partitions=1)
    grid = [{estimator.k: k} for k in (5, 3)]
    search = CrossValidator(
        estimator=estimator,
        estimatorParamMaps=grid,
        evaluator=ClusteringEvaluator(),
        numFolds=2,
        parallelism=2,
        seed=0,
    )
    assert search.fit(data).bestModel.summary.k == 3


def test_it_can_be_saved(spark, tmp_path):
    ClusteringEvaluator(metricName="adjustedRand", labelCol="kind").save(str(tmp_path / "it"))
    assert ClusteringEvaluator.load(str(tmp_path / "it")).getLabelCol() == "kind"
