"""A job's features among its input's columns, and the columns that the user's names stand for."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from clustering_spark.core.names import find_name
from clustering_spark.errors import InputError, listed, suggest
from clustering_spark.io.params import ReadOptions
from clustering_spark.io.reading import Input
from clustering_spark.io.reading.failures import not_a_number
from clustering_spark.prepare.inventory import Reading, Texts, take_inventory
from clustering_spark.prepare.params import PreprocessOptions
from clustering_spark.prepare.recipe import Recipe
from clustering_spark.prepare.selection import Selection, Wishes, select
from clustering_spark.prepare.sql import SparkSource
from clustering_spark.prepare.steps import Mark


def find_column(name: str, data: Input, flag: str) -> str:
    """The input's name for a column given with `flag`."""
    if (found := find_name(name, data.columns)) is None:
        raise InputError(
            f'{flag} names "{name}", but {data.name} has no such column.'
            f"{suggest(name, data.columns)} Its columns are {listed(data.columns, 20)}."
        )
    return found


def find_columns(names: Iterable[str] | None, data: Input, flag: str) -> list[str]:
    return list(dict.fromkeys(find_column(name, data, flag) for name in names or [] if name))


def match_columns(data: Input, recipe: Recipe) -> dict[str, str]:
    """The input's name for each of a model's columns. Its numbers must still be numbers."""
    names = recipe.options.columns
    found = {name: match for name in names if (match := find_name(name, data.columns)) is not None}
    if lacking := [name for name in names if name not in found]:
        raise InputError(
            f"{data.name} lacks {listed(lacking, 50)}, which the model needs."
            f"{suggest(lacking[0], data.columns.keys() - found.values())} "
            f"Its columns are {listed(data.columns, 20)}."
        )
    marks = dict(zip((found[name] for name in recipe.numbers), recipe.marks, strict=True))
    require_numbers(data, marks)
    return found


def require_numbers(data: Input, marks: Mapping[str, Mark | None]) -> None:
    """That these columns hold numbers, or amounts where they have a decimal mark."""
    _require_numeric_types([name for name, mark in marks.items() if not mark], data)
    if texts := [name for name in marks if data.columns[name].kind == "text"]:
        options = PreprocessOptions(missingTexts=sorted(data.text_markers))
        for name, cells in take_inventory(SparkSource(data.df), options, texts).texts.items():
            _require_no_stray(name, cells.readings[marks[name]], data)


def wishes_of(
    data: Input, options: ReadOptions, weight: str | None, encoded: Sequence[str]
) -> Wishes:
    """From --columns and --exclude. `encoded` are the columns of --one-hot."""
    left_out = dict.fromkeys(find_columns(options.exclude, data, "--exclude"), "named in --exclude")
    named = find_columns(options.columns, data, "--columns")
    if weight is not None and weight not in named:
        left_out[weight] = "the weight"
    return Wishes(named, encoded, left_out)


def choose_features(
    data: Input, source: SparkSource, options: PreprocessOptions, wishes: Wishes
) -> Selection:
    """Among separate columns. Refuses one that should hold numbers and does not."""
    found = select(source, options, wishes, (data.rows, data.columns))
    if not (found.numbers or found.encoded):
        raise InputError(
            f"{data.name} has no numeric column to cluster on ({found.reasons()}). Name the "
            "features with --columns."
        )
    _require_numeric_types(found.numbers, data)
    for name, texts in found.inventory.texts.items() if found.inventory else ():
        if name in found.numbers:
            _refuse_free_text(name, texts, data)
            _require_no_stray(name, texts.best, data)
    return found


def marker_warnings(names: Iterable[str], data: Input) -> list[str]:
    """For values that may stand for missing ones."""
    columns = defaultdict(list)
    for name in names:
        if (value := data.columns[name].values.far_off()) is not None:
            columns[f"{value:.15g}"].append(name)
    return [
        f"The value {value} repeats far from all others in {listed(where)}. If it stands for "
        f"missing, add --na {value}."
        for value, where in columns.items()
    ]


def _require_numeric_types(names: Iterable[str], data: Input) -> None:
    for name in names:
        info = data.columns[name]
        if info.problem:
            raise InputError(info.problem)
        if info.kind in ("date", "other"):
            raise InputError(
                f'column "{name}" in {data.name} holds {dict(data.df.dtypes)[name]}, not numbers. '
                f"Leave it out with --exclude {shlex.quote(name)}."
            )


def _refuse_free_text(name: str, texts: Texts, data: Input) -> None:
    if 2 * texts.best.cells >= texts.filled:
        return
    forced = f" If they are categories all the same, give --one-hot {shlex.quote(name)}."
    raise InputError(
        f'column "{name}" in {data.name} holds free text, such as "{texts.best.stray:.60}": its '
        "values hardly repeat, so they are no categories. To cluster by text, first turn it into "
        f"a column of vectors, such as embeddings or TF-IDF.{forced if texts.rows else ''}"
    )


def _require_no_stray(name: str, reading: Reading, data: Input) -> None:
    if reading.stray is not None:
        raise InputError(
            f"{not_a_number(name, data.name, reading.stray[:100])} "
            f"If it holds categories, give --one-hot {shlex.quote(name)}."
        )
