"""What `scale="auto"` and `fill="auto"` decide, and what clustering then finds."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import skew
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import StandardScaler

import clustering_spark
from clustering_spark import Preprocessor
from tests.prepare.tables import AUTO, customers, features, prepared


def found_again(x, truth):
    labels = KMeans(len(set(truth)), n_init=5, random_state=0).fit_predict(x)
    return adjusted_rand_score(truth, labels)


def four_blobs(rows=5000, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(4, size=rows)
    return 50 + 15 * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[truth] + rng.normal(
        size=(rows, 2)
    ), truth


def test_normal_values_and_groups_of_them_are_just_standardised():
    x = np.column_stack([four_blobs(4000)[0], np.random.default_rng(1).normal(size=4000)])
    model, found = prepared(x, **AUTO)
    np.testing.assert_allclose(found, StandardScaler().fit_transform(x), atol=1e-12)
    assert not model.notes


@pytest.mark.parametrize("spread", [0.7, 1, 2])
def test_skew_is_taken_out_and_can_be_undone(spread):
    x = np.random.default_rng(0).lognormal(5, spread, (3000, 1))
    model, found = prepared(x, **AUTO)
    assert skew(x) > 2 and abs(skew(found)) < 0.5
    assert (found.mean(), found.std()) == pytest.approx((0, 1), abs=0.01)
    np.testing.assert_allclose(model.toInputUnits(found), x, rtol=1e-9)
    assert np.isfinite(model.toFeatures([[-5.0]])).all()


@pytest.mark.parametrize("typos", [[999_999], [-999_999, 1e9, 1e200], [999_999] * 4, [150]])
def test_stray_values_change_neither_the_scale_nor_the_groups_and_are_pointed_out(typos):
    x, truth = four_blobs()
    clean = Preprocessor(**AUTO).fit(x[len(typos) :])
    x[: len(typos), 0] = typos
    model, found = prepared(x, strayCol="far", **AUTO)
    assert model.divisors[0] == pytest.approx(clean.divisors[0], rel=1e-4)
    assert found_again(found, truth) > 0.99
    assert f"{max(typos):.15g}" in model.notes[-1] and '"x0"' in model.notes[-1]
    far = model.transform(x)["far"]
    assert far[: len(typos)].min() > 10 and far[len(typos) :].max() < 0.01


def test_skew_is_found_in_short_columns_too():
    x = np.random.default_rng(0).lognormal(5, 1, (200, 40))
    assert np.abs(skew(prepared(x, **AUTO)[1])).max() < 0.8


def test_a_long_tail_is_capped():
    x = np.random.default_rng(0).standard_t(3, (5000, 1))
    model, found = prepared(x, **AUTO)
    assert (found.min(), found.max()) == pytest.approx((-4, 4))
    assert "Capped" in model.notes[0]


@pytest.mark.parametrize("distance", [12, 1000])
def test_a_far_group_of_twenty_rows_in_a_million_keeps_its_place(distance):
    x = np.random.default_rng(0).normal(5, 1, (1_000_000, 1))
    x[:20] += distance
    x[20] = 1e9
    found = Preprocessor(**AUTO).fit(x).toFeatures(x[:20])
    np.testing.assert_allclose(found, x[:20] - 5, rtol=0.01)


def test_well_parted_groups_of_unequal_size_are_not_taken_for_skew():
    rng = np.random.default_rng(0)
    truth = np.repeat(range(5), [2000, 2000, 100, 100, 100])
    centers = np.array([[4, 4], [14, 5], [90, 4], [110, 5], [100, 30]])
    x = np.abs(centers[truth] + rng.normal(size=(len(truth), 2)))
    model, found = prepared(x, **AUTO)
    assert skew(x).min() > 1.5 and not model.notes
    assert np.corrcoef(x[:, 0], found[:, 0])[0, 1] == pytest.approx(1)


def test_groups_whose_width_grows_with_their_level_are_compressed():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 2000, p=[0.7, 0.2, 0.1])
    assert found_again(prepared(rng.lognormal(3 + 2 * truth, 0.2)[:, None], **AUTO)[1], truth) == 1


@pytest.mark.parametrize("sign", [1, -1])
def test_many_far_rows_are_no_strays_however_scattered(sign):
    rng = np.random.default_rng(0)
    truth = np.arange(2000) < 60
    x = sign * np.where(truth, rng.uniform(3000, 9000, 2000), rng.normal(20, 3, 2000))
    model, found = prepared(x[:, None], **AUTO)
    assert found_again(found, truth) == 1 and "stray" not in str(model.notes)


def test_a_flag_and_a_category_part_two_rows_alike_however_rare_their_values():
    rare = np.arange(300) < 6
    rows = pd.DataFrame({"flag": 10 + 5 * rare, "is": rare, "kind": np.where(rare, "a", "b")})
    model, found = prepared(rows, **AUTO)
    assert model.featureNames() == ["flag", "is", "kind=a", "kind=b"]
    np.testing.assert_allclose(found[[0, -1]], [[2, 2, 2**0.5, 0], [0, 0, 0, 2**0.5]])
    spans = model.transform(rows).attrs["metadata"]["features"]["clustering_spark"]["categories"]
    np.testing.assert_allclose(json.loads(spans), [[0, 1, 2], [1, 1, 2], [2, 2, 2**0.5]])


@pytest.mark.parametrize("seed", range(5))
def test_columns_that_nothing_predicts_do_not_hide_the_groups(seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=600)
    rows = pd.DataFrame(
        {
            "age": np.array([25, 45, 65])[truth] + rng.normal(0, 4, 600),
            "spend": np.array([200, 800, 400])[truth] + rng.normal(0, 60, 600),
            "flag": rng.integers(2, size=600),
            "region": rng.choice(list("nsew"), 600),
            "count": rng.integers(4, size=600),
        }
    )
    model, found = prepared(rows, **AUTO)
    assert found_again(found, truth) > 0.97
    assert found[:, 2:].var(axis=0).sum() < 0.3
    assert all(f'"{name}" (0.' in model.notes[-1] for name in ("flag", "region", "count"))


def test_a_row_needs_half_of_its_columns_and_a_gap_takes_the_median_or_the_shares():
    rows = customers()[0][["age", "spend", "member", "plan"]]
    model = Preprocessor(**AUTO).fit(rows)
    new = pd.DataFrame({"age": None, "spend": [50, 50, None], "member": None, "plan": "basic"})
    new.loc[0, ["member", "plan"]] = True, "?"
    found = model.toInputUnits(features(model, new))
    shares = rows["plan"].value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(found[0], [rows["age"].median(), 50, 1, *shares])
    np.testing.assert_allclose(found[1], [rows["age"].median(), 50, rows["member"].mean(), 1, 0, 0])
    assert np.isnan(found[2]).all()


def test_vectors_and_the_coordinates_of_a_map_are_never_filled():
    rows = pd.DataFrame({"lat": [59.9, None, 48.1], "lon": [10.7, 2.3, 11.6], "n": [None, 1, 5]})
    assert np.isnan(prepared(rows, **AUTO)[1]).any(axis=1).tolist() == [False, True, False]
    others = {f"m{at}": [1, 2, at] for at in range(8)}
    assert np.isfinite(prepared(rows.assign(**others), **AUTO)[1]).all()
    x = np.random.default_rng(0).random((3, 32))
    x[1, 5] = np.nan
    np.testing.assert_array_equal(prepared(pd.DataFrame({"e": list(x), "n": 3}), **AUTO)[1], x)


@pytest.mark.parametrize("scale", ["auto", "standard", "robust"])
def test_the_rounding_of_huge_numbers_is_no_feature(scale):
    table = pd.DataFrame({"serial": 2**53 + np.arange(100), "x": np.arange(100) % 2 * 5.0})
    model = Preprocessor(inputCols=["serial", "x"], scale=scale).fit(table)
    spreads = np.std(np.stack(model.transform(table)["features"]), axis=0)
    assert spreads[0] < 1e-5 * spreads[1]


def test_the_bins_of_pandas_are_categories():
    table = pd.DataFrame({"band": pd.cut(np.arange(1, 41), [0, 10, 40])})
    model = Preprocessor(oneHotCols=["band"]).fit(table)
    assert model.featureNames() == ["band=(0, 10]", "band=(10, 40]"]
    assert np.stack(model.transform(table)["features"]).sum(axis=0).tolist() == [10, 30]


@pytest.mark.parametrize("name", ["KMeans", "GaussianMixture", "AgglomerativeClustering"])
def test_filled_gaps_are_no_clusters(name):
    x, truth = make_blobs(900, 4, centers=5, random_state=12)
    gaps = np.random.default_rng(4).random(x.shape) < 0.05
    table = pd.DataFrame(np.where(gaps, np.nan, x)).add_prefix("x")
    rows = Preprocessor(**AUTO).fit(table).transform(table)
    model = getattr(clustering_spark, name)(k="auto", handleInvalid="keep").fit(rows)
    whole = ~gaps.any(axis=1)
    assert len(model.summary.clusterSizes) == 5
    assert adjusted_rand_score(truth[whole], model.transform(rows).prediction[whole]) > 0.98


def test_a_large_group_beside_small_ones_is_not_halved():
    x, _ = make_blobs([3000, 200, 40], centers=[[0, 0], [12, 0], [0, 12]], random_state=1)
    table = pd.DataFrame(x).add_prefix("x")
    model = clustering_spark.KMeans(k="auto").fit(Preprocessor(**AUTO).fit(table).transform(table))
    assert model.summary.clusterSizes == [3000, 200, 40]
