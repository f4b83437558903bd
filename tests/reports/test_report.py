import shlex
import subprocess
import sys
from html import unescape

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax
from scipy.stats import ks_2samp
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, precision_recall_curve, roc_auc_score

import foldstack.commands.write_run
import foldstack.reports.page
import toy
from foldstack.core.labels import Labels, Task
from foldstack.reports import contributions, diagnostics, segments
from foldstack.reports.bins import bin_column
from foldstack.reports.summary import format_score
from foldstack.validation import intervals
from foldstack.validation.metrics import METRICS

HOSTILE = "<script>alert(1)</script>"
BINARY = Task("binary", ("0", "1"))


def configure_booster(library, **params):
    target = f"foldstack.learners.{library.lower()}.{library}"
    return {"_target_": target, "params": {"n_estimators": 15, "learning_rate": 0.3, **params}}


PAIR = {
    "trees": configure_booster("LightGBM"),
    "line": {"_target_": "foldstack.learners.linear.Linear"},
}


def run(folder, *overrides, models=PAIR, **keys):
    keys = {"threads": 1, "cv": {"folds": 2}, "preset": None, "models": models} | keys
    return toy.run(folder, *overrides, **keys)


def make_scored_rows(rows, seed=0):
    random = np.random.default_rng(seed)
    signal = random.normal(size=rows)
    return Labels(BINARY, (signal + random.normal(size=rows) > 1).astype(int)), signal, random


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report") / "O'Brien $HOME; 数据"
    cities = pl.col("city").replace(toy.CITIES, ["O'Brien", '"; DROP', "=1+1", HOSTILE])
    rows = toy.table(900).with_columns(cities).rename({"x": HOSTILE, "z": "收入"})
    toy.write(folder / "data", rows, test_rows=250)
    threshold = {"recall": 0.8, "table": [0.37]}
    cv = {"folds": 2, "holdout": 0.1}
    step = "competition.fold_steps.kept._target_=foldstack.fold_steps.woe.IVSelection"
    return run(folder, step, run="first", also="accuracy", threshold=threshold, cv=cv)


def test_a_binary_report_has_every_score_and_chart_with_names_as_text(binary, open_page):
    page, scores = open_page(binary.folder / "report.html"), binary.scores
    for model in (*scores["models"].values(), *scores["stack"]["candidates"].values()):
        figures = (model["oof"], model["holdout"], model["also"]["accuracy"], *model["folds"])
        assert all(format_score(score) in page.text for score in figures)
    assert set(page.charts) >= {
        *("Score by fold", "Stack weights", "Correlation between the models' OOF predictions"),
        *("ROC", "Precision and recall", "Calibration", "Lift", "At 0.5", "trees"),
        *("Importance by feature", "Importance by block and fold step", HOSTILE, "收入"),
        *("Mean absolute SHAP value", "Predictions, OOF and test", "Time by stage"),
        *("Kolmogorov-Smirnov (KS)", "At the run's threshold, on the holdout"),
    }
    assert f"The most important feature is {HOSTILE}." in page.text
    assert "threshold.recall=0.8" in page.text
    assert "stack at the requested thresholds" in page.text
    assert "The weakest segments" in page.text
    assert "kept, " in page.text.partition("Tables from fold steps and models")[2]


def test_the_reports_command_repeats_the_run_in_a_shell_and_imports_no_booster(binary, tmp_path):
    html = (binary.folder / "report.html").read_text(encoding="utf-8")
    line = unescape(html.partition('<pre id="repeat">')[2].partition("</pre>")[0])
    python = f"{shlex.quote(sys.executable)} -X importtime"
    typed = f"{python} {line.removeprefix('python ')} run=second threads=1"
    cached = subprocess.run(typed, shell=True, cwd=tmp_path, capture_output=True, check=True)
    second = binary.folder.parent / "second"
    first, again = (folder / "submission.csv" for folder in (binary.folder, second))
    assert first.read_bytes() == again.read_bytes()
    assert b" polars" in cached.stderr
    assert not any(name in cached.stderr for name in (b" lightgbm", b" sklearn", b" scipy"))
    assert "SHAP" in (second / "report.html").read_text(encoding="utf-8")


def test_many_classes_get_a_confusion_matrix_and_no_shap_when_time_is_short(
    tmp_path, open_page, monkeypatch
):
    monkeypatch.setattr(foldstack.reports.page, "SECONDS_FOR_EXTRAS", 600)
    rows = toy.table(kind="multiclass").with_columns(pl.col("target").replace("top", HOSTILE))
    toy.write(tmp_path / "data", rows, test_rows=0)
    page = open_page(run(tmp_path, target="target", time_budget=600).folder / "report.html")
    assert "Mean absolute SHAP value" not in page.charts
    assert "time budget: the weakest segments and SHAP values" in page.text
    assert {"ROC, each class against the rest", "Confusion matrix"} <= set(page.charts)
    assert HOSTILE in page.text
    assert "OOF against test" not in page.text


def test_time_folds_with_imported_predictions_get_residuals_of_the_rows_covered(
    tmp_path, open_page
):
    rows = toy.table(kind="regression").with_columns(day=pl.col("id").cast(pl.Date))
    toy.write(tmp_path / "data", rows, test_rows=0)
    keys = {"target": "target", "cv": {"time": "day", "folds": 2}}
    first = run(tmp_path, **keys, models={"line": PAIR["line"]})
    first.oof.select("id", "fold", pl.col("stack") + 0.1).write_csv(tmp_path / "mine.csv")
    imports = {"mine": {"oof": tmp_path / "mine.csv"}}
    result = run(tmp_path, **keys, stack={"imports": imports, "runs": [first.folder.name]})
    page, covered = open_page(result.folder / "report.html"), result.oof.drop_nulls("fold")
    assert {"Residuals", "Target against prediction", "Stack weights"} <= set(page.charts)
    assert f"covers the {covered.height} of 400 training rows" in page.text
    assert f"within {(covered['target'] - covered['stack']).abs().median():.4g} of" in page.text


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_each_boosters_contributions_add_up_to_its_oof_predictions(tmp_path, monkeypatch, kind):
    models = {
        library: configure_booster(library) for library in ("LightGBM", "XGBoost", "CatBoost")
    }
    trained = []
    monkeypatch.setattr(
        foldstack.commands.write_run,
        "render_report",
        lambda report, *more: trained.extend(report.trained) or "",
    )
    toy.write(tmp_path / "data", toy.table(kind=kind))
    run(tmp_path, models=models)
    assert len(trained) == 3
    for model in trained:
        rows, values = contributions.compute_contributions(model, threads=1)
        total = values.sum(axis=2)
        predicted = expit(total) if kind == "binary" else softmax(total, axis=1)
        assert predicted == pytest.approx(model.oof[rows.rows], abs=1e-4)
        assert contributions.explain(model, threads=1)["sizes"][0][0] == "x"


def test_binary_curves_agree_with_scikit_learn_and_scipy():
    labels, signal, _ = make_scored_rows(5000)
    y, values = labels.y, expit(signal)
    result = diagnostics.diagnose(labels, values[:, None], None)
    curves = result["binary"]
    assert curves["ks"] == pytest.approx(ks_2samp(values[y == 0], values[y == 1]).statistic)
    precision, recall, thresholds = precision_recall_curve(y, values)
    at = np.searchsorted(thresholds, curves["thresholds"][1:])
    assert curves["precision"][1:] == pytest.approx(precision[at])
    assert curves["tpr"][1:] == pytest.approx(recall[at])
    tenths = y[np.argsort(-values)].reshape(10, -1).mean(axis=1)
    assert curves["lift"] == pytest.approx(tenths / y.mean())
    observed, _ = calibration_curve(y, values, n_bins=10, strategy="quantile")
    assert result["calibration"]["observed"] == pytest.approx(observed)
    counts = [result["at_half_and_ks"][0][name] for name in ("tn", "fp", "fn", "tp")]
    assert counts == confusion_matrix(y, values > 0.5).ravel().tolist()


@pytest.mark.parametrize("max_values", [10_000, 200])
def test_the_margin_covers_the_gap_between_equal_models_19_times_in_20(monkeypatch, max_values):
    monkeypatch.setattr(intervals, "MAX_VALUES", max_values)
    covered = []
    for seed in range(150):
        labels, signal, random = make_scored_rows(600, seed)
        model, other = signal + random.normal(size=(2, 600))
        margin = intervals.estimate_gain_margin(METRICS["auc"], labels, model, other)
        score = METRICS["auc"].load_score_function()
        gap = score(labels, model) - score(labels, other)
        covered.append(abs(gap) < margin)
    assert 0.9 < np.mean(covered) < 0.99


def test_the_segment_where_predictions_are_noise_comes_first():
    labels, signal, random = make_scored_rows(4000)
    table = pl.DataFrame({"shop": random.choice(list("abcde"), 4000), "size": random.random(4000)})
    blind = (table["shop"] == "c").to_numpy()
    values = np.where(blind, random.normal(size=4000), signal)[:, None]
    first = segments.find_weakest(METRICS["auc"], labels, values, values, table)["weakest"][0]
    assert (first["name"], first["rows"]) == ("shop is c", blind.sum())
    assert first["score"] == pytest.approx(roc_auc_score(labels.y[blind], values[blind]))


def test_a_much_repeated_value_and_missing_values_get_bins_of_their_own():
    bins = bin_column(pl.Series([*range(1, 41), *[0] * 50, None, *[365243] * 30]), 4)
    assert bins.names == ["0", "1 to 20", "21 to 40", "365243", "(missing)"]
    assert bins.sizes.tolist() == [50, 20, 20, 30, 1]
