"""The solutions' blocks on rows whose features can be worked out on paper."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

from foldstack.competitions.credit_fraud import transaction
from foldstack.competitions.loan_default import loan
from foldstack.competitions.uci_credit import holder, statements
from foldstack.competitions.used_car import car


def test_month_00_is_the_middle_of_its_year_and_an_impossible_power_is_unknown():
    rows = pl.select(
        regDate=pl.Series([20040402, 20070009, 20071301]),
        creatDate=20160404,
        power=pl.Series([600, 0, 601]),
        regionCode=pl.Series([1046, 999, 8120]),
        kilometer=15.0,
        bodyType=None,
        fuelType=0,
        gearbox=0,
        notRepairedDamage=pl.Series([0, None, 1]),
    )
    result = car.features(rows).to_dict(as_series=False)
    days = [(date(2016, 4, 4) - day).days for day in (date(2004, 4, 2), date(2007, 7, 9))]
    assert result["days_in_use"] == [*days, None]
    assert result["month_unknown"] == [False, True, False]
    assert result["power"] == [600, None, None]
    assert result["city"] == [1, 0, 8]
    assert result["details_missing"] == [1, 2, 1]


def test_a_loan_is_set_against_income_and_no_income_gives_no_ratio():
    rows = pl.select(
        annualIncome=pl.Series([60_000, 0]),
        loanAmnt=12_000,
        installment=400,
        dti=20,
        interestRate=10,
        term=3,
        revolBal=3_000,
        revolUtil=25,
        openAcc=5,
        totalAcc=20,
        issueDate=datetime(2016, 3, 1),
        earliesCreditLine=datetime(2008, 3, 1),
    )
    result = loan.burden(rows).hstack(loan.history(rows))
    names = ["loan_to_income", "dti_with_loan", "revolving_limit", "accounts_per_year"]
    assert result.select(names).row(0) == pytest.approx((0.2, 28, 12_000, 2.5))
    assert result.select(names[:2]).row(1) == (None, None)


def test_the_n_columns_statistics_skip_missing_values_and_copies_of_n2():
    values = np.random.default_rng(0).poisson(5, size=(6, 14)).astype(float)
    values[0, :4] = np.nan
    rows = pl.from_numpy(values, loan.COUNTS).fill_nan(None)
    result = loan.behaviour(rows.with_columns(**dict.fromkeys(["n3", "n2.1", "n2.2"], 99)))
    expected = [how(values, axis=1) for how in (np.nanmean, np.nanmax, np.nanstd)]
    np.testing.assert_allclose(result, np.column_stack([*expected, np.isnan(values).sum(axis=1)]))


def test_a_payment_settles_the_bill_of_the_month_before_and_trends_run_forward_in_time():
    statuses, bills = [0, 2, 1, -1, -2, -2], [900, 800, 400, 200, 0, -50]
    payments = [200, 0, 1000, 0, 0, 0]
    names = [*statements.STATUS_COLUMNS, *statements.BILL_COLUMNS, *statements.PAYMENT_COLUMNS]
    rows = pl.select(LIMIT_BAL=1000, **dict(zip(names, statuses + bills + payments, strict=True)))
    result = {}
    for block in (statements.lateness, statements.limit_use, statements.repayment):
        result |= block(rows).row(0, named=True)
    expected = {
        "months_late": 2,
        "months_since_late": 1,
        "delay_recent": 2 / 2 + 1 / 4,
        "months_not_used": 2,
        "use_trend": np.polyfit(range(6), bills[::-1], 1)[0] / 1000,
        "share_paid_latest": 200 / 800,
        "share_paid_mean": (0.25 + 0 + 2) / 3,
        "bills_unpaid": 1,
        "spent_latest": 300,
    }
    assert {name: result[name] for name in expected} == pytest.approx(expected)


def test_undocumented_codes_share_a_level_and_a_missing_one_stays_missing():
    result = holder.features(pl.DataFrame({"EDUCATION": [2, 0, 6, None], "MARRIAGE": [1, 0, 3, 2]}))
    assert result["schooling"].to_list() == ["university", "undocumented", "undocumented", None]
    assert result["marital_status"].to_list() == ["married", "undocumented", "other", "single"]


def test_the_hour_comes_round_again_on_the_second_day():
    result = transaction.features(pl.DataFrame({"Time": [5_400, 91_800], "Amount": [1.0, 19.99]}))
    assert result.select("hour_of_day", "cents").rows() == [(1.5, 0), (1.5, 99)]
