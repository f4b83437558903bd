"""What forecasts gain on real series, and what they cost at two sizes.

    python -m benchmarks.forecasts scores FOLDER METRIC [COMPETITION.yaml]
    python -m benchmarks.forecasts cost

FOLDER holds data/ and answers.csv, which has the id and the target. The default preset runs with
and without its forecast, or else against the given YAML.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measuring import foldstack_command, in_new_process, measured, print_table
from foldstack.core.labels import Labels, Task
from foldstack.validation.metrics import get_metric

DAYS, HORIZON, STORES = 1_000, 28, 10


def score(folder: Path, metric: str, rival: str | None, scratch: Path) -> Iterator[list[str]]:
    answers = pl.read_csv(folder / "answers.csv")
    key, target = answers.columns
    usual = {"competition": "custom", "data_dir": folder / "data", "output_dir": scratch}
    without = {"series": "false"} | ({"competition": rival} if rival else {})
    for name, keys in {"default": {}, "without": without}.items():
        seconds, _ = measured(foldstack_command(usual | keys | {"metric": metric, "run": name}))
        (run,) = scratch.glob(f"submissions/*/{name}")
        both = answers.join(pl.read_csv(run / "submission.csv"), on=key)
        labels = Labels(Task("regression"), both[target].to_numpy())
        held_out = get_metric(metric).load_score_function()(labels, both[:, -1].to_numpy())
        oof = json.loads((run / "scores.json").read_text())["stack"]["oof"]
        yield [name, f"{oof:.4f}", f"{held_out:.4f}", f"{seconds:.1f}"]


def write_sales(folder: Path, items: int) -> None:
    random = np.random.default_rng(0)
    day, series = np.divmod(np.arange(DAYS * STORES * items), STORES * items)
    promotion = random.random(len(day)) < 0.1
    rate = random.normal(3, 1, STORES * items)[series] + 0.3 * promotion + 0.2 * (day % 7 > 4)
    sales = random.poisson(np.exp(rate + 0.3 * np.sin(day * 2 * np.pi / 365)))
    columns = {"store": series % STORES, "item": series // STORES, "promotion": promotion}
    date = pl.Series(day + 18_000).cast(pl.Date)
    frame = pl.DataFrame({"date": date, **columns, "sales": sales}).with_row_index("id")
    folder.mkdir()
    frame.filter(day < DAYS - HORIZON).write_csv(folder / "train.csv")
    frame.filter(day >= DAYS - HORIZON).drop("sales").write_csv(folder / "test.csv")


def measure_costs(scratch: Path) -> Iterator[list[str]]:
    for items in (10, 100):
        in_new_process(write_sales, folder := scratch / str(items), items)
        keys = {"competition": "custom", "data_dir": folder, "output_dir": folder / "output"}
        seconds, peak = measured(foldstack_command(keys | {"metric": "rmsle", "preset": "quick"}))
        yield [f"{DAYS * STORES * items:,}", f"{seconds:.1f}", f"{peak:,.0f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        match sys.argv[1:]:
            case ["scores", given, metric_name, *yaml]:
                rows = score(Path(given), metric_name, next(iter(yaml), None), Path(temporary))
                print_table(["run", "OOF", "held out", "seconds"], rows)
            case ["cost"]:
                print_table(
                    ["generated rows", "seconds", "peak MB"], measure_costs(Path(temporary))
                )
            case _:
                sys.exit(__doc__)
