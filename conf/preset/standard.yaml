defaults:
  - /model@lightgbm: lightgbm
  - /model@catboost: catboost
  - /model@xgboost: xgboost
  - /model@linear: linear
