import datetime as dt
import io
import re
import zipfile

import openpyxl
import pytest

from clustering_spark.errors import InputError
from clustering_spark.io.reading import workbook
from tests.io.reading.inputs import read, save


def book(**sheets):
    made, file = openpyxl.Workbook(), io.BytesIO()
    made.remove(made.active)
    for title, rows in sheets.items():
        sheet = made.create_sheet(title)
        for row in rows:
            sheet.append(row)
    made.save(file)
    return file.getvalue()


def test_cells_are_typed_like_text_and_dates_are_dates(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "_CHUNK_ROWS", 4)
    day, moment = dt.date(2024, 1, 2), dt.datetime(2024, 1, 2, 3, 4, 5)
    names = ["code", "x", "n", "paid", "day", "${at}", "two\nlines"]
    rows = [
        ["007", 2.742, 5, True, day, moment, 'a, "b"\nc\\'],
        ["12", 829, "NA", False, "NA", day, None],
        ["13", "1.5", 7, None, day, None, "é"],
    ]
    table = [[None, "Sales"], [], *([None, *row] for row in [names, *rows])]
    data, found = read(spark, save(tmp_path / "a.xlsx", book(data=table, notes=[["Hello"]])))
    assert data.df.columns == names
    assert found == [
        tuple(rows[0]),
        ("12", 829, None, False, None, dt.datetime(2024, 1, 2), None),
        ("13", 1.5, 7, None, day, None, "é"),
    ]
    assert 'give --sheet: "notes"' in data.notes[0]


def test_a_sheet_is_found_by_name():
    content = book(first=[["x"]], Second=[["y", None], [2, ""]])
    assert workbook.read_sheet(content, "a.xlsx", "second") == ([("y",), (2,)], [])
    with pytest.raises(InputError, match=r'no sheet "third".*"first", "Second"'):
        workbook.read_sheet(content, "a.xlsx", "third")


def test_a_formula_gives_its_saved_result_or_is_refused():
    content = book(data=[["x", "y"], [2, "=A2*3"]])
    with pytest.raises(InputError, match="formulas but not their results"):
        workbook.read_sheet(content, "a.xlsx", None)
    source = zipfile.ZipFile(io.BytesIO(content))
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(
                name, re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>6</v>", source.read(name))
            )
    assert workbook.read_sheet(saved.getvalue(), "a.xlsx", None)[0] == [("x", "y"), (2, 6)]


def test_a_workbook_that_is_too_large_or_damaged_is_refused(monkeypatch):
    def refused(content, message):
        with pytest.raises(InputError, match=message):
            workbook.read_sheet(content, "a.xlsx", None)

    refused(book(data=[["x"]])[:-200], "damaged")
    refused(book(data=[{"A": 1, "XFD": 1}] * 400), "limit of 5,000,000 cells")
    monkeypatch.setattr(workbook, "MAX_XML_BYTES", 1 << 20)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(2 << 20))
    refused(packed.getvalue(), "limit of 1 MiB unpacked")
