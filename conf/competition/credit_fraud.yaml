# There is no official test file. Add a file with "test" in its name to get a submission.
train: creditcard.csv
id: []
target: Class
metric: average_precision
# Duplicate transactions have the same Time, so grouping by it keeps them in one fold. The group
# column is not a feature. cv.group=null splits by row, and cv=time cv.time=Time splits by time.
cv: {group: Time, folds: 5}
stand_in: {_target_: foldstack.competitions.credit_fraud.stand_in.write, scale: 0.05}

# The block replaces no column, so include=raw gives V1 to V28 and Amount as they are.
blocks:
  transaction: {_target_: foldstack.competitions.credit_fraud.transaction.features}

# Columns are given this spelling, whatever their case in the file.
types: {Time: number, Amount: number}
