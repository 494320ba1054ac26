"""DBSCAN against scikit-learn and the dbscan package.

db-uber needs --data: a folder with uber-raw-data-apr14.csv.gz somewhere in it. db-scale takes
minutes and has a smaller driver, so it runs only by itself: `dbscan --only db-scale`.
"""

import numpy as np
import pandas as pd
from pyspark.sql import SparkSession
from sklearn.cluster import DBSCAN as SklearnDBSCAN
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import Bench, blobs
from clustering_spark import DBSCAN
from clustering_spark.algorithms.dbscan.in_memory import dbscan
from clustering_spark.algorithms.dbscan.steps import Rule
from clustering_spark.algorithms.dbscan.tables import Points
from clustering_spark.core.metrics import EARTH_RADIUS_KM

UBER = "uber-raw-data-apr14.csv.gz"


def uber(bench):
    """The pickups in metres."""
    trips = pd.read_csv(bench.file(UBER))
    angles = np.radians(trips[["Lat", "Lon"]].to_numpy()) * [1, np.cos(np.radians(40.74))]
    return np.ascontiguousarray(1000 * EARTH_RADIUS_KM * angles)


def towns(bench, times=1):
    """5M rows: 200 blobs of width 4, and a tenth uniform. `times` as many cover more ground."""
    rng, side = np.random.default_rng(bench.seed), 1000 * times**0.5
    centers = rng.uniform(0, side, (200 * times, 2))
    x = rng.normal(0, 4, (5_000_000 * times, 2))
    x += centers[rng.integers(len(centers), size=len(x))]
    x[::10] = rng.uniform(0, side, x[::10].shape)
    return x


# The rows, eps, minPts, and what to measure.
WORKLOADS = {
    "db-uber": (uber, 100, 50, ["fit and label"]),
    "db-2d": (towns, 0.3, 20, ["fit and label", "kernel", "sampled"]),
    "db-8d": (lambda b: blobs(300_000, 8, 30, 4, b.seed), 1.5, 16, ["fit and label", "kernel"]),
    "db-64d": (lambda b: blobs(150_000, 64, 20, 2, b.seed), 8.5, 10, ["fit and label"]),
}


def run(bench: Bench) -> None:
    if bench.only == ["db-scale"]:
        return scale(bench)
    for name, (make, eps, min_pts, tasks) in WORKLOADS.items():
        wanted = [task for task in tasks if bench.wants(f"{name} {task}")]
        if wanted and (make is not uber or bench.has(UBER)):
            workload = Workload(bench, name, make(bench), eps, min_pts)
            for task in wanted:
                TASKS[task](workload, f"{name} {task}")
    return None


def scale(bench):
    builder = SparkSession.builder.master("local[2]").config("spark.driver.memory", "4g")
    builder.config("spark.ui.showConsoleProgress", "false").getOrCreate()
    for times in (1, 10):
        workload = Workload(bench, f"db-scale-{times}", towns(bench, times), 0.3, 20)
        workload.x = None
        title = f"db-scale, {5 * times}M rows"
        bench.compare(title, workload.fit_and_label(), {}, describe)


def describe(result):
    """A model, or every row's label."""
    if isinstance(result, np.ndarray):
        return f"{result.max() + 1:,} clusters, {(result < 0).sum():,} noise"
    return f"{result.summary.numClusters:,} clusters, {result.summary.numNoise:,} noise"


class Workload:
    def __init__(self, bench, name, x, eps, min_pts):
        self.bench, self.x, self.eps, self.min_pts = bench, x, eps, min_pts
        self.read = bench.parquet(name, x)
        self.read()  # Starts Spark, off the clock.

    def fit_and_label(self, **settings):
        def work():
            model = DBSCAN(eps=self.eps, minPts=self.min_pts, **settings).fit(self.read())
            self.bench.labelling(model, self.read)()
            model.unpersist()
            return model

        return work

    def in_memory(self, fraction=1.0):
        ones = np.ones(len(self.x))
        return dbscan(Points(self.x, ones, ones), Rule(self.eps, self.min_pts, fraction)).labels

    def through_spark(self, title):
        sklearn = SklearnDBSCAN(eps=self.eps, min_samples=self.min_pts, n_jobs=2)
        peers = {"scikit-learn": lambda: sklearn.fit_predict(self.x)}
        self.bench.compare(title, self.fit_and_label(), peers, describe)

    def kernel(self, title):
        from dbscan import DBSCAN as package

        peers = {"dbscan": lambda: package(self.x, self.eps, self.min_pts)[0]}
        self.bench.compare(title, self.in_memory, peers, describe)

    def sampled(self, title):
        # Spark gives the same labels as the kernel, which is the quicker way to compare them.
        agreement = adjusted_rand_score(self.in_memory(), self.in_memory(0.1))

        def quality(model):
            exact = model.summary.isExact
            return describe(model) + ("" if exact else f", adjusted Rand {agreement:.3f}")

        peers = {"clustering-spark, exact": self.fit_and_label()}
        self.bench.compare(title, self.fit_and_label(sampleFraction=0.1), peers, quality)


TASKS = {
    "fit and label": Workload.through_spark,
    "kernel": Workload.kernel,
    "sampled": Workload.sampled,
}
