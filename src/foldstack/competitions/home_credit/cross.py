"""The new loan set against the applicant's history, and debts added up across lenders."""

import polars as pl

from foldstack.blocks.expressions import ratio

DEBTS = ["bureau_active_debt_sum", "previous_running_remaining_sum", "card_balance_last"]
MONTHLY_PAYMENTS = [
    "bureau_active_monthly_debt_sum",
    "previous_running_annuity_sum",
    "card_minimum_due_last",
]
RATIOS = {
    # Everything owed, here and elsewhere, against the means to pay it.
    "debt_to_income": ("debt", "income"),
    "debt_with_loan_to_income": ("debt_with_loan", "income"),
    "payments_with_loan_to_income": ("payments_with_loan", "income"),
    "bureau_debt_to_income": ("bureau_active_debt_sum", "income"),
    "bureau_credit_to_income": ("bureau_credit_mean", "income"),
    "running_annuity_to_income": ("previous_running_annuity_sum", "income"),
    "card_balance_to_income": ("card_balance_last", "income"),
    "instalments_365d_to_income": ("instalment_due_sum_365d", "income"),
    # A step up from anything that the applicant has carried before.
    "credit_to_bureau_max": ("credit", "bureau_credit_max"),
    "credit_to_bureau_mean": ("credit", "bureau_credit_mean"),
    "credit_to_bureau_debt": ("credit", "bureau_active_debt_sum"),
    "credit_to_approved_max": ("credit", "previous_approved_credit_max"),
    "credit_to_approved_mean": ("credit", "previous_approved_credit_mean"),
    "credit_to_last_asked": ("credit", "previous_asked_last"),
    "credit_to_total_paid": ("credit", "instalment_paid_sum"),
    "annuity_to_approved_max": ("annuity", "previous_approved_annuity_max"),
    "annuity_to_approved_mean": ("annuity", "previous_approved_annuity_mean"),
    "annuity_to_approved_last": ("annuity", "previous_approved_annuity_last"),
    "annuity_to_instalment_max": ("annuity", "instalment_due_max"),
    "annuity_to_paid_mean": ("annuity", "instalment_paid_mean"),
    "term_to_approved_mean": ("credit_to_annuity", "previous_approved_credit_to_annuity_mean"),
    "rate_to_approved_mean": ("estimated_rate", "previous_approved_rate_mean"),
    # How much of a life, and of the present job, the record covers.
    "bureau_history_to_age": ("bureau_days_opened_min", "born"),
    "previous_history_to_age": ("previous_days_decided_min", "born"),
    "bureau_history_to_employed": ("bureau_days_opened_min", "DAYS_EMPLOYED"),
    # Conduct now against conduct always.
    "late_share_365d_to_overall": ("instalment_late_share_365d", "instalment_late_share"),
    "utilisation_3m_to_overall": ("card_utilisation_mean_3m", "card_utilisation_mean"),
}


def features(rows: pl.DataFrame, *blocks: pl.DataFrame) -> pl.DataFrame:
    """Combine the features of the application and of every child table, aligned with `rows`."""
    loan = rows.select(
        credit="AMT_CREDIT", annuity="AMT_ANNUITY", income="AMT_INCOME_TOTAL", born="DAYS_BIRTH"
    )
    debt = pl.sum_horizontal(DEBTS)
    known = loan.hstack([column for block in blocks for column in block]).with_columns(
        debt=debt,
        debt_with_loan=debt + pl.col("credit"),
        payments_with_loan=pl.sum_horizontal(MONTHLY_PAYMENTS) + pl.col("annuity"),
    )
    return known.select(
        **{f"cross_{name}": ratio(pl.col(a), pl.col(b)) for name, (a, b) in RATIOS.items()},
        cross_debt_sum="debt",
        cross_open_loan_count=pl.sum_horizontal("bureau_active_count", "previous_running_count"),
        cross_new_credit_count_365d=pl.sum_horizontal("bureau_count_365d", "previous_count_365d"),
        cross_days_last_borrowed=pl.max_horizontal(
            "bureau_days_opened_max", "previous_approved_days_decided_max"
        ),
        cross_late_days_max_12m=pl.max_horizontal(
            "instalment_late_days_max_365d", "pos_late_days_max_12m"
        ),
    )
