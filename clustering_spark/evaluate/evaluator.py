"""The clustering evaluator."""

from dataclasses import replace

from pyspark.ml.evaluation import Evaluator
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from clustering_spark.engine.spark.blocks import Blocks
from clustering_spark.engine.spark.columns import features_column, find_column, numeric_column
from clustering_spark.errors import InputError
from clustering_spark.evaluate.params import EvaluatorOptions
from clustering_spark.evaluate.passes import Score, adjusted_rand, compares_rows, score_rows
from clustering_spark.stages.stage import keywords
from clustering_spark.stages.storage import Stored

_FEATURES = "features followed by the cluster id"


class ClusteringEvaluator(Stored[EvaluatorOptions], Evaluator, options=EvaluatorOptions):
    """Scores a column of cluster ids. It stands in for MLlib's evaluator of the same name."""

    __init__ = keywords(EvaluatorOptions)

    def isLargerBetter(self) -> bool:
        return self.getMetricName() != "daviesBouldin"

    def score(self, dataset: DataFrame) -> Score:
        """Like `evaluate`, with the error, each cluster's score and the rows left out."""
        options = self.options
        try:
            cluster = numeric_column(dataset, options.predictionCol)
        except InputError as error:
            raise InputError(f"{error} Set predictionCol to the column of cluster ids.") from None
        if options.metricName == "adjustedRand":
            label, kind = find_column(dataset, options.labelCol)
            if isinstance(kind, T.FloatType | T.DoubleType):
                label = _nan_as_null(label)
            weight = numeric_column(dataset, options.weightCol) if options.weightCol else F.lit(1.0)
            return adjusted_rand(dataset, _nan_as_null(cluster), label, weight)
        # As a feature, the cluster stays with its row through caching and sampling.
        named = replace(options, featuresCol=_FEATURES, featuresCols=None)
        rows = dataset.withColumn(_FEATURES, _extended(dataset, options, cluster))
        # A look at the first labels would start the UDF that makes them, only to kill its worker.
        like = dataset.select(_extended(dataset, options, F.lit(0.0)).alias(_FEATURES))
        most = options.maxExactRows if compares_rows(options) else None
        with Blocks.of(rows, named, strict=False, collect_rows=most, like=like) as blocks:
            return score_rows(blocks, options)

    def _evaluate(self, dataset: DataFrame) -> float:
        return self.score(dataset).value


def _nan_as_null(values: Column) -> Column:
    return F.when(~F.isnan(values), values)


def _extended(dataset: DataFrame, options: EvaluatorOptions, last: Column) -> Column:
    """The features, an array or an unwrapped vector, with one more at the end."""
    x = features_column(dataset, options)
    if isinstance(dataset.select(x).schema[0].dataType, T.ArrayType):
        return F.concat(x.cast("array<double>"), F.array(last))
    fields = (
        x["type"].alias("type"),
        (x["size"] + 1).alias("size"),
        F.when(x["type"] == 0, F.concat(x["indices"], F.array(x["size"]))).alias("indices"),
        F.concat(x["values"], F.array(last)).alias("values"),
    )
    return F.when(x.isNotNull(), F.struct(*fields))
