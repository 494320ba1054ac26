"""With no parameters."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

from clustering_spark import DBSCAN, HDBSCAN
from tests.helpers import blobs, separated_blobs


def on_a_grid(rows, side, apart):
    centers = apart * np.mgrid[:side, :side].reshape(2, -1).T
    return datasets.make_blobs(rows, centers=centers, random_state=7)


def ages_and_spend():
    rng = np.random.default_rng(7)
    truth = rng.integers(3, size=20_000)
    x = rng.normal(np.array([[25, 2], [45, 9], [65, 5]])[truth], [3, 0.1])
    return np.column_stack([x[:, 0].round(), x[:, 1]]), truth


CORNERS = [[0, 0], [1, 0], [40, 0]]
SETS = {
    "rings": datasets.make_circles(2000, noise=0.04, factor=0.5, random_state=7),
    "unlike densities": datasets.make_blobs(
        1500, centers=CORNERS, cluster_std=[0.1, 0.1, 5], random_state=7
    ),
    "unlike sizes": datasets.make_blobs(
        [4000, 400, 40], 2, centers=np.multiply(CORNERS, 15), random_state=7
    ),
    "touching": on_a_grid(3600, 5, 5.5),
    "large": separated_blobs(60_000, 2, 2, 8),
    "more than a thousand": on_a_grid(48_000, 40, 20),
    "wide": blobs(1000, 50, 6, spread=2),
    "whole years": ages_and_spend(),
}


@pytest.mark.parametrize("name", SETS)
def test_finds_the_groups(name):
    x, truth = SETS[name]
    model = HDBSCAN(assignNoise=True).fit(x)
    assert model.summary.numClusters == truth.max() + 1
    assert adjusted_rand_score(truth, model.predict(x)) > 0.95
    assert model.summary.choice["clear_structure"]


def test_the_choice_is_plain_hdbscan_at_the_reported_parameters():
    x = SETS["touching"][0]
    model = HDBSCAN().fit(x)
    again = HDBSCAN(minClusterSize=model.summary.minClusterSize, minPts=model.summary.minPts).fit(x)
    assert (model.predict(x) == again.predict(x)).all()


def test_neither_the_unit_nor_repeating_every_row_matters():
    x = SETS["touching"][0]
    labels = HDBSCAN().fit(x).predict(x)
    assert (HDBSCAN().fit(x * 2.0**-40).predict(x * 2.0**-40) == labels).all()
    assert adjusted_rand_score(HDBSCAN().fit(x.repeat(20, axis=0)).predict(x), labels) > 0.99


@pytest.mark.parametrize("draw", ["random", "standard_normal"])
@pytest.mark.parametrize("dim", [1, 2, 8])
def test_says_when_there_is_no_structure(draw, dim):
    summary = HDBSCAN().fit(getattr(np.random.default_rng(7), draw)((2000, dim))).summary
    assert summary.warnings and not summary.choice["clear_structure"]


def test_no_cluster_is_one_value_of_a_skewed_count():
    rng = np.random.default_rng(7)
    orders = rng.geometric(0.35, 4000)
    x = np.log(np.column_stack([orders, orders * rng.lognormal(0, 0.6, len(orders))]))
    labels = HDBSCAN().fit(x).predict(x)
    large = np.flatnonzero(np.bincount(labels + 1)[1:] > 40)
    assert all(len(set(orders[labels == each])) > 1 for each in large)


@pytest.mark.parametrize("method", [HDBSCAN, DBSCAN])
def test_heavy_rows_are_not_clusters_by_themselves(method):
    table = pd.DataFrame(separated_blobs(3000, 2, 3, 12)[0], columns=["a", "b"])
    table["revenue"] = np.random.default_rng(7).lognormal(8, 1.5, len(table))
    assert method(featuresCols=["a", "b"], weightCol="revenue").fit(table).summary.k == 3
