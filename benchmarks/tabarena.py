"""foldstack's error on TabArena's tables, beside the errors that TabArena has published.

    python -m benchmarks.tabarena FOLDER PUBLISHED default 120

FOLDER holds the tables, as benchmarks/tables.py describes. PUBLISHED is a CSV file with the columns
name, method and error, for the same fold. Each further word is `default` or a time budget. Results
are added to FOLDER/results.jsonl, and all that it holds are printed. With no word, nothing runs.
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import polars as pl

from benchmarks.measuring import foldstack_command, measured, print_table
from benchmarks.tables import Table, find_tables

PEERS = [
    "AutoGluon 1.4 (best, 4h)",
    "AutoGluon 1.5 (extreme, 4h)",
    "TA-TABPFN-3 (default)",
    "TABICLV2 (default)",
    "REALMLP_GPU (tuned + ensemble)",
    "CAT (tuned + ensemble)",
]
Result = dict[str, Any]


def enter(table: Table, budget: str) -> Result:
    """Run the command line from cold, in a folder of its own."""
    keys = table.keys | {"time_budget": "null" if budget == "default" else budget}
    with tempfile.TemporaryDirectory() as folder:
        seconds, megabytes = measured(foldstack_command(keys), Path(folder))
        (file,) = Path(folder).glob("submissions/*/*/submission.csv")
        error = table.measure_error(pl.read_csv(file)[:, 1:].to_numpy())
        scores = json.loads(file.with_name("scores.json").read_text())
    oof = scores["stack"]["oof"]
    return {
        "name": table.name,
        "budget": budget,
        "error": error,
        "reported": 1 - oof if scores["higher_is_better"] else oof,
        "seconds": round(seconds, 1),
        "megabytes": round(megabytes),
        "models": len(scores["models"]),
        "converged": scores.get("converged", False),
    }


def show(runs: list[Result], published: dict[tuple[str, str], float]) -> None:
    def list_ratios(peer: str) -> list[float]:
        return [run["error"] / published[run["name"], peer] for run in runs]

    print(f"\n## {runs[0]['budget']}\n")
    print_table(
        ["table", "error", "reported", "s", "MB", "models", *PEERS[:2]],
        (
            [
                *(run["name"], f"{run['error']:.5g}", f"{run['reported']:.5g}"),
                f"{run['seconds']}{', converged' * run['converged']}",
                *(run["megabytes"], run["models"], *(f"{ratio:.3f}" for ratio in ratios)),
            ]
            for run, *ratios in zip(runs, *map(list_ratios, PEERS[:2]), strict=True)
        ),
    )
    print()
    print_table(
        ["our error over that of", "geometric mean", "median", f"wins of {len(runs)}"],
        (
            [peer, f"{geometric_mean(r):.3f}", f"{median(r):.3f}", sum(each < 1 for each in r)]
            for peer, r in zip(PEERS, map(list_ratios, PEERS), strict=True)
        ),
    )
    seconds, honesty = [r["seconds"] for r in runs], [r["reported"] / r["error"] for r in runs]
    print(f"\nThe median run took {median(seconds):.0f} s, and the longest {max(seconds):.0f} s.")
    print(
        f"The reported error was below the held-out one on {sum(r < 1 for r in honesty)} tables. "
        f"Their median ratio was {median(honesty):.3f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("published", type=Path)
    parser.add_argument("budgets", nargs="*")
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    given = parser.parse_args()
    rows = pl.read_csv(given.published).select("name", "method", "error").iter_rows()
    published = {(name, method): error for name, method, error in rows}
    log = given.folder / "results.jsonl"
    for budget in given.budgets:
        for table in find_tables(given.folder, given.only):
            result = enter(table, budget)
            with log.open("a") as file:
                print(json.dumps(result), file=file)
    latest: dict[str, dict[str, Result]] = {}
    for run in map(json.loads, log.read_text().splitlines() if log.exists() else []):
        if not given.only or run["name"] in given.only:
            latest.setdefault(run["budget"], {})[run["name"]] = run
    for runs in latest.values():
        show(list(runs.values()), published)


if __name__ == "__main__":
    main()
