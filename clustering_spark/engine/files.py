"""Files by URI, through Hadoop's file system, so that the driver may run anywhere."""

import copy
import re
import tempfile
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession


def literal(path: object) -> str:
    """A path for Spark's readers, which would take a name such as "run[1]" for a pattern."""
    return re.sub(r"[][{}*?\\]", r"\\\g<0>", str(path))


class Location:
    """A file or folder on any file system that Spark can reach."""

    def __init__(self, spark: SparkSession, uri: str | Path) -> None:
        jvm: Any = spark.sparkContext._jvm
        self._hadoop_path = jvm.org.apache.hadoop.fs.Path
        path = self._hadoop_path(str(uri))
        self.fs = path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
        self.path = self.fs.makeQualified(path)
        if self.path.toUri().getScheme() == "file":
            # Without the .crc files, which go stale when a person edits a file.
            self.fs = self.fs.getRawFileSystem()

    def __str__(self) -> str:
        return str(self.path.toString())

    def __truediv__(self, name: str) -> "Location":
        return self._at(self._hadoop_path(self.path, name))

    @property
    def name(self) -> str:
        return str(self.path.getName())

    @property
    def parent(self) -> "Location":
        return self._at(self.path.getParent() or self.path)

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    def is_folder(self) -> bool:
        return bool(self.fs.isDirectory(self.path))

    def children(self) -> list["Location"]:
        return [self._at(status.getPath()) for status in self.fs.listStatus(self.path)]

    def make_folder(self) -> None:
        self.fs.mkdirs(self.path)

    def delete(self) -> None:
        """Remove the file, or the folder and all that it holds, if it is there."""
        self.fs.delete(self.path, True)

    def move_to(self, target: "Location") -> None:
        # Hadoop would move a folder into an existing target, not in place of it.
        if target.exists() or not self.fs.rename(self.path, target.path):
            raise OSError(f"Could not move {self.name} to {target.name}.")

    # Contents go through a scratch file: Py4J would send them as Base64 text.

    def read_bytes(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder, "content")
            self.fs.copyToLocalFile(False, self.path, self._hadoop_path(f"file:{scratch}"), True)
            return scratch.read_bytes()

    def write_bytes(self, content: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder, "content")
            scratch.write_bytes(content)
            self.fs.copyFromLocalFile(False, True, self._hadoop_path(f"file:{scratch}"), self.path)

    def _at(self, path: Any) -> "Location":
        other = copy.copy(self)
        other.path = path
        return other
