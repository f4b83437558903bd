import pickle
import shutil
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import foldstack
import toy
from foldstack.core.pandas_frames import to_polars
from foldstack.serving.rows import list_records
from foldstack.training import loaded

BOOSTERS = {"lightgbm": "LightGBM", "xgboost": "XGBoost", "catboost": "CatBoost"}
GENERATED = {"generated": {"_target_": "foldstack.fold_steps.generated.Generated"}}
MODELS = {
    name: {"_target_": f"foldstack.learners.{name}.{kind}", "fold_steps": GENERATED, "refit": True}
    for name, kind in (BOOSTERS | {"linear": "Linear", "mlp": "MLP"}).items()
}


def mixed_table():
    frame = toy.table().with_columns(
        pl.when(pl.col("noise") < 1).then("z"),
        is_new=pl.col("x") + pl.col("noise") > 0,
        seat=pl.format("{}/{}", pl.col("city").str.head(1), pl.col("id") * 7 % 150),
        visits=(pl.col("x") * 3).round().cast(pl.Int64),
        stamp=1_700_000_000 + (pl.col("z") * 1e6).cast(pl.Int64),
        answer=pl.when(pl.col("x") - pl.col("noise") > 0)
        .then(pl.lit("Yes"))
        .otherwise(pl.lit("No")),
    )
    return frame.rename({"noise": "a [noisy], odd: <name>"})


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    toy.write(folder / "data", mixed_table())
    keys = {"preset": "quick", "models": MODELS, "stack": {"method": "mean"}, "cv": {"folds": 2}}
    return {"stack": toy.run(folder, **keys), "card": toy.run(folder, step="scorecard")}


@pytest.fixture(scope="module")
def predictors(results):
    return {kind: foldstack.load(result.folder) for kind, result in results.items()}


@pytest.fixture
def rows():
    return mixed_table().tail(100).drop("target", "id")


@pytest.mark.parametrize("kind", ["stack", "card"])
def test_every_form_of_rows_gets_the_submissions_values(results, predictors, rows, kind, tmp_path):
    model, expected = predictors[kind], results[kind].submission["target"].to_numpy()
    rows.write_csv(tmp_path / "new.csv")
    frame = rows.to_pandas().astype({"city": "category"})
    forms = rows, rows.lazy(), frame, frame.to_numpy(), rows.to_dicts(), tmp_path / "new.csv"
    for form in (*forms, rows.to_dict(as_series=False)):
        assert np.array_equal(model.predict_proba(form)[:, 1], expected)
    for one in (rows[:1], frame[:1], frame.iloc[0], rows.row(0, named=True), frame.to_numpy()[:1]):
        np.testing.assert_allclose(model.predict_proba(one)[:, 1], expected[:1], rtol=1e-6)
    assert model.predict(rows).tolist() == (expected > 0.5).astype(int).tolist()
    with_ids = mixed_table().tail(100)
    assert model.make_submission(with_ids).equals(results[kind].submission)


def test_a_card_gives_its_points(results, predictors, rows):
    points = pl.read_csv(results["card"].folder / "applicants.csv")["score"].to_list()
    assert predictors["card"].predict_points(rows).tolist() == points
    assert predictors["card"].predict_points(rows[:3]).tolist() == points[:3]
    with pytest.raises(foldstack.UserError, match="no scorecard"):
        predictors["stack"].predict_points(rows)


CELLS = st.sampled_from(
    [None, np.nan, 0, -0.0, 1, True, 2.5, 1e-9, 1e9, np.inf, "1.5", "", "NA", "Yes", "yes", " Lyon"]
)


@pytest.mark.parametrize("kind", ["stack", "card"])
@settings(max_examples=60, derandomize=True, deadline=None)
@given(start=st.integers(0, 390), count=st.integers(1, 3), place=st.integers(0, 8), cell=CELLS)
def test_the_short_cut_gives_what_reading_the_rows_does(
    predictors, kind, start, count, place, cell
):
    frame = mixed_table().drop("id", "target")[start : start + count].to_pandas().astype(object)
    frame.iloc[0, place] = cell

    def predict(rows):
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always")
            try:
                return predictors[kind].predict_proba(rows).tolist(), len(notes)
            except foldstack.UserError as error:
                return str(error)

    # A lazy frame has no length, and so never takes the short cut.
    assert predict(frame) == predict(to_polars("test", frame).lazy())


@pytest.mark.parametrize("kind", ["stack", "card"])
def test_training_rows_take_the_short_cut(predictors, kind):
    (part,), row = predictors[kind]._parts.values(), mixed_table()[:5].to_pandas()
    assert part.predict_familiar(list_records(row, [])) is not None
    sources = {c["source"] for c in part.run.branches[0].plan.layout["columns"]}
    assert sources == {"raw", "text", "code_parts"}


def test_it_needs_no_folder_and_opens_no_file_to_write(results, rows, tmp_path):
    shutil.copytree(results["stack"].folder, tmp_path / "copy")
    model, opened = foldstack.load(tmp_path / "copy"), []
    shutil.rmtree(tmp_path / "copy")
    model.predict(rows)

    def watch(event, arguments):
        if opened is not None and (event == "os.mkdir" or (event == "open" and arguments[2] & 3)):
            opened.append(arguments[0])

    sys.addaudithook(watch)
    values = [model.predict(some) for some in (rows, rows[:1])]
    written, opened = opened, None
    assert not written and not list(tmp_path.iterdir())
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(rows), values[0])


@pytest.mark.parametrize("kind", ["stack", "card"])
def test_threads_share_one_predictor(results, rows, kind):
    batches = [
        pl.concat([rows] * 3)[start : start + size] for start in range(8) for size in (1, 40, 250)
    ]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(foldstack.load(results[kind].folder).predict_proba, batches))
    alone = map(foldstack.load(results[kind].folder).predict_proba, batches)
    assert all(map(np.array_equal, together, alone))


def test_chunks_give_what_one_batch_does(predictors, monkeypatch):
    whole = predictors["stack"].predict_proba(mixed_table())
    monkeypatch.setattr(loaded, "MAX_CHUNK_ROWS", 150)
    np.testing.assert_allclose(predictors["stack"].predict_proba(mixed_table()), whole, rtol=1e-6)


def test_boosters_are_saved_with_their_features_names(predictors):
    (branch,) = predictors["stack"].runs["target"].branches
    for name in BOOSTERS:
        fitted = branch.models[name]
        booster = fitted.model.create_learner().load(fitted.members[0].fit.state)
        names = getattr(booster, "feature_names", None) or getattr(booster, "feature_names_", None)
        assert (names or booster.feature_name())[:3] == ["a__noisy___odd___name>", "answer", "city"]


def test_wrong_rows_are_refused_by_name(predictors, rows, results):
    model = predictors["stack"]
    for wrong, words in [
        (rows.drop("x")[:1], "lacks x"),
        (rows.with_columns(pl.col("x") * 1000), "x is on another scale"),
        (np.zeros((2, 3)), "in this order: x, z"),
        (rows[:0], "no rows"),
    ]:
        with pytest.raises(foldstack.UserError, match=words):
            model.predict(wrong)
    with pytest.raises(foldstack.UserError, match="no table visits"):
        model.predict(rows, tables={"visits": rows})
    with pytest.raises(foldstack.UserError, match=f"It holds .*{results['card'].folder.name}"):
        foldstack.load(results["card"].folder.parent)
    assert len(model.predict(rows.with_columns(pl.col("x") * 1000), allow=["x"])) == 100


def test_classes_follow_the_runs_threshold_and_keep_their_type(tmp_path):
    frame = toy.table().with_columns(pl.col("target") == 1)
    toy.write(tmp_path / "data", frame)
    result = toy.run(tmp_path, threshold={"recall": 0.98})
    decided = pd.read_csv(result.folder / "decisions.csv")["decision"]
    model = foldstack.load(result.folder)
    assert model.classes_.tolist() == [False, True]
    assert model.predict(frame.tail(100)).tolist() == decided.tolist()
    assert (model.predict_proba(frame.tail(100))[decided, 1] < 0.5).any()


def test_several_targets_come_in_columns(tmp_path):
    frame = (
        toy.table().with_columns(other=(pl.col("z") + pl.col("noise") > 0).cast(int)).drop("noise")
    )
    names = ["target", "other"]
    result = toy.run(
        tmp_path, data_dir=None, train=frame[:300], test=frame[300:].drop(names), target=names
    )
    model = foldstack.load(result.folder)
    for each in (model, foldstack.load(model.export(tmp_path / "export"))):
        assert np.array_equal(each.predict_proba(frame[300:]), result.submission[names].to_numpy())
        assert each.predict(frame[300:301]).shape == (1, 2)


@pytest.fixture(scope="module")
def dated(tmp_path_factory):
    folder, days = tmp_path_factory.mktemp("dated"), (pl.col("x") * 200).cast(pl.Int32) + 19_000
    frame = toy.table().with_columns(
        x=days.cast(pl.Date), due=(days + pl.col("id") % 9).cast(pl.Date)
    )
    toy.write(folder / "data", frame)
    return foldstack.load(toy.run(folder, "cv=kfold", "cv.folds=2").folder)


@pytest.mark.parametrize(
    ("cell", "is_familiar"),
    [
        *((cell, True) for cell in ("2022-03-04", "2022-03-04 05:06:07", "2022-03-04T05:06:07")),
        *((cell, True) for cell in (date(2022, 3, 4), pd.Timestamp("2022-03-04 05:06"))),
        *((cell, True) for cell in (None, np.nan, pd.NaT)),
        *((cell, False) for cell in ("2022-02-30", "9999-12-31", "4 March 2022", 20220304)),
        (pd.Timestamp("2022-03-04 05:06", tz="UTC"), False),
    ],
)
def test_plain_dates_take_the_short_cut_to_the_same_values(dated, cell, is_familiar):
    row = pd.DataFrame([{"x": cell, "z": 0.5, "noise": 0.1, "city": "Lyon", "due": "2022-03-09"}])
    (part,) = dated._parts.values()
    found = part.predict_familiar(list_records(row, []))
    assert (found is not None) == is_familiar
    if is_familiar:
        assert found[0, 0] == dated.predict_proba(to_polars("test", row).lazy())[0, 1]
