"""The report's section on the embeddings. Each measurement is cached."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts
from foldstack.core.matrix import Matrix, StoredMatrix
from foldstack.core.sampling import sample_rows
from foldstack.data.loading import CompetitionData
from foldstack.errors import UserError
from foldstack.ranking.lists import Lists, select_training_lists
from foldstack.ranking.logs import CLICK, DAY, NONE, Logs
from foldstack.ranking.options import Embedding
from foldstack.ranking.similar import similar_cars
from foldstack.ranking.similarities import FEATURES
from foldstack.ranking.snapshots import Snapshots
from foldstack.reports.page import compute_stack_importance
from foldstack.reports.rendering import render
from foldstack.reports.summary import format_score
from foldstack.runs.row_source import ReportSection
from foldstack.stacking.stack import Stack
from foldstack.training.cross_validate import cross_validate
from foldstack.training.predictions import Dataset, Predictions
from foldstack.training.workspace import Workspace
from foldstack.validation.intervals import estimate_gain_margin
from foldstack.validation.scoring import Scorer

# Each variant is trained on the busiest markets' events, up to about this many.
MAX_EVENTS, MAX_BOOKINGS, MIN_BOOKINGS, MAX_CLICKS = 100_000, 3_000, 10, 10
TRAINING_SHARE = 0.75
DOTS, COLOURS, EXAMPLES, NEIGHBOURS = 900, 6, 3, 4
# The measurements are stored as JSON, in scores.json and in the cache.
Json = dict[str, Any]


def study_embeddings(
    logs: Logs,
    data: CompetitionData,
    trained: Sequence[Predictions],
    stack: Stack,
    workspace: Workspace,
    may_train: bool,
) -> ReportSection | None:
    """Measure what the embedding features add, or return None if the table has none."""
    table = data.train
    names = [name for name in FEATURES if name in table.schema]
    if not names:
        return None

    def cached(name: str, build: Callable[[], Json | None]) -> Any:
        inputs = (name, table.key, code_key(__name__))
        return logs.store.entry("reports", *inputs, build=lambda: {name: build()})[name]

    def measure_coverage() -> Json:
        return table.scan().select(pl.col(names).is_not_null().mean()).collect().row(0, named=True)

    importance = {
        column.name: {"rank": rank, "importance": share}
        for rank, (column, share) in enumerate(compute_stack_importance(trained, stack), 1)
    }
    unused = {"rank": None, "importance": None}
    features = [
        {"feature": name, "coverage": share, **importance.get(name, unused)}
        for name, share in cached("coverage", measure_coverage).items()
    ]
    may_train = may_train and logs.options.studies
    ablation = _ablate(trained[0], data.scorer, workspace) if may_train and trained else None
    ranks = cached("ranks", partial(rank_booked_cars, logs)) if may_train else None
    scores = {"features": features, "without": ablation, "booked_rank": ranks}
    pictures = cached("pictures", partial(_illustrate, logs))
    values = {"pictures": pictures, "metric": data.metric.name, "format_score": format_score}
    html = partial(render, "ranking/embeddings.html", **scores, **values)
    return ReportSection({"embeddings": scores}, _describe(ablation, data.metric.sign), html)


def _describe(ablation: Json | None, sign: int) -> list[tuple[str, str]]:
    """Say whether the embedding features help, given a model's scores with and without them."""
    if not ablation or None in ablation.values():
        return []
    gain, margin = (ablation["with"] - ablation["without"]) * sign, ablation["margin"]
    effect = "make no clear difference" if abs(gain) <= margin else "help"
    grounds = (
        f"{ablation['model']} scores {format_score(ablation['with'])} with them and "
        f"{format_score(ablation['without'])} without, give or take {format_score(margin)} "
        "(95% interval)."
    )
    return [(f"The embedding features {'do harm' if gain < -margin else effect}.", grounds)]


def _ablate(model: Predictions, scorer: Scorer, workspace: Workspace) -> Json | None:
    """Score the same model on the same folds, without the embedding features."""
    matrix, folds = model.data.train, model.data.folds
    others = [at for at, column in enumerate(matrix.columns) if column.name not in FEATURES]
    if not 0 < len(others) < len(matrix.columns):
        return None

    def build_matrix() -> Artifacts:
        columns = tuple(matrix.columns[at] for at in others)
        return Matrix(matrix.loaded.values.take(others, axis=1), columns).to_artifacts()

    entry = workspace.features.entry("matrices", matrix.key, others, build=build_matrix)
    folds = replace(folds, predicting=folds.scored)
    data = Dataset(StoredMatrix(entry, matrix.details), model.data.labels, folds)
    try:
        trained = cross_validate([model.fitted.model], data, workspace, {})
    except UserError:  # A fold step may need one of those features.
        return None
    if not trained:
        return None
    full, ablated = scorer.scores(model), scorer.scores(trained[0])

    def build_margin() -> Artifacts:
        labels = scorer.labels.take(model.data.folds.covered)
        return {"margin": estimate_gain_margin(scorer.metric, labels, full.scored, ablated.scored)}

    keys = [full.key, ablated.key], code_key(estimate_gain_margin.__module__), "margin"
    margin = scorer.store.entry("reports", *keys, build=build_margin)["margin"]
    return {"model": model.name, "with": full.oof, "without": ablated.oof, "margin": margin}


def list_loss_variants(options: Embedding) -> dict[str, Embedding]:
    negatives = options.market_negatives or Embedding.model_validate({}).market_negatives
    switched = {
        "plain": (False, 0),
        "+ booking context": (True, 0),
        "+ market negatives": (True, negatives),
    }
    return {
        name: options.model_copy(update={"booking_context": context, "market_negatives": count})
        for name, (context, count) in switched.items()
    }


def rank_booked_cars(logs: Logs, max_events: int = MAX_EVENTS) -> Json | None:
    """Return the booked car's mean rank in its list, by cosine to each earlier click.

    Vectors are trained on events before those bookings. In a list without a booking, the car
    with the highest utility counts as booked.
    """
    snapshots, lists = Snapshots(logs), select_training_lists(logs)
    end = int(lists.time[int(TRAINING_SHARE * len(lists.time))])
    events, markets = snapshots.select_events(end), logs.car_codes("market") + 1
    sizes = np.bincount(markets[events["car"].to_numpy()], minlength=markets.max() + 1)
    order = np.argsort(-sizes, kind="stable")
    is_used = np.isin(markets, order[sizes[order].cumsum() - sizes[order] < max_events])
    events = events.filter(is_used[events["car"].to_numpy()]).tail(2 * max_events)
    pairs = _list_earlier_clicks(lists, end, is_used)
    if pairs["list"].n_unique() < MIN_BOOKINGS or events.is_empty():
        return None
    candidates = pl.DataFrame({"list": lists.owner, "candidate": lists.car})
    rows = pairs.join(candidates, on="list").filter(pl.col("candidate") != pl.col("car"))
    clicked, candidate = (rows[name].to_numpy() for name in ("car", "candidate"))
    ranks = {}
    for name, options in list_loss_variants(logs.options.embedding).items():
        vectors = snapshots.fit_car_vectors(events, options)
        cosine = np.einsum("ij,ij->i", vectors[clicked], vectors[candidate])
        place = pl.col("cosine").rank(descending=True).over("list", "before")
        ranked = rows.with_columns(cosine=cosine).with_columns(place=place)
        booked = ranked.filter(pl.col("candidate") == pl.col("booked"))
        means = booked.group_by("before").agg(pl.mean("place"), pl.len()).sort("before")
        ranks[name] = means["place"].to_list()
    return {
        "clicks_before": means["before"].to_list(),
        "clicks": means["len"].to_list(),
        "ranks": ranks,
        "chance": rows.height / pairs.height / 2 + 0.5,
        "bookings": pairs["list"].n_unique(),
        "events": events.height,
    }


def _list_earlier_clicks(lists: Lists, end: int, is_used: np.ndarray) -> pl.DataFrame:
    """Pair each `booked` car after `end` with each other `car`, clicked `before` clicks earlier."""
    logs = lists.logs
    rows = pl.DataFrame({"list": lists.owner, "row": lists.rows.astype(np.int32)})
    best = (
        rows.with_columns(booked=lists.car, utility=lists.utilities())
        .filter((lists.time > end)[lists.owner] & is_used[lists.car], pl.col("utility") > 0)
        .sort("list", "utility", "row")
        .unique("list", keep="last", maintain_order=True)
        .head(MAX_BOOKINGS)
    )
    decided = best.join(logs.events, "row").group_by("list", "booked", "renter").agg(pl.max("time"))
    clicks = logs.events.filter(action=CLICK).select("renter", "car", clicked="time")
    age = pl.col("time") - pl.col("clicked")
    return (
        decided.join(clicks, on="renter")
        .filter(age > 0, age < logs.options.history_days * DAY, pl.col("car") != pl.col("booked"))
        .sort("list", age, "car")
        .select("list", "booked", "car", before=pl.int_range(1, pl.len() + 1).over("list"))
        .filter(pl.col("before") <= MAX_CLICKS)
    )


def _illustrate(logs: Logs) -> Json | None:
    """Return maps and examples from the snapshot that the latest training search used."""
    snapshots = Snapshots(logs)
    (number,) = snapshots.find_latest(select_training_lists(logs).time[-1:])
    if number == NONE:
        return None
    events = snapshots.select_events(snapshots.ends[number])
    vectors, markets = snapshots.fit_car_vectors(events), logs.car_codes("market")
    clicks = np.bincount(events["car"].to_numpy(), minlength=len(vectors)) * vectors.any(axis=1)
    cars = logs.cars.select("car_id", "market", "type", "price").with_row_index("car")
    known = cars.with_columns(clicks=clicks).filter(pl.col("clicks") > 0)
    if known.height < 2 * NEIGHBOURS:
        return None
    busiest = known.group_by("market").agg(pl.sum("clicks")).sort("clicks", "market").reverse()

    def select_busiest(count: int) -> pl.DataFrame:
        return known.join(busiest[:count], on="market", how="semi", nulls_equal=True).sort("car")

    maps = {"The busiest markets": _project(vectors, select_busiest(COLOURS), "market")}
    if known["type"].count():
        maps["The busiest market, by type"] = _project(vectors, select_busiest(1), "type")
    shown = known.drop_nulls("market").sort("clicks", "car").reverse()
    shown = shown.unique(["market", "type"], keep="first", maintain_order=True)[:EXAMPLES]
    near = similar_cars(vectors, markets, NEIGHBOURS, cars=shown["car"].to_numpy())
    examples = [
        pl.concat([cars[car], cars[rows["similar"]].hstack(rows.select("cosine"))], how="diagonal")
        .drop("car")
        .to_dicts()
        for (car,), rows in near.group_by("car", maintain_order=True)
    ]
    return {"maps": {name: dots for name, dots in maps.items() if dots}, "examples": examples}


def _project(vectors: np.ndarray, cars: pl.DataFrame, colour: str) -> dict[str, list[list[float]]]:
    """Return the first two principal components, for the commonest values of `colour`."""
    cars = cars.with_columns(pl.col(colour).fill_null("unknown"))
    commonest = cars.group_by(colour).len().sort("len", colour).tail(COLOURS)[colour]
    cars = cars.filter(pl.col(colour).is_in(commonest.implode()))
    cars = cars[sample_rows(cars.height, DOTS)]
    points = vectors[cars["car"].to_numpy()].astype(np.float64)
    if min(points.shape) < 3:
        return {}
    points -= points.mean(axis=0)
    dots = (points @ np.linalg.svd(points, full_matrices=False)[2][:2].T).round(3)
    return {name: dots[(cars[colour] == name).to_numpy()].T.tolist() for name in commonest.sort()}
