"""What a look at every row gives: counts, moments and a uniform sample, then a weighted one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from clustering_spark.core.hashing import Hashes, WeightSketch, row_hashes, uniform
from clustering_spark.core.moments import Moments
from clustering_spark.core.rows import Block, Features, Floats
from clustering_spark.core.sample import Reservoir, Sample
from clustering_spark.core.statistics import merge_all

Importance = Callable[[Features], Floats]

# Data too large to collect needs only a rough picture from this first sample.
_ROUGH_ROWS = 16_384
_FEWEST_TO_JUDGE = 2000


@dataclass(frozen=True)
class Survey:
    rows: int  # Those in the fit: valid, with a weight above zero.
    skipped: int  # The others.
    moments: Moments
    sample: Sample  # Uniform over distinct rows, and complete on small data.
    sketch: WeightSketch
    fingerprint: str  # Changes with the rows, but not with their order or partitioning.

    @property
    def dim(self) -> int:
        return len(self.moments.mean)

    @property
    def weight(self) -> float:
        return self.moments.weight


@dataclass
class PartialSurvey:
    moments: Moments | None
    reservoir: Reservoir
    sketch: WeightSketch
    digest: int = 0

    def merge(self, other: "PartialSurvey") -> "PartialSurvey":
        return PartialSurvey(
            merge_all((self.moments, other.moments)),
            self.reservoir.merge(other.reservoir),
            self.sketch.merge(other.sketch),
            (self.digest + other.digest) % 2**64,
        )


def survey_blocks(blocks: Iterable[Block], plan: tuple[int, int]) -> PartialSurvey:
    """`plan` is the most distinct rows to keep whole, and the seed."""
    limit, seed = plan
    found = PartialSurvey(None, Reservoir(min(limit, _ROUGH_ROWS), limit), WeightSketch.empty())
    for block in blocks:
        hashes = row_hashes(block.x)
        found.moments = merge_all((found.moments, Moments.of(block)))
        found.reservoir.add(block, hashes, np.ones(len(hashes)), uniform(hashes, seed))
        found.sketch.add(hashes, block.w)
        found.digest = (found.digest + int(hashes.sum(dtype=np.uint64))) % 2**64
    found.reservoir.compact()
    return found


@dataclass(frozen=True)
class SamplePlan:
    size: int
    seed: int
    sketch: WeightSketch
    usual_weight: float  # Of a distinct row that is not heavy.
    importance: Importance | None
    threshold: float = 0.0

    def sizes(self, x: Features, hashes: Hashes) -> Floats:
        """What each row's chance is in proportion to."""
        sizes = np.maximum(1, self.sketch.heavy_weights(hashes) / self.usual_weight)
        return sizes * self.importance(x) if self.importance else sizes

    def narrowed(self, uniform_sample: Sample) -> "SamplePlan":
        """Turn away early what cannot last, so that all partitions together return one sample."""
        stands_for, wanted = 1 / uniform_sample.chance, 1.15 * self.size + 100
        if len(uniform_sample) < _FEWEST_TO_JUDGE or stands_for.sum() < 2 * wanted:
            return self
        sizes = self.sizes(uniform_sample.x, row_hashes(uniform_sample.x))
        # Capped, so that one rare row does not seem to stand for many. Too low is harmless.
        sizes, threshold = np.minimum(sizes, np.quantile(sizes, 0.99)), np.inf
        for _ in range(50):
            threshold = float(np.minimum(sizes, threshold) @ stands_for / wanted)
        enough = stands_for[sizes > 0].sum() >= 2 * wanted
        return replace(self, threshold=threshold) if enough else self


def sample_blocks(blocks: Iterable[Block], plan: SamplePlan) -> Reservoir:
    reservoir = Reservoir(plan.size, threshold=plan.threshold)
    for block in blocks:
        hashes = row_hashes(block.x)
        reservoir.add(block, hashes, plan.sizes(block.x, hashes), uniform(hashes, plan.seed))
    return reservoir.compact()
