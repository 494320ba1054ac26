"""Numbers as people write them, read from columns of cells."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Mark = Literal["point", "comma"]

SPACES = " \t\u00a0\u2009\u202f\u3000\ufeff"
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "\\n"})

# A plain space is not among them: it would turn telephone numbers into amounts.
_GROUPS = "'’\u00a0\u2009\u202f"


def _written_with(decimal: str, group: str) -> str:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{_GROUPS}][0-9]{{3}})+"
    digits = rf"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return rf"[-+−]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"


_STYLES = {"point": _written_with(".", ","), "comma": _written_with(",", ".")}
NUMBER = re.compile("|".join(_STYLES.values()))
# Also negative amounts as accountants write them, which must not pass for text.
_NUMBER_LIKE = rf"^\(?(?:{NUMBER.pattern})[-)]?$"
# More digits than come back from a double: 17 as programs print them, 15 for large amounts.
_TOO_PRECISE = r"^-?(?:[0.]*[1-9](?:\.?[0-9]){16,}\.?[1-9]0*|0*[1-9][0-9]{12}(?:\.?[0-9]){3,})$"


@dataclass(frozen=True)
class Notation:
    """How an input writes numbers. Until the mark is known, a point is assumed."""

    mark: Mark | None
    markers: tuple[str, ...]  # The --na values.

    @property
    def numeric_markers(self) -> list[float]:
        """Markers that are numbers. They are compared after parsing, and stay in the rows."""
        texts = [text.strip().replace("−", "-") for text in self.markers]
        if self.mark == "comma":
            texts = [text.replace(",", ".") for text in texts]
        return [
            float(text) for text in texts if re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?", text)
        ]

    @property
    def text_markers(self) -> frozenset[str]:
        texts = (text.strip() for text in self.markers)
        return frozenset(text.lower() for text in texts if not NUMBER.fullmatch(text))


@dataclass
class Spelling:
    """How a column's cells are written: a count for each trait, and an example of some.

    Traits: `numbers`; `marked` as missing; `strays`, which are neither, and of those `near`, which
    look like numbers. Of the numbers: `fractions`, `exponents`, leading `zeros` and too `precise`
    for a double. While the mark is unknown: those that need a `point` or a `comma`, and those
    that take either: `ambiguous` like 1,234 and `dotted` like 1.234.
    """

    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, tuple[str, str]] = field(default_factory=dict)  # The cell and its file.
    decimals: int = 0  # The most digits after the mark, where `precise` numbers need it.

    def merge(self, other: "Spelling") -> None:
        self.counts.update(other.counts)
        self.examples = other.examples | self.examples
        self.decimals = max(self.decimals, other.decimals)

    def record(self, trait: str, cells: pa.Array, where: pa.Array, file: str) -> None:
        if count := pc.sum(where).as_py():
            self.counts[trait] += count
            self.examples.setdefault(trait, (cells.filter(where)[0].as_py()[:100], file))

    @property
    def is_numeric(self) -> bool:
        """At least half of the cells that hold anything are numbers, or nearly."""
        counts = self.counts
        return counts["numbers"] + counts["near"] >= counts["strays"] - counts["near"]


def read_numbers(
    cells: pa.Array, notation: Notation, found: Spelling, file: str
) -> tuple[pa.Array, pa.Array]:
    """The cells in plain notation and as doubles, null where no number. Adds to `found`."""
    quick = None if found.counts["strays"] else _read_plain(cells, notation.mark)
    plain, values = quick or _read_any(cells, notation, found, file)
    x = values.to_numpy(zero_copy_only=False)
    if (count := int(np.isnan(x).sum())) > values.null_count:
        found.record("marked", plain, pc.is_nan(values), file)
        values = pa.array(x, from_pandas=True)
        plain = pc.if_else(values.is_valid(), plain, None)
    found.counts["numbers"] += len(x) - count
    if count < len(x):
        _record_digits(plain, x, found, file)
    return plain, values


def count_decimals(plain: pa.Array, found: Spelling, file: str) -> None:
    """Record what a decimal type needs to hold these numbers exactly."""
    found.record("exponents", plain, pc.match_substring_regex(plain, "[eEiI]"), file)
    decimals = pc.binary_length(pc.replace_substring_regex(plain, r"^[^.]*\.?", ""))
    found.decimals = max(found.decimals, pc.max(decimals).as_py() or 0)


def _read_plain(cells: pa.Array, mark: Mark | None) -> tuple[pa.Array, pa.Array] | None:
    """The usual case, with no pattern matching: every cell is empty or a plain number."""
    if mark is None and not _all_digits(cells):
        return None
    if mark == "comma":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        return cells, cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _read_any(
    cells: pa.Array, notation: Notation, found: Spelling, file: str
) -> tuple[pa.Array, pa.Array]:
    cells = pc.utf8_trim(cells, SPACES)
    markers = pa.array(sorted(MISSING | notation.text_markers))
    marked = pc.is_in(pc.utf8_lower(cells), markers)
    found.record("marked", cells, pc.and_(marked, pc.not_equal(cells, "")), file)
    cells = pc.if_else(marked, None, cells)
    if not found.counts["strays"] and (quick := _read_plain(cells, notation.mark)):
        return quick
    valid = pc.match_substring_regex(cells, f"^{_STYLES[notation.mark or 'point']}$")
    found.record("strays", cells, pc.invert(valid), file)
    strays = cells.filter(pc.invert(valid))
    found.record("near", strays, pc.match_substring_regex(strays, _NUMBER_LIKE), file)
    if notation.mark is None:
        _record_marks(cells, valid, found, file)
    group, decimal = ".," if notation.mark == "comma" else ",."
    plain = pc.replace_substring_regex(
        pc.if_else(valid, cells, None), rf"^\+|[{group}{_GROUPS}]", ""
    )
    plain = pc.replace_substring(pc.replace_substring(plain, decimal, "."), "−", "-")
    return plain, plain.cast(pa.float64())


def _record_marks(cells: pa.Array, with_point: pa.Array, found: Spelling, file: str) -> None:
    with_comma = pc.match_substring_regex(cells, f"^{_STYLES['comma']}$")
    has_comma = pc.match_substring(cells, ",")
    found.record("point", cells, pc.and_not(with_point, with_comma), file)
    found.record("comma", cells, pc.and_(pc.and_not(with_comma, with_point), has_comma), file)
    either = pc.and_(with_comma, with_point)
    found.record("ambiguous", cells, pc.and_(either, has_comma), file)
    found.record("dotted", cells, pc.and_(either, pc.match_substring(cells, ".")), file)


def _record_digits(plain: pa.Array, x: np.ndarray, found: Spelling, file: str) -> None:
    """Look at the text only where the values leave a doubt: patterns cost more than parsing."""
    size = np.abs(x)
    length = pc.binary_length(plain).fill_null(0).to_numpy() - (x < 0)
    if np.any(np.floor(x) < x) or not _all_digits(plain):
        found.counts["fractions"] += 1
    else:
        found.record(
            "zeros", plain, pc.and_(pc.starts_with(plain, "0"), pa.array(length > 1)), file
        )
    doubtful = (length - (size < 1) - (size < 0.1) - (size < 0.01) > 18) | (size >= 1e12)
    if doubtful.any():
        long = plain.filter(pa.array(doubtful))
        found.record("precise", long, pc.match_substring_regex(long, _TOO_PRECISE), file)


def _all_digits(cells: pa.Array) -> bool:
    return pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(cells, "+-")), min_count=0).as_py()
