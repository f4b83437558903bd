import hydra
import numpy as np
import pandas as pd
import polars as pl
import pytest

import foldstack
import toy


def test_pandas_polars_and_files_give_the_same_submission_in_one_process(tmp_path):
    data = toy.write(tmp_path / "data")
    from_files = toy.run(tmp_path)
    for read, kind in ((pl.read_csv, pl.DataFrame), (pd.read_csv, pd.DataFrame)):
        frames = {name: read(data / f"{name}.csv") for name in ("train", "test")}
        result = toy.run(tmp_path, data_dir=None, **frames)
        assert isinstance(result.oof, kind)
        assert result.score == from_files.score
        assert list(result.submission["target"]) == list(from_files.submission["target"])


def test_a_pandas_frame_may_have_an_index_categories_and_mixed_columns(tmp_path):
    frame = toy.table().to_pandas().set_index("id").astype({"city": "category"})
    frame["mixed"] = np.array([1, "a", None, 2.5] * 100, dtype=object)
    frame[7] = frame["x"] > 0
    frame["band"] = pd.cut(frame["x"], 3)
    frame["month"] = pd.PeriodIndex(["2020-01", "2020-02", None, "2020-03"] * 100, freq="M")
    train, test = frame.iloc[:300], frame.iloc[:299:-1].drop(columns="target")
    result = toy.run(tmp_path, data_dir=None, train=train, test=test)
    assert list(result.submission["id"]) == [str(number) for number in range(399, 299, -1)]


def test_an_edited_frame_is_not_served_from_the_cache(tmp_path):
    frame = toy.table()
    tables = (frame, frame.with_columns(pl.col("x").reverse()))
    first, second = (toy.run(tmp_path, data_dir=None, train=t, target="target") for t in tables)
    assert first.score > second.score + 0.1


def test_a_mistake_raises_and_the_next_call_works(tmp_path):
    toy.write(tmp_path / "data")
    for keys in ({"modle": "linear"}, {"model": "absent"}, {"train": [1, 2]}):
        with pytest.raises(foldstack.UserError):
            toy.run(tmp_path, **keys)
    assert toy.run(tmp_path, run="${x}").folder.name == "${x}"


def test_sparse_columns_give_what_dense_ones_do(tmp_path):
    dense = pd.get_dummies(toy.table().to_pandas(), columns=["city"])
    dense["z"] = dense["z"].where(dense["z"] > 0)
    kinds = {"z": "Sparse[float]", "city_Porto": "Sparse[bool]", "target": "Sparse[int]"}
    first, second = (
        toy.run(tmp_path, data_dir=None, train=frame, target="target")
        for frame in (dense, dense.astype(kinds))
    )
    assert first.oof.equals(second.oof)


def test_a_programs_own_hydra_is_left_as_it_was(tmp_path):
    toy.write(tmp_path / "data")
    (tmp_path / "theirs.yaml").write_text("colour: red")
    with hydra.initialize_config_dir(str(tmp_path), job_name="their_job", version_base="1.2"):
        assert toy.run(tmp_path).score > 0.8
        config = hydra.compose("theirs", return_hydra_config=True)
        assert (config.colour, config.hydra.job.name) == ("red", "their_job")
        assert str(hydra.version.getbase()) == "1.2"
