"""A run's folder: written in staging, then swapped in with summary.json last.

OUTPUT/_staging-RUN/new/      the run being written; complete once it has its summary.json
OUTPUT/_staging-RUN/old/      the run that it replaces, while the swap lasts
OUTPUT/_staging-RUN/cleared   says that all of the old run is out of the way

Every step of the swap can be repeated, so the next command finishes one that was cut short.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from clustering_spark.engine.files import Location
from clustering_spark.engine.progress import report
from clustering_spark.errors import InputError, StorageError
from clustering_spark.io.claim import Claim

SUMMARY = "summary.json"
FORMAT_VERSION = 1
_STAGING = "_staging-"
_FAILED = b"A clustering-spark job that was to write the folder of this name failed.\n\n"


class RunFolder:
    """Write a run's files under `staged`, then call `publish`."""

    def __init__(self, output: Location, staging: Location, overwrite: bool) -> None:
        self.output = output
        self.staged = staging / "new"
        # There for as long as no other run has taken over.
        self.marker = staging / "ours"
        self._staging = staging
        self._overwrite = overwrite

    def is_ours(self) -> bool:
        return self.marker.exists()

    def check_ours(self) -> None:
        if not self.is_ours():
            raise InputError(f"Another run took over {self.output} while this one stalled.")

    def publish(self, summary: dict[str, Any]) -> None:
        self.check_ours()
        self.check_room()
        for entry in self.staged.children():
            if (self.output / entry.name).exists() and entry.name not in _entries(self.output):
                raise _foreign(self.output, entry.name)
        files = sorted(set(_files(self.staged)))
        summary = {"format_version": FORMAT_VERSION, **summary, "files": files}
        (self._staging / SUMMARY).write_bytes(to_json(summary))
        (self._staging / SUMMARY).move_to(self.staged / SUMMARY)
        _swap(self.output, self._staging)
        log = _failure_log(self.output)
        if log and log.exists():
            log.delete()

    def check_room(self) -> None:
        """Refuse an output in which this run would replace anything that it may not."""
        written = _written(self.output)
        if not written:
            for child in self.output.children():
                if not child.name.startswith(("_", ".", "lost+found")):
                    raise _foreign(self.output, child.name)
        elif not self._overwrite:
            raise InputError(
                f"{self.output} already holds a run. Give another --output, or --overwrite."
            )
        for name in _entries(self.output):
            if (self.output / name).is_folder():
                for file in set(_files(self.output / name, f"{name}/")).difference(written):
                    raise _foreign(self.output, file)


@contextmanager
def staged_run(output: Location, overwrite: bool) -> Iterator[RunFolder]:
    with _claimed(output) as claim:
        staging = output / f"{_STAGING}{claim.id}"
        folder = RunFolder(output, staging, overwrite)
        folder.check_room()
        try:
            folder.marker.write_bytes(b"")
            yield folder
        finally:
            if not (folder.staged / SUMMARY).exists():
                staging.delete()


def finish_swap(run: Location) -> None:
    """Before reading `run`, complete a swap that left it without its summary."""
    if run.is_folder() and not (run / SUMMARY).exists() and any(map(_is_whole, _stagings(run))):
        with _claimed(run):
            pass


def leave_reason(output: Location, reason: str) -> None:
    """Beside the output, for clusters that hide a job's exit status and its messages."""
    with suppress(StorageError):
        if log := _failure_log(output):
            log.write_bytes(_FAILED + reason.encode(errors="replace") + b"\n")


def to_json(value: Any) -> bytes:
    return json.dumps(_finite(value), indent=2, allow_nan=False).encode() + b"\n"


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def _claimed(output: Location) -> Iterator[Claim]:
    """Have the folder alone, with whatever dead runs left in it finished or removed."""
    is_new = not output.exists()
    if not is_new and not output.is_folder():
        raise InputError(f"The output {output} is a file. Give a folder.")
    claim = Claim(output)
    try:
        claim.take()
        for staging in _stagings(output):
            if _is_whole(staging):
                report("Finishing an earlier run's swap, which was cut short")
                _swap(output, staging)
            else:
                staging.delete()
        yield claim
    finally:
        claim.release()
        if is_new:
            with suppress(StorageError):
                output.delete_if_empty()


def _stagings(output: Location) -> list[Location]:
    return [c for c in output.children() if re.fullmatch(_STAGING + "[0-9a-f]{24}", c.name)]


def _is_whole(staging: Location) -> bool:
    return (staging / "new" / SUMMARY).exists()


def _swap(output: Location, staging: Location) -> None:
    new, old, cleared = staging / "new", staging / "old", staging / "cleared"
    if not cleared.exists():
        old.make_folder()
        _move(output / SUMMARY, old / SUMMARY)
        for name in _entries(old):
            _move(output / name, old / name)
        cleared.write_bytes(b"")
    for entry in sorted(new.children(), key=lambda entry: entry.name == SUMMARY):
        _move(entry, output / entry.name)
    staging.delete()


def _move(source: Location, target: Location) -> None:
    """Move whatever is still to be moved: an object store may have copied only a part."""
    if not source.exists():
        return
    if source.is_folder() and target.is_folder():
        for child in source.children():
            _move(child, target / child.name)
        source.delete()
    else:
        target.delete()
        source.move_to(target)


def _written(run: Location) -> set[str]:
    """The files that the folder's run wrote, by its summary; none if it holds no run."""
    with suppress(ValueError, KeyError, TypeError):
        if (run / SUMMARY).exists():
            summary = json.loads((run / SUMMARY).read_bytes())
            if summary["format_version"] and summary["algorithm"]:
                return set(map(str, summary["files"]))
    return set()


def _entries(run: Location) -> set[str]:
    """The run's files and folders at the top, less its summary."""
    names = {file.partition("/")[0] for file in _written(run)}
    return {name for name in names if re.fullmatch(r"\w[\w.-]*", name)}


def _files(folder: Location, prefix: str = "") -> Iterator[str]:
    """The files under a folder. Spark's parts, which differ only in their number, are one name."""
    for child in folder.children():
        if child.is_folder():
            yield from _files(child, f"{prefix}{child.name}/")
        elif child.name != ".DS_Store":
            yield prefix + re.sub(r"part-\d+-", "part-*-", child.name)


def _foreign(output: Location, name: str) -> InputError:
    return InputError(
        f'{output} holds "{name}", which is not part of a complete run, so it is not replaced. '
        "Move it away, or give another --output."
    )


def _failure_log(output: Location) -> Location | None:
    """None if the name is taken by somebody else's file."""
    log = output.parent / f"{output.name}.failed.log"
    if log.exists() and (log.is_folder() or not log.read_bytes().startswith(_FAILED)):
        return None
    return log
