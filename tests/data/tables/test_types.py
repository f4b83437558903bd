"""Which type a column gets, alone and beside a training file."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foldstack.data.tables.dialect import HEAD_CHARACTERS
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.reading import read_table, type_frame
from foldstack.data.tables.sources import Source
from foldstack.errors import UserError

PROPERTY = settings(max_examples=60, derandomize=True, deadline=None, database=None)
PAST_THE_SAMPLE = HEAD_CHARACTERS // 7
MANY = [str(number) for number in range(100, 200)]


def typed(values):
    return [(type(value), value) for value in values]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "3.0", "1e+05", " 2", ""], [1, 3, 100_000, 2, None]),
        (["-1", "-", "NA", "null", "nan", "None", "?", "#DIV/0!"], [-1] + [None] * 7),
        (["1.5", "NaN", "inf"], [1.5, None, float("inf")]),
        (["9007199254740993", "1"], [2**53 + 1, 1]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["007", "7", "12"], ["007", "7", "12"]),
        (["0", "1", "C", "X", "1.0"], ["0", "1", "C", "X", "1"]),
        (["None", "Brick", "?", "NA", " Brick "], ["None", "Brick", "?", None, "Brick"]),
        (["caf\u00e9", "cafe\u0301"], ["caf\u00e9", "caf\u00e9"]),
        (["La Paz", "La\xa0Paz"], ["La Paz", "La Paz"]),
        (["1,234", "12,34,567", "5-", "\uff11\uff12"], [1234, 1_234_567, -5, 12]),
        ([" $5.50 ", " $-   ", "$(2)"], [5.5, 0.0, -2.0]),
        (["2 years", "10+ years", "1 year"], ["2 years", "10+ years", "1 year"]),
        (["18-24", "25-34", "5-10"], ["18-24", "25-34", "5-10"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["May", "June"], ["May", "June"]),
        (["20040402", "20070009"], [20_040_402, 20_070_009]),
        (
            ["Aug-2001", "Sep-65", "2001-08"],
            [datetime(*ym, 1) for ym in [(2001, 8), (1965, 9), (2001, 8)]],
        ),
        (["2020年1月2日", "Jan 2nd, 2020", "2020/1/2 12:00 AM"], [datetime(2020, 1, 2)] * 3),
        (["2020-01-02T01:00:00.25+08:00"], [datetime(2020, 1, 1, 17, 0, 0, 250_000)]),
        (
            ["2024-03-01-10:00:00", "2024-03-01-10.00.00.000000", "20240301T100000"],
            [datetime(2024, 3, 1, 10)] * 3,
        ),
        (
            ["0001-01-01", "NA", "1/1/0001", "0001-01-01T00:00:00Z", "4712-12-31", "0000-00-00"],
            [datetime.min, None, datetime.min, datetime.min, datetime(4712, 12, 31), None],
        ),
        (["01/01/2020", "02/02/2020"], [datetime(2020, 1, 1), datetime(2020, 2, 2)]),
    ],
)
def test_cells_get_the_type_that_holds_them_all(column, cells, expected):
    assert typed(column(cells)) == typed(expected)


@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        ("10", "1.5", [10.0, 1.5]),
        ("10", "1e+05", [10, 100_000]),
        ("", "2.5", [None, 2.5]),
        ("10", "NA", [10, None]),
        ("10", "2 ", [10, 2]),
        ("10", "$1,200", [10, 1200]),
        ("10", "007", ["10", "007"]),
        ("10", "X", ["10", "X"]),
        ("1.0", "9007199254740993", [1, 2**53 + 1]),
        ("true", "maybe", ["True", "maybe"]),
    ],
)
def test_a_value_past_the_sample_is_read_as_it_would_be_at_the_top(column, early, late, expected):
    values = column([early] * PAST_THE_SAMPLE + [late])
    assert typed([values[0], values[-1]]) == typed(expected)
    assert typed(column([early, late])) == typed(expected)


def test_many_columns_may_change_late(load):
    frame, _ = load("a,b,c,d,e\n" + "1,2,3,4,5\n" * 100_000 + "x,NA,-,0.5,05\n")
    assert frame[[0, -1]].rows() == [("1", 2, 3, 4.0, "5"), ("x", None, None, 0.5, "05")]


def test_a_late_thousands_point_is_not_taken_for_a_decimal_one(load):
    frame, _ = load("a;b\n" + "1,5;2,25\n" * PAST_THE_SAMPLE + "1.500;3\n")
    assert frame[[0, -1]].rows() == [(1.5, 2.25), (1500.0, 3.0)]


def test_an_unnamed_column_with_a_late_value_is_kept(load):
    frame, _ = load("a,b,\n" + "100,200,\n" * PAST_THE_SAMPLE + "1,2,note\n")
    assert frame.row(-1, named=True) == {"a": 1, "b": 2, "Unnamed: 2": "note"}


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ([*MANY, "unknown"], {}, "'unknown' in data row 101.*competition.types.x=text"),
        (MANY + ["refused"] * 60, {}, "'refused' in data row 101.*competition.read.missing"),
        (["1.5", "2.5", "about 3", "4"], {}, "'about 3' in data row 3"),
        (["$1.50", "$2", "$3", "€4"], {}, "'€4' in data row 4"),
        (["2020-01-01", "2020-01-02", "2020-02-30", "2020-03-01"], {}, "'2020-02-30'.*not a date"),
        (["01/01/2020", "01/02/2020"], {}, "'01/02/2020' in data row 2.*read.date_format"),
        (["13/01/2020", "14/01/2020", "01/13/2020"], {}, "'01/13/2020'.*other way round"),
        (["01/03/2021", "03/25/2021"], {"date_format": "%d/%m/%Y"}, "'03/25/2021'.*does not fit"),
        (["03/24/2021", "03/25/2021"], {"date_format": "%d/%m/%Y"}, "'03/24/2021'.*does not fit"),
        (["21/03/05", "21-03-06"], {"date_format": "%y/%m/%d"}, "'21-03-06'.*does not fit"),
        (["2021|03|05", "2021|03"], {"date_format": "%Y|%m|%d"}, "row 2, which is not a date"),
        (["1.234", "5"], {"separator": ";"}, "'1.234' in data row 1.*competition.read.decimal"),
        (["1,234", "5"], {"separator": "\t"}, "'1,234' in data row 1.*competition.read.decimal"),
        (["1", "x"], {"types": {"x": "integer"}}, "row 2.*competition.types.x is integer"),
        (["20070009"], {"types": {"x": "date"}}, "'20070009' in data row 1.*not a date"),
        (["1", "two"], {"trained_on": ["1"]}, "'two' in data row 2.*training file has numbers"),
        (["43845"], {"trained_on": ["2020-01-01"]}, "'43845'.*training file has dates"),
        (["01/02/2020"], {"trained_on": ["2020-01-01"]}, "competition.read.date_format"),
        (["12%"], {"trained_on": ["0.12"]}, "is in %, but the training file has it in plain"),
        (
            ["0.12"],
            {"trained_on": ["12%"]},
            "is in plain numbers, but the training file has it in %",
        ),
        (["€5"], {"trained_on": ["$5"]}, "is in €"),
    ],
)
def test_what_cannot_be_decided_is_refused_by_column_and_value(column, cells, options, message):
    with pytest.raises(UserError, match=f"train.csv: column x .*{message}"):
        column(cells, **options)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (
            ["007", "7", "1e5", "NA", "-", ""],
            {"types": {"x": "id"}},
            ["007", "7", "1e5", "NA", "-", None],
        ),
        (["1.0", "1", "NA"], {"types": {"x": "text"}}, ["1", "1", None]),
        (["3.0", "1e+05", "007"], {"types": {"x": "integer"}}, [3, 100_000, 7]),
        (["3", "0.5"], {"types": {"x": "integer"}}, [3.0, 0.5]),
        (["3"], {"types": {"x": "number"}}, [3.0]),
        (["20200131"], {"types": {"x": "date"}}, [datetime(2020, 1, 31)]),
        (["01/02/2020"], {"date_format": "%m/%d/%Y"}, [datetime(2020, 1, 2)]),
        (["01/02/2020 10:00"], {"date_format": "%d/%m/%Y"}, [datetime(2020, 2, 1, 10)]),
        (
            ["21/03/05", "21/03/05 10:30"],
            {"date_format": "%y/%m/%d"},
            [datetime(2021, 3, 5), datetime(2021, 3, 5, 10, 30)],
        ),
        (["01/02/20", "2020-02-01"], {"date_format": "%d/%m/%Y"}, [datetime(2020, 2, 1)] * 2),
        (
            ["1|2|2020 9h30+0800"],
            {"date_format": "%d|%m|%Y %Hh%M%z"},
            [datetime(2020, 2, 1, 1, 30)],
        ),
        (["65/01/02"], {"date_format": "%y/%m/%d"}, [datetime(1965, 1, 2)]),
        (["1.234"], {"separator": ";", "decimal": ","}, [1234]),
        (["1.234"], {"separator": ";", "decimal": "."}, [1.234]),
        (["1", "unknown", "-999.0"], {"missing": ("unknown", "-999")}, [1, None, None]),
        (["1", "-999"], {"missing": (-999,)}, [1, None]),
        (["01/02/2020"], {"trained_on": ["13/01/2020"]}, [datetime(2020, 2, 1)]),
        (["01/02/2020"], {"trained_on": ["01/13/2020"]}, [datetime(2020, 1, 2)]),
        (["01/13/2020"], {"trained_on": ["13/01/2020"]}, [datetime(2020, 1, 13)]),
        (["1.234"], {"trained_on": ["1,5"], "separator": ";"}, [1234.0]),
        (["1.234"], {"trained_on": ["1.5"], "separator": ";"}, [1.234]),
        (["1", "1.0"], {"trained_on": ["1", "C"]}, ["1", "1"]),
        (["TRUE"], {"trained_on": ["true", "maybe"]}, ["True"]),
        (["501"], {"trained_on": ["00501", "10001"]}, ["00501"]),
        (["3"], {"trained_on": ["0.5"]}, [3.0]),
        (["0.5"], {"trained_on": ["3"]}, [0.5]),
        (["new"], {"trained_on": [""]}, [None]),
    ],
)
def test_options_and_the_training_file_settle_what_is_open(column, cells, options, expected):
    assert typed(column(cells, **options)) == typed(expected)


def test_one_column_proves_the_date_order_and_decimal_mark_for_its_file(load):
    frame, _ = load("a;b;c;d\n01/02/2020;13/02/2020;1.234;0,5\n")
    assert frame.row(0) == (datetime(2020, 2, 1), datetime(2020, 2, 13), 1234, 0.5)


def test_a_test_file_takes_the_training_files_names_and_types(load):
    train, like = load("Loan_ID,city,opened,amount,y\n1,Oslo,2020-01-01,0.5,True\n")
    test, _ = load("AMOUNT,extra,opened,City,loan id\n,x,,,2\n", like)
    assert test.columns == ["amount", "extra", "opened", "city", "Loan_ID"]
    assert test.drop("extra").schema == train.select(test.drop("extra").columns).schema
    assert like["y"] == {"type": "integer", "boolean": ["False", "True"]}


def test_a_declared_column_must_exist_once(load):
    assert load("sk id,b\n1,2\n", types={"SK_ID": "id"})[0].to_dicts() == [{"SK_ID": "1", "b": 2}]
    with pytest.raises(UserError, match=r"train.csv has no column key \(found: a, b\)"):
        load("a,b\n1,2\n", types={"key": "id"})
    with pytest.raises(UserError, match="several columns that could be key: Key, KEY"):
        load("Key,KEY\n1,2\n", types={"key": "id"})


@pytest.mark.parametrize(
    ("values", "dtype", "kind", "expected"),
    [
        ([True, None], pl.Boolean, None, [1, None]),
        ([True, None], pl.Boolean, "text", ["True", None]),
        ([0.5, float("nan")], pl.Float32, None, [0.5, None]),
        ([0.1, 2.0], pl.Float32, "text", ["0.1", "2"]),
        ([7.0, 1e17, None], pl.Float64, "id", ["7", "100000000000000000", None]),
        ([-128, 127], pl.Int8, None, [-128, 127]),
        ([2**64 - 1], pl.UInt64, None, [str(2**64 - 1)]),
        ([Decimal("0.10")], pl.Decimal(5, 2), None, [0.1]),
        (["b", "a"], pl.Categorical, None, ["b", "a"]),
        (["2", "1"], pl.Enum(["1", "2"]), None, [2, 1]),
        ([date(2020, 1, 2)], pl.Date, None, [datetime(2020, 1, 2)]),
        ([date(2020, 1, 2)], pl.Date, "id", ["2020-01-02"]),
        ([20200102], pl.Int32, "date", [datetime(2020, 1, 2)]),
        (
            [datetime(2020, 1, 2, tzinfo=UTC)],
            pl.Datetime("ns", "Asia/Shanghai"),
            None,
            [datetime(2020, 1, 2)],
        ),
        ([timedelta(seconds=1.5)], pl.Duration, None, [1.5]),
        ([None], pl.Null, "text", [None]),
    ],
)
def test_a_frame_in_memory_is_brought_to_the_four_dtypes(values, dtype, kind, expected):
    options = ReadOptions(types={"x": kind} if kind else {})
    frame, _ = type_frame(pl.Series("x", values, dtype).to_frame(), "train", options)
    assert typed(frame["x"]) == typed(expected)
    assert frame["x"].dtype in (pl.Int64, pl.Float64, pl.String, pl.Datetime("us", None))


def test_a_column_of_a_type_that_only_pandas_reads_is_refused(tmp_path):
    pd.DataFrame({"x": pd.PeriodIndex(["2020-01"], freq="M")}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(UserError, match=r"column.*pandas\.period.*Save it as dates"):
        read_table(Source(tmp_path / "a.parquet"), ReadOptions())


def test_a_column_of_lists_is_refused():
    with pytest.raises(UserError, match="train: column x holds List"):
        type_frame(pl.DataFrame({"x": [[1]]}), "train", ReadOptions())


@PROPERTY
@given(
    st.lists(st.decimals(-(10**9), 10**9, places=2), min_size=1, max_size=5),
    st.sampled_from(["{}", "${}", "{} €", " {}% "]),
    st.sampled_from([",.", ".,", "\xa0,", "'."]),
)
def test_dressed_amounts_equal_pythons_floats(column, amounts, dress, marks):
    cells = [dress.format(f"{a:,.2f}".translate(str.maketrans(",.", marks))) for a in amounts]
    assert column(cells, separator=";") == [float(amount) for amount in amounts]


@PROPERTY
@given(
    # Two-digit years are settled by the other dates, so these span under fifty years.
    st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2038, 12, 31)), max_size=4),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d-%b-%y", "%a, %d %B %Y", "%b %d, %Y"]),
    st.sampled_from([" %H:%M:%S.%f", "T%H:%M:%S.%f%z", " %I:%M:%S.%f %p"]),
)
def test_times_that_python_formats_are_read_back(column, moments, day, time):
    moments = [datetime(2020, 1, 25), *moments]
    zone = timezone(timedelta(hours=-3.5)) if "%z" in time else UTC
    cells = [moment.replace(tzinfo=UTC).astimezone(zone).strftime(day + time) for moment in moments]
    assert column(cells) == moments


@PROPERTY
@given(
    st.lists(st.sampled_from(["1", "1.0", "2.5", "007", "C", "true", "NA", "", "$3"]), min_size=1)
)
def test_a_row_alone_is_read_as_it_was_in_its_file(column, cells):
    try:
        together = column(cells)
    except UserError:
        return
    assert column(cells[-1:], trained_on=cells) == together[-1:]
