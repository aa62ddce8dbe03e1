import csv
import datetime
import io
import re
import unicodedata
import zipfile
from contextlib import suppress
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sgh_build.base.errors import BadInput
from sgh_build.base.files.reading import locate, relative_path
from sgh_build.base.files.table_formats import table_bytes
from sgh_build.base.files.tables import read_table
from tests.base.support import damaged, refusal

ROWS = [{"id": "007", "um_per_px": "0.25", "My Notes": "a, b"}, {"id": "é", "um_per_px": "", "My Notes": ""}]
PLAIN = 'id,um_per_px,My Notes\n007,0.25,"a, b"\né,,\n'


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "t.csv"

    def read(content, required=(("id", "file"),)):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, required=required, known=["um_per_px"])

    return read


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


FORMS = {
    "plain": PLAIN,
    "Excel on Windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "Excel on an old Mac": PLAIN.replace("\n", "\r"),
    "Excel's Unicode Text": "id\tum_per_px\tMy Notes\r\n007\t0.25\ta, b\r\né\t\t\r\n".encode("utf-16"),
    "big-endian UTF-16": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "semicolons": "id;um_per_px;My Notes\n007;0.25;a, b\né;;",
    "tabs": "id\tum_per_px\tMy Notes\n007\t0.25\ta, b\né\t\t\n",
    "declared separator": "sep=:\nid:um_per_px:My Notes\n007:0.25:a, b\né::\n",
    "titles": "Study 4; id, draft,,\n,,\n" + PLAIN,
    "empty rows": PLAIN.replace("\n", "\n\n,,\n"),
    "padding": 'id , um_per_px , My Notes\n 007 , 0.25 , "a, b" \né\xa0, ,\n',
    "ragged": 'id,um_per_px,My Notes,,\n007,0.25,"a, b",,,,\né\n',
    "other spellings": PLAIN.replace("id,um_per_px", "ID,µm per-PX"),
    "an index from pandas": ',id,um_per_px,My Notes\n0,007,0.25,"a, b"\n1,é,,\n',
    "two files joined": PLAIN.replace("é,", "id,um_per_px,My Notes\né,"),
    "workbook": workbook(
        about=[["Notes"]], data=[["Title"], [], list(ROWS[0]), ["007", 0.25, "a, b"], ["é"]]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(read, form):
    table = read(FORMS[form])
    assert (table.columns, table.rows) == (tuple(ROWS[0]), ROWS)


def test_where_counts_titles_empty_rows_and_cells_of_several_lines(read):
    table = read('Title\nid,note\n\na,"one\ntwo"\nb,x\n')
    assert [table.where(index).rsplit("/")[-1] for index in (0, 1)] == ["t.csv:4", "t.csv:6"]
    assert table.rows[0]["note"] == "one\ntwo"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "no table was found"),
        ("fiel,arm\na,b\n", "t.csv:1: no column is named 'id' or 'file'. Add or rename one. Is 'fiel' meant"),
        ("id,x,ID\n", "2 columns are named 'id'"),
        ("id,x\na,0,5\n", "t.csv:2: '5' is in a column with no name"),
        ("id,,x\na,b,c\n", "t.csv:2: 'b' is in a column with no name"),
        ('id,x\na,"open\nb,2\nc,"shut"\n', "t.csv:2: a quote"),
        ('id,x\na,1\nb,"cut sh', "t.csv:3: a quote"),
        (PLAIN.encode("cp1252"), "t.csv:3: this is not UTF-8 text. Save it as 'CSV UTF-8'"),
        (PLAIN.encode("utf-16")[:-3], "t.csv:3: this is not UTF-16-LE text"),
        (PLAIN.encode("utf-32"), "not UTF-8"),
        ("id\n".encode("utf-16-le"), "not UTF-8"),
        (FORMS["workbook"][:900], "damaged, or not an Excel workbook"),
        (workbook(old=[["id"]], new=[["id"]]), "the sheets 'old' and 'new' could each be the table"),
        (workbook(data=[["id", "x"], ["a", "=1+1"]]), "t.csv:2: the formula in B2"),
        ("id," + ",".join(map(str, range(2000))), "limit of 1,000 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 80 else "",
)
def test_a_table_that_cannot_be_trusted_is_refused(read, content, expected):
    assert expected in refusal(read, content)


def test_workbook_values_read_as_the_spreadsheet_shows_them(read):
    values = [11, 11.0, 0.976, 1e-7, True, datetime.datetime(2026, 1, 2)]
    table = read(workbook(data=[["id"], *([value] for value in values)]))
    assert [row["id"] for row in table.rows] == ["11", "11", "0.976", "0.0000001", "TRUE", "2026-01-02"]


def test_a_formula_gives_its_stored_result(read):
    source = zipfile.ZipFile(io.BytesIO(workbook(data=[["id", "x"], ["a", 1], ["b", "=1+1"]])))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as saved:
        for name in source.namelist():
            saved.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>2</v>", source.read(name)))
    assert read(buffer.getvalue()).numbers("x") == [1, 2]


def numbers(read, *cells, beside=""):
    return read("id;x;y\n" + "".join(f"a;{cell};{beside}\n" for cell in cells)).numbers("x")


def test_numbers_are_the_decimals_that_were_written(read):
    values = numbers(read, "0.950", "0,5", "1e-3", "2,5E+2", "−3", "+.5", "", "NA", "NaN", "#N/A")
    assert list(map(str, values)) == ["0.950", "0.5", "0.001", "2.5E+2", "-3", "0.5", *["None"] * 4]


def test_other_cells_settle_whether_a_mark_is_decimal(read):
    assert numbers(read, "1,234", "0,5")[0] == Decimal("1.234")
    assert numbers(read, "1,234", beside="0,5") == [Decimal("1.234")]
    assert numbers(read, "1.234") == [Decimal("1.234")]
    assert "Write 1.2340 or 1234." in refusal(numbers, read, "1,234")
    assert "thousands" in refusal(numbers, read, "1,234", "0.5")
    assert "thousands" in refusal(numbers, read, "1.234", "0,5")
    assert "thousands" in refusal(numbers, read, "1.234", "980", beside="0,5")


def test_every_bad_number_is_named_by_row_and_column(read):
    cells = ["1,234.5", "1 234", "inf", "1e999999999", "5%", "1_0", "#DIV/0!", "9" * 500]
    lines = refusal(numbers, read, "1", *cells).splitlines()
    assert len(lines) == len(cells)
    for row, (line, cell) in enumerate(zip(lines, cells, strict=True), start=3):
        assert f"t.csv:{row}: '{cell[:100]}' in column 'x'" in line


@given(st.lists(st.decimals(-(10**9), 10**9, places=4), min_size=1), st.sampled_from(".,"))
def test_either_decimal_mark_gives_the_same_numbers(read, values, mark):
    assert numbers(read, *(str(value).replace(".", mark) for value in values)) == values


def test_formulas_are_written_as_text_and_numbers_as_numbers():
    cells = ["=1+1", "+a", "-2+3", "@x", "\t=1", -1.5, Decimal("-1E-7"), "a=b", None]
    data = table_bytes(["=h", "n"], [{"=h": cell, "n": 1} for cell in cells])
    assert b"\r" not in data
    written = [row[0] for row in csv.reader(io.StringIO(data.decode()))]
    assert written == ["'=h", "'=1+1", "'+a", "'-2+3", "'@x", "'\t=1", "-1.5", "-1E-7", "a=b", ""]


@given(st.lists(st.text("=+-@'\",;|\t\n a1é", max_size=6).map(str.strip), max_size=5))
def test_written_text_is_read_back(read, cells):
    rows = [{"id": str(index), "note": cell} for index, cell in enumerate(cells)]
    assert read(table_bytes(["id", "note"], rows)).rows == rows


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*",;\t\"'\n\r .-e19\0", "id", "id,x\n", "sep=", "um_per_px"]), max_size=25))
def test_any_text_is_a_table_or_refused(read, pieces):
    with suppress(BadInput):
        table = read("".join(pieces))
        assert all(tuple(row) == table.columns for row in table.rows)
        assert len(table.numbers(table.columns[-1])) == len(table.rows)


@given(st.data())
def test_a_damaged_workbook_is_read_right_or_refused(read, data):
    with suppress(BadInput):
        assert read(data.draw(damaged(FORMS["workbook"]))).rows == ROWS


def test_windows_paths():
    assert relative_path(".\\images\\\\cafe\u0301 1.png") == "images/café 1.png"
    assert relative_path("..\\a/./b.png") == "../a/b.png"


@pytest.mark.parametrize(("on_disk", "in_table"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_file_is_found_however_its_accents_are_stored(tmp_path, on_disk, in_table):
    path = tmp_path / unicodedata.normalize(on_disk, "légère") / unicodedata.normalize(in_table, "é 1.png")
    path.parent.mkdir()
    path.write_text("found")
    assert (
        locate(tmp_path, relative_path(unicodedata.normalize(in_table, "légère\\é 1.png"))).read_text()
        == "found"
    )
    assert locate(tmp_path, "néant/a.png") == tmp_path / "néant/a.png"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_that_were_joined_with_their_marks(read, encoding):
    assert read(PLAIN.encode(encoding) * 2).rows == ROWS * 2
