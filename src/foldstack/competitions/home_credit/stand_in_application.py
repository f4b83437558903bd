"""Stand-in applications. The hidden trait lowers the three outside scores."""

from typing import Any

import numpy as np
import polars as pl

from foldstack.competitions.home_credit.lending import NO_DATE
from foldstack.competitions.stand_in_draws import Draws, logistic, make_table, pick

# fmt: off
WEEKDAYS = {
    "MONDAY": 16, "TUESDAY": 17, "WEDNESDAY": 17, "THURSDAY": 16, "FRIDAY": 16, "SATURDAY": 12,
    "SUNDAY": 6,
}
COMPANY = {
    "Unaccompanied": 81, "Family": 13, "Spouse, partner": 3.9, "Children": 1, "Other_B": 0.6,
    "Other_A": 0.3, "Group of people": 0.1,
}
INCOME_TYPES = {
    "Working": 52, "Commercial associate": 23, "State servant": 7, "Unemployed": 0.007,
    "Student": 0.006, "Businessman": 0.003, "Maternity leave": 0.002,
}
EDUCATION = {
    "Secondary / secondary special": 71, "Higher education": 24, "Incomplete higher": 3.4,
    "Lower secondary": 1.2, "Academic degree": 0.05,
}
FAMILY_STATUSES = {
    "Married": 64, "Single / not married": 15, "Civil marriage": 9.7, "Separated": 6.5,
    "Widow": 5.2, "Unknown": 0.001,
}
HOUSING = {
    "House / apartment": 89, "With parents": 4.6, "Municipal apartment": 3.8,
    "Rented apartment": 1.7, "Office apartment": 0.8, "Co-op apartment": 0.3,
}
OCCUPATIONS = {
    "Laborers": 26, "Sales staff": 16, "Core staff": 13, "Managers": 10, "Drivers": 9,
    "Accountants": 5, "High skill tech staff": 4.5, "Medicine staff": 4, "Security staff": 3,
    "Cooking staff": 2.7, "Cleaning staff": 2, "Private service staff": 1.3,
    "Low-skill Laborers": 1, "Waiters/barmen staff": 0.7, "Secretaries": 0.6, "IT staff": 0.4,
    "HR staff": 0.2, "Realty agents": 0.2,
}
ORGANIZATIONS = {
    "Business Entity Type 3": 22, "Self-employed": 13, "Other": 5.5, "Government": 3.6,
    "Medicine": 3.5, "Business Entity Type 2": 3.4, "School": 2.7, "Business Entity Type 1": 2.1,
    "Construction": 2, "Kindergarten": 1.8, "Bank": 1, "Security": 1, "Military": 1,
    **dict.fromkeys(["Housing", "Agriculture", "Police", "University", "Postal", "Services",
                     "Security Ministries", "Hotel", "Restaurant"], 0.6),
    **dict.fromkeys(["Electricity", "Insurance", "Emergency", "Telecom", "Advertising", "Cleaning",
                     "Culture", "Mobile", "Legal Services", "Realtor", "Religion"], 0.15),
    **{f"Industry: type {number}": 0.35 for number in range(1, 14)},
    **{f"Trade: type {number}": 0.65 for number in range(1, 8)},
    **{f"Transport: type {number}": 0.8 for number in range(1, 5)},
}
REPAIR_FUNDS = {
    "reg oper account": 77, "reg oper spec account": 11, "org spec account": 6, "not specified": 6,
}
HOUSE_TYPES = {"block of flats": 98, "specific housing": 1, "terraced house": 1}
WALLS = {
    "Stone, brick": 44, "Panel": 43, "Block": 7, "Wooden": 3, "Others": 1, "Mixed": 1,
    "Monolithic": 1,
}
# Each measure of the building has a median, and a share of applications that give it.
BUILDING = {
    "APARTMENTS": (0.09, 0.49), "BASEMENTAREA": (0.075, 0.41),
    "YEARS_BEGINEXPLUATATION": (0.98, 0.51), "YEARS_BUILD": (0.75, 0.33),
    "COMMONAREA": (0.02, 0.30), "ELEVATORS": (0.04, 0.47), "ENTRANCES": (0.14, 0.49),
    "FLOORSMAX": (0.17, 0.50), "FLOORSMIN": (0.21, 0.32), "LANDAREA": (0.05, 0.41),
    "LIVINGAPARTMENTS": (0.075, 0.32), "LIVINGAREA": (0.075, 0.50),
    "NONLIVINGAPARTMENTS": (0.002, 0.31), "NONLIVINGAREA": (0.004, 0.45),
}
ADDRESS_MISMATCHES = {
    "REG_REGION_NOT_LIVE_REGION": 0.015, "REG_REGION_NOT_WORK_REGION": 0.05,
    "LIVE_REGION_NOT_WORK_REGION": 0.04, "REG_CITY_NOT_LIVE_CITY": 0.08,
    "REG_CITY_NOT_WORK_CITY": 0.23, "LIVE_CITY_NOT_WORK_CITY": 0.18,
}
# fmt: on
REGION_POPULATIONS = np.geomspace(0.003, 0.0725, 81).round(6)
COMMON_DOCUMENTS = {3: 0.71, 5: 0.015, 6: 0.09, 8: 0.08}
ENQUIRIES = {"HOUR": 0.006, "DAY": 0.007, "WEEK": 0.03, "MON": 0.27, "QRT": 0.27, "YEAR": 1.9}
RETIREMENT_DAY = -20_900


def draw_applications(
    draw: Draws, ids: np.ndarray, labels: np.ndarray, poor_scores: np.ndarray
) -> pl.DataFrame:
    revolving, has_car = draw.chance(0.095), draw.chance(0.34)
    born = -draw.between(7489, 23_850)
    retired = born < RETIREMENT_DAY
    children = draw.count(np.where(retired, 0.03, 0.5))
    family_status = draw.level(FAMILY_STATUSES)
    couple = family_status.is_in(["Married", "Civil marriage"]).to_numpy()
    goods = draw.amount(430_000, 0.7, step=4500).clip(45_000, 4_050_000)
    credit = goods * np.where(revolving, 1, 1 + 0.066 * draw.between(0, 4))
    term = 6 * draw.between(2, 10)
    annuity = credit * np.where(revolving, 0.05, draw.uniform(1.09, 1.2) ** (term / 12) / term)
    rating = draw.level({1: 10, 2: 74, 3: 16})

    def draw_score(centre: float) -> np.ndarray:
        return 0.9 * logistic(draw.normal(centre - 0.7 * poor_scores, 0.6))

    return make_table(
        SK_ID_CURR=ids,
        TARGET=labels,
        NAME_CONTRACT_TYPE=pick(revolving, "Revolving loans", "Cash loans"),
        CODE_GENDER=draw.level({"F": 202_448, "M": 105_059, "XNA": 4}),
        FLAG_OWN_CAR=pick(has_car, "Y", "N"),
        FLAG_OWN_REALTY=draw.level({"Y": 69, "N": 31}),
        CNT_CHILDREN=children,
        AMT_INCOME_TOTAL=draw.amount(147_000, 0.5, step=2250),
        AMT_CREDIT=credit.round(1),
        AMT_ANNUITY=draw.sometimes(0.9999, (annuity / 4.5).round() * 4.5),
        AMT_GOODS_PRICE=draw.sometimes(0.999, goods),
        NAME_TYPE_SUITE=draw.sometimes(0.996, draw.level(COMPANY)),
        NAME_INCOME_TYPE=pick(retired, "Pensioner", draw.level(INCOME_TYPES)),
        NAME_EDUCATION_TYPE=draw.level(EDUCATION),
        NAME_FAMILY_STATUS=family_status,
        NAME_HOUSING_TYPE=draw.level(HOUSING),
        REGION_POPULATION_RELATIVE=draw.rng.choice(REGION_POPULATIONS, draw.size),
        DAYS_BIRTH=born,
        DAYS_EMPLOYED=pick(retired, NO_DATE, ((born + 6500) * draw.uniform() ** 2.5).astype(int)),
        DAYS_REGISTRATION=(-draw.between(0, -born * 2 // 3)).astype(float),
        DAYS_ID_PUBLISH=-draw.between(1, 6200),
        OWN_CAR_AGE=pick(has_car, draw.amount(9, 0.8, step=1.0).clip(0, 91)),
        FLAG_MOBIL=1,
        FLAG_EMP_PHONE=pick(retired, 0, 1),
        FLAG_WORK_PHONE=draw.flag(0.24 * ~retired),
        FLAG_CONT_MOBILE=draw.flag(0.998),
        FLAG_PHONE=draw.flag(0.28),
        FLAG_EMAIL=draw.flag(0.057),
        OCCUPATION_TYPE=pick(~retired & draw.chance(0.84), draw.level(OCCUPATIONS)),
        CNT_FAM_MEMBERS=1.0 + couple + children,
        REGION_RATING_CLIENT=rating,
        REGION_RATING_CLIENT_W_CITY=pick(draw.chance(0.02), 2, rating),
        WEEKDAY_APPR_PROCESS_START=draw.level(WEEKDAYS),
        HOUR_APPR_PROCESS_START=draw.count(12).clip(0, 23),
        **{name: draw.flag(share) for name, share in ADDRESS_MISMATCHES.items()},
        ORGANIZATION_TYPE=pick(retired, "XNA", draw.level(ORGANIZATIONS)),
        EXT_SOURCE_1=draw.sometimes(0.44, draw_score(0.25)),
        EXT_SOURCE_2=draw.sometimes(0.998, draw_score(0.45)),
        EXT_SOURCE_3=draw.sometimes(0.8, draw_score(0.35)),
        **_draw_building(draw),
        **_draw_social_circle(draw),
        DAYS_LAST_PHONE_CHANGE=(-draw.between(1, 2200) * draw.flag(0.88)).astype(float),
        **{f"FLAG_DOCUMENT_{n}": draw.flag(COMMON_DOCUMENTS.get(n, 0.002)) for n in range(2, 22)},
        **_draw_enquiries(draw),
    )


def _draw_building(draw: Draws) -> dict[str, Any]:
    """Draw the building's measures. A row with a rarely known one has the commoner ones too."""
    threshold, size = draw.uniform(), draw.normal(spread=0.6)

    def draw_measure(median: float, share: float) -> pl.Expr:
        value = logistic(draw.normal(np.log(median / (1 - median)) + size, 0.2))
        return pick(threshold < share, value.round(4))

    return {
        f"{name}_{statistic}": draw_measure(median, share)
        for statistic in ("AVG", "MODE", "MEDI")
        for name, (median, share) in BUILDING.items()
    } | {
        "FONDKAPREMONT_MODE": pick(threshold < 0.32, draw.level(REPAIR_FUNDS)),
        "HOUSETYPE_MODE": pick(threshold < 0.5, draw.level(HOUSE_TYPES)),
        "TOTALAREA_MODE": draw_measure(0.07, 0.52),
        "WALLSMATERIAL_MODE": pick(threshold < 0.49, draw.level(WALLS)),
        "EMERGENCYSTATE_MODE": pick(threshold < 0.53, draw.level({"No": 99, "Yes": 1})),
    }


def _draw_social_circle(draw: Draws) -> dict[str, Any]:
    known, observed = draw.chance(0.997), draw.records(0.47, 3)
    late = draw.rng.binomial(observed, 0.1)
    later = draw.rng.binomial(late, 0.7)
    counts = {"OBS_30": observed, "DEF_30": late, "OBS_60": observed, "DEF_60": later}
    return {f"{name}_CNT_SOCIAL_CIRCLE": pick(known, 1.0 * n) for name, n in counts.items()}


def _draw_enquiries(draw: Draws) -> dict[str, Any]:
    known = draw.chance(0.865)
    return {
        f"AMT_REQ_CREDIT_BUREAU_{period}": pick(known, 1.0 * draw.count(mean))
        for period, mean in ENQUIRIES.items()
    }
