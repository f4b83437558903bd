"""However a table is saved, it is read as the same frame."""

import csv
import gzip
import io
import json
import subprocess
import sys
import zipfile
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from foldstack.data.tables import batches, dialect
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.reading import read_header
from foldstack.data.tables.sources import Source
from foldstack.errors import UserError

EXPECTED = pl.DataFrame(
    {
        "id": [1, 2, 3, 4],
        "city": ["北京", "Lima, PE", None, "Oslo"],
        "loan_amount": [1200.5, 60000.25, None, -0.1],
        "opened": [datetime(1997, 2, 28), datetime(2020, 1, 2), datetime(2021, 12, 13), None],
        "late": [0, 1, 0, None],
    }
)
HEADER = ["id", "city", "loan_amount", "opened", "late"]
ROWS = [
    ["1", "北京", "1200.5", "1997-02-28", "0"],
    ["2", "Lima, PE", "60000.25", "2020-01-02", "1"],
    ["3", "", "", "2021-12-13", "0"],
    ["4", "Oslo", "-0.1", "", ""],
]


def saved(rows, **form):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **form}).writerows(rows)
    return text.getvalue()


def respelt(name, *cells, **form):
    place = HEADER.index(name)
    rows = [[*row[:place], cell, *row[place + 1 :]] for row, cell in zip(ROWS, cells, strict=True)]
    return saved([HEADER, *rows], **form)


def zipped(content):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner.csv", content)
        archive.writestr("__MACOSX/._inner.csv", "\0")
    return data.getvalue()


def workbook(corner=(0, 0), **sheets):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(corner[0] + index, corner[1], row)
    return data.getvalue()


def parquet(frame):
    data = io.BytesIO()
    frame.write_parquet(data)
    return data.getvalue()


CLEAN = saved([HEADER, *ROWS])
CELLS = [HEADER, *EXPECTED.rows()]
FORMS = {
    "clean": CLEAN,
    "tabs": saved([HEADER, *ROWS], delimiter="\t"),
    "bars": saved([HEADER, *ROWS], delimiter="|"),
    "single spaces": saved([HEADER, *ROWS], delimiter=" "),
    "decimal commas": respelt("loan_amount", "1200,5", "60000,25", "", "-0,1", delimiter=";"),
    "thousands points": respelt("loan_amount", "1.200,5", "60.000,25", "", "-0,1", delimiter=";"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip("\n"),
    "all quoted": saved([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "space after separators": CLEAN.replace(",", ", ").replace(",  PE", ", PE"),
    "separator after each line": CLEAN.replace("\n", ",\n"),
    "separator after each row": saved([HEADER, *([*row, ""] for row in ROWS)]),
    "separator after the header": saved([[*HEADER, ""], *ROWS]),
    "sep line": "sep=;\n" + saved([HEADER, *ROWS], delimiter=";"),
    "title": "Loans, by city\n\n" + CLEAN,
    "padded title": "Loans,,,,\n,,,,\n" + CLEAN,
    "export notes": "Exported,2024-01-01\nBy,admin\n" + CLEAN,
    "codes above the names": ",X1,X2,X3,Y\n" + CLEAN,
    "groups above the names": "who,who,loan,loan,loan\n" + CLEAN,
    "labels below the names": saved([HEADER, ["编号", "城市", "金额", "日期", "逾期"], *ROWS]),
    "units below the names": saved([HEADER, ["-", "", "USD", "", "-"], *ROWS]),
    "blank rows": saved([[], HEADER, [], *ROWS[:2], [], ["  "], *ROWS[2:], [], []]),
    "two files joined": saved([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "rows of separators": CLEAN + ",,,,\n,,,,\n",
    "totals row": CLEAN + "Total,,61200.65,,1\n",
    "unlabelled totals row": CLEAN + ",,61200.65,,\n",
    "spaces around names": CLEAN.replace("id,city", " id , city "),
    "words for missing": CLEAN.replace("3,,,", "3,null,NA,").replace(",,\n", ",-,N/A\n"),
    "money": respelt("loan_amount", " $1,200.50", "$ 60,000.25 ", "", "($0.10)"),
    "percent": respelt("loan_amount", "1200.5%", " 60000.25 %", "", "-0.1%"),
    "units": respelt("loan_amount", "1200.5 kg", "60000.25 kg", "", "−0.1 kg"),
    "whole floats": respelt("id", "1.0", "2e0", "3.00", "4"),
    "booleans": respelt("late", "FALSE", "True", "false", ""),
    "short dates": respelt("opened", "28-Feb-97", "2-Jan-20", "13-Dec-21", ""),
    "day first": respelt("opened", "28.02.1997", "02.01.2020", "13.12.2021", ""),
    "month first": respelt("opened", "2/28/97", "1/2/20", "12/13/21", ""),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "zip": zipped(CLEAN),
    "gzip in a zip": zipped(gzip.compress(CLEAN.encode(), mtime=0)),
    "parquet": parquet(EXPECTED.cast({"id": pl.UInt8, "opened": pl.Date, "late": pl.Boolean})),
    "workbook": workbook(data=CELLS),
    "workbook in a zip": zipped(workbook(data=CELLS)),
    "workbook of text cells": workbook(data=[HEADER, *ROWS]),
    "workbook with margins": workbook((2, 1), notes=[["Hello"]], data=[["Loans"], [], *CELLS]),
    "workbook with totals": workbook(data=[*CELLS, [], ["合计", None, 61200.65]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_exactly_the_clean_frame(load, tmp_path, form):
    content = FORMS[form]
    frame, schema = load(content)
    assert_frame_equal(frame, EXPECTED, check_exact=True)
    assert json.loads(json.dumps(schema)) == schema
    assert_frame_equal(load(content, like=load(CLEAN)[1])[0], EXPECTED, check_exact=True)
    path = tmp_path / "数据 [1].csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    assert read_header(Source(path), ReadOptions()) == HEADER


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16"])
def test_text_is_decoded_with_the_given_encoding(load, encoding):
    content = CLEAN.encode(encoding)
    assert_frame_equal(load(content, encoding=encoding)[0], EXPECTED)
    assert_frame_equal(load(gzip.compress(content, mtime=0), encoding=encoding)[0], EXPECTED)


@pytest.mark.parametrize(
    "text",
    ["id,城市\n1,x\n", "id,city\n1,北京\n", "id,city\n" + "1,x\n" * 60_000 + "1,北京\n"],
    ids=["header", "body", "late"],
)
def test_text_in_another_encoding_is_refused_wherever_it_shows(load, text):
    with pytest.raises(UserError, match=r"train.csv is not utf-8 text. Set encoding"):
        load(text.encode("gbk"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells, but the header has 3"),
        ("a,b,c\n1,2,3\n\n4,5,6,7\n", "line 4 has 4 cells, but the header has 3"),
        ("a,b,c\n1,2\n3,4\n", "line 2 has 2 cells"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2 has 3 cells"),
        ('a,b,c\n1,"x,y",3\n\n4,5\n,,\n', "line 4 has 2 cells"),
        ("a,b,c\n" + "1,2,\n" * 40_000 + "1,2\n1,2,3\n", "line 40,002 has 2 cells"),
        ('a,b\n1,"open\n2,x\n', "line 2 opens a quote"),
        ('a,b\n1,x\n2,"open\n3,"y"\n', "line 3 opens a quote"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8,9\n1,2,3\n", "line 3 has 2 cells"),
        ("a,b,a\n1,2,3\n", "more than one column named a"),
        ("7,Oslo,0.5\n8,Lima,0.25\n9,Rome,3\n", "starts with values"),
        ("a,b\nx,1\ny,2\nTotal,1.5\n", "labelled 'Total' that is not the sum"),
        (",".join(f"c{n}" for n in range(50_001)), "50,001 columns; the limit is 50,000"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "damaged or cut short"),
        (zipped(CLEAN)[:-30], "damaged or cut short"),
        (parquet(EXPECTED)[:-30], "damaged or cut short"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "cannot be read as a workbook"),
        (b"7z\xbc\xaf\x27\x1c", "archive other than zip"),
        (CLEAN.encode("utf-16-le")[:20], "set encoding"),
        (workbook(one=CELLS, two=CELLS), "several sheets: one, two. Set competition.read.sheet"),
        (workbook(one=[]), "is empty"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_broken_file_is_refused_with_its_cause(load, content, message):
    with pytest.raises(UserError, match=f"train.csv.*{message}"):
        load(content)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n", {"a": [], "b": []}),
        ("a b c\n", {"a": [], "b": [], "c": []}),
        (",y\n1,0\n2,1\n", {"Unnamed: 0": [1, 2], "y": [0, 1]}),
        ("0,1,2\n5,6,9\n7,1,1\n", {"0": [5, 7], "1": [6, 1], "2": [9, 1]}),
        ("full name\nAnn Lee\nBo Chen\n", {"full name": ["Ann Lee", "Bo Chen"]}),
        ("a b,a_b,^x.*,*2\n1,2,3,4\n", {"a b": [1], "a_b": [2], "^x.*": [3], "*2": [4]}),
        (
            'n,disk\n1,5" wide\n2,x\n3,3" wide\n',
            {"n": [1, 2, 3], "disk": ['5" wide', "x", '3" wide']},
        ),
        ("a b c\n1  3\n4 5 \n", {"a": [1, 4], "b": [None, 5], "c": [3, None]}),
        ("a,b\nNA,NA\n1,2\n", {"a": [None, 1], "b": [None, 2]}),
        ("k,n\nTotal,1\nx,2\nTotal,3\n", {"k": ["Total", "x", "Total"], "n": [1, 2, 3]}),
        ("a,b\n1,5\n2,5\n3,5\n,6\n", {"a": [1, 2, 3, None], "b": [5, 5, 5, 6]}),
        ("a,b\n1,0\n2,1\n3,0\n,1\n", {"a": [1, 2, 3, None], "b": [0, 1, 0, 1]}),
        ("x^2,b\n1,2\n", {"x^2": [1], "b": [2]}),
        ("id,1,2,5\nx,0,1,0\n", {"id": ["x"], "1": [0], "2": [1], "5": [0]}),
        ("a,b,c\nC,X,z\n1,2,z\n", {"a": ["C", "1"], "b": ["X", "2"], "c": ["z", "z"]}),
        ("PAR1,PAR2\n1,2\n", {"PAR1": [1], "PAR2": [2]}),
    ],
)
def test_odd_but_valid_tables_lose_nothing(load, text, expected):
    assert load(text)[0].to_dict(as_series=False) == expected


def test_options_override_what_would_be_worked_out(load):
    assert load("a,b\nc,d\ne,f\n", header_row=2)[0].to_dicts() == [{"c": "e", "d": "f"}]
    assert load("a;b,c\n1;x,y\n", separator=",")[0].columns == ["a;b", "c"]
    book = workbook((1, 0), one=CELLS, two=[["p", "q"], ["r", "s"], ["t", "u"]])
    assert load(book, sheet="Two", header_row=3)[0].to_dicts() == [{"r": "t", "s": "u"}]
    with pytest.raises(UserError, match=r"no sheet twoo.*Did you mean two"):
        load(book, sheet="twoo")


@pytest.mark.parametrize(
    ("option", "key"),
    [
        ({"encoding": "chinese-windows"}, "encoding="),
        ({"separator": "::"}, "competition.read.separator"),
        ({"decimal": "comma"}, "competition.read.decimal"),
        ({"zone": "Beijing"}, "competition.read.zone"),
        ({"header_row": 0}, "competition.read.header_row"),
        ({"header_row": 99}, "competition.read.header_row"),
        ({"date_format": "%d/%m/%Y %H"}, "competition.read.date_format"),
        ({"types": {"id": "int"}}, "competition.types.id"),
    ],
)
def test_a_bad_option_is_refused_by_its_key(load, option, key):
    with pytest.raises(UserError, match=key):
        load(CLEAN, **option)


def test_workbook_numbers_keep_every_digit_beside_text(load):
    book = workbook(data=[["id", "x"], [7, 1e-12], ["NA", "-"], [9, 0.123456789012]])
    frame, _ = load(book, types={"id": "id"})
    assert frame.rows() == [("7", 1e-12), ("NA", None), ("9", 0.123456789012)]


def test_importing_the_reader_loads_no_other_heavy_library():
    code = "import sys, foldstack.data.tables.reading; print(*sys.modules)"
    prelude = f"import sys; sys.path[:0] = {sys.path!r}; "
    loaded = subprocess.check_output([sys.executable, "-c", prelude + code], text=True).split()
    assert "polars" in loaded
    assert not {"fastexcel", "numpy", "pandas", "pyarrow"} & set(loaded)


WORDS = st.text(alphabet='ab ,;"\n\t北', max_size=6).map(lambda middle: f"x{middle}y")
RECORDS = st.tuples(
    st.integers(-(2**63) + 1, 2**63 - 1),
    st.none() | WORDS,
    st.none() | st.floats(allow_nan=False, allow_infinity=False),
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(RECORDS, max_size=8), st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]))
def test_what_the_csv_module_writes_is_read_back(load, records, separator, line_end):
    rows = [(0, "word", 0.5), *records]
    text = saved([("n", "word", "x"), *rows], delimiter=separator, lineterminator=line_end)
    assert load(text)[0].rows() == rows


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(RECORDS, min_size=3, max_size=8), st.data())
def test_a_row_with_a_cell_too_few_or_too_many_is_always_refused(load, records, data):
    place = data.draw(st.integers(0, len(records) - 1))
    records[place] = data.draw(st.sampled_from([records[place][:2], (*records[place], 1)]))
    with pytest.raises(UserError, match="cells, but the header has 3"):
        load(saved([("n", "word", "x"), *records]))


CELL_TEXTS = st.sampled_from(["", "7", "1.10", "007", "NA", "x", 'a "b"', "c,,d", "e\n\nf"])


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(CELL_TEXTS, CELL_TEXTS), max_size=12), st.sampled_from(["\n", "\r\n", "\r"])
)
def test_no_cell_depends_on_where_the_sample_and_the_batches_end(load, pairs, line_end):
    rows = [(n, *pair) for n, pair in enumerate([("1", "2.50")] * 3 + pairs + [("y", "z")] * 9)]
    text = saved([("n", "a", "b"), *rows], lineterminator="\r\n").replace("\r\n", line_end)
    expected = [(n, *(None if cell in ("", "NA") else cell for cell in pair)) for n, *pair in rows]
    with pytest.MonkeyPatch.context() as patch:
        for name in ("PIECE_BYTES", "MIN_BATCH_BYTES", "MIN_BYTES_PER_COLUMN"):
            patch.setattr(batches, name, 5)
        patch.setattr(dialect, "HEAD_CHARACTERS", 1)
        patch.setattr(dialect, "HEAD_LINES", 5)
        assert load(text)[0].rows() == expected
        with pytest.raises(UserError, match=f"line {len(text.splitlines()) + 1} has 2 cells"):
            load(text + "1,2")
