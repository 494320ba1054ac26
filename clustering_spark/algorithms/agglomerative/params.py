"""The parameters of agglomerative clustering."""

from dataclasses import dataclass
from typing import Literal

from clustering_spark.errors import InputError
from clustering_spark.stages.declare import Auto, Options, option
from clustering_spark.stages.metrics import Metric
from clustering_spark.stages.params import AutoKOptions, ClusterOptions

_SAMPLE_ROWS_A_LEAF = 5
_LEAST_SAMPLE_ROWS = 2_000


@dataclass(frozen=True, kw_only=True)
class AgglomerativeOptions(AutoKOptions, ClusterOptions):
    k: int | Auto | None = option(
        None, 'Cut the tree into this many clusters, or "auto" for the suggested cut.', at_least=1
    )
    distanceThreshold: float | None = option(
        None,
        "In place of k, keep every merge up to this height. In kilometres for haversine.",
        at_least=0,
        instead_of="k",
    )
    linkage: Literal["ward", "single", "complete", "average"] = option(
        "ward",
        "Which clusters merge next: those that add least to the sum of squares, or those whose "
        "nearest, farthest or average pair of rows is closest.",
    )
    metric: Metric = option(
        "euclidean", "The distance. Haversine takes latitude, then longitude, in degrees."
    )
    maxExactRows: int = option(
        20_000, "Up to this many distinct rows, each is a leaf and the tree is exact.", at_least=0
    )
    numLeaves: int = option(
        4_000, "The number of leaves that stand for the rows above maxExactRows.", at_least=2
    )

    @property
    def distance(self) -> str:
        return self.metric

    @property
    def measures_lengths(self) -> bool:
        return self.distanceThreshold is not None

    @property
    def keeps_units(self) -> bool:
        return super().keeps_units or self.measures_lengths

    @property
    def sample_rows(self) -> int:
        """Of the sample in which the leaves are placed."""
        return max(_LEAST_SAMPLE_ROWS, _SAMPLE_ROWS_A_LEAF * self.numLeaves)

    @property
    def collect_rows(self) -> int:
        return max(self.maxExactRows, self.sample_rows)

    def validate(self) -> None:
        super().validate()
        if self.k is not None and self.distanceThreshold is not None:
            raise InputError(
                "k and distanceThreshold are both set, but a tree is cut in one place. "
                "Give only one of them."
            )
        if self.k is None and self.distanceThreshold is None:
            raise InputError(
                'Neither k nor distanceThreshold is set. Give one of them, or k="auto" for the '
                "suggested cut."
            )
        if self.linkage == "ward" and self.metric != "euclidean":
            raise InputError(
                f'Ward linkage needs the euclidean metric, not {self.metric}. Use linkage "average"'
                f', "complete" or "single" with {self.metric}.'
            )


@dataclass(frozen=True, kw_only=True)
class CutOptions(Options):
    """Where `predict` cuts a saved tree, if not where the fit did."""

    k: int | Auto | None = option(
        None, "For an agglomerative model: cut its tree into this many clusters.", at_least=1
    )
    distanceThreshold: float | None = option(
        None, "For an agglomerative model: cut its tree at this height.", at_least=0, instead_of="k"
    )

    def validate(self) -> None:
        super().validate()
        if self.k is not None and self.distanceThreshold is not None:
            raise InputError("A tree is cut in one place. Give --k or --distance-threshold.")
