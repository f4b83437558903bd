"""What the report says about the embeddings. Each study is kept in the store."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.core.matrix import Column, Matrix, StoredMatrix
from foldstack.core.table import Table
from foldstack.errors import UserError
from foldstack.ranking.lists import Lists, training_lists
from foldstack.ranking.logs import CLICK, DAY, NONE, Logs
from foldstack.ranking.options import Embedding
from foldstack.ranking.similar import similar_cars
from foldstack.ranking.similarities import NAMES, OF_TYPES
from foldstack.ranking.snapshots import Snapshots
from foldstack.reports.diagnostics import sample_rows
from foldstack.reports.summary import format_score
from foldstack.training.cross_validate import cross_validate
from foldstack.training.predictions import Dataset, Predictions
from foldstack.training.workspace import Workspace
from foldstack.validation.intervals import gain_margin
from foldstack.validation.scoring import Scorer

FEATURES = (*NAMES, OF_TYPES)
# Each variant is trained on the busiest markets' events, up to about this many.
MOST_EVENTS, MOST_BOOKINGS, FEWEST_BOOKINGS, CLICKS_BEFORE = 100_000, 3_000, 10, 10
LEARNED_SHARE = 0.75
DOTS, COLOURS, EXAMPLES, NEIGHBOURS = 900, 6, 3, 4


def study_embeddings(
    logs: Logs,
    table: Table,
    own: Sequence[Predictions],
    importance: Sequence[tuple[Column, float]],
    scorer: Scorer,
    workspace: Workspace,
    may_train: bool,
) -> dict[str, Any] | None:
    """None if the table has no embedding features. What needs training may be left out."""
    names = [name for name in FEATURES if name in table.schema]
    if not names:
        return None

    def kept(name: str, build: Callable[[], Any]) -> Any:
        inputs = (name, table.key, code_key(__name__))
        return logs.store.entry("reports", *inputs, build=lambda: {"found": build()})["found"]

    def coverage() -> dict[str, float]:
        return table.scan().select(pl.col(names).is_not_null().mean()).collect().row(0, named=True)

    places = {column.name: (place, share) for place, (column, share) in enumerate(importance, 1)}
    features = [
        {"feature": name, "coverage": share}
        | dict(zip(("rank", "importance"), places.get(name, (None, None)), strict=True))
        for name, share in kept("coverage", coverage).items()
    ]
    may_train = may_train and logs.options.studies
    return {
        "features": features,
        "without": _without(own[0], scorer, workspace) if may_train and own else None,
        "booked_rank": kept("ranks", lambda: booked_ranks(logs)) if may_train else None,
        "pictures": kept("pictures", lambda: _pictures(logs)),
    }


def judge_embeddings(both: Mapping[str, Any] | None, sign: int) -> list[tuple[str, str]]:
    """Say whether the embedding features help, given a model's scores with and without them."""
    if not both or None in both.values():
        return []
    gain = (both["with"] - both["without"]) * sign
    effect = "make no clear difference" if abs(gain) <= both["margin"] else "help"
    headline = f"The embedding features {'do harm' if gain < -both['margin'] else effect}."
    grounds = (
        f"{both['model']} scores {format_score(both['with'])} with them and "
        f"{format_score(both['without'])} without, give or take {format_score(both['margin'])} "
        "(95% interval)."
    )
    return [(headline, grounds)]


def _without(one: Predictions, scorer: Scorer, workspace: Workspace) -> dict[str, Any] | None:
    """The same model on the same folds, without the embedding features."""
    whole, folds = one.data.train, one.data.folds
    others = [at for at, column in enumerate(whole.columns) if column.name not in FEATURES]
    if not 0 < len(others) < len(whole.columns):
        return None

    def build() -> Mapping[str, Any]:
        columns = tuple(whole.columns[at] for at in others)
        return Matrix(whole.loaded.values.take(others, axis=1), columns).parts()

    main = workspace.features.entry("matrices", whole.key, others, build=build)
    data = Dataset(
        StoredMatrix(main, whole.details), one.data.labels, replace(folds, predicting=folds.scored)
    )
    try:
        trained = cross_validate([one.fitted.model], data, workspace, {})
    except UserError:  # A fold step may need one of those features.
        return None
    if not trained:
        return None
    both = scorer.scores(one), scorer.scores(trained[0])

    def margin() -> Mapping[str, Any]:
        labels = scorer.labels.take(folds.covered)
        return {"found": gain_margin(scorer.metric, labels, both[0].scored, both[1].scored)}

    keys = [entry.key for entry in both], code_key(gain_margin.__module__)
    found = scorer.store.entry("reports", *keys, build=margin)["found"]
    return {"model": one.name, "with": both[0].oof, "without": both[1].oof, "margin": found}


def variants(options: Embedding) -> dict[str, Embedding]:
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


def booked_ranks(logs: Logs, most_events: int = MOST_EVENTS) -> dict[str, Any] | None:
    """The booked car's mean rank in its list, by cosine to each of the renter's clicks before.

    Vectors are learned before the bookings that judge them. Without bookings, a list's most useful
    car stands in.
    """
    snapshots, lists = Snapshots(logs), training_lists(logs)
    end = int(lists.time[int(LEARNED_SHARE * len(lists.time))])
    events, markets = snapshots.known_at(end), logs.car_codes("market") + 1
    sizes = np.bincount(markets[events["car"].to_numpy()], minlength=markets.max() + 1)
    order = np.argsort(-sizes, kind="stable")
    is_used = np.isin(markets, order[sizes[order].cumsum() - sizes[order] < most_events])
    events = events.filter(is_used[events["car"].to_numpy()]).tail(2 * most_events)
    pairs = _clicks_before(lists, end, is_used)
    if pairs["list"].n_unique() < FEWEST_BOOKINGS or events.is_empty():
        return None
    candidates = pl.DataFrame({"list": lists.owner, "candidate": lists.car})
    rows = pairs.join(candidates, on="list").filter(pl.col("candidate") != pl.col("car"))
    clicked, candidate = (rows[name].to_numpy() for name in ("car", "candidate"))
    ranks = {}
    for name, options in variants(logs.options.embedding).items():
        vectors = snapshots.car_vectors(events, options)
        cosine = np.einsum("ij,ij->i", vectors[clicked], vectors[candidate])
        place = pl.col("cosine").rank(descending=True).over("list", "before")
        ranked = rows.with_columns(cosine=cosine).with_columns(place=place)
        means = (
            ranked.filter(pl.col("candidate") == pl.col("booked"))
            .group_by("before")
            .agg(pl.mean("place"), pl.len())
            .sort("before")
        )
        ranks[name] = means["place"].to_list()
    return {
        "clicks_before": means["before"].to_list(),
        "clicks": means["len"].to_list(),
        "ranks": ranks,
        "chance": rows.height / pairs.height / 2 + 0.5,
        "bookings": pairs["list"].n_unique(),
        "events": events.height,
    }


def _clicks_before(lists: Lists, end: int, is_used: np.ndarray) -> pl.DataFrame:
    """For lists after `end`: the `booked` car, and each other `car` clicked so many `before`."""
    logs = lists.logs
    rows = pl.DataFrame({"list": lists.owner, "row": lists.rows.astype(np.int32)})
    best = (
        rows.with_columns(booked=lists.car, utility=lists.utilities())
        .filter((lists.time > end)[lists.owner] & is_used[lists.car], pl.col("utility") > 0)
        .sort("list", "utility", "row")
        .unique("list", keep="last", maintain_order=True)
        .head(MOST_BOOKINGS)
    )
    decided = (
        best.join(logs.events, on="row").group_by("list", "booked", "renter").agg(pl.max("time"))
    )
    clicks = logs.events.filter(action=CLICK).select("renter", "car", clicked="time")
    age = pl.col("time") - pl.col("clicked")
    return (
        decided.join(clicks, on="renter")
        .filter(age > 0, age < logs.options.history_days * DAY, pl.col("car") != pl.col("booked"))
        .sort("list", age, "car")
        .select("list", "booked", "car", before=pl.int_range(1, pl.len() + 1).over("list"))
        .filter(pl.col("before") <= CLICKS_BEFORE)
    )


def _pictures(logs: Logs) -> dict[str, Any] | None:
    """From the snapshot that the latest training search used."""
    snapshots = Snapshots(logs)
    (number,) = snapshots.latest_before(training_lists(logs).time[-1:])
    if number == NONE:
        return None
    events = snapshots.known_at(snapshots.ends[number])
    vectors, markets = snapshots.car_vectors(events), logs.car_codes("market")
    clicks = np.bincount(events["car"].to_numpy(), minlength=len(vectors)) * vectors.any(axis=1)
    cars = logs.cars.select("car_id", "market", "type", "price").with_row_index("car")
    known = cars.with_columns(clicks=clicks).filter(pl.col("clicks") > 0)
    if known.height < 2 * NEIGHBOURS:
        return None
    busiest = known.group_by("market").agg(pl.sum("clicks")).sort("clicks", "market").reverse()

    def in_markets(count: int) -> pl.DataFrame:
        return known.join(busiest[:count], on="market", how="semi", nulls_equal=True).sort("car")

    maps = {"The busiest markets": _map(vectors, in_markets(COLOURS), "market")}
    if known["type"].count():
        maps["The busiest market, by type"] = _map(vectors, in_markets(1), "type")
    shown = known.drop_nulls("market").sort("clicks", "car").reverse()
    shown = shown.unique(["market", "type"], keep="first", maintain_order=True)[:EXAMPLES]
    near = similar_cars(vectors, markets, NEIGHBOURS, cars=shown["car"].to_numpy())
    examples = [
        pl.concat([cars[car], cars[own["similar"]].hstack(own.select("cosine"))], how="diagonal")
        .drop("car")
        .to_dicts()
        for (car,), own in near.group_by("car", maintain_order=True)
    ]
    return {"maps": {name: dots for name, dots in maps.items() if dots}, "examples": examples}


def _map(vectors: np.ndarray, cars: pl.DataFrame, colour: str) -> dict[str, list[list[float]]]:
    """The first two principal components, for the commonest values of `colour`."""
    cars = cars.with_columns(pl.col(colour).fill_null("unknown"))
    commonest = cars.group_by(colour).len().sort("len", colour).tail(COLOURS)[colour]
    cars = cars.filter(pl.col(colour).is_in(commonest.implode()))
    cars = cars[sample_rows(cars.height, DOTS)]
    own = vectors[cars["car"].to_numpy()].astype(np.float64)
    if min(own.shape) < 3:
        return {}
    own -= own.mean(axis=0)
    dots = (own @ np.linalg.svd(own, full_matrices=False)[2][:2].T).round(3)
    return {name: dots[(cars[colour] == name).to_numpy()].T.tolist() for name in commonest.sort()}
