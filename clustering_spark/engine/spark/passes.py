"""The one pass over rows: broadcast, map, reduceByKey."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from pyspark import RDD

from clustering_spark.engine.spark.tasks import Partial, Reader, Seen, map_partition, merge_in_task
from clustering_spark.errors import InputError

# The most partitions whose statistics one reducer merges.
_FAN_IN = 64
# The driver is the reducer of this few, since a second stage would be a fifth of their pass.
_DRIVER_FAN_IN = 4
_SLICE_BYTES = 8 << 20
# Spark limits what one job returns, and the driver's JVM holds all of that at once.
_SLICES_A_JOB = 8


def one_pass(
    batches: "RDD[bytes]",
    read: Reader,
    function: Callable[[Iterable[Any], Any], Any],
    model: Any,
    result_bytes: int = 0,
) -> tuple[Seen, Any]:
    """Merge `function(read(partition), model)` over the partitions. None stands for no rows."""
    if batches.getNumPartitions() == 0:
        return Seen(), None
    slices = math.ceil(result_bytes / _SLICE_BYTES) or 1
    on_driver = batches.getNumPartitions() <= _DRIVER_FAN_IN and slices <= _SLICES_A_JOB
    shared = batches.context.broadcast(model)
    try:
        mapper = partial(map_partition, read, function, shared, 1 if on_driver else slices)
        partials = batches.mapPartitions(mapper)
        reduced = (
            [partials.reduceByKeyLocally(Partial.merge)[0]]
            if on_driver
            else _reduce(partials, slices)
        )
    finally:
        shared.destroy()
    if reduced[0].problem:
        raise InputError(reduced[0].problem)
    pieces = [piece.statistics for piece in reduced]
    return reduced[0].seen, pieces[0].join(pieces) if len(pieces) > 1 else pieces[0]


def _reduce(partials: "RDD[tuple[int, Partial]]", slices: int) -> list[Partial]:
    """Merge by slice, so that the driver receives one model's worth from any number of tasks."""
    groups = partials.getNumPartitions()
    while groups > _FAN_IN:
        groups = math.ceil(groups / _FAN_IN)
        # A key is a group and a slice in one number, and so is the reducer that it goes to.
        partials = partials.mapPartitionsWithIndex(partial(_regroup, groups, slices))
        partials = partials.reduceByKey(merge_in_task, groups * slices, int)
        partials = partials.map(lambda pair: (pair[0] % slices, pair[1]))
    merged = partials.reduceByKey(merge_in_task, slices, int).values()
    jobs = (range(at, min(at + _SLICES_A_JOB, slices)) for at in range(0, slices, _SLICES_A_JOB))
    return [piece for job in jobs for piece in merged.context.runJob(merged, iter, list(job))]


def _regroup(
    groups: int, slices: int, index: int, pairs: Iterable[tuple[int, Partial]]
) -> Iterator[tuple[int, Partial]]:
    return ((index % groups * slices + key, piece) for key, piece in pairs)
