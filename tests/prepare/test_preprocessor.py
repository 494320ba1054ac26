from pathlib import Path

import numpy as np
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.linalg import Vectors
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import RobustScaler, StandardScaler

from clustering_spark import InputError, KMeans, Preprocessor, PreprocessorModel
from tests.helpers import blobs, column, frame

NAMES = ["a.b", "c `d`", "e'f"]
SAVED = Path(__file__).parents[1] / "saved_models" / "v1" / "preprocessor"


def table(spark, x, weights=None, partitions=2):
    df = frame(spark, x, weights, partitions)
    return df.select("*", *(df["features"][j].alias(n) for j, n in enumerate(NAMES))).drop(
        "features"
    )


def prepared(df, **params):
    model = Preprocessor(**{"inputCols": NAMES, **params}).fit(df)
    return model, column(model.transform(df), "features").astype(float)


@pytest.fixture(scope="module")
def x():
    return np.random.default_rng(0).lognormal(size=(60, 3)) * [1, -1000, 0.01]


def test_a_field_of_a_struct_is_refused(spark):
    with pytest.raises(InputError, match="field of a struct"):
        Preprocessor(inputCols=["s.id"]).fit(spark.range(2).selectExpr("struct(id) s"))


def test_columns_are_found_in_any_letter_case(spark):
    df = spark.createDataFrame([(0, 1), (1, 3)], ["id", "age"])
    assert prepared(df, inputCols=["Age"], scale="standard")[1].tolist() == [[-1], [1]]


@pytest.mark.parametrize(
    ("fill", "scale", "scaler"),
    [("mean", "standard", StandardScaler), ("median", "robust", RobustScaler)],
)
def test_filling_logs_and_scaling_equal_scikit_learns(spark, x, fill, scale, scaler):
    gaps, expected = x.copy(), x.copy()
    gaps[0, 0], gaps[1, 1], gaps[2, 1] = np.nan, -200, np.inf
    expected[0, 0] = expected[1, 1] = expected[2, 1] = np.nan
    filled = SimpleImputer(strategy=fill).fit_transform(expected)
    logged = np.column_stack([filled[:, 0], -np.log1p(-filled[:, 1]), filled[:, 2]])
    model, found = prepared(
        table(spark, gaps), fill=fill, scale=scale, logCols=[NAMES[1]], missingNumbers=[-200]
    )
    np.testing.assert_allclose(found, scaler().fit_transform(logged), atol=1e-12)
    np.testing.assert_allclose(model.toFeatures(filled), found, atol=1e-12)
    np.testing.assert_allclose(model.toInputUnits(found), filled, rtol=1e-9)


def test_weights_count_as_repeats_and_incomplete_rows_do_not_count(spark, x):
    gaps, weights = x.copy(), np.arange(60) % 3
    gaps[1] = [np.nan, 1e6, 1e6]
    _, found = prepared(table(spark, gaps, weights), weightCol="weight")
    scaler = StandardScaler().fit(np.repeat(x[2:], weights[2:], axis=0))
    np.testing.assert_allclose(found, scaler.transform(gaps), rtol=1e-9)


@pytest.mark.parametrize("scale", ["standard", "robust"])
def test_constant_columns_and_equal_quartiles_stay_finite(spark, scale):
    rare = (np.arange(20) == 0) * 1000.0
    _, found = prepared(table(spark, np.c_[np.full(20, 0.1), rare, np.zeros(20)]), scale=scale)
    assert not found[:, [0, 2]].any()
    assert found[:, 1].std() == pytest.approx(1)


def test_the_scale_is_the_same_to_the_bit_in_any_partitioning(spark):
    x, _ = blobs(300, 3, 4)
    weights = np.random.default_rng(0).random(300)
    fit = Preprocessor(inputCols=NAMES, weightCol="weight").fit
    one = fit(table(spark, x + 1e9, weights, partitions=1))
    other = fit(table(spark, x[::-1] + 1e9, weights[::-1], partitions=3))
    assert (one.shifts == other.shifts).all() and (one.divisors == other.divisors).all()


def test_one_hot_follows_the_numbers_and_treats_text_as_text(spark):
    odd = "x') or 1=1 -- \\ ${a}"
    rows = [(0, 2.0, odd, 1), (1, 4.0, " b ", 2), (2, 2.0, "b", 1), (3, 4.0, "unknown", 2)]
    df = spark.createDataFrame(rows, "id int, v double, t string, code int")
    model, found = prepared(df, inputCols=["v"], oneHotCols=["t", "code"], missingTexts=["unknown"])
    assert model.featureNames() == ["v", "t=b", f"t={odd}", "code=1", "code=2"]
    # The last row will be skipped, so the scale is that of 2, 4 and 2.
    low, high, nan = -(0.5**0.5), 2**0.5, np.nan
    expected = [[low, 0, 1, 1, 0], [high, 1, 0, 0, 1], [low, 1, 0, 1, 0], [high, nan, nan, 0, 1]]
    np.testing.assert_allclose(found, expected)
    new = spark.createDataFrame([(8 / 3, "new", 2.0)], "v double, t string, code double")
    assert model.transform(new).first()["features"] == pytest.approx([0, 0, 0, 0, 1])


def test_sparse_vectors_are_filled_and_scaled_and_stay_sparse(spark):
    size = 50_000
    vectors = [Vectors.sparse(size, {7: v, size - 1: 1.0}) for v in (2.0, 4.0, float("nan"))]
    df = spark.createDataFrame(enumerate([*vectors, Vectors.sparse(size, {})]), ["id", "v"])
    stages = [Preprocessor(inputCols=["v"], fill="mean"), KMeans(k=2)]
    rows = sorted(Pipeline(stages=stages).fit(df).transform(df).collect())
    assert rows[2]["features"]["indices"] == [7, size - 1]
    expected = [2 / np.std([2, 4, 2, 0]), 1 / np.std([1, 1, 1, 0])]
    assert rows[2]["features"]["values"] == pytest.approx(expected)
    assert [row["prediction"] for row in rows] == [0, 0, 0, 1]


def test_arrays_are_divided_but_not_shifted(spark, x):
    _, found = prepared(frame(spark, x), inputCols=["features"])
    np.testing.assert_allclose(found, x / x.std(axis=0))


def test_a_model_of_the_first_format_loads(spark):
    # Fitted on v = 1, 3, null and t = a, b, a, with fill="mean".
    df = spark.createDataFrame([(None, "b"), (4.0, "a")], "v double, t string")
    rows = PreprocessorModel.load(str(SAVED)).transform(df).collect()
    expected = [[0, 0, 1], [2 / np.std([1, 2, 3]), 1, 0]]
    np.testing.assert_allclose([row["features"] for row in rows], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("params", "said"),
    [
        ({}, "no columns"),
        ({"inputCols": ["idd"]}, 'Did you mean "id"'),
        ({"inputCols": ["id", "features"]}, "cannot be a feature"),
        ({"inputCols": ["features", "id"]}, "the only feature"),
        ({"inputCols": ["id"], "logCols": ["x"]}, "not one of inputCols"),
        ({"oneHotCols": ["id"]}, "more than 200 values"),
    ],
)
def test_wrong_columns_are_refused(spark, params, said):
    df = spark.range(300).selectExpr("id", "array(id, id) features")
    with pytest.raises(InputError, match=said):
        Preprocessor(**params).fit(df)
