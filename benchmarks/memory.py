"""Fits and scoring with no Spark, against scikit-learn."""

import pandas as pd
from sklearn.cluster import KMeans as SklearnKMeans
from sklearn.mixture import GaussianMixture as SklearnMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import clustering_spark
from benchmarks.harness import Bench, blobs
from clustering_spark import DBSCAN, AgglomerativeClustering, GaussianMixture, KMeans, Preprocessor
from clustering_spark.engine.files import locate
from clustering_spark.stages.storage import write_pipeline

ONE_ROW_CALLS = 1000


def run(bench: Bench) -> None:
    if bench.wants("memory fit"):
        fits(bench)
    for rows, dim, k in (
        (10_000, 16, 8),
        (1_000_000, 4, 5),
        (1_000_000, 16, 64),
        (200_000, 128, 256),
    ):
        if bench.wants(title := f"memory load {rows:,} x {dim}, k = {k}"):
            scoring(bench, title, blobs(rows, dim, k, 1.0, bench.seed), k)


def fits(bench):
    x = blobs(10_000, 16, 8, 1.0, bench.seed)
    contenders = {
        "k-means": (KMeans(k=8), SklearnKMeans(8, random_state=0)),
        "mixture": (GaussianMixture(k=8), SklearnMixture(8, random_state=0)),
        "DBSCAN": (DBSCAN(eps=3.0), None),
        "Ward": (AgglomerativeClustering(k=8), None),
    }
    for name, (ours, peer) in contenders.items():
        peers = {"scikit-learn": lambda peer=peer: peer.fit(x)} if peer else {}
        bench.compare(f"memory fit 10,000 x 16, {name}", lambda ours=ours: ours.fit(x), peers)


def scoring(bench, title, x, k):
    table = pd.DataFrame(x).add_prefix("x")
    some, row = table[:20_000], table.iloc[0].to_dict()
    prepare = Preprocessor(inputCols=list(table)).fit(some)
    scaled = KMeans(k=k, maxIter=1).fit(prepare.transform(some))
    folder = bench.scratch / title
    places = write_pipeline([prepare.uid, scaled.uid], "", locate(folder))
    for stage, place in zip((prepare, scaled), places, strict=True):
        stage.write_to(place)
    peer = make_pipeline(StandardScaler(), SklearnKMeans(k, random_state=0)).fit(some)
    loaded = clustering_spark.load(folder)
    bench.compare(
        f"{title}, scaled table",
        lambda: loaded.predict(table),
        {"scikit-learn": lambda: peer.predict(table)},
    )
    bench.compare(
        f"{title}, one row, ms",
        lambda: [loaded.predict(row) for _ in range(ONE_ROW_CALLS)],
        {"scikit-learn": lambda: [peer.predict(some[:1]) for _ in range(ONE_ROW_CALLS)]},
    )
    KMeans(k=k, maxIter=1).fit(x[:20_000]).save(folder / "bare")
    bare, peer = (
        clustering_spark.load(folder / "bare"),
        SklearnKMeans(k, random_state=0).fit(x[:20_000]),
    )
    bench.compare(
        f"{title}, array", lambda: bare.predict(x), {"scikit-learn": lambda: peer.predict(x)}
    )
