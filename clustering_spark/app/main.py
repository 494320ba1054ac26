"""The program behind `clustering-spark` and `spark-submit jobs/cluster.py`."""

import re
import sys
import traceback
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from clustering_spark.app.options import parse
from clustering_spark.app.params import JobOptions
from clustering_spark.app.session import Session, explain_crash
from clustering_spark.app.terminal import Terminal
from clustering_spark.errors import InputError, SetupError, StorageError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def main() -> NoReturn:
    # PySpark's notices about its own future are for programmers, not for a job's user.
    for category in (FutureWarning, DeprecationWarning):
        warnings.simplefilter("ignore", category)
    sys.exit(run(sys.argv[1:]))


def run(argv: Sequence[str], spark: "SparkSession | None" = None) -> int:
    """Run one command. Return 0 if it is done, 2 if the input or options are wrong, else 1."""
    session, terminal = Session(spark), Terminal()
    try:
        request = parse(argv, partial(_read_config, session))
        if isinstance(request.options, JobOptions):
            # Before the job's imports, the slowest of which load while the JVM starts.
            session.get(request.options)
        import_module(f"{__package__}.{request.command.module}").run(request, session, terminal)
        return 0
    except SystemExit:  # From --help and --version.
        return 0
    except (InputError, SetupError, StorageError) as error:
        status, message = 2 if isinstance(error, InputError) else 1, str(error)
    except KeyboardInterrupt:
        status, message = 1, "Interrupted."
    except Exception:
        status, message = 1, explain_crash(traceback.format_exc())
    finally:
        terminal.end_progress()
        session.close()
    terminal.say(message, "error", "bold red")
    return status


def _read_config(session: Session, uri: str) -> str:
    """A plain path is on this machine, as is a file shipped with --files. A URI needs Spark."""
    if re.match(r"\w[\w+.-]+:/", uri):
        from clustering_spark.app.job import read_uri

        content = read_uri(session.get(), uri, "--config")
    else:
        try:
            content = Path(uri).read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read --config {uri}: {error.strerror}.") from None
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            "The file of --config is not UTF-8, as TOML must be. Save it so."
        ) from None
