import os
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
        ("rows.to_dict()", "Return a polars or pandas frame"),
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


MANY = toy.table(3000).with_columns(
    city=pl.when(pl.col("id") == 1501).then(pl.lit("Rare")).otherwise("city")
)


@pytest.mark.parametrize(
    "value",
    [
        "pl.len().over('phone')",
        "pl.col('phone').cum_count().over('phone')",
        "pl.col('x').mean().over('phone')",
    ],
)
def test_a_block_that_looks_at_a_rare_twin_is_refused(features, value):
    twins = MANY.with_columns(phone=pl.col("id").replace({2001: 7, 5: 11, 99: 13, 1234: 17}))
    code, blocks = f"def f(rows): return rows.select(n={value})", {"mine": {"_target_": "mine.f"}}
    with pytest.raises(UserError, match="use a fold step"):
        features({"train": twins}, code, blocks=blocks)


def test_details_that_look_across_rows_are_refused(features):
    orders = pl.DataFrame({"id": list(range(80)) * 2, "amount": range(160)})
    keys = {"tables": {"orders": {"file": "orders.csv", "key": "id"}}}
    keys["details"] = {"mine": {"_target_": "mine.f", "tables": ["orders"], "key": "id"}}
    code = "def f(orders): return orders.reverse().with_columns(a=pl.col('amount').rank(){})"
    features(FRAMES | {"orders": orders}, code.format(".over('id')"), **keys)
    with pytest.raises(UserError, match=r"block mine .* \(a\)"):
        features(FRAMES | {"orders": orders}, code.format(""), **keys)


@pytest.mark.parametrize(
    "condition",
    ["pl.col('city') == 'Rare'", "pl.col('x') > 3", "pl.col('x').is_between(1, 1.003)"],
    ids=["level", "extreme input", "rare output"],
)
def test_a_changed_value_that_no_key_covers_rebuilds_the_block(prepared, monkeypatch, condition):
    code = f"""
import os
def f(rows):
    os.environ["HEIGHTS"] += f" {{rows.height}}"
    return rows.select(y=pl.col('z') * 0 + ({condition}) * float(os.environ["RA" + "TE"]))
"""
    frames = {"train": MANY, "test": MANY[1400:1900].drop("target")}

    def build(rate):
        monkeypatch.setenv("RATE", str(rate))
        monkeypatch.setenv("HEIGHTS", "")
        built = prepared(frames, code, blocks={"mine": {"_target_": "mine.f"}})
        assert built.train.loaded.values[:, -2].max() == rate
        assert (built.test.loaded.values == built.train.loaded.values[1400:1900]).all()
        return built.train.key, max(map(int, os.environ["HEIGHTS"].split()))

    first, second = build(1), build(2)
    assert first[1] == second[1] == 3000
    assert first[0] != second[0]
    # Only the quick test rows are all computed again.
    assert build(2) == (second[0], 500)
    assert build(1) == (first[0], 500)


def test_a_rare_level_of_a_child_table_is_among_the_reference_rows(features, monkeypatch):
    orders = pl.DataFrame({"id": range(3000), "unit": ["a"] * 1501 + ["b"] + ["c"] * 1498})
    code = """
import os
def f(orders):
    rate = pl.col("unit").replace_strict({"a": 1, "b": int(os.environ["RA" + "TE"]), "c": 2})
    return orders.select("id", y=rate)
"""
    keys = {"tables": {"orders": {"file": "orders.csv", "key": "id"}}}
    keys["blocks"] = {"mine": {"_target_": "mine.f", "tables": ["orders"], "key": "id"}}
    for rate in (1, 2):
        monkeypatch.setenv("RATE", str(rate))
        assert features({"train": MANY, "orders": orders}, code, **keys)["y"][1501] == rate
