"""What is moved to temporary files keeps its values, and leaves nothing behind."""

import sys
import time
from datetime import datetime

import numpy as np
import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

import toy
from foldstack.cache import binary, spill


@pytest.fixture
def moved(monkeypatch):
    """Make the smallest frame worth spilling. Gives the sizes that were taken from files."""
    sizes, allocate = [], spill._Files.allocate
    monkeypatch.setattr(spill._Files, "allocate", lambda f, n: sizes.append(n) or allocate(f, n))
    for name, value in {
        "MIN_SPILLED_BYTES": 1,
        "CELLS_PER_PIECE": 500,
        "FILE_BYTES": 2**16,
    }.items():
        monkeypatch.setattr(spill, name, value)
    return sizes


def test_frames_and_arrays_outlast_their_command(tmp_path, moved):
    frame = toy.add_text(toy.table()).with_columns(
        at=datetime(2024, 5, 1), z=pl.when(pl.col("z") > 0).then("z"), words=pl.concat_list("city")
    )
    assert spill.spill(frame) is frame
    with spill.keep_within(10**5, tmp_path, spills_from=0):
        copies = spill.spill(frame), spill.collect(frame.lazy())
        array = spill.allocate((400, 2), np.float32)
        array[:] = frame["x", "noise"].to_numpy()
    for copy in copies:
        assert_frame_equal(copy, frame, check_exact=True)
    assert np.array_equal(array, frame["x", "noise"].to_numpy().astype(np.float32))
    assert len(moved) > 10 and not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_run_and_its_predictions_are_the_same_when_all_is_spilled(
    tmp_path, monkeypatch, moved, suffix
):
    frame = toy.add_text(toy.table()).with_columns(day=pl.date(2024, 1, 1 + pl.col("id") % 28))
    toy.write(tmp_path / "data", frame)
    getattr(frame.drop("target"), f"write_{suffix}")(new := tmp_path / f"new.{suffix}")

    def run(output):
        trained = toy.run(tmp_path, "cv.folds=2", output_dir=tmp_path / output)
        predicted = toy.run(tmp_path, step="predict", test=new, output_dir=tmp_path / output)
        return trained.oof, trained.submission, predicted.submission

    usual = run("usual")
    assert not moved
    monkeypatch.setattr("foldstack.commands.dispatch.SPILLED_FROM_SHARE", 0)
    monkeypatch.setattr("foldstack.data.tables.batches.PIECE_BYTES", 5000)
    monkeypatch.setattr("foldstack.data.tables.batches.MIN_BATCH_BYTES", 5000)
    monkeypatch.setattr("foldstack.data.tables.batches.MIN_BYTES_PER_COLUMN", 1)
    monkeypatch.setattr("foldstack.runs.prediction.ROWS_PER_STACKING", 150)
    for found, expected in zip(run("spilled"), usual, strict=True):
        assert_frame_equal(found, expected, check_exact=True)
    assert moved


def test_predicting_adds_nothing_to_the_cache(tmp_path):
    toy.write(tmp_path / "data")
    toy.run(tmp_path, "cv.folds=2")
    toy.table(seed=1).write_csv(new := tmp_path / "new.csv")
    before = set(tmp_path.glob("out/[fm]*/**/*"))
    assert toy.run(tmp_path, step="predict", test=new).submission.height == 400
    assert set(tmp_path.glob("out/[fm]*/**/*")) == before


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the mapping's pages in /proc")
def test_a_mapped_array_gives_way_when_memory_is_full(tmp_path):
    def count_resident():
        return sum(m.rss for m in psutil.Process().memory_maps() if m.path.endswith("large.npy"))

    np.save(file := tmp_path / "large.npy", np.ones(2**19))
    roomy = binary.read("array", file)
    assert roomy.sum() == 2**19 and count_resident() >= roomy.nbytes
    del roomy
    with spill.keep_within(10**7, tmp_path, spills_from=0):
        tight, deadline = binary.read("array", file), time.monotonic() + 20
        assert tight.sum() == 2**19
        while count_resident() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert not count_resident() and tight.sum() == 2**19


@pytest.mark.parametrize(("limit", "batches"), [(2_000, 3), (10_000, 1)])
def test_columns_are_collected_a_batch_at_a_time(monkeypatch, limit, batches):
    frame, reads = pl.DataFrame({f"x{n}": np.arange(100) + n for n in range(7)}), []
    counted = frame.lazy().map_batches(lambda rows: reads.append(1) or rows)
    monkeypatch.setattr("foldstack.cache.spill.choose_batch_bytes", lambda: limit)
    assert pl.DataFrame(list(spill.collect_columns(counted, 100))).equals(frame)
    assert len(reads) == batches
