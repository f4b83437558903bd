"""The names that released runs, YAML and the manual hold. If one of these fails, mend the code."""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import foldstack
import toy


def listed(file):
    """Each line's dotted name, with its arguments if it has brackets."""
    for line in Path(__file__).with_name(file).read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            name, arguments = re.fullmatch(r"([\w.]+)(\(.*\))?", line).groups()
            yield name, arguments and re.findall(r"\w+=?", arguments)


def faults(file, check):
    for name, arguments in listed(file):
        try:
            found = resolve_name(name)
            if arguments is not None:
                check(inspect.signature(found), arguments)
        except (ImportError, AttributeError, TypeError) as error:
            yield f"{name}: {error}"


def bind_as_yaml_does(signature, arguments):
    """With every key, and with only the required ones."""
    inputs = [name for name in arguments if name == "_"]
    keys = [name for name in arguments if name != "_"]
    signature.bind(*inputs, **{name.rstrip("="): None for name in keys})
    signature.bind(*inputs, **{name: None for name in keys if not name.endswith("=")})


def bind_as_python_does(signature, arguments):
    """By name, and in order."""
    bind_as_yaml_does(signature, arguments)
    required = [name for name in arguments if not name.endswith("=")]
    for name, value in signature.bind(*required).arguments.items():
        if isinstance(value, str) and value not in (name, "_"):
            raise TypeError(f"{name} stands in the place of {value}")


def test_every_released_target_loads_and_takes_its_arguments():
    assert list(faults("targets.txt", bind_as_yaml_does)) == []


def test_every_name_in_the_released_manual_exists_and_takes_its_arguments():
    assert list(faults("documented_names.txt", bind_as_python_does)) == []


def test_a_result_has_the_attributes_that_the_manual_shows(tmp_path):
    rows = toy.table(120)
    frames = {"train": rows[:100], "test": rows[100:].drop("target")}
    keys = {"output_dir": tmp_path, "threads": 1}
    result = foldstack.run("custom", "cv.folds=2", model="linear", **frames, **keys)
    assert result.score == result.scores["stack"]["oof"]
    assert result.oof.columns == ["id", "fold", "target", "linear", "stack"]
    assert result.submission.height == 20
    table = foldstack.run("custom", step="leaderboard", **keys).table
    assert table["run"].to_list() == [result.folder.name]
