name: catboost
_target_: foldstack.learners.catboost.CatBoost
params: {}
