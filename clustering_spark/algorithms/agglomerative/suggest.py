"""Suggest a cut: where the merge above it stands out most from all merges below it."""

import numpy as np

from clustering_spark.algorithms.agglomerative.linkage import Leaves, link
from clustering_spark.algorithms.agglomerative.merges import cut, top_nodes
from clustering_spark.algorithms.agglomerative.params import AgglomerativeOptions
from clustering_spark.core.choice import Choice
from clustering_spark.core.groups import mean_by_label
from clustering_spark.core.metrics import to_chord
from clustering_spark.core.pairs import Pairs
from clustering_spark.core.rows import Block, Floats, dense
from clustering_spark.core.sample import make_rng

_LARGEST_GAP = 1e6
_LEAST_SIDE = 10
_EVEN_PARTING = 3**0.5  # That of the two halves of an even spread.
_SHAPELESS_ROWS = 400
_SHAPELESS_TREES = 20
# A clear gap is this power, and a clear parting this multiple, of the most in shapeless data.
_CLEAR_GAP = 1.5
_CLEAR_PARTING = 1.25
# Any cloud's outermost rows lie at uneven distances, so a cut that sheds only those needs more.
_STRAGGLERS_GAP = 5.0


def suggest_cut(tree: Floats, leaves: Block, rows: int, options: AgglomerativeOptions) -> Choice:
    # With fewer than two rows a cluster, the gaps only tell which two rows happen to be closest.
    largest = min(options.maxK, len(leaves.w), max(options.minK, rows // 2))
    values = np.arange(min(options.minK, largest), largest + 1)
    heights = np.append(tree[::-1, 2], 0.0)
    gaps = _gaps(tree, leaves, largest, options.linkage, options.metric)
    ranking = values[np.argsort(-gaps[values], kind="stable")].tolist()
    best = ranking[0]
    usual_gap, usual_parting = _shapeless(leaves, rows, best, options)
    if np.bincount(cut(tree, best), leaves.w).max() > 0.99 * leaves.w.sum():
        clear = gaps[best] > max(usual_gap**_CLEAR_GAP, _STRAGGLERS_GAP)
    else:
        parted = _parting(tree, leaves, best) > usual_parting * _CLEAR_PARTING
        clear = parted or gaps[best] > usual_gap**_CLEAR_GAP
    if not clear and options.minK == 1:
        ranking = [1, *(k for k in ranking if k != 1)]
    curve = [
        {"value": k, "score": gaps[k].item(), "height": heights[k - 1].item()}
        for k in values.tolist()
    ]
    return Choice("k", "merge gap", curve, ranking, bool(clear))


def _gaps(tree: Floats, leaves: Block, largest: int, linkage: str, metric: str) -> Floats:
    """At k: the strength of the last merge undone, over that of the strongest one kept."""
    depth = min(len(tree), 3 * largest)
    if linkage in ("average", "complete"):
        # Their heights grow with the clusters' widths and follow outliers, and so hide the gaps.
        strengths = _ward_heights(tree, leaves, depth)[::-1]
    else:
        strengths = np.array([to_chord(height, metric) for height in tree[::-1, 2][:depth]])
    strongest = np.maximum.accumulate(np.append(strengths, 0.0)[::-1])[::-1]
    below = np.maximum(strongest[1:], strengths / _LARGEST_GAP)
    return np.concatenate([[1.0, 1.0], strengths / np.where(below > 0, below, 1.0)])


def _ward_heights(tree: Floats, leaves: Block, depth: int) -> Floats:
    """The heights that Ward's linkage would give the last `depth` merges."""
    size = len(tree) + 1
    nodes, labels = np.unique(top_nodes(tree, depth + 1), return_inverse=True)
    means = dense(mean_by_label(*leaves, labels, depth + 1))
    parts = dict(zip(nodes, zip(np.bincount(labels, leaves.w), means, strict=True), strict=True))
    heights = []
    for merge in range(len(tree) - depth, len(tree)):
        (u, a), (v, b) = (parts.pop(int(node)) for node in tree[merge, :2])
        parts[size + merge] = (u + v, a + (b - a) * (v / (u + v)))
        heights.append(np.sqrt(2 * u * v / (u + v)) * np.linalg.norm(a - b))
    return np.array(heights)


def _parting(tree: Floats, leaves: Block, k: int) -> float:
    """How many widths apart the last two clusters to part are, along the line between them.

    A long cloud has a wide gap too, but its halves touch. Single points have no width to judge by.
    """
    if k < 2:
        return 0.0
    nodes = top_nodes(tree, k)
    sides = [leaves.take(np.flatnonzero(nodes == node)) for node in tree[1 - k, :2]]
    if min(len(side.w) for side in sides) < _LEAST_SIDE:
        return 0.0
    a, b = ((side.w / side.w.sum()) @ side.x for side in sides)
    length = float(np.linalg.norm(a - b))
    along = (a - b) / (length or 1.0)
    widths = sum(np.sqrt(np.cov(side.x @ along, aweights=side.w, ddof=0)) for side in sides)
    return length / max(float(widths), length / _LARGEST_GAP) if length else 0.0


def _shapeless(
    leaves: Block, rows: int, k: int, options: AgglomerativeOptions
) -> tuple[float, float]:
    """The most gap from k on, and parting at k, in Gaussian and uniform clouds like the data."""
    rng = make_rng(options.seed)
    size = min(rows, max(_SHAPELESS_ROWS, 4 * k))
    widths = _principal_widths(leaves, rng)
    largest, widest = max(k, min(options.maxK, size // 2)), 1.0
    parting = _EVEN_PARTING
    for turn in range(_SHAPELESS_TREES):
        draw = rng.standard_normal if turn % 2 else rng.random
        cloud = Block(draw((size, len(widths))) * widths, np.ones(size))
        tree = link(Leaves.of_rows(*cloud), options.linkage)
        gaps = _gaps(tree, cloud, largest, options.linkage, "euclidean")
        widest = max(widest, gaps[k : largest + 1].max())
        parting = max(parting, _parting(tree, cloud, k))
    return widest, parting


def _principal_widths(leaves: Block, rng: np.random.Generator) -> Floats:
    """From distances between sampled leaves, which serves rows of any width, sparse ones too."""
    x = leaves.x[rng.choice(len(leaves.w), _SHAPELESS_ROWS, p=leaves.w / leaves.w.sum())]
    squares = Pairs(x, x).distances(slice(0, _SHAPELESS_ROWS)) ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    variances = np.linalg.eigvalsh(-squares)
    return np.sqrt(variances[variances > 1e-6 * variances[-1]]) if variances.any() else np.ones(1)
