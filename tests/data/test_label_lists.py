"""map@K, whose submission lists several classes for each row."""

import numpy as np
import polars as pl
import pytest

import toy
from foldstack import UserError
from foldstack.data.label_lists import spell_listed_labels

ROWS = toy.table(300, "multiclass")
FEVERS = ("Dengue", "Lyme disease", "West Nile fever")


def run(folder, rows, shown, **keys):
    toy.write(folder / "data", rows)
    sample = rows[-100:].select("id", target=pl.lit(shown))
    sample.write_csv(folder / "data/sample_submission.csv")
    return toy.run(folder, threads=1, **keys)


def test_the_sample_gives_the_metric_and_a_saved_run_lists_the_likeliest_classes(tmp_path):
    result = run(tmp_path, ROWS, "top low")
    assert result.scores["metric"] == "map@2"
    probabilities = pl.read_parquet(result.folder / "test_predictions.parquet")["stack"].to_numpy()
    likeliest = np.array(["low", "middle", "top"])[np.argsort(-probabilities)[:, :2]]
    assert result.submission["target"].to_list() == [" ".join(row) for row in likeliest]

    again = toy.run(tmp_path, step="predict", run=result.folder.name, test=ROWS[-100:])
    assert again.submission.cast({"id": str}).equals(result.submission)
    hits = likeliest == ROWS["target"][-100:].to_numpy()[:, None]
    assert again.score == pytest.approx((hits @ [1, 0.5]).mean())


def test_two_classes_are_sent_to_the_ranking_metric(tmp_path):
    with pytest.raises(UserError, match=r"metric=mrr@12.*cv\.group"):
        run(tmp_path, toy.table(300), "0", metric="map@12")


@pytest.mark.parametrize(
    ("given", "shown", "words"),
    [
        ({}, None, "Dengue Lyme_disease West_Nile_fever"),
        ({}, "Dengue Lyme_disease", "Dengue Lyme_disease West_Nile_fever"),
        ({}, "lyme-disease dengue", "dengue lyme-disease west-nile-fever"),
        ({"Lyme disease": "Lyme"}, "Dengue", "Dengue Lyme West_Nile_fever"),
    ],
)
def test_a_class_with_spaces_is_listed_as_one_word(given, shown, words):
    assert spell_listed_labels(FEVERS, given, shown and pl.Series([shown])) == tuple(words.split())


@pytest.mark.parametrize("shown", ["Dengue", "Dengue Lyme disease"])
def test_spaces_that_the_sample_does_not_settle_are_asked_about(shown):
    with pytest.raises(UserError, match=r"submission\.labels=\{Lyme disease:Lyme_disease\}"):
        spell_listed_labels(FEVERS, {}, pl.Series([shown]))
