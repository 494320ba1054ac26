"""Rows as Arrow batches in Spark's own storage."""

import math
from typing import Any

import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from clustering_spark.core.decode import width
from clustering_spark.core.survey import NO_ROWS
from clustering_spark.engine.spark.arrow_batches import batching
from clustering_spark.engine.spark.tasks import read_batch
from clustering_spark.engine.spark.workers import on_udf_workers
from clustering_spark.errors import InputError

# Just under 4 MiB, so that a batch fills whole regions of the JVM's heap.
_BATCH_BYTES = 3_900_000
_MAX_BATCH_ROWS, _MAX_SPARSE_ROWS = 65_536, 2048
_PEEK_ROWS = 32
_PARTITION_BYTES = 256 << 20
_SMALLEST_USEFUL_PARTITION = 4 << 20
_WORTH_MOVING = 3
_TASKS_A_CORE = 8
# A partition of this many times a core's share leaves the other cores idle for most of a pass.
_SKEWED = 1.75


class ArrowCache:
    """The rows of a DataFrame. They stay in the JVM, in memory and then on disk.

    Eviction, locality and recovery from a lost executor thus remain Spark's job.
    """

    def __init__(self, frame: DataFrame) -> None:
        self._spark = frame.sparkSession
        self.context = self._spark.sparkContext
        self.is_local = str(self.context.master).partition("[")[0] == "local"
        self.schema = to_arrow_schema(frame.schema)
        self._batching = batching(frame)
        self._persisted: list[Any] = []
        self._current: Any = None
        self._is_even = False

    @property
    def batches(self) -> "RDD[bytes]":
        return self._in_python(self._current)

    def measure(self) -> tuple[int, float] | None:
        """The number of features in the first column, and the bytes to allow for a row.

        From the first few rows, or None if they have none. Shuffles are not run again for the rest.
        """
        for batch in self._batching.batches(_PEEK_ROWS).take(1):
            column = read_batch(bytes(batch), self.schema).column(0)
            if dim := width(column):
                size = column.nbytes / (len(column) - column.null_count)
                if pa.types.is_struct(column.type):
                    # The first sparse vectors say nothing of the later ones.
                    size = max(size, min(12 * dim, _BATCH_BYTES / _MAX_SPARSE_ROWS))
                return dim, size + 8 * (len(self.schema) - 1)
        return None

    def store(self, bytes_a_row: float) -> None:
        """Cache the rows when they are next computed."""
        self._persist(self._batched(bytes_a_row))
        # Their sizes are not known yet, so enough remain for the cores to share them out.
        self._current = self._merged(self._current, _TASKS_A_CORE * self.context.defaultParallelism)

    def uncached(self, bytes_a_row: float) -> "RDD[bytes]":
        """For a single pass, which this makes quicker than `mapInArrow` would."""
        batches = self._batched(bytes_a_row)
        return self._in_python(self._merged(batches, self.context.defaultParallelism))

    def balance(self, total_bytes: int, largest_bytes: int) -> None:
        """Spread a partition that is too large, or merge small ones: a task has a fixed cost."""
        if self._is_even:
            return
        cores = self.context.defaultParallelism
        wanted = min(cores, math.ceil(total_bytes / _SMALLEST_USEFUL_PARTITION))
        if total_bytes > cores * _PARTITION_BYTES:
            wanted = cores * math.ceil(total_bytes / (cores * _PARTITION_BYTES))
        found = self._current.getNumPartitions()
        if largest_bytes > _SKEWED * total_bytes / min(wanted, cores):
            self._move(self._current.repartition(wanted))
            self._is_even = True
        elif found > _WORTH_MOVING * wanted and not self.is_local:
            # Spark merges by host, so uncached, every pass would fetch from other executors.
            self._move(self._current.coalesce(wanted))
        elif found > wanted:
            self._current = self._merged(self._current, wanted)

    def release(self) -> None:
        while self._persisted:
            self._persisted.pop().unpersist(False)

    def _batched(self, bytes_a_row: float) -> Any:
        return self._batching.batches(min(_MAX_BATCH_ROWS, max(1, int(_BATCH_BYTES / bytes_a_row))))

    def _merged(self, batches: Any, partitions: int) -> Any:
        """Every task has a fixed cost. A cluster may yet grow, so its partitions are left alone."""
        return batches.coalesce(partitions) if self.is_local else batches

    def _in_python(self, batches: Any) -> "RDD[bytes]":
        return on_udf_workers(self._batching.in_python(batches), self._spark)

    def _move(self, batches: Any) -> None:
        self._persist(batches)
        self._current.count()
        self._persisted.pop(0).unpersist(False)

    def _persist(self, batches: Any) -> None:
        self._current = batches.persist(self._batching.memory_and_disk)
        self._persisted.append(self._current)


def measure(rows: DataFrame, cache: ArrowCache | None = None) -> tuple[int, float]:
    """As `ArrowCache.measure`, but past any rows whose first column, `x`, is null."""
    found = (cache or ArrowCache(rows)).measure()
    if found := found or ArrowCache(rows.where("x is not null")).measure():
        return found
    raise InputError(NO_ROWS)
