"""Which of the input's columns are features, and which ones the user's names stand for."""

import re
import shlex
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from clustering_spark.errors import InputError, listed, suggest
from clustering_spark.io.params import ReadOptions
from clustering_spark.io.reading import ColumnInfo, Input
from clustering_spark.io.reading.failures import not_a_number
from clustering_spark.io.reading.numbers import MISSING
from clustering_spark.io.reading.sql import first_stray

_LABELS = ("label", "class", "cluster")


@dataclass(frozen=True)
class Chosen:
    columns: list[str]  # Numeric columns, or one vector column.
    is_vector: bool
    left_out: dict[str, str]  # The reason for each.
    notes: list[str]


def find_column(name: str, data: Input, flag: str) -> str:
    """The input's name for a column given with `flag`, apart from letter case and spacing."""
    return _find_all([name], data, flag)[0]


def match_columns(
    data: Input, numeric: Sequence[str], others: Sequence[str] = ()
) -> dict[str, str]:
    """The input's name for each of a model's columns. Those in `numeric` must hold numbers."""
    found = _look_up([*numeric, *others], data)
    if lacking := [name for name in (*numeric, *others) if name not in found]:
        raise InputError(
            f"{data.name} lacks {listed(lacking, 50)}, which the model needs."
            f"{suggest(lacking[0], data.columns.keys() - found.values())} "
            f"Its columns are {listed(data.columns, 20)}."
        )
    _require_numbers([found[name] for name in numeric], data)
    return found


def choose_features(
    data: Input, options: ReadOptions, *, weight: str | None = None, encoded: Collection[str] = ()
) -> Chosen:
    """The features by --columns and --exclude, or by default. `encoded` columns are one-hot."""
    excluded = _find_all(options.exclude or [], data, "--exclude")
    left_out = dict.fromkeys(excluded, "named in --exclude")
    named = _find_all(options.columns or [], data, "--columns")
    if weight is not None and weight not in named:
        left_out[weight] = "the weight"
    rest = [name for name in named or data.columns if name not in left_out and name not in encoded]
    vector = [n for n in rest if n.lower() == "features" and data.columns[n].kind == "vector"]
    if named or vector:
        chosen = rest if named else vector
        reason = "not in --columns" if named else f'the features are in "{vector[0]}"'
        used = {*chosen, *encoded}
        left_out = {n: left_out.get(n, reason) for n in data.columns if n not in used}
    else:
        left_out |= {n: why for n in rest if (why := _reason(n, data.columns[n], data.rows))}
        chosen = [name for name in rest if name not in left_out]
    if not chosen and not encoded:
        reasons = "; ".join(f'"{name}": {why}' for name, why in list(left_out.items())[:12])
        raise InputError(
            f"{data.name} has no numeric column to cluster on ({reasons}). Name the features with "
            "--columns."
        )
    vectors = [name for name in chosen if data.columns[name].kind == "vector"]
    if vectors and len(chosen) + len(encoded) > 1:
        raise InputError(f'"{vectors[0]}" holds whole vectors, so it must be the only feature.')
    _require_numbers(chosen if weight is None else [*chosen, weight], data)
    return Chosen(chosen, bool(vectors), left_out, _far_off_notes(chosen, data))


def _reason(name: str, info: ColumnInfo, rows: int) -> str | None:
    """Why a column is not a feature by default. One with a `problem` stays, to be refused."""
    if _loosely(name) in _LABELS:
        return "a label"
    if info.identifier:
        return f"an identifier: {info.identifier}"
    if info.problem:
        return None
    if info.kind in ("whole", "number"):
        return f"{info.missing / rows:.0%} missing" if 2 * info.missing > rows else None
    if info.kind == "text":
        return f'text, such as "{info.amount}"' if info.amount else "text"
    return "a vector, used only if named in --columns" if info.kind == "vector" else "not numeric"


def _require_numbers(names: list[str], data: Input) -> None:
    types = dict(data.df.dtypes)
    for name in names:
        info = data.columns[name]
        if info.problem:
            raise InputError(info.problem)
        if info.kind == "other" and types[name] not in ("boolean", "void"):
            raise InputError(
                f'column "{name}" in {data.name} holds {types[name]}, not numbers. Leave it out '
                f"with --exclude {shlex.quote(name)}."
            )
    texts = [name for name in names if data.columns[name].kind == "text"]
    if texts and (stray := first_stray(data.df, texts, MISSING | data.text_markers)):
        raise InputError(
            f"{not_a_number(stray[0], data.name, stray[1])} "
            f"If it holds categories, give --one-hot {shlex.quote(stray[0])}."
        )


def _far_off_notes(names: list[str], data: Input) -> list[str]:
    columns = defaultdict(list)
    for name in names:
        if (value := data.columns[name].values.far_off()) is not None:
            columns[f"{value:.15g}"].append(name)
    return [
        f"The value {value} repeats far from all others in {listed(where)}. If it stands for "
        f"missing, add --na {value}."
        for value, where in columns.items()
    ]


def _find_all(names: list[str], data: Input, flag: str) -> list[str]:
    found = _look_up(names, data)
    for name in names:
        if name and name not in found:
            raise InputError(
                f'{flag} names "{name}", but {data.name} has no such column.'
                f"{suggest(name, data.columns)} Its columns are {listed(data.columns, 20)}."
            )
    return list(dict.fromkeys(found.values()))


def _look_up(names: Iterable[str], data: Input) -> dict[str, str]:
    """The names that stand for one column: exactly if they can, else loosely."""
    similar = defaultdict(list)
    for name in data.columns:
        similar[_loosely(name)].append(name)
    found = {}
    for name in names:
        matches = [name] if name in data.columns else similar[_loosely(name)]
        if len(matches) > 1:
            raise InputError(f'"{name}" may be any of {listed(matches)}. Write the name exactly.')
        if matches:
            found[name] = matches[0]
    return found


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()
