"""What differs between the algorithms: how to fit a sample again, and their own plots."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clustering_spark.algorithms.agglomerative.dendrogram import dendrogram
from clustering_spark.algorithms.dbscan.labelling import Reach
from clustering_spark.algorithms.dbscan.steps import Rule
from clustering_spark.algorithms.dbscan.thinned import Thinned
from clustering_spark.algorithms.kmeans.lloyd import Goal
from clustering_spark.algorithms.kmeans.search import FEWEST_PASSES, affordable_passes
from clustering_spark.algorithms.kmeans.seeding import make_rng
from clustering_spark.algorithms.mixture.covariance import COVARIANCES
from clustering_spark.algorithms.mixture.model import Mixture
from clustering_spark.algorithms.mixture.search import Starter
from clustering_spark.core.metrics import from_chord
from clustering_spark.core.rows import Floats, Ints, is_sparse
from clustering_spark.explain import refits
from clustering_spark.explain.drawn import Drawn
from clustering_spark.explain.figure import Axis, Figure, curve
from clustering_spark.explain.stability import Refit
from clustering_spark.explain.subject import Subject

_ROUNDS, _FEWEST_ROUNDS = 10, 3
_REFIT_ROWS, _TREE_ROWS = 3000, 1500
_ROWS_A_CLUSTER = 12
_ELBOW = "Look for the bend after which more clusters gain little."
_BIC = "Lower is better: the fit's likelihood, less a charge for each parameter."


class Trial(NamedTuple):
    """How to test stability, within about a second."""

    sample: Drawn
    refit: Refit
    rounds: int
    caveat: str = ""


class Method:
    title: str
    objective = ""  # What its iterations improve.
    follows_units = True  # Whether a column in small units outweighs the others.
    expects_round = True  # Whether the silhouette is a fair judge of it.

    def __init__(self, subject: Subject, summary: dict[str, Any]) -> None:
        self.model, self.metric, self.summary = subject.model, subject.metric, summary
        self.options, self.k = subject.model.options, summary["k"]
        self.rng = make_rng(self.options.seed)
        self.distance_unit = " (km)" if self.metric == "haversine" else ""

    def sample_rows(self) -> int:
        return 10_000

    def trial(self, sample: Drawn) -> Trial | None:
        """None if the sample is too small for so many clusters, or refits too slow."""
        raise NotImplementedError

    def own_figures(self, sample: Drawn) -> list[Figure | None]:
        raise NotImplementedError

    def outlines(self, clusters: Ints) -> dict[int, Floats]:
        """For clusters of two features, a closed line (n, 2) around each."""
        return {}

    def figures(self, sample: Drawn) -> list[Figure]:
        history = self.summary.get("history", [])
        ending = "converged" if self.summary.get("converged") else "had not converged"
        caption = (
            f"The fit {ending} after {len(history) - 1:,} iteration{'s' * (len(history) != 2)} "
            "over all rows. A flat line means that its start left little to gain."
        )
        steps = list(range(len(history)))
        convergence = curve("Convergence", caption, ("iteration", self.objective), steps, history)
        return [figure for figure in (convergence, *self.own_figures(sample)) if figure]

    def _some(self, sample: Drawn, rows: int) -> Drawn | None:
        some = sample.thinned(max(rows, min(2 * _ROWS_A_CLUSTER * self.k, 3 * rows)), self.rng)
        return some if some.is_complete or len(some) >= _ROWS_A_CLUSTER * self.k else None

    def _trial(self, some: Drawn, refit: Refit, affordable: float) -> Trial | None:
        rounds = min(_ROUNDS, int(affordable))
        return Trial(some, refit, rounds) if rounds >= _FEWEST_ROUNDS else None

    def _chosen(self, title: str, caption: str, key: str, label: str) -> Figure | None:
        """One of the curves that came of choosing a value, if one was chosen."""
        choice = self.summary.get("choice") or {"curve": []}
        points = {each["value"]: each[key] for each in choice["curve"] if key in each}
        return self._marked(title, caption, label, points, choice.get("parameter", "k"))

    def _marked(
        self, title: str, caption: str, label: str, points: dict[Any, float], name: str = "k"
    ) -> Figure | None:
        across = "number of clusters" if name == "k" else name + self.distance_unit
        figure = curve(title, caption, (across, label), list(points), list(points.values()))
        value = self.summary.get("choice", {}).get("chosen", self.k)
        if figure and np.isfinite(points.get(value, np.nan)):
            figure.mark(value, points[value], f"{name} = {value:g}")
        return figure

    def _criterion(self) -> Figure | None:
        choice = self.summary.get("choice")
        if not choice:
            return None
        caption = f"The score of each value that was tried. The criterion: {choice['criterion']}."
        return self._chosen(f"Choosing {choice['parameter']}", caption, "score", "score")


class KMeansMethod(Method):
    title = "k-means"
    objective = "cost"

    @property
    def _goal(self) -> Goal:
        return Goal(self.metric, self.options.outlierFraction)

    def trial(self, sample: Drawn) -> Trial | None:
        some = self._some(sample, _REFIT_ROWS)
        if not some or (passes := affordable_passes(some.block, self.k)) <= FEWEST_PASSES:
            return None
        refit = partial(refits.refit_kmeans, np.array(self.model.clusterCenters()), self._goal)
        return self._trial(some, refit, max(_FEWEST_ROUNDS, passes / 150))

    def own_figures(self, sample: Drawn) -> list[Figure | None]:
        if "choice" in self.summary:
            return [self._chosen("Elbow", _ELBOW, "cost", "cost"), self._criterion()]
        some = self._some(sample, _REFIT_ROWS)
        if not some or affordable_passes(some.block, self.k) <= FEWEST_PASSES:
            return []
        values = refits.values_around(self.k, len(some))
        costs = refits.cost_curve(some.block, values, self._goal, self.rng)
        return [self._marked("Elbow", f"{_ELBOW} {_quick(some)}", "cost", costs)]


class MixtureMethod(Method):
    title = "Gaussian mixture"
    objective = "log-likelihood"
    expects_round = False

    def __init__(self, subject: Subject, summary: dict[str, Any]) -> None:
        super().__init__(subject, summary)
        kind, means = COVARIANCES[self.options.covarianceType], self.model.means
        covariances = kind.expand(self.model.covariances, *means.shape)
        self._mixture = Mixture(kind, np.array(self.model.weights), means, covariances)
        self.follows_units = not kind.has_units_by_column

    def trial(self, sample: Drawn) -> Trial | None:
        some = self._some(sample, _REFIT_ROWS)
        if not some or len(some) <= 2 * self.k:
            return None
        refit = partial(refits.refit_mixture, self._mixture, self.options.regCovar)
        return self._trial(some, refit, self._passes(some) / 80)

    def own_figures(self, sample: Drawn) -> list[Figure | None]:
        if "choice" in self.summary:
            return [self._chosen("BIC", _BIC, "score", "BIC")]
        some = self._some(sample, _REFIT_ROWS)
        if not some or len(some) <= 2 * self.k or self._passes(some) < 300:
            return []
        values = refits.values_around(self.k, len(some) // 2)
        count, ridge = float(some.copies.sum()), self.options.regCovar
        bics = refits.bic_curve(some.block, count, values, self._mixture, ridge, self.rng)
        return [self._marked("BIC", f"{_BIC} {_quick(some)}", "BIC", bics)]

    def outlines(self, clusters: Ints) -> dict[int, Floats]:
        angles = np.linspace(0, 2 * np.pi, 65)
        circle = 2 * np.column_stack([np.cos(angles), np.sin(angles)])
        mixture = self._mixture
        return {
            at: mixture.kind.colour(mixture.covariances[at], circle.copy()) + mixture.means[at]
            for at in clusters.tolist()
        }

    def _passes(self, some: Drawn) -> float:
        return Starter(some.block, self._mixture.kind, None).affordable_passes(self.k)


class TreeMethod(Method):
    def __init__(self, subject: Subject, summary: dict[str, Any]) -> None:
        super().__init__(subject, summary)
        self.title = f"Agglomerative clustering, {self.options.linkage} linkage"
        self.expects_round = self.options.linkage != "single"

    def trial(self, sample: Drawn) -> Trial | None:
        if not (some := self._some(sample, _TREE_ROWS)):
            return None
        width = some.x.nnz / len(some) if is_sparse(some.x) else some.x.shape[1]
        refit = partial(refits.refit_tree, self.k, self.options.linkage, self.metric)
        return self._trial(some, refit, 1e10 / (len(some) ** 2 * (width + 100)))

    def own_figures(self, sample: Drawn) -> list[Figure | None]:
        tree = dendrogram(self.model.linkageMatrix(), self.model.leafClusters(), self.distance_unit)
        return [tree, self._criterion()]


class DensityMethod(Method):
    title = "DBSCAN"
    expects_round = False
    _thinned: tuple[Drawn, Thinned] | None = None

    def sample_rows(self) -> int:
        # Density shows only in a large sample, which few dimensions can afford. Rows become dense.
        dim = self.model.numFeatures
        return 60_000 if dim <= 3 else max(200, min(6000, 1_000_000 // dim))

    def trial(self, sample: Drawn) -> Trial | None:
        some, thinned = self._thin(sample)
        if not some.is_complete and len(some) < _ROWS_A_CLUSTER * self.k:
            return None
        caveat = ""
        if thinned.widening > 1.05:
            caveat = (
                f"The sample is thin, so eps was {thinned.widening:.2g} times as wide for it, "
                "which can join clusters that the fit tells apart."
            )
        return Trial(some, thinned.refit, _ROUNDS if len(some) < 10_000 else 5, caveat)

    def own_figures(self, sample: Drawn) -> list[Figure | None]:
        eps, least = self.model.fittedEps, self.options.minPts
        caption = (
            f"How far a row must reach to have {least:,} neighbours, itself included. Rows below "
            "eps are core. A good eps lies near the bend."
        )
        if known := self.summary.get("neighbor_distances"):
            distances = np.array(known["distances"])
        else:
            distances = np.sort(from_chord(self._thin(sample)[1].distances, self.metric))
            caption += " Estimated from a sample."
        # The farthest rows would flatten the bend.
        top = 1.1 * max(1.5 * eps, min(8 * eps, float(np.quantile(distances, 0.99))))
        across = Axis("rows, by that distance", 0, 100, suffix="%")
        up = Axis(f"distance{self.distance_unit}", 0, top)
        figure = Figure("Neighbour distances", caption, across, up)
        figure.line(np.linspace(0, 100, len(distances)), np.minimum(distances, 2 * top))
        figure.level(eps, f"eps = {eps:g}")
        return [figure, self._criterion()]

    def _thin(self, sample: Drawn) -> tuple[Drawn, Thinned]:
        if self._thinned is None:
            some = sample.evened(self.rng)
            rule = Rule(Reach(self.model.fittedEps, self.metric).radius, self.options.minPts)
            self._thinned = some, Thinned.of(some, rule, self.rng)
        return self._thinned


def method_of(subject: Subject, summary: dict[str, Any]) -> Method:
    methods = {
        "KMeansModel": KMeansMethod,
        "GaussianMixtureModel": MixtureMethod,
        "AgglomerativeClusteringModel": TreeMethod,
        "DBSCANModel": DensityMethod,
    }
    return methods[type(subject.model).__name__](subject, summary)


def _quick(some: Drawn) -> str:
    return "From quick fits" + ("." if some.is_complete else " to a sample.")
