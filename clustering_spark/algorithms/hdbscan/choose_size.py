"""minClusterSize="auto": the size at which the clusters are most persistent.

After PLSCAN (Bot, McInnes and Aerts 2025), which sums how long each cluster lasts as the least
size grows and as the density rises. Here the clusters are those that HDBSCAN itself selects, and
density is relative to a cluster's birth, so that no unit matters.
"""

import numpy as np

from clustering_spark.algorithms.hdbscan.hierarchy import (
    Hierarchy,
    condense,
    lifetimes,
    subtree_sums,
)
from clustering_spark.algorithms.hdbscan.selection import select, selected
from clustering_spark.core.choice import Choice
from clustering_spark.core.rows import Floats, Ints

_SIZES_A_DOUBLING = 3
# At 1, two halves would score what their union does. Below it, real parts beat their union.
_SIZE_POWER = 0.7
# Large data has specks at every size. Those under this share of it count only if they are its bulk.
_SPECK = 1e-3
_MOST_CLUSTERS = 50_000
_CLEAR = 0.2


def persistence(sizes: Floats, depths: Floats) -> Floats:
    """Each cluster's score, from the size up to which it survives, and its depth (0 to 1)."""
    return sizes**_SIZE_POWER * np.sqrt(depths)


def sibling(branches: Ints) -> Ints:
    return ((branches - 1) ^ 1) + 1


def choose_size(hierarchy: Hierarchy, least: float, selection: str) -> Choice:
    total = hierarchy.total
    least = max(least, total / _MOST_CLUSTERS)
    steps = np.arange(1 + _SIZES_A_DOUBLING * max(0, np.log2(total / 2 / least)))
    sizes = np.unique(np.round(least * 2 ** (steps / _SIZES_A_DOUBLING)))
    condensed = condense(hierarchy, sizes[0])
    branches = condensed.branches
    trials = []
    for size, stability, spans in zip(sizes, *lifetimes(hierarchy, condensed, sizes), strict=True):
        found = selected(select(branches, stability, size, selection))
        weights = branches.weight[found]
        # How far below its birth a cluster's rows leave it, on average, as a share of that height.
        depths = subtree_sums(branches.parent, spans)[found] / (weights * branches.birth[found])
        # Beyond the smaller of the two, a cluster is no longer told from its sibling.
        survived = np.minimum(weights, branches.weight[sibling(found)]) / total
        held = weights / total * np.sqrt(depths)
        if size >= _SPECK * total or held[weights < 2 * _SPECK * total].sum() > 0.5:
            trials.append(
                {
                    "value": int(size),
                    "score": float(persistence(survived, depths).sum()),
                    "clusters": len(found),
                    "noise_share": max(0.0, float(1 - weights.sum() / total)),
                    "separation": float(held.sum()),
                }
            )
    ranked = sorted(trials, key=lambda trial: -trial["score"])
    ranking = [trial["value"] for trial in ranked]
    return Choice(
        "minClusterSize", "persistence", trials, ranking, ranked[0]["separation"] > _CLEAR
    )
