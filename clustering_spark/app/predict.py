"""The predict job: label new rows with a run's model, and set them beside the fitted ones."""

from typing import Any

from clustering_spark.app import segment
from clustering_spark.app.job import Job, open_job
from clustering_spark.app.label import (
    check_missing,
    count_facts,
    label_and_write,
    replay,
    show_clusters,
    source_columns,
)
from clustering_spark.app.options import Request
from clustering_spark.app.saved import SavedModel, algorithm_of, find_model
from clustering_spark.app.session import Session
from clustering_spark.app.terminal import Terminal
from clustering_spark.errors import InputError
from clustering_spark.explain import drift
from clustering_spark.explain.subject import Subject


def run(request: Request, session: Session, terminal: Terminal) -> None:
    with open_job(request, session, terminal) as job:
        folder = find_model(job.spark, request.options.model, "--model")
        job.claim_output(folder)
        if algorithm_of(folder) == "segment":
            segment.predict(job, folder)
            return
        if request.given & {"items", "topN"}:
            raise InputError("--items and --top-n are for a model of segments. Leave them out.")
        saved = SavedModel.load(folder)
        if hasattr(saved.model, "unpersist"):
            job.cleanup.callback(saved.model.unpersist)
        model, k, fitted = _cut(job, saved)

        data, prepare = replay(job, saved.prepare)
        if saved.missing == "error":
            check_missing(data, prepare.options, "error")
        names = source_columns(saved.prepare.options)
        labelled = label_and_write(job, data, prepare, model, k, names)
        counts = labelled.tally
        subject = Subject(labelled.rows, model, prepare.featureNames(), labelled.prepare)
        shifts, warnings = drift.compare(fitted, counts.profile(), model.numFeatures)
        job.warn(*warnings)
        job.publish(
            {
                "algorithm": saved.algorithm,
                "columns": subject.feature_names(),
                "k": k,
                **count_facts(counts),
                "noise": counts.noise,
                "drift": shifts,
            }
        )
        clustered = saved.profile["rows_clustered"] / saved.profile["rows"]
        shares = [f"{share * clustered:.1%}" for share in fitted.get("shares", [])]
        show_clusters(job, counts, k, "in the fit" if shares else "", shares)


def _cut(job: Job, saved: SavedModel) -> tuple[Any, int, dict[str, Any]]:
    """The model to label with, its number of clusters, and what is known of its fitted rows."""
    options = job.request.options
    cut = {name: getattr(options, name) for name in job.request.given & {"k", "distanceThreshold"}}
    if not cut:
        return saved.model, saved.k, saved.profile
    if not hasattr(saved.model, "cut"):
        raise InputError(
            f"Only an agglomerative model can be cut again, and this one is {saved.algorithm}. "
            "Leave out --k and --distance-threshold, or fit again."
        )
    model = saved.model.cut(**cut)
    job.warn(*model.summary.warnings)
    # The fit's shares and distances were those of other clusters.
    kept = {key: saved.profile[key] for key in ("rows", "missing_rates", "column_stats")}
    return model, model.summary.k, kept
