import json
import shutil
from pathlib import Path
from typing import get_args

import polars as pl
import pytest
import yaml

import foldstack
import toy
from foldstack.commands.settings import Step

USUAL = ("competition=custom", "data_dir=data", "model=linear", "threads=1")


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


MISTAKES = {
    "data_dir=nowhere": "nowhere does not exist",
    "data_dir=": "has no value",
    "data_dir=~no_such_user": "home folder",
    "data_dir=empty": "lacks a training file",
    "-m data_dir=nowhere seed=1,2": "nowhere does not exist",
    "competition=home_credt": "Did you mean home_credit",
    "competition=absent.yaml": "no file absent.yaml",
    "competition=broken.yaml": "broken.yaml",
    "competition=list.yaml": "list.yaml holds a list",
    "competition=misspelt.yaml": "Did you mean target",
    "competition=dangling.yaml": "nothing",
    "--config-dir nowhere": "nowhere does not exist",
    "--metric=auc": "no option --metric",
    "modle=linear": "Did you mean model",
    "model=lightgbn": "Did you mean lightgbm",
    "model=linear,lightgbm": "add -m",
    "experiment=absent": "no experiment absent",
    "seed=1,2": "add -m",
    "seed=[": "seed",
    "cv.fold=3": "Did you mean folds",
    "threads=none": "threads",
    "step=predct": "step",
    "exclude=nose": "Did you mean noise",
    "target=\x1b[2J": r"\x1b[2J",
    "run=../up": "cannot name a folder",
    "output_dir=list.yaml": "output_dir",
    "~absent": "absent",
    "auc": "key=value",
}


@pytest.mark.slow
def test_each_mistake_ends_in_one_message_and_status_2_and_spares_earlier_runs(cli, tmp_path):
    toy.write(tmp_path / "data")
    (tmp_path / "empty").mkdir()
    files = {"broken": "a: [", "list": "- a", "misspelt": "targt: y", "dangling": "id: ${nothing}"}
    for name, text in files.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    assert cli(*USUAL)[0] == 0
    before, wrong = contents("submissions"), {}
    for typed, message in MISTAKES.items():
        status, _, errors = cli(*USUAL, *typed.split())
        if (status, errors.count("\n"), errors[:7]) != (2, 1, "Error: ") or message not in errors:
            wrong[typed] = status, errors
    assert not wrong
    assert contents("submissions") == before
    assert not {"outputs", "multirun"} & {path.name for path in tmp_path.iterdir()}


def test_a_real_process_with_no_competition_lists_them(tmp_path):
    done = toy.cli(tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "home_credit" in done.stderr
    assert not list(tmp_path.iterdir())


def test_help_and_the_composed_config_are_printed(cli):
    text = cli("--help")[1]
    assert "  foldstack competition=custom" in text
    assert all(word in text for word in (*get_args(Step), "uci_credit, used_car", "bayes"))
    assert cli("--version")[:2] == (0, f"foldstack {foldstack.__version__}\n")
    assert yaml.safe_load(cli(*USUAL, "--cfg", "job")[1])["data_dir"] == "data"


def test_help_imports_no_numeric_library(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = toy.cli(tmp_path, "--help")
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "  python run.py competition=custom" in done.stdout
    assert "hydra" in imported
    assert not imported & {"numpy", "polars", "pydantic"}


def test_info_takes_a_topic_after_a_space_but_never_an_override(cli):
    status, output, _ = cli("--info", "searchpath", "model=linear")
    assert (status, "Config search path" in output, "Defaults List" in output) == (0, True, False)
    status, output, _ = cli("--info", "model=linear")
    assert (status, "model/linear" in output) == (0, True)


@pytest.mark.parametrize("name", ["数据 (第 1 轮)", "a,b=c [1] it's ${x}", "007"])
@pytest.mark.slow
def test_paths_and_names_are_taken_as_typed(cli, tmp_path, name):
    data = toy.write(tmp_path / name, toy.table().rename({"noise": "噪声 (x)"}))
    before = contents(data)
    typed = [f"data_dir={name}", f"output_dir=out/{name}", f"run={name}", "exclude=噪声 (x),city"]
    assert cli(*USUAL, *typed)[::2] == (0, "")
    run = tmp_path / "out" / name / "submissions/custom" / name
    assert cli(f"config={run}", "run=again")[::2] == (0, "")
    again = tmp_path / "submissions/custom/again"
    assert (again / "submission.csv").read_bytes() == (run / "submission.csv").read_bytes()
    assert contents(data) == before


def test_outputs_beside_the_data_are_not_taken_for_data(cli, tmp_path):
    toy.write(tmp_path)
    for _ in range(2):
        status, output, _ = cli(*USUAL, "data_dir=.")
        assert status == 0
        assert "sample" not in output


@pytest.mark.parametrize(
    "typed",
    [
        "competition=我的/competition/home_credit.yaml",
        "--config-dir 我的 competition=home_credit",
        "competition=home_credit --config-dir=我的",
    ],
)
def test_the_users_yaml_wins_over_a_built_in_one_of_its_name(cli, tmp_path, typed):
    toy.write(tmp_path / "data")
    (folder := tmp_path / "我的/competition").mkdir(parents=True)
    (folder / "home_credit.yaml").write_text("metric: logloss\nblocks: {b: {_target_: beside.f}}")
    (folder / "beside.py").write_text("def f(rows): return rows.select(y=rows['x'].abs())")
    status, output, _ = cli(*typed.split(), *USUAL[1:])
    assert status == 0
    assert "metric logloss" in output
    assert "b: 1 features" in output


def test_a_users_yaml_can_build_on_a_built_in_one(cli, tmp_path):
    (tmp_path / "mine.yaml").write_text("defaults: [home_credit, _self_]\nmetric: gini")
    competition = yaml.safe_load(cli("competition=mine.yaml", "--cfg", "job")[1])["competition"]
    assert [competition[key] for key in ("name", "metric", "target")] == ["mine", "gini", "TARGET"]


def test_an_experiment_or_a_full_config_of_the_users_is_laid_over_the_defaults(cli, tmp_path):
    (tmp_path / "my/experiment").mkdir(parents=True)
    (tmp_path / "my/experiment/lucky.yaml").write_text("seed: 7")
    (tmp_path / "whole.yaml").write_text("competition: custom\nmodel: linear\nseed: 7")
    for typed in ("-cd my competition=custom model=linear experiment=lucky", "whole.yaml"):
        config = yaml.safe_load(cli(*typed.split(), "--cfg", "job")[1])
        assert (config["seed"], config["model"]["name"]) == (7, "linear")


def test_null_removes_a_block_that_the_yaml_has(cli, tmp_path):
    toy.write(tmp_path / "data")
    (tmp_path / "mine.yaml").write_text("blocks: {broken: {_target_: absent.f}}")
    typed = ["competition=mine.yaml", "data_dir=data", "step=features"]
    assert "Cannot load absent.f" in cli(*typed)[2]
    assert cli(*typed, "competition.blocks.broken=null")[0] == 0


def test_a_multirun_builds_each_block_once_and_saves_each_run(cli, tmp_path):
    toy.write(tmp_path / "data", toy.table().with_columns(day=pl.col("id").cast(pl.Date)))
    swept = ["model=lightgbm", "model.params.num_leaves=2,7", "run=leaves", "cv.folds=2"]
    status, output, _ = cli("-m", *USUAL, *swept)
    blocks = [line for line in output.splitlines() if line.startswith("Block")]
    assert status == 0
    assert ["cached" in line for line in blocks] == [False, True]
    configs = [Path(f"submissions/custom/leaves-{n}/config.yaml").read_text() for n in (0, 1)]
    leaves = [yaml.safe_load(c)["models"]["lightgbm"]["params"]["num_leaves"] for c in configs]
    assert leaves == [2, 7]
    assert {path.name for path in tmp_path.iterdir()} == {
        "data",
        "features",
        "models",
        "submissions",
    }


@pytest.mark.slow
def test_a_saved_config_repeats_its_run_however_it_is_passed(cli, tmp_path):
    toy.write(tmp_path / "data")
    cli(*USUAL, "run=first", "cv.folds=3", "cv.seed=4", "exclude=noise", "metric=logloss")
    run = "submissions/custom/first"
    for cache in ("features", "models"):
        shutil.rmtree(cache)
    shutil.copy(f"{run}/config.yaml", "copy.yaml")
    ways = [
        f"config={run}/config.yaml",
        f"{run}/config.yaml",
        f"competition={run}/config.yaml",
        f"competition={run}",
        f"experiment={run}/config.yaml",
        f"--config-dir {run}",
        f"--config-dir {run} competition=custom",
        f"--config-dir {run}/config.yaml",
        f"--config-path {run} --config-name config",
        "--config-name copy",
        "--config copy.yaml",
        f"competition={run}/competition.yaml model=linear",
    ]
    for number, way in enumerate(ways):
        assert cli(*way.split(), f"run={number}")[::2] == (0, ""), way
        submission = Path(f"submissions/custom/{number}/submission.csv").read_bytes()
        assert submission == Path(run, "submission.csv").read_bytes(), way

    assert cli("copy.yaml", "model=logistic", "cv=kfold", "run=changed")[0] == 0
    scores = json.loads(Path("submissions/custom/changed/scores.json").read_text())
    assert list(scores["models"]) == ["logistic"]
    assert len(scores["stack"]["folds"]) == 3
    assert "is a run of custom" in cli("copy.yaml", "competition=home_credit")[2]


def test_step_features_trains_nothing(cli, tmp_path):
    toy.write(tmp_path / "data")
    assert "300 rows by 4 features" in cli(*USUAL, "step=features")[1]
    assert not (tmp_path / "submissions").exists()


def test_a_grid_goes_on_past_a_failure_and_ends_with_one_ranked_table(cli, tmp_path):
    toy.write(tmp_path / "data")
    swept = ["model=linear", "model.params.C=-1,1", "include=[noise],[x]", "cv.folds=2"]
    status, output, _ = cli("-m", *USUAL, *swept)
    table = output.partition("overrides")[2]
    assert status == 0
    assert table.index("C=1 include=['x']") < table.index("C=1 include=['noise']")
    assert table.index("C=1 include=['noise']") < table.index("must be above 0")
    status, _, errors = cli("-m", *USUAL, "model=linear", "model.params.C=-1,-2")
    assert (status, errors.count("Error")) == (2, 1)
