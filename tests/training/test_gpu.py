"""device=cuda on a real GPU, against the same run on the CPU. Without one, these are skipped."""

import shutil

import numpy as np
import polars as pl
import pytest

import toy

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no GPU"),
]
ROWS = 6000
TASKS = {
    "binary": ("binary", {}),
    "weighted": ("binary", {"weight": "mass"}),
    "classes": ("multiclass", {}),
    "rmse": ("regression", {"metric": "rmse"}),
    "mae": ("regression", {"metric": "mae"}),
    "ranking": ("binary", {"metric": "ndcg", "cv": {"group": "list"}}),
}


def write(folder, task="binary"):
    kind, keys = TASKS[task]
    frame = toy.table(ROWS, kind).with_columns(
        z=pl.when(pl.col("id") % 9 > 0).then("z"),
        mass=1 + pl.col("id") % 3,
        list=pl.col("id") // 10,
    )
    toy.write(
        folder / "data",
        frame.drop([name for name in ("mass", "list") if name not in str(keys)]),
        1000,
    )
    return keys


def list_devices(result):
    return {name: model["device"] for name, model in result.scores["models"].items()}


@pytest.fixture(params=["xgboost", "catboost", "mlp", "lightgbm"])
def model(request):
    from foldstack.learners.lightgbm import LightGBM

    if request.param == "lightgbm" and not LightGBM().finds_gpu():
        pytest.skip("this LightGBM was built without CUDA")
    return request.param


@pytest.mark.parametrize("task", TASKS)
def test_a_model_scores_as_on_the_cpu(tmp_path, model, task):
    if (model, task) == ("mlp", "ranking"):
        pytest.skip("the MLP has no loss for lists")
    keys = write(tmp_path, task) | {"model": model, "threads": 3}
    there, here = (toy.run(tmp_path, "cv.folds=3", device=d, **keys) for d in ("cuda", "cpu"))
    assert list_devices(there) == {model: "cuda"}
    assert there.scores["stack"]["oof"] == pytest.approx(here.scores["stack"]["oof"], rel=0.02)


def test_a_run_predicts_the_same_where_there_is_no_gpu(tmp_path, monkeypatch):
    write(tmp_path)
    trained = toy.run(tmp_path, "cv.folds=3", preset="standard", device="cuda", run="a")
    devices = list_devices(trained)
    assert {devices[name] for name in ("xgboost", "catboost", "mlp")} == {"cuda"}
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = toy.cli(
        tmp_path, "competition=custom", "output_dir=out", "step=predict", "run=a",
        "test=data/test.csv",
    )  # fmt: skip
    assert (done.returncode, done.stderr) == (0, "")
    first, second = map(pl.read_csv, trained.folder.parent.glob("*/submission.csv"))
    assert np.allclose(first["target"], second["target"], atol=1e-6)


def test_a_budget_gives_no_fold_a_token_model(tmp_path, model):
    write(tmp_path)
    result = toy.run(tmp_path, model=model, device="cuda", time_budget=20, threads=4)
    assert min(result.scores["models"][model]["folds"]) > 0.85


def test_a_sweep_draws_only_what_the_gpu_takes(tmp_path, model):
    write(tmp_path)
    done = toy.cli(
        tmp_path, "-m", "competition=custom", "data_dir=data", "output_dir=out", f"model={model}",
        "sweep=random", "sweep.trials=3", "cv.folds=3", "device=cuda",
    )  # fmt: skip
    assert (done.returncode, done.stderr) == (0, "")
    assert "failed" not in done.stdout
