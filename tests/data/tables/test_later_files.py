"""A later file is read as the training file was, or is refused."""

import io
import json
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foldstack.blocks import dates
from foldstack.cache.store import Store
from foldstack.config.competition import Competition
from foldstack.core.schema import DroppedRows
from foldstack.data.files import DataFolder
from foldstack.errors import UserError

MANY = [str(number) for number in range(1950, 2000)]


@pytest.fixture
def read(tmp_path):
    """Read a file, a frame or the cells of column x, as a run's training or test file."""
    count = iter(range(1000))

    def read(content, like=None, ids=(), keys=None, types=None, **arguments):
        role, frames = "train" if like is None else "test", {}
        folder = tmp_path / str(next(count))
        folder.mkdir()
        if isinstance(content, list):
            content = "n,x\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(content))
        if isinstance(content, pl.DataFrame):
            frames[role] = content
        else:
            data = content.encode() if isinstance(content, str) else content
            (folder / f"{role}.csv").write_bytes(data)
        competition = Competition(data_dir=str(folder), **keys or {})
        raw = DataFolder(competition, frames, Store(tmp_path / "store")).find_main_file(role)
        like = like and json.loads(json.dumps(like.schema if hasattr(like, "schema") else like))
        return raw.table(dict.fromkeys(ids, "id") | (types or {}), like, ids, **arguments)

    return read


def values(table, name="x"):
    return table.read()[name].to_list()


def parquet(frame):
    data = io.BytesIO()
    frame.write_parquet(data)
    return data.getvalue()


@pytest.mark.parametrize("save", [lambda frame: frame, parquet, pl.DataFrame.write_csv])
def test_words_among_numbers_become_a_category_beside_them(read, save):
    train = read(save(pl.DataFrame({"n": 1, "x": [*MANY, "1976A", "V56", "2k", "NA"]})))
    assert train.select(["x", "x (word)"])[-5:].rows() == [
        (1999, None),
        (1976, "1976A"),
        (None, "V56"),
        (None, "2k"),
        (None, None),
    ]
    for cells, rows in [(["V56"], [(None, "V56")]), ([7], [(7, None)])]:
        test = read(save(pl.DataFrame({"n": 1, "x": cells})), train)
        assert test.select(["x", "x (word)"]).rows() == rows
        assert test.read().schema == train.read().schema


def test_a_column_may_have_several_common_words_and_its_types_may_be_declared(read):
    cells = [*(f"{n}.5" for n in range(100)), *["refused", "<1", "n.d.", "later", "lost"] * 8]
    train = read(cells)
    assert values(train)[99:101] == [99.5, None]
    assert values(train, "x (word)")[100:] == cells[100:]
    declared = {name: entry["type"] for name, entry in train.schema.items()}
    assert_frame_equal(read(cells, types=declared).read(), train.read())


def test_a_new_word_in_a_later_file_is_missing_unless_the_column_is_ruined(read):
    train = read(MANY)
    test = read(["7", "unknown"], train)
    assert (test.read().columns, values(test)) == (["n", "x"], [7, None])
    assert test.schema["x"]["words"] == ["unknown"]
    ruined = ["7", *["40:48.0"] * 5]
    with pytest.raises(UserError, match=r"column x has '40:48.0' in data row 2"):
        read(ruined, train)
    spared = read(ruined, train, may_be_ruined=True)
    assert values(spared) == [None] * 6
    assert spared.schema["x"]["empty"]
    assert values(read(["refused"] * 9, read([*MANY, "refused"])), "x (word)") == ["refused"] * 9


@pytest.mark.parametrize("stray", ["€4", "1,5"])
def test_a_number_in_another_spelling_is_not_taken_for_a_word(read, stray):
    with pytest.raises(UserError, match=f"has '{stray}' in data row 51"):
        read([*(f"${n}.25" for n in MANY), stray])


@pytest.mark.parametrize(
    "keys",
    [
        {"target": "X"},
        {"weight": "x"},
        {"cutoff": "x"},
        {"cv": {"time": "x"}},
        {"tables": {"loans": {"file": "loans.csv", "key": "x"}}},
    ],
)
def test_a_column_with_a_role_takes_no_words(read, keys):
    with pytest.raises(UserError, match=r"column x has '1976A' in data row 51.*types.x=text"):
        read([*MANY, "1976A"], keys=keys)


@pytest.mark.parametrize(
    ("trained", "later", "expected"),
    [
        (["Yes", "No"], ["1", "0.0", ""], ["Yes", "No", None]),
        (["Yes", "No"], ["1"], ["Yes"]),
        (["Y", "N"], ["FALSE", "yes", "Maybe"], ["N", "Y", "Maybe"]),
        (["Yes", "No", "Unknown"], ["Y", "Unknown"], ["Yes", "Unknown"]),
        (["0", "1"], ["Yes", "n", "1"], [1, 0, 1]),
        (["true", "false"], ["No"], [0]),
        (["Yes", "No"], ["1", "2"], ["1", "2"]),
        (["Yes", "No"], ["F", "M"], ["F", "M"]),
        (["Yes", "No", "Unknown"], ["0", "1"], ["0", "1"]),
        (["N", "S"], ["No"], ["No"]),
        (["1", "2"], ["Yes"], [None]),
    ],
)
def test_yes_and_no_are_spelt_as_in_training_where_that_is_certain(read, trained, later, expected):
    assert values(read(later, read(trained))) == expected


MORNING = datetime(2024, 3, 1, 2, 30)
EAST = ["2024-03-01 10:30:00+08:00"]
SEASONS = ["2024-01-01 09:00+01:00", "2024-07-01 09:00+02:00"]


@pytest.mark.parametrize(
    "later",
    [
        EAST,
        ["2024-03-01 10:30:00"],
        ["2024-03-01T02:30:00Z"],
        ["2024-02-29 21:30-05:00"],
        pl.DataFrame({"x": [MORNING.replace(tzinfo=UTC).astimezone(ZoneInfo("America/Lima"))]}),
    ],
)
def test_zoned_times_keep_their_instant_and_their_local_hour(read, later):
    train = read(EAST)
    assert (train.schema["x"]["zoned"], train.schema["x"]["zones"]) == (True, ["+08:00"])
    for table in (train, read(later, train)):
        assert values(table) == [MORNING]
        assert dates.features(table.read())["x_hour"].to_list() == [10.5]


def test_the_local_hour_follows_summer_time(read):
    assert dates.features(read(SEASONS).read())["x_hour"].to_list() == [9, 9]
    assert values(read(SEASONS[1:], read(SEASONS[:1])), "x (local)") == [datetime(2024, 7, 1, 9)]


@pytest.mark.parametrize(
    ("trained", "later", "message"),
    [
        (SEASONS, ["2024-07-01 09:00"], "no zone.*competition.read.zone"),
        (["2024-07-01 09:00"], SEASONS, "training file's have no zone.*competition.read.zone"),
        (SEASONS, ["2024-07-01 07:00Z"], "local hours are unknown"),
    ],
)
def test_a_zone_that_cannot_be_known_is_refused(read, trained, later, message):
    with pytest.raises(UserError, match=message):
        read(later, read(trained))


def test_a_given_zone_settles_bare_times(read):
    keys, bare = {"read": {"zone": "Europe/Paris"}}, ["2024-01-01 09:00", "2024-07-01 09:00"]
    train = read(SEASONS)
    assert_frame_equal(read(bare, train, keys=keys).read(), train.read())
    assert_frame_equal(read(bare, keys=keys).read(), train.read())
    assert values(read(["2024-07-01 07:00Z"], read(bare), keys=keys)) == [datetime(2024, 7, 1, 9)]
    assert not read(["2024-07-01"], keys=keys).schema["x"]["zoned"]


def test_a_schema_from_an_older_run_reads_as_it_did(read):
    old = {"n": {"type": "integer"}, "x": {"type": "date"}}
    assert values(read(["La\xa0Paz"], {"x": {"type": "text"}})) == ["La\xa0Paz"]
    assert read(EAST, old).read().rows() == [(0, MORNING)]
    assert [date.year for date in values(read(["15/03/35", "20/07/62"], old))] == [2035, 1962]


@pytest.mark.parametrize(
    ("name", "years", "beside"),
    [
        ("x", [1935, 1962], []),
        ("x", list(range(1922, 2000, 3)), [2021]),
        ("x", [1997, 2020], []),
        ("x", [1970, 2015, 2024], []),
        ("x", [2025, 2040, 2058], [2015, 2024]),
        ("x", [1921, 1928], [1919, 1930]),
        ("born", [1925, 1938], [2021]),
        ("DOB", list(range(1922, 2022)), [2021]),
        ("maturity", [2045, 2054], [2015]),
    ],
)
def test_two_digit_years_are_settled_by_the_other_dates(read, name, years, beside):
    frame = pl.DataFrame({"n": 1, name: [f"15/03/{year % 100:02}" for year in years]})
    if beside:
        frame = frame.with_columns(
            other=pl.Series(np.resize([f"{y}-06-01" for y in beside], len(years)))
        )
    train = read(frame.write_csv())
    assert [date.year for date in values(train, name)] == years
    for row in (0, -1):
        assert values(read(frame[[row]].write_csv(), train), name)[0].year == years[row]


def test_the_training_files_full_years_settle_a_later_files_short_ones(read):
    assert values(read(["15/03/31"], read(["1929-01-01", "1960-01-01"]))) == [datetime(1931, 3, 15)]


TRAIN = "id,a,b\n1,2,3\n"


@pytest.mark.parametrize(
    ("text", "ids", "rows", "dropped"),
    [
        ("a,b\n,\n1,0\n,\nNA,NA\n2,0\n", (), 5, DroppedRows()),
        ("a,b\n1,500\n2,500\n,1000\n", (), 3, DroppedRows()),
        ("a,b\n1,0\n\n2,0\n\n", (), 2, DroppedRows()),
        ("a\n1\n\n2\n", (), 3, DroppedRows()),
        ("a,b,id\n1,500,7\n2,500,8\n,1000,9\n", ("id",), 3, DroppedRows()),
        ("a,b,id\n1,500,7\n2,500,8\nTotal,1000,9\n", ("id",), 3, DroppedRows()),
        ("id,a,b\n7,1,500\n,,\n8,2,500\n,,1000\n", ("id",), 2, DroppedRows(1, 0, 1)),
        ("a,b\n1,5\na,b\n2,5\nTotal,10\n", (), 2, DroppedRows(0, 1, 1)),
    ],
)
def test_a_row_to_predict_is_dropped_only_if_it_is_surely_none(read, text, ids, rows, dropped):
    table = read(text, read(TRAIN), ids)
    assert (table.height, table.dropped) == (rows, dropped)


def test_labels_read_as_typed_line_up_with_the_typed_rows(read):
    text = "a,term,y\n1,36 months,1.10\n,,\na,term,y\n2,60 months,1.1\n,,\nTotal,,2.2\n"
    typed, as_text = read(text), read(text, types={"term": "id", "y": "id"})
    assert typed.select(["term", "y"]).rows() == [(36, 1.1), (60, 1.1)]
    assert as_text.select(["term", "y"]).rows() == [("36 months", "1.10"), ("60 months", "1.1")]
    assert str(typed.dropped) == "2 blank rows, 1 extra header row, 1 total row"


def make_rows(rng, count):
    zone = timezone(timedelta(hours=8))
    minutes = rng.integers(0, 10**6, count).tolist()
    columns = {
        "amount": rng.lognormal(7, 2, count).round(2),
        "code": [
            str(n) if rng.random() > 0.05 else f"V{n % 3}" for n in rng.integers(9, 999, count)
        ],
        "zip": [f"{n:05}" for n in rng.integers(0, 20_000, count)],
        "owner": rng.choice(["Yes", "No"], count),
        "late": rng.integers(0, 2, count),
        "city": rng.choice(["Lima, PE", '北京 "N"', "a;b"], count),
        "born": [datetime(1925, 1, 1) + timedelta(days=m // 40) for m in minutes],
        "seen": [
            (datetime(2023, 1, 1, tzinfo=zone) + timedelta(minutes=m)).isoformat() for m in minutes
        ],
    }
    frame = pl.DataFrame(columns).with_columns(pl.col("born").dt.date())
    gaps = (column.scatter(np.flatnonzero(rng.random(count) < 0.1), None) for column in frame)
    return pl.DataFrame(gaps).with_row_index("id")


RESPELLINGS = [
    pl.col("amount").cast(pl.String) + " €",
    pl.col("zip").cast(pl.Int64),
    pl.col("owner") == "Yes",
    (pl.col("owner") == "Yes").cast(pl.Float64),
    pl.col("owner").str.head(1),
    pl.col("late").replace_strict({0: "no", 1: "yes"}),
    pl.col("city") + " ",
    pl.col("born").dt.strftime("%d-%b-%y"),
    pl.col("seen").str.head(19),
    pl.col("seen").str.to_datetime("%+"),
]
SAVERS = [
    lambda frame: frame,
    parquet,
    lambda frame: frame.write_csv(null_value="NA", line_terminator="\r\n", include_bom=True),
    lambda frame: frame.write_csv(separator=";", decimal_comma=True, quote_style="non_numeric"),
    lambda frame: "Applications\n\n" + frame.write_csv(separator="\t"),
]


@pytest.mark.parametrize("seed", range(4))
def test_saving_the_test_file_in_another_form_changes_nothing(read, seed):
    rng = np.random.default_rng(seed)
    train = read(make_rows(rng, 300).write_csv(), ids=["id"])
    rows = make_rows(rng, [1, 3, 20, 60][seed])
    expected = read(rows.write_csv(), train, ["id"]).read()
    assert expected.schema == train.read().schema
    for save in SAVERS:
        picks = rng.permutation(len(RESPELLINGS))[:6]
        chosen = {e.meta.output_name(): e for e in map(RESPELLINGS.__getitem__, picks)}
        frame = rows.with_columns(**chosen).select(rng.permutation(rows.columns))
        table = read(save(frame.rename(str.upper)), train, ["id"])
        assert_frame_equal(table.read(), expected, check_exact=True, check_column_order=False)
