# Kaggle's file, or else the UCI sheet. A file with "test" in its name is predicted.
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
