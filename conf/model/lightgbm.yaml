name: lightgbm
_target_: foldstack.learners.lightgbm.LightGBM
params: {}
