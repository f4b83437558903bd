"""The example of docs/new_learner.md, which needs only its module and its YAML."""

from pathlib import Path

import polars as pl

import toy
from manual import pages

PAGE = "docs/new_learner.md"


def test_the_example_trains_predicts_and_is_swept(cli, tmp_path):
    toy.write(tmp_path / "data")
    files = {example.file: example.text for example in pages.examples(PAGE)}
    assert list(files) == ["kernel_mean.py", "kernel_mean.yaml"]
    for name, text in files.items():
        Path(name).write_text(text)
    places = {"data_dir=DIR": "data_dir=data", "test=FILE": "test=data/test.csv"}
    for words in pages.commands(PAGE):
        status, _, errors = cli(*(places.get(word, word) for word in words), "cv.folds=3")
        assert (status, errors) == (0, "")

    trained, predicted, *_ = sorted(
        tmp_path.glob("submissions/**/submission.csv"), key=lambda file: file.stat().st_mtime_ns
    )
    assert predicted.read_bytes() == trained.read_bytes()
    trials = pl.read_parquet(next(tmp_path.glob("submissions/*/*/trials.parquet")))
    assert trials["bandwidth"].drop_nulls().is_between(0.2, 3).sum() == 3
    assert "failed" not in trials["state"]
    assert trials["oof"][0] > 0.8
