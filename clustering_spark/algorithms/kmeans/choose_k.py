"""Choose k for k-means on a sample.

A k scores the length of a description of the rows, in nats a row: their offsets from the centres,
their cluster ids, and the centres themselves. That is the BIC of round clusters of one width.
Halving a Gaussian cloud costs more in ids than it saves in offsets, in any number of dimensions.
Halving a stretched one does pay, so the winner must also stand when clusters share any one shape.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clustering_spark.algorithms.kmeans.lloyd import Goal, Solution, lloyd, search
from clustering_spark.algorithms.kmeans.path import kmeans_path
from clustering_spark.algorithms.kmeans.search import improve, split
from clustering_spark.core.choice import Choice
from clustering_spark.core.histogram import trimming_threshold
from clustering_spark.core.nearest import Centers
from clustering_spark.core.rows import Block, Floats, Mask, dense, is_sparse
from clustering_spark.core.sample import Sample

_TOL = 3e-4
_ITERATIONS = 5
_ROWS_A_CLUSTER = 4
# Pricing ids by their entropy alone would reward tiny clusters cut from the overlap of large ones.
_EVEN_PRICE_SHARE = 0.35
# A curve has a knee if it sags below its chord by this share of its fall.
_KNEE_DEPTH = 0.2
# In nats a row. A Gaussian saves -0.18, uniform rows 0, and two blobs four widths apart 0.15.
_CLEAR_SAVING = 0.1
# Fewer, stretched clusters must win by this much.
_MARGIN = 0.1
# The fall in score that leads into a corner.
_PLUNGE = 0.7
_KNEE = "knee of the BIC"


class _Ranking(NamedTuple):
    criterion: str
    order: list[int]  # Best first.
    scores: dict[int, float]
    still_falling: bool


@dataclass(frozen=True)
class _Lengths:
    """The length of each k's description."""

    path: dict[int, Solution]
    n: float
    dimensions: float

    def price(self, k: int) -> float:
        """Of the ids and the centres."""
        weights = self.path[k].totals.weight
        ids = _entropy(weights / weights.sum())
        ids = (1 - _EVEN_PRICE_SHARE) * ids + _EVEN_PRICE_SHARE * np.log(k)
        return float(ids + (k - 1) * (self.dimensions + 1) * np.log(self.n) / (2 * self.n))

    def score(self, k: int) -> float:
        left = self.path[k].cost / (self.path[1].cost or 1)
        return self.dimensions / 2 * math.log(left + 1e-24) + self.price(k)


def choose_k(
    sample: Sample, least: int, most: int, rng: np.random.Generator, goal: Goal
) -> tuple[Choice, Floats]:
    """The choice among `least` to `most` clusters, and the centres for it."""
    rows, n = sample.block, sample.effective_size()
    supported = max(least, 2, int(n / _ROWS_A_CLUSTER))
    # A little past `most`, to tell a best k at the end of the range from a curve still falling.
    path = kmeans_path(rows, min(supported, most + 2 + most // 10), rng, goal)
    allowed = range(min(least, len(path)), min(most, len(path)) + 1)
    lengths = _Lengths(path, n, _effective_dimensions(rows, path[len(path)], rng))

    # The path is quick, not thorough, and a poor fit at the true k would favour a neighbour.
    leader = min(allowed, key=lengths.score)
    for k in range(max(allowed[0], leader - 1), leader + 1):
        path[k] = improve(rows, path[k].centers, rng, goal, effort=0.25)
    _never_rising(path, rows, rng, goal)

    plain = _by_score(lengths, allowed)
    criterion, order, scores, still_falling = (
        _by_knee(lengths, plain)
        # Trimmed fits leave out different rows, so they have no scatter in common.
        or (None if goal.outlier_fraction else _by_stretched(lengths, plain, rows))
        or _by_corner(lengths, plain)
        or plain
    )
    best = path[order[0]].centers
    if order[0] != leader:
        best = improve(rows, best, rng, goal, effort=0.25).centers
    costs = {k: goal.objective(path[k].cost) for k in allowed}
    curve = [{"value": k, "score": scores[k], "cost": costs[k]} for k in allowed]
    clear = _saving(rows, best, n, lengths.dimensions, goal) > _CLEAR_SAVING
    return Choice("k", criterion, curve, list(order), clear, still_falling), best


def _by_score(lengths: _Lengths, allowed: range) -> _Ranking:
    scores = {k: lengths.score(k) for k in allowed}
    lowest = min(range(allowed[0], len(lengths.path) + 1), key=lengths.score)
    return _Ranking("BIC", sorted(allowed, key=scores.__getitem__), scores, lowest > allowed[-1])


def _by_knee(lengths: _Lengths, plain: _Ranking) -> _Ranking | None:
    """For a score that is still falling: by how far the curve sags below its chord."""
    if not plain.still_falling:
        return None
    curve = np.array([lengths.score(k) for k in range(1, max(plain.order) + 1)])
    sag = np.linspace(curve[0], curve[-1], len(curve)) - curve
    if sag.max() <= _KNEE_DEPTH * abs(curve[0] - curve[-1]):
        return None
    order = (1 + np.argsort(-sag, kind="stable")).tolist()
    return plain._replace(criterion=_KNEE, order=[k for k in order if k in plain.scores])


def _by_stretched(lengths: _Lengths, plain: _Ranking, rows: Block) -> _Ranking | None:
    """If fewer clusters win clearly when they may share any one shape."""
    leader = plain.order[0]
    if leader == min(plain.order):
        return None
    offsets = _stretched_offsets(rows, {k: lengths.path[k] for k in plain.scores}, leader)
    scores = {k: offset + lengths.price(k) for k, offset in offsets.items()}
    order = sorted(scores, key=scores.__getitem__)
    if order[0] < leader and scores[order[0]] < scores[leader] - _MARGIN:
        return _Ranking("BIC of stretched clusters", order, scores, False)
    return None


def _by_corner(lengths: _Lengths, plain: _Ranking) -> _Ranking | None:
    """If the score plunges to a smaller k, and all but stops there."""
    leader, score = plain.order[0], lengths.score
    for k in range(max(2, min(plain.order)), leader):
        # Parting two of k blobs that lie six widths apart would gain about 6 / k.
        if score(k) - score(leader) < 1 / max(k, 4) and score(k - 1) - score(k) > _PLUNGE:
            return plain._replace(criterion=_KNEE, order=[k, *(j for j in plain.order if j != k)])
    return None


def _never_rising(
    path: dict[int, Solution], rows: Block, rng: np.random.Generator, goal: Goal
) -> None:
    for k in range(2, len(path) + 1):
        if path[k].cost > path[k - 1].cost:
            path[k] = lloyd(rows, split(rows, path[k - 1], 1, rng, goal), goal, _TOL, _ITERATIONS)


def _entropy(shares: Floats) -> float:
    return float(-shares @ np.log(np.where(shares > 0, shares, 1)))


def _effective_dimensions(rows: Block, finest: Solution, rng: np.random.Generator) -> float:
    """How many directions the offsets from the centres really fill.

    Constant or correlated columns add none. Two random directions among d have a mean squared
    cosine of 1/d.
    """
    x = rows.x[rng.permutation(len(rows.w))[:768]]
    labels = Centers(finest.centers).nearest(x)[0]
    centers = finest.totals.means(finest.centers, "euclidean")
    if is_sparse(x):
        with_centers = (x @ centers.T)[:, labels]
        among_centers = (centers @ centers.T)[np.ix_(labels, labels)]
        products = dense(x @ x.T) - with_centers - with_centers.T + among_centers
    else:
        offsets = x - centers[labels]
        products = offsets @ offsets.T
    products /= products.diagonal().max() or 1
    lengths = np.outer(products.diagonal(), products.diagonal())

    def among(pairs: Mask) -> float:
        return float(lengths[pairs].sum() / max(np.square(products[pairs]).sum(), 1e-12))

    others = ~np.eye(len(labels), dtype=np.bool_)
    # Where each cluster fills directions of its own, as groups of sparse rows do, counting all
    # of them would overpay every split.
    within = among(others & (labels == labels[:, None])) or np.inf
    return float(np.clip(min(among(others), 1.5 * within), 1, x.shape[1]))


def _span(centers: Floats) -> Floats:
    """(d, m): an orthonormal basis of the space in which the centres differ."""
    apart = centers - centers[0]
    lengths, mixes = np.linalg.eigh(apart @ apart.T)
    spanned = lengths > 1e-12 * lengths[-1]
    return apart.T @ (mixes[:, spanned] / np.sqrt(lengths[spanned]))


def _stretched_offsets(rows: Block, path: dict[int, Solution], leader: int) -> dict[int, float]:
    """The nats a row for offsets that share one covariance, in the span of the leader's centres."""
    basis, weight = _span(path[leader].centers), rows.w.sum()
    x = rows.x @ basis
    mean = rows.w @ x / weight

    def scatter(points: Floats, w: Floats) -> Floats:
        return ((points - mean).T * (w / weight)) @ (points - mean)

    total, within = scatter(x, rows.w), {}
    for k, (centers, totals, _) in path.items():
        between = scatter(totals.means(centers, "euclidean") @ basis, totals.weight)
        within[k] = np.linalg.eigvalsh(total - between).clip(0)
    # The last term covers what the subtraction loses.
    floor = 0.02 * within[leader].mean() + 1e-12 * total.trace()
    return {k: float(np.log(variances / floor + 1).sum() / 2) for k, variances in within.items()}


def _saving(rows: Block, centers: Floats, n: float, dimensions: float, goal: Goal) -> float:
    """The nats a row that these clusters save over one Gaussian of any shape.

    Only the space that the centres span counts, so that columns of noise hide nothing.
    """
    labels, squared, _ = search(Centers(centers), rows.x)
    w = rows.w * (squared <= trimming_threshold(squared, rows.w, goal.outlier_fraction))
    w /= w.sum()
    basis = _span(centers)
    if not basis.size:
        return 0.0
    x = rows.x @ basis
    # Not about the centres: under cosine they have length 1, and the means are shorter.
    shares = np.bincount(labels, w).astype(float)
    sums = np.column_stack([np.bincount(labels, w * values) for values in x.T])
    means = sums / np.where(shares > 0, shares, 1)[:, None]
    total, within = x - w @ x, x - means[labels]
    total, within = (np.linalg.eigvalsh((part.T * w) @ part).clip(0) for part in (total, within))
    # So that a direction in which no row varies counts for nothing.
    floor = 0.02 * within.mean() + 1e-15 * total.max()
    offsets = np.log((total + floor) / (within + floor)).sum() / 2
    # Centres fitted to few rows in many dimensions save this much on noise.
    chance = (len(centers) - 1) * dimensions / n
    return float(offsets - _entropy(shares) - chance)
