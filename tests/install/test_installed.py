import json
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import polars as pl
import pytest

pytestmark = pytest.mark.install

SMALL = ("demo.scale=0.002", "cv.folds=2", "threads=1")
# With fewer test rows there is no adversarial validation, and so no need of LightGBM.
LARGER_EDA = "step=eda demo.scale=0.005"
OWN = ("competition=我的.yaml", "include=[application,burden]", *SMALL)


def succeeded(done):
    assert (done.returncode, done.stderr) == (0, "")
    assert "run.py" not in done.stdout
    return done.stdout


def run_folder(installed, name):
    return installed.folder / "submissions/home_credit_demo" / name


@pytest.mark.xdist_group("oldest")
def test_the_wheel_holds_the_source_the_configs_and_the_manual_and_nothing_else(built, repository):
    def tracked(*folders):
        listing = ["git", "ls-files", "-z", *folders]
        return set(subprocess.check_output(listing, cwd=repository).decode().split("\0")) - {""}

    with tarfile.open(built[0]) as sdist, zipfile.ZipFile(built[1]) as wheel:
        in_sdist = {name.partition("/")[2] for name in sdist.getnames()}
        in_wheel = {name for name in wheel.namelist() if ".dist-info/" not in name}
    source = {name.removeprefix("src/") for name in tracked("src")}
    assert in_wheel == source | {f"foldstack/{name}" for name in tracked("conf", "docs")}
    assert tracked("tests", "run.py", "README.md") <= in_sdist <= tracked() | {"PKG-INFO"}


def test_the_python_is_the_declared_one(installed):
    version = installed.python("import sys; print(*sys.version_info[:2], sep='.', end='')")
    if version != installed.declared_python:
        pytest.skip(
            f"Python {installed.declared_python} was NOT checked: {version} stood in for it. "
            f"Set FOLDSTACK_{installed.which.upper()}_PYTHON to its path."
        )
    assert succeeded(installed("--version")).startswith("foldstack ")


def test_the_base_install_has_neither_torch_nor_cupy(installed):
    code = "from importlib.metadata import *; print(*(d.name.lower() for d in distributions()))"
    names = installed.python(code).split()
    assert "lightgbm" in names
    assert not [name for name in names if re.search("torch|cuda|cupy|triton", name)]


def test_the_libraries_that_no_job_here_uses_can_be_imported_together(installed):
    code = "import fastexcel, imblearn, pandas, foldstack.ranking.skipgram; print('imported')"
    assert installed.python(code) == "imported\n"


@pytest.mark.xdist_group("newest")
def test_it_runs_from_a_folder_that_pip_install_target_filled(built, tmp_path):
    into = ["--python", sys.executable, "--target", tmp_path / "libs"]
    subprocess.run([sys.executable, "-m", "uv", "pip", "install", *into, built[1]], check=True)
    code = (
        "import sys; sys.path.insert(0, 'libs'); import foldstack, numpy as np\n"
        "from sklearn.svm import SVR; assert 'libs' in np.__file__\n"
        "X = np.random.default_rng(0).normal(size=(200, 3)); y = X[:, 0] + X[:, 1]\n"
        "for model in ('lightgbm', 'ridge', SVR()):\n"
        "    assert foldstack.StackRegressor(model=model, metric='mae').fit(X, y).score(X, y) > 0.8"
    )
    subprocess.run([sys.executable, "-I", "-S", "-c", code], cwd=tmp_path, check=True)
    shutil.rmtree(tmp_path / "libs")


def test_help_names_the_command_and_a_page_that_is_installed(installed):
    text = succeeded(installed("--help"))
    page = Path(text.rpartition("is explained in ")[2].strip())
    assert "  foldstack competition=home_credit" in text
    assert page.is_file()
    assert page.resolve().is_relative_to(installed.environment.resolve())


def test_home_credit_runs_and_then_takes_the_users_yaml_and_block(installed):
    succeeded(installed("competition=home_credit", "preset=quick", *SMALL, "run=first"))
    first = run_folder(installed, "first")
    assert pl.read_csv(first / "submission.csv", glob=False)["TARGET"].is_between(0, 1).all()
    for name in ("config.yaml", "competition.yaml", "report.html"):
        text = (first / name).read_text("utf-8")
        assert re.search(r"foldstack (&#39;)?(config|competition)=", text), name
        assert "run.py" not in text

    output = succeeded(installed(*OWN, "model=linear", "run=第二"))
    assert "burden: 1 features" in output
    assert (run_folder(installed, "第二") / "submission.csv").is_file()


def test_a_grid_trains_each_library(installed):
    models = ["lightgbm", "xgboost", "catboost", "random_forest"]
    succeeded(installed("-m", *OWN, f"model={','.join(models)}", "run=grid"))
    files = [run_folder(installed, f"grid-{n}") / "scores.json" for n in range(len(models))]
    assert [name for file in files for name in json.loads(file.read_bytes())["models"]] == models


def test_a_bayesian_sweep_keeps_its_study_in_the_users_folder(installed):
    sweep = ("model=lightgbm", "sweep=bayes", "sweep.trials=3", "run=tuned")
    succeeded(installed("-m", *OWN, *sweep))
    assert (run_folder(installed, "tuned") / "submission.csv").is_file()
    assert list(installed.folder.glob("studies/*/*.db"))


def refusal(installed, *arguments, **variables):
    """The one message of a command that must stop before it builds any feature."""
    done = installed("competition=home_credit", *SMALL, *arguments, **variables)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert "Block" not in done.stdout
    return done.stderr


@pytest.mark.parametrize(
    ("module", "typed", "command"),
    [
        ("distributed", "cluster=local", 'pip install "dask[distributed]"'),
        ("kaggle", "step=download", "pip install kaggle"),
        ("cupy", "device=cuda model=mlp", 'pip install "cupy-cuda12x[ctk]"'),
    ],
)
def test_a_missing_extra_gives_its_command(installed, module, typed, command):
    installed.python(f"from importlib.util import find_spec; assert not find_spec({module!r})")
    assert command in refusal(installed, *typed.split())


@pytest.mark.skipif(sys.platform != "linux", reason="it hides a library from Linux's loader")
@pytest.mark.parametrize("typed", ["model=lightgbm model.params.num_leaves=9", LARGER_EDA])
def test_a_missing_openmp_gives_its_command(installed, tmp_path, typed):
    (tmp_path / "libgomp.so.1").touch()
    errors = refusal(installed, *typed.split(), LD_LIBRARY_PATH=str(tmp_path))
    assert "apt-get install libgomp1" in errors
