"""eps="auto": one pass for the neighbour distances, then trial fits on the driver."""

from typing import Any, NamedTuple

import numpy as np

from clustering_spark.algorithms.dbscan.neighbours import (
    MOST_NEIGHBOURS,
    Neighbours,
    find_neighbours,
)
from clustering_spark.algorithms.dbscan.params import DBSCANOptions
from clustering_spark.algorithms.dbscan.stability import as_eps, knee, try_factors
from clustering_spark.algorithms.dbscan.tables import Points
from clustering_spark.core.choice import Choice
from clustering_spark.core.metrics import from_chord
from clustering_spark.core.neighbours.kdtree import TREE_DIMENSIONS
from clustering_spark.core.rows import Block, dense
from clustering_spark.core.sample import Sample
from clustering_spark.engine.progress import report
from clustering_spark.engine.rows import Rows

_PROBES, _WIDE_PROBES = 4096, 1024
_TRIAL_ROWS, _WIDE_TRIAL_ROWS = 16_384, 4096
_MOST_VALUES = 1 << 22


class Curve(NamedTuple):
    """The distance to the minPts-th neighbour among all rows, for a sample of distinct rows."""

    neighbours: Neighbours
    metric: str
    min_pts: int

    def describe(self) -> dict[str, Any]:
        shares = np.arange(201) / 200
        distances = np.quantile(self.neighbours.core_distances(), shares)
        return {
            "min_pts": self.min_pts,
            "shares": shares.tolist(),
            "distances": from_chord(distances, self.metric).tolist(),
            "knee": as_eps(knee(self.neighbours), self.metric),
        }


def neighbour_curve(rows: Rows, options: DBSCANOptions) -> Curve:
    report("Measuring distances to neighbours")
    count = min(MOST_NEIGHBOURS // (options.minPts + 1), _how_many(rows, _PROBES, _WIDE_PROBES))
    probes = _first(rows.survey.sample, max(count, 1)).x
    neighbours = rows.map_reduce(find_neighbours, (probes, options.minPts))
    return Curve(neighbours, options.distance, options.minPts)


def choose_eps(rows: Rows, curve: Curve) -> Choice:
    sample = rows.survey.sample
    report("Choosing eps")
    points = _first(sample, _how_many(rows, _TRIAL_ROWS, _WIDE_TRIAL_ROWS))
    start = own_start = knee(curve.neighbours)
    if not sample.is_complete or len(points.x) < len(sample):
        # A sample is sparser all over by one factor, so multiples of the knee carry over.
        plan = points.x[: len(curve.neighbours.apart)], curve.min_pts
        own_start = knee(find_neighbours([Block(points.x, points.w)], plan))
    trials = try_factors(points, own_start, curve.min_pts, curve.metric)
    ranked = sorted(trials, key=lambda trial: -trial.score)
    scores = [
        {
            "value": as_eps(start * trial.factor, curve.metric),
            **{name: getattr(trial, name) for name in ("score", "stability", "noise_share")},
            "clusters": trial.clusters,
        }
        for trial in trials
    ]
    ranking = [as_eps(start * trial.factor, curve.metric) for trial in ranked]
    return Choice("eps", "stability near the knee", scores, ranking, ranked[0].is_clear)


def _how_many(rows: Rows, narrow: int, wide: int) -> int:
    dim = rows.survey.dim
    return narrow if dim <= TREE_DIMENSIONS else min(wide, 1 + _MOST_VALUES // dim)


def _first(sample: Sample, count: int) -> Points:
    """The sample is in random order. Its points get back the weights that they really have."""
    w, rows = ((values * sample.chance)[:count] for values in (sample.w, sample.rows))
    return Points(dense(sample.x[:count]), w, rows)
