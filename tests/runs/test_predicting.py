import json
import shutil
import sys

import numpy as np
import polars as pl
import pytest
import yaml

import foldstack
import toy
from foldstack import UserError


def values(result):
    return result.submission.drop("id").to_numpy()


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("model", ["linear", "lightgbm_generated", "xgboost", "catboost", "mlp"])
@pytest.mark.slow
def test_a_moved_run_with_no_cache_gives_one_row_its_value_in_the_batch(tmp_path, model, kind):
    rows = toy.table(150, kind).with_columns(
        city=pl.when(pl.col("id") == 149).then(pl.lit("Unseen")).otherwise("city")
    )
    data = toy.write(tmp_path / "data", rows, test_rows=30)
    batch = toy.run(tmp_path, "cv.folds=2", model=model, threads=1)
    test = pl.read_csv(data / "test.csv")
    for gone in (data, tmp_path / "out/features", tmp_path / "out/models"):
        shutil.rmtree(gone)
    moved = (tmp_path / "out").rename(tmp_path / "移动 (2)")
    for row in (3, 29):
        test[row].select(reversed(test.columns)).write_csv(tmp_path / "b.csv")
        alone = foldstack.run("custom", step="predict", test=tmp_path / "b.csv", output_dir=moved)
        assert alone.submission.columns == batch.submission.columns
        assert alone.submission["id"].to_list() == [str(120 + row)]
        np.testing.assert_allclose(values(alone)[0], values(batch)[row], atol=1e-6, rtol=2e-7)


@pytest.mark.slow
def test_home_credit_gives_one_applicant_with_their_children_their_value_in_the_batch(tmp_path):
    keys = {"output_dir": tmp_path / "out", "threads": 1, "demo": {"scale": 0.002}}
    data = foldstack.run("home_credit", step="demo_data", **keys).folder
    batch = foldstack.run("home_credit", "cv.folds=2", model="lightgbm", **keys)
    (new := tmp_path / "new").mkdir()
    files = {file.name: pl.read_csv(file, infer_schema=False) for file in data.glob("*.csv")}
    with_cards = files["credit_card_balance.csv"]["SK_ID_CURR"].implode()
    applicant, expected = batch.submission.filter(pl.col("SK_ID_CURR").is_in(with_cards)).row(0)
    for name, frame in files.items():
        if "SK_ID_CURR" in frame.columns and name != "application_train.csv":
            frame = frame.filter(SK_ID_CURR=applicant)
        frame.write_csv(new / name)
    shutil.rmtree(tmp_path / "out/features")
    keys["output_dir"] = (tmp_path / "out").rename(tmp_path / "moved")
    alone = foldstack.run("home_credit", step="predict", test=new, **keys)
    assert alone.submission.rows() == [(applicant, pytest.approx(expected, abs=1e-6))]
    assert alone.scores["demo"]


@pytest.mark.parametrize("given", ["b", "b/round2.csv", "b.zip"])
def test_new_rows_are_predicted_from_the_children_that_came_with_them(project, tmp_path, given):
    batch = project()
    (tmp_path / "b").mkdir()
    for name, new in (("test.csv", "round2.csv"), ("orders.csv", "orders.csv")):
        frame = pl.read_csv(tmp_path / "data" / name).with_columns(pl.col("id") + 7000)
        frame.write_csv(tmp_path / "b" / new)
    shutil.make_archive(str(tmp_path / "b"), "zip", tmp_path / "b")
    again = project(step="predict", test=tmp_path / given)
    np.testing.assert_allclose(values(again), values(batch), atol=1e-6)
    assert again.submission["id"][0] == "7300"
    assert again.folder != batch.folder


def test_new_rows_that_no_child_belongs_to_are_pointed_out(project, tmp_path, capsys):
    project()
    project(step="predict", test=toy.table(5).with_columns(pl.col("id") + 7000))
    assert "No row of orders.csv belongs" in capsys.readouterr().out


def test_rows_with_no_id_are_numbered_as_the_sample_file_numbered_them(tmp_path):
    data = toy.write(tmp_path / "data", toy.table().drop("id"))
    pl.DataFrame({"Row": range(1, 101), "target": 0.5}).write_csv(data / "sample_submission.csv")
    toy.run(tmp_path)
    again = toy.run(tmp_path, step="predict", test=toy.table(3).drop("id"))
    assert again.submission["Row"].to_list() == [1, 2, 3]


def test_a_missing_column_is_named(project):
    project()
    with pytest.raises(UserError, match="test lacks z"):
        project(step="predict", test=toy.table(5).drop("z"))
    with pytest.raises(UserError, match=r"orders\.csv lacks amount"):
        project(step="predict", tables={"orders": pl.DataFrame({"id": [300]})})


OWN_CODE = {
    "kit/__init__.py": "",
    "kit/power.py": "POWER = 2",
    "rates.json": '{"Lyon": 2, "Porto": 5, "Graz": 1, "Turku": 9}',
    "own.py": """
import json
import numpy as np, polars as pl

def block(rows, files):
    from kit.power import POWER
    rates = json.load(open(files[0]["rates"]))
    return rows.select(y=pl.col("x") ** POWER * pl.col("city").replace_strict(rates))

class Step:
    def fit(self, rows, labels, context): return {}, self.transform(rows, {}, context)
    def transform(self, rows, state, context): return {"w": abs(rows["z"]) * 2}

class Learner:
    def fit(self, job): return np.linalg.lstsq(job.rows.dense() * 2, job.labels.y)[0], []
    def predict(self, model, rows, task, threads): return (rows.dense() * 2 @ model)[:, None]
    def importance(self, model, width): return np.zeros(width)
    def save(self, model): return {"m": model}
    def load(self, parts): return parts["m"]
    def memory(self, shape): return 1000
""",
    "own.yaml": """
blocks: {own: {_target_: own.block, files: [{rates: rates.json}]}}
fold_steps: {step: {_target_: own.Step}}
""",
}


@pytest.fixture
def own(tmp_path, monkeypatch):
    """Give a function that runs the user's project. Its `write` saves the files with edits."""
    toy.write(tmp_path / "data", toy.table(200, "regression"), test_rows=40)
    (tmp_path / "code/kit").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)

    def write(*edits):
        for name, text in OWN_CODE.items():
            for old, new in edits:
                text = text.replace(old, new)
            (tmp_path / "code" / name).write_text(text)

    def run(**keys):
        if "step" not in keys:
            keys |= {"model": {"name": "own", "_target_": "own.Learner"}}
        competition = {"name": "own", "code_dir": str(tmp_path / "code"), "cv": {"folds": 2}}
        if (file := tmp_path / "code/own.yaml").exists():
            competition |= yaml.safe_load(file.read_text())
        return toy.run(tmp_path, competition=competition, threads=1, **keys)

    run.write = write
    write()
    return run


def test_a_run_predicts_with_its_copy_of_code_that_was_edited_or_deleted(own, tmp_path):
    batch = own(run="a")
    (copy,) = batch.folder.glob("code/*/own.py")
    assert copy.read_text() == OWN_CODE["own.py"]
    own.write(("2", "3"))
    assert own(step="predict", run="a").submission.equals(batch.submission)
    shutil.rmtree(tmp_path / "code")
    assert own(step="predict", run="a").submission.equals(batch.submission)
    copy.write_text(OWN_CODE["own.py"].replace("2", "3"))
    with pytest.raises(UserError, match=r"own\.py is damaged"):
        own(step="predict", run="a")


def test_each_branch_of_a_stack_has_its_own_modules_and_files(own, tmp_path):
    first = own(run="a")
    own.write(("POWER = 2", "POWER = 1"), ("9", "-4"), ("abs", "np.sin"))
    second = own(run="b")
    assert not np.allclose(values(first), values(second), atol=0.1)
    own(step="stack", stack={"runs": ["a", "b"], "method": "mean"}, run="both")
    shutil.rmtree(tmp_path / "code")
    for name in "ab":
        shutil.rmtree(first.folder.with_name(name))
    new = pl.read_csv(tmp_path / "data/test.csv").reverse()
    mean = (values(first) + values(second)) / 2
    np.testing.assert_allclose(values(own(step="predict", run="both", test=new))[::-1], mean, 1e-5)


@pytest.mark.parametrize(
    ("source", "edit"),
    [
        ("own", ('"city").replace_strict(rates)', '"city").replace_strict(rates) * read()')),
        ("step", ('abs(rows["z"]) * 2', 'abs(rows["z"]) * np.where(rows["z"] > 1.9, read(), 1)')),
        ("own", ("@ model)[:, None]", "@ model)[:, None] * read()")),
    ],
    ids=["block", "rare rows of a step", "learner"],
)
@pytest.mark.slow
def test_a_file_beside_the_code_is_checked_afresh(own, tmp_path, source, edit):
    read = "def read(): return pl.read_csv(__file__.removesuffix('py') + 'csv').item()\n"
    own.write(edit, ("def block", f"{read}def block"))
    (file := tmp_path / "code/own.csv").write_text("factor\n1\n")
    batch = own(run="a")
    file.write_text("renamed\n1\n")
    assert own(step="predict", run="a").submission.equals(batch.submission)
    file.write_text("factor\n2\n")
    with pytest.raises(UserError, match=rf"code of {source} has changed .* run a .*train again"):
        own(step="predict", run="a")


def test_a_notebook_function_that_was_redefined_is_refused(own, monkeypatch):
    own.write(("own.block, files: [{rates: rates.json}]", "__main__.cell"))
    notebook = sys.modules["__main__"]
    monkeypatch.setattr(notebook, "cell", lambda rows: rows.select(y=pl.col("x") ** 2), False)
    batch = own(run="a")
    assert own(step="predict", run="a").submission.equals(batch.submission)
    notebook.cell = lambda rows: rows.select(y=pl.col("x") ** 3)
    with pytest.raises(UserError, match="code of own has changed"):
        own(step="predict", run="a")


def test_a_run_of_shipped_code_keeps_neither_code_nor_rows(tmp_path):
    toy.write(tmp_path / "data")
    folder = toy.run(tmp_path, "cv.folds=2").folder
    (branch,) = json.loads((folder / "fitted/run.json").read_bytes())["run"]["branches"]
    assert not branch["probe"]["tables"]
    assert not (folder / "code").exists()


def test_arguments_keep_their_key_types_and_order(own, tmp_path):
    rules = "{3: .inf, '3': 1, b: 2, 0.5: 0, a: {2: 1, 1: 2}}"
    check = (
        f"assert repr(files) == {repr(yaml.safe_load(rules))!r}; rates = {OWN_CODE['rates.json']}"
    )
    own.write(
        ("[{rates: rates.json}]", rules), ('rates = json.load(open(files[0]["rates"]))', check)
    )
    batch = own(run="a")
    assert own(step="predict", run="a").submission.equals(batch.submission)
    for file in ("config.yaml", "competition.yaml"):
        saved = yaml.safe_load((batch.folder / file).read_text())
        given = saved.get("competition", saved)["blocks"]["own"]["files"]
        assert repr(given) == repr(yaml.safe_load(rules))
    again = foldstack.run(batch.folder, output_dir=tmp_path / "again", threads=1)
    assert again.submission.equals(batch.submission)


def test_a_step_is_fitted_again_only_if_what_it_reads_by_itself_has_changed(own, monkeypatch):
    power = "** int(__import__('os').environ['PO' + 'WER'])"
    own.write(('abs(rows["z"]) * 2', f'rows["z"] {power}'))
    results = []
    for value in "223":
        monkeypatch.setenv("POWER", value)
        results.append(own())
    assert [each.scores["models"]["own"]["cached"] for each in results] == [False, True, False]
    assert own(step="predict").submission.equals(results[-1].submission)


def test_runs_are_compared_by_their_copy_of_a_metric_and_of_its_file(own, tmp_path):
    metric = "{_target_: own.error, file: unit.txt, reads: values, higher_is_better: false}"
    source = "def error(y, p, file): return abs(y - p).mean() * int(open(file).read())\n"
    edits = ("fold_steps:", f"metric: {metric}\nfold_steps:"), ("def block", f"{source}def block")
    (tmp_path / "code/unit.txt").write_text("10")
    own.write(*edits)
    first = own(run="a")
    own.write(*edits, ("POWER = 2", "POWER = 1"))
    second = own(run="b")
    shutil.rmtree(tmp_path / "code")
    difference = own(step="compare", run="a", against="b").table["difference"][0]
    assert difference == pytest.approx(first.score - second.score, rel=1e-4)


@pytest.mark.parametrize("step", ["all", "scorecard"])
def test_a_ruined_column_that_carries_weight_is_refused_at_predict(tmp_path, step):
    toy.write(tmp_path / "data")
    toy.run(tmp_path, step=step)
    scaled = toy.table().tail(100).with_columns(pl.col("x") * 1000 + 50_000)
    with pytest.raises(UserError, match="allow=x"):
        toy.run(tmp_path, step="predict", test=scaled)
    assert toy.run(tmp_path, step="predict", test=scaled, allow="x").submission.height == 100


def test_rows_that_are_dropped_from_a_file_are_counted(tmp_path, capsys):
    train = toy.write(tmp_path / "data") / "train.csv"
    lines = train.read_text().splitlines()
    train.write_text("\n".join([*lines[:50], ",,,,,", lines[0], *lines[50:]]))
    toy.run(tmp_path, step="features")
    assert "1 blank row, 1 extra header row of train.csv" in capsys.readouterr().out
