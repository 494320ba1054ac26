"""How well k is chosen, and how well the clusters of mixed tables match their classes."""

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import REFERENCE_SETS
from clustering_spark import AgglomerativeClustering, GaussianMixture, KMeans, Preprocessor

ALGORITHMS = (KMeans, GaussianMixture, AgglomerativeClustering)
TABLES = (
    "retail-rfm.csv",
    "credit-cards.csv",
    "Wholesale customers data.csv",
    "Mall_Customers.csv",
    "Country-data.csv",
    "Cust_Segmentation.csv",
    "Telco-Customer-Churn.csv",
    "Bank_Personal_Loan_Modelling.csv",
    "world-data-2023.csv",
    "weather-stations20140101-20141231.csv",
    "EastWestAirlines.xlsx",
    "faithful.csv",
)
UCI_TABLES = (
    *("autos", "breast-w", "colic", "credit-a", "dermatology", "ecoli", "heart-c", "hepatitis"),
    *("soybean", "spambase", "vote", "zoo"),
)
SHAPELESS = {
    "Gaussian": lambda rng, size: rng.normal(size=size),
    "uniform": lambda rng, size: rng.random(size),
    "lognormal": lambda rng, size: rng.lognormal(size=size),
    "correlated lognormal": lambda rng, size: np.exp(
        rng.normal(size=size) @ rng.normal(0, size[1] ** -0.5, (size[1], size[1]))
    ),
    "Student's t(3)": lambda rng, size: rng.standard_t(3, size),
    "counts": lambda rng, size: rng.poisson(2.0, size).astype(float),
}


def prepared(table):
    """As a job does by default."""
    return Preprocessor(scale="auto", fill="auto").fit(table).transform(table)


def told(summary):
    return f"{summary.k}{'' if summary.choice['clear_structure'] else ' (not clear)'}"


def true_k(bench):
    """With maxK at twice the true k: k-means on the columns as they are, then prepared; Ward."""
    for name in (*REFERENCE_SETS, "lsun"):
        x, labels = bench.labelled_set(name)
        k, table = len(set(labels)), prepared(pd.DataFrame(x, columns=["x", "y"]))
        fits = (KMeans, x), (KMeans, table), (AgglomerativeClustering, x)
        found = (each(k="auto", maxK=2 * k, seed=bench.seed).fit(rows) for each, rows in fits)
        yield f"{name}, k = {k}", ", ".join(told(model.summary) for model in found)


def shapeless(bench):
    """Of 20 single clouds of 100 to 2,000 rows, those called clear: k-means, mixture, Ward."""
    for name, draw in SHAPELESS.items():
        sizes = [(rows, dim) for rows in (100, 300, 1000, 2000) for dim in (1, 2, 3, 5, 12)]
        clouds = [draw(np.random.default_rng([bench.seed, *size]), size) for size in sizes]
        choices = (
            [each(k="auto", maxK=10).fit(x).summary.choice for x in clouds] for each in ALGORITHMS
        )
        yield name, ", ".join(str(sum(c["clear_structure"] for c in found)) for found in choices)


def segments(bench):
    """With a job's defaults, k and the smallest and largest share: k-means; mixture; Ward."""
    for name in TABLES:
        file = bench.file(name)
        rows = prepared(pd.read_excel(file, "data") if name.endswith("xlsx") else pd.read_csv(file))
        found = []
        for each in ALGORITHMS:
            summary = each(k="auto", handleInvalid="skip", seed=bench.seed).fit(rows).summary
            shares = np.array(summary.clusterSizes) / sum(summary.clusterSizes)
            found.append(f"{told(summary)}, {shares.min():.0%} to {shares.max():.0%}")
        yield name, "; ".join(found)


def classes(bench):
    """The adjusted Rand index at the true k, on the prepared table: k-means, mixture."""
    scores = []
    for name in UCI_TABLES:
        table = pd.read_csv(bench.file(f"{name}.csv.gz"))
        rows, k = prepared(table.drop(columns="label")), table.label.nunique()
        fits = (each(k=k, handleInvalid="keep", seed=bench.seed) for each in ALGORITHMS[:2])
        found = (each.fit(rows).transform(rows).prediction.fillna(-1) for each in fits)
        scores.append([adjusted_rand_score(table.label, labels) for labels in found])
        yield name, ", ".join(f"{score:.2f}" for score in scores[-1])
    yield "Mean", ", ".join(f"{score:.3f}" for score in np.mean(scores, axis=0))


FIGURES = [true_k, shapeless, segments, classes]
