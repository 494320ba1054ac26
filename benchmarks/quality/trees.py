"""How near the tree on weighted leaves comes to the exact one."""

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import blobs
from clustering_spark import AgglomerativeClustering

BLOBS = 20


def approximate(leaves, **settings):
    return AgglomerativeClustering(maxExactRows=0, numLeaves=leaves, **settings)


def heights(bench):
    """Heights over the exact tree's, for the 19 merges between blobs and the next 40."""
    for dim, spread in ((2, 20.0), (16, 2.0)):
        x = blobs(20_000, dim, BLOBS, spread, bench.seed)
        for linkage in ("ward", "average", "complete", "single"):
            exact = AgglomerativeClustering(k=BLOBS, linkage=linkage).fit(x)
            rough = approximate(400, k=BLOBS, linkage=linkage).fit(x)
            ratios = rough.linkageMatrix()[:-60:-1, 2] / exact.linkageMatrix()[:-60:-1, 2]
            top, rest = (
                f"{np.median(part):.2f} ({part.min():.2f} to {part.max():.2f})"
                for part in np.split(ratios, [BLOBS - 1])
            )
            yield f"{dim}-d, {linkage}", f"top {top}, next {rest}"


def ward_cost(bench):
    """The sum of squares at k = 100 with 4,000 leaves, over the exact tree's, for four seeds."""

    def cost(x, estimator):
        labels = estimator.fit(x).predict(x)
        return sum(np.square(x[labels == at] - x[labels == at].mean(0)).sum() for at in range(100))

    for name in ("birch1", "birch2"):
        x, _ = bench.labelled_set(name)
        exact = cost(x, AgglomerativeClustering(k=100, maxExactRows=len(x)))
        gaps = [cost(x, approximate(4000, k=100, seed=seed)) / exact - 1 for seed in range(4)]
        yield name, f"{min(gaps):+.2%} to {max(gaps):+.2%}"


def single_shapes(bench):
    """The least adjusted Rand index of single linkage with 200 leaves, over three seeds."""
    for name in ("chainlink", "atom", "spiral"):
        x, labels = bench.labelled_set(name)
        trees = (approximate(200, k=len(set(labels)), linkage="single", seed=s) for s in range(3))
        yield name, f"{min(adjusted_rand_score(labels, t.fit(x).predict(x)) for t in trees):.2f}"


FIGURES = [heights, ward_cost, single_shapes]
