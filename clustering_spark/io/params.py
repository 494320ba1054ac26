"""Options that say where a job's rows are and which columns are its features."""

from dataclasses import dataclass
from typing import Literal

from clustering_spark.errors import InputError
from clustering_spark.stages.declare import Options, option

# Given once per value and never split at commas, which their values may hold.
REPEATED = ("readOption", "na")


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Options):
    """What every job needs to read its input."""

    input: str | None = option(None, "A file, folder, glob or URI.")
    table: str | None = option(None, "A catalog table, in place of --input.")
    where: str | None = option(None, "A SQL condition. Only rows that meet it are read.")
    format: str | None = option(
        None, "A Spark data source, such as csv, json or jdbc. By default it follows the files."
    )
    readOption: list[str] | None = option(
        None, "An option of the data source, as KEY=VALUE. May be repeated."
    )
    encoding: str = option("utf-8", "The encoding of text files, such as cp1252 or utf-16.")
    decimal: Literal["auto", "point", "comma"] = option(
        "auto", "The decimal mark in text files. It settles what 1,234 means."
    )
    skipLines: int | None = option(
        None, "Lines above a text file's header. By default they are found.", at_least=0
    )
    na: list[str] | None = option(
        None, "One more value that means missing, such as -200. May be repeated."
    )
    columns: list[str] | None = option(
        None,
        'The features. By default a vector column "features", else the numeric columns less '
        "identifiers, labels, the weight and columns that are over half missing.",
    )
    exclude: list[str] | None = option(None, "Columns that are not features.")

    def validate(self) -> None:
        if self.input and self.table:
            raise InputError("Both --input and --table are given. Give one of them.")
        if not (self.input or self.table or self.format):
            raise InputError("There is no input. Give --input PATH or --table NAME.")

    def source_options(self) -> dict[str, str]:
        """The --read-option pairs."""
        pairs = [text.partition("=") for text in self.readOption or []]
        if not all(key.strip() and equals for key, equals, _ in pairs):
            # Not quoted back: it may be a password.
            raise InputError("Each --read-option must be KEY=VALUE, such as header=false.")
        return {key.strip(): value for key, _, value in pairs}

    def known_options(self) -> dict[str, str]:
        """The same with keys in lower case, as Spark compares its own."""
        return {key.lower(): value for key, value in self.source_options().items()}

    @property
    def source(self) -> str:
        """What to call the input. It may hold a password."""
        return self.input or self.table or f"the {self.format} source"

    @property
    def text_encoding(self) -> str:
        known = self.known_options()
        return known.get("encoding", known.get("charset", self.encoding))

    @property
    def markers(self) -> tuple[str, ...]:
        """The --na values, and those given under Spark's names for them."""
        known = self.known_options()
        return (
            *(self.na or ()),
            *(known[key] for key in ("nullvalue", "nanvalue") if key in known),
        )
