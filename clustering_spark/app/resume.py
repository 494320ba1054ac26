"""A fit's saved iterations, from which --resume goes on after the driver has died.

OUTPUT/_resume/N/NAME.parquet   the model's arrays
OUTPUT/_resume/N/state.json     written last; the highest N that has one counts
"""

import hashlib
import json
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from clustering_spark import __version__
from clustering_spark.app.job import Job
from clustering_spark.engine.files import Location
from clustering_spark.engine.runner import State, checkpointing
from clustering_spark.errors import InputError
from clustering_spark.prepare.estimator import PreprocessorModel
from clustering_spark.stages.storage import read_arrays, unless_damaged, write_arrays

FORMAT_VERSION = 1
# The most of a fit's time that goes into saving it. Slow passes are all saved, quick ones seldom.
SHARE_OF_TIME = 0.05
# A fit that ends in a refusal leaves nothing behind, unless it took longer than this.
_WORTH_KEEPING_SECONDS = 300
_INDEX = "state.json"
# The job's own options that shape the model. The others change the rows, or only the output.
_SHAPING = ("columns", "exclude", "scale", "missing", "log", "oneHot", "na", "where", "initFrom")
_REMEDY = "Repeat that run's command, or leave out --resume to start again."


@contextmanager
def resumable(job: Job, prepare: PreprocessorModel, start: dict[str, Any]) -> Iterator[None]:
    """Save the fit in the `with` block as it goes. `start` is the model that it was given."""
    if not hasattr(job.request.options, "resume"):
        yield
        return
    store = _Store(job, [vars(prepare.options), prepare._state(), start])
    # The saved iterations outlast the fit, in case the driver dies while it writes the run.
    job.cleanup.push(store.close)
    with checkpointing(store):
        yield


class _Store:
    def __init__(self, job: Job, preparation: Any) -> None:
        self._job = job
        self._folder = job.folder.output / "_resume"
        self._preparation = preparation
        request = job.request
        values = vars(request.params) | {name: getattr(request.options, name) for name in _SHAPING}
        declared = request.command.declared
        # Digests, since a value may be a secret or a large matrix.
        self._flags = {declared[name].flag: _digest(value) for name, value in values.items()}
        self._next_save = -math.inf
        self._keep_from = time.monotonic() + _WORTH_KEEPING_SECONDS

    def load(self, fingerprint: str) -> State | None:
        folder, index = self._latest()
        if not self._job.request.options.resume:
            if index:
                self._job.note(
                    "An unfinished fit in the output is replaced. --resume continues one."
                )
            return None
        if not index:
            self._job.note("There is no unfinished fit to resume, so this one starts afresh.")
            return None
        self._keep_from = -math.inf
        remedy = "Leave out --resume to start again."
        with unless_damaged(f"The saved fit in {self._folder}", remedy):
            self._check(index, fingerprint)
            state = read_arrays(folder, index["state"])
        self._job.note(f"Resumed after iteration {len(state['history'])}.")
        return state

    def save(self, fingerprint: str, state: State) -> None:
        if (began := time.monotonic()) < self._next_save:
            return
        self._job.folder.check_ours()
        earlier = self._saves()
        folder = self._folder / str(int(earlier[0].name) + 1 if earlier else 0)
        index = {
            "format_version": FORMAT_VERSION,
            "release": __version__,
            "algorithm": self._job.request.command.name,
            "flags": self._flags,
            "input": self._input(fingerprint),
            "state": write_arrays(folder, state),
        }
        (folder / _INDEX).write_bytes(json.dumps(index).encode())
        for old in earlier:
            (old / _INDEX).delete()
            old.delete()
        self._next_save = began + (time.monotonic() - began) / SHARE_OF_TIME

    def close(self, failure: type[BaseException] | None, *_: Any) -> None:
        """Remove the saves once nobody will want them."""
        if failure is None or (issubclass(failure, InputError) and self._is_disposable()):
            for folder in self._saves():
                folder.delete()
            if self._folder.exists() and not self._folder.children():
                self._folder.delete()

    def _is_disposable(self) -> bool:
        """Whether the saves are this run's own work, and little of it."""
        has_saved = self._next_save > -math.inf
        return has_saved and time.monotonic() < self._keep_from and self._job.folder.is_ours()

    def _check(self, index: dict[str, Any], fingerprint: str) -> None:
        if (index["format_version"], index["release"]) != (FORMAT_VERSION, __version__):
            change = f"was made by release {index['release']}, and this is {__version__}"
        elif index["algorithm"] != self._job.request.command.name:
            change = f"is one of {index['algorithm']}"
        elif flags := [flag for flag, now in self._flags.items() if index["flags"][flag] != now]:
            change = f"had another {' and '.join(flags)}"
        elif index["input"] != self._input(fingerprint):
            raise InputError(
                "Cannot resume: the input has changed since the unfinished fit read it. "
                "Restore it, or leave out --resume to start again."
            )
        else:
            return
        raise InputError(f"Cannot resume: the unfinished fit {change}. {_REMEDY}")

    def _input(self, fingerprint: str) -> str:
        """The fingerprint is of the prepared rows, which a change of units leaves as they were."""
        return _digest([fingerprint, self._preparation])

    def _latest(self) -> tuple[Location, dict[str, Any]]:
        for folder in self._saves():
            # An index that was cut short is not JSON, and the save before it is still there.
            with suppress(ValueError):
                if (folder / _INDEX).exists():
                    return folder, json.loads((folder / _INDEX).read_bytes())
        return self._folder, {}

    def _saves(self) -> list[Location]:
        """The newest first."""
        children = self._folder.children() if self._folder.exists() else []
        numbered = [child for child in children if child.name.isdecimal()]
        return sorted(numbered, key=lambda child: -int(child.name))


def _digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, default=np.ndarray.tolist)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
