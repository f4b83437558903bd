"""Which class is positive, how labels are submitted, and targets of unusual kinds."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_absolute_percentage_error, roc_auc_score

import foldstack
import toy
from foldstack import UserError
from foldstack.data.classes import choose_positive, find_class_by_figure
from foldstack.reports.summary import format_score

ROWS = toy.table(300)


def relabel(no, yes):
    return ROWS.with_columns(pl.col("target").replace_strict({0: no, 1: yes}))


@pytest.fixture
def run(tmp_path):
    def run_on(rows, sample=None, **keys):
        toy.write(tmp_path / "data", rows)
        if sample is not None:
            rows[-100:].select("id", **sample).write_csv(tmp_path / "data/sample_submission.csv")
        return toy.run(tmp_path, threads=1, **keys)

    return run_on


@pytest.mark.parametrize(
    ("other", "event"),
    [
        ("good", "bad"), ("Fully Paid", "Charged Off"), ("好", "坏"), ("未违约", "违约"),
        ("non-default", "default"), ("NotFraud", "Fraud"), ("nonfraud", "fraud"),
        ("no churn", "churn"), ("paid", "not paid"), ("paid", "unpaid"), ("normal", "attack"),
        ("normal", "abnormal"), ("not survived", "survived"), ("N", "Y"), ("P I F", "CHGOFF"),
    ],
)  # fmt: skip
def test_the_positive_class_is_the_event_and_never_its_negation(other, event):
    assert choose_positive([other, event], None, []) == event
    assert choose_positive([event, other], None, []) == event


@pytest.mark.parametrize("classes", [("cat", "dog"), ("F", "M"), ("north", "south")])
@pytest.mark.slow
def test_two_other_words_need_positive_only_where_it_matters(run, classes):
    rows = relabel(*classes)
    with pytest.raises(UserError, match="Set positive"):
        run(rows, metric="auc")
    with pytest.raises(UserError, match="Set positive"):
        run(rows, metric="accuracy", step="scorecard")
    assert set(run(rows, metric="accuracy").submission["target"]) == set(classes)
    chosen = run(rows, metric="auc", positive=classes[0]).submission["target"]
    assert roc_auc_score(rows["target"][-100:] == classes[0], chosen) > 0.8


def test_positive_may_be_a_word_that_yaml_reads_as_a_truth_value(run, tmp_path):
    (tmp_path / "job.yaml").write_text("positive: no")
    rows = relabel("no", "yes")
    predicted = run(rows, competition=tmp_path / "job.yaml").submission["target"]
    assert roc_auc_score(rows["target"][-100:] == "no", predicted) > 0.8


@pytest.mark.parametrize(
    "labels", [("12 months", "36 months"), ("1.10", "1.20"), ("-1", "+1"), ("0.0", "1.0")]
)
def test_labels_are_submitted_as_typed_and_predicted_so_later(run, labels):
    rows = relabel(*labels)
    submission = run(rows, metric="accuracy").submission
    assert (submission["target"] == rows["target"][-100:]).mean() > 0.7
    assert run(rows, step="predict").submission.equals(submission)


def test_numbers_that_differ_only_as_typed_are_different_classes(run):
    names = {"low": "1.1", "middle": "1.10", "top": "1.2"}
    rows = toy.table(300, "multiclass").with_columns(pl.col("target").replace(names))
    assert set(run(rows, metric="accuracy").submission["target"]) == set(names.values())


def test_a_sample_with_other_labels_asks_for_their_spellings(run):
    rows, sample = relabel("Good", "Bad"), {"target": 1}
    with pytest.raises(UserError, match=r"has 1 where .*submission\.labels"):
        run(rows, sample, metric="accuracy")
    labels = {"labels": {"Good": 1, "Bad": 0}}
    submitted = run(rows, sample, metric="accuracy", submission=labels).submission["target"]
    assert ((submitted == "1") == (rows["target"][-100:] == "Good")).mean() > 0.7


def test_labels_take_the_samples_style_and_probabilities_do_not_stand_for_them(run):
    rows, sample = relabel("no", "yes"), {"target": pl.lit("NO")}
    assert set(run(rows, sample, metric="accuracy").submission["target"]) == {"NO", "YES"}
    with pytest.raises(UserError, match="holds labels such as NO"):
        run(rows, sample, metric="auc")


def test_two_numbered_targets_are_not_taken_for_classes(tmp_path):
    rows = ROWS.rename({"target": "label_0"}).with_columns(label_1=(pl.col("z") > 0).cast(pl.Int8))
    sample = rows[200:].select("id", label_0=0.5, label_1=0.5)
    frames = {"train": rows[:200], "test": rows[200:].drop("label_0", "label_1"), "sample": sample}
    with pytest.raises(UserError, match="several targets"):
        foldstack.run("custom", **frames, target="label_0", output_dir=tmp_path)


def test_shares_under_a_metric_of_classes_are_not_taken_for_classes(run):
    with pytest.raises(UserError, match=r"holds shares .* metric=rmse"):
        run(ROWS.with_columns(target=(pl.col("id") % 11) / 10), metric="auc")


def test_predictions_keep_within_the_limits_that_the_target_piles_up_at(run):
    result = run(ROWS.with_columns(target=(2 * pl.col("x")).clip(0, 2)), metric="rmse")
    for predicted in (result.submission["target"], result.oof["stack"]):
        assert (predicted.min(), predicted.max()) == (0, 2)


def test_mape_on_a_long_tail_reaches_the_large_values(run):
    rows = toy.table(600).with_columns(target=(7 + 1.5 * pl.col("x") + pl.col("noise") / 10).exp())
    predicted = run(rows.drop("noise"), metric="mape").submission["target"]
    assert mean_absolute_percentage_error(rows["target"][-100:], predicted) < 0.12


def test_a_tiny_score_is_printed_with_its_digits():
    assert float(format_score(3.5e-10)) == 3.5e-10


def test_count_weights_give_what_the_rows_written_out_give(tmp_path):
    random = np.random.default_rng(0)
    grade, term = random.integers(5, size=3000), random.integers(2, size=3000)
    loans = pl.DataFrame(
        {
            "grade": grade,
            "term": term,
            "target": (random.random(3000) < 0.05 + grade / 8).astype(int),
        }
    )
    loans = loans.sort(pl.all())
    counted = loans.group_by(pl.all(), maintain_order=True).len("loans")
    test = loans.drop("target").unique(maintain_order=True)
    usual = {"test": test, "model": "lightgbm", "output_dir": tmp_path, "threads": 1}
    summary = foldstack.run("custom", train=counted, weight="loans", **usual)
    written_out = foldstack.run("custom", train=loans, **usual)
    assert summary.score == pytest.approx(written_out.score)
    notes = [(run.folder / "scores.json").read_text() for run in (summary, written_out)]
    assert ["have a duplicate" in text for text in notes] == [False, True]
    np.testing.assert_allclose(
        summary.submission["target"], written_out.submission["target"], atol=1e-6
    )


@pytest.mark.parametrize("outcomes", [2, 10**6])
def test_a_surveys_rows_are_not_copied_across_folds(tmp_path, outcomes):
    random = np.random.default_rng(0)
    answers = {name: random.choice(list("abcd"), 200) for name in "pqrs"}
    people = pl.DataFrame(
        answers | {"w": random.integers(1, 9, 200), "target": random.integers(outcomes, size=200)}
    )
    usual = {"test": people.drop("target"), "model": "linear", "output_dir": tmp_path, "threads": 1}
    assert foldstack.run("custom", train=people, weight="w", **usual).oof.height == people.height


def test_predict_scores_answers_that_are_spelt_as_the_submission_is(run, tmp_path):
    labels = {"labels": {"Good": 1, "Bad": 0}}
    trained = run(relabel("Bad", "Good"), metric="accuracy", submission=labels)
    answers = ROWS[-100:]
    expected = (trained.submission["target"].cast(pl.Int64) == answers["target"]).mean()
    assert toy.run(tmp_path, step="predict", test=answers).score == pytest.approx(expected)


def test_predict_scores_a_labelled_file_and_never_repeats_the_oof_score(run, tmp_path):
    rows = relabel("Good", "Bad")
    trained = run(rows, also="logloss")
    unlabelled = toy.run(tmp_path, step="predict")
    assert unlabelled.score is None and "stack" not in unlabelled.scores
    assert not (unlabelled.folder / "oof.parquet").exists()
    labelled = toy.run(tmp_path, step="predict", test=rows[-100:])
    expected = roc_auc_score(rows["target"][-100:] == "Bad", trained.submission["target"])
    assert labelled.score == pytest.approx(expected)
    assert list(labelled.scores["new_rows"]["scores"]) == ["auc", "logloss"]


@pytest.mark.parametrize(
    ("text", "classes", "meant"),
    [
        ("60", ("36 months", "60 months"), "60 months"),
        ("60 months", ("36", "60"), "60"),
        ("1.1", ("1.10", "2.20"), "1.10"),
        ("1", ("1 day", "1 year"), None),
        ("60 days", ("36 months", "60 months"), None),
    ],
)
def test_a_class_that_an_older_run_stored_without_its_unit_is_found(text, classes, meant):
    assert find_class_by_figure(text, classes) == meant
