import gc
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from foldstack import UserError
from foldstack.cache.store import DamagedCache, Entry, Store, digest

quick = settings(max_examples=30, derandomize=True, database=None, deadline=None)
plain = st.recursive(
    st.none() | st.integers() | st.text(), lambda inner: st.lists(inner, max_size=3), max_leaves=5
)


@quick
@given(plain, arrays(np.float32, st.integers(0, 9)), st.binary(), st.lists(st.text(), min_size=1))
def test_every_kind_of_artifact_comes_back_as_it_was_written(
    tmp_path_factory, value, array, raw, texts
):
    store = Store(tmp_path_factory.mktemp("store"))
    frame = pl.DataFrame({"名字": texts})
    store.entry("things", 1).write({"value": value, "array": array, "raw": raw, "frame": frame})
    read = store.entry("things", 1)
    assert (read["value"], read["raw"]) == (value, raw)
    assert read["array"].tobytes() == array.tobytes()
    assert read["frame"].equals(frame)


@quick
@given(st.lists(plain, max_size=3), st.lists(plain, max_size=3))
def test_keys_are_equal_only_for_equal_inputs(first, second):
    assert (digest(*first) == digest(*second)) == (first == second)


def test_neighbouring_inputs_do_not_run_together():
    assert digest(1, 23) != digest(12, 3)
    assert digest(np.zeros((2, 3))) != digest(np.zeros((3, 2)))


def test_an_entry_is_built_once(tmp_path):
    calls = []
    for _ in range(2):
        entry = Store(tmp_path).entry("things", "key", build=lambda: calls.append(1) or {"n": 7})
        assert entry["n"] == 7
    assert calls == [1]


@pytest.mark.parametrize("file", ["array.npy", "manifest.json"])
def test_an_entry_with_a_truncated_file_is_built_again(tmp_path, file):
    def entry():
        return Store(tmp_path).entry("things", build=lambda: {"array": np.arange(100)})

    os.truncate(entry().ensure().path / file, 20)
    assert not entry().exists()
    assert entry()["array"].tolist() == list(range(100))


def flip(file, at):
    content = bytearray(file.read_bytes())
    content[at] ^= 1
    file.write_bytes(content)


def test_any_changed_byte_of_a_saved_entry_is_named_and_nothing_is_removed(tmp_path):
    written = {"n": 7, "array": np.arange(3), "raw": b"abc", "frame": pl.DataFrame({"a": [1]})}
    Store(tmp_path).entry("things", build=lambda: written).save_to(tmp_path / "run")
    for file in list((tmp_path / "run").iterdir()):
        for at in range(file.stat().st_size):
            flip(file, at)
            with pytest.raises(UserError, match="run is missing or damaged"):
                dict(Entry(tmp_path / "run", "key"))
            flip(file, at)
    assert Entry(tmp_path / "run", "key")["n"] == 7


@pytest.mark.parametrize("is_copied", [False, True])
def test_a_changed_file_is_built_again_only_when_it_is_needed(tmp_path, is_copied):
    calls = []

    def entry():
        return Store(tmp_path).entry(
            "things", build=lambda: calls.append(1) or {"a": b"a", "b": b"b"}
        )

    flip(entry().ensure().path / "b", 0)
    assert (entry()["a"], "b" in entry(), calls) == (b"a", True, [1])
    if is_copied:
        entry().save_to(tmp_path / "run")
    read = Entry(tmp_path / "run", "key") if is_copied else entry()
    assert (read["b"], calls) == (b"b", [1, 1])


@pytest.mark.parametrize(("at", "builds"), [(10, 1), (-20, 2), (-6, 2), (-1, 2)])
def test_a_frames_columns_need_only_its_footer_to_be_whole(tmp_path, at, builds):
    frame, calls = pl.DataFrame({"a": range(100), "b": "text"}), []

    def entry():
        return Store(tmp_path).entry("things", build=lambda: calls.append(1) or {"frame": frame})

    flip(entry().ensure().path / "frame.parquet", at)
    empty = entry().scan_empty("frame").collect()
    assert (empty.schema, empty.height, len(calls)) == (frame.schema, 0, builds)
    assert entry().scan("frame").collect().equals(frame)


def test_a_damaged_entry_that_cannot_build_itself_is_removed(tmp_path):
    Store(tmp_path).entry("things").write({"a": b"a"})
    flip((entry := Store(tmp_path).entry("things")).path / "a", 0)
    with pytest.raises(DamagedCache):
        entry["a"]
    assert not entry.path.exists()


def test_an_entry_of_format_1_opens_and_gains_checksums_when_it_is_copied(tmp_path):
    (tmp_path / "model.txt").write_bytes(b"abc")
    values = {"pair": [1, 2], "means": {"1": float("inf")}, "$foldstack": {"$foldstack": ["set"]}}
    manifest = {"files": {"model.txt": ["model.txt", 3]}, "values": values}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    Entry(tmp_path, "key").save_to(tmp_path / "copy")
    for folder in (tmp_path, tmp_path / "copy"):
        assert dict(Entry(folder, "key")) == values | {"model.txt": b"abc"}
    flip(tmp_path / "copy/model.txt", 0)
    assert not Entry(tmp_path / "copy", "key").is_whole()


def test_a_failed_write_leaves_nothing(tmp_path):
    entry = Store(tmp_path).entry("things")
    with pytest.raises(TypeError):
        entry.write({"array": np.arange(3), "unwritable": object()})
    assert list((tmp_path / "things").iterdir()) == []


def test_writers_of_one_key_all_succeed(tmp_path):
    def read(_):
        return Store(tmp_path).entry("things", build=lambda: {"a": np.arange(10**5)})["a"].sum()

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(read, range(16))) == {sum(range(10**5))}


def test_a_saved_copy_outlives_the_store_without_the_artifacts_that_only_save_time(tmp_path):
    entry = Store(tmp_path / "cache").entry("s", build=lambda: {"_big": b"1", "state": b"2"})
    entry.save_to(tmp_path / "run")
    for file in entry.path.iterdir():
        file.unlink()
    assert dict(Entry(tmp_path / "run", entry.key)) == {"state": b"2"}


@pytest.mark.parametrize(
    "array",
    [
        np.arange(12.0).reshape(3, 4).T,
        np.arange(24).reshape(4, 6)[::2, 1::2],
        np.empty((0, 3), dtype=np.float32),
        np.array(7),
        np.array([True, False]),
        np.array(["名字", "b"]),
        np.array(["2020-01-01"], dtype="datetime64[us]"),
    ],
)
def test_an_array_is_written_as_numpy_writes_it(tmp_path, array):
    entry = Store(tmp_path).entry("things", build=lambda: {"a": array}).ensure()
    np.save(tmp_path / "a.npy", array)
    assert (entry.path / "a.npy").read_bytes() == (tmp_path / "a.npy").read_bytes()


def test_threads_read_arrays_while_garbage_with_finalisers_is_collected(tmp_path):
    class Garbage:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            time.sleep(1e-4)  # Lets another thread in, as closing a file or a booster does.

    entry = Store(tmp_path).entry("things", build=lambda: {"array": np.arange(3)}).ensure()

    def read(depth):
        if depth:
            return read(depth - 1)
        Garbage()
        return entry["array"].sum()

    before = gc.get_threshold()
    try:
        with ThreadPoolExecutor(4) as pool:
            for threshold in range(5, 60):
                gc.set_threshold(threshold, 10**6)
                assert set(pool.map(read, range(12))) == {3}
    finally:
        gc.set_threshold(*before)
