"""Agglomerative clustering: reduce the rows to weighted leaves, link those, and cut the tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from clustering_spark.algorithms.agglomerative.fitted import (
    AgglomerativeClusteringSummary,
    CutTree,
    Tree,
)
from clustering_spark.algorithms.agglomerative.linkage import Leaves, link
from clustering_spark.algorithms.agglomerative.merges import cut
from clustering_spark.algorithms.agglomerative.params import AgglomerativeOptions
from clustering_spark.algorithms.agglomerative.sites import arrange
from clustering_spark.algorithms.agglomerative.suggest import suggest_cut
from clustering_spark.algorithms.agglomerative.totals import Sectors, total_by_leaf
from clustering_spark.algorithms.common import row_counts, too_few_rows
from clustering_spark.algorithms.kmeans.sampling import Sensitivity
from clustering_spark.core.choose_k import filled_rows
from clustering_spark.core.groups import mean_by_label
from clustering_spark.core.metrics import embed
from clustering_spark.core.numbering import by_falling_size
from clustering_spark.core.rows import Block, Features, Ints, is_sparse, row_bytes
from clustering_spark.core.sample import make_rng
from clustering_spark.engine.progress import report
from clustering_spark.engine.rows import Rows
from clustering_spark.engine.sampling import draw_sample
from clustering_spark.errors import InputError
from clustering_spark.stages.fitted import Fit


def fit_agglomerative(
    rows: Rows, options: AgglomerativeOptions
) -> Fit[CutTree, AgglomerativeClusteringSummary]:
    return cut_tree(fit_tree(rows.cheapest(), options), options, rows.metadata)


def fit_tree(rows: Rows, options: AgglomerativeOptions) -> Tree:
    sample = rows.survey.sample
    exact = sample.is_complete and len(sample) <= options.maxExactRows
    counts: Ints
    if exact:
        sites, order = arrange(sample.x)
        leaves, counts = Leaves.of_rows(sites, sample.w[order]), sample.rows[order].astype(np.int64)
    else:
        _check_k(options)
        sites, leaves, counts = _summarise(rows, options)
    report(f"Linking {len(counts):,} leaves")
    return Tree(link(leaves, options.linkage, options.metric), sites, leaves.weights, counts, exact)


def _summarise(rows: Rows, options: AgglomerativeOptions) -> tuple[Features, Leaves, Ints]:
    """One pass gives every row to the nearest site, and sums up each site's rows."""
    outlined = options.linkage in ("single", "complete")
    sectors = Sectors.around(_choose_sites(rows, options), outlined, options.seed)
    report("Giving each row to its leaf")
    totals = rows.map_reduce(
        total_by_leaf, sectors, int(options.numLeaves * row_bytes(sectors.sites.points))
    )
    used, leaves = totals.leaves(sectors)
    counts = row_counts(rows.survey, totals.counts.astype(np.float64), sectors.sites.nearest)
    return sectors.sites.points[used], leaves, counts[used]


def _choose_sites(rows: Rows, options: AgglomerativeOptions) -> Features:
    """The means of Ward clusters of a sample that favours rows far from the others."""
    sample = rows.survey.sample
    if not sample.is_complete:
        report("Drawing a sample")
        importance = Sensitivity.of(sample.block, options.numLeaves, make_rng(options.seed))
        sample = draw_sample(rows, options.sample_rows, options.seed, importance)
    report("Placing the leaves")
    x, order = arrange(sample.x)
    count = min(options.numLeaves, len(order))
    # At their own weights, not those of all that they stand for, which would outweigh a small
    # distant group once the data is large enough.
    labels = cut(link(Leaves.of_rows(x, (sample.w * sample.chance)[order]), "ward"), count)
    means = mean_by_label(x, sample.w[order], labels, count)
    # Back on the sphere, where the nearest site is also the nearest under the metric.
    return arrange(means if options.metric == "euclidean" else embed(means, "cosine"))[0]


def cut_tree(
    tree: Tree, options: AgglomerativeOptions, metadata: Mapping[str, Any] | None = None
) -> Fit[CutTree, AgglomerativeClusteringSummary]:
    """`metadata` is that of the features' column."""
    heights, size = tree.linkage[:, 2], len(tree.counts)
    choice, warnings = None, []
    if options.distanceThreshold is not None:
        k = 1 + int(np.count_nonzero(heights > options.distanceThreshold))
    elif options.k == "auto":
        leaves = Block(tree.sites, tree.weights)
        is_filled = filled_rows(leaves, metadata or {})
        choice = suggest_cut(tree.linkage, leaves, tree.counts, is_filled, tree.exact, options)
        k, warnings = int(choice.ranking[0]), choice.warnings
    else:
        assert options.k
        if not tree.exact:
            _check_k(options)
        k = min(options.k, size)
        if k < options.k:
            warnings.append(_too_few_leaves(tree, options.k))
    if not tree.exact:
        warnings += _approximation_warnings(tree, k)
    clusters = _number(tree, cut(tree.linkage, k), k)
    summary = AgglomerativeClusteringSummary(
        clusterSizes=np.bincount(clusters, tree.counts).astype(np.int64).tolist(),
        warnings=warnings,
        chosen=choice,
        isExact=tree.exact,
        numLeaves=size,
        height=float(heights[-k]) if k < size else 0.0,
    )
    return Fit(CutTree(tree, clusters, options.metric), summary)


def _check_k(options: AgglomerativeOptions) -> None:
    if isinstance(options.k, int) and options.k > options.numLeaves:
        raise InputError(
            f"k is {options.k:,}, but above maxExactRows the tree has {options.numLeaves:,} "
            "leaves. Fit with numLeaves at several times k."
        )


def _too_few_leaves(tree: Tree, k: int) -> str:
    size = len(tree.counts)
    if tree.exact:
        return too_few_rows(size, k)
    return f"Only {size:,} leaves hold rows, so there are {size:,} clusters, not {k:,}."


def _approximation_warnings(tree: Tree, k: int) -> list[str]:
    size, rows = len(tree.counts), tree.counts.sum()
    warnings = [
        f"The tree is approximate: the data has more distinct rows than maxExactRows, so {size:,} "
        f"leaves stand for its {rows:,} rows."
    ]
    if 4 * k > size:
        warnings.append(
            f"This cut gives {k:,} clusters of only {size:,} leaves. A leaf is never split, so "
            "the exact tree may give more or other clusters. Raise numLeaves."
        )
    return warnings


def _number(tree: Tree, labels: Ints, k: int) -> Ints:
    if is_sparse(tree.sites):
        places = np.unique(labels, return_index=True)[1][:, None].astype(np.float64)
    else:
        places = mean_by_label(tree.sites, tree.weights, labels, k)
    order = by_falling_size(np.bincount(labels, tree.counts), places)
    return np.argsort(order).astype(np.int32)[labels]
