"""Earlier applications to Home Credit: what was asked, what was granted, and at what price."""

import polars as pl

from foldstack.blocks.aggregates import COUNT, Slice, aggregate, in_batches, statistics
from foldstack.blocks.expressions import change, first_rows, flag, last_rows, ratio
from foldstack.blocks.sorting import sort_rows
from foldstack.blocks.statistics import share, trend
from foldstack.competitions.home_credit import lending
from foldstack.competitions.home_credit.lending import APPLICANT, DAYS_PER_MONTH, LOAN, as_day

WINDOW_DAYS = (90, 365, 730)
LAST_APPLICATIONS = (3, 5)
YIELD_GRADES = {"low_action": 1, "low_normal": 2, "middle": 3, "high": 4}
KINDS = {"cash": "Cash loans", "consumer": "Consumer loans", "revolving": "Revolving loans"}
LEVELS = {
    "approved": ("status", "Approved"),
    "cancelled": ("status", "Canceled"),
    "high_yield": ("yield_grade", YIELD_GRADES["high"]),
    "low_yield": ("yield_grade", YIELD_GRADES["low_normal"]),
    "walk_in": ("sale", "walk-in"),
    "cross_sold": ("sale", "x-sell"),
    "new_client": ("client", "New"),
    "refreshed_client": ("client", "Refreshed"),
    "rejected_by_policy": ("reject_reason", "HC"),
    "rejected_by_limit": ("reject_reason", "LIMIT"),
    "rejected_by_bureau_score": ("reject_reason", "SCOFR"),
    "paid_through_bank": ("payment", "Cash through the bank"),
    "mobile": ("goods_category", "Mobile"),
    "furniture": ("goods_category", "Furniture"),
    "cash_agent": ("channel", "AP+ (Cash loan)"),
    "contact_centre": ("channel", "Contact center"),
    "unaccompanied": ("company", "Unaccompanied"),
}

decided, kind = pl.col("days_decided"), pl.col("kind")
refused = pl.col("status") == "Refused"
REFUSED_SHARE = {"refused_share": share(refused)}
# The lender's past verdicts sum up checks that are not in the data.
VERDICTS = REFUSED_SHARE | statistics(
    granted_to_asked="mean", yield_grade="mean", rate="mean", term="mean"
)
OVERALL = statistics(
    days_decided="min max mean",
    days_between="mean min",
    asked="mean max",
    credit="mean",
    annuity="mean min",
    granted_to_asked="min max std",
    credit_to_goods="mean max",
    down_payment_rate="mean max",
    term="max std",
    hour="mean",
    seller_area="mean max",
    product="distinct",
)
SHARES = {
    f"{name}_share": share(pl.col(column).eq(level)) for name, (column, level) in LEVELS.items()
}
TRENDS = {f"{name}_trend": trend(pl.col(name), decided) for name in ("asked", "rate")}
LATEST = statistics(
    status="last",
    product="last",
    reject_reason="last",
    channel="last",
    asked="last",
    granted_to_asked="last",
    term="last",
)
APPROVED = statistics(
    days_decided="min max",
    credit="sum mean max last",
    annuity="mean max last",
    credit_to_annuity="mean last",
    granted_to_asked="mean max",
    credit_to_goods="mean last",
    down_payment="sum max",
    down_payment_rate="last",
    term="sum mean",
    rate="mean min max last",
    yield_grade="mean last",
    insured="share",
    days_planned_end="max mean",
    days_ended="max",
    repaid_early_days="mean max",
    goods_category="last",
)
REFUSED = statistics(
    days_decided="max mean", asked="mean max", granted_to_asked="mean", term="mean"
)
RUNNING = statistics(credit="sum", annuity="sum", remaining="sum", days_decided="max")
BY_KIND = COUNT | REFUSED_SHARE | statistics(credit="mean", annuity="mean", days_decided="max")

SLICES = [
    Slice("previous_{}", COUNT | VERDICTS | OVERALL | SHARES | TRENDS),
    # The latest application shows how the lender sees the applicant now.
    Slice("previous_{}", LATEST),
    # The size and price of loans that were actually carried.
    Slice("previous_approved_{}", COUNT | APPROVED, pl.col("status") == "Approved"),
    Slice("previous_refused_{}", COUNT | REFUSED, refused),
    # Loans still being repaid compete with the new one.
    Slice("previous_running_{}", COUNT | RUNNING, pl.col("running") == 1),
    *(Slice(f"previous_{name}_{{}}", BY_KIND, kind == level) for name, level in KINDS.items()),
    *(Slice(f"previous_{{}}_{days}d", COUNT | VERDICTS, decided >= -days) for days in WINDOW_DAYS),
    *(
        Slice(f"previous_{{}}_last{count}", VERDICTS, last_rows(count, APPLICANT))
        for count in LAST_APPLICATIONS
    ),
    Slice("previous_{}_first2", VERDICTS | statistics(credit="mean"), first_rows(2, APPLICANT)),
]


def features(previous: pl.DataFrame) -> pl.DataFrame:
    return in_batches(_compute_features, previous, APPLICANT)


def _compute_features(previous: pl.DataFrame) -> pl.DataFrame:
    return aggregate(applications(previous), [APPLICANT], *SLICES)


def applications(previous: pl.DataFrame) -> pl.DataFrame:
    """Return one row per application, oldest first."""
    credit, annuity = pl.col("AMT_CREDIT"), pl.col("AMT_ANNUITY")
    term = pl.col("CNT_PAYMENT").replace(0, None)  # a card has no term
    planned_end, ended = as_day("DAYS_LAST_DUE_1ST_VERSION"), as_day("DAYS_LAST_DUE")
    # A card has no planned end, and its own statements say what is owed on it.
    running = (pl.col("DAYS_LAST_DUE") == lending.NO_DATE) & planned_end.is_not_null()
    return sort_rows(previous, APPLICANT, "DAYS_DECISION", LOAN).select(
        APPLICANT,
        status="NAME_CONTRACT_STATUS",
        kind="NAME_CONTRACT_TYPE",
        product="PRODUCT_COMBINATION",
        sale="NAME_PRODUCT_TYPE",
        purpose="NAME_CASH_LOAN_PURPOSE",
        goods_category="NAME_GOODS_CATEGORY",
        reject_reason="CODE_REJECT_REASON",
        client="NAME_CLIENT_TYPE",
        channel="CHANNEL_TYPE",
        payment="NAME_PAYMENT_TYPE",
        company="NAME_TYPE_SUITE",
        seller_industry="NAME_SELLER_INDUSTRY",
        seller_area=pl.col("SELLERPLACE_AREA").replace(-1, None),
        hour="HOUR_APPR_PROCESS_START",
        days_decided="DAYS_DECISION",
        days_between=change(pl.col("DAYS_DECISION"), APPLICANT),
        days_planned_end=planned_end,
        days_ended=ended,
        repaid_early_days=planned_end - ended,
        running=flag(running),
        remaining=pl.when(running).then(annuity * (planned_end / DAYS_PER_MONTH).ceil().clip(0)),
        asked="AMT_APPLICATION",
        credit=credit,
        annuity=annuity,
        granted_to_asked=ratio(credit, pl.col("AMT_APPLICATION")),
        credit_to_goods=ratio(credit, pl.col("AMT_GOODS_PRICE")),
        credit_to_annuity=ratio(credit, annuity),
        down_payment="AMT_DOWN_PAYMENT",
        down_payment_rate="RATE_DOWN_PAYMENT",
        term=term,
        rate=lending.compute_rate(credit, annuity, term),
        yield_grade=pl.col("NAME_YIELD_GROUP").replace_strict(
            YIELD_GRADES, default=None, return_dtype=pl.Int8
        ),
        insured="NFLAG_INSURED_ON_APPROVAL",
    )
