import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "foldstack"


def named_in(file):
    """The dotted names that a file imports, inside functions too, or spells out as text."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and "foldstack.competitions" in str(node.value):
            yield "foldstack.competitions"


def module_of(file):
    return ".".join(file.relative_to(SOURCE).with_suffix("").parts)


@pytest.fixture(scope="module")
def imports():
    """For each module of the package, the others that it imports."""
    files = {module_of(file): file for file in SOURCE.rglob("*.py")}

    def module(name):
        return name if name in files or "." not in name else module(name.rpartition(".")[0])

    return {
        own: {
            module(name.removeprefix("foldstack."))
            for name in named_in(file)
            if name.startswith("foldstack.")
        }
        for own, file in files.items()
    }


@pytest.fixture(scope="module")
def parts(imports):
    """The same for packages and top-level modules."""
    found = defaultdict(set)
    for module, others in imports.items():
        part = module.partition(".")[0]
        found[part] |= {other.partition(".")[0] for other in others} - {part}
    return dict(found)


def test_no_modules_import_each_other_in_a_circle(imports):
    assert set(TopologicalSorter(imports).static_order()) >= imports.keys()


def test_only_configuration_names_a_competitions_modules(parts):
    assert [part for part, others in parts.items() if "competitions" in others] == []
