"""Time and OOF score of each model on the GPU and on the CPU.

    python -m benchmarks.gpu [TABLES_FOLDER] [--rows 1000000] [--models xgboost] [--threads 16]

The tables are those of the folder, laid out as in benchmarks/tables.py, and a generated one whose
score is no evidence of quality. Each time is that of the command line, with the features cached.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.measuring import foldstack_command, in_new_process, measured, print_table
from benchmarks.predicting import write_rows
from benchmarks.tables import find_tables


def compare(name: str, keys: dict[str, Any], models: list[str]) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as out:
        keys = keys | {"output_dir": out}
        measured(foldstack_command(keys | {"step": "features"}))
        cells: list[str] = []
        for model, device in product(models, ("cpu", "cuda")):
            choice = {"preset" if model == "standard" else "model": model, "device": device}
            seconds, _ = measured(foldstack_command(keys | choice | {"run": model + device}))
            scores = json.loads(next(Path(out).rglob(f"{model}{device}/scores.json")).read_text())
            cells += [f"{seconds:.1f} s", f"{scores['stack']['oof']:.5g}"]
            if device == "cuda":
                yield [name, model, *cells[-4:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tables", type=Path, nargs="?")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--models", default="xgboost,catboost,mlp")
    parser.add_argument("--threads", type=int, default=16)
    options = parser.parse_args()
    tables = {t.name: t.keys for t in find_tables(options.tables)} if options.tables else {}
    with tempfile.TemporaryDirectory() as scratch:
        if options.rows:
            in_new_process(write_rows, train := Path(scratch, "train.csv"), options.rows, True)
            generated = {"competition": "custom", "train": str(train), "target": "target"}
            tables[f"generated, {options.rows:,} rows"] = generated
        rows = (
            row
            for name, keys in tables.items()
            for row in compare(name, keys | {"threads": options.threads}, options.models.split(","))
        )
        print_table(["table", "model", "CPU", "OOF", "GPU", "OOF"], rows)


if __name__ == "__main__":
    main()
