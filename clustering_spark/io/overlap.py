"""Refuse an output that overlaps what the job reads."""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote

from pyspark.sql import SparkSession

from clustering_spark.engine.files import Location
from clustering_spark.engine.spark.files import matches_glob
from clustering_spark.errors import InputError


class OverlapError(InputError):
    """The output lies in something that the job reads, or holds it."""


def check_input_path(spark: SparkSession, output: Location, source: Location) -> None:
    """By name alone, so that it can come before anything is written. `source` may be a glob."""
    target, pattern = _parts(str(output)), _parts(str(source))
    _check_outside(pattern, target, "input")
    head = "/".join(target[: len(pattern)])
    if head == "/".join(pattern) or (
        re.search(r"\*|\?|\[.+\]|\{.+\}", str(source))
        and len(target) >= len(pattern)
        # A file of that very name is no pattern.
        and not source.exists()
        and matches_glob(spark, "/".join(pattern), head)
    ):
        raise _inside("input")


def check_input_files(output: Location, files: Iterable[str], *, is_table: bool) -> None:
    target = _parts(str(output))
    for folder in {file.rpartition("/")[0] for file in files}:
        for parts in (_parts(folder), _parts(unquote(folder))):
            _check_outside(parts, target, "input")
            # A table is its files' folder, less the levels of its partitions.
            while is_table and "=" in parts[-1]:
                parts.pop()
            if is_table and target[: len(parts)] == parts:
                raise _inside("input")


def check_model(output: Location, model: Location) -> None:
    target, parts = _parts(str(output)), _parts(str(model))
    _check_outside(parts, target, "model")
    if target[: len(parts)] == parts:
        raise _inside("model")


def _check_outside(source: list[str], target: list[str], what: str) -> None:
    if source[: len(target)] == target:
        raise OverlapError(
            f"The output holds this job's own {what}, which a run never replaces. "
            "Give another --output."
        )


def _inside(what: str) -> OverlapError:
    return OverlapError(
        f"The output is inside the {what}, so it would become part of it. "
        f"Give an --output outside the {what}."
    )


def _parts(uri: str) -> list[str]:
    """One spelling for each place: no links on the local disk, no login in a URI."""
    if uri.startswith("file:"):
        uri = os.path.realpath("/" + uri.removeprefix("file:").lstrip("/"))
    return re.sub(r"://[^/@]*:[^/@]*@", "://", uri).rstrip("/").split("/")
