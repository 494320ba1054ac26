"""What workers do with fitted or rough centres: label rows, and rate them for a sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clustering_spark.algorithms.kmeans.lloyd import Goal, lloyd
from clustering_spark.algorithms.kmeans.seeding import kmeans_plus_plus
from clustering_spark.core.metrics import from_chord
from clustering_spark.core.nearest import Centers
from clustering_spark.core.rows import Block, Features, Floats

_ROUGH_CENTERS = 64


@dataclass(frozen=True)
class NearestLabeller:
    centers: Centers
    metric: str
    reach: float  # The squared distance beyond which a row is an outlier.

    def __call__(self, x: Features) -> dict[str, Any]:
        labels, squared = self.centers.nearest(x)
        # One row lies exactly at the reach, and rounding must not push it out.
        labels[squared > self.reach * (1 + 1e-12)] = -1
        return {"prediction": labels, "distance": from_chord(np.sqrt(squared), self.metric)}


@dataclass(frozen=True)
class SquaredDistance:
    centers: Centers

    def __call__(self, x: Features) -> Floats:
        return self.centers.nearest(x)[1]


@dataclass(frozen=True)
class Sensitivity:
    """How much a row can matter to a clustering (after Bachem, Lucic and Krause, 2018).

    Rows far from a rough model, and rows of its small clusters, rate high, so that a small
    distant group is in the sample.
    """

    centers: Centers
    mean_cost: float
    rarity: Floats

    @classmethod
    def of(cls, rows: Block, k: int, rng: np.random.Generator) -> "Sensitivity":
        k = min(k, _ROUGH_CENTERS, len(rows.w))
        rough = lloyd(rows, kmeans_plus_plus(rows, k, rng), Goal(), tol=0.01, max_iter=3)
        shares = np.maximum(rough.totals.weight, rows.w.min()) / rows.w.sum()
        return cls(Centers(rough.centers), rough.cost / rows.w.sum() or 1.0, 1 / (k * shares))

    def __call__(self, x: Features) -> Floats:
        labels, squared = self.centers.nearest(x)
        return 1 + np.minimum(squared / self.mean_cost, 1e12) + self.rarity[labels] / 2
