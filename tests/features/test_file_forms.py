"""Saving the test file in a random mixture of other forms changes no prediction."""

import random

import numpy as np
import polars as pl
import pytest

import toy

NUMBERS = [repr, "{:.17e}".format, "{:.6f}".format, " {} ".format, "{:+}".format]
WHOLE_NUMBERS = [str, "{}.0".format, "{:,}".format, " {} ".format]
TRUTHS = [("False", "True"), ("false", "true"), ("FALSE", "TRUE"), ("0", "1")]
CASES = [str, str.upper, str.lower, " {} ".format]


def make_rows():
    generator, frame = np.random.default_rng(0), toy.table(360)
    is_high = frame["target"].to_numpy() + generator.normal(size=(3, 360)) > 0.5
    return frame.with_columns(
        pl.when(pl.col("id") % 7 > 0).then("z"),
        member=is_high[0],
        branch=np.where(np.arange(360) == 0, -1, 400_000_000_000 + is_high[1]),
        answer=np.array(["No", "Yes"])[is_high[2].astype(int)],
    )


def save_in_random_form(test, folder, choose):
    truth = choose.choice(TRUTHS)
    spellings = {name: choose.choice(NUMBERS) for name in ("x", "z", "noise")}
    spellings |= {name: choose.choice(CASES) for name in ("city", "answer")}
    spellings |= {"branch": choose.choice(WHOLE_NUMBERS), "member": lambda value: truth[value]}
    for name, spell in spellings.items():
        if choose.random() < 0.7:
            texts = [None if value is None else spell(value) for value in test[name]]
            test = test.with_columns(pl.Series(name, texts))
    test = test.select(choose.sample(test.columns, test.width))
    test = test.rename(choose.choice([str, str.upper, str.title]))
    if choose.random() < 0.25:
        test.write_parquet(folder / "test.parquet")
    else:
        test.write_csv(
            folder / "test.csv",
            separator=choose.choice(",;\t|"),
            quote_style=choose.choice(["necessary", "always", "non_numeric"]),
            line_terminator=choose.choice(["\n", "\r\n"]),
            null_value=choose.choice(["", "NA", "null"]),
        )


@pytest.fixture(scope="module")
def predict(tmp_path_factory):
    output, rows = tmp_path_factory.mktemp("forms"), make_rows()

    def predict(save):
        data = toy.write(tmp_path_factory.mktemp("data"), rows.head(300), test_rows=0)
        save(rows.tail(60).drop("target"), data)
        result = toy.run(output, data_dir=data, threads=1, cv={"folds": 2})
        return result.submission.rows()

    return predict


@pytest.fixture(scope="module")
def expected(predict):
    return predict(lambda test, folder: test.write_csv(folder / "test.csv"))


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 40))]
)
def test_the_form_of_the_test_file_changes_no_prediction(predict, expected, seed):
    choose = random.Random(seed)
    assert predict(lambda test, folder: save_in_random_form(test, folder, choose)) == expected
