import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path
from typing import get_args

import pytest

from foldstack.commands.settings import Step
from toy import ROOT

SOURCE = ROOT / "src" / "foldstack"
PAGE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
# The first column of the page's table of packages, from the top down.
ORDER = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", PAGE.partition("## Packages")[2], re.MULTILINE)
FILES = {
    ".".join(file.relative_to(SOURCE).with_suffix("").parts): file for file in SOURCE.rglob("*.py")
}


def list_imported_names(file):
    """List the dotted names that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def find_module(name):
    return name if name in FILES or "." not in name else find_module(name.rpartition(".")[0])


def package_of(module):
    return module.partition(".")[0]


@pytest.fixture(scope="module")
def imports():
    """For each module of the package, the others that it imports."""
    return {
        module: {
            find_module(name.removeprefix("foldstack."))
            for name in list_imported_names(file)
            if name.startswith("foldstack.") and name != "foldstack.__version__"
        }
        for module, file in FILES.items()
        if module != "__init__"
    }


def list_importers(imports, package):
    """List the modules outside a package that import from it."""
    return {
        module
        for module, others in imports.items()
        if package_of(module) != package and package in map(package_of, others)
    }


def test_the_page_lists_every_package_once(imports):
    assert sorted(ORDER) == sorted(set(map(package_of, imports)))


def test_imports_point_down_the_pages_list(imports):
    upwards = [
        f"{module} -> {other}"
        for module, others in imports.items()
        for other in others
        if ORDER.index(package_of(other)) < ORDER.index(package_of(module))
    ]
    assert not upwards


def test_no_modules_import_each_other_in_a_circle(imports):
    assert set(TopologicalSorter(imports).static_order()) >= imports.keys()


def test_only_configuration_names_a_competitions_modules(imports):
    assert not list_importers(imports, "competitions")


def test_ranking_enters_through_its_row_source_its_keys_and_its_step(imports):
    allowed = {"serving.sources", "commands.settings", "commands.similar"}
    assert list_importers(imports, "ranking") == allowed


def test_each_step_is_a_file_with_a_function_run():
    for step in get_args(Step):
        body = ast.parse(FILES[f"commands.{step}"].read_bytes()).body
        assert "run" in [node.name for node in body if isinstance(node, ast.FunctionDef)]


def test_each_package_has_a_docstring_and_nothing_else():
    for folder in {file.parent for file in FILES.values()} - {SOURCE}:
        module = ast.parse((folder / "__init__.py").read_bytes())
        assert ast.get_docstring(module) and len(module.body) == 1, folder


def test_the_files_that_the_page_names_exist():
    named = re.findall(r"`((?:\w+/)+\w+\.py)`", PAGE)
    assert named
    assert [
        name for name in named if not any((top / name).exists() for top in (SOURCE, ROOT))
    ] == []


def test_few_modules_lie_loose():
    assert len(list(Path(SOURCE).glob("*.py"))) <= 5
