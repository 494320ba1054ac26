"""Exact DBSCAN: cluster each region of space with its halo, then join the pieces that touch."""

import math
from typing import Any, NamedTuple

import numpy as np

from clustering_spark.algorithms.dbscan.choose_eps import choose_eps, neighbour_curve
from clustering_spark.algorithms.dbscan.clusters import Numbering
from clustering_spark.algorithms.dbscan.core_table import CoreTable, Shape
from clustering_spark.algorithms.dbscan.distributed import ClusteredRegions
from clustering_spark.algorithms.dbscan.in_memory import dbscan
from clustering_spark.algorithms.dbscan.labelling import Reach
from clustering_spark.algorithms.dbscan.params import DBSCANOptions
from clustering_spark.algorithms.dbscan.regions import Regions
from clustering_spark.algorithms.dbscan.steps import Plan, Rule
from clustering_spark.algorithms.dbscan.tables import Cores, Points, concatenate
from clustering_spark.core.rows import dense, is_sparse, row_bytes
from clustering_spark.core.survey import Survey
from clustering_spark.engine.progress import report
from clustering_spark.engine.sampling import draw_sample
from clustering_spark.engine.spark.blocks import Blocks
from clustering_spark.errors import InputError, format_bytes

MOST_CLUSTERS = 10_000_000
_REGION_ROWS = 1_000_000
_REGION_BYTES = 48 << 20
_BROADCAST_BYTES = 128 << 20
_VALUES_WORTH_A_TASK = 65_536
# With this many sampled rows in a region, its size is known to about 6%.
_SAMPLED_A_REGION = 256
_FILL = 0.8
_SAMPLE_BYTES = 128 << 20
_WIDEST_SPARSE, _WIDE_SPARSE_BYTES = 2048, 512 << 20


class Fit(NamedTuple):
    cores: Cores | CoreTable
    reach: Reach
    facts: dict[str, Any]


def fit_dbscan(blocks: Blocks, options: DBSCANOptions) -> Fit:
    survey = blocks.survey
    _refuse_wide_sparse(survey)
    facts: dict[str, Any] = {"warnings": []}
    if options.eps == "auto":
        eps, facts = choose_eps(blocks.cheapest(), options)
    else:
        eps = options.eps
        if options.neighborCurve:
            facts |= neighbour_curve(blocks.cheapest(), options).describe()
    reach = Reach(eps, options.distance)
    rule = Rule(reach.radius, options.minPts, options.sampleFraction, options.seed)

    cores: Cores | CoreTable
    sample = survey.sample
    limits = options.maxRegionRows or _usual_rows(survey), _most_broadcast(survey, options)
    if sample.is_complete and len(sample) <= min(limits):
        report("Clustering")
        cores, numbering, _ = dbscan(Points(dense(sample.x), sample.w, sample.rows), rule)
    else:
        cores, numbering = _fit_regions(blocks, rule, reach, options)
    facts["warnings"] += _advice(numbering, survey, reach, options)
    found = {"sizes": numbering.sizes.tolist(), "noise": numbering.noise}
    return Fit(cores, reach, {**found, "eps": eps, "exact": rule.fraction == 1, **facts})


def _fit_regions(
    blocks: Blocks, rule: Rule, reach: Reach, options: DBSCANOptions
) -> tuple[Cores | CoreTable, Numbering]:
    survey = blocks.survey
    plan, tasks = _plan(blocks, rule, options)
    report("Clustering", detail=f"{plan.regions.size} regions")
    with ClusteredRegions.of(blocks, plan, tasks) as regions:
        most_pieces = min(_distinct_rows(survey), survey.weight / options.minPts)
        if most_pieces > MOST_CLUSTERS and regions.count_pieces() > MOST_CLUSTERS:
            raise InputError(
                f"eps = {reach.eps:g} and minPts = {options.minPts} give more than "
                f"{MOST_CLUSTERS:,} clusters, which is the limit. Raise eps or minPts."
            )
        findings = regions.join()
        numbering = Numbering.of(findings)
        if numbering.sizes.sum() + numbering.noise != survey.rows:
            raise InputError(
                "The source gave other rows when Spark read it again. Write it to a table first."
            )
        if sum(region.pieces.cores.sum() for region in findings) <= _most_broadcast(
            survey, options
        ):
            return concatenate(regions.collect_cores(numbering)), numbering
        shared = blocks.context.broadcast(numbering)
        shape = Shape(plan.regions, reach, survey.dim, 2 * plan.limit, tasks)
        return CoreTable(regions.cores(shared), shape, shared), numbering


def _plan(blocks: Blocks, rule: Rule, options: DBSCANOptions) -> tuple[Plan, int]:
    """Regions that fit in a worker and keep every core busy, and how many tasks they make."""
    survey, sample = blocks.survey, blocks.survey.sample
    distinct, usual = _distinct_rows(survey), _usual_rows(survey)
    limit = options.maxRegionRows or usual
    worth = math.ceil(distinct * survey.dim / _VALUES_WORTH_A_TASK)
    busy = min(blocks.context.defaultParallelism, worth)
    # A task takes several regions only if the user asked for small ones.
    tasks, wanted = (busy * math.ceil(distinct / (busy * _FILL * n)) for n in (usual, limit))
    if not sample.is_complete and len(sample) < _SAMPLED_A_REGION * wanted:
        size = min(_SAMPLED_A_REGION * wanted, int(_SAMPLE_BYTES / row_bytes(sample.x)))
        sample = draw_sample(blocks, max(size, len(sample)), options.seed)
    regions = Regions.of(sample.x, wanted, rule.link_radius(survey.dim))
    return Plan(rule, regions, limit), min(tasks, regions.size)


def _usual_rows(survey: Survey) -> int:
    return min(_REGION_ROWS, 1 + _REGION_BYTES // (8 * survey.dim))


def _most_broadcast(survey: Survey, options: DBSCANOptions) -> int:
    given = options.maxBroadcastRows
    return _BROADCAST_BYTES // (8 * survey.dim + 8) if given is None else given


def _distinct_rows(survey: Survey) -> float:
    return min(survey.rows, float(np.sum(1 / survey.sample.chance)))


def _refuse_wide_sparse(survey: Survey) -> None:
    size = 8 * survey.dim * _distinct_rows(survey)
    if is_sparse(survey.sample.x) and survey.dim > _WIDEST_SPARSE and size > _WIDE_SPARSE_BYTES:
        raise InputError(
            f"DBSCAN works on dense rows, and these sparse rows of {survey.dim:,} features would "
            f"take {format_bytes(size)}. Past {_WIDEST_SPARSE:,} features the limit is "
            f"{format_bytes(_WIDE_SPARSE_BYTES)}. Reduce the features first, with PCA for example."
        )


def _advice(found: Numbering, survey: Survey, reach: Reach, options: DBSCANOptions) -> list[str]:
    """Say when a result is approximate, and which way to move eps when it shows little."""
    eps = f"eps (now {reach.eps:g}{' km' if reach.metric == 'haversine' else ''})"
    first, second = np.append(found.sizes[:2], [0, 0])[:2]
    advice = []
    if options.sampleFraction < 1:
        advice.append(
            f"The result is approximate: only a sample of {options.sampleFraction:.3g} of the rows "
            "could become core. Set sampleFraction to 1 for exact DBSCAN."
        )
    if survey.weight < options.minPts and not first:
        advice.append(
            f"Every row is noise: the rows count for {survey.weight:g} in all, so no eps can help. "
            f"Lower minPts (now {options.minPts})."
        )
    elif found.noise > survey.rows / 2:
        share = f"{found.noise / survey.rows:.1%} of the rows are" if first else "Every row is"
        advice.append(f"{share} noise. Raise {eps}, or lower minPts (now {options.minPts}).")
    elif first > survey.rows / 2 and first > 4 * second:
        advice.append(
            f"{first / survey.rows:.1%} of the rows are in one cluster. To split it, lower {eps}."
        )
    return advice
