"""CSV, TSV and space-separated text.

Spark lists, splits and decompresses the files, and each task cuts and types its lines in arrays.
Types are guessed from the first lines and checked on every row in the pass that caches them. Only
a wrong guess costs a second pass.
"""

import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from clustering_spark.engine.spark.columns import quoted
from clustering_spark.errors import InputError, listed
from clustering_spark.io.params import ReadOptions
from clustering_spark.io.reading.column_types import TypedColumn, settle_mark, type_column
from clustering_spark.io.reading.files import Files
from clustering_spark.io.reading.heads import Head, read_head
from clustering_spark.io.reading.layout import find_layout
from clustering_spark.io.reading.limits import check_columns
from clustering_spark.io.reading.numbers import Notation
from clustering_spark.io.reading.profile import Opened
from clustering_spark.io.reading.records import Dialect, FileLayout, OpenQuoteError, split_lines
from clustering_spark.io.reading.scan import Scanned, Scanner
from clustering_spark.io.reading.sql import batch_settings, cached, settings

_MARK_COLUMNS = 50
_WHOLE_FILES = dict.fromkeys(
    ("spark.sql.files.maxPartitionBytes", "spark.sql.files.openCostInBytes"), 1 << 50
)


def read_delimited(files: Files, options: ReadOptions, cleanup: ExitStack) -> Opened:
    layouts, uri, head, notes = _find_layouts(files, options)
    names = _unite_columns(layouts, files.partitions, notes)
    check_columns(len(names), str(options.input))
    header = layouts[head.file].header
    unnamed = {name for name, cell in zip(names, header, strict=False) if not cell}
    mark = None if options.decimal == "auto" else options.decimal
    scanner = Scanner(
        layouts,
        head.codec,
        line_end="\r" if "\r" in head.text and "\n" not in head.text else "\n",
        notation=Notation(mark, options.markers),
        stores={},
    )
    scanner = _guess(scanner, uri, head, names, unnamed)
    config = batch_settings(len(head.text) // (head.text.count(scanner.line_end) + 1))
    cache, found, scanner, columns = _settle(files, scanner, config, unnamed, cleanup)
    df = cache.where("findings is null").selectExpr(
        [f"{c.expression(f'c{i}')} {quoted(name)}" for i, (name, c) in enumerate(columns.items())]
    )
    notes += _describe(found, columns, scanner.notation, layouts[head.file].dialect)
    infos = {name: column.info for name, column in columns.items()}
    return Opened(df, notes, found.rows, infos, scanner.notation.numeric_markers)


def _guess(scanner: Scanner, uri: str, head: Head, names: list[str], unnamed: set[str]) -> Scanner:
    """The scanner that suits the first lines."""
    # The mark comes first, and from a few columns: cells are slow to read while it is unknown.
    for tried in (names[:_MARK_COLUMNS], names):
        scanner, found = replace(scanner, stores=dict.fromkeys(tried, "double")), Scanned()
        with suppress(OpenQuoteError):
            list(scanner.parse(uri, [head.text + "\n"], found, is_start=True))
        scanner, _ = _revise(scanner, found, unnamed)
    return scanner


def _settle(
    files: Files,
    scanner: Scanner,
    config: dict[str, str | int],
    unnamed: set[str],
    cleanup: ExitStack,
) -> tuple[DataFrame, Scanned, Scanner, dict[str, TypedColumn]]:
    """Scan all rows, and again if they show that the guess was wrong."""
    while True:
        with settings(files.spark, config):
            cache, found = _scan(files, scanner, cleanup)
        revised, columns = _revise(scanner, found, unnamed)
        if not found.failures and _gives_same_rows(scanner, revised):
            return cache, found, revised, columns
        cache.unpersist()
        if found.was_split and any(isinstance(f, OpenQuoteError) for f in found.failures):
            config |= _WHOLE_FILES  # A line break inside quotes lay where a file was split.
        elif found.failures:
            raise found.failures[0]
        else:
            scanner = revised


def _find_layouts(
    files: Files, options: ReadOptions
) -> tuple[dict[str, FileLayout], str, Head, list[str]]:
    """Each file's layout by name; the URI and head of the first that holds anything; and notes."""
    given = options.known_options()
    markers = Notation(None, options.markers).text_markers
    layouts: dict[str, FileLayout] = {}
    notes: dict[str, None] = {}
    first, start, layout = None, "", None
    # Threads, because an object store takes a while to open each file.
    with ThreadPoolExecutor(16) as pool:
        for offset in range(0, len(files.uris), 64):
            uris = files.uris[offset : offset + 64]
            heads = pool.map(lambda uri: read_head(files, uri, options.text_encoding), uris)
            for uri, head in zip(uris, heads, strict=True):
                has_same_start = start.endswith("\n") and head.text.startswith(start)
                if not (layout and layout.header and has_same_start):
                    if not (result := find_layout(head, given, options.skipLines, markers)):
                        continue
                    layout = result[0]
                    start = "".join(split_lines(head.text)[: layout.skip])
                    notes |= dict.fromkeys(result[1])
                layouts[head.file], first = layout, first or (uri, head)
    if first is None:
        raise InputError(f"{options.input} is empty. Check the export that wrote it.")
    return layouts, *first, list(notes)


def _unite_columns(
    layouts: dict[str, FileLayout], partitions: list[str], notes: list[str]
) -> list[str]:
    """The columns of all files, matched by name. Gives the layouts the first spelling of each."""
    first = next(iter(layouts))
    names: dict[str, str] = {}
    renamed: dict[FileLayout, FileLayout] = {}
    for file, layout in layouts.items():
        if layout not in renamed:
            known = sum(name.lower() in names for name in layout.names)
            if names and (
                2 * known < len(layout.names) or (not layout.header and known != len(names))
            ):
                raise InputError(
                    f"{file} has the columns {listed(layout.names)}, but {first} has "
                    f"{listed(layouts[first].names)}. Choose files of one kind with a pattern "
                    "such as --input 'folder/sales-*.csv'."
                )
            spelled = tuple(names.setdefault(name.lower(), name) for name in layout.names)
            renamed[layout] = replace(layout, names=spelled)
    for file, layout in layouts.items():
        layouts[file] = renamed[layout]
    for layout, file in {layout: file for file, layout in layouts.items()}.items():
        if lacking := sorted(set(names.values()) - set(layout.names)):
            notes.append(f"{file} lacks {listed(lacking)}, which count as missing in its rows.")
    return [*names.values(), *(name for name in partitions if name.lower() not in names)]


def _revise(
    scanner: Scanner, found: Scanned, unnamed: set[str]
) -> tuple[Scanner, dict[str, TypedColumn]]:
    """The scanner that suits what was found, and the columns that it would give."""
    mark = scanner.notation.mark or settle_mark(found.spelling.values())
    columns = {
        name: type_column(
            "" if name in unnamed else name,
            found.spelling[name],
            found.values[name],
            found.rows,
            mark,
        )
        for name in scanner.stores
    }
    stores = {name: column.store for name, column in columns.items()}
    return replace(scanner, notation=replace(scanner.notation, mark=mark), stores=stores), columns


def _gives_same_rows(used: Scanner, revised: Scanner) -> bool:
    had_commas, has_commas = (s.notation.mark == "comma" for s in (used, revised))
    return used.stores == revised.stores and had_commas == has_commas


def _scan(files: Files, scanner: Scanner, cleanup: ExitStack) -> tuple[DataFrame, Scanned]:
    # Latin-1 maps bytes to characters one to one, so Spark can look for any codec's line end.
    line_end = scanner.line_end.encode(scanner.codec).decode("latin-1")
    text = files.reader("text").options(lineSep=line_end, encoding="ISO-8859-1", wholetext=False)
    lines = text.schema("_line string").load(files.path)
    rows = lines.select(
        F.col("_line").cast("binary"), F.input_file_name(), F.input_file_block_start()
    )
    cache = cached(rows.mapInArrow(scanner, scanner.schema), cleanup)
    found = Scanned()
    for (part,) in cache.select("findings").where("findings is not null").collect():
        found.merge(pickle.loads(part))
    return cache, found


def _describe(
    found: Scanned, columns: dict[str, TypedColumn], notation: Notation, dialect: Dialect
) -> list[str]:
    notes = [f"Passed over {count:,} {what}." for what, count in found.dropped.items() if count]
    if notation.mark == "comma":
        notes.append("Read numbers with a decimal comma.")
    numeric = {name: found.spelling[name] for name, c in columns.items() if c.store != "text"}
    dotted = [s.examples["dotted"][0] for s in numeric.values() if s.counts["dotted"]]
    if dotted and notation.mark is None and dialect.separator == ";":
        notes.append(
            f"Read the point in {dotted[0]} as a decimal point. If it separates thousands, add "
            "--decimal comma."
        )
    if marked := {name: s for name, s in numeric.items() if s.counts["marked"]}:
        count = sum(spelling.counts["marked"] for spelling in marked.values())
        words = sorted({spelling.examples["marked"][0] for spelling in marked.values()})
        notes.append(
            f"Read {count:,} cell(s) such as {listed(words)} as missing, in {listed(marked)}."
        )
    rounded = [n for n, c in columns.items() if c.store == "exact" and c.sql_type == "double"]
    if rounded:
        notes.append(f"Rounded {listed(rounded)} to 17 digits, as no exact type holds them.")
    return notes
