"""Time of the feature export, of named plots and of similar lists, each at two sizes.

    python -m benchmarks.exports [--scale 0.1] [--trivago DATA_DIR]

The generated used cars and rentals are at --scale and at ten times that. Each command is a fresh
process, after one that fills the cache. --trivago also counts the ties in that log's lists.
"""

import argparse
import resource
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measuring import foldstack_command, measured, print_table

PLOTS = {
    "eda.columns": "[power,brand,days_in_use]",
    "eda.pairs": "[[brand,price],[power,days_in_use],[regDate,bodyType],[bodyType,fuelType]]",
}
COMMANDS: dict[str, dict[str, Any]] = {
    "step=features": {"competition": "used_car", "step": "features"},
    "export=csv": {"competition": "used_car", "step": "features", "export": "csv"},
    "export=parquet": {"competition": "used_car", "step": "features", "export": "parquet"},
    "step=eda": {"competition": "used_car", "step": "eda"},
    "3 columns and 4 pairs": {"competition": "used_car", "step": "eda", **PLOTS},
    "step=similar": {"competition": "car_rental", "step": "similar"},
}


def measure(keys: dict[str, Any]) -> tuple[float, float, float]:
    """Return a command's seconds, CPU seconds and peak megabytes."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    seconds, megabytes = measured(foldstack_command(keys))
    return seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, megabytes


def time_commands(scale: float, output: Path) -> Iterator[list[str]]:
    filled = set()
    for name, keys in COMMANDS.items():
        costs = []
        for size in (scale, 10 * scale):
            sized = keys | {"demo.scale": size, "output_dir": output / str(size)}
            if (keys["competition"], size) not in filled:
                filled.add((keys["competition"], size))
                measure(sized)
            costs.append(measure(sized))
        cells = [f"{wall:.1f} s, {cpu:.1f} CPU s, {mb:,.0f} MB" for wall, cpu, mb in costs]
        yield [name, *cells, f"{costs[1][1] / costs[0][1]:.1f}"]


def count_ties(data_dir: Path, output: Path) -> Iterator[list[str]]:
    import polars as pl

    keys = {"competition": "trivago", "data_dir": data_dir, "step": "similar"}
    measure(keys | {"output_dir": output})
    lists = pl.read_csv(next(output.rglob("similar.csv")))
    shares = {
        "cosine 1": lists["cosine"] > 1 - 1e-6,
        "tied by cosine": lists["car_id", "cosine"].is_duplicated(),
        "tied by attributes too": lists["car_id", "cosine", "attribute_distance"].is_duplicated(),
        "for a car with its own vector": lists["car_has_own_vector"],
    }
    yield from ([name, f"{flags.mean():.1%}"] for name, flags in shares.items())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--scale", type=float, default=0.1)
    parser.add_argument("--trivago", type=Path, metavar="DATA_DIR")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        header = ["command", f"scale {given.scale:g}", f"scale {10 * given.scale:g}", "CPU ratio"]
        print_table(header, time_commands(given.scale, Path(folder)))
        if given.trivago:
            print()
            print_table(
                ["rows of the lists", "share"], count_ties(given.trivago, Path(folder, "t"))
            )


if __name__ == "__main__":
    main()
