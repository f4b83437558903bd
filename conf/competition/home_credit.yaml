train: application_train.csv
test: application_test.csv
id: SK_ID_CURR
target: TARGET
metric: auc
kaggle: home-credit-default-risk
cv: {scheme: stratified, folds: 5}
dictionary: {file: HomeCredit_columns_description.csv, table: Table, column: Row, description: Description}
encodings: {HomeCredit_columns_description.csv: latin-1}
stand_in: {_target_: foldstack.competitions.home_credit.stand_in.write, scale: 0.01}

blocks:
  application:
    _target_: foldstack.competitions.home_credit.application.features
  bureau:
    _target_: foldstack.competitions.home_credit.bureau.features
    tables: [bureau, bureau_balance]
    key: SK_ID_CURR
  previous:
    _target_: foldstack.competitions.home_credit.previous.features
    tables: [previous]
    key: SK_ID_CURR
  pos:
    _target_: foldstack.competitions.home_credit.pos.features
    tables: [pos]
    key: SK_ID_CURR
  instalments:
    _target_: foldstack.competitions.home_credit.instalments.features
    tables: [instalments]
    key: SK_ID_CURR
  cards:
    _target_: foldstack.competitions.home_credit.cards.features
    tables: [cards]
    key: SK_ID_CURR
  cross:
    _target_: foldstack.competitions.home_credit.cross.features
    tables: [rows]
    blocks: [application, bureau, previous, pos, instalments, cards]

# These blocks return one row for each past loan, as input to the RowModel steps below.
details:
  bureau_credits:
    _target_: foldstack.competitions.home_credit.bureau.credits
    tables: [bureau]
    key: SK_ID_CURR
  previous_applications:
    _target_: foldstack.competitions.home_credit.previous.applications
    tables: [previous]
    key: SK_ID_CURR
  pos_loans:
    _target_: foldstack.competitions.home_credit.pos.loans
    tables: [pos]
    key: SK_ID_CURR
  instalment_loans:
    _target_: foldstack.competitions.home_credit.instalments.loans
    tables: [instalments]
    key: SK_ID_CURR
  card_loans:
    _target_: foldstack.competitions.home_credit.cards.loans
    tables: [cards]
    key: SK_ID_CURR

fold_steps:
  # This compares an applicant with people in the same line of work or stage of life.
  group_statistics:
    _target_: foldstack.fold_steps.group_statistics.GroupStatistics
    groups:
      - [OCCUPATION_TYPE, NAME_EDUCATION_TYPE]
      - [age_band, CODE_GENDER]
      - [ORGANIZATION_TYPE]
    columns: [ext_source_mean, AMT_INCOME_TOTAL, annuity_to_income, DAYS_EMPLOYED]
  target_encoding:
    _target_: foldstack.fold_steps.target_encoding.TargetEncoding
    columns:
      - ORGANIZATION_TYPE
      - OCCUPATION_TYPE
      - region
      - previous_product_last
      - [NAME_EDUCATION_TYPE, NAME_INCOME_TYPE]
      - [CODE_GENDER, NAME_FAMILY_STATUS]
  neighbours:
    _target_: foldstack.fold_steps.neighbours.NeighbourLabels
    columns: [EXT_SOURCE_1, EXT_SOURCE_2, EXT_SOURCE_3, credit_to_annuity]
    count: 500
  bureau_model:
    _target_: foldstack.fold_steps.row_model.RowModel
    details: bureau_credits
  previous_model:
    _target_: foldstack.fold_steps.row_model.RowModel
    details: previous_applications
  pos_model:
    _target_: foldstack.fold_steps.row_model.RowModel
    details: pos_loans
  instalment_model:
    _target_: foldstack.fold_steps.row_model.RowModel
    details: instalment_loans
  card_model:
    _target_: foldstack.fold_steps.row_model.RowModel
    details: card_loans

# Declared columns are required, and are parsed without inference.
types:
  NAME_CONTRACT_TYPE: text
  CODE_GENDER: text
  FLAG_OWN_CAR: text
  FLAG_OWN_REALTY: text
  CNT_CHILDREN: integer
  AMT_INCOME_TOTAL: number
  AMT_CREDIT: number
  AMT_ANNUITY: number
  AMT_GOODS_PRICE: number
  NAME_TYPE_SUITE: text
  NAME_INCOME_TYPE: text
  NAME_EDUCATION_TYPE: text
  NAME_FAMILY_STATUS: text
  NAME_HOUSING_TYPE: text
  REGION_POPULATION_RELATIVE: number
  DAYS_BIRTH: integer
  DAYS_EMPLOYED: integer
  DAYS_REGISTRATION: number
  DAYS_ID_PUBLISH: integer
  OWN_CAR_AGE: number
  FLAG_MOBIL: integer
  FLAG_EMP_PHONE: integer
  FLAG_WORK_PHONE: integer
  FLAG_CONT_MOBILE: integer
  FLAG_PHONE: integer
  FLAG_EMAIL: integer
  OCCUPATION_TYPE: text
  CNT_FAM_MEMBERS: number
  REGION_RATING_CLIENT: integer
  REGION_RATING_CLIENT_W_CITY: integer
  WEEKDAY_APPR_PROCESS_START: text
  HOUR_APPR_PROCESS_START: integer
  REG_REGION_NOT_LIVE_REGION: integer
  REG_REGION_NOT_WORK_REGION: integer
  LIVE_REGION_NOT_WORK_REGION: integer
  REG_CITY_NOT_LIVE_CITY: integer
  REG_CITY_NOT_WORK_CITY: integer
  LIVE_CITY_NOT_WORK_CITY: integer
  ORGANIZATION_TYPE: text
  EXT_SOURCE_1: number
  EXT_SOURCE_2: number
  EXT_SOURCE_3: number
  APARTMENTS_AVG: number
  BASEMENTAREA_AVG: number
  YEARS_BEGINEXPLUATATION_AVG: number
  YEARS_BUILD_AVG: number
  COMMONAREA_AVG: number
  ELEVATORS_AVG: number
  ENTRANCES_AVG: number
  FLOORSMAX_AVG: number
  FLOORSMIN_AVG: number
  LANDAREA_AVG: number
  LIVINGAPARTMENTS_AVG: number
  LIVINGAREA_AVG: number
  NONLIVINGAPARTMENTS_AVG: number
  NONLIVINGAREA_AVG: number
  APARTMENTS_MODE: number
  BASEMENTAREA_MODE: number
  YEARS_BEGINEXPLUATATION_MODE: number
  YEARS_BUILD_MODE: number
  COMMONAREA_MODE: number
  ELEVATORS_MODE: number
  ENTRANCES_MODE: number
  FLOORSMAX_MODE: number
  FLOORSMIN_MODE: number
  LANDAREA_MODE: number
  LIVINGAPARTMENTS_MODE: number
  LIVINGAREA_MODE: number
  NONLIVINGAPARTMENTS_MODE: number
  NONLIVINGAREA_MODE: number
  APARTMENTS_MEDI: number
  BASEMENTAREA_MEDI: number
  YEARS_BEGINEXPLUATATION_MEDI: number
  YEARS_BUILD_MEDI: number
  COMMONAREA_MEDI: number
  ELEVATORS_MEDI: number
  ENTRANCES_MEDI: number
  FLOORSMAX_MEDI: number
  FLOORSMIN_MEDI: number
  LANDAREA_MEDI: number
  LIVINGAPARTMENTS_MEDI: number
  LIVINGAREA_MEDI: number
  NONLIVINGAPARTMENTS_MEDI: number
  NONLIVINGAREA_MEDI: number
  FONDKAPREMONT_MODE: text
  HOUSETYPE_MODE: text
  TOTALAREA_MODE: number
  WALLSMATERIAL_MODE: text
  EMERGENCYSTATE_MODE: text
  OBS_30_CNT_SOCIAL_CIRCLE: number
  DEF_30_CNT_SOCIAL_CIRCLE: number
  OBS_60_CNT_SOCIAL_CIRCLE: number
  DEF_60_CNT_SOCIAL_CIRCLE: number
  DAYS_LAST_PHONE_CHANGE: number
  FLAG_DOCUMENT_2: integer
  FLAG_DOCUMENT_3: integer
  FLAG_DOCUMENT_4: integer
  FLAG_DOCUMENT_5: integer
  FLAG_DOCUMENT_6: integer
  FLAG_DOCUMENT_7: integer
  FLAG_DOCUMENT_8: integer
  FLAG_DOCUMENT_9: integer
  FLAG_DOCUMENT_10: integer
  FLAG_DOCUMENT_11: integer
  FLAG_DOCUMENT_12: integer
  FLAG_DOCUMENT_13: integer
  FLAG_DOCUMENT_14: integer
  FLAG_DOCUMENT_15: integer
  FLAG_DOCUMENT_16: integer
  FLAG_DOCUMENT_17: integer
  FLAG_DOCUMENT_18: integer
  FLAG_DOCUMENT_19: integer
  FLAG_DOCUMENT_20: integer
  FLAG_DOCUMENT_21: integer
  AMT_REQ_CREDIT_BUREAU_HOUR: number
  AMT_REQ_CREDIT_BUREAU_DAY: number
  AMT_REQ_CREDIT_BUREAU_WEEK: number
  AMT_REQ_CREDIT_BUREAU_MON: number
  AMT_REQ_CREDIT_BUREAU_QRT: number
  AMT_REQ_CREDIT_BUREAU_YEAR: number

tables:
  bureau:
    file: bureau.csv
    key: SK_ID_CURR
    types:
      SK_ID_CURR: integer
      SK_ID_BUREAU: integer
      CREDIT_ACTIVE: text
      CREDIT_CURRENCY: text
      DAYS_CREDIT: integer
      CREDIT_DAY_OVERDUE: integer
      DAYS_CREDIT_ENDDATE: number
      DAYS_ENDDATE_FACT: number
      AMT_CREDIT_MAX_OVERDUE: number
      CNT_CREDIT_PROLONG: integer
      AMT_CREDIT_SUM: number
      AMT_CREDIT_SUM_DEBT: number
      AMT_CREDIT_SUM_LIMIT: number
      AMT_CREDIT_SUM_OVERDUE: number
      CREDIT_TYPE: text
      DAYS_CREDIT_UPDATE: integer
      AMT_ANNUITY: number
  bureau_balance:
    file: bureau_balance.csv
    parent: bureau
    key: SK_ID_BUREAU
    types:
      SK_ID_BUREAU: integer
      MONTHS_BALANCE: integer
      STATUS: text
  previous:
    file: previous_application.csv
    key: SK_ID_CURR
    types:
      SK_ID_PREV: integer
      SK_ID_CURR: integer
      NAME_CONTRACT_TYPE: text
      AMT_ANNUITY: number
      AMT_APPLICATION: number
      AMT_CREDIT: number
      AMT_DOWN_PAYMENT: number
      AMT_GOODS_PRICE: number
      WEEKDAY_APPR_PROCESS_START: text
      HOUR_APPR_PROCESS_START: integer
      FLAG_LAST_APPL_PER_CONTRACT: text
      NFLAG_LAST_APPL_IN_DAY: integer
      RATE_DOWN_PAYMENT: number
      RATE_INTEREST_PRIMARY: number
      RATE_INTEREST_PRIVILEGED: number
      NAME_CASH_LOAN_PURPOSE: text
      NAME_CONTRACT_STATUS: text
      DAYS_DECISION: integer
      NAME_PAYMENT_TYPE: text
      CODE_REJECT_REASON: text
      NAME_TYPE_SUITE: text
      NAME_CLIENT_TYPE: text
      NAME_GOODS_CATEGORY: text
      NAME_PORTFOLIO: text
      NAME_PRODUCT_TYPE: text
      CHANNEL_TYPE: text
      SELLERPLACE_AREA: integer
      NAME_SELLER_INDUSTRY: text
      CNT_PAYMENT: number
      NAME_YIELD_GROUP: text
      PRODUCT_COMBINATION: text
      DAYS_FIRST_DRAWING: number
      DAYS_FIRST_DUE: number
      DAYS_LAST_DUE_1ST_VERSION: number
      DAYS_LAST_DUE: number
      DAYS_TERMINATION: number
      NFLAG_INSURED_ON_APPROVAL: number
  pos:
    file: POS_CASH_balance.csv
    key: SK_ID_CURR
    types:
      SK_ID_PREV: integer
      SK_ID_CURR: integer
      MONTHS_BALANCE: integer
      CNT_INSTALMENT: number
      CNT_INSTALMENT_FUTURE: number
      NAME_CONTRACT_STATUS: text
      SK_DPD: integer
      SK_DPD_DEF: integer
  instalments:
    file: installments_payments.csv
    key: SK_ID_CURR
    types:
      SK_ID_PREV: integer
      SK_ID_CURR: integer
      NUM_INSTALMENT_VERSION: number
      NUM_INSTALMENT_NUMBER: integer
      DAYS_INSTALMENT: number
      DAYS_ENTRY_PAYMENT: number
      AMT_INSTALMENT: number
      AMT_PAYMENT: number
  cards:
    file: credit_card_balance.csv
    key: SK_ID_CURR
    types:
      SK_ID_PREV: integer
      SK_ID_CURR: integer
      MONTHS_BALANCE: integer
      AMT_BALANCE: number
      AMT_CREDIT_LIMIT_ACTUAL: integer
      AMT_DRAWINGS_ATM_CURRENT: number
      AMT_DRAWINGS_CURRENT: number
      AMT_DRAWINGS_OTHER_CURRENT: number
      AMT_DRAWINGS_POS_CURRENT: number
      AMT_INST_MIN_REGULARITY: number
      AMT_PAYMENT_CURRENT: number
      AMT_PAYMENT_TOTAL_CURRENT: number
      AMT_RECEIVABLE_PRINCIPAL: number
      AMT_RECIVABLE: number
      AMT_TOTAL_RECEIVABLE: number
      CNT_DRAWINGS_ATM_CURRENT: number
      CNT_DRAWINGS_CURRENT: integer
      CNT_DRAWINGS_OTHER_CURRENT: number
      CNT_DRAWINGS_POS_CURRENT: number
      CNT_INSTALMENT_MATURE_CUM: number
      NAME_CONTRACT_STATUS: text
      SK_DPD: integer
      SK_DPD_DEF: integer
