"""A run's model/: a saved PipelineModel, and job.json with what the jobs need besides."""

import json
from typing import Any

from clustering_spark.engine.files import Location
from clustering_spark.errors import InputError
from clustering_spark.io.folder import FORMAT_VERSION, SUMMARY, finish_swap, to_json
from clustering_spark.stages.storage import check_version, unless_damaged, write_pipeline

_JOB = "job.json"
_PROFILE_KEYS = {"rows", "rows_clustered", "shares", "noise_share", "missing_rates", "column_stats"}


def find_model(run: Location, called: str) -> Location:
    """The model/ of a run's folder, or the folder itself if it holds a saved model or pipeline."""
    if not run.exists():
        raise InputError(f"{called} does not exist. Give the folder of an earlier run.")
    if run.is_folder() and any((run / name).exists() for name in ("metadata", "stages", _JOB)):
        return run
    finish_swap(run)
    if not (run.is_folder() and (run / "model").exists()):
        raise InputError(f"{called} holds no model. Give the folder of a run that fitted one.")
    if not (run / SUMMARY).exists():
        raise InputError(f"{called} has no {SUMMARY}, so that run is not complete. Repeat it.")
    return run / "model"


def write_model(
    stages: list[Any], facts: dict[str, Any], spark_version: str, folder: Location
) -> None:
    """`facts` hold at least the algorithm and the profile."""
    places = write_pipeline([stage.uid for stage in stages], spark_version, folder)
    for stage, place in zip(stages, places, strict=True):
        stage.write_to(place)
    (folder / _JOB).write_bytes(to_json({"format_version": FORMAT_VERSION, **facts}))


def read_facts(folder: Location) -> dict[str, Any]:
    """What a job saved beside its model. Nothing, if a program of the user's saved the model."""
    is_of_a_run = folder.name == "model" and (folder.parent / SUMMARY).exists()
    if not is_of_a_run and not (folder / _JOB).exists():
        return {}
    with unless_damaged(what := f"The model in {folder}"):
        facts = json.loads((folder / _JOB).read_bytes())
        check_version(what, facts.pop("format_version"), FORMAT_VERSION)
        if not (facts["algorithm"] and facts["profile"].keys() >= _PROFILE_KEYS):
            raise KeyError("profile")
        if "reading" not in facts and is_of_a_run:
            # Release 0.1 kept a given decimal mark in the summary alone.
            decimal = json.loads((folder.parent / SUMMARY).read_bytes())["params"]["decimal"]
            facts["reading"] = {} if decimal == "auto" else {"decimal": decimal}
        return facts
