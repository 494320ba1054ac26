"""Mixtures over categories, counts and piles."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score

import clustering_spark
from clustering_spark import GaussianMixture, GaussianMixtureModel
from clustering_spark.core.categories import Category, as_metadata
from clustering_spark.engine.runner import checkpointing
from tests.helpers import column, frame

KINDS = ["full", "tied", "diag", "spherical"]
# A number, a category of three values, a flag, and another number.
CATEGORIES = [Category(1, 3, 1.5), Category(4, 1, 2.0)]
SHARES = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])
FLAGGED = np.array([0.9, 0.2])
SAVED = Path(__file__).parents[2] / "saved_models" / "v2" / "mixture_with_categories"


def rows(n, apart=3.0):
    """Features, their classes, and the two categories as codes, with -1 for a gap."""
    rng = np.random.default_rng(0)
    truth = (rng.random(n) < 0.4).astype(int)
    code = (rng.random((n, 1)) > SHARES[truth].cumsum(axis=1)).sum(axis=1)
    flag = (rng.random(n) < FLAGGED[truth]).astype(int)
    numbers = rng.normal(size=(n, 2)) + apart * truth[:, None]
    x = np.column_stack([numbers[:, 0], 1.5 * np.eye(3)[code], 2.0 * flag, numbers[:, 1]])
    x[::7, 1:4], x[::11, 4] = x[:, 1:4].mean(axis=0), x[:, 4].mean()
    code[::7], flag[::11] = -1, -1
    return x, truth, code, flag


def table(x, categories=CATEGORIES):
    df = pd.DataFrame({"features": list(x)})
    df.attrs["metadata"] = {"features": as_metadata(categories)}
    return df


def joint_logs(model, x, code, flag):
    """(n, k), by the textbook. A gap's code picks the last column, whose log is 0."""
    numbers, logs = [0, 5], []
    for weight, gaussian in zip(model.weights, model.gaussians, strict=True):
        mean, covariance = gaussian.mean.toArray(), gaussian.cov.toArray()
        normal = multivariate_normal(mean[numbers], covariance[np.ix_(numbers, numbers)])
        shares, flags = [*mean[1:4] / 1.5, 1], [1 - mean[4] / 2, mean[4] / 2, 1]
        held = np.log(shares)[code] + np.log(flags)[flag]
        logs.append(np.log(weight) + normal.logpdf(x[:, numbers]) + held)
    return np.column_stack(logs)


@pytest.mark.parametrize(("kind", "covariances"), list(zip(KINDS, [6, 3, 4, 2], strict=True)))
def test_the_planted_shares_are_found_and_a_gap_counts_for_nothing(kind, covariances):
    x, _, code, flag = rows(4000)
    model = GaussianMixture(k=2, covarianceType=kind).fit(table(x))
    np.testing.assert_allclose(model.means[:, 1:4] / 1.5, SHARES, atol=0.03)
    np.testing.assert_allclose(model.means[:, 4] / 2, FLAGGED, atol=0.03)
    logs = joint_logs(model, x, code, flag)
    np.testing.assert_allclose(model.predictProbability(x), softmax(logs, axis=1), atol=1e-9)
    parameters = 1 + 2 * (2 + 2 + 1) + covariances
    bic = parameters * np.log(len(x)) - 2 * logsumexp(logs, axis=1).sum()
    assert model.summary.bic == pytest.approx(bic)


def test_a_distributed_iteration_gives_weighted_counts(spark):
    x, _, code, flag = rows(300)
    w = np.random.default_rng(1).uniform(0.5, 2, len(x))
    before = GaussianMixture(k=2, maxIter=0).fit(table(x + np.eye(6)[0]))
    df = frame(spark, x, w).withColumn(
        "features", F.col("features").alias("features", metadata=as_metadata(CATEGORIES))
    )
    settings = {"tol": 0, "maxIter": 1, "sampleRows": 20, "weightCol": "weight"}
    after = GaussianMixture(**before._fitted.as_start(), **settings).fit(df)
    owned = softmax(joint_logs(before, x, code, flag), axis=1) * w[:, None]
    counts = owned.T @ (code[:, None] == np.arange(3)) + w.mean() / 3
    np.testing.assert_allclose(after.means[:, 1:4], 1.5 * counts / counts.sum(axis=1)[:, None])
    labels = joint_logs(after, x, code, flag).argmax(axis=1)
    assert column(after.transform(df)).tolist() == labels.tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_categories_alone_are_a_latent_class_model(kind):
    rng, truth = np.random.default_rng(0), np.arange(600) % 3
    codes = np.where(rng.random((600, 10)) < 0.85, truth[:, None], rng.integers(3, size=(600, 10)))
    x = np.eye(3)[codes].reshape(600, 30)
    df = table(x, [Category(3 * at, 3, 1.0) for at in range(10)])
    model = GaussianMixture(k="auto", maxK=5, covarianceType=kind).fit(df)
    assert adjusted_rand_score(truth, model.predict(x)) > 0.99
    assert model.summary.choice["clear_structure"]
    again = GaussianMixture(covarianceType=kind, **model._fitted.as_start()).fit(df)
    np.testing.assert_allclose(again.means, model.means, atol=1e-3)


def test_drawn_rows_have_one_value_of_each_category():
    model = GaussianMixture(k=2).fit(table(rows(1000)[0]))
    x, components = model.sample(20_000)
    assert (np.sort(x[:, 1:4]) == [0, 0, 1.5]).all() and set(x[:, 4]) == {0, 2}
    np.testing.assert_allclose(x[components == 1].mean(axis=0), model.means[1], atol=0.05)


def test_a_fit_goes_on_from_a_checkpoint():
    class Store(list):
        def load(self, fingerprint):
            return self[-1] if self else None

        def save(self, fingerprint, state):
            self.append(state)

    df, settings = table(rows(500, apart=1)[0]), {"k": 2, "tol": 0, "sampleRows": 50}
    whole = GaussianMixture(maxIter=6, **settings).fit(df)
    with checkpointing(Store()):
        GaussianMixture(maxIter=3, **settings).fit(df)
        resumed = GaussianMixture(maxIter=6, **settings).fit(df)
    np.testing.assert_allclose(resumed.means, whole.means)


def test_a_saved_model_keeps_its_categories(tmp_path):
    x, truth, code, flag = rows(200)
    fresh = GaussianMixture(k=2).fit(table(x))
    fresh.save(tmp_path / "model")
    # A release that knows no categories must refuse it.
    assert json.loads((tmp_path / "model/metadata/part-00000").read_text())["formatVersion"] == 2
    for folder in (tmp_path / "model", SAVED):
        model = GaussianMixtureModel.load(str(folder))
        logs = joint_logs(model, x, code, flag)
        np.testing.assert_allclose(model.predictLogDensity(x), logsumexp(logs, axis=1))
        labels = clustering_spark.load(str(folder)).predict(x)
        assert labels.tolist() == logs.argmax(axis=1).tolist()
        assert adjusted_rand_score(truth, labels) > 0.9


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_a_count_keeps_the_variance_of_its_rounding(kind):
    rng, truth = np.random.default_rng(0), np.arange(900) % 3
    x = np.column_stack([5 * truth + rng.normal(size=900), rng.integers(2007, 2010, 900)])
    model = GaussianMixture(k=3, covarianceType=kind).fit(x)
    assert adjusted_rand_score(truth, model.predict(x)) > 0.9
    many = GaussianMixture(k=9, covarianceType=kind).fit(x)
    assert min(gaussian.cov[1, 1] for gaussian in many.gaussians) >= 1 / 12


def test_two_counts_cannot_collapse_along_their_difference():
    rng = np.random.default_rng(0)
    orders = rng.poisson(6, 600)
    x = np.column_stack([orders, orders + rng.integers(2, size=600), rng.normal(size=600)])
    assert np.linalg.eigvalsh(GaussianMixture(k=2).fit(x).covariances[:, :2, :2]).min() >= 1 / 12


def test_in_a_table_neither_a_count_on_a_log_scale_nor_a_pile_is_a_spike():
    rng, truth = np.random.default_rng(0), np.arange(1200) % 2
    orders = np.log(rng.geometric(0.4, 1200))
    loan = rng.gamma(2, size=1200) * (rng.random(1200) < 0.4)
    x = np.column_stack([6 * truth + rng.normal(size=1200), orders, loan])
    model = GaussianMixture(k=2).fit(table(x, []))
    assert adjusted_rand_score(truth, model.predict(x)) > 0.95
    many = GaussianMixture(k=6).fit(table(x, []))
    assert many.covariances[:, 1, 1].min() >= np.log(2) ** 2 / 12
    assert many.covariances[:, 2, 2].min() >= 0.1
