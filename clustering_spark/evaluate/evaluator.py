"""The clustering evaluator."""

from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.ml.evaluation import Evaluator

from clustering_spark.core.names import require_name
from clustering_spark.core.survey import SurveyPlan
from clustering_spark.engine.backends import table_of
from clustering_spark.engine.memory.columns import as_numbers, columns_of
from clustering_spark.errors import InputError
from clustering_spark.evaluate.params import EvaluatorOptions
from clustering_spark.evaluate.passes import Score, adjusted_rand, compares_rows, score_rows
from clustering_spark.stages.persistence import Stored
from clustering_spark.stages.stage import keywords


class ClusteringEvaluator(Stored[EvaluatorOptions], Evaluator, options=EvaluatorOptions):
    """Scores a column of cluster ids. It stands in for MLlib's evaluator of the same name.

    It takes a Spark or pandas DataFrame, or a 2-D array whose last column holds the cluster ids
    and whose others hold the features, or the class. Noise (-1) is left out of every score but
    the adjusted Rand index.

    {parameters}

    References
    ----------
    P. Rousseeuw, "Silhouettes: a graphical aid to the interpretation and validation of cluster
    analysis", 1987.

    Examples
    --------
    >>> import pandas as pd
    >>> from clustering_spark import ClusteringEvaluator
    >>> rows = pd.DataFrame({"x": [0, 2, 10, 12], "prediction": [0, 0, 1, 1]})
    >>> round(ClusteringEvaluator(featuresCols=["x"]).evaluate(rows), 2)
    0.8
    """

    __init__ = keywords(EvaluatorOptions)

    def isLargerBetter(self) -> bool:
        return self.getMetricName() != "daviesBouldin"

    def score(self, dataset: Any) -> Score:
        """Like `evaluate`, with the error, each cluster's score and the rows left out."""
        options = self.options
        table = table_of(_named(dataset, options) if isinstance(dataset, np.ndarray) else dataset)
        if "." not in options.predictionCol:
            try:
                require_name(options.predictionCol, table.names)
            except InputError as error:
                raise InputError(
                    f"{error} Set predictionCol to the column of cluster ids."
                ) from None
        spec = replace(options.features(strict=False), tag=options.predictionCol)
        if options.metricName == "adjustedRand":
            pairs = table.count_pairs(options.predictionCol, options.labelCol, spec.weight)
            return adjusted_rand(pairs)
        plan = SurveyPlan(options.seed, options.maxExactRows if compares_rows(options) else None)
        with table.rows(spec, plan) as rows:
            return score_rows(rows, options)

    def _evaluate(self, dataset: Any) -> float:
        return self.score(dataset).value


def _named(x: Any, options: EvaluatorOptions) -> dict[str, Any]:
    is_rand = options.metricName == "adjustedRand"
    is_shaped = x.ndim == 2 and (x.shape[1] == 2 if is_rand else x.shape[1] >= 2)
    if not is_shaped or (as_numbers(x[:, -1], options.predictionCol) % 1 > 0).any():
        others = "a column of classes" if is_rand else "the features"
        raise InputError(
            f"An array to score must have {others}, then a last column of whole cluster ids."
        )
    if is_rand:
        return {options.labelCol: x[:, 0], options.predictionCol: x[:, 1]}
    return {**columns_of(x[:, :-1], options.features().names), options.predictionCol: x[:, -1]}
