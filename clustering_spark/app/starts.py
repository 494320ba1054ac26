"""A start that the user gives in the input's units, in those of the prepared features."""

from typing import Any

import numpy as np

from clustering_spark.app.options import Request
from clustering_spark.errors import InputError
from clustering_spark.prepare.estimator import PreprocessorModel

POINTS = ("initialCenters", "initialMeans")


def given_start(request: Request, prepare: PreprocessorModel, is_vector: bool) -> dict[str, Any]:
    """Estimator parameters; none if no start is given."""
    params = vars(request.params)
    name = next((name for name in POINTS if params.get(name)), None)
    if name is None:
        return {}
    width = len(params[name][0])
    expected = len(prepare.featureNames())
    if is_vector:
        # Unless it was scaled, only the estimator learns a vector's length.
        expected = width if prepare.getScale() == "none" else len(prepare.divisors)
    if width != expected:
        raise InputError(f"Each of {name} has {width} values, but there are {expected} features.")
    start = {name: prepare.toFeatures(params[name])}
    if params.get("initialCovariances") is not None:
        start["initialCovariances"] = _covariances(request.params, prepare, width)
    return start


def _covariances(params: Any, prepare: PreprocessorModel, width: int) -> Any:
    if prepare.getLogCols():
        raise InputError("initialCovariances has no counterpart after --log. Leave one out.")
    factors: Any = np.ones(width)
    factors[: width - prepare.indicators] /= prepare.divisors
    if params.covarianceType in ("full", "tied"):
        factors = np.outer(factors, factors)
    else:
        factors = factors**2 if params.covarianceType == "diag" else np.mean(factors**2)
    try:
        given = np.array(params.initialCovariances, float)
        if given.shape[given.ndim - factors.ndim :] == factors.shape:
            return given * factors
    except ValueError:
        pass
    raise InputError(
        f"initialCovariances does not have the shape of {params.covarianceType} covariances of "
        f"{width} features. See --help."
    )
