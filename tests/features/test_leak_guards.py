import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import toy
from foldstack.core.labels import Labels, Task
from foldstack.features.findings import list_notes, measure_psi
from foldstack.features.leaks import find_leaks

QUICK = {"threads": 1, "cv": {"folds": 2}}


@pytest.mark.parametrize("rows", [300, 30_000])
def test_binary_leaks_are_found_and_strong_columns_are_not(rows):
    random = np.random.default_rng(0)
    y, noise = (random.random(rows) < 0.3).astype(int), random.normal(size=rows)
    leaks = {
        "copy": y,
        "noisy": -6 * y + noise,
        "word": np.array(["paid", "lost"])[y],
        "filled_in": np.where(y, noise, np.nan),
        "middle": np.where(y, random.random(rows), np.sign(noise) * 3 + random.random(rows)),
    }
    honest = {
        "strong": 2.8 * y + noise,
        "nearly": y ^ (np.arange(rows) % 25 == 0),
        "noise": noise,
        "name": np.arange(rows).astype(str),
        "blank": np.full(rows, np.nan),
    }
    assert roc_auc_score(y, honest["strong"]) > 0.96
    frame = pl.DataFrame(leaks | honest, nan_to_null=True)
    assert set(find_leaks(frame, Labels(Task("binary", ("0", "1")), y))) == set(leaks)


def test_regression_leaks_are_found_on_any_scale():
    random = np.random.default_rng(0)
    log, noise = random.normal(size=(2, 500))
    frame = pl.DataFrame({"log": log, "taxed": np.exp(2 * log) * 1.2, "strong": log + noise / 6})
    assert set(find_leaks(frame, Labels(Task("regression"), np.exp(2 * log)))) == {"log", "taxed"}


def test_a_class_seen_once_does_not_hide_a_leak():
    random = np.random.default_rng(0)
    y = np.append(random.integers(3, size=400), 3)
    frame = pl.DataFrame({"code": y.astype(str), "score": y + random.random(401)})
    assert set(find_leaks(frame, Labels(Task("multiclass", tuple("abcd")), y))) == {"code", "score"}


def test_a_leak_is_kept_out_and_named_until_it_is_allowed(tmp_path):
    toy.write(tmp_path / "clean")
    clean = toy.run(tmp_path, data_dir=tmp_path / "clean", **QUICK)
    toy.write(tmp_path / "data", toy.table().with_columns(refund=pl.col("target") * 20))
    guarded = toy.run(tmp_path, **QUICK)
    assert guarded.submission.equals(clean.submission)
    assert any("allow=refund" in note for note in guarded.scores["notes"])
    assert toy.run(tmp_path, allow="refund", **QUICK).scores["stack"]["oof"] > 0.995


def test_a_column_empty_in_test_is_kept_out_and_named_until_it_is_allowed(tmp_path):
    toy.write(tmp_path / "data", toy.table().with_columns(pl.when(pl.col("id") < 300).then("x")))
    guarded = toy.run(tmp_path, **QUICK)
    assert any("allow=x" in note for note in guarded.scores["notes"])
    assert guarded.submission.equals(toy.run(tmp_path, exclude="x", **QUICK).submission)
    allowed = toy.run(tmp_path, allow="x", **QUICK)
    assert allowed.scores["stack"]["oof"] > guarded.scores["stack"]["oof"] + 0.1


def test_findings_name_what_is_odd_and_nothing_else():
    frame, fold = toy.table(1000).drop("id", "target"), np.arange(500) % 5
    train, test = frame.head(500), frame.tail(500)
    assert list_notes([(train, test)], fold) == []
    odd = train.with_columns(same=1, ticket=pl.row_index().cast(pl.String))[[1, *range(1, 500)]]
    shifted = test.with_columns(pl.col("x") + 2, pl.col("city").replace("Lyon", "Oslo"))
    constant, id_like, duplicates, drift = notes = list_notes([(odd, shifted)], fold)
    assert list_notes(((odd[[name]], shifted) for name in odd.columns), fold) == notes
    assert constant.endswith(": same.")
    assert id_like.endswith(": ticket.")
    assert duplicates.startswith("2 training rows")
    assert [name for name in train.columns if f" {name} (PSI" in drift] == ["x", "city"]


@pytest.mark.parametrize("levels", [("a", "b"), (0, 1), (1.5, None)])
def test_psi_follows_its_definition(levels):
    train, test = (pl.Series([levels[0]] * n + [levels[1]] * (100 - n)) for n in (80, 50))
    expected = 0.3 * np.log(0.8 / 0.5) - 0.3 * np.log(0.2 / 0.5)
    assert measure_psi(train, test) == pytest.approx(expected, rel=0.01)


def test_levels_spelt_alike_are_pointed_out_unless_the_test_file_is_respelt():
    train, test = (pl.DataFrame({"city": [name, "Graz"]}) for name in ("Lyon", "LYON"))
    assert list_notes([(train, test)], None) == []
    (note,) = list_notes([(pl.concat([train, test]), test)], None)
    assert "city (LYON and Lyon)" in note


def make_prices(in_test=None):
    """Rows whose target is nearly their last price. `in_test` replaces that in the test rows."""
    random = np.random.default_rng(0)
    last = random.lognormal(4, 1, 400)
    frame = toy.table().with_columns(last=last, target=last * random.normal(1, 0.02, 400))
    if in_test is not None:
        frame = frame.with_columns(last=pl.when(pl.col("id") < 300).then("last").otherwise(in_test))
    return {"train": frame.head(300), "test": frame.tail(100).drop("target")}


def test_a_very_strong_column_and_its_features_stay_if_the_test_file_has_it_filled(prepared):
    code = "def log(rows): return rows.select(log_last=pl.col('last').log())"
    built = prepared(make_prices(), code, blocks={"log": {"_target_": "mine.log"}})
    assert {"last", "log_last"} <= {column.name for column in built.train.columns}
    assert any("Very strong: last" in note and "exclude=last" in note for note in built.notes)


@pytest.mark.parametrize(
    "frames",
    [
        {"train": make_prices()["train"]},
        make_prices(0.0),
        make_prices(pl.when(pl.col("id") % 10 == 0).then("last")),
    ],
    ids=["no test file", "placeholder", "mostly blank"],
)
def test_a_very_strong_column_stays_out_unless_test_rows_have_it(prepared, frames):
    built = prepared(frames)
    assert "last" not in {column.name for column in built.train.columns}
    assert any("likely leak: last" in note for note in built.notes)


def test_a_status_that_only_open_cases_have_does_not_count_as_filled(prepared):
    closed = pl.when(pl.col("target") == 1).then(pl.lit("lost")).otherwise(pl.col("city") + " paid")
    train = toy.table(300).with_columns(status=closed)
    test = toy.table(100, seed=1).drop("target").with_columns(status=pl.col("city") + " open")
    built = prepared({"train": train, "test": test}, cv={"scheme": "stratified"})
    assert any("likely leak: status" in note for note in built.notes)
