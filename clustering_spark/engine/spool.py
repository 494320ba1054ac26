"""Somewhere for a task to put what arrives in no useful order, and may not fit in memory."""

import os
import pickle
import tempfile
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

_IN_MEMORY_BYTES = 96 << 20


class Spool:
    """Values by key, in a nameless scratch file once they are many. Close it when done."""

    def __init__(self) -> None:
        # Spark's own scratch disk, where there is one: /tmp is often small on a cluster.
        folder = os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] or None
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=folder)  # noqa: SIM115
        self.places: dict[Any, list[int]] = defaultdict(list)

    def add(self, key: Hashable, value: Any) -> None:
        self.places[key].append(self._file.seek(0, os.SEEK_END))
        pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)

    def read(self, key: Hashable) -> Iterator[Any]:
        for place in self.places.get(key, ()):
            self._file.seek(place)
            yield pickle.load(self._file)

    def close(self) -> None:
        self._file.close()
