"""DBSCAN's two shuffles. Rows travel as arrays, and a task holds one region at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

from pyspark import RDD, Broadcast, StorageLevel

from clustering_spark.algorithms.dbscan import steps
from clustering_spark.algorithms.dbscan.clusters import Findings, Numbering
from clustering_spark.algorithms.dbscan.spool import Spool
from clustering_spark.algorithms.dbscan.steps import Inbox, Kind, Message, Part, Plan
from clustering_spark.algorithms.dbscan.tables import Cores, Points, collapse, slices
from clustering_spark.core.rows import Block
from clustering_spark.core.threads import single_threaded_blas
from clustering_spark.engine.spark.tasks import speed_up_next_task

if TYPE_CHECKING:
    from clustering_spark.engine.spark.blocks import Blocks

T = TypeVar("T")

# PySpark buffers up to a thousand messages before it looks at its memory.
_MESSAGE_BYTES = 128 << 10


class ClusteredRegions:
    """Each region's core points and pieces, cached."""

    def __init__(self, parts: "RDD[Part]", plan: Plan) -> None:
        self._parts, self._plan = parts, plan

    @classmethod
    @contextmanager
    def of(cls, blocks: "Blocks", plan: Plan, tasks: int) -> Iterator["ClusteredRegions"]:
        parts = _exchange(blocks.rdd, partial(_scatter, plan), partial(_cluster, plan), tasks)
        try:
            yield cls(parts.persist(StorageLevel.MEMORY_AND_DISK), plan)
        finally:
            parts.unpersist()

    def count_pieces(self) -> int:
        return self._parts.map(lambda part: len(part.pieces.id) - 1).sum()

    def join(self) -> list[Findings]:
        send, receive = partial(steps.outreach, plan=self._plan), partial(_join, self._plan)
        return _exchange(self._parts, send, receive, self._parts.getNumPartitions()).collect()

    def collect_cores(self, numbering: Numbering) -> list[Cores]:
        return [numbering.renumber(c) for c in self._parts.map(attrgetter("cores")).collect()]

    def cores(self, numbering: "Broadcast[Numbering]") -> "RDD[Cores]":
        """The core points with their final ids."""
        return self._parts.map(lambda part: numbering.value.renumber(part.cores))


def _exchange(
    source: "RDD[Any]",
    send: Callable[[Any], Iterable[Message]],
    receive: Callable[[int, Inbox], T],
    tasks: int,
) -> "RDD[T]":
    """What `receive` makes of each region's messages, for the regions that have rows."""
    sent = source.mapPartitions(partial(_send, send)).partitionBy(tasks, int)
    return sent.mapPartitions(partial(_receive, receive))


def _send(send: Callable[[Any], Iterable[Message]], items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        for region, kind, table in send(item):
            row_bytes = sum(column[:1].nbytes for column in table)
            for part in slices(table, 1 + _MESSAGE_BYTES // row_bytes) if row_bytes else [table]:
                yield region, (kind, part)
    speed_up_next_task()


def _receive(receive: Callable[[int, Inbox], T], messages: Iterable[Any]) -> Iterator[T]:
    with closing(Spool()) as spool, single_threaded_blas():
        for region, (kind, table) in messages:
            spool.add((region, kind), table)
        for region in sorted(region for region, kind in spool.places if kind is Kind.OWN):
            yield receive(region, partial(_read, spool, region))
    speed_up_next_task()


def _read(spool: Spool, region: int, kind: Kind) -> Iterator[Any]:
    return spool.read((region, kind))


def _scatter(plan: Plan, block: Block) -> Iterator[Message]:
    for points in Points.parts_of(block):
        # Collapsed before it is sent, or one much-repeated row would flood its region.
        yield from steps.scatter(collapse(points)[0], plan)


def _cluster(plan: Plan, region: int, inbox: Inbox) -> Part:
    own = steps.gather(inbox(Kind.OWN), plan.limit)
    return steps.cluster_region(region, own, inbox(Kind.GUEST), plan)[0]


def _join(plan: Plan, region: int, inbox: Inbox) -> Findings:
    return steps.join_region(inbox, plan)[0]
