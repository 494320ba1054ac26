"""A large DBSCAN model: core points that stay on the executors, joined to rows by region.

To label rows, the core points go into the same shuffle as extra rows, sorted to the front of
their region. One UDF then reads a region's core points, and labels the rows that follow. The
input is read once, needs no ids, and its other columns never leave the JVM.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD, Broadcast, StorageLevel
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from clustering_spark.algorithms.dbscan.labelling import (
    CoreIndex,
    CoreLabeller,
    Reach,
    RegionLabeller,
    pack,
    unpack,
)
from clustering_spark.algorithms.dbscan.regions import Regions
from clustering_spark.algorithms.dbscan.spool import Spool
from clustering_spark.algorithms.dbscan.tables import Cores, batches, take
from clustering_spark.core.decode import Layout
from clustering_spark.core.rows import NOISE, Features, dense
from clustering_spark.engine.files import Location, literal
from clustering_spark.engine.spark.labelling import Labeller, label_column, stream_udf
from clustering_spark.engine.spark.tasks import label_batch
from clustering_spark.errors import InputError

# Spark batches rows by count, thousands at a time, so a row must be small.
_CHUNK_BYTES = 8 << 10
_CHUNKS_A_BATCH = 1024
_KEY, _CHUNK = "__clustering_spark_key", "__clustering_spark_cores"
_LABELS = T.StructType().add("prediction", T.IntegerType()).add("is_core", T.BooleanType())


class Shape(NamedTuple):
    """All that the driver knows of a table."""

    regions: Regions
    reach: Reach
    dim: int  # Of the embedded points.
    limit: int  # The most points that a task holds at once.
    tasks: int


class CoreTable:
    def __init__(self, cores: "RDD[Cores]", shape: Shape, *owned: "Broadcast[Any]") -> None:
        """Compute and cache `cores`, whose lineage holds the `owned` broadcasts."""
        self.shape = shape
        self._cores = cores.persist(StorageLevel.MEMORY_AND_DISK)
        self._router: Broadcast[Labeller] = cores.context.broadcast(RegionLabeller(shape.regions))
        self._owned = (self._router, *owned)
        try:
            self.size = cores.map(lambda part: len(part.x)).sum()
        except BaseException:
            self.unpersist()
            raise

    @classmethod
    def load(cls, spark: SparkSession, folder: Location, shape: Shape) -> "CoreTable":
        """Read it all now: saving a pipeline over its own path starts by deleting the files.

        Cached as an RDD, since a write to that path would also drop a DataFrame's cache.
        """
        rows = spark.read.schema("cores binary").parquet(literal(folder)).rdd
        return cls(rows.mapPartitions(partial(_unpack_rows, shape.dim)), shape)

    def save(self, spark: SparkSession, folder: Location) -> None:
        rows = self._cores.flatMap(lambda cores: zip(pack(cores, _CHUNK_BYTES)))
        spark.createDataFrame(rows, "cores binary", verifySchema=False).write.parquet(str(folder))

    def unpersist(self) -> None:
        self._cores.unpersist()
        for shared in self._owned:
            shared.unpersist()

    def label_one(self, x: Features) -> dict[str, Any]:
        """Label a single row on the driver, at the cost of a job."""
        found = self._cores.map(partial(_nearest_cores, dense(x), self.shape.reach)).collect()
        indexes = [CoreIndex.of(cores) for cores in found if len(cores.x)]
        return CoreLabeller(indexes, self.shape.reach)(x)

    def label(
        self, frame: DataFrame, features: Callable[[DataFrame], Column], layout: Layout, name: str
    ) -> DataFrame:
        """`frame` with a struct column `name` of prediction and is_core, in another row order."""
        if frame.isStreaming:
            raise InputError(
                "This DBSCAN model is too large to broadcast, so it cannot label a stream. "
                "Call transform inside foreachBatch, or fit with a larger maxBroadcastRows."
            )
        schema = T.StructType([T.StructField("region", T.LongType())])
        region = label_column(frame, features(frame), self._router, layout, schema, filtered=False)
        # The key is twice the region for core points, and one more for the rows to label.
        key = 2 * F.coalesce(region["region"], F.lit(0)) + 1
        rows = frame.withColumns({_KEY: key, _CHUNK: F.lit(None).cast("binary")})
        blanks = [F.lit(None)] * len(frame.columns)
        both = rows.union(self._by_region(frame.sparkSession).select(*blanks, "*"))
        both = both.repartition(self.shape.tasks, F.shiftright(_KEY, 1)).sortWithinPartitions(_KEY)
        function = partial(_label_stream, self.shape, layout)
        columns = [both[_KEY], both[_CHUNK], features(both)]
        # Pinned, since a filter below it would remove the core points.
        labels = stream_udf(function, both, columns, _LABELS, pinned=True)
        return both.withColumn(name, labels).where(F.col(_KEY) % 2 == 1).drop(_KEY, _CHUNK)

    def _by_region(self, spark: SparkSession) -> DataFrame:
        # Every region gets a row, even if empty: its absence then shows that something is wrong.
        heads = [(2 * region, b"") for region in range(self.shape.regions.size)]
        chunks = self._cores.flatMap(partial(_route_cores, self.shape.regions))
        rows = spark.sparkContext.parallelize(heads, 1).union(chunks)
        return spark.createDataFrame(rows, "key long, cores binary", verifySchema=False)


class _RegionCores:
    """The core points that one region's rows can reach. All but the last `limit` go to disk."""

    def __init__(self, region: int, shape: Shape) -> None:
        self.region, self._shape = region, shape
        self._chunks: list[Cores] = []
        self._last: list[CoreIndex] = []
        self._spool = Spool()

    def add(self, chunks: pa.Array) -> None:
        self._chunks.append(unpack(chunks.to_pylist(), self._shape.dim))
        if sum(len(part.x) for part in self._chunks) > self._shape.limit:
            self._index_chunks()

    def __iter__(self) -> Iterator[CoreIndex]:
        self._index_chunks()
        return chain(self._last, self._spool.read(0))

    def close(self) -> None:
        self._spool.close()

    def _index_chunks(self) -> None:
        chunks, self._chunks = self._chunks, []
        for cores in batches(chunks, self._shape.limit):
            if self._last:
                self._spool.add(0, self._last.pop())
            self._last.append(CoreIndex.of(cores))


def _label_stream(shape: Shape, layout: Layout, parts: Iterable[Any]) -> Iterator[pa.Array]:
    cores, kind = _RegionCores(-1, shape), to_arrow_type(_LABELS)
    for keys, chunks, features in parts:
        runs = pc.run_end_encode(keys)
        bounds = pairwise([0, *runs.run_ends.to_pylist()])
        labelled = []
        for key, (start, end) in zip(runs.values.to_pylist(), bounds, strict=True):
            region, is_row = divmod(key, 2)
            if region != cores.region:
                assert not is_row, "Rows reached the labelling UDF before their core points."
                cores.close()
                cores = _RegionCores(region, shape)
            if is_row:
                labeller = CoreLabeller(cores, shape.reach)
                labelled.append(label_batch(features[start:end], labeller, layout, _LABELS.names))
            else:
                cores.add(chunks[start:end])
                labelled.append(pa.nulls(end - start, kind))
        yield pa.concat_arrays(labelled)
    cores.close()


def _route_cores(regions: Regions, cores: Cores) -> Iterator[tuple[int, bytes]]:
    for region, own, guests in regions.route(cores.x):
        for chunk in pack(take(cores, np.concatenate([own, guests])), _CHUNK_BYTES):
            yield 2 * region, chunk


def _unpack_rows(dim: int, rows: Iterable[Any]) -> Iterator[Cores]:
    for _, numbered in groupby(enumerate(rows), lambda pair: pair[0] // _CHUNKS_A_BATCH):
        yield unpack((row[0] for _, row in numbered), dim)


def _nearest_cores(x: Features, reach: Reach, cores: Cores) -> Cores:
    """The core point nearest to the one row x, if there is any in reach."""
    best = CoreLabeller([CoreIndex.of(cores)] if len(cores.x) else [], reach).nearest(x)
    return take(Cores(best.core, best.cluster), np.flatnonzero(best.cluster != NOISE))
