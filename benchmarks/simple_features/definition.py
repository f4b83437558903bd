"""The statistics of jsaguiar's Kaggle kernel "LightGBM with Simple Features", and its model."""

APPLICANT, CREDIT = "SK_ID_CURR", "SK_ID_BUREAU"
PLACEHOLDER_DAY = 365243
CODED = ("CODE_GENDER", "FLAG_OWN_CAR", "FLAG_OWN_REALTY")
RATIOS = {
    "employed_share": ("DAYS_EMPLOYED", "DAYS_BIRTH"),
    "income_to_credit": ("AMT_INCOME_TOTAL", "AMT_CREDIT"),
    "income_per_person": ("AMT_INCOME_TOTAL", "CNT_FAM_MEMBERS"),
    "annuity_to_income": ("AMT_ANNUITY", "AMT_INCOME_TOTAL"),
    "annuity_to_credit": ("AMT_ANNUITY", "AMT_CREDIT"),
}
BALANCE = {"MONTHS_BALANCE": "min max size"}
BUREAU = {
    "DAYS_CREDIT": "min max mean var",
    "DAYS_CREDIT_ENDDATE": "min max mean",
    "DAYS_CREDIT_UPDATE": "mean",
    "CREDIT_DAY_OVERDUE": "max mean",
    "AMT_CREDIT_SUM": "max mean sum",
    "AMT_CREDIT_SUM_DEBT": "max mean sum",
    "AMT_CREDIT_MAX_OVERDUE": "mean",
    "AMT_CREDIT_SUM_OVERDUE": "mean",
    "AMT_CREDIT_SUM_LIMIT": "mean sum",
    "AMT_ANNUITY": "max mean",
    "CNT_CREDIT_PROLONG": "sum",
    "MONTHS_BALANCE_min": "min",
    "MONTHS_BALANCE_max": "max",
    "MONTHS_BALANCE_size": "mean sum",
}
_RANGED = (
    "AMT_ANNUITY", "AMT_APPLICATION", "AMT_CREDIT", "AMT_DOWN_PAYMENT", "AMT_GOODS_PRICE",
    "HOUR_APPR_PROCESS_START", "RATE_DOWN_PAYMENT", "DAYS_DECISION",
)  # fmt: skip
PREVIOUS = dict.fromkeys(_RANGED, "min max mean") | {
    "asked_to_given": "min max mean var",
    "CNT_PAYMENT": "mean sum",
}
POS = {"MONTHS_BALANCE": "max mean size", "SK_DPD": "max mean", "SK_DPD_DEF": "max mean"}
INSTALMENTS = {
    "NUM_INSTALMENT_VERSION": "nunique",
    "days_late": "max mean sum",
    "days_early": "max mean sum",
    "paid_to_due": "max mean sum var",
    "unpaid": "max mean sum var",
    "AMT_INSTALMENT": "max mean sum",
    "AMT_PAYMENT": "min max mean sum",
    "DAYS_ENTRY_PAYMENT": "max mean sum",
}
EVERY_CARD_COLUMN = "min max mean sum var"

FOLDS, FOLD_SEED, PATIENCE = 10, 1001, 200
MODEL = {
    "n_estimators": 10_000,
    "learning_rate": 0.02,
    "num_leaves": 34,
    "max_depth": 8,
    "colsample_bytree": 0.9497036,
    "subsample": 0.8715623,
    "reg_alpha": 0.041545473,
    "reg_lambda": 0.0735294,
    "min_split_gain": 0.0222415,
    "min_child_weight": 39.3259775,
}
