from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import toy
from foldstack.cache.store import Store
from foldstack.config.competition import ROWS, Competition
from foldstack.core.table import Table
from foldstack.errors import UserError
from foldstack.features.column_values import learn_values
from foldstack.features.ruined import find_ruined
from foldstack.runs.new_values import check_new_values
from foldstack.runs.saved import open_run

QUICK = {"threads": 1, "cv": {"folds": 2}}
TYPES = {pl.String: "text", pl.Int64: "integer", pl.Float64: "number", pl.Date: "date"}
TOWNS = [f"Town {letter}{other}" for letter in "abcdef" for other in "ghijk"]


def make_rows(count, seed, start=0):
    random, step = np.random.default_rng(seed), np.arange(start, start + count)
    return pl.DataFrame(
        {
            "answer": random.choice(["Yes", "No"], count),
            "town": random.choice(TOWNS, count),
            "income": random.lognormal(10, 0.8, count),
            "weight": random.normal(70, 10, count),
            "age": random.integers(18, 80, count),
            "change": random.normal(size=count),
            "flag": random.integers(2, size=count),
            "rare": (random.random(count) < 0.01).astype(int),
            "serial": step,
            "week": step // 100,
            "price": 50 + step / 50,
            "day": [date(2020, 1, 1) + timedelta(int(days)) for days in step // 10],
            "quarter": [f"Q{number}" for number in step // 1000],
            "customer": [f"{number * 2654435761 % 2**32:x}" for number in step // 5],
            "remark": [f"Note {number}" for number in random.random(count)],
        }
    )


def store_table(folder, frame):
    schema = {c.name: {"type": TYPES[c.dtype.base_type()]} for c in frame}
    build = lambda: Table.to_artifacts(frame, schema)  # noqa: E731
    return Table(Store(folder).entry("tables", frame, build=build))


@pytest.fixture(scope="module", params=["in order", "shuffled"])
def find(request, tmp_path_factory):
    folder, competition = tmp_path_factory.mktemp("values"), Competition(name="shop")
    train = make_rows(2000, 0).sample(fraction=1, shuffle=request.param == "shuffled", seed=0)
    values = learn_values(store_table(folder, train), competition)
    return lambda new: [r.name for r in find_ruined(values, store_table(folder, new), competition)]


@pytest.mark.parametrize("rows", [1, 5, 80, 1000])
@pytest.mark.parametrize("start", [2000, 9000])
def test_later_rows_of_any_number_are_not_ruined(find, rows, start):
    for seed in range(1, 4):
        assert find(make_rows(rows, seed, start)) == []


def test_drift_respelling_and_one_new_level_are_not_ruin(find):
    drifted = make_rows(500, 1, 2000).with_columns(
        pl.col("income") * 1.6,
        pl.col("change") + 2,
        pl.col("age").clip(upper_bound=30),
        pl.col("answer").str.to_uppercase(),
    )
    assert find(drifted) == []
    assert find(drifted.head(5).with_columns(town=pl.lit("Oslo"))) == []


@pytest.mark.parametrize(
    ("ruined", "min_rows"),
    [
        (pl.col("answer").replace({"Yes": "ja", "No": "nein"}), 1),
        (pl.col("town").str.tail(2), 5),
        (pl.col("age") * 365, 1),
        (pl.col("weight") / 1000, 1),
        (pl.col("income") * 100, 50),
        (pl.col("income") / 1000, 50),
        (pl.col("change") * 100, 50),
        (pl.col("weight") * 2.2, 50),
        (pl.col("age") * 12, 50),
        (pl.col("weight") + 1000, 50),
        (pl.col("price") * 100, 50),
        (pl.col("flag") + 1, 50),
        (pl.lit(0.0).alias("income"), 50),
        (pl.lit("No").alias("answer"), 50),
        (pl.lit(None, pl.Float64).alias("weight"), 50),
    ],
    ids=str,
)
def test_a_ruined_column_is_found(find, ruined, min_rows):
    for rows in (min_rows, 500):
        new = make_rows(rows, 1, 2000).with_columns(ruined)
        assert find(new) == [ruined.meta.output_name()]


def make_frames(*changes):
    frame = toy.table(700)
    return {"train": frame.head(600), "test": frame.tail(100).drop("target").with_columns(changes)}


def test_a_ruined_column_that_predicts_nothing_is_kept_out_and_named(prepared):
    built = prepared(make_frames(pl.col("noise") * 1000))
    assert [column.name for column in built.train.columns] == ["city", "x", "z"]
    assert any("noise is on another scale" in n and "allow=noise" in n for n in built.notes)


def test_a_ruined_column_that_predicts_stops_the_run_until_it_is_allowed_or_excluded(prepared):
    frames = make_frames(pl.lit(-999).alias("x"))
    with pytest.raises(UserError, match=r"x has one value \('-999'\), where .* has '.*allow=x"):
        prepared(frames)
    assert "x" in [column.name for column in prepared(frames, allow="x").train.columns]
    assert "x" not in [column.name for column in prepared(frames, exclude="x").train.columns]


def test_levels_are_respelt_only_where_one_level_fits(prepared):
    levels = ["Lyon", "a", "A", "007"]
    train = toy.table(100).with_columns(city=pl.Series(levels * 25))
    new = [*levels, "LYON", "\uff41", "7"]
    test = toy.table(7).drop("target").with_columns(city=pl.Series(new))
    codes = prepared({"train": train, "test": test}).test.loaded.values[:, 0].tolist()
    assert codes[4:] == [codes[0], len(levels), codes[3]]


def test_new_rows_are_refused_only_for_a_ruined_column_that_carries_weight(tmp_path):
    (tmp_path / "mine.py").write_text("def flip(rows): return rows.select(minus=-rows['z'])")
    blocks = {"flip": {"_target_": "mine.flip"}}
    competition = {
        "blocks": blocks,
        "code_dir": str(tmp_path),
        "include": ["minus", "x", "noise", "city"],
    }
    toy.write(tmp_path / "data", toy.table(3000))
    saved = open_run(toy.run(tmp_path, competition=competition, **QUICK).folder)

    def check(name, allow=()):
        rows = toy.table(200, seed=1)
        rows = (
            rows.filter(city="Porto") if name == "city" else rows.with_columns(pl.col(name) * 1000)
        )
        tables = {ROWS: store_table(tmp_path, rows)}
        return check_new_values(saved, saved.branches[0], tables, "new.csv", allow, Store(tmp_path))

    for name in ("x", "z"):
        with pytest.raises(UserError, match=f"In new.csv, {name} is on another .*allow={name}"):
            check(name)
    assert check("x", allow=["x"]) == []
    (note,) = check("noise")
    assert note.startswith("In new.csv, noise is on another scale")
    (note,) = check("city")
    assert note.startswith("In new.csv, city has one value ('Porto')")
