"""monotone.COLUMN holds for the final prediction, and calibration and contributions go with it."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import foldstack
import toy
from foldstack import UserError
from foldstack.config.models import Stacking
from foldstack.core.labels import Labels, Task
from foldstack.stacking.calibration import calibrate, fit_calibration

MONOTONE = {"debt/income": "up", "收入": "down"}


def make_loans(rows=900, kind="binary"):
    """The risk waves with both constrained columns, so a free model would break the constraints."""
    random = np.random.default_rng(0)
    debt, income, age, luck = random.normal(size=(4, rows)).round(2)
    risk = debt + np.sin(3 * debt) - income + np.sin(3 * income) + debt * age / 2 + luck
    return pl.DataFrame(
        {
            "id": np.arange(rows),
            "debt/income": pl.Series(debt).scatter(range(0, rows, 11), None),
            "收入": (income + 5).round(2),
            "age": age,
            "city": random.choice(toy.CITIES, rows),
            "target": (risk > 0.7).astype(int) if kind == "binary" else risk.round(2),
        }
    )


def make_ratios(rows):
    return rows.select(
        burden=100 / pl.col("收入"), gap=(pl.col("收入") - 5).abs(), older=pl.col("age") + 1
    )


def train(folder, *overrides, rows=None, **keys):
    rows = make_loans() if rows is None else rows
    keys = {"monotone": MONOTONE, "output_dir": folder, "threads": 1} | keys
    return foldstack.run("custom", "cv.folds=3", *overrides, train=rows, **keys)


def count_breaks(result, kind="binary"):
    """Count the applicants whose prediction moves the wrong way anywhere on a what-if grid."""
    model, rows, broken = foldstack.load(result.folder), make_loans(60).drop("target"), 0
    for name, direction in MONOTONE.items():
        grid = pl.DataFrame({name: np.linspace(-4, 4, 41) + 5 * (name == "收入")})
        what_if = rows.drop(name).join(grid, how="cross", maintain_order="left_right")
        predict = model.predict_proba if kind == "binary" else model.predict
        values = predict(what_if, allow=["*"]).reshape(len(rows), len(grid), -1)[:, :, -1]
        assert np.ptp(values, axis=1).min() > 0
        steps = np.diff(values) * (1 if direction == "up" else -1)
        broken += np.count_nonzero((steps < 0).any(axis=1))
    return broken


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder = tmp_path_factory.mktemp("challenger")
    keys = ("monotone.debt/income=up", "monotone.收入=down", "stack.calibrate=isotonic")
    return train(folder, *keys, monotone=None, blocks={"ratios": make_ratios}, run="stack")


def test_the_default_stack_breaks_no_constraint_and_names_what_it_left_out(stack, tmp_path):
    assert count_breaks(stack) == 0
    assert {"lightgbm_generated", "linear", "xgboost", "catboost"} <= stack.scores["models"].keys()
    notes = " ".join(stack.scores["notes"])
    assert "monotone 收入: burden, gap" in notes
    assert "cannot keep a monotone constraint: mlp, kernel_ridge" in notes
    assert count_breaks(train(tmp_path, monotone=None, model="lightgbm")) > 50


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("binary", {"model": "scorecard"}),
        ("binary", {"time_budget": 15}),
        ("binary", {"preset": "quick", "include": list(MONOTONE)}),
        ("regression", {"metric": "mae"}),
        ("regression", {"metric": "rmse", "preset": "quick", "thorough": True}),
    ],
)
def test_other_models_tasks_and_searches_keep_them_too(tmp_path, kind, keys):
    result = train(tmp_path, rows=make_loans(kind=kind), **keys)
    assert count_breaks(result, kind) == 0
    again = foldstack.run(
        result.folder / "config.yaml", train=make_loans(kind=kind), output_dir=tmp_path
    )
    assert again.score == result.score


def test_a_card_follows_the_constraints(tmp_path):
    assert count_breaks(train(tmp_path, step="scorecard")) == 0


def test_a_derived_feature_stays_if_its_own_constraint_agrees(tmp_path):
    keys = {"model": "lightgbm", "blocks": {"ratios": make_ratios}}
    result = train(tmp_path, "monotone.burden=up", **keys)
    assert count_breaks(result) == 0
    assert "monotone 收入: gap." in " ".join(result.scores["notes"])
    for given, message in (("burden=down", "burden falls as 收入 rises"), ("gap=up", "both ways")):
        with pytest.raises(UserError, match=message):
            train(tmp_path, f"monotone.{given}", **keys)


def replace_income(rows):
    return rows.select(pl.col("收入") * 2, gap=(pl.col("收入") - 5).abs())


def reverse_income(rows):
    return rows.select(-pl.col("收入"))


def test_a_block_may_replace_a_constrained_column_only_in_its_order(tmp_path):
    assert count_breaks(train(tmp_path, model="lightgbm", blocks={"new": replace_income})) == 0
    with pytest.raises(UserError, match="replaces 收入 with a feature that falls"):
        train(tmp_path, model="lightgbm", blocks={"new": reverse_income})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["monotone.agee=up"], "Did you mean age"),
        (["monotone.city=up"], "holds numbers"),
        (["monotone.age=1"], "'up' or 'down'"),
        (["model=mlp"], "cannot keep a monotone constraint"),
        (["stack.function=numpy.sqrt"], "cannot be promised with stack.function"),
        (["reasons=3"], "Add step=predict"),
    ],
)
def test_a_mistake_gets_its_cause_and_remedy(tmp_path, overrides, message):
    with pytest.raises(UserError, match=message):
        train(tmp_path, *overrides)


def test_contributions_are_by_column_add_up_and_follow_the_constraints(stack):
    model, rows = foldstack.load(stack.folder), make_loans().drop("target")
    explained = model.contributions(rows[:200])
    assert explained.columns == ["debt/income", "收入", "age", "city", "(base)"]
    log_odds = logit(model.predict_proba(rows[:200])[:, 1])
    np.testing.assert_allclose(explained.sum_horizontal(), log_odds, atol=1e-5)
    above = rows["收入"][:200] - rows["收入"].quantile(0.5, "lower")
    assert (explained["收入"] * above <= 0).all()
    assert model.contributions(rows[7:8].to_pandas()).to_numpy() == pytest.approx(
        explained[7].to_numpy(), abs=1e-5
    )


def test_the_command_writes_contributions_and_the_largest_as_reasons(stack):
    keys = {"output_dir": stack.folder.parents[2], "scorecard": {"reason_texts": {"age": "Age"}}}
    rows = make_loans(80).drop("target")
    result = foldstack.run("custom", step="predict", run="stack", test=rows, reasons=2, **keys)
    explained = pl.read_parquet(result.folder / "contributions.parquet")
    reasons = pl.read_csv(result.folder / "reasons.csv")
    totals = explained.drop("id").sum_horizontal()
    np.testing.assert_allclose(totals, logit(result.submission["target"].to_numpy()), atol=1e-4)
    for values, reason in zip(
        explained.drop("id", "(base)").to_dicts(), reasons.to_dicts(), strict=True
    ):
        name = max(values, key=values.get)
        expected = name.replace("age", "Age") if values[name] > 0 else None
        assert (reason["reason_1"] and reason["reason_1"][6:]) == expected


def test_a_side_table_is_credited_as_one_and_a_cards_points_add_up_too(tmp_path):
    rows = toy.table(600)
    toy.write(tmp_path / "data", rows.drop("x"))
    rows.select("id", paid="x").write_csv(tmp_path / "data/payments.csv")
    shop = {"tables": {"payments": {"file": "payments.csv", "key": "id"}}}
    for keys in ({"step": "scorecard"}, {}):
        model = foldstack.load(toy.run(tmp_path, competition=shop, **keys).folder)
        explained = model.contributions(tmp_path / "data/test.csv")
        log_odds = logit(model.predict_proba(tmp_path / "data/test.csv")[:, 1])
        np.testing.assert_allclose(explained.sum_horizontal(), log_odds, atol=1e-5)
    assert np.corrcoef(explained["(payments)"], rows["x"][-100:])[0, 1] > 0.95


def draw_labels(log_odds, seed=0):
    y = np.random.default_rng(seed).random(len(log_odds)) < expit(log_odds)
    return Labels(Task("binary", ("0", "1")), y.astype(int))


def test_platt_scaling_is_scikit_learns_and_isotonic_follows_a_bend():
    raw = np.random.default_rng(1).normal(size=40_000)
    labels = draw_labels(truth := np.where(raw > 0, 2.5 * raw, raw / 3) - 1)
    platt, isotonic = (
        calibrate(fit_calibration(Stacking(calibrate=method), expit(raw), labels), expit(raw))
        for method in ("platt", "isotonic")
    )
    reference = LogisticRegression(C=1e9).fit(raw[:, None], labels.y).predict_proba(raw[:, None])
    np.testing.assert_allclose(platt, reference[:, 1], atol=1e-3)
    assert np.abs(isotonic - expit(truth)).mean() < 0.012 < np.abs(platt - expit(truth)).mean()


@pytest.mark.parametrize("method", ["platt", "isotonic"])
@pytest.mark.parametrize("slope", [-2, 0, 50])
def test_calibration_never_inverts_or_ties_a_model(method, slope):
    raw = np.sort(np.random.default_rng(1).normal(size=2000))
    knots = fit_calibration(Stacking(calibrate=method), expit(raw), draw_labels(slope * raw))
    assert (np.diff(np.interp(raw, *knots)) > 0).all()


def test_a_stated_rate_sets_the_mean_or_undoes_the_sampling_of_goods():
    truth = np.random.default_rng(1).normal(-3, 1.2, 100_000)
    labels = draw_labels(truth)
    kept = np.flatnonzero((labels.y == 1) | (np.arange(len(truth)) % 10 == 0))
    sampled, options = expit(truth[kept] + np.log(10)), Stacking(population_rate=labels.y.mean())
    knots = fit_calibration(options, sampled, labels.take(kept))
    np.testing.assert_allclose(calibrate(knots, sampled), expit(truth[kept]), rtol=0.02)
    knots = fit_calibration(Stacking(bad_rate=0.03), sampled, labels.take(kept))
    assert calibrate(knots, sampled).mean() == pytest.approx(0.03)


def test_a_folds_calibration_is_fitted_on_the_other_folds_and_new_rows_get_it_too(tmp_path):
    rows = toy.table(900)
    toy.write(tmp_path / "data", rows)
    plain, shifted = toy.run(tmp_path), toy.run(tmp_path, "stack.bad_rate=0.1", run="shifted")
    is_held = (plain.oof["fold"] == 0).to_numpy()
    shift = logit(shifted.oof["stack"].to_numpy()) - logit(raw := plain.oof["stack"].to_numpy())
    assert expit(logit(raw[~is_held]) + np.median(shift[is_held])).mean() == pytest.approx(
        0.1, abs=1e-5
    )
    again = toy.run(tmp_path, step="predict", run="shifted")
    assert again.submission.equals(shifted.submission)
    assert shifted.submission["target"].mean() < plain.submission["target"].mean() / 2


@pytest.mark.parametrize("named", [[], ["target=[target,late]"]], ids=["inferred", "named"])
def test_several_targets_are_refused_however_they_were_found(tmp_path, named):
    rows = make_loans().with_columns(late=1 - pl.col("target") * (pl.col("age") > 0))
    test = rows.tail(50).drop("target", "late")
    sample = test.select("id", target=0.5, late=0.5)
    (tmp_path / "data").mkdir()
    for name, frame in {"train": rows.head(850), "test": test, "sample_submission": sample}.items():
        frame.write_csv(tmp_path / "data" / f"{name}.csv")
    keys = {"data_dir": tmp_path / "data", "output_dir": tmp_path, "monotone": MONOTONE}
    with pytest.raises(UserError, match="cannot be promised with several targets"):
        foldstack.run("custom", "model=linear", *named, **keys)
