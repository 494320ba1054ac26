"""eps="auto": the level of HDBSCAN's tree that best matches its longest-lasting clusters."""

import math
from typing import NamedTuple

import numpy as np

from clustering_spark.algorithms.dbscan.levels import compare_levels
from clustering_spark.algorithms.dbscan.neighbour_curve import Curve, as_eps
from clustering_spark.algorithms.dbscan.params import DBSCANOptions
from clustering_spark.algorithms.hdbscan.choose_size import choose_size
from clustering_spark.algorithms.hdbscan.grain import (
    Grain,
    blurred_tree,
    intrinsic_dimension,
    rounding_steps,
)
from clustering_spark.algorithms.hdbscan.hierarchy import Hierarchy
from clustering_spark.algorithms.hdbscan.points import as_sampled, gather_points, most_exact_rows
from clustering_spark.algorithms.hdbscan.selection import select_clusters
from clustering_spark.core.choice import Choice
from clustering_spark.core.metrics import to_chord
from clustering_spark.core.rows import NOISE, Floats, Ints
from clustering_spark.engine.progress import report
from clustering_spark.engine.rows import MemoryRows, Rows

# Beyond this many distinct rows the tree is of a sample, which grows as √n. So then does minPts.
_ALL_ROWS = 16_384
# DBSCAN keeps every chance crumb at a cluster's fringe. Large data needs more neighbours for that.
_CRUMBLESS_ROWS, _MOST_SMOOTHING = 4096, 3
_LEVELS_A_DOUBLING, _MOST_LEVELS = 16, 96
# Where two clusters come closest, all the rows may be this much denser than a sample shows.
_SAMPLING_ERROR = 1.7
_AS_GOOD, _MOST_MISSED, _FAIR_SHARE = 0.01, 0.15, 0.1
_NO_ONE_EPS = (
    "No one eps fits this data: its clusters show at different densities. Use the hdbscan job, or "
    "HDBSCAN, which finds each cluster at its own."
)


class ChosenEps(NamedTuple):
    choice: Choice
    curve: Curve
    warnings: list[str]


def choose_eps(rows: Rows, options: DBSCANOptions) -> ChosenEps:
    survey, metric = rows.survey, options.distance
    size = min(math.sqrt(_ALL_ROWS * survey.distinct_rows), most_exact_rows(survey.dim) / 4)
    points = gather_points(rows, math.ceil(size), options.seed, math.ceil(size))
    report("Choosing eps")
    grain, dimension = Grain.of(points.w), intrinsic_dimension(survey.sample)
    smoothing = min(_MOST_SMOOTHING, max(1, math.sqrt(len(points) / _CRUMBLESS_ROWS)))
    min_pts = (
        as_sampled(options.minPts, points) if options.minPts else int(grain.min_pts * smoothing)
    )
    curve, factor = Curve.of(MemoryRows(points.block, survey, {}), min_pts, metric), 1.0
    if options.minPts and options.minPts < min_pts:
        # With fewer neighbours the same density is a smaller radius, as the two curves show.
        coarse, curve = curve, Curve.of(rows.cheapest(), options.minPts, metric)
        factor = min(1.0, curve.knee() / coarse.knee())

    steps = rounding_steps(points.x, survey.sample, metric)
    tree = blurred_tree(points, min_pts, steps)
    hierarchy = Hierarchy.of(tree, points.w, metric)
    sizes = choose_size(hierarchy, grain, min_pts, dimension, "eom")
    condensed, tops = select_clusters(hierarchy, sizes.ranking[0], "eom")
    clusters = tops[condensed.branch[: len(points)]]
    if sizes.clear_structure or _has_two_parts(clusters, points.w):
        highest = float(condensed.branches.birth[tops[tops != NOISE]].max())
    else:  # Nothing but crumbs of one cloud, which is then the cluster.
        clusters, highest = np.zeros(len(points), int), 2 * curve.knee() / factor

    margin = 1 if points.is_complete else _SAMPLING_ERROR ** (1 / dimension)
    # Under the lowest merges are the levels at which repeats alone make the clusters.
    lowest = np.quantile(tree.heights, 0.02) / 2 if tree.heights.any() else highest
    lowest = max(lowest * factor, float(np.quantile(steps, 0.9)))
    values = _values(lowest, highest * factor * margin, metric)
    levels = [to_chord(value, metric) / factor for value in values]
    trials = list(compare_levels(tree, points, clusters, levels))
    scores = np.array([trial["score"] for trial in trials])
    best = _safest(scores, np.array(levels), margin)
    ranking = [values[at] for at in dict.fromkeys([best, *np.argsort(-scores, kind="stable")])]
    trials = [{"value": value, **trial} for value, trial in zip(values, trials, strict=True)]
    choice = Choice("eps", "match to the cluster tree", trials, ranking, sizes.clear_structure)
    is_unfit = choice.clear_structure and trials[best]["missed_share"] > _MOST_MISSED
    return ChosenEps(choice, curve, [_NO_ONE_EPS] if is_unfit else choice.warnings)


def _has_two_parts(clusters: Ints, w: Floats) -> bool:
    """Whether a second cluster holds a fair share of the rows."""
    return bool(np.count_nonzero(np.bincount(clusters + 1, w)[1:] > _FAIR_SHARE * w.sum()) > 1)


def _values(lowest: float, highest: float, metric: str) -> list[float]:
    """Rising values of eps between two radii."""
    highest = max(highest, 1.2 * lowest)
    lowest = lowest or highest / 2
    count = min(_MOST_LEVELS, 2 + int(_LEVELS_A_DOUBLING * math.log2(highest / lowest)))
    return sorted({as_eps(radius, metric) for radius in np.geomspace(lowest, highest, count)})


def _safest(scores: Floats, levels: Floats, margin: float) -> int:
    """The middle of the best run of levels, each of which must hold up to `margin` times itself."""
    ends = np.searchsorted(levels, levels * margin, "right")
    scores = np.array([scores[at:end].min() for at, end in enumerate(ends)])
    first = last = int(scores.argmax())
    is_good = scores >= scores[first] - _AS_GOOD
    while first > 0 and is_good[first - 1]:
        first -= 1
    while last + 1 < len(scores) and is_good[last + 1]:
        last += 1
    # Far wider than it need be, eps would be slow and take in true outliers.
    return min((first + last) // 2, int(np.searchsorted(levels, 3 * levels[first])))
