"""k-means, Gaussian mixtures, DBSCAN and agglomerative clustering for Apache Spark."""

from importlib import import_module
from typing import Any

from clustering_spark.errors import InputError

__version__ = "0.1.0"

# Resolved on first use: pyspark.ml loads pandas, SciPy and PyArrow, which `--help` and the
# workers must not pay for.
_MODULE_OF = {
    "AgglomerativeClustering": "algorithms.agglomerative.estimator",
    "AgglomerativeClusteringModel": "algorithms.agglomerative.estimator",
    "ClusteringEvaluator": "evaluate.evaluator",
    "DBSCAN": "algorithms.dbscan.estimator",
    "DBSCANModel": "algorithms.dbscan.estimator",
    "GaussianMixture": "algorithms.mixture.estimator",
    "GaussianMixtureModel": "algorithms.mixture.estimator",
    "KMeans": "algorithms.kmeans.estimator",
    "KMeansModel": "algorithms.kmeans.estimator",
    "Preprocessor": "prepare.estimator",
    "PreprocessorModel": "prepare.estimator",
    "Segmenter": "segments.estimator",
    "SegmenterModel": "segments.model",
}
__all__ = ["InputError", *_MODULE_OF]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
