"""What HDBSCAN and DBSCAN find with no parameters, and what sampling costs them."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score

from benchmarks.dbscan import UBER, WORKLOADS, towns
from benchmarks.hdbscan import Workload
from clustering_spark import DBSCAN, HDBSCAN
from clustering_spark.prepare.estimator import source_of
from clustering_spark.prepare.fit import fit_recipe
from clustering_spark.prepare.params import PreprocessOptions

BATTERY = (
    *("a1", "a2", "a3", "aggregation", "atom", "chainlink", "chameleon_t4_8k", "chameleon_t7_10k"),
    *("chameleon_t8_8k", "compound", "d31", "engytime", "flame", "hepta", "jain", "lsun", "r15"),
    *("s1", "s2", "s3", "s4", "spiral", "statlog", "target", "unbalance", "wdbc", "wine", "yeast"),
)
AIRPORTS = {"JFK": (40.645, -73.782), "LaGuardia": (40.774, -73.873), "Newark": (40.695, -74.178)}


def battery(bench):
    """Adjusted Rand index, noise as one label: HDBSCAN; with assignNoise; DBSCAN."""
    raw, scaled = [], []
    for name in BATTERY:
        x, truth = bench.labelled_set(name)
        raw.append(scores(x, truth))
        scaled.append(scores(as_a_job_scales(x), truth))
        yield name, listed(raw[-1], 2)
    yield "Mean", listed(np.mean(raw, axis=0), 3)
    yield "Mean, scaled as a job does", listed(np.mean(scaled, axis=0), 3)


def peer(bench):
    """fast_plscan's defaults on the same sets: as it labels; noise given to the nearest cluster."""
    if not bench.peers:
        return
    from fast_plscan import PLSCAN

    found = []
    for x, truth in map(bench.labelled_set, BATTERY):
        labels = PLSCAN().fit_predict(x)
        kept = labels >= 0
        given = labels[kept][KDTree(x[kept]).query(x)[1]] if kept.any() else labels
        found.append([adjusted_rand_score(truth, each) for each in (labels, given)])
    yield "Mean", listed(np.mean(found, axis=0), 3)


def other_sets(bench):
    """The three scores on sets outside that battery."""
    for name in ("birch1", "birch2"):
        yield name, listed(scores(*bench.labelled_set(name)), 2)
    for name in ("pendigits", "letter"):
        table = pd.read_csv(bench.file(f"{name}.csv.gz"))
        yield name, listed(scores(table.drop(columns="class").to_numpy(float), table["class"]), 2)
    table = pd.read_parquet(bench.file("banking77.parquet"))
    x = np.stack(table["embedding"])
    yield "banking77, cosine", listed(scores(x, table["category"], metric="cosine"), 2)


def places(bench):
    """HDBSCAN on positions, by haversine."""
    for file, columns in (("walmart.csv", ["LAT", "LON"]), (UBER, ["Lat", "Lon"])):
        x = pd.read_csv(bench.file(file))[columns].to_numpy()
        labels = HDBSCAN(metric="haversine").fit(x).predict(x)
        shares = f"the largest {np.mean(labels == 0):.1%}, noise {np.mean(labels == -1):.1%}"
        yield file, f"{labels.max() + 1} clusters, {shares}"
    for name, place in AIRPORTS.items():
        is_near = np.hypot(*((x - place) * [111, 84]).T) < 2
        own = np.setdiff1d(labels[is_near], [-1, *labels[~is_near]])
        share = np.isin(labels[is_near], own).mean()
        yield f"Within 2 km of {name}", f"{len(own)} clusters of its own hold {share:.0%}"


def sizes(bench):
    """DBSCAN on two round blobs 8 widths apart, and on ten in 12 dimensions."""
    rng = np.random.default_rng(bench.seed)
    pair, ten = np.array([[0, 0], [8, 0]]), rng.uniform(-10, 10, (10, 12))
    for centers, counts in ((pair, (2000, 20_000, 200_000, 1_000_000)), (ten, (4000, 500_000))):
        for rows in counts:
            x = rng.normal(centers[rng.integers(len(centers), size=rows)])
            found = DBSCAN().fit(x).summary
            setting = f"eps {found.eps:g}, minPts {found.minPts}, noise {found.numNoise / rows:.1%}"
            yield f"{len(centers)} blobs, {rows:,} rows", f"{found.k} clusters, {setting}"


def sampled_hdbscan(bench):
    """hd-2d, by maxExactRows: the adjusted Rand index against the exact labels."""
    work = Workload(bench, "hd-2d", 2_000_000, 2)
    exact = work.labels()
    for most in (10_000, 100_000, 1_000_000):
        labels = work.estimator(maxExactRows=most).fit(work.x).predict(work.x)
        yield f"{most:,}", f"{adjusted_rand_score(exact, labels):.3f}"


def sampled_dbscan(bench):
    """db-2d with a sampleFraction of 0.1, against the exact fit."""
    x, (_, eps, min_pts, _) = towns(bench), WORKLOADS["db-2d"]
    exact, sampled = (
        DBSCAN(eps=eps, minPts=min_pts, sampleFraction=share).fit(x).predict(x)
        for share in (1, 0.1)
    )
    both = (exact >= 0) & (sampled >= 0)
    yield "Noise, sampled and exact", f"{np.sum(sampled < 0):,}; {np.sum(exact < 0):,}"
    yield "Adjusted Rand index", f"{adjusted_rand_score(exact, sampled):.2f}"
    yield "On rows that both cluster", f"{adjusted_rand_score(exact[both], sampled[both]):.2f}"


def scores(x, truth, **settings):
    methods = HDBSCAN(**settings), HDBSCAN(assignNoise=True, **settings), DBSCAN(**settings)
    return [adjusted_rand_score(truth, method.fit(x).predict(x)) for method in methods]


def as_a_job_scales(x):
    table = pd.DataFrame(x).add_prefix("x")
    options = PreprocessOptions(inputCols=list(table), scale="auto")
    source = source_of(table, options.columns)
    recipe = fit_recipe(source, options, is_bounded=False)
    return np.stack(source.prepared(recipe).data[options.outputCol])


def listed(values, digits):
    return "; ".join(f"{value:.{digits}f}" for value in values)


FIGURES = [battery, peer, other_sets, places, sizes, sampled_hdbscan, sampled_dbscan]
