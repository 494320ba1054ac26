"""Cutting delimited text into columns of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from clustering_spark.errors import InputError
from clustering_spark.io.reading.limits import MAX_LINE_BYTES, check_line
from clustering_spark.io.reading.numbers import SPACES

# Stands in for a separator of several characters, which neither parser takes.
_UNIT_SEPARATOR = "\x1f"
_QUOTE_ADVICE = (
    'Write a quote inside quotes as "". If the file writes it as \\", add --read-option '
    "escape='\\'; if its quotes are plain text, add --read-option quote=''."
)


class OpenQuoteError(InputError):
    """The text ended inside a quoted value."""


@dataclass(frozen=True)
class Dialect:
    separator: str  # A space stands for any run of spaces and tabs.
    quote: str = '"'
    backslashes: bool = False  # A quote inside quotes is \", as Spark writes it, and not "".
    comment: str = ""
    padded: bool = False  # A space follows each separator.

    def parse(self, lines: Iterable[str], *, strict: bool = False) -> Any:
        """A `csv.reader` of these lines."""
        if self.backslashes:
            lines = (re.sub(r'(\\[\\"])|\\', lambda m: m[1] or r"\\", line) for line in lines)
        if self.separator == " ":
            lines = (line.strip().replace("\t", " ") + "\n" for line in lines)
        if len(self.separator) > 1:
            lines = (line.replace(self.separator, _UNIT_SEPARATOR) for line in lines)
        csv.field_size_limit(2 * MAX_LINE_BYTES)
        return csv.reader(
            lines,
            delimiter=self.separator if len(self.separator) == 1 else _UNIT_SEPARATOR,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar="\\" if self.backslashes else None,
            skipinitialspace=self.padded or self.separator == " ",
            strict=strict,
        )


@dataclass(frozen=True)
class FileLayout:
    """Where a file's table starts and what its columns are."""

    dialect: Dialect
    skip: int  # Lines before the first row, the header included.
    header: tuple[str, ...]  # As written; empty if there is none.
    names: tuple[str, ...]
    fields: int  # At most, in a row: more than the names where empty columns trail.


def split_lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def read_cells(
    texts: Iterable[str], layout: FileLayout, file: str, dropped: Counter[str]
) -> Iterator[list[pa.Array]]:
    """Columns of strings, null where empty, for each of a run of texts that end with a line.

    Lines that are not rows are counted in `dropped`.
    """
    rest = ""
    for text in texts:
        if mark := layout.dialect.comment:
            text, count = re.subn(rf"(?m)^{re.escape(mark)}.*\n", "", text)
            dropped["comment line(s)"] += count
        columns = None if rest else _regular_cells(text, layout)
        if columns is None:
            columns, rest = _irregular_cells(rest + text, layout, file)
            check_line(len(rest), file)
        yield _without_other_lines(columns, layout, dropped)
    if rest:
        raise OpenQuoteError(
            f"{file} has a quote that never closes, in the row {_excerpt(rest)}. {_QUOTE_ADVICE}"
        )


def _regular_cells(text: str, layout: FileLayout) -> list[pa.Array] | None:
    """Arrow's parser, many times faster than Python's, for text with one plain row a line."""
    dialect = layout.dialect
    separator, quote = dialect.separator, dialect.quote
    if len(separator.encode()) > 1 or not quote.isascii() or (dialect.backslashes and "\\" in text):
        return None
    if quote and quote in text:
        # Arrow would mend a stray quote in silence.
        s, q = (f"\\x{ord(mark):02x}" for mark in (separator, quote))
        field = rf"{q}([^{q}\r\n]|{q}{q})*{q}|[^{q}{s}\r\n]*"
        is_plain = pc.match_substring_regex(text, rf"^(({field})[{s}\r\n])*$").as_py()
        if not is_plain or separator == " ":
            return None
    if separator == " ":
        spaced = pc.replace_substring_regex(text, r"[ \t]{2,}|\t", " ")
        text = pc.replace_substring_regex(spaced, r"(?m)^ | \r?$", "").as_py()
    names = [str(position) for position in range(layout.fields)]
    content = text.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(content) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char=quote or False, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    if any(extra.null_count < len(extra) for extra in columns[len(layout.names) :]):
        return None
    columns = columns[: len(layout.names)]
    return [pc.utf8_ltrim(cells, " ") for cells in columns] if dialect.padded else columns


def _irregular_cells(text: str, layout: FileLayout, file: str) -> tuple[list[pa.Array], str]:
    """The columns of the complete rows, and the text of a last row that stops inside quotes."""
    lines, width = split_lines(text), len(layout.names)
    # The extra line is read only to finish a row whose quote is still open.
    reader = layout.dialect.parse([*lines, "\n"], strict=True)
    rows, done = [], 0
    try:
        for row in reader:
            if reader.line_num > len(lines):
                break
            if len(row) != width:
                row = _fitted(row, layout, file, lines[done])
            rows.append(row)
            done = reader.line_num
    except csv.Error as error:
        if reader.line_num <= len(lines):
            raise InputError(
                f"{file} is malformed at the row {_excerpt(lines[done])}: {error}. {_QUOTE_ADVICE}"
            ) from None
    columns = [
        pa.array(cells, pa.string()) for cells in list(zip(*rows, strict=True)) or [()] * width
    ]
    if len(layout.dialect.separator) > 1:
        columns = [
            pc.replace_substring(c, _UNIT_SEPARATOR, layout.dialect.separator) for c in columns
        ]
    return [pc.if_else(pc.equal(c, ""), None, c) for c in columns], "".join(lines[done:])


def _fitted(row: list[str], layout: FileLayout, file: str, line: str) -> list[str]:
    """A row of another length is blank or ends in empty columns; else its values may have moved."""
    width = len(layout.names)
    if not "".join(row).strip(SPACES):
        return [""] * width
    if width < len(row) <= layout.fields and not "".join(row[width:]).strip(SPACES):
        return row[:width]
    raise InputError(
        f"{file} has a row with too {'many' if len(row) > width else 'few'} fields, {len(row)} for "
        f"{width} columns: {_excerpt(line)}. Correct it, with quotes around a value that holds "
        "the separator; or give the right separator with --read-option sep=';'."
    )


def _without_other_lines(
    columns: list[pa.Array], layout: FileLayout, dropped: Counter[str]
) -> list[pa.Array]:
    blank = _rows_like(columns, [""] * len(columns))
    # A header of numbers alone cannot be told from a row.
    has_words = any(char.isalpha() for name in layout.header for char in name)
    headers = _rows_like(columns, layout.header) if has_words else blank[:0]
    dropped["blank row(s)"] += len(blank)
    dropped["repeated header(s)"] += len(headers)
    if not len(blank) and not len(headers):
        return columns
    kept = np.delete(np.arange(len(columns[0])), np.concatenate([blank, headers]))
    return [cells.take(kept) for cells in columns]


def _rows_like(columns: list[pa.Array], wanted: Sequence[str]) -> np.ndarray:
    """The rows that hold these texts, apart from spaces and letter case."""
    rows = np.arange(len(columns[0]))
    for cells, text in zip(columns, wanted, strict=False):
        if not len(rows):
            break
        found = pc.utf8_lower(pc.utf8_trim(cells.take(rows).fill_null(""), SPACES))
        rows = rows[np.asarray(pc.equal(found, pc.utf8_lower(text.strip(SPACES))))]
    return rows


def _excerpt(text: str) -> str:
    line = text.strip().splitlines()[0]
    return repr(line if len(line) <= 200 else f"{line[:200]}…")
