"""The type of a column of delimited text, from how all its cells are written."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from clustering_spark.io.reading.failures import not_a_number
from clustering_spark.io.reading.numbers import NUMBER, Mark, Spelling
from clustering_spark.io.reading.profile import ColumnInfo, Values, identifier, identifier_name
from clustering_spark.io.reading.scan import Store

_DECIMAL_DIGITS = 38
_AMOUNT = re.compile(r"-?[$€£¥] ?[-\d.,]+|[-\d.,]+\s?[$€£¥%]")


@dataclass(frozen=True)
class TypedColumn:
    store: Store
    sql_type: str
    info: ColumnInfo

    def expression(self, stored: str) -> str:
        if self.store == "double" and self.sql_type == "string":
            stored = f"bigint({stored})"
        return f"cast({stored} as {self.sql_type})"


def settle_mark(columns: Iterable[Spelling]) -> Mark | None:
    """The decimal mark that most numbers need, if any needs one. One input has one mark."""
    numeric = [column.counts for column in columns if column.is_numeric]
    points, commas, dotted = (
        sum(counts[trait] for counts in numeric) for trait in ("point", "comma", "dotted")
    )
    # One slip such as 3,5 must not turn a file of values such as 1.234 into thousands.
    if commas > points + dotted / 4:
        return "comma"
    return "point" if points else None


def type_column(
    name: str, spelling: Spelling, values: Values, rows: int, mark: Mark | None
) -> TypedColumn:
    counts, missing = spelling.counts, rows - values.count
    if not spelling.is_numeric:
        example = spelling.examples["strays"][0]
        return _text(ColumnInfo("text", amount=example if _AMOUNT.fullmatch(example) else None))
    is_integer = counts["numbers"] and not counts["fractions"]
    reason = identifier_name(name) or ("it has leading zeros" if counts["zeros"] else None)
    if reason and (is_integer or (counts["strays"] and values.is_whole)):
        return _text(ColumnInfo("text", missing, reason))
    if problem := _problem(name, spelling, mark):
        return _text(ColumnInfo("text", missing, problem=problem))
    reason = identifier(name, values, rows)
    info = ColumnInfo("number" if counts["fractions"] else "whole", missing, reason, values=values)
    size = max(-values.low, values.high)
    if is_integer and (reason or size >= 2**63):
        # Known only once every row is seen, so it is stored as a number and written out again.
        store: Store = "exact" if counts["precise"] else "double"
        return TypedColumn(
            store, "string", ColumnInfo("text", missing, reason or "it is too long for an integer")
        )
    if not counts["precise"]:
        return TypedColumn(
            "double", "bigint" if counts["numbers"] and not counts["fractions"] else "double", info
        )
    if not counts["fractions"] and size < 2**63:
        return TypedColumn("exact", "bigint", info)
    if counts["exponents"] or size >= 10.0 ** (_DECIMAL_DIGITS - spelling.decimals):
        return TypedColumn("exact", "double", info)
    return TypedColumn("exact", f"decimal({_DECIMAL_DIGITS}, {spelling.decimals})", info)


def _text(info: ColumnInfo) -> TypedColumn:
    return TypedColumn("text", "string", info)


def _problem(name: str, spelling: Spelling, mark: Mark | None) -> str | None:
    if "strays" in spelling.examples:
        value, file = spelling.examples["strays"]
        if NUMBER.fullmatch(value):
            return (
                f'column "{name}" in {file} has the value "{value}", but other numbers are written '
                f"with a decimal {mark or 'point'}. Correct it, give the mark with --decimal point "
                f'or --decimal comma, or leave the column out with --exclude "{name}".'
            )
        return not_a_number(name, file, value)
    if mark is None and "ambiguous" in spelling.examples:
        value, file = spelling.examples["ambiguous"]
        return (
            f'column "{name}" in {file} has the value "{value}", which is ambiguous: the comma may '
            f"separate thousands or decimals. Add --decimal point to read it as "
            f"{value.replace(',', '')}, or --decimal comma to read it as {value.replace(',', '.')}."
        )
    return None
