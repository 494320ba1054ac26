"""A delimited file's dialect and header, from its first lines."""

import csv
import unicodedata
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from clustering_spark.errors import InputError
from clustering_spark.io.reading.heads import Head
from clustering_spark.io.reading.limits import check_columns
from clustering_spark.io.reading.numbers import MISSING, NUMBER, SPACES
from clustering_spark.io.reading.records import Dialect, FileLayout, split_lines

_SAMPLE_ROWS = 100
_NO_HEADER = (
    "Found no header, so the first line is a row and the columns are named _c0, _c1 and so on. If "
    "it is a header, add --read-option header=true."
)
_NUMERIC_HEADER = (
    "Took the first line for a header, though it holds numbers. If it is a row, add --read-option "
    "header=false."
)


@dataclass(frozen=True)
class _Row:
    cells: list[str]  # Trimmed.
    line: int  # Lines before it.
    end: int

    @cached_property
    def numbers(self) -> set[int]:
        return {i for i, cell in enumerate(self.cells) if NUMBER.fullmatch(cell)}

    @cached_property
    def filled(self) -> set[int]:
        return {i for i, cell in enumerate(self.cells) if cell}


def find_layout(
    head: Head, given: Mapping[str, str], skip: int | None, markers: frozenset[str]
) -> tuple[FileLayout, list[str]] | None:
    """The layout and what to tell the user of it; None for a file that holds nothing.

    `given` holds Spark's CSV options, in lower case. What they leave open is taken from the file.
    """
    lines = split_lines(head.text)
    dialect = _find_dialect(lines[skip or 0 :], given)
    rows = _sample(lines, dialect, skip or 0)
    if not rows:
        return None
    fields = _usual_width(rows)
    check_columns(fields, head.file)
    body = _Body([row for row in rows if len(row.cells) == fields], MISSING | markers)
    header = _choose_header(rows, body, given.get("header"), searching=skip is None)
    first = header or _first_row(rows, body, head.file)
    cells = _header_cells(header, body, lines, dialect) if header else []
    data = [row for row in body.rows if not header or row.line > header.line]
    fields = max(len(cells), fields) if data else len(cells)
    # Past the header's end nothing may be filled; before it, a column counts if anything is.
    used = {i for i, cell in enumerate(cells) if cell}.union(*(row.filled for row in data))
    width = max(i for i in used if not header or i < len(cells)) + 1
    names, notes = _names(cells[:width] or [""] * width, bool(header))
    if header and data:
        _refuse_second_header(header, data[0], body, head.file)
    if above := [line.strip() for line in lines[: first.line] if line.strip(SPACES + ",;\r\n")]:
        notes.append(f"Passed over {len(above)} line(s) above the table, from {above[0][:60]!r}.")
    if "header" not in given and (not header or header.numbers):
        notes.append(_NUMERIC_HEADER if header else _NO_HEADER)
    if fields > width:
        notes.append(f"Left out {fields - width} empty column(s) without a name at the rows' end.")
    start = header.end if header else first.line
    return FileLayout(dialect, start, tuple(cells[:width]), names, fields), notes


def _find_dialect(lines: list[str], given: Mapping[str, str]) -> Dialect:
    separator = given.get("sep", given.get("delimiter", "")).replace("\\t", "\t")
    quote = given.get("quote", '"').replace("\\u0000", "")
    if len(quote) > 1 or given.get("escape", "\\") not in ("\\", quote):
        raise InputError("--read-option quote must be one character, and escape either it or \\.")
    dialect = Dialect(separator, quote, given.get("escape") == "\\", given.get("comment", ""))
    if not separator:
        dialect = max(
            (replace(dialect, separator=mark) for mark in ",\t;| "),
            key=lambda candidate: _fitness(lines, candidate),
        )
    if rows := _sample(lines, dialect, 0):
        last = lines[rows[-1].line].rstrip()
        spaced = last.count(f"{dialect.separator} ")
        dialect = replace(dialect, padded=0 < spaced == last.count(dialect.separator))
    if "escape" not in given and any('\\"' in line for line in lines):
        escaped = replace(dialect, backslashes=True)
        return max(dialect, escaped, key=lambda candidate: _strict_rows(lines, candidate))
    return dialect


def _fitness(lines: list[str], dialect: Dialect) -> tuple[int, int]:
    """How many rows a separator cuts to the usual width, and its rank among equals."""
    rows = _sample(lines, dialect, 0)
    if not rows or (width := _usual_width(rows)) == 1:
        return 0, 0
    even = [row for row in rows if len(row.cells) == width]
    # Commas and spaces also occur inside values. "1,5;2,5" has one semicolon and "1,5 2,5" a space.
    rank = {",": 1, "|": 3, ";": 4, "\t": 5}.get(dialect.separator)
    if rank is None:
        if not even[-1].numbers:
            return 0, 0
        rank = 2 if len(even[-1].numbers) == width and even[-1].cells[0][-1] != "," else 0
    return len(even), rank


def _strict_rows(lines: list[str], dialect: Dialect) -> int:
    count = 0
    with suppress(csv.Error):
        for _ in dialect.parse(lines, strict=True):
            count += 1
    return count


def _sample(lines: list[str], dialect: Dialect, skip: int) -> list[_Row]:
    """The first rows that hold anything."""
    comment = dialect.comment
    reader = dialect.parse("\n" if comment and t.startswith(comment) else t for t in lines[skip:])
    rows: list[_Row] = []
    line = skip
    with suppress(csv.Error):  # The full read reports it.
        for cells in reader:
            row = _Row([cell.strip(SPACES) for cell in cells], line, skip + reader.line_num)
            line = row.end
            if any(row.cells):
                rows.append(row)
            if len(rows) == _SAMPLE_ROWS:
                break
    return rows


def _usual_width(rows: list[_Row]) -> int:
    """Titles come first, so the later rows decide."""
    widths = Counter(len(row.cells) for row in rows[len(rows) // 2 if len(rows) > 5 else 0 :])
    return max(widths, key=lambda width: (widths[width], width))


class _Body:
    """The sample's rows of the usual width, and what tells other lines from them."""

    def __init__(self, rows: list[_Row], missing: frozenset[str]) -> None:
        self.rows, self._missing = rows, missing
        late = rows[len(rows) // 2 :]
        numbers = Counter(i for row in late for i in row.numbers)
        words = Counter(i for row in late for i in self.words(row))
        self.numeric = {i for i, count in numbers.items() if count >= words[i]}
        self.width = max(max(row.filled) for row in rows) + 1

    def words(self, row: _Row) -> set[int]:
        return {i for i in row.filled - row.numbers if row.cells[i].lower() not in self._missing}

    def is_title(self, row: _Row) -> bool:
        """A comment; or too sparse for a header, even for one whose first name is empty."""
        if row.cells[0].startswith("#") and len(row.cells) > len(self.rows[-1].cells):
            return True
        return 2 * len(row.filled | {0}) <= self.width and self.width > 1

    def is_full(self, row: _Row) -> bool:
        return len(row.cells) >= self.width and 3 * len(row.filled | {0}) > 2 * self.width

    def is_header(self, row: _Row) -> bool:
        """It has words above numbers; or it counts the columns, as pandas and years do."""
        words = self.words(row) & self.numeric
        if row.numbers & self.numeric:  # Beside numbers, "12d" is a slip and not a name.
            words = {i for i in words if not row.cells[i][0].isdigit()}
        if words or not self.numeric:
            return True
        others = [other for other in self.rows if other is not row]
        has_fractions = any(not r.cells[i].isdigit() for r in others for i in r.numbers)
        is_clear = has_fractions or not row.cells[0] or len(row.numbers) > 4
        return is_clear and _counts_columns(row) and not any(map(_counts_columns, others))


def _counts_columns(row: _Row) -> bool:
    cells = [row.cells[i] for i in sorted(row.numbers)]
    if len(cells) < 2 or not cells[0].isdigit() or not (cells[0] == "0" or len(cells[0]) == 4):
        return False
    return cells == [str(int(cells[0]) + step) for step in range(len(cells))]


def _choose_header(
    rows: list[_Row], body: _Body, stated: str | None, searching: bool
) -> _Row | None:
    """Of the lines above the first row of data, the one with most names."""
    if stated is not None and stated.strip().lower() not in ("true", "false"):
        raise InputError("--read-option header must be true or false.")
    if stated is not None and stated.strip().lower() == "false":
        return None
    if not searching:
        return rows[0] if stated or body.is_header(rows[0]) else None
    candidates: list[_Row] = []
    for row in (row for row in rows if not body.is_title(row)):
        is_named = body.is_header(row) or (stated and not candidates)
        if is_named:
            candidates.append(row)
        # In a table of text alone, nothing but its place marks the header.
        if body.is_full(row) and not (is_named and body.numeric):
            break
    starts = {row.line for row in rows}
    return max(candidates, key=lambda row: (len(body.words(row)), row.end in starts), default=None)


def _first_row(rows: list[_Row], body: _Body, file: str) -> _Row:
    """Where a table without a header starts: only comments may lie above it."""
    for row in rows:
        if row.cells[0].startswith("#") and row is not rows[-1] and not row.numbers & body.numeric:
            continue
        if len(row.cells) < body.width and not row.numbers:
            raise InputError(
                f"{file} starts with {' '.join(row.cells)[:60]!r}, but its rows have {body.width} "
                "fields. If that line is a title, add --skip-lines 1; if it is the header, give "
                "the separator with --read-option sep=';'."
            )
        break
    return row


def _refuse_second_header(header: _Row, below: _Row, body: _Body, file: str) -> None:
    is_repeat = [cell.lower() for cell in below.cells] == [cell.lower() for cell in header.cells]
    if len(body.words(below) & body.numeric) > 1 and not below.numbers and not is_repeat:
        raise InputError(
            f"{file} has two lines of names or units above its rows: lines {header.line + 1} and "
            f"{below.line + 1}. Delete one, or take the second with --skip-lines {below.line}."
        )


def _header_cells(header: _Row, body: _Body, lines: list[str], dialect: Dialect) -> list[str]:
    """R's write.table gives its quoted row names no field in the header."""
    data = [row for row in body.rows if row.line > header.line]
    is_quoted = data and dialect.quote and all(lines[r.line][0] == dialect.quote for r in data)
    if is_quoted and len(header.cells) == body.width - 1 and lines[header.line][0] == dialect.quote:
        return ["", *header.cells]
    return header.cells


def _names(cells: list[str], has_header: bool) -> tuple[tuple[str, ...], list[str]]:
    """Names that Spark can tell apart, which it does without regard to letter case."""
    written = {cell.lower() for cell in cells}
    repeats: Counter[str] = Counter()
    names, changes = [], []
    for position, cell in enumerate(cells):
        name = base = unicodedata.normalize("NFC", cell) or f"_c{position}"
        while repeats[name.lower()] or (name != base and name.lower() in written):
            repeats[base.lower()] += 1
            name = f"{base}_{repeats[base.lower()]}"
        repeats[name.lower()] += 1
        names.append(name)
        if has_header and (not cell or name != base):
            changes.append(f'column {position + 1} "{name}"')
    note = f"Named {', '.join(changes[:10])}, as the header's name is empty or repeated."
    return tuple(names), [note] if changes else []
