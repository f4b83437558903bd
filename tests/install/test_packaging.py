"""What can be known of an installation without making one; tests/install makes them."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib import import_module

import pytest

import toy
from foldstack import UserError
from foldstack.cache.source_code import DISTRIBUTIONS, blame_user_code
from foldstack.system.installation import quote_command
from foldstack.system.openmp import explain_missing_openmp

SOURCE = toy.ROOT / "src/foldstack"


def names(requirements):
    return {re.match(r"[\w-]+", line)[0] for line in requirements if not line.startswith("#")}


def imported_distributions():
    modules = set()
    for file in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    libraries = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names
    return {DISTRIBUTIONS.get(name, name) for name in libraries - {"foldstack"}}


def test_each_import_is_declared_and_each_requirement_is_imported():
    project = tomllib.loads((toy.ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    declared = names((toy.ROOT / "requirements.txt").read_text("utf-8").splitlines())
    declared |= names([*extras["cluster"], *extras["kaggle"], *extras["text"], *extras["tabicl"]])
    # dask[distributed] and a notebook bring these two.
    assert imported_distributions() - {"distributed", "IPython"} == declared


def test_no_text_names_a_file_that_only_a_checkout_has():
    """Docstrings aside. `foldstack.installation` has the command and the manual's folder."""
    for file in (*SOURCE.rglob("*.py"), *SOURCE.rglob("*.html")):
        text = re.sub(r'(?s)""".*?"""|# [^\n]*', "", file.read_text("utf-8"))
        assert not re.search(r"python run\.py|docs/\w+\.md", text), file


def test_run_py_without_the_requirements_says_how_to_install_them():
    bare = [sys.executable, "-S", "-E", toy.ROOT / "run.py"]
    done = subprocess.run(bare, capture_output=True, encoding="utf-8", check=False)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert f'pip install -r "{toy.ROOT / "requirements.txt"}"' in done.stderr


@pytest.fixture
def importing(tmp_path, monkeypatch):
    """Imports this source in a booster's place, inside code that rewords errors."""

    def attempt(booster, source, platform):
        (tmp_path / f"{booster}.py").write_text(source, encoding="utf-8")
        with monkeypatch.context() as patch:
            patch.syspath_prepend(tmp_path)
            patch.delitem(sys.modules, booster, raising=False)
            patch.setattr(sys, "platform", platform)
            with explain_missing_openmp(), blame_user_code("The block", __name__):
                import_module(booster)

    return attempt


@pytest.mark.parametrize(
    ("booster", "error", "platform", "command"),
    [
        ("lightgbm", "OSError", "linux", "apt-get install libgomp1"),
        ("lightgbm", "OSError", "darwin", "brew install libomp"),
        ("lightgbm", "FileNotFoundError", "win32", "winget install Microsoft.VCRedist"),
        ("xgboost", "type('XGBoostError', (ValueError,), {})", "darwin", "brew install libomp"),
    ],
)
def test_a_booster_that_cannot_load_gives_the_systems_command(
    importing, booster, error, platform, command
):
    with pytest.raises(UserError, match=f"(?i){booster} cannot be loaded.*{command}"):
        importing(booster, f"raise {error}('no library')", platform)


def test_other_failures_are_not_blamed_on_openmp(importing, tmp_path):
    with pytest.raises(UserError, match="ZeroDivisionError"):
        importing("lightgbm", "1 / 0", "linux")
    with pytest.raises(FileNotFoundError), explain_missing_openmp():
        (tmp_path / "absent").read_bytes()


def test_on_windows_a_line_is_quoted_by_powershells_rules(monkeypatch):
    words = [r"config=C:\比赛\config.yaml", "exclude=a,b", "allow=it's $(x)", "allow=\u2019;x"]
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        line = quote_command(words)
    assert line == f"{words[0]} 'exclude=a,b' 'allow=it''s $(x)' 'allow=\u2019\u2019;x'"
