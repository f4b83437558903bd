"""The application: affordability, stability, outside scores and the loan's hidden price."""

import polars as pl

from foldstack.blocks.expressions import flag, ratio
from foldstack.competitions.home_credit.lending import DAYS_PER_YEAR, NO_DATE, as_day, compute_rate

OFFERED_TERMS = range(6, 61, 6)  # months
MIN_RATE = 0.085
AGE_BAND_YEARS = 10
SCORE_WEIGHTS = {"EXT_SOURCE_1": 2, "EXT_SOURCE_2": 3, "EXT_SOURCE_3": 4}
DOCUMENTS = [f"FLAG_DOCUMENT_{number}" for number in range(2, 22)]
CONTACTS = ["FLAG_EMP_PHONE", "FLAG_WORK_PHONE", "FLAG_CONT_MOBILE", "FLAG_PHONE", "FLAG_EMAIL"]
ADDRESS_MISMATCHES = [
    "REG_REGION_NOT_LIVE_REGION",
    "REG_REGION_NOT_WORK_REGION",
    "LIVE_REGION_NOT_WORK_REGION",
    "REG_CITY_NOT_LIVE_CITY",
    "REG_CITY_NOT_WORK_CITY",
    "LIVE_CITY_NOT_WORK_CITY",
]
HOME_MEASURES = ["APARTMENTS_AVG", "ELEVATORS_AVG", "FLOORSMAX_AVG", "LIVINGAREA_AVG"]
# Each period leaves out the shorter ones, so they add up.
ENQUIRIES = [
    f"AMT_REQ_CREDIT_BUREAU_{period}" for period in ("HOUR", "DAY", "WEEK", "MON", "QRT", "YEAR")
]

credit = pl.col("AMT_CREDIT")
annuity = pl.col("AMT_ANNUITY")
income = pl.col("AMT_INCOME_TOTAL")
goods = pl.col("AMT_GOODS_PRICE")
family = pl.col("CNT_FAM_MEMBERS")
born = pl.col("DAYS_BIRTH")
age = -born / DAYS_PER_YEAR
employed = as_day("DAYS_EMPLOYED")
phone_changed = pl.col("DAYS_LAST_PHONE_CHANGE").replace(0, None)

PLACEHOLDERS = {
    "DAYS_EMPLOYED": employed,
    "not_employed": flag(pl.col("DAYS_EMPLOYED") == NO_DATE),
    "DAYS_LAST_PHONE_CHANGE": phone_changed,
    "CODE_GENDER": pl.col("CODE_GENDER").replace("XNA", None),
}

# These say whether the household can carry the loan, and how much of it buys nothing.
AFFORDABILITY = {
    "credit_to_annuity": ratio(credit, annuity),
    "credit_to_goods": ratio(credit, goods),
    "credit_minus_goods": credit - goods,
    "credit_to_income": ratio(credit, income),
    "annuity_to_income": ratio(annuity, income),
    "goods_to_annuity": ratio(goods, annuity),
    "goods_to_income": ratio(goods, income),
    "income_minus_annuity": income - annuity,
    "income_per_person": ratio(income, family),
    "annuity_per_person": ratio(annuity, family),
    "children_share": ratio(pl.col("CNT_CHILDREN"), family),
    "credit_to_age": ratio(credit, age),
    "income_to_age": ratio(income, age),
}

car_days = -pl.col("OWN_CAR_AGE") * DAYS_PER_YEAR
# Long spells with one employer, address, document and phone are safer.
STABILITY = {
    "age_band": age // AGE_BAND_YEARS * AGE_BAND_YEARS,
    "employed_to_age": ratio(employed, born),
    "age_at_hiring": (employed - born) / DAYS_PER_YEAR,
    "age_at_id_issue": (pl.col("DAYS_ID_PUBLISH") - born) / DAYS_PER_YEAR,
    "age_at_registration": (pl.col("DAYS_REGISTRATION") - born) / DAYS_PER_YEAR,
    "id_to_age": ratio(pl.col("DAYS_ID_PUBLISH"), born),
    "registration_to_age": ratio(pl.col("DAYS_REGISTRATION"), born),
    "phone_to_age": ratio(phone_changed, born),
    "phone_to_employed": ratio(phone_changed, employed),
    "car_to_age": ratio(car_days, born),
    "car_to_employed": ratio(car_days, employed),
    "income_to_days_employed": ratio(income, -employed),
    "annuity_to_days_employed": ratio(annuity, -employed),
}

scores = [pl.col(name) for name in SCORE_WEIGHTS]
score_1, score_2, score_3 = scores
weighted = pl.sum_horizontal(pl.col(name) * w for name, w in SCORE_WEIGHTS.items())
weights = pl.sum_horizontal(pl.col(name).is_not_null() * w for name, w in SCORE_WEIGHTS.items())
# The scores are the strongest columns, but often missing, so combine whichever are known.
OUTSIDE_SCORES = {
    "ext_source_mean": pl.mean_horizontal(scores),
    "ext_source_weighted": ratio(weighted, weights),
    "ext_source_min": pl.min_horizontal(scores),
    "ext_source_max": pl.max_horizontal(scores),
    "ext_source_range": pl.max_horizontal(scores) - pl.min_horizontal(scores),
    "ext_source_missing_count": pl.sum_horizontal(flag(each.is_null()) for each in scores),
    "ext_source_product": score_1 * score_2 * score_3,
    "ext_source_1_times_2": score_1 * score_2,
    "ext_source_1_times_3": score_1 * score_3,
    "ext_source_2_times_3": score_2 * score_3,
    "ext_source_2_minus_3": score_2 - score_3,
    "ext_source_1_to_age": ratio(score_1, age),
}

enquiries = [pl.col(name) for name in ENQUIRIES]
if_enquiries_known = pl.when(pl.any_horizontal(each.is_not_null() for each in enquiries))
# Rare flags say little alone, but together they show who can be traced.
COUNTS = {
    "document_count": pl.sum_horizontal(DOCUMENTS),
    "contact_count": pl.sum_horizontal(CONTACTS),
    "address_mismatch_count": pl.sum_horizontal(ADDRESS_MISMATCHES),
    "home_size_mean": pl.mean_horizontal(HOME_MEASURES),
    "enquiry_count_3m": if_enquiries_known.then(pl.sum_horizontal(enquiries[:-1])),
    "enquiry_count_12m": if_enquiries_known.then(pl.sum_horizontal(enquiries)),
    "social_default_share": ratio(
        pl.col("DEF_30_CNT_SOCIAL_CIRCLE"), pl.col("OBS_30_CNT_SOCIAL_CIRCLE")
    ),
    # The relative population is the only trace of which region it is.
    "region": pl.col("REGION_POPULATION_RELATIVE").round(6).cast(pl.String),
}


def features(rows: pl.DataFrame) -> pl.DataFrame:
    price = _estimate_price()
    return rows.select(**PLACEHOLDERS | AFFORDABILITY | price | STABILITY | OUTSIDE_SCORES | COUNTS)


def _estimate_price() -> dict[str, pl.Expr]:
    """Estimate the rate and term, which are not given but show the lender's view of the risk.

    Each offered term implies a rate, and only rates above the lender's lowest are plausible.
    """
    has_term = pl.col("NAME_CONTRACT_TYPE").ne_missing("Revolving loans")
    terms, rates = [], []
    for months in OFFERED_TERMS:
        rate = compute_rate(credit, annuity, pl.lit(months))
        plausible = pl.when(has_term & (rate >= MIN_RATE))
        terms.append(plausible.then(months))
        rates.append(plausible.then(rate))
    return {
        "estimated_term": pl.coalesce(terms),
        "estimated_rate": pl.coalesce(rates),
        "plausible_rate_mean": pl.mean_horizontal(rates),
        "plausible_rate_max": pl.max_horizontal(rates),
    }
