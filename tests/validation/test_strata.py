import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import StratifiedKFold

from foldstack.validation.strata import assign_strata


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_folds_on_the_strata_share_out_every_target_and_its_blanks():
    random, rows = np.random.default_rng(0), 5_000
    rates = {"rare": 0.002, "few": 0.02, "some": 0.2, "most": 0.97}
    flags = {name: random.random(rows) < rate for name, rate in rates.items()}
    is_blank = random.random(rows) < 0.1
    amount = pl.Series(np.where(is_blank, np.nan, random.normal(size=rows))).fill_nan(None)
    strata = assign_strata(pl.DataFrame({**flags, "amount": amount}).cast(pl.Float64))
    folds = [
        valid for _, valid in StratifiedKFold(5, shuffle=True, random_state=0).split(strata, strata)
    ]
    spread = {name: np.ptp([flag[valid].sum() for valid in folds]) for name, flag in flags.items()}
    assert spread["rare"] <= 1 and max(spread.values()) <= 6
    assert np.ptp([is_blank[valid].sum() for valid in folds]) <= 6
