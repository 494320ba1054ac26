"""Time the product beside its peers. Each module here with a `run(bench)` is a benchmark."""

import argparse
import os
import pkgutil
from importlib import import_module
from pathlib import Path

from benchmarks.harness import HEADER, Bench

found = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
names = [name for name in found if name not in ("__main__", "harness")]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", help=f"any of {', '.join(names)}; by default all")
parser.add_argument("--only", nargs="+", default=[], help="parts of the workloads' names")
parser.add_argument("--seed", type=int, default=1, help="of the generated data")
parser.add_argument("--runs", type=int, default=3, help="warm runs of each quick contender")
parser.add_argument("--rows", type=int, help="of the table benchmark, in place of ten million")
parser.add_argument("--no-peers", dest="peers", action="store_false")
parser.add_argument(
    "--data",
    type=Path,
    default=os.environ.get("DATA", "data"),
    help="the folder of public data sets",
)
arguments = vars(parser.parse_args())
chosen = arguments.pop("names") or names
bench = Bench(**arguments)
if chosen != ["quality"]:
    print(HEADER)
for name in chosen:
    import_module(f"benchmarks.{name}").run(bench)
