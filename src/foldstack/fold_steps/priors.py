"""The extra rows' mean label by each column's value, as features."""

import numpy as np

from foldstack.config.competition import RAW
from foldstack.core.labels import Labels
from foldstack.core.matrix import View
from foldstack.fold_steps.columns import Groups, as_list
from foldstack.fold_steps.contract import Features, State
from foldstack.fold_steps.target_encoding import TargetEncoding
from foldstack.learners.contract import Context


class Priors:
    """A target encoding that is fitted on the extra rows that the fold may use.

    By default it takes each of the main table's columns that they fill, numbers too: a synthetic
    table draws its values from its original's.
    """

    fitted_on = "extra"

    def __init__(self, columns: Groups = (), prior_rows: float = 10) -> None:
        self.columns, self.prior_rows = as_list(columns), prior_rows

    def fit(self, rows: View, labels: Labels, context: Context) -> tuple[State, Features]:
        raw = [column.name for column in rows.columns if column.source == RAW]
        columns = self.columns or [name for name in raw if not np.isnan(rows[name]).all()]
        if not len(rows):
            return {}, {}
        state, features = TargetEncoding(columns, self.prior_rows).fit(rows, labels, context)
        return state, _rename(features)

    def transform(self, rows: View, state: State, context: Context) -> Features:
        return _rename(TargetEncoding(self.columns).transform(rows, state, context))


def _rename(features: Features) -> Features:
    return {f"extra_{name}": values for name, values in features.items()}
