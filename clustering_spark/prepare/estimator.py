"""Turn a table's columns into features: fill gaps, take logs, scale, and encode categories."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from pyspark.ml import Estimator, Model
from pyspark.sql import Column, DataFrame

from clustering_spark.core.rows import Block, Features, Floats, is_sparse, row_bytes, scale_columns
from clustering_spark.core.spread import Grid, count_ticks, quantiles
from clustering_spark.core.survey import SurveyPlan
from clustering_spark.engine.backends import table_of
from clustering_spark.engine.features import FeatureSpec
from clustering_spark.engine.rows import Rows
from clustering_spark.engine.sampling import draw_sample
from clustering_spark.engine.spark.columns import numeric_column, require_classic
from clustering_spark.errors import InputError
from clustering_spark.prepare.params import PreprocessOptions
from clustering_spark.prepare.sql import Lookup, Source, text_literal
from clustering_spark.stages.persistence import Stored
from clustering_spark.stages.stage import keywords
from clustering_spark.stages.storage import State

MAX_CATEGORIES = 200
_QUANTILE_ROWS = 131_072
_QUANTILE_BYTES = 64 << 20


class PreprocessorModel(Stored[PreprocessOptions], Model, options=PreprocessOptions):
    """A number becomes `(log(fill(x)) - shift) / divisor`; one-hot features follow, unscaled.

    Each array has a value for every numeric feature, or one value for all.
    """

    def __init__(
        self, fills: Floats, shifts: Floats, divisors: Floats, categories: list[list[str]]
    ) -> None:
        super().__init__()
        self.fills = fills
        self.shifts = shifts
        self.divisors = divisors
        self.categories = categories

    @classmethod
    def identity(cls, names: list[str]) -> "PreprocessorModel":
        """One that only puts these numeric columns, or this vector column, in `outputCol`."""
        return cls(np.zeros(1), np.zeros(1), np.ones(1), []).setParams(
            inputCols=names, scale="none"
        )

    def featureNames(self) -> list[str]:
        """The numeric columns or the vector column, then COLUMN=VALUE for each category."""
        options = self.options
        pairs = zip(options.oneHotCols or [], self.categories, strict=True)
        encoded = [f"{name}={value}" for name, values in pairs for value in values]
        return (options.inputCols or []) + encoded

    def toFeatures(self, points: Any) -> Floats:
        """Points (n, d) in the input's units, as the features that `transform` makes of them."""
        x = np.array(points, dtype=float)
        numbers = self._numbers(x)
        logs = _signed_log(numbers)
        numbers[:] = (np.where(self._logged(), logs, numbers) - self.shifts) / self.divisors
        return x

    def toInputUnits(self, points: Any) -> Floats:
        """The reverse of `toFeatures`. A one-hot feature's mean is its category's share."""
        x = np.array(points, dtype=float)
        numbers = self._numbers(x)
        numbers[:] = numbers * self.divisors + self.shifts
        logged = np.broadcast_to(self._logged(), numbers.shape)
        numbers[logged] = np.sign(numbers[logged]) * np.expm1(np.abs(numbers[logged]))
        return x

    def renamed(self, names: Mapping[str, str]) -> "PreprocessorModel":
        """The same preparation for data whose columns have other names."""
        lists = {key: self.getOrDefault(key) for key in ("inputCols", "oneHotCols", "logCols")}
        return self.copy().setParams(
            **{key: [names.get(name, name) for name in old] for key, old in lists.items() if old}
        )

    @property
    def indicators(self) -> int:
        """How many of the last features are 0 or 1 for a category."""
        return sum(map(len, self.categories))

    def prepare_values(self, values: Features) -> Features:
        """`toFeatures` for rows that may be sparse, or lack values."""
        fills = np.zeros((1, values.shape[1]))
        self._numbers(fills)[:] = self.fills
        if not is_sparse(values):
            return self.toFeatures(np.where(np.isfinite(values), values, fills))
        # Vectors are never shifted, so their zeros stay zeros.
        x = values.copy()
        x.data = np.where(np.isfinite(x.data), x.data, fills[0, x.indices])
        x.data = _signed_log(x.data) if self.options.logCols else x.data
        return scale_columns(x, 1 / np.broadcast_to(self.divisors, x.shape[1]))

    def _numbers(self, x: Floats) -> Floats:
        return x[:, : x.shape[1] - self.indicators]

    def _logged(self) -> Any:
        options = self.options
        return np.isin(options.inputCols or [], options.logCols or [])

    def _features(self, source: Source) -> Column:
        options, logged = self.options, self._logged()
        is_filled, is_scaled = options.fill != "none", options.scale != "none"
        if source.is_vector and not (is_filled or is_scaled or logged.any() or source.has_markers):
            return source.df[source.vector]

        def prepare(value: str, of: Lookup) -> str:
            if is_filled:
                value = f"coalesce({value}, {of(self.fills)})"
            if logged.any():
                log = f"signum({value}) * log1p(abs({value}))"
                value = f"if({of(logged)} > 0, {log}, {value})"
            return f"({value} - {of(self.shifts)}) / {of(self.divisors)}" if is_scaled else value

        equals = "<=>" if is_filled else "="
        indicators = [
            f"double({source.category(name)} {equals} {text_literal(value)})"
            for name, values in zip(source.encoded, self.categories, strict=True)
            for value in values
        ]
        return source.features(prepare, extra=indicators)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        source = Source(dataset, self.options)
        return source.with_column(self.options.outputCol, self._features(source))

    def _state(self) -> State:
        return {name: getattr(self, name) for name in ("fills", "shifts", "divisors", "categories")}


class Preprocessor(
    Stored[PreprocessOptions], Estimator[PreprocessorModel], options=PreprocessOptions
):
    """Learns what the jobs do to a table before they cluster it. Sparse vectors stay sparse."""

    __init__ = keywords(PreprocessOptions)

    def _fit(self, dataset: DataFrame) -> PreprocessorModel:
        require_classic(dataset)
        options = self.options
        options.validate()
        source = Source(dataset, options)
        categories = [_categories(source, name) for name in source.encoded]
        fills, shifts, divisors = np.zeros(1), np.zeros(1), np.ones(1)
        if source.names and options.fill in ("mean", "median"):
            fills = self._fills(source)
        if source.names and options.scale != "none":
            unscaled = PreprocessorModel(fills, shifts, divisors, [])._adopt(self)
            unscaled.setParams(scale="none", oneHotCols=None)
            # A row that lacks a category will be skipped, so its numbers must not count.
            needed = source.encoded if options.fill == "none" else []
            complete = " and ".join(f"{source.category(name)} is not null" for name in needed)
            numbers = Source(dataset.where(complete or "true"), unscaled.options)
            with self._rows(numbers, unscaled._features(numbers)) as rows:
                middles, divisors = _scaling(rows, options.scale)
            # A shift would fill a sparse vector's zeros, and changes no Euclidean distance.
            shifts = shifts if source.is_vector else middles
        return PreprocessorModel(fills, shifts, divisors, categories)._adopt(self)

    def _fills(self, source: Source) -> Floats:
        """Each feature's mean or median over the rows that have it."""
        with_gaps = source.features(
            lambda value, _: f"coalesce({value}, 0D)", lambda value, _: f"double({value} is null)"
        )
        with self._rows(source, with_gaps) as rows:
            dim = rows.survey.dim // 2
            if self.options.fill == "median":
                x, w = _sample(rows)
                return quantiles(Block(x[:, :dim], w), [0.5], w @ x[:, dim:])[0]
            means, _ = _mean_and_deviation(rows)
        present = 1 - means[dim:]
        return np.divide(means[:dim], present, out=np.zeros(dim), where=present > 0)

    @contextmanager
    def _rows(self, source: Source, features: Column) -> Iterator[Rows]:
        name, weight = source.names[0] if source.is_vector else "features", self.options.weightCol
        columns = [features.alias(name)]
        if weight:
            columns.append(numeric_column(source.df, weight).alias(weight))
        spec = FeatureSpec(name, weight=weight, strict=False)
        with table_of(source.df.select(*columns)).rows(spec, SurveyPlan()) as blocks:
            # On the driver, the weights of equal rows have been added up in no fixed order.
            yield blocks if weight else blocks.cheapest()


def _signed_log(values: Floats) -> Floats:
    return np.sign(values) * np.log1p(np.abs(values))


def _scaling(rows: Rows, scale: str) -> tuple[Floats, Floats]:
    middle, spread = _mean_and_deviation(rows)
    if scale == "robust":
        low, middle, high = quantiles(_sample(rows), [0.25, 0.5, 0.75])
        spread = np.where(high > low, high - low, spread)
    # A column that is constant but for rounding must not be blown up into a feature.
    return middle, np.where(spread > 1e-14 * np.abs(middle), spread, 1.0)


def _mean_and_deviation(rows: Rows) -> tuple[Floats, Floats]:
    moments = rows.survey.moments
    grid = Grid.covering(moments.low, moments.high, moments.weight)
    return rows.map_reduce(count_ticks, grid).mean_and_deviation(grid)


def _sample(rows: Rows) -> Block:
    first = rows.survey.sample
    size = min(_QUANTILE_ROWS, int(_QUANTILE_BYTES / row_bytes(first.x)) + 1)
    return (first if first.is_complete else draw_sample(rows, size, seed=0)).block


def _categories(source: Source, name: str) -> list[str]:
    values = source.df.selectExpr(f"{source.category(name)} as value").dropna().distinct()
    found = sorted(row[0] for row in values.limit(MAX_CATEGORIES + 1).collect())
    if not 0 < len(found) <= MAX_CATEGORIES:
        count = f"more than {MAX_CATEGORIES} values" if found else "no value"
        raise InputError(
            f'Column "{name}" has {count}, so it cannot be one-hot encoded. '
            "Group its values, or leave it out."
        )
    return found
