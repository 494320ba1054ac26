"""`clustering_spark.load`, and what `predict` makes of the same folders."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import PipelineModel
from pyspark.ml.feature import VectorAssembler

from clustering_spark import DBSCAN, InputError, KMeans, Preprocessor, load
from clustering_spark.algorithms.dbscan import fitted
from clustering_spark.app.main import run
from tests.helpers import separated_blobs

SAVED = Path(__file__).parent / "saved_models" / "v1"
RUNS = SAVED / "runs"
CUSTOMERS = pd.read_csv(RUNS / "customers.csv", sep=";", decimal=",")

WITHOUT_SPARK = """
import json, sys
sys.modules["pyspark"] = sys.modules["py4j"] = None
import clustering_spark
rows = json.load(sys.stdin)
print(json.dumps([clustering_spark.load(path).predict(rows).tolist() for path in sys.argv[1:]]))
"""
WITHOUT_JAVA = """
import sys, numpy as np, pyspark
from pyspark.ml import Pipeline
import clustering_spark as c
x = np.random.default_rng(0).normal(size=(60, 2)) + 9 * (np.arange(60) % 2)[:, None]
rows = c.Preprocessor(inputCols=["a", "b"]).fit(x).transform(x)
for estimator in c.KMeans(), c.GaussianMixture(), c.DBSCAN(eps=0.6), c.AgglomerativeClustering(k=2):
    model = Pipeline(stages=[estimator]).fit(rows).stages[0]
    model.write().overwrite().save(sys.argv[1])
    assert c.ClusteringEvaluator().evaluate(type(model).load(sys.argv[1]).transform(rows)) > 0.8
assert pyspark.SparkContext._gateway is None
"""


def written(folder):
    """The clusters that a job wrote, with None for a skipped row."""
    (file,) = Path(folder, "assignments").glob("part-*")
    table = pd.read_csv(file) if file.suffix == ".csv" else pd.read_parquet(file)
    return [None if pd.isna(label) else int(label) for label in table["cluster"]]


def python(script, *arguments, text=""):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_released_runs_score_where_pyspark_cannot_be_imported():
    folders = [RUNS / "kmeans", RUNS / "gmm"]
    found = python(WITHOUT_SPARK, *folders, text=CUSTOMERS.to_json(orient="records"))
    assert json.loads(found) == [written(folder) for folder in folders]
    assert written(RUNS / "gmm").count(None) == 4


def test_fitting_scoring_and_saving_in_memory_start_no_jvm(tmp_path):
    python(WITHOUT_JAVA, tmp_path / "model")


@pytest.mark.parametrize("name", ["kmeans", "gmm"])
def test_every_form_of_the_rows_gets_the_labels_of_the_run(name):
    model, expected = pickle.loads(pickle.dumps(load(RUNS / name))), written(RUNS / name)
    records = CUSTOMERS.to_dict("records")
    renamed = CUSTOMERS.rename(columns=str.upper).iloc[:, ::-1]
    for rows in (renamed, records, CUSTOMERS.to_dict("list"), CUSTOMERS[model.columns].to_numpy()):
        assert model.predict(rows).tolist() == expected
    assert [model.predict(record).tolist()[0] for record in records] == expected
    assert load(RUNS / name / "model").predict(CUSTOMERS).tolist() == expected


def test_a_released_run_keeps_its_decimal_mark_and_its_labels(spark, tmp_path):
    words = ["--model", str(RUNS / "kmeans"), "--output", str(tmp_path / "out")]
    assert run(["predict", "--input", str(RUNS / "customers.csv"), *words], spark) == 0
    assert written(tmp_path / "out") == written(RUNS / "kmeans")


def test_a_model_reads_values_as_its_fit_did(spark, tmp_path):
    incomes = np.where(np.arange(60) % 2, 2634, 829) + np.arange(60)
    lines = [f"{20 + i % 7};{income:,}".replace(",", ".") for i, income in enumerate(incomes)]
    (source := tmp_path / "rows.csv").write_text("\n".join(["age;income", *lines]))
    a, b = str(tmp_path / "a"), str(tmp_path / "b")
    fit = ["kmeans", "--k", "2", "--scale", "none", "--decimal", "comma", "--output", a]
    for words in (fit, ["predict", "--model", a, "--output", b]):
        assert run([*words, "--input", str(source)], spark) == 0
    assert written(a) == written(b) == [0, 1] * 30


@pytest.mark.parametrize("is_prepared", [True, False])
def test_predict_takes_what_a_program_saved(spark, tmp_path, is_prepared):
    x, truth = separated_blobs(90, 2, 3, apart=20)
    rows = pd.DataFrame(x, columns=["a", "b"])
    rows.to_parquet(tmp_path / "rows.parquet")
    if is_prepared:
        prepare = Preprocessor(inputCols=["a", "b"]).fit(rows)
        model = PipelineModel([prepare, KMeans(k=3).fit(prepare.transform(rows))])
    else:
        model = KMeans(k=3, featuresCols=["a", "b"]).fit(rows)
    model.save(saved := str(tmp_path / "saved"))
    words = ["--input", str(tmp_path / "rows.parquet"), "--output", str(tmp_path / "out")]
    assert run(["predict", "--model", saved, *words], spark) == 0
    assert written(tmp_path / "out") == load(saved).predict(rows).tolist()
    assert len(set(zip(written(tmp_path / "out"), truth, strict=True))) == 3


def test_a_stage_of_mllibs_is_named_as_the_cause(spark, tmp_path, capsys):
    assemble = VectorAssembler(inputCols=["a"], outputCol="features")
    PipelineModel([assemble, KMeans().fit(np.eye(3))]).save(saved := str(tmp_path / "saved"))
    with pytest.raises(InputError, match="VectorAssembler, which is not a fitted stage of this"):
        load(saved)
    words = ["--input", str(RUNS / "customers.csv"), "--output", str(tmp_path / "out")]
    assert run(["predict", "--model", saved, *words], spark) == 2
    assert "VectorAssembler" in capsys.readouterr().err


def test_a_table_of_core_points_opens_unless_it_is_too_large_for_memory(monkeypatch):
    # eps 1 and minPts 3 on the rows 0, 1, 2, 3, 10, 11, 12 and 30.
    found = load(SAVED / "dbscan_table").predict([[-0.1], [0], [2], [10.5], [30]])
    assert found.tolist() == [-1, 0, 0, 1, -1]
    monkeypatch.setattr(fitted, "memory_bytes", lambda: 100)
    with pytest.raises(InputError, match=r"too large for memory.*Label the rows on Spark"):
        load(SAVED / "dbscan_table")


def test_one_vector_may_be_given_by_name_and_noise_is_not_masked(tmp_path):
    DBSCAN(eps=1, minPts=2, handleInvalid="keep").fit([[0, 0], [0, 1]]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.predict({"features": [0, 0.5]}).tolist() == [0]
    assert model.predict({"features": [[0, 0], [9, 9], None]}).tolist() == [0, -1, None]


def test_what_holds_no_clustering_model_is_refused(tmp_path):
    for path, message in (
        (tmp_path / "absent", "does not exist"),
        (tmp_path, "holds no model"),
        (SAVED / "preprocessor", "does not end in a clustering model"),
    ):
        with pytest.raises(InputError, match=message):
            load(path)
