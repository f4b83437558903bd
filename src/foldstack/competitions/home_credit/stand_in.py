"""Generated files in the official format, so that the job runs without a download.

Each applicant has independent hidden traits, and each shows in one table only. The label depends on
them all, so a model gains from a table only if its block reads that table correctly.
"""

import math
from pathlib import Path

import numpy as np
import polars as pl

from foldstack.competitions.home_credit.lending import APPLICANT
from foldstack.competitions.home_credit.stand_in_application import draw_applications
from foldstack.competitions.home_credit.stand_in_bureau import draw_bureau
from foldstack.competitions.home_credit.stand_in_previous import draw_previous
from foldstack.competitions.home_credit.stand_in_repayments import draw_repayments
from foldstack.competitions.stand_in_draws import Draws, logistic

TRAIN_APPLICANTS = 307_511
TEST_APPLICANTS = 48_744
CHUNK_APPLICANTS = 20_000
FIRST_APPLICANT, FIRST_LOAN, FIRST_BUREAU_CREDIT = 100_001, 1_000_001, 5_000_001

# Log-odds of default per standard deviation of each trait; the base gives about 8% defaults.
BASE_LOG_ODDS = -3.3
RISK = {
    "poor_scores": 0.8,
    "bureau_debt": 0.55,
    "bureau_arrears": 0.55,
    "refusals": 0.55,
    "pos_arrears": 0.55,
    "late_payments": 0.55,
    "card_use": 0.55,
}


def write(folder: Path, scale: float, seed: int = 0) -> None:
    """Write the nine official files into `folder`, at `scale` times their official size."""
    rng = np.random.default_rng(seed)
    counts = [math.ceil(scale * TRAIN_APPLICANTS), math.ceil(scale * TEST_APPLICANTS)]
    in_test = rng.permutation(np.repeat([False, True], counts))
    next_loan, next_credit = FIRST_LOAN, FIRST_BUREAU_CREDIT
    for start in range(0, len(in_test), CHUNK_APPLICANTS):
        chunk = in_test[start : start + CHUNK_APPLICANTS]
        files = _draw_files(rng, chunk, FIRST_APPLICANT + start, next_loan, next_credit)
        next_loan += files["previous_application"].height
        next_credit += files["bureau"].height
        for name, table in files.items():
            with (folder / f"{name}.csv").open("ab" if start else "wb") as file:
                table.write_csv(file, include_header=not start)


def _draw_files(
    rng: np.random.Generator, in_test: np.ndarray, first_id: int, first_loan: int, first_credit: int
) -> dict[str, pl.DataFrame]:
    draw = Draws(rng, len(in_test))
    ids = first_id + np.arange(draw.size)
    traits = {name: draw.normal() for name in RISK}
    log_odds = BASE_LOG_ODDS + np.sum([RISK[name] * traits[name] for name in RISK], axis=0)
    labels = draw.flag(logistic(log_odds))
    applications = draw_applications(draw, ids, labels, traits["poor_scores"])
    test = applications.filter(in_test).drop("TARGET")
    bureau, balance = draw_bureau(draw, ids, first_credit, traits)
    previous = draw_previous(draw, ids, first_loan, traits["refusals"])
    applicants = pl.DataFrame({APPLICANT: ids} | traits)
    loans = previous.join(applicants, on=APPLICANT, maintain_order="left")
    pos, instalments, cards = draw_repayments(rng, loans)
    unordered = {
        "previous_application": previous,
        "POS_CASH_balance": pos,
        "installments_payments": instalments,
        "credit_card_balance": cards,
    }
    return {
        "application_train": applications.filter(~in_test),
        "application_test": test,
        "sample_submission": test.select(APPLICANT).with_columns(TARGET=0.5),
        "bureau": bureau,
        "bureau_balance": balance,
    } | {name: table[rng.permutation(table.height)] for name, table in unordered.items()}
