"""Opening the input with the reader that its format needs."""

import re
from contextlib import ExitStack

from pyspark.sql import DataFrame, SparkSession

from clustering_spark.engine.spark.columns import quoted
from clustering_spark.errors import InputError, listed
from clustering_spark.io.params import ReadOptions
from clustering_spark.io.reading.delimited import read_delimited
from clustering_spark.io.reading.failures import file_name
from clustering_spark.io.reading.files import Files
from clustering_spark.io.reading.json_lines import read_json
from clustering_spark.io.reading.profile import Opened
from clustering_spark.io.reading.sql import cached, settings

_SYNONYMS = {"tsv": "csv", "jsonl": "json", "ndjson": "json"}
_NANOSECONDS = re.compile(r"(?m)^( +)\w+ int64 (.+) \(TIMESTAMP\(NANOS,(true|false)\)\)")
_FILE_FORMATS = ("csv", "json", "parquet", "orc", "libsvm")
_LOSSY_OPTIONS = {
    "mode": "dropmalformed",
    "ignorecorruptfiles": "true",
    "ignoremissingfiles": "true",
}


def open_source(
    spark: SparkSession, options: ReadOptions, cleanup: ExitStack
) -> tuple[Opened, list[str]]:
    """The rows, and the URIs of the files that they come from."""
    for key, value in options.known_options().items():
        if _LOSSY_OPTIONS.get(key) == value.strip().lower():
            raise InputError(
                f"--read-option {key}={value} would drop rows without counting them. Correct the "
                "input, or choose its files with a pattern."
            )
    reader = spark.read.options(**options.source_options())
    if options.table:
        df = reader.table(options.table)
        return Opened(df, []), df.inputFiles()
    name = (options.format or "").strip()
    name = _SYNONYMS.get(name.lower(), name.lower() if name.lower() in _FILE_FORMATS else name)
    if not name or name in _FILE_FORMATS:
        if not options.input:
            raise InputError(f"--format {name} reads files. Name them with --input.")
        files = Files(spark, options.input, options.source_options())
        name = name or files.detect_format(options.text_encoding)
        if name in _FILE_FORMATS:
            return _read_files(files, name, options, cleanup), files.uris
    df = reader.format(name).load(options.input)
    # A job scans its input several times, and a database may be slow or change meanwhile.
    return Opened(cached(df, cleanup), []), df.inputFiles()


def _read_files(files: Files, name: str, options: ReadOptions, cleanup: ExitStack) -> Opened:
    if name == "csv":
        return read_delimited(files, options, cleanup)
    if name == "json":
        return read_json(files, options, cleanup)
    if name == "libsvm":
        return Opened(cached(files.load(files.reader(name)), cleanup), [])
    # Without merging, the columns are those of whichever file Spark opens first.
    reader = files.reader(name).option("mergeSchema", "true")
    if "datetimerebasemode" not in options.known_options():
        # Spark 4's default. Spark 3.5 would refuse dates such as 0001-01-01.
        reader = reader.option("datetimeRebaseMode", "CORRECTED")
    try:
        return Opened(files.load(reader), [])
    except Exception as error:
        if "TIMESTAMP(NANOS" not in str(error):
            raise
    cleanup.enter_context(settings(files.spark, {"spark.sql.legacy.parquet.nanosAsLong": "true"}))
    return _with_timestamps(files.load(reader), files)


def _with_timestamps(df: DataFrame, files: Files) -> Opened:
    """pandas writes times in nanoseconds, which Spark reads only as integers."""
    expressions = {}
    for uri in files.uris:
        for indent, name, is_utc in _NANOSECONDS.findall(files.parquet_schema(uri)):
            if len(indent) > 2:
                raise InputError(
                    f'{file_name(uri)} has nanosecond times nested in "{name}", which Spark cannot '
                    "read. Write them as microseconds."
                )
            epoch = "timestamp_micros(0)" if is_utc == "true" else "timestamp_ntz'1970-01-01'"
            micros = f"({quoted(name)} div 1000)"
            expressions[name] = f"{epoch} + interval '0.000001' second * {micros} {quoted(name)}"
    note = f"Read the times in {listed(expressions)} to the microsecond, as Spark keeps them."
    return Opened(df.selectExpr([expressions.get(n, quoted(n)) for n in df.columns]), [note])
