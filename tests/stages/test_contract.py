"""What every clustering estimator promises."""

import json
from pathlib import Path

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel

import clustering_spark
from clustering_spark import InputError, KMeans, KMeansModel

SAVED = Path(__file__).parents[1] / "saved_models" / "v1"
COLUMNS = ["a.b", "c `d`"]
ESTIMATORS = {
    "KMeans": {"k": 2},
    "GaussianMixture": {"k": 2},
    "DBSCAN": {"eps": 2.0, "minPts": 2},
    "AgglomerativeClustering": {"k": 2},
}
# Two groups, and a row that is not valid.
ROWS = [(0, 0, 0.0), (1, 1, 0.2), (2, 0, 1.0), (3, 20, 20.0), (4, 21, 20.5), (5, 3, None)]
LABELS = [0, 0, 0, 1, 1, None]


def labels(df):
    return [row.prediction for row in sorted(df.collect())]


@pytest.fixture(scope="module")
def table(spark):
    return spark.createDataFrame(ROWS, ["id", *COLUMNS]).repartition(16)


@pytest.fixture(scope="module", params=ESTIMATORS)
def estimator(request):
    settings = ESTIMATORS[request.param]
    make = getattr(clustering_spark, request.param)
    return make(featuresCols=COLUMNS, handleInvalid="keep", **settings)


@pytest.fixture(scope="module")
def model(spark, estimator, table):
    def session_state():
        return spark.sql("SET").collect(), set(spark.sparkContext._jsc.getPersistentRDDs())

    before = session_state()
    fitted = estimator.fit(table)
    assert session_state() == before
    return fitted


def test_five_rows_in_sixteen_partitions_and_each_way_with_invalid_rows(model, table):
    assert model.summary.describe()["sizes"] == [3, 2]
    assert labels(model.transform(table)) == LABELS
    assert labels(model.transform(table, {model.handleInvalid: "skip"})) == LABELS[:5]
    assert model.predict([20.5, 20.25]) == 1


def test_an_output_column_never_replaces_an_input(model, table):
    with pytest.raises(InputError, match='"prediction" already exists'):
        model.transform(table.withColumnRenamed("id", "Prediction"))


def test_the_model_answers_to_its_estimators_params(estimator, model):
    assert model.uid == estimator.uid == estimator.copy().uid
    assert model.getOrDefault(estimator.featuresCols) == COLUMNS
    assert json.dumps(model.summary.describe(), allow_nan=False)


def test_saved_pipelines_load(estimator, model, table, tmp_path):
    Pipeline(stages=[estimator]).save(str(tmp_path / "plan"))
    assert Pipeline.load(str(tmp_path / "plan")).getStages()[0].options == estimator.options
    PipelineModel([model]).save(str(tmp_path / "fitted"))
    loaded = PipelineModel.load(str(tmp_path / "fitted"))
    assert labels(loaded.transform(table)) == LABELS
    assert not loaded.stages[0].hasSummary


@pytest.mark.parametrize("saved_by", ["spark3", "spark4"])
def test_every_kind_of_model_of_format_1_loads_whichever_spark_saved_it(table, saved_by):
    stages = PipelineModel.load(str(SAVED / saved_by)).stages
    assert [type(stage).__name__ for stage in stages] == [f"{name}Model" for name in ESTIMATORS]
    for stage in stages:
        assert labels(stage.transform(table)) == LABELS


def test_saving_replaces_only_when_asked_and_only_once_it_has_worked(spark, tmp_path, monkeypatch):
    path = str(tmp_path / "model")
    old, new = KMeansModel(np.eye(2)), KMeansModel(np.eye(3))
    old.save(path)
    with pytest.raises(InputError, match="already exists"):
        new.save(path)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(new, "_state", lambda: 1 / 0)
        new.write().overwrite().save(path)
    assert KMeansModel.load(path).numFeatures == 2
    new.write().overwrite().save(path)
    assert KMeansModel.load(path).numFeatures == 3
    assert [child.name for child in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("metadata/part-00000", lambda b: b.replace(b'Version": 1', b'Version": 2'), "Upgrade"),
        ("metadata/part-00000", lambda b: b[:40], "damaged"),
        ("data/centers.parquet", lambda b: b[:-9], "damaged"),
        ("data/centers.parquet", lambda b: b.replace(b"\x80\x34\x40", b"\x80\x35\x40"), "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(spark, tmp_path, file, change, message):
    KMeansModel(np.array([[20.5, 1.0]])).save(str(tmp_path / "model"))
    target = tmp_path / "model" / file
    target.write_bytes(change(target.read_bytes()))
    with pytest.raises(InputError, match=message):
        KMeansModel.load(str(tmp_path / "model"))


def test_a_model_of_another_kind_is_refused(spark, tmp_path):
    KMeansModel(np.eye(2)).save(str(tmp_path / "model"))
    with pytest.raises(InputError, match=r"holds a clustering_spark\.KMeansModel"):
        KMeans.load(str(tmp_path / "model"))
