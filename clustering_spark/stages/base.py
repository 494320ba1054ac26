"""What the clustering estimators, their models and their summaries share."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from pyspark import Broadcast, SparkContext
from pyspark.ml import Estimator, Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import SparseVector
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from scipy import sparse

from clustering_spark.core.decode import Layout, check_values
from clustering_spark.core.metrics import embed
from clustering_spark.engine.progress import log, report
from clustering_spark.engine.spark.blocks import Blocks
from clustering_spark.engine.spark.columns import (
    column,
    feature_names,
    features_column,
    require_classic,
)
from clustering_spark.engine.spark.labelling import Labeller, as_rows, label_column
from clustering_spark.errors import InputError
from clustering_spark.stages.metrics import check_names, check_width
from clustering_spark.stages.params import ClusterOptions
from clustering_spark.stages.storage import Stored

Declared = TypeVar("Declared", bound=ClusterOptions)
Fitted = TypeVar("Fitted", bound="ClusterModel[Any, Any]")
Described = TypeVar("Described", bound="Summary")

_LABELS = "__clustering_spark_labels"


class Output(NamedTuple):
    """A column that `transform` adds. An array becomes an ML vector."""

    key: str  # In the labeller's result.
    name: str | None  # In the DataFrame. Without one the column is left out.
    kind: T.DataType


class Summary:
    """How a fit went. `facts` are JSON-ready, and hold at least `sizes` and `warnings`."""

    _model: "ClusterModel[Any, Any]"
    _dataset: DataFrame

    def __init__(self, **facts: Any) -> None:
        self._facts = {name: value for name, value in facts.items() if value is not None}

    def describe(self) -> dict[str, Any]:
        """Everything, under the names that summary.json uses."""
        return {"k": self.k, **self._facts}

    @property
    def k(self) -> int:
        return len(self.clusterSizes)

    @property
    def clusterSizes(self) -> list[int]:
        """The number of rows that each cluster had in the fit."""
        return self._facts["sizes"]

    @property
    def warnings(self) -> list[str]:
        return self._facts["warnings"]

    @property
    def choice(self) -> dict[str, Any] | None:
        """If a value was "auto": the choice, the runners-up and the whole curve."""
        return self._facts.get("choice")

    @property
    def predictions(self) -> DataFrame:
        return self._model.transform(self._dataset)

    @property
    def cluster(self) -> DataFrame:
        return self.predictions.select(column(self.predictionCol))

    @property
    def featuresCol(self) -> str:
        return self._model.options.featuresCol

    @property
    def predictionCol(self) -> str:
        return self._model.options.predictionCol


class IterativeSummary(Summary):
    @property
    def numIter(self) -> int:
        """Iterations over all rows."""
        return self._facts["iterations"]

    @property
    def converged(self) -> bool:
        return self._facts["converged"]

    @property
    def objectiveHistory(self) -> list[float]:
        """The objective over all rows at the start, then after each iteration."""
        return self._facts["history"]


class _Clustering(Stored[Declared]):
    def _metric(self) -> str:
        return self.options.distance


class ClusterEstimator(_Clustering[Declared], Estimator[Fitted], Generic[Declared, Fitted]):
    @abstractmethod
    def _fit_blocks(self, blocks: Blocks, options: Declared) -> Fitted:
        """Fit, and return the model by way of its `_with_summary`."""

    def _collect_rows(self) -> int | None:
        """Up to how many distinct rows the survey should bring them all to the driver."""
        return None

    def _check_dim(self, dim: int) -> None:
        """Refuse a number of features before the rows are read."""
        check_width(self._metric(), dim)

    def _fit(self, dataset: DataFrame) -> Fitted:
        require_classic(dataset)
        options = self.options
        options.validate()
        if options.featuresCols:
            check_names(getattr(options, "metric", options.distance), options.featuresCols)
        report("Reading the rows")
        with Blocks.of(
            dataset,
            options,
            metric=self._metric(),
            strict=options.handleInvalid == "error",
            collect_rows=self._collect_rows(),
            check_dim=self._check_dim,
        ) as blocks:
            model = self._fit_blocks(blocks, options)._adopt(self)
        model.summary._dataset = dataset
        for warning in model.summary.warnings:
            log.warning(warning)
        return model


class IterativeEstimator(ClusterEstimator[Declared, Fitted]):
    def _collect_rows(self) -> int | None:
        return self.getSampleRows()

    def _check_given_k(self, name: str) -> None:
        given = self.getOrDefault(name)
        if given and self.isSet("k") and self.getK() != len(given):
            raise InputError(f"k is {self.getK()}, but {name} has {len(given)}. Leave k out.")


class ClusterModel(_Clustering[Declared], Model, Generic[Declared, Described]):
    _summary: Described | None = None
    # The labeller as last broadcast, with the context and options that it was made for.
    _shared: tuple[SparkContext, Declared, "Broadcast[Labeller]"] | None = None

    @property
    @abstractmethod
    def numFeatures(self) -> int: ...

    @abstractmethod
    def _labeller(self) -> Labeller:
        """From embedded rows, possibly none, to the arrays that `_outputs` names."""

    @property
    def hasSummary(self) -> bool:
        """A model that was just fitted has a summary; a loaded one has not."""
        return self._summary is not None

    @property
    def summary(self) -> Described:
        if self._summary is None:
            raise RuntimeError(f"No training summary available for this {type(self).__name__}")
        return self._summary

    def predict(self, value: Any) -> int:
        """The cluster of one row: an ML vector, or a sequence of numbers."""
        return int(self._label_one(value)["prediction"][0])

    def __repr__(self) -> str:
        return f"{type(self).__name__}: uid={self.uid}, numFeatures={self.numFeatures}"

    def _outputs(self) -> Sequence[Output]:
        return [Output("prediction", self.options.predictionCol, T.IntegerType())]

    def _check_output_names(self, dataset: DataFrame) -> None:
        taken = [name.casefold() for name in dataset.columns]
        for name in (output.name for output in self._outputs() if output.name):
            if name.casefold() in taken:
                raise InputError(
                    f'The output column "{name}" already exists. Drop it, or give another name.'
                )
            taken.append(name.casefold())

    def _with_summary(self: Fitted, summary: Summary) -> Fitted:
        self._summary = summary
        summary._model = self
        return self

    def _label_one(self, value: Any) -> Mapping[str, Any]:
        if isinstance(value, SparseVector):
            stored = (value.values, value.indices, [0, len(value.values)])
            x = sparse.csr_array(stored, shape=(1, value.size))
        else:
            x = np.array(value.toArray() if hasattr(value, "toArray") else value, float)[None]
        if x.shape != (1, self.numFeatures):
            raise InputError(f"The model has {self.numFeatures} features, not {x.shape[-1]}.")
        layout = Layout(("features",), self.numFeatures, self._metric())
        return self._labeller()(embed(check_values(x, layout).x, layout.metric))

    def _layout(self) -> Layout:
        options = self.options
        strict = options.handleInvalid == "error"
        return Layout(feature_names(options), self.numFeatures, self._metric(), strict)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        require_classic(dataset)
        self._check_output_names(dataset)
        outputs = [output for output in self._outputs() if output.name]
        labelled = self._with_labels(dataset, outputs, _LABELS)
        labels = labelled[_LABELS]
        if self.options.handleInvalid == "skip":
            labelled = labelled.where(labels["prediction"].isNotNull())
        added = {str(o.name): _as_column(labels[o.key], o.kind) for o in outputs}
        return labelled.withColumns(added).drop(_LABELS)

    def _with_labels(self, dataset: DataFrame, outputs: list[Output], name: str) -> DataFrame:
        """The rows with one more column: a struct of the outputs, by their keys."""
        features, skip = features_column(dataset, self.options), self.getHandleInvalid() == "skip"
        wanted = {"prediction": T.IntegerType(), **{o.key: o.kind for o in outputs}}
        schema = T.StructType([T.StructField(key, kind) for key, kind in wanted.items()])
        shared = self._broadcast(dataset.sparkSession.sparkContext)
        labels = label_column(dataset, features, shared, self._layout(), schema, filtered=skip)
        return as_rows(dataset).withColumn(name, labels)

    def _broadcast(self, context: SparkContext) -> "Broadcast[Labeller]":
        """One broadcast serves every transform, since a lazy result can never release it."""
        if self._shared is None or self._shared[:2] != (context, self.options):
            self._shared = (context, self.options, context.broadcast(self._labeller()))
        return self._shared[2]


def _as_column(values: Column, kind: T.DataType) -> Column:
    if isinstance(kind, T.ArrayType):
        return F.when(values.isNotNull(), array_to_vector(values))
    return values
