"""Agglomerative clustering against fastcluster."""

import fastcluster
import numpy as np
from scipy.cluster.hierarchy import fcluster

from benchmarks.harness import Bench, blobs
from clustering_spark import AgglomerativeClustering
from clustering_spark.algorithms.agglomerative.linkage import Leaves, link

LINKAGES = ("ward", "single", "complete", "average")
K = 20


def run(bench: Bench) -> None:
    for linkage in LINKAGES:
        if bench.wants(title := f"ag-exact {linkage} kernel"):
            kernel(bench, title, linkage)
    x = blobs(1_000_000, 16, K, 2.0, bench.seed)
    titles = {linkage: f"ag-large {linkage} fit and label" for linkage in LINKAGES}
    if wanted := [linkage for linkage in LINKAGES if bench.wants(titles[linkage])]:
        read = bench.parquet("ag-large", x)
        for linkage in wanted:
            large(bench, titles[linkage], linkage, read, x[:50_000])


def peer_tree(x, linkage):
    """The faster of fastcluster's two routines."""
    routine = fastcluster.linkage_vector if linkage in ("ward", "single") else fastcluster.linkage
    return routine(x, linkage)


def kernel(bench, title, linkage):
    x = blobs(20_000, 16, K, 2.0, bench.seed)
    bench.compare(
        title,
        lambda: link(Leaves.of_rows(x, np.ones(len(x))), linkage),
        {"fastcluster": lambda: peer_tree(x, linkage)},
        lambda tree: f"sum of heights {tree[:, 2].sum():.10e}",
    )


def large(bench, title, linkage, read, some):
    def ours():
        model = AgglomerativeClustering(k=K, linkage=linkage).fit(read())
        bench.labelling(model, read)()
        return np.array(model.summary.clusterSizes)

    def peer():
        return np.bincount(fcluster(peer_tree(some, linkage), K, "maxclust"))[1:]

    peers = {"fastcluster on 50,000 of the rows": peer} if linkage == "ward" else {}
    bench.compare(
        title,
        ours,
        peers,
        lambda sizes: (
            f"clusters of {sizes.min() / sizes.sum():.1%} to {sizes.max() / sizes.sum():.1%}"
        ),
    )
