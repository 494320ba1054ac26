"""A start that the user gives in the input's units, in those of the prepared features."""

from typing import Any

from clustering_spark import algorithms
from clustering_spark.app.options import Request
from clustering_spark.errors import InputError
from clustering_spark.prepare.estimator import PreprocessorModel


def has_start(request: Request) -> bool:
    start = algorithms.known()[request.command.name].warm_start
    return bool(start and getattr(request.params, start.points))


def given_start(request: Request, prepare: PreprocessorModel, is_vector: bool) -> dict[str, Any]:
    """Estimator parameters; none if no start is given."""
    algorithm = algorithms.known()[request.command.name]
    if not (algorithm.warm_start and has_start(request)):
        return {}
    name = algorithm.warm_start.points
    width = len(getattr(request.params, name)[0])
    expected = len(prepare.featureNames())
    if is_vector:
        # Unless it was scaled, only the estimator learns a vector's length.
        expected = width if prepare.getScale() == "none" else len(prepare.divisors)
    if width != expected:
        raise InputError(f"Each of {name} has {width} values, but there are {expected} features.")
    return algorithm.estimator_class._start_in_features(request.params, prepare)
