"""Cached blocks of feature rows, over which the algorithms make their passes."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from pyspark import RDD
from pyspark.sql import DataFrame

from clustering_spark.core.decode import Layout, row_lengths
from clustering_spark.core.rows import Block
from clustering_spark.core.statistics import M, Model, map_in_threads
from clustering_spark.core.survey import Survey, survey_blocks
from clustering_spark.engine.spark.arrow_cache import ArrowCache
from clustering_spark.engine.spark.columns import feature_names, features_column, numeric_column
from clustering_spark.engine.spark.passes import one_pass
from clustering_spark.engine.spark.tasks import BlockReader
from clustering_spark.errors import InputError
from clustering_spark.stages.params import FeatureOptions

_COLLECT_ROWS = 131_072
_COLLECT_BYTES = 32 << 20
_SLICE_BYTES = 8 << 20
_NO_ROWS = "The data has no row to cluster: it is empty, or every row is invalid or has weight 0."


class Rows(Protocol):
    """Rows that an algorithm can make passes over, wherever they are."""

    survey: Survey

    def map_reduce(
        self, function: Callable[[Iterable[Block], Model], M], model: Model, result_bytes: int = 0
    ) -> M: ...


class Blocks:
    """A DataFrame's usable rows: checked, embedded for the metric, cached and surveyed."""

    survey: Survey

    def __init__(self, cache: ArrowCache, reader: BlockReader, limit: int, seed: int) -> None:
        self.context = cache.context
        self._cache = cache
        self._reader = reader
        self._seen, found = one_pass(cache.batches, reader.blocks, survey_blocks, (limit, seed))
        read, used, checksum = self._seen.identity()
        if found is None or found.moments is None:
            raise InputError(_NO_ROWS)
        fingerprint = f"{read}-{checksum:016x}-{found.digest:016x}"
        sample = found.reservoir.sample()
        self.survey = Survey(used, read - used, found.moments, sample, found.sketch, fingerprint)
        self._reader = replace(reader, trusted=read == used)

    @classmethod
    @contextmanager
    def of(
        cls,
        frame: DataFrame,
        options: FeatureOptions,
        *,
        metric: str = "euclidean",
        strict: bool = True,
        collect_rows: int | None = None,
        check_dim: Callable[[int], None] | None = None,
        like: DataFrame | None = None,
    ) -> Iterator["Blocks"]:
        """Hold the rows for the length of a `with` block.

        Up to `collect_rows` distinct rows, the survey's sample is all of them.
        `check_dim` may refuse the number of features before the rows are read.
        `like` has features of the same size, and its first rows are cheaper to get.
        """
        columns = [features_column(frame, options).alias("x")]
        if options.weightCol:
            columns.append(numeric_column(frame, options.weightCol).alias("w"))
        rows = frame.select(*columns)
        cache = ArrowCache(rows)
        sized = rows if like is None else like.select(features_column(like, options).alias("x"))
        measured = _measure(cache if like is None else ArrowCache(sized))
        dim, bytes_a_row = measured or _measure_past_nulls(sized)
        layout = Layout(feature_names(options), dim, metric, strict)
        if check_dim:
            check_dim(dim)
        limit = collect_rows or min(_COLLECT_ROWS, math.ceil(_COLLECT_BYTES / bytes_a_row))
        reader = BlockReader(cache.schema, layout, options.weightCol or None)
        try:
            cache.store(bytes_a_row)
            yield cls(cache, reader, limit, options.seed)
        finally:
            cache.release()

    @property
    def rdd(self) -> "RDD[Block]":
        return self._balanced().mapPartitions(self._reader.blocks)

    def cheapest(self) -> Rows:
        """The same rows on the driver if the survey brought them all, where a pass costs less."""
        return Collected(self.survey) if self.survey.sample.is_complete else self

    def map_reduce(
        self, function: Callable[[Iterable[Block], Model], M], model: Model, result_bytes: int = 0
    ) -> M:
        """Broadcast `model`, map each partition's blocks to statistics, and merge them.

        A partition may have no block. Give `result_bytes` for `PerCluster` statistics: large
        ones are reduced in slices of clusters.
        """
        slices = math.ceil(result_bytes / _SLICE_BYTES) or 1
        seen, statistics = one_pass(self._balanced(), self._reader.blocks, function, model, slices)
        if seen.identity() != self._seen.identity():
            raise InputError(
                "The rows changed during the fit: Spark recomputed a lost partition and got "
                "others. Write the data to a table first, or make its source deterministic."
            )
        self._seen = seen
        return statistics

    def _balanced(self) -> "RDD[bytes]":
        """By the last pass, since merging partitions may have put the full ones together."""
        self._cache.balance(self._seen.bytes, self._seen.largest)
        return self._cache.batches


class Collected:
    """Small data, held whole on the driver."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey

    def map_reduce(
        self, function: Callable[[Iterable[Block], Model], M], model: Model, result_bytes: int = 0
    ) -> M:
        return map_in_threads(function, self.survey.sample.block, model)


def _measure(cache: ArrowCache) -> tuple[int, float] | None:
    """The number of features and the size of a row, from the first rows."""
    first = cache.peek()
    if first is None:
        raise InputError(_NO_ROWS)
    present = first.column(0).drop_null()
    if len(present) == 0:
        return None
    dim = int(row_lengths(present).max())
    if dim == 0:
        raise InputError("The first rows' vectors are empty. Give every row the same features.")
    return dim, present.nbytes / len(present) + 8 * (first.num_columns - 1)


def _measure_past_nulls(rows: DataFrame) -> tuple[int, float]:
    measured = _measure(ArrowCache(rows.where(rows["x"].isNotNull())))
    assert measured
    return measured
