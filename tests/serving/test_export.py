import json

import numpy as np
import polars as pl
import pytest

import foldstack
import toy

SURNAMES = [f"Quix{a}{b}ley" for a in "abcdefgh" for b in "aeiou"]
BLOCK = "def size(rows):\n    return rows['name'].str.len_chars().to_frame('size')"


def borrowers():
    frame, random = toy.table(), np.random.default_rng(0)
    names = [f"{a}, {b} {c}" for a, b, c in random.choice(SURNAMES, (400, 3))]
    return frame.with_columns(
        id=pl.format("LOAN-{}", "id"),
        name=pl.Series(names),
        broker=pl.Series([f"Quix{n}" if n > 3 else "Direct" for n in random.integers(0, 90, 400)]),
        note=pl.format("spoke to {} in {} about the loan at some length", pl.Series(names), "city"),
    )


def read_everything(folder):
    """The folder's bytes, with each Parquet file's cells as text."""
    files = [file for file in folder.rglob("*") if file.is_file()]
    tables = [pl.read_parquet(file).write_json() for file in files if file.suffix == ".parquet"]
    return b"".join([*(file.read_bytes() for file in files), *map(str.encode, tables)]).lower()


@pytest.mark.parametrize("step", ["all", "scorecard"])
def test_an_export_predicts_the_same_and_holds_no_name_id_or_label(tmp_path, cli, step):
    toy.write(tmp_path / "data", borrowers())
    (tmp_path / "own.py").write_text(BLOCK)
    keys = ["competition=custom", "competition.blocks.size._target_=own.size", "cv.folds=2"]
    models = ["preset=quick", "preset.text._target_=foldstack.learners.text_linear.TextLinear"]
    assert (
        cli(*keys, *models, "stack.method=mean", "data_dir=data", f"step={step}", "run=a")[0] == 0
    )
    assert cli("competition=custom", "step=export")[0] == 0
    run, export = tmp_path / "submissions/custom/a", tmp_path / "exports/custom/a"
    for secret in (b"quix", b"loan-1", b"oof.parquet", b'"valid"' if step == "all" else b'"y"'):
        assert secret in read_everything(run) and secret not in read_everything(export)
    assert str(tmp_path / "data").lower().encode() not in read_everything(export)
    assert "models" not in json.loads((export / "scores.json").read_text())
    rows = borrowers().with_columns(pl.col("broker").str.to_uppercase())
    one_broker = borrowers().with_columns(pl.col("broker").first())
    for some in (borrowers(), rows, rows[:1], one_broker):
        first, second = (foldstack.load(each).predict_proba(some) for each in (run, export))
        assert np.array_equal(first, second)
    with pytest.raises(foldstack.UserError, match="x is on another scale"):
        foldstack.load(export).predict(borrowers().with_columns(pl.col("x") * 1000))


def test_models_that_hold_rows_are_exported_only_by_choice(tmp_path):
    toy.write(tmp_path / "data")
    kinds = {"kernel": "kernel_ridge.KernelRidge", "linear": "linear.Linear"}
    models = {name: {"_target_": f"foldstack.learners.{kind}"} for name, kind in kinds.items()}
    keys = {"preset": "quick", "models": models, "stack": {"method": "mean"}}
    model = foldstack.load(toy.run(tmp_path, **keys).folder)
    with pytest.raises(foldstack.UserError, match="stored training rows: kernel\\. "):
        model.export(tmp_path / "refused")
    assert not (tmp_path / "refused").exists()
    kept = foldstack.load(model.export(tmp_path / "kept", keep_rows=True))
    assert np.array_equal(kept.predict_proba(toy.table()[:3]), model.predict_proba(toy.table()[:3]))
    without = toy.run(tmp_path, **keys, keep_rows=False)
    assert list(without.scores["models"]) == ["linear"]
    assert foldstack.load(without.folder).export(tmp_path / "without").is_dir()


def test_generated_neighbours_count_as_rows(tmp_path):
    random = np.random.default_rng(0)
    east, north = random.uniform(0, 30, (2, 4000))
    target = np.sin(east) * np.sin(north) + (east + north) / 30 + random.normal(0, 0.1, 4000)
    frame = pl.DataFrame({"east": east, "north": north, "target": target})
    steps = {"generated": {"_target_": "foldstack.fold_steps.generated.Generated"}}
    keys = {"data_dir": None, "train": frame, "fold_steps": steps, "cv": 2}
    with pytest.raises(foldstack.UserError, match="stored training rows: linear"):
        foldstack.load(toy.run(tmp_path, **keys).folder).export(tmp_path / "export")
    foldstack.load(toy.run(tmp_path, **keys, keep_rows=False).folder).export(tmp_path / "export")
    assert not list((tmp_path / "export").rglob("*points*"))


@pytest.mark.parametrize("reads_frames", [False, True])
def test_rows_in_a_python_object_are_found_by_a_process_without_it(
    tmp_path, monkeypatch, reads_frames
):
    from sklearn.compose import make_column_transformer
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    first = make_column_transformer(("passthrough", ["x"])) if reads_frames else StandardScaler()
    toy.write(tmp_path / "data")
    run = toy.run(tmp_path, "cv.folds=2", model=make_pipeline(first, KNeighborsClassifier()))
    monkeypatch.setattr("foldstack.cache.objects._objects", {})
    with pytest.raises(foldstack.UserError, match="stored training rows"):
        foldstack.load(run.folder).export(tmp_path / "export")


def test_a_pooled_table_stays_pooled(tmp_path):
    data, frame = tmp_path / "data", toy.table().with_columns(owner=pl.col("id"))
    toy.write(data, frame.drop("x"))
    owners = frame.select("owner", "x")
    owners.head(350).write_csv(data / "old.csv")
    owners.tail(50).write_csv(data / "new.csv")
    table = {"file": "old.csv", "test_file": "new.csv", "key": "owner"}
    tables = {"owners": table | {"lookup": True, "pooled": True}}
    run = toy.run(tmp_path, competition={"name": "owners", "tables": tables})
    whole = foldstack.load(run.folder)
    export = foldstack.load(whole.export(tmp_path / "export"))
    for rows in (data, data / "test.csv"):
        assert np.array_equal(export.predict_proba(rows), whole.predict_proba(rows))
    (data / "old.csv").unlink()
    with pytest.raises(foldstack.UserError, match=r"lacks old\.csv"):
        export.predict_proba(data)
