import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import RobustScaler, StandardScaler

from clustering_spark import InputError, Preprocessor, PreprocessorModel
from tests.prepare.tables import AUTO, customers, features, prepared

NAMES = ["a.b", "c `d`", "e'f"]
SAVED = Path(__file__).parents[1] / "saved_models"


def table(x, **more):
    return pd.DataFrame(x, columns=NAMES).assign(**more)


@pytest.fixture(scope="module")
def x():
    return np.random.default_rng(0).lognormal(size=(60, 3)) * [1, -1000, 0.01]


def test_columns_are_found_apart_from_letter_case_and_spacing():
    people = pd.DataFrame({"annual_income": [1, 3]})
    assert prepared(people, inputCols=["Annual Income"])[1].tolist() == [[-1], [1]]


@pytest.mark.parametrize(
    ("fill", "scale", "scaler"),
    [("mean", "standard", StandardScaler), ("median", "robust", RobustScaler)],
)
def test_filling_logs_and_scaling_equal_scikit_learns(x, fill, scale, scaler):
    gaps, expected = x.copy(), x.copy()
    gaps[0, 0], gaps[1, 1], gaps[2, 1] = np.nan, -200, np.inf
    expected[0, 0] = expected[1, 1] = expected[2, 1] = np.nan
    filled = SimpleImputer(strategy=fill).fit_transform(expected)
    logged = np.column_stack([filled[:, 0], -np.log1p(-filled[:, 1]), filled[:, 2]])
    params = {"fill": fill, "scale": scale, "logCols": [NAMES[1]], "missingNumbers": [-200]}
    model, found = prepared(table(gaps), inputCols=NAMES, **params)
    np.testing.assert_allclose(found, scaler().fit_transform(logged), atol=1e-12)
    np.testing.assert_allclose(model.toFeatures(filled), found, atol=1e-12)
    np.testing.assert_allclose(model.toInputUnits(found), filled, rtol=1e-9)


def test_an_array_is_prepared_as_its_columns_are(x):
    model, found = prepared(x)
    assert model.featureNames() == ["x0", "x1", "x2"]
    np.testing.assert_allclose(found, StandardScaler().fit_transform(x), atol=1e-12)


def test_weights_count_as_repeats_and_incomplete_rows_do_not_count(x):
    gaps, weights = x.copy(), np.arange(60) % 3
    gaps[1] = [np.nan, 1e6, 1e6]
    _, found = prepared(table(gaps, weight=weights), inputCols=NAMES, weightCol="weight")
    scaler = StandardScaler().fit(np.repeat(x[2:], weights[2:], axis=0))
    np.testing.assert_allclose(found, scaler.transform(gaps), rtol=1e-9)


def test_weights_count_as_repeats_in_every_automatic_decision():
    rows = customers()[0].drop(columns="customer_id")
    repeats = np.arange(len(rows)) % 3
    _, weighted = prepared(rows.assign(w=repeats), weightCol="w", **AUTO)
    repeated = Preprocessor(**AUTO).fit(rows.loc[rows.index.repeat(repeats)])
    np.testing.assert_allclose(weighted, features(repeated, rows), atol=1e-12)


@pytest.mark.parametrize("scale", ["standard", "robust"])
def test_constant_columns_and_equal_quartiles_stay_finite(scale):
    rare = (np.arange(20) == 0) * 1000.0
    rows = table(np.c_[np.full(20, 0.1), rare, np.zeros(20)])
    _, found = prepared(rows, inputCols=NAMES, scale=scale)
    assert not found[:, [0, 2]].any()
    assert found[:, 1].std() == pytest.approx(1)


def test_one_hot_follows_the_numbers_and_matches_values_however_they_are_typed():
    rows = pd.DataFrame(
        {"v": [2.0, 4, 2, 4], "t": ["x", " b ", "b", "unknown"], "code": [1, 2] * 2}
    )
    params = {"inputCols": ["v"], "oneHotCols": ["t", "code"], "missingTexts": ["Unknown"]}
    model, found = prepared(rows, **params)
    assert model.featureNames() == ["v", "t=b", "t=x", "code=1", "code=2"]
    # The last row will be skipped, so the scale is that of 2, 4 and 2.
    low, high, nan = -(0.5**0.5), 2**0.5, np.nan
    expected = [[low, 0, 1, 1, 0], [high, 1, 0, 0, 1], [low, 1, 0, 1, 0], [high, nan, nan, 0, 1]]
    np.testing.assert_allclose(found, expected)
    new = pd.DataFrame({"v": [8 / 3], "t": ["new"], "code": [2.0]})
    np.testing.assert_allclose(features(model, new), [[0, 0, 0, 0, 1]], atol=1e-12)


@pytest.mark.parametrize("fitted", [["True", "False"], ["TRUE", "FALSE"], [True, False]])
@pytest.mark.parametrize("new", [["True", "False"], ["true", "false"], [True, False]])
def test_booleans_match_however_they_are_spelt(fitted, new):
    model = Preprocessor(oneHotCols=["b"]).fit(pd.DataFrame({"b": fitted}))
    assert features(model, pd.DataFrame({"b": new})).tolist() == [[0, 1], [1, 0]]
    model = Preprocessor(inputCols=["b"], scale="none").fit(pd.DataFrame({"b": fitted}))
    assert features(model, pd.DataFrame({"b": new})).tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$177.04", "$19,101,353,833 ", "-$5", "($1,200.50)"], [177.04, 19101353833, -5, -1200.5]),
        (["12%", "-0.5 %", "1.250%", "n/a"], [12, -0.5, 1.25, np.nan]),
        (["$1,200", "$950", "1,300", "$-7"], [1200, 950, 1300, -7]),
        (["1.200 €", "950 €"], [1200, 950]),
        (["1.200,50 €", "3,5 €", "1,659 €"], [1200.5, 3.5, 1.659]),
        (["₹12,34,567", "₹1,000"], [1234567, 1000]),
    ],
)
def test_amounts_are_numbers(cells, numbers):
    _, found = prepared(pd.DataFrame({"price": cells}), scale="none")
    np.testing.assert_array_equal(found[:, 0], numbers)


def test_an_amount_that_reads_two_ways_needs_the_mark():
    rows = pd.DataFrame({"price": ["1,659 €", "2 €"]})
    with pytest.raises(InputError, match=r'"1,659 €".*decimal'):
        Preprocessor().fit(rows)
    for decimal, first in (("comma", 1.659), ("point", 1659)):
        assert prepared(rows, scale="none", decimal=decimal)[1].tolist() == [[first], [2]]


@pytest.mark.parametrize("scale", ["none", "standard", "auto"])
def test_a_column_weight_multiplies_that_columns_features(scale):
    rows, _ = customers()
    params = {"inputCols": ["age", "spend"], "oneHotCols": ["plan"], "fill": "auto", "scale": scale}
    plain, before = prepared(rows, **params)
    model, after = prepared(rows, columnWeights=["AGE=2", "plan=0.5"], **params)
    np.testing.assert_allclose(after, before * [2, 1, 0.5, 0.5, 0.5])
    np.testing.assert_allclose(model.toInputUnits(after), plain.toInputUnits(before))


def test_vectors_are_filled_and_divided_but_not_shifted(x):
    rows = pd.DataFrame({"v": [*x, None]})
    model = Preprocessor(inputCols=["v"]).fit(rows)
    np.testing.assert_allclose(features(model, rows)[:-1], x / x.std(axis=0))
    assert np.isnan(features(model, rows)[-1]).all()
    stored = sparse.csr_array(([2, 4, np.nan], ([0, 1, 2], [7, 7, 7])), shape=(4, 5000))
    third = Preprocessor(fill="mean").fit(stored).transform(stored)["features"][2]
    assert third.indices.tolist() == [7]
    assert third.values == pytest.approx([2 / np.std([2, 4, 2, 0])])


def test_a_model_of_the_first_format_loads():
    # Fitted on v = 1, 3, null and t = a, b, a, with fill="mean".
    model = PreprocessorModel.load(str(SAVED / "v1" / "preprocessor"))
    found = features(model, pd.DataFrame({"v": [None, 4.0], "t": ["b", "a"]}))
    np.testing.assert_allclose(found, [[0, 0, 1], [2 / np.std([1, 2, 3]), 1, 0]], atol=1e-12)


def test_a_model_of_the_second_format_loads():
    # Fitted with auto on 100 rows: v = 0 to 9 in turn and once 999999, t = a, a, a, b, p = $1, $3.
    model = PreprocessorModel.load(str(SAVED / "v2" / "preprocessor"))
    rows = pd.DataFrame({"v": [1e6, None], "p": ["$3", "$1.00"], "t": [None, "b"]})
    found = model.toInputUnits(features(model, rows))
    np.testing.assert_allclose(found, [[9, 3, 0.75, 0.25], [5, 1, 0, 1]])


def test_a_model_that_was_used_is_saved_and_pickled_with_every_decision(tmp_path):
    rows, _ = customers()
    model, found = prepared(rows, **AUTO)
    model.save(str(tmp_path / "m"))
    for copy in (PreprocessorModel.load(str(tmp_path / "m")), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(features(copy, rows), found)
        assert copy.notes == model.notes


@pytest.mark.parametrize(
    ("params", "said"),
    [
        ({"inputCols": ["idd"]}, 'Did you mean "id"'),
        ({"inputCols": ["id", "v"]}, "cannot be a feature"),
        ({"inputCols": ["v", "id"]}, "the only feature"),
        ({"inputCols": ["id"], "logCols": ["x"]}, "not one of inputCols"),
        ({"inputCols": ["id"], "columnWeights": ["v=2"]}, "not a feature"),
        ({"inputCols": ["id"], "columnWeights": ["id=0"]}, "above 0"),
        ({"inputCols": ["word"]}, "name it in oneHotCols"),
        ({"oneHotCols": ["id"]}, "more than 200 values"),
        ({}, 'no columns to prepare .*"id": an identifier'),
    ],
)
def test_wrong_columns_are_refused(params, said):
    rows = pd.DataFrame({"id": range(300), "v": [[1, 2]] * 300, "word": "a"})
    with pytest.raises(InputError, match=said):
        Preprocessor(**params).fit(rows)
