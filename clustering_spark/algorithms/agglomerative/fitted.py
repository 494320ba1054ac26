"""What agglomerative clustering finds: a tree, a cut of it, and a summary."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clustering_spark.algorithms.agglomerative.sites import Sites
from clustering_spark.core.rows import Features, Floats, Ints, is_sparse
from clustering_spark.engine.files import Location
from clustering_spark.stages.fitted import Fitted
from clustering_spark.stages.storage import State, pack_sparse, unpack_sparse
from clustering_spark.stages.summary import Summary, fact

_SPARSE_SITES = ("sites", "columns", "starts")


@dataclass(frozen=True)
class Tree:
    """A linkage matrix, and for each leaf its site, its rows' weight and their number."""

    linkage: Floats
    sites: Features
    weights: Floats
    counts: Ints
    exact: bool


class CutTree(Fitted):
    """A row belongs to the cluster of its nearest leaf."""

    def __init__(self, tree: Tree, clusters: Ints, metric: str) -> None:
        self.tree, self.clusters, self.metric = tree, clusters, metric
        self._sites = Sites(tree.sites)

    @property
    def k(self) -> int:
        return int(np.max(self.clusters)) + 1

    @property
    def dim(self) -> int:
        return self.tree.sites.shape[1]

    def __call__(self, x: Features) -> dict[str, Any]:
        return {"prediction": self.clusters[self._sites.nearest(x)]}

    def state(self) -> State:
        state = {**vars(self.tree), "clusters": self.clusters}
        if is_sparse(sites := self.tree.sites):
            state.update(pack_sparse(sites, _SPARSE_SITES), shape=sites.shape)
        return state

    @classmethod
    def restore(cls, state: State, metric: str, folder: Location) -> "CutTree":
        is_packed = "shape" in state
        sites = unpack_sparse(state, _SPARSE_SITES, state["shape"]) if is_packed else state["sites"]
        tree = Tree(state["linkage"], sites, state["weights"], state["counts"], state["exact"])
        return cls(tree, state["clusters"], metric)


@dataclass(kw_only=True, eq=False)
class AgglomerativeClusteringSummary(Summary):
    isExact: bool = fact("exact")  # Whether every distinct row is a leaf of its own.
    numLeaves: int = fact("leaves")
    height: float = fact("height")  # That of the highest merge within a cluster.
