"""Generated loans in the official format: codes written as 5.0, `10+ years` and `Aug-2001`."""

from pathlib import Path

import numpy as np
import polars as pl

from foldstack.competitions.stand_in_draws import Draws, logistic, make_table, pick
from foldstack.competitions.stand_in_files import write_files

SIZES = {"train.csv": 800_000, "testA.csv": 200_000, "testB.csv": 200_000}
SUB_GRADES = pl.Series([f"{grade}{step}" for grade in "ABCDEFG" for step in range(1, 6)])
EMPLOYED = {"< 1 year": 8, "1 year": 7, **{f"{n} years": 6 for n in range(2, 10)}, "10+ years": 33}
LAST_ISSUE, ISSUE_MONTHS = np.datetime64("2018-12"), 139
COUNT_MEANS = [0.5, 3.6, 5.6, 5.6, 4.7, 8.1, 8.6, 8.3, 14.6, 5.6, 11.6, 0.001, 0.003, 0.09, 2.2]


def write(folder: Path, scale: float, seed: int = 0) -> None:
    _, test_a, _ = write_files(folder, SIZES, scale, seed, _draw_loans, "isDefault")
    make_table(id=np.array(test_a), isDefault=0.5).write_csv(folder / "sample_submit.csv")


def _draw_loans(draw: Draws, numbers: np.ndarray) -> pl.DataFrame:
    risk, activity = draw.normal(), np.exp(draw.normal(spread=0.4))
    step = (10.5 * np.exp(0.5 * risk) + draw.normal(-1, 2)).clip(0, 34).astype(np.int64)
    rate = (5.31 + 0.7 * step + draw.uniform(0, 1.8)).round(2)
    term = 3 + 2 * draw.flag(logistic(risk - 1.4))
    amount = draw.amount(12_000, 0.65, step=25).clip(500, 40_000)
    payment = amount * rate / 1200 / (1 - (1 + rate / 1200) ** (-12.0 * term))
    income = draw.amount(65_000 * (amount / 12_000) ** 0.4, 0.45, step=100) * draw.flag(0.9997)
    job, post_code = _draw_codes(draw, 378_351), (940 * draw.uniform() ** 2).astype(np.int64)
    home = draw.level({0: 49.5, 1: 39.7, 2: 10.8, 3: 0.02, 4: 0.004, 5: 0.01})
    issued = LAST_ISSUE - draw.amount(38, 0.5, step=1).astype(np.int64).clip(0, ISSUE_MONTHS - 1)
    first_credit = issued - draw.amount(175, 0.45, step=1).astype(np.int64).clip(36, 780)
    dti, fico = draw.amount(17, 0.45, 0.01), 655 + draw.amount(33 * np.exp(-0.3 * risk), 0.6, 5)
    counts = [draw.count(mean * activity) * 1.0 for mean in COUNT_MEANS]
    counts[3], counted = counts[2], draw.chance(0.95)
    # The sines give each job and post code a distinct risk, the same in every file.
    log_odds = 0.7 * risk + 0.25 * (term - 3) + 0.015 * (dti - 18) + 0.2 * (home == 1).to_numpy()
    log_odds += 1.2 * (amount / (income + 1)).clip(0, 0.6) + 0.25 * np.sin(job)
    log_odds += 0.15 * np.sin(post_code) - 2.1
    return make_table(
        id=numbers,
        loanAmnt=amount,
        term=term,
        interestRate=rate,
        installment=payment.round(2),
        grade=SUB_GRADES.str.head(1).gather(step),
        subGrade=SUB_GRADES.gather(step),
        employmentTitle=job,
        employmentLength=draw.sometimes(0.9415, draw.level(EMPLOYED)),
        homeOwnership=home,
        annualIncome=income,
        verificationStatus=draw.level({0: 30, 1: 39, 2: 31}),
        issueDate=pl.Series(issued.astype("datetime64[D]")),
        isDefault=draw.flag(logistic(log_odds)),
        purpose=_draw_codes(draw, 14).astype(np.int64),
        postCode=post_code * 1.0,
        regionCode=post_code % 51,
        dti=draw.sometimes(0.9997, dti.round(2)),
        delinquency_2years=draw.count(0.3) * 1.0,
        ficoRangeLow=fico.clip(max=845),
        ficoRangeHigh=fico.clip(max=845) + 4,
        openAcc=counts[10],
        pubRec=draw.count(0.2) * 1.0,
        pubRecBankruptcies=draw.sometimes(0.9995, draw.count(0.13) * 1.0),
        revolBal=draw.amount(11_000, 1.0, step=1),
        revolUtil=draw.sometimes(0.9993, (100 * logistic(draw.normal(0.3 * risk))).round(1)),
        totalAcc=counts[10] + draw.count(13),
        initialListStatus=draw.flag(0.417),
        applicationType=draw.flag(0.019),
        earliesCreditLine=pl.Series(first_credit.astype("datetime64[D]")).dt.strftime("%b-%Y"),
        title=np.where(draw.chance(0.85), _draw_codes(draw, 14), _draw_codes(draw, 61_680)),
        policyCode=1.0,
        **{f"n{number}": pick(counted, values) for number, values in enumerate(counts)},
    )


def _draw_codes(draw: Draws, levels: int) -> np.ndarray:
    """Draw codes from 0, with the smaller ones more common."""
    return np.floor((levels + 1.0) ** draw.uniform()) - 1
