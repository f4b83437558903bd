"""Hydra's own grid, through the command line in this process."""

import sys

import toy
from foldstack.cli import main as cli


def test_a_named_grid_outlives_a_crash_carries_on_and_predicts(tmp_path, monkeypatch, capsys):
    def grid(*words):
        monkeypatch.setattr(sys, "argv", ["run.py", "-m", "competition=custom", *words])
        cli.main()
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    toy.write(tmp_path / "data")
    words = ("data_dir=data", "model=linear", "cv.folds=2", "run=g")
    with monkeypatch.context() as patch:
        execute = cli._execute
        patch.setattr(cli, "_execute", lambda c, at: execute(c, at) if c["seed"] == 0 else 1 / 0)
        assert "ZeroDivisionError" in grid(*words, "seed=1,0").split("overrides")[-1]
    assert "failed" not in grid(*words, "seed=1,0")
    assert {path.name for path in tmp_path.glob("submissions/custom/*")} == {"g-0", "g-1", "g-1-2"}
    assert grid("step=predict", "run=g-0,g-1").count("Predicted") == 2
