"""The three searches that DBSCAN needs. None of them stores a list of neighbours."""

from typing import Any, Protocol

from clustering_spark.algorithms.dbscan.tables import Table, take
from clustering_spark.core.neighbours.best import NearestCores
from clustering_spark.core.neighbours.kdtree import TREE_DIMENSIONS, KDTree
from clustering_spark.core.neighbours.tiles import Tiles
from clustering_spark.core.rows import Floats, Ints


class Index(Protocol):
    """Distinct points. Arrays with a value for each of them are in the index's order."""

    def add_weights(self, w: Floats, x: Floats, radius: float, enough: float, sums: Floats) -> None:
        """Add the weight within `radius` of each row of x to its sum, until that is `enough`."""

    def find_nearest(self, clusters: Ints, best: NearestCores) -> None:
        """Improve `best` with these points, which belong to `clusters`."""

    def link(self, mine: Ints, other: Any, theirs: Ints, radius: float, parent: Ints) -> None:
        """For any two points within `radius`, one from each index, unite their members' sets."""


def build_index(x: Floats) -> tuple[Index, Ints]:
    """An index of at least one point, and the order in which it holds them."""
    return KDTree.build(x) if x.shape[1] <= TREE_DIMENSIONS else Tiles.build(x)


def indexed(table: Table) -> tuple[Index, Table]:
    """An index of a table's first column, and the table in its order."""
    index, order = build_index(table[0])
    return index, take(table, order)
