"""The DBSCAN estimator and its model."""

from clustering_spark.algorithms.dbscan import ALGORITHM
from clustering_spark.algorithms.dbscan.core_table import CoreTable
from clustering_spark.algorithms.dbscan.fitted import DBSCANSummary, DensityModel, is_table
from clustering_spark.algorithms.dbscan.params import DBSCANOptions
from clustering_spark.engine.files import Location
from clustering_spark.stages.base import ClusterEstimator, ClusterModel
from clustering_spark.stages.stage import keywords
from clustering_spark.stages.storage import State


class DBSCANModel(ClusterModel[DBSCANOptions, DensityModel, DBSCANSummary], algorithm=ALGORITHM):
    """Core points. A row is in the cluster of the nearest one within eps, or is noise (-1).

    Attributes
    ----------
    numCorePoints : int
        Distinct core rows.
    fittedEps : float
        The eps that was given or chosen. Like the metric, it is fixed by the fit.
    summary : DBSCANSummary
        `numClusters`, `numNoise`, `clusterSizes`, `choice` and more. A loaded model has none.

    Examples
    --------
    >>> import numpy as np
    >>> from clustering_spark import DBSCAN
    >>> model = DBSCAN(eps=1.5, minPts=3).fit(np.array([[0.0], [1.0], [2.0], [9.0]]))
    >>> model.numCorePoints, model.predict([2.4]), model.predict([2.6])
    (1, 0, -1)
    """

    @property
    def numCorePoints(self) -> int:
        return self._fitted.size

    @property
    def fittedEps(self) -> float:
        return self._fitted.neighborhood.eps

    @classmethod
    def _restore(cls, state: State, folder: Location, options: DBSCANOptions) -> "DBSCANModel":
        if is_table(state):
            return cls(CoreTable.load(state, folder))
        return super()._restore(state, folder, options)


class DBSCAN(ClusterEstimator[DBSCANOptions, DBSCANModel], algorithm=ALGORITHM):
    """Density-based clustering: finds clusters of any shape, and leaves sparse rows as noise.

    A row is core if `minPts` rows lie within `eps` of it. Core rows within `eps` of each other
    share a cluster, which other rows within `eps` of them join. The result is exact, in any number
    of dimensions and in bounded memory.

    {parameters}

    References
    ----------
    M. Ester, H.-P. Kriegel, J. Sander and X. Xu, "A density-based algorithm for discovering
    clusters in large spatial databases with noise", 1996.

    Examples
    --------
    >>> import pandas as pd
    >>> from clustering_spark import DBSCAN
    >>> stops = pd.DataFrame({"lat": [48.1, 48.101, 48.102, 52.5], "lon": [11.5, 11.5, 11.5, 13.4]})
    >>> dbscan = DBSCAN(eps=0.2, minPts=2, metric="haversine", featuresCols=["lat", "lon"])
    >>> dbscan.fit(stops).transform(stops)["prediction"].tolist()
    [0, 0, 0, -1]
    """

    __init__ = keywords(DBSCANOptions)
