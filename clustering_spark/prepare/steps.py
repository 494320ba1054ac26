"""Each step of the preprocessing, written once. `ops` makes it run in NumPy, or write SQL."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from clustering_spark.core.rows import Floats, Ints, Mask
from clustering_spark.prepare.operations import IN_MEMORY, Operations

Mark = Literal["point", "comma"]

UNITS = "$€£¥₹₩₽₺₪₫฿%"
# The ways in which programs write true and false.
BOOLEANS = {
    spell(word): value
    for value, word in enumerate(("false", "true"))
    for spell in (str.lower, str.title, str.upper)
}
_SPACE = " \u00a0\u2009\u202f"


def _amount_pattern(decimal: str, group: str) -> str:
    # Indian amounts have groups of two before the last group.
    groups = f"[{group}'’\u00a0\u2009\u202f]"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{groups}[0-9]{{2,3}})*{groups}[0-9]{{3}}"
    number = f"(?:(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    unit, space, sign = f"[{UNITS}]", f"[{_SPACE}]*", "[-+−]"
    plain = f"{unit}{space}{number}|{number}(?:{space}{unit})?"
    negative = rf"{unit}{space}{sign}{number}|\((?:{plain})\)|{unit}{space}\({number}\)"
    return f"{space}(?:{sign}?(?:{plain})|{negative}){space}"


AMOUNTS: dict[Mark, str] = {"point": _amount_pattern(".", ","), "comma": _amount_pattern(",", ".")}


def read_number(ops: Operations, text: Any, mark: Mark | None) -> Any:
    """Text as a number. With a decimal mark, it may be an amount such as $1,200, (3.50) or 12%."""
    if mark is None:
        return ops.first(ops.parse(text), ops.look_up(ops.trim(text), BOOLEANS))
    digits = ops.replace(text, f"[^-−(0-9eE{'.' if mark == 'point' else ','}]", "")
    plain = ops.replace(ops.replace(digits, "[−(]", "-"), ",", ".")
    return ops.if_matches(text, AMOUNTS[mark], ops.parse(plain))


def read_code(
    ops: Operations, text: Any, codes: Mapping[str, int], other: int, gaps: Collection[str]
) -> Any:
    """Text as the code of a category's value, or `other` for a value that the fit never saw."""
    trimmed = ops.trim(text)
    # The first look is the quick one, and as a rule the last.
    known = ops.look_up(text, codes), ops.look_up(trimmed, codes)
    return ops.first(*known, ops.unless_among(trimmed, gaps, other))


def clip(ops: Operations, x: Any, low: Any, high: Any) -> Any:
    return ops.clip(x, low, high)


def fill(ops: Operations, x: Any, value: Any) -> Any:
    return ops.fill(x, value)


def log(ops: Operations, x: Any) -> Any:
    return ops.signed_log(x)


def compress(ops: Operations, x: Any, knee: Any) -> Any:
    """The 16th root of 1 + x / knee, which is straight below the knee and all but a log above.

    Square roots are several times quicker than a log, and the same to the last bit everywhere.
    """
    return ops.sqrt(ops.sqrt(ops.sqrt(ops.sqrt(x / knee + 1.0))))


def standardise(ops: Operations, x: Any, shift: Any, divisor: Any) -> Any:
    return (x - shift) / divisor


def divisor_for(spread: Any, middle: Any) -> Any:
    """The spread, unless a column is constant but for rounding, which must not be a feature."""
    size = np.abs(middle)
    # The rounding of huge numbers is itself large.
    return np.where(spread > 1e-14 * size, spread, np.maximum(1.0, 1e-8 * size))


def weigh(ops: Operations, x: Any, factor: Any) -> Any:
    return x * factor


# From features back to the input's units. The other steps cannot be undone.
INVERSES: dict[Callable[..., Any], Callable[..., Any]] = {
    log: lambda ops, x: np.sign(x) * np.expm1(np.abs(x)),
    compress: lambda ops, x, knee: (x**16 - 1) * knee,
    standardise: lambda ops, x, shift, divisor: x * divisor + shift,
    weigh: lambda ops, x, factor: x / factor,
}


@dataclass(frozen=True)
class FeatureStep:
    """One of the functions above, for the features `where` it holds.

    Each array has a value for every numeric feature, or one value for all.
    """

    function: Callable[..., Any]
    where: Mask
    parameters: tuple[Floats, ...] = ()

    def on_feature(self, ops: Operations, x: Any, j: int) -> Any:
        """For the values of one feature."""
        if not self.where[j % len(self.where)]:
            return x
        return self.function(ops, x, *(float(each[j % len(each)]) for each in self.parameters))

    def on_rows(self, x: Floats) -> Floats:
        """For rows (n, d), which it may overwrite."""
        if self._some is None:
            return self.function(IN_MEMORY, x, *self.parameters)
        at, parameters = self._some
        x[:, at] = self.function(IN_MEMORY, x[:, at], *parameters)
        return x

    def on_stored(self, values: Floats, features: Ints) -> Floats:
        """For the stored values of sparse rows. A vector's features all take the same steps."""
        parameters = (each[features] if len(each) > 1 else each for each in self.parameters)
        return self.function(IN_MEMORY, values, *parameters)

    @cached_property
    def _some(self) -> tuple[Ints, list[Floats]] | None:
        at = np.flatnonzero(self.where)
        if len(at) == len(self.where):
            return None
        return at, [np.broadcast_to(each, self.where.shape)[at] for each in self.parameters]
