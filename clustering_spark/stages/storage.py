"""The one writer and one reader of every stage: JSON and Parquet, with a format version.

metadata/part-00000   one line of JSON, in the form that pyspark.ml's pipelines look for
data/NAME.parquet     an array, flattened into the column "value"; the JSON has its shape
"""

import json
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JJavaError
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter

from clustering_spark.engine.files import Location
from clustering_spark.engine.runner import State as State
from clustering_spark.engine.spark.files import locate
from clustering_spark.errors import InputError
from clustering_spark.stages.stage import Declared, Stage

FORMAT_VERSION = 1
_METADATA = "metadata/part-00000"

T = TypeVar("T", bound="Stored[Any]")


class Stored(Stage[Declared], MLWritable, MLReadable[Any]):
    """A stage that can be saved. One with more than parameters overrides the private methods."""

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls: type[T]) -> "MLReader[T]":
        return _Reader(cls)

    def _state(self) -> State:
        return {}

    def _save_tables(self, folder: Location) -> None:
        """Write whatever is too large for `_state` under `folder`."""

    @classmethod
    def _restore(cls: type[T], state: State, folder: Location) -> T:
        """A stage from its state. Its parameters are set afterwards."""
        return cls(**state)


def write_table(table: pa.Table, file: Location) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=False, write_page_checksum=True)
    file.write_bytes(sink.getvalue())


def read_table(file: Location) -> pa.Table:
    source = pa.BufferReader(file.read_bytes())
    return pq.ParquetFile(source, page_checksum_verification=True).read()


def write_arrays(folder: Location, state: State) -> dict[str, Any]:
    """Write the state's arrays, and return the JSON from which `read_arrays` restores it all."""
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    for name, array in arrays.items():
        write_table(pa.table({"value": array.ravel()}), folder / f"{name}.parquet")
    return {
        "shapes": {name: array.shape for name, array in arrays.items()},
        "values": {name: value for name, value in state.items() if name not in arrays},
    }


def read_arrays(folder: Location, index: Mapping[str, Any]) -> State:
    state = dict(index["values"])
    for name, shape in index["shapes"].items():
        state[name] = np.array(read_table(folder / f"{name}.parquet")["value"]).reshape(shape)
    return state


@contextmanager
def unless_damaged(
    what: str, remedy: str = "Restore it from a copy, or fit it again."
) -> Iterator[None]:
    """Whatever the `with` block cannot make sense of is damage to the files that it reads."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, OSError, Py4JJavaError) as error:
        raise InputError(f"{what} is damaged. {remedy}") from error


def check_version(what: str, version: int, newest: int) -> None:
    if version > newest:
        raise InputError(
            f"{what} has format version {version}, and this release reads up to {newest}. "
            "Upgrade clustering-spark."
        )


def _public_name(stage: type) -> str:
    """The name by which pipelines find the class, which holds wherever its file moves."""
    ours = stage.__module__.startswith("clustering_spark.")
    return f"{'clustering_spark' if ours else stage.__module__}.{stage.__name__}"


class _Writer(MLWriter):
    def __init__(self, stage: Stored[Any]) -> None:
        super().__init__()
        self._stage = stage

    def save(self, path: str | Path) -> None:
        target = locate(self.sparkSession, path)
        if target.exists() and not self.shouldOverwrite:
            raise InputError(f"{path} already exists. Replace it with write().overwrite().save().")
        # Whatever is there stays until the new copy is whole; the model may even read from it.
        token = uuid.uuid4().hex[:8]
        fresh, old = (target.parent / f"{target.name}.{role}-{token}" for role in ("new", "old"))
        try:
            self._write(fresh)
        except BaseException:
            fresh.delete()
            raise
        if target.exists():
            target.move_to(old)
        fresh.move_to(target)
        old.delete()

    def _write(self, folder: Location) -> None:
        stage = self._stage
        stage._save_tables(folder)
        metadata = {
            "class": _public_name(type(stage)),
            "formatVersion": FORMAT_VERSION,
            "timestamp": int(time.time() * 1000),
            "sparkVersion": self.sparkSession.version,
            "uid": stage.uid,
            "paramMap": {param.name: value for param, value in stage._paramMap.items()},
            "defaultParamMap": {p.name: value for p, value in stage._defaultParamMap.items()},
            "state": write_arrays(folder / "data", stage._state()),
        }
        (folder / _METADATA).write_bytes(json.dumps(metadata).encode())


class _Reader(MLReader[T]):
    def __init__(self, stage_class: type[T]) -> None:
        super().__init__()
        self._class = stage_class

    def load(self, path: str | Path) -> T:
        folder = locate(self.sparkSession, path)
        name = self._class.__name__
        if not (folder / _METADATA).exists():
            raise InputError(f"{path} holds no {name} saved by clustering-spark. Check the path.")
        with unless_damaged(f"The {name} in {path}"):
            return self._read(folder, json.loads((folder / _METADATA).read_bytes()))

    def _read(self, folder: Location, metadata: dict[str, Any]) -> T:
        if metadata["class"] != (wanted := _public_name(self._class)):
            raise InputError(f"{folder} holds a {metadata['class']}, not a {wanted}.")
        check_version(f"The model in {folder}", metadata["formatVersion"], FORMAT_VERSION)
        stage = self._class._restore(read_arrays(folder / "data", metadata["state"]), folder)
        stage._resetUid(metadata["uid"])
        stage._setDefault(**metadata["defaultParamMap"])
        return stage.setParams(**metadata["paramMap"])
