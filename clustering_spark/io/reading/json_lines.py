"""JSON Lines, and files that hold one JSON array of objects."""

import json
import pickle
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from clustering_spark.engine.spark.columns import column, quoted
from clustering_spark.errors import InputError, listed
from clustering_spark.io.params import ReadOptions
from clustering_spark.io.reading.failures import file_name, not_a_number
from clustering_spark.io.reading.files import Files
from clustering_spark.io.reading.heads import peek
from clustering_spark.io.reading.limits import check_columns, check_depth
from clustering_spark.io.reading.numbers import Notation
from clustering_spark.io.reading.profile import ColumnInfo, Opened, identifier_name
from clustering_spark.io.reading.scan import read_lines, split_texts
from clustering_spark.io.reading.sql import WHOLE_FILES, cached, settings

_CORRUPT, _FILE = "__unreadable_record", "__file_of_record"
_OTHER_ENCODINGS = {
    # Spark 4 otherwise knows only Latin-1 beside Unicode, and cuts values out as if UTF-8.
    "spark.sql.legacy.javaCharsets": "true",
    "spark.sql.json.enableExactStringParsing": "false",
}
_NOT_BRACKETS = r"""(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|[^\[\]{}"']+)+"""
# A key that has a number, or is empty.
_KEY = re.compile(r'("(?<!\\")[^"\\]*(?:\\.[^"\\]*)*")\s*:(?:\s*[-0-9]|(?<=[\s{,]"":))')
# Spark's own cast is too lenient: it reads "12d" as 12.
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_CODE = r"^(0\d|\+\d+$|-?\d{16,}$)"  # A double would not give back 007, +47 or a long id.


def read_json(files: Files, options: ReadOptions, cleanup: ExitStack) -> Opened:
    """One pass outlines the text, one finds each key's type, and one caches the rows."""
    head, codec = peek(files, files.uris[0], options.text_encoding)
    first, line_end = head.strip().partition("\n")[0].strip(", \t\r"), "\n".encode(codec)
    spans_lines = "\n" in head.strip() and first[0] + first[-1] not in ("{}", "[]")
    objects, keys = Counter[str](), set[str]()
    with settings(files.spark, WHOLE_FILES if spans_lines else {}):
        parts = read_lines(files, line_end).mapInArrow(partial(_outline, codec), "found binary")
        for found in (pickle.loads(part) for (part,) in parts.collect()):
            if isinstance(found, InputError):
                raise found
            objects, keys = objects + found[0], keys | found[1]
    reader = files.reader("json").options(mode="PERMISSIVE", columnNameOfCorruptRecord=_CORRUPT)
    reader = reader.options(multiLine=spans_lines, samplingRatio=1.0)
    if codec != "utf-8":
        reader = reader.option("lineSep", line_end.decode("latin-1"))
        cleanup.enter_context(settings(files.spark, _OTHER_ENCODINGS))
    if not codec.startswith("utf"):  # Spark's parser tells the Unicode encodings by itself.
        reader = reader.option("encoding", codec)
    with settings(files.spark, {"spark.sql.caseSensitive": "true"}):
        df = files.load(reader)
    check_columns(len(df.columns), options.source)
    if df.columns == [_CORRUPT]:
        raise _not_json(files.uris[0], "")
    clashes = Counter(name.lower() for name in df.columns) - Counter({*map(str.lower, df.columns)})
    if clashes or '""' in keys:
        raise InputError(
            f'{options.source} has a key, "{next(iter(clashes), "")}", that is empty or is written '
            "in two letter cases, and Spark would drop its values. Rename it."
        )
    cache = cached(df.withColumn(_FILE, F.input_file_name()), cleanup)
    if _CORRUPT in df.columns and (bad := cache.select(_FILE, _CORRUPT).dropna().first()):
        raise _not_json(bad[0], f": {bad[1].strip()[:200]!r}")
    # Spark reads the first value of a line, or of a file, and drops the rest in silence.
    for uri, lost in (objects - Counter(dict(cache.groupBy(_FILE).count().collect()))).items():
        raise _not_json(uri, f", or a second array, so that {lost:,} object(s) cannot be read")
    return _typed(cache, {json.loads(key, strict=False) for key in keys}, head, options)


def _not_json(uri: str, detail: str) -> InputError:
    return InputError(
        f"{file_name(uri)} has a line that is not one JSON object{detail}. Correct it; the file "
        "must hold one object a line, or one array of objects."
    )


def _outline(codec: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Each file's count of outermost objects, and the keys that have a number; or an error."""
    found: Any = (objects := Counter[str](), keys := set[str]())
    try:
        for uri, _, texts in split_texts(batches, codec, "\n".encode(codec)):
            levels = np.zeros((2, 1), int)  # Open braces, and open square brackets.
            for text in texts:
                keys.update(_KEY.findall(text))
                left = pc.replace_substring_regex(text, _NOT_BRACKETS, "").as_py()
                marks = np.frombuffer(f" {left}".encode(), "S1")
                steps = (marks == [[b"{"], [b"["]]).astype(int) - (marks == [[b"}"], [b"]"]])
                levels = levels[:, -1:] + steps.cumsum(axis=1)
                check_depth(levels.sum(axis=0).max(), file_name(uri))
                objects[uri] += int(np.sum((steps[0] > 0) & (levels[0] <= 1)))
    except InputError as error:
        found = error
    yield pa.record_batch([pa.array([pickle.dumps(found)])], ["found"])


def _typed(cache: DataFrame, numeric: set[str], head: str, options: ReadOptions) -> Opened:
    """Spark sorts the keys, and makes text of numbers that have a "NA" among them."""
    types, order = dict(cache.drop(_FILE).dtypes), dict[str, None]()
    for text in [head[max(head.find("{"), 0) :], *head.split("\n", 100)[:100]]:
        with suppress(ValueError, TypeError):
            order |= dict.fromkeys(json.JSONDecoder().raw_decode(text.strip())[0])
    values = {name: quoted(name) for name in [*order, *types] if name in types}
    columns, converted, missing = {}, [], Notation(None, options.markers).missing
    for name in (n for n in values if n in numeric and types[n] == "string"):
        cell = F.trim(column(name))
        is_number = cell.rlike(_NUMBER)
        has_codes, share, stray = (
            cache.where(~F.lower(cell).isin(*missing))
            .agg(
                F.max(cell.rlike(_CODE)),
                F.avg(is_number.cast("int")),
                F.max(F.when(~is_number, F.array(_FILE, F.substring(cell, 1, 100)))),
            )
            .head(1)[0]
        )
        if identifier_name(name) or has_codes or (stray and share < 0.5):
            continue
        if stray:
            problem = not_a_number(name, file_name(stray[0]), stray[1])
            columns[name] = ColumnInfo("text", problem=problem)
        else:
            values[name] = f"try_cast({quoted(name)} as double)"
            converted.append(name)
    note = f"Read the text among the numbers of {listed(converted)} as numbers or as missing."
    df = cache.selectExpr(list(values.values())).toDF(*values)
    return Opened(df, [note] if converted else [], columns=columns, settled=options.settled())
