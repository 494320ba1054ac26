"""Every figure of quality in the docs. Each module here has `FIGURES`, a list of functions.

A function takes the `Bench` and yields pairs of a case and its result. Its docstring is the title.
"""

import logging
import pkgutil
from importlib import import_module

from benchmarks.harness import Bench, MissingData


def run(bench: Bench) -> None:
    logging.getLogger("clustering_spark").setLevel(logging.ERROR)
    lacking = []
    for module in pkgutil.iter_modules(__path__):
        for figure in import_module(f"{__name__}.{module.name}").FIGURES:
            if bench.wants(name := f"{module.name} {figure.__name__}"):
                print(f"\n{name}: {figure.__doc__}\n\n| Case | Result |\n|---|---|")
                try:
                    for case, result in figure(bench):
                        print(f"| {case} | {result} |", flush=True)
                except MissingData as error:
                    lacking.append(str(error))
    if lacking:
        raise SystemExit(
            f"\nNot measured, for want of {', '.join(dict.fromkeys(lacking))} under {bench.data}. "
            "docs/benchmarks.md says where the files come from; give their folder as --data."
        )
