"""HDBSCAN against fast_hdbscan and fast_plscan, in memory and through Spark.

hd-scale takes minutes and has a smaller driver, so it runs only by itself:
`hdbscan --only hd-scale`.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.dbscan import describe
from benchmarks.harness import Bench
from clustering_spark import HDBSCAN

BLOBS, MIN_PTS, LEAST_SHARE = 20, 10, 0.005
SCALE_ROWS = 50_000_000

# The rows, the features, and what to measure.
WORKLOADS = {
    "hd-2d": (2_000_000, 2, ["in memory", "fit and label", "sampled"]),
    "hd-8d": (200_000, 8, ["in memory", "fit and label"]),
    "hd-64d": (50_000, 64, ["in memory", "fit and label"]),
}


def run(bench: Bench) -> None:
    if bench.only == ["hd-scale"]:
        return scale(replace(bench, settings={"spark.driver.memory": "4g"}))
    for name, (rows, dim, tasks) in WORKLOADS.items():
        if wanted := [task for task in tasks if bench.wants(f"{name} {task}")]:
            workload = Workload(bench, name, rows, dim)
            for task in wanted:
                TASKS[task](workload, f"{name} {task}")
    return None


def scale(bench):
    workload = Workload(bench, "hd-scale", SCALE_ROWS, 2)
    work = workload.fit_and_label()
    workload.x = workload.truth = None
    bench.compare(f"hd-scale, {SCALE_ROWS // 10**6}M rows", work, {}, workload.quality)


def uneven_blobs(rows, dim, seed):
    """Blobs with widths from 0.3 to 1.5, and the one that each row is from."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(0, 30 if dim == 2 else 8, (BLOBS, dim))
    widths, truth = rng.uniform(0.3, 1.5, (BLOBS, 1)), rng.integers(BLOBS, size=rows)
    x = rng.standard_normal((rows, dim))
    x *= widths[truth]
    x += centers[truth]
    return x, truth


class Workload:
    def __init__(self, bench, name, rows, dim):
        self.bench, self.name, self.least = bench, name, round(LEAST_SHARE * rows)
        self.x, self.truth = uneven_blobs(rows, dim, bench.seed)

    @cached_property
    def read(self):
        read = self.bench.parquet(self.name, self.x)
        read()  # Starts Spark, off the clock.
        return read

    def estimator(self, **settings):
        return HDBSCAN(minPts=MIN_PTS, minClusterSize=self.least, **settings)

    def labels(self):
        return self.estimator().fit(self.x).predict(self.x)

    def fit_and_label(self, **settings):
        read = self.read

        def work():
            model = self.estimator(**settings).fit(read())
            self.bench.labelling(model, read)()
            return model

        return work

    def peers(self, *names):
        if not self.bench.peers:
            return {}
        from fast_hdbscan import HDBSCAN as FastHDBSCAN
        from fast_plscan import PLSCAN

        kinds = {"fast_hdbscan": FastHDBSCAN, "fast_plscan": PLSCAN}
        settings = {"min_samples": MIN_PTS, "min_cluster_size": self.least}
        # fast_hdbscan compiles on first use, and a slow peer is timed only once.
        FastHDBSCAN(min_samples=MIN_PTS).fit(self.x[:5000])
        return {n: lambda n=n: kinds[n](**settings).fit_predict(self.x) for n in names}

    def quality(self, result):
        """A model, or every row's label."""
        if isinstance(result, np.ndarray):
            agreement = adjusted_rand_score(self.truth, result)
            return f"{describe(result)}, adjusted Rand {agreement:.3f}"
        return describe(result) + ("" if result.summary.isExact else ", sampled")

    def in_memory(self, title):
        peers = self.peers("fast_hdbscan", "fast_plscan")
        self.bench.compare(title, self.labels, peers, self.quality)

    def through_spark(self, title):
        self.bench.compare(title, self.fit_and_label(), self.peers("fast_hdbscan"), self.quality)

    def sampled(self, title):
        exact = self.labels()

        def quality(model):
            agreement = adjusted_rand_score(exact, model.predict(self.x))
            return f"{self.quality(model)}, adjusted Rand with the exact labels {agreement:.3f}"

        self.bench.compare(title, self.fit_and_label(maxExactRows=len(self.x) // 10), {}, quality)


TASKS = {
    "in memory": Workload.in_memory,
    "fit and label": Workload.through_spark,
    "sampled": Workload.sampled,
}
