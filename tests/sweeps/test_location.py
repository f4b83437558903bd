"""Studies that earlier releases kept in the cache."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from filelock import FileLock

import toy
from foldstack.sweeps.location import move_old_studies
from foldstack.system.terminal import Terminal


def write_study(file, value):
    file.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("CREATE TABLE trials (value)")
        database.executemany("INSERT INTO trials VALUES (?)", [(value,)] * 5000)
    return file


def read_values(file):
    with closing(sqlite3.connect(file)) as database:
        return {value for (value,) in database.execute("SELECT value FROM trials")}


@pytest.mark.parametrize("step", ["clean", "features"])
def test_a_command_moves_every_competitions_studies(tmp_path, step):
    toy.write(tmp_path / "data")
    names = ("custom", "other_demo")
    for name in names:
        write_study(tmp_path / "out/models" / name / "studies/key.db", name)
    toy.run(tmp_path, step=step)
    shutil.rmtree(tmp_path / "out/models")
    for name in names:
        assert read_values(tmp_path / "out/studies" / name / "key.db") == {name}


def test_a_study_in_use_is_moved_only_once_it_is_free(tmp_path, capsys):
    old = write_study(tmp_path / "models/c/studies/key.db", 1)
    with FileLock(old.with_suffix(".lock")):
        move_old_studies(tmp_path, Terminal())
    assert old.exists()
    assert "another command is using it" in capsys.readouterr().out
    move_old_studies(tmp_path, Terminal())
    assert list(tmp_path.rglob("*.db")) == [tmp_path / "studies/c/key.db"]


def test_a_study_replaces_no_other_and_an_interrupted_move_leaves_no_twin(tmp_path):
    first = write_study(tmp_path / "studies/c/key.db", 1)
    old = write_study(tmp_path / "models/c/studies/key.db", 2)
    move_old_studies(tmp_path, Terminal())
    shutil.copy(first, old)
    move_old_studies(tmp_path, Terminal())
    studies = {file.name: read_values(file) for file in tmp_path.rglob("*.db")}
    assert studies == {"key.db": {1}, "key-2.db": {2}}


def test_a_study_that_was_killed_while_writing_moves_without_the_half_written_change(tmp_path):
    live = write_study(tmp_path / "live/key.db", 1)
    with closing(sqlite3.connect(live)) as database:
        database.execute("PRAGMA cache_size = 1")  # So that changes reach the file before a commit.
        database.execute("UPDATE trials SET value = 'unfinished'")
        killed = shutil.copytree(live.parent, tmp_path / "models/c/studies")
    assert b"unfinished" in (killed / "key.db").read_bytes()
    move_old_studies(tmp_path, Terminal())
    assert read_values(tmp_path / "studies/c/key.db") == {1}
