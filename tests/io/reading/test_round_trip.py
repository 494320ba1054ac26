"""Random tables in every text format and dialect: each row comes back once and unchanged."""

import csv
import gzip
import io
import json
import random
from collections import Counter

import pytest

from clustering_spark.errors import InputError
from clustering_spark.io.assignments import write_rows
from clustering_spark.io.params import ReadOptions
from clustering_spark.io.reading.heads import split_lines
from clustering_spark.io.reading.layout import find_layout
from clustering_spark.io.reading.records import read_cells
from clustering_spark.io.reading.sql import settings
from tests.io.reading.inputs import read, save

NAMES = ["${env:HOME}", "cost ${USD}", "a.b", "`c`", 'd "e"', "f,g", "h;i", "größe", "j\nk", "#l"]
PIECES = [*"ab ,;|\t\n\"'\\#é{[", "\r\n", "::", "${env:HOME}", "NA", "1.5", '\\"']
SEPARATORS = [",", ";", "\t", "|", ", ", "  ", "::"]
# How a cell of each kind is made. A float is written with the table's decimal mark.
KINDS = {
    "text": lambda r: "".join(r.sample([*r.choices(PIECES, k=3), "w"], 4)),
    "whole": lambda r: r.randint(-(2**62), 2**62) >> r.choice([0, 50]),
    "real": lambda r: r.randint(-(10**6), 10**6) / 100 + 2**-10,
    "flag": lambda r: r.random() < 0.5,
    "phone": lambda r: f"+47{r.randint(10**7, 10**8)}",
    "code": lambda r: f"0{r.randint(10, 999)}",
}


def make_table(rng, size):
    """Names and rows. The first column has no gap, so no row is blank."""
    kinds = ["real", *rng.sample(sorted(KINDS), rng.randint(1, len(KINDS)))]
    rows = [
        tuple(
            None if i and n and rng.random() < 0.1 else KINDS[k](rng) for i, k in enumerate(kinds)
        )
        for n in range(size)
    ]
    return rng.sample(NAMES, len(kinds)), rows


def as_delimited(rng, names, rows, separator):
    """The text, its cells, and the options that it needs."""
    mark, end = rng.choice(".,"), rng.choice(["\n", "\r\n", "\r"])
    has_backslashes, quotes_all = rng.random() < 0.2, rng.random() < 0.3

    def cell(value):
        return str(value).replace(".", mark) if isinstance(value, float) else str(value)

    def field(text):
        if text is None:
            return '""' if separator == "  " else ""
        # Bare above a column of decimal commas, this name makes two tables of one text.
        is_bare = text != "f,g" and not quotes_all and not set(text) & set(f'"\r\n\t {separator}')
        if has_backslashes:
            return text if is_bare else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
        file = io.StringIO()
        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="").writerow([text])
        return text if is_bare else file.getvalue()

    cells = [tuple(None if value is None else cell(value) for value in row) for row in rows]
    lines = [separator.join(map(field, row)) for row in [names, *cells]]
    text = rng.choice(["", f"Export{end}{end}"]) + end.join(lines) + end
    options = ["sep=::"] * (separator == "::")
    # With no \" in it, nothing shows that \\ stands for one backslash.
    if has_backslashes and not any('"' in value for row in cells for value in row if value):
        options.append("escape=\\")
    return text, cells, options


def test_cells_come_back_wherever_batches_end():
    refused = 0
    for seed in range(300):
        rng = random.Random(seed)
        names, rows = make_table(rng, rng.choice([3, 30]))
        text, cells, options = as_delimited(rng, names, rows, rng.choice(SEPARATORS))
        lines, step = split_lines(text), rng.choice([7, 1000])
        texts = ["".join(lines[i : i + step]) for i in range(0, len(lines), step)]
        try:
            layout = find_layout(text, "a.csv", ReadOptions(readOption=options))
            batches = list(read_cells(texts, layout, True, "a.csv", Counter()))
        except InputError:
            refused += 1
            continue
        columns = [[cell.as_py() for b in batches for cell in b[name]] for name in layout.names]
        assert (list(layout.names), list(zip(*columns, strict=True))) == (names, cells), seed
    assert refused <= 3


@pytest.mark.parametrize(("seed", "form"), list(enumerate([*SEPARATORS, "lines", "array"])))
def test_typed_rows_come_back(spark, tmp_path, seed, form):
    rng = random.Random(seed)
    names, rows = make_table(rng, 120)
    encoding, options = ["utf-8", "utf-8-sig", "cp1252", "utf-16"][seed % 4], []
    records = [json.dumps(dict(zip(names, row, strict=True)), ensure_ascii=False) for row in rows]
    if form in SEPARATORS:
        text, _, options = as_delimited(rng, names, rows, form)
    else:
        text = "\n".join(records) if form == "lines" else "[\n" + ",\n".join(records) + "\n]"
    content, name = text.encode(encoding), "a.txt" if seed % 3 else "a.txt.gz"
    path = save(tmp_path / name, content if seed % 3 else gzip.compress(content))
    with settings(spark, {"spark.sql.files.maxPartitionBytes": len(content) // 2 + 9}):
        data, found = read(spark, path, encoding=encoding, readOption=options)
    assert (data.df.columns, Counter(found)) == (names, Counter(rows))


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_written_rows_are_read_back(spark, tmp_path, format):
    rows = [(1.5 * i, *(f"w{piece}" for piece in PIECES[i : i + 8]), None) for i in range(9)]
    kinds = ["double", *["string"] * 8, "void"]
    df = spark.createDataFrame(rows, ", ".join(f"c{i} {kind}" for i, kind in enumerate(kinds)))
    names = NAMES[::-1]
    write_rows(df.toDF(*names).coalesce(1), str(tmp_path / "out"), format)
    data, found = read(spark, tmp_path / "out")
    assert (data.df.columns, found) == (names, rows)
