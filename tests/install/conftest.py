"""Two installations outside the checkout, which differ in all that a user's may."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

import toy

UV = (sys.executable, "-m", "uv")
OWN_YAML = """\
defaults: [home_credit, _self_]
name: home_credit
blocks:
  burden: {_target_: my_features.burden}
"""
OWN_BLOCK = """\
import polars as pl

def burden(rows):
    return rows.select(负担=pl.col("AMT_ANNUITY").sqrt() / pl.col("AMT_INCOME_TOTAL"))
"""


def output_of(*words, **options):
    done = subprocess.run(words, capture_output=True, encoding="utf-8", check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def declared_python(which):
    project = tomllib.loads((toy.ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    oldest, beyond = re.fullmatch(r">=3\.(\d+),<3\.(\d+)", project["requires-python"]).groups()
    return f"3.{oldest if which == 'oldest' else int(beyond) - 1}"


def interpreter(which):
    """As named by a variable, or found by uv on the PATH or among pyenv's; else this one."""
    if named := os.environ.get(f"FOLDSTACK_{which.upper()}_PYTHON"):
        return named
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")).glob("versions/3*/bin")
    path = os.pathsep.join([*map(str, pyenv), os.environ["PATH"]])
    find = [*UV, "python", "find", "--system", "--no-project", declared_python(which)]
    found = subprocess.run(find, env=os.environ | {"PATH": path}, capture_output=True, check=False)
    return os.fsdecode(found.stdout).strip() or sys.executable


@dataclass(frozen=True)
class Installed:
    which: str
    declared_python: str
    environment: Path
    folder: Path

    def script(self, name):
        scripts = sysconfig.get_path("scripts", "venv", {"base": self.environment})
        return shutil.which(name, path=scripts)

    def python(self, code):
        return output_of(self.script("python"), "-I", "-c", code)

    def __call__(self, *arguments, **variables):
        """The installed command, in the user's folder, writing as to a pipe on Windows."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
        return subprocess.run(
            [self.script("foldstack"), *arguments],
            cwd=self.folder,
            env=inherited | {"PYTHONIOENCODING": "cp1252"} | variables,
            capture_output=True,
            encoding="cp1252",
            check=False,
        )


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A new one that holds the files as they are now, whether or not they are committed."""
    folder = tmp_path_factory.mktemp("repository")
    output_of("git", "init", folder)
    git = ["git", f"--git-dir={folder / '.git'}", f"--work-tree={toy.ROOT}"]
    output_of(*git, "add", "--all", cwd=toy.ROOT)
    nobody = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    output_of(*git, *nobody, "commit", "--message=Install this", cwd=toy.ROOT)
    return folder


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("dist")
    output_of(*UV, "build", "--python", sys.executable, "--out-dir", folder, toy.ROOT)
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


@pytest.fixture(
    scope="session",
    params=[pytest.param(w, marks=pytest.mark.xdist_group(w)) for w in ("oldest", "newest")],
)
def installed(request, tmp_path_factory):
    """The oldest Python gets the wheel and the lowest versions that requirements.txt allows.

    The newest gets it from git through pip, with the latest versions.
    """
    which, home = request.param, tmp_path_factory.mktemp(request.param)
    installed = Installed(which, declared_python(which), home / "env", home / "比赛 (new)")
    if which == "oldest":
        output_of(*UV, "venv", "--python", interpreter(which), installed.environment, cwd=home)
        lowest = ["--resolution", "lowest-direct", "-r", toy.ROOT / "requirements.txt"]
        into, wheel = ["--python", installed.script("python")], request.getfixturevalue("built")[1]
        output_of(*UV, "pip", "install", *into, *lowest, wheel, cwd=home)
    else:
        output_of(interpreter(which), "-m", "venv", installed.environment)
        pip = [installed.script("python"), "-m", "pip", "install", "--no-compile"]
        output_of(*pip, f"git+{request.getfixturevalue('repository').as_uri()}", cwd=home)
    installed.folder.mkdir()
    (installed.folder / "我的.yaml").write_text(OWN_YAML, encoding="utf-8")
    (installed.folder / "my_features.py").write_text(OWN_BLOCK, encoding="utf-8")
    yield installed
    shutil.rmtree(installed.environment)
