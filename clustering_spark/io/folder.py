"""A run's folder: claimed, written in staging, and published in place of an earlier run."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

from clustering_spark.engine.files import Location
from clustering_spark.engine.progress import report
from clustering_spark.errors import InputError, StorageError
from clustering_spark.io.claim import RUN_ID, Claim
from clustering_spark.io.failure_log import clear_reason
from clustering_spark.io.swap import SUMMARY as SUMMARY
from clustering_spark.io.swap import entries, is_cleared, is_whole, move, read_summary, swap
from clustering_spark.io.tidy import tidy, twice

FORMAT_VERSION = 1
_STAGING = "_staging-"
# Where the job that wrote the output's run died, if it did not live to clear up.
_Death = Literal["before publishing", "after publishing"] | None


class RunFolder:
    """Write a run's files under `staged`, then call `publish`."""

    def __init__(self, output: Location, staging: Location, overwrite: bool, options: str) -> None:
        self.output = output
        self.staged = staging / "new"
        # There for as long as no other run has taken over.
        self.marker = staging / "ours"
        # The checksum of the rows for which the output already holds this command's run.
        self.rows_done: str | None = None
        self._staging = staging
        self._overwrite = overwrite
        self._options = options
        self._difference = ""

    def is_ours(self) -> bool:
        return self.marker.exists()

    def check_ours(self) -> None:
        if not self.is_ours():
            raise StorageError(f"Another run took over {self.output} while this one stalled.")

    def check_room(self) -> list[str]:
        """Refuse an output in which this run would replace what it may not. Gives what it will."""
        return self._check_room(read_summary(self.output))

    def publish(self, summary: dict[str, Any], rows: str | None = None) -> None:
        """`rows` is the checksum of the input's rows."""
        self.check_ours()
        replaced = self.check_room()
        files: set[str] = set()
        for entry in self.staged.children():
            if entry.name not in replaced and (self.output / entry.name).exists():
                raise _foreign(self.output, entry.name)
            files.update(_files(entry))
        checksums = {"options": self._options, "rows": rows}
        summary = {"format_version": FORMAT_VERSION, **summary, "checksums": checksums}
        draft = self._staging / SUMMARY
        draft.write_bytes(to_json(summary | {"files": sorted(files)}))

        def commit() -> None:
            self.check_ours()
            move(draft, self.staged / SUMMARY)
            swap(self.output, self._staging, replaced)

        try:
            # Until the swap is done the output holds no run, so one fault must not end it.
            twice(commit)
        except StorageError as error:
            raise StorageError(f"{error} Repeat the command to finish publishing.") from error
        clear_reason(self.output)

    def _open(self, resume: bool, death: _Death) -> None:
        earlier = read_summary(self.output)
        checksums = earlier.get("checksums")
        if isinstance(checksums, dict) and checksums.get("options") == self._options:
            is_retry = resume or (death is not None and not self._overwrite)
            if is_retry and self._present(earlier) >= set(earlier["files"]):
                self.rows_done = checksums.get("rows")
            # This command's own attempt, which nobody has seen.
            self._overwrite |= death == "before publishing"
        elif checksums and resume:
            self._difference = " with other options"
        if self.rows_done is None:
            self._check_room(earlier)
        else:
            self._difference = " of other rows"

    def _check_room(self, earlier: dict[str, Any]) -> list[str]:
        if not earlier:
            for child in self.output.children():
                if not child.name.startswith(("_", ".", "lost+found")):
                    raise _foreign(self.output, child.name)
            return []
        if not self._overwrite:
            raise InputError(
                f"{self.output} already holds a run{self._difference}. "
                "Give another --output, or --overwrite."
            )
        for file in sorted(self._present(earlier).difference(earlier["files"])):
            raise _foreign(self.output, file)
        return entries(earlier)

    def _present(self, earlier: dict[str, Any]) -> set[str]:
        """The files that lie where the earlier run wrote."""
        names = entries(earlier)
        tops = (child for child in self.output.children() if child.name in names)
        return {file for top in tops for file in _files(top)}


@contextmanager
def staged_run(
    output: Location, overwrite: bool, options: str = "", resume: bool = False
) -> Iterator[RunFolder]:
    """`options` is a checksum of the command, by which a repeat knows the run that it made."""
    with _claimed(output) as (claim, death):
        staging = output / f"{_STAGING}{claim.id}"
        folder = RunFolder(output, staging, overwrite, options)
        folder._open(resume, death)
        try:
            folder.marker.write_bytes(b"")
            yield folder
        finally:
            tidy(lambda: None if is_whole(staging) else staging.delete())


def finish_swap(run: Location) -> None:
    """Before reading `run`, complete a swap that left it without its summary."""
    if run.is_folder() and not (run / SUMMARY).exists() and any(map(is_whole, _stagings(run))):
        with _claimed(run):
            pass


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
def _claimed(output: Location) -> Iterator[tuple[Claim, _Death]]:
    """Have the folder alone, with whatever dead runs left in it finished or removed."""
    is_new = not output.exists()
    if not is_new and not output.is_folder():
        raise InputError(f"The output {output} is a file. Give a folder.")
    claim = Claim(output)
    try:
        try:
            claim.take()
        except StorageError:
            _refuse_file_above(output)
            raise
        yield claim, _clear_up(output)
    finally:
        claim.release()
        if is_new:
            with suppress(OSError):
                output.delete_if_empty()


def _refuse_file_above(output: Location) -> None:
    with suppress(StorageError):
        above = output.parent
        while not above.exists() and str(above) != str(above.parent):
            above = above.parent
        if above.exists() and not above.is_folder():
            raise InputError(f"The output is under {above}, which is a file. Give a folder.")


def _clear_up(output: Location) -> _Death:
    death: _Death = None
    for staging in _stagings(output):
        if is_whole(staging):
            report("Finishing an earlier run's swap, which was cut short")
            swap(output, staging)
            death = "before publishing"
        elif death is None and is_cleared(staging):
            death = "after publishing"
        tidy(staging.delete)
    return death


def _stagings(output: Location) -> list[Location]:
    return [child for child in output.children() if re.fullmatch(_STAGING + RUN_ID, child.name)]


def _files(entry: Location) -> Iterator[str]:
    """A file, or those under a folder. Spark's parts, which differ in a number, are one name."""
    if entry.is_folder():
        yield from (f"{entry.name}/{file}" for child in entry.children() for file in _files(child))
    elif entry.name != ".DS_Store":
        yield re.sub(r"part-\d+-", "part-*-", entry.name)


def _foreign(output: Location, name: str) -> InputError:
    return InputError(
        f'{output} holds "{name}", which is not part of a complete run, so it is not replaced. '
        "Move it away, or give another --output."
    )
