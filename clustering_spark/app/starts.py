"""A start that the user gives in the input's units, in those of the prepared features."""

from typing import Any

from clustering_spark.errors import InputError
from clustering_spark.prepare.estimator import PreprocessorModel
from clustering_spark.stages.algorithm import Algorithm
from clustering_spark.stages.params import ClusterOptions


def given_start(
    algorithm: Algorithm, params: ClusterOptions, prepare: PreprocessorModel, is_vector: bool
) -> dict[str, Any]:
    """Estimator parameters; none if no start is given."""
    if not algorithm.warm_start or not getattr(params, name := algorithm.warm_start.points):
        return {}
    width = len(getattr(params, name)[0])
    expected = len(prepare.featureNames())
    if is_vector:
        # Unless it was scaled, only the estimator learns a vector's length.
        expected = width if prepare.getScale() == "none" else len(prepare.divisors)
    if width != expected:
        raise InputError(f"Each of {name} has {width} values, but there are {expected} features.")
    return algorithm.estimator_class._start_in_features(params, prepare)
