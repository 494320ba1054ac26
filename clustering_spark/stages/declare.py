"""How a parameter is declared, and how a value is checked against its declaration.

A set of parameters is a frozen dataclass. Keywords, getters, setters, flags, TOML keys and the
reference tables are all derived from its fields.
"""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Real
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from clustering_spark.errors import InputError

T = TypeVar("T")
Auto = Literal["auto"]

_KIND_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def option(
    default: T,
    help: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    ignored: bool = False,
    instead_of: str | None = None,
) -> T:
    """Declare a field.

    `ignored` marks an MLlib knob that is accepted and does nothing. `instead_of` names another way
    to say the same: in a job, giving either sets aside the other's default or value in the file.
    """
    bounds = {"at least": at_least, "above": above, "at most": at_most, "below": below}
    given = {word: bound for word, bound in bounds.items() if bound is not None}
    known = {"help": help, "bounds": given, "ignored": ignored, "instead_of": instead_of}
    return field(default=default, metadata=known)


@dataclass(frozen=True)
class Declaration:
    """One parameter: its name, type, default, constraint and help."""

    name: str
    kind: Any
    default: Any
    help: str
    bounds: Mapping[str, float]
    ignored: bool
    instead_of: str | None

    @property
    def key(self) -> str:
        """The name in a TOML file, such as max_iter."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self.name).lower()

    @property
    def flag(self) -> str:
        """The name on the command line, such as --max-iter."""
        return "--" + self.key.replace("_", "-")

    @property
    def expected(self) -> str:
        """The allowed values in words."""
        limits = " and ".join(f"{word} {bound:,}" for word, bound in self.bounds.items())
        return _describe(self.kind, f" ({limits})" if limits else "")

    def check(self, value: Any, *, typed: bool = False, called: str | None = None) -> Any:
        """Return `value` as plain Python of the declared type, or raise an InputError.

        With `typed`, text is read as a person types it: "8", "a,b", "[[0, 1]]".
        `called` is the name that the user knows the parameter by.
        """
        try:
            plain = _convert(self.kind, value, typed)
            if not isinstance(plain, int | float) or self._is_in_bounds(plain):
                return plain
        except (TypeError, ValueError, OverflowError):
            pass
        raise InputError(f"{called or self.name} must be {self.expected}, not {value!r:.80}.")

    def _is_in_bounds(self, value: float) -> bool:
        limit = self.bounds.get
        return limit("at least", -math.inf) <= value <= limit("at most", math.inf) and (
            limit("above", -math.inf) < value < limit("below", math.inf)
        )


@dataclass(frozen=True, kw_only=True)
class Options:
    """A checked set of values. Subclasses put rules that span several fields in `validate`."""

    def __post_init__(self) -> None:
        for name, declared in declarations(type(self)).items():
            object.__setattr__(self, name, declared.check(getattr(self, name)))

    def validate(self) -> None:
        """Raise an InputError if the values contradict each other. Called before a fit."""


def declarations(options: type) -> dict[str, Declaration]:
    """The parameters of an Options class, by name."""
    return _declarations(options)


@cache
def _declarations(options: type) -> dict[str, Declaration]:
    kinds = get_type_hints(options)
    return {
        f.name: Declaration(f.name, kinds[f.name], f.default, **f.metadata) for f in fields(options)
    }


def _convert(kind: Any, value: Any, typed: bool) -> Any:
    origin, args = get_origin(kind), get_args(kind)
    if kind is Any:  # Numbers, nested to any depth.
        return _convert(float if isinstance(value, Real | str) else list[Any], value, typed)
    if origin in (Union, UnionType):
        for alternative in args:
            try:
                return _convert(alternative, value, typed)
            except (TypeError, ValueError):
                continue
    elif origin is Literal:
        for choice in args:
            if isinstance(value, str) and value.strip().casefold() == choice.casefold():
                return choice
    elif origin is list:
        items = _items(value, typed)
        # Given centres can hold millions of numbers, which are plain already as a rule.
        if (
            args[0] in (float, Any)
            and set(map(type, items)) == {float}
            and math.isfinite(sum(items))
        ):
            return items
        return [_convert(args[0], item, typed) for item in items]
    else:
        return _convert_scalar(kind, value, typed)
    raise ValueError(value)


def _convert_scalar(kind: Any, value: Any, typed: bool) -> Any:
    if typed and isinstance(value, str) and kind in (int, float, bool):
        value = _read_scalar(value)
    if typed and kind is str and isinstance(value, Real) and not isinstance(value, bool):
        return str(value)
    if kind is not int and kind is not float:
        if isinstance(value, kind):
            return value
    elif isinstance(value, Real) and not isinstance(value, bool):
        number = kind(cast(float, value))
        if math.isfinite(number) and (kind is float or number == value):
            return number
    raise ValueError(value)


def _read_scalar(text: str) -> bool | int | float:
    word = text.strip().casefold()
    if word in ("true", "false"):
        return word == "true"
    return int(word) if word.lstrip("+-").isdigit() else float(word)


def _items(value: Any, typed: bool) -> list[Any]:
    if isinstance(value, str):
        if not typed:
            raise TypeError(value)
        if value.lstrip().startswith("["):
            return list(json.loads(value))
        return [item.strip() for item in value.split(",")]
    if typed and isinstance(value, Real):
        return [value]
    array = value.toArray() if hasattr(value, "toArray") else value
    return list(array.tolist() if hasattr(array, "tolist") else array)


def _describe(kind: Any, limits: str) -> str:
    origin, args = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return " or ".join(_describe(arg, limits) for arg in args if arg is not NoneType)
    if origin is Literal:
        return " or ".join(f'"{choice}"' for choice in args)
    if origin is list:
        if get_origin(args[0]) is list:
            return "a list of lists of numbers"
        return "a list of names" if args[0] is str else "a list of numbers"
    return _KIND_NAMES[kind] + (limits if kind in (int, float) else "")
