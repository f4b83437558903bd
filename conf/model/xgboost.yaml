name: xgboost
_target_: foldstack.learners.xgboost.XGBoost
params: {}
