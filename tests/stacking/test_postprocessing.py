import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error

import foldstack
import toy
from foldstack import UserError

ROWS = toy.table(kind="regression")
CODE = """
import numpy as np
def close_lyon(predicted, rows, value):
    assert "target" not in rows.columns
    return np.where(rows["city"] == "Lyon", value, predicted)
def centre(predicted): return predicted - predicted.mean()
def short(predicted): return predicted[1:]
def double(predicted): return 2 * predicted
def broken(predicted): return 1 / 0
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(CODE)

    def run_on(rows, *overrides, **keys):
        toy.write(tmp_path / "data", rows)
        return toy.run(tmp_path, *overrides, threads=1, **keys)

    return run_on


def test_the_steps_are_scored_submitted_saved_and_repeated(run, tmp_path):
    plain = run(ROWS)
    function = {"_target_": "mine.close_lyon", "value": 18.1}
    done = run(ROWS, "stack.round_to=0.2", "stack.clip=[17.5,null]", stack={"function": function})

    def expect(values, rows):
        changed = np.where(rows["city"] == "Lyon", 18.1, values)
        return np.maximum(np.round(changed / 0.2) * 0.2, 17.5)

    oof = expect(plain.oof["stack"], ROWS[:300])
    np.testing.assert_allclose(done.oof["stack"], oof)
    assert done.score == pytest.approx(root_mean_squared_error(ROWS["target"][:300], oof))
    assert done.scores["stack"]["candidates"]["mean"]["oof"] == plain.score
    submitted = done.submission["target"]
    np.testing.assert_allclose(submitted, expect(plain.submission["target"], ROWS[300:]))
    assert submitted.cast(pl.String).str.len_chars().max() == 4
    again = foldstack.run(done.folder, output_dir=tmp_path / "out")
    assert again.submission.equals(done.submission)
    (tmp_path / "mine.py").unlink()
    later = run(ROWS, step="predict", test=ROWS[300:].reverse())
    assert later.submission.reverse().cast({"id": str}).equals(done.submission)


def test_a_fold_is_rounded_to_the_labels_of_the_other_folds_only(run):
    plain, done = run(ROWS).oof, run(ROWS, "stack.round_to=seen")
    for fold in range(5):
        is_held = pl.col("fold") == fold
        seen, raw = plain.filter(~is_held)["target"].to_numpy(), plain.filter(is_held)["stack"]
        nearest = seen[np.abs(raw.to_numpy()[:, None] - seen).argmin(axis=1)]
        np.testing.assert_array_equal(done.oof.filter(is_held)["stack"], nearest)
    assert set(done.submission["target"]) <= set(plain["target"])
    assert run(ROWS, step="predict").submission.equals(done.submission)


def test_the_function_gets_one_fold_at_a_time(run):
    oof = run(ROWS, "stack.function=mine.centre").oof
    assert oof.group_by("fold").agg(pl.mean("stack"))["stack"].abs().max() < 1e-9


def test_clipped_probabilities_of_many_classes_are_scored_as_they_are_submitted(run):
    done = run(toy.table(kind="multiclass"), "stack.clip=[0.05,0.95]", metric="logloss")
    clipped = done.oof["linear"].to_numpy().clip(0.05, 0.95)
    clipped /= clipped.sum(axis=1, keepdims=True)
    assert done.score == pytest.approx(log_loss(done.oof["target"], clipped), rel=1e-5)
    assert done.submission.drop("id").to_numpy().min() > 0.045


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("stack.clip=[3,1]", "stack.clip takes a low and a high limit"),
        ("stack.clip=[1,99]", "between 0 and 1"),
        ("stack.round_to=0", "stack.round_to takes a step above 0"),
        ("stack.round_to=1", "choose a metric on labels"),
        ("stack.function=mine.short", "in the shape of"),
        ("stack.function=mine.double", "must return probabilities"),
        ("stack.function=mine.broken", r"mine.py, line 9: ZeroDivisionError"),
    ],
)
def test_a_mistake_stops_the_run_before_training(run, tmp_path, override, message):
    with pytest.raises(UserError, match=message):
        run(toy.table(), override)
    assert not list(tmp_path.glob("out/models/*/linear_*"))
