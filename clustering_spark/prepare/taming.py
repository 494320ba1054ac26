"""What `scale="auto"` does to one column of numbers, judged from the counts of its values."""

import math
from typing import NamedTuple

import numpy as np

from clustering_spark.core.moments import Moments
from clustering_spark.core.rows import Block, Floats
from clustering_spark.prepare import steps
from clustering_spark.prepare.operations import IN_MEMORY
from clustering_spark.prepare.recipe import FLAG_SPAN

# A column is compressed if it is more skewed than the first, and its body than the second.
_SKEWED, _SKEWED_BODY = 1.0, 0.2
# Or if it is that skewed, and so many groups of one width gain this much likelihood by it.
_TRIAL_GROUPS, _LEAST_GAIN = 12, 0.25
# In deviations from the mean: where a long tail is capped.
CAP = 4.0
# A larger share of the rows cannot lie beyond the cap (Cantelli's inequality), so it is no tail.
_TAIL_SHARE = 1 / (1 + CAP**2)
# A gap is wide if its far side is this many times as far from the median (Dixon's ratio test).
_WIDE = 1.5
# Far rows are a group if they are this share of all, and no fewer than the first number; or if as
# many as the second lie close together.
_GROUP_SHARE, _FEWEST_ROWS, _CLOSE_ROWS = 0.01, 5, 10


class Distribution(NamedTuple):
    """A column's distinct values in rising order, and the rows that have each."""

    values: Floats
    rows: Floats

    def take(self, start: int, stop: int | None) -> "Distribution":
        return Distribution(self.values[start:stop], self.rows[start:stop])

    def mirrored(self) -> "Distribution":
        return Distribution(-self.values[::-1], self.rows[::-1])

    def with_more(self, value: float, rows: float) -> "Distribution":
        values, at = np.unique(np.append(self.values, value), return_inverse=True)
        return Distribution(values, np.bincount(at, np.append(self.rows, rows)).astype(float))

    def compressed(self, knee: float) -> "Distribution":
        return Distribution(steps.compress(IN_MEMORY, self.values, knee), self.rows)

    def quantile(self, share: float) -> float:
        below = np.cumsum(self.rows)
        return float(self.values[np.searchsorted(below, share * below[-1])])

    def mean_and_deviation(self) -> tuple[float, float]:
        moments = Moments.of(Block(self.values[:, None], self.rows))
        return moments.mean.item(), math.sqrt(moments.variance.item())

    @property
    def deviation(self) -> float:
        return self.mean_and_deviation()[1]

    @property
    def skewness(self) -> float:
        mean, deviation = self.mean_and_deviation()
        z = (self.values - mean) / (deviation or 1.0)
        return float(np.average(z * z * z, weights=self.rows))


class Bound(NamedTuple):
    """One end of a column, in the input's units."""

    value: float  # What replaces the values beyond it.
    strays: float = 0.0  # The rows that lie far off, too few to be a group.
    farthest: float = math.nan  # The value of one of them.
    last: float = math.nan  # The outermost value that is no stray.
    is_capped: bool = False  # Whether it also cuts a long tail.


class Taming(NamedTuple):
    """A number becomes `(compress(clip(x, low, high), knee) - shift) / divisor`."""

    low: Bound = Bound(-math.inf)
    high: Bound = Bound(math.inf)
    knee: float = 0.0  # Zero for no compression.
    shift: float = 0.0
    divisor: float = 1.0
    is_flag: bool = False

    def unbounded(self) -> "Taming":
        """With far values left where they are. They still take no part in the scale."""
        low = self.low._replace(value=0.0 if self.knee else -math.inf, is_capped=False)
        return self._replace(low=low, high=self.high._replace(value=math.inf, is_capped=False))


def tame(column: Distribution, *, is_logged: bool = False, may_compress: bool = True) -> Taming:
    """Compress skew, standardise by the bulk of the rows, and bound what lies far from it.

    On normal values, and on groups of them, this is plain standardisation.
    """
    knee = _knee(column) if may_compress and not is_logged else 0.0
    knee = knee if column.quantile(_TAIL_SHARE) >= 0 else 0.0
    step, given = (steps.log, ()) if is_logged else (steps.compress, (knee,))
    raw = Distribution(np.maximum(column.values, 0), column.rows) if knee else column
    seen = Distribution(step(IN_MEMORY, raw.values, *given), raw.rows) if is_logged or knee else raw
    start, stop = _bulk(seen, _TAIL_SHARE)
    mean, deviation = seen.take(start, stop).mean_and_deviation()
    # Normal values reach about sqrt(2 log n) deviations, and they are left alone.
    reach = max(CAP, 1 + math.sqrt(2 * math.log(max(1, seen.rows.sum()))))
    size = len(seen.rows)
    ends = (
        size - 1 - _outermost(seen.mirrored(), size - start, deviation),
        _outermost(seen, stop, deviation),
    )
    is_flag = ends[1] - ends[0] == 1 and raw.rows.sum() - raw.rows[list(ends)].sum() < _many(column)
    bounds = []
    for sign, at in zip((-1, 1), ends, strict=True):
        strays = float(raw.rows[at::sign][1:].sum())
        farthest, last = float(column.values[-(sign > 0)]), float(raw.values[at])
        if strays >= _many(column):
            # Too scattered to keep their places, they all take that of the nearest of them.
            bounds.append(Bound(float(raw.values[at + sign]), last=farthest, is_capped=True))
            continue
        value = last if strays else sign * math.inf
        offset = sign * (seen.values[at] - mean)
        if is_capped := bool(start <= at < stop and offset > reach * deviation and not is_flag):
            value = mean + sign * CAP * deviation
            if is_logged or knee:
                value = float(steps.INVERSES[step](IN_MEMORY, value, *given))
        bounds.append(Bound(value, strays, farthest, last, is_capped))
    low, high = bounds
    if knee:
        low = low._replace(value=max(low.value, 0.0))
    if is_flag:
        mean, deviation = seen.values[ends[0]], np.ptp(seen.values[list(ends)]) / FLAG_SPAN
    divisor = float(steps.divisor_for(deviation, mean))
    return Taming(low, high, knee, mean, divisor, is_flag and divisor == deviation)


def _bulk(column: Distribution, share: float) -> tuple[int, int]:
    """The range of the values, less up to `share` of the rows beyond a wide gap at either end."""
    size = len(column.rows)
    start, stop = size - _before_gap(column.mirrored(), share), _before_gap(column, share)
    return (start, stop) if stop - start > 1 else (0, size)


def _before_gap(column: Distribution, share: float) -> int:
    """How many values lie below the lowest wide gap that has under `share` of the rows above."""
    values, rows = column
    beyond = rows.sum() - np.cumsum(rows)[:-1]
    offsets, gaps = values - column.quantile(0.5), np.diff(values)
    # The step of a count is no gap, and nor is the step away from a column's one usual value.
    is_wide = (offsets[1:] > _WIDE * offsets[:-1]) & (gaps > 2 * gaps.min(initial=np.inf))
    lower_tail = int(np.searchsorted(values, column.quantile(_TAIL_SHARE)))
    for at in np.flatnonzero(is_wide & (beyond < share * rows.sum())).tolist():
        # What lies as far on the other side may be a stray too, and must not hide this one.
        first = min(int(np.searchsorted(offsets, -offsets[at + 1], "right")), lower_tail, at)
        if 0 < 2 * column.take(first, at + 1).deviation < gaps[at]:
            return int(at) + 1
    return len(values)


def _outermost(column: Distribution, bulk: int, deviation: float) -> int:
    """The place of the highest value among the first `bulk`, or in a far group.

    A group is a run of enough rows, on a scale like that of the bulk's `deviation`.
    """
    values = column.values
    enough = min(_many(column), _CLOSE_ROWS)
    starts = [bulk, *(bulk + 1 + np.flatnonzero(np.diff(values[bulk:]) > CAP * deviation))]
    for start, stop in reversed(list(zip(starts, [*starts[1:], len(values)], strict=True))):
        run = column.take(start, stop)
        if run.rows.sum() >= enough and run.deviation <= CAP**2 * deviation:
            return int(stop) - 1
    return bulk - 1


def _many(column: Distribution) -> float:
    return max(_FEWEST_ROWS, _GROUP_SHARE * float(column.rows.sum()))


def _knee(column: Distribution) -> float:
    """Where compression starts, chosen to leave the least skew; zero if there should be none."""
    # Well-parted groups of unequal size are skewed too, so first the main one alone is judged.
    shares = 0.5, min(_TAIL_SHARE, _many(column) / column.rows.sum())
    main, bulk = (column.take(*_bulk(column, share)) for share in shares)
    if _is_skewed(main) and _has_skewed_body(main):
        knees, judged = _knees(main), main
    elif _is_skewed(bulk) and _gain(bulk, _knees(bulk)[0]) > _LEAST_GAIN:
        knees, judged = _knees(bulk), bulk
    else:
        return 0.0
    return min(knees, key=lambda knee: abs(judged.compressed(knee).skewness))


def _is_skewed(column: Distribution) -> bool:
    return bool(column.values[0] >= 0 and len(column.rows) > 2 and column.skewness > _SKEWED)


def _has_skewed_body(column: Distribution) -> bool:
    """A symmetric body with smaller groups near it would only be stretched."""
    median = column.quantile(0.5)
    top = median + 3 * (median - column.quantile(0.25))
    body = column.take(0, int(np.searchsorted(column.values, top, "right")))
    return len(body.rows) < 3 or body.skewness >= _SKEWED_BODY


def _knees(column: Distribution) -> list[float]:
    """Powers of two. Far below the smallest values, one would only move zero away from them."""
    lowest = column.take(int(column.values[0] == 0), None).quantile(0.01)
    powers = range(math.frexp(lowest)[1] - 2, math.frexp(column.values[-1])[1])
    return [math.ldexp(1.0, power) for power in powers]


def _gain(column: Distribution, knee: float) -> float:
    """How much better groups of one width fit after compression (Box and Cox, 1964).

    It is large where the higher groups are the wider ones. The unit is log-likelihood per row.
    """
    compressed = column.compressed(knee)
    slopes = compressed.values / (16 * (knee + column.values))
    stretch = float(np.average(np.log(slopes), weights=column.rows))
    return _likelihood(compressed) + stretch - _likelihood(column)


def _likelihood(column: Distribution) -> float:
    """That of the groups that Lloyd's iterations find."""
    values, rows = column
    centers = np.linspace(values[0], values[-1], _TRIAL_GROUPS)
    for _ in range(10):
        nearest = np.searchsorted((centers[1:] + centers[:-1]) / 2, values)
        group = np.cumsum(np.diff(nearest, prepend=nearest[0]) > 0)
        sizes = np.bincount(group, rows)
        centers = np.bincount(group, rows * values) / sizes
    # A value stands for all that round to it.
    rounding = np.gradient(values) ** 2 / 12 if len(values) <= 2 * _TRIAL_GROUPS else 0
    variance = np.average((values - centers[group]) ** 2 + rounding, weights=rows)
    return float(sizes @ np.log(sizes / sizes.sum()) / sizes.sum() - np.log(variance) / 2)
