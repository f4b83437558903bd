"""The projects that make.py stored. If one no longer predicts, mend the code."""

import inspect
import json
import pkgutil
import re
import tarfile
from collections import defaultdict
from importlib import import_module
from pathlib import Path, PurePosixPath

import numpy as np
import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

import foldstack
import toy
from foldstack.training.state import read_state

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
HERE, CONF = Path(__file__).parent, toy.ROOT / "conf"
TARGET = re.compile(r"\bfoldstack(?:\.\w+){2,}")
OUTPUTS = ("submission.csv", "decisions.csv", "applicants.csv", "scorecard_inputs.parquet")
QUICK = {"fold_steps_binary", "blocks", "own_code"}
ADVICE = "No stored run has these. Add a project for them, as make.py says."


def read_projects():
    """Each project's files by their paths, under the names of its archive and of itself."""
    projects = defaultdict(dict)
    for file in sorted(HERE.glob("version_*.tar.xz")):
        with tarfile.open(file, "r|xz") as archive:
            for member in archive:
                name, path = member.name.split("/", 1)
                project = projects[file.name.removesuffix(".tar.xz"), name]
                project[path] = archive.extractfile(member).read()
    return projects


PROJECTS = read_projects()
RUNS = sorted(
    (project, PurePosixPath(path).parents[1])
    for project, files in PROJECTS.items()
    for path in files
    if path.endswith("/fitted/run.json")
)


def unpack(project, folder):
    for path, content in PROJECTS[project].items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def each_archives(name):
    return pytest.mark.parametrize("project", [p for p in PROJECTS if p[1] == name], ids="-".join)


@pytest.fixture
def working_folder(project, tmp_path, monkeypatch):
    unpack(project, tmp_path)
    monkeypatch.chdir(tmp_path)


def assert_same_table(new, old):
    read = pl.read_csv if old.suffix == ".csv" else pl.read_parquet
    # A later release may add columns, as it did to applicants.csv.
    assert_frame_equal(read(new)[read(old).columns], read(old), rel_tol=1e-5, abs_tol=1e-6)


@pytest.mark.usefixtures("working_folder")
@pytest.mark.parametrize(
    ("project", "run"),
    [
        pytest.param(
            project,
            run,
            id="-".join([*project, run.name]),
            marks=() if project[1] in QUICK else pytest.mark.slow,
        )
        for project, run in RUNS
    ],
)
def test_a_stored_run_predicts_what_it_predicted(project, run):
    if project[1] == "embeddings":
        pytest.importorskip("sentence_transformers")
    if project[1] == "tabicl":
        pytest.importorskip("tabicl")
    name = run.parent.name
    competition = f"{name}.yaml" if Path(f"{name}.yaml").exists() else name
    again = foldstack.run(competition, step="predict", run=run.name, threads=1)
    assert again.submission.drop(again.submission.columns[0]).n_unique() > 1
    for file in OUTPUTS:
        if file == "submission.csv" or Path(run, file).exists():
            assert_same_table(again.folder / file, Path(run, file))
    loaded = foldstack.load(run, threads=1)
    assert_frame_equal(loaded.make_submission(loaded.competition.test), again.submission)
    if not loaded.competition.logs:
        exported = foldstack.load(loaded.export("export", keep_rows=True), threads=1)
        test = Path(loaded.competition.data_dir, loaded.competition.test)
        assert_frame_equal(exported.make_submission(test), again.submission)


@pytest.mark.usefixtures("working_folder")
@each_archives("own_code")
@pytest.mark.slow
def test_a_users_code_still_trains(project):
    stored = Path("submissions/toy/probabilities")
    upgrade = ["competition.tables.items.time=false"] if "version_1" in project[0] else []
    again = foldstack.run(stored, *upgrade, data_dir="data/toy", threads=1)
    scores = json.loads((stored / "scores.json").read_bytes())
    assert again.scores["models"].keys() == scores["models"].keys()
    assert again.scores["tables"] == scores["tables"]
    np.testing.assert_allclose(
        again.oof["centroids"], pl.read_parquet(stored / "oof.parquet")["centroids"], atol=1e-5
    )


@pytest.mark.slow
@pytest.mark.usefixtures("working_folder")
@each_archives("stacks")
def test_stored_runs_are_stacked_as_they_were(project):
    stack = {"runs": ["mean", "narrow"], "method": "mean"}
    again = foldstack.run("toy.yaml", "cv.folds=2", step="stack", stack=stack, threads=1)
    for file in ("submission.csv", "oof.parquet"):
        assert_same_table(again.folder / file, Path("submissions/toy/of_runs", file))


def used_parts(project, run):
    """Of a run's index, what predicting calls. A model with no weight is never loaded."""
    files = PROJECTS[project]
    for path in files:  # A run of several targets has an index for each.
        if re.fullmatch(rf"{re.escape(str(run))}/fitted/run(-\d+)?\.json", path):
            index = json.loads(files[path]).get("run")
            yield from list_indexed_parts(index, files, run) if index else ()


def list_indexed_parts(index, files, run):
    yield index["stack"]["model"]
    weights = {}
    for member in index["stack"]["members"]:
        values = json.loads(files[f"{run}/fitted/{member['model']}/manifest.json"])["values"]
        weights = dict(zip(index["inputs"], read_state(values)["weights"], strict=True))
    for branch in index["branches"]:
        yield branch["plan"]["competition"]
        yield from (one["model"] for name, one in branch["models"].items() if weights.get(name))


@pytest.fixture(scope="module")
def used():
    return [part for project, run in RUNS for part in used_parts(project, run)]


@pytest.fixture(scope="module")
def used_targets(used):
    return set(TARGET.findall(json.dumps(used)))


@pytest.fixture(scope="module")
def listed_targets():
    return set(TARGET.findall((HERE / "targets.txt").read_text(encoding="utf-8")))


def shipped_classes(*packages):
    modules = [
        import_module(found.name)
        for package in map(import_module, (f"foldstack.{name}" for name in packages))
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    ]
    return {
        f"{module.__name__}.{name}": kind
        for module in modules
        for name, kind in inspect.getmembers(module, inspect.isclass)
        if kind.__module__ == module.__name__ and not name.startswith("_")
    }


def is_learner_or_step(kind):
    contracts = [("fit", "predict"), ("fit", "transform"), ("resample",)]
    fits_one = any(all(hasattr(kind, method) for method in methods) for methods in contracts)
    return fits_one and not getattr(kind, "_is_protocol", False)


def test_every_shipped_learner_and_fold_step_is_in_a_stored_run(used_targets):
    classes = shipped_classes("learners", "fold_steps", "stacking", "scorecard", "ranking")
    # A parent class may be only a template. The next test covers those that YAML can name.
    parents = {parent for kind in classes.values() for parent in kind.__mro__[1:]}
    shipped = {n for n, kind in classes.items() if is_learner_or_step(kind) and kind not in parents}
    assert len(shipped) >= 40
    assert not shipped - used_targets, ADVICE


def test_the_stored_runs_use_exactly_the_listed_targets(used_targets, listed_targets):
    assert not listed_targets - used_targets, ADVICE
    assert not used_targets - listed_targets, "Add these to targets.txt."


def test_every_target_in_a_shipped_yaml_is_listed(listed_targets):
    text = "".join(file.read_text(encoding="utf-8") for file in CONF.rglob("*.yaml"))
    assert not set(TARGET.findall(text)) - listed_targets, "Add these to targets.txt."


def test_every_shipped_model_and_competition_is_in_a_stored_run(used):
    competitions = {file.stem for file in CONF.glob("competition/*.yaml")} - {"custom"}
    folders = toy.ROOT.glob("src/foldstack/competitions/*/__init__.py")
    competitions |= {file.parent.name for file in folders}
    assert not competitions - {part["name"] for part in used if "learner" not in part}, ADVICE
    models = {yaml.safe_load(file.read_bytes())["name"] for file in CONF.glob("model/*.yaml")}
    assert not models - {part["name"] for part in used if "learner" in part}, ADVICE
