"""The parameters of HDBSCAN."""

from dataclasses import dataclass
from typing import Literal

from clustering_spark.algorithms.dbscan.params import DensityOptions
from clustering_spark.stages.declare import Auto, option
from clustering_spark.stages.params import PREDICTION, Output


@dataclass(frozen=True, kw_only=True)
class HDBSCANOptions(DensityOptions):
    outputs = (
        PREDICTION,
        Output("probability", "probabilityCol", "double", "probability"),
        Output("outlier_score", "outlierScoreCol", "double", "outlier_score"),
    )

    minClusterSize: int | Auto = option(
        "auto", 'The fewest rows that make a cluster, or "auto" to choose it.', at_least=2
    )
    minPts: int | None = option(
        None,
        "Density is measured by the distance to this many neighbours, the row itself included. By "
        "default 5, and more from 8,000 rows on.",
        at_least=1,
    )
    selection: Literal["eom", "leaf"] = option(
        "eom",
        "Which branches of the tree are the clusters: those with the most excess of mass, or the "
        "leaves, which are finer.",
    )
    assignNoise: bool = option(False, "Give every row its nearest cluster, so that none is noise.")
    maxExactRows: int | None = option(
        None,
        "Up to this many distinct rows the result is exact; beyond, it comes from a sample. By "
        "default 4,000,000 in up to 4 dimensions, and fewer for wider rows.",
        at_least=2,
    )
    probabilityCol: str | None = option(
        None, "If set, a column for how strongly the row belongs to its cluster, from 0 to 1."
    )
    outlierScoreCol: str | None = option(
        None, "If set, a column for the row's GLOSH outlier score, from 0 to 1."
    )
