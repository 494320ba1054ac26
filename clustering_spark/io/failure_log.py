"""OUTPUT.failed.log, for clusters that hide a job's exit status and its messages.

It lies beside the output, where a job may have no rights. So it never decides how a job ends.
"""

from contextlib import suppress

from clustering_spark.engine.files import Location
from clustering_spark.errors import StorageError
from clustering_spark.io.tidy import twice

_HEAD = b"A clustering-spark job that was to write the folder of this name failed.\n\n"


def leave_reason(output: Location, reason: str) -> None:
    log = _beside(output)
    with suppress(OSError):
        if not log.exists() or _is_ours(log):
            try:
                log.write_bytes(_HEAD + reason.encode(errors="replace") + b"\n")
            except StorageError:
                # A full disk leaves an empty file, which would pass for somebody else's.
                log.delete()


def clear_reason(output: Location) -> None:
    log = _beside(output)
    with suppress(OSError):
        twice(lambda: log.delete() if log.exists() and _is_ours(log) else None)


def _beside(output: Location) -> Location:
    return output.parent / f"{output.name}.failed.log"


def _is_ours(log: Location) -> bool:
    return not log.is_folder() and log.read_bytes().startswith(_HEAD)
