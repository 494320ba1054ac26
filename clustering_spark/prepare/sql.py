"""Preprocessing as Spark SQL, so that no row leaves the JVM.

Expressions are built as text: one call to the JVM for any number of columns. Names are quoted and
values are written as numbers or hexadecimal, so a user's text is never read as SQL.
"""

import json
from collections.abc import Callable

import numpy as np
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from clustering_spark.core.rows import Floats
from clustering_spark.engine.spark.columns import find_column, quoted
from clustering_spark.errors import InputError
from clustering_spark.prepare.params import PreprocessOptions

# Given one value for each feature, the SQL for the current feature's value.
Lookup = Callable[[Floats], str]
# From a value's SQL, which is null where the value is missing, to the SQL of a new value.
Step = Callable[[str, Lookup], str]

_SCALARS = (T.NumericType, T.BooleanType, T.StringType)
_UNWRAPPED = "clustering_spark_unwrapped"


class Source:
    """The columns of one DataFrame that the options name."""

    def __init__(self, df: DataFrame, options: PreprocessOptions) -> None:
        self._options = options
        self.names = options.inputCols or []
        self.encoded = options.oneHotCols or []
        self._types = {field.name: field.dataType for field in df.schema.fields}
        for name in (*self.names, *self.encoded):
            if name not in self._types:
                self._types[name] = find_column(df, name)[1]
                if name.casefold() not in map(str.casefold, df.columns):
                    raise InputError(f'"{name}" is a field of a struct. Select it as a column.')
        first = self._types[self.names[0]] if self.names else None
        self._is_ml_vector = isinstance(first, VectorUDT)
        self.is_vector = self._is_ml_vector or isinstance(first, T.ArrayType)
        self.has_markers = bool(options.missingNumbers)
        self._check_types()
        # unwrap_udt has no name in SQL, so it gets a column.
        self.df = df
        if self._is_ml_vector:
            self.df = df.withColumn(_UNWRAPPED, F.unwrap_udt(F.col(self.vector)))

    @property
    def vector(self) -> str:
        return quoted(self.names[0])

    def _check_types(self) -> None:
        if self.is_vector and len(self.names) + len(self.encoded) > 1:
            raise InputError(f'The vector column "{self.names[0]}" must be the only feature.')
        if self._is_ml_vector and 0 in (self._options.missingNumbers or []):
            raise InputError("0 cannot mean missing in ML vectors, which may leave zeros out.")
        for name in self.encoded if self.is_vector else (*self.names, *self.encoded):
            allowed = T.AtomicType if name in self.encoded else _SCALARS
            if not isinstance(self._types[name], allowed):
                kind = self._types[name].simpleString()
                raise InputError(f'Column "{name}" holds {kind:.80}, which cannot be a feature.')

    def with_column(self, name: str, value: Column) -> DataFrame:
        return self.df.withColumn(name, value).drop(_UNWRAPPED)

    def features(self, *steps: Step, extra: list[str] | None = None) -> Column:
        """Each step applied to every number, one after the other, then `extra` values.

        The result is an array, or an ML vector's struct with the zeros still left out.
        """
        # Unless a gap is to be filled, NaN and infinity may stay: they make the row invalid too.
        clean = self.has_markers or self._options.fill != "none"
        if not self.is_vector:
            values = [
                step(self._clean(_double(name)) if clean else _double(name), _lookup_at(j))
                for step in steps
                for j, name in enumerate(self.names)
            ]
            return F.expr(f"array({', '.join(values + (extra or []))})")
        v = _UNWRAPPED
        at = f"if({v}.type = 0, {v}.indices[i], i)" if self._is_ml_vector else "i"
        bodies = [step(self._clean("double(x)"), _lookup_by(at)) for step in steps]
        mapped = ", ".join(f"transform({self._elements}, (x, i) -> {body})" for body in bodies)
        if not self._is_ml_vector:
            return F.expr(f"concat({mapped})")
        indices = ", ".join(
            f"transform({v}.indices, j -> j + {n} * {v}.size)" for n in range(len(steps))
        )
        return F.expr(
            f"if({v} is null, null, named_struct('type', {v}.type, 'size', {len(steps)} * "
            f"{v}.size, 'indices', concat({indices}), 'values', concat({mapped})))"
        )

    def number(self, name: str) -> str:
        """A numeric column as a double that is null where it is missing."""
        return self._clean(_double(name))

    def category(self, name: str) -> str:
        """A one-hot column as text that is null where it is missing."""
        text = f"trim(string({quoted(name)}))"
        if isinstance(self._types[name], T.NumericType):
            # A code is the same whether this month's file holds 1 or 1.0.
            text = f"if({self.number(name)} is null, null, regexp_replace({text}, '[.]0+$', ''))"
        texts = self._options.missingTexts or []
        markers = ", ".join(text_literal(each.strip().lower()) for each in ["", *texts])
        return f"if(lower({text}) in ({markers}), null, {text})"

    def is_missing(self) -> dict[str, str]:
        """For each column, whether a row lacks its value, or any value of its vector."""
        if self.is_vector:
            lacks = f"exists({self._elements}, x -> {self._clean('double(x)')} is null)"
            return {self.names[0]: f"coalesce({lacks}, true)"}
        values = {name: self.number(name) for name in self.names}
        values |= {name: self.category(name) for name in self.encoded}
        return {name: f"{value} is null" for name, value in values.items()}

    @property
    def _elements(self) -> str:
        return f"{_UNWRAPPED}.values" if self._is_ml_vector else self.vector

    def _clean(self, value: str) -> str:
        # Spark sorts NaN above infinity.
        condition = f"abs({value}) < double('inf')"
        if markers := self._options.missingNumbers:
            # A float column holds -999.9 as its nearest float.
            both = (f"{m!r}D, double(float({m!r}D))" for m in markers)
            condition += f" and {value} not in ({', '.join(both)})"
        return f"if({condition}, {value}, null)"


def text_literal(text: str) -> str:
    return f"string(X'{text.encode().hex()}')"


def _double(name: str) -> str:
    return f"try_cast({quoted(name)} as double)"


def _lookup_at(j: int) -> Lookup:
    return lambda values: f"({float(values[j if len(values) > 1 else 0])!r}D)"


def _lookup_by(index: str) -> Lookup:
    def lookup(values: Floats) -> str:
        if np.all(values == values[0]):
            return _lookup_at(0)(values)
        # One text that Spark folds to a constant: 50,000 literals would be slow to parse.
        return f"get(from_json('{json.dumps(values.tolist())}', 'array<double>'), {index})"

    return lookup
