"""What the jobs take besides their reading options and their estimator's parameters."""

from dataclasses import dataclass
from typing import Literal

from clustering_spark.errors import InputError
from clustering_spark.io.params import ReadOptions
from clustering_spark.prepare.params import Scale
from clustering_spark.stages.declare import option

Missing = Literal["skip", "mean", "median", "zero", "error"]


@dataclass(frozen=True, kw_only=True)
class JobOptions(ReadOptions):
    """What every job that writes a run's folder takes."""

    output: str = option("", "The run's folder: a path or URI.")
    outputFormat: Literal["parquet", "csv"] = option("parquet", "The format of assignments/.")
    overwrite: bool = option(False, "Replace an earlier run, once the new one is complete.")
    verbose: bool = option(False, "Show Spark's own log, as it is.")

    def validate(self) -> None:
        super().validate()
        self.source_options()
        if not self.output.strip():
            raise InputError("There is no output. Give --output FOLDER.")


@dataclass(frozen=True, kw_only=True)
class ReportOptions(JobOptions):
    """What every job that writes a report takes."""

    reportRows: bool = option(
        True,
        "Show typical rows and a dot for each sampled row in report.html, by their features "
        "alone. Turned off, it shows nothing of fewer than 5 rows.",
    )


@dataclass(frozen=True, kw_only=True)
class FitOptions(ReportOptions):
    """What every job that fits a model takes."""

    scale: Scale | None = option(
        None,
        "How to put the columns on one scale. By default standard, but none for a vector column, "
        "a metric other than euclidean, a given eps or distance threshold, and mixtures other "
        "than spherical.",
    )
    missing: Missing | None = option(
        None,
        "What to do about a missing value. By default the row is skipped: left out of the fit and "
        "written with a null cluster, unless that loses over half of the rows.",
    )
    log: list[str] | None = option(None, "Skewed features to replace by sign(x)·log(1 + |x|).")
    oneHot: list[str] | None = option(
        None, "Text or code columns to use as features, with one that is 0 or 1 for each value."
    )


@dataclass(frozen=True, kw_only=True)
class RefitOptions(FitOptions):
    """What the jobs that can start from an earlier run take."""

    initFrom: str | None = option(
        None, "An earlier run. Start from its columns, preprocessing and model, and keep its ids."
    )
    resume: bool = option(
        False, "Go on from the last saved iteration of a fit that died in this output, if any did."
    )


@dataclass(frozen=True, kw_only=True)
class PredictOptions(JobOptions):
    model: str = option("", "The folder of the run that fitted the model, or its model/.")
    items: str | None = option(None, "For segments: an item table with new or changed items.")
    topN: int | None = option(
        None,
        "For segments: how many items to recommend, if not as in the fit.",
        at_least=1,
        at_most=1000,
    )

    def validate(self) -> None:
        super().validate()
        if not self.model.strip():
            raise InputError("There is no model. Give --model RUN, the folder of an earlier run.")
        if self.columns or self.exclude:
            raise InputError("The model names its features. Leave out --columns and --exclude.")
