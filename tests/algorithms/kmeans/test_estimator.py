import numpy as np
import pyspark.ml.clustering
import pytest
from chispa import assert_df_equality
from pyspark.ml.evaluation import ClusteringEvaluator as MLlibEvaluator
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from pyspark.sql import functions as F
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans as SklearnKMeans
from sklearn.metrics import adjusted_rand_score

from clustering_spark import ClusteringEvaluator, GaussianMixture, InputError, KMeans
from tests.helpers import blobs, column, frame, separated_blobs


def test_the_distributed_path_equals_scikit_learn(spark):
    x, _ = blobs(1000, 3, 4, spread=1.5)
    df = frame(spark, x)
    model = KMeans(initialCenters=x[:4], tol=0, maxIter=3, sampleRows=20, distanceCol="d").fit(df)
    theirs = SklearnKMeans(4, init=x[:4], tol=0, max_iter=3).fit(x)
    np.testing.assert_allclose(model.clusterCenters(), theirs.cluster_centers_, atol=1e-9)
    np.testing.assert_array_equal(column(model.transform(df)), theirs.labels_)
    np.testing.assert_allclose(column(model.transform(df), "d"), theirs.transform(x).min(axis=1))
    assert model.summary.numIter == 3


def test_partitioning_and_order_change_nothing(spark):
    x, _ = blobs(2000, 3, 6, spread=1)
    fit = KMeans(k=7, sampleRows=300, maxIter=2).fit
    first = fit(frame(spark, x, partitions=1))
    for rows, partitions in [(x[::-1], 7), (np.random.default_rng(0).permutation(x), 64)]:
        other = fit(frame(spark, rows).repartition(partitions))
        np.testing.assert_allclose(other.clusterCenters(), first.clusterCenters(), atol=1e-9)


def test_a_row_of_no_weight_changes_nothing(spark):
    x, _ = blobs(200, 2, 2)
    fit = KMeans(weightCol="weight").fit
    padded = fit(frame(spark, np.vstack([x, [1e9, 1e9]]), [1] * 200 + [0]))
    plain = fit(frame(spark, x, [1] * 200))
    np.testing.assert_array_equal(padded.clusterCenters(), plain.clusterCenters())


def test_cosine_on_sparse_vectors(spark):
    x = np.zeros((5, 300))
    x[:3, :2], x[3:, 298:] = [[1, 0.1], [50, 1], [0.2, 0.1]], [[1, 1], [30, 40]]
    rows = [(i, Vectors.sparse(300, {j: v for j, v in enumerate(r) if v})) for i, r in enumerate(x)]
    df = spark.createDataFrame(rows, ["id", "features"])
    model = KMeans(distanceMeasure="cosine", distanceCol="d").fit(df)
    unit = x / np.linalg.norm(x, axis=1, keepdims=True)
    expected = cdist(x, [unit[:3].sum(axis=0), unit[3:].sum(axis=0)], "cosine").min(axis=1)
    np.testing.assert_allclose(column(model.transform(df), "d"), expected, atol=1e-12)
    assert model.summary.trainingCost == pytest.approx(expected.sum())
    assert model.predict(rows[4][1]) == 1
    with pytest.raises(InputError, match="all zeros"):
        model.predict(np.zeros(300))


def test_vectors_straight_from_parquet_are_labelled_and_partitions_are_pruned(spark, tmp_path):
    rows = [(i, Vectors.dense([9.0 * i]), i) for i in range(2)]
    path = str(tmp_path / "rows")
    spark.createDataFrame(rows, ["id", "features", "day"]).write.partitionBy("day").parquet(path)
    labelled = (
        KMeans(initialCenters=[[9], [0]])
        .fit(np.array([[9], [0]]))
        .transform(spark.read.parquet(path))
    )
    expected = spark.createDataFrame([(*rows[0], 1), (*rows[1], 0)], labelled.schema)
    assert_df_equality(labelled, expected, ignore_row_order=True)
    for file in tmp_path.glob("rows/day=0/*.parquet"):
        file.write_bytes(b"unreadable")
    assert_df_equality(labelled.where("day = 1"), expected.where("day = 1"))


def test_outliers_are_labelled_minus_one(spark):
    x, _ = blobs(200, 2, 2)
    x[:4] += [[90, 0], [0, 900], [-70, 0], [0, -300]]
    df = frame(spark, x)
    labels = column(KMeans(outlierFraction=0.02).fit(df).transform(df))
    assert np.flatnonzero(labels == -1).tolist() == [0, 1, 2, 3]


def test_a_program_for_mllib_runs(spark):
    points = [[0.0, 0.0], [1.0, 1.0], [9.0, 8.0], [8.0, 9.0]]
    df = spark.createDataFrame([(Vectors.dense(p), 2.0) for p in points], ["features", "w"])
    kmeans = KMeans(k=2, initSteps=3, seed=None).setSeed(1).setWeightCol("w").setMaxIter(10)
    kmeans.clear(kmeans.maxIter)
    assert (kmeans.getSolver(), kmeans.getMaxIter()) == ("auto", 100)
    model = kmeans.fit(df).setPredictionCol("group")
    assert (model.getMaxBlockSizeInMB(), model.getDistanceMeasure()) == (0.0, "euclidean")
    summary = model.summary
    assert (summary.k, summary.clusterSizes, summary.trainingCost) == (2, [2, 2], 4.0)
    assert_df_equality(
        summary.cluster,
        spark.createDataFrame([[0], [0], [1], [1]], "group int"),
        ignore_metadata=True,
    )
    assert np.array(model.clusterCenters()).tolist() == [[0.5, 0.5], [8.5, 8.5]]


def test_cross_validation_in_threads_picks_the_true_k(spark):
    x, _ = separated_blobs(300, 2, 3, apart=15)
    df = frame(spark, x).select(array_to_vector(F.col("features")).alias("features"))
    kmeans = KMeans()
    grid = ParamGridBuilder().addGrid(kmeans.k, [6, 3]).build()
    search = CrossValidator(
        estimator=kmeans,
        estimatorParamMaps=grid,
        evaluator=MLlibEvaluator(),
        numFolds=2,
        parallelism=2,
    )
    assert search.fit(df).bestModel.getK() == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"maxIters": 3}, 'Did you mean "maxIter"'),
        ({"featuresCol": "feature"}, 'Did you mean "features"'),
        ({"n_clusters": 3}, "It has featuresCol, .* k, "),
        ({"featuresCol": "x"}, "no column .* set featuresCols"),
        ({"featuresCol": "id"}, "set featuresCols"),
        ({"featuresCols": ["features"]}, "not numbers"),
        ({"k": 3, "initialCenters": [[0, 0]]}, "k is 3, but initialCenters has 1"),
        ({"initialCenters": [[0]]}, "have 1 features, but the rows have 2"),
        ({"k": 10**9}, "14.9 GiB"),
    ],
)
def test_wrong_settings_are_named(spark, settings, message):
    with pytest.raises(InputError, match=message):
        KMeans(**settings).fit(spark.range(3).withColumn("features", F.array("id", "id")))


def test_every_parameter_of_mllibs_is_taken(spark):
    for name, ours in (("KMeans", KMeans), ("GaussianMixture", GaussianMixture)):
        theirs = {param.name for param in getattr(pyspark.ml.clustering, name)().params}
        assert theirs <= {param.name for param in ours().params}


@pytest.mark.parametrize("lacking", [0, 300])
def test_sparse_rows_far_from_zero_are_clustered_as_dense_ones_are(lacking):
    rng = np.random.default_rng(0)
    x, truth = (
        rng.random((3000, 100)) * (rng.random((3000, 100)) < 0.03),
        rng.integers(3, size=3000),
    )
    x[:, 7] = 1.7e9 + 20 * truth + rng.normal(size=3000)
    x[:lacking, 7], truth[:lacking] = 0, 3
    k, stored = len(set(truth)), sparse.csr_array(x)
    model = KMeans(k=k, distanceCol="distance").fit(stored)
    distances = cdist(x, model.clusterCenters())
    labelled = model.transform(stored)
    np.testing.assert_array_equal(labelled.prediction, distances.argmin(axis=1))
    np.testing.assert_allclose(labelled.distance, distances.min(axis=1), rtol=1e-6)
    assert adjusted_rand_score(truth, labelled.prediction) == 1
    assert model.summary.trainingCost == pytest.approx(KMeans(k=k).fit(x).summary.trainingCost)
    for name in ("silhouette", "daviesBouldin"):
        evaluator = ClusteringEvaluator(metricName=name, distanceMeasure="squaredEuclidean")
        expected = evaluator.evaluate(np.c_[x, labelled.prediction])
        assert evaluator.evaluate(labelled) == pytest.approx(expected, rel=1e-5)
