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


def one_pass(
    batches: "RDD[bytes]",
    read: Reader,
    function: Callable[[Iterable[Any], Any], Any],
    model: Any,
    slices: int = 1,
) -> tuple[Seen, Any]:
    """Merge `function(read(partition), model)` over the partitions. None stands for no rows."""
    if batches.getNumPartitions() == 0:
        return Seen(), None
    shared = batches.context.broadcast(model)
    try:
        mapper = partial(map_partition, read, function, shared, slices)
        reduced = _reduce(batches.mapPartitions(mapper), slices)
    finally:
        shared.destroy()
    if reduced[0].problem:
        raise InputError(reduced[0].problem)
    pieces = [piece.statistics for piece in reduced]
    return reduced[0].seen, pieces[0].join(pieces) if slices > 1 else pieces[0]


def _reduce(partials: "RDD[tuple[int, Partial]]", slices: int) -> list[Partial]:
    """Merge by slice, so that the driver receives one model's worth from any number of tasks."""
    groups = partials.getNumPartitions()
    if groups <= _DRIVER_FAN_IN and slices == 1:
        return [partials.reduceByKeyLocally(Partial.merge)[0]]
    while groups > _FAN_IN:
        groups = math.ceil(groups / _FAN_IN)
        # A key is a group and a slice in one number, and so is the reducer that it goes to.
        partials = partials.mapPartitionsWithIndex(partial(_regroup, groups, slices))
        partials = partials.reduceByKey(merge_in_task, groups * slices, int)
        partials = partials.map(lambda pair: (pair[0] % slices, pair[1]))
    merged = partials.reduceByKey(merge_in_task, slices, int).collectAsMap()
    return [merged[key] for key in sorted(merged)]


def _regroup(
    groups: int, slices: int, index: int, pairs: Iterable[tuple[int, Partial]]
) -> Iterator[tuple[int, Partial]]:
    return ((index % groups * slices + key, piece) for key, piece in pairs)
