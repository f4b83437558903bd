"""What `competition=custom` decides from the files, and what it refuses to guess."""

import zipfile

import numpy as np
import polars as pl
import pytest

import toy
from foldstack.errors import UserError

ROWS = toy.table(120)
TRAIN, TEST = ROWS.head(100), ROWS.tail(20).drop("target")
SAMPLE = TEST.select("id", target=0)
PRICED = TRAIN.rename({"target": "sold"})


def renamed(name):
    return {"train": TRAIN.rename({"id": name}), "test": TEST.rename({"id": name})}


@pytest.mark.parametrize(
    "names",
    [
        ("cs-training", "cs-test", "sampleEntry"),
        ("used_train_2020", "used_testA", "used_sample_submit"),
        ("训练集", "测试集", "提交示例"),
        ("houses", "housesTest", "gender_submission"),
    ],
)
def test_files_are_found_by_the_words_in_their_names(decide, names):
    found = decide(dict(zip(names, (TRAIN, TEST, SAMPLE), strict=True))).competition
    assert (found.train, found.test, found.sample) == tuple(f"{name}.csv" for name in names)


@pytest.mark.parametrize("stem", ["test", "测试集"])
def test_the_last_round_is_test_b(decide, stem):
    files = {"train": TRAIN, f"{stem}A": TEST, f"{stem}B": TEST}
    assert decide(files, last_round=True).competition.test == f"{stem}B.csv"


def test_a_zip_is_read_and_its_unpacked_twin_is_no_rival(decide, tmp_path):
    (tmp_path / "data").mkdir()
    with zipfile.ZipFile(tmp_path / "data/download.zip", "w") as archive:
        archive.writestr("inner/train.csv", TRAIN.write_csv())
        archive.writestr("inner/test.csv", TEST.write_csv())
    for files in ({}, {"train": TRAIN, "test": TEST}):
        found = decide(files).competition
        assert (found.train, found.test) == ("train.csv", "test.csv")


def test_ones_own_submission_is_not_taken_for_the_sample(decide):
    files = {"train": TRAIN, "test": TEST, "submission": SAMPLE, "sample_submission": SAMPLE}
    assert decide(files).competition.sample == "sample_submission.csv"


def test_a_file_named_as_train_is_not_also_the_test_file(decide):
    assert decide({"blood_test": TRAIN}, train="blood_test.csv").test is None


@pytest.mark.parametrize(
    ("files", "keys", "message"),
    [
        ({"test": TEST}, {}, "lacks a training file.*found: test.csv"),
        ({"train": TRAIN}, {"test": "later.csv"}, "lacks later.csv.*set test"),
        ({"train": TRAIN, "testA": TEST, "testB": TEST}, {}, "testA.csv, testB.csv.*test=NAME"),
        ({"train": TRAIN}, {"target": "tagret"}, "no column tagret.*Did you mean target"),
        ({"train": TRAIN, "test": TEST.drop("id")}, {"id": "id"}, "test.csv has no column id"),
        ({"train": PRICED}, {}, "could be sold, city.*target=NAME"),
        ({"train": PRICED.rename({"z": "y"})}, {}, "which column is the target"),
        ({"train": PRICED, "test": TEST.drop("z")}, {}, "could be sold, z.*target=NAME"),
        ({"train": TRAIN.with_columns(target=1)}, {}, "one value 1"),
        (
            {"train": TRAIN.with_columns(pl.col("target").shift() + 1)},
            {},
            "empty in 1 training rows",
        ),
        ({"train": TRAIN.with_columns(pl.lit(1).alias("*"))}, {}, "takes for a pattern"),
        ({"train": TRAIN.head(5)}, {}, "has 5 rows"),
        ({"train": TRAIN, "test": TEST.clear()}, {}, "no rows to predict"),
        ({"train": TRAIN}, {"target": "x", "metric": "auc"}, "100 classes.*rmse"),
        ({"train": TRAIN}, {"target": "x", "metric": "rmsle"}, "negative"),
        ({"train": TRAIN}, {"metric": "mape"}, "is 0"),
        ({"train": TRAIN}, {"target": "city", "metric": "mae"}, "needs numbers"),
        ({"train": TRAIN}, {"target": "city", "metric": "ks"}, "do not fit city"),
        ({"train": TRAIN}, {"metric": "acu"}, "Did you mean auc"),
        ({"train": TRAIN}, {"weight": "x"}, "weight x must be a number of 0 or more"),
        ({"train": TRAIN.select("x", "target", a_id="id", b_id="id")}, {}, "a_id, b_id.*id=NAME"),
        ({"train": TRAIN, "test": TEST, "sample": SAMPLE.head(15)}, {}, "it lacks 5"),
        ({"train": TRAIN, "test": TEST, "sample": SAMPLE.with_columns(more=0)}, {}, "more to fill"),
        ({"train": TRAIN, "test": TEST, "sample": SAMPLE[[0, *range(19)]]}, {}, "repeated"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(decide, files, keys, message):
    with pytest.raises(UserError, match=message):
        decide(files, **keys)


@pytest.mark.parametrize(
    ("test", "sample"),
    [
        (TEST, None),
        (TEST.with_columns(sold=None), None),
        (TEST.with_columns(sold=pl.lit("?")), None),
        (TEST.with_columns(z=None), None),
        (TEST.drop("id"), None),
        (TEST.drop("z"), TEST.select("id", sold=0)),
        (TEST.drop("z").with_columns(sold=None), TEST.select(sold=0, id="id")),
        (TEST.drop("z").with_columns(sold=1), TEST.select("id", sold=0)),
    ],
)
def test_the_target_is_what_the_test_file_withholds_or_the_sample_asks_for(decide, test, sample):
    files = {"train": PRICED, "test": test} | ({} if sample is None else {"sample": sample})
    assert decide(files).competition.target == "sold"


@pytest.mark.parametrize("name", ["id", "PassengerId", "SK_ID_CURR"])
@pytest.mark.parametrize("file", ["train", "test"])
def test_a_repeated_id_is_refused_rather_than_passed_over(decide, name, file):
    files = renamed(name)
    files[file] = files[file].with_columns(pl.col(name).replace({1: 0, 101: 100}))
    with pytest.raises(UserError, match=rf"{file}.csv: the id {name} is repeated \(\d+\)"):
        decide(files)


def test_a_file_pasted_twice_still_has_a_repeated_id(decide):
    with pytest.raises(UserError, match="PassengerId is repeated"):
        decide({"train": pl.concat([renamed("PassengerId")["train"]] * 2)})


def test_a_category_named_like_an_id_stays_a_feature(decide):
    contest = decide({"train": TRAIN.drop("id").with_columns(store_id=pl.row_index() % 7)})
    assert contest.competition.id == ()


def test_finding_the_id_does_not_read_test_dates_without_the_training_files_help(decide):
    files = renamed("order_id")
    files["train"] = files["train"].with_columns(day=pl.lit("25/02/2020"))
    files["test"] = files["test"].with_columns(day=pl.lit("01/02/2020"))
    assert decide(files).test.table.read()["day"].dt.month().unique().to_list() == [2]


@pytest.mark.parametrize(
    ("name", "ids", "keys"),
    [
        ("id", TEST["id"], {}),
        ("id", TEST["id"], {"id": []}),
        ("key", TEST["id"], {}),
        (None, range(1, 21), {}),
    ],
)
def test_a_resorted_sample_still_gets_each_rows_own_prediction(decide, name, ids, keys):
    files = renamed(name) if name else {"train": TRAIN.drop("id"), "test": TEST.drop("id")}
    order = np.random.default_rng(0).permutation(20)
    sample = pl.DataFrame({"Id": ids, "Probability": 0.5})[order]
    sheet = decide({**files, "sample": sample}, **keys).test
    assert sheet.order.tolist() == order.tolist()
    assert sheet.ids["Id"].to_list() == sample["Id"].cast(pl.String).to_list()


@pytest.mark.parametrize(
    ("target", "shown", "task", "metric"),
    [
        ([0, 1], {"p": 0}, "binary", "auc"),
        (["no", "yes"], {"p": 0.5}, "binary", "auc"),
        (["no", "yes"], {"p": pl.lit("to fill")}, "binary", "auc"),
        ([False, True], {"p": False}, "binary", "accuracy"),
        ([1, 2, 3], {"p": 1}, "multiclass", "accuracy"),
        ([1, 2, 3], {"p": 1.8}, "regression", "rmse"),
        ([1, 2, 3], {"class_3": 0, "class_1": 0, "class_2": 1}, "multiclass", "logloss"),
        (range(25), {"p": 0}, "regression", "rmse"),
    ],
)
def test_the_task_and_metric_follow_the_target_and_the_sample(decide, target, shown, task, metric):
    train = TRAIN.with_columns(target=np.resize(list(target), 100))
    found = decide({"train": train, "test": TEST, "sample": TEST.select("id", **shown)}).competition
    assert (found.task, found.metric) == (task, metric)


def test_the_positive_class_is_the_one_that_says_yes_unless_named(decide):
    train = TRAIN.with_columns(pl.col("target").replace_strict({0: "no", 1: "Yes"}))
    assert decide({"train": train}).labels.y.tolist() == TRAIN["target"].to_list()
    assert decide({}, positive="no").labels.y.tolist() == (1 - TRAIN["target"]).to_list()


def test_new_rows_with_no_id_are_numbered_as_the_sample_numbers_them(decide):
    sample = pl.DataFrame({"ImageId": range(1, 21), "Label": 0})
    form = decide(
        {"train": TRAIN.drop("id"), "test": TEST.drop("id"), "sample": sample}
    ).submission_format
    assert form.make_id_frame(pl.DataFrame(), 2)["ImageId"].to_list() == ["1", "2"]
