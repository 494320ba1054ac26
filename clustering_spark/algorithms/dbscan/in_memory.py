"""DBSCAN of an array: the steps that Spark runs, with threads for tasks and lists for shuffles."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from clustering_spark.algorithms.dbscan.clusters import Numbering
from clustering_spark.algorithms.dbscan.regions import Regions
from clustering_spark.algorithms.dbscan.steps import (
    Kind,
    Part,
    Placing,
    RegionPlan,
    Rule,
    cluster_region,
    join_region,
    outreach,
)
from clustering_spark.algorithms.dbscan.tables import Cores, Points, collapse, concatenate, take
from clustering_spark.core.rows import Ints
from clustering_spark.core.threads import thread_map
from clustering_spark.machine import core_count

# Regions of this many rows stay in the processor's cache, and smaller ones are not worth a thread.
_REGION_ROWS = 400_000
_VALUES_WORTH_THREADS = 100_000
_SAMPLE_ROWS = 16_384


class Clustering(NamedTuple):
    cores: Cores
    numbering: Numbering
    labels: Ints  # For each row.


def dbscan(points: Points, rule: Rule) -> Clustering:
    n, dim = points.x.shape
    threads = core_count() if points.x.size > _VALUES_WORTH_THREADS else 1
    sample = collapse(take(points, np.arange(0, n, 1 + n // _SAMPLE_ROWS)))[0].x
    wanted = threads * math.ceil(n / (threads * _REGION_ROWS))
    plan = RegionPlan(rule, Regions.of(sample, wanted, rule.link_radius(dim)), _REGION_ROWS)
    routes = list(plan.regions.route(points.x))

    def cluster(route: tuple[int, Ints, Ints]) -> tuple[Part, Placing]:
        region, own, guests = route
        return cluster_region(region, take(points, own), [take(points, guests)], plan)

    parts, placings = zip(*thread_map(cluster, routes), strict=True)
    inboxes: dict[int, dict[Kind, list[Any]]] = {part.region: defaultdict(list) for part in parts}
    for part in parts:
        for region, kind, table in outreach(part, plan):
            inboxes[region][kind].append(table)
    joined = thread_map(lambda inbox: join_region(inbox.__getitem__, plan), inboxes.values())
    numbering = Numbering.of([findings for findings, _ in joined])
    labels = np.empty(n, np.int32)

    def label(at: int) -> Cores:
        own, placing = routes[at][1], placings[at]
        placing.piece[placing.loose] = joined[at][1]
        labels[own] = numbering.cluster_of(placing.piece)[placing.point]
        return numbering.renumber(parts[at].cores)

    return Clustering(concatenate(thread_map(label, range(len(parts)))), numbering, labels)
