"""Excel workbooks. The driver writes a sheet out as CSV, which is then typed like any other."""

import csv
import datetime as dt
import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import accumulate
from typing import Any

from clustering_spark.core.names import find_name
from clustering_spark.engine.spark.columns import quoted
from clustering_spark.errors import InputError, format_bytes, listed
from clustering_spark.io.params import ReadOptions
from clustering_spark.io.reading.delimited import unite_columns
from clustering_spark.io.reading.failures import file_name
from clustering_spark.io.reading.files import Files
from clustering_spark.io.reading.heads import split_lines
from clustering_spark.io.reading.layout import find_layout
from clustering_spark.io.reading.profile import ColumnInfo, Opened
from clustering_spark.io.reading.scan import Scanner

MAX_FILE_BYTES = 32 << 20
MAX_XML_BYTES = 256 << 20
MAX_CELLS = 5_000_000
_CHUNK_ROWS = 2_000
_HEAD_ROWS = 200
_DIALECT = ["sep=,", 'quote="', 'escape="', "comment="]

Row = tuple[Any, ...]


def read_workbook(
    files: Files, options: ReadOptions, cleanup: ExitStack, as_text: Collection[str] = ()
) -> Opened:
    """One sheet of each file. Its columns of dates are dates."""
    as_csv = replace(options, readOption=[*(options.readOption or []), *_DIALECT])
    has_commas = options.text_options().get("decimal") == "comma"
    layouts, heads, chunks, notes = {}, {}, [], list[str]()
    cells_of: defaultdict[str, set[str]] = defaultdict(set)
    for uri in files.uris:
        file = file_name(uri)
        rows, note = read_sheet(files.start(uri, MAX_FILE_BYTES + 1), file, options.sheet)
        lines = [_as_line(row, has_commas) for row in rows]
        head = "".join(lines[:_HEAD_ROWS])
        if not (layout := find_layout(head, file, as_csv)):
            continue
        layouts[file], heads[uri], notes = layout, head, notes + note
        for start in range(0, len(lines), _CHUNK_ROWS):
            chunks.append(("".join(lines[start : start + _CHUNK_ROWS])[:-1].encode(), start, uri))
        ends = accumulate(len(split_lines(line)) for line in lines[:_HEAD_ROWS])
        body = rows[sum(end <= layout.skip for end in ends) :]
        for name, cells in zip(layout.names, zip(*body, strict=True), strict=False):
            cells_of[name.lower()] |= set(cells)
    if not layouts:
        raise InputError(f"{options.input} is empty: its sheet has no cells. Check --sheet.")
    scanner = Scanner(*unite_columns(layouts, files), "utf-8", b"\n", options, as_text)
    text = files.spark.createDataFrame(chunks, "line binary, start long, uri string")
    opened = scanner.open(text, *next(iter(heads.items())), cleanup)
    df, missing = opened.df, scanner.notation.missing
    dates = {n: kind for n in df.columns if (kind := _date_type(cells_of[n.lower()], missing))}
    typed = [
        f"try_cast({quoted(n)} as {dates[n]})" if n in dates else quoted(n) for n in df.columns
    ]
    columns = opened.columns | dict.fromkeys(dates, ColumnInfo("other"))
    df = df.selectExpr(typed).toDF(*df.columns)
    return replace(opened, df=df, notes=notes + opened.notes, columns=columns)


def read_sheet(content: bytes, file: str, name: str | None) -> tuple[list[Row], list[str]]:
    """The values from the first filled column to the last, and a note on the other sheets."""
    _check_size(len(content) > MAX_FILE_BYTES, file, format_bytes(MAX_FILE_BYTES))
    try:
        parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
        unpacked = sum(part.file_size for part in parts)
        _check_size(unpacked > MAX_XML_BYTES, file, f"{format_bytes(MAX_XML_BYTES)} unpacked")
        rows, title, others = _load(content, file, name, data_only=False)
        if formulas := [(i, j) for i, row in enumerate(rows) for j in _formulas_in(row)]:
            rows = _load(content, file, name, data_only=True)[0]
            if not any(cell is not None for i, j in formulas for cell in rows[i][j : j + 1]):
                raise InputError(
                    f'The sheet "{title}" of {file} has formulas but not their results. Open it in '
                    "a spreadsheet program and save it again."
                )
    except InputError:
        raise
    except Exception as error:  # openpyxl lets the errors of zip, zlib and XML through.
        raise InputError(
            f"{file} is not an .xlsx workbook, or is damaged or encrypted: {error}. Save it again "
            "as .xlsx with no password, or as CSV."
        ) from None
    note = f'Read the sheet "{title}" of {file}. For another, give --sheet: {listed(others)}.'
    return _squared(rows), [note] if others and name is None else []


def _load(
    content: bytes, file: str, name: str | None, data_only: bool
) -> tuple[list[Row], str, list[str]]:
    """A sheet's rows, its title and the other titles. With `data_only`, results for formulas."""
    import openpyxl  # Slow to load, and few jobs need it.

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about styles and extensions.
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
        with closing(book):
            sheets = sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
            titles = [sheet.title for sheet in sheets]
            if (title := titles[0] if name is None else find_name(name, titles)) is None:
                raise InputError(
                    f'{file} has no sheet "{name}". Give --sheet one of {listed(titles, 30)}.'
                )
            book[title].reset_dimensions()  # Some programs state too few rows.
            rows = _trimmed(book[title].iter_rows(values_only=True), file)
    return rows, title, [other for other in titles if other != title]


def _formulas_in(row: Row) -> list[int]:
    """An array formula comes as an object with a range, any other as its text."""
    return [
        j
        for j, cell in enumerate(row)
        if (cell.startswith("=") if isinstance(cell, str) else hasattr(cell, "ref"))
    ]


def _trimmed(sheet: Iterable[Row], file: str) -> list[Row]:
    """Each row up to its last filled cell. Formatting leaves many empty ones behind."""
    rows: list[Row] = []
    width = height = seen = 0
    for row in sheet:
        end = max((j + 1 for j, cell in enumerate(row) if cell not in (None, "")), default=0)
        rows.append(tuple(row[:end]))
        width, height = max(width, end), len(rows) if end else height
        seen += len(row) + 1
        _check_size(max(width * height, seen // 10) > MAX_CELLS, file, f"{MAX_CELLS:,} cells")
    return rows


def _squared(rows: list[Row]) -> list[Row]:
    """Rows of one width, from the first filled column and down to the last filled row."""
    starts = (next(j for j, c in enumerate(row) if c not in (None, "")) for row in rows if row)
    left, right = min(starts, default=0), max(map(len, rows), default=0)
    height = max((i + 1 for i, row in enumerate(rows) if row), default=0)
    return [(row + (None,) * (right - len(row)))[left:] for row in rows[:height]]


def _check_size(is_over: bool, file: str, limit: str) -> None:
    if is_over:
        raise InputError(f"{file} is over a workbook's limit of {limit}. Save the sheet as CSV.")


def _as_line(row: Row, has_commas: bool) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(_as_text(cell, has_commas) for cell in row)
    return line.getvalue()


def _as_text(cell: Any, has_commas: bool) -> Any:
    if not isinstance(cell, float):
        return cell
    text = repr(cell)
    if has_commas:
        return text.replace(".", ",")
    # Whatever the text cells beside it hold, the number 1.234 must not pass for 1234.
    return text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text


def _date_type(cells: set[Any], missing: frozenset[str]) -> str | None:
    cells = {cell for cell in cells - {None} if str(cell).strip().lower() not in missing}
    if not cells or not all(isinstance(cell, dt.date) for cell in cells):
        return None
    has_times = any(isinstance(cell, dt.datetime) and cell.time() != dt.time() for cell in cells)
    return "timestamp_ntz" if has_times else "date"
