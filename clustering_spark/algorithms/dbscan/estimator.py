"""The DBSCAN estimator, its model and its summary."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import BooleanType

from clustering_spark.algorithms.dbscan.core_table import CoreTable, Shape
from clustering_spark.algorithms.dbscan.fit import fit_dbscan
from clustering_spark.algorithms.dbscan.labelling import CoreIndex, CoreLabeller, Reach
from clustering_spark.algorithms.dbscan.params import DBSCANOptions
from clustering_spark.algorithms.dbscan.regions import Regions
from clustering_spark.algorithms.dbscan.tables import Cores
from clustering_spark.engine.files import Location
from clustering_spark.engine.spark.blocks import Blocks
from clustering_spark.engine.spark.columns import features_column
from clustering_spark.engine.spark.labelling import Labeller
from clustering_spark.stages.base import ClusterEstimator, ClusterModel, Output, Summary
from clustering_spark.stages.stage import keywords
from clustering_spark.stages.storage import State

_TABLE = "cores"


class DBSCANSummary(Summary):
    @property
    def numClusters(self) -> int:
        return self.k

    @property
    def numNoise(self) -> int:
        """The number of rows of the fit that are in no cluster."""
        return self._facts["noise"]

    @property
    def eps(self) -> float:
        """The eps that was given or chosen."""
        return self._facts["eps"]

    @property
    def isExact(self) -> bool:
        return self._facts["exact"]

    @property
    def neighborDistances(self) -> dict[str, Any] | None:
        """With eps="auto" or neighborCurve: the distance to the minPts-th neighbour, by share."""
        return self._facts.get("neighbor_distances")


class DBSCANModel(ClusterModel[DBSCANOptions, DBSCANSummary], options=DBSCANOptions):
    """Core points. A row is in the cluster of the nearest one within eps, or is noise (-1)."""

    def __init__(self, cores: Cores | CoreTable, reach: Reach) -> None:
        super().__init__()
        self._cores, self._reach = cores, reach
        self._indexed: CoreLabeller | None = None

    @property
    def numFeatures(self) -> int:
        dim = self._cores.x.shape[1] if isinstance(self._cores, Cores) else self._cores.shape.dim
        return 2 if self._metric() == "haversine" else dim

    @property
    def numCorePoints(self) -> int:
        """Distinct core rows."""
        return len(self._cores.x) if isinstance(self._cores, Cores) else self._cores.size

    @property
    def fittedEps(self) -> float:
        """The eps that was given or chosen. Like the metric, it is fixed by the fit."""
        return self._reach.eps

    def unpersist(self) -> None:
        """Release a large model's cached table. Save the model first, if you mean to."""
        if isinstance(self._cores, CoreTable):
            self._cores.unpersist()

    def _metric(self) -> str:
        return self._reach.metric

    def _outputs(self) -> Sequence[Output]:
        return [*super()._outputs(), Output("is_core", self.getIsCoreCol(), BooleanType())]

    def _labeller(self) -> Labeller:
        if isinstance(self._cores, CoreTable):
            return self._cores.label_one
        if self._indexed is None:
            indexes = [CoreIndex.of(self._cores)] if self.numCorePoints else []
            self._indexed = CoreLabeller(indexes, self._reach)
        return self._indexed

    def _with_labels(self, dataset: DataFrame, outputs: list[Output], name: str) -> DataFrame:
        if isinstance(self._cores, Cores):
            return super()._with_labels(dataset, outputs, name)
        features = partial(features_column, options=self.options)
        return self._cores.label(dataset, features, self._layout(), name)

    def _state(self) -> State:
        if isinstance(self._cores, Cores):
            return {**self._reach._asdict(), **self._cores._asdict()}
        regions, reach, *sizes = self._cores.shape
        table = {"shape": sizes, "points": self.numCorePoints}
        return {**reach._asdict(), **regions._asdict(), **table}

    def _save_tables(self, folder: Location) -> None:
        if isinstance(self._cores, CoreTable):
            self._cores.save(SparkSession.active(), folder / _TABLE)

    @classmethod
    def _restore(cls, state: State, folder: Location) -> "DBSCANModel":
        reach = Reach(state["eps"], state["metric"])
        if "shape" not in state:
            return cls(Cores(state["x"], state["cluster"]), reach)
        if not (folder / _TABLE).exists():
            raise FileNotFoundError(_TABLE)
        regions = Regions(*(state[name] for name in Regions._fields))
        shape = Shape(regions, reach, *state["shape"])
        table = CoreTable.load(SparkSession.active(), folder / _TABLE, shape)
        if table.size != state["points"]:
            table.unpersist()
            raise ValueError("Some core points are missing.")
        return cls(table, reach)


class DBSCAN(ClusterEstimator[DBSCANOptions, DBSCANModel], options=DBSCANOptions):
    """Exact density-based clustering, in any number of dimensions and in bounded memory."""

    __init__ = keywords(DBSCANOptions)

    def _fit_blocks(self, blocks: Blocks, options: DBSCANOptions) -> DBSCANModel:
        fit = fit_dbscan(blocks, options)
        return DBSCANModel(fit.cores, fit.reach)._with_summary(DBSCANSummary(**fit.facts))
