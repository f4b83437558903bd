"""The four single-table solutions from files to submission, on stand-ins and on real rows."""

import re
import shutil

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import toy
from foldstack.competitions.credit_fraud import stand_in as credit_fraud
from foldstack.competitions.loan_default import stand_in as loan_default
from foldstack.competitions.uci_credit import stand_in as uci_credit
from foldstack.competitions.used_car import stand_in as used_car
from foldstack.data.tables.options import ReadOptions
from foldstack.data.tables.reading import read_header, read_table
from foldstack.data.tables.sources import Source

STAND_INS = {
    "used_car": (used_car, 0.004),
    "loan_default": (loan_default, 0.002),
    "uci_credit": (uci_credit, 0.04),
    "credit_fraud": (credit_fraud, 0.01),
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder for each competition, with its stand-in in `data`."""
    home = tmp_path_factory.mktemp("solutions")
    for name, (stand_in, scale) in STAND_INS.items():
        (home / name / "data").mkdir(parents=True)
        stand_in.write(home / name / "data", scale)
    return home


def run(home, name, *overrides, **keys):
    return toy.run(home / name, "cv.folds=2", *overrides, competition=name, threads=1, **keys)


def read(path):
    return read_table(Source(path), ReadOptions())[0]


@pytest.mark.parametrize(
    ("name", "file", "quirks"),
    [
        ("used_car", "used_car_train_20200313.csv", [r"\d  +\d", " - ", r" \d{4}00\d\d ", r"\.0 "]),
        ("loan_default", "train.csv", [",< 1 year,", r",10\+ years,", r",Aug-\d{4},", ",,,"]),
        ("uci_credit", "UCI_Credit_Card.csv", [r",1e\+05,", ",-2,"]),
        ("credit_fraud", "creditcard.csv", [',"1"\n', r"\n(.+\n)\1"]),
    ],
)
def test_a_stand_in_has_the_official_files_quirks(home, name, file, quirks):
    text = (home / name / "data" / file).read_text()
    assert [quirk for quirk in quirks if not re.search(quirk, text)] == []


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("used_car", "raw_heads/*_2020*.csv"),
        ("loan_default", "xls_named_csv/*.csv"),
        ("uci_credit", "UCI*.csv"),
    ],
)
def test_a_stand_in_has_the_real_files_names_and_columns(home, real_data, name, pattern):
    files = list((real_data / name).glob(pattern))
    assert files
    for real in files:
        generated = home / name / "data" / real.name
        assert read_header(Source(generated), ReadOptions()) == read_header(
            Source(real), ReadOptions()
        )


def test_used_car_submits_test_b_and_then_test_a_from_the_same_run(home):
    data = home / "used_car/data"
    result = run(home, "used_car")
    prices = read(data / "used_car_train_20200313.csv")["price"]
    assert result.score < 0.6 * (prices - prices.median()).abs().mean()
    lines = (result.folder / "submission.csv").read_text().splitlines()
    assert (lines[0], len(lines)) == ("SaleID,price", 201)
    assert lines[1].startswith("800,")
    test_a = run(home, "used_car", step="predict", test="used_car_testA_20200313.csv").submission
    assert test_a["SaleID"].cast(int).equals(read(data / "used_car_sample_submit.csv")["SaleID"])


def test_names_in_another_case_give_the_same_submission_under_the_official_header(home):
    (folder := home / "lower_case").mkdir()
    for file in (home / "used_car/data").iterdir():
        (folder / file.name).write_text(file.read_text().lower())
    submissions = [run(home, "used_car", **keys).submission for keys in ({}, {"data_dir": folder})]
    assert_frame_equal(*submissions)


def test_loan_default_predicts_the_first_release_with_its_copies_of_n2_as_it_does_the_last(home):
    data = home / "loan_default/data"
    result = run(home, "loan_default", "exclude=n3", test="testA.csv")
    assert result.score > 0.62
    assert result.submission.columns == ["id", "isDefault"]

    (first := home / "first_release").mkdir()
    (first / "train.csv").write_text((data / "train.csv").read_text().replace("n3", "n2", 1))
    test = pl.read_csv(data / "testA.csv", infer_schema=False).rename({"n3": "n2.1"})
    test.with_columns(**dict.fromkeys(["n2.2", "n2.3"], "n2")).write_csv(first / "testA.csv")
    again = run(home, "loan_default", "exclude=n2.1", data_dir=first).submission
    np.testing.assert_allclose(again["isDefault"], result.submission["isDefault"], atol=1e-6)


def test_uci_credit_reads_the_exported_workbook_and_gives_oof_alone_without_a_test_file(home):
    result = run(home, "uci_credit")
    assert result.score > 0.65
    assert result.submission.height == 400
    assert result.scores["stack"]["also"].keys() == {"accuracy"}

    header, body = (home / "uci_credit/data/UCI_Credit_Card.csv").read_text().split("\n", 1)
    codes = ",".join(["", *(f"X{number}" for number in range(1, 24)), "Y"])
    (folder := home / "sheet").mkdir()
    exported = "\n".join([codes, header.replace(".", " "), body])
    (folder / "default of credit card clients.csv").write_text(exported)
    alone = run(home, "uci_credit", data_dir=folder)
    assert (alone.score, alone.submission) == (result.score, None)


@pytest.mark.parametrize(
    ("overrides", "parted"), [([], False), (["cv=stratified", "competition.cv.group=null"], True)]
)
def test_copies_of_a_transaction_share_a_fold(home, overrides, parted):
    result = run(home, "credit_fraud", *overrides)
    rows = read(home / "credit_fraud/data/creditcard.csv")
    folds = rows.with_columns(result.oof["fold"]).group_by(rows.columns).agg(pl.n_unique("fold"))
    assert (folds["fold"].max() > 1) == parted
    assert result.score > 0.3


def test_out_of_time_folds_follow_one_another(home):
    result = run(home, "credit_fraud", "cv=time", "cv.time=Time")
    rows = read(home / "credit_fraud/data/creditcard.csv").with_columns(result.oof["fold"])
    spans = rows.group_by("fold").agg(first=pl.min("Time"), last=pl.max("Time")).sort("fold")
    assert spans["fold"].to_list() == [None, 0, 1]
    assert (spans["first"][1:] > spans["last"][:-1]).all()


def test_real_cars_get_one_price_whether_published_or_saved_again(real_data, tmp_path):
    folder, name = real_data / "used_car", "used_car_train_20200313.csv"
    (data := tmp_path / "used_car/data").mkdir(parents=True)
    for file in (folder / "excel_1500" / name, *folder.glob("*.csv"), *folder.glob("*/*test*")):
        shutil.copy(file, data)
    result = run(tmp_path, "used_car")
    assert result.score < 1_000
    assert result.submission["SaleID"].to_list() == ["200000", "200001", "200002"]
    published, saved_again = (
        run(tmp_path, "used_car", step="predict", test=folder / application_row / name).submission[
            "price"
        ]
        for application_row in ("raw_heads", "excel_1500")
    )
    np.testing.assert_allclose(published, saved_again[: len(published)], rtol=1e-4)


def test_real_loans_get_one_risk_from_a_workbook_and_from_the_published_text(real_data, tmp_path):
    folder = real_data / "loan_default"
    result = run(tmp_path, "loan_default", data_dir=folder)
    assert result.score > 0.68
    dates = pl.col("issueDate").dt.date(), pl.col("earliesCreditLine").dt.strftime("%b-%Y")
    codes = pl.col("employmentTitle", "postCode", "title").cast(pl.Float64)
    test = read(folder / "xls_named_csv/testA.csv").with_columns(*dates, codes)
    test.write_csv(text := tmp_path / "testB.csv")
    again = run(tmp_path, "loan_default", data_dir=folder, step="predict", test=text).submission
    np.testing.assert_allclose(again["isDefault"], result.submission["isDefault"], atol=1e-6)
