"""Where the page must show a feature otherwise than by its plain mean."""

from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from clustering_spark.core.groups import sum_by_label
from clustering_spark.core.rows import Floats, Ints, dense
from clustering_spark.explain.drawn import Drawn
from clustering_spark.prepare import steps
from clustering_spark.prepare.recipe import Recipe


class FeatureView:
    """Rare values of a category are pooled, since they could point at a person.

    A stray value is moved in, since it would swamp a mean. And what the model saw on a scale like
    a log's is judged on that scale: in its own units, a long tail hides all other differences.
    """

    def __init__(self, recipe: Recipe | None, names: list[str], sample: Drawn, groups: int) -> None:
        self.names, self.sample, self._groups = list(names), sample, groups
        self.is_share = np.zeros(len(names), np.bool_)
        self.categories: list[slice] = []
        self._pools: list[Ints] = []
        self.with_strays = self._reshaped = np.empty(0, np.intp)
        if recipe and len(recipe.feature_names()) == len(names):
            self._find_shares(recipe)
            self._find_reshaped(recipe)
        if self._pools or len(self.with_strays):
            values = self._pooled(dense(sample.values).copy())
            for j, low, high in recipe.learnt.strays if recipe else ():
                values[:, j] = values[:, j].clip(low, high)
            self.sample = replace(sample, values=values)
        self._means, self._overall, _ = self._by_group(self.sample.values, self.with_strays)
        means, overall, deviations = self._by_group(sample.x, self._reshaped)
        self._gaps = (means - overall) / np.where(deviations > 0, deviations, np.inf)

    @property
    def pooled_away(self) -> list[int]:
        return [feature for pool in self._pools for feature in pool[1:]]

    def overall(self, means: Floats) -> Floats:
        means[self.with_strays] = self._overall
        return self._pooled(means[None])[0]

    def means(self, ids: Ints, means: Floats) -> Floats:
        """From the exact ones (n, d), which are overwritten."""
        found = self._means[ids]
        means[:, self.with_strays] = np.where(np.isnan(found), means[:, self.with_strays], found)
        return self._pooled(means)

    def gaps(self, ids: Ints, gaps: Floats) -> Floats:
        """Likewise. A group that the sample lacks keeps its own."""
        found = self._gaps[ids]
        gaps[:, self._reshaped] = np.where(np.isnan(found), gaps[:, self._reshaped], found)
        return gaps

    def _find_shares(self, recipe: Recipe) -> None:
        learnt, count = recipe.learnt, len(recipe.numbers)
        self.is_share[count:] = True
        for j in learnt.flags:
            self.is_share[j] = (learnt.shifts[j], learnt.divisors[j]) == (0, 0.5)
        edges = accumulate(map(len, learnt.categories), initial=count)
        self.categories = [slice(*span) for span in pairwise(edges)]
        for name, span, rare in zip(recipe.encoded, self.categories, learnt.rare, strict=False):
            if rare:
                self._pools.append(span.start + np.array(rare))
                for feature in self._pools[-1]:
                    self.names[feature] = f"{name}=(rare values)"

    def _find_reshaped(self, recipe: Recipe) -> None:
        curved = [
            step.where for step in recipe.steps if step.function in (steps.log, steps.compress)
        ]
        self._reshaped = np.flatnonzero(np.any(curved, axis=0))
        self.with_strays = np.array([j for j, *_ in recipe.learnt.strays], np.intp)

    def _pooled(self, x: Floats) -> Floats:
        for pool in self._pools:
            x[:, pool[0]] = x[:, pool].sum(axis=1)
            x[:, pool[1:]] = 0
        return x

    def _by_group(self, x: Floats, features: Ints) -> tuple[Floats, Floats, Floats]:
        """From the sample, over the rows that have a value: means by group, mean and deviation."""
        if not len(features):
            return np.empty((self._groups, 0)), np.empty(0), np.empty(0)
        sample = self.sample
        is_known = np.isfinite(dense(sample.values[:, features]))
        x, ids = np.where(is_known, dense(x[:, features]), 0), sample.ids % self._groups
        sums, weights = (
            sum_by_label(each, sample.w, ids, self._groups) for each in (x, is_known.astype(float))
        )
        total = np.where(is_known.any(axis=0), weights.sum(axis=0), np.nan)
        overall = sums.sum(axis=0) / total
        variance = sample.w @ (is_known * (x - overall) ** 2) / total
        return sums / np.where(weights > 0, weights, np.nan), overall, np.sqrt(variance)
