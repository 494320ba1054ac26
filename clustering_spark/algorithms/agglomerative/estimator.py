"""The agglomerative estimator and its model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from clustering_spark.algorithms.agglomerative import ALGORITHM
from clustering_spark.algorithms.agglomerative.fit import cut_tree
from clustering_spark.algorithms.agglomerative.fitted import AgglomerativeClusteringSummary, CutTree
from clustering_spark.algorithms.agglomerative.params import AgglomerativeOptions
from clustering_spark.core.metrics import unembed
from clustering_spark.core.rows import Features, Floats, Ints
from clustering_spark.engine.progress import log
from clustering_spark.stages.base import ClusterEstimator, ClusterModel
from clustering_spark.stages.declare import Auto
from clustering_spark.stages.stage import keywords


class AgglomerativeClusteringModel(
    ClusterModel[AgglomerativeOptions, CutTree, AgglomerativeClusteringSummary], algorithm=ALGORITHM
):
    """A tree and a cut of it. A row belongs to the cluster of its nearest leaf.

    Attributes
    ----------
    numFeatures : int
    summary : AgglomerativeClusteringSummary
        `clusterSizes`, `isExact`, `height`, `choice` and more. A loaded model has none.

    Examples
    --------
    >>> import numpy as np
    >>> from clustering_spark import AgglomerativeClustering
    >>> prices = np.array([[1.0], [2.0], [3.0], [11.0], [12.0], [31.0]])
    >>> model = AgglomerativeClustering(k=3, linkage="single").fit(prices)
    >>> model.linkageMatrix()[:, 2].tolist()
    [1.0, 1.0, 1.0, 8.0, 19.0]
    >>> model.cut(distanceThreshold=8).summary.clusterSizes
    [5, 1]
    """

    def linkageMatrix(self) -> Floats:
        """The whole tree over `leaves()`, as `scipy.cluster.hierarchy` takes it."""
        return self._fitted.tree.linkage.copy()

    def leaves(self) -> Features:
        """(n, d): the distinct rows if the tree is exact, else the points that stand for them.

        Of length 1 under cosine. A SciPy sparse array if sparse rows are too wide to be dense.
        """
        return unembed(self._fitted.tree.sites, self._fitted.metric).copy()

    def leafSizes(self) -> Ints:
        """The number of rows that each leaf had in the fit."""
        return self._fitted.tree.counts.copy()

    def leafClusters(self) -> Ints:
        """Each leaf's cluster under this cut."""
        return self._fitted.clusters.copy()

    def cut(
        self, k: int | Auto | None = None, distanceThreshold: float | None = None
    ) -> "AgglomerativeClusteringModel":
        """A model of the same tree cut elsewhere, with a summary of its own. It reads no row."""
        where: dict[str, Any] = {"k": k, "distanceThreshold": distanceThreshold}
        metric: Any = self._fitted.metric
        options = replace(self.options, **where, metric=metric)
        options.validate()
        dataset = self.summary._dataset if self.hasSummary else None
        model = self._of(cut_tree(self._fitted.tree, options), dataset)._adopt(self)
        known = self.summary.warnings if self.hasSummary else []
        for warning in model.summary.warnings:
            if warning not in known:
                log.warning(warning)
        return model.setParams(**where)

    def _revised(self, given: Mapping[str, Any]) -> "AgglomerativeClusteringModel":
        return self.cut(**given)


class AgglomerativeClustering(
    ClusterEstimator[AgglomerativeOptions, AgglomerativeClusteringModel], algorithm=ALGORITHM
):
    """Agglomerative clustering: merges the two closest clusters until one is left.

    The tree is exact up to `maxExactRows` distinct rows, and built on weighted leaves beyond. It
    is cut at `k` clusters or at `distanceThreshold`, and can be cut again without the rows.

    {parameters}

    References
    ----------
    D. Müllner, "Modern hierarchical, agglomerative clustering algorithms", arXiv 1109.2378.

    Examples
    --------
    >>> import pandas as pd
    >>> from clustering_spark import AgglomerativeClustering
    >>> items = pd.DataFrame({"price": [1, 2, 3, 11, 12, 31]})
    >>> model = AgglomerativeClustering(k=3, featuresCols=["price"]).fit(items)
    >>> model.predict(items).tolist()
    [0, 0, 0, 1, 1, 2]
    """

    __init__ = keywords(AgglomerativeOptions)
