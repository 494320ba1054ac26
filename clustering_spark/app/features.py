"""From a job's options and its input's columns to what the Preprocessor is to do."""

from typing import Any

from clustering_spark.app.job import Job
from clustering_spark.app.label import free_name
from clustering_spark.app.options import Request
from clustering_spark.errors import InputError, listed
from clustering_spark.io.reading import Input
from clustering_spark.prepare.columns import choose_features, find_column
from clustering_spark.prepare.params import PreprocessOptions, Scale
from clustering_spark.stages.metrics import check_names

_SHOWN_FEATURES = 30
_SCALED = {
    "standard": "Standardised the numeric features",
    "robust": "Scaled the numeric features by their interquartile range",
}


def plan_features(
    job: Job, data: Input, weight: str | None
) -> tuple[PreprocessOptions, dict[str, str]]:
    """The plan, and the reason for each column that is left out. Tells the user both."""
    options = job.request.options
    encoded, logged = (
        find_columns(names, data, flag)
        for names, flag in ((options.oneHot, "--one-hot"), (options.log, "--log"))
    )
    features = choose_features(data, options, weight=weight, encoded=encoded)
    for name in logged:
        if name not in features.columns:
            raise InputError(f'--log names "{name}", which is not a numeric feature. Remove it.')
    _check_positions(job.request, [] if features.is_vector else features.columns)
    scale: Scale = options.scale or (
        "none" if features.is_vector or job.request.params.keeps_units else "standard"
    )

    job.note(*(f'Left out "{name}": {reason}.' for name, reason in features.left_out.items()))
    job.warn(*features.notes)
    job.note(f"Features: {listed(features.columns + encoded, _SHOWN_FEATURES)}.")
    if scale != "none":
        job.note(
            f"{_SCALED[scale]}, so that none outweighs the others by its unit. Distances are in "
            "those units, centres in the input's. To keep the units, give --scale none."
        )
    planned = PreprocessOptions(
        inputCols=features.columns,
        oneHotCols=encoded,
        logCols=logged,
        outputCol=free_name(data.df, "features"),
        weightCol=weight,
        scale=scale,
        fill=fill_of(options.missing),
        missingNumbers=data.markers,
        missingTexts=list(options.markers),
    )
    return planned, features.left_out


def find_columns(names: list[str] | None, data: Input, flag: str) -> list[str]:
    return list(dict.fromkeys(find_column(name, data, flag) for name in names or []))


def fill_of(missing: str | None) -> Any:
    return "none" if missing in (None, "skip", "error") else missing


def _check_positions(request: Request, columns: list[str]) -> None:
    """Go by the columns' names, which the estimator never sees: swapped values look fine."""
    options, params = request.options, request.params
    metric = params.distance if "metric" in request.given else None
    if metric == "haversine" and (options.scale not in (None, "none") or options.log):
        raise InputError("Haversine takes plain degrees. Leave out --scale and --log.")
    if columns and (metric or params.measures_lengths):
        check_names(metric, columns + (options.oneHot or []))
