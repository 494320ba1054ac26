"""Gaussian mixtures against MLlib and scikit-learn."""

import warnings

import numpy as np
from pyspark.ml.clustering import GaussianMixture as MLlibMixture
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture as SklearnMixture

from benchmarks.harness import Bench, as_vectors, blobs
from clustering_spark import GaussianMixture
from clustering_spark.algorithms.mixture.covariance import COVARIANCES
from clustering_spark.algorithms.mixture.expectation import Density, expect
from clustering_spark.algorithms.mixture.maximisation import Maximiser
from clustering_spark.algorithms.mixture.model import Mixture
from clustering_spark.core.rows import Block
from clustering_spark.core.statistics import map_in_threads

K = 16
KERNEL_ITERATIONS = 3


def run(bench: Bench) -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    tasks = [f"gmm-tall {task}" for task in ("default fit", "10 iterations", "transform")]
    if any(map(bench.wants, tasks)):
        tall(bench, *tasks)
    for kind in ("full", "diag"):
        if bench.wants(title := f"gmm-wide kernel, {kind}"):
            kernel(bench, title, kind)


def tall(bench, default_fit, forced, transform):
    x = blobs(1_000_000, 16, K, 1.0, bench.seed)
    read = bench.parquet("gmm-tall", x)
    vectors = as_vectors(read)

    def mllib(**settings):
        return MLlibMixture(k=K, seed=bench.seed, **settings).fit(vectors())

    def quality(model):
        if isinstance(model, SklearnMixture):
            return f"log-likelihood a row {model.score(x):.4f}"
        logs = [multivariate_normal(g.mean, g.cov.toArray()).logpdf(x) for g in model.gaussians]
        mean = logsumexp(np.transpose(logs) + np.log(model.weights), axis=1).mean()
        return f"log-likelihood a row {mean:.4f}"

    if bench.wants(default_fit):
        peers = {"MLlib": mllib, "scikit-learn": lambda: SklearnMixture(K, random_state=0).fit(x)}
        bench.compare(default_fit, lambda: GaussianMixture(k=K).fit(read()), peers, quality)
    if bench.wants(forced):
        weights, means, ones = start(x, "full")
        given = {"initialWeights": weights, "initialMeans": means, "initialCovariances": ones}
        ours = GaussianMixture(**given, regCovar=1e-6, tol=0, maxIter=10)
        peers = {
            "MLlib": lambda: mllib(tol=0, maxIter=10),
            "scikit-learn": lambda: sklearn_iterations(x, "full", 10),
        }
        bench.compare(forced, lambda: ours.fit(read()), peers, quality)
    if bench.wants(transform):
        few = vectors().limit(5000)
        peers = {"MLlib": bench.labelling(MLlibMixture(k=K, maxIter=2).fit(few), vectors)}
        ours = bench.labelling(GaussianMixture(k=K).fit(few), read)
        bench.compare(transform, ours, peers)


def kernel(bench, title, kind):
    x = blobs(200_000, 128, K, 0.4, bench.seed)
    rows, ridge = Block(x, np.ones(len(x))), np.full(128, 1e-6)

    def ours():
        mixture = Mixture.of(COVARIANCES[kind], *start(x, kind))
        maximise = Maximiser(ridge, ridge, np.zeros(128), 1.0, textbook=True)
        for _ in range(KERNEL_ITERATIONS):
            mixture = maximise(mixture, map_in_threads(expect, rows, Density(mixture)))
        # scikit-learn ends with one more E-step.
        map_in_threads(expect, rows, Density(mixture))
        return mixture.means

    peers = {"scikit-learn": lambda: sklearn_iterations(x, kind, KERNEL_ITERATIONS).means_}
    bench.compare(title, ours, peers, lambda means: f"sum of the means {means.sum():.8f}")


def start(x, kind):
    d = x.shape[1]
    ones = np.array([np.eye(d)] * K) if kind == "full" else np.ones((K, d))
    return np.full(K, 1 / K), x[:K].copy(), ones


def sklearn_iterations(x, kind, iterations):
    weights, means, ones = start(x, kind)
    given = {"weights_init": weights, "means_init": means, "precisions_init": ones}
    return SklearnMixture(K, covariance_type=kind, tol=0, max_iter=iterations, **given).fit(x)
