import shutil
from datetime import date

import numpy as np
import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

import foldstack
import toy
from foldstack import UserError
from foldstack.core.labels import Labels, Task
from foldstack.core.matrix import Column, Matrix, View
from foldstack.learners.contract import Context
from foldstack.ranking import car_vectors
from foldstack.ranking.cutting import CutAfterLastClick
from foldstack.ranking.similar_lists import scale_attributes
from foldstack.ranking.snapshots import Snapshots
from foldstack.reports.diagnostics import diagnose

RANKING = Task("regression", grades=(-0.4, 0, 1))


def write(folder, **tables):
    folder.mkdir()
    for name, frame in tables.items():
        frame.write_csv(folder / f"{name}.csv")
    return folder


@pytest.fixture(scope="module")
def home(market, tmp_path_factory):
    folder, tables = tmp_path_factory.mktemp("rental"), dict(market)
    write(folder / "data", searches=tables.pop("train"), **tables)
    return folder


def run(home, *overrides, **keys):
    quick = [
        "snapshots.first=600",
        "snapshots.growth=1.0",
        "embedding.passes=2",
        "booked_only=false",
    ]
    overrides = (*(f"competition.logs.{key}" for key in quick), "cv.folds=2", *overrides)
    return toy.run(home, *overrides, competition="car_rental", threads=1, **keys)


@pytest.fixture(scope="module")
def trained(home):
    return run(home, run="first")


def test_a_run_ranks_each_test_search_and_repeats_from_its_config(market, home, trained):
    ranks = trained.submission.group_by("search_id").agg(pl.col("rank").sort())
    assert set(ranks["search_id"]) == set(market["test"]["search_id"])
    assert (ranks["rank"] == list(range(1, 13))).all()
    again = foldstack.run(trained.folder, output_dir=home / "out", threads=1)
    assert_frame_equal(again.submission, trained.submission)


def test_the_report_shows_lists_and_embeddings_and_no_residuals(home, trained, open_page):
    page = open_page(trained.folder / "report.html")
    assert {
        "Rank of the best item",
        "Discounted utility by action",
        "The booked car's rank by clicks before booking",
        "Map of the embeddings: the busiest markets",
    } <= set(page.charts)
    assert "Residuals" not in page.charts
    for words in ("UserTypeListingTypeSim", "Examples of similar cars", "rejection (-0.4)"):
        assert words in page.text
    without = trained.scores["embeddings"]["without"]["without"]
    assert without == pytest.approx(
        run(home, exclude="embeddings", step="train").scores["models"]["linear"]["oof"]
    )


def test_new_logs_continue_the_training_logs(market, home, trained, open_logs, tmp_path):
    since = market["test"]["time"][0]
    old, new = (
        market["events"].filter(c) for c in (pl.col("time") < since, pl.col("time") >= since)
    )
    shutil.copytree(home / "data", tmp_path / "data")
    old.write_csv(tmp_path / "data/events.csv")
    folder = write(tmp_path / "new", test=market["test"], events=new)
    for test in (folder, folder / "test.csv"):
        actual = run(home, step="predict", run="first", data_dir=tmp_path / "data", test=test)
        assert_frame_equal(actual.submission, trained.submission)


def test_after_an_edit_to_a_block_a_run_still_stacks_and_predicts(home, tmp_path):
    source = "import polars as pl\ndef make(lists): return pl.DataFrame({'own': lists.price * 1})"
    (tmp_path / "edited_log_block.py").write_text(source)
    overrides = (
        "competition.logs.blocks.own._target_=edited_log_block.make",
        f"competition.code_dir={tmp_path}",
        "exclude=history,embeddings,crosses,demand,renter,query",
    )
    before = run(home, *overrides, run="own")
    (tmp_path / "edited_log_block.py").write_text(source.replace("* 1", "* 2"))
    assert_frame_equal(run(home, *overrides, "stack.runs=own").submission, before.submission)
    again = run(home, *overrides, step="predict", run="own")
    assert_frame_equal(again.submission, before.submission)


def test_a_sweep_that_is_reopened_gives_the_same_ranks(home):
    first, again = (
        run(home, "sweep=random", "sweep.trials=1", "sweep.space.C=[1]", run="swept") for _ in "ab"
    )
    assert again.folder == first.folder
    assert_frame_equal(again.submission, first.submission)


def test_the_documented_yaml_maps_a_sites_own_names(market, tmp_path):
    page = (toy.ROOT / "docs/ranking.md").read_text(encoding="utf-8")
    (file := tmp_path / "fleet.yaml").write_text(page.split("```yaml\n")[1].split("```")[0])
    events = market["events"].rename({"car_id": "vehicle", "time": "ts"})
    write(
        tmp_path / "data",
        queries=market["train"].rename({"search_id": "query", "shown": "results"}),
        actions=events.with_columns(pl.col("action").replace({"booking": "reserved"})),
        cars=market["cars"].rename({"photos": "fuel"}),
    )
    actual = toy.run(tmp_path, competition=file, step="features", exclude="embeddings", threads=1)
    assert {"car_fuel", "renter_bookings"} <= set(actual.table["feature"])


def test_include_names_the_blocks_of_the_logs(home):
    table = run(home, step="features", include=["position", "EmbClickSim"]).table
    assert dict(table.rows()) == {
        "EmbClickSim": "embeddings",
        "position": "position",
        "position_share": "position",
    }


def test_similar_cars_are_the_nearest_free_ones_of_the_same_market(market, home, open_logs):
    searches = market["train"].vstack(market["test"])
    booked = market["events"].filter(action="booking").join(searches, on="search_id")
    first, last = date(2025, 4, 1), date(2025, 4, 20)
    overlaps = pl.col("start") <= last, pl.col("end") >= first
    booked, away = (set(t.filter(*overlaps)["car_id"]) for t in (booked, market["availability"]))
    assert booked - away
    assert away - booked
    asked = {"count": 5, "start": str(first), "end": str(last)}
    lists = run(home, step="similar", similar=asked).table

    logs = open_logs(market).all_logs
    snapshots, ids, markets = Snapshots(logs), logs.cars["car_id"], logs.cars["market"].to_numpy()
    events = snapshots.select_events(logs.events["time"].max())
    vectors = snapshots.fit_car_vectors(events).astype(float)
    has_own = car_vectors.train(events, logs.car_codes("market"), logs.options.embedding).any(
        axis=1
    )
    assert 0 < has_own.sum() < vectors.any(axis=1).sum()
    attributes = scale_attributes(logs)
    offered = vectors.any(axis=1) & ~ids.is_in(list(booked | away)).to_numpy()
    assert lists["car_id"].n_unique() == vectors.any(axis=1).sum() > 100
    for (car,), rows in lists.group_by("car_id"):
        row = ids.index_of(car)
        cosine = np.where(offered & (markets == markets[row]), vectors @ vectors[row], -9)
        cosine[row] = -9
        gaps = np.abs(attributes - attributes[row])
        distance = np.nan_to_num(gaps / (1 + gaps), nan=1).mean(axis=1)
        best = np.lexsort((distance, -np.where(cosine > 1 - 4e-7, 1, cosine)))[:5]
        assert rows["similar_car_id"].to_list() == list(ids[best])
        assert rows["similar_has_own_vector"].to_list() == list(has_own[best])
        assert (rows["car_has_own_vector"] == bool(has_own[row])).all()
    alone = run(home, step="similar", similar=asked | {"car": car}).table
    assert_frame_equal(alone, rows)
    with pytest.raises(UserError, match="c999 is in no table"):
        run(home, step="similar", similar={"car": "c999"})


def test_eda_studies_the_table_made_from_the_logs(home):
    result = run(home, step="eda", exclude=["history", "crosses", "demand", "embeddings", "renter"])
    assert {"position", "car_price"} <= set(result.table["column"])
    assert "train: searches.csv" in (result.folder / "config.yaml").read_text()


def test_training_lists_are_cut_after_their_last_outcome():
    labels = Labels(
        RANKING, np.array([0, 1, 0, 0, -0.4, 0, 1]), group=np.repeat([0, 1, 2], [3, 3, 1])
    )
    rows = View.of(Matrix(np.arange(7.0)[:, None], (Column("row", "raw"),)))
    kept, _ = CutAfterLastClick().resample(rows, labels, Context(7))
    assert kept["row"].tolist() == [0, 1, 3, 4, 6]


def test_the_best_items_rank_is_counted_for_lists_with_something_useful():
    labels = Labels(
        RANKING, np.array([0, 1, 0, 1, 0, 0, -0.4]), group=np.repeat([0, 1, 2], [3, 2, 2])
    )
    actual = diagnose(labels, np.array([[3.0], [1], [2], [5], [4], [1], [2]]), None)["lists"]
    assert actual["shares"] == pytest.approx([0.5, 0, 0.5])
    assert actual["chance"] == pytest.approx([5 / 12, 5 / 12, 1 / 6])


def test_trivago_is_split_by_session_with_one_click_out_in_each_list(real_data, open_logs):
    keys = yaml.safe_load((toy.ROOT / "conf/competition/trivago.yaml").read_text())
    files = {"data_dir": str(real_data / "trivago"), "train": keys["train"], "types": keys["types"]}
    folder = open_logs({}, keys["logs"] | {"blocks": {}}, **files)
    train, test = (folder.find_main_file(role).table({}).read() for role in ("train", "test"))
    assert train["search_id"].n_unique() == train["utility"].sum() == 9_527
    assert test["search_id"].n_unique() == 4_069
    sessions = [set(rows["search_id"].str.split("-").list.first()) for rows in (train, test)]
    assert not sessions[0] & sessions[1]
