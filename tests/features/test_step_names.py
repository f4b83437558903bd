import polars as pl
import pytest

import toy
from foldstack import UserError
from foldstack.config.spec import TargetSpec
from foldstack.features.step_names import check_step_names

COUNT = {"_target_": "foldstack.fold_steps.encoding.Count", "columns": "cit*"}
SCALE = "foldstack.fold_steps.scaling.Scale"


def test_a_step_takes_patterns_excluded_names_and_an_earlier_steps_columns(tmp_path):
    toy.write(tmp_path / "data")
    wanted = ["no*", "x", "counts.city_count"]
    steps = {"counts": COUNT, "scale": {"_target_": SCALE, "columns": wanted}}
    toy.run(tmp_path, "cv.folds=2", competition={"fold_steps": steps}, exclude="x")
    manifests = [file.read_text() for file in tmp_path.glob("out/**/step_scale/*/manifest.json")]
    assert sum('"dropped": ["noise", "city_count"]' in text for text in manifests) == 2


@pytest.mark.parametrize("step", ["WOE", "IVSelection"])
def test_the_scorecards_steps_take_patterns_too(step):
    steps = {"own": TargetSpec(_target_=f"foldstack.fold_steps.woe.{step}", columns=["cit*"])}
    check_step_names("model", steps, [("city", "raw")], [])
    with pytest.raises(UserError, match=r"names cit\*"):
        check_step_names("model", steps, [("town", "raw")], [])


@pytest.mark.parametrize("owner", ["competition", "model"])
def test_a_misspelt_column_is_refused(tmp_path, owner):
    toy.write(tmp_path / "data")
    step = f"{owner}.fold_steps.scale"
    with pytest.raises(UserError, match=r"names nose.*Did you mean noise"):
        toy.run(tmp_path, f"{step}._target_={SCALE}", f"{step}.columns=nose")


def test_a_sentinel_that_only_new_rows_hold_is_missing_there(prepared):
    test = toy.table(9).drop("target").with_columns(x=pl.lit(-999.0))
    block = {"_target_": "foldstack.blocks.cleaning.sentinels", "values": {"x": -999}}
    result = prepared({"train": toy.table(80), "test": test}, blocks={"clean": block}).test
    assert not (result.loaded.values == -999).any()
