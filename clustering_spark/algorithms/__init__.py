"""One package an algorithm. Each declares itself in its `__init__.py`, as ALGORITHM."""

import pkgutil
from functools import cache
from importlib import import_module

from clustering_spark.stages.algorithm import Algorithm


@cache
def known() -> dict[str, Algorithm]:
    """By command: those in this folder, then those that were registered."""
    packages = (module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)
    found = (import_module(f"{__name__}.{name}").ALGORITHM for name in packages)
    return {each.command: each for each in sorted(found, key=lambda each: each.command)}


def register(algorithm: Algorithm) -> None:
    """Give an algorithm from elsewhere its job, and let `predict` and `load` open its runs."""
    known()[algorithm.command] = algorithm


def saved_as(class_name: str) -> Algorithm | None:
    """The algorithm whose saved model names this class."""
    return next((each for each in known().values() if each.saved_name == class_name), None)
