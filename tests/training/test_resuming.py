"""Whole runs: nothing is done twice, nothing is lost, and the bytes are always the same."""

import json
import subprocess
import time

import pytest

import toy

ARGUMENTS = ("competition=custom", "preset=quick", "cv.folds=4")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return toy.write(tmp_path_factory.mktemp("data"), toy.table(6000), test_rows=500)


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    return toy.run(out, *ARGUMENTS[1:], data_dir=data, preset="quick", threads=1)


def submissions(folder):
    return [file.read_bytes() for file in folder.glob("submissions/*/*/submission.csv")]


def fits(folder):
    """When each finished fit was written."""
    files = folder.glob("models/*/l*_[fs]*/[!.]*/manifest.json")
    return {file: file.stat().st_mtime_ns for file in files}


def start(folder, data):
    arguments = toy.command(*ARGUMENTS, f"data_dir={data}", "threads=2")
    return subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL)


@pytest.mark.slow
def test_a_killed_run_keeps_its_folds_and_ends_as_an_unbroken_one(data, unbroken, tmp_path):
    for _ in range(2):
        before, process = len(fits(tmp_path)), start(tmp_path, data)
        while len(fits(tmp_path)) < before + 2 and process.poll() is None:
            time.sleep(0.005)
        process.kill()
        assert process.wait() != 0
    finished = fits(tmp_path)
    assert submissions(tmp_path) == []
    assert start(tmp_path, data).wait() == 0
    assert finished.items() < fits(tmp_path).items()
    assert submissions(tmp_path) == [(unbroken.folder / "submission.csv").read_bytes()]


@pytest.mark.slow
def test_two_runs_at_once_on_one_folder_both_succeed(data, unbroken, tmp_path):
    processes = [start(tmp_path, data) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert submissions(tmp_path) == [(unbroken.folder / "submission.csv").read_bytes()] * 2


def test_the_same_command_again_trains_nothing_and_loads_no_booster(data, unbroken):
    out = unbroken.folder.parents[2]
    before = fits(out)
    python, *arguments = toy.command(*ARGUMENTS, f"data_dir={data}")
    again = subprocess.run(
        [python, "-X", "importtime", *arguments],
        cwd=out,
        capture_output=True,
        text=True,
        check=True,
    )
    assert fits(out) == before
    imported = {line.split()[-1] for line in again.stderr.splitlines()}
    assert "polars" in imported
    assert not imported & {"lightgbm", "xgboost", "catboost", "sklearn", "pandas", "scipy"}


def test_changing_one_models_parameter_retrains_that_model_and_the_stack_alone(data, unbroken):
    out = unbroken.folder.parents[2]
    change = "preset.lightgbm.params.num_leaves=3"
    result = toy.run(out, *ARGUMENTS[1:], change, data_dir=data, output_dir=out, preset="quick")
    scores = json.loads((result.folder / "scores.json").read_text())
    assert [name for name, model in scores["models"].items() if not model["cached"]] == ["lightgbm"]
    assert result.score != unbroken.score
