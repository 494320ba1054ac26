"""Rows as Arrow batches in Spark's own storage, by way of its private API."""

import math
from typing import Any

import pyarrow as pa
from pyspark import RDD
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from clustering_spark.engine.spark.tasks import read_batch
from clustering_spark.engine.spark.workers import on_udf_workers

# Just under 4 MiB, so that a batch fills whole regions of the JVM's heap.
_BATCH_BYTES = 3_900_000
_MAX_BATCH_ROWS = 65_536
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
        self.is_local: bool = self.context._jsc.isLocal()
        self.schema = to_arrow_schema(frame.schema)
        jvm: Any = self.context._jvm
        # The batch size is a session's setting, and the user's session may be shared by threads.
        self._session = frame.sparkSession._jsparkSession.cloneSession()
        self._session.conf().set("spark.sql.execution.arrow.useLargeVarTypes", "false")
        # Spark 4 moved the class.
        modern = int(self.context.version.split(".")[0]) >= 4
        package = jvm.org.apache.spark.sql.classic if modern else jvm.org.apache.spark.sql
        self._rows = package.Dataset.ofRows(self._session, frame._jdf.queryExecution().analyzed())
        self._level = jvm.org.apache.spark.storage.StorageLevel.MEMORY_AND_DISK()
        self._persisted: list[Any] = []
        self._current: Any = None
        self._is_even = False

    @property
    def batches(self) -> "RDD[bytes]":
        return self._in_python(self._current)

    def peek(self) -> pa.RecordBatch | None:
        """The first few rows. Shuffles that they need are not run again for the others."""
        for batch in self._batched(_PEEK_ROWS).take(1):
            return read_batch(bytes(batch), self.schema)
        return None

    def store(self, bytes_a_row: float) -> None:
        """Cache the rows when they are next computed."""
        self._persist(self._batched(_batch_rows(bytes_a_row)))
        if self.is_local:
            # Their sizes are not known yet, so enough remain for the cores to share them out.
            self._current = self._current.coalesce(_TASKS_A_CORE * self.context.defaultParallelism)

    def uncached(self, bytes_a_row: float) -> "RDD[bytes]":
        """For a single pass, which this makes quicker than `mapInArrow` would."""
        return self._in_python(self._batched(_batch_rows(bytes_a_row)))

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
        elif found > wanted and self.is_local:
            self._current = self._current.coalesce(wanted)
        elif found > _WORTH_MOVING * wanted:
            # Spark merges by host, so uncached, every pass would fetch from other executors.
            self._move(self._current.coalesce(wanted))

    def release(self) -> None:
        while self._persisted:
            self._persisted.pop().unpersist(False)

    def _batched(self, rows: int) -> Any:
        self._session.conf().set("spark.sql.execution.arrow.maxRecordsPerBatch", str(rows))
        return self._rows.toArrowBatchRdd().toJavaRDD()

    def _in_python(self, batches: Any) -> "RDD[bytes]":
        return on_udf_workers(RDD(batches, self.context, NoOpSerializer()), self._spark)

    def _move(self, batches: Any) -> None:
        self._persist(batches)
        self._current.count()
        self._persisted.pop(0).unpersist(False)

    def _persist(self, batches: Any) -> None:
        self._current = batches.persist(self._level)
        self._persisted.append(self._current)


def _batch_rows(bytes_a_row: float) -> int:
    return min(_MAX_BATCH_ROWS, max(1, int(_BATCH_BYTES / bytes_a_row)))
