import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import yaml
from sklearn.metrics import f1_score, log_loss, roc_auc_score, root_mean_squared_error

import foldstack
import toy
from foldstack.commands.target_command import _select_models
from foldstack.config.competition import Competition
from foldstack.config.models import ModelSpec
from foldstack.errors import UserError
from foldstack.training.portfolio import Portfolio
from matrices import sample

TARGETS = ["label_0", "label_1"]
TRAIN_ROWS = 300


def make_rows(rows=400):
    """label_0 follows x, and label_1 follows z. `twin` is a label that no sample asks for."""
    luck = np.random.default_rng(1).normal(size=rows)
    frame = toy.table(rows).rename({"target": "label_0"})
    return frame.with_columns(label_1=(pl.col("z") + luck / 2 > 0.8).cast(pl.Int64), twin="label_0")


def split(rows, targets=TARGETS, hidden=("twin",)):
    test = rows[TRAIN_ROWS:].drop(*TARGETS, *targets, *hidden, strict=False)
    sample = test.reverse().select("id", *(pl.lit(0.5).alias(name) for name in targets))
    return {"train": rows[:TRAIN_ROWS], "test": test, "sample": sample}


def run(folder, frames, *overrides, **keys):
    usual = {"output_dir": folder, "model": "linear", "cv": {"folds": 3}}
    return foldstack.run("custom", *overrides, **frames, **usual | keys)


def score_columns(oof, function, targets=TARGETS):
    pairs = (oof.select(f"{name}/target", f"{name}/stack").drop_nulls() for name in targets)
    return [function(*pair) for pair in pairs]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A download, with a run named first."""
    folder = tmp_path_factory.mktemp("targets")
    (folder / "data").mkdir()
    for name, frame in split(make_rows()).items():
        frame.write_csv(folder / "data" / f"{name}.csv")
    return folder


@pytest.fixture(scope="module")
def first(folder):
    return toy.run(folder, metric="auc", run="first", cv={"folds": 3})


def test_the_samples_targets_fill_one_submission_in_its_order(first):
    submission, truth = first.submission, make_rows()[TRAIN_ROWS:].reverse()
    assert submission.columns == ["id", *TARGETS]
    assert submission["id"].cast(pl.Int64).equals(truth["id"])
    assert min(roc_auc_score(truth[name], submission[name]) for name in TARGETS) > 0.85
    assert len(list(first.folder.rglob("*.csv"))) == len(list(first.folder.rglob("*.html"))) == 1


def test_the_score_is_the_mean_of_each_targets(first):
    expected = score_columns(pl.read_parquet(first.folder / "oof.parquet"), roc_auc_score)
    scores = json.loads((first.folder / "scores.json").read_text())
    assert [scores["targets"][name]["stack"]["oof"] for name in TARGETS] == pytest.approx(expected)
    assert scores["stack"]["oof"] == first.score == pytest.approx(np.mean(expected))


def test_no_label_is_a_feature_even_with_no_test_file_or_through_a_block(folder, first, tmp_path):
    assert set(toy.run(folder, step="features").table["feature"]) == {"x", "z", "noise", "city"}
    (tmp_path / "peek.py").write_text(
        "import polars as pl\n"
        "def everything(rows):\n"
        "    return rows.select(pl.selectors.numeric().name.prefix('seen_'))\n"
    )
    competition = {"code_dir": str(tmp_path), "blocks": {"peek": {"_target_": "peek.everything"}}}
    keys = {"train": make_rows().drop("twin"), "target": TARGETS, "output_dir": tmp_path}
    features = foldstack.run(competition, step="features", **keys).table["feature"]
    assert "seen_x" in features and not features.str.contains("label").any()


def test_a_saved_run_predicts_its_submission_again_and_scores_new_labels(folder, first, tmp_path):
    truth = make_rows()[TRAIN_ROWS:].reverse()
    again = toy.run(folder, step="predict", run="first", test=truth)
    assert pl.read_csv(again.folder / "submission.csv").equals(
        pl.read_csv(first.folder / "submission.csv")
    )
    expected = np.mean([roc_auc_score(truth[name], again.submission[name]) for name in TARGETS])
    assert again.score == pytest.approx(expected)


@pytest.mark.slow
def test_its_config_repeats_a_run_from_the_cache(folder, first, cli):
    status, *_ = cli(f"config={first.folder}/config.yaml", f"output_dir={folder}/out", "run=again")
    again = first.folder.with_name("again")
    assert status == 0
    assert (again / "submission.csv").read_bytes() == (first.folder / "submission.csv").read_bytes()
    assert json.loads((again / "scores.json").read_text())["models"]["linear"]["cached"]


@pytest.mark.slow
def test_runs_are_compared_listed_and_stacked_by_their_means(folder, first):
    weak = toy.run(folder, metric="auc", run="weak", exclude="z", cv={"folds": 3})
    compared = toy.run(folder, step="compare", run="first", against="weak").table.row(0, named=True)
    assert compared["difference"] == pytest.approx(first.score - weak.score)
    assert 0 < compared["low"] < compared["difference"] < compared["high"] < 0.4
    assert toy.run(folder, step="leaderboard").table["run"][-1] == "weak"
    stacked = toy.run(folder, "stack.runs=[weak,first]", step="stack", run="both")
    assert stacked.score > first.score - 0.01
    assert stacked.oof["label_1/first/linear"].equals(first.oof["label_1/linear"])
    predicted = toy.run(folder, step="predict", run="both").submission.sort("id")
    assert np.allclose(predicted[TARGETS], stacked.submission.sort("id")[TARGETS])


def test_step_train_scores_the_models_and_writes_no_run(folder, first):
    trained = toy.run(folder, metric="auc", step="train", cv={"folds": 3})
    assert trained.scores["models"]["linear"]["oof"] == first.scores["models"]["linear"]["oof"]
    assert "stack" not in trained.scores and not (trained.folder / "scores.json").exists()


@pytest.mark.parametrize("keys", [{"step": "scorecard"}, {"sweep": "random"}])
def test_what_takes_one_target_says_how_to_choose_it(folder, keys):
    with pytest.raises(UserError, match=r"is of one target.*: target=label_0 sample=false$"):
        toy.run(folder, **keys)


@pytest.mark.slow
def test_one_of_the_targets_can_be_chosen_as_the_message_says(folder, first):
    alone = toy.run(folder, "target=[label_0]", sample=False, run="alone")
    assert alone.submission.columns == ["id", "label_0"]
    with pytest.raises(UserError, match="same rows and targets"):
        toy.run(folder, step="compare", run="first", against="alone")


def test_a_target_is_trained_and_scored_on_the_rows_that_have_it(tmp_path):
    amounts = {"label_0": pl.col("x") * 3 + pl.col("noise"), "label_1": pl.col("label_1")}
    rows = make_rows().with_columns(**amounts)
    rows = rows.with_columns(label_0=pl.when(pl.col("id") % 3 > 0).then("label_0"))
    frames = split(rows)
    frames["train"] = frames["train"].drop("id")
    result = run(tmp_path, {name: frame.to_pandas() for name, frame in frames.items()}, run="a")
    assert isinstance(result.submission, pd.DataFrame) and result.scores["metric"] == "rmse"
    oof = pl.from_pandas(result.oof)
    assert oof["label_0/stack"].is_null().equals(rows["label_0"][:TRAIN_ROWS].is_null())
    assert oof["label_1/stack"].null_count() == 0
    expected = score_columns(oof, root_mean_squared_error)
    assert (
        result.score == pytest.approx(np.mean(expected)) and expected[0] < rows["label_0"].std() / 4
    )
    stacked = run(tmp_path, frames, "stack.runs=[a]", step="stack")
    assert stacked.oof["label_0/a/linear"].equals(oof["label_0/linear"])


def test_a_target_too_rare_to_learn_gets_its_rate(tmp_path):
    flags = {"once": pl.col("id") == 7, "never": pl.lit(False), "thrice": pl.col("id") % 100 == 1}
    rows = make_rows().with_columns(**{name: flag.cast(pl.Int64) for name, flag in flags.items()})
    targets = ["once", "label_0", "never", "thrice"]
    result = run(tmp_path, split(rows, targets), metric="logloss")
    assert result.submission.columns == ["id", *targets]
    assert result.submission["once"].unique().to_list() == [1.5 / 301]
    assert result.oof.filter(pl.col("thrice/target") == 1)["fold"].sort().to_list() == [0, 1, 2]
    assert "linear" in result.scores["targets"]["thrice"]["models"]
    expected = score_columns(result.oof, lambda y, p: log_loss(y, p, labels=[0, 1]), targets)
    assert result.score == pytest.approx(np.mean(expected))
    again = run(tmp_path, {"test": split(rows, targets)["test"].reverse()}, step="predict")
    assert again.submission.equals(result.submission)


@pytest.mark.slow
def test_a_constant_scores_an_auc_of_a_half_unless_there_is_no_event(tmp_path):
    rows = make_rows().with_columns(label_1=(pl.col("id") == 7).cast(pl.Int64), never=0)
    result = run(tmp_path, split(rows, [*TARGETS, "never"]), metric="auc")
    learned, *constants = (each["stack"]["oof"] for each in result.scores["targets"].values())
    assert constants == [0.5, None] and result.score == pytest.approx((learned + 0.5) / 2)


@pytest.mark.slow
def test_a_metric_on_labels_submits_each_targets_own(tmp_path):
    rows = make_rows().with_columns(pl.col("label_1").replace_strict({0: "no", 1: "yes"}))
    frames = split(rows) | {"sample": False}
    result = run(tmp_path, frames, "target=[label_0, label_1]", metric="f1")
    truth = rows[TRAIN_ROWS:]
    assert f1_score(truth["label_0"], result.submission["label_0"].cast(pl.Int64)) > 0.75
    assert f1_score(truth["label_1"], result.submission["label_1"], pos_label="yes") > 0.6


@pytest.mark.slow
def test_a_sample_with_a_row_for_each_id_and_target_is_filled(first, tmp_path):
    frames, wide = split(make_rows()), first.submission
    cells = {f"{id} X {name}": value for name in TARGETS for id, value in wide["id", name].rows()}
    frames["sample"] = pl.DataFrame({"ID X LABEL": list(cells), "Label": 0})
    assert run(tmp_path, frames, metric="auc").submission.rows() == list(cells.items())
    assert dict(run(tmp_path, {"test": frames["test"]}, step="predict").submission.rows()) == cells


@pytest.mark.slow
def test_predictions_made_elsewhere_have_a_column_for_each_target(folder, first, tmp_path):
    oof = first.oof.select("id", "fold", **{name: f"{name}/stack" for name in TARGETS})
    oof.write_csv(tmp_path / "oof.csv")
    imports = {
        "mine": {"oof": str(tmp_path / "oof.csv"), "test": str(first.folder / "submission.csv")}
    }
    keys = {"metric": "auc", "cv": {"folds": 3}, "output_dir": tmp_path}
    scores = toy.run(folder, step="train", stack={"imports": imports}, **keys).scores
    assert scores["models"]["mine"]["oof"] == pytest.approx(first.score)


def test_targets_that_exclude_each_other_are_scaled_to_their_total(first, tmp_path):
    """Their names are also those of the classes, which must not turn a probability round."""
    rows, names = toy.table(1500), ["0", "1", "2"]
    likeliest = np.argmax(
        rows["x", "z", "noise"].to_numpy() + np.random.default_rng(0).normal(0, 0.2, (1500, 3)),
        axis=1,
    )
    rows = rows.drop("target").with_columns(**{n: (likeliest == int(n)).astype(int) for n in names})
    frames = split(rows, names)
    result = run(tmp_path, frames, metric="logloss", task="binary")
    assert result.score < 0.9 * result.scores["models"]["linear"]["oof"]
    assert result.score == pytest.approx(np.mean(score_columns(result.oof, log_loss, names)))
    assert np.allclose(result.submission[names].sum_horizontal(), 1, atol=1e-5)
    again = run(tmp_path, {"test": rows[TRAIN_ROWS:].reverse()}, step="predict")
    assert again.submission.equals(result.submission) and again.score < 0.3
    assert first.score == first.scores["models"]["linear"]["oof"]


@pytest.mark.slow
def test_labels_in_a_file_of_their_own_and_side_tables_serve_every_target(tmp_path, capsys):
    rows, folder = make_rows(), tmp_path / "data"
    frames = split(rows.drop("z"))
    frames["train_features"] = frames.pop("train").drop(*TARGETS, "twin")
    frames["train_targets"] = rows[:TRAIN_ROWS].select("id", *TARGETS)
    frames |= {"details": rows.select("id", "z"), "joined": rows.select("id", "label_1", w="z")}
    folder.mkdir()
    for name, frame in frames.items():
        frame.write_csv(folder / f"{name}.csv")
    result = toy.run(tmp_path, metric="auc", cv={"folds": 3})
    config = yaml.safe_load((result.folder / "config.yaml").read_text())["competition"]
    assert list(config["tables"]) == ["details"] and config["targets"] == TARGETS
    assert result.scores["targets"]["label_1"]["stack"]["oof"] > 0.9
    assert capsys.readouterr().out.count("Not used") == 1


def test_one_hot_columns_are_the_classes_of_one_target_under_log_loss(tmp_path):
    labelled, classes = toy.table(kind="multiclass"), ["top", "low", "middle"]
    flags = {name: (pl.col("target") == name).cast(pl.Int64) for name in classes}
    frames = split(labelled.with_columns(**flags).drop("target"), classes)
    result = run(tmp_path, frames, metric="logloss")
    assert result.submission.columns == ["id", *classes]
    assert np.allclose(result.submission[classes].sum_horizontal(), 1)
    truth = labelled["target"][:TRAIN_ROWS]
    assert result.score == pytest.approx(log_loss(truth, result.oof["stack"].to_numpy()), rel=1e-5)
    assert list(run(tmp_path, frames, task="binary", step="train").scores["targets"]) == classes


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        ({}, {"target": ["label_0", "lable_1"]}, "Did you mean label_1"),
        ({}, {"target": ["label_0", "twin"]}, "asks for several targets"),
        ({}, {"target": [*TARGETS, "twin"]}, "no one column for the target twin"),
        ({}, {"target": [*TARGETS, "label_0"]}, "names a column twice"),
        ({"label_1": pl.lit(None)}, {}, "label_1 is empty in every row"),
        ({"label_1": pl.col("id") % 3}, {"metric": "auc"}, "label_1 has 3 different values"),
        ({"label_0": 0, "label_1": 1}, {}, "nothing to learn"),
    ],
)
def test_bad_targets_get_one_message(tmp_path, change, keys, message):
    with pytest.raises(UserError, match=message):
        run(tmp_path, split(make_rows().with_columns(**change)), **keys)


@pytest.mark.slow
def test_a_budget_is_shared_and_its_models_are_recorded_for_each_target(folder, cli):
    budgeted = toy.run(folder, preset="standard", time_budget=8, run="budget")
    assert all(each["models"] for each in budgeted.scores["targets"].values())
    assert "time_budget" not in yaml.safe_load((budgeted.folder / "config.yaml").read_text())
    cli(f"config={budgeted.folder}/config.yaml", f"output_dir={folder}/out", "run=repeated")
    repeated = budgeted.folder.with_name("repeated") / "submission.csv"
    assert repeated.read_bytes() == (budgeted.folder / "submission.csv").read_bytes()


@pytest.mark.slow
def test_the_report_and_the_eda_pages_cover_every_target(folder, first, open_page):
    report = open_page(first.folder / "report.html")
    assert {f"Importance for {name}" for name in TARGETS} <= set(report.charts)
    explored = toy.run(folder, step="eda")
    assert "Rank correlation between the targets" in open_page(explored.folder / "eda.html").charts
    assert "to predict label_1" in open_page(explored.folder / "eda-1.html").text
    assert not set(explored.table["column"]) & set(TARGETS)


@pytest.mark.slow
def test_extra_rows_and_pseudo_labels_serve_each_target_on_the_same_folds(folder, first, tmp_path):
    original = make_rows(700)[400:].drop("id")
    more = toy.run(
        folder,
        metric="auc",
        cv={"folds": 3},
        step="train",
        extra_train=original,
        pseudo_labels="first",
    )
    assert more.scores["fingerprint"] == first.scores["fingerprint"]
    for name in TARGETS:
        assert not more.oof[f"{name}/linear"].equals(first.oof[f"{name}/linear"])
    assert more.scores["models"]["linear"]["oof"] == pytest.approx(first.score, abs=0.02)


def spell(name, one, zero):
    return pl.when(pl.col(name) == 1).then(pl.lit(one)).otherwise(pl.lit(zero))


@pytest.mark.parametrize(
    ("words", "positive"),
    [(("Yes", "No"), "cat"), (("dog", "cat"), "{label_0:dog,label_1:cat}")],
)
def test_a_positive_class_goes_to_the_targets_that_it_is_for(tmp_path, words, positive):
    rows = make_rows()
    pets = {"label_0": spell("label_0", *words), "label_1": spell("label_1", "cat", "dog")}
    frames, truth = split(rows.with_columns(**pets)), rows[TRAIN_ROWS:].reverse()
    with pytest.raises(UserError, match="name one for each"):
        run(tmp_path, frames, metric="auc")
    with pytest.raises(UserError, match="cow is no target's class"):
        run(tmp_path, frames, metric="auc", positive="cow")
    submission = run(tmp_path, frames, f"positive={positive}", metric="auc", run="a").submission
    assert min(roc_auc_score(truth[name], submission[name]) for name in TARGETS) > 0.85
    stacked = run(tmp_path, frames, "step=stack", "stack.runs=[a]").submission
    assert np.allclose(stacked[TARGETS], submission[TARGETS])


def test_a_target_may_be_named_like_an_id(tmp_path):
    names = ["label_0", "class_id"]
    frames = split(make_rows().rename({"label_1": "class_id"}), names)
    assert list(run(tmp_path, frames, step="train").scores["targets"]) == names


def test_targets_that_the_test_file_fills_with_zeros_are_found(tmp_path):
    frames = split(make_rows())
    expected = run(tmp_path, frames).submission
    frames["test"] = frames["test"].with_columns(label_0=0, label_1=0)
    assert run(tmp_path, frames).submission.equals(expected)


def test_one_target_of_a_long_sample_is_told_of_the_others(tmp_path):
    frames = split(make_rows())
    ids = [f"{row}_{name}" for row in frames["test"]["id"] for name in TARGETS]
    frames["sample"] = pl.DataFrame({"Id": ids, "Predicted": 0.5})
    with pytest.raises(UserError, match=r"several targets \(label_0, label_1\).*sample=false"):
        run(tmp_path, frames, target="label_0")


def test_a_target_that_is_blank_for_its_negatives_is_not_taken_for_a_constant(tmp_path):
    rows = make_rows().with_columns(pl.col("label_1").replace(0, None))
    with pytest.raises(UserError, match="If a blank means 0"):
        run(tmp_path, split(rows))


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("count", [3, 21])
def test_the_standard_preset_keeps_a_model_for_any_number_of_targets(kind, count):
    preset = yaml.safe_load((toy.ROOT / "conf/preset/standard.yaml").read_text())
    specs = {name: ModelSpec.model_validate(spec) for name, spec in preset.items()}
    targets = [f"label_{number}" for number in range(count)]
    portfolio = Portfolio(_select_models(specs, targets[0], targets), 0, None, False, "cpu")
    labels = sample("l2" if kind == "regression" else kind)[1]
    candidates = portfolio.list_candidates(Competition(name="toy"), labels)
    always = [c for c in candidates if "text" not in specs[c.model.name].when]
    assert 1 <= len(always) <= (4 if count <= 20 else 2)
