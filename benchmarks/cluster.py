"""What a cluster gains and costs: one worker against two, and the costs of a sweep's units.

    python -m benchmarks.cluster DATA_DIR

Workers are one-thread processes on loopback, started and warmed up before the clock.
"""

import argparse
import contextlib
import io
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.measuring import print_table


def run(data: Path, address: str | None, *overrides: str, **keys: Any) -> tuple[float, Any]:
    import foldstack

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        start = time.perf_counter()
        result = foldstack.run(
            "custom", *overrides, data_dir=data, output_dir=folder, cluster=address, **keys
        )
        return time.perf_counter() - start, result


def sweep_costs(data: Path, address: str) -> None:
    from foldstack.training.cluster import connection
    from foldstack.training.scheduler import EARLIER_SECONDS

    payloads, units, held = [], [], {}
    packed, wait = connection.pack, connection.DaskCluster.wait

    def count_payload(work: object, hold: Any) -> bytes:
        payload = packed(work, lambda m: held.update({m.key: m.nbytes}) or hold(m))
        payloads.append(len(payload))
        return payload

    def record_units(cluster: Any, futures: Any) -> Any:
        done = wait(cluster, futures)
        for artifacts in (future.result() for future in done):
            size = sum(
                len(v) if type(v) is bytes else getattr(v, "nbytes", 0) for v in artifacts.values()
            )
            units.append((artifacts["seconds"] - artifacts.get(EARLIER_SECONDS, 0), size))
        return done

    connection.pack, connection.DaskCluster.wait = count_payload, record_units
    cpu = time.process_time()
    seconds, result = run(data, address, model="lightgbm", sweep="bayes")
    cpu = time.process_time() - cpu
    costs, sizes = zip(*units, strict=True)
    figures = {
        "seconds": seconds,
        "trials, complete": (result.table["state"] == "complete").sum(),
        "units": len(units),
        "worker seconds": sum(costs),
        "longest unit, seconds": max(costs),
        "driver and scheduler, CPU seconds": cpu,
        "matrices, MB for each worker": sum(held.values()) / 1e6,
        "MB sent a unit": statistics.mean(payloads) / 1e6,
        "MB returned a unit": statistics.mean(sizes) / 1e6,
    }
    print_table(["40 trials on two workers", ""], ([n, f"{v:.3g}"] for n, v in figures.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data.resolve()
    from distributed import LocalCluster

    rows, submissions = [], []
    for workers in (1, 2):
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=workers, threads_per_worker=1, **loopback) as cluster:
            run(data, cluster.scheduler_address, "cv.folds=2", preset="quick")
            seconds, result = run(data, cluster.scheduler_address)
            rows.append([workers, seconds, result.scores["stages"]["training"]["seconds"]])
            submissions.append(result.submission)
            if workers == 2:
                sweep_costs(data, cluster.scheduler_address)
    rows.append(["ratio", rows[0][1] / rows[1][1], rows[0][2] / rows[1][2]])
    print_table(
        ["workers", "default preset, s", "its training, s"],
        ([name, f"{whole:.2f}", f"{training:.2f}"] for name, whole, training in rows),
    )
    print("Same submission:", submissions[0].equals(submissions[1]))


if __name__ == "__main__":
    main()
