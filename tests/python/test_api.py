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
    assert list(result.submission["id"]) == list(range(399, 299, -1))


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


IDS = {
    "numbers": lambda rows: np.arange(rows, dtype="int32") * 7,
    "padded": lambda rows: [f"{number:05}" for number in range(rows)],
    "nullable": lambda rows: pd.array(np.arange(rows) + 2**60, dtype="Int64"),
    "categories": lambda rows: pd.Categorical([f"c{number}" for number in range(rows)]),
}


@pytest.mark.parametrize("kind", IDS)
def test_results_assign_back_to_shuffled_frames_and_keep_the_ids_type(tmp_path, kind):
    frame = toy.table(kind="regression").to_pandas().assign(id=IDS[kind](400))
    frame = frame.sample(frac=1, random_state=0)
    train, test = frame[:300].copy(), frame[300:].drop(columns="target")
    train.iloc[:5, -1] = np.nan
    sample = pd.DataFrame({"id": test["id"].sort_values(), "target": 0.5})
    result = toy.run(tmp_path, data_dir=None, train=train, test=test, sample=sample)
    again = toy.run(tmp_path, data_dir=None, step="predict", test=test[::-1]).submission
    assert list(result.submission["id"]) == list(sample["id"])
    for rows, table in ((test, result.submission), (test, again), (train[5:], result.oof)):
        assert rows.assign(theirs=table["id"])["theirs"].equals(rows["id"].rename("theirs"))
    assert result.submission["target"].corr(frame["target"]) > 0.8
    assert result.oof["stack"].corr(frame["target"]) > 0.8


def test_rows_with_no_id_keep_their_index_through_a_scorecard_and_several_targets(tmp_path):
    frame = toy.table().to_pandas().drop(columns="id").sample(frac=1, random_state=0)
    frame["other"] = (frame["z"] + frame["noise"] * frame["x"] > 0).astype(int)
    train, test = frame[:300], frame[300:].drop(columns=["target", "other"])
    card = toy.run(
        tmp_path, data_dir=None, train=train, test=test, step="scorecard", target="target"
    )
    both = toy.run(tmp_path, data_dir=None, train=train, test=test, target=["target", "other"])
    for result in (card, both):
        assert result.submission.index.equals(test.index) and result.oof.index.equals(train.index)
        assert list(result.submission["id"]) == list(range(100))


def test_an_id_in_the_index_can_be_merged_on(tmp_path):
    frame = toy.table().to_pandas().set_index("id")
    test = frame[300:].drop(columns="target")
    submission = toy.run(tmp_path, data_dir=None, train=frame[:300], test=test).submission
    assert len(submission.merge(test.reset_index(), on="id")) == 100
    assert submission.index.equals(test.index)


def test_a_frame_that_joins_nothing_is_refused(tmp_path):
    toy.write(tmp_path / "data")
    stray = pl.DataFrame({"planet": ["Mars", "Venus"], "moons": [2, 0]})
    with pytest.raises(foldstack.UserError, match="The table planets cannot be used"):
        toy.run(tmp_path, tables={"planets": stray})
