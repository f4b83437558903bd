"""Every step of every competition, through the command line and Python, small and large.

    python -m benchmarks.steps [--only NAME ...] [--sizes small large official] [--preset quick]
                               [--through cli python] [--trivago DIR]

The files are generated, but for trivago, which has no stand-in and is left out unless given. The
steps run in the order of the columns, on one cache that starts empty, so each pays only for what
those before it left undone. `again` is the whole job once more, and `predict` follows `clean`.
`monitor` predicts with the card, and `reasons` with the stack that `monotone` trains.
The command line starts a process for each step. Python makes all its calls in one process, whose
`import foldstack` is not counted. `download` and `submit` wait on Kaggle, and are not timed.
"""

import argparse
import io
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.measuring import foldstack_command, in_new_process, measured, print_table
from foldstack.system.resources import peak_memory

Steps = dict[str, dict[str, Any]]

# Shares of the official size. custom gets loan_default's files, and none of its features.
SCALES = {
    "home_credit": (0.01, 0.1),
    "used_car": (0.02, 0.2),
    "loan_default": (0.01, 0.1),
    "uci_credit": (0.1, 1),
    "credit_fraud": (0.05, 0.5),
    "car_rental": (0.03, 0.3),
    "custom": (0.01, 0.1),
}
SIZES = ("small", "large", "official")
COLUMNS = (
    "demo_data", "features", "eda", "train", "stack", "again", "sweep", "leaderboard", "compare",
    "similar", "scorecard", "monitor", "monotone", "reasons", "export", "clean", "predict",
)  # fmt: skip
WITH_CARDS = ("home_credit", "loan_default", "uci_credit", "credit_fraud", "custom")
ONLY_FOR = {
    "scorecard": WITH_CARDS,
    "monitor": WITH_CARDS,
    "monotone": ("loan_default", "custom"),
    "reasons": ("loan_default", "custom"),
    "export": (*WITH_CARDS, "used_car"),
    "similar": ("car_rental", "trivago"),
}
SWEEP_TRIALS = 2


def steps_of(name: str, scale: float | None, data: Path, output: Path, preset: str) -> Steps:
    """Return each step's keys. With no `scale`, the files are already in `data`."""
    common = {"competition": name, "output_dir": output, "data_dir": data, "preset": preset}
    common |= {"test": "testB.csv", "sample": "false"} if name == "custom" else {}
    special = {
        "demo_data": {
            "competition": "loan_default" if name == "custom" else name,
            "step": "demo_data",
            "demo.scale": scale,
            "demo.dir": data,
        },
        "stack": {"step": "stack", "run": "first"},
        "again": {},
        "sweep": {"model": "linear", "sweep": "random", "sweep.trials": SWEEP_TRIALS},
        "scorecard": {"step": "scorecard", "run": "card"},
        "monitor": {"step": "predict", "run": "card"},
        "monotone": {"monotone.dti": "up", "stack.calibrate": "platt", "run": "challenger"},
        "reasons": {"step": "predict", "run": "challenger", "reasons": 4},
        "export": {"step": "export", "run": "first", "keep_rows": "true"},
        "predict": {"step": "predict", "run": "first"},
    }
    return {
        step: common | special.get(step, {"step": step})
        for step in COLUMNS[scale is None :]
        if name in ONLY_FOR.get(step, [name])
    }


def through_cli(steps: Steps) -> tuple[dict[str, float], float]:
    figures = {
        step: measured([*foldstack_command(keys), *["-m"] * ("sweep" in keys)])
        for step, keys in steps.items()
    }
    seconds, megabytes = zip(*figures.values(), strict=True)
    return dict(zip(steps, seconds, strict=True)), max(megabytes)


def through_python(steps: Steps) -> tuple[dict[str, float], float]:
    from foldstack import run

    seconds = {}
    for step, keys in steps.items():
        start = time.perf_counter()
        with redirect_stdout(io.StringIO()):
            run(None, *(f"{key}={value}" for key, value in keys.items()))
        seconds[step] = time.perf_counter() - start
    return seconds, peak_memory() / 1e6


WAYS = {"cli": through_cli, "python": through_python}


def rows(given: argparse.Namespace) -> Iterator[list[str]]:
    scaled = product(given.only, given.sizes)
    cases: list[tuple[str, Any]] = [(n, (*SCALES[n], 1)[SIZES.index(size)]) for n, size in scaled]
    cases += [("trivago", None)] if given.trivago else []
    for (name, scale), through in product(dict.fromkeys(cases), given.through):
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "data") if scale else given.trivago
            steps = steps_of(name, scale, data, Path(folder), given.preset)
            seconds, memory = in_new_process(WAYS[through], steps)
        times = [f"{seconds[step]:.1f}" if step in seconds else "" for step in COLUMNS]
        yield [name, f"{scale or ''}", through, *times, f"{memory:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="*", choices=SCALES, default=list(SCALES))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES[:2])
    parser.add_argument("--through", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--trivago", type=Path, metavar="DIR")
    given = parser.parse_args()
    helping = sorted(measured([*foldstack_command({}), "--help"])[0] for _ in range(5))
    print(f"--help: {helping[2]:.2f} s, as the median of five\n")
    print_table(["competition", "scale", "through", *COLUMNS, "peak MB"], rows(given))


if __name__ == "__main__":
    main()
