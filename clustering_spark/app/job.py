"""What every job on Spark shares: its input, its folder, its messages and how it fails."""

import logging
import re
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pyspark.sql import SparkSession

from clustering_spark import __version__
from clustering_spark.app.options import PATHS, Request, with_flags
from clustering_spark.app.session import Session
from clustering_spark.app.terminal import Terminal
from clustering_spark.engine.files import Location
from clustering_spark.engine.progress import log, report, watching
from clustering_spark.engine.spark import files
from clustering_spark.engine.spark.sharing import is_shared
from clustering_spark.errors import InputError, StorageError
from clustering_spark.io import overlap
from clustering_spark.io.folder import RunFolder, leave_reason, staged_run
from clustering_spark.io.params import ReadOptions
from clustering_spark.io.reading import Input, explain_failure, read_input, redact


@dataclass
class Job:
    spark: SparkSession
    request: Request
    terminal: Terminal
    # Undone when the job ends, however it ends.
    cleanup: ExitStack
    folder: RunFolder = field(init=False)
    # Where a failure may leave its reason: nowhere, until that is known to be outside the input.
    reason_beside: Location | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def claim_output(self, model: Location | None = None) -> None:
        """Check the output before any long work. `model` is one that the job reads."""
        options = self.request.options
        output = locate(self.spark, options.output, "--output")
        if model:
            overlap.check_model(output, model)
        if options.input:
            source = locate(self.spark, options.input, "--input")
            overlap.check_input_path(self.spark, output, source)
            self.reason_beside = output
        self.folder = self.cleanup.enter_context(staged_run(output, options.overwrite))
        # Spark would report success, and leave each executor's rows on its own disk.
        if not is_shared(self.spark, self.folder.marker):
            raise InputError(
                f"The executors cannot see {output}, which is on the driver's own disk. Give an "
                "--output that they share: a URI such as hdfs:// or s3://, or a common mount."
            )

    def read(self, more_na: list[str] | None = None) -> Input:
        options = self.request.options
        if more_na:
            options = replace(options, na=list(dict.fromkeys(more_na + (options.na or []))))
        report("Reading the input")
        data = read_input(self.spark, options)
        self.cleanup.callback(data.release)
        overlap.check_input_files(self.folder.output, data.files, is_table=not options.input)
        self.reason_beside = self.folder.output
        self.warn(*data.notes)
        return data

    def note(self, *messages: str) -> None:
        """Say what the job decided, on the terminal and in the summary."""
        self._tell(messages, self.notes, "note", "cyan")

    def warn(self, *messages: str) -> None:
        """Likewise for what the user may want to act on."""
        self._tell(messages, self.warnings, "warning", "yellow")

    def publish(self, summary: dict[str, Any], **settled: Any) -> None:
        """Complete the run. `settled` are options whose values the job worked out."""
        request = self.request
        values = vars(request.options) | vars(request.params) | settled
        params = {
            declared.key: self._redacted(values[name])
            for name, declared in request.command.declared.items()
            if values[name] is not None and not declared.ignored
        }
        versions = {"clustering_spark": __version__, "spark": self.spark.version}
        said = {"notes": self.notes, "warnings": self.warnings}
        self.folder.publish(summary | said | {"params": params, "versions": versions})

    def _tell(self, messages: tuple[str, ...], kept: list[str], label: str, style: str) -> None:
        for message in messages:
            kept.append(self.terminal.redact(with_flags(message, self.request.command)))
            self.terminal.say(kept[-1], label, style)

    def _redacted(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._redacted(item) for item in value]
        return self.terminal.redact(value) if isinstance(value, str) else value


@contextmanager
def open_job(request: Request, session: Session, terminal: Terminal) -> Iterator[Job]:
    terminal.redact = partial(_hide_secrets, request.options)
    with ExitStack() as cleanup:
        cleanup.enter_context(watching(terminal.progress))
        # The job prints a model's warnings itself, in terms of its flags.
        log.addHandler(silencer := logging.NullHandler())
        cleanup.callback(log.removeHandler, silencer)
        job = Job(session.get(request.options), request, terminal, cleanup)
        try:
            yield job
        except Exception as error:
            known = _input_error(error) or explain_failure(error, request.options)
            reason = with_flags(str(known), request.command) if known else traceback.format_exc()
            if job.reason_beside:
                leave_reason(job.reason_beside, terminal.redact(reason))
            if known:
                raise InputError(reason) from None
            raise


def _hide_secrets(options: ReadOptions, text: str) -> str:
    for name in PATHS:
        if ":" in (uri := getattr(options, name, None) or ""):
            text = redact(text, ReadOptions(input=uri))
    return redact(text, options)


def _input_error(error: Exception) -> InputError | None:
    """The error itself, or one that a Python worker raised and Spark wrapped in its own."""
    if isinstance(error, InputError):
        return error
    raised = re.search(r"^clustering_spark\.errors\.InputError: (.*)", str(error), re.MULTILINE)
    return InputError(raised[1]) if raised else None


def locate(spark: SparkSession, uri: str, flag: str) -> Location:
    try:
        return files.locate(spark, uri)
    except (InputError, StorageError) as error:
        message = str(error).replace(uri, f"{flag} {uri}", 1)
        raise type(error)(redact(message, ReadOptions(input=uri))) from None


def read_uri(spark: SparkSession, uri: str, flag: str) -> bytes:
    file = locate(spark, uri, flag)
    try:
        if file.exists() and not file.is_folder():
            return file.read_bytes()
        raise InputError(f"{flag} {uri} is not a file. Check the path.")
    except (InputError, StorageError) as error:
        raise type(error)(redact(str(error), ReadOptions(input=uri))) from None
