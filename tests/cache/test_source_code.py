import os
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import pytest

import toy
from foldstack.cache.recipe import Recipe
from foldstack.cache.source_code import allow_imports_from, code_key, load
from foldstack.cache.user_code import UserCode, get_user_code

PROJECT = {
    "entry.py": """
import importlib
def f():
    import kit.rates
    from loose import part
    return kit.rates.RATE, part.PART, importlib.import_module("by_name").NAME
""",
    "kit/__init__.py": "",
    "kit/rates.py": "from .deep import RATE",
    "kit/deep.py": "RATE = 1",
    "loose/part.py": "PART = 1",
    "by_name.py": "NAME = 1",
}


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files, folder="."):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def compute_key(target, **arguments):
    with allow_imports_from(None):
        return Recipe(target, arguments).key


@pytest.mark.parametrize("edited", ["kit/deep.py", "loose/part.py", "by_name.py"])
def test_what_made_the_key_is_what_runs_and_the_next_command_sees_an_edit(edited):
    write(PROJECT)
    with allow_imports_from(None):
        key = code_key("entry.f")
        write({edited: PROJECT[edited].replace("1", "2")})
        assert load("entry.f")() == (1, 1, 1)
        assert code_key("entry.f") == key
    with allow_imports_from(None):
        assert code_key("entry.f") != key
        assert sorted(load("entry.f")()) == [1, 1, 2]
    assert not list(Path().rglob("*.pyc"))


def test_a_module_that_a_notebook_imported_is_neither_used_nor_disturbed(monkeypatch):
    write({"imported_before.py": "def f(): return 1"})
    monkeypatch.syspath_prepend(Path.cwd())
    module, finders = import_module("imported_before"), list(sys.meta_path)
    write({"imported_before.py": "def f(): return 2"})
    with allow_imports_from(None):
        assert load("imported_before.f")() == 2
    assert sys.modules.pop("imported_before") is module
    assert sys.meta_path == finders


def test_threads_with_different_code_of_one_name_each_get_their_own():
    codes = []
    for value in range(2):
        write(PROJECT | {"kit/deep.py": f"RATE = {value}"})
        with allow_imports_from(None):
            code_key("entry.f")
            codes.append(UserCode(get_user_code().modules, is_saved=True))

    def compute(value):
        with codes[value].share():
            return load("entry.f")()[0]

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(compute, [0, 1] * 20)) == [0, 1] * 20


@pytest.mark.parametrize("folder", ["libs", "."])
def test_a_library_that_pip_put_in_any_folder_is_not_the_users_code(folder, monkeypatch):
    library = {
        "pipped/__init__.py": "",
        "pipped-1.0.dist-info/METADATA": "Name: pipped\nVersion: 1.0\n",
        "pipped-1.0.dist-info/RECORD": "pipped/__init__.py,,\n",
    }
    write(library | {"beside.py": ""}, folder)
    write({"entry.py": "import pipped, beside\ndef f(): return pipped"})
    monkeypatch.syspath_prepend(Path(folder).absolute())
    imported = import_module("pipped")
    with allow_imports_from(None):
        assert load("entry.f")() is imported
        assert get_user_code().modules.keys() == {"entry", "beside"}
    del sys.modules["pipped"]


def test_an_arguments_file_is_in_the_key_and_is_read_once():
    source = "def f(files, word): return open(files['all'][0]).read(), word"
    write({"entry.py": source, "a.txt": "old", "word": "A plain word names no file."})
    arguments = {"files": {"all": ["a.txt"]}, "word": "word"}
    with allow_imports_from(None):
        key = Recipe("entry.f", arguments).key
        write({"a.txt": "new"})
        assert Recipe("entry.f", arguments)() == ("old", "word")
    assert compute_key("entry.f", **arguments) != key


def test_what_code_writes_to_an_arguments_file_is_not_lost():
    write({"entry.py": "def f(log):\n  with open(log, 'a') as f: f.write('b')", "log.txt": "a"})
    with allow_imports_from(None):
        Recipe("entry.f", {"log": "log.txt"})()
    assert Path("log.txt").read_text() == "ab"


def test_files_and_variables_that_code_names_are_in_its_key(monkeypatch):
    source = """
import os
from pathlib import Path
def f():
    print(os.getenv("RATE"), open("here.txt"), file=open("log.txt", "a"))
    return Path(__file__).with_name("beside.txt").read_text()
"""
    files = dict.fromkeys(["here.txt", "kit/beside.txt", "log.txt"], "1")
    write(files | {"kit/entry.py": source})
    keys = [compute_key("kit.entry.f")]
    monkeypatch.setitem(os.environ, "RATE", "2")
    for name in ("unrelated.txt", *files):
        write({name: "2"})
        keys.append(compute_key("kit.entry.f"))
    assert len(set(keys)) == 4
    assert keys[-1] == keys[-2]


def test_keys_tell_apart_the_types_and_the_order_of_a_mappings_keys():
    write({"entry.py": "def f(rules): pass"})
    rules = [{"a": "x", "1": "y"}, {"1": "y", "a": "x"}, {"a": "x", 1: "y"}]
    assert len({compute_key("entry.f", rules=each) for each in rules}) == 3


def test_the_quick_scan_finds_every_import_of_every_shipped_module():
    from foldstack.cache.source_scan import list_imports, parse_imports, parse_source

    for file in (toy.ROOT / "src").rglob("*.py"):
        source = file.read_bytes()
        quick, whole = parse_imports(source), parse_source(source, file)
        assert list_imports(quick, "foldstack") == list_imports(whole, "foldstack"), file
