"""Options that say where a job's rows are and which columns are its features."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from clustering_spark.errors import InputError
from clustering_spark.stages.declare import Options, option

# Given once per value and never split at commas, which their values may hold.
REPEATED = ("readOption", "na")
# Marks the read options that came with a model. They yield to the user's, and never reach Spark.
_SAVED = "saved."
_SYNONYMS = {"delimiter": "sep", "charset": "encoding"}
_KEPT = ("encoding", "decimal", "header", "quote", "escape", "comment")

T = TypeVar("T", bound="ReadOptions")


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
    sheet: str | None = option(None, "The sheet of a workbook. By default the first.")
    columns: list[str] | None = option(
        None,
        'The features. By default a vector column "features", or a lone one of 32 or more '
        "values; else the numbers, booleans, amounts and categories, less identifiers, codes, "
        "labels, the weight and columns that are over half missing.",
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
        return {key.strip(): value for key, _, value in pairs if not key.startswith(_SAVED)}

    def known_options(self) -> dict[str, str]:
        """The same with keys in lower case, as Spark compares its own."""
        return {key.lower(): value for key, value in self.source_options().items()}

    def text_options(self) -> dict[str, str]:
        """All that is stated of how text is written, checked, under one name each."""
        pairs = (text.partition("=") for text in self.readOption or [])
        stated = {key[len(_SAVED) :]: value for key, _, value in pairs if key.startswith(_SAVED)}
        flags = {"encoding": self.encoding.strip(), "decimal": self.decimal}
        stated |= {key: value for key, value in flags.items() if value not in ("utf-8", "auto")}
        known = {_SYNONYMS.get(key, key): value for key, value in self.known_options().items()}
        stated |= {key: value for key, value in known.items() if key != "decimal"}
        if separator := stated.pop("sep", ""):
            stated["sep"] = separator.replace("\\t", "\t")
        if "quote" in stated:
            stated["quote"] = stated["quote"].replace("\\u0000", "")
        if "header" in stated:
            stated["header"] = stated["header"].strip().lower()
        return stated

    def check_dialect(self) -> None:
        stated = self.text_options()
        quote = stated.get("quote", '"')
        if stated.get("header", "true") not in ("true", "false"):
            raise InputError("--read-option header must be true or false.")
        if len(quote.encode()) > 1 or stated.get("escape", quote) not in ("\\", quote):
            raise InputError(
                "--read-option quote must be one ASCII character, and escape either it or \\."
            )
        if set(stated.get("sep", "")) & {quote, "\r", "\n"}:
            raise InputError("--read-option sep cannot hold the quote or a line end.")

    def settled(self, found_mark: str | None = None) -> dict[str, str]:
        """What a model keeps of how its text was read, for `with_saved`.

        What was stated binds. The separator and the decimal mark that was found are only the
        usual ones: a file that plainly has others is read as it is written.
        """
        stated = self.text_options()
        usual = {"usualsep": stated.get("sep"), "usualdecimal": found_mark}
        kept = {key: stated[key] for key in (*_KEPT, *usual) if key in stated}
        return kept | {key: value for key, value in usual.items() if value}

    def with_saved(self: T, saved: Mapping[str, str], given: Collection[str] = ()) -> T:
        """These options over a model's `settled` ones. `given` names those that the user set."""
        pairs = [f"{_SAVED}{key}={value}" for key, value in saved.items() if key not in given]
        return replace(self, readOption=[*pairs, *(self.readOption or [])]) if pairs else self

    @property
    def source(self) -> str:
        """What to call the input. It may hold a password."""
        return self.input or self.table or f"the {self.format} source"

    @property
    def text_encoding(self) -> str:
        encoding = self.text_options().get("encoding", "utf-8")
        try:
            "".encode(encoding)
        except LookupError:
            raise InputError(
                f'--encoding "{encoding}" is not an encoding. Try utf-8, cp1252 or utf-16.'
            ) from None
        return encoding

    @property
    def markers(self) -> tuple[str, ...]:
        """The --na values, and those given under Spark's names for them."""
        known = self.known_options()
        return (
            *(self.na or ()),
            *(known[key] for key in ("nullvalue", "nanvalue") if key in known),
        )
