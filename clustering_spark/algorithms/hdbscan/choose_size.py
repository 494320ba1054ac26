"""minClusterSize="auto": the size at which the clusters are most persistent.

After PLSCAN (Bot, McInnes and Aerts 2025), which sums how long each cluster lasts as the least
size grows and as the density rises. Here the clusters are those that HDBSCAN itself selects, and
only as much of a rise in density counts as chance would not give.
"""

import numpy as np

from clustering_spark.algorithms.hdbscan.grain import Grain
from clustering_spark.algorithms.hdbscan.hierarchy import (
    Hierarchy,
    condense,
    lifetimes,
    subtree_sums,
)
from clustering_spark.algorithms.hdbscan.selection import select, selected
from clustering_spark.core.choice import Choice
from clustering_spark.core.rows import Floats

_SIZES_A_DOUBLING, _MOST_CLUSTERS = 3, 50_000
# Far below 1, so that real parts score more than their union, and small clusters count too.
_SIZE_POWER, _DEPTH_POWER = 0.3, 0.25
# In evenly spread rows, a cluster of n points can be as deep as the first + the second / √n.
_CHANCE = 0.15, 0.5
# Large data has specks at every size. Those under this share of it count only if they are its bulk.
_SPECK = 1e-3
_CLEAR = 0.15


def choose_size(
    hierarchy: Hierarchy, grain: Grain, min_pts: float, dimension: float, selection: str
) -> Choice:
    total = hierarchy.total
    sizes = _sizes(max(grain.min_size, total / _MOST_CLUSTERS), total / 2)
    condensed = condense(hierarchy, sizes[0])
    branches, trials, crumbs = condensed.branches, [], 4 * grain.min_size
    for size, stability, spans in zip(sizes, *lifetimes(hierarchy, condensed, sizes), strict=True):
        found = selected(select(branches, stability, size, selection))
        weights = branches.weight[found]
        # The mean height at which a cluster's rows leave it, as a share of that of its birth.
        shrink = 1 - subtree_sums(branches.parent, spans)[found] / (weights * branches.birth[found])
        depths = 1 - shrink.clip(0, 1) ** (dimension / 2)
        chance = _CHANCE[0] + _CHANCE[1] * np.sqrt(grain.unit / weights)
        excess = np.maximum(0, depths - chance * np.sqrt(min(1, 5 * grain.unit / min_pts)))
        # Beyond the smaller of the two sizes, a cluster is no longer told from its sibling.
        survived = np.minimum(weights, branches.weight[((found - 1) ^ 1) + 1]) / total
        held = weights * np.sqrt(excess)
        if size < _SPECK * total and held[weights < 2 * _SPECK * total].sum() < total / 2:
            continue
        # Any cloud stands out from a crumb at its edge, so the largest cluster is no evidence.
        others, covered = weights.argsort()[:-1], min(1.0, float(weights.sum() / total))
        trials.append(
            {
                "value": int(size),
                "score": covered * float(survived**_SIZE_POWER @ excess**_DEPTH_POWER),
                "depth": float(survived @ depths),
                "clusters": len(found),
                "noise_share": 1 - covered,
                "separation": float(held[others].sum() / max(weights[others].sum(), crumbs)),
            }
        )
    # Depth decides where no cluster is beyond chance.
    ranked = sorted(trials, key=lambda trial: (-trial["score"], -trial["depth"]))
    ranking, is_clear = [trial["value"] for trial in ranked], ranked[0]["separation"] > _CLEAR
    return Choice("minClusterSize", "persistence", trials, ranking, is_clear)


def _sizes(least: float, most: float) -> Floats:
    steps = np.arange(1 + _SIZES_A_DOUBLING * max(0, np.log2(most / least)))
    return np.unique(np.round(least * 2 ** (steps / _SIZES_A_DOUBLING)))
