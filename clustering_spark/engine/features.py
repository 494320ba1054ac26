"""What the engine is asked to read from a table, and to add to it. Imports no NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from clustering_spark.errors import InputError

# What a column of the input holds.
Kind = Literal["whole", "number", "boolean", "vector", "text", "date", "other"]
OutputKind = Literal["int", "double", "boolean", "vector"]


@dataclass(frozen=True)
class FeatureSpec:
    """Where a table's features and weights are, and how they are measured."""

    column: str = "features"  # Of vectors or arrays.
    columns: tuple[str, ...] = ()  # Of numbers, in its place.
    weight: str | None = None
    metric: str = "euclidean"
    strict: bool = True  # Whether an invalid row is an error, or is only left out.
    # A column of numbers to append as a last feature. It thus stays with its row in a sample.
    tag: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.columns or (self.column,)


@dataclass(frozen=True)
class OutputColumn:
    key: str  # In a labeller's result.
    name: str
    kind: OutputKind
    metadata: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Labelling:
    """A request to label a table's rows, which must have `dim` features."""

    features: FeatureSpec
    dim: int
    outputs: tuple[OutputColumn, ...]
    drop_invalid: bool = False


def not_numbers(name: str, kind: str) -> InputError:
    return InputError(f'Column "{name}" holds {kind}, not numbers. Cast it or leave it out.')


def not_vectors(name: str, kind: str) -> InputError:
    return InputError(
        f'Column "{name}" holds {kind}, not vectors or arrays of numbers. For separate numeric '
        "columns, set featuresCols."
    )
