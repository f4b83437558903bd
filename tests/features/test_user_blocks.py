import re

import polars as pl
import pytest

import toy
from foldstack import UserError

FRAMES = {"train": toy.table(80)}


def one_block(features, body, **block):
    blocks = {"mine": {"_target_": "mine.f", **block}}
    return features(FRAMES, f"def f(rows):\n    return {body}\n", blocks=blocks)


def test_a_block_never_sees_the_label(features):
    with pytest.raises(UserError, match=r"mine\.py, line 3.*without the target"):
        one_block(features, "rows.select(leak='target')")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("rows.select(d=pl.col('x') - pl.col('x').mean())", "use a fold step"),
        ("rows.select(n=pl.len().over('city'))", "use a fold step"),
        ("rows.sort('x').with_columns(y=pl.col('x') * 2)", "changed the order"),
        ("rows.head(5)", "gave 5 rows for 80"),
        ("rows.to_dict()", "Return a polars frame"),
        ("rows.select(y=pl.concat_list('x', 'z'))", "Give numbers or text"),
        ("rows.select(", "line 3"),
    ],
)
def test_a_block_that_cannot_be_trusted_is_refused(features, body, message):
    with pytest.raises(UserError, match=message):
        one_block(features, body)


def test_a_keyed_block_may_return_its_rows_in_any_order(features):
    result = one_block(features, "rows.sort('x').select('id', y=pl.col('x') * 2)", key="id")
    assert result["y"].to_list() == pytest.approx((FRAMES["train"]["x"] * 2).to_list())


def test_columns_that_a_block_only_passes_on_stay_the_tables_own(features):
    code = """
def clean(rows): return rows.with_columns(pl.col("x").abs())
def more(rows): return rows.with_columns(y=pl.col("z") + 1)
"""
    blocks = {name: {"_target_": f"mine.{name}"} for name in ("clean", "more")}
    x = FRAMES["train"]["x"]
    assert features(FRAMES, code, blocks=blocks)["x"].to_list() == pytest.approx(x.abs().to_list())
    without = features(FRAMES, blocks=blocks, exclude=["clean", "more"])
    assert without.columns == ["city", "noise", "x", "z"]
    assert without["x"].to_list() == pytest.approx(x.to_list())


def test_an_edit_rebuilds_its_block_and_the_dependants_and_no_other(
    features, tmp_path, monkeypatch, capsys
):
    working = tmp_path / "working"
    (working / "kit").mkdir(parents=True)
    monkeypatch.chdir(working)
    head = "import polars as pl\n"
    files = {
        tmp_path / "first.py": "from kit import rates\n"
        "def f(rows): return rows.select(a=pl.col('x') * rates.RATE + 0)",
        tmp_path / "second.py": "def f(rows, first): return first.select(b=pl.col('a') + 1)",
        tmp_path / "apart.py": "def f(rows): return rows.select(c=pl.col('z') * 5)",
        working / "kit/rates.py": "RATE = 2",
    }
    for file, text in files.items():
        file.write_text(head + text)
    blocks = {name: {"_target_": f"{name}.f"} for name in ("first", "second", "apart")}
    blocks["second"]["blocks"] = ["first"]

    def after(file, old, new):
        file.write_text(file.read_text().replace(old, new))
        result = features(FRAMES, blocks=blocks)
        rebuilt = re.findall(r"Block +(\w+): .* built", capsys.readouterr().out)
        return rebuilt, pytest.approx(result["b"][0], rel=1e-5)

    first, second, _, rates = files
    x = FRAMES["train"]["x"][0]
    assert after(first, "", "") == (["first", "second", "apart"], 2 * x + 1)
    assert after(first, "", "") == ([], 2 * x + 1)
    assert after(second, "+ 1", "+ 2") == (["second"], 2 * x + 2)
    assert after(first, "+ 0", "+ 5") == (["first", "second"], 2 * x + 7)
    assert after(rates, "2", "3") == (["first", "second"], 3 * x + 7)


def test_a_function_with_no_source_file_is_never_served_stale(features, monkeypatch):
    for factor in (2, 3):

        def typed_in_a_notebook(rows, factor=factor):
            return rows.select(y=pl.col("x") * factor)

        monkeypatch.setattr("__main__.cell", typed_in_a_notebook, raising=False)
        result = features(FRAMES, blocks={"cell": {"_target_": "__main__.cell"}})
        assert result["y"].to_list() == pytest.approx((result["x"] * factor).to_list(), rel=1e-5)
