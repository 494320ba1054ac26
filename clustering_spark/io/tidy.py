"""Clearing up, which must neither fail a complete run nor hide why another one failed."""

from collections.abc import Callable
from contextlib import suppress

from clustering_spark.engine.progress import report
from clustering_spark.errors import StorageError


def twice(step: Callable[[], None]) -> None:
    """Try a step that can be repeated once more if storage fails."""
    with suppress(StorageError):
        return step()
    return step()


def tidy(step: Callable[[], None]) -> None:
    """Remove scratch files. If storage will not, say so and leave them to the next run."""
    try:
        twice(step)
    except StorageError as error:
        report(f"Leaving scratch files for the next run to remove. {error}")
