"""Leaving out the training rows that have no label, where a blank can mean nothing else."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from foldstack.cache.source_code import code_key
from foldstack.cache.store import Artifacts
from foldstack.config.competition import Competition
from foldstack.core.labels import RELATIVE_LOSSES
from foldstack.core.table import Table
from foldstack.data.files import RawFile
from foldstack.data.infer_task import MAX_GUESSED_CLASSES, resolve_metric
from foldstack.errors import UserError
from foldstack.system.installation import quote_command

# Among amounts these mean unknown. `None` and `-` may mean 0, and any word may name a class.
UNKNOWN_AMOUNTS = ("na", "n/a", "<na>", "#n/a", "nan", "null", "\\n")
# With more blanks than this, a lone amount that is never 0 may be blank where it is 0.
MAX_SHARE_WITHOUT_ZEROS = 0.2
# With more blanks than this and no test file, they may be the rows to predict.
MAX_SHARE_WITHOUT_TEST = 0.05


@dataclass(frozen=True)
class LabelledRows(RawFile):
    """A training file without the rows in which the target is blank."""

    is_labelled: np.ndarray = field(kw_only=True)

    def table(self, *arguments: Any, **options: Any) -> Table:
        whole = super().table(*arguments, **options)

        def build() -> Artifacts:
            rows = whole.read().filter(self.is_labelled)
            dropped = replace(whole.dropped, unlabelled=whole.height - rows.height)
            return Table.to_artifacts(rows, whole.schema, dropped)

        inputs = (whole.key, self.is_labelled, code_key(__name__))
        return Table(self.store.entry("tables", *inputs, build=build))


def check_blanks(
    target: pl.Series,
    train: RawFile,
    given: Competition,
    is_alone: bool = False,
    has_test: bool = True,
) -> None:
    """Stop if the target's blanks may be a class, zeros or the rows to predict.

    Of several targets, each is often measured on few rows, so only a lone one's share is telling.
    """
    if not (blanks := target.null_count()):
        return
    where = f"The target {target.name} is empty in"
    if blanks == len(target):
        raise UserError(f"{where} every row of {train.name}. Fill it, or set another target.")
    if given.drop_unlabelled:
        return
    share, is_numeric = blanks / len(target), target.dtype.is_numeric()
    is_amount = is_numeric and target.drop_nulls().n_unique() > MAX_GUESSED_CLASSES
    texts = train.read_texts([target.name]).to_series().filter(target.is_null())
    words = [text for text in texts.drop_nulls().unique().sort() if text.strip()]
    words = [word for word in words if not (is_amount and word.lower() in UNKNOWN_AMOUNTS)]
    # A relative error is undefined at 0, so those rows would have to go even if they were zeros.
    is_relative = (metric := resolve_metric(given)) is not None and metric.loss in RELATIVE_LOSSES
    is_never_zero = not (is_relative or (is_numeric and (target <= 0).any()))
    if words and not is_amount:
        key = quote_command([f"competition.types.{target.name}=id"])
        doubt = f"If {words[0]} is a class, set {key}."
    elif not has_test and (target[-1] is None or share > MAX_SHARE_WITHOUT_TEST):
        doubt = "If they are the rows to predict, move them to a file named test.csv."
    elif words or (
        is_never_zero and (not is_amount or (is_alone and share > MAX_SHARE_WITHOUT_ZEROS))
    ):
        meaning = "0" if is_numeric else "a class, such as None"
        doubt = f"If {words[0] if words else 'a blank'} means {meaning}, write that in those rows."
    elif given.drop_unlabelled is None:
        return
    else:
        doubt = "Fill them."
    raise UserError(
        f"{where} {blanks:,} training rows, first in data row "
        f"{target.is_null().arg_true()[0] + 1:,}. {doubt} If their labels are unknown, set "
        "drop_unlabelled=true to leave them out."
    )
