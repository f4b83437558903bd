"""Search ranking: what each term of the loss does, the cost of a whole run, and trivago's logs."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import yaml

from benchmarks.measuring import ROOT, foldstack_command, in_new_process, measured, print_table
from foldstack.cache.store import Store
from foldstack.competitions.car_rental import stand_in
from foldstack.competitions.car_rental.world import World, make_world
from foldstack.competitions.trivago import adapter
from foldstack.config.competition import Competition
from foldstack.ranking.embedding_study import TRAINING_SHARE, list_loss_variants, rank_booked_cars
from foldstack.ranking.lists import select_training_lists
from foldstack.ranking.log_folder import LogFolder
from foldstack.ranking.logs import Logs
from foldstack.ranking.options import Embedding
from foldstack.ranking.snapshots import Snapshots
from foldstack.validation.ranking_metrics import mrr

NEAREST, HELD_OUT = 10, 0.1


def open_logs(tables: dict[str, pl.DataFrame], embedding: Embedding, store: Store) -> Logs:
    shipped = yaml.safe_load((ROOT / "conf/competition/car_rental.yaml").read_text())
    shipped["logs"]["embedding"] = embedding.to_plain()
    frames = {name.replace("searches", "train"): table for name, table in tables.items()}
    return LogFolder(Competition.model_validate(shipped), frames, store).logs


def parse_numbers(ids: pl.Series) -> np.ndarray:
    return ids.str.slice(1).cast(pl.Int64).to_numpy()


def rank_neighbours(vectors: np.ndarray, queries: np.ndarray, logs: Logs, world: World) -> float:
    """Return the true neighbours' mean place in a market by cosine: 0 is first, 0.5 is random."""
    numbers = parse_numbers(logs.cars["car_id"])
    style, market, shares = world.style[numbers], world.market[numbers], []
    for car in np.flatnonzero(queries & vectors.any(axis=1)):
        others = np.flatnonzero((market == market[car]) & (np.arange(len(market)) != car))
        places = np.argsort(np.argsort(-vectors[others] @ vectors[car]))
        shares.append(places[np.argsort(-style[others] @ style[car])[:NEAREST]] / len(others))
    return float(np.mean(shares))


def rank_refusers(logs: Logs, world: World) -> float:
    """Return the mean rank, by type similarity in later lists, of owners who would refuse."""
    snapshots, lists = Snapshots(logs), select_training_lists(logs)
    end = int(lists.time[int(TRAINING_SHARE * len(lists.time))])
    renter_types = snapshots.classify_renters(lists.renter, lists.time).gather(lists.owner)
    car_types = snapshots.car_types[lists.car]
    cosines = snapshots.fit_type_vectors(end).similarity(renter_types, car_types)
    renters = parse_numbers(logs.renters["renter_id"])[lists.renter[lists.owner]]
    refuses = world.would_refuse(renters, parse_numbers(logs.cars["car_id"])[lists.car])
    return float(np.nanmean(lists.rank(-cosines)[refuses & (lists.time > end)[lists.owner]]))


def measure_terms(scale: float, seed: int, store: Store) -> dict[str, float]:
    world, usual = make_world(scale, seed), Embedding(seed=seed)
    tables = stand_in.draw_tables(world, scale, seed)
    logs, results = open_logs(tables, usual, store), {}
    snapshots, ranks = Snapshots(logs), rank_booked_cars(logs, len(tables["events"]))
    events = snapshots.select_events(int(np.quantile(logs.events["time"], TRAINING_SHARE)))
    for name, means in ranks["ranks"].items():
        results[f"booked car's rank, {name}"] = np.average(means, weights=ranks["clicks"])
    results["booked car's rank, chance"] = ranks["chance"]
    every = np.ones(len(logs.cars), dtype=bool)
    for name, options in list_loss_variants(usual).items():
        vectors = snapshots.fit_car_vectors(events, options)
        results[f"true neighbours' place, {name}"] = rank_neighbours(vectors, every, logs, world)
    is_new = np.random.default_rng(seed).random(len(every)) < HELD_OUT
    vectors = snapshots.fit_car_vectors(events.filter(~is_new[events["car"].to_numpy()]))
    results["true neighbours' place, cold start"] = rank_neighbours(vectors, is_new, logs, world)
    results["new cars that get a vector"] = vectors[is_new].any(axis=1).mean()
    without = open_logs(tables, usual.model_copy(update={"rejection_negatives": 0}), store)
    results["refusing owners' rank, no rejection negatives"] = rank_refusers(without, world)
    results["refusing owners' rank, with them"] = rank_refusers(logs, world)
    return results


def terms(arguments: argparse.Namespace, folder: Path) -> None:
    seeds = range(arguments.seeds)
    results = [measure_terms(arguments.scale, seed, Store(folder)) for seed in seeds]
    by_name = {name: [result[name] for result in results] for name in results[0]}
    rows = ([name, *(f"{v:.3f}" for v in (*row, np.mean(row)))] for name, row in by_name.items())
    print_table(["generated data", *(f"seed {seed}" for seed in seeds), "mean"], rows)


def generate_data(folder: Path, scale: float) -> int:
    folder.mkdir()
    stand_in.write(folder, scale)
    return pl.scan_csv(folder / "events.csv").select(pl.len()).collect().item()


def cost(arguments: argparse.Namespace, folder: Path) -> None:
    def row(millions: float) -> list[object]:
        data, out = folder / f"data_{millions}", folder / f"out_{millions}"
        events = in_new_process(generate_data, data, millions)
        keys = {"competition": "car_rental", "data_dir": data, "output_dir": out}
        keys |= {"threads": arguments.threads, "preset": arguments.preset}
        seconds, megabytes = measured(foldstack_command(keys))
        scores = json.loads(next(out.glob("submissions/*/*/scores.json")).read_text())
        stages = ", ".join(f"{name} {s['seconds']:.0f}" for name, s in scores["stages"].items())
        again, _ = measured(foldstack_command(keys))
        figures = (f"{value:,.0f}" for value in (events, scores["rows"], seconds, megabytes, again))
        return [*figures, stages]

    header = ["generated events", "training rows", "seconds", "peak MB", "seconds again", "stages"]
    print_table(header, map(row, arguments.millions))


def trivago(arguments: argparse.Namespace, folder: Path) -> None:
    """Score a run's submission on the test sessions' click-outs."""
    tables = adapter.tables(pl.read_parquet(arguments.data_dir / "events.parquet"))
    ranked = pl.read_csv(arguments.run / "submission.csv", schema_overrides={"car_id": pl.String})
    clicked = tables["events"].select("search_id", clicked="car_id")
    ranked = ranked.join(clicked, on="search_id", maintain_order="left")
    y = (ranked["car_id"] == ranked["clicked"]).to_numpy().astype(float)
    group = ranked["search_id"].rle_id().to_numpy().astype(int)
    orders = {"as shown": np.arange(len(y)), "the run's": ranked["rank"].to_numpy()}
    rows = ([name, f"{mrr(y, -1.0 * order, group):.4f}"] for name, order in orders.items())
    print_table(["order", f"MRR on {group.max() + 1:,} test searches"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    subparsers = parser.add_subparsers(required=True)
    parsers = {task: subparsers.add_parser(task.__name__) for task in (terms, cost, trivago)}
    for task, subparser in parsers.items():
        subparser.set_defaults(measure=task)
    parsers[terms].add_argument("--scale", type=float, default=0.2)
    parsers[terms].add_argument("--seeds", type=int, default=3)
    parsers[cost].add_argument("--millions", type=float, nargs="+", default=[1, 10])
    parsers[cost].add_argument("--threads", type=int, default=2)
    parsers[cost].add_argument("--preset", default="standard")
    parsers[trivago].add_argument("data_dir", type=Path)
    parsers[trivago].add_argument("run", type=Path, help="a run of competition=trivago")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        arguments.measure(arguments, Path(folder))


if __name__ == "__main__":
    main()
