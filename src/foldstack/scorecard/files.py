"""The files that hand a card over: its table, SQL, test rows, bins, coefficients and cut-offs."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from foldstack.binning.bins import Characteristic
from foldstack.binning.options import Options
from foldstack.data.loading import CompetitionData
from foldstack.data.spreadsheets import FORMULA, write_for_spreadsheet
from foldstack.runs.writer import write_yaml
from foldstack.scorecard import exports
from foldstack.scorecard.cutoffs import measure_cutoffs
from foldstack.scorecard.development import DevelopedCard
from foldstack.scorecard.scored_rows import ScoredRows
from foldstack.scorecard.sql import Query
from foldstack.system.installation import get_program

MAX_CUTOFFS = 1000
# It is short, so as to fit any column.
UNSEEN_LEVEL = "?"


def write_card_files(
    developed: DevelopedCard, data: CompetitionData, options: Options, folder: Path
) -> None:
    saved, scored = developed.saved, developed.test or developed.train
    inputs, competition = scored.inputs, data.competition
    table = options.table or (Path(exports.INPUTS).stem if inputs.derived else "applicants")
    ids, bad = inputs.list_ids(scored.table), f"{competition.target} is {competition.positive}"
    query = Query(saved, inputs, table, ids, bad, options.dialect)
    (folder / exports.SQL).write_text(query.write(), encoding="utf-8", newline="")
    sample = developed.samples[developed.leading]
    levels = np.unique(sample.scores.round(saved.card.scale.decimals))
    cutoffs = levels[:: len(levels) // MAX_CUTOFFS + 1].tolist()
    tables = {
        exports.CSV: exports.tabulate_card(saved),
        exports.CHECKS: _make_check_rows(scored, ids),
        exports.COEFFICIENTS: pl.DataFrame(developed.figures["coefficients"]),
        exports.CUTOFFS: pl.DataFrame(
            measure_cutoffs(sample.scores, sample.outcomes, cutoffs), infer_schema_length=None
        ),
    }
    for name, frame in tables.items():
        write_for_spreadsheet(frame, folder / name)
    comment = f"Edit a copy, then add this to the {get_program()} command: experiment=THE_COPY.yaml"
    write_yaml(
        folder / exports.BINS, comment, {"scorecard": exports.list_bins(saved.card.characteristics)}
    )

    is_fitted = np.zeros(len(data.labels), bool)
    is_fitted[developed.fitted] = True
    columns = [pl.Series("bad", data.labels.y), pl.Series("fitted", is_fitted)]
    columns += [] if data.labels.weight is None else [pl.Series("weight", data.labels.weight)]
    rows = exports.add_columns(developed.identify_training_rows(data), columns)
    woe = exports.tabulate_woe(saved.card, rows, developed.train.positions)
    woe.write_parquet(folder / exports.WOE)


def _make_check_rows(scored: ScoredRows, ids: Sequence[str]) -> pl.DataFrame:
    """Make up applicants who reach every bin, on its edge, with the score that each must get."""
    card, inputs = scored.saved.card, scored.inputs
    values = [list(_list_check_values(feature)) for feature in card.characteristics]
    count = max(map(len, values))
    columns = [
        pl.Series(feature.name, [own[row % len(own)] for row in range(count)])
        for feature, own in zip(card.characteristics, values, strict=True)
    ]
    scores = card.score(card.locate(inputs.to_features(columns), count))
    numbered = pl.DataFrame([*(pl.Series(name, range(1, count + 1)) for name in ids), *columns])
    return exports.add_columns(numbered, [pl.Series("expected_score", scores)])


def _list_check_values(feature: Characteristic) -> Iterator[float | str | None]:
    if feature.kind == "flag":
        yield from (0, 1)
    elif feature.kind == "category":
        # A level that a spreadsheet would run is written with an apostrophe, and would not match.
        for bin_ in feature.bins:
            yield from [level for level in bin_.levels if not re.match(FORMULA, level)][:1]
        yield UNSEEN_LEVEL
    else:
        cuts = [bin_.low for bin_ in feature.bins if bin_.low is not None]
        first = min(cuts, default=0.0)
        yield from (float(np.floor(first - abs(first) / 10 - 1)), *cuts)
        yield from (bin_.value for bin_ in feature.bins if bin_.value is not None)
    yield None
