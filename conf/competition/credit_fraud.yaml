# A file with "test" in its name is predicted.
train: creditcard.csv
id: []
target: Class
metric: average_precision
# Copies of a transaction share its second, so whole seconds keep them in one fold. As the group,
# Time is no feature. cv.group=null splits by row; cv=time cv.time=Time goes forward.
cv: {group: Time, folds: 5}
stand_in: {_target_: foldstack.competitions.credit_fraud.stand_in.write, scale: 0.05}

# The block replaces no column, so include=raw gives V1 to V28 and Amount as they are.
blocks:
  transaction: {_target_: foldstack.competitions.credit_fraud.transaction.features}

# Columns are given this spelling, whatever their case in the file.
types: {Time: number, Amount: number}
