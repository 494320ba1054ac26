"""DBSCAN on Spark: cluster each region of space with its halo, then join the pieces that touch."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any

from pyspark import RDD, StorageLevel

from clustering_spark.algorithms.dbscan import steps
from clustering_spark.algorithms.dbscan.clusters import Numbering, RegionLinks
from clustering_spark.algorithms.dbscan.core_table import CoreTable, Shape
from clustering_spark.algorithms.dbscan.fitted import CorePoints, DensityModel
from clustering_spark.algorithms.dbscan.labelling import Neighborhood
from clustering_spark.algorithms.dbscan.params import DBSCANOptions
from clustering_spark.algorithms.dbscan.regions import Regions
from clustering_spark.algorithms.dbscan.steps import Inbox, Kind, Message, Part, RegionPlan, Rule
from clustering_spark.algorithms.dbscan.tables import Points, collapse, concatenate, slices
from clustering_spark.core.rows import Block, row_bytes
from clustering_spark.core.survey import Survey
from clustering_spark.engine.progress import report
from clustering_spark.engine.sampling import draw_sample
from clustering_spark.engine.spark.rows import SparkRows
from clustering_spark.engine.spark.shuffle import exchange
from clustering_spark.errors import InputError

MOST_CLUSTERS = 10_000_000
_REGION_ROWS = 1_000_000
_REGION_BYTES = 48 << 20
_BROADCAST_BYTES = 128 << 20
_VALUES_WORTH_A_TASK = 65_536
# With this many sampled rows in a region, its size is known to about 6%.
_SAMPLED_A_REGION = 256
_FILL = 0.8
_SAMPLE_BYTES = 128 << 20
# PySpark buffers up to a thousand messages before it looks at its memory.
_MESSAGE_BYTES = 128 << 10


def fit_regions(
    rows: SparkRows, rule: Rule, neighborhood: Neighborhood, options: DBSCANOptions
) -> tuple[DensityModel, Numbering]:
    survey = rows.survey
    plan, tasks = _plan(rows, rule, options)
    report("Clustering", detail=f"{plan.regions.size} regions")
    parts = _exchange(rows.rdd, partial(_scatter, plan), partial(_cluster, plan), tasks)
    parts.persist(StorageLevel.MEMORY_AND_DISK)
    try:
        could_be_many = min(survey.distinct_rows, survey.weight / rule.min_weight) > MOST_CLUSTERS
        if could_be_many and parts.map(lambda part: len(part.pieces.id) - 1).sum() > MOST_CLUSTERS:
            raise InputError(
                f"eps = {neighborhood.eps:g} and minPts = {rule.min_weight} give more than "
                f"{MOST_CLUSTERS:,} clusters, which is the limit. Raise eps or minPts."
            )
        send = partial(steps.outreach, plan=plan)
        links = _exchange(parts, send, partial(_join, plan), tasks).collect()
        numbering = Numbering.of(links)
        if numbering.sizes.sum() + numbering.noise != survey.rows:
            raise InputError(
                "The source gave other rows when Spark read it again. Write it to a table first."
            )
        cores = parts.map(attrgetter("cores"))
        if sum(region.pieces.cores.sum() for region in links) <= most_broadcast(survey, options):
            found = concatenate([numbering.renumber(part) for part in cores.collect()])
            return CorePoints(found, neighborhood), numbering
        shared = rows.context.broadcast(numbering)
        shape = Shape(plan.regions, neighborhood, survey.dim, 2 * plan.limit, tasks)
        return CoreTable(cores.map(lambda c: shared.value.renumber(c)), shape, shared), numbering
    finally:
        parts.unpersist()


def _plan(rows: SparkRows, rule: Rule, options: DBSCANOptions) -> tuple[RegionPlan, int]:
    """Regions that fit in a worker and keep every core busy, and how many tasks they make."""
    survey, sample = rows.survey, rows.survey.sample
    distinct, usual = survey.distinct_rows, usual_rows(survey)
    limit = options.maxRegionRows or usual
    worth = math.ceil(distinct * survey.dim / _VALUES_WORTH_A_TASK)
    busy = min(rows.context.defaultParallelism, worth)
    # A task takes several regions only if the user asked for small ones.
    tasks, wanted = (busy * math.ceil(distinct / (busy * _FILL * n)) for n in (usual, limit))
    if not sample.is_complete and len(sample) < _SAMPLED_A_REGION * wanted:
        size = min(_SAMPLED_A_REGION * wanted, int(_SAMPLE_BYTES / row_bytes(sample.x)))
        sample = draw_sample(rows, max(size, len(sample)), options.seed)
    regions = Regions.of(sample.x, wanted, rule.link_radius(survey.dim))
    return RegionPlan(rule, regions, limit), min(tasks, regions.size)


def usual_rows(survey: Survey) -> int:
    return min(_REGION_ROWS, 1 + _REGION_BYTES // (8 * survey.dim))


def most_broadcast(survey: Survey, options: DBSCANOptions) -> int:
    given = options.maxBroadcastRows
    return _BROADCAST_BYTES // (8 * survey.dim + 8) if given is None else given


def _exchange(
    source: "RDD[Any]",
    send: Callable[[Any], Iterable[Message]],
    receive: Callable[[int, Inbox], Any],
    tasks: int,
) -> "RDD[Any]":
    return exchange(source, partial(_in_parts, send), receive, Kind.OWN, tasks)


def _in_parts(send: Callable[[Any], Iterable[Message]], item: Any) -> Iterator[Message]:
    for region, kind, table in send(item):
        size = sum(column[:1].nbytes for column in table)
        for part in slices(table, 1 + _MESSAGE_BYTES // size) if size else [table]:
            yield region, kind, part


def _scatter(plan: RegionPlan, block: Block) -> Iterator[Message]:
    for points in Points.parts_of(block):
        # Collapsed before it is sent, or one much-repeated row would flood its region.
        yield from steps.scatter(collapse(points)[0], plan)


def _cluster(plan: RegionPlan, region: int, inbox: Inbox) -> Part:
    own = steps.gather(inbox(Kind.OWN), plan.limit)
    return steps.cluster_region(region, own, inbox(Kind.GUEST), plan)[0]


def _join(plan: RegionPlan, region: int, inbox: Inbox) -> RegionLinks:
    return steps.join_region(inbox, plan)[0]
