"""Each block against values worked out by hand. Child rows are given out of time order."""

import pytest

from competitions.home_credit.wiring import ID, SCHEMAS, blocks, table
from foldstack.competitions.home_credit import (
    application,
    bureau,
    cards,
    instalments,
    pos,
    previous,
)


def assert_values(features, row=0, **expected):
    assert features.select(list(expected)).row(row, named=True) == pytest.approx(expected)


def application_row(**columns):
    return application.features(table("rows", SK_ID_CURR=[1], **columns))


def test_placeholders_become_missing_and_feed_no_ratio():
    assert_values(
        application_row(
            DAYS_EMPLOYED=365243, DAYS_BIRTH=-20000, DAYS_LAST_PHONE_CHANGE=0, CODE_GENDER="XNA"
        ),
        DAYS_EMPLOYED=None,
        not_employed=1,
        employed_to_age=None,
        DAYS_LAST_PHONE_CHANGE=None,
        phone_to_age=None,
        CODE_GENDER=None,
    )
    assert_values(
        application_row(
            DAYS_EMPLOYED=-3652, DAYS_BIRTH=-14608, DAYS_LAST_PHONE_CHANGE=-913, CODE_GENDER="F"
        ),
        DAYS_EMPLOYED=-3652,
        not_employed=0,
        employed_to_age=0.25,
        phone_to_employed=0.25,
        age_band=30,
        CODE_GENDER="F",
    )


def test_the_form_gives_affordability_and_counts():
    features = application_row(
        AMT_CREDIT=1200,
        AMT_ANNUITY=60,
        AMT_GOODS_PRICE=1000,
        AMT_INCOME_TOTAL=600,
        CNT_FAM_MEMBERS=3,
        FLAG_DOCUMENT_2=1,
        FLAG_DOCUMENT_3=0,
        FLAG_DOCUMENT_21=1,
        AMT_REQ_CREDIT_BUREAU_WEEK=1,
        AMT_REQ_CREDIT_BUREAU_QRT=2,
        AMT_REQ_CREDIT_BUREAU_YEAR=4,
        OBS_30_CNT_SOCIAL_CIRCLE=0,
        DEF_30_CNT_SOCIAL_CIRCLE=0,
    )
    assert_values(
        features,
        credit_to_annuity=20,
        credit_to_goods=1.2,
        annuity_to_income=0.1,
        income_per_person=200,
        document_count=2,
        enquiry_count_3m=3,
        enquiry_count_12m=7,
        social_default_share=None,
    )
    assert_values(application_row(), enquiry_count_12m=None, ext_source_weighted=None)


def test_outside_scores_combine_whichever_are_known():
    assert_values(
        application_row(EXT_SOURCE_2=0.2, EXT_SOURCE_3=0.9),
        ext_source_mean=0.55,
        ext_source_weighted=(3 * 0.2 + 4 * 0.9) / 7,
        ext_source_range=0.7,
        ext_source_missing_count=1,
        ext_source_product=None,
        ext_source_2_times_3=0.18,
    )


def test_the_estimated_term_is_the_shortest_with_a_plausible_rate():
    # 24 payments of 45 repay 1,000 at under 4% a year, which the lender does not offer.
    loan = {"AMT_CREDIT": 1000, "AMT_ANNUITY": 45}
    assert_values(
        application_row(NAME_CONTRACT_TYPE="Cash loans", **loan),
        estimated_term=30,
        estimated_rate=1.35 ** (12 / 30) - 1,
        plausible_rate_max=2.7 ** (12 / 60) - 1,
    )
    assert_values(
        application_row(NAME_CONTRACT_TYPE="Revolving loans", **loan),
        estimated_term=None,
        estimated_rate=None,
    )


BUREAU = table(
    "bureau",
    SK_ID_CURR=[1, 2, 1, 1, 1],
    SK_ID_BUREAU=[11, 21, 12, 13, 14],
    CREDIT_ACTIVE=["Active", "Active", "Closed", "Active", "Sold"],
    CREDIT_TYPE=["Credit card", "Mortgage", "Consumer credit", "Consumer credit", "Microloan"],
    DAYS_CREDIT=[-100, -50, -1000, -365, -366],
    DAYS_CREDIT_ENDDATE=[300, -41850, -600, 100, -300],
    DAYS_ENDDATE_FACT=[None, None, -630, None, None],
    AMT_CREDIT_SUM=[1000, 0, 400, 3000, 200],
    AMT_CREDIT_SUM_DEBT=[900, None, 0, 600, 100],
)
BALANCE = table(
    "bureau_balance",
    SK_ID_BUREAU=[12, 11, 11, 11, 11, 12, 12, 99],
    MONTHS_BALANCE=[-30, 0, -1, -2, -3, -29, -5, -1],
    STATUS=["5", "0", "2", "X", "0", "0", "C", "4"],
)


def test_bureau_credits_are_summed_by_status_kind_window_and_recency():
    assert_values(
        bureau.features(BUREAU, BALANCE),
        bureau_count=4,
        bureau_active_share=0.5,
        bureau_written_off_count=1,
        bureau_total_debt_to_credit=1600 / 4600,
        bureau_days_between_mean=300,
        bureau_days_between_min=1,
        bureau_kind_distinct=3,
        bureau_kind_last="Credit card",
        bureau_active_debt_sum=1500,
        bureau_active_debt_to_credit_last=0.9,
        bureau_active_repaid_min=100,
        bureau_active_monthly_debt_sum=900 / 10 + 600 / 4,
        bureau_active_card_total_debt_to_credit=0.9,
        bureau_closed_closed_early_days_mean=30,
        bureau_microloan_count=1,
        bureau_mortgage_count=0,
        bureau_mortgage_credit_sum=None,
        bureau_count_365d=2,
        bureau_credit_sum_180d=1000,
        bureau_credit_mean_last3=1400,
    )


def test_unknown_debt_and_absurd_dates_at_the_bureau_stay_unknown():
    assert_values(
        bureau.features(BUREAU, BALANCE),
        row=1,
        bureau_count=1,
        bureau_debt_sum=None,
        bureau_total_debt_to_credit=None,
        bureau_days_to_end_min=None,
        bureau_days_between_mean=None,
        bureau_balance_months_sum=None,
    )


def test_closed_and_unknown_months_count_as_neither_late_nor_on_time():
    assert_values(
        bureau.features(BUREAU, BALANCE),
        bureau_balance_months_sum=7,
        bureau_balance_late_share_mean=(1 / 3 + 1 / 2) / 2,
        bureau_balance_unknown_share_mean=1 / 8,
        bureau_balance_worst_arrears_max=5,
        bureau_balance_recent_arrears_max=2,
        bureau_balance_recent_late_months_sum=1,
        bureau_balance_late_month_max=-1,
        bureau_active_late_share_mean=1 / 3,
    )


PREVIOUS = table(
    "previous",
    SK_ID_CURR=1,
    SK_ID_PREV=[1, 2, 3, 4, 5],
    DAYS_DECISION=[-200, -10, -900, -400, -1000],
    NAME_CONTRACT_STATUS=["Approved", "Refused", "Approved", "Canceled", "Approved"],
    NAME_CONTRACT_TYPE=["Cash loans"] * 2 + ["Consumer loans", "Cash loans", "Revolving loans"],
    PRODUCT_COMBINATION=["Cash X-Sell: low", "Cash Street: high", "POS other", "Cash", "Card"],
    NAME_YIELD_GROUP=["low_normal", "high", "middle", "XNA", "XNA"],
    AMT_APPLICATION=[1000, 2000, 1000, 0, 400],
    AMT_CREDIT=[1200, 2000, 600, 0, 400],
    AMT_ANNUITY=[72, None, 55, None, 20],
    CNT_PAYMENT=[24, None, 12, None, 0],
    DAYS_LAST_DUE_1ST_VERSION=[520, None, -540, None, 365243],
    DAYS_LAST_DUE=[365243, None, -600, None, 365243],
)


def test_previous_applications_give_verdicts_prices_and_what_is_still_owed():
    assert_values(
        previous.features(PREVIOUS),
        previous_count=5,
        previous_refused_share=0.2,
        previous_cancelled_share=0.2,
        previous_granted_to_asked_mean=(1.2 + 1 + 0.6 + 1) / 4,  # the cancelled one is 0/0
        previous_term_mean=18,
        previous_yield_grade_mean=3,
        previous_approved_rate_min=0.1,
        previous_approved_rate_last=0.2,
        previous_rate_trend=0.1 / 700,
        previous_approved_repaid_early_days_mean=60,
        previous_approved_days_planned_end_max=520,
        previous_running_count=1,
        previous_running_remaining_sum=72 * 18,
        previous_refused_days_decided_max=-10,
        previous_cash_refused_share=1 / 3,
        previous_count_90d=1,
        previous_refused_share_365d=0.5,
        previous_refused_share_last3=1 / 3,
        previous_credit_mean_first2=500,
        previous_product_last="Cash Street: high",
    )


POS = table(
    "pos",
    SK_ID_CURR=1,
    SK_ID_PREV=[1, 2, 2, 2, 1, 1, 3],
    MONTHS_BALANCE=[-1, -20, -18, -19, -3, -2, -40],
    CNT_INSTALMENT=[10, 6, 2, 6, None, 10, 12],
    CNT_INSTALMENT_FUTURE=[8, 6, 0, 5, None, 9, 12],
    NAME_CONTRACT_STATUS=["Active", "Active", "Completed", "Active", "Signed", "Active", "Active"],
    SK_DPD=[0, 0, 0, 30, 0, 5, 0],
    SK_DPD_DEF=[0, 0, 0, 30, 0, 0, 0],
)


def test_pos_statements_give_arrears_early_repayment_and_instalments_left():
    assert_values(
        pos.features(POS),
        pos_count=7,
        pos_late_share=2 / 7,
        pos_materially_late_share=1 / 7,
        pos_late_days_max=30,
        pos_late_days_max_12m=5,
        pos_late_month_max=-2,
        pos_count_24m=6,
        pos_loan_count=3,
        pos_loan_completed_share=1 / 3,
        pos_loan_ever_late_share=2 / 3,
        pos_loan_term_change_min=-4,
        pos_loan_term_last=10,
        pos_running_count=1,  # the third loan fell silent years ago
        pos_running_instalments_left_sum=8,
        pos_running_left_to_term_max=0.8,
    )
    assert pos.loans(POS)["late_days_max"].to_list() == [0, 30, 5]


def payments(*rows):
    names = "SK_ID_PREV NUM_INSTALMENT_NUMBER DAYS_INSTALMENT DAYS_ENTRY_PAYMENT"
    columns = zip(
        [*names.split(), "AMT_INSTALMENT", "AMT_PAYMENT"], zip(*rows, strict=True), strict=True
    )
    return table("instalments", SK_ID_CURR=1, NUM_INSTALMENT_VERSION=1, **dict(columns))


def test_paying_early_is_not_late_and_does_not_offset_paying_late():
    rows = payments((1, 3, -30, -20, 50, 50), (1, 1, -90, -110, 50, 50), (1, 2, -60, -60, 50, 50))
    assert_values(
        instalments.features(rows),
        instalment_late_count=1,
        instalment_late_days_sum=10,
        instalment_delay_mean=-10 / 3,
        instalment_delay_last=10,
        instalment_delay_trend=0.5,
        instalment_late_over_7_days_share=1 / 3,
        instalment_late_over_30_days_share=0,
        instalment_late_share_60d=0.5,
        instalment_when_late_days_due_mean=-30,
    )


def test_an_instalment_paid_in_parts_is_due_once_and_as_late_as_its_last_part():
    # In floating point, 10.1 + 20.2 falls short of 30.3.
    rows = payments((1, 1, -50, -44, 30.3, 20.2), (1, 1, -50, -55, 30.3, 10.1))
    assert_values(
        instalments.features(rows),
        instalment_count=1,
        instalment_split_share=1,
        instalment_total_paid_to_due=1,
        instalment_underpaid_share=0,
        instalment_shortfall_sum=0,
        instalment_late_days_max=6,
        instalment_unpaid_when_due_mean=20.2,
        instalment_smallest_payment_min=10.1,
    )


def test_an_instalment_never_paid_is_not_counted_as_on_time():
    rows = payments((1, 1, -60, -58, 100, 60), (1, 2, -30, None, 100, None))
    assert_values(
        instalments.features(rows),
        instalment_unpaid_count=1,
        instalment_late_share=1,
        instalment_total_paid_to_due=0.3,
    )


def test_last_instalments_follow_time_across_loans():
    rows = payments(
        (2, 1, -500, -470, 10, 10),
        (2, 5, -20, -20, 10, 10),
        (1, 1, -100, -96, 40, 40),
        (1, 2, -70, -72, 40, 30),
    )
    assert_values(
        instalments.features(rows),
        instalment_late_days_max=30,
        instalment_late_days_max_365d=4,
        instalment_late_days_max_last3=4,
        instalment_due_sum_365d=90,
        instalment_due_last=10,
        instalment_shortfall_sum=10,
        instalment_opening_late_share=2 / 3,
        instalment_loan_count=2,
        instalment_loan_total_paid_to_due_last=70 / 80,
    )
    assert instalments.loans(rows)["paid_sum"].to_list() == [20, 70]


CARDS = table(
    "cards",
    SK_ID_CURR=[1, 1, 1, 1, 2],
    SK_ID_PREV=[1, 2, 1, 1, 3],
    MONTHS_BALANCE=[-1, -1, -13, -7, -1],
    AMT_BALANCE=[110, 250, 10, 50, 0],
    AMT_CREDIT_LIMIT_ACTUAL=[100, 300, 100, 100, 0],
    AMT_DRAWINGS_CURRENT=[60, 100, 0, 40, 0],
    AMT_DRAWINGS_ATM_CURRENT=[50, None, 0, 0, None],
    AMT_INST_MIN_REGULARITY=[5, 10, None, 5, 0],
    AMT_PAYMENT_TOTAL_CURRENT=[2, 8, 0, 20, 0],
    SK_DPD=[0, 9, 0, 0, 0],
)


def test_an_applicants_cards_are_added_up_month_by_month():
    assert_values(
        cards.features(CARDS),
        card_count=3,
        card_open_cards_max=2,
        card_utilisation_last=0.9,
        card_utilisation_mean=0.5,
        card_utilisation_mean_12m=0.7,
        card_utilisation_trend=0.4 / 6,
        card_over_limit_share=0,
        card_limit_growth=4,
        card_total_cash_to_drawn=0.25,
        card_total_paid_to_minimum=1.5,
        card_below_minimum_share=0.5,
        card_late_days_max=9,
        card_late_share_3m=1,
    )
    assert cards.loans(CARDS)["over_limit_share"].to_list() == pytest.approx([1 / 3, 0, 0])


def test_a_card_with_no_limit_and_no_use_has_no_ratios():
    assert_values(
        cards.features(CARDS),
        row=1,
        card_idle_share=1,
        card_utilisation_mean=None,
        card_total_paid_to_drawn=None,
        card_utilisation_trend=None,
    )


def test_debts_add_up_across_lenders_and_the_new_loan_is_set_against_past_ones():
    rows = table("rows", SK_ID_CURR=[3, 1], AMT_CREDIT=6000, AMT_ANNUITY=144, AMT_INCOME_TOTAL=1000)
    tables = {name: table(name) for name in SCHEMAS}
    tables |= {"rows": rows, "bureau": BUREAU, "previous": PREVIOUS, "pos": POS, "cards": CARDS}
    cross = blocks(tables)["cross"].hstack(rows.select(ID))
    assert_values(cross, SK_ID_CURR=3, cross_debt_sum=0, cross_credit_to_bureau_max=None)
    assert_values(
        cross,
        row=1,
        cross_debt_sum=1500 + 72 * 18 + 360,
        cross_debt_with_loan_to_income=9.156,
        cross_payments_with_loan_to_income=(240 + 72 + 15 + 144) / 1000,
        cross_credit_to_bureau_max=2,
        cross_annuity_to_approved_max=2,
        cross_open_loan_count=3,
        cross_days_last_borrowed=-100,
        cross_late_days_max_12m=5,
    )
