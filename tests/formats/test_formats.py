"""What earlier releases stored, as make.py packed it. If one of these fails, mend the code."""

import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import optuna
import polars as pl
import pytest

import foldstack
from foldstack import UserError
from foldstack.cache.store import Entry
from foldstack.runs import run_file, saved
from foldstack.runs.checksums import write_checksums
from foldstack.scorecard import saved as saved_card
from foldstack.sweeps import study
from foldstack.sweeps.location import move_old_studies
from foldstack.sweeps.study import Study
from foldstack.system.terminal import Terminal

slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
ARCHIVES = sorted(Path(__file__).parent.glob("version_*.zip"))
SWEEP = {"model": "lightgbm", "sweep": "random"}


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda file: file.stem)
def unpacked(request, tmp_path_factory):
    with zipfile.ZipFile(request.param) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("stored"))
    return folder


@pytest.fixture
def stored(unpacked, monkeypatch):
    """As the working folder. Tests may add runs to it."""
    monkeypatch.chdir(unpacked)


@pytest.fixture
def own_copy(unpacked, tmp_path, monkeypatch):
    move_old_studies(unpacked, Terminal())
    for part in ("data", "submissions/binary/card", "studies/binary"):
        shutil.copytree(unpacked / part, tmp_path / part)
    shutil.copy(unpacked / "binary.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)


def run(kind, *overrides, **keys):
    return foldstack.run(f"{kind}.yaml", *overrides, threads=1, **keys)


def assert_close(frame, file):
    expected = pl.read_csv(file, schema_overrides={"id": pl.String})
    assert frame["id"].equals(expected["id"])
    assert frame.columns == expected.columns
    np.testing.assert_allclose(frame.drop("id"), expected.drop("id"), rtol=1e-5, atol=1e-6)


def the_study():
    (file,) = Path("studies/binary").glob("*.db")
    return file


def trials_in(file):
    with closing(Study(file, {}, higher_is_better=True)) as opened:
        return opened.trials


def test_every_format_so_far_has_its_archive():
    newest = max(part.FORMAT_VERSION for part in (run_file, saved_card, study))
    assert {file.stem for file in ARCHIVES} == {f"version_{n + 1}" for n in range(newest)}


@pytest.mark.usefixtures("stored")
def test_every_run_opens_whole():
    indexes = list(Path("submissions").glob("*/*/fitted/run.json"))
    assert len(indexes) >= 8
    for index in indexes:
        assert saved.open_run(index.parents[1]).inputs
        folders = filter(Path.is_dir, index.parent.iterdir())
        entries = [dict(Entry(folder, folder.name)) for folder in folders]
        # Only the reference rows' entry may be empty, as it is in a run with no user's code.
        assert entries.count({}) <= 1 < len(entries)


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("binary", "models"),
        pytest.param("binary", "estimators", marks=slow),
        pytest.param("binary", "meta", marks=slow),
        pytest.param("binary", "second_level", marks=slow),
        pytest.param("binary", "sweep", marks=slow),
        pytest.param("multiclass", "models", marks=slow),
        pytest.param("regression", "models", marks=slow),
    ],
)
def test_a_run_predicts_what_it_predicted(kind, name):
    again = run(kind, step="predict", run=name)
    assert_close(again.submission, f"submissions/{kind}/{name}/submission.csv")


@pytest.mark.usefixtures("stored")
def test_a_card_gives_the_points_and_reasons_that_it_gave():
    again, card = run("binary", step="predict", run="card"), Path("submissions/binary/card")
    assert_close(again.submission, card / "submission.csv")
    new, old = (pl.read_csv(folder / "applicants.csv") for folder in (again.folder, card))
    assert old["score"].n_unique() > 5
    assert new[old.columns].drop("probability").equals(old.drop("probability"))


@pytest.mark.usefixtures("stored")
def test_runs_are_in_the_leaderboard_with_their_scores():
    table = run("binary", step="leaderboard").table
    for name in ("models", "estimators", "card", "sweep"):
        scores = json.loads(Path("submissions/binary", name, "scores.json").read_bytes())
        assert table.filter(run=name)["oof"].item() == scores["stack"]["oof"]


@slow
@pytest.mark.usefixtures("stored")
def test_a_run_is_stacked_and_compared_with_a_new_one():
    new = run("binary", model="linear", run="new")
    both = run("binary", "stack.runs=models,new", "stack.method=mean", step="stack", run="both")
    old = pl.read_csv("submissions/binary/models/submission.csv")["target"]
    expected = (5 * old + new.submission["target"]) / 6
    np.testing.assert_allclose(both.submission["target"], expected, atol=1e-5)
    scores = json.loads(Path("submissions/binary/models/scores.json").read_bytes())
    found = run("binary", step="compare", run="new", against="models").table
    assert found["difference"].item() == pytest.approx(new.score - scores["stack"]["oof"])


@slow
@pytest.mark.usefixtures("stored")
def test_a_runs_config_trains_its_models_again():
    again = foldstack.run("submissions/binary/estimators", data_dir="data/binary", threads=1)
    assert list(again.scores["models"]) == ["logistic", "tree"]


@pytest.mark.usefixtures("own_copy")
def test_a_study_opens_with_all_its_trials(unpacked):
    table = pl.read_parquet(unpacked / "submissions/binary/sweep/trials.parquet")
    trials = trials_in(the_study())
    assert [(t.number, t.state, t.oof) for t in trials] == table["trial", "state", "oof"].rows()
    assert [t.params.get("num_leaves") for t in trials] == table["num_leaves"].to_list()
    plain = optuna.load_study(study_name=None, storage=f"sqlite:///{the_study().as_posix()}")
    assert plain.best_value == table["oof"].max()


@slow
@pytest.mark.usefixtures("own_copy")
def test_a_sweep_carries_on_from_a_stored_study():
    """A study's name changes with the code that scored it, so it is given today's."""
    old = the_study().rename("old.db")
    trials, few = trials_in(old), "model.params.n_estimators=12"
    run("binary", "sweep.trials=1", few, **SWEEP)
    old.replace(the_study())
    table = run("binary", f"sweep.trials={len(trials) + 1}", few, **SWEEP).table
    assert table["seconds"].to_list()[:-1] == [trial.seconds for trial in trials]
    assert trials_in(the_study())[:-1] == trials


def execute(statement):
    with closing(sqlite3.connect(the_study())) as database, database:
        assert database.execute(statement).rowcount


@slow
@pytest.mark.usefixtures("own_copy")
def test_a_study_in_an_older_optunas_tables_is_upgraded():
    trials = trials_in(the_study())
    execute("DROP INDEX ix_trials_study_id")
    execute("UPDATE alembic_version SET version_num = 'v3.0.0.d'")
    assert trials_in(the_study()) == trials
    assert optuna.load_study(study_name=None, storage=f"sqlite:///{the_study().as_posix()}").trials


@pytest.mark.usefixtures("own_copy")
@pytest.mark.parametrize("name", ["run.json", "card.json"])
def test_a_run_or_card_of_a_newer_format_is_refused(name):
    Path("submissions/binary/card/fitted", name).write_text('{"format": 99}')
    write_checksums(Path("submissions/binary/card"))
    with pytest.raises(UserError, match=f"{name} was saved by a newer foldstack, in format 99"):
        run("binary", step="predict")


@pytest.mark.usefixtures("own_copy")
@pytest.mark.parametrize(
    ("change", "newer"),
    [
        ("study_user_attributes SET value_json = '99' WHERE key = 'format'", "foldstack"),
        ("alembic_version SET version_num = 'v99'", "Optuna"),
    ],
)
def test_a_study_of_a_newer_format_is_refused(change, newer):
    execute(f"UPDATE {change}")
    with pytest.raises(UserError, match=f"saved by a newer {newer}"):
        trials_in(the_study())
