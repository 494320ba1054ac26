"""Checksums by which a repeated command knows its own run: of its options, and of its rows."""

import hashlib
import json
import uuid
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame, Observation, types
from pyspark.sql import functions as F

from clustering_spark.engine.spark.columns import quoted

_HASHABLE = (
    types.NumericType,
    types.StringType,
    types.BinaryType,
    types.BooleanType,
    types.DateType,
    types.TimestampType,
    types.TimestampNTZType,
)


def digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, default=np.ndarray.tolist)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class RowChecksum:
    """Of every column's name, type and values, whatever the rows' order or partitioning."""

    def __init__(self, rows: DataFrame) -> None:
        self._rows = rows
        self._observation: Observation | None = None

    def compute(self) -> str:
        """With a pass of its own."""
        hashed, total = self._hashed(self._rows)
        return self._digest(hashed.agg(total).collect()[0][0])

    def observe(self, frame: DataFrame) -> DataFrame:
        """Sum it up in the next action on `frame`, whose first columns are those of the rows."""
        self._observation = Observation()
        hashed, total = self._hashed(frame)
        return hashed.observe(self._observation, total.alias("total")).drop(hashed.columns[-1])

    def observed(self) -> str | None:
        return None if self._observation is None else self._digest(self._observation.get["total"])

    def _hashed(self, frame: DataFrame) -> tuple[DataFrame, Column]:
        """The frame with each row's hash, and their total.

        The hash is a column because Spark compiles those, and only interprets an observation.
        """
        fields = frame.schema.fields[: len(self._rows.columns)]
        parts = ", ".join(part for field in fields for part in _parts(field))
        name = f"hash_{uuid.uuid4().hex}"
        hashed = frame.select("*", F.expr(f"xxhash64({parts})").alias(name))
        # Whole hashes would overflow a sum, and their exclusive-or misses a pair of equal rows.
        totals = f"sum(shiftright({name}, 32)), bit_xor({name})"
        # As text, since Spark 3.5 cannot hand an observed array to Python.
        return hashed, F.expr(f"string(array({totals}))")

    def _digest(self, total: str) -> str:
        return digest([self._rows.dtypes, total])


def _parts(field: types.StructField) -> list[str]:
    """Spark's hash passes over nulls and the ends of arrays, so a value could move unnoticed."""
    value, kind = quoted(field.name), field.dataType.simpleString()
    if isinstance(field.dataType, _HASHABLE) or kind == "vector":
        return [value, f"isnull({value})"]
    if kind in ("array<double>", "array<float>"):
        # Writing out every embedding would be slow. The search gives null if the array holds one.
        is_full = f"array_contains({value}, float('NaN')) = false"
        return [value, f"array_size({value})", f"if({is_full}, '', string({value}))"]
    return [f"string({value})", f"isnull({value})"]
