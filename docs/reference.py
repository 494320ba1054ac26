"""Print reference.md from the parameters' declarations: `make docs`."""

import json

import clustering_spark
from clustering_spark.app.commands import commands
from clustering_spark.app.params import JobOptions
from clustering_spark.stages.declare import declarations
from clustering_spark.stages.params import ClusterOptions
from clustering_spark.stages.stage import Stage


def table(first_column, declared, name):
    lines = [f"| {first_column} | Default | Takes | Meaning |", "|---|---|---|---|"]
    for one in declared:
        default = "" if one.default is None else f"`{json.dumps(one.default)}`"
        meaning = one.help + " It does nothing." * one.ignored
        cells = [f"`{name(one)}`", default, one.expected, meaning]
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines)


def sections():
    yield "# Reference"
    yield (
        "Generated from the declarations by `make docs`. Each estimator `X` has an `XModel`, and "
        "both have `save(path)` and `load(path)`. A parameter such as `maxIter` has the "
        "methods `getMaxIter` and `setMaxIter`. In a job it is the flag `--max-iter` and the TOML "
        "key `max_iter`; `clustering-spark COMMAND --help` shows where a job's default differs."
    )
    common = declarations(ClusterOptions)
    yield "## Every clustering estimator"
    yield table("Parameter", common.values(), lambda one: one.name)
    for name in clustering_spark.__all__:
        stage = getattr(clustering_spark, name)
        if isinstance(stage, type) and issubclass(stage, Stage) and not name.endswith("Model"):
            options = stage._options_class
            shown = common if issubclass(options, ClusterOptions) else {}
            yield f"## {name}"
            yield table("Parameter", beyond(options, shown), lambda one: one.name)
    common = declarations(JobOptions)
    yield "## Flags of every job that reads rows"
    yield table("Flag", common.values(), lambda one: one.flag)
    names_of = {}
    for name, command in commands().items():
        names_of.setdefault(command.options, []).append(name)
    for options, names in names_of.items():
        shown = common if issubclass(options, JobOptions) else {}
        yield f"## Flags of {' and '.join(names)}"
        # Those that algorithms add to predict are no estimator's parameters.
        added = beyond(commands()["predict"].params, {}) if names == ["predict"] else []
        yield table("Flag", beyond(options, shown) + added, lambda one: one.flag)


def beyond(options, shown):
    return [one for name, one in declarations(options).items() if shown.get(name) != one]


def render():
    return "\n\n".join(sections())


if __name__ == "__main__":
    print(render())
