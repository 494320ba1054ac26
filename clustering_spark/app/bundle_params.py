"""The options of the bundle command."""

import re
from dataclasses import dataclass
from typing import Literal

from clustering_spark.errors import InputError
from clustering_spark.stages.declare import Options, option


@dataclass(frozen=True, kw_only=True)
class BundleOptions(Options):
    output: str = option("dist", "The folder to write to, on this machine.")
    overwrite: bool = option(False, "Replace a cluster.py that is not this release's own.")
    archive: bool = option(
        False,
        "Also fetch the native dependencies with pip and pack them, for a cluster that lacks them.",
    )
    pythonVersion: str | None = option(
        None, "For the archive: the cluster's Python, such as 3.11. By default this one's."
    )
    machine: Literal["x86_64", "aarch64"] | None = option(
        None, "For the archive: the cluster's processors. By default x86_64."
    )

    def validate(self) -> None:
        if not self.output.strip() or re.match(r"\w[\w+.-]+:/", self.output):
            raise InputError(
                "A bundle is written on this machine. Give --output FOLDER, then copy its files."
            )
        if (self.pythonVersion or self.machine) and not self.archive:
            raise InputError("pythonVersion and --machine describe the archive. Add --archive.")
        if self.pythonVersion and not re.fullmatch(r"3\.[1-9]\d", self.pythonVersion):
            raise InputError(
                "pythonVersion must be 3.10 or later, in two parts. "
                'In a TOML file it needs quotes: "3.10".'
            )
