"""Features of the loan's burden, and of the borrower's credit history."""

import polars as pl

from foldstack.blocks.expressions import ratio

MONTHS_PER_YEAR = 12
DAYS_PER_YEAR = 365.25
# n3 repeats n2, and the first release of the files has other copies of n2 in its place.
COUNTS = [f"n{number}" for number in range(15) if number != 3]

amount, income, balance = pl.col("loanAmnt"), pl.col("annualIncome"), pl.col("revolBal")


def burden(rows: pl.DataFrame) -> pl.DataFrame:
    """Compare the loan with the borrower's means. dti and revolUtil are percentages."""
    payments_to_income = ratio(pl.col("installment") * MONTHS_PER_YEAR, income)
    return rows.select(
        loan_to_income=ratio(amount, income),
        payments_to_income=payments_to_income,
        dti_with_loan=pl.col("dti") + 100 * payments_to_income,
        interest_over_term=pl.col("interestRate") * pl.col("term"),
        balance_to_income=ratio(balance, income),
        revolving_limit=ratio(100 * balance, pl.col("revolUtil")),
        share_of_accounts_open=ratio(pl.col("openAcc"), pl.col("totalAcc")),
    )


def history(rows: pl.DataFrame) -> pl.DataFrame:
    issued = pl.col("issueDate")
    years = (issued - pl.col("earliesCreditLine")).dt.total_days() / DAYS_PER_YEAR
    return rows.select(years_of_credit=years, accounts_per_year=ratio(pl.col("totalAcc"), years))


def behaviour(rows: pl.DataFrame) -> pl.DataFrame:
    """Summarise the anonymous counts of the borrower's behaviour."""
    counts = pl.col(COUNTS).cast(pl.Float64)
    mean = pl.mean_horizontal(counts)
    return rows.select(
        n_mean=mean,
        n_max=pl.max_horizontal(counts),
        n_deviation=(pl.mean_horizontal(counts**2) - mean**2).clip(0).sqrt(),
        n_missing=pl.sum_horizontal(counts.is_null()),
    )
