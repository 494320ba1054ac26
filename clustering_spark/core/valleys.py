"""Count groups, not the pieces that tile them: join neighbours with no valley between them.

Two neighbours' rows are projected on the direction that best tells them apart, and tested for a
second mode (Tantrum, Murua and Stuetzle, 2003; Hennig, 2010). A single cloud has none, however
skewed or stretched it is.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import betainc, ndtr

from clustering_spark.core.groups import mean_by_label, sum_by_label, total_by_label
from clustering_spark.core.rounding import ROWS_TO_JUDGE, local_steps
from clustering_spark.core.rows import Block, Features, Floats, Ints, dense, is_sparse

# The chance that all valleys left are luck. It is low, since the cuts were searched for.
_SIGNIFICANCE = 1e-3
# The most p-value of any one valley: if BIC's pieces are nearly all groups, and if they tile them.
_VOUCHED_FOR, _ALONE = 0.35, 0.01
# A valley has at most this share of the density of the lower peak.
_DEPTH = 0.9
_NEIGHBOURS = 4
_WIDEST = 32
# Fewer have no width against which to measure a gap.
_FEWEST_ROWS = 4
# The windows in which a valley is sought, as shares of the way between two peaks. The narrower,
# the more there are, and the less each counts.
_WIDTHS, _STARTS = (
    np.array(
        [(width, start) for width in (8, 6, 4, 1.5) for start in np.arange(0, 8.1 - width, 0.5)]
    ).T
    / 8
)


class _Group(NamedTuple):
    pieces: list[int]
    members: Ints
    weight: float
    mean: Floats
    scatter: Floats
    rounding: Floats  # What the scatter would gain if each value were blurred by half its step.
    squared_steps: Floats  # Of each feature, as a mean over the rows.

    def merge(self, other: "_Group") -> "_Group":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        return _Group(
            self.pieces + other.pieces,
            np.concatenate([self.members, other.members]),
            weight,
            self.mean + share * gap,
            self.scatter + other.scatter + self.weight * share * np.outer(gap, gap),
            self.rounding + other.rounding,
            self.squared_steps + share * (other.squared_steps - self.squared_steps),
        )


class _Axis(NamedTuple):
    """A direction along which two groups' means lie 1 apart."""

    direction: Floats
    deviations: Floats  # Of the two groups, along it.


def parted_groups(rows: Block, copies: Floats, pieces: Ints) -> Ints:
    """Each row's group, from 0, given its piece. A row is the evidence of `copies` rows.

    The closest neighbours with no valley are joined, until it is too unlikely that all valleys
    left are chance, by Wilkinson's (1951) test of the largest p-value.
    """
    pieces = np.unique(pieces, return_inverse=True)[1]
    terrain = _Terrain(rows, copies, pieces)
    groups = dict(enumerate(terrain.pieces))

    @cache
    def axis(pair: tuple[int, int]) -> _Axis:
        return _discriminant(groups[pair[0]], groups[pair[1]])

    @cache
    def chance(pair: tuple[int, int]) -> float:
        return terrain.chance_of_valley(groups[pair[0]], groups[pair[1]], axis(pair))

    while len(groups) > 1:
        weakest = _VOUCHED_FOR if len(groups) >= 0.8 * len(terrain.pieces) else _ALONE
        level = min(weakest, _SIGNIFICANCE ** (1 / (len(groups) - 1)))
        closest = sorted(_neighbours(groups), key=lambda pair: -axis(pair).deviations.sum())
        unparted = next((pair for pair in closest if chance(pair) >= level), None)
        if unparted is None:
            break
        a, b = unparted
        joined = max(groups) + 1
        groups[joined] = groups.pop(a).merge(groups.pop(b))
    group_of = np.empty(len(terrain.pieces), np.intp)
    for number, group in enumerate(groups.values()):
        group_of[group.pieces] = number
    return group_of[pieces]


def _neighbours(groups: dict[int, _Group]) -> list[tuple[int, int]]:
    names, means = np.array(list(groups)), np.array([group.mean for group in groups.values()])
    apart = cdist(means, means)
    np.fill_diagonal(apart, np.inf)
    nearest = np.argsort(apart, axis=1, kind="stable")[:, : min(_NEIGHBOURS, len(names) - 1)]
    near = zip(names.tolist(), names[nearest].tolist(), strict=True)
    return sorted({(min(a, b), max(a, b)) for a, others in near for b in others})


class _Terrain:
    """The rows, in few enough dimensions to compare any two groups of them."""

    def __init__(self, rows: Block, copies: Floats, pieces: Ints) -> None:
        k, d = int(pieces.max()) + 1, rows.x.shape[1]
        self._w, self._copies = rows.w, copies
        narrow = d <= _WIDEST
        self._basis = np.eye(d) if narrow else _span(dense(mean_by_label(*rows, pieces, k)))
        self._x = dense(rows.x) if narrow else rows.x @ self._basis
        squared_steps = _squared_steps(rows.x[:ROWS_TO_JUDGE], pieces[:ROWS_TO_JUDGE], k)
        order = np.argsort(pieces, kind="stable")
        self.pieces = []
        for piece, members in enumerate(np.split(order, np.cumsum(np.bincount(pieces))[:-1])):
            x, w = self._x[members], rows.w[members]
            mean = x[0] + w @ (x - x[0]) / w.sum()
            scatter = ((x - mean).T * w) @ (x - mean)
            steps = squared_steps[piece]
            stepped = self._basis[steps > 0]
            rounding = (stepped.T * (w.sum() * steps[steps > 0] / 4)) @ stepped
            self.pieces.append(_Group([piece], members, w.sum(), mean, scatter, rounding, steps))

    def chance_of_valley(self, a: _Group, b: _Group, axis: _Axis) -> float:
        """The p-value of the deepest valley between the two means."""
        members = np.concatenate([a.members, b.members])
        w, copies = self._w[members], self._copies[members]
        if not axis.direction.any() or copies.sum() < _FEWEST_ROWS:
            return 1.0
        steps = np.sqrt(np.maximum(a.squared_steps, b.squared_steps))
        # Half a step of blur leaves one mode. A change of category is a step in two features.
        blur = float(np.sort(np.abs(self._basis @ axis.direction) * steps)[-2:].sum() / 2)
        places = (self._x[members] - a.mean) @ axis.direction
        deviations = np.hypot(axis.deviations, blur)
        return _valley(places, w, w**2 / copies, deviations, blur)


def _discriminant(a: _Group, b: _Group) -> _Axis:
    """Where the two deviations sum to least (Anderson and Bahadur, 1962).

    For groups of one shape that is Fisher's direction.
    """
    gap = b.mean - a.mean
    if not (length := np.linalg.norm(gap)):
        return _Axis(np.zeros_like(gap), np.full(2, np.inf))
    shapes = []
    for group in (a, b):
        shape = (group.scatter + group.rounding) / (group.weight * length**2)
        # Few rows in many dimensions can always be told apart, so shrink toward a ball.
        shrink = min(1, 1e-9 + 2 * len(gap) / len(group.members))
        ball = shrink * shape.trace() / len(gap) + 1e-18
        shapes.append((1 - shrink) * shape + ball * np.eye(len(gap)))
    direction = gap / length
    for _ in range(3):
        blend = sum(shape / np.sqrt(direction @ shape @ direction) for shape in shapes)
        direction = np.linalg.solve(blend, gap / length)
    direction /= direction @ gap
    variances = [direction @ group.scatter @ direction / group.weight for group in (a, b)]
    return _Axis(direction, np.sqrt(np.maximum(variances, 0)))


def _valley(places: Floats, w: Floats, squared_w: Floats, deviations: Floats, blur: float) -> float:
    """A binomial test that a window between 0 and 1 is less dense than those at both ends."""
    # A row or two have no width of their own to judge by.
    peak_widths = np.clip(3 * np.maximum(deviations, deviations.mean()), 1e-9, 1 / 2)
    low, high = min(deviations[0], 1 / 4), 1 - min(deviations[1], 1 / 4)
    starts = np.concatenate([[0, 1] - peak_widths / 2, low + (high - low) * _STARTS])[:, None]
    widths = np.concatenate([peak_widths, (high - low) * _WIDTHS])[:, None]

    tick = peak_widths.min() / 32
    ticks, at = np.unique(np.rint(places / tick), return_inverse=True)
    offsets, blur = starts - ticks * tick, max(blur, tick / 2)
    inside = ndtr((offsets + widths) / blur) - ndtr(offsets / blur)
    weights, squares = inside @ np.bincount(at, w), inside @ np.bincount(at, squared_w)
    if weights[:2].min() < 1e-9 * w.min():
        return 1.0
    # (2, windows), in Kish's effective numbers of rows.
    rows_per_weight = (weights[:2, None] + weights[2:]) / (squares[:2, None] + squares[2:])
    peaks, valleys = weights[:2, None] * rows_per_weight, weights[2:] * rows_per_weight
    chances = betainc(peaks, valleys + 1, widths[:2] / (widths[:2] + _DEPTH * widths[2:, 0]))
    return float((chances.max(axis=0) / _WIDTHS).min())


def _squared_steps(x: Features, pieces: Ints, k: int) -> Floats:
    """(k, d): the mean over each piece's rows; for sparse rows, over those that store a value."""
    steps, ones = local_steps(x), np.ones(len(pieces))
    if is_sparse(x):
        counts = dense(sum_by_label(steps > 0, ones, pieces, k))
    else:
        counts = total_by_label(ones, pieces, k)[:, None]
    return dense(sum_by_label(steps * steps, ones, pieces, k)) / np.maximum(counts, 1)


def _span(means: Floats) -> Floats:
    """(d, m): an orthonormal basis of the space in which the means differ."""
    apart = means - means[0]
    lengths, mixes = np.linalg.eigh(apart @ apart.T)
    spanned = lengths > 1e-14 * lengths[-1]
    return apart.T @ (mixes[:, spanned] / np.sqrt(lengths[spanned]))
