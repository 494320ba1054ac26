"""How time and memory follow the rows, the heap, the executors, the tasks and the model."""

import multiprocessing
import os
import re
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyspark

from benchmarks.harness import Bench, blobs
from clustering_spark import GaussianMixture, KMeans
from clustering_spark.algorithms.kmeans.lloyd import Assigner, assign_and_sum
from clustering_spark.core.nearest import Centers
from clustering_spark.core.survey import SurveyPlan
from clustering_spark.engine.backends import table_of
from clustering_spark.engine.features import FeatureSpec
from clustering_spark.evaluate.scores import Sums

DIM, K = 8, 16
SMALL, LARGE = 4_000_000, 40_000_000
MEMORY, MASTER, TASKS = "spark.driver.memory", "spark.master", "spark.default.parallelism"


def run(bench: Bench) -> None:
    # The larger input is 2,441 MiB.
    trials = {
        "scaling 4M rows": (SMALL, fits, {}),
        "scaling 40M rows": (LARGE, fits, {}),
        "scaling 40M rows, 800 MiB heap": (LARGE, fits, {MEMORY: "800m"}),
        "scaling 1 executor": (SMALL, pinned, {MASTER: "local-cluster[1,1,2048]"}),
        "scaling 2 executors": (SMALL, pinned, {MASTER: "local-cluster[2,1,2048]"}),
        "scaling 2 tasks": (SMALL, passes, {}),
        "scaling 40 tasks": (SMALL, passes, {TASKS: "60"}),
    }
    for title, (rows, measure, settings) in trials.items():
        if bench.wants(title):
            path = bench.scratch / f"scaling-{rows}"
            if not path.exists():
                bench.parquet(path.name, blobs(rows, DIM, K, 2.0, bench.seed), rows // 1_000_000)
            # A process each, since a JVM keeps its heap and a process its peak.
            arguments = replace(bench, settings=settings), title, str(path)
            process = multiprocessing.get_context("spawn").Process(target=measure, args=arguments)
            process.start()
            process.join()


def fits(bench, title, path):
    for name, estimator in (("k-means", KMeans(k=K)), ("mixture", GaussianMixture(k=K))):
        estimator.fit(bench.spark.read.parquet(path).sample(0.01))
        bench.compare(f"{title}, {name}", partial(fit, bench, estimator, path), {}, describe)


def pinned(bench, title, path):
    os.environ.setdefault("SPARK_HOME", pyspark.__path__[0])
    wanted = int(re.search(r"\[(\d+)", bench.spark.sparkContext.master)[1])
    while bench.spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() <= wanted:
        time.sleep(0.5)
    children = psutil.Process().children(recursive=True)
    executors = [child for child in children if "--executor-id" in child.cmdline()]
    for executor, core in zip(executors, sorted(os.sched_getaffinity(0)), strict=False):
        # Python workers start later, and inherit it.
        for thread in executor.threads():
            os.sched_setaffinity(thread.id, {core})
    for k in (256, 2000):
        estimator = KMeans(initialCenters=blobs(k, DIM, K, 2.0, bench.seed), tol=0, maxIter=10)
        bench.compare(f"{title}, k {k}", partial(fit, bench, estimator, path), {}, describe)


def passes(bench, title, path):
    """One pass over cached rows: of Lloyd, then with 8 MB more for each task to reduce."""
    assigner = Assigner(Centers(blobs(64, DIM, K, 2.0, bench.seed)))
    with table_of(bench.spark.read.parquet(path)).rows(FeatureSpec(), SurveyPlan()) as blocks:
        for name, function in (("", assign_and_sum), (", 8 MB a task", large_statistics)):
            one_pass = partial(blocks.map_reduce, function, assigner)
            bench.compare(
                title + name, one_pass, {}, lambda _: f"{blocks.rdd.getNumPartitions()} tasks"
            )


def large_statistics(blocks, assigner):
    assign_and_sum(blocks, assigner)
    return Sums(np.random.default_rng(0).random(1_000_000))


def fit(bench, estimator, path):
    return estimator.fit(bench.spark.read.parquet(path))


def describe(model):
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10
    return f"{model.summary.numIter} iterations, the driver's Python at most {peak} MiB"
