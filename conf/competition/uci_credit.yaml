# There is no official test file. Add a file with "test" in its name to get a submission.
train: UCI_Credit_Card.csv | default of credit card clients.xls
id: ID
target: default.payment.next.month
metric: auc
also: [accuracy]
cv: {folds: 5}
stand_in: {_target_: foldstack.competitions.uci_credit.stand_in.write, scale: 0.2}

# No block replaces a column, so include=raw gives the file as it is.
blocks:
  holder: {_target_: foldstack.competitions.uci_credit.holder.features}
  lateness: {_target_: foldstack.competitions.uci_credit.statements.lateness}
  limit_use: {_target_: foldstack.competitions.uci_credit.statements.limit_use}
  repayment: {_target_: foldstack.competitions.uci_credit.statements.repayment}

# Columns are given this spelling, whatever their case in the file.
types:
  {LIMIT_BAL: integer, EDUCATION: integer, MARRIAGE: integer, PAY_0: integer, PAY_2: integer,
   PAY_3: integer, PAY_4: integer, PAY_5: integer, PAY_6: integer, BILL_AMT1: integer,
   BILL_AMT2: integer, BILL_AMT3: integer, BILL_AMT4: integer, BILL_AMT5: integer,
   BILL_AMT6: integer, PAY_AMT1: integer, PAY_AMT2: integer, PAY_AMT3: integer, PAY_AMT4: integer,
   PAY_AMT5: integer, PAY_AMT6: integer}
