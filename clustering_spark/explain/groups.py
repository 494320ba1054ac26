"""The exact figures of each group of rows, and the few words that say what sets it apart."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from clustering_spark.core.moments import Moments
from clustering_spark.core.rows import Block, Floats, Ints, dense, is_sparse
from clustering_spark.explain.drawn import Drawn
from clustering_spark.explain.profile import SKIPPED, Profile
from clustering_spark.explain.subject import Subject

TRAITS = 4
_NAME_LENGTH = 60
_BAND_CELLS = 1 << 20
# In deviations from the mean of all rows.
_NOTABLE, _EXTREME = 0.3, 1.8


class Groups:
    """The clusters by id, with the skipped rows at SKIPPED and the noise at NOISE."""

    def __init__(self, subject: Subject, profile: Profile, sample: Drawn) -> None:
        self._subject, self._profile = subject, profile
        self.names = subject.feature_names()
        self.sizes = profile.rows.astype(np.int64)
        self.k = len(self.sizes) - 2
        self.places = profile.places.table() if profile.places else None
        self.are_terms = subject.are_terms or is_sparse(sample.values)
        self._first_indicator = len(self.names) - subject.indicators()

        counted = np.delete(np.arange(self.k + 2), SKIPPED)
        self._weights = np.zeros(self.k + 2)
        self._weights[counted] = profile.weights[counted] / profile.weights[counted].sum()
        sums, absent = (np.ones(len(counted)) @ x[counted] for x in (profile.sums, profile.absent))
        self.overall = _ratio(sums, profile.weights[counted].sum(), absent)
        self._within, self.deviations = self._spreads(sample)
        # (groups, TRAITS): the features that set each group apart, the most telling first.
        self.traits = np.vstack([self._strongest(self.gaps(ids)) for ids in self.bands()])

    def bands(self) -> Iterator[Ints]:
        """All groups, a few at a time: the means of wide sparse rows are not dense at once."""
        step = 1 + _BAND_CELLS // len(self.names)
        return (np.arange(at, min(at + step, self.k + 2)) for at in range(0, self.k + 2, step))

    def means(self, ids: Ints) -> Floats:
        """(n, d): weighted means of the values that are there, and NaN where none is."""
        sums, absent = self._profile.sums[ids], self._profile.absent[ids]
        weights = self._profile.weights[ids, None]
        return _ratio(dense(sums), weights, dense(absent) if absent.nnz else 0.0)

    def gaps(self, ids: Ints) -> Floats:
        """(n, d): how many deviations each mean lies above that of all rows."""
        gaps = (self.means(ids) - self.overall) / self.deviations
        gaps[np.isnan(gaps)] = 0
        return gaps

    def telling(self, ids: Ints, count: int) -> Ints:
        """Up to `count` features in the input's order: each group's first trait, and so on."""
        if len(self.names) <= count:
            return np.arange(len(self.names))
        ranked = self.traits[ids].T.ravel()
        if len(ids) * len(self.names) <= _BAND_CELLS:
            ranked = np.append(ranked, np.argsort(-np.abs(self.gaps(ids)).sum(axis=0))[:count])
        return np.sort(ranked[np.sort(np.unique(ranked, return_index=True)[1])][:count])

    def name(self, feature: int) -> str:
        return shortened(self.names[feature], _NAME_LENGTH)

    def show(self, feature: int, value: float, is_mean: bool = True) -> str:
        """A value with as many digits as the feature's spread within clusters calls for."""
        if not math.isfinite(value):
            return "–"
        if feature >= self._first_indicator:
            return f"{value:.0%}" if is_mean else ("yes" if value else "no")
        if self.are_terms:
            return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.2g}"
        decimals = max(0, 1 - math.floor(math.log10(self._within[feature])))
        if decimals > 8 or abs(value) >= 1e15:
            return f"{value:.4g}"
        if is_mean:
            return f"{round(value, decimals) + 0.0:,.{decimals}f}"
        return f"{round(value, decimals + 2) + 0.0:,.{decimals + 2}f}".rstrip("0").rstrip(".")

    @cached_property
    def descriptions(self) -> list[str]:
        found = []
        for ids in self.bands():
            features = self.traits[ids]
            means = np.take_along_axis(self.means(ids), features, axis=1)
            gaps = np.nan_to_num((means - self.overall[features]) / self.deviations[features])
            rows = zip(ids.tolist(), features.tolist(), means.tolist(), gaps.tolist(), strict=True)
            found += [self._describe(*row) for row in rows]
        given = self._subject.descriptions or []
        return [*given, *found[len(given) :]]

    def _describe(
        self, group: int, features: list[int], means: list[float], gaps: list[float]
    ) -> str:
        if not self._profile.weights[group]:
            return "no weight" if self.sizes[group] else "empty"
        if self.places and group >= self.k:
            return "outside every cluster"
        if self.places:
            lat, lon, km = (
                self.places[n][group] for n in ("center_lat", "center_lon", "radius_km")
            )
            return f"within {length(km)} of {position(lat, lon)}"
        least = gaps[0] / 4 if self.are_terms else max(_NOTABLE, abs(gaps[0]) / 3)
        traits = zip(features, means, gaps, strict=True)
        if self.are_terms:
            words = [self.name(feature) for feature, _, gap in traits if gap > max(least, 1e-9)]
        else:
            notable = [trait for trait in traits if abs(trait[2]) >= least]
            # That a column mostly holds one value says that it seldom holds the others.
            held = {self._encoded(f) for f, mean, gap in notable if gap > 0 and mean > 0.5} - {None}
            kept = [t for t in notable if t[2] > 0 or self._encoded(t[0]) not in held]
            words = [self._phrase(*trait) for trait in kept[:3]]
        return ", ".join(words) or "close to the average"

    def _encoded(self, feature: int) -> str | None:
        """The column of which a feature is a category, if it is one."""
        return self.names[feature].partition("=")[0] if feature >= self._first_indicator else None

    def _phrase(self, feature: int, mean: float, gap: float) -> str:
        if feature >= self._first_indicator:
            if mean in (0, 1):
                return f"{'always' if mean else 'never'} {self.name(feature)}"
            word = "often" if gap > 0 else "seldom"
        else:
            word = "very " * (abs(gap) >= _EXTREME) + ("high" if gap > 0 else "low")
        return f"{word} {self.name(feature)} ({self.show(feature, mean)})"

    def _spreads(self, sample: Drawn) -> tuple[Floats, Floats]:
        """Each feature's deviation within clusters, from the sample, and over all rows."""
        if self.are_terms:
            # One scale for all, or the rarest terms would seem the most telling.
            values = sample.values.copy()
            stored = values.data if is_sparse(values) else values
            stored[~np.isfinite(stored)] = 0
            largest = math.sqrt(Moments.of(Block(values, sample.w)).variance.max()) or 1.0
            return (np.full(len(self.names), largest),) * 2
        offsets = np.nan_to_num(sample.values - self.means(sample.ids), posinf=0, neginf=0)
        within = sample.w @ offsets**2 / sample.w.sum()
        counted = np.flatnonzero(self._weights)
        between = self._weights[counted] @ np.nan_to_num(self.means(counted) - self.overall) ** 2
        # What is left of a constant column is the rounding of its sums.
        rounding = (1e-11 * np.nan_to_num(self.overall)) ** 2
        total = np.where(within + between > rounding, within + between, np.inf)
        usual = np.where(np.isinf(total), 1e20 * rounding + (rounding == 0), total)
        return np.sqrt(np.where(within > rounding, within, usual)), np.sqrt(total)

    def _strongest(self, gaps: Floats) -> Ints:
        weakness = -gaps if self.are_terms else -np.abs(gaps)
        count = min(TRAITS, gaps.shape[1])
        some = np.sort(np.argpartition(weakness, count - 1, axis=1)[:, :count])
        order = np.argsort(np.take_along_axis(weakness, some, axis=1).round(9), kind="stable")
        return np.take_along_axis(some, order, axis=1)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def length(km: float) -> str:
    if km < 1:
        return f"{math.ceil(round(1000 * km, 3))} m"
    return f"{km:.1f} km" if km < 100 else f"{km:,.0f} km"


def position(lat: float, lon: float) -> str:
    return f"{abs(lat):.4f}°{'NS'[int(lat < 0)]} {abs(lon):.4f}°{'EW'[int(lon < 0)]}"


def _ratio(sums: Floats, weight: Floats | float, absent: Floats | float) -> Floats:
    present = weight - absent
    return sums / np.where(present > 1e-9 * weight, present, np.nan)
