"""k-means against MLlib, scikit-learn and faiss."""

import numpy as np
from pyspark.ml.clustering import KMeans as MLlibKMeans
from sklearn.cluster import KMeans as SklearnKMeans
from sklearn.metrics import pairwise_distances_argmin_min

from benchmarks.harness import Bench, as_vectors, blobs
from clustering_spark import KMeans
from clustering_spark.algorithms.kmeans.lloyd import Goal, lloyd
from clustering_spark.core.rows import Block

# Rows, features, blobs and their spread.
WORKLOADS = {
    "km-small": (10_000, 16, 8, 1.0),
    "km-tall": (4_000_000, 16, 64, 1.0),
    "km-wide": (500_000, 128, 256, 0.4),
}


def run(bench: Bench) -> None:
    for name, shape in WORKLOADS.items():
        if any(bench.wants(f"{name} {task}") for task in TASKS):
            workload = Workload(bench, name, *shape)
            for task, measure in TASKS.items():
                if bench.wants(f"{name} {task}"):
                    measure(workload, f"{name} {task}")


class Workload:
    def __init__(self, bench, name, rows, dim, k, spread):
        self.bench, self.k = bench, k
        self.x = blobs(rows, dim, k, spread, bench.seed)
        self.read = bench.parquet(name, self.x)
        self.start = self.x[:k].copy()
        self.read()  # Starts Spark, without which MLlib's estimators cannot be made.

    def cost(self, centers):
        distances = pairwise_distances_argmin_min(self.x, np.array(centers, dtype=float))[1]
        return f"cost {(distances**2).sum():.5e}, k = {len(centers)}"

    def centers(self, estimator):
        read = self.read if isinstance(estimator, KMeans) else as_vectors(self.read)
        return lambda: estimator.fit(read()).clusterCenters()

    def mllib(self, **settings):
        # On dense rows the block solver is the faster of its two.
        return MLlibKMeans(k=self.k, solver="block", seed=self.bench.seed, **settings)

    def default_fit(self, title):
        peers = {
            "MLlib": self.centers(self.mllib()),
            "scikit-learn": lambda: (
                SklearnKMeans(self.k, random_state=0).fit(self.x).cluster_centers_
            ),
        }
        self.bench.compare(title, self.centers(KMeans(k=self.k)), peers, self.cost)

    def forced(self, title):
        ours = KMeans(initialCenters=self.start, tol=0, maxIter=20)
        peers = {"MLlib": self.centers(self.mllib(initMode="random", tol=0, maxIter=20))}
        self.bench.compare(title, self.centers(ours), peers, self.cost)

    def kernel(self, title):
        rows = Block(self.x, np.ones(len(self.x)))
        sklearn = SklearnKMeans(self.k, init=self.start, tol=0, max_iter=20, algorithm="lloyd")
        peers = {"scikit-learn": lambda: sklearn.fit(self.x).cluster_centers_, "faiss": self.faiss}
        self.bench.compare(
            title, lambda: lloyd(rows, self.start, Goal(), 0, 20).centers, peers, self.cost
        )

    def faiss(self):
        import faiss

        rows, dim = self.x.shape
        model = faiss.Kmeans(dim, self.k, niter=20, max_points_per_centroid=rows)
        model.train(self.x.astype(np.float32), init_centroids=self.start.astype(np.float32))
        return model.centroids

    def auto(self, title):
        self.bench.compare(title, self.centers(KMeans(k="auto", maxK=100)), {}, self.cost)

    def transform(self, title):
        vectors = as_vectors(self.read)
        few = vectors().limit(20 * self.k)
        peers = {"MLlib": self.bench.labelling(self.mllib(maxIter=1).fit(few), vectors)}
        ours = self.bench.labelling(KMeans(k=self.k).fit(few), self.read)
        self.bench.compare(title, ours, peers)


TASKS = {
    "default fit": Workload.default_fit,
    "20 iterations": Workload.forced,
    "kernel": Workload.kernel,
    "auto k": Workload.auto,
    "transform": Workload.transform,
}
