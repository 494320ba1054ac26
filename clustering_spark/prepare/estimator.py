"""The preprocessing as a pyspark.ml stage."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
from pyspark.ml import Estimator, Model

from clustering_spark.core.rows import Floats
from clustering_spark.engine.backends import is_spark_frame
from clustering_spark.engine.files import Location
from clustering_spark.engine.memory.table import MemoryTable
from clustering_spark.errors import InputError
from clustering_spark.prepare.fit import fit_recipe
from clustering_spark.prepare.memory import MemorySource
from clustering_spark.prepare.params import PreprocessOptions
from clustering_spark.prepare.recipe import Learnt, Recipe
from clustering_spark.prepare.selection import Wishes, find_vector, select, select_vector
from clustering_spark.prepare.source import Source
from clustering_spark.prepare.sql import SparkSource
from clustering_spark.stages.persistence import Stored
from clustering_spark.stages.stage import keywords
from clustering_spark.stages.storage import State


class PreprocessorModel(Stored[PreprocessOptions], Model, options=PreprocessOptions):
    """A fitted `Preprocessor`. The numbers come first in a row, then the categories' values.

    Attributes
    ----------
    categories : the values of each of `oneHotCols`
    fills, shifts, divisors : arrays with a value for each numeric feature, or one for all
    notes : what was done to each column, and which were left out

    Examples
    --------
    >>> import pandas as pd
    >>> from clustering_spark import Preprocessor
    >>> people = pd.DataFrame({"age": [20, 40], "channel": ["web", "shop"]})
    >>> model = Preprocessor(inputCols=["age"], oneHotCols=["channel"]).fit(people)
    >>> model.featureNames()
    ['age', 'channel=shop', 'channel=web']
    >>> model.toFeatures([[45, 0, 1]]).tolist()
    [[1.5, 0.0, 1.0]]
    >>> model.toInputUnits([[0, 0.5, 0.5]]).tolist()
    [[30.0, 0.5, 0.5]]
    """

    def __init__(self, learnt: Learnt | None = None) -> None:
        super().__init__()
        self._learnt = learnt or Learnt()

    @classmethod
    def of(cls, recipe: Recipe) -> "PreprocessorModel":
        return cls(recipe.learnt).setParams(**vars(recipe.options))

    @classmethod
    def identity(cls, names: list[str]) -> "PreprocessorModel":
        """One that only puts these numeric columns, or this vector column, in `outputCol`."""
        return cls().setParams(inputCols=names, scale="none")

    @property
    def recipe(self) -> Recipe:
        """The fitted steps under the current parameters, as plain data."""
        return Recipe(self.options, self._learnt)

    categories = property(lambda self: self._learnt.categories)
    fills = property(lambda self: self._learnt.fills)
    shifts = property(lambda self: self._learnt.shifts)
    divisors = property(lambda self: self._learnt.divisors)
    notes = property(lambda self: self._learnt.notes + self._learnt.warnings)

    def featureNames(self) -> list[str]:
        """The numeric columns or the vector column, then COLUMN=VALUE for each category."""
        return self.recipe.feature_names()

    def toFeatures(self, points: Any) -> Floats:
        """Points (n, d) in the input's units, as the features that `transform` makes of them."""
        return self.recipe.to_features(np.asarray(points, np.float64))

    def toInputUnits(self, points: Any) -> Floats:
        """The reverse of `toFeatures`. A category's value gets its share."""
        return self.recipe.to_input_units(points)

    def renamed(self, names: Mapping[str, str]) -> "PreprocessorModel":
        """The same preparation for data whose columns have other names."""
        return self.copy().setParams(**self.recipe.renamed(names))

    def _transform(self, dataset: Any) -> Any:
        source = source_of(dataset, self.options.columns)
        if isinstance(source, SparkSource):
            return source.with_vectors(self.recipe)
        return source.prepared(self.recipe).data

    def _format_version(self) -> int:
        return 2

    def _state(self) -> State:
        return {field.name: getattr(self._learnt, field.name) for field in fields(Learnt)}

    @classmethod
    def _restore(
        cls, state: State, folder: Location, options: PreprocessOptions
    ) -> "PreprocessorModel":
        return cls(Learnt(**state))


class Preprocessor(
    Stored[PreprocessOptions], Estimator[PreprocessorModel], options=PreprocessOptions
):
    """Turn a table's columns into features, as the jobs do before they cluster it.

    It fills gaps, takes logs, scales numbers and encodes categories. With `scale="auto"` and
    `fill="auto"` it does what a job does by default. A pandas DataFrame or a 2-D array starts no
    Spark, and gives the same model. Sparse vectors stay sparse.

    {parameters}

    Examples
    --------
    >>> import pandas as pd
    >>> from clustering_spark import Preprocessor
    >>> people = pd.DataFrame({
    ...     "customer_id": [11, 12, 15, 17, 18, 21],
    ...     "age": [23, 25, None, 58, 61, 64],
    ...     "spend": ["$210", "$180", "$240", "$1,900", "$2,150", "$2,300"],
    ...     "channel": ["web", "web", "web", "shop", "shop", "shop"],
    ... })
    >>> model = Preprocessor(scale="auto", fill="auto").fit(people)
    >>> model.featureNames()
    ['age', 'spend', 'channel=shop', 'channel=web']
    >>> model.transform(people)["features"][5].round(2).tolist()
    [0.92, 1.18, 1.41, 0.0]
    """

    __init__ = keywords(PreprocessOptions)

    def _fit(self, dataset: Any) -> PreprocessorModel:
        options = self.options
        source = source_of(dataset, options.columns)
        recipe = fit_recipe(source, options) if options.columns else _choose(source, options)
        learnt = recipe.learnt
        if source.holds_vectors(recipe) and not learnt.vector_size:
            # MLlib's stages want the size in the column's metadata.
            size = source.vector_size(source.find(recipe.numbers[0]))
            learnt = replace(learnt, vector_size=size or None)
        columns = {name: getattr(recipe.options, name) for name in ("inputCols", "oneHotCols")}
        return PreprocessorModel(learnt)._adopt(self).setParams(**columns)

    def _format_version(self) -> int:
        return 2


def source_of(data: Any, names: list[str]) -> Source:
    """`names` are for the columns of an array, which without any are x0, x1 and so on."""
    if is_spark_frame(data):
        return SparkSource(data)
    if not (names or hasattr(data, "columns") or isinstance(data, Mapping)):
        is_sparse = hasattr(data, "nnz")
        width = (data.shape if is_sparse else np.shape(data))[-1:]
        names = ["features"] if is_sparse else [f"x{at}" for at in range(sum(width))]
    return MemorySource(MemoryTable(data, names))


def _choose(source: Source, options: PreprocessOptions) -> Recipe:
    weight = {source.find(options.weightCol): "the weight"} if options.weightCol else {}
    no_categories = None if options.scale == "auto" else 'a category, used under scale="auto"'
    wishes = Wishes(left_out=weight, no_categories=no_categories)
    vector = find_vector(source, wishes)
    found = select_vector(source, wishes, vector) if vector else select(source, options, wishes)
    if not (found.numbers or found.encoded):
        raise InputError(
            f"There are no columns to prepare ({found.reasons()}). Set inputCols or oneHotCols."
        )
    options = replace(options, inputCols=found.numbers or None, oneHotCols=found.encoded or None)
    recipe = fit_recipe(source, options, found.inventory, found.gaps)
    return Recipe(options, replace(recipe.learnt, notes=found.notes() + recipe.learnt.notes))
