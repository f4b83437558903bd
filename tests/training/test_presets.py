import numpy as np
import polars as pl
import pytest
import yaml

import toy
from foldstack.composing import CONF


def test_the_best_preset_runs_every_model_of_standard_on_some_task(tmp_path):
    trained = set()
    for kind, metric in [("multiclass", "logloss"), ("regression", "mae")]:
        frame = toy.table(260, kind)
        if kind == "regression":
            frame = frame.with_columns((pl.col("target") - 18).exp())
        toy.write(tmp_path / kind / "data", frame, test_rows=20)
        overrides = ("cv.folds=2", "preset.lightgbm_deep.when.rows=[0,null]")
        result = toy.run(tmp_path / kind, *overrides, preset="best", metric=metric)
        scores = result.scores
        trained |= scores["models"].keys()
        assert "second_level" in scores["stack"]["candidates"]
        assert all(len(model["rounds"]) == 4 for model in scores["models"].values())
        assert result.score < np.median([model["oof"] for model in scores["models"].values()])
        again = toy.run(tmp_path / kind, step="predict", test="test.csv")
        assert again.submission.equals(result.submission)
    assert trained == yaml.safe_load((CONF / "preset" / "standard.yaml").read_text()).keys()


@pytest.mark.parametrize(
    "file", sorted((CONF / "model").glob("*.yaml")), ids=lambda file: file.stem
)
def test_every_shipped_model_runs_alone(file, tmp_path):
    toy.write(tmp_path / "data")
    result = toy.run(tmp_path, "cv.folds=2", model=file.stem)
    assert list(result.scores["models"]) == [file.stem]
    assert result.score > 0.8
