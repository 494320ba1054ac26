"""The HDBSCAN estimator and its model."""

from typing import Any

import pandas as pd

from clustering_spark.algorithms.hdbscan import ALGORITHM
from clustering_spark.algorithms.hdbscan.fitted import ClusterTree, HDBSCANSummary
from clustering_spark.algorithms.hdbscan.params import HDBSCANOptions
from clustering_spark.core.metrics import from_chord
from clustering_spark.stages.base import ClusterEstimator, ClusterModel
from clustering_spark.stages.stage import keywords


class HDBSCANModel(ClusterModel[HDBSCANOptions, ClusterTree, HDBSCANSummary], algorithm=ALGORITHM):
    """The fitted rows in their condensed tree. Each keeps the label that the fit gave it.

    A new row is in the cluster of the nearest fitted row, unless it is as far from that row as the
    cluster is from the next. It is then noise (-1).

    Attributes
    ----------
    numFeatures : int
    summary : HDBSCANSummary
        `numClusters`, `numNoise`, `isExact`, `minClusterSize`, `minPts`, `choice` and more. A
        loaded model has none.

    Examples
    --------
    >>> import numpy as np
    >>> from clustering_spark import HDBSCAN
    >>> x = np.array([[0.0], [1.0], [2.0], [4.0], [20.0], [21.0], [22.0]])
    >>> model = HDBSCAN(minClusterSize=3, minPts=2).fit(x)
    >>> model.predict([19.0]), model.predict([90.0])
    (1, -1)
    >>> model.predictProbability([4.0]), model.outlierScore([4.0])
    (0.5, 0.5)
    >>> model.condensedTree().sort_values("cluster", ignore_index=True)
       parent  birth  death  size  cluster
    0      -1   16.0   16.0   7.0       -1
    1       0   16.0    1.0   4.0        0
    2       0   16.0    1.0   3.0        1
    """

    def predictProbability(self, value: Any) -> Any:
        """How strongly a row belongs to its cluster, from 0 to 1. It takes what `predict` does."""
        return self._output("probability", value)

    def outlierScore(self, value: Any) -> Any:
        """A row's GLOSH score, from 0 at a peak of density to 1. It takes what `predict` does."""
        return self._output("outlier_score", value)

    def condensedTree(self) -> pd.DataFrame:
        """One row a branch, the root first.

        It has the row of its `parent`, the distances of its `birth` and `death`, its `size` at
        birth, and the `cluster` that it is part of, or -1.
        """
        fitted, tree = self._fitted, self._fitted.tree
        return pd.DataFrame(
            {
                "parent": tree.parent,
                "birth": from_chord(tree.birth, fitted.metric),
                "death": from_chord(fitted.deaths, fitted.metric),
                "size": tree.weight,
                "cluster": fitted.branch_clusters,
            }
        )


class HDBSCAN(ClusterEstimator[HDBSCANOptions, HDBSCANModel], algorithm=ALGORITHM):
    """Hierarchical density-based clustering: clusters of any shape and density, and noise.

    It builds the tree of DBSCAN's clusters at every `eps`, and keeps the branches that last
    longest. The result is exact up to `maxExactRows` distinct rows, and comes from a sample beyond.

    {parameters}

    References
    ----------
    R. Campello, D. Moulavi and J. Sander, "Density-based clustering based on hierarchical density
    estimates", 2013.

    D. Bot, L. McInnes and J. Aerts, "Persistent multiscale density-based clustering",
    arXiv 2512.16558.

    Examples
    --------
    >>> import pandas as pd
    >>> from clustering_spark import HDBSCAN
    >>> visits = pd.DataFrame({"minutes": [1.0, 1.1, 1.2, 1.3, 30, 35, 40, 200]})
    >>> hdbscan = HDBSCAN(minClusterSize=3, featuresCols=["minutes"])
    >>> hdbscan.fit(visits).predict(visits).tolist()
    [0, 0, 0, 0, 1, 1, 1, -1]
    """

    __init__ = keywords(HDBSCANOptions)
