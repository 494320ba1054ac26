"""The parameters of preprocessing."""

from dataclasses import dataclass
from typing import Literal

from clustering_spark.errors import InputError
from clustering_spark.stages.declare import Options, option

Scale = Literal["none", "standard", "robust"]


@dataclass(frozen=True, kw_only=True)
class PreprocessOptions(Options):
    inputCols: list[str] | None = option(
        None, "Numeric columns, or one column of ML vectors or arrays."
    )
    oneHotCols: list[str] | None = option(
        None, "Text or code columns. Each value becomes a feature that is 0 or 1."
    )
    logCols: list[str] | None = option(
        None, "Those of inputCols to replace by sign(x)·log(1 + |x|) before scaling."
    )
    outputCol: str = option("features", "The column of prepared features.")
    weightCol: str | None = option(None, "The column of row weights. A weight counts as repeats.")
    scale: Scale = option(
        "standard", "Divide by nothing, the standard deviation or the interquartile range."
    )
    fill: Literal["none", "mean", "median", "zero"] = option(
        "none", "What replaces a missing number. With none, the next stage's handleInvalid decides."
    )
    missingNumbers: list[float] | None = option(
        None, "Numbers that mean missing, besides null, NaN and infinity."
    )
    missingTexts: list[str] | None = option(
        None, "Values of oneHotCols that mean missing, besides null and blank."
    )

    def validate(self) -> None:
        if not (self.inputCols or self.oneHotCols):
            raise InputError("There are no columns to prepare. Set inputCols or oneHotCols.")
        for name in self.logCols or []:
            if name not in (self.inputCols or []):
                raise InputError(f'logCols names "{name}", which is not one of inputCols.')
