"""Cluster ids of rows in memory, for a model's `predict` and for `load`. Needs no Spark."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from clustering_spark.engine.backends import is_spark_frame
from clustering_spark.engine.memory.columns import is_one_row
from clustering_spark.engine.memory.table import MemoryTable
from clustering_spark.errors import InputError


def table_to_label(rows: Any, names: Sequence[str], dim: int) -> tuple[MemoryTable, bool]:
    """The rows as a table, and whether they were given as one row.

    `names` are the columns that the model reads, of which it makes `dim` features.
    """
    if is_spark_frame(rows):
        raise InputError("predict takes rows in memory. For a Spark DataFrame, call transform.")
    if hasattr(rows, "asDict"):  # A Spark Row.
        rows = rows.asDict() if hasattr(rows, "__fields__") else tuple(rows)
    elif getattr(rows, "ndim", 2) == 1 and hasattr(rows, "iloc") and set(names) <= set(rows.index):
        rows = rows.to_dict()
    elif hasattr(rows, "iloc") and rows.ndim == 2 and len(rows) == 1 and rows.columns.is_unique:
        # pandas takes as long to hand over one column as all of a row.
        cells = zip(rows.columns, rows.to_numpy(object, na_value=None)[0], strict=True)
        return MemoryTable({name: [cell] for name, cell in cells}), False
    if isinstance(rows, Mapping):
        # {"features": [1, 2]} is one vector, and {"price": [1, 2]} two rows.
        value: Any = rows.get(names[0]) if len(names) == 1 and dim > 1 else None
        if (
            hasattr(value, "__len__")
            and len(value) == dim
            and all(isinstance(v, Real) for v in value)
        ):
            return MemoryTable({names[0]: [value]}), True
        return MemoryTable(rows), is_one_row(rows)
    if not hasattr(rows, "__len__") or isinstance(rows, str):
        raise InputError(f"predict takes a row or a table of rows, not {type(rows).__name__}.")
    if isinstance(rows, list | tuple) and not rows:
        return MemoryTable(np.empty((0, dim if len(names) == 1 else len(names))), names), False
    if is_one_row(rows):
        return MemoryTable([rows if hasattr(rows, "toArray") else list(rows)], names), True
    return MemoryTable(rows, names), False
