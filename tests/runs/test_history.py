"""The leaderboard, comparing, stacking earlier runs, and cleaning."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import toy
from foldstack import UserError


def test_the_leaderboard_ranks_runs_and_says_what_differed(project, tmp_path):
    project(run="other_folds", cv={"seed": 1})
    weak, best = project(run="weak", exclude=["x", "gap", "orders"]), project(run="best")
    project(step="predict")
    table = project(step="leaderboard").table
    assert table["run"].to_list() == ["best", "weak", "other_folds"]
    assert table["oof"][:2].to_list() == [best.score, weak.score]
    assert table["differs"].to_list() == ["", "exclude=['x', 'gap', 'orders']", "cv.seed=1"]
    code = tmp_path / "mine.py"
    code.write_text(code.read_text().replace("- 1", "- 2"))
    project(run="edited")
    assert "code of gap changed" in project(step="leaderboard").table["differs"].to_list()


def test_compare_gives_the_paired_difference_and_its_interval(tmp_path, capsys):
    toy.write(tmp_path / "data", toy.table(900, "regression"))
    runs = [toy.run(tmp_path, metric="mae", run=name, exclude=name) for name in ("z", "noise")]
    errors = [(run.oof["stack"] - run.oof["target"]).abs().to_numpy() for run in runs]
    gaps = errors[1] - errors[0]
    margin = 1.96 * gaps.std() / np.sqrt(len(gaps))
    found = toy.run(tmp_path, step="compare").table.row(0, named=True)
    assert (found["run"], found["against"]) == ("noise", "z")
    assert found["difference"] == pytest.approx(gaps.mean(), abs=1e-5)
    bounds = [gaps.mean() - margin, gaps.mean() + margin]
    assert [found["low"], found["high"]] == pytest.approx(bounds, abs=margin / 4)
    assert "noise is better" in capsys.readouterr().out
    toy.run(tmp_path, metric="rmse")
    with pytest.raises(UserError, match="one metric"):
        toy.run(tmp_path, step="compare")


@pytest.mark.parametrize(("kind", "cv"), [("binary", {}), ("multiclass", {"time": "noise"})])
def test_a_stack_of_earlier_runs_combines_their_predictions_and_predicts_again(tmp_path, kind, cv):
    data = toy.write(tmp_path / "data", toy.table(kind=kind))
    runs = [toy.run(tmp_path, run=name, exclude=name, cv=cv) for name in ("x", "z")]
    both = toy.run(tmp_path, "stack.runs=x,z", "stack.method=mean", step="stack", cv=cv)
    assert both.oof["z/linear"].equals(runs[1].oof["linear"])
    expected = np.mean([run.submission.drop("id").to_numpy() for run in runs], axis=0)
    np.testing.assert_allclose(both.submission.drop("id"), expected, atol=1e-5)
    last = toy.run(tmp_path, step="predict", test=pl.read_csv(data / "test.csv").tail(1))
    np.testing.assert_allclose(last.submission.drop("id"), expected[-1:], atol=1e-5)


def test_a_stack_of_runs_is_labelled_and_scored_as_they_were(tmp_path):
    toy.write(tmp_path / "data", toy.table().with_columns(w=pl.col("id") % 7 / 3 + 0.5))
    first = toy.run(tmp_path, run="first", metric="logloss", weight="w", positive=0)
    stacked = toy.run(tmp_path, "stack.runs=first", step="stack")
    assert stacked.score == pytest.approx(first.score)
    np.testing.assert_allclose(stacked.submission["target"], first.submission["target"], atol=1e-6)
    assert toy.run(tmp_path, "stack.runs=first", step="stack", metric="auc").score > 0.7


def test_runs_from_before_and_after_an_edit_to_a_block_can_be_stacked(project, tmp_path):
    before, code = project(run="before"), tmp_path / "mine.py"
    code.write_text(code.read_text().replace("- 1", "+ 1"))
    after = project(run="after")
    project(step="clean")
    both = project("stack.runs=before,after", "stack.method=mean", step="stack")
    expected = (before.submission["target"] + after.submission["target"]) / 2
    np.testing.assert_allclose(both.submission["target"], expected, atol=1e-5)


def test_runs_on_other_folds_are_not_stacked(project):
    project(run="a")
    project(run="b", cv={"seed": 1})
    with pytest.raises(UserError, match="run b has other rows, labels or folds"):
        project("stack.runs=a,b", step="stack")


def test_predictions_made_elsewhere_are_stacked_by_id_if_their_folds_match(project, tmp_path):
    first = project()
    rows = toy.table().select("id", p=1 / (1 + (pl.col("z") - 1.5 * pl.col("x")).exp()))
    oof = rows.head(300).with_columns(first.oof["fold"])

    def stacked(oof):
        oof.reverse().write_csv(tmp_path / "oof.csv")
        rows.tail(100).reverse().write_csv(tmp_path / "new.csv")
        files = {"oof": tmp_path / "oof.csv", "test": tmp_path / "new.csv"}
        return project(step="stack", stack={"imports": {"net": files}, "method": "mean"})

    result = stacked(oof)
    score = roc_auc_score(first.oof["target"], oof["p"])
    assert result.scores["models"]["net"]["oof"] == pytest.approx(score)
    expected = (first.submission["target"] + rows["p"].tail(100)) / 2
    np.testing.assert_allclose(result.submission["target"], expected, atol=1e-5)
    with pytest.raises(UserError, match="made elsewhere"):
        project(step="predict")
    for message, wrong in {
        "other folds": oof.with_columns(fold=pl.col("id") % 5),
        "needs a column fold": oof.drop("fold"),
        "one row for each id": oof.head(299),
        "probability": oof.with_columns(pl.col("p") * 3),
        "labels themselves": first.oof.select("id", "fold", "target"),
    }.items():
        with pytest.raises(UserError, match=message):
            stacked(wrong)


def test_clean_says_what_it_freed_and_harms_no_run_and_no_file_of_the_users(project, tmp_path):
    def on_disk():
        files = [file.stat() for file in (tmp_path / "out").rglob("*") if file.is_file()]
        return sum({file.st_ino: file.st_size for file in files}.values())

    batch = project()
    project(step="train", seed=1)
    (notes := tmp_path / "out/features/shop/notes/ideas").mkdir(parents=True)
    before = on_disk()
    freed = project(step="clean").table["bytes_freed"][0]
    assert freed == before - on_disk() > 0
    assert notes.exists()
    assert project(step="predict").submission.equals(batch.submission)


def test_a_run_is_never_overwritten_and_a_damaged_one_is_named(project):
    first = project(run="a")
    with pytest.raises(UserError, match="exists already"):
        project(run="a")
    with pytest.raises(UserError, match="Choose from: a"):
        project(step="predict", run="zzz")
    (first.folder / "scores.json").write_text("{")
    with pytest.raises(UserError, match=r"scores\.json is damaged"):
        project(step="leaderboard")
