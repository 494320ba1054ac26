"""How a fit went. The fields have MLlib's names, and each declares its key in summary.json."""

from dataclasses import MISSING, dataclass, field, fields
from typing import Any

import numpy as np

from clustering_spark.core.choice import Choice
from clustering_spark.core.rows import Floats
from clustering_spark.engine.backends import table_of


def fact(key: str, default: Any = MISSING) -> Any:
    """Declare a field that summary.json has under `key`, unless it is None."""
    return field(default=default, metadata={"key": key})


@dataclass(kw_only=True, eq=False)
class Summary:
    clusterSizes: list[int] = fact("sizes")  # The rows that each cluster had in the fit.
    warnings: list[str] = field(default_factory=list, metadata={"key": "warnings"})
    numNoise: int | None = fact("noise", None)  # Where a fit can leave rows in no cluster.
    centers: Floats | None = field(default=None, repr=False, metadata={"key": "centers"})
    chosen: Choice | None = field(default=None, repr=False)
    # The pyspark.ml model, and the data that it was fitted on.
    _model: Any = field(default=None, repr=False)
    _dataset: Any = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        """The data stays behind."""
        return {**vars(self), "_dataset": None}

    def describe(self) -> dict[str, Any]:
        """Everything, under the names that summary.json uses."""
        facts = {"k": self.k}
        for each in fields(self):
            if "key" in each.metadata and (value := getattr(self, each.name)) is not None:
                is_array = isinstance(value, np.ndarray)
                facts[each.metadata["key"]] = value.tolist() if is_array else value
        return facts | (self.chosen.describe() if self.chosen else {})

    @property
    def k(self) -> int:
        return len(self.clusterSizes)

    @property
    def loss(self) -> float:
        """Of two fits to the same rows, the one with the lower is the better."""
        return 0.0

    @property
    def choice(self) -> dict[str, Any] | None:
        """If a value was "auto": the choice, the runners-up and the whole curve."""
        return self.chosen.describe()["choice"] if self.chosen else None

    @property
    def predictions(self) -> Any:
        if self._dataset is None:
            raise RuntimeError("This summary is without its fit's rows. Call transform on them.")
        return self._model.transform(self._dataset)

    @property
    def cluster(self) -> Any:
        return table_of(self.predictions).select(self.predictionCol)

    @property
    def featuresCol(self) -> str:
        return self._model.getFeaturesCol()

    @property
    def predictionCol(self) -> str:
        return self._model.getPredictionCol()


@dataclass(kw_only=True, eq=False)
class IterativeSummary(Summary):
    numIter: int = fact("iterations")  # Over all rows.
    converged: bool = fact("converged")
    objectiveHistory: list[float] = fact("history")  # At the start, then after each iteration.
