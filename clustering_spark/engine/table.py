"""A user's table, whichever back end holds it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

from clustering_spark.core.decode import Layout
from clustering_spark.core.packing import Packing
from clustering_spark.core.rows import Features
from clustering_spark.core.survey import SurveyPlan
from clustering_spark.engine.features import FeatureSpec, Labelling
from clustering_spark.engine.rows import Rows
from clustering_spark.errors import InputError

# From rows, embedded for the metric, to named arrays (n) or (n, k). It must be picklable.
Labeller = Callable[[Features], Mapping[str, Any]]


class PairCounts(NamedTuple):
    """Weighted pairs of rows that agree in two columns, in one of them, or in any way at all."""

    both: float
    first: float
    second: float
    every: float
    read: int
    rows: int  # With both values and a weight above 0.
    noise: int  # Of those, with NOISE in the first column.
    wrong: int  # With a negative or infinite weight.


class Table(ABC):
    """What a stage can do with its input. A back end holds no logic of any algorithm."""

    @property
    @abstractmethod
    def data(self) -> Any:
        """As the user gets it: a Spark or a pandas DataFrame."""

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def metadata(self, name: str) -> Mapping[str, Any]:
        """What an earlier stage has noted of a column."""

    @abstractmethod
    def select(self, name: str) -> Any:
        """A DataFrame of one column."""

    @abstractmethod
    def rows(
        self, spec: FeatureSpec, plan: SurveyPlan, check_dim: Callable[[int], None] | None = None
    ) -> AbstractContextManager[Rows]:
        """The usable rows, checked, embedded and surveyed, for the length of a `with` block.

        `check_dim` may refuse the number of features before the rows are read.
        """

    @abstractmethod
    def labelled(self, labeller: Labeller, request: Labelling) -> "Table":
        """The rows in their order, with the outputs, which are null for an invalid row."""

    @abstractmethod
    def count_pairs(self, first: str, second: str, weight: str | None) -> PairCounts:
        """`first` holds numbers, and `second` anything."""


def layout_of(spec: FeatureSpec, dim: int, packing: Packing | None = None) -> Layout:
    return Layout(spec.names, dim, spec.metric, spec.strict, packing=packing)


@contextmanager
def looking_for_vectors() -> Iterator[None]:
    """Most tables that lack the column of vectors have their features in several."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} For separate numeric columns, set featuresCols.") from None
