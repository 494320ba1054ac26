"""Where a fit saves its iterations, in a folder that may also hold the user's own files.

OUTPUT/_resume/N.saving         written first and removed last: it says that the folder N is ours
OUTPUT/_resume/N/NAME.parquet   the model's arrays
OUTPUT/_resume/N/state.json     written last; the highest N that has one counts
"""

import json
import re
from contextlib import suppress
from itertools import count
from typing import Any

from clustering_spark.engine.files import Location
from clustering_spark.errors import InputError

_INDEX = "state.json"
_INDEX_KEYS = {"format_version", "release", "algorithm", "flags", "input", "state"}
_NAME = re.compile(r"(0|[1-9][0-9]*)(\.saving)?")


class Saves:
    def __init__(self, output: Location) -> None:
        self._folder = output / "_resume"

    def latest(self) -> tuple[Location, dict[str, Any]]:
        """The newest complete save and its index, which is empty if there is none."""
        for number in self._ours(self._names()):
            if index := self._index(number):
                return self._folder / str(number), index
        return self._folder, {}

    def begin(self) -> Location:
        """A new folder for a save's arrays."""
        names = self._names()
        first = max(self._ours(names), default=-1) + 1
        number = next(n for n in count(first) if str(n) not in names)
        (self._folder / f"{number}.saving").write_bytes(b"")
        return self._folder / str(number)

    def complete(self, folder: Location, index: dict[str, Any]) -> None:
        """Make that save the only one."""
        (folder / _INDEX).write_bytes(json.dumps(index).encode())
        for number in self._ours(self._names()):
            if str(number) != folder.name:
                self._remove(number)

    def clear(self) -> None:
        # The oldest first, so that what is left at any time is the best to go on from.
        for number in reversed(self._ours(self._names())):
            self._remove(number)
        self._folder.delete_if_empty()

    def _names(self) -> set[str]:
        if self._folder.is_folder():
            return {child.name for child in self._folder.children()}
        if self._folder.exists():
            raise InputError(f"{self._folder} is a file, where a fit saves itself. Move it away.")
        return set()

    def _ours(self, names: set[str]) -> list[int]:
        """The newest first."""
        numbers = {int(found[1]) for found in map(_NAME.fullmatch, names) if found}
        return sorted(
            (n for n in numbers if f"{n}.saving" in names or self._index(n)), reverse=True
        )

    def _index(self, number: int) -> dict[str, Any]:
        file = self._folder / f"{number}/{_INDEX}"
        if file.exists():
            # One that was cut short is not JSON, and the save before it is still there.
            with suppress(ValueError):
                index = json.loads(file.read_bytes())
                if isinstance(index, dict) and index.keys() >= _INDEX_KEYS:
                    return index
        return {}

    def _remove(self, number: int) -> None:
        for name in (f"{number}/{_INDEX}", str(number), f"{number}.saving"):
            (self._folder / name).delete()
