"""How good the optima of k-means and EM are."""

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans as SklearnKMeans
from sklearn.mixture import GaussianMixture as SklearnMixture

from benchmarks.harness import REFERENCE_SETS
from clustering_spark import GaussianMixture, KMeans


def kmeans_cost(bench):
    """Seeds of 20 within 0.1% of Lloyd's cost from the means of the true clusters."""
    for name in REFERENCE_SETS:
        x, labels = bench.labelled_set(name)
        means = pd.DataFrame(x).groupby(labels).mean().to_numpy()
        reference = SklearnKMeans(len(means), init=means, tol=0).fit(x).inertia_
        costs = [KMeans(k=len(means), seed=seed).fit(x).summary.trainingCost for seed in range(20)]
        excess = np.array(costs) / reference - 1
        yield name, f"{sum(excess < 0.001)}; worst {excess.max():+.3%}"


def mixture_likelihood(bench):
    """Median log-likelihood a row over 5 seeds: ours, then scikit-learn's."""
    for file, k in (("pendigits.csv.gz", 10), ("letter.csv.gz", 26), ("credit-cards.csv", 6)):
        table = pd.read_csv(bench.file(file)).drop(columns="class", errors="ignore")
        x = table.select_dtypes("number").dropna().to_numpy(float)
        ours = (GaussianMixture(k=k, regCovar=1e-6, seed=seed).fit(x) for seed in range(5))
        ours = np.median([model.summary.logLikelihood / len(x) for model in ours])
        theirs = np.median(
            [SklearnMixture(k, random_state=seed).fit(x).score(x) for seed in range(5)]
        )
        yield f"{file}, k = {k}", f"{ours:.2f}, {theirs:.2f}"


FIGURES = [kmeans_cost, mixture_likelihood]
