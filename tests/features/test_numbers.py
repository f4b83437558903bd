import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import toy
from foldstack.config.competition import RAW
from foldstack.core.matrix import View
from foldstack.features.encoding import Layout
from foldstack.fold_steps.arithmetic import Arithmetic

RANDOM = np.random.default_rng(0)
STEPS = np.arange(300)
AWKWARD = {
    "codes and a placeholder": np.append(400_000_000_000 + STEPS, -1),
    "codes with two prefixes": np.append(10**11 + STEPS, 7 * 10**11 + STEPS),
    "negative codes": -(10**12) - STEPS,
    "codes too long for float64": np.append(10**18 + STEPS, 0),
    "codes as floats": np.append(9e8 + STEPS, 0.5),
    "close fractions": 1 + STEPS * 1e-10,
    "tiny": 10 ** RANDOM.uniform(-120, -50, 300),
    "tiny and usual": np.append(10 ** RANDOM.uniform(-200, 0, 300), 0)
    * RANDOM.choice([-1, 1], 301),
    "huge": 10 ** RANDOM.uniform(40, 300, 300),
    "huge and usual": 10 ** RANDOM.uniform(0, 80, 300) * RANDOM.choice([-1, 1], 300),
    "infinite": np.append(STEPS / 7, [np.inf, -np.inf]),
    "infinite among codes": np.append(1e12 + STEPS, np.inf),
    "only infinite": np.array([np.inf, -np.inf]),
    "zero or infinite": np.array([0, np.inf]),
}


def encode(trained, new=None, layout=None):
    layout = layout or Layout.fit([(RAW, pl.Series("x", trained))])
    new = pl.Series("x", trained if new is None else new)
    return layout.encode([new], len(new)).values[:, 0]


@pytest.mark.parametrize("kind", AWKWARD)
def test_distinct_values_stay_distinct_in_order_and_apart_from_missing(kind):
    values = [*np.sort(AWKWARD[kind]).tolist(), None]
    *codes, missing = encode(values)
    assert np.isnan(missing)
    assert np.isfinite(codes).all()
    assert (np.diff(codes) > 0).all()
    assert not any(0 < abs(code) <= 1e-35 for code in codes), "LightGBM takes these for zero"
    assert [encode(values, [value])[0] for value in values[:-1:40]] == codes[::40]


@pytest.mark.parametrize("kind", ["codes with two prefixes", "tiny", "huge and usual"])
def test_a_new_value_falls_between_its_neighbours(kind):
    values = np.sort(AWKWARD[kind])
    assert (np.diff(encode(values[::2], values)) > 0).all()


def test_infinity_is_above_all_finite_values_even_if_only_one_file_has_it():
    assert (np.diff(encode([1.0, 2.0, np.inf], [2.0, 1e30, np.inf])) > 0).all()
    assert (np.diff(encode([1.0, 2.0], [-np.inf, 1.0, 2.0, np.inf])) > 0).all()


def test_ordinary_numbers_are_only_rounded_even_beside_infinity():
    values = np.random.default_rng(0).lognormal(10, 4, 50_000)
    assert np.array_equal(encode(values), values.astype(np.float32))
    assert np.array_equal(encode(np.append(values, np.inf))[:-1], values.astype(np.float32))


def test_amounts_that_are_moved_apart_keep_their_size():
    amounts = np.random.default_rng(0).integers(10**9, size=20_000)
    codes = encode(amounts)
    assert len(np.unique(amounts.astype(np.float32))) < len(np.unique(codes))
    assert np.allclose(codes, amounts, rtol=1e-6)


def test_a_layout_of_format_1_encodes_as_it_did():
    fitted = Layout.fit([(RAW, pl.Series("x", [1.0, 2.0]))]).artifacts
    old = Layout({name: fitted[name] for name in ("columns", "levels")})
    codes = encode(None, [np.inf, 1e60, 1e-60, 2.0], old)
    assert np.array_equal(codes, [np.nan, np.nan, 0, 2], equal_nan=True)


@pytest.mark.parametrize("model", ["linear", "mlp", "lightgbm"])
@pytest.mark.slow
def test_learners_find_signals_that_float32_would_lose(tmp_path, model):
    random = np.random.default_rng(0)
    first, second, third = random.random((3, 900))
    target = (first + second + (third > 0.7) > 1.3).astype(int)
    columns = {
        "code": np.where(np.arange(900) == 0, -1, 4 * 10**11 + (first * 20).astype(int)),
        "tiny": 10 ** (70 * second - 120),
        "ratio": np.where(third > 0.7, np.inf, np.where(third < 0.3, np.nan, first * 0)),
    }
    frame = pl.DataFrame({"id": np.arange(900), **columns, "target": target}, nan_to_null=True)
    toy.write(tmp_path / "data", frame, 300)
    result = toy.run(tmp_path, model=model, threads=1, cv={"folds": 2})
    assert roc_auc_score(target[600:], result.submission["target"]) > 0.98


@pytest.mark.parametrize("kind", ["codes and a placeholder", "tiny", "huge", "infinite"])
def test_a_blocks_values_stay_distinct_too(prepared, kind):
    values = np.sort(AWKWARD[kind])
    train = toy.table(len(values)).with_columns(x=values)
    code = "def twice(rows): return rows.select(twice=pl.col('x') * 2)"
    blocks = {"mine": {"_target_": "mine.twice"}}
    matrix = prepared({"train": train}, code, blocks=blocks, include="twice").train.loaded
    assert (np.diff(matrix.values[:, 0]) > 0).all()


def test_arithmetic_sees_the_files_own_numbers():
    columns = {"debt": np.append(4e11 + STEPS, -1), "income": 3e7 + np.arange(301) * 1e4}
    frame = pl.DataFrame(columns)
    rows = View.of(Layout.fit((RAW, column) for column in frame).encode(frame, frame.height))
    assert all(column.offset for column in rows.columns)
    _, features = Arithmetic([["debt", "over", "income"]]).fit(rows, None, None)
    expected = columns["debt"] / columns["income"]
    assert np.allclose(features["debt_over_income"], expected, rtol=1e-6, atol=1e-3)
