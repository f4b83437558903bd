"""The card's SQL in real databases, against foldstack's own scores for the same rows."""

import unicodedata

import numpy as np
import polars as pl
import pytest

import foldstack
from scorecard.databases import open_database
from scorecard.loan_book import build, read_csv

GRADE, RATIO = 'grade "`; -- */', "负债/收入"
LEVELS = ["a", "A", "é", "e", "O'B", "back\\slash", "教师", "two\nlines", "=1+1", "New York"]
TYPES = {
    "id": "INTEGER",
    RATIO: "DOUBLE PRECISION",
    "days": "BIGINT",
    GRADE: "VARCHAR(40)",
    "owns": "BOOLEAN",
    "insured": "VARCHAR(9)",
    "zip": "VARCHAR(9)",
}
SINGLE = {"sqlite": "REAL", "duckdb": "REAL", "postgres": "REAL", "mysql": "FLOAT"}


def make_rows(count, seed):
    """Ratios sit on round cuts, and the levels differ in ways that a collation would ignore."""
    random = np.random.default_rng(seed)
    ratio, grade = random.integers(1, 12, count) / 10, random.integers(len(LEVELS), size=count)
    days, (owns, insured, far) = random.integers(9000, size=count), random.random((3, count)) < 0.4
    is_coded = random.random(count) < 0.1
    risk = 3 * ratio - 2 + grade % 2 * 1.5 - owns - insured + far - days / 4000 + is_coded
    frame = {
        "id": np.arange(count),
        RATIO: pl.Series(ratio).scatter(range(0, count, 17), None),
        "days": np.where(is_coded, 9999999, days),
        GRADE: pl.Series(np.array(LEVELS)[grade]).scatter(range(0, count, 19), None),
        "owns": pl.Series(owns).scatter(range(0, count, 23), None),
        "insured": np.where(insured, "Yes", "No"),
        "zip": np.where(far, "00123", "00456"),
        "status": (random.random(count) < 1 / (1 + np.exp(-risk))).astype(int),
    }
    return pl.DataFrame(frame)


@pytest.fixture(
    scope="module",
    params=[
        "sqlite",
        "duckdb",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "mysql")),
    ],
)
def database(request):
    with open_database(request.param) as opened:
        yield opened


@pytest.fixture(scope="module")
def card(database, tmp_path_factory):
    options = {
        "dialect": database.dialect,
        "decimals": 2,
        "cuts": {RATIO: [0.3, 0.7, 0.9]},
        "cutoff": {"approval": 0.6},
    }
    folder = tmp_path_factory.mktemp("card")
    make_rows(4000, 0).write_csv(folder / "train.csv")
    result = build(folder, folder / "train.csv", scorecard=options)
    assert result.scores["scorecard"]["features"].keys() == TYPES.keys() - {"id"}
    return result


def run_sql(database, card, rows, **types):
    found = database.score(
        (card.folder / "scorecard.sql").read_bytes().decode(), rows, TYPES | types
    )
    return found | {"score": [None if score is None else float(score) for score in found["score"]]}


def score_here(card, rows):
    return foldstack.load(card.folder).predict_points(rows, allow=["*"]).tolist()


def test_every_row_gets_the_same_points_and_decision_in_any_numeric_column(database, card):
    rows, cutoff = make_rows(500, 1), card.scores["scorecard"]["cutoff"]
    expected, single = score_here(card, rows), SINGLE[database.dialect]
    for types in ({}, {RATIO: single, "days": single}, {RATIO: "DECIMAL(9, 3)"}):
        found = run_sql(database, card, rows, **types)
        assert found["score"] == expected
    assert found["decision"] == ["approve" if score >= cutoff else "decline" for score in expected]


def test_a_double_just_under_a_cut_and_infinity_fall_where_they_do_here(database, card):
    values = [0.7, np.nextafter(0.7, 0), float(np.float32(0.7)), 1e300, -1e-300]
    values += [] if database.dialect == "mysql" else [np.inf, -np.inf, np.nan]
    rows = make_rows(len(values), 2).with_columns(pl.Series(RATIO, values))
    assert run_sql(database, card, rows)["score"] == score_here(card, rows)


def test_other_spellings_of_a_level_get_its_points(database, card):
    grades = [" a\t", "A\u3000", unicodedata.normalize("NFD", "é"), "two\r\nlines", "New\xa0York"]
    grades += ["NA", "", "unseen"]
    rows = make_rows(8, 3).with_columns(
        pl.Series(GRADE, grades),
        owns=pl.Series(["TRUE", "false", "1", "0", "t", "No", "", None]),
        insured=pl.Series(["Y", "N", "yes", "NO", "1", "0", "true", None]),
        zip=pl.Series([123, 456] * 4),
    )
    found = run_sql(database, card, rows, owns="VARCHAR(9)", zip="INTEGER")
    assert found["score"] == score_here(card, rows)


@pytest.mark.parametrize(
    ("name", "values"), [("days", ["$1,200", "1.200", "12 days"]), ("owns", ["maybe", "2", "-1"])]
)
def test_a_value_of_the_wrong_type_gives_no_score_and_no_decision(database, card, name, values):
    rows = make_rows(3, 4).with_columns(pl.Series(name, values))
    found = run_sql(database, card, rows, **{name: "VARCHAR(9)"})
    assert found["score"] == found["decision"] == [None] * 3


def test_the_check_rows_reach_every_bin_and_get_their_scores(database, card):
    rows = read_csv(card, "scorecard_checks.csv")
    found = run_sql(database, card, rows, owns="INTEGER", days="DOUBLE PRECISION")
    assert found["score"] == rows["expected_score"].to_list()
    for (code,), bins in card.table.drop_nulls("feature").group_by("reason_code"):
        used = bins.filter(pl.col("goods") > 0, pl.col("bin") != "=1+1")
        assert set(used["points"]) <= set(map(float, found[f"points_{code.lower()}"]))
    assert 'Bad means "status is 1"' in (card.folder / "scorecard.sql").read_text("utf-8")
