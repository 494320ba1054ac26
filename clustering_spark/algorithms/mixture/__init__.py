"""Gaussian mixtures."""

from clustering_spark.algorithms.mixture.params import MixtureOptions
from clustering_spark.stages.algorithm import Algorithm, WarmStart

ALGORITHM = Algorithm(
    command="gmm",
    title="Gaussian mixture",
    help="Fit a Gaussian mixture: elliptical clusters, with probabilities.",
    params=MixtureOptions,
    fit=f"{__name__}.fit:fit_mixture",
    fitted=f"{__name__}.fitted:FittedMixture",
    estimator=f"{__name__}.estimator:GaussianMixture",
    diagnostics=f"{__name__}.report:MixtureDiagnostics",
    job_defaults={"k": "auto"},
    warm_start=WarmStart("initialMeans", ("regCovar",), ("covarianceType",)),
)
