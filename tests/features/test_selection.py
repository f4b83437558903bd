"""`include` and `exclude`."""

import shlex

import numpy as np
import polars as pl
import pytest

import toy
from foldstack import UserError

CODE = """
import polars as pl
def mix(rows): return rows.select(mixed=rows["x"] + rows["z"].fill_null(0), twice=rows["x"] * 2)
def visits(visits): return visits.select("id", "length", gap=pl.col("length") - pl.col("pages"))
"""
STEPS = "foldstack.fold_steps"
COMPETITION = {
    "tables": {
        "cities": {"file": "cities", "key": "city", "lookup": True},
        "lands": {"file": "lands", "key": "land", "lookup": True, "parent": "cities"},
        "visits": {"file": "visits", "key": "id", "time": "day", "windows": [5]},
    },
    "blocks": {"mix": {"_target_": "mine.mix"}},
    "details": {"each": {"_target_": "mine.visits", "tables": ["visits"], "key": "id"}},
    "fold_steps": {
        "groups": {
            "_target_": f"{STEPS}.group_statistics.GroupStatistics",
            "groups": ["city"],
            "columns": ["z", "twice"],
        },
        "nearby": {"_target_": f"{STEPS}.neighbours.NeighbourLabels", "columns": ["x", "z"]},
        "rows": {"_target_": f"{STEPS}.row_model.RowModel", "details": "each"},
    },
}


def tables():
    random, train = np.random.default_rng(0), toy.table(200)
    owner = random.integers(200, size=1500)
    length = random.normal(size=1500) + train["target"].to_numpy()[owner]
    visits = {"id": owner, "day": -random.integers(20, size=1500), "length": length}
    return {
        "train": train,
        "cities": pl.DataFrame({"city": toy.CITIES, "x": [1, 5, 2, 9], "land": list("abca")}),
        "lands": pl.DataFrame({"land": list("abc"), "tax": [3, 8, 4]}),
        "visits": pl.DataFrame(visits | {"pages": random.integers(9, size=1500)}),
    }


@pytest.mark.parametrize(
    ("excluded", "table", "column"),
    [
        ("z", "train", "z"),
        ("rows.z", "train", "z"),
        ("cities.x", "cities", "x"),
        ("lands.tax", "lands", "tax"),
        ("lands", "lands", "tax"),
        ("visits.length", "visits", "length"),
        ("visits.day", "visits", "day"),
        ("visits", "visits", "length"),
    ],
)
@pytest.mark.slow
def test_what_is_excluded_reaches_no_feature_fold_step_or_row_model(
    tmp_path, excluded, table, column
):
    (tmp_path / "mine.py").write_text(CODE)
    competition = COMPETITION | {"code_dir": str(tmp_path)}
    frames = tables()
    scrambled = frames | {table: frames[table].with_columns(pl.col(column).reverse())}

    def oof(given, **keys):
        keys |= {"competition": competition, "data_dir": None, "step": "train", "threads": 1}
        return toy.run(tmp_path, "cv.folds=2", tables=given, target="target", **keys).oof["linear"]

    assert oof(frames, exclude=excluded).equals(oof(scrambled, exclude=excluded))
    assert not oof(frames).equals(oof(scrambled))


@pytest.mark.parametrize(
    ("keys", "left"),
    [
        ({"exclude": "*_id"}, {"paid", "rate", "x[0]", "x0"}),
        ({"exclude": "r*"}, {"shop_id", "paid", "x[0]", "x0"}),
        ({"exclude": ["x[0]", "Shop ID"]}, {"paid", "rate", "x0"}),
        ({"include": ["x*", "rate"], "exclude": "x0"}, {"rate", "x[0]"}),
    ],
)
def test_a_pattern_takes_what_it_spells_and_no_more(features, keys, left):
    random = np.random.default_rng(0)
    columns = {name: random.normal(size=50) for name in ("shop_id", "paid", "rate", "x[0]", "x0")}
    train = toy.table(50).select("id", "target").with_columns(**columns)
    assert set(features({"train": train}, **keys).columns) == left


def test_include_takes_blocks_and_tables_by_name(features):
    result = features(tables(), CODE, **COMPETITION, include=["mix", "lands", "noise"])
    assert result.columns == ["mixed", "noise", "tax", "twice"]


def test_an_excluded_feature_feeds_no_later_block(features):
    code = CODE + "def later(rows, mix): return mix.select(again=pl.col('twice') + 1)"
    blocks = COMPETITION["blocks"] | {"later": {"_target_": "mine.later", "blocks": "mix"}}
    frames = {"train": toy.table(50)}
    assert "again" in features(frames, code, blocks=blocks)
    assert "again" not in features(frames, blocks=blocks, exclude="twice")


def test_a_name_that_fits_nothing_is_refused_with_the_nearest(features):
    with pytest.raises(UserError, match="Did you mean noise"):
        features({"train": toy.table(50)}, exclude="nose")


def test_the_advice_to_allow_a_column_works_as_pasted_into_a_shell(tmp_path):
    name = "paid, $(late)"
    toy.write(tmp_path / "data", toy.table().with_columns(pl.col("target").alias(name)))
    (note,) = [note for note in toy.run(tmp_path).scores["notes"] if "likely leak" in note]
    (word,) = shlex.split(note.partition("To let it in, set ")[2])
    assert name in toy.run(tmp_path, word, step="features").table["feature"]


def test_a_column_with_a_star_in_its_name_can_be_excluded_alone(features):
    train = toy.table(60).rename({"x": "price*", "z": "price_paid"})
    assert set(features({"train": train}, exclude="price[*]").columns) == {
        "price_paid",
        "noise",
        "city",
    }
    with pytest.raises(UserError, match=r"also fits price_paid.* write price\[\*\]"):
        features({"train": train}, exclude="price*")
