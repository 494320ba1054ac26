"""The agglomerative estimator, its model and its summary."""

from dataclasses import replace

from scipy import sparse

from clustering_spark.algorithms.agglomerative.fit import Tree, cut_tree, fit_tree, sample_size
from clustering_spark.algorithms.agglomerative.params import AgglomerativeOptions
from clustering_spark.algorithms.agglomerative.sites import LeafLabeller, Sites
from clustering_spark.core.metrics import unembed
from clustering_spark.core.rows import Features, Floats, Ints, is_sparse
from clustering_spark.engine.files import Location
from clustering_spark.engine.progress import log
from clustering_spark.engine.spark.blocks import Blocks
from clustering_spark.stages.base import ClusterEstimator, ClusterModel, Summary
from clustering_spark.stages.declare import Auto
from clustering_spark.stages.stage import keywords
from clustering_spark.stages.storage import State


class AgglomerativeClusteringSummary(Summary):
    @property
    def isExact(self) -> bool:
        """Whether every distinct row is a leaf of its own."""
        return self._facts["exact"]

    @property
    def numLeaves(self) -> int:
        return self._facts["leaves"]

    @property
    def height(self) -> float:
        """The height of the highest merge within a cluster."""
        return self._facts["height"]


class AgglomerativeClusteringModel(
    ClusterModel[AgglomerativeOptions, AgglomerativeClusteringSummary], options=AgglomerativeOptions
):
    """A tree and a cut of it. A row belongs to the cluster of its nearest leaf."""

    def __init__(self, tree: Tree, clusters: Ints) -> None:
        super().__init__()
        self._tree = tree
        self._leaf_labeller = LeafLabeller(Sites(tree.sites), clusters)

    @property
    def numFeatures(self) -> int:
        return 2 if self._metric() == "haversine" else self._tree.sites.shape[1]

    def linkageMatrix(self) -> Floats:
        """The whole tree over `leaves()`, as `scipy.cluster.hierarchy` takes it."""
        return self._tree.linkage.copy()

    def leaves(self) -> Features:
        """(n, d): the distinct rows if the tree is exact, else the points that stand for them.

        Of length 1 under cosine. A SciPy sparse array if sparse rows are too wide to be dense.
        """
        return unembed(self._tree.sites, self._metric()).copy()

    def leafSizes(self) -> Ints:
        """The number of rows that each leaf had in the fit."""
        return self._tree.counts.copy()

    def leafClusters(self) -> Ints:
        """Each leaf's cluster under this cut."""
        return self._leaf_labeller.clusters.copy()

    def cut(
        self, k: int | Auto | None = None, distanceThreshold: float | None = None
    ) -> "AgglomerativeClusteringModel":
        """A model of the same tree cut elsewhere, with a summary of its own. It reads no row."""
        options = replace(self.options, k=k, distanceThreshold=distanceThreshold)
        options.validate()
        model = self._of(self._tree, options)._adopt(self)
        model.setParams(k=k, distanceThreshold=distanceThreshold)
        if hasattr(self._summary, "_dataset"):
            model.summary._dataset = self.summary._dataset
        known = self.summary.warnings if self.hasSummary else []
        for warning in model.summary.warnings:
            if warning not in known:
                log.warning(warning)
        return model

    @classmethod
    def _of(cls, tree: Tree, options: AgglomerativeOptions) -> "AgglomerativeClusteringModel":
        clusters, facts = cut_tree(tree, options)
        return cls(tree, clusters)._with_summary(AgglomerativeClusteringSummary(**facts))

    def _labeller(self) -> LeafLabeller:
        return self._leaf_labeller

    def _state(self) -> State:
        state = {**vars(self._tree), "clusters": self._leaf_labeller.clusters}
        if is_sparse(sites := self._tree.sites):
            state.update(
                sites=sites.data, columns=sites.indices, starts=sites.indptr, shape=sites.shape
            )
        return state

    @classmethod
    def _restore(cls, state: State, folder: Location) -> "AgglomerativeClusteringModel":
        sites = state["sites"]
        if "columns" in state:
            stored = (sites, state["columns"], state["starts"])
            sites = sparse.csr_array(stored, shape=tuple(state["shape"]))
        tree = Tree(state["linkage"], sites, state["weights"], state["counts"], state["exact"])
        return cls(tree, state["clusters"])


class AgglomerativeClustering(
    ClusterEstimator[AgglomerativeOptions, AgglomerativeClusteringModel],
    options=AgglomerativeOptions,
):
    """A tree of merges: exact up to `maxExactRows` distinct rows, on weighted leaves beyond."""

    __init__ = keywords(AgglomerativeOptions)

    def _collect_rows(self) -> int:
        return max(self.getMaxExactRows(), sample_size(self.options))

    def _fit_blocks(
        self, blocks: Blocks, options: AgglomerativeOptions
    ) -> AgglomerativeClusteringModel:
        return AgglomerativeClusteringModel._of(fit_tree(blocks.cheapest(), options), options)
