"""The model that a job saves, and the one that `predict` or --init-from opens."""

from dataclasses import dataclass
from typing import Any

import pyspark
from pyspark.sql import SparkSession

from clustering_spark import algorithms
from clustering_spark.app.commands import job_columns
from clustering_spark.app.job import Job, locate
from clustering_spark.engine.files import Location
from clustering_spark.errors import InputError
from clustering_spark.io import model_folder
from clustering_spark.prepare.estimator import PreprocessorModel
from clustering_spark.stages.storage import stages_in


@dataclass(frozen=True)
class SavedModel:
    prepare: PreprocessorModel
    model: Any
    # The --missing of the fit, if one was given.
    missing: str | None
    # The fitted rows, as `Tally.profile` describes them. None unless a job fitted them.
    profile: dict[str, Any] | None
    # The options that decided how the fit's values were read.
    reading: dict[str, str]

    @property
    def k(self) -> int:
        return self.model._fitted.k

    def save(self, folder: Location) -> None:
        facts = {"algorithm": self.model._algorithm.command, "k": self.k}
        facts |= {name: getattr(self, name) for name in ("missing", "profile", "reading")}
        model_folder.write_model([self.prepare, self.model], facts, pyspark.__version__, folder)

    @classmethod
    def load(cls, folder: Location) -> "SavedModel":
        """Only this package's classes and registered ones are made, whatever the files name."""
        facts = model_folder.read_facts(folder)
        if facts.get("algorithm") == "segment":
            raise InputError(f"{folder} holds segments. Start from a run of the same kind.")
        stages = stages_in(folder)
        names = [name for name, _ in stages]
        algorithm = algorithms.saved_as(names[-1]) if names else None
        if not algorithm or names[:-1] not in ([], [PreprocessorModel.saved_name()]):
            raise _other_stages(folder, names)
        model = algorithm.model_class.read_from(stages[-1][1])
        columns = list(model.options.features().names)
        if len(stages) == 1:
            prepare = PreprocessorModel.identity(columns)
        elif [(prepare := PreprocessorModel.read_from(stages[0][1])).getOutputCol()] != columns:
            raise _other_stages(folder, names)
        if not facts:
            model.setParams(featuresCols=None, handleInvalid="keep", **job_columns(algorithm))
        return cls(
            prepare, model, facts.get("missing"), facts.get("profile"), facts.get("reading", {})
        )


def find_model(spark: SparkSession, uri: str, flag: str) -> Location:
    return model_folder.find_model(locate(spark, uri, flag), f"{flag} {uri}")


def holds_segments(folder: Location) -> bool:
    return model_folder.read_facts(folder).get("algorithm") == "segment"


def claim_with_start(job: Job) -> Location | None:
    """Claim the output, and find the model of --init-from if there is one."""
    uri = getattr(job.request.options, "initFrom", None)
    folder = find_model(job.spark, uri, "--init-from") if uri else None
    job.claim_output(folder)
    return folder


def _other_stages(folder: Location, names: list[str]) -> InputError:
    return InputError(
        f"{folder} holds {', '.join(names) or 'no stage'}. A job takes one of this package's "
        "clustering models, alone or on the output of a Preprocessor. For any other pipeline, call "
        "PipelineModel.load and transform."
    )
