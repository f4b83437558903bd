"""Which models earn a place in the standard preset.

    python -m benchmarks.portfolio STORE FOLDER...

Each FOLDER holds one fold of the tables, as benchmarks/tables.py describes. Never give the fold
whose errors are reported. Every model in candidates.yaml is trained on every table, once, and its
predictions and seconds are kept in STORE. To try a new model, add it there and run this again.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from omegaconf import OmegaConf

from benchmarks.measuring import print_table
from benchmarks.portfolio import choosing
from benchmarks.portfolio.collecting import collect
from benchmarks.tables import find_tables

CANDIDATES = Path(__file__).with_name("candidates.yaml")


def list_choices(evidence: list[choosing.Evidence], first: str, count: int) -> Iterator[list[str]]:
    chosen = choosing.choose_models(evidence, first, count)
    held_out = choosing.leave_each_table_out(evidence, first, count)
    for size, name in enumerate(chosen):
        error, seconds = choosing.average_logs(evidence, chosen[: size + 1])
        ratios = np.exp(np.array([error, held_out[size]]) - held_out[0])
        yield [name, *(f"{ratio:.4f}" for ratio in ratios), f"{np.exp(seconds):.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("store", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    parser.add_argument("--first", default="lightgbm_generated", help="a model that suits all")
    parser.add_argument("--count", type=int, default=10)
    given = parser.parse_args()
    models = OmegaConf.to_container(OmegaConf.load(CANDIDATES))
    tables = [table for folder in given.folders for table in find_tables(folder, given.only)]
    for table in tables:
        collect(table, models, given.store)
    evidence = [choosing.Evidence.read(given.store, table, models) for table in tables]
    header = ["model added", "error", "error, each table left out", "seconds of one core"]
    print_table(header, list_choices(evidence, given.first, given.count))


if __name__ == "__main__":
    main()
