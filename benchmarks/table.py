"""The default k-means job on a table of numbers and categories, against an MLlib pipeline."""

import contextlib
import io
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.ml import Pipeline, feature
from pyspark.ml.clustering import KMeans as MLlibKMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import Bench
from clustering_spark.app import main

ROWS, K = 10_000_000, 6
NUMBERS = [f"n{j}" for j in range(15)]
CATEGORIES = [f"c{j}" for j in range(15)]


def run(bench: Bench) -> None:
    rows = bench.rows or ROWS
    if bench.wants(name := f"table-{rows}"):
        job = Job(bench, name, rows)
        bench.compare(name, job.ours, {"MLlib": job.mllib}, agreement)


def customers(rows: int, seed: int) -> pa.Table:
    """K groups. A third of the numbers are skewed, categories have 2 to 12 values, 2% are gaps."""
    rng = np.random.default_rng(seed)
    label = rng.integers(K, size=rows, dtype=np.int32)
    columns = {"label": label}
    for j, name in enumerate(NUMBERS):
        x = rng.normal(0, 1.5, K)[label] + rng.standard_normal(rows)
        columns[name] = pa.array(x if j % 3 else np.exp(x / 2), mask=rng.random(rows) < 0.02)
    for j, name in enumerate(CATEGORIES):
        size = 2 + j % 11
        usual, other = rng.integers(size, size=K)[label], rng.integers(size, size=rows)
        codes = np.where(rng.random(rows) < 0.6, usual, other)
        values = pa.array([f"{name} value {at}" for at in range(size)])
        columns[name] = values.take(pa.array(codes, mask=rng.random(rows) < 0.02))
    return pa.table(columns)


def agreement(assignments) -> str:
    rows = pq.read_table(assignments, columns=["label", "cluster"]).to_pandas()
    rand = adjusted_rand_score(rows["label"], rows["cluster"].fillna(-2))
    return f"k = {rows['cluster'].nunique()}, adjusted Rand {rand:.3f}"


class Job:
    """Both read Parquet and write every row with its cluster. Only MLlib is told k."""

    def __init__(self, bench, name, rows):
        self.bench, self.path = bench, bench.scratch / name
        self.read = bench.parquet(name, customers(rows, bench.seed))
        self.outputs = (bench.scratch / f"{name}-{number}" for number in count())

    def ours(self):
        output = next(self.outputs)
        words = ["kmeans", "--input", str(self.path), "--output", str(output)]
        with contextlib.redirect_stdout(io.StringIO()):
            if main.run(words, self.bench.spark):
                raise RuntimeError("The job failed.")
        return output / "assignments"

    def mllib(self):
        output, df = next(self.outputs), self.read()
        filled = [f"{name}_filled" for name in NUMBERS]
        indexed, encoded = ([f"{n}_{step}" for n in CATEGORIES] for step in ("index", "vector"))
        stages = [
            feature.Imputer(inputCols=NUMBERS, outputCols=filled, strategy="median"),
            feature.StringIndexer(inputCols=CATEGORIES, outputCols=indexed, handleInvalid="keep"),
            feature.OneHotEncoder(inputCols=indexed, outputCols=encoded),
            feature.VectorAssembler(inputCols=filled, outputCol="numbers"),
            feature.StandardScaler(inputCol="numbers", outputCol="scaled"),
            feature.VectorAssembler(inputCols=["scaled", *encoded], outputCol="features"),
            MLlibKMeans(k=K, seed=self.bench.seed, predictionCol="cluster"),
        ]
        labelled = Pipeline(stages=stages).fit(df).transform(df)
        labelled.select(*df.columns, "cluster").write.parquet(str(output))
        return output
