# The files are found by their names. Test B is predicted if it is there, and otherwise test A.
last_round: true
id: id
target: isDefault
metric: auc
# The official sample has test A's ids whichever test is predicted.
sample: false
cv: {folds: 5}
# The top of the FICO range is redundant with ficoRangeLow.
exclude: [ficoRangeHigh]
stand_in: {_target_: foldstack.competitions.loan_default.stand_in.write, scale: 0.01}

blocks:
  orders:
    _target_: foldstack.blocks.recoding.ordinal
    orders:
      grade: [A, B, C, D, E, F, G]
      subGrade:
        [A1, A2, A3, A4, A5, B1, B2, B3, B4, B5, C1, C2, C3, C4, C5, D1, D2, D3, D4, D5,
         E1, E2, E3, E4, E5, F1, F2, F3, F4, F5, G1, G2, G3, G4, G5]
      employmentLength:
        [< 1 year, 1 year, 2 years, 3 years, 4 years, 5 years, 6 years, 7 years, 8 years,
         9 years, 10+ years]
  history:
    _target_: foldstack.competitions.loan_default.loan.history
  burden:
    _target_: foldstack.competitions.loan_default.loan.burden
  behaviour:
    _target_: foldstack.competitions.loan_default.loan.behaviour

fold_steps:
  counts:
    _target_: foldstack.fold_steps.encoding.Count
    columns: [employmentTitle, postCode, title]
  ranks:
    _target_: foldstack.fold_steps.encoding.Rank
    columns: [annualIncome, loanAmnt]
    within: regionCode
  default_rates:
    _target_: foldstack.fold_steps.target_encoding.TargetEncoding
    prior_rows: 30
    columns:
      - employmentTitle
      - postCode
      - regionCode
      - title
      - [grade, term]
      - [grade, homeOwnership]
      - [grade, issueDate]
      - [regionCode, homeOwnership]
  # A ridge regression sums up the loan and its borrower. The high penalty protects small samples.
  estimate:
    _target_: foldstack.fold_steps.ridge_estimate.RidgeEstimate
    columns:
      [grade, subGrade, interestRate, term, interest_over_term, loanAmnt, issueDate,
       initialListStatus, verificationStatus, employmentLength, loan_to_income, balance_to_income,
       dti, dti_with_loan, ficoRangeLow, revolUtil, delinquency_2years, pubRec, years_of_credit,
       share_of_accounts_open, n1, n2, n13, n14]
    penalty: 1000

# Columns are given this spelling, whatever their case in the file.
types:
  {id: id, grade: text, subGrade: text, employmentLength: text, homeOwnership: text, purpose: text,
   issueDate: date, earliesCreditLine: date, interestRate: number, installment: number,
   annualIncome: number, dti: number, revolUtil: number, isDefault: integer, loanAmnt: integer,
   term: integer, employmentTitle: integer, verificationStatus: integer, postCode: integer,
   regionCode: integer, delinquency_2years: integer, ficoRangeLow: integer, openAcc: integer,
   pubRec: integer, revolBal: integer, totalAcc: integer, initialListStatus: integer,
   title: integer, n0: integer, n1: integer, n2: integer, n4: integer, n5: integer, n6: integer,
   n7: integer, n8: integer, n9: integer, n10: integer, n11: integer, n12: integer, n13: integer,
   n14: integer}
