scheme: kfold
