import numpy as np
import pytest
from pyspark.ml.linalg import Vectors
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture as SklearnMixture

from clustering_spark import GaussianMixture, GaussianMixtureModel
from clustering_spark.algorithms.mixture.fitted import FittedMixture
from tests.helpers import blobs, column, frame


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_distributed_path_equals_scikit_learn_and_scipy(spark):
    x, _ = blobs(600, 3, 2, spread=1)
    df, weights, ones = frame(spark, x), [0.3, 0.7], np.array([np.eye(3)] * 2)
    start = {"initialWeights": weights, "initialMeans": x[:2], "initialCovariances": ones}
    settings = {"regCovar": 1e-6, "tol": 0, "maxIter": 2, "sampleRows": 20, "logDensityCol": "log"}
    model = GaussianMixture(**start, **settings).fit(df)
    theirs = SklearnMixture(
        2, weights_init=weights, means_init=x[:2], precisions_init=ones, tol=0, max_iter=2
    ).fit(x)
    np.testing.assert_allclose(model.covariances, theirs.covariances_, atol=1e-8)
    logs = np.column_stack(
        [multivariate_normal(g.mean, g.cov.toArray()).logpdf(x) for g in model.gaussians]
    ) + np.log(model.weights)
    labelled = model.transform(df)
    np.testing.assert_allclose(column(labelled, "probability"), softmax(logs, axis=1), atol=1e-12)
    np.testing.assert_allclose(column(labelled, "log"), logsumexp(logs, axis=1))
    assert model.predictLogDensity(x[0]) == pytest.approx(logsumexp(logs[0]))
    assert model.summary.logLikelihood == pytest.approx(theirs.score(x) * len(x))


def test_a_program_for_mllib_runs(spark):
    points = [[-5.0, -4.5], [-4.2, -5.1], [0.1, 0.3], [0.6, -0.2], [6.0, 6.4], [6.5, 5.9]]
    df = spark.createDataFrame([(Vectors.dense(point),) for point in points], ["features"])
    model = GaussianMixture(k=3, tol=0.0001, seed=10).setMaxIter(30).fit(df)
    assert (model.getAggregationDepth(), model.summary.clusterSizes) == (2, [2, 2, 2])
    assert model.weights == pytest.approx([1 / 3] * 3)
    assert model.predictProbability(df.head().features).tolist() == [1, 0, 0]
    first = model.gaussiansDF.head()
    assert first.mean.tolist() == pytest.approx([-4.6, -4.8])
    np.testing.assert_allclose(first.cov.toArray(), np.cov(points[:2], rowvar=False) / 2, 1e-4)
    assert model.summary.probability.columns == ["probability"]


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [("tied", [[4, 1], [1, 1]], [[4, 1], [1, 1]]), ("diag", [[1, 1], [9, 4]], [[9, 0], [0, 4]])],
)
def test_drawn_rows_follow_the_model(kind, given, expected):
    means = np.array([[0.0, 0], [10, -10]])
    model = GaussianMixtureModel(
        FittedMixture(kind, np.array([0.2, 0.8]), means, np.array(given, float))
    )
    x, components = model.sample(50_000)
    assert components.mean() == pytest.approx(0.8, abs=0.01)
    np.testing.assert_allclose(x[components == 1].mean(axis=0), means[1], atol=0.05)
    np.testing.assert_allclose(np.cov(x[components == 1].T), expected, atol=0.2)
