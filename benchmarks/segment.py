"""Segments: the whole job, its clustering step against MLlib, and its recommendations' quality."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from pyspark.ml.clustering import KMeans as MLlibKMeans
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import normalize

from benchmarks.harness import Bench
from clustering_spark import KMeans, SegmenterModel
from examples.reading_log import reading_log

USERS, ITEMS, EVENTS, GROUPS = 1_000_000, 100_000, 20_000_000, 12
JOB, STEP = "seg-20m job", "seg-20m clustering"


def run(bench: Bench) -> None:
    if bench.wants(JOB) or bench.wants(STEP):
        log, groups = reading_log(USERS, ITEMS, EVENTS, GROUPS, bench.seed)
        log.to_parquet(bench.scratch / "reads.parquet", index=False, row_group_size=1_000_000)
        del log
        whole_job(bench, groups)
        if bench.wants(STEP):
            clustering_step(bench, groups)


def whole_job(bench: Bench, groups: np.ndarray) -> None:
    """From starting Spark, with a 4 GiB driver, to the finished folder."""
    output = bench.scratch / "segments"
    words = f"segment --user user_id --item article_id --k {GROUPS} --overwrite".split()
    words += ["--input", str(bench.scratch / "reads.parquet"), "--output", str(output)]
    # --driver-memory overrides the size that the job would pick for this machine.
    memory = {"PYSPARK_SUBMIT_ARGS": "--master local[2] --driver-memory 4g pyspark-shell"}

    def job() -> None:
        command = [sys.executable, "-m", "clustering_spark", *words]
        subprocess.run(command, env=os.environ | memory, stdout=sys.stderr, check=True)

    def quality(_: None) -> str:
        users = pd.read_parquet(output / "assignments")
        agreement = adjusted_rand_score(groups[users["user_id"]], users["cluster"])
        cost = json.loads((output / "summary.json").read_text())["cost"]
        return f"cost {cost:.6e}, adjusted Rand {agreement:.3f}"

    bench.compare(JOB, job, {}, quality)


def clustering_step(bench: Bench, groups: np.ndarray) -> None:
    """Both start from the job's vectors in uncached Parquet files."""
    spark, folder = bench.spark, str(bench.scratch / "vectors")
    model = SegmenterModel.load(next((bench.scratch / "segments/model/stages").glob("0_*")))
    events = spark.read.parquet(str(bench.scratch / "reads.parquet"))
    model.userVectors(events).repartition(4).write.parquet(folder)
    table = pq.read_table(folder)
    _, _, indices, values = table["features"].combine_chunks().flatten()
    stored = (values.flatten().to_numpy(), indices.flatten().to_numpy(), indices.offsets.to_numpy())
    x = sparse.csr_array(stored, shape=(len(table), model.clusters.numFeatures))

    def centers(estimator):
        fit = estimator(k=GROUPS, distanceMeasure="cosine", seed=bench.seed).fit
        return lambda: fit(spark.read.parquet(folder)).clusterCenters()

    def quality(found) -> str:
        similarity = x @ normalize(np.array(found)).T
        agreement = adjusted_rand_score(groups[table["user_id"]], similarity.argmax(axis=1))
        return f"cost {(1 - similarity.max(axis=1)).sum():.6e}, adjusted Rand {agreement:.3f}"

    bench.compare(STEP, centers(KMeans), {"MLlib": centers(MLlibKMeans)}, quality)
