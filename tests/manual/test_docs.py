"""The commands and examples of the README and docs/, run as they are written there."""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from sklearn.metrics import roc_auc_score

import foldstack
import toy
from foldstack.commands import dispatch
from foldstack.commands.settings import read_settings
from manual import inputs, pages

# A command with one of these has its settings checked. Every other command is run.
CANNOT_RUN = {
    "cluster=": "needs a Dask scheduler; tests/cluster starts its own",
    "device=cuda": "needs a GPU",
    "text_model=": "needs the extra; tests/features/test_embeddings.py runs it",
    "step=download": "needs Kaggle",
    "step=submit": "needs Kaggle",
}
# What DIR stands for, by the command's competition or experiment.
FOLDERS = {
    **{name: f"data/{name}" for name in (*inputs.STAND_IN_SCALES, "trivago")},
    "uci_study": "data/uci_credit",
    "fraud_study": "data/credit_fraud",
    "meal_delivery.yaml": "meals",
    "fleet.yaml": "fleet",
}
WITH_LOGS = ("car_rental", "trivago", "fleet.yaml")
FEW_ROUNDS = "params.n_estimators=5"
FEATURES = "docs/features.md"


def save(example):
    with Path(example.file).open("a" if example.adds else "w", encoding="utf-8") as file:
        file.write(example.text)


def keys_of(words):
    return dict(word.split("=", 1) for word in words if "=" in word)


def filled_in(words):
    keys = keys_of(words)
    folder = FOLDERS.get(keys.get("competition") or keys.get("experiment"), "applicants")
    places = {"DIR": folder, "FILE": "new_rows.csv", "NEW_DIR": "data/car_rental"}
    places |= {"SALES": "sales"}
    return [f"{k}={places.get(v, v)}" if v else k for k, _, v in (w.partition("=") for w in words)]


def cheaper(words):
    """Overrides that leave what a command shows, but with fewer rows, folds, models and trials."""
    keys, more = keys_of(words), ["threads=1"]
    if named := {key.split(".")[1] for key in keys if key.startswith("preset.")}:
        preset = yaml.safe_load((toy.ROOT / "conf/preset/standard.yaml").read_text("utf-8"))
        more += [f"preset.{name}=null" for name in preset.keys() - named]
        more += [f"preset.{name}.{FEW_ROUNDS}" for name in named if f"preset.{name}" not in keys]
    elif keys.get("model", "").startswith(("lightgbm", "catboost", "xgboost", "random_forest")):
        more += [f"model.{FEW_ROUNDS}"]
    elif keys.get("preset") != "quick" and not {"model", "experiment", "config"} & keys.keys():
        more += ["model=linear"]
    if "sweep" in keys or keys.get("experiment") == "search.yaml":
        more += ["sweep.trials=2"]
    if keys.get("competition") in WITH_LOGS:
        more += ["competition.logs.studies=false", "competition.logs.embedding.passes=1"]
    if "demo.scale" in keys:
        more += [f"demo.scale={inputs.STAND_IN_SCALES[keys['competition']]}"]
    if "demo.dir" in keys:
        more += [f"demo.dir={tempfile.mkdtemp(dir='.')}"]
    return [*more, "cv.folds=2"]


class Checked(BaseException):
    """Ends a command before its step begins."""


def check_and_stop(config):
    read_settings(config)
    raise Checked


@pytest.fixture
def follow(cli, monkeypatch):
    """Does what a page says, from top to bottom, in the working folder."""

    def run(words):
        if any(word.startswith(tuple(CANNOT_RUN)) for word in words):
            with monkeypatch.context() as patch, pytest.raises(Checked):
                patch.setattr(dispatch, "read_settings", check_and_stop)
                cli(*words)
            return
        status, output, errors = cli(*filled_in(words), *cheaper(words))
        assert (status, errors) == (0, ""), words
        # A grid or a preset goes on past a failure.
        assert "failed" not in output, words
        assert "is left out" not in output, words

    def follow(page, **variables):
        for shown in pages.shown(page):
            if not isinstance(shown, pages.Example):
                run(shown)
            elif shown.file:
                save(shown)
            elif shown.language == "python":
                exec(shown.text, variables)

    return follow


@pytest.fixture(scope="module")
def reader_folder(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("reader")):
        inputs.write_stand_ins()
        inputs.write_fleet()
        inputs.write_trivago()
        inputs.write_applicants()
        inputs.write_loans_zip()
        inputs.write_loan_book()
        inputs.write_shop()
        inputs.write_meals()
        inputs.write_chinese()
    return folder


@pytest.fixture
def among_files(cli, reader_folder, monkeypatch):
    """Pages share their inputs and the cache, but no run."""
    monkeypatch.chdir(reader_folder)
    shutil.rmtree("submissions", ignore_errors=True)


OWN_TESTS = (
    "docs/new_competition.md",
    "docs/quick_start_zh.md",
    "docs/runs.md",
    "docs/python.md",
    "docs/playground.md",
)


@pytest.mark.slow
@pytest.mark.usefixtures("among_files")
@pytest.mark.parametrize(
    "page", [p for p in pages.PAGES if p not in OWN_TESTS and pages.commands(p)]
)
def test_every_command_of_a_page_works(follow, page):
    # The copy of a run's competition.yaml that docs/inference.md has its reader make.
    Path("THE_COPY.yaml").write_text("data_dir: applicants\ntarget: bad\n")
    toy.write(Path("sales"), toy.panel(), test_rows=18)
    loans = inputs.loans().rename({"bad": "default"}).to_pandas()  # For the README's estimator.
    follow(page, train=loans[:100], test=loans[100:].drop(columns="default"))


@pytest.mark.slow
@pytest.mark.usefixtures("among_files")
def test_the_chinese_quick_start_submits_for_both_rounds_and_reads_gbk(follow):
    follow("docs/quick_start_zh.md")

    def submitted(competition):
        files = Path("submissions", competition).glob("*/submission.csv")
        return {file.parent.name: pl.read_csv(file) for file in files}

    def ids(file):
        return pl.read_csv(Path("data/used_car", file), separator=" ")["SaleID"].to_list()

    cars = submitted("used_car")
    assert cars["v1"].columns == ["SaleID", "price"]
    assert cars["v1"]["SaleID"].to_list() == ids("used_car_testB_20200421.csv")
    assert ids("used_car_testA_20200313.csv") in [one["SaleID"].to_list() for one in cars.values()]
    assert submitted("loan_default")["v1"].columns == ["id", "isDefault"]
    own = submitted("my_contest")
    assert own["final"].columns == ["编号", "是否违约"]
    assert sorted(one.height for one in own.values()) == [40, 60, 60, 60]
    assert "负债收入比" in Path("submissions/my_contest/final/report.html").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.usefixtures("among_files")
def test_the_page_on_runs_repeats_stacks_and_predicts_from_earlier_ones(follow, cli):
    Path("loans.yaml").write_text("data_dir: loans.zip\n")
    for name in ("first", "final"):
        assert cli("competition=loans.yaml", f"run={name}", *cheaper([]))[0] == 0
    final = Path("submissions/loans/final")
    pl.read_parquet(final / "oof.parquet").select("id", "fold", "stack").write_csv("net_oof.csv")
    pl.read_csv(final / "submission.csv").rename({"loan_id": "id"}).write_csv("net_test.csv")
    follow("docs/runs.md")
    stacked = [pl.read_parquet_schema(file) for file in final.parent.glob("*/oof.parquet")]
    assert any({"final/linear", "net"} <= set(columns) for columns in stacked)


@pytest.mark.slow
@pytest.mark.usefixtures("among_files")
def test_the_page_on_python_fits_loads_exports_and_runs(follow, cli):
    Path("loans.yaml").write_text("data_dir: loans.zip\nfind_tables: false\n")
    assert cli("competition=loans.yaml", "run=first", *cheaper([]))[0] == 0
    train, test = inputs.loans().head(150), inputs.loans().tail(50).drop("bad")
    frames = {"X": train.drop("bad"), "y": train["bad"], "train": train, "test": test}
    follow("docs/python.md", **frames, new_rows=test.head(3))
    assert len(foldstack.load("exports/loans/first").predict(test)) == 50


@pytest.mark.slow
def test_the_playground_page_goes_from_a_zip_to_two_final_picks(follow):
    inputs.write_playground()
    follow("docs/playground.md")
    table = foldstack.run("playground.yaml", step="leaderboard").table
    assert set(table["run"]) == {"first", "original", "full", "pseudo", "blend", "rounded"}
    assert table["folds"].n_unique() == 1
    public = table.drop_nulls("public").select("run", "public")
    assert dict(public.rows()) == {"first": 1.36, "blend": 1.34}
    assert table["pick"].drop_nulls().sort().to_list() == [1, 2]
    for name in {*table.drop_nulls("pick")["run"], "rounded"}:
        submission = pl.read_csv(f"submissions/playground/{name}/submission.csv")
        assert (submission["Age"] - inputs.crabs()["Age"][submission["id"]]).abs().mean() < 1
        assert (submission["Age"] % 1 == 0).all() == (name == "rounded")


def test_the_walkthrough_goes_from_a_zip_to_a_submission_with_the_users_feature(follow):
    inputs.write_loans_zip()
    follow("docs/new_competition.md")
    submission = pl.read_csv("submissions/loans/final/submission.csv")
    assert submission["loan_id"].equals(pl.read_csv("packed/sample_submission.csv")["loan_id"])
    assert roc_auc_score(inputs.loans()["bad"][submission["loan_id"]], submission["bad"]) > 0.75
    assert "debt_to_income" in Path("submissions/loans/final/report.html").read_text("utf-8")


@pytest.fixture
def feature_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in pages.examples(FEATURES):
        save(example)


@pytest.mark.usefixtures("feature_examples")
def test_meal_delivery_runs_from_its_yaml_with_look_ups_and_time_folds(real_data, tmp_path):
    data = real_data / "meal_delivery"
    keys = {"competition": "meal_delivery.yaml", "data_dir": data, "threads": 1}
    features = toy.run(tmp_path, step="features", **keys).table["feature"]
    assert {"cuisine", "op_area"} <= set(features)
    weeks = pl.read_csv(data / "relational_main.csv")["week"]
    result = toy.run(tmp_path, **keys)
    oof = result.oof.with_columns(weeks).drop_nulls("fold")
    spans = oof.group_by("fold").agg(first=pl.min("week"), last=pl.max("week")).sort("fold")
    assert (spans["first"][1:] > spans["last"][:-1]).all()
    truth, predicted = (oof[name].log1p().to_numpy() for name in ("target", "stack"))
    assert result.score == pytest.approx(np.sqrt(np.mean((truth - predicted) ** 2)), rel=1e-4)
    assert result.score < 0.7 * truth.std()


@pytest.mark.usefixtures("feature_examples")
def test_the_cutoff_block_and_fold_step_run_and_an_edit_changes_nothing(tmp_path):
    rows = inputs.write_shop()
    keys = {"competition": "shop.yaml", "data_dir": None, "threads": 1}
    batch = toy.run(tmp_path, **keys)
    report = (batch.folder / "report.html").read_text("utf-8")
    assert "income_percentile" in report
    assert "big_orders" in report
    alone = toy.run(tmp_path, step="predict", test=rows.tail(1), **keys).submission
    assert alone["target"][0] == pytest.approx(batch.submission["target"][-1], abs=1e-6)
    step = Path("shop_steps.py")
    step.write_text(step.read_text().replace("np.searchsorted", "-np.searchsorted"))
    assert toy.run(tmp_path, step="predict", **keys).submission.equals(batch.submission)
