"""A run's model/: a saved PipelineModel, and job.json with what the jobs need besides."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyspark.sql import SparkSession

import clustering_spark
from clustering_spark.app.commands import COMMANDS
from clustering_spark.app.job import Job, locate
from clustering_spark.engine.files import Location
from clustering_spark.errors import InputError
from clustering_spark.io.folder import FORMAT_VERSION, SUMMARY, finish_swap, to_json
from clustering_spark.prepare.estimator import PreprocessorModel
from clustering_spark.stages.storage import check_version, unless_damaged

_JOB = "job.json"
_PROFILE_KEYS = {"rows", "rows_clustered", "shares", "noise_share", "missing_rates", "column_stats"}


@dataclass(frozen=True)
class SavedModel:
    algorithm: str
    prepare: PreprocessorModel
    model: Any
    k: int
    # The --missing of the fit, if one was given.
    missing: str | None
    # The fitted rows, as `Tally.profile` describes them.
    profile: dict[str, Any]

    def save(self, spark: SparkSession, folder: Location) -> None:
        facts = {name: getattr(self, name) for name in ("algorithm", "k", "missing", "profile")}
        save_model(spark, [self.prepare, self.model], facts, folder)

    @classmethod
    def load(cls, folder: Location) -> "SavedModel":
        """Only this package's classes are made, whatever the files name."""
        with opened_model(folder) as (facts, stages):
            if facts["algorithm"] == "segment":
                raise InputError(f"{folder} holds segments. Start from a run of the same kind.")
            kind = getattr(clustering_spark, f"{COMMANDS[facts['algorithm']].estimator}Model")
            first, second = stages
            return cls(prepare=PreprocessorModel.load(first), model=kind.load(second), **facts)


def save_model(
    spark: SparkSession, stages: list[Any], facts: dict[str, Any], folder: Location
) -> None:
    """`facts` hold at least the algorithm and the profile."""
    save_pipeline(spark, stages, folder)
    (folder / _JOB).write_bytes(to_json({"format_version": FORMAT_VERSION, **facts}))


@contextmanager
def opened_model(folder: Location) -> Iterator[tuple[dict[str, Any], list[str]]]:
    """The saved facts and the stages' folders. What the `with` block cannot read is damaged."""
    with unless_damaged(what := f"The model in {folder}"):
        facts = json.loads((folder / _JOB).read_bytes())
        check_version(what, facts.pop("format_version"), FORMAT_VERSION)
        if not facts["profile"].keys() >= _PROFILE_KEYS:
            raise KeyError("profile")
        yield facts, sorted(str(c) for c in (folder / "stages").children() if c.is_folder())


def algorithm_of(folder: Location) -> str:
    with opened_model(folder) as (facts, _):
        return facts["algorithm"]


def find_model(spark: SparkSession, uri: str, flag: str) -> Location:
    """The model/ of a run's folder, or `uri` itself if it is one."""
    run = locate(spark, uri, flag)
    if not run.exists():
        raise InputError(f"{flag} {uri} does not exist. Give the folder of an earlier run.")
    if run.is_folder() and ((run / "stages").exists() or (run / _JOB).exists()):
        return run
    finish_swap(run)
    if not (run.is_folder() and (run / "model").exists()):
        raise InputError(f"{flag} {uri} holds no model. Give the folder of a run that fitted one.")
    if not (run / SUMMARY).exists():
        raise InputError(f"{flag} {uri} has no {SUMMARY}, so that run is not complete. Repeat it.")
    return run / "model"


def claim_with_start(job: Job) -> Location | None:
    """Claim the output, and find the model of --init-from if there is one."""
    uri = getattr(job.request.options, "initFrom", None)
    folder = find_model(job.spark, uri, "--init-from") if uri else None
    job.claim_output(folder)
    return folder


def save_pipeline(spark: SparkSession, stages: list[Any], folder: Location) -> None:
    """What `PipelineModel.save` writes, without its Spark job for one line of JSON."""
    for index, stage in enumerate(stages):
        stage.write().session(spark).save(str(folder / f"stages/{index}_{stage.uid}"))
    metadata = {
        "class": "pyspark.ml.pipeline.PipelineModel",
        "timestamp": int(time.time() * 1000),
        "sparkVersion": spark.version,
        "uid": f"PipelineModel_{stages[-1].uid}",
        "paramMap": {"stageUids": [stage.uid for stage in stages], "language": "Python"},
        "defaultParamMap": {},
    }
    (folder / "metadata/part-00000").write_bytes(json.dumps(metadata).encode())
