"""A disk that is full, or that may not be written to."""

import errno
import os
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import toy
from foldstack import UserError
from foldstack.cache.store import Store
from foldstack.system.faults import explain_faults, find_disk_fault

slow = pytest.mark.slow


@pytest.fixture
def room_for(monkeypatch, capsys):
    """Within it no file grows past a size, which stops each library's writer as a full disk does.

    Output is captured in memory, and no bytecode is written: Python would keep it cut short.
    """
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    @contextmanager
    def limited(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited


@pytest.fixture
def read_only():
    if not hasattr(os, "geteuid") or os.geteuid() == 0:
        pytest.skip("permissions bind only an ordinary POSIX user")
    changed = {}

    def make(folder):
        for path in [folder, *folder.rglob("*")]:
            changed[path] = path.stat().st_mode
            path.chmod(changed[path] & ~0o222)

    yield make
    for path, mode in changed.items():
        path.chmod(mode)


def test_an_array_that_was_cut_short_is_never_stored(tmp_path, room_for):
    entry = Store(tmp_path).entry("things")
    with pytest.raises(OSError, match=os.strerror(errno.EFBIG)), room_for(200):
        entry.write({"array": np.arange(30)})
    assert not entry.exists()


@pytest.mark.parametrize(
    ("job", "sizes"),
    [
        ("job", [3000]),
        pytest.param("job", [0, 12_000, 25_000], marks=slow),
        pytest.param("predict", [0, 200], marks=slow),
        pytest.param("scorecard", [20_000], marks=slow),
        pytest.param("eda", [3000, 15_000], marks=slow),
        pytest.param("sweep", [30_000, 100_000], marks=slow),
        ("demo_data", [3000]),
    ],
)
def test_a_full_disk_is_named_and_costs_no_finished_work(cold, undisturbed, room_for, job, sizes):
    expected = undisturbed(job)
    for size in sizes:
        before = cold.finished()
        message = r"Cannot write in .*out: .* set output_dir"
        with pytest.raises(UserError, match=message), room_for(size):
            cold.run(job)
        assert before.items() <= cold.finished().items()
        assert [run.name for run in (cold.out / "submissions/shop").iterdir()] == ["first"]
        assert not cold.unfinished()
    assert cold.product(job) == expected


@slow
def test_a_full_disk_can_be_cleaned(shop, room_for):
    with room_for(0):
        freed = shop.run(step="clean").table["bytes_freed"][0]
    assert freed > 0


def test_another_error_is_not_passed_off_as_the_disks(tmp_path):
    with pytest.raises(OSError, match="libgomp"), explain_faults(tmp_path, "output_dir"):
        raise OSError("libgomp.so.1: cannot open shared object file")


def test_an_output_dir_that_cannot_be_made_is_named(shop):
    with pytest.raises(UserError, match=r"train\.csv.*set output_dir"):
        shop.run(output_dir=shop.data / "train.csv" / "out")


def test_a_read_only_output_dir_is_named_and_its_runs_can_still_be_listed(shop, read_only):
    read_only(shop.out)
    for job in ("job", "predict", "scorecard", "eda", "demo_data"):
        with pytest.raises(UserError, match=r"Permission denied.*set output_dir"):
            shop.run(job)
    assert shop.run(step="leaderboard").table["run"].to_list() == ["first"]


def test_only_output_dir_is_written_to(shop, undisturbed, read_only, tmp_path, monkeypatch):
    read_only(shop.folder)
    monkeypatch.chdir(shop.folder)
    assert shop.product(output_dir=tmp_path / "elsewhere") == undisturbed()
    assert shop.product("demo_data", demo={"dir": tmp_path / "made"}) == undisturbed("demo_data")


@slow
def test_numba_having_nowhere_to_keep_its_code_is_named(tmp_path, monkeypatch):
    toy.write(tmp_path / "data")
    (tmp_path / "shop.yaml").write_text("blocks: {twice: {_target_: quick.block}}")
    (tmp_path / "quick.py").write_text(
        "import numba, polars as pl\n"
        "def twice(x): return 2 * x\n"
        "def block(rows):\n"
        "    return rows.select(y=pl.col('x') * numba.njit(cache=True)(twice)(1))\n"
    )
    monkeypatch.setenv("NUMBA_CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "quick.py" / "nowhere"))
    done = toy.cli(tmp_path, "competition=shop.yaml", "data_dir=data", "model=linear")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "NUMBA_CACHE_DIR" in done.stderr


def test_a_disk_fault_is_found_after_a_message_too_long_for_a_quadratic_search():
    error = RuntimeError("x" * 10**6 + ": No space left on device (os error 28): a.parquet")
    assert find_disk_fault(error) == ("No space left on device", "a.parquet")
