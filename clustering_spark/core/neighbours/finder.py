"""The searches that density needs, on whichever index suits the number of features."""

from typing import Protocol

from clustering_spark.core.hashing import row_hashes
from clustering_spark.core.neighbours.candidates import Need, Neighbourhoods
from clustering_spark.core.neighbours.forest import Forest
from clustering_spark.core.neighbours.kdtree import TREE_DIMENSIONS
from clustering_spark.core.neighbours.tile_finder import TileFinder
from clustering_spark.core.neighbours.tree_finder import TreeFinder
from clustering_spark.core.rows import Floats, Ints, frozen
from clustering_spark.core.threads import single_threaded_blas


class Finder(Protocol):
    """Distinct points. Their numbers, and arrays with a value for each, follow the index.

    Searches about the points use every core. Those about other rows keep to the caller's thread,
    since Spark tasks make them.
    """

    x: Floats  # (n, d)
    order: Ints  # (n) Which of the given rows each point is.
    listed: int  # How many neighbours are worth keeping for the spanning tree.

    def nearest(self, rows: Floats) -> Ints:
        """Each row's nearest point."""

    def gather(self, need: Need, rows: Floats | None = None) -> Neighbourhoods:
        """The neighbourhoods of some rows, or else of the points, which include themselves."""

    def find_edges(self, forest: Forest) -> None:
        """Give a partner to each point whose lightest edge out is its component's."""


def build_finder(x: Floats) -> Finder:
    """The same index from any order of the rows, so that their order settles no tie."""
    by_hash = row_hashes(x).argsort()
    x = frozen(x).take(by_hash, axis=0)
    with single_threaded_blas():
        finder: Finder = TreeFinder(x) if x.shape[1] <= TREE_DIMENSIONS else TileFinder(x)
    finder.order = by_hash.take(finder.order)
    return finder
