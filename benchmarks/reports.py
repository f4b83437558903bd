"""Time and size of eda.html, what report.html adds to a run, and the time of a cached run.

    python -m benchmarks.reports DATA_DIR [--competition home_credit] [--preset quick] [--only eda]

Each is a fresh process. step=eda starts with an empty cache, so it includes reading the files.
The report's seconds are those of `render_report` within the run. Prints a Markdown table.
"""

import argparse
import io
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from benchmarks.measuring import foldstack_command, in_new_process, measured, print_table


def time_report(keys: dict[str, Any]) -> float:
    from foldstack.system.resources import limit_polars_threads

    limit_polars_threads(keys["threads"])
    import foldstack.commands.write_run

    page, seconds = foldstack.commands.write_run.render_report, []

    def render_timed(*arguments: Any) -> str:
        start = time.perf_counter()
        html = page(*arguments)
        seconds.append(time.perf_counter() - start)
        return html

    foldstack.commands.write_run.render_report = render_timed
    with redirect_stdout(io.StringIO()):
        foldstack.run(**keys)
    return sum(seconds)


def measure_rows(usual: dict[str, Any], preset: str, only: str | None) -> Iterator[list[str]]:
    def format_size(page: str) -> str:
        return f"{next(Path(usual['output_dir']).rglob(page)).stat().st_size / 1e6:.2f} MB"

    def measure_run(keys: dict[str, Any]) -> list[str]:
        seconds, peak = measured(foldstack_command(usual | keys))
        return [f"{seconds:.2f}", f"{peak:,.0f} MB"]

    if only != "report":
        yield ["step=eda, nothing cached", *measure_run({"step": "eda"}), format_size("eda.html")]
    if only != "eda":
        for what in ("report.html in a first run", "report.html in a cached run"):
            seconds = in_new_process(time_report, usual | {"preset": preset})
            yield [what, f"{seconds:.2f}", "", format_size("report.html")]
        yield ["the whole cached run", *measure_run({"preset": preset}), ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--competition", default="custom")
    parser.add_argument("--preset", default="quick")
    parser.add_argument("--only", choices=["eda", "report"])
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        usual = {"competition": options.competition, "data_dir": options.data_dir.resolve()}
        usual |= {"output_dir": scratch, "threads": options.threads}
        rows = measure_rows(usual, options.preset, options.only)
        print_table(["what", "seconds", "peak", "page"], rows)


if __name__ == "__main__":
    main()
