"""Messages for input that cannot be read, with no secret in them."""

import re
import shlex
from urllib.parse import quote, unquote

from clustering_spark.errors import InputError
from clustering_spark.io.params import ReadOptions

_HIDDEN = "***"
_SECRET_KEY = r"[\w.-]*(?:pass|pwd|secret|token|credential|key|sig|sas|auth)[\w.-]*"
# Read options that are safe to show. Any other may be some connector's secret.
_PLAIN_OPTIONS = re.compile(
    "sep|delimiter|quote|escape|comment|header|encoding|charset|nullvalue|nanvalue|multiline|mode|"
    "inferschema|mergeschema|recursivefilelookup|pathglobfilter|basepath|numfeatures|driver|"
    "dbtable|versionasof|timestampasof|ignorecorruptfiles|ignoremissingfiles",
    re.IGNORECASE,
)
_SECRETS_IN_URIS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"://[^/\s:@]*:(?!\d+/)(\S+)@",  # user:password@host
        r"\b(?:https?|ftp)://([^/\s:@]+)@",
        r"jdbc:oracle:\w+:[^/\s]+/(\S+)@",
        rf"[?&;]{_SECRET_KEY}=(\{{[^}}]*\}}|[^&;\s]+)",
    )
]

_FILE = re.compile(
    r"(?:while reading file|footer for file|ORC file|File)[: ]+(?:\w+\{path=)?(\w+:/[^\s;]+)"
)
_DAMAGE = re.compile(
    "is not a Parquet file|Malformed ORC|Unexpected end of (?:input )?stream|not a gzip file|"
    "incorrect header check|incorrect data check|invalid (?:block type|distance|code|stored)|"
    "crc (?:error|check)|ChecksumException|ParquetDecodingException|can not read class|"
    "CANNOT_READ_FILE_FOOTER|Could not read footer|FAILED_READ_FILE|error while reading file"
)
# Spark wraps these too as failures to read a file, but a second try may succeed.
_NOT_THE_INPUT = re.compile("OutOfMemoryError|Timeout|Connection reset|TaskKilled")
# Later in a job, these would be about its output or its model.
_OPENING_CAUSES = [
    (r"PATH_NOT_FOUND|Path does not exist", "{input} does not exist. Check --input."),
    (
        r"TABLE_OR_VIEW_NOT_FOUND|SCHEMA_NOT_FOUND",
        "The catalog has no table {input}. Check --table, and Spark's catalog settings.",
    ),
    (
        r"DATA_SOURCE_NOT_FOUND|Failed to find data source",
        "Spark has no data source for {input}: {cause} Check --format, and give spark-submit the "
        "connector with --packages.",
    ),
    (
        r"No FileSystem for scheme|Class \S+FileSystem not found",
        "Spark cannot reach {input}: {cause} Give spark-submit the connector with --packages.",
    ),
    (
        r"CANNOT_MERGE_\w+|Failed (?:to merge|merging)",
        "The files of {input} give one column different types: {cause} Write them with one schema.",
    ),
    (r"UNABLE_TO_INFER_SCHEMA", "{input} is empty. Check the export that wrote it."),
    (
        r"indices should be one-based",
        "{input} is not LIBSVM as Spark reads it: {cause} Number the features from 1, in order.",
    ),
]


def file_name(uri: str) -> str:
    """A file's URI as a person would write it."""
    return re.sub(r"^file:/+", "/", unquote(uri))


def not_a_number(column: str, file: str, value: str) -> str:
    return (
        f'column "{column}" in {file} has the value "{value}", which is not a number. Correct it, '
        f"count it as missing with --na {shlex.quote(value)}, or leave the column out with "
        f"--exclude {shlex.quote(column)}."
    )


def corrupt(file: str, failure: str) -> str:
    return (
        f"{file} is corrupt, cut short or in another format: {_cause(failure)} Write the file "
        "again, or give its --format."
    )


def redact(text: str, options: ReadOptions) -> str:
    """Hide the passwords and tokens of the input's URI and of its read options."""
    pairs = [pair.partition("=") for pair in options.readOption or []]
    private = [(key, value) for key, _, value in pairs if not _PLAIN_OPTIONS.fullmatch(key.strip())]
    secrets = {value for key, value in private if re.fullmatch(_SECRET_KEY, key.strip(), re.I)}
    for uri in (options.input or "", *(value for _, value in private)):
        secrets.update(found for pattern in _SECRETS_IN_URIS for found in pattern.findall(uri))
    secrets |= {spelled for s in secrets for spelled in (quote(s), unquote(s))}
    for key, value in private:
        text = text.replace(f"{key}={value}", f"{key}={_HIDDEN}")
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        # Whole words only, or a one-letter password would shred the message.
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", _HIDDEN, text)
    return text


def explain_failure(error: BaseException, options: ReadOptions) -> InputError | None:
    """The InputError for a failure that the input caused, even inside a task; else None."""
    message = _explain(redact(_full_text(error), options), options)
    return InputError(redact(message, options)) if message else None


def opening_failure(error: Exception, options: ReadOptions) -> InputError | None:
    """As `explain_failure`, for the time when nothing but the input has been touched."""
    message = str(error) if isinstance(error, InputError) else _explain_opening(error, options)
    return InputError(redact(message, options)) if message else None


def _explain_opening(error: Exception, options: ReadOptions) -> str | None:
    text = redact(_full_text(error), options)  # Before it is cut, perhaps inside a secret.
    for pattern, message in _OPENING_CAUSES:
        if re.search(pattern, text):
            return message.format(input=options.source, cause=_cause(text))
    if (explained := _explain(text, options)) or not _is_refusal(error, text):
        return explained
    cause = _cause(text)
    return f"Spark cannot read {options.source}: {cause} Check the input and its options."


def _is_refusal(error: Exception, text: str) -> bool:
    """Whether the data source rejected the request, as against Spark or this program failing."""
    kinds = (
        "Analysis|Parse|IllegalArgument|SQL\\w*|ClassNotFound|URISyntax|AccessDenied|FileNotFound"
    )
    found = re.search(
        f"({kinds}|NumberFormat|UnsupportedOperation)Exception", f"{type(error)} {text}"
    )
    return bool(found) and "PythonException" not in str(type(error))


def _explain(text: str, options: ReadOptions) -> str | None:
    if _NOT_THE_INPUT.search(re.sub(r"(?m)^\s+at .*", "", text)):
        return None
    if re.search("FILE_NOT_EXIST|underlying files have been updated", text):
        return f"A file of {options.source} went away. Run again once nothing writes there."
    if _DAMAGE.search(text):
        file = _FILE.search(text)
        return corrupt(file_name(file[1].rstrip(".")) if file else options.source, text)
    if options.where and re.search("CAST_INVALID_INPUT|DIVIDE_BY_ZERO", text):
        return f"--where fails on a row: {_cause(text)}"
    return None


def _full_text(error: BaseException) -> str:
    """The message with its chain of causes, of which PySpark may show only the first."""
    java = getattr(error, "_origin", None) or getattr(error, "java_exception", None)
    causes: list[str] = []
    while java is not None and len(causes) < 20:
        causes.append(f"Caused by: {java.toString()}")
        java = java.getCause()
    return "\n".join([*map(str, error.args[:1]), str(error), *causes])


def _cause(text: str) -> str:
    """The first line of the innermost cause, without its class's name."""
    line = (re.findall(r"Caused by: (.*)", text) or text.strip().splitlines() or [""])[-1]
    line = re.sub(r"^([\w$]+\.)+[\w$]+: |\[[A-Z_.]+\] | SQLSTATE: \w+.*", "", line)
    return line[:300].rstrip(". ;:") + "."
