import re
from datetime import date
from html import unescape
from itertools import combinations

import polars as pl
import pytest

import toy
from foldstack import UserError

HOSTILE = "<script>收入(1)</script>"
COLUMNS = ["x", HOSTILE, "city", "flag", "day", "since", "empty", "target"]
STEPS = {"counts": {"_target_": "foldstack.fold_steps.encoding.Count", "columns": ["city"]}}


def write(folder, kind="binary"):
    row = pl.col("id")
    rows = toy.table(400, kind).with_columns(
        city=pl.when(row % 9 > 0).then("city"),
        flag=row % 2 == 0,
        day=pl.lit(date(2024, 1, 1)) + pl.duration(days=row % 90),
        since=20200101 + row % 28,
        empty=None,
        **{HOSTILE: pl.when(row % 5 > 0).then("z")},
    )
    toy.write(folder / "data", rows)
    return rows[:300]


def explore(folder, *overrides, **keys):
    return toy.run(folder, *overrides, step="eda", threads=1, **keys).folder / "eda.html"


def read_figure(page, title):
    figure = re.search(f"<figcaption>{re.escape(title)}</figcaption>(.*?)</figure>", page)[1]
    return [unescape(text) for text in re.findall(r"<(?:text|span)[^>]*>([^<]+)<", figure)]


@pytest.mark.parametrize(
    "kind",
    ["binary", *(pytest.param(k, marks=pytest.mark.slow) for k in ("multiclass", "regression"))],
)
def test_every_mix_of_columns_is_drawn(tmp_path, open_page, kind):
    write(tmp_path, kind)
    pairs = [list(pair) for pair in combinations(COLUMNS, 2)]
    opened = open_page(explore(tmp_path, eda={"columns": COLUMNS, "pairs": pairs}))
    assert all(f"{first} and {second}" in opened.text for first, second in pairs)
    wanted = {f"{HOSTILE} against x", "x by city", "Share of each city by day", "since against day"}
    wanted |= {"Rows by city (down) and flag", "Mean x by day"}
    wanted |= {"target against x" if kind == "regression" else "Share of each target by x"}
    wanted |= {"Target rate of each city by day"} if kind == "binary" else set()
    assert wanted <= set(opened.charts)


def test_the_charts_show_the_rows_own_figures(tmp_path):
    rows = write(tmp_path).drop_nulls("city")
    page = explore(tmp_path, f"eda.pairs=[[CITY,flag],[city,{HOSTILE}],[city,x]]").read_text(
        "utf-8"
    )
    means = read_figure(page, "Mean x by city")
    for city, mean in rows.group_by("city").agg(pl.mean("x")).rows():
        assert float(means[means.index(city) + 1]) == pytest.approx(mean, rel=1e-3)
    counts = read_figure(page, "Rows by city (down) and flag")
    rates = read_figure(page, "Target rate by city (down) and flag")
    for (city, flag), cell in rows.group_by("city", "flag"):
        assert counts[counts.index(city) + 1 + flag] == str(cell.height)
        assert rates[rates.index(city) + 1 + flag] == f"{cell['target'].mean():.0%}"


def test_features_of_blocks_and_fold_steps_are_built_only_if_they_are_named(tmp_path, capsys):
    write(tmp_path)
    page = explore(tmp_path, "eda.columns=[no*,id]", exclude="noise").read_text("utf-8")
    assert "<h3>noise</h3>" in page and "<h3>id</h3>" in page
    assert "Matrix" not in capsys.readouterr().out
    keys = {"competition": {"fold_steps": STEPS}}
    page = explore(
        tmp_path, "eda.columns=counts", "eda.pairs=[day_weekday,city_count]", **keys
    ).read_text("utf-8")
    assert "<h3>city_count</h3>" in page and "<h3>day_weekday and city_count</h3>" in page


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("eda.columns=[x,citty]", "eda.columns names citty.*Did you mean city"),
        ("eda.pairs=[x,nosie]", "eda.pairs names nosie.*Did you mean noise"),
        ("eda.pairs=[x,X]", "with itself"),
        ("eda.pairs=[x,z,city]", "must list pairs"),
        ("eda.pairs=[[x,z],city]", "must list pairs"),
    ],
)
def test_a_plot_that_cannot_be_drawn_says_why(tmp_path, override, message):
    write(tmp_path)
    with pytest.raises(UserError, match=message):
        explore(tmp_path, override)
