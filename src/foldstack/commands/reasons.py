"""reasons=N with step=predict: each row's contributions, and the columns that raise it most."""

from pathlib import Path

import numpy as np
import polars as pl

from foldstack.binning.options import Options
from foldstack.data.spreadsheets import write_for_spreadsheet
from foldstack.runs.contributions import BASE
from foldstack.scorecard.exports import add_columns
from foldstack.scorecard.reasons import assign_reasons, check_reasons

CONTRIBUTIONS, REASONS = "contributions.parquet", "reasons.csv"


def write_reasons(
    ids: pl.DataFrame, contributions: pl.DataFrame, count: int, options: Options, folder: Path
) -> None:
    """Write both files. The codes and wording are a card's, so that the two can be compared."""
    add_columns(ids, contributions.get_columns()).write_parquet(folder / CONTRIBUTIONS)
    names = [name for name in contributions.columns if name != BASE]
    check_reasons(options, names)
    reasons, values = assign_reasons(names, options), contributions.drop(BASE).to_numpy()
    texts = [f"{reason.code} {reason.text or name}" for name, reason in reasons.items()]
    columns = []
    for rank, place in enumerate(np.argsort(-values, axis=1, kind="stable").T[:count], 1):
        size = values[np.arange(len(values)), place]
        text = pl.Series(f"reason_{rank}", [*texts, None])
        columns.append(text.gather(np.where(size > 0, place, len(texts))))
        columns.append(pl.Series(f"contribution_{rank}", size).set(pl.Series(size <= 0), None))
    write_for_spreadsheet(add_columns(ids, columns), folder / REASONS)
