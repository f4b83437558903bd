"""foldstack beside our own pandas version of the "simple features" kernel, on Home Credit's files.

    python -m benchmarks.simple_features DIR [--baseline-folds 1]

Features: each is a new process that starts from the CSV files, with no cache but the system's.
"In memory" does the kernel's job with our reader and blocks.py, and ends with one frame. The
command `step=features` also hashes and caches every table, guards against leaks, builds training
and test rows apart, and stores the matrices.
Fold loop: both sides get the same ten folds. The kernel's is run on the first --baseline-folds
only; ours is the whole command with `model=lightgbm`, report included, on cached features.
"""

import argparse
import tempfile
import time
from itertools import islice
from pathlib import Path

import yaml

from benchmarks.measuring import (
    ROOT,
    foldstack_command,
    in_new_process,
    measured,
    print_table,
)
from benchmarks.simple_features import definition as kernel
from foldstack.system.resources import peak_memory, usable_threads

BLOCKS = {
    "application": ["rows"],
    "bureau": ["bureau", "bureau_balance"],
    **{name: [name] for name in ("previous", "pos", "instalments", "cards")},
}


def write_competition(data: Path, file: Path) -> None:
    """Write Home Credit's YAML with the kernel's blocks and folds. This is not timed."""
    import polars as pl

    shipped = yaml.safe_load((ROOT / "conf/competition/home_credit.yaml").read_text("utf-8"))
    tables = shipped["tables"] | {"rows": {"file": "application_t*.csv", "types": shipped["types"]}}

    def levels(name: str) -> dict[str, list[str]]:
        texts = [column for column, kind in tables[name]["types"].items() if kind == "text"]
        files = sorted(data.glob(tables[name]["file"]), reverse=True)
        scans = [pl.scan_csv(path, infer_schema=False).select(texts) for path in files]
        distinct = pl.all().drop_nulls().unique(maintain_order=True).implode()
        return pl.concat(scans).select(distinct).collect().row(0, named=True) if texts else {}

    blocks = {}
    for name, read in BLOCKS.items():
        block = {"_target_": f"{__package__}.blocks.{name}", "tables": read}
        known = {column: values for table in read for column, values in levels(table).items()}
        blocks[name] = block | ({"levels": known} if known else {})
        if name == "application":
            # The kernel's coding has no place for the gender XNA, whose four rows it drops.
            known["CODE_GENDER"].sort(key="XNA".__eq__)
        else:
            blocks[name]["key"] = kernel.APPLICANT
    kept = ("train", "test", "id", "target", "metric", "types", "tables")
    numbers = [column for column, kind in shipped["types"].items() if kind != "text"]
    competition = {key: shipped[key] for key in kept} | {
        "cv": {"scheme": "kfold", "folds": kernel.FOLDS, "seed": kernel.FOLD_SEED},
        "blocks": blocks,
        "include": [*numbers, *BLOCKS],
    }
    file.write_text(yaml.safe_dump(competition, sort_keys=False), encoding="utf-8")


def kernel_features(data: Path, file: Path) -> tuple[float, float]:
    start = time.perf_counter()
    from benchmarks.simple_features.with_pandas import features

    frame = features(data)
    figures = time.perf_counter() - start, peak_memory() / 1e6
    frame.to_parquet(file, index=False)
    return figures


def our_features(data: Path, file: Path) -> tuple[float, float]:
    start = time.perf_counter()
    import polars as pl

    from benchmarks.simple_features import blocks
    from foldstack.data.tables.options import ReadOptions
    from foldstack.data.tables.reading import read_table
    from foldstack.data.tables.sources import Source
    from foldstack.features.blocks import normalise_feature

    competition = yaml.safe_load(file.read_text("utf-8"))

    def read(file: str, types: dict[str, str], **linking: str) -> pl.DataFrame:
        return read_table(Source(data / file), ReadOptions(types=types))[0]

    def build(name: str, *frames: pl.DataFrame) -> pl.DataFrame:
        known = {
            key: values for key, values in competition["blocks"][name].items() if key == "levels"
        }
        frame = getattr(blocks, name)(*frames, **known)
        return pl.DataFrame(
            [c if c.name == kernel.APPLICANT else normalise_feature(name, c) for c in frame]
        )

    children = [
        build(name, *(read(**competition["tables"][table]) for table in tables))
        for name, tables in list(BLOCKS.items())[1:]
    ]
    rows = (read(competition[role], competition["types"]) for role in ("train", "test"))
    frame = pl.concat(rows, how="diagonal_relaxed")
    frame = frame.with_columns(build("application", frame)).drop(pl.selectors.string())
    while children:
        frame = frame.join(children.pop(0), on=kernel.APPLICANT, how="left", maintain_order="left")
    figures = time.perf_counter() - start, peak_memory() / 1e6
    frame.write_parquet(file.with_suffix(".parquet"))
    return figures


def preload(data: Path) -> Path:
    for file in data.glob("*.csv"):
        with file.open("rb") as stream:
            while stream.read(2**22):
                pass
    return data


def compare(data: Path, theirs: Path, output: Path) -> str:
    """Fail unless every value is equal as float32, counting infinity as missing."""
    import numpy as np
    import polars as pl

    from foldstack.cache.store import Store
    from foldstack.core.matrix import Matrix

    def equal(values: np.ndarray, column: pl.Series) -> None:
        expected = column.cast(pl.Float32).to_numpy()
        expected = np.where(np.isfinite(expected), expected, np.nan)
        np.testing.assert_allclose(values, expected, rtol=1e-5, atol=1e-6, err_msg=column.name)

    frame = pl.read_parquet(theirs).drop("TARGET")
    (folder,) = output.glob("features/simple_features*")
    by_rows = {
        len(m): m for m in map(Matrix.from_artifacts, Store(folder).list_entries("matrices"))
    }
    cells, in_memory = 0, pl.read_parquet(output / "simple_features.parquet")
    in_memory = frame.select(kernel.APPLICANT).join(
        in_memory, kernel.APPLICANT, maintain_order="left"
    )
    for name in frame.columns:
        equal(in_memory[name].to_numpy(), frame[name])
    for role in ("train", "test"):
        ids = pl.read_csv(data / f"application_{role}.csv", columns=[kernel.APPLICANT])
        matrix, rows = by_rows[len(ids)], ids.with_row_index("row").join(frame, on=kernel.APPLICANT)
        places = {column.name: place for place, column in enumerate(matrix.columns)}
        assert places.keys() <= set(frame.columns), places.keys() - set(frame.columns)
        for name in frame.columns[1:]:
            if name in places:
                values = (
                    matrix.values[rows["row"], places[name]] + matrix.columns[places[name]].offset
                )
                equal(values, rows[name])
                cells += len(values)
            elif role == "train":
                assert rows[name].n_unique() == 1, f"{name} is left out, but is not constant"
    return f"{cells:,} values of {len(places)} features are equal, of {frame.width - 1} in all."


def kernel_loop(theirs: Path, run: Path, folds: int) -> list:
    import pandas as pd
    from sklearn.metrics import roc_auc_score

    from benchmarks.simple_features.with_pandas import fold_fits

    oof = pd.read_parquet(run / "oof.parquet").astype({"id": int}).set_index("id")
    fits = fold_fits(pd.read_parquet(theirs), oof["fold"], usable_threads())
    seconds, rounds, predicted = zip(*islice(fits, folds), strict=True)
    both = oof.join(pd.concat(predicted).rename("kernel"), how="inner")
    areas = [roc_auc_score(both["target"], both[name]) for name in ("kernel", "lightgbm")]
    return [sum(seconds), rounds, len(both), *areas, peak_memory() / 1e6]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--baseline-folds", type=int, default=1, help="0 skips the fold loops")
    given = parser.parse_args()
    data = given.data.resolve()
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder)
        file, theirs = output / "simple_features.yaml", output / "kernel.parquet"
        in_new_process(write_competition, data, file)
        keys = {"competition": file, "data_dir": data, "output_dir": output}
        full = {"competition": "home_credit", "output_dir": output / "full"}
        figures = {
            "the kernel's, in pandas": in_new_process(kernel_features, preload(data), theirs),
            "the kernel's, in memory": in_new_process(our_features, preload(data), file),
        }
        for name, changes in {"the kernel's": {}, "our own set": full}.items():
            command = foldstack_command(keys | changes | {"data_dir": preload(data)})
            figures[f"{name}, step=features"] = measured([*command, "step=features"], ROOT)
        rows = ([name, f"{s:.1f}", f"{memory:,.0f}"] for name, (s, memory) in figures.items())
        print_table(["features", "seconds", "peak MB"], rows)
        print(in_new_process(compare, data, theirs, output), flush=True)
        if folds := given.baseline_folds:
            ours = measured(foldstack_command(keys | {"model": "lightgbm", "run": "ours"}), ROOT)
            (run,) = output.glob("submissions/*/ours")
            seconds, rounds, count, *areas, memory = in_new_process(kernel_loop, theirs, run, folds)
            sides = {
                f"kernel: {folds} in {seconds:.0f} s, best rounds {rounds}, scaled to ten": (
                    seconds * kernel.FOLDS / folds,
                    memory,
                ),
                "foldstack: all ten": ours,
            }
            print_table(
                ["fold loop", "seconds", "peak MB", f"AUC on the same {count:,} rows"],
                (
                    [name, f"{s:.0f}", f"{peak:,.0f}", f"{area:.4f}"]
                    for (name, (s, peak)), area in zip(sides.items(), areas, strict=True)
                ),
            )
