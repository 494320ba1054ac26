"""Bring the distinct rows to the driver: all of them, or a sample if they are too many."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from clustering_spark.algorithms.dbscan.tables import Points, collapse, concatenate, take
from clustering_spark.core.hashing import row_hashes
from clustering_spark.core.rows import Block, dense, is_sparse
from clustering_spark.core.sample import Sample
from clustering_spark.core.survey import Survey
from clustering_spark.engine.progress import report
from clustering_spark.engine.rows import Rows
from clustering_spark.engine.sampling import draw_sample
from clustering_spark.errors import InputError, format_bytes

_WIDEST_SPARSE, _WIDE_SPARSE_BYTES = 2048, 512 << 20
# The survey's count of distinct rows is good to about 1%.
_MISCOUNT = 1.05
_ROWS_WORTH_COLLAPSING = 1 << 19
_FEWEST_SAMPLED, _MOST_VALUES = 10, 50_000_000


def most_exact_rows(dim: int) -> int:
    """About a minute's work. Boxes prune less as rows widen, until all pairs are compared."""
    if dim <= 4:
        return 4_000_000
    if dim <= 8:
        return 1_000_000
    return max(8, min(200_000, int(math.sqrt(2.5e12 / dim)), _MOST_VALUES // dim))


def gather_points(rows: Rows, most: int, seed: int, sample_rows: int) -> Sample:
    """Up to `most` distinct rows in no set order, or else a sample. They are dense."""
    survey, found = rows.survey, rows.survey.sample
    if not found.is_complete and survey.distinct_rows <= _MISCOUNT * most:
        report("Collecting the rows")
        x, w, counts = _all_points(rows)
        found = Sample(x, w, counts, np.ones(len(w)), True)
    if not found.is_complete or len(found) > most:
        report("Drawing a sample")
        found = draw_sample(rows, sample_rows, seed)
    return replace(found, x=dense(found.x))


def as_sampled(weight: int, points: Sample) -> int:
    """A least weight, raised to one that the sample can tell from a single point."""
    return max(weight, round(min(weight, _FEWEST_SAMPLED) / points.chance.min()))


def refuse_wide_sparse(survey: Survey, method: str) -> None:
    size = 8 * survey.dim * survey.distinct_rows
    if is_sparse(survey.sample.x) and survey.dim > _WIDEST_SPARSE and size > _WIDE_SPARSE_BYTES:
        raise InputError(
            f"{method} works on dense rows, and these sparse rows of {survey.dim:,} features would "
            f"take {format_bytes(size)}. Past {_WIDEST_SPARSE:,} features the limit is "
            f"{format_bytes(_WIDE_SPARSE_BYTES)}. Reduce the features first, with PCA for example."
        )


@dataclass
class _Distinct:
    """Points whose copies are collapsed whenever they may have doubled the memory."""

    parts: list[Points]
    settled: int = 0  # How many points the last collapse left.

    def merge(self, other: "_Distinct") -> "_Distinct":
        self.parts += other.parts
        self.settled = max(self.settled, other.settled)
        if sum(len(part.w) for part in self.parts) > 4 * self.settled + _ROWS_WORTH_COLLAPSING:
            self.collapsed()
        return self

    def collapsed(self) -> "_Distinct":
        if self.parts:
            self.parts = [collapse(concatenate(self.parts))[0]]
            self.settled = len(self.parts[0].w)
        return self

    def split(self, slices: int) -> Iterator["_Distinct"]:
        """By hash, so that the copies of a row meet again."""
        homes = [(part, (row_hashes(part.x) >> np.uint64(32)) % slices) for part in self.parts]
        for number in range(slices):
            yield _Distinct([take(part, np.flatnonzero(home == number)) for part, home in homes])

    @classmethod
    def join(cls, slices: Sequence["_Distinct"]) -> "_Distinct":
        return cls([part for piece in slices for part in piece.parts])


def _all_points(rows: Rows) -> Points:
    if rows.held:
        return collapse(Points(dense(rows.held.x), rows.held.w, np.ones(len(rows.held.w))))[0]
    size = int(rows.survey.distinct_rows * 8 * (rows.survey.dim + 2))
    return rows.map_reduce(_distinct_points, None, size).collapsed().parts[0]


def _distinct_points(blocks: Iterable[Block], _: None) -> _Distinct:
    found = _Distinct([])
    for block in blocks:
        found.merge(_Distinct(list(Points.parts_of(block))))
    return found.collapsed()
