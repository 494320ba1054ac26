"""JSON Lines, and files that hold one JSON array of objects."""

import json
from contextlib import ExitStack, suppress
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from clustering_spark.engine.spark.columns import quoted
from clustering_spark.errors import InputError, listed
from clustering_spark.io.params import ReadOptions
from clustering_spark.io.reading.encoding import not_encoded
from clustering_spark.io.reading.failures import file_name, not_a_number
from clustering_spark.io.reading.files import Files
from clustering_spark.io.reading.heads import peek, read_head
from clustering_spark.io.reading.limits import check_columns
from clustering_spark.io.reading.numbers import MISSING, Notation
from clustering_spark.io.reading.profile import ColumnInfo, Opened, identifier_name
from clustering_spark.io.reading.records import split_lines
from clustering_spark.io.reading.sql import cached, first_stray, settings

_CORRUPT, _FILE = "__unreadable_record", "__file_of_record"
_OTHER_ENCODINGS = {
    # Spark 4 otherwise knows only Latin-1 beside Unicode, and cuts values out as if UTF-8.
    "spark.sql.legacy.javaCharsets": "true",
    "spark.sql.json.enableExactStringParsing": "false",
}


def read_json(files: Files, options: ReadOptions, cleanup: ExitStack) -> Opened:
    """One pass finds every key, which a sample could miss; a second one caches the rows."""
    text, codec = _start(files, files.uris[0], options)
    first, line_end, _ = text.partition("\n")
    is_array = text.startswith("[") and bool(line_end) and not first.rstrip().endswith("]")
    # Spark reads the first value of a multiLine file and drops the rest in silence.
    for uri in files.uris[1:] if is_array else ():
        if (other := _start(files, uri, options)[0]) and not other.startswith("["):
            raise InputError(
                f"{file_name(uri)} holds JSON lines, but other files hold arrays. Choose files of "
                "one kind with a pattern."
            )
    records = _first_records(text, file_name(files.uris[0]))
    reader = files.reader("json").options(mode="PERMISSIVE", columnNameOfCorruptRecord=_CORRUPT)
    if is_array or len(records) > 1:
        reader = reader.option("multiLine", is_array)
    if codec != "utf-8":
        reader = reader.option("lineSep", "\n".encode(codec).decode("latin-1"))
        cleanup.enter_context(settings(files.spark, _OTHER_ENCODINGS))
    if not codec.startswith("utf"):  # Spark's parser tells the Unicode encodings by itself.
        reader = reader.option("encoding", codec)
    df = files.load(reader)
    check_columns(len(df.columns), options.source)
    cache = cached(df.withColumn(_FILE, F.input_file_name()), cleanup)
    _refuse_corrupt(cache, codec)
    return _typed(cache, records, options)


def _start(files: Files, uri: str, options: ReadOptions) -> tuple[str, str]:
    """A file's first text and its codec. Only an array may fill one long line."""
    text, codec = peek(files, uri, options.text_encoding)
    if not text.lstrip().startswith("["):
        text = read_head(files, uri, options.text_encoding).text
    return text.lstrip(), codec


def _first_records(text: str, file: str) -> list[Any]:
    is_array, records = text.startswith("["), []
    for line in [text[1:]] if is_array else split_lines(text):
        with suppress(json.JSONDecodeError, RecursionError):  # Spark's verdict counts.
            record, end = json.JSONDecoder().raw_decode(line.strip())
            # Spark would read the first of two values on a line and drop the second.
            if not is_array and line.strip()[end:].strip(" ,"):
                raise _not_json(file, line)
            records.append(record)
    return records


def _refuse_corrupt(cache: DataFrame, codec: str) -> None:
    if _CORRUPT in cache.columns:
        for record, uri in cache.select(_CORRUPT, _FILE).dropna().head(1):
            if codec == "utf-8" and "\ufffd" in record:
                raise not_encoded(file_name(uri), codec)
            raise _not_json(file_name(uri), record)


def _not_json(file: str, record: str) -> InputError:
    return InputError(
        f"{file} has a line that is not one JSON object: {record.strip()[:200]!r}. Correct it; the "
        "file must hold one object a line, or one array of objects."
    )


def _typed(cache: DataFrame, records: list[Any], options: ReadOptions) -> Opened:
    """Spark sorts the keys, and makes text of numbers that have a "NA" among them."""
    pairs = [pair for record in records if isinstance(record, dict) for pair in record.items()]
    types = {name: kind for name, kind in cache.dtypes if name not in (_FILE, _CORRUPT)}
    order = [name for name in dict.fromkeys([*(key for key, _ in pairs), *types]) if name in types]
    numeric = {key for key, value in pairs if type(value) in (int, float)}
    mixed = [n for n in order if n in numeric and types[n] == "string" and not identifier_name(n)]
    missing = MISSING | Notation(None, options.markers).text_markers
    expressions, columns, converted = {name: quoted(name) for name in order}, {}, []
    for name in mixed:
        if stray := first_stray(cache, [name], missing, _FILE):
            problem = not_a_number(name, file_name(stray[2]), stray[1])
            columns[name] = ColumnInfo("text", problem=problem)
        else:
            expressions[name] = f"try_cast({quoted(name)} as double) {quoted(name)}"
            converted.append(name)
    note = f"Read the text among the numbers of {listed(converted)} as numbers or as missing."
    df = cache.selectExpr(list(expressions.values()))
    return Opened(df, [note] if converted else [], columns=columns)
