"""DBSCAN's clusters of core points at any eps are one level of HDBSCAN's tree."""

from collections.abc import Iterator

import numpy as np

from clustering_spark.core.hashing import row_hashes
from clustering_spark.core.neighbours.spanning import SpanningTree
from clustering_spark.core.rows import NOISE, Floats, Ints
from clustering_spark.core.sample import Sample
from clustering_spark.core.union_find import roots, unite_all

_COMPARED_ROWS = 16_384
_COST_OF_CRUMBS = 0.05


def compare_levels(
    tree: SpanningTree, points: Sample, clusters: Ints, levels: list[float]
) -> Iterator[dict[str, float]]:
    """How well each rising level matches the points' `clusters`."""
    some = row_hashes(points.x).argsort()[:_COMPARED_ROWS]
    w, core, wanted = points.w[some], tree.core[some], len(np.unique(clusters[clusters != NOISE]))
    parent, edges, joined = np.arange(len(points)), np.column_stack([tree.a, tree.b]), 0
    clusters, before = clusters[some], np.full(len(some), NOISE)
    for level in levels:
        start, joined = joined, int(np.searchsorted(tree.heights, level, "right"))
        unite_all(parent, edges[start:joined])
        labels = np.where(core <= level, roots(parent, some), NOISE)
        count = int(np.count_nonzero(tree.core <= level)) - joined
        crumbs = max(0, count - wanted) / max(1, count)
        overlap = _Overlap(clusters, labels, w)
        yield {
            "score": overlap.adjusted_rand() - _COST_OF_CRUMBS * crumbs,
            "missed_share": overlap.missed_share(),
            "stability": _Overlap(before, labels, w).adjusted_rand(),
            "clusters": count,
            "noise_share": float(w[labels == NOISE].sum() / w.sum()),
        }
        before = labels


class _Overlap:
    """The weight that each cluster of a shares with each of b. Noise is no cluster."""

    def __init__(self, a: Ints, b: Ints, w: Floats) -> None:
        self.total = w.sum()
        self.in_a, self.in_b = (np.bincount(each + 1, w * (each != NOISE)) for each in (a, b))
        is_both = (a != NOISE) & (b != NOISE)
        pairs = ((a.astype(np.int64) + 1) << 32) + b + 1
        pairs, which = np.unique(pairs[is_both], return_inverse=True)
        self.a, self.b, self.shared = pairs >> 32, pairs % 2**32, np.bincount(which, w[is_both])

    def adjusted_rand(self) -> float:
        in_a, in_b, in_both = (
            float(np.square(sizes / self.total).sum())
            for sizes in (self.in_a, self.in_b, self.shared)
        )
        # One cluster of all rows leaves nothing to chance.
        expected = in_a * in_b if in_a < 1 - 1e-9 else 0.0
        return (in_both - expected) / ((in_a + in_b) / 2 - expected or 1)

    def missed_share(self) -> float:
        """Of a's weight, that in clusters which none of b matches at a Jaccard index of a half."""
        is_match = 3 * self.shared > self.in_a[self.a] + self.in_b[self.b]
        return max(0.0, float(1 - self.in_a[self.a[is_match]].sum() / (self.in_a.sum() or 1)))
